"""`GroupBarrier`, which only C++ has: some cores wait until some others have arrived."""

from __future__ import annotations

from ..ir import events
from ..ir.dtypes import int32
from ..ir.memory import Access
from ..ir.statements import Load, Signal, Wait
from ..language import checks
from ..language.builder import emit, instruction, note
from ..language.cores.signals import NO_LIMIT
from ..language.tensors import Pointer

_SLOT_BYTES, _MOST_CORES = 512, 50
_ARRIVALS, _PASSES = 0, 256  # where in slot n the arriver n counts, and the waiter n


class GroupBarrier:
    """All its state is in the workspace, which starts as zeros."""

    def __init__(self, workspace: Pointer, arriving: int, waiting: int) -> None:
        self._span = workspace._span
        self._cores = {
            _ARRIVALS: checks.field(arriving, "the number of arriving cores", _MOST_CORES, 1),
            _PASSES: checks.field(waiting, "the number of waiting cores", _MOST_CORES, 1),
        }

    def _counter(self, kind: int, index: int) -> Access:
        index = checks.field(index, "index", self._cores[kind] - 1)
        return Access(self._span.moved(index * _SLOT_BYTES + kind), int32)

    def _wait_for_all(self, kind: int, count: int, message: str) -> None:
        for index in range(self._cores[kind]):
            emit(Wait(self._counter(kind, index), count, NO_LIMIT, message))

    @instruction()
    def Arrive(self, index: int) -> None:
        """Comes after this core's copies to GM, and after every waiter has passed the arrival before."""
        own = self._counter(_ARRIVALS, index)
        message = "Arrive waits for a Wait that never comes: every waiter must pass each round"
        self._wait_for_all(_PASSES, emit(Load(own, 0), int32), message)
        note(events.Barrier())
        emit(Signal(own, 1, True))

    @instruction()
    def Wait(self, index: int) -> None:
        own = self._counter(_PASSES, index)
        message = "Wait waits for an Arrive that never comes: every arriver must call it, with an index of its own"
        self._wait_for_all(_ARRIVALS, emit(Load(own, 0), int32) + 1, message)
        emit(Signal(own, 1, True))

    def GetWorkspaceLen(self) -> int:
        return _SLOT_BYTES * max(self._cores.values())  # type: ignore[no-any-return]
