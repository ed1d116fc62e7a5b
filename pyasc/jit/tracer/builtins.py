"""Python's builtins and `math`, for arguments that may be run-time values."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import float64, int64
from ...ir.expr import Expr, Scalar
from ...ir.statements import Print
from ...language import checks
from ...language.builder import inline, require
from ...language.printing import printf
from ..watch import MISSING
from .heap import UNBOUND
from .replacements import Range, Replacement, replaces
from .text import Text, has_fields
from .values import Values

_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float}


def _on_scalars(function: Any, at_run_time: Callable[..., Scalar]) -> None:
    """Compile-time arguments go to the function itself, unless Python raises where IEEE has an answer."""

    @replaces(function)
    def call(tracer: Values, *args: Any, **kwargs: Any) -> Any:
        if args and (method := tracer.special(args[0], function.__name__)):
            return method(*args[1:])
        if not any(isinstance(arg, Expr) for arg in args):
            try:
                return function(*args, **kwargs)
            except (ValueError, OverflowError):
                if not all(map(ops.is_scalar, args)):
                    raise
        return at_run_time(*args, **kwargs)


@replaces(range)
def _range(tracer: Values, *args: Any) -> Any:
    if not 1 <= len(args) <= 3:
        raise CompileError("range takes one, two or three integers")
    bounds = [checks.integer(arg, "a range's bound") for arg in args]
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    require(step != 0, "division-by-zero", "the step of this range is zero")
    return (range if all(map(ops.is_plain, bounds)) else Range)(start, stop, step)


@replaces(len)
def _len(tracer: Values, value: Any) -> Any:
    method = tracer.special(value, "len")
    if not method:
        tracer.reads.length(value)
    return method() if method else value.trips() if isinstance(value, Range) else len(value)


@replaces(reversed)
def _reversed(tracer: Values, value: Any) -> Any:
    if isinstance(value, Range):
        return Range(value.start + (value.trips() - 1) * value.step, value.start - value.step, -value.step)
    return value[::-1] if isinstance(value, range) else tracer.sequence(value)[::-1]


# Iterators become tuples, because a loop's body may be traced more than once.


@replaces(zip)
def _zip(tracer: Values, *sequences: Any, strict: bool = False) -> Any:
    tracer.reads.whole(*[item for item in sequences if hasattr(item, "__next__")])
    return tracer.sequence(
        zip(*[item if hasattr(item, "__next__") else tracer.sequence(item) for item in sequences], strict=strict)
    )


@replaces(enumerate)
def _enumerate(tracer: Values, iterable: Any, start: Scalar = 0) -> Any:
    return tuple((start + index, item) for index, item in enumerate(tracer.sequence(iterable)))


@replaces(map)
def _map(tracer: Values, function: Any, *sequences: Any) -> Any:
    return tuple(tracer.call(function, *items) for items in _zip(tracer, *sequences))


@replaces(next)
def _next(tracer: Values, items: Any, *default: Any) -> Any:
    """An iterator's state is not journaled, and a tuple that stands for one has none."""
    if isinstance(items, tuple):
        is_safe = tracer.heap.birth(items) < 0
        tracer.heap.created(items or object())
    else:
        is_safe = not tracer.is_conditional or tracer.heap.birth(items) == tracer.heap.epoch
    if not is_safe:
        raise CompileError("this iterator cannot be advanced here: index a tuple instead")
    return next(iter(items), *default)


@replaces(functools.reduce)
def _reduce(tracer: Values, function: Any, items: Any, *initial: Any) -> Any:
    return functools.reduce(functools.partial(tracer.call, function), tracer.sequence(items), *initial)


@replaces(dataclasses.replace)
def _replace(tracer: Values, record: Any, /, **changes: Any) -> Any:
    kept = {field.name: tracer.attribute(record, field.name) for field in dataclasses.fields(record) if field.init}
    return tracer.call(type(record), **{**kept, **changes})


