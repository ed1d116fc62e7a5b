"""One core of the machine: its memories, the checks of every access, and the table of what each statement does."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ...chip.table import GM_PADDING_BYTES
from ...errors import CompileError, LaunchError
from ...ir import ops
from ...ir.evaluate import Lookup, evaluate
from ...ir.expr import Expr, Scalar, postorder
from ...ir.faults import Fault
from ...ir.memory import GM, SHARED, Access, Space, Span
from ...ir.statements import Primitive, Site, Statement
from ..checks.monitor import Monitor
from ..launch import Launch
from . import unwritten
from .memory import Array, Memory, private
from .region import Region

_FAR = 2**59  # as good as any address farther out, and safe in int64 arithmetic


@functools.singledispatch
def execute(statement: Any, core: Core, *regions: Region) -> Array:
    """Runs a statement whose scalars are plain numbers, and returns its result, if any, as a NumPy scalar.

    A primitive is given a checked `Region` for each of its `operands()`, and only has to `read` and `write` them.
    """
    raise CompileError(f"{statement.site.instruction or type(statement).__name__} is not supported by the simulator")


@functools.lru_cache(maxsize=1024)
def nodes_of(expr: Expr) -> tuple[Expr, ...]:
    return tuple(postorder([expr]))


class Core:
    """`scalar_blame` is nonzero while a scalar operand comes from unwritten bytes, `result_blame` when the last result
    did. Both number the instruction that first read those bytes."""

    def __init__(self, launch: Launch, index: int) -> None:
        self.launch, self.index = launch, index
        self.variables: dict[Expr, Array] = {}
        self.scalar_blame = self.result_blame = 0
        self.site = Site()
        self.touched: list[Region] = []
        self.monitor = Monitor(launch.checks, index)
        self._memories: dict[Space, Memory] = {SHARED: launch.shared}

    def begin(self, site: Site) -> None:
        self.launch.turns.poll(self.index)
        self.site, self.touched, self.result_blame = site, [], 0
        self.monitor.issue(site)

    def run(self, statement: Statement) -> Array:
        self.begin(statement.site)
        result = self._primitive(statement) if isinstance(statement, Primitive) else execute(statement, self)
        if self.touched:
            self.monitor.accessed(statement, self.touched)
        return result

    def _primitive(self, statement: Primitive) -> Array:
        if any(length < 1 for length in statement.shape):
            return empty_result(statement, self)
        regions = [self.region(statement, number, *operand) for number, operand in enumerate(statement.operands())]
        self.touched += regions
        handler = execute.dispatch(type(statement))
        if getattr(handler, "tracks_unwritten", False):
            return handler(statement, self, *regions)
        return unwritten.by_experiment(lambda: handler(statement, self, *regions), self, regions)

    def memory(self, span: Span) -> Memory:
        if span.space is GM:
            return self.launch.arguments[span.argument]
        if span.space not in self._memories:
            self._memories[span.space] = private(span.space)
        return self._memories[span.space]

    def region(self, statement: Statement, check: int, access: Access, shape: tuple[int, ...], written: bool) -> Region:
        """An operand, once its bounds are checked."""
        begin = min(max(access.span.address, -_FAR), _FAR)
        if len(shape) == 1 and not access.group:
            end, regular = begin + access.nbytes(shape[0]), shape[0] < 2**22 or access.is_regular(shape)
        else:
            end, regular = begin + access.extent(shape), access.is_regular(shape)
        if not getattr(statement, "filler", False):
            self.check_bounds(statement, check, access.span, begin, end, regular)
        memory = self.memory(access.span)
        if written and memory.space is GM:
            if not memory.data.flags.writeable:
                raise LaunchError(f"'{memory.name}' is read-only, but the kernel writes to it: pass a writable array")
            self.launch.journal.save(memory, begin, end)
        return Region(memory, access, shape, written, begin, end)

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
        expr, known = ops.lift(value), {} if known is None else known
        if self.variables:  # one that is only set on another path may be copied along, but its value never matters
            known.update(
                (node, self.variables.get(node, node.dtype.dtype.type(0)))
                for node in nodes_of(expr)
                if node.op == "var"
            )
            for node in (node for node in nodes_of(expr) if node.op == "word"):
                word = self.launch.words[evaluate(node.args[0], known)]
                known[node] = np.int64(0 if isinstance(word, np.ndarray) else word)
        return evaluate(expr, known, lookup)

    def peek(self, access: Access, count: int | None) -> Array:
        """The elements that a debugger shows. Nothing is checked or recorded."""
        span = access.span
        room = max(0, 8 * (span.upper - span.address) // access.dtype.bits) if span.address >= span.lower else 0
        count = room if count is None else max(0, min(count, room))
        if not count:
            return np.empty(0, access.dtype.dtype)
        return Region(
            self.memory(span), access, (count,), False, span.address, span.address + access.nbytes(count)
        ).read()


@functools.singledispatch
def empty_result(statement: Any, core: Core) -> Array:
    """The result of a primitive whose shape is empty."""
    return 0
