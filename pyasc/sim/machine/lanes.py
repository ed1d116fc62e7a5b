"""Evaluates a primitive's expressions over its lanes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ...ir import ops
from ...ir.expr import Expr, Scalar
from ...ir.faults import TABLE_ALIGNMENT, TABLE_BOUNDS, Fault
from ...ir.memory import Access
from ...ir.statements import Primitive
from . import unwritten
from .core import Core, nodes_of
from .memory import Array
from .region import Key, Region, Scattered, spread


def in_order(shape: tuple[int, ...], lanes: int) -> Iterator[Key]:
    """Each row, `lanes` at a time."""
    for row in np.ndindex(*shape[:-1]):
        for start in range(0, shape[-1], lanes):
            yield (*row, slice(start, start + lanes))


def disturbs(dst: Region, sources: Sequence[Region]) -> bool:
    """Whether the order in which lanes run could matter."""
    return dst.revisits() or any(dst.overlaps(source) and not dst.coincides(source) for source in sources)


def scattered(
    core: Core, statement: Primitive, number: int, table: Access, offsets: Array, where: Array, written: bool = False
) -> Region:
    """The elements of table `number` at byte offsets. The first selected lane with a bad offset faults."""
    span, size = table.span, table.dtype.itemsize
    offsets = np.asarray(offsets, np.int64)
    begins = span.address + (offsets if where is None else offsets[where]).ravel()
    for begin in begins[(begins < span.lower) | (begins + size > span.upper)].tolist():
        core.check_bounds(statement, TABLE_BOUNDS + number, span, begin, begin + size)
    for begin in begins[(begins - span.address) % size != 0][:1].tolist():
        core.fault(Fault(statement, TABLE_ALIGNMENT + number, (begin, begin + size, span.lower, span.upper, 0)))
    region = Scattered(core.memory(span), table, offsets, written, where)
    core.touched.append(region)
    return region


class Lanes:
    """The lanes that `key` picks from a primitive's shape. `where` flags the selected ones, or is None for all."""

    def __init__(
        self,
        core: Core,
        statement: Primitive,
        sources: Sequence[Region],
        where: Scalar,
        key: Key = ...,
        tables: Sequence[Access] = (),
    ) -> None:
        self._core, self._statement, self._sources, self._key, self._tables = core, statement, sources, key, tables
        self._values: dict[Expr, Array] = {}
        self._masks: dict[Expr, Array] = {}
        self._suspects: list[Region] = []
        self.shape = statement.shape if key is ... else np.broadcast_to(0, statement.shape)[key].shape
        self.where: Array = None
        self._where = None if where is True else ops.lift(where)
        if self._where is not None:
            self.where = np.broadcast_to(self.value(self._where), self.shape)

    def value(self, expr: Scalar) -> Array:
        for node in nodes_of(ops.lift(expr)):
            if node.op == "operand" and node not in self._values:
                self._values[node] = self._read(node, self._sources[node.attr], self._key)
            elif node.op == "position":
                shape = self._statement.shape
                along = np.arange(shape[node.attr], dtype=np.int32).reshape(-1, *[1] * (-1 - node.attr))
                self._values[node] = np.broadcast_to(along, shape)[self._key]
        return self._core.evaluate(expr, self._values, self._lookup)

    def _read(self, node: Expr, region: Region, key: Key) -> Array:
        if region.has_unwritten():
            self._masks[node] = region.unwritten(key)
            self._suspects.append(region)
        values = region.read(key)
        return values if values.dtype == node.dtype.dtype else values.view(node.dtype.dtype)

    def _lookup(self, node: Expr, offsets: Array) -> Array:
        offsets = np.broadcast_to(offsets, self.shape)
        return self._read(
            node, scattered(self._core, self._statement, node.attr, self._tables[node.attr], offsets, self.where), ...
        )

    def unwritten(self, expr: Scalar) -> tuple[Array, int]:
        """Each lane's unwritten bits in a value just computed, or None, and who is to blame for them."""
        expr = ops.lift(expr)
        if self._core.scalar_blame:
            return spread(True, expr.dtype.itemsize), self._core.scalar_blame
        if not self._masks:
            return None, 0
        mask = unwritten.through(nodes_of(expr), self._values, self._masks)
        return mask, 0 if mask is None else unwritten.blame(self._core, self._suspects)
