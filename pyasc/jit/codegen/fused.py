"""The fast path of a fused statement, where its guard holds."""

from __future__ import annotations

import itertools

from ...ir import ops
from ...ir.memory import Access
from ...ir.statements import Fused
from ..llvm.builder import Value
from ..passes.prefetching import AHEAD_BYTES
from .context import Context
from .loops import LaneLoop
from .pending import PendingCopies
from .streams import Stream


def write_fused(context: Context, fused: Fused, is_large: Value, pending: PendingCopies | None) -> None:
    if fused.defers is False or pending is None:
        _loop(context, fused, is_large, pending)
        return
    with context.fn.if_else(context.scalar(fused.defers)) as otherwise:
        with context.scope():
            for dst, value in fused.stores:
                pending.defer(
                    *_ends(context, fused, dst),
                    context.pointer(fused.loads[value.attr].span),
                    context.pointer(dst.span),
                )
        otherwise()
        with context.scope():
            _loop(context, fused, is_large, pending)


def _ends(context: Context, fused: Fused, access: Access) -> tuple[Value, Value]:
    return context.scalar(access.span.address), context.scalar(access.span.address + access.nbytes(fused.count))


def _loop(context: Context, fused: Fused, is_large: Value, pending: PendingCopies | None) -> None:
    loads, stores, upcoming, next_row = (
        [Stream(context, access, context.pointer(access.span)) for access in accesses]
        for accesses in (fused.loads, [access for access, _ in fused.stores], fused.upcoming, fused.next_row)
    )
    if pending:
        affected = list(itertools.compress((*loads, *stores), fused.pending))
        redirected = [stream for stream in affected if stream in loads and stream.access.dtype.bits >= 8]
        for stream in affected:  # first, so that a load that coincides with a store stays in UB
            if stream not in redirected:
                pending.settle(*_ends(context, fused, stream.access))
        for stream in redirected:
            stream.pointer, stream.in_gm = pending.locate(*_ends(context, fused, stream.access), stream.pointer), True
            upcoming.append(Stream(context, stream.access, stream.pointer + AHEAD_BYTES))
    loop = LaneLoop(
        context,
        fused.loads,
        fused.stores,
        [(op, value) for op, _, value in fused.reductions],
        longest_row=max(1, ops.lift(fused.count).high),
    )
    results = loop.run_fused(loads, stores, context.scalar(fused.count), is_large, upcoming, next_row)
    for (_, variable, _), value in zip(fused.reductions, results, strict=True):
        context.variable(variable).set(value)
