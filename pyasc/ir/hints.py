"""What a kernel says that changes only its time on a device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from .expr import Scalar
from .statements import Note


class L2Use(NamedTuple):
    """Whether the reads, or the writes, of an array argument bypass L2 from now on."""

    argument: Scalar
    written: bool
    bypasses: Scalar


class CubeSteps(NamedTuple):
    """How a device would cut up the Matmul products that follow, in a tiling's terms. 0 is unset."""

    base_m: Scalar = 0
    base_n: Scalar = 0
    base_k: Scalar = 0
    step_k_a: Scalar = 0
    step_k_b: Scalar = 0
    depth_a1: Scalar = 0
    depth_b1: Scalar = 0


@dataclass(eq=False)
class Hint(Note):
    """For the timeline. Compiled code drops it, as it does every note."""

    event: L2Use | CubeSteps  # type: ignore[assignment]
