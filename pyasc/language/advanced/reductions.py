"""Reductions and running sums along one axis of a matrix."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import DType, as_dtype, float32, int16, uint8
from ...ir.expr import Scalar
from ...ir.linear import bounds_of
from ...ir.memory import Access
from ...ir.statements import REDUCTIONS, Reduce
from .. import checks
from ..builder import Struct, emit, instruction_name
from ..overloads import has, overloaded
from ..temporaries import on_device
from ..tensors import LocalTensor
from ..vector import totals
from ..vector.arithmetic import FLOATS
from ..vector.elementwise import operands
from ..vector.forms import lanes_per_repeat
from ..vector.scratch import shifted
from . import temp_sizes
from .calls import Instruction, high_level
from .matrices import (
    MAX_LENGTH,
    identity,
    length,
    lengths,
    padded,
    part_of,
    reduce_rows,
    row_pitch,
    rows,
    scratch,
    store,
)


class Pattern:
    """`Pattern.Reduce.AR` reduces each row of a matrix, and `Pattern.Reduce.RA` each column."""

    class Reduce(enum.Enum):
        AR, RA = "AR", "RA"


@dataclass(eq=False)
class SumParams(Struct):
    """`outter` rows of `n` elements, `inner` apart."""

    outter: Scalar = 1
    inner: Scalar = 0
    n: Scalar = 0


@dataclass(eq=False)
class MeanParams(SumParams):
    """`outter` rows of `n` elements, `inner` apart."""


@dataclass(eq=False)
class CumSumInfo(Struct):
    """`outter` rows of `inner` elements."""

    outter: Scalar = 0
    inner: Scalar = 0


class CumSumAlgorithm(enum.IntEnum):
    """How the device orders CumSum's additions. Here both add in order."""

    CUMSUM_ALGORITHM_LINEBYLINE, CUMSUM_ALGORITHM_SKLANSKY = range(2)


class ReducePattern(enum.IntEnum):
    """The axes to keep (A) and to reduce (R), as the host's queries and `NormalizeConfig` take them."""

    AR, RA, R, ARA, ARAR = range(5)


@dataclass(eq=False)
class CumSumConfig(Struct):
    """Which axis CumSum runs along, and whether it fills `last_row`."""

    is_last_axis: bool = True
    is_reuse_source: bool = False
    output_last_row: bool = False
    algorithm: CumSumAlgorithm = CumSumAlgorithm.CUMSUM_ALGORITHM_LINEBYLINE


def _as_float(x: Scalar) -> Scalar:
    return ops.cast(x, float32)


def _by_pattern(
    op: str,
    dtypes: Sequence[DType],
    dst: LocalTensor,
    src: LocalTensor,
    src_shape: Any,
    src_inner_pad: Any,
    pattern: Any,
) -> tuple[Scalar, Scalar]:
    out, x = operands(dtypes, dst=dst, src=src)
    height, width = lengths(src_shape, "src_shape", (2,))
    if not isinstance(pattern, Pattern.Reduce):
        raise CompileError(
            f"{instruction_name()}: pattern must be Pattern.Reduce.AR (each row) or Pattern.Reduce.RA "
            f"(each column), not {checks.describe(pattern)}"
        )
    if not checks.constant(src_inner_pad, "src_inner_pad"):
        raise CompileError(f"{instruction_name()}: A2 and A3 take only src_inner_pad=True: pad each row to 32 bytes")
    pitch, results, combining = padded(width, x.dtype), scratch(), "sum" if op == "mean" else op
    kept, reduced = (height, width) if pattern is Pattern.Reduce.AR else (width, height)
    kept = ops.select(reduced > 0, kept, 0)
    if pattern is Pattern.Reduce.AR:
        reduce_rows(combining, (height, width), results, identity, rows(x, pitch))
    else:
        store((kept,), results, _as_float, x)
        store(
            (height - 1, width),
            rows(results, 0),
            lambda a, b: REDUCTIONS[combining].combine(a, _as_float(b)),
            rows(results, 0),
            rows(shifted(x, x.nbytes(pitch)), pitch),
        )
    store((kept,), out, (lambda total: total / ops.splat(reduced, float32)) if op == "mean" else identity, results)
    return height, width


_PATTERN_DOC = """{} of each row (`Pattern.Reduce.AR`) or column (`RA`) of a matrix of `src_shape`, whose rows are
    padded to 32 bytes. The results are dense."""


