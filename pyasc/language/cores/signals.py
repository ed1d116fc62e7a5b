"""Counted flags between cores, kept in the launch's shared memory."""

from __future__ import annotations

from ...chip import platforms
from ...errors import CompileError
from ...ir import events, ops
from ...ir.dtypes import int32
from ...ir.expr import Scalar
from ...ir.memory import SHARED, Access, whole
from ...ir.statements import Signal, Wait
from .. import checks, kinds
from ..builder import Register, current, emit, inline, instruction, instruction_name, note, require
from ..enums import PipeID
from .system import GetBlockIdx, GetTaskRatio

FLAGS, MAX_PENDING = 16, 15
NO_LIMIT = int32.limits[1]

# A meeting that recurs takes turns among a ring of counters, so that a core which is already at the next one is not
# counted for this one. Each group of senders has a ring for each flag. The counters below `_RINGS` are for barriers.
_RING, _MOST_BLOCKS = MAX_PENDING + 1, max(chip.aic_cores for chip in platforms.PLATFORMS.values())
_ALL_VECTORS, _ALL_CUBES, _PAIRS, _FROM_CUBE, _TO_CUBE = 0, 1, 2, 2 + _MOST_BLOCKS, 2 + 2 * _MOST_BLOCKS
_RINGS = 16
_RECEIPTS = _RINGS + (_TO_CUBE + _MOST_BLOCKS) * FLAGS * _RING  # how many mode 2 signals each core has taken


class Tally:
    """Some counts, of which a run-time value may choose one."""

    def __init__(self, name: str, length: int = FLAGS) -> None:
        self._counts = [Register(f"{name}_{index}", 0) for index in range(length)]

    def get(self, which: Scalar) -> Scalar:
        return sum(ops.select(which == index, count.get(), 0) for index, count in enumerate(self._counts))

    def add(self, which: Scalar, amount: Scalar) -> None:
        for index, count in enumerate(self._counts):
            if (which == index) is not False:
                count.set(count.get() + ops.select(which == index, amount, 0))


_SENT = [Tally(f"mode{mode}_sent") for mode in range(3)]
_RECEIVED = [Tally(f"mode{mode}_received") for mode in range(3)]


def shared(index: Scalar) -> Access:
    return Access(whole(SHARED).moved(int32.itemsize * index), int32)


def resident_cores() -> Scalar:
    """The number of cores of this kind in the launch. All of its cores must be on the chip at once."""
    builder, chip = current(), platforms.get_platform()
    cores = builder.block_count * GetTaskRatio()
    by_cubes = builder.options.cube_only or builder.options.is_mixed
    needed, limit = (builder.block_count, chip.aic_cores) if by_cubes else (cores, chip.aiv_cores)
    require(
        needed <= limit,
        "barrier-deadlock",
        f"{instruction_name()} needs all {{}} {'cube ' * by_cubes}cores of the launch to run at "
        f"once, but {chip.name} has {limit}: launch fewer blocks",
        needed,
    )
    return cores


