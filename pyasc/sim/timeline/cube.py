"""The time of the cube core's own instructions, and of a Matmul call, which stands for many of them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from ...chip.table import BLOCK_BYTES, GM, L1, UB
from ...ir.hints import CubeSteps
from ...ir.product import Multiply
from . import costs
from .recording import Operation, Place, Work
from .traffic import Transfer, transfer_of

_FRACTAL = 16
_USUAL_BASE = 128, 256, 128  # rows, columns, and bytes along K


def _nbytes(place: Place) -> int:
    return int(place[0].nbytes(math.prod(place[1])))


def mmad_time(shape: Sequence[int], bits: int) -> float:
    m, n, k = shape
    fractals = -(-m // _FRACTAL) * -(-n // _FRACTAL) * -(-k * bits // (8 * BLOCK_BYTES))
    return fractals * (2 if bits == 32 else 1) * costs.CYCLE


def load_time(rows: float, length: float) -> float:
    """From GM to L1."""
    return rows * max(length / costs.HIT_RATE, costs.CUBE_LOAD_ROW)


def _l0_load_time(memory: str, nbytes: float) -> float:
    return nbytes / costs.L0_BYTES_PER_CYCLE[memory] * costs.CYCLE


def local_time(pipe: str, work: Work) -> float:
    """Of an instruction's part that stays inside the cube core."""
    kind, shape, _, places = work
    if issubclass(kind, Multiply):
        return mmad_time(shape, places[0][0].dtype.bits)
    written = max(places, key=lambda place: place[2])
    memory = written[0].span.space
    if pipe == "FIX" and memory is L1:
        return math.prod(shape) / costs.FIX_ELEMENTS_PER_CYCLE * costs.CYCLE
    return _l0_load_time(memory.name, _nbytes(written)) if memory.name in costs.L0_BYTES_PER_CYCLE else 0.0


class MatmulCall:
    """`pipes` has the time that it keeps each pipe of the cube core busy."""

    def __init__(self, operation: Operation) -> None:
        self.pipes: Counter[str] = Counter()
        self.transfers: list[Transfer] = []
        self._hints, self._feeding = operation.hints, 0.0
        for work in operation.work:
            if issubclass(work[0], Multiply):
                self._multiply(work, operation.hints.steps)
                continue
            for place in work[3]:
                if place[0].span.space in (GM, UB):  # UB is reached through GM
                    self._add("FIX" if place[2] else "MTE2", _nbytes(place) / costs.FIX_RATE)
                    self._transfer(place, 1)
        self.time = max(self._feeding, self.pipes["MTE2"], self.pipes["M"] + self.pipes["FIX"])

    def _add(self, pipe: str, time: float) -> float:
        self.pipes[pipe] += time  # type: ignore[assignment]
        return time

    def _transfer(self, place: Place, times: float) -> None:
        if place[0].span.space is GM:
            self.transfers.append(transfer := transfer_of(place, self._hints))
            transfer.times, transfer.unaligned = times, 0.0

    def _multiply(self, work: Work, tiling: CubeSteps) -> None:
        """Each base tile of C loads its rows of A and its columns of B, `step_k` base tiles at a time."""
        _, shape, (a_transposed, b_transposed), (a, b, *_) = work
        bits = a[0].dtype.bits
        size, usual = bits / 8, (*_USUAL_BASE[:2], 8 * _USUAL_BASE[2] // bits)
        base = [
            min(given if given > 0 else unset, whole) for given, unset, whole in zip(tiling, usual, shape, strict=False)
        ]
        (m, n, k), (down, across, deep) = base, (whole / part for whole, part in zip(shape, base, strict=True))
        fitting = max(1, int(L1.nbytes / (2 * (m + n) * k * size)))
        steps, loading, moving, overlaps = down * across * deep, 0.0, 0.0, []
        for place, memory, width, is_along_k, times, step, depth in (
            (a, "L0A", m, not a_transposed, across, tiling.step_k_a, tiling.depth_a1),
            (b, "L0B", n, b_transposed, down, tiling.step_k_b, tiling.depth_b1),
        ):
            step = step if step > 0 else max(1, depth // 2) if depth > 0 else fitting
            overlaps.append(step > 1 and not 0 < depth < 2 * step)
            step = min(step, deep)
            nbytes = width * k * step * size
            length = nbytes if place[0].group else size * (k * step if is_along_k else width)
            loading += self._add("MTE2", steps / step * (costs.CUBE_LOAD_START + load_time(nbytes / length, length)))
            padded = max(width, _FRACTAL) * k * size
            moving += self._add("MTE1", steps * (costs.L0_LOAD_START + _l0_load_time(memory, padded)))
            self._transfer(place, times)
        self._add("M", steps * (mmad_time(base, bits) + (costs.MMAD_START if all(overlaps) else costs.IDLE_MMAD_START)))
        self._feeding += max(loading, moving) if all(overlaps) else loading + moving
