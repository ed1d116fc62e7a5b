"""Output from a kernel."""
from __future__ import annotations

from typing import Any

from ..errors import CompileError
from ..ir import ops
from ..ir.dtypes import bool_, uint8
from ..ir.expr import Scalar
from ..ir.output import SPECIFIER
from ..ir.statements import Dump, Print
from . import checks
from .builder import emit, instruction
from .tensors import GlobalTensor, Located, ShapeInfo, in_gm, in_ub


@instruction()
def printf(desc: str, *params: Any) -> None:
    """Prints as C's printf does. The text reaches `sys.stdout` in block order when the launch ends."""
    fields = [match for match in SPECIFIER.finditer(checks.expect(desc, str, "the format")) if match[2] != "%"]
    if any(match[2] in ("", "r") for match in fields):
        raise CompileError(f"printf does not understand {desc!r}: use %d, %u, %x, %f, %e, %g, %c, %s, %p or %%")
    if len(fields) != len(params):
        raise CompileError(f"printf's format has {len(fields)} fields, but {len(params)} values follow it")
    template, values, done = "", [], 0
    for match, value in zip(fields, params, strict=True):
        template, done = template + desc[done:match.start()], match.end()
        if match[2] == "s" and not ops.is_scalar(value):
            template += (f"%{match[1]}s" % (value,)).replace("%", "%%")
        else:
            template += match[0]
            value = value._span.address if isinstance(value, Located) and match[2] == "p" else value
            values.append(ops.widen(checks.scalar(value, f"the value of {match[0]}")))
    emit(Print(template + desc[done:], tuple(values)))


@instruction()
def DumpTensor(tensor: Any, desc: Scalar, dump_size: Scalar, shape_info: ShapeInfo | None = None) -> None:
    """Prints the first `dump_size` elements of a global or local tensor under the label `desc`, nested by the shape."""
    src = in_gm(tensor, "tensor") if isinstance(tensor, GlobalTensor) else in_ub(tensor, "tensor", alignment=1)
    if src.dtype.bits < 8:
        raise CompileError("DumpTensor has no int4: ReinterpretCast to int8")
    layout = () if shape_info is None else checks.expect(shape_info, ShapeInfo, "shape_info").dims
    emit(Dump((checks.field(dump_size, "dump_size"),), src._replace(dtype=uint8) if src.dtype is bool_ else src,
              checks.integer(desc, "desc"), layout))
