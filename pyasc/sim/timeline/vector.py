"""The time of vector work, and what conflicts in UB's banks add to it."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...chip.table import BLOCK_BYTES, REPEAT_BYTES, UB
from ...ir import ops
from ...ir.expr import Expr, postorder
from ...ir.statements import Map, Reduce
from . import costs
from .recording import Place, Work

_ARITHMETIC = frozenset({"add", "sub", "mul", "fma", "min", "max", "abs", "neg", "select", "floor", "ceil", "rint"})
_SLOW = frozenset({"div", "sqrt", "call"})
_SAMPLED_REPEATS = 256


@functools.lru_cache(maxsize=1024)
def _steps(value: Expr) -> tuple[int, int]:
    """How many full-speed and how many slow basic instructions a composite one stands for."""
    operations = [node.op for node in postorder([value]) if node.lanes]
    return sum(op in _ARITHMETIC for op in operations), sum(op in _SLOW for op in operations)


@functools.lru_cache(maxsize=4096)
def vector_time(name: str, work: Work) -> tuple[float, float]:
    """Without conflicts, and what they add."""
    kind, (*rows, count), value, places = work
    lanes = 8 * REPEAT_BYTES // max(16, *[access.dtype.bits for access, _, _ in places])
    repeats = math.prod(rows) * -(-count // lanes)
    cycles: float
    if name in costs.ELEMENTS_PER_CYCLE:
        cycles = lanes / costs.ELEMENTS_PER_CYCLE[name]
    elif name in costs.CYCLES_PER_REPEAT:
        cycles = costs.CYCLES_PER_REPEAT[name]
    elif issubclass(kind, Reduce):
        cycles = costs.REDUCE_CYCLES_PER_REPEAT * min(1, count / lanes)
    else:
        fast, slow = _steps(ops.lift(value)) if issubclass(kind, Map) else (1, 0)
        cycles = max(1, fast + slow * lanes / costs.ELEMENTS_PER_CYCLE["Exp"])
    is_basic = issubclass(kind, Map) and cycles <= 2
    delay = _delay([place for place in places if _moves_blocks(place, work)], lanes, cycles) if is_basic else 0.0
    return repeats * cycles * costs.CYCLE, repeats * delay * costs.CYCLE


def _moves_blocks(place: Place, work: Work) -> bool:
    """Masks, tables and single elements do not come through the banks a block at a time."""
    access, shape, _ = place
    is_whole = access.dtype.bits >= 8 and access.nbytes(access.group) % BLOCK_BYTES == 0
    return access.span.space is UB and shape == work[1] and is_whole


def _blocks(place: Place, lanes: int) -> Any:
    """For each of the first repeats, the numbers of the blocks of UB that it takes."""
    access, (*rows, count), _ = place
    per_row, size = -(-count // lanes), access.dtype.itemsize
    row, part = np.divmod(np.arange(min(math.prod(rows) * per_row, _SAMPLED_REPEATS))[:, None], per_row)
    lane = np.minimum(part * lanes + np.arange(0, lanes, BLOCK_BYTES // size), count - 1)
    offsets = lane // access.group * access.group_stride + lane % access.group * size if access.group else lane * size
    for length, stride in zip(rows[::-1], access.strides[::-1], strict=False):
        row, index = np.divmod(row, length)
        offsets = offsets + index * (stride if length > 1 else 0)
    return (access.span.address + offsets) // BLOCK_BYTES


def _turns(blocks: Any) -> Any:
    """For each repeat, the most different blocks that it wants of one bank group."""
    blocks = np.sort(blocks)
    groups = np.where(np.diff(blocks, prepend=-1) != 0, blocks % costs.BANK_GROUPS, -1)
    return (groups[..., None] == np.arange(costs.BANK_GROUPS)).sum(1).max(1)


def _delay(places: Sequence[Place], lanes: int, cycles: float) -> float:
    """The cycles that the average repeat waits. A bank group serves one read and one write a cycle, and a bank only one
    of the two. A repeat is written while the next is read."""
    sides = [[_blocks(place, lanes) for place in places if place[2] == written] for written in (False, True)]
    blocks = [np.hstack(side) for side in sides if side]
    needed: Any = functools.reduce(np.maximum, map(_turns, blocks), np.array([float(cycles)]))
    if len(blocks) == 2:
        read, written = (
            side * BLOCK_BYTES // costs.BANK_BYTES * costs.BANK_GROUPS + side % costs.BANK_GROUPS for side in blocks
        )
        meet = (read[1:, :, None] == written[:-1, None]).any((1, 2))
        needed[1:] = np.maximum(needed[1:], meet * costs.READ_WRITE_CONFLICT_CYCLES)
    return float(needed.mean() - cycles)