def _pattern_only(name: str, op: str, dtypes: Sequence[DType], result: str) -> Instruction:
    @high_level(dtypes, name=name, doc=_PATTERN_DOC.format(result))
    def body(
        dst: LocalTensor,
        src: LocalTensor,
        temp_buffer: LocalTensor | None = None,
        src_shape: Any = None,
        src_inner_pad: bool = True,
        pattern: Pattern.Reduce | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        shape = _by_pattern(op, dtypes, dst, src, src_shape, src_inner_pad, pattern)
        reuse = is_reuse_source is True
        sizes = temp_sizes.reduction(name, *shape, src.dtype.itemsize, pattern is Pattern.Reduce.AR, reuse)
        on_device(temp_buffer, sizes, apart=True, lost=["src"] * reuse)

    return body


ReduceMean = _pattern_only("ReduceMean", "mean", (float32,), "The mean")
ReduceProd = _pattern_only("ReduceProd", "product", (float32,), "The product")
ReduceAny = _pattern_only("ReduceAny", "max", (uint8, float32), "For zeros and ones, the logical or")
ReduceAll = _pattern_only("ReduceAll", "min", (uint8, float32), "For zeros and ones, the logical and")


def _overloaded(basic: Callable[..., None], op: str, dtypes: Sequence[DType], result: str) -> Instruction:
    """A basic reduction together with the pattern one that shares its name."""
    by_pattern = _pattern_only(basic.__name__, op, dtypes, f"{result}, for {' and '.join(map(str, dtypes))},")
    return overloaded(basic, by_pattern, has(Pattern.Reduce), "pattern", "src_shape")  # type: ignore[no-any-return]


ReduceSum = _overloaded(totals.ReduceSum, "sum", (float32,), "The sum")
ReduceMax = _overloaded(totals.ReduceMax, "max", FLOATS, "The maximum")
ReduceMin = _overloaded(totals.ReduceMin, "min", FLOATS, "The minimum")


def _tree_sums(src: Access, params: SumParams, dtype: DType) -> tuple[Scalar, Scalar, Access]:
    """The number of rows, their length, and where their sums are. Each level of the tree adds up whole repeats."""
    pitch = row_pitch(params.inner, "inner", src.dtype)
    count = n = ops.clamp(part_of(params.n, "n", pitch, "inner"), 0, MAX_LENGTH)  # which bounds the levels
    height, lanes, level = ops.select(n > 0, length(params.outter, "outter"), 0), lanes_per_repeat(dtype), 0
    while bounds_of(count)[1] > lanes:
        whole, groups, sums = count // lanes, (count + lanes - 1) // lanes, scratch(level, dtype)
        element = ops.cast(ops.operand(0, src.dtype), dtype)
        for first, shape in ((0, (height, whole, lanes)), (whole, (height, 1, count % lanes))):
            source = shifted(src, src.nbytes(first * lanes))._replace(strides=(src.nbytes(pitch), src.nbytes(lanes)))
            target = shifted(sums, sums.nbytes(first))._replace(strides=(sums.nbytes(groups), sums.nbytes(1)))
            emit(Reduce("sum", shape, element, (source,), target))
        src, pitch, count, level = sums, groups, groups, level + 1
    reduce_rows("sum", (height, count), scratch(level, dtype), identity, rows(src, pitch))
    return height, n, scratch(level, dtype)


@high_level(FLOATS)
def Sum(
    dst: LocalTensor, src: LocalTensor, temp_buffer: LocalTensor | None = None, sum_params: SumParams | None = None
) -> None:
    """The sum of each row, added as a pairwise tree in src's dtype, so half can overflow. The results are dense."""
    out, x = operands(FLOATS, dst=dst, src=src)
    height, n, sums = _tree_sums(x, checks.expect(sum_params, SumParams, "sum_params"), x.dtype)
    store((height,), out, identity, sums)
    on_device(temp_buffer, temp_sizes.row_sum(n, x.dtype.itemsize), apart=True)


@high_level(FLOATS)
def Mean(
    dst: LocalTensor,
    src: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    mean_params: MeanParams | None = None,
    acc_type: Any = None,
) -> None:
    """The mean of each row, added up as in Sum, but in `acc_type`: src's dtype or float32."""
    out, x = operands(FLOATS, dst=dst, src=src)
    dtype = x.dtype if acc_type is None else float32 if acc_type is float else as_dtype(acc_type)
    if dtype not in (x.dtype, float32):
        raise CompileError(f"Mean: acc_type is {dtype}, but must be float32 or src's dtype")
    height, n, sums = _tree_sums(x, checks.expect(mean_params, MeanParams, "mean_params"), dtype)
    store((height,), out, lambda total: total / ops.splat(n, float32), sums)
    on_device(temp_buffer, temp_sizes.row_mean(n, x.dtype.itemsize, dtype.itemsize), apart=True)


@high_level((int16,), operands=3)
def ReduceXorSum(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    count: Scalar = None,
    is_reuse_source: bool = False,
) -> None:
    """dst[0] = the sum of src0 ^ src1, added in float32 and saturated."""
    out, *sources = operands((int16,), dst=dst, src0=src0, src1=src1)
    count, reuse = length(count, "count"), is_reuse_source is True
    reduce_rows("sum", (1, count), scratch(), ops.xor, *[rows(source, 0) for source in sources])
    store((ops.minimum(count, 1),), out, identity, scratch())
    on_device(temp_buffer, temp_sizes.elementwise("ReduceXorSum", count, 2, reuse), apart=True, lost=["src1"] * reuse)


@high_level(FLOATS, operands=3)
def CumSum(
    dst: LocalTensor,
    last_row: LocalTensor,
    src: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    cum_sum_info: CumSumInfo | None = None,
    config: CumSumConfig | None = None,
) -> None:
    """Inclusive running sums along each row, or down each column, added in order in float32. `last_row` gets dst's
    last row, unless a `config` without `output_last_row` is given."""
    out, x = operands(FLOATS, dst=dst, src=src)
    info = checks.expect(cum_sum_info, CumSumInfo, "cum_sum_info")
    config = CumSumConfig(output_last_row=True) if config is None else checks.expect(config, CumSumConfig, "config")
    shape = height, width = length(info.outter, "outter"), row_pitch(info.inner, "inner", x.dtype)
    sums = rows(scratch(), width)
    along_rows = checks.constant(config.is_last_axis, "is_last_axis")
    store(shape, sums, ops.running_sum if along_rows else identity, rows(x, width))
    if not along_rows:
        following = shifted(sums, sums.nbytes(width))
        store((height - 1, width), following, ops.add, sums, following)
    store(shape, rows(out, width), identity, sums)
    if checks.constant(config.output_last_row, "output_last_row"):
        store(
            (ops.select(height > 0, width, 0),),
            operands(FLOATS, last_row=last_row, src=src)[0],
            identity,
            shifted(scratch(), sums.nbytes((height - 1) * width)),
        )
    on_device(temp_buffer, temp_sizes.cum_sum(height, width, x.dtype.itemsize, along_rows))
