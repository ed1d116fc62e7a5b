"""`asc.lib.host`: the platform, and the classes that tile a Matmul, with the host's own enums."""

from __future__ import annotations

from ..host import matmul_tiling, soc


def get_ascendc_platform() -> soc.PlatformAscendC:
    """The chip that `set_platform` chose."""
    return soc.PlatformAscendC()


_CLASSES = {
    name: value
    for module in (soc, matmul_tiling)
    for name, value in vars(module).items()
    if isinstance(value, type) and value.__module__ == module.__name__ and name[0] != "_"
}
globals().update(_CLASSES)
__all__ = ["get_ascendc_platform", *_CLASSES]
