"""Turns a Python function into IR by walking its syntax tree, and evaluating as much of it as it can."""

from __future__ import annotations

import contextlib
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from ...chip.table import MAX_BLOCKS
from ...errors import CompileError
from ...ir.dtypes import float64, int64
from ...ir.expr import NotConstant, Scalar, Var, retaining
from ...ir.program import Program
from ...ir.signature import Constant, Options, Record, ScalarType, Signature, words
from ...language.builder import cores_per_block, declared_features
from ...language.parameters import materialize
from ...language.tensors import EXACT_ADDRESSES
from ..watch import Watch
from . import builtins  # noqa: F401
from .arithmetic import Arithmetic
from .c_scalars import CArithmetic
from .flow import LimitError, PathEnded, Restart
from .heap import Mark
from .scopes import Function
from .statements import UNROLL, Tracer
from .values import MAX_DEPTH

_FRAMES_PER_CALL = 60
_lock = threading.RLock()


@contextlib.contextmanager
def room_to_recurse() -> Iterator[None]:
    """For deep calls while tracing, and for the deep nests of statements that they leave to the later stages."""
    with _lock:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + MAX_DEPTH * _FRAMES_PER_CALL)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """A trace keeps most of what it allocates, so looking for garbage meanwhile only slows a long one down."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def trace(
    function: Callable[..., Any],
    signature: Signature,
    options: Options,
    new_tracer: Callable[..., Tracer] | None = None,
) -> tuple[Program, Watch]:
    """The kernel's IR, and the host values that it depends on. `new_tracer` makes the tracer of another dialect."""
    features = declared_features(options) | ({EXACT_ADDRESSES} if options.exact_addresses else set())
    first_error: CompileError | None = None
    with room_to_recurse(), retaining(), _no_collection():
        while True:
            tracer = (new_tracer or Tracer)(options, features, CArithmetic() if options.c_scalars else Arithmetic())
            try:
                with tracer.activated():
                    return _trace(tracer, function, signature), tracer.reads.watch
            except Restart:
                continue
            except CompileError as error:
                first_error = first_error or error
                if isinstance(error, NotConstant) and UNROLL not in features:
                    features.add(UNROLL)
                    continue
                first_error.kernel = function.__name__
                if isinstance(first_error, NotConstant | LimitError):  # these only steer the tracer
                    first_error.__class__ = CompileError  # type: ignore[assignment]
                raise first_error.with_traceback(None) from first_error.__cause__
            finally:
                tracer.heap.undo(Mark(0, 0))  # kernel code leaves the host's objects as they were


def _trace(tracer: Tracer, function: Callable[..., Any], signature: Signature) -> Program:
    names = list(words(signature))
    variables = [Var(name, int64) for name in names]

    def read(word: int, kind: ScalarType | None) -> Scalar:
        if kind is None:
            variables[word] = Var(f"{names[word]}.nbytes", int64, (0, 2**48))
            return variables[word]
        if kind.dtype.kind == "f":
            variables[word] = Var(names[word], float64)
        return tracer.arithmetic.parameter(variables[word], kind)

    tracer.block_index = Var("block", int64, (0, 2 * MAX_BLOCKS))
    tracer.block_count = Var("blocks", int64, (1, MAX_BLOCKS))
    if not isinstance(function, FunctionType):
        raise CompileError("a kernel must be a plain Python function")
    arguments = materialize(signature, read, tracer.heap.created)
    tracer.reads.reached(tuple(_constants(signature)))
    args, kwargs = _call_with(Function.of(function), arguments)
    with contextlib.suppress(PathEnded):
        tracer.inline(function, args, kwargs)
    program = Program(
        function.__name__,
        tracer.options,
        variables,
        names,
        tracer.block_index,
        tracer.block_count,
        tracer.body,
        cores_per_block(tracer.options, tracer.has),
    )
    for number, statement in enumerate(program.statements()):
        statement.number = number
    return program


def _constants(signature: Signature) -> Iterator[Any]:
    for _, kind in signature:
        if isinstance(kind, Constant):
            yield kind.value
        elif isinstance(kind, Record):
            yield from _constants(kind.fields)


def _call_with(function: Function, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    spec = function.node.args
    args = [arguments.pop(parameter.arg) for parameter in (*spec.posonlyargs, *spec.args)]
    args += arguments.pop(spec.vararg.arg, ()) if spec.vararg else ()
    return args, arguments
