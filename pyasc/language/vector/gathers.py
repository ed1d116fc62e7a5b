"""Instructions that read at offsets which another tensor holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...chip.table import BLOCK_BYTES
from ...ir import ops
from ...ir.dtypes import DType, float16, int32, uint16, uint32
from ...ir.expr import Expr, Scalar
from ...ir.memory import Access
from ...ir.statements import Map
from .. import checks, state
from ..builder import Struct, emit, inline, instruction, instruction_name, require
from ..tensors import LocalTensor, in_ub
from .elementwise import operands
from .fill import MOVABLE, block_rows
from .forms import MAX_REPEATS, Selection, dense, lanes_per_repeat, masked, pieces, strided
from .params import Tail, require_distinct_blocks
from .reducing import reduce
from .saturation import float_steps
from .scratch import VALUES, broadcast, private, shifted, unbounded

_FAR_OUTSIDE = 2**30  # larger offsets count as this, so that they stay positive as int32


@dataclass(eq=False)
class GatherRepeatParams(Struct):
    """The destination's strides, in 32-byte blocks."""

    dst_blk_stride: Scalar = 1
    dst_rep_stride: Scalar = 8


def _offsets(tensor: Any, name: str) -> Access:
    return operands((uint32,), **{name: tensor})[0]


def _element(dtype: DType, further: Scalar = None) -> Expr:
    """The table's element at the first source's offset."""
    offset = ops.cast(ops.minimum(ops.operand(0, uint32), _FAR_OUTSIDE), int32)
    return ops.lookup(0, offset if further is None else offset + further, dtype)


def _require_whole_blocks(offsets: Access, shape: tuple[Scalar, ...]) -> None:
    excess = ops.widen(reduce("max", shape, ops.operand(0, uint32) & BLOCK_BYTES - 1, offsets))
    require(
        excess == 0,
        "ub-misaligned",
        f"{instruction_name()}: {offsets.name} holds a byte offset that is {{}} past a multiple of 32",
        excess,
    )


@instruction("V", MOVABLE)
def Gather(
    dst: LocalTensor,
    src: LocalTensor,
    src_offset: LocalTensor,
    src_base: Scalar,
    count: Any = None,
    repeat_times: Scalar = None,
    dst_rep_stride: Scalar = None,
    *,
    mask: Any = None,
) -> None:
    """dst[i] = the element `src_base + src_offset[i]` bytes into src. Offsets are uint32 multiples of the element
    size. They may reach past src, but not past UB."""
    (target, source), offsets = operands(MOVABLE, dst=dst, src=src), _offsets(src_offset, "src_offset")
    base, size = checks.field(src_base, "src_base", 2**32 - 1), dst.dtype.itemsize
    require(base % size == 0, "ub-misaligned", f"Gather: src_base is {{}} bytes, which is no multiple of {size}", base)
    tail = Tail(count, mask, repeat_times, dst_rep_stride, True)
    selection = tail.select(lanes_per_repeat(dst.dtype))
    target = strided(target, 1, 8 if tail.is_counted else checks.field(dst_rep_stride, "dst_rep_stride", 65535))
    table = shifted(unbounded(source), base)
    for piece in pieces(selection, [target, dense(offsets, selection.lanes)]):
        emit(Map(piece.shape, piece.accesses[0], _element(dst.dtype), (piece.accesses[1],), piece.where, (table,)))


@instruction("V", (uint16, uint32))
def Gatherb(
    dst: LocalTensor, src0: LocalTensor, offset: LocalTensor, repeat_times: Scalar, repeat_params: GatherRepeatParams
) -> None:
    """Each repeat takes the next eight uint32 byte offsets, multiples of 32, and copies the blocks of src0 there."""
    (target, source), offsets = operands((uint16, uint32), dst=dst, src0=src0), _offsets(offset, "offset")
    target = block_rows(target, checks.expect(repeat_params, GatherRepeatParams, "repeat_params"), 255)
    repeats = checks.field(repeat_times, "repeat_times", MAX_REPEATS)
    state.set_mask()
    _require_whole_blocks(offsets, (8 * repeats,))
    emit(
        Map(
            (repeats, 8, 8),
            target._replace(dtype=uint32),
            _element(uint32, 4 * ops.position()),
            (broadcast(offsets, 32, 4),),
            tables=(unbounded(source)._replace(dtype=uint32),),
        )
    )


