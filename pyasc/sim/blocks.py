"""Runs the blocks of a simulated launch, each on a core of its own."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..errors import Error, KernelError, LaunchError
from .launch import Launch
from .machine import families  # noqa: F401
from .machine.core import Core
from .njit import helpers_as_python


def run_blocks(launch: Launch, run: Callable[[Core], None], progress: Callable[[str, int, int], None] | None) -> None:
    def run_block(index: int) -> None:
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
        core.monitor.finish()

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
