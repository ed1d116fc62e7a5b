"""Sees one reduction of a whole row in the steps by which the device gets there.

A long row is first *folded* onto one repeat, lane by lane, and a repeat may be reduced block by block and then again.
The orders of addition are the same. The steps that are passed over stay, in case anything else reads their results.
"""

from __future__ import annotations

from dataclasses import replace

from ....chip.table import REPEAT_BYTES
from ....ir import ops
from ....ir.dtypes import float32
from ....ir.expr import Scalar, same
from ....ir.memory import Access
from ....ir.statements import REDUCTIONS, Map
from ..analysis.polynomials import expand, quotient
from .footprints import Axes, Axis, Footprint, Geometry
from .overlaps import bound, cannot_meet, in_one_buffer, shared_axes
from .steps import Raised, Step, Term


def unfolded(run: Raised, geometry: Geometry) -> Raised:
    steps: list[Step] = []
    terms = list(run.terms)
    for step in run.steps:
        if _reduces_its_source(step):
            folder = _Folder(run.steps, geometry)
            merged = folder.with_partial_results(step, steps[-1]) if steps else None
            steps += [step] if merged else []
            step = folder.with_folds(merged or step, steps[: -2 if merged else None]) or merged or step
            terms += [Term(condition, (), step.statement, for_dataflow=True) for condition in folder.conditions]
        steps.append(step)
    return Raised(steps, terms)


def _reduces_its_source(step: Step) -> bool:
    return bool(step.reduction) and step.value is ops.operand(0, step.sources[0].dtype) and not step.sources[0].group


def _fold(step: Step, reducer: Step) -> Axis | None:
    """A loop over rows that uses one temporary for them all is no fold."""
    return None if any(axis is step.fold for axis in reducer.axes) else step.fold


def _rows(step: Step, reducer: Step) -> Axes:
    return tuple(axis for axis in step.axes if axis is not _fold(step, reducer))


def _on_axes(access: Access, own: Axes, axes: Axes) -> Access:
    return access.at(expand(bound(access.span.address, {a.index: b.index for a, b in zip(own, axes, strict=True)})))


