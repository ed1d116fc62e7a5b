"""One core of the machine: its memories, the checks of every access, and the table of what each statement does."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...chip.table import GM_PADDING_BYTES
from ...errors import CompileError, LaunchError
from ...ir import ops
from ...ir.evaluate import Lookup, evaluate
from ...ir.expr import Expr, Scalar
from ...ir.faults import Fault
from ...ir.memory import GM, Access, Space, Span
from ...ir.statements import Map, Primitive, Reduce, Site, Statement
from ..checks.monitor import Monitor
from ..launch import Launch
from . import origins, unwritten
from .formulas import formula
from .layouts import Placement, layout_of
from .memory import Array, Memory
from .region import Region
from .storage import MAX_REMEMBERED, Storage

_FAR = 2**59  # as good as any address farther out, and safe in int64 arithmetic


@functools.singledispatch
def execute(statement: Any, core: Core, *regions: Region) -> Array:
    """Runs a statement whose scalars are plain numbers, and returns its result, if any, as a NumPy scalar.

    A primitive is given a checked `Region` for each of its `operands()`, and only has to `read` and `write` them.
    """
    raise CompileError(f"{statement.site.instruction or type(statement).__name__} is not supported by the simulator")


@functools.cache
def _handler(kind: Any) -> tuple[Any, bool, bool]:
    """Also whether it is a primitive's, and whether it tracks unwritten bits."""
    handler = execute.dispatch(kind)
    return handler, issubclass(kind, Primitive), getattr(handler, "tracks_unwritten", False)


@functools.lru_cache(maxsize=MAX_REMEMBERED)
def _laid_out(statement: Primitive) -> list[tuple[Access, Placement, bool]]:
    return [(access, layout_of(access, shape), written) for access, shape, written in statement.operands()]


