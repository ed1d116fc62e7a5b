"""The text of `printf` and `DumpTensor`.

A log record of compiled code holds a `Print`'s values as 64-bit words, or for a `Dump` the words of its label, its
address and its layout, followed by the elements.
"""
from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .faults import from_words
from .statements import Dump, Print, Statement

SPECIFIER = re.compile(r"%([-+ #0]*\d{0,3}(?:\.\d{0,3})?)(?:hh|h|ll|l|z)?([diuxXofFeEgGcps%r]?)")
# Output beyond these is cut, and the cut is announced.
MAX_BYTES_PER_BLOCK, MAX_BYTES_PER_LAUNCH = 1 << 20, 16 << 20


def block_cut(block: int) -> str:
    return f"\n[pyasc: output of block {block} cut: a block may print {MAX_BYTES_PER_BLOCK} bytes]\n"


def launch_cut(block: int) -> str:
    return f"\n[pyasc: output cut from block {block} on: a launch may print {MAX_BYTES_PER_LAUNCH} bytes]\n"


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
    lines = [f"DumpTensor: desc={label}, addr={address:#x}, data_type={dtype}, position={dump.src.span.space}, "
             f"dump_size={len(texts)}"]
    size = math.prod(layout)
    if not layout or min(layout) < 1 or size > MAX_BYTES_PER_BLOCK:
        return f"{lines[0]}\n[{', '.join(texts)}]\n"
    if size != len(texts):
        reason = "data is not enough" if size > len(texts) else "dumpSize is greater than shapeSize"
        lines.append(f"shape is {list(layout)}, dumpSize is {len(texts)}, {reason}.")
    texts = (texts + ["-"] * size)[:size]
    for depth, length in enumerate(reversed(layout)):
        separator = ",\n" if depth else ","
        texts = [f"[{separator.join(texts[i:i + length])}]" for i in range(0, len(texts), length)]
    return "\n".join([*lines, texts[0], ""])


def format_record(statement: Statement, data: bytes) -> str:
    if isinstance(statement, Print):
        return format_print(statement.template, from_words(np.frombuffer(data, np.int64).tolist(), statement.values))
    assert isinstance(statement, Dump)
    heading = 2 + len(statement.layout)
    label, address, *layout = np.frombuffer(data, np.int64, heading).tolist()
    return format_dump(statement, label, address, layout, np.frombuffer(data[8 * heading:], statement.src.dtype.dtype))
