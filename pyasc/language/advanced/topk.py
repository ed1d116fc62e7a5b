"""`TopK`: a stable sort of each row's records, of which the first k are kept."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import bool_, int8, int32, uint8, uint64
from ...ir.expr import Scalar
from ...ir.memory import Access
from ...ir.reordering import Sort
from ...ir.statements import Map, Operand
from .. import checks
from ..builder import Struct, emit, inline
from ..temporaries import on_device
from ..tensors import LocalTensor
from ..vector.arithmetic import FLOATS
from ..vector.elementwise import operands
from ..vector.scratch import RECORDS, private, shifted
from ..vector.sorting import RECORD_BYTES, record, score_of
from . import temp_sizes
from .calls import high_level
from .matrices import clear_padding, column, length, padded, part_of, row_pitch, rows, scratch
from .tiling_data import TopkTiling

_MAX_INNER, _SMALL_INNER = 4096, 32


class TopKMode(IntEnum):
    """TOPK_NSMALL is for rows of pitch 32, and packs its outputs."""

    TOPK_NORMAL, TOPK_NSMALL = range(2)


TOPK_NORMAL, TOPK_NSMALL = TopKMode.TOPK_NORMAL, TopKMode.TOPK_NSMALL


@dataclass(eq=False)
class TopKInfo(Struct):
    """`outter` rows of `n` elements, `inner` apart: a multiple of 32, up to 4096."""

    outter: Scalar = 1
    inner: Scalar = 0
    n: Scalar = 0


class SortType(IntEnum):
    """The algorithm in a `SortConfig`."""

    RADIX_SORT, MERGE_SORT = range(2)


@dataclass(eq=False)
class SortConfig(Struct):
    """Options of other chips' Sort. On A2 and A3 only `GetSortMaxMinTmpSize` takes them."""

    type: SortType = SortType.RADIX_SORT
    is_descend: bool = False


class _Selection(NamedTuple):
    """The matrices of one call. `indices` and `finished` each hold one access or none."""

    n: Scalar
    k: Scalar
    is_largest: bool
    src: Access
    indices: tuple[Access, ...]
    finished: tuple[Access, ...]
    dst_value: Access
    dst_index: Access

    def select(self, first: Scalar, height: Scalar) -> None:
        def from_first(*accesses: Access) -> tuple[Access, ...]:
            return tuple(shifted(access, first * access.strides[0]) for access in accesses)

        def oriented(score: Scalar) -> Scalar:
            return score if self.is_largest else -score

        dtype, best = self.src.dtype, ops.operand(0, uint64)
        unsorted, ranked = (rows(access, self.n) for access in (private(RECORDS, uint64), scratch(dtype=uint64)))
        index = ops.operand(1, int32) if self.indices else ops.position()
        emit(
            Map(
                (height, self.n),
                unsorted,
                record(oriented(ops.operand(0, dtype)), index),
                from_first(self.src, *self.indices),
            )
        )
        emit(Sort((height, self.n), ranked, unsorted, dtype))
        index = ops.cast(best >> 32, int32)
        if self.finished:
            index = ops.select(ops.operand(1, uint8) != 0, ops.splat(self.n, int32), index)
        values, indices = from_first(self.dst_value, self.dst_index)
        emit(Map((height, self.k), values, oriented(score_of(best, dtype)), (ranked,)))
        emit(Map((height, self.k), indices, index, (ranked, *from_first(*self.finished))))


@inline
def _in_batches(selection: _Selection, height: Scalar, batch: Scalar) -> None:
    for first in range(0, height, batch):
        selection.select(first, min(batch, height - first))


@high_level(FLOATS, operands=5)
def TopK(
    dst_value: LocalTensor,
    dst_index: LocalTensor,
    src: LocalTensor,
    src_index: Any,
    finish: Any,
    temp_buffer: LocalTensor | None = None,
    k: Scalar = None,
    tiling: TopkTiling | None = None,
    topk_info: TopKInfo | None = None,
    is_largest: bool = True,
    is_init_index: bool = False,
    is_has_finish: bool = False,
    is_reuse_src: bool = False,
    topk_mode: TopKMode = TOPK_NORMAL,
) -> None:
    """The k greatest (or least) elements of each row, best first, and their int32 indices: positions in the row, or
    with `is_init_index` those of `src_index`. Ties go to the lower position, and NaN comes first either way.

    Output rows are padded to 32 bytes and all rows share one `src_index`, except with TOPK_NSMALL. With
    `is_has_finish`, a row whose `finish` flag is set gets n for every index. The tiling is not read."""
    (values, x), (indices,) = operands(FLOATS, dst_value=dst_value, src=src), operands((int32,), dst_index=dst_index)
    info = checks.expect(topk_info, TopKInfo, "topk_info")
    is_small = checks.member(topk_mode, TopKMode, "topk_mode") is TOPK_NSMALL
    height, inner = length(info.outter, "outter"), row_pitch(info.inner, "inner", int8)
    checks.field(inner, "inner", _SMALL_INNER if is_small else _MAX_INNER, low=_SMALL_INNER)
    n = part_of(info.n, "n", inner, "inner")
    k = part_of(checks.field(k, "k", low=1), "k", n, "n")
    given, finished = [], []
    if checks.constant(is_init_index, "is_init_index"):
        given = [rows(operands((int32,), src_index=src_index)[0], inner if is_small else 0)]
    if checks.constant(is_has_finish, "is_has_finish"):
        if is_small:
            raise CompileError("TopK has no finish flags in TOPK_NSMALL mode: use TOPK_NORMAL")
        finished = [column(operands((bool_, uint8, int8), finish=finish)[0]._replace(dtype=uint8))]
    outputs = [(access, k if is_small else padded(k, access.dtype)) for access in (values, indices)]
    _in_batches(
        _Selection(
            n,
            k,
            bool(checks.constant(is_largest, "is_largest")),
            rows(x, inner),
            tuple(given),
            tuple(finished),
            *[rows(*output) for output in outputs],
        ),
        height,
        RECORDS.nbytes // RECORD_BYTES // ops.clamp(n, 1, _MAX_INNER),
    )
    for access, pitch in outputs:
        clear_padding(rows(access, pitch), (height, pitch), (height, k))
    used = [Operand(rows(access, pitch), (height, pitch), True) for access, pitch in outputs]
    used += [Operand(access, (height, inner), False) for access in (rows(x, inner), *given)]
    sizes = temp_sizes.top_k(inner, height, bool(given), is_small, bool(is_largest))
    on_device(temp_buffer, sizes, apart=True, operands=used)
