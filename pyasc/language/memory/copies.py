"""`DataCopy`: whole 32-byte blocks between GM and UB."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any

from ...chip.table import BLOCK_BYTES
from ...errors import CompileError
from ...ir import ops
from ...ir.expr import Scalar
from ...ir.memory import Access
from .. import checks
from ..builder import Struct, current, instruction, instruction_name, require, synonyms
from .layouts import Nd2NzParams, Nz2NdParamsFull, copy_slices, nd_to_nz, nz_to_nd
from .transfer import route, transfer

MAX_BURSTS = 4095


@synonyms(src_gap="src_stride", dst_gap="dst_stride")
@dataclass(eq=False)
class DataCopyParams(Struct):
    """`block_count` bursts of `block_len` 32-byte blocks. A stride is the gap between bursts, in blocks."""

    block_count: Scalar = 1
    block_len: Scalar = 0
    src_stride: Scalar = 0
    dst_stride: Scalar = 0


class BlockMode(IntEnum):
    """The unit of a cube-side copy."""

    BLOCK_MODE_NORMAL, BLOCK_MODE_MATRIX, BLOCK_MODE_VECTOR, BLOCK_MODE_SMALL_CHANNEL, BLOCK_MODE_DEPTHWISE = range(5)


class DeqScale(IntEnum):
    """How a cube-side copy dequantizes."""

    DEQ_NONE, DEQ, VDEQ, DEQ8, VDEQ8, DEQ16, VDEQ16 = range(7)


class pad_t(IntEnum):
    """How a cube-side copy pads."""

    PAD_NONE, PAD_MODE1, PAD_MODE2, PAD_MODE3, PAD_MODE4, PAD_MODE5, PAD_MODE6, PAD_MODE7, PAD_MODE8 = range(9)


@dataclass(eq=False)
class DataCopyEnhancedParams(Struct):
    """Options for cube-side copies. As on the device, copies between GM and UB ignore them."""

    block_mode: BlockMode = BlockMode.BLOCK_MODE_NORMAL
    deq_scale: DeqScale = DeqScale.DEQ_NONE
    deq_value: Scalar = 0
    sid_store_mode: Scalar = 0
    is_relu: Scalar = False
    pad_mode: pad_t = pad_t.PAD_NONE
    pad_value: Scalar = 0
    deq_tensor_addr: Scalar = 0


def _braced(values: Sequence[Any]) -> Any:
    """As in C++, the number of values says which struct they are."""
    kinds = {len(fields(kind)): kind for kind in (Nd2NzParams, Nz2NdParamsFull)}
    return checks.expect(values, kinds.get(len(values), DataCopyParams), "the third argument")


@instruction("MTE2, MTE3 or V", dtypes="all")
def DataCopy(
    dst: Any,
    src: Any,
    count: Any = None,
    enhanced_params: Any = None,
    dim_value: int | None = None,
    *,
    repeat_params: Any = None,
    intri_params: Any = None,
    slice_list1: Any = None,
    slice_list2: Any = None,
) -> None:
    """Copies from GM to UB, from UB to GM or within UB. The third argument chooses the form: `count` elements, which
    must fill whole 32-byte blocks; the bursts of a `DataCopyParams`; a change of layout with `Nd2NzParams` or
    `Nz2NdParamsFull`; or `slice_list1, slice_list2, dim_value`, lists of `SliceInfo` for dst and for src."""
    forms = [given for given in (count, repeat_params, intri_params, slice_list1) if given is not None]
    if len(forms) != 1:
        raise CompileError("DataCopy takes one of: a count, a parameter struct, or two lists of SliceInfo")
    extent, sides = forms[0], route(dst, src)
    if checks.is_braces(extent) and any(map(ops.is_scalar, extent)):
        extent = _braced(extent)
    if isinstance(extent, list | tuple):
        copy_slices(
            *sides,
            (extent, enhanced_params if slice_list2 is None else slice_list2),
            (dst.GetShapeInfo(), src.GetShapeInfo()),
            len(extent) if dim_value is None else dim_value,
        )
        return
    if enhanced_params is not None:
        checks.expect(enhanced_params, DataCopyEnhancedParams, "enhanced_params")
    if isinstance(extent, DataCopyParams):
        _copy_bursts(*sides, extent)
    elif isinstance(extent, Nd2NzParams):
        nd_to_nz(*sides, extent)
    elif isinstance(extent, Nz2NdParamsFull):
        nz_to_nd(*sides, extent)
    else:
        transfer((whole_blocks(checks.field(extent, "count"), dst.dtype.itemsize),), *sides)


def whole_blocks(count: Scalar, size: int, unit: str = "elements", exact_copy: str = "DataCopyPad") -> Scalar:
    """How many of `count` units of `size` bytes the device copies."""
    per_block = BLOCK_BYTES // size
    require(
        count % per_block == 0,
        "copy-truncated",
        f"{instruction_name()} moves whole 32-byte blocks, so the device would drop the last {{}} of these {{}} "
        f"{unit}: use {exact_copy}, or a multiple of {per_block}",
        count % per_block,
        count,
        device_goes_on=True,
    )
    return count if current().options.strict else count // per_block * per_block


def _copy_bursts(dst: Access, src: Access, params: DataCopyParams) -> None:
    bursts = checks.field(params.block_count, "block_count", MAX_BURSTS)
    blocks, src_gap, dst_gap = (
        checks.field(getattr(params, name), name, 65535) for name in ("block_len", "src_stride", "dst_stride")
    )
    transfer(
        (bursts, blocks * (BLOCK_BYTES // dst.dtype.itemsize)),
        dst._replace(strides=(BLOCK_BYTES * (blocks + dst_gap),)),
        src._replace(strides=(BLOCK_BYTES * (blocks + src_gap),)),
    )
