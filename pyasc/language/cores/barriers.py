"""Waiting for other cores, through int32 counters in GM or in the launch's shared memory."""

from __future__ import annotations

from typing import Any

from ...ir import events, ops
from ...ir.dtypes import int32
from ...ir.expr import Scalar
from ...ir.memory import Access
from ...ir.statements import Load, Map, Signal, Wait
from .. import checks, kinds
from ..builder import MIX, Register, current, emit, instruction, note, require
from ..scalars import for_each
from ..tensors import GlobalTensor, LocalTensor, advance, in_gm, in_ub
from .signals import (  # old pickles look here
    NO_LIMIT,
    CrossCoreSetFlag as CrossCoreSetFlag,
    CrossCoreWaitFlag as CrossCoreWaitFlag,
    Tally,
    resident_cores,
    shared,
)
from .system import GetBlockIdx

SLOT = 8  # int32s in a core's share of a workspace

# In shared memory. Each group of cores that can meet at a barrier uses two counters in turn.
_TURN, _BARRIERS = 0, 2
_VECTORS, _CUBES, _EVERY_CORE = range(3)
_BARRIERS_PASSED, _SECTIONS_DONE = Tally("barriers_passed", 3), Register("sections_done", 0)


def _slot(gm_workspace: Any, index: Scalar) -> Access:
    counters = in_gm(gm_workspace, "gm_workspace")
    checks.supported(counters.dtype, (int32,))
    return counters._replace(span=advance(counters.span, SLOT * index, int32))


def _clobber(ub_workspace: Any, slots: Scalar) -> None:
    """The device polls through this workspace, so it must fit, and loses its contents."""
    scratch = in_ub(ub_workspace, "ub_workspace")
    emit(Map((SLOT * slots,), scratch, ops.splat(0, checks.supported(scratch.dtype, (int32,)))))


def _drain() -> None:
    note(events.Barrier())


@instruction(dtypes=(int32,))
def SyncAll(
    gm_workspace: Any = None, ub_workspace: LocalTensor | None = None, used_cores: Scalar = 0, is_aiv_only: bool = True
) -> None:
    """Drains this core's pipes, and waits until every core of its kind has come as far, or with `is_aiv_only=False`
    every core. With workspaces (32 bytes a core, the GM one zeroed beforehand), vector cores count in GM and wait for
    the first `used_cores` only, or with 0 for all."""
    if isinstance(gm_workspace, bool):
        gm_workspace, is_aiv_only = None, gm_workspace
    if gm_workspace is not None and kinds.lacks_ub():
        return
    builder, cores = current(), resident_cores()
    _drain()
    if gm_workspace is None and ub_workspace is None:
        require(
            ops.or_(ops.truth(is_aiv_only), builder.has(MIX) or builder.options.is_mixed),
            "barrier-deadlock",
            "SyncAll(is_aiv_only=False) waits for cube cores, but this kernel starts none: leave it True",
        )
        joins_kinds = builder.options.is_mixed and ops.not_(ops.truth(is_aiv_only))
        group = ops.select(joins_kinds, _EVERY_CORE, _CUBES if kinds.on_cube() else _VECTORS)
        cores = ops.select(joins_kinds, builder.block_count * builder.options.team_size, cores)
        passed = _BARRIERS_PASSED.get(group)
        _BARRIERS_PASSED.add(group, 1)
        counter = shared(_BARRIERS + 2 * group + passed % 2)
        emit(Signal(counter, 1, True))
        emit(
            Wait(
                counter,
                (passed // 2 + 1) * cores,
                NO_LIMIT,
                "SyncAll waits for a core that never reaches it: every block must call it equally often",
            )
        )
        return
    used = checks.field(used_cores, "used_cores")
    require(used <= cores, "barrier-deadlock", "SyncAll waits for {} cores, but the launch has {}", used, cores)
    used = ops.select(used == 0, cores, used)
    _clobber(ub_workspace, used)
    own = _slot(gm_workspace, GetBlockIdx())
    calls = ops.widen(emit(Load(own, 0), int32)) + 1
    emit(Signal(own, 1, True))
    for_each(
        used,
        lambda core: emit(
            Wait(
                _slot(gm_workspace, core),
                calls,
                NO_LIMIT,
                "SyncAll waits for a core that never reaches it: every core must "
                "call it equally often, and gm_workspace must start as zeros",
            )
        ),
    )
    _drain()


def _flip(
    gm_workspace: Any, ub_workspace: Any, block_idx: Any, event_id: Any, is_aiv_only: Any, before: int, message: str
) -> None:
    resident_cores()
    per_event = current().block_count * ops.select(is_aiv_only, 1, 2)
    event_id, block_idx = checks.field(event_id, "event_id", NO_LIMIT), checks.field(block_idx, "block_idx", NO_LIMIT)
    slot = _slot(gm_workspace, per_event * event_id + block_idx)
    _drain()
    _clobber(ub_workspace, 1)
    emit(Wait(slot, before, before, message))
    emit(Signal(slot, 1 - before, False))
    _drain()


@instruction(dtypes=(int32,))
def IBSet(
    gm_workspace: GlobalTensor, ub_workspace: LocalTensor, block_idx: Scalar, event_id: Scalar, is_aiv_only: bool = True
) -> None:
    """Signals one `IBWait` with the same `block_idx` and `event_id`: waits until their slot of the zeroed
    `gm_workspace` is 0, and writes 1."""
    _flip(
        gm_workspace,
        ub_workspace,
        block_idx,
        event_id,
        is_aiv_only,
        0,
        "IBSet waits for its slot to be 0, but no IBWait clears it: pair the calls, and zero gm_workspace first",
    )


@instruction(dtypes=(int32,))
def IBWait(
    gm_workspace: GlobalTensor, ub_workspace: LocalTensor, block_idx: Scalar, event_id: Scalar, is_aiv_only: bool = True
) -> None:
    """Waits for one `IBSet` with the same `block_idx` and `event_id`, and clears their slot."""
    _flip(
        gm_workspace,
        ub_workspace,
        block_idx,
        event_id,
        is_aiv_only,
        1,
        "IBWait waits for an IBSet that never comes: both must pass the same block_idx and event_id",
    )


@instruction(dtypes=(int32,))
def InitDetermineComputeWorkspace(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Prepares the workspaces of `WaitPreBlock`: 32 bytes a core in GM, and 32 more than that in UB."""
    cores = resident_cores()
    _drain()
    _clobber(ub_workspace, cores + 1)
    emit(Signal(_slot(gm_workspace, GetBlockIdx()), 0, False))
    _drain()


@instruction(dtypes=(int32,))
def WaitPreBlock(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Starts a section that the cores run one at a time, in block order, which makes float atomics reproducible."""
    InitDetermineComputeWorkspace(gm_workspace, ub_workspace)
    emit(
        Wait(
            shared(_TURN),
            _SECTIONS_DONE.get() * resident_cores() + GetBlockIdx(),
            NO_LIMIT,
            "WaitPreBlock waits for a NotifyNextBlock that never comes: all cores must run this equally often",
        )
    )


@instruction(dtypes=(int32,))
def NotifyNextBlock(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Ends the section that `WaitPreBlock` started, and lets the next core in."""
    InitDetermineComputeWorkspace(gm_workspace, ub_workspace)
    _SECTIONS_DONE.set(_SECTIONS_DONE.get() + 1)
    emit(Signal(shared(_TURN), 1, True))
