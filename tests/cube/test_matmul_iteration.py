"""Tiles, cores, local operands and mistakes."""

import numpy as np
import pytest
from cube_kernels import any_tiling, gm, product, registered, tensor, tiling_for, whole

import pyasc
from pyasc import CubeFormat, MatmulType, TPosition
from pyasc.ir.signature import Options
from support import check, guarded


def operands(m, n, k, dtype=np.float16):
    return whole((m, k), dtype, 1), whole((k, n), dtype, 2), guarded((m, n), np.float32)


@pyasc.kernel(cube_only=True)
def tile_by_tile(a, b, c, dense, tiling, config: pyasc.ConstExpr = None):
    mm, count = registered(a, b, c, tiling, config), 0
    while mm.Iterate():
        mm.GetTensorC(tensor(c))
        mm.GetTensorC(tensor(dense + count * tiling.base_m * tiling.base_n), en_sequential_write=True)
        count += 1


@pytest.mark.parametrize(
    ("fields", "config", "order"),
    [
        ({}, None, "00 10 20 01 11 21 02 12 22"),
        ({"iterate_order": 1}, None, "00 01 02 10 11 12 20 21 22"),
        ({"step_n": 2}, None, "00 01 10 11 20 21 02 12 22"),
        ({"iterate_order": 1, "step_m": 2}, None, "00 10 01 11 02 12 20 21 22"),
        ({"iterate_order": 1}, pyasc.CFG_NORM, "00 01 02 10 11 12 20 21 22"),
        ({"iterate_order": 1}, pyasc.GetNormalConfig(iterate_order=0), "00 10 20 01 11 21 02 12 22"),
    ],
)
def test_the_order_and_shape_of_tiles(engine, fields, config, order):
    (a, b, c), dense = operands(40, 70, 21), np.zeros((9, 16 * 32), np.float32)
    tile_by_tile[1](a, b, c, dense, tiling_for(40, 70, 21, **fields), config)
    check(c, product(a, b))
    for found, (p, q) in zip(dense, [map(int, pair) for pair in order.split()], strict=True):
        tile = c[16 * p : 16 * p + 16, 32 * q : 32 * q + 32].ravel()
        np.testing.assert_array_equal(found, np.pad(tile, (0, 512 - tile.size)))


def test_partial_sums_take_the_bias_once(engine):
    @pyasc.kernel(cube_only=True)
    def in_parts(a, b, bias, c, tiling):
        mm = registered(a, b, c, tiling)
        mm.SetBias(tensor(bias))
        for front in range(0, tiling.k_a, 16):
            mm.SetTail(tail_k=min(16, tiling.k_a - front))
            mm.SetTensorA(tensor(a + front))
            mm.SetTensorB(tensor(b + front * tiling.n))
            while mm.Iterate(en_partial_sum=front > 0):
                pass
        mm.GetTensorC(tensor(c))

    (a, b, c), bias = operands(16, 32, 50), whole(32, np.float32, 3)
    in_parts[1](a, b, bias, c, tiling_for(16, 32, 50))
    check(c, product(a, b) + bias)


def test_asynchronous_tiles_come_through_the_workspace(engine):
    @pyasc.kernel
    def fetching(a, b, c, workspace, tiling):
        mm = registered(a, b, c, tiling)
        if pyasc.GetSubBlockIdx() == 0:
            mm.SetWorkspace(workspace)
            mm.Iterate(sync=False)
            for count in range(3):
                c[count] = mm.GetTensorC(sync=False).GetValue(1)

    (a, b, _), c, workspace = operands(48, 32, 5), np.zeros(3, np.float32), np.zeros(48 * 32 * 4, np.uint8)
    fetching[1](a, b, c, workspace, tiling_for(48, 32, 5))
    np.testing.assert_array_equal(workspace.view(np.float32), product(a, b).ravel())
    np.testing.assert_array_equal(c, product(a, b)[::16, 1])


def test_two_objects_with_local_operands(engine):
    @pyasc.kernel
    def chain(a, b, c, tiling):
        pipe, middle, out = pyasc.TPipe(), pyasc.TBuf(), pyasc.TQue(TPosition.VECOUT, 1)
        pipe.InitBuffer(middle, 32 * 32 * 4)
        pipe.InitBuffer(out, 1, 32 * 32 * 4)
        local, far = MatmulType(TPosition.VECCALC, CubeFormat.ND, pyasc.float32), gm(pyasc.float32)
        first, second = pyasc.Matmul(far, far, local), pyasc.Matmul(local, far, local)
        pyasc.REGIST_MATMUL_OBJ(pipe, None, first, tiling, second)
        second.Init(tiling)
        held, result = middle.Get(pyasc.float32), out.AllocTensor(pyasc.float32)
        first.SetTensorA(tensor(a))
        first.SetTensorB(tensor(b))
        first.IterateAll(held)
        pyasc.Relu(held, held, 1024)
        second.SetTensorA(held)
        second.SetTensorB(tensor(b))
        second.IterateAll(result)
        second.IterateAll(result, en_atomic=1)
        out.EnQue(result)
        result = out.DeQue()
        pyasc.DataCopy(tensor(c), result, 1024)  # both cores of the block write the same bytes
        out.FreeTensor(result)

    a, b, c = operands(32, 32, 32, np.float32)
    chain[1](a, b, c, tiling_for(32, 32, 32))
    check(c, 2 * np.maximum(a @ b, 0) @ b)


