"""`asc.lib.runtime`. Launches are synchronous, so a stream never holds any work."""

from __future__ import annotations

from ..chip import platforms
from ._config import Backend, Chosen, Platform, set_device

__all__ = [
    "create_stream",
    "current_device",
    "current_platform",
    "current_stream",
    "destroy_stream",
    "device_count",
    "get_soc_version",
    "is_available",
    "is_model",
    "set_device",
    "synchronize",
    "use_model",
    "use_npu",
]


class IdleStream:
    """Only a name to launch on."""

    def synchronize(self) -> None:
        pass


_DEFAULT = IdleStream()


def current_stream(device_id: int | None = None) -> IdleStream:
    return _DEFAULT


def create_stream(device_id: int | None = None) -> IdleStream:
    return IdleStream()


def destroy_stream(stream: object = None) -> None:
    pass


def synchronize(stream: object = None) -> None:
    pass


def current_device() -> int:
    return Chosen.device


def device_count() -> int:
    return 1


def is_available() -> bool:
    return True


def is_model() -> bool:
    return Chosen.backend is Backend.Model


def use_model(custom_lib_prefix: str | None = None) -> None:
    Chosen.backend = Backend.Model


def use_npu() -> None:
    Chosen.backend = Backend.NPU


def get_soc_version() -> Platform:
    return Platform(current_platform())


def current_platform() -> str:
    return platforms.current.name
