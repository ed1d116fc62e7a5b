"""Words for what went wrong at run time, shared by compiled code and the simulator.

Compiled code reports a *code*, which names a statement and one of its checks, and a few numbers.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..chip.table import GM_PADDING_BYTES, UB
from ..errors import KernelError, KernelWarning
from . import ops
from .memory import GM, Access
from .statements import Check, Load, Map, Primitive, Signal, Statement, Store, Wait

CHECKS_PER_STATEMENT = 64
# Below these, a check's number is that of the operand that is out of bounds.
TABLE_BOUNDS, TABLE_ALIGNMENT, DEADLOCK, OUTPUT = 48, 56, 62, 63

_USUAL_ADVICE = "check the offset, and that counts are in elements and InitBuffer's length is in bytes"
_BOUNDS_ADVICE = {
    "Brcb": "each repeat reads 8 elements and writes 8 blocks, however few are needed, so round the rows up to 8",
    "DataCopyPad": "check the offset, that block_len is in bytes, and that each burst takes whole 32-byte blocks of UB",
}


class Fault(NamedTuple):
    """The values of an access out of bounds are: its first byte, its end, the buffer's two bounds, the argument."""

    statement: Statement
    check: int
    values: Sequence[Any]

    def describe(self, names: Sequence[str]) -> tuple[str, str]:
        """The error id and the message. `names` are the parameters behind the argument words."""
        statement = self.statement
        if isinstance(statement, Check):
            return statement.id, statement.message.format(*self.values)
        if isinstance(statement, Wait) and self.check == DEADLOCK:
            return statement.id, statement.message
        access = self._access()
        subject = " ".join(
            filter(None, (statement.site.instruction or "the access", access.name and f"({access.name})"))
        )
        begin, end, lower, upper, argument = self.values[:5]
        name = self.statement.site.instruction
        if self.check >= TABLE_ALIGNMENT:
            return "ub-misaligned", f"{subject} has a byte offset that is no multiple of {end - begin}"
        if access.span.space is GM:
            return "gm-out-of-bounds", (
                f"{subject} touches {_range(begin, end, access)} of '{names[argument]}', which has "
                f"{upper // access.dtype.itemsize} (and {GM_PADDING_BYTES} bytes of padding): check the offset and "
                f"the length{', and use DataCopyPad for a ragged tail' * (name == 'DataCopy')}"
            )
        memory = access.span.space if access.span.space.positions else UB
        return memory.faults.bounds, (
            f"{subject} touches {_range(begin - lower, end - lower, access)} of a buffer that holds "
            f"{8 * (upper - lower) // access.dtype.bits} ({upper - lower} of {memory}'s {memory.nbytes} bytes): "
            + _BOUNDS_ADVICE.get(name, _USUAL_ADVICE)
        )

    def _access(self) -> Access:
        statement = self.statement
        if isinstance(statement, Map) and self.check >= TABLE_BOUNDS:
            return statement.tables[self.check % 8]
        if isinstance(statement, Primitive):
            return statement.operands()[self.check].access
        assert isinstance(statement, Load | Wait | Store | Signal)
        return statement.src if isinstance(statement, Load | Wait) else statement.dst

    def error(self, kernel: str, names: Sequence[str], block: int) -> KernelError:
        id_, message = self.describe(names)
        return KernelError(message, id=id_, kernel=kernel, frames=self.statement.site.frames, block=block)

    def warning(self, kernel: str, names: Sequence[str], block: int) -> KernelWarning:
        return KernelWarning(str(self.error(kernel, names, block)))


def _range(begin: int, end: int, access: Access) -> str:
    if max(abs(begin), abs(end)) >= 2**48:
        return "elements far outside those"
    first, last = 8 * begin // access.dtype.bits, (8 * end - 1) // access.dtype.bits
    return f"element {first}" if first >= last else f"elements {first} to {last}"


def code_of(statement: Statement, check: int = 0) -> int:
    return statement.number * CHECKS_PER_STATEMENT + check


def from_words(words: Sequence[int], scalars: Sequence[Any]) -> list[Any]:
    """The values that compiled code stored for these scalars, as numbers of their types."""
    kinds = [ops.dtype_of(scalar).kind for scalar in scalars]
    return [
        struct.unpack("d", struct.pack("q", word))[0] if kind == "f" else word
        for word, kind in zip(words, kinds, strict=False)
    ]


def decode(statements: Sequence[Statement], code: int, words: Sequence[int]) -> Fault:
    """The fault behind a code and its int64 words. `statements` are those of the traced program."""
    number, check = divmod(code, CHECKS_PER_STATEMENT)
    statement = statements[number]
    return Fault(statement, check, from_words(words, statement.values) if isinstance(statement, Check) else words)
