"""Control of the device's caches. A CPU's are coherent, so these calls matter only to the simulator's checks."""

from __future__ import annotations

from enum import IntEnum
from typing import Any

from ...ir.events import CacheAction, CacheStep
from ...ir.expr import Scalar
from .. import checks
from ..builder import instruction, note
from ..tensors import GlobalTensor, Tensor


class CacheLine(IntEnum):
    """How much of the scalar data cache to flush."""

    SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE = range(2)


class DcciDst(IntEnum):
    """Which memory's cache lines to flush."""

    CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC = range(4)


class MemDsbT(IntEnum):
    """Which scalar accesses `DataSyncBarrier` waits for."""

    ALL, DDR, UB, SEQ = range(4)


@instruction()
def DataCacheCleanAndInvalid(entire_type: Any, dst: Any, dcci_dst: Any = None) -> None:
    """On the device, writes back and drops the scalar cache's line of `dst`, or all its lines. The tensor may stand
    in any of the three places."""
    given = [entire_type, dst, dcci_dst]
    line, other, tensor = sorted(given, key=lambda argument: isinstance(argument, Tensor))
    checks.expect(tensor, Tensor, "dst")
    is_entire = checks.member(line, CacheLine, "entire_type") is CacheLine.ENTIRE_DATA_CACHE
    target = DcciDst.CACHELINE_ALL if other is None else checks.member(other, DcciDst, "dcci_dst")
    if target in (DcciDst.CACHELINE_ALL, DcciDst.CACHELINE_OUT) and (is_entire or isinstance(tensor, GlobalTensor)):
        action = CacheAction.FLUSH_ALL if is_entire else CacheAction.FLUSH_LINE
        note(CacheStep(action, tensor._span.argument, tensor._span.address))


@instruction()
def DataCachePreload(src: GlobalTensor, cache_offset: Scalar) -> None:
    """On the device, fetches a line into the scalar data cache."""
    span = checks.expect(src, GlobalTensor, "src")._span
    note(CacheStep(CacheAction.PRELOAD, span.argument, span.address + checks.integer(cache_offset, "cache_offset")))


@instruction()
def DataSyncBarrier(arg0: MemDsbT) -> None:
    """Waits for the earlier scalar accesses to memory, which here have always finished."""
    checks.member(arg0, MemDsbT, "arg0")


@instruction()
def ICachePreLoad(pre_fetch_len: Scalar) -> None:
    """On the device, fetches code into the instruction cache."""
    checks.integer(pre_fetch_len, "pre_fetch_len")


@instruction()
def GetICachePreloadStatus() -> int:
    """0, for idle."""
    return 0
