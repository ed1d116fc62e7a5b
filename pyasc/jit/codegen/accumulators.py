"""The running state of a reduction in a vector loop."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence

from ...chip.table import REPEAT_BYTES
from ...ir import ops
from ...ir.dtypes import DType, float32, int32
from ...ir.expr import Expr, Var, postorder
from ...ir.statements import REDUCTIONS
from ..llvm.builder import F32, I32, Value, mangle, split, vector
from . import instructions
from .context import Context
from .cursors import Lanes
from .legalize import legalize

_INFINITY = 0x7F800000


class Accumulator(ABC):
    """`step` is the number of lanes that `add` takes at once, if that matters."""

    step = 0

    def __init__(self, context: Context, op: str, dtype: DType, width: int) -> None:
        self.context, self.fn, self.op, self.dtype, self.width = context, context.fn, op, dtype, width
        self.identity = ops.const(REDUCTIONS[op].identity(dtype), dtype)

    def lane_value(self, value: Expr, selected: Expr | bool) -> Expr:
        """What the loop computes for each lane."""
        return ops.lift(ops.select(selected, value, self.identity))

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def add(self, vectors: Sequence[Value]) -> None: ...

    def begin_tail(self) -> None:  # noqa: B027
        """Called before the partial vectors at a row's end, which go to `add_partial`."""

    def add_partial(self, lanes: Lanes, value: Value) -> None:
        self.add([self._masked(lanes, value)])

    def end_tail(self) -> None:  # noqa: B027
        """Called after them."""

    @abstractmethod
    def result(self) -> Value: ...

    def _masked(self, lanes: Lanes, value: Value) -> Value:
        assert lanes.mask is not None
        return self.fn.select(lanes.mask, value, instructions.constant(self.fn, self.identity, self.width))

    def combine(self, a: Value, b: Value) -> Value:
        leaves = [ops.operand(index, self.dtype) for index in range(2)]
        (root,) = legalize([REDUCTIONS[self.op].combine(*leaves)], self.context.unit.target, lanes=True)
        values = dict(zip(leaves, (a, b), strict=True))
        for expr in postorder([root], values):
            values[expr] = (
                instructions.constant(self.fn, expr, split(a.type)[1])
                if expr.op == "const"
                else instructions.lower(self.fn, expr, [values[arg] for arg in expr.args])
            )
        return values[root]

    def _tree(self, vectors: Sequence[Value]) -> Value:
        return self.fn.extract(self.trees(vectors, 1), 0)

    def trees(self, vectors: Sequence[Value], count: int) -> Value:
        """Combines adjacent lanes until `count` are left. Each vector keeps a list of which nodes it holds,
        so that shuffles can stay within 128-bit halves, where they are cheap."""
        level = [
            (value, list(range(place * self.width, (place + 1) * self.width))) for place, value in enumerate(vectors)
        ]
        while len(level) * len(level[0][1]) > count:
            level = [self._halve(level[place : place + 2]) for place in range(0, len(level), 2)]
        value, nodes = level[0]
        return self.fn.shuffle(value, None, [nodes.index(node) for node in range(count)])

    def _halve(self, pair: Sequence[tuple[Value, list[int]]]) -> tuple[Value, list[int]]:
        nodes, width = [node for _, held in pair for node in held], len(pair[0][1])
        lefts = sorted(
            (place for place, node in enumerate(nodes) if node % 2 == 0),
            key=lambda place: (place % width * self.dtype.bits // 128, place),
        )
        rights = [nodes.index(nodes[place] + 1) for place in lefts]
        a, b = pair[0][0], pair[1][0] if len(pair) > 1 else None
        return (
            self.combine(self.fn.shuffle(a, b, lefts), self.fn.shuffle(a, b, rights)),
            [nodes[place] // 2 for place in lefts],
        )


class Ordered(Accumulator):
    """The device's order: a tree within each repeat, then the repeats one after another."""

    def __init__(self, context: Context, op: str, dtype: DType, width: int, longest_row: int) -> None:
        super().__init__(context, op, dtype, width)
        self.step = min(REPEAT_BYTES // dtype.itemsize, max(width, 1 << max(0, longest_row - 1).bit_length()))
        self._last_repeat = self.fn.alloca(instructions.type_of(dtype, self.step), align=64)

    def start(self) -> None:
        self._total = self.fn.variable(instructions.constant(self.fn, self.identity))

    def add(self, vectors: Sequence[Value]) -> None:
        count = self.step // self.width
        for first in range(0, len(vectors), count):
            self._total.set(self.combine(self._total.get(), self._tree(vectors[first : first + count])))

    def begin_tail(self) -> None:
        self.fn.store(instructions.constant(self.fn, self.identity, self.step), self._last_repeat)

    def add_partial(self, lanes: Lanes, value: Value) -> None:
        self.fn.store(
            self._masked(lanes, value), self._last_repeat + (lanes.first & self.step - 1) * self.dtype.itemsize
        )

    def end_tail(self) -> None:
        type_ = instructions.type_of(self.dtype, self.width)
        self.add(
            [
                self.fn.load(type_, self._last_repeat + lane * self.dtype.itemsize)
                for lane in range(0, self.step, self.width)
            ]
        )

    def result(self) -> Value:
        return self._total.get()


class LaneWise(Ordered):
    """The order for float32: the repeats in turn in each lane, then a tree. It costs one addition a vector."""

    def start(self) -> None:
        identity = instructions.constant(self.fn, self.identity, self.width)
        self._totals = [self.fn.variable(identity) for _ in range(self.step // self.width)]

    def add(self, vectors: Sequence[Value]) -> None:
        for total, value in zip(itertools.cycle(self._totals), vectors):
            total.set(self.combine(total.get(), value))

    def result(self) -> Value:
        return self._tree([total.get() for total in self._totals])


class Unordered(Accumulator):
    def start(self) -> None:
        self._best = self.fn.variable(instructions.constant(self.fn, self.identity, self.width))

    def add(self, vectors: Sequence[Value]) -> None:
        for value in vectors:
            self._best.set(self.combine(self._best.get(), value))

    def result(self) -> Value:
        return self._tree([self._best.get()])


class FloatExtreme(Accumulator):
    """Three integer extremes of the bits give the maximum or minimum, with NaN and signed zeros, in three quick
    instructions per vector."""

    _KINDS = ("smax", "smin", "umax")

    def __init__(self, context: Context, op: str, dtype: DType, width: int) -> None:
        super().__init__(context, op, dtype, width)
        self.identity = self._bits(self.identity)

    def _bits(self, value: Expr) -> Expr:
        return ops.lift(ops.bitcast(ops.cast(value, float32), int32))

    def lane_value(self, value: Expr, selected: Expr | bool) -> Expr:
        return super().lane_value(self._bits(value), selected)

    def start(self) -> None:
        self._extremes = [self.fn.variable(self.identity.attr, vector(I32, self.width)) for _ in self._KINDS]

    def add(self, vectors: Sequence[Value]) -> None:
        for kind, extreme in zip(self._KINDS, self._extremes, strict=True):
            best, *others = [*vectors, extreme.get()]
            for other in others:
                best = self.fn.intrinsic(kind, best, other)
            extreme.set(best)

    def result(self) -> Value:
        fn = self.fn
        greatest, least, most_negative = (
            fn.call(I32, f"llvm.vector.reduce.{kind}.{mangle(extreme.type)}", extreme.get())
            for kind, extreme in zip(self._KINDS, self._extremes, strict=True)
        )
        best = (
            fn.select(greatest >= 0, greatest, least)
            if self.op == "max"
            else fn.select(most_negative < 0, most_negative, least)
        )
        has_nan = (greatest > _INFINITY) | fn.binary("icmp ugt", most_negative, _INFINITY | 1 << 31)
        wide = Var("extreme", float32)
        self.context.define(wide, fn.cast("bitcast", fn.select(has_nan, 0x7FC00000, best), F32))
        return self.context.scalar(ops.cast(wide, self.dtype))


def accumulator(context: Context, op: str, dtype: DType, width: int, longest_row: int) -> Accumulator:
    if REDUCTIONS[op].ordered:
        return (LaneWise if dtype is float32 else Ordered)(context, op, dtype, width, longest_row)
    is_small_float = dtype.kind == "f" and dtype.bits <= 32 and op in ("max", "min")
    return (FloatExtreme if is_small_float else Unordered)(context, op, dtype, width)
