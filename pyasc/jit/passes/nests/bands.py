"""Cuts a window's taps into bands of rows. Each tap updates the same rows in place, but for a few at the edges. So the
rows that all of them reach can be one loop, and what is left of each tap is a short one."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

from ....ir import ops
from ....ir.expr import Scalar, same
from ....ir.memory import GM, Access
from ....ir.statements import Map
from ..analysis.polynomials import expand, step_of
from .footprints import Geometry
from .guards import Refusal
from .overlaps import cannot_meet, in_one_buffer, shared_axes
from .steps import Raised, Step, Term

_MAX_SHIFT = 4  # rows between the starts of two taps
_OWN_LOOP = "the taps of a window take a loop of their own"


class Band(NamedTuple):
    """A run of its own, which `has_rows` or else is skipped."""

    run: Raised
    stored: list[Step]
    has_rows: Scalar


def in_bands(run: Raised, needed: Sequence[Step], geometry: Geometry) -> list[Band] | None:
    """None unless the run has such taps. The steps before them must only feed them, and are part of every band."""
    if not (shifts := _first_taps(run.steps, geometry)):
        return None
    taps, known, guesses = list(shifts), list(shifts.values()), geometry.guesses
    feeding, rest = run.steps[: run.steps.index(taps[0])], run.steps[run.steps.index(taps[-1]) + 1 :]
    if rest:
        raise Refusal(_OWN_LOOP, rest[0].statement, taps[-1].statement)
    if any(step in needed or not _only_feeds(step, taps) for step in feeding):
        raise Refusal(_OWN_LOOP, taps[0].statement, feeding[-1].statement)
    if not all(step in needed for step in taps):
        return None
    model = taps[0].written
    pitch = step_of(model.access.span.address, model.axes[0].index)
    stops = [shift + step.axes[0].length for shift, step in zip(known, taps, strict=True)]
    first, stop = max(known), functools.reduce(ops.minimum, stops)
    conditions = [stop > first, geometry.keep_own_rows(model, model)]
    for step, shift in zip(taps, known, strict=True):
        conditions += [step.count == model.count, _drift(step, taps[0], shift, pitch) == 0]
        conditions.append(step_of(step.written.access.span.address, step.axes[0].index) == pitch)
    if not all(map(guesses.when_aligned, conditions[1:])):
        return None

    def clipped(step: Step, shift: int, start: Scalar, rows: Scalar) -> Step:
        axis = geometry.axis(ops.maximum(expand(rows), 1))
        place = expand(ops.substitute(model.access.span.address, {model.axes[0].index: axis.index + start}))
        moved = {step.axes[0].index: axis.index + start - shift}

        def at(access: Access) -> Access:
            return access.at(place if step.is_in_place(access) else expand(ops.substitute(access.span.address, moved)))

        value, sources = ops.lift(ops.substitute(step.value, moved)), tuple(map(at, step.sources))
        return dataclasses.replace(
            step, axes=(axis,), count=model.count, value=value, sources=sources, dst=at(step.written.access), whole=step
        )

    def band(steps: list[Step], terms: list[Term], has_rows: Scalar) -> Band:
        return Band(Raised([*feeding, *steps], terms), steps, has_rows)

    terms = [*run.terms, *[Term(condition, (), taps[0].statement, for_dataflow=True) for condition in conditions]]
    bands = [band([clipped(*tap, first, stop - first) for tap in zip(taps, known, strict=True)], terms, True)]
    for step, shift, end in zip(taps, known, stops, strict=True):
        for start, rows in ((shift, first - shift), (stop, expand(end - stop))):
            if not same(rows, 0):
                bands.append(band([clipped(step, shift, start, rows)], [], rows > 0))
    return bands


def _first_taps(steps: Sequence[Step], geometry: Geometry) -> dict[Step, int]:
    """With how many rows after the first one's each seems to start. They do not all start alike."""
    for place, model in enumerate(steps):
        shifts: dict[Step, int] = {}
        for step in steps[place:]:
            is_shared = any(shared_axes(step, other) for other in shifts)
            if is_shared or not _is_tap(step, model) or (shift := _shift(step, model, geometry)) is None:
                break
            shifts[step] = shift
        if any(shifts.values()):
            return shifts
    return {}


def _is_tap(step: Step, model: Step) -> bool:
    """Whether each of its rows depends on that row alone, and on other buffers."""
    if not isinstance(step.statement, Map) or len(step.axes) != 1 or step.tables or step.fold:
        return False
    dst = step.written.access
    is_alike = dst.dtype is model.written.access.dtype and in_one_buffer(dst, model.written.access) and not dst.group
    return is_alike and all(step.is_in_place(read.access) or cannot_meet(read, step.written) for read in step.read)


def _only_feeds(step: Step, taps: Sequence[Step]) -> bool:
    if step.dst is None or step.dst.span.space is GM or step.tables or any(shared_axes(step, tap) for tap in taps):
        return False
    return all(cannot_meet(footprint, taps[0].written) for footprint in (*step.read, step.written))


def _drift(step: Step, model: Step, shift: int, pitch: Scalar) -> Scalar:
    start, origin = (each.written.first_row().access.span.address for each in (step, model))
    return expand(start - origin - shift * pitch)


def _shift(step: Step, model: Step, geometry: Geometry) -> int | None:
    pitch = step_of(model.written.access.span.address, model.axes[0].index)
    shifts = () if pitch is None or same(pitch, 0) else sorted(range(-_MAX_SHIFT, _MAX_SHIFT + 1), key=abs)
    return next((n for n in shifts if geometry.guesses.when_aligned(_drift(step, model, n, pitch) == 0)), None)
