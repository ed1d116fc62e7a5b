"""What the device does to a call's temporary buffer and operands besides computing, for the simulator to check."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..ir import ops
from ..ir.borrowing import Borrow, Loan
from ..ir.expr import Scalar
from ..ir.hazards import Expect, Rule
from ..ir.memory import UB, Span
from ..ir.statements import Operand, Primitive
from .builder import current, emit, instruction_name
from .tensors import LocalTensor


class Sizes(NamedTuple):
    """The most bytes of temporary buffer that the device uses, and the least that it needs."""

    max: Scalar
    min: Scalar


NONE = Sizes(0, 0)


class _Extent(NamedTuple):
    name: str
    span: Span
    nbytes: Scalar
    written: bool

    def meets(self, other: _Extent) -> Scalar:
        start, other_start = self.span.address, other.span.address
        return ops.maximum(start, other_start) < ops.minimum(start + self.nbytes, other_start + other.nbytes)


def _extents(operands: Iterable[Operand]) -> list[_Extent]:
    return [
        _Extent(access.name, access.span, ops.select(ops.all_of(*[n > 0 for n in shape]), access.extent(shape), 0), out)
        for access, shape, out in operands
        if access.span.space is UB
    ]


def _expect(holds: Scalar, id: str, message: str, *values: Scalar) -> None:
    if holds is not True:
        emit(Expect(Rule(holds, id, message, values)))


def _keep_apart(one: _Extent, others: Iterable[_Extent], advice: str) -> Scalar:
    """Returns whether they are."""
    meets: dict[str, Scalar] = {}
    for other in others:
        meets[other.name] = ops.or_(meets.get(other.name, False), one.meets(other))
    for name, does in meets.items():
        _expect(ops.not_(does), "operand-overlap", f"In {instruction_name()}, {one.name} overlaps {name}, {advice}.")
    return ops.not_(ops.any_of(*meets.values()))


def _borrow(buffer: LocalTensor, name: str, sizes: Sizes, operands: Iterable[_Extent]) -> None:
    span, length = buffer._located(), buffer.GetLength()
    _expect(
        length >= sizes.min,
        "scratch-too-small",
        f"{instruction_name()} needs {{}} bytes of {name} on the device, but it has {{}}. Make that buffer larger.",
        sizes.min,
        length,
    )
    used = _Extent(name, span, ops.minimum(length, ops.maximum(*sizes)), True)
    is_apart = _keep_apart(used, operands, "but the device fills it with its own values. Use a separate buffer")
    lose(span, ops.select(is_apart, used.nbytes, 0))


def lose(span: Span, nbytes: Scalar) -> None:
    """The device overwrites these bytes."""
    if (nbytes > 0) is not False:
        emit(Borrow(Loan(span, nbytes)))


def work_in(buffer: LocalTensor, name: str, nbytes: Scalar) -> None:
    """The device overwrites the first `nbytes` of a buffer, which may be one of the operands."""
    _borrow(buffer, name, Sizes(nbytes, nbytes), ())


def on_device(
    temporary: LocalTensor | None,
    sizes: Sizes = NONE,
    apart: Collection[str] | bool = False,
    lost: Collection[str] = (),
    operands: Iterable[Operand] | None = None,
    name: str = "temp_buffer",
) -> None:
    """Ends a high-level instruction. No output may overlap the sources named in `apart`, or with True any source, and
    the `lost` ones are destroyed. The `operands` are by default those of the primitives that it has emitted."""
    if temporary is None and not apart and not lost:
        return
    if operands is None:
        emitted = [statement for statement in current().emitted or () if isinstance(statement, Primitive)]
        operands = [operand for statement in emitted for operand in statement.operands()]
    extents = _extents(operands)
    outputs = [extent for extent in extents if extent.written]
    sources = [extent for extent in extents if all(extent.name != output.name for output in outputs)]
    guarded = [source for source in sources if apart is True or source.name in (apart or ())]
    for output in outputs:
        _keep_apart(output, guarded, "but on the device it cannot work in place. Use a separate destination")
    for source in sources:
        if source.name in lost:
            lose(source.span, ops.select(ops.any_of(*map(source.meets, outputs)), 0, source.nbytes))
    if temporary is not None:
        _borrow(temporary, name, sizes, extents)
