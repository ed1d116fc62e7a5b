"""Follows each lane's origin through the primitives. A memory has no origins until a lane gets one.

Padding starts at the fill of a load, and is armed by a reduction that it changes. An overflow starts at half arithmetic
on finite values, and is armed by more arithmetic. NaN bits start at float arithmetic that only moves a NaN, and are
armed by use as another type. Those three matter when they reach GM. A wrap starts at narrow integer arithmetic, and
matters as an offset or a count.

A scalar carries the negative of its origin's number as its blame.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from ...ir.dtypes import float16
from ...ir.evaluate import function_of
from ...ir.expr import Expr
from ...ir.statements import Site
from ..checks.launch import subject
from ..checks.origins import NAN_BITS, OVERFLOW, PADDED, PADDING, WRAP, Origin, Origins
from .formulas import Formula
from .layouts import UNSIGNED
from .memory import Argument, Array
from .region import Region, spread
from .unwritten import through

_HALF_INFINITY, _HALF_MAX = 0x7C00, 65504
_MASKING = frozenset({"and", "xor", "shr", "mod"})  # after these, a wrap was meant


class Tracker(Protocol):
    """The part of a `Core` that follows origins."""

    index: int
    site: Site
    origins: Origins
    scalar_origin: int


def _numbers(lanes: Sequence[Array], origins: Origins) -> list[int]:
    """Those that occur, the armed ones last."""
    found: set[int] = set()
    for numbers in lanes:
        top = int(numbers.max(initial=0))
        found.update([top] if top <= PADDED else np.flatnonzero(np.bincount(numbers.ravel())).tolist())
    return sorted(found - {0}, key=lambda number: origins[number].is_armed)


def _put(numbers: Array, lanes: Array, number: int) -> Array:
    return np.where(lanes, np.uint8(number), np.uint8(0) if numbers is None else numbers) if np.any(lanes) else numbers


def _has_infinity(halves: Array) -> bool:
    return bool((halves.view(UNSIGNED[2]) & 0x7FFF == _HALF_INFINITY).any())


def _finite(values: Array) -> Array:
    """With the largest half in place of each infinity."""
    return np.asarray(np.where(np.isinf(values), np.copysign(_HALF_MAX, values), values), values.dtype)


def carried(
    core: Tracker, formula: Formula, values: dict[Expr, Array], traced: dict[Expr, Array], sources: Sequence[Region]
) -> Array:
    """The origins that a formula's lanes take over from its scalars and its `traced` leaves, or None."""
    origins, result = core.origins, None
    for number in _numbers([*traced.values()], origins):
        origin, flags = origins[number], {leaf: numbers == number for leaf, numbers in traced.items()}
        if number == PADDED:  # a lane that mixes padding with a lane of data is data
            own = [leaf for leaf in formula.leaves if leaf.op == "operand" and not sources[leaf.attr].revisits()]
            if own and all(leaf in flags for leaf in own):
                result = _put(result, np.logical_and.reduce([flags[leaf] for leaf in own]), PADDED)
            continue
        if origin.id == WRAP and "lookup" in formula.ops and any(flags[at].any() for at in flags if at.op != "lookup"):
            origins.matters(number, f"is an offset of {subject(core.site)}", core.index, core.site)
        masks = {leaf: spread(lanes, leaf.dtype.itemsize) for leaf, lanes in flags.items()}
        reached = through(formula.nodes, values, masks)
        if reached is None or (origin.id == WRAP and formula.ops & _MASKING):
            continue
        lanes = reached != 0
        if origin.id == OVERFLOW and not formula.only_moves:
            number, lanes = origins.armed(number), lanes & ~_absorbed(formula, values, flags)
        elif origin.id == NAN_BITS and not (origin.is_armed or formula.only_moves or formula.is_float_move):
            is_other = any(leaf.dtype is not origin.dtype and flags[leaf].any() for leaf in flags)
            number = origins.armed(number) if is_other else 0
        result = _put(result, lanes, number)
    return np.uint8(core.scalar_origin) if core.scalar_origin else result


def _absorbed(formula: Formula, values: dict[Expr, Array], flags: dict[Expr, Array]) -> Array:
    """The lanes where any huge value would give what an infinity gives, as in a clamp."""
    known = {node: values[node] for node in formula.nodes if not node.args or node.op == "lookup"}
    infinite = np.False_
    for leaf, lanes in flags.items():
        if leaf in known and leaf.dtype.kind == "f":
            infinite = infinite | lanes & np.isinf(known[leaf])
            known[leaf] = _finite(known[leaf])
    result = values[formula.expr]
    return infinite & np.isfinite(result) & (formula.evaluate(known) == result)