@pytest.mark.parametrize(
    ("options", "registers", "ratio"),
    [
        ({}, True, 2),
        ({}, False, 1),
        ({"cube_only": True}, True, 1),
        ({"cube_only": True}, False, 1),
        ({"task_ratio": 1}, True, 1),
        ({"task_ratio": 2}, False, 2),
    ],
)
def test_the_cores_of_each_kind_of_kernel(engine, options, registers, ratio):
    def identify(out, registers: pyasc.ConstExpr):
        facts = (pyasc.GetBlockNum(), pyasc.GetSubBlockIdx(), pyasc.GetTaskRatio(), int(pyasc.ASCEND_IS_AIC()))
        if registers:
            registered(out, out, out, pyasc.TCubeTiling())
        for place, fact in enumerate(facts):
            out[16 * pyasc.GetBlockIdx() + place] = fact

    out = np.full((6, 16), -1, np.float32)
    pyasc.Kernel(identify, Options(**options))[3](out, registers)
    expected = [[3, core % ratio, ratio, "cube_only" in options] for core in range(3 * ratio)]
    assert out[:, :4].tolist() == expected + [[-1] * 4] * (6 - 3 * ratio)


def test_a_tiling_is_built_and_changed_in_the_kernel(engine):
    @pyasc.kernel
    def halves(a, b, c, given):
        given.single_core_m = given.m // 2
        own = pyasc.TCubeTiling(
            m=given.m,
            n=given.n,
            k_a=7,
            k_b=7,
            single_core_m=given.single_core_m,
            single_core_n=given.n,
            single_core_k=7,
            base_m=16,
            base_n=16,
        )
        row = pyasc.GetBlockIdx() * own.single_core_m
        mm = registered(a + row * 7, b, c, own)
        if row < own.m:
            mm.IterateAll(tensor(c + row * own.n))

    (a, b, c), tiling = operands(20, 9, 7), tiling_for(20, 9, 7)
    halves[2](a, b, c, tiling)
    check(c, product(a, b))
    assert tiling.single_core_m == 20


@pytest.mark.parametrize(
    ("mistake", "fields", "message"),
    [
        (lambda mm, c: mm.GetTensorC(c), {}, "call Iterate first"),
        (lambda mm, c: mm.Iterate(), {"base_n": 0}, "must be positive"),
        (lambda mm, c: mm.Iterate(True), {}, "one base tile"),
        (
            lambda mm, c: (mm.Iterate(), mm.SetTail(3), mm.End(), mm.Iterate(True)),
            {"base_m": 32},
            "3 x 32 to one of 32",
        ),
        (lambda mm, c: mm.IterateAll(c), {"single_core_k": 40}, "40 columns of A"),
        (lambda mm, c: mm.IterateAll(c), {"m": -1}, "m is -1"),
        (
            lambda mm, c: mm.Iterate(),
            dict.fromkeys(("base_m", "base_n", "single_core_m", "single_core_n"), 2**30),
            "L0C",
        ),
        (lambda mm, c: mm.SetBias(c), {"is_bias": 0}, "is_bias=1"),
        (lambda mm, c: mm.SetTensorA(c), {}, "A is float32"),
        (lambda mm, c: mm.SetTensorB(c.ReinterpretCast(pyasc.half), True), {}, "is_trans=True"),
        (lambda mm, c: mm.IterateAll(c, 4), {}, "en_atomic must be"),
        (lambda mm, c: mm.IterateAll(c, wait_iterate_all=True), {}, "sync=False"),
        (lambda mm, c: mm.SetQuantScalar(1), {}, "not quantised"),
        (lambda mm, c: mm.IterateBatch(c, 1, 1, False), {}, "LayoutMode"),
        (lambda mm, c: mm.GetOffsetC(), {}, "not supported"),
        (lambda mm, c: pyasc.Matmul(*[gm(pyasc.half)] * 3).Iterate(), {}, "not registered"),
        (lambda mm, c: pyasc.Matmul(*[gm(pyasc.int16)] * 3), {}, "one dtype out of"),
        (
            lambda mm, c: pyasc.Matmul(*[gm(pyasc.half)] * 3, None, pyasc.MatmulConfig(is_enable_channel_split=True)),
            {},
            "float32 in NZ",
        ),
        (lambda mm, c: ([registered(*[c.GetPhyAddr()] * 3, None) for _ in range(4)], mm.Iterate()), {}, "at most 4"),
    ],
)
def test_mistakes_are_named(engine, mistake, fields, message):
    @pyasc.kernel
    def wrong(a, b, c, tiling):
        mistake(registered(a, b, c, tiling), tensor(c))

    with any_tiling(engine), pytest.raises(pyasc.Error, match=message) as raised:
        wrong[1](
            *operands(32, 32, 32),
            tiling_for(32, 32, 32, **fields) if "m" not in fields else pyasc.TCubeTiling(**fields),
        )
    assert raised.value.file.endswith(("test_matmul_iteration.py", "cube_kernels.py"))


