"""The text of `printf` and `DumpTensor`.

A log record of compiled code holds a `Print`'s values as 64-bit words, or for a `Dump` the words of its label, its
address and its layout, followed by the elements.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .faults import from_words
from .statements import Dump, Print, Statement

SPECIFIER = re.compile(r"%([-+ #0]*\d{0,3}(?:\.\d{0,3})?)(?:hh|h|ll|l|z)?([diuxXofFeEgGcps%r]?)")
# They limit both the records and their text. Output beyond them is cut, and the cut is announced.
MAX_BYTES_PER_BLOCK, MAX_BYTES_PER_LAUNCH = 1 << 20, 16 << 20
# Three words precede the data of a log record, which is padded to whole words: its code, its block and its size.
RECORD_HEADER_BYTES = 24


def record_bytes(nbytes: Any) -> Any:
    """The size of a record with this much data."""
    return (nbytes + (RECORD_HEADER_BYTES + 7)) & -8


class BlockOutput(NamedTuple):
    """The text of each record that a block logged, the size of those records, and whether one more did not fit."""

    texts: Iterable[str]
    logged: int
    overflowed: bool


def capped(outputs: Iterable[BlockOutput]) -> Iterator[str]:
    """What a launch shows, given the output of each block from the first. It reads no text past the cut."""
    shown = logged = 0
    for block, output in enumerate(outputs):
        if max(shown, logged) > MAX_BYTES_PER_LAUNCH:
            yield f"\n[pyasc: output cut from block {block} on: a launch may print {MAX_BYTES_PER_LAUNCH} bytes]\n"
            return
        room = MAX_BYTES_PER_BLOCK
        for text in output.texts:
            yield text[:room]
            if (room := room - len(text)) < 0:
                break
        if room < 0 or output.overflowed:
            yield f"\n[pyasc: output of block {block} cut: a block may print {MAX_BYTES_PER_BLOCK} bytes]\n"
        shown, logged = shown + MAX_BYTES_PER_BLOCK - max(room, 0), logged + output.logged


def format_print(template: str, values: Sequence[Any]) -> str:
    remaining = iter(values)

    def field(match: re.Match[str]) -> str:
        flags, kind = match.groups()
        if kind == "%":
            return "%"
        value = next(remaining)
        if kind in "sr":
            return f"%{flags}s" % value
        if kind in "fFeEgG" or not math.isfinite(value):
            return f"%{flags}{kind if kind in 'fFeEgG' else 'f'}" % value
        if kind == "c":
            return chr(int(value) % 256)
        number = int(value) if kind in "di" else int(value) % 2**64
        return f"%{flags}{'d' if kind == 'u' else kind}" % number if kind != "p" else hex(number)

    return SPECIFIER.sub(field, template)


def format_dump(dump: Dump, label: int, address: int, layout: Sequence[int], elements: Any) -> str:
    dtype = dump.src.dtype
    texts = [f"{float(x):.6f}" if dtype.kind == "f" else str(int(x)) for x in elements]
    lines = [
        f"DumpTensor: desc={label}, addr={address:#x}, data_type={dtype}, position={dump.src.span.space}, "
        f"dump_size={len(texts)}"
    ]
    size = math.prod(layout)
    if not layout or min(layout) < 1 or size > MAX_BYTES_PER_BLOCK:
        return f"{lines[0]}\n[{', '.join(texts)}]\n"
    if size != len(texts):
        reason = "data is not enough" if size > len(texts) else "dumpSize is greater than shapeSize"
        lines.append(f"shape is {list(layout)}, dumpSize is {len(texts)}, {reason}.")
    texts = (texts + ["-"] * size)[:size]
    for depth, length in enumerate(reversed(layout)):
        separator = ",\n" if depth else ","
        texts = [f"[{separator.join(texts[i : i + length])}]" for i in range(0, len(texts), length)]
    return "\n".join([*lines, texts[0], ""])


def format_record(statement: Statement, data: bytes) -> str:
    if isinstance(statement, Print):
        return format_print(statement.template, from_words(np.frombuffer(data, np.int64).tolist(), statement.values))
    assert isinstance(statement, Dump)
    heading = 2 + len(statement.layout)
    label, address, *layout = np.frombuffer(data, np.int64, heading).tolist()
    return format_dump(statement, label, address, layout, np.frombuffer(data[8 * heading :], statement.src.dtype.dtype))
