"""Waiting for other cores, through int32 counters in GM or in the launch's shared memory."""

from __future__ import annotations

from typing import Any

from ...chip import platforms
from ...errors import CompileError
from ...ir import events, ops
from ...ir.dtypes import int32
from ...ir.expr import Scalar
from ...ir.memory import SHARED, Access, whole
from ...ir.statements import Load, Map, Signal, Wait
from .. import checks
from ..builder import CUBE_ONLY, MIX, Register, current, emit, instruction, instruction_name, note, require
from ..enums import PipeID
from ..scalars import for_each
from ..tensors import GlobalTensor, LocalTensor, advance, in_gm, in_ub
from .system import GetTaskRatio

SLOT = 8  # int32s in a core's share of a workspace
FLAGS, MAX_PENDING = 16, 15
_NO_LIMIT = int32.limits[1]

# The shared counters. A meeting that recurs takes turns among several, so that a core which is already at the next
# one is not counted for this one.
_BARRIER, _TURN, _FLAG_RINGS, _RING = 0, 2, 16, MAX_PENDING + 1
_BARRIERS_PASSED, _SECTIONS_DONE = Register("barriers_passed", 0), Register("sections_done", 0)


class _Tally:
    """A count for each flag id, which may be a run-time value."""

    def __init__(self, name: str) -> None:
        self._counts = [Register(f"{name}_{flag}", 0) for flag in range(FLAGS)]

    def get(self, flag: Scalar) -> Scalar:
        return sum(ops.select(flag == index, count.get(), 0) for index, count in enumerate(self._counts))

    def add(self, flag: Scalar, amount: Scalar) -> None:
        for index, count in enumerate(self._counts):
            if (flag == index) is not False:
                count.set(count.get() + ops.select(flag == index, amount, 0))


_SENT = [_Tally(f"mode{mode}_sent") for mode in (0, 1)]
_RECEIVED = [_Tally(f"mode{mode}_received") for mode in (0, 1)]


def _shared(index: Scalar) -> Access:
    return Access(whole(SHARED).moved(int32.itemsize * index), int32)


