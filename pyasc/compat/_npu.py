"""`torch.npu` and `torch_npu.npu`: what programs ask of the device before they launch."""

from __future__ import annotations

from typing import Any

import torch

from . import _runtime
from ._runtime import IdleStream as Stream, current_device, current_stream, device_count, is_available, synchronize

__all__ = [
    "Stream",
    "current_device",
    "current_stream",
    "device_count",
    "empty_cache",
    "get_device_name",
    "is_available",
    "manual_seed",
    "manual_seed_all",
    "set_device",
    "synchronize",
]


def set_device(device: Any) -> None:
    """Takes 0, "npu:0" or a `torch.device`."""
    _runtime.set_device(int(str(device).rpartition(":")[2]) if str(device)[-1:].isdigit() else 0)


def get_device_name(device: Any = None) -> str:
    return _runtime.current_platform()


def manual_seed(seed: int) -> None:
    torch.default_generator.manual_seed(seed)


manual_seed_all = manual_seed


def empty_cache() -> None:
    pass
