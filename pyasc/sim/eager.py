"""Runs a kernel as the plain Python that it is, so that debuggers and coverage see it."""

from __future__ import annotations

import ast
import bdb
import functools
import inspect
import os
import sys
import textwrap
import traceback
import weakref
from collections.abc import Callable, Mapping, Sequence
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
from ..ir.signature import Options, ScalarType
from ..ir.statements import Site, Statement
from ..language.builder import MIX, Builder, Mutable, cores_per_block, declared_features, is_library
from ..language.parameters import materialize
from ..language.spelling import missing_attribute
from ..language.tensors import EXACT_ADDRESSES
from ..language.vector.reducing import READS_RESULTS
from . import numbers
from .machine.core import Core
from .machine.elements import converts_directly, ordinary_element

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

    def __init__(self, options: Options) -> None:
        self._options = options
        self.assumed = {EXACT_ADDRESSES, READS_RESULTS}  # harmless, and they save starting over
        self.assumed |= declared_features(options)
        self.denied = {MIX}

    @property
    def instances_per_block(self) -> int:
        return cores_per_block(self._options, self.assumed.__contains__)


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


_frame = functools.lru_cache(maxsize=4096)(Frame)  # quicker than making one, and then quicker to compare


class Eager(Builder):
    def __init__(self, core: Core, features: Features) -> None:
        super().__init__(core.launch.options)
        self.block_index, self.block_count = core.index, core.launch.blocks
        self._core = core
        self._features = features
        self._blamed: tuple[tuple[Frame, ...] | None, int] = None, 0  # an instruction with an unwritten scalar operand
        self._arrays: dict[int, tuple[tuple[Frame, ...], Callable[[], Any]]] = {}  # by number, oldest first

    def run(self, function: Callable[..., Any]) -> None:
        launch = self._core.launch
        self._entry = sys._getframe()

        def read(word: int, kind: ScalarType | None) -> Scalar:
            value = launch.words[word]
            return numbers.Float(value) if isinstance(value, float) else value

        try:
            with self.activated():
                call = inspect.BoundArguments(inspect.signature(function), materialize(launch.signature, read))
                function(*call.args, **call.kwargs)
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

    def frames(self) -> tuple[Frame, ...]:
        stack, frame = [], sys._getframe(1)
        while frame is not self._entry and (caller := frame.f_back):
            if _is_users(frame.f_code.co_filename):
                stack.append(_frame(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
            frame = caller
        return tuple(stack[::-1])

    def emit(self, statement: Statement, result: DType | None = None) -> Scalar:
        core = self._core
        site = statement.site = self.site or Site(self.frames())
        core.scalar_blame = self._blamed[1] if site.frames is self._blamed[0] else 0
        value = core.run(statement)
        if result is None:
            return None
        if core.result_blame and site.pipe != "S":
            self._blamed = site.frames, core.result_blame
        return ops.const(to_python(value, result), result)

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
        site = self.site
        if site is None or site.frames is self._blamed[0] or access.dtype is uint64:  # which a kernel sees as signed
            return None
        return ordinary_element(self._core, site, access, index, written)

    def _used(self, blame: int) -> None:
        if self.site:
            self._blamed = self.site.frames, blame
        else:
            self._core.monitor.decided(blame, Site(self.frames()))

    def declare(self, array: Mutable, end: Scalar) -> int:
        """Python's loops all look alike from here. So a line takes back an array of its own that nothing refers to any
        more, or its oldest one if UB is full."""
        frames = self.frames()
        own = {number: lease() for number, (place, lease) in self._arrays.items() if place == frames}
        reusable = [number for number, lease in own.items() if lease is None] or (list(own) if end > UB_BYTES else [])
        number = reusable[0] if reusable else len(self._arrays)
        self._arrays.pop(number, None)
        self._arrays[number] = frames, weakref.ref(vars(array).setdefault("_lease", Mutable()))
        return number

    def peek(self, access: Access, count: Scalar | None) -> Any:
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
            if feature in self._features.denied:
                raise StartOver
