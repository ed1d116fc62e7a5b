"""The intermediate representation: dtypes, expressions and the few primitives."""

from . import ops  # noqa: F401  (it gives `Expr` and `DType` their operators)
