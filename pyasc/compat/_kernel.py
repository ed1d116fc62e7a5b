"""`asc.jit`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import operator
import typing
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..chip.table import MAX_BLOCKS
from ..errors import CompileError, LaunchError
from ..ir.signature import Options
from ..jit.tracer.expressions import UnsupportedSyntax
from ..jit.variant import Variant
from ..runtime.binding.arguments import Binding
from ..runtime.binding.arrays import is_tensor
from ..runtime.binding.constants import ConstExpr
from ..runtime.kernel import Kernel
from ..runtime.streams import Stream
from ._config import KernelType
from ._errors import ArgumentError, CodegenError, CoreCountError, UnsupportedSyntaxError
from ._tracer import AscTracer

__all__ = ["CodegenOptions", "CompileOptions", "LaunchOptions", "jit"]


@dataclasses.dataclass
class CodegenOptions:
    """Options of `jit` for Huawei's code generator. They have no effect here."""

    capture_exceptions: bool = True
    ir_multithreading: bool = True


@dataclasses.dataclass
class CompileOptions:
    """Options of `jit` for the compiler. Only the first four have an effect here."""

    kernel_type: KernelType | None = None
    matmul_cube_only: bool = False
    insert_sync: bool | None = None
    auto_sync: bool = True
    always_compile: bool = False
    debug: bool = False
    opt_level: int = 3
    verify_sync: bool = False
    auto_sync_log: str = ""
    bisheng_options: Any = None
    strip_loc: bool = False
    run_passes: bool = True
    print_ir_before_all: bool = False


@dataclasses.dataclass
class LaunchOptions:
    """What `kernel[core_num, stream]` says."""

    core_num: int = 0
    stream: Any = None


_OPTIONS = {
    field.name: field.default
    for cls in (CodegenOptions, CompileOptions, LaunchOptions)
    for field in dataclasses.fields(cls)
}


class JitFunction(Kernel):
    """A kernel when it is subscripted, a helper when a kernel calls it, and otherwise the Python function."""

    _queues = False

    def __init__(self, function: Callable[..., Any], settings: dict[str, Any]) -> None:
        given = {**_OPTIONS, **settings}
        cube_only = bool(given["matmul_cube_only"])
        options = Options(strict=False, c_scalars=True, auto_sync=bool(given["auto_sync"]), cube_only=cube_only)
        if given["kernel_type"] is not None:
            options = options.with_type(KernelType(given["kernel_type"]))
            if options.cube_only != options.is_mixed:  # the cube core then joins in only if it has work of its own
                options = options._replace(kernel_type=None)
        super().__init__(function, options)
        for name in _OPTIONS.keys() & inspect.signature(self.__wrapped__).parameters:
            raise RuntimeError(f"{self.__name__}'s parameter '{name}' is named like an option of asc.jit: rename it")
        self._settings = settings
        self._with_settings: dict[str, JitFunction] = {}

    def __getstate__(self) -> Any:
        return self.__wrapped__, self._settings

    def __setstate__(self, state: Any) -> None:
        JitFunction.__init__(self, *state)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __getitem__(self, subscript: Any) -> Callable[..., None]:
        blocks, stream = subscript if type(subscript) is tuple and len(subscript) == 2 else (subscript, None)
        if type(blocks) is not int or not 0 < blocks <= MAX_BLOCKS:
            blocks = self._core_count(blocks)
        return super().__getitem__((blocks, stream) if isinstance(stream, Stream) else blocks)

    def _core_count(self, blocks: Any) -> int:
        with contextlib.suppress(TypeError):
            if 0 < operator.index(blocks) <= MAX_BLOCKS:
                return operator.index(blocks)
        raise CoreCountError(
            f"write [core_num] or [core_num, stream], where core_num is an integer from 1 to "
            f"{MAX_BLOCKS}, not {blocks!r}",
            kernel=self.__name__,
        )

    def _launch_slowly(self, subscript: Any, /, *args: Any, **kwargs: Any) -> None:
        if settings := {name: kwargs.pop(name) for name in list(kwargs) if name in _OPTIONS}:
            if (key := repr(settings)) not in self._with_settings:
                self._with_settings[key] = JitFunction(self.__wrapped__, {**self._settings, **settings})
            self._with_settings[key][subscript](*args, **kwargs)
            return
        with contextlib.ExitStack() as copies:

            def dense(value: Any) -> Any:
                return copies.enter_context(_on_device(value))

            super()._launch_slowly(subscript, *map(dense, args), **{name: dense(kwargs[name]) for name in kwargs})

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Binding:
        try:
            binding = super()._bind(args, kwargs)
        except LaunchError as error:
            raise ArgumentError(_respelled(error.message), kernel=error.kernel) from None
        for name, argument in binding.arguments.items():
            value = argument.value
            if name in self._parameters.constants:
                value, wanted = ConstExpr(value).value, typing.get_args(self.__wrapped__.__annotations__[name])
                if len(wanted) == 1 and type(wanted[0]) in (type, type(KernelType)) and not isinstance(value, wanted):
                    raise ArgumentError(
                        f"argument '{name}' is a ConstExpr[{wanted[0].__name__}], but got {value!r}",
                        kernel=self.__name__,
                    )
            elif value is None or type(value) in (str, list):
                raise ArgumentError(
                    f"argument '{name}' is {value!r}: pass an array, a number or a Struct, or annotate "
                    "the parameter asc.ConstExpr",
                    kernel=self.__name__,
                )
        return binding

    def _new_variant(self, binding: Binding, options: Options) -> Variant:
        new_tracer = functools.partial(AscTracer, insert_sync=self._settings.get("insert_sync"))
        try:
            return Variant(self.__wrapped__, binding.signature, options, new_tracer)
        except CompileError as error:
            kind = UnsupportedSyntaxError if isinstance(error, UnsupportedSyntax) else CodegenError
            raise kind(
                _respelled(error.message), id=error.id, kernel=error.kernel, frames=error.frames
            ) from error.__cause__


def _respelled(message: str) -> str:
    for name in ("ConstExpr", "static_range", "array", "TPipe"):
        message = message.replace(f"pyasc.{name}", f"asc.{name}")
    return message


@contextlib.contextmanager
def _on_device(value: Any) -> Iterator[Any]:
    """The front end copies arrays in and out, so any will do. Only those that cannot be used as they are need it."""
    if isinstance(value, np.ndarray) and not value.flags.c_contiguous:
        yield (dense := value.copy())
        if value.flags.writeable and dense.tobytes() != value.tobytes():
            value[...] = dense
    elif is_tensor(value) and not value.is_contiguous():
        yield (dense := value.detach().contiguous())
        if not dense.equal(value) and 0 not in value.stride():
            value.detach().copy_(dense)
    else:
        yield value.detach() if is_tensor(value) and value.requires_grad else value


def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Marks a kernel or a helper. It goes on where the device would, its scalars follow C, and its launches are
    synchronous."""
    for name in options.keys() - _OPTIONS.keys():
        raise RuntimeError(f"asc.jit has no option '{name}': its options are {', '.join(_OPTIONS)}")
    return functools.partial(jit, **options) if fn is None else JitFunction(fn, options)
