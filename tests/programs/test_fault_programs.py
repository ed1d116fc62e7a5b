"""Wrong kernels and wrong launches: each is reported with its line, harms nothing, and leaves the kernel usable.

The line an error must name ends in a `# fault: NAME` comment.
"""

import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import pyasc
from pyasc import RoundMode, TPosition

BLOCKS, TILE = 4, 64
TOTAL = BLOCKS * TILE
GUARD, SENTINEL = 4096, 0x7B
SOURCE = Path(__file__).read_text().splitlines()


def guarded(n, dtype=np.float32):
    """An array between sentinel bytes. It starts as sentinels too."""
    raw = np.full(2 * GUARD + n * np.dtype(dtype).itemsize, SENTINEL, np.uint8)
    return raw[GUARD:-GUARD].view(dtype)


def ramp(n=TOTAL, dtype=np.float32):
    x = guarded(n, dtype)
    x[:] = np.arange(1, n + 1)
    return x


def intact(*arrays):
    return all((a.base[:GUARD] == SENTINEL).all() and (a.base[-GUARD:] == SENTINEL).all() for a in arrays)


def untouched(array):
    return (array.base == SENTINEL).all()


def marked(name):
    """The number and the code of the line with this marker."""
    (number,) = [i for i, text in enumerate(SOURCE, 1) if text.endswith(f"# fault: {name}")]
    return number, SOURCE[number - 1].split("#")[0].strip()


def check_location(error, kernel_name, marker):
    number, code = marked(marker)
    assert (Path(error.file).name, error.line) == (Path(__file__).name, number)
    assert kernel_name in str(error) and code in str(error)


def expect_fault(kernel_name, args, fault_id, block, marker, certain=False):
    """`certain`: the fault does not depend on run-time values, so it may be found while compiling."""
    with pytest.raises((pyasc.KernelError, pyasc.CompileError) if certain else pyasc.KernelError) as caught:
        globals()[kernel_name][BLOCKS](*args)
    error = caught.value
    assert error.id == fault_id
    if isinstance(error, pyasc.KernelError):
        assert error.block == block
    check_location(error, kernel_name, marker)
    assert intact(*[a for a in args if isinstance(a, np.ndarray)])
    return error


def expect_result(kernel, x, *scalars, equal_to):
    y = guarded(len(equal_to))
    kernel[BLOCKS](x, y, *scalars)
    np.testing.assert_array_equal(y, equal_to)
    assert intact(x, y)


# Pieces of the kernels below.


def tensor_at(address):
    tensor = pyasc.GlobalTensor()
    tensor.SetGlobalBuffer(address)
    return tensor


def my_tile(address):
    return tensor_at(address + pyasc.GetBlockIdx() * TILE)


def queues(count=TILE):
    """An input and an output queue, each with two buffers of `count` floats."""
    pipe = pyasc.TPipe()
    in_queue, out_queue = pyasc.TQue(TPosition.VECIN, 1), pyasc.TQue(TPosition.VECOUT, 1)
    pipe.InitBuffer(in_queue, 2, count * 4)
    pipe.InitBuffer(out_queue, 2, count * 4)
    return in_queue, out_queue


def load(que, src, count=TILE):
    local = que.AllocTensor(src.dtype)
    pyasc.DataCopy(local, src, count)  # fault: load
    que.EnQue(local)
    return que.DeQue()


def store(dst, que, local):
    que.EnQue(local)
    ready = que.DeQue()
    pyasc.DataCopy(dst, ready, TILE)  # fault: store
    que.FreeTensor(ready)


def fill_my_tile(address, value):
    _, out_queue = queues()
    local = out_queue.AllocTensor(address.dtype)
    pyasc.Duplicate(local, value, TILE)
    store(my_tile(address), out_queue, local)


# gm-out-of-bounds


