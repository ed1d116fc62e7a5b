"""`Broadcast`."""

from __future__ import annotations

from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import int8, uint8
from ...ir.expr import same
from ...ir.memory import per_block
from ...ir.statements import Map
from .. import checks
from ..builder import emit, instruction_name, require
from ..temporaries import on_device
from ..tensors import LocalTensor
from ..vector.arithmetic import FLOATS
from ..vector.elementwise import operands
from . import temp_sizes
from .calls import Instruction, high_level
from .matrices import column, lengths, rows, scratch

_DTYPES = (int8, uint8, *FLOATS)


def _check_shapes(target: list[Any], source: list[Any], dim: Any, axis: Any) -> None:
    rank = len(target)
    if len(source) != rank or checks.constant(dim, "dim") not in (None, rank):
        raise CompileError(
            f"{instruction_name()}: dst_shape and src_shape must both have dim lengths, but they have "
            f"{rank} and {len(source)}" + ("" if dim is None else f", and dim is {dim}")
        )
    if checks.constant(axis, "axis") not in (None, *range(rank)):
        raise CompileError(f"{instruction_name()}: axis is {axis}, but the shapes have {rank} axes")
    for index, (to, start) in enumerate(zip(target, source, strict=True)):
        require(
            ops.or_(to == start, ops.and_(start == 1, axis in (None, index))),
            "field-overflow",
            f"{instruction_name()}: axis {index} cannot go from length {{}} to {{}}: only the chosen axis is "
            "stretched, and only from length 1",
            start,
            to,
        )


def _broadcast(name: str, doc: str) -> Instruction:
    @high_level(_DTYPES, name=name, doc=doc)
    def body(
        dst: LocalTensor,
        src: LocalTensor,
        dst_shape: Any,
        src_shape: Any,
        temp_buffer: LocalTensor | None = None,
        dim: int | None = None,
        axis: int | None = None,
    ) -> None:
        out, x = operands(_DTYPES, dst=dst, src=src)
        target, source = lengths(dst_shape, "dst_shape", (1, 2)), lengths(src_shape, "src_shape", (1, 2))
        _check_shapes(target, source, dim, axis)
        (height, width), (src_height, src_width) = [1, *target][-2:], [1, *source][-2:]
        require(
            ops.any_of(height == src_height, src_width == 1, width % per_block(x.dtype) == 0),
            "ub-misaligned",
            f"{instruction_name()}: repeated rows must fill whole 32-byte blocks, but have {{}} elements: pad them "
            f"to a multiple of {per_block(x.dtype)}",
            width,
        )
        element, saved = ops.operand(0, x.dtype), scratch(dtype=x.dtype)
        emit(Map((src_height * src_width,), saved, element, (x,)))  # so that dst may be src
        pitch = src_width if same(src_height, height) else ops.select(src_height == 1, 0, src_width)
        for applies, access in ((src_width == 1, column(saved, pitch)), (src_width != 1, rows(saved, pitch))):
            if not same(count := ops.select(applies, height, 0), 0):
                emit(Map((count, width), rows(out, width), element, (access,)))
        sizes = temp_sizes.broadcast(src_height * src_width, height, width, x.dtype.itemsize, src_width != 1)
        on_device(temp_buffer, sizes, apart=True)

    return body


Broadcast = _broadcast(
    "Broadcast",
    """Stretches the `axis` of length 1 of a vector or a matrix. Neither tensor has
    padded rows, so [1, n] to [m, n] needs rows that fill whole 32-byte blocks. `dim` is the rank.""",
)
BroadCast = _broadcast("BroadCast", "The older name of Broadcast.")
