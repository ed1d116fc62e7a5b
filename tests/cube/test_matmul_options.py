"""Operands in L1, and the options that change what a Matmul computes or how it stores that."""

import numpy as np
import pytest
from cube_kernels import gm, product, registered, tensor, tiling_for, to_nz, whole

import pyasc
from pyasc import CubeFormat, LayoutMode, MatmulConfig, MatmulType, TPosition

M, N, K = 40, 70, 50
OUTER = {"schedule_type": pyasc.ScheduleType.OUTER_PRODUCT}


def operands(m=M, n=N, k=K, dtype=np.float16):
    return whole((m, k), dtype, 1), whole((k, n), dtype, 2), np.zeros((m, n), "i4" if dtype is np.int8 else "f4")


def ready(types, tiling, config=None, policy=0):
    mm = pyasc.Matmul(*types, None, config, policy)
    pyasc.REGIST_MATMUL_OBJ(pyasc.TPipe(), None, mm, tiling)
    return mm


def to_strips(rows, columns, height):
    return pyasc.Nd2NzParams(1, rows, columns, 0, columns, height, 1, 0)


def from_l1(a, b, c, tiling, position: pyasc.ConstExpr, b_height):
    types = [MatmulType(position, CubeFormat.NZ, a.dtype)] * 2
    mm, left, right = ready([*types, gm(c.dtype)], tiling), pyasc.TQue(position, 1), pyasc.TQue(position, 1)
    for que, source, layout in ((left, a, to_strips(M, K, 48)), (right, b, to_strips(K - 8, N, b_height))):
        pyasc.GetTPipePtr().InitBuffer(que, 1, 32768)
        local = que.AllocTensor(a.dtype)
        pyasc.DataCopy(local, tensor(source), layout)
        que.EnQue(local)
    x, y = left.DeQue(), right.DeQue()
    mm.SetTail(M, N, K - 8)
    mm.SetTensorA(x)
    mm.SetTensorB(y)
    mm.IterateAll(tensor(c))
    left.FreeTensor(x)
    right.FreeTensor(y)


@pytest.mark.parametrize(
    ("cube_only", "position", "dtype", "b_height"),
    [
        (False, TPosition.TSCM, np.float16, 48),
        (False, TPosition.A1, np.float32, 48),
        (True, TPosition.TSCM, np.int8, 64),
        (True, TPosition.B1, np.float16, 48),
    ],
)
def test_factors_in_l1_have_the_single_shape(engine, cube_only, position, dtype, b_height):
    (a, b, c), tiling = operands(dtype=dtype), tiling_for(1024, N, 64, single_core_m=48, single_core_n=80)
    pyasc.kernel(cube_only=cube_only)(from_l1)[1](a, b, c, tiling, position, b_height)
    np.testing.assert_array_equal(c, product(a[:, : K - 8], b[: K - 8]))


@pytest.mark.parametrize("form", ["as it is", "to NZ", "padded"])
def test_a_vector_core_sends_its_result_to_l1(engine, form):
    @pyasc.kernel
    def doubled(a, b, c, tiling):
        mm = ready([MatmulType(TPosition.TSCM, CubeFormat.NZ, a.dtype), gm(b.dtype), gm(c.dtype)], tiling)
        inputs, scm = pyasc.TQue(TPosition.VECIN, 1), pyasc.TQueBind(TPosition.VECOUT, TPosition.TSCM, 1)
        for que in (inputs, scm):
            pyasc.GetTPipePtr().InitBuffer(que, 1, 32 * 48 * 2)
        x, held = inputs.AllocTensor(a.dtype), scm.AllocTensor(a.dtype)
        pyasc.DataCopy(x, tensor(a), 32 * 48)
        inputs.EnQue(x)
        x = inputs.DeQue()
        pyasc.Add(x, x, x, 32 * 48)
        if form == "padded":
            pyasc.DataCopyPad(held, x, pyasc.DataCopyParams(32, 96, 0, 0), to_strips(32, 48, 32))
        else:
            pyasc.DataCopy(held, x, to_strips(32, 48, 32) if form == "to NZ" else 32 * 48)
        scm.EnQue(held)
        mm.SetTensorA(held := scm.DeQue())
        mm.SetTensorB(tensor(b))
        mm.IterateAll(tensor(c))
        scm.FreeTensor(held)
        inputs.FreeTensor(x)

    a, b, c = operands(32, N, 48)
    doubled[1](to_nz(a, 16) if form == "as it is" else a, b, c, tiling_for(32, N, 48))
    np.testing.assert_array_equal(c, 2 * product(a, b))


