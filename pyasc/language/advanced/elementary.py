"""The math family."""
from __future__ import annotations

from ..functions import exponential, logarithmic
from ..vector.arithmetic import FLOATS
from ..vector.elementwise import unary

Exp = unary("Exp", exponential.exp, FLOATS, "dst = e ** src.")
Ln = unary("Ln", logarithmic.log, FLOATS, "The natural logarithm: -inf for zero, and NaN for negative values.")
