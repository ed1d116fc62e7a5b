"""The cube core's own instructions, against their index formulas. The fuzzer compares compiled code with these."""

import numpy as np
import pytest
from checking import no_findings
from cube_kernels import product, tensor, to_nz, whole

import pyasc
from pyasc import PIPE_ALL, CompileError, LocalTensor, PipeBarrier, QuantMode_t, TPosition, float32, half

A1, A2, B2, CO1 = TPosition.A1, TPosition.A2, TPosition.B2, TPosition.CO1


@pyasc.kernel(kernel_type=pyasc.KernelType.AIC_ONLY)
def on_cube(body, arrays):
    body(*arrays)


def simulated(body, *arrays):
    with no_findings():
        on_cube[1](body, arrays)


def zz(r, c, width, c0):
    return r // 16 * 16 * width + c // c0 * 16 * c0 + r % 16 * c0 + c % c0


def zn(r, c, width, c0):
    return r // c0 * c0 * width + c * c0 + r % c0


def up(length, unit=16):
    return -(-length // unit) * unit


def staged(address, position=A1, count=None, start=0):
    local = LocalTensor(address.dtype, position, start, count or 32768 // address.dtype.itemsize)
    if position is A1:
        pyasc.DataCopy(local, tensor(address), local.GetSize())
    else:
        pyasc.LoadData(local, tensor(address), pyasc.LoadData2DParams(0, local.GetLength() // 512, 1))
    PipeBarrier(PIPE_ALL)
    return local


def loaded(load, dtype, position, view=None):
    """What L1 held, and what an L0 full of zeros holds after `load(dst, src)`."""
    source, found = np.random.default_rng(0).integers(1, 120, 32768 // dtype().itemsize).astype(dtype), []

    def body(x, zeros):
        dst, src = staged(zeros, position), staged(x)
        load(*[side.ReinterpretCast(view or x.dtype) for side in (dst, src)])
        found.append(dst.numpy())

    simulated(body, source, np.zeros_like(source))
    return source, found[0]


@pytest.mark.parametrize("transposes", [False, True])
def test_the_2d_load(transposes):
    params = pyasc.LoadData2DParams(3, 5, 2, 0, 1, transposes)
    src, dst = loaded(lambda *sides: pyasc.LoadData(*sides, params), np.float16, A2)
    expected, fractals = np.zeros_like(dst).reshape(-1, 16, 16), src.reshape(-1, 16, 16)[3:13:2]
    expected[:10:2] = fractals.swapaxes(1, 2) if transposes else fractals
    np.testing.assert_array_equal(dst, expected.ravel())


def test_a_load_from_gm_may_walk_backwards():
    x, y = np.arange(2048, dtype=np.int16), np.zeros(768, np.int16)

    def body(x, y):
        l1 = LocalTensor(x.dtype, A1, 0, 768)
        pyasc.LoadData(l1, tensor(x), pyasc.LoadData2DParams(5, 3, 2, addr_mode=1))
        PipeBarrier(PIPE_ALL)
        pyasc.DataCopy(tensor(y), l1, 768)

    simulated(body, x, y)
    np.testing.assert_array_equal(y, x.reshape(8, 256)[5::-2].ravel())


def nibbles(values):
    return np.stack([values & 15, values >> 4 & 15], -1).ravel()


@pytest.mark.parametrize("c0", [8, 16, 32, 64])
def test_squares_are_transposed(c0):
    dtype, params = {8: np.float32, 16: np.float16}.get(c0, np.int8), pyasc.LoadData2dTransposeParams(1, 3, 2, 0, 3)
    src, dst = loaded(lambda *sides: pyasc.LoadDataWithTranspose(*sides, params), dtype, B2, c0 == 64 and pyasc.int4)
    src, dst = (nibbles(src), nibbles(dst)) if c0 == 64 else (src, dst)
    side, size, expected = max(16, c0), 16 * c0, np.zeros_like(dst)
    t, i, j = np.indices((3, side, side))
    expected[size * (t + (i // 16 + j // c0) * 4) + i % 16 * c0 + j % c0] = src[
        side * side * (1 + 2 * t) + size * (j // 16 + i // c0) + j % 16 * c0 + i % c0
    ]
    np.testing.assert_array_equal(dst, expected)


@pytest.mark.parametrize("is_image", [False, True])
@pytest.mark.parametrize(
    ("dtype", "way"),
    [(np.int8, "left"), *[(d, way) for d in (np.float16, np.float32) for way in ("left", "T", "right")]],
)
def test_the_3d_load(dtype, way, is_image):
    """The window runs past the matrix's last row."""
    c0, height, width = 32 // dtype().itemsize, 7, 9
    pads, strides, taps, dilations = ((2, 1, 1, 0), (2, 1), (3, 2), (1, 2)) if is_image else ((0,) * 4, *[(1, 1)] * 3)
    k, m, front, first = 3 * c0, 64, c0, 4
    params = pyasc.LoadData3DParamsV2(
        pads, height, width, 4 * c0, k, m, front, first, *strides, *taps, *dilations, way == "T", pad_value=-3
    )
    src, dst = loaded(lambda *sides: pyasc.LoadData(*sides, params), dtype, B2 if way == "right" else A2)
    image = src[: 4 * height * width * c0].reshape(4, height, width, c0)
    image = np.pad(image, [(0, 0), pads[2:], pads[:2], (0, 0)], constant_values=-3)
    spans = [dilation * (count - 1) + 1 for dilation, count in zip(dilations, taps)][::-1]
    windows = np.lib.stride_tricks.sliding_window_view(image, spans, (1, 2))
    windows = windows[:, :: strides[1], :: strides[0], :, :: dilations[1], :: dilations[0]].transpose(1, 2, 0, 4, 5, 3)
    matrix = windows.reshape(len(windows) * windows.shape[1], -1)[first : first + m, front : front + k]
    (i, j), expected = np.indices(matrix.shape), np.zeros_like(dst)
    expected[{"left": zz(i, j, k, c0), "T": zz(j, i, m, c0), "right": zn(i, j, up(k), c0)}[way]] = matrix
    np.testing.assert_array_equal(dst, expected)


def test_a_3d_load_may_take_its_geometry_and_padding_from_registers():
    def load(dst, src):
        pyasc.SetFmatrix(4, 3, (1, 0, 0, 0), pyasc.FmatrixMode.FMATRIX_RIGHT)
        pyasc.SetLoadDataPaddingValue(-7)
        params = pyasc.LoadData3DParamsV2(channel_size=16, k_extension=16, m_extension=16, f_matrix_ctrl=True)
        pyasc.LoadData(dst, src, params, pyasc.IsResetLoad3dConfig(False, False))

    src, dst = loaded(load, np.float16, A2)
    expected = np.pad(src[:192].reshape(4, 3, 16), [(0, 0), (1, 0), (0, 0)], constant_values=-7)
    np.testing.assert_array_equal(dst[:256], expected.ravel())


def test_int4_is_padded_in_pairs():
    params = pyasc.LoadData3DParamsV2((1, 0, 0, 0), 4, 3, 64, 64, 16, pad_value=-2)
    src, dst = loaded(lambda *sides: pyasc.LoadData(*sides, params), np.int8, A2, pyasc.int4)
    expected = np.pad(nibbles(src[:384]).reshape(4, 3, 64), [(0, 0), (1, 0), (0, 0)], constant_values=14)
    np.testing.assert_array_equal(nibbles(dst[:512]), expected.ravel())


def test_fill():
    _, dst = loaded(lambda dst, _: pyasc.Fill(dst, pyasc.InitConstValueParams(2, 2, 1, 1.5)), np.float32, B2)
    np.testing.assert_array_equal(dst[: 6 * 128], np.repeat([1.5, 1.5, 0] * 2, 128))


def laid_out(a, b, c0, pitch=None):
    """A and B as they lie in L0A and L0B, with NaN or the like as padding."""
    left, right = np.full((2, 1024 * c0), np.nan if a.dtype.kind == "f" else 7, a.dtype)
    i, p = np.indices(a.shape)
    left[p if len(a) == 1 else zz(i, p, pitch or up(a.shape[1], c0), c0)] = a
    right[zn(*np.indices(b.shape), up(b.shape[1]), c0)] = b
    return left, right


def multiplied(left, right, m, n, steps, sums=np.float32):
    c = np.zeros((m, n), sums)

    def body(left, right, c):
        out = LocalTensor(c.dtype, CO1, 0, 4096)
        steps(out, staged(left, A2), staged(right, B2))
        PipeBarrier(PIPE_ALL)
        pyasc.Fixpipe(tensor(c), out, pyasc.FixpipeParamsV220(n, m, up(m), n))

    simulated(body, left, right, c)
    return c


@pytest.mark.parametrize(("m", "is_aligned"), [(1, False), (21, False), (21, True)])
def test_mmad_uses_exactly_k_terms(m, is_aligned):
    a, b = whole((m, 19), np.float32, 0), whole((19, 37), np.float32, 1)
    params = pyasc.MmadParams(m, 37, 19, k_direction_align=is_aligned)
    c = multiplied(*laid_out(a, b, 8, is_aligned and 32), m, 37, lambda *operands: pyasc.Mmad(*operands, params))
    np.testing.assert_array_equal(c, product(a, b))


def test_int4_products():
    a, b = whole((18, 70), np.int8, 0), whole((70, 20), np.int8, 1)
    packed = [side[::2] & 15 | side[1::2] << 4 for side in laid_out(a, b, 64)]

    def steps(c, *sides):
        pyasc.Mmad(c, *[side.ReinterpretCast(pyasc.int4) for side in sides], pyasc.MmadParams(18, 20, 70))

    np.testing.assert_array_equal(multiplied(*packed, 18, 20, steps, np.int32), product(a, b))


@pytest.mark.parametrize(("ties_away", "expected"), [(False, [0, 2, 1]), (True, [1, 2, 1])])
def test_hf32_keeps_eleven_bits(ties_away, expected):
    def steps(*operands):
        pyasc.SetHF32Mode(pyasc.HF32Mode.ENABLE)
        pyasc.SetHF32TransMode(ties_away)
        pyasc.Mmad(*operands, pyasc.MmadParams(3, 3, 1))

    values = np.float32(1 + np.array([[0.5, 1.5, 1.25]]) / 2**11)
    rounded = 1 + np.array(expected) / 2**11
    np.testing.assert_array_equal(multiplied(*laid_out(values.T, values, 8), 3, 3, steps), np.outer(rounded, rounded))


def with_row(row, store, y, words=None):
    """Calls `store` with 20 rows of sums that all equal `row`, which come through the bias table."""

    def body(row, zeros, y, words):
        sums = LocalTensor(float32 if row.dtype is half else row.dtype, CO1, 0, 2048)
        table = LocalTensor(sums.dtype, TPosition.C2, 0, 64)
        pyasc.DataCopy(table, staged(row, count=64), 64)
        sides = staged(zeros, A2, 1024), staged(zeros, B2, 2048)
        pyasc.Mmad(sums, *sides, table, pyasc.MmadParams(20, 64, 1, cmatrix_init_val=False))
        store(tensor(y), sums, staged(words, count=64, start=1024))

    zeros = np.zeros(2048, np.int8 if row.dtype == np.int32 else np.float16)
    simulated(body, row, zeros, y, np.zeros(64, np.uint64) if words is None else words)
    return y


@pytest.mark.parametrize("as_copy", [False, True])
def test_requantisation_by_column(as_copy):
    rng = np.random.default_rng(0)
    row, offsets, signs = rng.integers(-3000, 3000, 64), rng.integers(-256, 256, 64), rng.integers(0, 2, 64)
    scales = rng.integers(1, 64, 64).astype(np.float32) / 256
    words = (scales.view(np.uint32) | 0x1FFF | (offsets & 511) << 37 | signs << 46).astype(np.uint64)

    def store(y, sums, words):
        if not as_copy:
            return pyasc.Fixpipe(y, sums, words, pyasc.FixpipeParamsV220(61, 20, 32, 61, quant_pre=QuantMode_t.VREQ8))
        table = LocalTensor(pyasc.uint64, TPosition.C2PIPE2GM, 128, 64)
        pyasc.DataCopy(table, words, 64)
        pyasc.SetFixPipeConfig(table)
        pyasc.SetFixpipeNz2ndFlag(1, 0, 0)
        return pyasc.DataCopy(y, sums, pyasc.DataCopyCO12DstParams(61, 20, 61, 32, QuantMode_t.VREQ8, nz2nd_en=True))

    y = with_row(row.astype(np.int32), store, np.zeros((20, 61), np.int8), words)
    expected = np.clip(np.clip(np.rint(row * scales), -256, 255) + offsets, -128 * signs, 255 - 128 * signs)
    np.testing.assert_array_equal(y, np.tile(expected.astype(np.int64).astype(np.int8)[:61], (20, 1)))


@pytest.mark.parametrize(("dtype", "width"), [(np.float32, 16), (np.float32, 8), (np.int8, 32)])
def test_nz_output_splits_and_merges_channels(dtype, width):
    mode, one = QuantMode_t.QF322B8_PRE if dtype is np.int8 else QuantMode_t.NoQuant, 0x3F800000 | 1 << 46
    pitch = 20 * width * dtype().itemsize // 32
    params = pyasc.FixpipeParamsV220(48, 20, 32, pitch, True, mode, one, is_channel_split=width == 8)
    row = np.arange(-9, 55, dtype=np.float16)
    y = with_row(row, lambda y, sums, _: pyasc.Fixpipe(y, sums, params, pyasc.CFG_NZ), np.zeros(960, dtype))
    rows = np.tile(np.maximum(row[:48], 0), (20, 1))
    np.testing.assert_array_equal(y, np.concatenate([rows[:, j : j + width].ravel() for j in range(0, 48, width)]))


def test_several_matrices_are_added_atomically():
    def store(y, sums, _):
        pyasc.SetAtomicAdd(float32)
        pyasc.Fixpipe(y, sums, pyasc.FixpipeParamsV220(32, 20, 32, 32, nd_num=2, src_nd_stride=4, dst_nd_stride=640))
        pyasc.SetAtomicNone()

    y = with_row(np.arange(64, dtype=np.float32), store, np.ones((2, 20, 32), np.float32))
    np.testing.assert_array_equal(y, np.broadcast_to(1 + np.arange(64).reshape(2, 1, 32), y.shape))


def test_a_result_may_go_back_to_l1():
    def store(y, sums, _):
        l1, params = LocalTensor(half, A1, 4096, 2048), pyasc.FixpipeParamsV220(64, 32, 32, 32)
        params.quant_pre = QuantMode_t.F322F16
        pyasc.Fixpipe(l1, sums, params, pyasc.CFG_NZ)
        PipeBarrier(PIPE_ALL)
        pyasc.DataCopy(y, l1, 2048)

    row = np.arange(64, dtype=np.float32)
    y = with_row(row, store, np.zeros((4, 32, 16), np.float16))
    np.testing.assert_array_equal(y, to_nz(np.tile(row, (32, 1)), 16))


def local(position, dtype=half, count=512):
    return LocalTensor(dtype, position, 0, count)


def one_fractal(dst, src, repeats=1):
    pyasc.LoadData(dst, src, pyasc.LoadData2DParams(0, repeats, 1))


def reserve(*places):
    pipe = pyasc.TPipe()
    for position, nbytes in places:
        pipe.InitBuffer(pyasc.TBuf(position), nbytes)


def mmad(m, dtype=float32):
    pyasc.Mmad(local(CO1, dtype), local(A2), local(B2), pyasc.MmadParams(m, 16, 16))


@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        (lambda: reserve((A1, 2**18), (A2, 2**16), (TPosition.B1, 2**18), (TPosition.C1, 1)), "l1-capacity"),
        (lambda: pyasc.LocalMemAllocator(pyasc.Hardware.FIXBUF).Alloc(pyasc.uint64, 257), "l0-capacity"),
        (lambda: one_fractal(local(A2, count=1024), local(A1), 3), "l1-out-of-bounds"),
        (lambda: one_fractal(local(A2), local(A1, count=1024), 3), "l0-out-of-bounds"),
        (lambda: mmad(33), "l0-out-of-bounds"),
        (lambda: mmad(4095), "l0-out-of-bounds"),
        (lambda: one_fractal(local(A2), local(A1)[8]), "l1-misaligned"),
        (lambda: one_fractal(local(A2)[16], local(A1)), "l0-misaligned"),
        (lambda: one_fractal(local(A2), local(A1), 256), "field-overflow"),
    ],
)
def test_faults(engine, mistake, expected):
    with pytest.raises(pyasc.KernelError) as caught:
        on_cube[1](mistake, ())
    assert (caught.value.id, caught.value.file) == (expected, __file__)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda y: local(A1).GetValue(0), "cannot reach L1"),
        (lambda y: pyasc.DataCopy(local(TPosition.VECOUT), local(A1), 16), "from L1 to UB"),
        (lambda y: pyasc.DataCopy(local(A2), local(A1), 256), "use LoadData"),
        (lambda y: pyasc.DataCopyPad(local(A1), tensor(y), pyasc.DataCopyExtParams(1, 2)), "from GM to L1"),
        (lambda y: pyasc.Mmad(local(CO1), local(A1), local(B2), (16, 16, 16)), "fm is in L1: use TPosition A2"),
        (lambda y: mmad(16, half), "are float32, but dst is float16"),
        (lambda y: pyasc.Fixpipe(tensor(y), local(CO1, float32), (16, 16, 16, 16)), "QuantMode_t.F322F16"),
        (lambda y: pyasc.SetLoadDataBoundary(1024), "not supported"),
    ],
)
def test_refusals(mistake, message):
    with pytest.raises(CompileError, match=message):
        simulated(mistake, np.zeros(256, np.float16))
