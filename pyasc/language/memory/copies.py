"""`DataCopy`: whole 32-byte blocks between GM and a core's memories."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any

from ...chip.table import BIAS, BLOCK_BYTES, FIXBUF, GM, L0A, L0B, L0C, L1, UB
from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import float32, half, int4, int8, int32, int64, uint64
from ...ir.expr import Scalar
from ...ir.memory import Access
from ...ir.statements import Map
from .. import checks
from ..builder import Struct, current, emit, instruction, instruction_name, require, synonyms
from ..cube.fixpipe import DataCopyCO12DstParams, copy_sums
from ..enums import TPosition
from ..kinds import MATMULS, reaches_cube
from ..tensors import memory_of
from .layouts import Nd2NzParams, Nz2NdParamsFull, copy_slices, nd_to_nz, nz_to_nd
from .transfer import UB_ROUTES, route, sides as transfer_sides, transfer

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


def _is_for_matmul(dst: Any) -> bool:
    """A vector core has its cube core load L1 for it: a TSCM tensor, or any once it has registered a Matmul."""
    if dst._span.space is not L1 or current().options.cube_only:
        return False
    return ops.or_(dst.GetPosition() == int(TPosition.TSCM), MATMULS.get() > 0) is not False


@instruction("MTE2, MTE3, V, MTE1 or FIX", dtypes="all")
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
    """Copies between GM and UB or L1, from UB to UB or L1, from L1 to the bias table or the Fixpipe buffer, or out of
    L0C. The third argument chooses the form: `count` elements, which must fill whole 32-byte blocks; the bursts of a
    `DataCopyParams`; a change of layout with `Nd2NzParams` or `Nz2NdParamsFull`; `slice_list1, slice_list2, dim_value`,
    lists of `SliceInfo` for dst and for src; or from L0C, a `DataCopyCO12DstParams`."""
    forms = [given for given in (count, repeat_params, intri_params, slice_list1) if given is not None]
    if len(forms) != 1:
        raise CompileError("DataCopy takes one of: a count, a parameter struct, or two lists of SliceInfo")
    extent, target, source = forms[0], memory_of(dst, "dst"), memory_of(src, "src")
    is_cubes = UB not in (target, source) and target is not source and not (source is GM and _is_for_matmul(dst))
    if is_cubes and not reaches_cube():
        return
    if source is L0C:
        copy_sums(dst, src, checks.expect(extent, DataCopyCO12DstParams, "from L0C, the third argument"))
        return
    if checks.is_braces(extent) and any(map(ops.is_scalar, extent)):
        extent = _braced(extent)
    if target in (BIAS, FIXBUF):
        _copy_columns(*transfer_sides(dst, src, ((L1, BIAS), (L1, FIXBUF))), extent)
        return
    if target in (L0A, L0B):
        raise CompileError(f"DataCopy cannot reach {target}: use LoadData")
    if target is L1 and dst.dtype is src.dtype is int4 and isinstance(extent, Nd2NzParams):
        dst, src = dst.ReinterpretCast(int8), src.ReinterpretCast(int8)
    sides = route(dst, src, (*UB_ROUTES, (GM, L1), (UB, L1), (L1, GM)))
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


def _bursts(params: DataCopyParams) -> list[Scalar]:
    lengths = [checks.field(getattr(params, name), name, 65535) for name in ("block_len", "src_stride", "dst_stride")]
    return [checks.field(params.block_count, "block_count", MAX_BURSTS), *lengths]


def _copy_columns(dst: Access, src: Access, extent: Any) -> None:
    """A bias or a quantisation word for each column. Lengths count the destination's units, of the source's bytes."""
    memory, size = dst.span.space, src.dtype.itemsize
    checks.supported(dst.dtype, (float32, int32) if memory is BIAS else (uint64, int64))
    if (src.dtype, dst.dtype) != (half, float32):
        checks.same_dtype(dst=dst, src=src)
    unit = memory.alignment
    if not isinstance(extent, DataCopyParams):
        count = checks.field(extent, "count")
        message = f"DataCopy to {memory} moves units of {unit} bytes: round these {{}} elements up to {unit // size}s"
        require(count % (unit // size) == 0, "copy-truncated", message, count, device_goes_on=True)
        extent = DataCopyParams(1, count // (unit // size))
    bursts, units, src_gap, dst_gap = _bursts(extent)
    count = units * (unit // size)
    dst = dst._replace(strides=(dst.nbytes(count) + dst_gap * unit,))
    src = src._replace(strides=(units * unit + src_gap * BLOCK_BYTES,))
    emit(Map((bursts, count), dst, ops.lift(ops.cast(ops.operand(0, src.dtype), dst.dtype)), (src,)))


def _copy_bursts(dst: Access, src: Access, params: DataCopyParams) -> None:
    bursts, blocks, src_gap, dst_gap = _bursts(params)
    transfer(
        (bursts, blocks * (BLOCK_BYTES // dst.dtype.itemsize)),
        dst._replace(strides=(BLOCK_BYTES * (blocks + dst_gap),)),
        src._replace(strides=(BLOCK_BYTES * (blocks + src_gap),)),
    )
