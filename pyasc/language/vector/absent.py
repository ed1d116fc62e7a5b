"""Instructions of other chips, which are refused with the way to do without them."""
from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from ...errors import CompileError
from .elementwise import define


def _absent(name: str, instead: str) -> Callable[..., NoReturn]:
    def body(*args: Any, **kwargs: Any) -> NoReturn:
        raise CompileError(f"{name} is not on A2/A3, so it is not supported: {instead}")
    return define(body, name, "none", f"Not on A2/A3: {instead}.")  # type: ignore[no-any-return]


Neg = _absent("Neg", "use Muls with -1")
Subs = _absent("Subs", "use Adds with the negated scalar")
Divs = _absent("Divs", "use Muls with the reciprocal, or Duplicate the scalar and use Div")
Ands = _absent("Ands", "Duplicate the scalar and use And")
Ors = _absent("Ors", "Duplicate the scalar and use Or")
Prelu = _absent("Prelu", "use Mul, CompareScalar and Select, or LeakyRelu for one slope")
Mull = _absent("Mull", "split the operands into 16-bit halves and use Mul")
MulsCast = _absent("MulsCast", "use Muls and then Cast")
AbsSub = _absent("AbsSub", "use Sub and then Abs")
ExpSub = _absent("ExpSub", "use Sub and then Exp")
Truncate = _absent("Truncate", "Cast from float32 to float32, which rounds to a whole number")
Interleave = _absent("Interleave", "use Gather with alternating offsets")
DeInterleave = _absent("DeInterleave", "use GatherMask with patterns 1 and 2")
VectorPadding = _absent("VectorPadding", "use Duplicate with a mask, or DataCopyPad")
Scatter = _absent("Scatter", "use Gather with the inverse offsets, or SetValue in a loop")
ProposalConcat = _absent("ProposalConcat", "use Sort32, which builds its own records")
ProposalExtract = _absent("ProposalExtract", "use Extract")
RpSort16 = _absent("RpSort16", "use Sort32")
MrgSort4 = _absent("MrgSort4", "use MrgSort")