class _Folder:
    def __init__(self, steps: list[Step], geometry: Geometry) -> None:
        self.conditions: list[Scalar] = []
        self._writers = [step for step in steps if step.dst]
        self._geometry = geometry

    def _assume(self, conditions: list[Scalar]) -> bool:
        is_likely = all(map(self._geometry.guesses.when_aligned, conditions))
        self.conditions += conditions if is_likely else []
        return is_likely

    def _is_undisturbed(self, read: Footprint, written: Footprint) -> Scalar:
        return cannot_meet(read, written) or self._geometry.are_apart(read, written)

    def _rows_stay(self, reducer: Step, level: int) -> list[Scalar]:
        """That no iteration of the reducer's loops, from this level in, writes what another is to reduce."""
        return [
            ops.or_(self._is_undisturbed(read, written), self._geometry.keep_own_rows(read, written))
            for writer in dict.fromkeys([*self._writers, reducer])
            if writer.dst
            for inner in range(level, shared_axes(writer, reducer))
            for read, written in [(reducer.read[0].inside(inner), writer.written.inside(inner))]
        ]

    def with_partial_results(self, second: Step, first: Step) -> Step | None:
        """`second` reduces runs of `first`'s results, as one step over `first`'s source."""
        if not (_reduces_its_source(first) and first.reduction == second.reduction and first.dst and second.dst):
            return None
        source, size, count = first.sources[0], first.dst.dtype.itemsize, expand(first.count * second.count)
        is_one_tree = ops.is_plain(count) and count.bit_count() == 1 and count * size <= REPEAT_BYTES
        shared = sum(a is b for a, b in zip(first.axes, second.axes))
        own = [step.axes[shared:] for step in (first, second)]
        reads, writes, rereads = (
            self._geometry.steps(footprint.inside(shared))
            for footprint in (first.read[0], first.written, second.read[0])
        )
        if (REDUCTIONS[str(first.reduction)].ordered and not is_one_tree) or not (reads and writes and rereads):
            return None
        rows = own[0][0].length if len(own[0]) == 2 else quotient(own[0][0].length, second.count)
        if rows is None or len(own[0]) > 2 or len(own[1]) > 1 or second.sources[0].dtype is not first.dst.dtype:
            return None
        pitch = reads[0] if len(own[0]) == 2 else expand(reads[0] * second.count)
        start, partial, reread = (
            self._geometry.hull(footprint.inside(shared)).start
            for footprint in (first.read[0], first.written, second.read[0])
        )
        results = second.written.inside(shared)
        conditions = [
            first.dst.span.space is second.sources[0].span.space and partial == reread,
            ops.all_of(reads[-1] == first.count * size, writes[-1] == size, rereads[0] == second.count * size),
            len(own[0]) == 1 or ops.and_(own[0][1].length == second.count, writes[0] == rereads[0]),
            rows <= own[1][0].length,
            self._geometry.keep_own_rows(results, results),  # those past `rows` must not count
            *self._rows_stay(second, shared),
            self._is_undisturbed(first.read[0].inside(shared), first.written.inside(shared)),
            self._is_undisturbed(second.read[0].inside(shared), results),
        ]
        if not self._assume(conditions):
            return None
        axis = self._geometry.axis(rows)
        return replace(
            second,
            axes=(*second.axes[:shared], axis),
            count=count,
            sources=(source.at(expand(start + axis.index * pitch)),),
            dst=_on_axes(second.dst, own[1], (axis,)),
            reads_before=first,
        )

    def with_folds(self, reducer: Step, earlier: list[Step]) -> Step | None:
        """The last of the earlier steps combine a row's repeats in turn, into what `reducer` reads."""
        total, width, op = reducer.sources[0], reducer.count, str(reducer.reduction)
        is_lane_wise = op == "sum" and total.dtype is float32 and same(total.nbytes(width), REPEAT_BYTES)
        if REDUCTIONS[op].ordered and not is_lane_wise:
            return None
        pieces: list[tuple[Access, Scalar]] = []  # of the row, with their lanes
        first, start, count, value, conditions = reducer, total, width, reducer.value, []
        for step in reversed(earlier):
            if (sources := self._folded_by(step, reducer)) is None:
                if pieces and (filled := self._filled_by(step, reducer)) is not False:
                    # Each lane may as well start from the constant. Adding 0 again changes nothing more.
                    assert value is not None and step.value is not None
                    start, count, value = pieces[0][0], 0, REDUCTIONS[op].combine(value, step.value)
                    conditions += [filled, sum(lanes for _, lanes in pieces) >= 1]
                break
            if (fold := _fold(step, reducer)) and sum(axis is fold for other in earlier for axis in other.axes) > 1:
                return None
            first = step
            added = next((b for a, b in (sources, sources[::-1]) if same(a.span.address, total.span.address)), None)
            conditions += [a.length == b.length for a, b in zip(_rows(step, reducer), reducer.axes)]
            conditions.append(ops.or_(step.count == 0, step.count == width) if pieces or fold else step.count <= width)
            if added is None:
                conditions.append(not fold and step.count == width)
                start, pieces = sources[0], [(sources[1], width), *pieces]
                break
            lanes = ops.maximum(step.count, 0)
            if fold:
                ends = [added.at(ops.substitute(added.span.address, {fold.index: at})) for at in (0, fold.index + 1)]
                conditions.append(expand(ends[1].span.address - added.span.address) == total.nbytes(width))
                added, lanes = ends[0], lanes * ops.maximum(fold.length, 0)
            pieces.insert(0, (added, lanes))
        for piece, lanes in pieces:
            gap = expand(piece.span.address - start.span.address - start.nbytes(count))
            conditions.append(in_one_buffer(piece, start) and ops.or_(lanes == 0, gap == 0))
            count = expand(count + lanes)
        shared = sum(a is b for a, b in zip(_rows(first, reducer), reducer.axes))
        row, folded = (Footprint(a, n, reducer.axes[shared:]) for a, n in ((start, count), (total, width)))
        own = row if start is total else folded
        conditions += [self._geometry.keep_own_rows(own.inside(n), folded.inside(n)) for n in range(len(row.axes))]
        conditions += [start is total or self._is_undisturbed(row, folded), *self._rows_stay(reducer, shared)]
        if not pieces or not self._assume(conditions):
            return None
        return replace(reducer, count=count, value=value, sources=(start,), reads_before=first)

    def _filled_by(self, step: Step, reducer: Step) -> Scalar:
        """Whether the step fills all that the reducer reads with a constant that may be combined more than once."""
        total, constant = reducer.read[0].inside(len(step.axes)), step.value
        constant = constant.args[0] if constant is not None and constant.op == "splat" else constant
        if constant is None or constant.op != "const" or not step.dst or step.dst.group or step.reduction:
            return False
        if step.dst.dtype is not total.access.dtype or step.dst.span.space is not total.access.span.space:
            return False
        if shared_axes(step, reducer) < len(step.axes) or (
            REDUCTIONS[str(reducer.reduction)].ordered and constant.attr
        ):
            return False
        gap, size, room = self._geometry.gap(total, step.written.inside(len(step.axes)))
        return ops.and_(gap >= 0, gap + size <= room)

    def _folded_by(self, step: Step, reducer: Step) -> list[Access] | None:
        """The two sources, on the reducer's axes, of a step that combines them into what the reducer reads."""
        total = reducer.sources[0]
        if (
            not isinstance(step.statement, Map)
            or len(step.sources) != 2
            or len(_rows(step, reducer)) != len(reducer.axes)
        ):
            return None
        combined = REDUCTIONS[str(reducer.reduction)].combine(*[ops.operand(n, total.dtype) for n in range(2)])
        *sources, dst = [
            _on_axes(access, _rows(step, reducer), reducer.axes) for access in (*step.sources, step.written.access)
        ]
        is_plain = all(access.span.space is total.span.space and not access.group for access in (*sources, dst))
        return sources if is_plain and step.value is combined and same(dst.span.address, total.span.address) else None
