"""Turns a Python function into IR by walking its syntax tree, and evaluating as much of it as it can."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from ..._collector import rare_collections
from ...chip.table import MAX_BLOCKS
from ...errors import CompileError
from ...ir.dtypes import float64, int64
from ...ir.expr import NotConstant, Scalar, Var, retaining
from ...ir.program import Program
from ...ir.signature import Options, ScalarType, Signature, constants, words
from ...language.builder import cores_per_block, declared_features
from ...language.kinds import ASKS_KIND, TRACED_ON_CUBE, USES_CUBE
from ...language.parameters import materialize
from ...language.tensors import EXACT_ADDRESSES
from ..watch import Watch
from . import (
    builtins,  # noqa: F401
    kernel_types,
)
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


def trace(
    function: Callable[..., Any],
    signature: Signature,
    options: Options,
    new_tracer: Callable[..., Tracer] | None = None,
) -> tuple[Program, Watch]:
    """The kernel's IR, and the host values that it depends on. `new_tracer` makes the tracer of another dialect."""

    def trace_as(options: Options, features: set[str]) -> tuple[Program, Watch]:
        features |= declared_features(options) | ({EXACT_ADDRESSES} if options.exact_addresses else set())
        return _attempts(new_tracer or Tracer, function, signature, options, features)

    with room_to_recurse(), retaining(), rare_collections():
        with contextlib.suppress(_Undecided):
            return trace_as(options, set())
        features: set[str] = set()
        try:
            trial, watch = trace_as(kernel_types.on_both_kinds(options), features)
        except CompileError:
            if USES_CUBE in features:
                raise
            return trace_as(options, {ASKS_KIND})
        options = kernel_types.inferred(options, trial, USES_CUBE in features)
        if options is trial.options:
            return trial, watch
        program, more = trace_as(options, {ASKS_KIND, *features & {USES_CUBE}})
        return program, _joined(more, watch)


def _joined(watch: Watch, other: Watch) -> Watch:
    """What only the cube core's code reads may decide whether that core runs."""
    for name, entries in vars(other).items():
        setattr(
            watch, name, entries + getattr(watch, name) if type(entries) is list else entries and getattr(watch, name)
        )
    return watch


class _Undecided(Exception):
    """A kernel with no type may need its cube cores."""


def _attempts(
    new_tracer: Callable[..., Tracer],
    function: Callable[..., Any],
    signature: Signature,
    options: Options,
    features: set[str],
) -> tuple[Program, Watch]:
    first_error: CompileError | None = None
    open_features = {ASKS_KIND, USES_CUBE} - features if options.is_open else set()
    while not open_features & features:
        tracer = new_tracer(options, features, CArithmetic() if options.c_scalars else Arithmetic())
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
    raise _Undecided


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

    tracer.block_index = Var("block", int64, (0, 3 * MAX_BLOCKS))
    tracer.block_count = Var("blocks", int64, (1, MAX_BLOCKS))
    if not isinstance(function, FunctionType):
        raise CompileError("a kernel must be a plain Python function")
    arguments = tracer.parameters(materialize(signature, read, tracer.heap.created)())
    tracer.reads.reached(tuple(constants(signature)))
    args, kwargs = _call_with(Function.of(function), arguments)
    options = tracer.options

    def run(on_cube: bool | None) -> None:
        TRACED_ON_CUBE.set(on_cube)
        tracer.inline(function, args, kwargs)
        raise PathEnded  # nothing follows, so the two kinds' states need not meet

    with contextlib.suppress(PathEnded):
        if options.is_mixed:
            tracer.branch(tracer.block_index % options.team_size != 0, lambda: run(False), lambda: run(True))
        run(None)
    program = Program(
        function.__name__,
        options,
        variables,
        names,
        tracer.block_index,
        tracer.block_count,
        tracer.body,
        options.team_size if options.is_mixed else cores_per_block(options, tracer.has),
        tracer.widens_numpy_scalars,
    )
    for number, statement in enumerate(program.statements()):
        statement.number = number
    return program


def _call_with(function: Function, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    spec = function.node.args
    args = [arguments.pop(parameter.arg) for parameter in (*spec.posonlyargs, *spec.args)]
    args += arguments.pop(spec.vararg.arg, ()) if spec.vararg else ()
    return args, arguments
