"""UB that an instruction works in on the device, and not here."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from .expr import Scalar
from .memory import Span
from .statements import Note


class Loan(NamedTuple):
    """`nbytes` from the span's address, as far as its buffer goes. What is `written` is garbage afterwards."""

    span: Span
    nbytes: Scalar
    written: bool = True


@dataclass(eq=False)
class Borrow(Note):
    """Only the simulator sees it. A `Discard` would say much the same to the passes, and stop them from fusing."""

    event: Loan  # type: ignore[assignment]