def _resident_cores() -> Scalar:
    """The number of cores in the launch, which must all be on the chip at once."""
    builder, chip = current(), platforms.get_platform()
    cores = builder.block_count * GetTaskRatio()
    limit = chip.aic_cores if builder.has(CUBE_ONLY) else chip.aiv_cores
    require(
        cores <= limit,
        "barrier-deadlock",
        f"{instruction_name()} needs all {{}} cores of the launch to run at "
        f"once, but {chip.name} has {limit}: launch fewer blocks",
        cores,
    )
    return cores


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
    """Drains this core's pipes, and waits until every core has come as far. With workspaces (32 bytes a core, the GM
    one zeroed beforehand), it counts in GM and waits for the first `used_cores` cores only, or with 0 for all."""
    if isinstance(gm_workspace, bool):
        gm_workspace, is_aiv_only = None, gm_workspace
    builder, cores = current(), _resident_cores()
    _drain()
    if gm_workspace is None and ub_workspace is None:
        require(
            ops.or_(ops.truth(is_aiv_only), builder.has(MIX)),
            "barrier-deadlock",
            "SyncAll(is_aiv_only=False) waits for cube cores, but this kernel starts none: leave it True",
        )
        passed = _BARRIERS_PASSED.get()
        _BARRIERS_PASSED.set(passed + 1)
        counter = _shared(_BARRIER + passed % 2)
        emit(Signal(counter, 1, True))
        emit(
            Wait(
                counter,
                (passed // 2 + 1) * cores,
                _NO_LIMIT,
                "SyncAll waits for a core that never reaches it: every block must call it equally often",
            )
        )
        return
    used = checks.field(used_cores, "used_cores")
    require(used <= cores, "barrier-deadlock", "SyncAll waits for {} cores, but the launch has {}", used, cores)
    used = ops.select(used == 0, cores, used)
    _clobber(ub_workspace, used)
    own = _slot(gm_workspace, builder.block_index)
    calls = ops.widen(emit(Load(own, 0), int32)) + 1
    emit(Signal(own, 1, True))
    for_each(
        used,
        lambda core: emit(
            Wait(
                _slot(gm_workspace, core),
                calls,
                _NO_LIMIT,
                "SyncAll waits for a core that never reaches it: every core must "
                "call it equally often, and gm_workspace must start as zeros",
            )
        ),
    )
    _drain()


def _flip(
    gm_workspace: Any, ub_workspace: Any, block_idx: Any, event_id: Any, is_aiv_only: Any, before: int, message: str
) -> None:
    _resident_cores()
    per_event = current().block_count * ops.select(is_aiv_only, 1, 2)
    event_id, block_idx = checks.field(event_id, "event_id", _NO_LIMIT), checks.field(block_idx, "block_idx", _NO_LIMIT)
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


def _flag_counter(flag: Scalar, paired: Scalar, round_: Scalar) -> Access:
    group = ops.select(paired, 1 + current().block_index // 2, 0)
    return _shared(_FLAG_RINGS + _RING * (FLAGS * group + flag) + round_ % _RING)


@instruction()
def CrossCoreSetFlag(flag_id: Scalar, mode_id: int, pipe: PipeID) -> None:
    """Signals, without waiting, once the earlier work on `pipe` is done. The flag goes up when all cores have signalled
    (mode 0), or both vector cores of a pair (mode 1). Mode 2 signals the cube core, which runs no code here."""
    flag, pipe = checks.integer(flag_id, "flag_id") % FLAGS, checks.member(pipe, PipeID, "pipe")
    mode = checks.constant(checks.integer(mode_id, "mode_id"), "mode_id")
    if mode not in (0, 1, 2):
        raise CompileError(f"CrossCoreSetFlag: mode_id must be 0, 1 or 2, not {mode}")
    if pipe in (PipeID.PIPE_S, PipeID.PIPE_ALL):
        raise CompileError(f"CrossCoreSetFlag cannot signal from {pipe.name}: name the pipe that wrote the data")
    _resident_cores()
    note(events.Barrier(pipe))
    if mode != 2:
        sent = _SENT[mode].get(flag)
        require(
            sent - _RECEIVED[mode].get(flag) < MAX_PENDING,
            "field-overflow",
            f"cross-core flag {{}} counts to {MAX_PENDING} only: CrossCoreWaitFlag before setting it again",
            flag,
        )
        _SENT[mode].add(flag, 1)
        emit(Signal(_flag_counter(flag, mode == 1, sent), 1, True))


@instruction()
def CrossCoreWaitFlag(flag_id: Scalar, mode_id: int = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    """Holds this core until the flag is up, then lowers it. As on A2, `mode_id` and `pipe` are ignored."""
    flag, cores = checks.integer(flag_id, "flag_id") % FLAGS, _resident_cores()
    received = [tally.get(flag) for tally in _RECEIVED]
    paired = _SENT[1].get(flag) > received[1]
    require(
        ops.or_(paired, _SENT[0].get(flag) > received[0]),
        "barrier-deadlock",
        "cross-core flag {} cannot go up: modes 0 and 1 need this core's own CrossCoreSetFlag first, and no cube "
        "core runs to signal in mode 2",
        flag,
    )
    round_ = ops.select(paired, received[1], received[0])
    _RECEIVED[0].add(flag, ops.select(paired, 0, 1))
    _RECEIVED[1].add(flag, ops.select(paired, 1, 0))
    emit(
        Wait(
            _flag_counter(flag, paired, round_),
            (round_ // _RING + 1) * ops.select(paired, 2, cores),
            _NO_LIMIT,
            "CrossCoreWaitFlag waits for a core that never sets this flag",
        )
    )


@instruction(dtypes=(int32,))
def InitDetermineComputeWorkspace(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Prepares the workspaces of `WaitPreBlock`: 32 bytes a core in GM, and 32 more than that in UB."""
    cores = _resident_cores()
    _drain()
    _clobber(ub_workspace, cores + 1)
    emit(Signal(_slot(gm_workspace, current().block_index), 0, False))
    _drain()


@instruction(dtypes=(int32,))
def WaitPreBlock(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Starts a section that the cores run one at a time, in block order, which makes float atomics reproducible."""
    InitDetermineComputeWorkspace(gm_workspace, ub_workspace)
    emit(
        Wait(
            _shared(_TURN),
            _SECTIONS_DONE.get() * _resident_cores() + current().block_index,
            _NO_LIMIT,
            "WaitPreBlock waits for a NotifyNextBlock that never comes: all cores must run this equally often",
        )
    )


@instruction(dtypes=(int32,))
def NotifyNextBlock(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Ends the section that `WaitPreBlock` started, and lets the next core in."""
    InitDetermineComputeWorkspace(gm_workspace, ub_workspace)
    _SECTIONS_DONE.set(_SECTIONS_DONE.get() + 1)
    emit(Signal(_shared(_TURN), 1, True))