def _group(mode: int, is_sent: bool) -> tuple[Scalar, Scalar]:
    """The group whose signals this core joins or waits for, and how many cores it has."""
    block, on_cube, is_mixed = kinds.place()[0], kinds.on_cube(), current().options.is_mixed
    if mode == 0:
        return _ALL_CUBES if on_cube else _ALL_VECTORS, current().block_count * GetTaskRatio()
    if mode == 1:
        return (_PAIRS + block, kinds.vector_cores()) if is_mixed else (_PAIRS + GetBlockIdx() // 2, 2)
    return (_FROM_CUBE + block, 1) if on_cube == is_sent else (_TO_CUBE + block, kinds.vector_cores())


def _counter(group: Scalar, flag: Scalar, round_: Scalar) -> Access:
    return shared(_RINGS + _RING * (FLAGS * group + flag) + round_ % _RING)


def _receipts(core: Scalar, flag: Scalar) -> Access:
    return shared(_RECEIPTS + FLAGS * core + flag)


@inline
def _wait_for_room(flag: Scalar, sent: Scalar) -> None:
    """Cores take turns here, so one may get further ahead than on a device. It then lets the others catch up."""
    if sent >= MAX_PENDING:
        cube = kinds.place()[0] * current().options.team_size
        for receiver in (1, 2)[: kinds.vector_cores()] if kinds.on_cube() else (0,):
            message = (
                f"a cross-core flag counts to {MAX_PENDING} only, and no CrossCoreWaitFlag lowers this one in time"
            )
            emit(Wait(_receipts(cube + receiver, flag), sent - MAX_PENDING + 1, NO_LIMIT, message, "field-overflow"))


@instruction()
def CrossCoreSetFlag(flag_id: Scalar, mode_id: int, pipe: PipeID) -> None:
    """Signals, without waiting, once the earlier work on `pipe` is done. The flag goes up when all cores of this kind
    have signalled (mode 0), or both vector cores of a block (mode 1). In mode 2 a cube core raises the flag of each of
    its vector cores, and they together raise its flag. A flag counts to 15."""
    flag, pipe = checks.integer(flag_id, "flag_id") % FLAGS, checks.member(pipe, PipeID, "pipe")
    mode, is_mixed = checks.constant(checks.integer(mode_id, "mode_id"), "mode_id"), current().options.is_mixed
    if mode not in (0, 1, 2):
        raise CompileError(f"CrossCoreSetFlag: mode_id must be 0, 1 or 2, not {mode}")
    if mode == 1 and kinds.lacks_ub():
        raise CompileError("CrossCoreSetFlag: mode 1 joins the vector cores of a block: call it under ASCEND_IS_AIV")
    if pipe in (PipeID.PIPE_S, PipeID.PIPE_ALL):
        raise CompileError(f"CrossCoreSetFlag cannot signal from {pipe.name}: name the pipe that wrote the data")
    resident_cores()
    sent = _SENT[mode].get(flag)
    if mode == 2 and is_mixed:
        _wait_for_room(flag, sent)
    else:
        require(
            sent - _RECEIVED[mode].get(flag) < MAX_PENDING,
            "field-overflow",
            f"cross-core flag {{}} counts to {MAX_PENDING} only: "
            + ("the other kind of core must wait for it" if mode == 2 else "CrossCoreWaitFlag")
            + " before it is set again",
            flag,
        )
    note(events.Barrier(pipe))
    _SENT[mode].add(flag, 1)
    if mode != 2 or is_mixed:
        emit(Signal(_counter(_group(mode, True)[0], flag, sent), 1, True))


@inline
def _acknowledge(flag: Scalar, is_due: Scalar) -> None:
    if is_due:
        emit(Signal(_receipts(current().block_index, flag), 1, True))


@instruction()
def CrossCoreWaitFlag(flag_id: Scalar, mode_id: int = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    """Holds this core until the flag is up, then lowers it. As on A2, `mode_id` and `pipe` are ignored."""
    flag, is_mixed = checks.integer(flag_id, "flag_id") % FLAGS, current().options.is_mixed
    resident_cores()
    # Modes 0 and 1 take this core's own signal too. So without one of those outstanding, it waits in mode 2.
    in_0, in_1 = (_SENT[mode].get(flag) > _RECEIVED[mode].get(flag) for mode in (0, 1))
    mode = ops.select(in_1, 1, ops.select(in_0, 0, 2))
    require(
        is_mixed or ops.or_(in_0, in_1),
        "barrier-deadlock",
        "cross-core flag {} cannot go up: modes 0 and 1 need this core's own CrossCoreSetFlag first, and mode 2 needs "
        "a kernel_type with both kinds of core",
        flag,
    )
    cases = [(*_group(number, False), _RECEIVED[number].get(flag)) for number in range(3)]
    group, senders, round_ = (
        ops.select(in_1, one, ops.select(in_0, zero, two) if is_mixed else zero)
        for zero, one, two in zip(*cases, strict=True)
    )
    for number in range(2 + is_mixed):
        _RECEIVED[number].add(flag, ops.select(mode == number, 1, 0))
    message = "CrossCoreWaitFlag waits for a core that never sets this flag"
    message += ": in mode 2 a cube core waits for all its vector cores, idle or not" * kinds.lacks_ub()
    emit(Wait(_counter(group, flag, round_), (round_ // _RING + 1) * senders, NO_LIMIT, message))
    _acknowledge(flag, is_mixed and mode == 2)
