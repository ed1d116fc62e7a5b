"""The user tags of buffers, in a private table that only a kernel which uses them has."""

from __future__ import annotations

from ..ir import ops
from ..ir.dtypes import int32, int64
from ..ir.expr import Scalar
from ..ir.memory import Access, Space, whole
from ..ir.statements import Load, Map, Store
from .builder import Register, emit, require

# Buffer numbers grow without bound, so an entry holds its owner's number above the tag.
_ENTRIES = 256
_TABLE = Access(whole(Space("user tags", _ENTRIES * int64.itemsize)), int64)
_IS_CLEARED = Register("tags_are_cleared", False)


def _entry(buffer: Scalar) -> Scalar:
    require(buffer >= 0, "queue-misuse", "only a tensor from a queue or a TBuf has a user tag")
    if _IS_CLEARED.get() is not True:
        emit(Map((ops.select(_IS_CLEARED.get(), 0, _ENTRIES),), _TABLE, ops.splat(-1, int64)))
        _IS_CLEARED.set(True)
    return buffer % _ENTRIES


def write(buffer: Scalar, tag: Scalar) -> None:
    emit(Store(_TABLE, _entry(buffer), ops.convert(buffer << 32 | tag & 0xFFFFFFFF, int64)))


def read(buffer: Scalar) -> Scalar:
    word = ops.widen(emit(Load(_TABLE, _entry(buffer)), int64))
    return ops.select(word >> 32 == buffer, int32(word), -1)
