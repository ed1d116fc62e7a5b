"""Pure, typed expressions. Equal expressions are the same object, so `is` compares them and `==` builds a comparison.

An expression is a *scalar*, or has one value per *lane* of a vector primitive. Build them with `ops`.
"""

from __future__ import annotations

import contextlib
import itertools
import struct
import weakref
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, TypeAlias

from ..errors import CompileError
from .dtypes import DType, bool_, float64, int64

# An `Expr`, or a Python number in place of an int64, float64 or bool constant. Code over scalars works on both.
Scalar: TypeAlias = Any

_LANE_OPS = frozenset({"operand", "position", "lookup", "splat", "scan"})
_serials = itertools.count()
_retainers: list[list[Expr]] = []
_interned: weakref.WeakValueDictionary[tuple[Any, ...], Expr] = weakref.WeakValueDictionary()

# What the operators of `Expr` do, by name. `ops` fills it in, as it is built on this module.
OPERATORS: dict[str, Callable[..., Any]] = {}


def _binary(name: str, reflected: bool = False) -> Callable[[Expr, Any], Any]:
    def apply(self: Expr, other: Any) -> Any:
        if not OPERATORS["is_scalar"](other):
            return NotImplemented
        build = OPERATORS[name]
        return build(other, self) if reflected else build(self, other)

    return apply


class NotConstant(CompileError):
    """A run-time value stands where only a compile-time one will do."""


class Expr:
    """`low` and `high` bound an integer. `varies` says that the value may differ between iterations of some loop."""

    __slots__ = ("__weakref__", "args", "attr", "dtype", "high", "lanes", "low", "op", "serial", "varies")
    __array_ufunc__ = None  # so that NumPy scalars defer to our reflected operators

    def __init__(
        self, op: str, dtype: DType, args: tuple[Expr, ...], attr: Any, bounds: tuple[int, int] | None
    ) -> None:
        self.op, self.dtype, self.args, self.attr = op, dtype, args, attr
        self.serial = next(_serials)
        self.lanes, self.varies = op in _LANE_OPS, False
        for arg in args:
            self.lanes |= arg.lanes
            self.varies |= arg.varies
        self.low, self.high = dtype.limits
        if bounds and self.low <= bounds[0] <= bounds[1] <= self.high:
            self.low, self.high = bounds

    __add__, __radd__, __sub__, __rsub__ = _binary("add"), _binary("add", True), _binary("sub"), _binary("sub", True)
    __mul__, __rmul__, __mod__, __rmod__ = _binary("mul"), _binary("mul", True), _binary("mod"), _binary("mod", True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", True)
    __floordiv__, __rfloordiv__ = _binary("floordiv"), _binary("floordiv", True)
    __and__, __rand__, __or__, __ror__ = _binary("and_"), _binary("and_"), _binary("or_"), _binary("or_")
    __xor__, __rxor__ = _binary("xor"), _binary("xor")
    __lshift__, __rlshift__ = _binary("shl"), _binary("shl", True)
    __rshift__, __rrshift__ = _binary("shr"), _binary("shr", True)
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("lt", True), _binary("le", True)
    __eq__, __ne__ = _binary("eq"), _binary("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Any:
        return OPERATORS["neg"](self)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return OPERATORS["absolute"](self)

    def __invert__(self) -> Any:
        return OPERATORS["not_"](self) if self.dtype is bool_ else OPERATORS["xor"](self, -1)

    def __bool__(self) -> Any:
        raise NotConstant(
            "a compile-time constant is needed here, but this value is only known at run time: "
            "annotate the parameter it comes from with pyasc.ConstExpr"
        )

    __index__ = __float__ = __bool__

    def __deepcopy__(self, memo: Any) -> Expr:
        return self

    def __repr__(self) -> str:
        return repr(self.attr) if self.op == "const" else f"<run-time {self.dtype}>"


class Var(Expr):
    """A value set by a statement. Only `Assign` sets one twice, and only on the way into a loop or out of a branch."""

    __slots__ = ()

    def __init__(self, name: str, dtype: DType, bounds: tuple[int, int] | None = None, varies: bool = False) -> None:
        super().__init__("var", dtype, (), name, bounds)
        self.varies = varies


def node(
    op: str, dtype: DType, args: tuple[Expr, ...] = (), attr: Any = None, bounds: tuple[int, int] | None = None
) -> Expr:
    """The expression as given, with no simplification."""
    exact = struct.pack("d", attr) if type(attr) is float else attr  # tells the zeros apart, and the NaNs
    key = (op, dtype.name, exact, *[arg.serial for arg in args])
    found = _interned.get(key)
    if found is None:
        found = _interned[key] = Expr(op, dtype, args, attr, bounds)
        for retained in _retainers:
            retained.append(found)
    return found


@contextlib.contextmanager
def retaining() -> Iterator[None]:
    """Keeps new expressions alive, so that their order, and with it a program's text, does not depend on when the
    garbage collector runs. One thread at a time may use it."""
    _retainers.append([])
    try:
        yield
    finally:
        _retainers.pop()


def plain(expr: Expr) -> Scalar:
    """A Python number in place of a constant that one can stand for."""
    is_plain = expr.op == "const" and (expr.dtype is int64 or expr.dtype is float64 or expr.dtype is bool_)
    return expr.attr if is_plain else expr


def same(a: Scalar, b: Scalar) -> bool:
    """Whether two scalars are the same expression or the same number."""
    return a is b or (not isinstance(a, Expr) and not isinstance(b, Expr) and bool(a == b))


def variables_in(values: Iterable[Scalar], known: Container[Expr] = ()) -> list[Var]:
    """Those that the values depend on, other than through what is `known`."""
    return [expr for expr in postorder(values, known) if isinstance(expr, Var)]


def postorder(
    roots: Iterable[Scalar], known: Container[Expr] = (), is_leaf: Callable[[Expr], bool] | None = None
) -> Iterator[Expr]:
    """Each node once, operands first, skipping what is `known`. Not recursive: fused chains are deep."""
    seen: set[Expr] = set()
    parents: list[tuple[Expr, Iterator[Expr]]] = []
    siblings = iter([root for root in roots if isinstance(root, Expr)])
    while True:
        for expr in siblings:
            if expr not in seen and expr not in known:
                seen.add(expr)
                if expr.args and not (is_leaf and is_leaf(expr)):
                    parents.append((expr, siblings))
                    siblings = iter(expr.args)
                    break
                yield expr
        else:
            if not parents:
                return
            expr, siblings = parents.pop()
            yield expr


def lane_nodes(roots: Iterable[Scalar]) -> list[Expr]:
    """Those that have a value for each lane, operands first."""
    return [expr for expr in postorder(roots, is_leaf=lambda expr: not expr.lanes) if expr.lanes]