@pyasc.kernel(cube_only=True)
def in_steps(a, b, c, dense, tiling, config: pyasc.ConstExpr = None, policy: pyasc.ConstExpr = 0):
    mm, count = ready([gm(a.dtype), gm(b.dtype), gm(c.dtype)], tiling, config, policy), 0
    mm.SetTensorA(tensor(a))
    mm.SetTensorB(tensor(b))
    while mm.Iterate():
        mm.GetTensorC(tensor(c), en_atomic=1)
        mm.GetTensorC(tensor(dense + count * 512), en_sequential_write=True)
        count += 1


def packed(tiles):
    return [np.pad(tile.ravel(), (0, 512 - tile.size)) for tile in tiles]


def test_partial_output_goes_along_k_first(engine):
    (a, b, c), dense = operands(20, 40, K), np.zeros((16, 512), np.float32)
    in_steps[1](a, b, c, dense, tiling_for(20, 40, K), MatmulConfig(is_partial_output=True))
    np.testing.assert_array_equal(c, product(a, b))
    steps = [(i, j, k) for j in (0, 32) for i in (0, 16) for k in range(0, K, 16)]
    np.testing.assert_array_equal(
        dense, np.array(packed(product(a[i : i + 16, k : k + 16], b[k : k + 16, j : j + 32]) for i, j, k in steps))
    )


@pytest.mark.parametrize(
    ("side", "fields", "order"),
    [
        ("Upper", {"base_n": 16}, "00 01 11 02 12 22"),
        ("Lower", {"base_n": 16}, "00 10 20 11 21 22"),
        ("Lower", {"base_n": 16, "iterate_order": 1}, "00 10 11 20 21 22"),
        ("Upper", {"base_n": 32}, "00 10 01 11 21"),
    ],
)
def test_a_triangular_policy_leaves_out_the_other_tiles(engine, side, fields, order):
    @pyasc.kernel
    def at_once(a, b, c, tiling):
        mm = ready([gm(a.dtype), gm(b.dtype), gm(c.dtype)], tiling, None, policy)
        mm.SetTensorA(tensor(a))
        mm.SetTensorB(tensor(b))
        mm.IterateAll(tensor(c))

    (a, b, c), tiling, policy = operands(40, 40), tiling_for(40, 40, K, **fields), f"Trian{side}MatmulPolicy"
    width, expected, dense = tiling.base_n, np.zeros_like(c), np.zeros((len(order.split()), 512), np.float32)
    places = [np.s_[16 * int(p) : 16 * int(p) + 16, width * int(q) : width * (int(q) + 1)] for p, q in order.split()]
    for place in places:
        expected[place] = product(a, b)[place]
    in_steps[1](a, b, c, dense, tiling, None, policy)
    at_once[1](a, b, again := np.zeros_like(c), tiling)
    np.testing.assert_array_equal([c, again], [expected] * 2)
    np.testing.assert_array_equal(dense, packed(expected[place] for place in places))


@pytest.mark.parametrize(("order", "first"), [(0, np.s_[:16, :64]), (1, np.s_[:32, :32])])
def test_an_outer_product_takes_two_tiles_a_step(engine, order, first):
    @pyasc.kernel(cube_only=True)
    def pairs(a, b, c, one, count, tiling):
        mm = registered(a, b, c, tiling, MatmulConfig(**OUTER))
        while mm.Iterate():
            mm.GetTensorC(tensor(c))
            if count[0] == 0:
                mm.GetTensorC(tensor(one))
            count[0] += 1

    (a, b, c), one, expected, count = operands(), *np.zeros((2, M, N), np.float32), np.zeros(1, np.int32)
    pairs[1](a, b, c, one, count, tiling_for(M, N, K, iterate_order=order))
    expected[first] = product(a, b)[first]
    np.testing.assert_array_equal([c, one], [product(a, b), expected])
    assert count[0] == 6


@pyasc.kernel(cube_only=True)
def whole_product(a, b, c, tiling, formats: pyasc.ConstExpr, config: pyasc.ConstExpr = None):
    mm = ready([gm(x.dtype, format=format) for x, format in zip((a, b, c), formats)], tiling, config)
    mm.SetTensorA(tensor(a))
    mm.SetTensorB(tensor(b))
    mm.IterateAll(tensor(c))


def test_channel_split_stores_strips_of_eight(engine):
    (a, b, _), c = operands(32, 24), np.ones((3, 32, 8), np.float32)
    formats = CubeFormat.ND, CubeFormat.ND, CubeFormat.NZ
    whole_product[1](a, b, c, tiling_for(32, 24, K), formats, MatmulConfig(is_enable_channel_split=True))
    np.testing.assert_array_equal(c, to_nz(product(a, b), 8))