@replaces(list)
def _list(tracer: Values, items: Any = ()) -> Any:
    return tracer.heap.created(list(tracer.sequence(items)))


@replaces(sum)
def _sum(tracer: Values, items: Any, start: Any = 0) -> Any:
    return functools.reduce(lambda total, item: tracer.binary("add", total, item), tracer.sequence(items), start)


def _fits_int64(value: Any) -> bool:
    return ops.is_scalar(value) and ops.dtype_of(value) is int64 and (isinstance(value, Expr) or abs(value) < 2**63)


def _extreme(beats: str, on_integers: Callable[[Scalar, Scalar], Scalar]) -> Replacement:
    def pick(tracer: Values, *args: Any, key: Any = None, default: Any = UNBOUND) -> Any:
        def better(best: Any, item: Any) -> Any:
            if key is None and all(map(_fits_int64, (best, item))) and any(isinstance(x, Expr) for x in (best, item)):
                return on_integers(best, item)
            keys = [tracer.call(key, x) if key else x for x in (item, best)]
            return tracer.branch(tracer.truth(tracer.binary(beats, *keys)), lambda: item, lambda: best)

        items = tracer.sequence(args[0]) if len(args) == 1 else args
        return default if not items and default is not UNBOUND else functools.reduce(better, items)

    return pick


replaces(min)(_extreme("lt", ops.minimum))
replaces(max)(_extreme("gt", ops.maximum))
replaces(any)(lambda tracer, items: ops.any_of(*map(tracer.truth, tracer.sequence(items))))
replaces(all)(lambda tracer, items: ops.all_of(*map(tracer.truth, tracer.sequence(items))))
replaces(bool)(lambda tracer, value=False: tracer.truth(value))
replaces(divmod)(lambda tracer, a, b: (tracer.binary("floordiv", a, b), tracer.binary("mod", a, b)))
replaces(pow)(lambda tracer, a, b, *modulus: pow(a, b, *modulus) if modulus else tracer.binary("pow", a, b))
replaces(setattr)(lambda tracer, target, name, value: tracer.set_attribute(target, name, value))


@replaces(hasattr)
def _hasattr(tracer: Values, value: Any, name: str) -> Any:
    if isinstance(getattr(type(value), name, None), property):
        return True
    found = getattr(value, name, MISSING)
    tracer.reads.attribute(value, name, found)
    return found is not MISSING and tracer.split(found, lambda option: option is not UNBOUND)


@replaces(getattr)
def _getattr(tracer: Values, value: Any, name: str, *default: Any) -> Any:
    return tracer.branch(
        _hasattr(tracer, value, name) if default else True, lambda: tracer.attribute(value, name), lambda: default[0]
    )


@replaces(isinstance)
def _isinstance(tracer: Values, value: Any, kind: Any) -> bool:
    if isinstance(value, Expr) and not tracer.stack[-1].is_library:
        return issubclass(_PYTHON_TYPES[value.dtype.kind], kind)
    tracer.reads.instance_test(value, kind)
    return isinstance(value, kind)


@replaces(type)
def _type(tracer: Values, value: Any) -> Any:
    return _PYTHON_TYPES[value.dtype.kind] if isinstance(value, Expr) else type(value)


@replaces(super)
def _super(tracer: Values, *args: Any) -> Any:
    if not args:
        scope = tracer.stack[-1]
        holder = scope.holder_of("__class__")
        cls = holder.values["__class__"] if holder else scope.host_value("__class__", tracer.reads)
        args = cls, scope.values[scope.function.node.args.args[0].arg]
    return super(*args)


@replaces(print)
def _print(tracer: Values, *values: Any, sep: str = " ", end: str = "\n", flush: bool = False) -> None:
    pieces = [piece for value in values for piece in (sep, value)][1:]
    tracer.emit(Print(*Text.join([*pieces, end]).for_printf()))


