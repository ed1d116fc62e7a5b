"""The chips that can be simulated, and which of them is the current one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from .table import MESSAGE_BYTES, UB_BYTES


class Platform(NamedTuple):
    """A chip. `ub_size` is what the host query reports: the physical UB less 256 bytes kept for messages."""

    name: str
    aiv_cores: int
    aic_cores: int
    ub_size: int = UB_BYTES - MESSAGE_BYTES


_CHIPS_BY_CUBE_CORES = {
    24: ("910B1", "910B2", "910B2C", "910_9381", "910_9382", "910_9391", "910_9392"),
    20: ("910B3", "910B4", "910B4-1", "910_9362", "910_9363", "910_9372"),
}
PLATFORMS = {
    f"Ascend{chip}": Platform(f"Ascend{chip}", 2 * cubes, cubes)
    for cubes, chips in _CHIPS_BY_CUBE_CORES.items()
    for chip in chips
}

current = PLATFORMS["Ascend910B1"]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_memos: list[Any] = []


def get_platform() -> Platform:
    """The chip that kernels are compiled and tiled for."""
    return current


def set_platform(name: str | Platform) -> None:
    """Chooses the chip for the whole process, such as "Ascend910B4"."""
    global current
    current = find_platform(name)
    for memo in _memos:
        memo.cache_clear()


def memoized(function: _Function) -> _Function:
    """Remembers a function's results until the platform changes. To it, 8 and 8.0 are different arguments."""

    @functools.lru_cache(maxsize=4096, typed=True)
    @functools.wraps(function)
    def compute(*args: Any, **kwargs: Any) -> Any:
        while True:  # another thread may change the platform meanwhile
            platform = current
            result = function(*args, **kwargs)
            if platform is current:
                return result

    _memos.append(compute)
    return cast(_Function, compute)


def find_platform(name: str | Platform) -> Platform:
    wanted = str(getattr(name, "name", name)).lower().replace("-", "_")
    for platform in PLATFORMS.values():
        if platform.name.lower().replace("-", "_") == wanted:
            return platform
    raise ValueError(f"unknown platform {name!r}: choose one of {', '.join(PLATFORMS)}")
