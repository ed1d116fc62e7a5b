"""What all copies share: the route, and atomic writes."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ...chip.table import L1, ROUTES, HardEvent, Space
from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import DType, float16
from ...ir.events import Flag, FlagAction
from ...ir.expr import same
from ...ir.memory import GM, UB, Access
from ...ir.statements import Copy, Shape
from .. import checks, state
from ..builder import current, emit, instruction_name, note, require, use_pipe
from ..cores.flags import lowest_free_id
from ..tensors import in_gm, in_local, memory_of
from ..vector import saturation

UB_ROUTES = ((GM, UB), (UB, GM), (UB, UB))


def sides(dst: Any, src: Any, routes: Collection[tuple[Space, Space]], alignment: int = 0) -> tuple[Access, Access]:
    """A move's destination and source, which decide the pipe that it runs on. `alignment` is the source's own."""
    target, source = memory_of(dst, "dst"), memory_of(src, "src")
    if (source, target) not in routes:
        ways = ", ".join(f"{start} to {end}" for start, end in routes)
        advice = "copy into a LocalTensor, and then out" if source is target is GM else f"this call goes from {ways}"
        raise CompileError(f"{instruction_name()} cannot go from {source} to {target}: {advice}")
    use_pipe(ROUTES[source, target].pipe)
    found = (
        in_gm(dst, "dst") if target is GM else in_local(dst, "dst", (target,)),
        in_gm(src, "src") if source is GM else in_local(src, "src", (source,), alignment),
    )
    if (source, target) == (UB, L1):  # a routine of the library's, which first waits for the vector pipe
        for action in (FlagAction.SET, FlagAction.WAIT):
            note(Flag(action, HardEvent.V_MTE3, lowest_free_id(HardEvent.V_MTE3)))
    return found


def route(dst: Any, src: Any, routes: Collection[tuple[Space, Space]] = UB_ROUTES) -> tuple[Access, Access]:
    """The `sides` of a plain copy."""
    found = sides(dst, src, routes)
    if checks.same_dtype(dst=dst, src=src).bits < 8:
        raise CompileError(f"{instruction_name()} has no int4: ReinterpretCast both sides to int8")
    return found


def transfer(shape: Shape, dst: Access, src: Access) -> None:
    """Copies rows of contiguous elements, atomically if that mode is on and they go to GM."""
    while len(shape) > 1 and same(shape[0], 1):
        shape, dst, src = shape[1:], dst._replace(strides=dst.strides[1:]), src._replace(strides=src.strides[1:])
    if len(shape) == 2 and all(same(side.strides[0], side.nbytes(shape[1])) for side in (dst, src)):
        shape, dst, src = (shape[0] * shape[1],), dst._replace(strides=()), src._replace(strides=())
    if dst.span.space is GM:
        current().call(_store, state.ATOMIC_OP.get(), state.ATOMIC_DTYPE.get(), shape, dst, src)
    else:
        emit(Copy(shape, dst, src))


def _store(op: str, dtype: DType, shape: Shape, dst: Access, src: Access) -> None:
    if op == "none":
        emit(Copy(shape, dst, src))
        return
    nbytes = dst.nbytes(shape[-1])
    require(
        ops.and_(nbytes % dtype.itemsize == 0, dst.span.address % dtype.itemsize == 0),
        "field-overflow",
        f"atomic mode is on for {dtype}, but this copy's {{}} bytes are not whole elements of that type",
        nbytes,
    )
    count, saturates = ops.exact_div(nbytes, dtype.itemsize), dtype is float16 and saturation.FLOAT.get()
    for kind, applies in ((f"saturating_{op}", saturates), (op, ops.not_(saturates))):
        if applies is not False:
            typed = dst._replace(dtype=dtype), src._replace(dtype=dtype)
            emit(Copy((*shape[:-1], ops.select(applies, count, 0)), *typed, kind))
