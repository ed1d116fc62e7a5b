"""`asc.runtime.config`. Both backends are this CPU."""

from __future__ import annotations

import enum
import operator

from ..chip import platforms
from ..chip.table import KernelType

__all__ = ["Backend", "KernelType", "Platform", "set_platform"]


class Backend(enum.Enum):
    Model = "Model"
    NPU = "NPU"


_CHIPS = {name.replace("-", "_"): name for name in platforms.PLATFORMS if name != "Ascend910_9363"}
Platform = enum.Enum("Platform", _CHIPS, module=__name__)  # type: ignore[misc]


class Chosen:
    """What the program has asked for. It changes only what the queries answer."""

    backend = Backend.Model
    device = 0


def set_device(device_id: int) -> None:
    """Any number will do: every device is this CPU."""
    if operator.index(device_id) < 0:
        raise ValueError(f"a device id cannot be negative, but is {device_id}")
    Chosen.device = operator.index(device_id)


def set_platform(
    backend: Backend | str, soc_version: Platform | str | None = None, device_id: int | None = None, check: bool = True
) -> None:
    """Chooses the chip, by default Ascend910B1."""
    backend = Backend(backend)
    platforms.set_platform(soc_version.name if isinstance(soc_version, Platform) else soc_version or "Ascend910B1")
    Chosen.backend = backend
    if device_id is not None:
        set_device(device_id)
