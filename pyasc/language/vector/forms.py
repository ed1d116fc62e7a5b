"""The call forms of vector instructions: a count, or a mask with repeats and strides. All become the same pieces."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ...chip.table import BLOCK_BYTES, REPEAT_BYTES
from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import DType, uint32, uint64
from ...ir.expr import Expr, Scalar, same
from ...ir.linear import wrap
from ...ir.memory import Access, per_block
from ...ir.statements import Check, Map, Shape
from .. import checks, state
from ..builder import emit, instruction_name
from .saturation import float_steps
from .scratch import shifted

MAX_REPEATS = 255


class Selection(NamedTuple):
    """The lanes of one call: where `counted`, `total` of them in full repeats and a partial one; otherwise, in each of
    `repeats`, those among the first `count` for which `where` holds. A repeat has `lanes` lanes."""

    lanes: int
    counted: Scalar
    total: Scalar
    repeats: Scalar = 0
    count: Scalar = 0
    where: Scalar = True


class Rectangle(NamedTuple):
    """`rows` repeats from number `first` on, of `count` lanes each."""

    first: Scalar
    rows: Scalar
    count: Scalar  # type: ignore[assignment]
    where: Scalar
    accesses: list[Access]

    def first_repeat(self) -> Scalar:
        return self.first


class Piece(NamedTuple):
    """What one primitive needs. `repeat` and `lane` give each lane's place in the call."""

    shape: Shape
    accesses: list[Access]
    where: Scalar
    repeat: Callable[[], Scalar]
    lane: Callable[[], Scalar]


def lanes_per_repeat(*dtypes: DType) -> int:
    return 8 * REPEAT_BYTES // max(dtype.bits for dtype in dtypes)


def dense(access: Access, lanes: int) -> Access:
    """An operand whose repeats follow each other."""
    return access._replace(strides=(access.nbytes(lanes),))


def strided(access: Access, block_stride: Scalar, repeat_stride: Scalar) -> Access:
    """An operand with strides in 32-byte blocks, which the caller has checked against their fields."""
    group = 0 if same(block_stride, 1) else per_block(access.dtype)
    return access._replace(
        strides=(BLOCK_BYTES * repeat_stride,), group=group, group_stride=BLOCK_BYTES * block_stride if group else 0
    )


def block_pitch(access: Access) -> Scalar:
    """The bytes between the blocks of a `strided` operand."""
    return access.group_stride if access.group else BLOCK_BYTES


def counted(count: Any, lanes: int, resets_mask: bool = True) -> Selection:
    """The count form."""
    if resets_mask:
        state.set_counter_mode(False)
        state.set_mask()
    return Selection(lanes, True, checks.field(count, "count"))


def masked(mask: Any, repeats: Any, lanes: int, is_set_mask: bool = True, max_repeats: int = MAX_REPEATS) -> Selection:
    """The mask form, which sets the mask register or else obeys it."""
    if checks.constant(is_set_mask, "is_set_mask"):
        if ops.is_scalar(mask) and state.COUNTER_MODE.get() is not False:
            emit(
                Check(
                    ops.not_(state.COUNTER_MODE.get()),
                    "field-overflow",
                    f"{instruction_name()}: in counter mode this integer mask is taken as the count, but the device "
                    "would expand it to a bit pattern first: pass [count, 0]",
                    lenient=True,
                )
            )
        state.set_mask(*encode_mask(mask, state.COUNTER_MODE.get()))
    counter, prefix = state.COUNTER_MODE.get(), state.MASK_PREFIX.get()
    low, high = state.MASK_LOW.get(), state.MASK_HIGH.get()
    repeats = checks.field(
        ops.select(counter, 0, checks.integer(repeats, "the repeat count")), "the repeat count", max_repeats
    )
    total = checks.field(ops.select(counter, low, 0), "the mask's count")
    if (prefix >= 0) is True:
        return Selection(lanes, counter, total, repeats, ops.minimum(prefix, lanes))
    low, high = low & _low_bits(lanes), high & _low_bits(lanes - 64)
    count = ops.select(high != 0, 128 - ops.leading_zeros(high), 64 - ops.leading_zeros(low))
    has_no_gaps = ops.popcount(low) + ops.popcount(high) == count
    return Selection(lanes, counter, total, repeats, count, has_no_gaps is True or _lane_bit(low, high, lanes))


