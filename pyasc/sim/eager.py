"""Runs a kernel as the plain Python that it is, so that debuggers and coverage see it."""

from __future__ import annotations

import ast
import bdb
import contextlib
import functools
import inspect
import itertools
import os
import sys
import textwrap
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType
from typing import Any, TypeVar

import numpy as np

from .. import _lazy
from ..chip.table import UB_BYTES
from ..errors import CompileError, Error, Frame, KernelError
from ..ir import ops
from ..ir.dtypes import DType, uint64
from ..ir.evaluate import to_python
from ..ir.expr import Scalar
from ..ir.memory import Access
from ..ir.program import Program
from ..ir.signature import Options, ScalarType
from ..ir.statements import Site, Statement
from ..language.builder import MIX, Builder, Mutable, PathEnded, cores_per_block, declared_features, is_library
from ..language.kinds import ASKS_KIND, USES_CUBE
from ..language.parameters import materialize
from ..language.spelling import missing_attribute
from ..language.tensors import EXACT_ADDRESSES
from . import numbers
from .checks.origins import WRAP, Origin
from .machine.core import Core
from .machine.elements import converts_directly, ordinary_element
from .replay import Place, Recorder

R = TypeVar("R")
_STANDARD_LIBRARY, _NUMPY = (os.path.dirname(inspect.getfile(module)) + os.sep for module in (ast, np))


class PythonDiffers(Exception):
    """Python raised where compiled code may go on, as for `math.log(0)`, or fault, as for a name that one path did not
    set. `error` stands if nothing can tell."""

    def __init__(self, error: Error) -> None:
        self.error = error


class StartOver(Exception):
    """The kernel has declared a feature, such as a Matmul's two cores a block, that it needed from its start."""


class Features:
    """What a launch assumes about its kernel, as the tracer does."""

    def __init__(self, options: Options, trace: Callable[[], Program | None]) -> None:
        self.options, self._trace = options, trace if options.is_open else None
        self.assumed = {EXACT_ADDRESSES}  # harmless, and it saves starting over
        self.assumed |= declared_features(options)
        self.denied = {MIX}

    @property
    def instances_per_block(self) -> int:
        return cores_per_block(self.options, self.assumed.__contains__)

    def infer_type(self) -> None:
        """Only a trace can tell what the other kind of core would do. A kernel that has none keeps its options."""
        trace, self._trace = self._trace, None
        with contextlib.suppress(CompileError):
            if trace and (program := trace()) and (kind := program.options.kernel_type) is not None:
                self.options = self.options.with_type(kind)
                self.assumed |= declared_features(self.options)
                raise StartOver


@functools.lru_cache(maxsize=256)
def _untraceable_lines(code: CodeType, file: str) -> set[int]:
    """`file` is part of the key, as equal code objects may come from different files."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, SyntaxError):
        return set()
    return {
        code.co_firstlineno + node.lineno - 1
        for node in ast.walk(tree)
        if isinstance(node, ast.Try | ast.Yield | ast.YieldFrom | ast.Global | ast.Match)
    }


def refuse_untraceable(function: Callable[..., Any], trace: Callable[[], object]) -> None:
    """Python runs some syntax that the tracer refuses. If the kernel's own body has any, the tracer has its say."""
    code = getattr(function, "__code__", None)
    if code and (lines := _untraceable_lines(code, code.co_filename)):
        try:
            trace()
        except CompileError as error:
            if error.file == code.co_filename and error.line in lines:
                raise


@functools.cache
def _is_users(file: str) -> bool:
    """Whether a file holds kernel code, rather than something that kernel code calls."""
    is_standard = file.startswith((_STANDARD_LIBRARY, "<frozen ")) and "-packages" not in file
    return not (is_library(file) or is_standard or file.startswith((_lazy.__file__, _NUMPY)))