class Core:
    """`scalar_blame` is nonzero while a scalar operand comes from unwritten bytes, `result_blame` when the last result
    did. Both number the instruction that first read those bytes. `scalar_origin` is a scalar operand's
    origin, and a negative `result_blame` the last result's."""

    def __init__(self, launch: Launch, index: int) -> None:
        self.launch, self.index = launch, index
        self.variables: dict[Expr, Array] = {}
        self.scalar_blame = self.scalar_origin = self.result_blame = 0
        self.origins = launch.checks.origins
        self.site = Site()
        self.touched: list[Region] = []
        self._storage = launch.spare.pop() if launch.spare else Storage(launch.shared)
        self._storage.wipe()
        self.monitor = Monitor(launch.checks, index, self._storage.surveys)

    def finish(self) -> None:
        self.monitor.finish()
        self.launch.spare.append(self._storage)

    def use_scalar(self, blame: int) -> None:
        """Says where the scalar operands of the next statements come from."""
        self.scalar_blame, self.scalar_origin = max(blame, 0), max(-blame, 0)

    def begin(self, site: Site) -> None:
        if self.index > self.launch.turns.limit:
            self.launch.turns.poll(self.index)
        self.site, self.touched, self.result_blame = site, [], 0
        self.monitor.issue(site)

    def run(self, statement: Any, recurs: bool = False, shifts: dict[Space, int] | None = None) -> Array:
        """If this very statement `recurs`, its operands are checked and placed only once. With `shifts`, they lie so
        many bytes further on in each memory, which only a `Copy` and a `Map` allow."""
        self.begin(statement.site)
        handler, is_primitive, tracks_unwritten = _handler(type(statement))  # type: ignore[arg-type]
        placed = self._storage.placed.get(statement) if recurs else None
        if not is_primitive:
            result = handler(statement, self)
        elif not placed and statement.shape and min(statement.shape) < 1:
            result = empty_result(statement, self)
        else:
            regions = placed or (self._moved(statement, shifts) if shifts else self._place(statement, recurs))
            self.touched += regions
            if tracks_unwritten:
                result = handler(statement, self, *regions)
            else:
                result = self._experiment(functools.partial(handler, statement, self, *regions), regions)
        if self.touched:
            self.monitor.accessed(statement, self.touched, self.touched == placed, bool(shifts))
        return result

    def _experiment(self, run: Callable[[], Array], regions: list[Region]) -> Array:
        found = [origins.of_scalar(self, region.origins()) for region in regions if not region.written]
        return unwritten.by_experiment(run, self, regions, max(found, default=0))

    def _place(self, statement: Primitive, recurs: bool) -> list[Region]:
        regions = [self.region(statement, number, *operand) for number, operand in enumerate(statement.operands())]
        placed = self._storage.placed
        if recurs and isinstance(statement, Map | Reduce) and statement.where is True and len(placed) < MAX_REMEMBERED:
            placed[statement] = regions
        return regions

    def _moved(self, statement: Primitive, shifts: dict[Space, int]) -> list[Region]:
        regions: list[Region] = []
        known = self._storage.moved
        for access, layout, written in _laid_out(statement):
            space, number = access.span.space, len(regions)
            shift = shifts.get(space, 0)
            if space is GM or not (region := known.get((statement, number, shift))):
                access = tuple.__new__(Access, (access.span.moved(shift), *access[1:]))
                region = self._region(statement, number, access, layout, written)
                if space is not GM and len(known) < MAX_REMEMBERED:
                    known[statement, number, shift] = region
            regions.append(region)
        return regions

    def memory(self, span: Span) -> Memory:
        return self.launch.arguments[span.argument] if span.space is GM else self._storage[span.space]

    def region(self, statement: Statement, check: int, access: Access, shape: tuple[int, ...], written: bool) -> Region:
        """An operand, once its bounds are checked."""
        return self._region(statement, check, access, layout_of(access, shape), written)

    def _region(self, statement: Statement, check: int, access: Access, layout: Placement, written: bool) -> Region:
        span, shape = access.span, layout.shape
        begin = span.address
        end = begin + layout.extent
        if not (layout.is_regular and span.lower <= begin and end <= span.upper):
            begin = min(max(begin, -_FAR), _FAR)
            end = begin + (access.nbytes(shape[0]) if len(shape) == 1 and not access.group else layout.extent)
            if not getattr(statement, "filler", False):
                self.check_bounds(statement, check, span, begin, end, layout.is_regular)
        memory = self.memory(span)
        if written and memory.space is GM:
            if not memory.data.flags.writeable:
                raise LaunchError(f"'{memory.name}' is read-only, but the kernel writes to it: pass a writable array")
            self.launch.journal.save(memory, begin, end)
        return Region(memory, access, layout, written, begin, end)

    def check_bounds(
        self, statement: Statement, check: int, span: Span, begin: int, end: int, regular: bool = True
    ) -> None:
        if regular and span.lower <= begin and end <= span.upper + (GM_PADDING_BYTES if span.space is GM else 0):
            return
        reachable = span.space is GM or (regular and begin >= 0 and end <= span.space.nbytes)
        self.fault(
            Fault(statement, check, (begin, end, span.lower, span.upper, span.argument)),
            goes_on=reachable and not self.launch.options.strict,
        )

    def fault(self, fault: Fault, goes_on: bool = False) -> None:
        launch = self.launch
        if not goes_on:
            raise fault.error(launch.name, launch.names, self.index)
        line = fault.statement.site.frames[-1:]
        if line not in launch.warnings:
            launch.warnings[line] = fault.warning(launch.name, launch.names, self.index)

    def evaluate(self, value: Scalar, known: dict[Expr, Array] | None = None, lookup: Lookup | None = None) -> Array:
        """The NumPy value of a number or an expression. `known` gives its lanes, and gains every node."""
        prepared, known = formula(ops.lift(value)), {} if known is None else known
        for node in prepared.leaves if self.variables else ():
            if node.op == "var":  # one that is only set on another path may be copied along, but never matters
                known[node] = self.variables.get(node, node.dtype.dtype.type(0))
            elif node.op == "word":
                word = self.launch.words[evaluate(node.args[0], known)]
                known[node] = np.int64(0 if isinstance(word, np.ndarray) else word)
        return prepared.evaluate(known, lookup)

    def peek(self, access: Access, count: int | None) -> Array:
        """The elements that a debugger shows. Nothing is checked or recorded."""
        span = access.span
        room = max(0, 8 * (span.upper - span.address) // access.dtype.bits) if span.address >= span.lower else 0
        count = room if count is None else max(0, min(count, room))
        if not count:
            return np.empty(0, access.dtype.dtype)
        return Region(
            self.memory(span),
            access,
            layout_of(access, (count,)),
            False,
            span.address,
            span.address + access.nbytes(count),
        ).read()


@functools.singledispatch
def empty_result(statement: Any, core: Core) -> Array:
    """The result of a primitive whose shape is empty."""
    return 0
