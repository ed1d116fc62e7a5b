"""Which core this is."""
from __future__ import annotations

from ...ir.expr import Scalar
from ..builder import current, instruction


@instruction()
def GetBlockIdx() -> Scalar:
    """This block's index in the launch."""
    return current().block_index


@instruction()
def GetBlockNum() -> Scalar:
    """The number of blocks in the launch."""
    return current().block_count
