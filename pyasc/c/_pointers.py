"""Pointers into UB, and how calls over pointers are put together from the tensor instructions."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ..errors import CompileError
from ..ir import events
from ..language import checks
from ..language.builder import instruction, instruction_name, note
from ..language.tensors import GlobalAddress, GlobalTensor, LocalTensor, Pointer, local_tensor

Call = Callable[..., Any]
Table = dict[str, Callable[[], Any]]  # makes each public name on first use


class UbufPointer(Pointer):
    """A typed pointer into UB, from `ubuf`. `p + k` is k elements further on, and `p[k]` is that element."""


def local(pointer: Any, name: str) -> LocalTensor:
    if not isinstance(pointer, UbufPointer):
        raise CompileError(
            f"{instruction_name()}: {name} must point into UB, as pyasc.c.ubuf(dtype, n) does, but is "
            f"{checks.describe(pointer)}"
        )
    span = pointer._span
    return local_tensor(span, pointer.dtype, span.upper - span.address)


def in_global_memory(pointer: Any, name: str) -> GlobalTensor:
    tensor = GlobalTensor()
    tensor.SetGlobalBuffer(checks.expect(pointer, GlobalAddress, name))
    return tensor


def define(
    name: str, doc: str, forms: list[list[str]], body: Call, pipe: str, dtypes: Any = (), sync: bool = False
) -> Call:
    """An overloaded call. Each form lists its parameters, and `body` gets the arguments of the one that fits."""
    signatures = [
        inspect.Signature([inspect.Parameter(parameter, inspect.Parameter.POSITIONAL_OR_KEYWORD) for parameter in form])
        for form in forms
    ]

    def call(*args: Any, **kwargs: Any) -> None:
        for form in forms:
            if len(args) <= len(form) and set(form[len(args) :]) == set(kwargs):
                body(**dict(zip(form, args, strict=False)), **kwargs)
                if sync:
                    note(events.Barrier())
                return
        raise CompileError(f"{name} takes {' or '.join(map(str, signatures))}")

    call.__name__, call.__qualname__, call.__module__, call.__doc__ = name, name, "pyasc.c", doc
    vars(call).update(signatures=signatures, __signature__=signatures[0])
    return instruction(pipe, dtypes)(call)


def with_sync(name: str, make: Callable[[str, bool], Call]) -> Table:
    """A call, and its twin that ends with `asc_sync()`."""
    return {name + suffix: functools.partial(make, name + suffix, bool(suffix)) for suffix in ("", "_sync")}
