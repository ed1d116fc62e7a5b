"""The pointer-style C API. `__init__.pyi` is generated from these definitions, for editors."""

from typing import Any as _Any

from . import _compute, _core


def __getattr__(name: str) -> _Any:
    if name == "__all__":
        return __dir__()
    for calls in (_core.CALLS, _compute.CALLS):
        if name in calls:
            return globals().setdefault(name, calls[name]())
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_core.CALLS, *_compute.CALLS])
