"""Reductions of a whole tensor to one element, and the registers that keep such results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...chip.table import BLOCK_BYTES
from ...ir import ops
from ...ir.dtypes import DType, as_dtype, int32, integer
from ...ir.expr import Expr, Scalar
from ...ir.memory import Access, per_block
from ...ir.statements import Store
from .. import checks
from ..builder import current, emit, inline, instruction
from ..temporaries import work_in
from ..tensors import LocalTensor, in_ub
from .arithmetic import FLOATS
from .elementwise import define, renamed
from .forms import Selection, counted, lanes_per_repeat, masked, strided
from .params import Tail
from .reducing import LAST_EXTREME, LAST_INDEX, LAST_SUM, READS_RESULTS, index_if, reduce, reduce_repeats
from .scratch import MAX_ROWS


class _Source:
    """The elements of one call."""

    def __init__(self, dst: Any, src: Any, shared_tmp_buffer: Any, tail: Tail) -> None:
        self.access = in_ub(src, "src")
        in_ub(dst, "dst", 1), in_ub(shared_tmp_buffer, "shared_tmp_buffer")
        self.dtype = checks.supported(checks.same_dtype(dst=dst, src=src), FLOATS)
        lanes = lanes_per_repeat(self.dtype)
        if not tail.is_counted:
            mask = tail.count if tail.mask is None else tail.mask
            self.selection = masked(mask, tail.repeat_times, lanes, tail.is_set_mask, MAX_ROWS)
            self.access = strided(self.access, 1, checks.field(tail.repeat_params, "src_rep_stride", 65535))
        elif checks.constant(tail.is_set_mask, "is_set_mask"):
            self.selection = counted(tail.count, lanes)
        else:
            self.selection = _one_row(masked(None, 1, lanes, is_set_mask=False))
        self.is_one_row = tail.is_counted

    def reduce(self, op: str, dtype: DType, value: Callable[[Expr, Scalar], Expr]) -> Scalar:
        """`value` takes each element and its offset in src."""
        element, position = ops.operand(0, self.dtype), ops.position()
        if self.is_one_row:
            return reduce(
                op, (self.selection.total,), value(element, position), self.access, where=self.selection.where
            )
        pitch = self.access.strides[0] // self.dtype.itemsize
        return reduce_repeats(
            op, self.selection, self.access, dtype, lambda repeat: value(element, repeat * pitch + position)
        )

    def work_in(self, buffer: LocalTensor, per_repeat: int, with_index: Scalar = False) -> None:
        """The device keeps `per_repeat` elements for each repeat there, and for an index those of later rounds too."""
        selection, block = self.selection, per_block(self.dtype)
        repeats = ops.select(selection.counted, ops.maximum(1, selection.total // selection.lanes), selection.repeats)
        first = per_repeat * repeats
        second = 2 * -(-first // selection.lanes)
        third = ops.select(second > 2, 2 * -(-second // selection.lanes), 0)
        blocks = -(-first // block) + ops.select(with_index, -(-second // block) - (-third // block), 0)
        work_in(buffer, "shared_tmp_buffer", ops.select(self.has_elements, BLOCK_BYTES * blocks, 0))

    @property
    def has_elements(self) -> Scalar:
        selection = self.selection
        return ops.select(selection.counted, selection.total > 0, ops.and_(selection.repeats > 0, selection.count > 0))


def _one_row(selection: Selection) -> Selection:
    return Selection(
        selection.lanes,
        True,
        ops.select(selection.counted, selection.total, selection.count),
        where=ops.or_(selection.counted, selection.where),
    )


@inline
def _store_if(condition: Scalar, dst: Access, index: int, value: Expr) -> None:
    if condition:
        emit(Store(dst, index, value))


@instruction("V", FLOATS)
def ReduceSum(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    count: Any = None,
    repeat_time: Scalar = None,
    src_rep_stride: Scalar = None,
    is_set_mask: bool = True,
    *,
    mask: Any = None,
) -> None:
    """dst[0] = the sum of src. Each repeat is added as a tree over adjacent lanes, rounding at every node. The count
    form then adds the repeats in order, and the mask form goes on with the tree. In float32 the count form adds the
    repeats first, lane by lane, so its last bits may differ from the device's."""
    source = _Source(dst, src, shared_tmp_buffer, Tail(count, mask, repeat_time, src_rep_stride, is_set_mask))
    target = in_ub(dst, "dst", source.dtype.itemsize)
    total = source.reduce("sum", source.dtype, lambda element, offset: element)
    if not source.is_one_row:
        source.work_in(shared_tmp_buffer, 1)
    _store_if(source.has_elements, target, 0, total)
    if source.is_one_row and current().has(READS_RESULTS):
        LAST_SUM.set(ops.widen(total))


