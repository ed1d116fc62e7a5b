"""Evaluates a primitive's expressions over its lanes."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from ...ir import ops
from ...ir.expr import Expr, Scalar
from ...ir.faults import TABLE_ALIGNMENT, TABLE_BOUNDS, Fault
from ...ir.memory import Access
from ...ir.statements import Primitive
from . import origins, unwritten
from .core import Core
from .formulas import formula
from .layouts import Placement
from .memory import Array
from .region import Key, Region, Scattered, spread


def in_order(shape: tuple[int, ...], lanes: int) -> Iterator[Key]:
    """Each row, `lanes` at a time."""
    for row in np.ndindex(*shape[:-1]):
        for start in range(0, shape[-1], lanes):
            yield (*row, slice(start, start + lanes))


def disturbs(dst: Region, sources: Sequence[Region], lanes: int) -> bool:
    """Whether it could matter that the lanes run so many at a time, and not all at once."""
    if dst.layout.revisits:
        return True
    for src in sources:
        if (
            dst.overlaps(src)
            and not dst.coincides(src)
            and _reads_back(dst.layout, src.layout, dst.begin - src.begin, lanes)
        ):
            return True
    return False


@functools.lru_cache(maxsize=1024)
def _reads_back(dst: Placement, src: Placement, distance: int, lanes: int) -> bool:
    """Whether a step may read what an earlier one wrote: no step's bytes may start below the end of those."""
    firsts = np.arange(0, dst.shape[-1], lanes)
    ends = np.maximum.reduceat(dst.bit_offsets() >> 3, firsts, -1).ravel() + distance + dst.storage.itemsize
    starts = np.minimum.reduceat(src.bit_offsets() >> 3, firsts, -1).ravel()
    return bool((starts[1:] < np.maximum.accumulate(ends)[:-1]).any())


def scattered(core: Core, statement: Primitive, number: int, table: Access, offsets: Array, where: Array) -> Region:
    """The elements of table `number` at byte offsets. The first selected lane with a bad offset faults."""
    span, size = table.span, table.dtype.itemsize
    offsets = np.asarray(offsets, np.int64)
    region = Scattered(core.memory(span), table, offsets, where)
    chosen = offsets if where is None else offsets[where]
    if region.begin < span.lower or region.end > span.upper or np.bitwise_or.reduce(chosen, None) % size:
        begins = span.address + chosen.ravel()
        for begin in begins[(begins < span.lower) | (begins + size > span.upper)].tolist():
            core.check_bounds(statement, TABLE_BOUNDS + number, span, begin, begin + size)
        for begin in begins[(begins - span.address) % size != 0][:1].tolist():
            core.fault(Fault(statement, TABLE_ALIGNMENT + number, (begin, begin + size, span.lower, span.upper, 0)))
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
        self._traced: dict[Expr, Array] = {}
        self.shape = statement.shape if key is ... else (len(range(statement.shape[-1])[key[-1]]),)
        self.where: Array = None
        if where is not True:
            self.where = np.broadcast_to(self.value(where), self.shape)

    def value(self, expr: Scalar) -> Array:
        for node in formula(ops.lift(expr)).leaves:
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
        if region.memory.origins is not None and (numbers := region.origins(key)) is not None:
            self._traced[node] = numbers
        values = region.look(key)
        return values if values.dtype == node.dtype.dtype else values.view(node.dtype.dtype)

    def _lookup(self, node: Expr, offsets: Array) -> Array:
        offsets = offsets if np.shape(offsets) == self.shape else np.broadcast_to(offsets, self.shape)
        return self._read(
            node, scattered(self._core, self._statement, node.attr, self._tables[node.attr], offsets, self.where), ...
        )

    def unwritten(self, expr: Scalar) -> tuple[Array, int]:
        """Each lane's unwritten bits in a value just computed, or None, and who is to blame for them."""
        if self._core.scalar_blame:
            return spread(True, ops.dtype_of(expr).itemsize), self._core.scalar_blame
        if not self._masks:
            return None, 0
        mask = unwritten.through(formula(ops.lift(expr)).nodes, self._values, self._masks)
        return mask, 0 if mask is None else unwritten.blame(self._core, self._suspects)

    def carried_origins(self, expr: Scalar) -> Array:
        """The origin that each lane of a value just computed has from its operands, or None."""
        if not (self._traced or self._core.scalar_origin):
            return None
        return origins.carried(self._core, formula(ops.lift(expr)), self._values, self._traced, self._sources)

    def origins(self, expr: Scalar, unwritten: Array) -> Array:
        """Those, and the ones that start here."""
        carried = self.carried_origins(expr)
        return origins.started(self._core, formula(ops.lift(expr)), self._values, self._sources, carried, unwritten)
