"""The counters of a timed kernel. Each call adds up its own, and hands them in as it returns."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..abi import TIMES
from ..llvm.builder import I32, I64, Function, Value


class Timers:
    def __init__(self, fn: Function, counters: Value) -> None:
        self._fn, self._counters = fn, counters

    def start(self, slots: int) -> Value:
        self._fn.module.define(TIMES, f"global [{2 * slots} x i64] zeroinitializer")
        self._fn.fill(self._counters, 0, 16 * slots)
        return self._now()

    def _now(self) -> Value:
        fn, now = self._fn, self._fn.alloca("[2 x i64]")
        fn.call(I32, "clock_gettime", fn.value(time.CLOCK_MONOTONIC, I32), now)
        return fn.load(I64, now) * 10**9 + fn.load(I64, now + 8)

    def _add(self, slot: int, start: Value) -> None:
        for offset, amount in ((16 * slot, self._now() - start), (16 * slot + 8, 1)):
            self._fn.store(self._fn.load(I64, self._counters + offset) + amount, self._counters + offset)

    @contextmanager
    def timing(self, slot: int) -> Iterator[None]:
        start = self._now()
        yield
        self._add(slot, start)

    def hand_in(self, entered: Value, slots: int) -> None:
        fn = self._fn
        self._add(0, entered)
        with fn.range(0, 16 * slots, 8) as offset:
            fn.op(I64, f"atomicrmw add {fn.symbol(TIMES) + offset}, {fn.load(I64, self._counters + offset)} monotonic")