def test_configs_take_any_option():
    config = pyasc.GetMMConfig(
        pyasc.MatmulConfigMode.CONFIG_MDL,
        pyasc.MatmulShapeParams(64, 32, 16, basic_m=16),
        pyasc.MatmulBatchParams(True),
        pyasc.MatmulFuncParams(en_vec_nd2_nz=True),
    )
    assert (config.single_core_n, config.is_n_batch, config.iterate_order) == (32, True, pyasc.IterateOrder.UNDEF)
    assert pyasc.GetMatmulApiTiling(config).base_m == 16 and pyasc.GetNormalConfig(False, True).is_n_batch


def test_a_type_made_on_the_host_is_checked():
    with pytest.raises(pyasc.CompileError, match="position must be a TPosition"):
        MatmulType("GM", CubeFormat.ND, pyasc.half)


@pytest.mark.parametrize(
    ("cube_only", "dtype", "cycles"),
    [(True, np.float16, 4096), (True, np.float32, 4 * 4096), (False, np.float16, 2 * 4096)],
)
def test_the_timeline_counts_cube_cycles_and_a_pair_shares_its_cube(cube_only, dtype, cycles):
    @pyasc.kernel(cube_only=cube_only)
    def square(a, b, c, tiling):
        registered(a, b, c, tiling).Iterate()

    with pyasc.simulate() as sim:
        square[1](*operands(256, 256, 256, dtype), tiling_for(256, 256, 256, 256, 256))
    assert sim.timeline.microseconds - 2.5 == pytest.approx(cycles / 1850, rel=0.05)
    assert max(sim.timeline.busy, key=sim.timeline.busy.get) == "M"


def test_unwritten_rows_of_a_local_operand_matter_only_if_they_are_stored():
    @pyasc.kernel
    def half_filled(a, b, c, tiling, rows):
        mm, local = registered(a, b, c, tiling), pyasc.LocalTensor(a.dtype, TPosition.VECOUT, 0, 16 * 16)
        pyasc.DataCopy(local, tensor(a), 8 * 16)
        mm.SetTensorA(local)
        mm.SetTail(rows)
        mm.IterateAll(tensor(c))

    for rows, ids in ((8, []), (9, ["uninit-read"])):
        with pyasc.simulate() as sim:
            half_filled[1](*operands(16, 16, 16), tiling_for(16, 16, 16), rows)
        assert [finding.id for finding in sim.findings] == ids


@pyasc.kernel(cube_only=True)
def twice(a, b, c, tiling):
    mm = registered(a, b, c, tiling)
    for _ in range(2):
        while mm.Iterate():
            mm.GetTensorC(tensor(c))


@pytest.mark.parametrize("order", [0, 1])
def test_a_factor_that_stays_packed_is_never_stale(order):
    m, n, k = 70, 90, 300
    tiling, b, c = tiling_for(m, n, k, 16, 16, iterate_order=order), whole((k, n), np.float32, 0), np.empty((m, n), "f")
    a = whole((m, k), np.float32, 1)
    # A launch ends on the factor that starts the next.
    for rows, columns in [(m, n), (m, 16), (m, 16), (16, n), (16, n)]:
        a[:], b[:] = a[::-1].copy(), b[:, ::-1].copy()
        tiling.single_core_m, tiling.single_core_n = rows, columns
        twice[1](a, b, c, tiling)
        np.testing.assert_array_equal(c[:rows, :columns], product(a, b)[:rows, :columns])
    assert "lasting=" in twice.inspect("optimized", a, b, c, tiling)
    tiling.single_core_m, tiling.single_core_n, compiled, simulated = m, 16, b.copy(), b.copy()
    twice[1](a, compiled, compiled, tiling)  # C overwrites B
    with pyasc.simulate():
        twice[1](a, simulated, simulated, tiling)
    np.testing.assert_allclose(compiled, simulated, rtol=1e-3)