def leave_raw_mask(low: Scalar) -> None:
    """The state after an instruction that counts in the mask register itself."""
    state.set_counter_mode(False)
    state.set_mask(wrap(low) if ops.is_plain(low) else low, 0, -1)


def encode_mask(mask: Any, counter: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """The register's low word, high word and known prefix for an integer or a list of words."""
    if ops.is_scalar(mask):
        length = checks.field(mask, "mask")
        prefix = ops.clamp(length, 0, state.ALL_LANES)
        return (
            ops.select(counter, length, _low_bits(prefix)),
            ops.select(counter, 0, _low_bits(prefix - 64)),
            ops.select(counter, -1, prefix),
        )
    if not hasattr(mask, "__len__") or len(mask) not in (1, 2):
        raise CompileError(
            f"{instruction_name()}: mask must be a number of lanes or a list of two 64-bit words, "
            f"not {checks.describe(mask)}"
        )
    words = [checks.integer(word, "mask") for word in mask]
    low, high, *_ = [wrap(word) if ops.is_plain(word) else word for word in (*words, 0)]
    return low, high, -1


def _low_bits(count: Scalar) -> Scalar:
    bits = ops.shl(1, ops.clamp(count, 0, 64)) - 1
    return wrap(bits) if ops.is_plain(bits) else bits


def _lane_bit(low: Scalar, high: Scalar, lanes: int) -> Expr:
    lane = ops.position()
    words = [
        ops.splat(ops.cast(ops.cast(word, uint64) >> shift, uint32), uint32)
        for word in (low, high)
        for shift in (0, 32)
    ]
    word = words[0]
    for index in range(1, min(4, lanes // 32)):
        word = ops.select(lane >= 32 * index, words[index], word)
    return (word >> ops.cast(lane & 31, uint32)) & 1 != 0  # type: ignore[no-any-return]


def rectangles(selection: Selection, accesses: Sequence[Access]) -> Iterator[Rectangle]:
    """Splits a call into its equal repeats, and the partial one that ends a count."""
    lanes, counted_ = selection.lanes, selection.counted
    repeats = ops.select(counted_, selection.total // lanes, selection.repeats)
    yield Rectangle(
        0, repeats, ops.select(counted_, lanes, selection.count), ops.or_(counted_, selection.where), list(accesses)
    )
    if not same(rest := ops.select(counted_, selection.total % lanes, 0), 0):
        yield Rectangle(repeats, 1, rest, True, [shifted(access, repeats * access.strides[0]) for access in accesses])


def pieces(selection: Selection, accesses: Sequence[Access]) -> Iterator[Piece]:
    """Splits a call into rectangles, or into one row when its repeats are full and contiguous in every operand."""
    position, count = ops.position(), ops.select(selection.counted, selection.lanes, selection.count)
    if (
        ops.or_(selection.counted, selection.where) is True
        and same(count, selection.lanes)  # each repeat is read before it is written
        and all(not access.group and same(8 * access.strides[0], count * access.dtype.bits) for access in accesses)
    ):
        total = ops.select(selection.counted, selection.total, selection.repeats * count)
        yield Piece((total,), _one_row(accesses), True, lambda: position // count, lambda: position % count)
        return
    for part in rectangles(selection, accesses):
        if same(part.rows, 1):
            yield Piece((part.count,), _one_row(part.accesses), part.where, part.first_repeat, ops.position)
        elif not same(part.rows, 0):
            yield Piece((part.rows, part.count), part.accesses, part.where, lambda: ops.position(-2), ops.position)


def _one_row(accesses: Sequence[Access]) -> list[Access]:
    return [access._replace(strides=()) for access in accesses]


def map_lanes(selection: Selection, function: Callable[..., Scalar], dst: Access, *sources: Access) -> None:
    """Stores `function` of the sources' lanes."""
    lanes = [ops.operand(index, source.dtype) for index, source in enumerate(sources)]
    value = float_steps(ops.lift(function(*lanes)))
    for piece in pieces(selection, [dst, *sources]):
        emit(Map(piece.shape, piece.accesses[0], value, tuple(piece.accesses[1:]), piece.where))
