"""Sorts. They work on 8-byte records: a half or float32 score in the first four bytes, and a uint32 index after it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import CompileError
from ...ir import ops, reordering
from ...ir.dtypes import DType, as_dtype, float32, int32, integer, uint32, uint64
from ...ir.expr import Expr, Scalar
from ...ir.memory import Access
from ...ir.statements import Copy, Map, Operand
from .. import checks
from ..builder import Register, Struct, emit, inline, instruction, require, synonyms
from ..scalars import array
from ..temporaries import Sizes, on_device
from ..tensors import LocalTensor, in_ub
from .arithmetic import FLOATS
from .elementwise import operands
from .forms import MAX_REPEATS, leave_raw_mask
from .reducing import reduce
from .scratch import RECORDS, private, shifted

RECORD_BYTES = 8
_GROUP, _LISTS, _MAX_LENGTH = 32, 4, 4095
_TAKEN = Register("merged_counts", (0,) * _LISTS)


@synonyms(repeat_time="repeat_times")
@dataclass(eq=False)
class MrgSort4Info(Struct):
    """The records in each of four lists, whether to stop when one runs out, and which are merged: 3, 7 or 15."""

    _arrays = ("element_lengths",)
    element_lengths: Sequence[Scalar] = (0,) * _LISTS
    if_exhausted_suspension: Scalar = False
    valid_bit: Scalar = 15
    repeat_times: Scalar = 1


@dataclass(eq=False)
class MrgSortSrcList(Struct):
    """Two to four sorted runs of records. The dtype may be left out."""

    dtype: Any = None
    src1: Any = None
    src2: Any = None
    src3: Any = None
    src4: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.dtype, LocalTensor):
            self.dtype, self.src1, self.src2, self.src3, self.src4 = None, self.dtype, self.src1, self.src2, self.src3


def record(score: Expr, index: Expr) -> Scalar:
    """The uint64 record of a score and a 32-bit index."""
    bits = ops.bitcast(score, integer(score.dtype.bits, signed=False))
    return ops.cast(bits, uint64) | ops.cast(index, uint64) << 32


def score_of(record: Expr, dtype: DType) -> Scalar:
    return ops.bitcast(ops.cast(record, integer(dtype.bits, signed=False)), dtype)


def _sort(dst: Any, scores: dict[str, Any], indices: dict[str, Any], repeat_time: Any, is_full: bool) -> list[Operand]:
    (target, source), (index,) = operands(FLOATS, dst=dst, **scores), operands((uint32,), **indices)
    groups, dtype = checks.field(repeat_time, "repeat_time", MAX_REPEATS), target.dtype
    emit(
        Map(
            (_GROUP * groups,),
            private(RECORDS, uint64),
            record(ops.operand(0, dtype), ops.operand(1, uint32)),
            (source, index),
        )
    )
    shape, pitch = (ops.select(is_full, 1, groups), ops.select(is_full, _GROUP * groups, _GROUP)), _GROUP * RECORD_BYTES
    target = target._replace(dtype=uint64, strides=(pitch,))
    emit(reordering.Sort(shape, target, private(RECORDS, uint64, pitch), dtype))
    return [Operand(target, shape, True), *[Operand(access, (_GROUP * groups,), False) for access in (source, index)]]


@instruction("V", FLOATS)
def Sort32(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, repeat_time: Scalar) -> None:
    """Each repeat sorts the next 32 scores of src0, with their uint32 indices from src1, into 32 records. The order is
    descending and stable, with NaN first and both zeros equal."""
    _sort(dst, {"src0": src0}, {"src1": src1}, repeat_time, False)


@instruction("V", FLOATS)
def Sort(
    dst: LocalTensor,
    concat: LocalTensor,
    index: LocalTensor,
    tmp: LocalTensor,
    repeat_time: Scalar,
    is_full_sort: bool = False,
) -> None:
    """`Sort32`, or with `is_full_sort` one sorted run of all `32 * repeat_time` records."""
    checks.expect(tmp, LocalTensor, "tmp")
    is_full = checks.scalar(is_full_sort, "is_full_sort")
    used = _sort(dst, {"concat": concat}, {"index": index}, repeat_time, is_full)
    nbytes = ops.select(is_full, RECORD_BYTES * used[-1].shape[0], 0)
    on_device(tmp, Sizes(nbytes, nbytes), apart=True, operands=used, name="tmp")


@instruction("V", FLOATS)
def Concat(dst: LocalTensor, src: LocalTensor, tmp: LocalTensor, repeat_time: Scalar) -> None:
    """Prepares scores for `Sort`. On A2 and A3 that only points dst at src, so dst needs no memory of its own."""
    operands(FLOATS, src=src)
    checks.expect(dst, LocalTensor, "dst").SetAddrWithOffset(src, 0)
    checks.same_dtype(dst=dst, src=src)


@instruction("V", FLOATS)
def Extract(dst_value: LocalTensor, dst_index: LocalTensor, src: LocalTensor, repeat_time: Scalar) -> None:
    """Splits `32 * repeat_time` records into dense scores and dense uint32 indices."""
    values, source = operands(FLOATS, dst_value=dst_value, src=src)
    (indices,) = operands((uint32,), dst_index=dst_index)
    shape, records = (_GROUP * checks.field(repeat_time, "repeat_time", MAX_REPEATS),), private(RECORDS, uint64)
    emit(Copy(shape, records, source._replace(dtype=uint64)))  # either output may overwrite src
    emit(Map(shape, values, score_of(ops.operand(0, uint64), values.dtype), (records,)))
    emit(Map(shape, indices, ops.cast(ops.operand(0, uint64) >> 32, uint32), (records,)))
    leave_raw_mask(0)


def _in_elements(records: Any, dtype: Any) -> Scalar:
    dtype = as_dtype(dtype)
    if dtype not in FLOATS:
        raise CompileError(f"scores are half or float32, not {dtype}")
    return records * (RECORD_BYTES // dtype.itemsize)


def GetSortLen(elem_count: Scalar, dtype: Any = float32) -> Scalar:
    """The length of that many records, in elements of the score's type. Also for host code."""
    return _in_elements(elem_count, dtype)


