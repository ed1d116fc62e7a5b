"""`pyasc.simulate()`: which launches are simulated, and what they found."""

from __future__ import annotations

import atexit
import functools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .. import _switches
from .._collector import rare_collections
from ..errors import CompileError, Error, KernelError, LaunchError
from ..ir.program import Program
from ..ir.signature import Options, Signature
from .eager import Eager, Features, PythonDiffers, StartOver, refuse_untraceable
from .findings import Finding, Findings, format_report
from .interpreter import Interpreter
from .launch import Launch
from .machine import families  # noqa: F401
from .machine.core import Core
from .njit import helpers_as_python
from .sampling import NativeBlocks, Sample, block_numbers

if TYPE_CHECKING:
    from .timeline.estimate import Timeline
    from .timeline.recording import Recording

_active: ContextVar[Simulation | Literal[False] | None] = ContextVar("pyasc_simulation", default=None)
_process_wide: list[Simulation] = []


class Simulation:
    """What the launches inside one `with pyasc.simulate()` found. With `interpret`, they all run from their traced IR
    instead of as Python. Only `blocks` are checked, if given. `progress(kernel, block, blocks)` is called as each block
    starts, and with `blocks` for `block` at the end."""

    def __init__(
        self,
        *,
        interpret: bool = False,
        timeline: bool = True,
        blocks: Iterable[int] | None = None,
        progress: Callable[[str, int, int], None] | None = None,
    ) -> None:
        self.launches = 0
        self._interpret, self._keeps_timeline, self._progress = interpret, timeline, progress
        self._blocks = None if blocks is None else block_numbers(blocks)
        self._found = Findings()
        self._recordings: list[Recording] = []
        self._timeline: Timeline | None = None
        self._tokens: list[Token[Simulation | Literal[False] | None]] = []
        self._lock = threading.Lock()

    def __enter__(self) -> Simulation:
        self._tokens.append(_active.set(self))
        _switches.simulation_started()
        return self

    def __exit__(self, *raised: object) -> None:
        _switches.simulation_ended()
        _active.reset(self._tokens.pop())

    @property
    def findings(self) -> list[Finding]:
        """The hazards: what a device gets wrong silently, or only sometimes. A correct kernel has none."""
        return self._found.hazards()

    @property
    def notes(self) -> list[Finding]:
        """What is only suspicious."""
        return self._found.notes()

    @property
    def timeline(self) -> Timeline:
        """An estimate of how the launches that finished would run on the device, one after another."""
        from .timeline.estimate import Timeline

        with self._lock:
            self._timeline = self._timeline or Timeline(self._recordings)
            return self._timeline

    def report(self, *, color: bool = False) -> str:
        """The findings and the notes as text, each with its source lines and its remedy."""
        return format_report(self.findings, self.notes, self.launches, color)

    def launch(
        self,
        function: Callable[..., Any],
        signature: Signature,
        options: Options,
        blocks: int,
        words: Sequence[Any],
        trace: Callable[[], Program],
        native: Callable[[], NativeBlocks | None] = lambda: None,
        interpret: bool = False,
        wrote: Callable[[set[int]], None] = lambda words: None,
    ) -> None:
        """For the runtime: runs one launch now. `words` has a number for each scalar, and for each array a flat uint8
        view and then its size. `wrote` is given the first word of each array that was written, even after a fault."""
        refuse_untraceable(function, trace)
        program = trace() if self._interpret or interpret else None
        features = Features(options, trace)

        def run_block(core: Core) -> None:
            return Interpreter(core).run(program) if program else Eager(core, features).run(function)

        try:
            while True:
                launch = Launch(
                    getattr(function, "__name__", "kernel"),
                    signature,
                    (program or features).options,
                    blocks,
                    words,
                    (program or features).instances_per_block,
                )
                sample = Sample(launch, self._blocks, native) if self._blocks else None
                try:
                    with rare_collections():
                        _run_blocks(launch, run_block, sample, self._progress)
                    break
                except StartOver:
                    pass
                except PythonDiffers as difference:
                    try:
                        program = trace()
                    except CompileError:
                        raise difference.error from difference.__cause__
                launch.journal.undo()
            if self._keeps_timeline:
                self._recordings.append(_recording(launch))
        finally:
            with self._lock:
                self.launches, self._timeline = self.launches + 1, None
                self._found.merge(launch.checks.found)
            changed = launch.journal.memories()
            wrote({word for word, argument in launch.arguments.items() if argument in changed})
            launch.show()


def _recording(launch: Launch) -> Recording:
    recording, per_block = launch.checks.recording, launch.instances // launch.blocks
    recording.teams = [tuple(range(first, first + per_block)) for first in range(0, launch.instances, per_block)]
    recording.is_mixed = launch.options.is_mixed
    for word, argument in launch.arguments.items():
        recording.arrays[word] = range(start := argument.data.ctypes.data, start + argument.data.size)
    return recording


def _run_blocks(
    launch: Launch, run: Callable[[Core], None], sample: Sample | None, progress: Callable[[str, int, int], None] | None
) -> None:
    def run_block(index: int) -> None:
        if sample and sample.runs_natively(index):
            return
        if progress:
            progress(launch.name, index, launch.instances)
        core = Core(launch, index)
        with np.errstate(all="ignore"):
            try:
                run(core)
            except Error as error:
                error.kernel = error.kernel or launch.name
                error.frames = error.frames or core.site.frames
                raise
        core.finish()

    try:
        with helpers_as_python():
            launch.turns.run(run_block)
    except LaunchError:
        launch.journal.undo()
        raise
    except KernelError as error:
        if error.id != "barrier-deadlock":  # as in compiled code, where the blocks above a fault may not have run
            launch.output.blocks = launch.turns.limit + 1
        raise
    finally:
        if progress:
            progress(launch.name, launch.instances, launch.instances)
    launch.checks.finish()
    if sample:
        sample.finish()


@contextmanager
def whole_process(simulation: Simulation) -> Iterator[Simulation]:
    """Simulates the launches of every thread."""
    _process_wide.append(simulation)
    _switches.simulation_started()
    try:
        yield simulation
    finally:
        _switches.simulation_ended()
        _process_wide.remove(simulation)


@contextmanager
def unsimulated() -> Iterator[None]:
    """This thread's launches run compiled, whatever simulation is around them."""
    token = _active.set(False)
    try:
        yield
    finally:
        _active.reset(token)


def simulate(*, interpret: bool = False, blocks: Iterable[int] | None = None) -> Simulation:
    """A context in which launches run as plain Python over NumPy, checked for hazards and timed by a model.

    With `interpret`, each kernel is traced and its IR is run, as `asc.jit` kernels always are. With `blocks`, such as
    [0, -1], only those are checked: the others run compiled where they can, and the timeline is extended to them.
    """
    return Simulation(interpret=interpret, blocks=blocks)


def current() -> Simulation | None:
    """The simulation that a launch made now belongs to."""
    if (simulation := _active.get()) is not None:
        return simulation or None
    if _process_wide:
        return _process_wide[-1]
    return _from_environment() if _switches.ALWAYS_SIMULATE else None


@functools.cache
def _from_environment() -> Simulation:
    simulation = Simulation(timeline=False)

    @atexit.register
    def report() -> None:
        if simulation.findings or simulation.notes:
            print(simulation.report(), file=sys.stderr)

    return simulation