@replaces(printf)
def _printf(tracer: Values, desc: Any, *params: Any) -> None:
    if isinstance(desc, Text) and not params:
        return _print(
            tracer, Text(piece.replace("%%", "%") if isinstance(piece, str) else piece for piece in desc.pieces), end=""
        )
    return printf(desc, *params)


@replaces(str)
def _str(tracer: Values, *args: Any) -> Any:
    return Text.join(args) if has_fields(*args) else str(*args)


@replaces(breakpoint)
def _breakpoint(tracer: Values) -> None:
    raise CompileError(
        "breakpoint() works only in the simulator: launch inside `with pyasc.simulate():`, or set PYASC_SIMULATE=1"
    )


# Scalar functions


def _real(value: Scalar) -> Scalar:
    return ops.cast(value, float64)


def _to_integer(rounding: Callable[[Scalar], Scalar]) -> Callable[[Scalar], Scalar]:
    return lambda x: ops.cast(rounding(x) if ops.dtype_of(x).kind == "f" else x, int64)


def _round(value: Scalar, digits: int | None = None) -> Scalar:
    if digits is None:
        return _to_integer(ops.rint)(value)
    return ops.rint(_real(value) * 10.0**digits) / 10.0**digits


def _log(value: Scalar, *base: Scalar) -> Scalar:
    return ops.div(ops.libm("log", value), ops.libm("log", *base)) if base else ops.libm("log", value)


@inline
def _gcd(a: Scalar, b: Scalar) -> Scalar:
    while b != 0:
        a, b = b, a % b
    return abs(a)


def _isqrt(value: Scalar) -> Scalar:
    root = ops.minimum(ops.cast(ops.sqrt(_real(value)), int64), 3037000499)
    return root - (root * root > value)


for _function, _meaning in {
    int: _to_integer(lambda x: x),
    float: _real,
    abs: ops.absolute,
    round: _round,
    math.floor: _to_integer(ops.floor),
    math.ceil: _to_integer(ops.ceil),
    math.trunc: _to_integer(lambda x: x),
    math.sqrt: lambda x: ops.sqrt(_real(x)),
    math.fabs: lambda x: abs(_real(x)),
    math.log: _log,
    math.isnan: lambda x: ops.ne(x, x),
    math.isinf: lambda x: abs(_real(x)) == math.inf,
    math.isfinite: lambda x: abs(_real(x)) < math.inf,
    math.gamma: lambda x: ops.libm("tgamma", x),
    math.degrees: lambda x: x * (180 / math.pi),
    math.radians: lambda x: x * (math.pi / 180),
    math.ldexp: lambda x, n: x * ops.libm("pow", 2, n // 2) * ops.libm("pow", 2, n - n // 2),
    math.modf: lambda x: (ops.libm("copysign", x - ops.trunc(_real(x)), x), ops.trunc(_real(x))),
    math.hypot: lambda *xs: functools.reduce(lambda a, b: ops.libm("hypot", a, b), xs, 0.0),
    math.isclose: lambda a, b, rel_tol=1e-9, abs_tol=0.0: ops.or_(
        a == b,
        ops.and_(
            abs(_real(a - b)) < math.inf,
            abs(a - b) <= ops.maximum(rel_tol * ops.maximum(abs(_real(a)), abs(_real(b))), abs_tol),
        ),
    ),
    math.gcd: lambda *xs: functools.reduce(_gcd, xs),
    math.isqrt: _isqrt,
    math.lcm: lambda *xs: functools.reduce(lambda a, b: abs(ops.floordiv(a, _gcd(a, b)) * b), xs),
}.items():
    _on_scalars(_function, _meaning)  # type: ignore[arg-type]

_LIBM = """
    exp exp2 expm1 log2 log10 log1p pow cbrt sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc
    lgamma fmod remainder copysign nextafter
"""
for _name in _LIBM.split():
    if hasattr(math, _name):
        _on_scalars(getattr(math, _name), functools.partial(ops.libm, _name))