def GetSortOffset(elem_offset: Scalar, dtype: Any = float32) -> Scalar:
    """Where that record starts, in elements of the score's type. Also for host code."""
    return _in_elements(elem_offset, dtype)


def _outranks(a: Scalar, b: Scalar) -> Scalar:
    return ops.or_(ops.lt(b, a), ops.and_(ops.ne(a, a), ops.eq(b, b)))


def _until_exhausted(lists: list[Access], lengths: list[Scalar], valid: list[Scalar], dtype: DType) -> list[Scalar]:
    """How many records of each list come no later than the first record that ends its list."""
    scores = [
        reduce(
            "max",
            (ops.minimum(length, 1),),
            ops.operand(0, dtype),  # a load that an empty list skips
            shifted(records, RECORD_BYTES * (length - 1))._replace(dtype=dtype),
        )
        for records, length in zip(lists, lengths, strict=True)
    ]
    last, ending = scores[0], 0
    for number, candidate in enumerate(scores[1:], 1):
        ends_first = ops.and_(valid[number], _outranks(candidate, last))
        last, ending = ops.select(ends_first, candidate, last), ops.select(ends_first, number, ending)
    score, limit = score_of(ops.operand(0, uint64), dtype), ops.splat(last, dtype)
    any_empty = ops.any_of(*[ops.and_(used, length == 0) for used, length in zip(valid, lengths, strict=True)])
    counts = []
    for number, (records, length) in enumerate(zip(lists, lengths, strict=True)):
        is_taken = ops.select(number <= ending, ops.not_(_outranks(limit, score)), _outranks(score, limit))
        counts.append(ops.widen(reduce("sum", (ops.select(any_empty, 0, length),), ops.cast(is_taken, int32), records)))
    return counts


@inline
def _merge(dst: Access, lists: tuple[Access, ...], counts: tuple[Scalar, ...], repeats: Scalar, dtype: DType) -> None:
    for repeat in range(repeats):
        _merge_once(dst, lists, counts, repeat, dtype)


def _merge_once(dst: Access, lists: Sequence[Access], counts: Sequence[Scalar], repeat: Scalar, dtype: DType) -> None:
    start, total = RECORD_BYTES * repeat * sum(counts), 0
    for records, count in zip(lists, counts, strict=True):
        emit(Copy((count,), shifted(private(RECORDS, uint64), RECORD_BYTES * total), shifted(records, start)))
        total += count
    emit(reordering.Sort((1, total), shifted(dst, start)._replace(strides=(0,)), private(RECORDS, uint64, 0), dtype))


