"""Reads a patch of a stored matrix as vectors of the words that a product multiplies."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ...ir import ops
from ...ir.dtypes import DType, bfloat16, int4
from ...ir.expr import postorder
from ..llvm.builder import I8, I32, Value, split, vector
from ..llvm.target import Target
from . import instructions
from .dots import Dot
from .legalize import legalize

Load = Callable[[str, list[Value]], list[Value]]  # takes a type, and pointers in rising order
_SQUARE = 4  # words: CPUs shuffle quickly only within 128 bits


def _load(type_: str, pointers: list[Value]) -> list[Value]:
    return [pointer.fn.load(type_, pointer) for pointer in pointers]


class Words(NamedTuple):
    """A or B as it is stored. A vector of A's words runs along K, and one of B's along N. Where the stored rows run the
    other way, a patch is *turned* in registers."""

    target: Target
    dot: Dot
    dtype: DType
    group: int
    is_b: bool
    turned: bool
    vectors: int = 1  # of a patch that is not turned
    along_k: bool = False  # whether B's vectors run along K too

    @property
    def rows_run_along_k(self) -> bool:
        return (self.is_b and not self.along_k) == self.turned

    @property
    def _widens_last(self) -> bool:
        """Pairs of bfloat16 take half the shuffles, and then come apart in one operation each."""
        return self.dtype is bfloat16 and self.turned and self.dot.terms == 1

    @property
    def patch(self) -> tuple[int, int]:
        """The stored rows and columns that `read` takes."""
        lanes = self.dot.lanes
        rows, columns = (lanes, _SQUARE << self._widens_last) if self.turned else (1, self.vectors * lanes)
        return (rows, columns * self.dot.terms) if self.rows_run_along_k else (rows * self.dot.terms, columns)

    def stored(self, line: Value, along: Value) -> tuple[Value, Value]:
        """The stored row and column, from a row of A or column of B and a place along K. It is its own inverse."""
        return (line, along) if self.rows_run_along_k else (along, line)

    def nbytes(self, count: int) -> int:
        return count * self.dtype.bits // 8

    def offset(self, column: Value, group_stride: Value) -> Value:
        """The bytes from a stored row's start to an element."""
        lane = column & self.group - 1 if self.group else column
        within = lane >> 1 if self.dtype is int4 else lane * self.dtype.itemsize
        return (column >> self.group.bit_length() - 1) * group_stride + within if self.group else within

    def read(self, rows: Sequence[Value], group_stride: Value, load: Load = _load) -> Iterator[Value]:
        """The vectors of a patch, given a pointer into each of its rows."""
        fn, dot, columns = group_stride.fn, self.dot, self.patch[1]
        piece = min(columns, self.group or columns)
        type_ = vector(I8, piece // 2) if self.dtype is int4 else instructions.type_of(self.dtype, piece)
        pieces = load(type_, [row + group_stride * index for row in rows for index in range(columns // piece)])
        lines = [
            _joined(line) for line in _split(list(map(_nibbles, pieces)) if self.dtype is int4 else pieces, len(rows))
        ]
        if not self.rows_run_along_k:
            order = [term * columns + column for column in range(columns) for term in range(dot.terms)]
            lines = [fn.shuffle(_joined(terms), None, order) for terms in _split(lines, len(rows) // dot.terms)]
        if not self.turned:
            size = dot.lanes * dot.terms
            for first in range(0, self.vectors * size, size):
                yield self._widened(fn.shuffle(lines[0], None, range(first, first + size)))
            return
        quarters = [_joined(lines[first::_SQUARE]) for first in range(_SQUARE)]
        if not self._widens_last:
            yield from _transposed([self._widened(quarter) for quarter in quarters])
            return
        for turned in _transposed([fn.cast("bitcast", quarter, dot.type) for quarter in quarters]):
            pairs = fn.cast("bitcast", turned, vector(I32, dot.lanes))
            yield fn.cast("bitcast", pairs << 16, dot.type)
            yield fn.cast("bitcast", pairs & -(2**16), dot.type)

    def _widened(self, elements: Value) -> Value:
        fn, lanes, stored = elements.fn, split(elements.type)[1], ops.operand(0, self.dtype)
        if self.dot.element is bfloat16:
            return fn.cast("bitcast", fn.shuffle(elements, None, [lane ^ 1 for lane in range(lanes)]), self.dot.type)
        if self.dtype.kind != "f":
            wide = fn.cast("sext", elements, instructions.type_of(self.dot.element, lanes))
            return fn.cast("bitcast", wide ^ self.dot.offset * self.is_b, self.dot.type)
        values = {stored: elements}
        (widened,) = legalize([ops.cast(stored, self.dot.element)], self.target, lanes=True)
        for expr in postorder([widened], values):
            values[expr] = (
                instructions.constant(fn, expr, lanes)
                if expr.op == "const"
                else instructions.lower(fn, expr, [values[arg] for arg in expr.args])
            )
        return values[widened]


def _split(values: list[Value], parts: int) -> list[list[Value]]:
    size = len(values) // parts
    return [values[start : start + size] for start in range(0, len(values), size)]


def _joined(values: list[Value]) -> Value:
    if len(values) == 1:
        return values[0]
    low, high = map(_joined, _split(values, 2))
    return low.fn.shuffle(low, high, range(2 * split(low.type)[1]))


def _nibbles(pairs: Value) -> Value:
    fn, count = pairs.fn, split(pairs.type)[1]
    return fn.shuffle(pairs, None, [lane // 2 for lane in range(2 * count)]) << fn.constants(I8, [4, 0] * count) >> 4


def _transposed(rows: list[Value]) -> list[Value]:
    """Transposes each square of the four vectors."""
    fn, lanes = rows[0].fn, split(rows[0].type)[1]

    def mixed(a: Value, b: Value, *picks: int) -> Value:
        return fn.shuffle(a, b, [start + pick for start in range(0, lanes, _SQUARE) for pick in picks])

    halves = [[mixed(a, b, at, at + 1, lanes + at, lanes + at + 1) for a, b in (rows[:2], rows[2:])] for at in (0, 2)]
    return [mixed(a, b, at, at + 2, lanes + at, lanes + at + 2) for a, b in halves for at in (0, 1)]
