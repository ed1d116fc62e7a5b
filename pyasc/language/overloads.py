"""Names that Ascend C gives to two instructions."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any


def overloaded(
    first: Callable[..., Any], second: Callable[..., Any], marks: Callable[[Any], bool], *keywords: str
) -> Any:
    """`first`, unless the call has one of the `keywords`, or positional arguments that `marks` accepts."""

    def chosen(args: Any, kwargs: Any) -> Callable[..., Any]:
        return second if marks(args) or any(keyword in kwargs for keyword in keywords) else first

    @functools.wraps(first)
    def either(*args: Any, **kwargs: Any) -> Any:
        return chosen(args, kwargs)(*args, **kwargs)

    vars(either).update(chosen=chosen)  # for the exporter
    either.__module__ = "pyasc"  # where a pickle finds it: its first module holds `first`
    parameters = inspect.signature(second).parameters
    either.__doc__ = f"{first.__doc__}\n\n    `{first.__name__}({', '.join(parameters)})`: {second.__doc__}"
    return either


def has(*kinds: type) -> Callable[[Any], bool]:
    """Marks the calls with an argument of one of these types."""
    return lambda args: any(isinstance(arg, kinds) for arg in args)
