"""The run-time table of copies into UB that were put off. Its entries are disjoint."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ...ir.memory import UB
from ..llvm.builder import I1, I64, PTR, Operand, Value
from .context import Context

_CAPACITY = 16
_START, _END, _SOURCE, _ENTRY_BYTES = 0, 8, 16, 24  # the table is a count, and then the entries


@contextmanager
def _entries(context: Context, table: Value) -> Iterator[tuple[Value, Value, Value]]:
    """Each entry with its start and end, last first, so that the last may take the place of one that is removed."""
    fn = context.fn
    count = fn.load(I64, table)
    with fn.range(0, count) as index:
        entry = table + (8 + (count - 1 - index) * _ENTRY_BYTES)
        yield entry, fn.load(I64, entry + _START), fn.load(I64, entry + _END)


def _write_settle(context: Context) -> None:
    fn = context.fn
    table, low, high, overwritten = fn.arguments[1:]
    with _entries(context, table) as (entry, start, end), fn.if_((start < high) & (low < end)):
        with fn.if_(~(overwritten & (low <= start) & (end <= high))):
            fn.move(
                context.memory + context.unit.layout.offsets[UB] + start, fn.load(PTR, entry + _SOURCE), end - start
            )
        remaining = fn.load(I64, table) - 1
        fn.store(remaining, table)
        fn.move(entry, table + (8 + remaining * _ENTRY_BYTES), _ENTRY_BYTES)


class PendingCopies:
    """Addresses are bytes of UB."""

    def __init__(self, context: Context) -> None:
        self._context, self._fn = context, context.fn
        self._table = self._fn.alloca(f"[{8 + _CAPACITY * _ENTRY_BYTES} x i8]", align=8)

    def clear(self) -> None:
        self._fn.store(0, self._table)

    def settle(self, start: Operand, end: Operand, overwritten: bool = False) -> None:
        """Makes the copies that touch the range, except those that are about to be wholly `overwritten`."""
        function = self._context.unit.shared("settle", "settle", [PTR, I64, I64, I1], _write_settle)
        with self._fn.if_(self._fn.load(I64, self._table).ne(0)):
            self._fn.call(
                function.result, function, self._context.core, self._table, start, end, self._fn.value(overwritten, I1)
            )

    def defer(self, start: Value, end: Value, source: Value, destination: Value) -> None:
        fn = self._fn
        self.settle(start, end, overwritten=True)
        count = fn.load(I64, self._table)
        with fn.if_else(count < _CAPACITY, likely=True) as otherwise:
            entry = self._table + (8 + count * _ENTRY_BYTES)
            for offset, value in ((_START, start), (_END, end), (_SOURCE, source)):
                fn.store(value, entry + offset)
            fn.store(count + 1, self._table)
            otherwise()
            fn.move(destination, source, end - start)

    def locate(self, low: Value, high: Value, in_ub: Value) -> Value:
        """Where the bytes of a range can be read."""
        fn = self._fn
        pointer, found = fn.variable(in_ub), fn.label()
        with _entries(self._context, self._table) as (entry, start, end), fn.if_((start <= low) & (high <= end)):
            pointer.set(fn.load(PTR, entry + _SOURCE) + (low - start))
            fn.jump(found)
        self.settle(low, high)
        fn.place(found)
        return pointer.get()
