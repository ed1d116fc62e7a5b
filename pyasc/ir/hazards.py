"""A rule of the device that only the simulator enforces."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from .expr import Scalar
from .statements import Note


class Rule(NamedTuple):
    """`message` is a `str.format` template for the values."""

    holds: Scalar
    id: str
    message: str
    values: tuple[Scalar, ...] = ()


@dataclass(eq=False)
class Expect(Note):
    """A finding, unless the rule holds. Compiled code drops it, as it does every note."""

    event: Rule  # type: ignore[assignment]
