"""Row-wise work as a few two-dimensional primitives, with intermediate values kept outside UB."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...chip.table import UB_BYTES
from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import DType, float32, int32
from ...ir.expr import Scalar, same
from ...ir.memory import Access, Space, per_block, whole
from ...ir.statements import Map, Reduce, Shape
from .. import checks
from ..builder import emit, instruction_name, require
from ..scalars import array
from ..vector.scratch import broadcast, shifted
from .lanes import rounding_once, widened

MAX_LENGTH = 2 * UB_BYTES  # more elements than any tensor has
# Holds a whole UB of halves as float32. A row takes 32 bytes of UB, so a float32 for each row fits in a slot.
_SCRATCH = Space("scratch", 2 * UB_BYTES, temporary=True)
_SLOT_BYTES = UB_BYTES // 4


def scratch(slot: int = 0, dtype: DType = float32) -> Access:
    """Memory that lasts for one instruction. It may run on into later slots."""
    return Access(whole(_SCRATCH).moved(slot * _SLOT_BYTES), dtype, name="scratch")


def length(value: Any, name: str) -> Scalar:
    """A checked number of rows or columns, small enough that products of a few cannot wrap."""
    return checks.field(value, name, MAX_LENGTH)


def lengths(shape: Any, name: str, ranks: Sequence[int]) -> list[Scalar]:
    if not isinstance(shape, tuple | list | array) or len(shape) not in ranks:
        raise CompileError(
            f"{instruction_name()}: {name} must be a tuple of {' or '.join(map(str, ranks))} lengths, "
            f"not {shape if isinstance(shape, tuple | list) else checks.describe(shape)}"
        )
    return [length(value, name) for value in shape]


def padded(count: Scalar, dtype: DType) -> Scalar:
    """A row's length rounded up to whole blocks."""
    return -(-count // per_block(dtype)) * per_block(dtype)


def row_pitch(value: Any, name: str, dtype: DType) -> Scalar:
    """A checked row length that keeps every row on a 32-byte boundary."""
    pitch = length(value, name)
    require(
        pitch % per_block(dtype) == 0,
        "ub-misaligned",
        f"{instruction_name()}: {name} is {{}}, but rows must fill "
        f"whole 32-byte blocks: pad them to a multiple of {per_block(dtype)} elements",
        pitch,
    )
    return pitch


def part_of(value: Any, name: str, whole_length: Scalar, whole_name: str) -> Scalar:
    """A checked length without padding."""
    part = length(value, name)
    require(
        part <= whole_length,
        "field-overflow",
        f"{instruction_name()}: {name} is {{}}, but must not exceed {whole_name} ({{}})",
        part,
        whole_length,
    )
    return part


def rows(access: Access, *pitches: Scalar) -> Access:
    """A matrix whose rows start a pitch of elements apart. With 0, every row is the same one. Each further axis has a
    pitch of its own, outermost first."""
    return access._replace(strides=tuple(map(access.nbytes, pitches)))


def column(access: Access, *pitches: Scalar) -> Access:
    """One element for each row, the same in every lane. By default they are dense."""
    return broadcast(access, *map(access.nbytes, pitches or (1,)))


def spaced(access: Access, pitch: Scalar) -> Access:
    """A single row made of every `pitch`-th element."""
    return access if same(pitch, 1) else access._replace(group=1, group_stride=access.nbytes(pitch))


def _lanes(sources: Sequence[Access]) -> list[Any]:
    return [ops.operand(index, source.dtype) for index, source in enumerate(sources)]


def identity(x: Scalar) -> Scalar:
    return x


def store(shape: Shape, dst: Access, function: Callable[..., Scalar], *sources: Access) -> None:
    """Stores `function` of the sources, computed in float32 and rounded once."""
    emit(Map(shape, dst, ops.lift(rounding_once(function, dst.dtype)(*_lanes(sources))), sources))


def reduce_rows(op: str, shape: Shape, dst: Access, function: Callable[..., Scalar], *sources: Access) -> None:
    """Reduces `function` of the sources, in dst's type, to one dense element for each row, over two axes or three."""
    value = ops.cast(function(*map(widened, _lanes(sources))), dst.dtype)
    emit(Reduce(op, shape, value, sources, rows(dst, *shape[1:-1], 1)))


def sum_columns(shape: Shape, dst: Access, function: Callable[..., Scalar], *sources: Access) -> None:
    """Adds up `function` of the sources down each column, one row after another."""
    fill(shape[1:], dst, 0)
    store(shape, rows(dst, 0), lambda total, *values: total + function(*values), rows(dst, 0), *sources)


def fill(shape: Shape, dst: Access, value: Scalar) -> None:
    emit(Map(shape, dst, ops.splat(value, dst.dtype)))


def move(shape: Shape, dst: Access, src: Access) -> None:
    """Copies the bits."""
    emit(Map(shape, dst, ops.operand(0, src.dtype), (src,)))


def clear_padding(dst: Access, shape: Shape, real: Shape) -> None:
    """Zeroes what lies outside the real rows and columns of a dense matrix. The device leaves unspecified values there,
    but it does write them, so copying them out is no mistake."""
    (height, width), (real_height, real_width) = shape, real
    is_padded = ops.or_(height != real_height, width != real_width)
    if not dst.group:
        zero, gap = ops.splat(0, dst.dtype), width - real_width
        for size, target in (
            ((real_height, gap), shifted(dst, dst.nbytes(real_width))),
            (((height - real_height) * width,), shifted(dst, real_height * dst.strides[0])._replace(strides=())),
        ):
            if not same(size[-1], 0):
                emit(Map(size, target, zero))
    elif is_padded is not False:
        outside = (ops.position(-2) >= ops.splat(real_height, int32)) | (ops.position() >= ops.splat(real_width, int32))
        emit(Map((ops.select(is_padded, height, 0), width), dst, ops.splat(0, dst.dtype), where=outside))
