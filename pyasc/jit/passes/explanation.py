"""What `kernel.explain` says: by source line, what was fused and why the rest was not."""

from __future__ import annotations

import linecache
import os
from collections.abc import Sequence
from typing import NamedTuple

from ...ir.expr import Expr
from ...ir.memory import GM, Access
from ...ir.program import Program
from ...ir.statements import Fused, Statement


class _Entry(NamedTuple):
    loop: Fused | None
    members: Sequence[Statement]
    kept: Sequence[Statement]
    reason: str
    blocker: Statement | None


def _place(statement: Statement) -> str:
    frame = statement.site.frames[-1] if statement.site.frames else None
    return f"{os.path.basename(frame.file)}:{frame.line}" if frame else "the end of an iteration or branch"


def _quoted(statement: Statement) -> str:
    code = [linecache.getline(frame.file, frame.line).strip() for frame in statement.site.frames[-1:]]
    return f"{_place(statement)}  {''.join(code) or statement.site.instruction}"


def _arrays(accesses: Sequence[Access], program: Program) -> str:
    names = [
        "local memory"
        if access.span.space is not GM
        else "GM"
        if isinstance(access.span.argument, Expr)
        else f"GM {program.names[access.span.argument]}"
        for access in accesses
    ]
    return ", ".join(dict.fromkeys(names)) or "nothing"


class Report:
    def __init__(self) -> None:
        self._entries: list[_Entry] = []

    def fused(
        self,
        loop: Fused,
        members: Sequence[Statement],
        kept: Sequence[Statement],
        reason: str,
        blocker: Statement | None,
    ) -> None:
        self._entries.append(_Entry(loop, members, kept, reason, blocker))

    def alone(self, statement: Statement, reason: str, blocker: Statement | None = None) -> None:
        self._entries.append(_Entry(None, [statement], (), reason, blocker))

    def text(self, program: Program) -> str:
        loops = [entry for entry in self._entries if entry.loop]
        lines = [
            f"kernel {program.name}: {len(loops)} fused loop{'s' * (len(loops) != 1)}, "
            f"{len(self._entries) - len(loops)} not fused"
        ]
        for loop, members, kept, reason, blocker in self._entries:
            why = f"{_place(blocker)} cannot join, because {reason}" if blocker else reason
            if loop is None:
                lines += ["", f"not fused: {_quoted(members[0])}", f"    {why}"]
                continue
            stores = [access for access, _ in loop.stores]
            lines += [
                "",
                f"fused into one loop, which reads {_arrays(loop.loads, program)} and writes "
                f"{_arrays(stores, program)}:",
            ]
            lines += [
                f"    {_quoted(member)}" + "  (stored, because it is read later)" * (member in kept)
                for member in members
            ]
            lines += [f"  it ends here: {why}"] * bool(blocker)
        if loops:
            lines += [
                "",
                "A tile whose stored results differ in count, whose arguments overlap in part, or that reaches an "
                "argument's padding runs the same instructions one by one.",
            ]
        return "\n".join(lines) + "\n"
