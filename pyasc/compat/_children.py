"""What the `pyasc` command arranges for a program, and for the Python processes that the program starts."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterator

from ..errors import AscKernelWarning

_STARTUP = os.path.join(os.path.dirname(__file__), "_startup")


def hide_habits() -> None:
    """The filter goes last, so that `-W` and the program's own filters win."""
    warnings.filterwarnings("ignore", category=AscKernelWarning, append=True)


@contextlib.contextmanager
def served() -> Iterator[None]:
    hide_habits()
    previous = os.environ.get("PYTHONPATH")
    others = [entry for entry in (previous.split(os.pathsep) if previous else ()) if entry != _STARTUP]
    os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, *others])
    try:
        yield
    finally:
        os.environ.pop("PYTHONPATH", None)
        if previous is not None:
            os.environ["PYTHONPATH"] = previous
