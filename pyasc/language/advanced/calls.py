"""The calling conventions of the high-level instructions.

Ascend C puts the optional temporary buffer before the count and Huawei's Python after it, and several names are
overloaded. So positional arguments are first given names, by their types.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ...errors import CompileError
from ...ir.dtypes import DType, float32, uint8
from .. import checks, state
from ..builder import current, instruction
from ..tensors import LocalTensor

TEMP = "temp_buffer"
_HINTS = ("is_reuse_source", "is_basic_block")  # C++ takes these nearly everywhere, and mostly ignores them
Instruction: TypeAlias = Callable[..., Any]
# Given a call's positional and keyword arguments, the names of the positional ones.
Form: TypeAlias = Callable[[Sequence[Any], Mapping[str, Any]], Sequence[str]]


def is_tensor(value: object) -> bool:
    return isinstance(value, LocalTensor)


def is_bytes(value: object) -> bool:
    return isinstance(value, LocalTensor) and value.dtype is uint8


def flag(value: Any, name: str) -> bool:
    """A template argument."""
    return bool(checks.constant(value, name))


def reuses(is_reuse_source: Any, dtype: DType, *names: str) -> tuple[str, ...]:
    """The sources that the device then works in, which it does only in float32."""
    return names if is_reuse_source is True and dtype is float32 else ()


def with_temp(
    args: Sequence[Any], names: Sequence[str], operands: int, is_temp: Callable[[object], bool] = is_tensor
) -> list[str]:
    """`names`, with the temporary buffer moved to where the call has it, after the `operands`, or else left out."""
    others, usual = [name for name in names if name != TEMP], names.index(TEMP)
    places = [index for index in range(operands, len(args)) if is_temp(args[index])]
    if usual < len(args) and args[usual] is None:
        places.append(usual)
    elif "count" in names and max(usual, count := names.index("count")) < len(args) and args[count] is None:
        places.extend([count] if abs(count - usual) == 1 and not isinstance(args[usual], bool) else [])
    return [*others[: places[0]], TEMP, *others[places[0] :]] if places else others


def positional_names(function: Callable[..., Any]) -> list[str]:
    return [
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]


def high_level(
    dtypes: Sequence[DType] | str,
    operands: int = 2,
    form: Form | None = None,
    name: str = "",
    doc: str = "",
    resets_mask: bool = True,
) -> Callable[[Instruction], Instruction]:
    """Defines an instruction whose temporary buffer may stand anywhere after its first `operands` arguments, or whose
    `form` names its arguments. A member of a family brings its own `name` and `doc`."""

    def decorate(function: Instruction) -> Instruction:
        if name:
            function.__name__, function.__qualname__, function.__doc__ = name, name, doc
        own_names = functools.cache(lambda: positional_names(function))

        def names_for(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[str]:
            names = form(args, kwargs) if form else own_names()
            return with_temp(args, names, operands) if not form and TEMP in names else names

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            arguments = _by_name(function, names_for(args, kwargs), args, kwargs)
            if arguments.get(TEMP) is not None:
                checks.expect(arguments[TEMP], LocalTensor, TEMP)
            if resets_mask:  # as the device's library leaves it
                state.set_counter_mode(False)
                state.set_mask()
            for hint in _HINTS:
                if hint in kwargs and hint not in inspect.signature(function).parameters:
                    del arguments[hint]
            builder = current()
            builder.emitted = []
            try:
                return function(**arguments)
            finally:
                builder.emitted = None

        vars(call).update(names_for=names_for)  # for the exporter
        return instruction("V", dtypes)(call)

    return decorate


def _by_name(
    function: Instruction, names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    if len(args) > len(names):
        raise CompileError(
            f"{function.__name__} got {len(args)} positional arguments, but this form takes ({', '.join(names)})"
        )
    if repeated := [name for name in names[: len(args)] if name in kwargs]:
        raise CompileError(f"{function.__name__} got {repeated[0]} both by position and by keyword")
    return {**dict(zip(names, args, strict=False)), **kwargs}