def double_body(source, result, start):
    in_queue, out_queue = queues()
    a = load(in_queue, my_tile(source + start))  # fault: call of load
    b = out_queue.AllocTensor(result.dtype)
    pyasc.Add(b, a, a, TILE)
    in_queue.FreeTensor(a)
    store(my_tile(result), out_queue, b)


@pyasc.kernel
def double_tiles(source, result, start=0):
    double_body(source, result, start)  # fault: call of double_body


def double_tiles_works():
    expect_result(double_tiles, ramp(), equal_to=2 * ramp())


@pytest.mark.parametrize(
    "inputs, outputs, start, block, marker",
    [
        (TOTAL - 9, TOTAL, 0, 3, "load"),  # one element more than the padding holds
        (TOTAL, TOTAL - 9, 0, 3, "store"),
        (TOTAL, TILE, 0, 1, "store"),  # blocks 1, 2 and 3 all fault
        (TOTAL, TOTAL, -1, 0, "load"),  # there is no padding in front
        (TOTAL, TOTAL, 2**40, 0, "load"),
        (0, TOTAL, 0, 0, "load"),
    ],
)
def test_gm_out_of_bounds(inputs, outputs, start, block, marker):
    expect_fault("double_tiles", (ramp(inputs), guarded(outputs), start), "gm-out-of-bounds", block, marker)
    double_tiles_works()


def test_the_32_bytes_past_an_argument_are_padding():
    expect_result(double_tiles, ramp(TOTAL - 8), equal_to=np.pad(2 * ramp(TOTAL - 8), (0, 8)))
    expect_result(double_tiles, ramp(), equal_to=2 * ramp(TOTAL - 8))


def test_an_error_shows_the_calls_that_led_to_it():
    error = expect_fault("double_tiles", (ramp(TILE), guarded(TOTAL)), "gm-out-of-bounds", 1, "load")
    for caller in ("call of load", "call of double_body"):
        number, code = marked(caller)
        assert code in str(error) and f"line {number}," in str(error)


@pyasc.kernel
def spread(x, y, step):
    value = tensor_at(x).GetValue(pyasc.GetBlockIdx() * step)  # fault: scalar read
    fill_my_tile(y, value)


