"""Raises a loop that walks along a row, a repeat or a tile at a time, into steps over the whole row."""

from __future__ import annotations

import dataclasses

from ....ir import ops
from ....ir.expr import Scalar, postorder, same
from ....ir.memory import Access
from ....ir.statements import Map
from ..analysis.polynomials import depends_on, expand, quotient, step_of
from ..analysis.regions import are_disjoint, buffer_of
from .footprints import Axis, Footprint, Geometry, moved
from .overlaps import Binding, bound, in_one_buffer, shared_axes
from .steps import Raised, Step, Term


def lanes_per_iteration(access: Access, index: Scalar) -> Scalar | None:
    """How far the access moves with the index, if that is along its row."""
    step = None if access.group else step_of(access.span.address, index)
    return None if step is None else quotient(8 * step, access.dtype.bits)


def advances_by(access: Access, index: Scalar, width: Scalar) -> Scalar:
    """Whether the lanes of one iteration follow those of the one before."""
    if not access.group:
        return (lanes := lanes_per_iteration(access, index)) is not None and same(lanes, width)
    is_repeating = same(access.group_stride, 0) and not depends_on(access.span.address, {index})
    return is_repeating and width % access.group == 0


def as_columns(raised: Raised, axis: Axis, level: int, geometry: Geometry) -> Raised | None:
    """`axis` is the loop's, and number `level` of each step's. Every iteration but the last must be full."""
    steps, index, guesses = raised.steps, axis.index, geometry.guesses
    if not steps or not all(_has_independent_lanes(step, index) for step in steps):
        return None
    width = lanes_per_iteration(steps[0].written.access, index)
    if width is None or not all(guesses.always(ops.or_(axis.length < 2, step.count == width)) for step in steps):
        return None
    conditions = [
        advances_by(access, index, width) for step in steps for access in (*step.sources, step.written.access)
    ]
    if not all(map(guesses.always, [width > 0, *conditions])):
        return None

    last = axis.length - 1
    full = geometry.axis(ops.maximum(last, 1), "i")
    wide, terms = [], []
    for step in steps:
        rest = ops.substitute(step.count, {index: last})
        conditions += [
            ops.within(rest, 0, width),
            ops.or_(last == 0, ops.substitute(step.count, {index: full.index}) == width),
        ]
        *sources, dst = [a.at(ops.substitute(a.span.address, {index: 0})) for a in (*step.sources, step.written.access)]
        axes = step.axes[:level] + step.axes[level + 1 :]
        count = expand(last * width + rest)
        # What is left of the row, where an iteration's count names it, gives the row's length more plainly.
        lengths = (expand(part + index * width) for part in postorder([step.count]) if part.op == "linear")
        plain = next((n for n in lengths if not depends_on(n, {index}) and guesses.are_equal(n, count)), count)
        conditions.append(plain == count)
        wide.append(dataclasses.replace(step, axes=axes, count=plain, sources=tuple(sources), dst=dst))
    for writer in wide:
        for footprint in (footprint for step in wide for footprint in (*step.read, step.written)):
            conditions.append(_keeps_to_its_columns(writer.written.inside(level), footprint.inside(level), geometry))
    if not all(map(guesses.when_aligned, conditions)):
        return None
    for term in raised.terms:
        outer = term.axes[:level] + term.axes[level + 1 :]
        for at in (full.index, last) if depends_on(term.condition, {index}) else (0,):
            terms.append(term._replace(condition=ops.substitute(term.condition, {index: at}), axes=outer))
    statement, outer = steps[0].statement, steps[0].axes[:level]
    terms += [Term(condition, outer, statement, for_dataflow=True) for condition in conditions if condition is not True]
    return Raised(wide, [*terms, Term(ops.within(width, 1, 2**22), outer, statement)])


def with_tails(run: Raised, geometry: Geometry) -> Raised:
    """Joins a step over a row's whole repeats and the next, if that does the same to the rest of the row."""
    steps: list[Step] = []
    terms = list(run.terms)
    for step in run.steps:
        whole, conditions = _with_tail(steps[-1], step, geometry) if steps else (None, [])
        if whole:
            steps[-1] = whole
            terms += [Term(condition, (), step.statement, for_dataflow=True) for condition in conditions]
        else:
            steps.append(step)
    return Raised(steps, terms)


def _with_tail(body: Step, tail: Step, geometry: Geometry) -> tuple[Step | None, list[Scalar]]:
    level = shared_axes(body, tail)
    if body.value is not tail.value or len(body.axes) != len(tail.axes) or len(body.sources) != len(tail.sources):
        return None, []
    if not all(isinstance(s.statement, Map) and _has_independent_lanes(s, None) and not s.fold for s in (body, tail)):
        return None, []
    rows: Binding = {a.index: b.index for a, b in zip(tail.axes, body.axes, strict=True)}
    follows = [a.length == b.length for a, b in zip(body.axes, tail.axes, strict=True)]
    for (first, *_), (rest, *_) in zip((*body.read, body.written), (*tail.read, tail.written), strict=True):
        if not in_one_buffer(first, rest) or (first.dtype, first.group) != (rest.dtype, rest.group):
            return None, []
        following, is_whole = moved(first, body.count)
        follows += [
            is_whole,
            first.group_stride == rest.group_stride,
            expand(bound(rest.span.address, rows) - following.span.address) == 0,
        ]
    whole = dataclasses.replace(body, count=expand(body.count + tail.count))
    written = whole.written.inside(level)
    apart = [_keeps_to_its_columns(written, other.inside(level), geometry) for other in (*whole.read, whole.written)]
    joins = ops.all_of(body.count >= 0, tail.count >= 0, ops.or_(tail.count == 0, ops.all_of(*follows)))
    is_likely = geometry.guesses.always(joins) and all(map(geometry.guesses.when_aligned, apart))
    return whole if is_likely else None, [joins, *apart]


def _has_independent_lanes(step: Step, index: Scalar) -> bool:
    if step.value is None or step.dst is None or step.reduction or step.tables:
        return False
    return not any(expr is index or expr.op in ("position", "scan") for expr in postorder([step.value]))


def _keeps_to_its_columns(written: Footprint, other: Footprint, geometry: Geometry) -> Scalar:
    """Whether no iteration writes what another touches, so that the order of the iterations does not matter."""
    if are_disjoint(buffer_of(written.access.span), buffer_of(other.access.span)):
        return True
    alike = len(written.axes) == len(other.axes)
    if alike:
        renamed = ops.substitute(
            other.access.span.address, {a.index: b.index for a, b in zip(other.axes, written.axes)}
        )
        twin = Footprint(other.access.at(renamed), other.count, written.axes)
        rows = [
            geometry.keep_own_rows(written.inside(level), twin.inside(level))
            for level, axis in enumerate(twin.axes)
            if depends_on(written.access.span.address, {axis.index})
        ]
        alike = ops.all_of(geometry.coincide(written, twin), *rows)
    if geometry.guesses.when_aligned(alike) and written.access.span.space.nbytes:
        return alike
    return ops.or_(alike, geometry.are_apart(written, other))