@pytest.mark.parametrize("by_columns", ["a", "b", "c", "abc"])
def test_column_major_operands(engine, by_columns):
    a, b, c = (x.T.copy() if name in by_columns else x for name, x in zip("abc", operands()))
    formats = tuple(CubeFormat.COLUMN_MAJOR if name in by_columns else CubeFormat.ND for name in "abc")
    whole_product[1](a, b, c, tiling_for(M, N, K), formats)
    np.testing.assert_array_equal(c.T if "c" in by_columns else c, product(*operands()[:2]))


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_relu_leaves_a_partial_sum_as_it_is(engine, dtype):
    @pyasc.kernel(cube_only=True)
    def rectified(a, other, b, c, tiling):
        mm = registered(a, b, c, tiling, MatmulConfig(enable_relu=True))
        mm.Iterate()
        mm.GetTensorC(tensor(c))
        mm.SetTensorA(tensor(other))
        mm.Iterate(en_partial_sum=True)
        mm.GetTensorC(tensor(c + 16 * 30))

    (a, b, c), other = operands(16, 30, K, dtype), whole((16, K), dtype, 3)
    rectified[1](a, other, b, both := np.stack([c, c]), tiling_for(16, 30, K))
    np.testing.assert_array_equal(both, np.maximum([product(a, b), product(a + other, b)], 0))


@pytest.mark.parametrize("m", [1, M])
def test_a_number_for_b(engine, m):
    @pyasc.kernel(cube_only=True)
    def scaled_sums(a, c, tiling):
        mm = registered(a, a, c, tiling)
        mm.SetTensorB(1.5)
        mm.IterateAll(tensor(c))

    a, b, c = operands(m)
    scaled_sums[1](a, c, tiling_for(m, N, K))
    np.testing.assert_array_equal(c, product(a, np.full_like(b, 1.5)))


def test_a_padded_tile(engine):
    @pyasc.kernel
    def padded(a, b, c, tiling):
        mm, local = registered(a, b, c, tiling), pyasc.LocalTensor(c.dtype, TPosition.VECIN, 0, 5 * 16)
        mm.Iterate()
        mm.GetTensorC(local, en_sequential_write=True, do_pad=True, height=5, width=11, src_gap=8)
        pyasc.DataCopy(tensor(c), local, 5 * 16)

    (a, b, _), c = operands(5, 13), np.ones((5, 16), np.float32)
    padded[1](a, b, c, tiling_for(5, 13, K))
    np.testing.assert_array_equal(c, np.pad(product(a, b)[:, :11], [(0, 0), (0, 5)]))


@pytest.mark.parametrize("partial", [False, True])
def test_several_batches_with_atomics_and_partial_sums(engine, partial):
    @pyasc.kernel(cube_only=True)
    def batches(a, b, c, tiling):
        types = [gm(x.dtype, layout=LayoutMode.NORMAL) for x in (a, b, c)]
        mm = ready(types, tiling, MatmulConfig(is_n_batch=True))
        mm.SetTensorA(tensor(a))
        mm.SetTensorB(tensor(b))
        mm.SetWorkspace(tensor(c))
        mm.IterateNBatch(3, 1, 1, False, en_partial_sum=partial, en_atomic=1)

    a, b, c = whole((3, 16, K), np.float16, 1), whole((3, K, 32), np.float16, 2), np.ones((3, 16, 32), np.float32)
    batches[1](a, b, c, tiling_for(16, 32, K))
    np.testing.assert_array_equal(c, 1 + (product(a, b).cumsum(0) if partial else product(a, b)))


@pytest.mark.parametrize(
    ("options", "policy", "message"),
    [(OUTER, 0, "sequential write of OUTER_PRODUCT"), (OUTER, "TrianUpperMatmulPolicy", "use INNER_PRODUCT")],
)
def test_what_an_outer_product_cannot_do(engine, options, policy, message):
    with pytest.raises(pyasc.Error, match=message):
        in_steps[1](*operands(), np.zeros(M * N, np.float32), tiling_for(M, N, K), MatmulConfig(**options), policy)


def test_partial_output_needs_iterate(engine):
    with pytest.raises(pyasc.CompileError, match="use Iterate and GetTensorC"):
        whole_product[1](*operands(), tiling_for(M, N, K), (CubeFormat.ND,) * 3, MatmulConfig(is_partial_output=True))