def _per_block(access: Access, step: Scalar, block_step: Scalar) -> Access:
    """For term number `step`, one element for each block of a repeat."""
    return shifted(access, step)._replace(strides=(block_step,), group=1, group_stride=0)


def _selected_by_block(selection: Selection) -> Expr:
    """Which lanes are selected, when they stand in rows of 16."""
    lane = 16 * ops.position(-2) + ops.position()
    return ops.and_(ops.substitute(selection.where, {ops.position(): lane}), lane < ops.splat(selection.count, int32))


@inline
def _interpolate(
    selection: Selection,
    dst: Access,
    table: Access,
    offsets: Access,
    weights: Access,
    own_weights: Scalar,
    h_repeat: Scalar,
    v_repeat: Scalar,
    v_r_offset: Scalar,
) -> None:
    blocks, total = (selection.count + 15) // 16, private(VALUES, float16, BLOCK_BYTES)
    where = _selected_by_block(selection)
    product = _element(float16, 2 * ops.position()) * ops.operand(1, float16)
    for v in range(v_repeat):
        for h in range(h_repeat):
            term = v * h_repeat + h
            _require_whole_blocks(shifted(offsets, 32 * term), (blocks,))
            sources = (
                _per_block(offsets, 32 * term, 4),
                _per_block(weights, ops.select(own_weights, 16, 2) * term, ops.select(own_weights, 2, 0)),
            )
            if h == 0:
                emit(Map((blocks, 16), total, float_steps(product), sources, where, (table,)))
            else:
                emit(
                    Map(
                        (blocks, 16),
                        total,
                        float_steps(ops.operand(2, float16) + product),
                        (*sources, total),
                        where,
                        (table,),
                    )
                )
        emit(Map((blocks, 16), shifted(dst, 2 * v * v_r_offset), ops.operand(0, float16), (total,), where))


@instruction("V", (float16,))
def BilinearInterpolation(
    dst: LocalTensor,
    src0: LocalTensor,
    src0_offset: LocalTensor,
    src1: LocalTensor,
    mask: Any,
    h_repeat: Scalar,
    repeat_mode: Scalar,
    dst_blk_stride: Scalar,
    v_r_offset: Scalar,
    v_repeat: Scalar,
    shared_tmp_buffer: LocalTensor,
) -> None:
    """Each of `v_repeat` outputs, `v_r_offset` elements apart, is the sum of `h_repeat` terms. A term is eight blocks
    of src0, at the next eight byte offsets, times the next weight of src1, or with `repeat_mode` a weight each."""
    target, source, weights = operands((float16,), dst=dst, src0=src0, src1=src1)
    offsets = _offsets(src0_offset, "src0_offset")
    in_ub(shared_tmp_buffer, "shared_tmp_buffer")
    h_repeat, v_repeat = checks.field(h_repeat, "h_repeat", 255, low=1), checks.field(v_repeat, "v_repeat", 255, low=1)
    checks.field(h_repeat * v_repeat, "h_repeat * v_repeat", MAX_REPEATS)
    v_r_offset = checks.field(v_r_offset, "v_r_offset", 65534, low=128)
    require(v_r_offset % 16 == 0, "ub-misaligned", "v_r_offset is {}, but must be a multiple of 16", v_r_offset)
    require(
        ops.not_(state.COUNTER_MODE.get()),
        "field-overflow",
        "BilinearInterpolation does not work in counter mode: call SetMaskNorm first",
    )
    selection, block_stride = masked(mask, 1, 128), checks.field(dst_blk_stride, "dst_blk_stride", 65535)
    require_distinct_blocks(selection, target, block_stride)
    _interpolate(
        selection,
        target._replace(strides=(BLOCK_BYTES * block_stride,)),
        unbounded(source),
        offsets,
        weights,
        ops.truth(checks.scalar(repeat_mode, "repeat_mode")),
        h_repeat,
        v_repeat,
        v_r_offset,
    )