@pytest.mark.parametrize("step, block", [(TOTAL * 2 // 3, 2), (-1, 1)])
def test_gm_out_of_bounds_in_scalar_code(step, block):
    expect_fault("spread", (ramp(), guarded(TOTAL), step), "gm-out-of-bounds", block, "scalar read")
    expect_result(spread, ramp(), 10, equal_to=np.repeat([1, 11, 21, 31], TILE))


# ub-out-of-bounds


@pyasc.kernel
def triple(x, y, late_count, index):
    """Blocks 2 and 3 compute `late_count` elements. Element `index` of each tile becomes zero."""
    in_queue, out_queue = queues()
    a, b = load(in_queue, my_tile(x)), out_queue.AllocTensor(y.dtype)
    count = TILE if pyasc.GetBlockIdx() < 2 else late_count
    pyasc.Muls(b, a, 3.0, count)  # fault: count
    b.SetValue(index, 0.0)  # fault: index
    in_queue.FreeTensor(a)
    store(my_tile(y), out_queue, b)


def triple_works():
    expect_result(triple, ramp(), TILE, TILE - 1, equal_to=np.where(ramp() % TILE, 3 * ramp(), 0))


@pytest.mark.parametrize(
    "late_count, index, block, marker",
    [
        (TILE * 4, 0, 2, "count"),  # bytes where elements are meant
        (TILE + 1, 0, 2, "count"),  # still inside UB, but in the next buffer
        (TILE, TILE, 0, "index"),
        (TILE, -1, 0, "index"),
    ],
)
def test_ub_out_of_bounds(late_count, index, block, marker):
    expect_fault("triple", (ramp(), guarded(TOTAL), late_count, index), "ub-out-of-bounds", block, marker)
    triple_works()


# ub-capacity


def sevens_body(y, scratch_bytes):
    pipe = pyasc.TPipe()
    out_queue, scratch = pyasc.TQue(TPosition.VECOUT, 1), pyasc.TBuf(TPosition.VECCALC)
    pipe.InitBuffer(out_queue, 2, 64 * 1024)
    pipe.InitBuffer(scratch, scratch_bytes)  # fault: capacity
    ones, local = scratch.Get(y.dtype), out_queue.AllocTensor(y.dtype)
    pyasc.Duplicate(ones, 1.0, TILE)
    pyasc.Muls(local, ones, 7.0, TILE)
    store(my_tile(y), out_queue, local)


@pyasc.kernel
def sevens(x, y, scratch_bytes):
    sevens_body(y, scratch_bytes)


@pyasc.kernel
def greedy_sevens(x, y):
    sevens_body(y, 128 * 1024)


def test_ub_capacity():
    expect_fault("sevens", (ramp(), guarded(TOTAL), 64 * 1024 + 32), "ub-capacity", 0, "capacity")
    expect_fault("greedy_sevens", (ramp(), guarded(TOTAL)), "ub-capacity", 0, "capacity", certain=True)
    expect_result(sevens, ramp(), pyasc.get_platform().ub_size - 128 * 1024, equal_to=np.full(TOTAL, 7))


# ub-misaligned


@pyasc.kernel
def window(x, y, step):
    """Block i doubles the tile that starts at element i * step."""
    in_queue, out_queue = queues(TOTAL)
    a, b = load(in_queue, tensor_at(x), TOTAL), out_queue.AllocTensor(y.dtype)
    pyasc.Muls(b, a[pyasc.GetBlockIdx() * step :], 2.0, TILE)  # fault: view
    in_queue.FreeTensor(a)
    store(my_tile(y), out_queue, b)


@pytest.mark.parametrize("step", [1, 4])
def test_ub_misaligned(step):
    expect_fault("window", (ramp(), guarded(TOTAL), step), "ub-misaligned", 1, "view")
    expect_result(window, ramp(), 8, equal_to=np.concatenate([2 * ramp()[8 * i : 8 * i + TILE] for i in range(BLOCKS)]))


# copy-truncated


def ragged_body(x, y, total):
    count = min(TILE, total - pyasc.GetBlockIdx() * TILE)
    in_queue, out_queue = queues()
    a = in_queue.AllocTensor(x.dtype)
    pyasc.DataCopyPad(a, my_tile(x), pyasc.DataCopyExtParams(1, count * 4, 0, 0, 0), pyasc.DataCopyPadExtParams())
    in_queue.EnQue(a)
    a, b = in_queue.DeQue(), out_queue.AllocTensor(y.dtype)
    pyasc.Add(b, a, a, count)
    in_queue.FreeTensor(a)
    out_queue.EnQue(b)
    b = out_queue.DeQue()
    pyasc.DataCopy(my_tile(y), b, count)  # fault: tail
    out_queue.FreeTensor(b)


@pyasc.kernel
def ragged(x, y, total):
    ragged_body(x, y, total)


@pytest.mark.parametrize("total", [TOTAL - 1, TOTAL - TILE + 3])
def test_copy_truncated(total):
    expect_fault("ragged", (ramp(total), guarded(total), total), "copy-truncated", 3, "tail")
    expect_result(ragged, ramp(TOTAL - 8), TOTAL - 8, equal_to=2 * ramp(TOTAL - 8))


# queue-misuse


@pyasc.kernel
def misuse(x, y, mistake):
    in_queue, out_queue = queues()
    if mistake == "no InitBuffer":
        forgotten = pyasc.TQue(TPosition.VECIN, 1)
        forgotten.AllocTensor(x.dtype)  # fault: no InitBuffer
    a = in_queue.AllocTensor(x.dtype)
    pyasc.DataCopy(a, my_tile(x), TILE)
    if mistake != "nothing queued":
        in_queue.EnQue(a)
    if mistake == "past the depth":
        second = in_queue.AllocTensor(x.dtype)
        in_queue.EnQue(second)  # fault: past the depth
    a = in_queue.DeQue(x.dtype)  # fault: nothing queued
    b = out_queue.AllocTensor(y.dtype)
    pyasc.Add(b, a, a, TILE)
    if mistake == "foreign tensor":
        out_queue.FreeTensor(a)  # fault: foreign tensor
    in_queue.FreeTensor(a)
    if mistake == "double free":
        in_queue.FreeTensor(a)  # fault: double free
    store(my_tile(y), out_queue, b)


@pytest.mark.parametrize(
    "mistake", ["no InitBuffer", "nothing queued", "past the depth", "foreign tensor", "double free"]
)
def test_queue_misuse(mistake):
    expect_fault("misuse", (ramp(), guarded(TOTAL), mistake), "queue-misuse", 0, mistake, certain=True)
    expect_result(misuse, ramp(), "none", equal_to=2 * ramp())


@pyasc.kernel
def leaky(x, y, passes):
    """Never frees its input, which goes unnoticed until a block makes a third pass. Block 3 makes `passes`."""
    in_queue, out_queue = queues()
    for _ in range(passes if pyasc.GetBlockIdx() == 3 else 1):
        a = in_queue.AllocTensor(x.dtype)  # fault: no free buffer
        pyasc.DataCopy(a, my_tile(x), TILE)
        in_queue.EnQue(a)
        a, b = in_queue.DeQue(), out_queue.AllocTensor(y.dtype)
        pyasc.Add(b, a, a, TILE)
        store(my_tile(y), out_queue, b)
        pyasc.PipeBarrier(pyasc.PIPE_MTE3)


def test_queue_misuse_that_depends_on_the_trip_count():
    expect_fault("leaky", (ramp(), guarded(TOTAL), 3), "queue-misuse", 3, "no free buffer")
    expect_result(leaky, ramp(), 2, equal_to=2 * ramp())


# field-overflow


@pyasc.kernel
def gather_bursts(x, y, bursts, gap):
    """Loads `bursts` runs of 32 bytes, `gap` times 32 bytes apart, and stores the first two."""
    pipe = pyasc.TPipe()
    buf = pyasc.TBuf(TPosition.VECCALC)
    pipe.InitBuffer(buf, 4096 * 32)
    local = buf.Get(x.dtype)
    pyasc.DataCopy(local, tensor_at(x), pyasc.DataCopyParams(bursts, 1, gap, 0))  # fault: fields
    pyasc.PipeBarrier(pyasc.PIPE_ALL)
    pyasc.DataCopy(tensor_at(y + 16 * pyasc.GetBlockIdx()), local, 16)


@pytest.mark.parametrize("bursts, gap", [(4096, 0), (2, 65536), (2, -1), (-1, 0)])
def test_field_overflow(bursts, gap):
    x = ramp(8 * 65538)  # so large that only the field is at fault
    expect_fault("gather_bursts", (x, guarded(16 * BLOCKS), bursts, gap), "field-overflow", 0, "fields")
    expect_result(gather_bursts, x, 4095, 0, equal_to=np.tile(x[:16], BLOCKS))
    expect_result(gather_bursts, x, 2, 65535, equal_to=np.tile(np.r_[x[:8], x[8 * 65536 : 8 * 65537]], BLOCKS))


def test_field_overflow_of_a_negative_count():
    expect_fault("triple", (ramp(), guarded(TOTAL), -8, 0), "field-overflow", 2, "count")
    triple_works()


# division-by-zero and assertion


@pyasc.kernel
def divide(x, y, divisor, modulus):
    block = pyasc.GetBlockIdx()
    quotient = 100 // (divisor - block)  # fault: quotient
    remainder = 100 % (modulus - block)  # fault: remainder
    fill_my_tile(y, float(quotient + remainder))


@pytest.mark.parametrize("divisor, modulus, block, marker", [(2, 9, 2, "quotient"), (9, 1, 1, "remainder")])
def test_division_by_zero(divisor, modulus, block, marker):
    expect_fault("divide", (ramp(), guarded(TOTAL), divisor, modulus), "division-by-zero", block, marker)
    expected = [100 // (-3 - i) + 100 % (9 - i) for i in range(BLOCKS)]
    expect_result(divide, ramp(), -3, 9, equal_to=np.repeat(expected, TILE))


@pyasc.kernel
def first_of_tile(x, y, limit):
    value = my_tile(x).GetValue(0)
    assert value < limit, "the input is too large"  # fault: limit
    fill_my_tile(y, value)


def test_assertion():
    expect_fault("first_of_tile", (ramp(), guarded(TOTAL), 100.0), "assertion", 2, "limit")
    expect_result(first_of_tile, ramp(), 1000.0, equal_to=np.repeat(ramp()[::TILE], TILE))


# Streams


def test_a_fault_on_a_stream_is_raised_by_synchronize():
    before, short, behind = guarded(TOTAL), guarded(TILE), guarded(TOTAL)
    stream = pyasc.Stream()
    for y in (before, short, behind):
        double_tiles[BLOCKS, stream](ramp(), y)
    with pytest.raises(pyasc.KernelError) as caught:
        stream.synchronize()
    assert (caught.value.id, caught.value.block) == ("gm-out-of-bounds", 1)
    check_location(caught.value, "double_tiles", "store")
    np.testing.assert_array_equal(before, 2 * ramp())
    assert intact(before, short) and untouched(behind)

    double_tiles[BLOCKS, stream](ramp(), behind)
    stream.synchronize()
    np.testing.assert_array_equal(behind, 2 * ramp())


# strict=False


def count_warnings(kernel, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kernel[BLOCKS](*args)
    return sum(issubclass(w.category, pyasc.KernelWarning) for w in caught)


def test_not_strict_reads_zeros_and_writes_nothing_outside_an_argument():
    x, y = ramp(TILE), guarded(3 * TILE)
    assert count_warnings(pyasc.kernel(strict=False)(double_body), x, y, 0) == 2  # one for each of two lines
    np.testing.assert_array_equal(y, np.pad(2 * x, (0, 2 * TILE)))
    assert intact(x, y)


def test_not_strict_rounds_a_truncated_copy_down():
    x, y = ramp(TOTAL - 3), guarded(TOTAL - 3)
    assert count_warnings(pyasc.kernel(strict=False)(ragged_body), x, y, TOTAL - 3) == 1
    np.testing.assert_array_equal(y[: TOTAL - 8], 2 * x[: TOTAL - 8])
    assert (y[TOTAL - 8 :].view(np.uint8) == SENTINEL).all() and intact(x, y)


# LaunchError


@pytest.mark.parametrize("blocks", [-1, 2.5, 2**40])
def test_bad_block_count(blocks):
    y = guarded(TOTAL)
    with pytest.raises(pyasc.LaunchError, match="double_tiles"):
        double_tiles[blocks](ramp(), y)
    assert untouched(y)
    double_tiles_works()


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(ramp(2 * TOTAL)[::2], id="strided"),
        pytest.param(ramp().reshape(BLOCKS, TILE).T, id="transposed"),
        pytest.param(ramp().astype(np.dtype(np.float32).newbyteorder()), id="byte-swapped"),
        pytest.param(object(), id="not an array"),
    ],
)
def test_bad_argument(source):
    y = guarded(TOTAL)
    with pytest.raises(pyasc.LaunchError, match="source") as caught:
        double_tiles[BLOCKS](source, y)
    assert "double_tiles" in str(caught.value) and untouched(y)
    double_tiles_works()


def test_only_an_argument_that_is_written_must_be_writable():
    x, y = ramp(), guarded(TOTAL)
    x.flags.writeable = y.flags.writeable = False
    with pytest.raises(pyasc.LaunchError, match="result"):
        double_tiles[BLOCKS](x, y)
    assert untouched(y)
    expect_result(double_tiles, x, equal_to=2 * x)


def test_missing_argument():
    with pytest.raises((pyasc.LaunchError, TypeError), match="result"):
        double_tiles[BLOCKS](ramp())
    double_tiles_works()


# CompileError


@pyasc.kernel
def catches(x, y):
    try:  # fault: catches
        value = 100 // pyasc.GetBlockIdx()
    except ZeroDivisionError:
        value = 0
    fill_my_tile(y, float(value))


@pyasc.kernel
def misspelt_variable(x, y):
    fill_my_tile(y, intial_value)  # noqa: F821  # fault: misspelt_variable


@pyasc.kernel
def misspelt_instruction(x, y):
    in_queue, out_queue = queues()
    a, b = load(in_queue, my_tile(x)), out_queue.AllocTensor(y.dtype)
    pyasc.Addd(b, a, a, TILE)  # fault: misspelt_instruction
    store(my_tile(y), out_queue, b)


@pyasc.kernel
def gm_to_gm(x, y):
    pyasc.DataCopy(my_tile(y), my_tile(x), TILE)  # fault: gm_to_gm


@pyasc.kernel
def adds_in_gm(x, y):
    pyasc.Add(my_tile(y), my_tile(x), my_tile(x), TILE)  # fault: adds_in_gm


@pyasc.kernel
def sum_of_two(x, y):
    in_queue, out_queue = queues()
    a, b = load(in_queue, my_tile(x)), out_queue.AllocTensor(y.dtype)
    pyasc.Add(b, a, a, TILE)  # fault: sum_of_two
    store(my_tile(y), out_queue, b)


@pyasc.kernel
def convert(x, y):
    in_queue, out_queue = queues()
    a, b = load(in_queue, my_tile(x)), out_queue.AllocTensor(y.dtype)
    pyasc.Cast(b, a, RoundMode.CAST_NONE, TILE)  # fault: convert
    store(my_tile(y), out_queue, b)


def expect_compile_error(kernel_name, x_dtype=np.float32, y_dtype=np.float32):
    x, y = ramp(dtype=x_dtype), guarded(TOTAL, y_dtype)
    with pytest.raises(pyasc.CompileError) as caught:
        globals()[kernel_name][BLOCKS](x, y)
    check_location(caught.value, kernel_name, marker=kernel_name)
    assert intact(x) and untouched(y)


@pytest.mark.parametrize("name", ["catches", "misspelt_variable", "misspelt_instruction", "gm_to_gm", "adds_in_gm"])
def test_compile_error(name):
    expect_compile_error(name)
    expect_compile_error(name)  # a failure is not cached as a success
    double_tiles_works()


@pytest.mark.parametrize(
    "name, x_dtype, y_dtype, good_x_dtype, factor",
    [
        ("sum_of_two", np.float16, np.float32, np.float32, 2),  # mismatched
        ("sum_of_two", ml_dtypes.bfloat16, ml_dtypes.bfloat16, np.float32, 2),  # the chip has no bfloat16 arithmetic
        ("convert", np.float16, ml_dtypes.bfloat16, np.float16, 1),  # nor this cast
    ],
)
def test_compile_error_for_dtypes(name, x_dtype, y_dtype, good_x_dtype, factor):
    expect_compile_error(name, x_dtype, y_dtype)
    expect_result(globals()[name], ramp(dtype=good_x_dtype), equal_to=factor * ramp())


def test_all_errors_share_a_base():
    assert all(issubclass(e, pyasc.Error) for e in (pyasc.LaunchError, pyasc.CompileError, pyasc.KernelError))
