"""What `kernel.explain` says: each instruction by its call chain, what was fused, and why the rest was not."""

from __future__ import annotations

import linecache
import os
from collections.abc import Iterable, Sequence

from ...ir.expr import Expr
from ...ir.memory import GM, UB
from ...ir.nests import Nest, Stage
from ...ir.printer import format_scalar
from ...ir.program import Program
from ...ir.statements import Loop, Primitive, Statement, walk
from .analysis.regions import touched_by


def call_chain(statement: Statement) -> str:
    """From the kernel's own line to the innermost helper's. A file is named where it changes."""
    places, last = [], None
    for frame in statement.site.frames:
        places.append(f"{os.path.basename(frame.file)}:{frame.line}" if frame.file != last else str(frame.line))
        last = frame.file
    return " > ".join(places) or "the kernel"


def quoted(statement: Statement) -> str:
    code = [linecache.getline(frame.file, frame.line).strip() for frame in statement.site.frames[-1:]]
    name = statement.site.instruction
    text = "".join(code) or name
    return f"{call_chain(statement)}  {text}" + f"  ({name})" * bool(name and name not in text)


def instructions(statements: Iterable[Statement]) -> list[Statement]:
    """One statement for each call that works on tensors."""
    found = {id(inner.site): inner for inner in walk(list(statements)) if isinstance(inner, Primitive)}
    return list(found.values())


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


class Report:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._entries: list[tuple[Statement, str | None, Sequence[Statement]]] = []

    @staticmethod
    def about(statement: Statement, reason: str) -> str:
        return f"{statement.site.instruction or 'the statement'} at {call_chain(statement)}: {reason}"

    def nest(self, nest: Statement, reason: str | None, stored: Sequence[Statement]) -> None:
        self._entries.append((nest, reason, stored))

    def staged(self, statement: Statement, reason: str | None, is_fusible: bool) -> None:
        last = self._entries[-1][0] if self._entries else None
        if isinstance(statement, Primitive) and not (isinstance(last, Primitive) and last.site is statement.site):
            alone = "no instruction next to it can share a loop with it"
            self._entries.append((statement, reason or alone, ()))
        elif statement.bodies and not is_fusible and instructions([statement]):
            self._entries.append((statement, reason, ()))

    def text(self) -> str:
        nests = sum(isinstance(statement, Nest) for statement, *_ in self._entries)
        alone = sum(isinstance(statement, Primitive) for statement, *_ in self._entries)
        lines = [f"kernel {self._program.name}: {_count(nests, 'fused loop')}, {alone} not fused"]
        for statement, reason, stored in self._entries:
            if isinstance(statement, Nest):
                lines += ["", *self._nest(statement, {id(other.site) for other in stored if _writes_ub(other)})]
                lines += [f"  it is not part of the loop before it, because {reason}"] * bool(reason)
            elif isinstance(statement, Primitive):
                lines += ["", f"not fused: {quoted(statement)}", f"    {reason}"]
            else:
                kind = "loop" if isinstance(statement, Loop) else "branch" if len(statement.bodies) > 1 else "block"
                if statement.site.frames:
                    lines += ["", f"the {kind} at {call_chain(statement)} runs as written: {reason}"]
        if nests:
            lines += [
                "",
                "A tile whose sizes do not line up, whose arguments overlap in part, or that reaches an argument's "
                "padding runs the same instructions one by one. `hotspots` shows whether that happens.",
            ]
        return "\n".join(lines) + "\n"

    def _nest(self, nest: Nest, stored: set[int]) -> list[str]:
        inside = list(walk(nest.body))
        reads, writes = (self._arrays(inside, written) for written in (False, True))
        main, edges = list(walk(nest.body[:1])), len(nest.body) - 1
        axes = [f"{format_scalar(loop.trips)} rows" for loop in main if isinstance(loop, Loop)]
        stages = [stage for stage in main if isinstance(stage, Stage)]
        lanes = " or ".join(dict.fromkeys(format_scalar(stage.shape[0]) for stage in stages)) or "1"
        return [
            f"fused into one loop, which reads {reads} and writes {writes}:",
            *[
                f"    {quoted(member)}" + "  (stored, because it is read later)" * (id(member.site) in stored)
                for member in instructions(nest.staged)
            ],
            f"  axes: {' x '.join([*axes, f'{lanes} lanes'])}, in {_count(len(stages), 'stage')}",
            *[f"  the rows at the edges, which only some of them reach, take {_count(edges, 'short loop')}"]
            * bool(edges),
        ]

    def _arrays(self, statements: Sequence[Statement], written: bool) -> str:
        spans = [o.access.span for statement in statements for o in touched_by(statement) if o.written is written]
        names = [
            "local memory"
            if span.space is not GM
            else "GM"
            if isinstance(span.argument, Expr)
            else f"GM {self._program.names[span.argument]}"
            for span in spans
            if span.space in (GM, UB)
        ]
        return ", ".join(dict.fromkeys(names)) or "nothing"


def _writes_ub(statement: Statement) -> bool:
    return any(written and access.span.space is UB for access, _, written in touched_by(statement))