def _lists(dst: Any, sort_list: Any, valid_bit: Scalar) -> tuple[list[Access], list[Scalar]]:
    """The lists that may take part, and whether each does."""
    sort_list = checks.expect(sort_list, MrgSortSrcList, "sort_list")
    require(
        ops.any_of(*[valid_bit == bits for bits in (3, 7, 15)]),
        "field-overflow",
        "MrgSort: valid_bit is {}, but must be 3, 7 or 15, for two, three or four lists",
        valid_bit,
    )
    lists, valid = [], []
    for number in range(_LISTS):
        name, used = f"src{number + 1}", (valid_bit >> number) & 1 != 0
        tensor = getattr(sort_list, name)
        if tensor is None and number >= 2:
            require(ops.not_(used), "field-overflow", f"MrgSort: valid_bit is {{}}, but there is no {name}", valid_bit)
            break
        if used is not False:
            lists.append(in_ub(tensor, name, RECORD_BYTES)._replace(dtype=uint64))
            checks.same_dtype(dst=dst, **{name: tensor})
            valid.append(used)
    return lists, valid


@inline
def _counts(suspends: Scalar, lists: Any, lengths: Any, valid: Any, dtype: DType) -> Any:
    if suspends:
        return tuple(_until_exhausted(lists, lengths, valid, dtype))
    return lengths


@inline
def _fill(target: Any, values: tuple[Scalar, ...]) -> None:
    """Kernel code, so that the tracer sees the user's list change."""
    for number, value in enumerate(values):
        target[number] = value


@instruction("V", FLOATS)
def MrgSort(
    dst: LocalTensor,
    sort_list: MrgSortSrcList,
    params: Any = None,
    sorted_num: Any = None,
    valid_bit: Scalar = None,
    repeat_time: Scalar = None,
    is_exhausted_suspension: bool = False,
    *,
    element_count_list: Any = None,
) -> None:
    """Merges two to four sorted runs of records, ties going to the earlier one. It takes a `MrgSort4Info`, or
    `element_count_list, sorted_num, valid_bit, repeat_time`; a list or array `sorted_num` gets the records taken from
    each run. With suspension it stops when one run is used up. Several repeats need four equal runs, back to back."""
    target, info = operands(FLOATS, dst=dst)[0], params
    if checks.is_braces(params) and valid_bit is None:
        info = checks.expect(params, MrgSort4Info, "params")
    elif not isinstance(params, MrgSort4Info):
        info = MrgSort4Info(
            element_count_list if params is None else params, is_exhausted_suspension, valid_bit, repeat_time
        )
    if not hasattr(info.element_lengths, "__len__") or len(info.element_lengths) != _LISTS:
        raise CompileError("MrgSort needs a MrgSort4Info or an element_count_list, with the lengths of four lists")
    lists, valid = _lists(dst, sort_list, checks.integer(info.valid_bit, "valid_bit"))
    lengths = tuple(
        checks.field(ops.select(used, checks.integer(length, "a length"), 0), "a length", _MAX_LENGTH)
        for used, length in zip(valid, info.element_lengths, strict=False)
    )
    repeats = checks.field(info.repeat_times, "the repeat count", MAX_REPEATS)
    suspends = ops.truth(checks.scalar(info.if_exhausted_suspension, "the suspension flag"))
    start = lists[0].span.address
    in_a_row = [
        ops.and_(length == lengths[0], records.span.address == start + RECORD_BYTES * i * length)
        for i, (records, length) in enumerate(zip(lists, lengths, strict=True))
    ]
    require(
        ops.or_(repeats <= 1, ops.all_of(info.valid_bit == 15, ops.not_(suspends), *in_a_row)),
        "field-overflow",
        "MrgSort: {} repeats need four lists of one length, stored back to back, and no suspension",
        repeats,
    )
    counts = _counts(suspends, tuple(lists), lengths, tuple(valid), dst.dtype)
    _merge(target._replace(dtype=uint64), tuple(lists), counts, repeats, dst.dtype)
    taken = (*[ops.select(repeats > 0, count, 0) for count in counts], *[0] * (_LISTS - len(counts)))
    _TAKEN.set(taken)
    if isinstance(sorted_num, list | array) and len(sorted_num) == _LISTS:
        _fill(sorted_num, taken)


@instruction()
def GetMrgSortResult() -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """The number of records that the latest `MrgSort` took from each of its four lists."""
    return _TAKEN.get()  # type: ignore[no-any-return]