def _extreme(name: str, op: str, doc: str) -> Callable[..., None]:
    def body(
        dst: LocalTensor,
        src: LocalTensor,
        shared_tmp_buffer: LocalTensor,
        count: Any = None,
        repeat_time: Scalar = None,
        src_rep_stride: Scalar = None,
        cal_index: bool = False,
        *,
        mask: Any = None,
    ) -> None:
        if mask is None and src_rep_stride is None and repeat_time is not None:  # cal_index, after a count
            cal_index, repeat_time = repeat_time, None
        source = _Source(dst, src, shared_tmp_buffer, Tail(count, mask, repeat_time, src_rep_stride, True))
        dtype, with_index = source.dtype, ops.truth(checks.scalar(cal_index, "cal_index"))
        target = in_ub(dst, "dst", dtype.itemsize * (2 if with_index is True else 1))
        best = source.reduce(op, dtype, lambda element, offset: element)
        if with_index is not False:
            extreme, slot = ops.splat(best, dtype), integer(dtype.bits, signed=False)
            index = source.reduce("min", int32, lambda element, offset: index_if(element, extreme, offset))
        source.work_in(shared_tmp_buffer, 2, with_index)
        if with_index is not False:
            _store_if(ops.and_(with_index, source.has_elements), target._replace(dtype=slot), 1, ops.cast(index, slot))
        _store_if(source.has_elements, target, 0, best)
        if current().has(READS_RESULTS):
            LAST_EXTREME.set(ops.widen(best))

    return define(body, name, FLOATS, doc)  # type: ignore[no-any-return]


_EXTREME_DOC = """dst[0] = the {} element of src, or NaN if there is one. With `cal_index`, dst[1] gets the first such
    element's offset in src, as raw unsigned bits."""
ReduceMax = _extreme("ReduceMax", "max", _EXTREME_DOC.format("greatest"))
ReduceMin = _extreme("ReduceMin", "min", _EXTREME_DOC.format("least"))


def _read_results(dtype: Any) -> None:
    current().needs(READS_RESULTS)
    if dtype is not None:
        checks.supported(as_dtype(dtype), FLOATS)


@instruction("S", FLOATS)
def GetAccVal(dtype: Any = None) -> Scalar:
    """The result of the latest `ReduceSum` with a count."""
    _read_results(dtype)
    return LAST_SUM.get()


@instruction("S", FLOATS)
def GetReduceMaxMinCount(dtype: Any = None) -> tuple[Scalar, Scalar]:
    """The extreme value over all repeats of the latest `WholeReduceMax` or `WholeReduceMin`, and its index as an
    integer. After `ReduceMax` or `ReduceMin` only the value is meaningful."""
    _read_results(dtype)
    return LAST_EXTREME.get(), LAST_INDEX.get()


GetReduceRepeatSumSpr = renamed(GetAccVal, "GetReduceRepeatSumSpr")
GetReduceRepeatMaxMinSpr = renamed(GetReduceMaxMinCount, "GetReduceRepeatMaxMinSpr")
