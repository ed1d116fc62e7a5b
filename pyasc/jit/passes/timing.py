"""Puts a clock around each nest and each staged instruction, and words what `kernel.hotspots` says."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir.nests import Nest, Timed
from ...ir.statements import Body, Loop, Primitive, Statement, Wait, altered, rewrite, walk
from .explanation import call_chain, instructions, quoted

_LEAST_SHARE = 0.001


class Clocks:
    """Slot 0 times whole blocks, and slot 1 nothing: it shows what a clock itself takes."""

    def __init__(self) -> None:
        self._titles: dict[tuple[str, ...], int] = {("",): 0, ("", ""): 1}

    @property
    def slots(self) -> int:
        return len(self._titles)

    def around_all(self, body: Body) -> Body:
        return [*[Timed(1, []) for _ in range(4)], *self._around_each(body)]

    def _timed(self, body: Body, *title: str) -> Statement:
        return Timed(self._titles.setdefault(title, len(self._titles)), body)

    def _around_each(self, body: Body) -> Body:
        return list(map(self._around, body))

    def _around(self, statement: Statement) -> Statement:
        if isinstance(statement, Nest):
            members = list(map(quoted, instructions(statement.staged)))
            body = self._timed(statement.body, "fused loop", *members)
            return altered(
                statement, body=[body], staged=[self._timed(statement.staged, "staged, as its guard failed", *members)]
            )
        if isinstance(statement, Primitive):
            return self._timed([statement], "staged", quoted(statement))
        if isinstance(statement, Loop) and not any(
            isinstance(inner, Primitive | Wait) for inner in walk(statement.body)
        ):
            return self._timed([statement], "scalar loop", call_chain(statement))
        return rewrite(statement, self._around_each)

    def text(self, name: str, counters: Sequence[int]) -> str:
        times, runs = counters[::2], counters[1::2]
        cost = times[1] / max(1, runs[1])
        rows = [(max(0.0, times[slot] - cost * runs[slot]), runs[slot], title) for title, slot in self._titles.items()]
        total = max(times[0] - 2 * cost * sum(runs[1:]), sum(time for time, *_ in rows[2:]), 1.0)
        rest = total - sum(time for time, *_ in rows[2:]), 0, ("scalar code", "addresses, checks, guards and all else")
        lines = [f"kernel {name}: {total / 1e3:,.1f} us of CPU time", "", "share         us     runs"]
        for time, count, (kind, first, *others) in sorted([*rows[2:], rest], key=lambda row: -row[0]):
            if count or time > _LEAST_SHARE * total:
                lines.append(
                    f"{time / total:5.1%} {time / 1e3:10,.1f} {f'{count:,}' * bool(count):>8}  {kind}: {first}"
                )
                lines += [" " * (28 + len(kind)) + other for other in others]
        return "\n".join(lines) + "\n"