def started(
    core: Tracker,
    formula: Formula,
    values: dict[Expr, Array],
    sources: Sequence[Region],
    numbers: Array,
    unwritten: Array,
) -> Array:
    """`numbers`, and the origins that start in a map's own lanes."""
    expr, result = formula.expr, values[formula.expr]
    if core.site.pipe == "MTE2":
        return np.uint8(PADDED)
    if formula.may_overflow and _has_infinity(result):
        inputs = [values[node] for node in formula.nodes if node.op in ("operand", "splat")]
        id, lanes = OVERFLOW, np.isinf(result)
        is_pole = np.isinf(values[expr.args[0]]) if expr.op == "cast" else True  # as 1 / 0 is, which is no overflow
        for value in inputs:
            lanes = lanes & np.isfinite(value) & ~((value == 0) & is_pole)
    elif formula.may_wrap:
        id, lanes = WRAP, function_of(expr)(*[values[arg].astype(np.int64) for arg in expr.args]) != result
    elif formula.is_float_move and len({source.begin for source in sources}) == 1:
        id, lanes = NAN_BITS, result != result
    else:
        return numbers
    if unwritten is not None:
        lanes = lanes & (unwritten == 0)
    return _put(numbers, lanes, core.origins.number(Origin(id, core.site, expr.dtype))) if np.any(lanes) else numbers


def reduced(
    core: Tracker, numbers: Array, values: Array, where: Array, total: Array, reduce: Callable[[Array, Array], Array]
) -> Array:
    """The origins of the rows' totals, or None. `reduce(values, where)` gives a total."""
    origins, result = core.origins, None
    overflows = total.dtype == float16.dtype and _has_infinity(total)
    if numbers is None and not overflows:
        return None
    where = np.broadcast_to(True if where is None else where, values.shape)
    if overflows:
        rows = np.isinf(total) & (np.isfinite(values) | ~where).all(-1, keepdims=True) & where.any(-1, keepdims=True)
        result = _put(result, rows, origins.number(Origin(OVERFLOW, core.site, float16)))
    for number in _numbers([numbers], origins) if numbers is not None else ():
        origin, lanes = origins[number], (numbers == number) & where
        rows = lanes.any(-1, keepdims=True)
        if number == PADDED:
            has_data, without = (where & ~lanes).any(-1, keepdims=True), reduce(values, where & ~lanes)
            result = _put(result, rows & ~has_data, PADDED)
            rows &= has_data & (without != total) & ((without == without) | (total == total))
            number = origins.number(Origin(PADDING, core.site, None, True)) if rows.any() else 0
        elif origin.id == OVERFLOW:
            number = origins.armed(number)
            if total.dtype.kind == "f":
                all_infinite = (np.isinf(values) | ~lanes).all(-1, keepdims=True)
                rows &= ~(all_infinite & np.isfinite(total) & (reduce(_finite(values), where) == total))
        elif not origin.is_armed and origin.id != WRAP:
            continue
        result = _put(result, rows, number)
    return result


def of_scalar(core: Tracker, numbers: Array) -> int:
    """The origin that a scalar, or a primitive that we know nothing about, takes over from lanes."""
    for number in _numbers([numbers], core.origins)[::-1] if numbers is not None else ():
        origin = core.origins[number]
        if origin.is_armed or origin.id in (OVERFLOW, WRAP):
            return number
    return 0


def stored(core: Tracker, numbers: Array, dst: Region) -> None:
    """Lanes reach GM, which keeps no origins."""
    array = dst.memory
    assert isinstance(array, Argument)
    types = {dst.dtype, array.dtype if array.dtype.itemsize > 1 else dst.dtype}  # bytes may stand for anything
    if dst.end > array.data.size:
        numbers = np.where(dst.begin + (dst.bit_offsets >> 3) < array.data.size, numbers, 0)
    for number in _numbers([np.asarray(numbers)], core.origins):
        origin = core.origins[number]
        if origin.id != WRAP and (origin.is_armed or (origin.id == NAN_BITS and types != {origin.dtype})):
            effect = f"reaches the output '{array.name}' through {subject(core.site)}"
            core.origins.matters(number, effect, core.index, core.site)
