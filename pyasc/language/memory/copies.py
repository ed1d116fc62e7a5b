"""`DataCopy`: whole 32-byte blocks between GM and UB."""
from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...ir.expr import Scalar
from ...ir.memory import Access
from ...platforms import BLOCK_BYTES
from .. import checks
from ..builder import Struct, current, instruction, instruction_name, require
from .transfer import route, transfer

MAX_BURSTS = 4095


@dataclass(eq=False)
class DataCopyParams(Struct):
    """`block_count` bursts of `block_len` 32-byte blocks. A stride is the gap between bursts, in blocks."""

    block_count: Scalar = 1
    block_len: Scalar = 0
    src_stride: Scalar = 0
    dst_stride: Scalar = 0


@instruction("MTE2, MTE3 or V", dtypes="all")
def DataCopy(dst: Any, src: Any, count: Any = None, enhanced_params: Any = None, *, repeat_params: Any = None,
             intri_params: Any = None) -> None:
    """Copies from GM to UB, from UB to GM or within UB: `count` elements, which must fill whole 32-byte blocks, or
    the bursts of a `DataCopyParams`."""
    extent = next((given for given in (repeat_params, intri_params) if given is not None), count)
    sides = route(dst, src)
    if isinstance(extent, DataCopyParams):
        _copy_bursts(*sides, extent)
    else:
        transfer((whole_blocks(checks.field(extent, "count"), dst.dtype.itemsize),), *sides)


def whole_blocks(count: Scalar, size: int, unit: str = "elements", exact_copy: str = "DataCopyPad") -> Scalar:
    """How many of `count` units of `size` bytes the device copies."""
    per_block = BLOCK_BYTES // size
    require(count % per_block == 0, "copy-truncated",
            f"{instruction_name()} moves whole 32-byte blocks, so the device would drop the last {{}} of these {{}} "
            f"{unit}: use {exact_copy}, or a multiple of {per_block}", count % per_block, count, device_goes_on=True)
    return count if current().options.strict else count // per_block * per_block


def _copy_bursts(dst: Access, src: Access, params: DataCopyParams) -> None:
    bursts = checks.field(params.block_count, "block_count", MAX_BURSTS)
    blocks, src_gap, dst_gap = (checks.field(getattr(params, name), name, 65535)
                                for name in ("block_len", "src_stride", "dst_stride"))
    transfer((bursts, blocks * (BLOCK_BYTES // dst.dtype.itemsize)),
             dst._replace(strides=(BLOCK_BYTES * (blocks + dst_gap),)),
             src._replace(strides=(BLOCK_BYTES * (blocks + src_gap),)))
