"""Instructions of other chips, which are refused with the way to do without them."""
from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from ...errors import CompileError
from .elementwise import define


def absent(name: str, instead: str) -> Callable[..., NoReturn]:
    def body(*args: Any, **kwargs: Any) -> NoReturn:
        raise CompileError(f"{name} is not on A2/A3, so it is not supported: {instead}")
    return define(body, name, "none", f"Not on A2/A3: {instead}.")  # type: ignore[no-any-return]


Neg = absent("Neg", "use Muls with -1")
Subs = absent("Subs", "use Adds with the negated scalar")
Divs = absent("Divs", "use Muls with the reciprocal, or Duplicate the scalar and use Div")
Ands = absent("Ands", "Duplicate the scalar and use And")
Ors = absent("Ors", "Duplicate the scalar and use Or")
Prelu = absent("Prelu", "use Mul, CompareScalar and Select, or LeakyRelu for one slope")
Mull = absent("Mull", "split the operands into 16-bit halves and use Mul")
MulsCast = absent("MulsCast", "use Muls and then Cast")
AbsSub = absent("AbsSub", "use Sub and then Abs")
ExpSub = absent("ExpSub", "use Sub and then Exp")
Truncate = absent("Truncate", "Cast from float32 to float32, which rounds to a whole number")
Interleave = absent("Interleave", "use Gather with alternating offsets")
DeInterleave = absent("DeInterleave", "use GatherMask with patterns 1 and 2")
VectorPadding = absent("VectorPadding", "use Duplicate with a mask, or DataCopyPad")
Scatter = absent("Scatter", "use Gather with the inverse offsets, or SetValue in a loop")
ProposalConcat = absent("ProposalConcat", "use Sort32, which builds its own records")
ProposalExtract = absent("ProposalExtract", "use Extract")
RpSort16 = absent("RpSort16", "use Sort32")
MrgSort4 = absent("MrgSort4", "use MrgSort")