class Eager(Builder):
    follows_objects = False

    def __init__(self, core: Core, features: Features) -> None:
        super().__init__(core.launch.options)
        self.block_count = core.launch.blocks
        self._emitted: list[Statement] | None = None  # by a call that is being recorded, while it can be replayed
        self._core, self._own_registers = core, self.registers
        self._features = features
        self._blame = 0  # of the scalar operands of the instruction in progress
        self.foreign_frames: tuple[Frame, ...] | None = None  # the calls in progress, if the kernel is not Python
        self._arrays: dict[int, tuple[tuple[Frame, ...], Callable[[], Any]]] = {}  # by number, oldest first

    @property
    def block_index(self) -> int:  # type: ignore[override]
        self._emitted = None
        return self._core.index

    def run(self, function: Callable[..., Any]) -> None:
        launch = self._core.launch
        self._entry = sys._getframe()

        def read(word: int, kind: ScalarType | None) -> Scalar:
            value = launch.words[word]
            return numbers.Float(value) if isinstance(value, float) else value

        try:
            with self.activated():
                if function not in launch.places:
                    launch.places[function] = inspect.signature(function), materialize(launch.signature, read)
                parameters, arguments = launch.places[function]
                call = inspect.BoundArguments(parameters, arguments())
                function(*call.args, **call.kwargs)
        except PathEnded:
            pass
        except (bdb.BdbQuit, StartOver):
            raise
        except Exception as raised:
            frames = tuple(
                Frame(frame.f_code.co_filename, line, frame.f_code.co_name)
                for frame, line in traceback.walk_tb(raised.__traceback__)
                if _is_users(frame.f_code.co_filename)
            )
            if not isinstance(raised, Error):
                raise self._translated(raised, frames) from raised
            raised.frames = raised.frames or frames
            raise
        finally:
            del self._entry

    def _translated(self, raised: Exception, frames: tuple[Frame, ...]) -> Exception:
        """What compiled code raises for the mistake that made Python raise."""

        def fault(id: str, message: str) -> Error:
            return KernelError(message, id=id, kernel=self._core.launch.name, frames=frames, block=self.block_index)

        text = str(raised)
        if isinstance(raised, AssertionError):
            return fault("assertion", text or "the assertion failed")
        if isinstance(raised, IndexError):
            return fault("index-out-of-range", text)
        if isinstance(raised, ValueError) and text.startswith("range()"):
            return fault("division-by-zero", "the step of a range is zero")
        if isinstance(raised, ZeroDivisionError):
            error = fault("division-by-zero", "an integer is divided by zero")
            return error if "integer" in text else PythonDiffers(error)
        if isinstance(raised, AttributeError) and raised.name:
            text = missing_attribute(raised.obj, raised.name)
        else:
            text = f"{type(raised).__name__}: {text}"
        error = CompileError(text, kernel=self._core.launch.name, frames=frames)
        return PythonDiffers(error)

    def _stack(self, frame: Any) -> tuple[int, ...]:
        """Two numbers for each call in progress. A line number is slow to find."""
        stack: list[int] = []
        entry = self._entry
        while frame is not entry and frame is not None:
            stack += id(frame.f_code), frame.f_lasti
            frame = frame.f_back
        return tuple(stack)

    def frames(self) -> tuple[Frame, ...]:
        if self.foreign_frames is not None:
            return self.foreign_frames
        known = self._core.launch.places.get(stack := self._stack(sys._getframe(1)))
        if known is None:
            calls = [call for call, _ in itertools.islice(traceback.walk_stack(sys._getframe(1)), len(stack) // 2)]
            codes = [call.f_code for call in calls]  # which keep their ids while they are held
            frames = [
                Frame(code.co_filename, call.f_lineno, code.co_name) for call, code in zip(calls, codes, strict=True)
            ]
            known = self._core.launch.places[stack] = tuple(at for at in frames[::-1] if _is_users(at.file)), codes
        return known[0]  # type: ignore[no-any-return]

    def perform(self, function: Callable[..., R], pipe: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> R:
        core, registers, places = self._core, self.registers, self._core.launch.places
        stack = self._stack(sys._getframe(2)) if self.foreign_frames is None else self.foreign_frames
        place = places.get(call := (function, stack))
        if place is None:
            site = Site(self.frames(), function.__name__, pipe)
            place = places[call] = places.setdefault((function, site), Place(site))
        core.monitor.next_instruction()
        core.scalar_blame = core.scalar_origin = 0
        if place.is_replayable:
            key, addresses = place.key(args, kwargs)
            if replay := place.find(key, registers):
                return replay.run(core, registers, args, addresses)  # type: ignore[no-any-return]
        self.site = place.site
        try:
            if place.is_replayable and place.has_met(key):
                recorded = functools.partial(self._recorded, function, args, kwargs)
                return place.record(recorded, registers, args, kwargs)  # type: ignore[no-any-return]
            return function(*args, **kwargs)
        finally:
            self.site, self.registers, self._emitted, self._blame = None, registers, None, 0

    @contextlib.contextmanager
    def interrupted(self) -> Iterator[None]:
        """For kernel code that the instruction in progress calls, whose instructions are their own."""
        saved = self.site, self.registers, self.foreign_frames
        self.site, self.registers, self._emitted = None, self._own_registers, None
        yield
        self.site, self.registers, self.foreign_frames = saved
        self._core.monitor.next_instruction()

    def _recorded(
        self, function: Callable[..., R], args: tuple[Any, ...], kwargs: dict[str, Any], recorder: Recorder
    ) -> tuple[R, list[Statement] | None]:
        self.registers, self._emitted = recorder, []  # type: ignore[assignment]
        return function(*args, **kwargs), self._emitted

    def emit(self, statement: Statement, result: DType | None = None) -> Scalar:
        core = self._core
        if self.site is None:
            core.monitor.next_instruction()
        site = statement.site = self.site or Site(self.frames())
        if result is not None:
            self._emitted = None
        elif self._emitted is not None:
            self._emitted.append(statement)
        core.use_scalar(self._blame)
        value = core.run(statement)
        if result is None:
            return None
        if core.result_blame and site.pipe != "S":
            self._blame = core.result_blame
        return ops.const(to_python(value, result), result)

    def cast(self, value: Scalar, dtype: DType) -> Scalar:
        blame = 0
        if isinstance(value, numbers.Unwritten) and value.blame < 0:
            value, blame = value.value, value.blame
        result = ops.widen(ops.convert(value, dtype))
        if type(value) is int and dtype.kind in "iu" and dtype.bits < 64 and result != value and self.site is None:
            blame = blame or -self._core.origins.number(Origin(WRAP, Site(self.frames()), dtype))
        return numbers.unwritten(result, blame, self._used) if blame else result

    def load(self, src: Access, index: Scalar) -> Scalar:
        element = self._ordinary_element(src, index, written=False)
        value = super().load(src, index) if element is None else element.item()
        value, blame = numbers.Float(value) if isinstance(value, float) else value, self._core.result_blame
        return numbers.unwritten(value, blame, self._used) if blame else value

    def store(self, dst: Access, index: Scalar, value: Scalar) -> None:
        element = self._ordinary_element(dst, index, written=True) if converts_directly(value, dst.dtype) else None
        if element is None:
            super().store(dst, index, value)
        else:
            element[0] = value

    def _ordinary_element(self, access: Access, index: Scalar, written: bool) -> Any:
        site, self._emitted = self.site, None
        if site is None or self._blame or access.dtype is uint64:  # which a kernel sees as signed
            return None
        return ordinary_element(self._core, site, access, index, written)

    def _used(self, blame: int, is_index: bool) -> None:
        self._emitted = None
        if self.site and not (is_index and blame < 0):
            self._blame = max(self._blame or blame, blame)
        else:
            self._core.monitor.decided(blame, self.site or Site(self.frames()), is_index)

    def declare(self, array: Mutable, end: Scalar) -> int:
        """Python's loops all look alike from here. So a line takes back an array of its own that nothing refers to any
        more, or its oldest one if UB is full."""
        frames, self._emitted = self.frames(), None
        own = {number: lease() for number, (place, lease) in self._arrays.items() if place == frames}
        reusable = [number for number, lease in own.items() if lease is None] or (list(own) if end > UB_BYTES else [])
        number = reusable[0] if reusable else len(self._arrays)
        self._arrays.pop(number, None)
        self._arrays[number] = frames, weakref.ref(vars(array).setdefault("_lease", Mutable()))
        return number

    def peek(self, access: Access, count: Scalar | None) -> Any:
        self._emitted = None
        return self._core.peek(access, count)

    def call(self, function: Callable[..., R], *args: Any, **kwargs: Any) -> R:
        return function(*args, **kwargs)

    def inline(self, function: Callable[..., R], args: Sequence[Any], kwargs: Mapping[str, Any]) -> R:
        return function(*args, **kwargs)

    def has(self, feature: str) -> bool:
        if feature not in self._features.assumed:
            self._features.denied.add(feature)
        return feature in self._features.assumed

    def needs(self, feature: str) -> None:
        if feature not in self._features.assumed:
            self._features.assumed.add(feature)
            if feature in (ASKS_KIND, USES_CUBE):
                self._features.infer_type()
            if feature in self._features.denied:
                raise StartOver
