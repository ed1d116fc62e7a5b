"""What the checks found, with one entry for each mistake, and the report."""

from __future__ import annotations

import linecache
import textwrap
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..errors import Frame

NOTES = frozenset(
    {"output-unwritten", "index-overflow", "ub-reserved", "float-overflow", "padding-used", "atomic-order"}
)


@dataclass
class Finding:
    """A hazard or a note. `frames` are the calls that led to its line, outermost first; `related` are those of the
    other line involved, if any. `block` is the first block where it happened, and `count` how often it did."""

    id: str
    message: str
    kernel: str
    block: int
    frames: tuple[Frame, ...]
    related: tuple[Frame, ...] = ()
    count: int = 1

    @property
    def file(self) -> str:
        """The file of the innermost line of the user's code."""
        return self.frames[-1].file if self.frames else ""

    @property
    def line(self) -> int:
        """The number of the innermost line of the user's code."""
        return self.frames[-1].line if self.frames else 0

    def to_dict(self) -> dict[str, Any]:
        """The finding as plain data, for JSON."""
        chains = {name: [frame._asdict() for frame in getattr(self, name)] for name in ("frames", "related")}
        return {**vars(self), "file": self.file, "line": self.line, **chains}

    def __str__(self) -> str:
        return _format(self, color=False)


class Findings:
    """A mistake is identified by its id, its kernel and its lines, whatever the tile, the block or the launch."""

    def __init__(self) -> None:
        self._by_mistake: dict[Hashable, Finding] = {}

    def add(self, finding: Finding) -> None:
        lines = frozenset(frames[-1] for frames in (finding.frames, finding.related) if frames)
        mistake = finding.id, finding.kernel, lines
        if mistake in self._by_mistake:
            self._by_mistake[mistake].count += finding.count
        else:
            self._by_mistake[mistake] = finding

    def merge(self, other: Findings) -> None:
        for finding in other._by_mistake.values():
            self.add(finding)

    def withdraw(self, ids: set[str]) -> None:
        self._by_mistake = {mistake: found for mistake, found in self._by_mistake.items() if found.id not in ids}

    def hazards(self) -> list[Finding]:
        return [finding for finding in self._by_mistake.values() if finding.id not in NOTES]

    def notes(self) -> list[Finding]:
        return [finding for finding in self._by_mistake.values() if finding.id in NOTES]


def paint(text: str, style: str, color: bool) -> str:
    codes = {"red": "1;31", "yellow": "1;33", "green": "1;32", "bold": "1", "dim": "2"}
    return f"\x1b[{codes[style]}m{text}\x1b[0m" if color else text


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "es" if noun.endswith("ch") else "s")


def _quote(frames: Sequence[Frame], color: bool) -> list[str]:
    *callers, (file, line, function) = frames
    return [
        f"  {file}:{line}, in {function}",
        "      " + paint(linecache.getline(file, line).strip(), "bold", color),
        *[paint(f"    called from {caller.file}:{caller.line}", "dim", color) for caller in reversed(callers)],
    ]


def _format(finding: Finding, color: bool) -> str:
    is_note = finding.id in NOTES
    title = paint(f"note {finding.id}" if is_note else finding.id, "yellow" if is_note else "red", color)
    times = f" ({finding.count} times in all)" if finding.count > 1 else ""
    lines = [
        f"{title} in kernel {finding.kernel}, block {finding.block}{times}",
        *textwrap.wrap(finding.message, 116, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False),
    ]
    for frames in filter(None, dict.fromkeys((finding.related, finding.frames))):
        lines += _quote(frames, color)
    return "\n".join(lines)


def _said_once(notes: Sequence[Finding]) -> list[Finding]:
    """Whatever fills UB, as the tilings do, has a `ub-reserved` note. The first speaks for them all."""
    reserved = [note for note in notes if note.id == "ub-reserved"]
    others = [note for note in notes if note.id != "ub-reserved"]
    if not reserved:
        return others
    _, *kernels = dict.fromkeys(note.kernel for note in reserved)
    also = f" The same goes for {', '.join(kernels)}." * bool(kernels)
    return [*others, replace(reserved[0], message=reserved[0].message + also, count=1)]


def format_report(findings: Sequence[Finding], notes: Sequence[Finding], launches: int, color: bool) -> str:
    notes = _said_once(notes)
    total = plural(len(findings), "finding") if findings else "No findings"
    total += f" and {plural(len(notes), 'note')}" * bool(notes) + f" in {plural(launches, 'launch')}."
    return "\n\n".join(
        [
            *[_format(finding, color) for finding in (*findings, *notes)],
            paint(total, "red" if findings else "green", color),
        ]
    )
