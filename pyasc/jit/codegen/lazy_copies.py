"""The run-time table of the lazy copies that have not been made. Its entries are disjoint."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ...ir.memory import UB
from ..abi import Status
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


def _settle(context: Context, table: Value, low: Operand, high: Operand, overwritten: bool = False) -> None:
    fn, function = context.fn, context.unit.shared("settle", "settle", [PTR, I64, I64, I1], _write_settle)
    with fn.if_(fn.load(I64, table).ne(0)):
        fn.call(function.result, function, context.core, table, low, high, fn.value(overwritten, I1))


def _write_locate(context: Context) -> None:
    fn = context.fn
    table, low, high, displacement = fn.arguments[1:]
    with _entries(context, table) as (entry, start, end), fn.if_((start <= low) & (high <= end)):
        in_ub = fn.cast("ptrtoint", context.memory + context.unit.layout.offsets[UB] + start, I64)
        fn.store(fn.load(I64, entry + _SOURCE) - in_ub, displacement)
        fn.ret(Status.DONE)
    _settle(context, table, low, high)


class LazyCopies:
    """Addresses are bytes of UB."""

    def __init__(self, context: Context) -> None:
        self._context, self._fn = context, context.fn
        self._table = context.memory  # before the first space
        self._displacement = self._fn.alloca(I64)

    def clear(self) -> None:
        self._fn.store(0, self._table)

    def settle(self, start: Operand, end: Operand, overwritten: bool = False) -> None:
        """Makes the copies that touch the range, except those that are about to be wholly `overwritten`."""
        _settle(self._context, self._table, start, end, overwritten)

    def add(self, start: Value, end: Value, source: Value, destination: Value) -> None:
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

    def locate(self, low: Value, high: Value) -> Value:
        """The displacement at which the bytes of a range can be read."""
        fn, function = self._fn, self._context.unit.shared("locate", "locate", [PTR, I64, I64, PTR], _write_locate)
        fn.store(0, self._displacement)
        with fn.if_(fn.load(I64, self._table).ne(0)):
            fn.call(function.result, function, self._context.core, self._table, low, high, self._displacement)
        return fn.load(I64, self._displacement)
