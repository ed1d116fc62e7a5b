"""High-level instructions of other chips, which are refused with the way to do without them."""
from __future__ import annotations

from ..vector.absent import absent

_ON_FLAGS = "get flags from Compare or CompareScalar, combine them with And, Or and Not, and use Select"

Clamp = absent("Clamp", "use ClampMin and ClampMax, or Max and Min for bounds that are tensors")
Hypot = absent("Hypot", "use Mul, Add and Sqrt")
Fma = absent("Fma", "use MulAddDst or FusedMulAdd")
Rint = absent("Rint", "use Round, which takes ties to even")
SinCos = absent("SinCos", "use Sin and Cos")
Where = absent("Where", "use Select, with flags from Compare or CompareScalar")
IsNan = absent("IsNan", "Compare the tensor with itself for EQ, which only NaN fails")
IsInf = absent("IsInf", "use Abs, and CompareScalar for EQ with infinity")
IsFinite = absent("IsFinite", "use Abs, and CompareScalar for LT with infinity")
LogicalAnd = absent("LogicalAnd", _ON_FLAGS)
LogicalAnds = absent("LogicalAnds", _ON_FLAGS)
LogicalOr = absent("LogicalOr", _ON_FLAGS)
LogicalOrs = absent("LogicalOrs", _ON_FLAGS)
LogicalNot = absent("LogicalNot", _ON_FLAGS)
LogicalXor = absent("LogicalXor", _ON_FLAGS)
BitwiseAnd = absent("BitwiseAnd", "use And on int16 or uint16 views")
BitwiseOr = absent("BitwiseOr", "use Or on int16 or uint16 views")
BitwiseNot = absent("BitwiseNot", "use Not on int16 or uint16 views")
BitwiseXor = absent("BitwiseXor", "use Xor on int16 or uint16 views")
