"""`asc.lib.host`: the platform, and the classes that tile a Matmul, with the host's own enums."""

from __future__ import annotations

from ..chip import queries
from ..tiling import matmul


def get_ascendc_platform() -> queries.PlatformAscendC:
    """The chip that `set_platform` chose."""
    return queries.PlatformAscendC()


_CLASSES = {
    name: value
    for module in (queries, matmul)
    for name, value in vars(module).items()
    if isinstance(value, type) and value.__module__ == module.__name__ and name[0] != "_"
}
globals().update(_CLASSES)
__all__ = ["get_ascendc_platform", *_CLASSES]
