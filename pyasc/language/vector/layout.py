"""Transposes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...chip.table import BLOCK_BYTES
from ...errors import CompileError
from ...ir import ops, reordering
from ...ir.dtypes import DType, as_dtype, float16, float32, int8, int16, int32, uint8, uint16, uint32, uint64
from ...ir.expr import Scalar
from ...ir.memory import Access, per_block
from ...ir.reordering import TILE, tile_columns
from .. import checks
from ..builder import UNSET, Struct, current, emit, instruction, require, synonyms
from ..tensors import ADDRESSED_DTYPE, LocalTensor, in_ub
from .elementwise import operands
from .enums import TransposeType
from .forms import MAX_REPEATS
from .scratch import at_address, shifted

_16_BITS = (float16, int16, uint16)
_DTYPES = (int8, uint8, *_16_BITS, float32, int32, uint32)


@dataclass(eq=False)
class TransposeParamsExt(Struct):
    """The four lengths of a tensor, and the change to make to it."""

    n_size: Scalar = 0
    c_size: Scalar = 0
    h_size: Scalar = 0
    w_size: Scalar = 0
    transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16


@synonyms(repeat_time="repeat_times")
@dataclass(eq=False)
class TransDataTo5HDParams(Struct):
    """Which half of each block 8-bit data uses, and the strides between repeats, in 32-byte blocks."""

    dst_high_half: Scalar = False
    src_high_half: Scalar = False
    repeat_times: Scalar = 1
    dst_rep_stride: Scalar = 0
    src_rep_stride: Scalar = 0


def transpose_dense(dst: Access, src: Access, matrices: Scalar, rows: Scalar, columns: Scalar) -> None:
    """Transposes matrices that follow each other with no gaps."""
    size = src.dtype.itemsize
    emit(
        reordering.Transpose(
            (matrices, rows, columns),
            dst._replace(strides=(rows * columns * size, rows * size)),
            src._replace(strides=(rows * columns * size, columns * size)),
        )
    )


def _transpose_4d(kind: Any, dst: LocalTensor, src: LocalTensor, params: TransposeParamsExt) -> None:
    kind = checks.member(kind, TransposeType, "transpose_type")
    if kind is TransposeType.TRANSPOSE_TYPE_NONE:
        return
    if kind is TransposeType.TRANSPOSE_ND2ND_B16:
        for name in ("h_size", "w_size"):
            checks.field(getattr(params, name), name, TILE, low=TILE)
        Transpose(dst, src)
        return
    if kind not in (TransposeType.TRANSPOSE_NCHW2NHWC, TransposeType.TRANSPOSE_NHWC2NCHW):
        raise CompileError(
            f"Transpose does not support {kind.name}: it does TRANSPOSE_ND2ND_B16, TRANSPOSE_NCHW2NHWC "
            "and TRANSPOSE_NHWC2NCHW"
        )
    target, source = operands(_DTYPES, dst=dst, src=src)
    n, h, w = (checks.field(getattr(params, name), name, 65535) for name in ("n_size", "h_size", "w_size"))
    channels, pixels = checks.field(params.c_size, "c_size", 4095), checks.field(h * w, "h_size * w_size", 4095)
    lanes = per_block(src.dtype)
    require(
        ops.any_of(pixels % lanes == 0, n == 0, channels == 0),
        "ub-misaligned",
        f"Transpose: h_size * w_size is {{}}, but must fill whole 32-byte blocks: pad it to a multiple of {lanes}",
        pixels,
    )
    shape = (channels, pixels) if kind is TransposeType.TRANSPOSE_NCHW2NHWC else (pixels, channels)
    transpose_dense(target, source, n, *shape)


@instruction("V", _DTYPES)
def Transpose(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor | None = None,
    params: TransposeParamsExt | None = None,
) -> None:
    """Transposes one 16 x 16 matrix of 16-bit elements, in place if need be. With a scratch tensor and `params` it
    also turns dense NCHW into NHWC or back, where H * W fills whole blocks and dst does not overlap src."""
    if shared_tmp_buffer is None and params is None:
        target, source = operands(_16_BITS, dst=dst, src=src)
        transpose_dense(target, source, 1, TILE, TILE)
        return
    in_ub(shared_tmp_buffer, "shared_tmp_buffer")
    params = checks.expect(params, TransposeParamsExt, "params")
    current().call(_transpose_4d, params.transpose_type, dst, src, params)


def _entries(given: Any, name: str) -> list[Any]:
    """Sixteen views or addresses."""
    if isinstance(given, LocalTensor):
        operands((uint64,), **{name: given})
        return [given.GetValue(index) for index in range(TILE)]
    if not hasattr(given, "__len__") or len(given) != TILE:
        raise CompileError(
            f"TransDataTo5HD: {name} must be a list of {TILE} tensors or addresses, or a uint64 tensor "
            "that holds the addresses"
        )
    return list(given)


def _transpose_blocks(dtype: DType, dsts: list[Any], srcs: list[Any], params: TransDataTo5HDParams) -> None:
    if dtype is UNSET:
        raise CompileError("TransDataTo5HD cannot tell the type of the elements at these addresses: pass dtype=")
    checks.supported(dtype, _DTYPES)
    repeats = checks.field(params.repeat_times, "repeat_times", MAX_REPEATS)

    def rows(entries: list[Any], side: str) -> tuple[Access, ...]:
        stride = BLOCK_BYTES * checks.field(getattr(params, f"{side}_rep_stride"), f"{side}_rep_stride", 65535)
        start = ops.select(repeats == 1, stride, 0)  # a lone repeat counts as the second
        if dtype.bits == 8:
            start += ops.select(checks.scalar(getattr(params, f"{side}_high_half"), f"{side}_high_half"), TILE, 0)
        blocks = [
            in_ub(entry, f"{side}_list[{index}]")
            if isinstance(entry, LocalTensor)
            else at_address(entry, dtype, f"{side}_list[{index}]")
            for index, entry in enumerate(entries)
        ]
        return tuple(shifted(block, start)._replace(dtype=dtype, strides=(stride,)) for block in blocks)

    emit(reordering.TransposeRows((repeats, tile_columns(dtype.bits)), rows(dsts, "dst"), rows(srcs, "src")))


@instruction("V", _DTYPES)
def TransDataTo5HD(dst_list: Any, src_list: Any, params: TransDataTo5HDParams, dtype: Any = None) -> None:
    """Each repeat transposes the matrix whose rows are 16 blocks into 16 other blocks. The lists hold views, or
    addresses from `GetPhyAddr`, or are uint64 tensors of addresses. Addresses have the type of the tensor whose address
    was last taken, unless `dtype` is given. A lone repeat is moved by one stride, so give it strides of 0."""
    dsts, srcs = _entries(dst_list, "dst_list"), _entries(src_list, "src_list")
    views = [entry for entry in dsts + srcs if isinstance(entry, LocalTensor)]
    for view in views[1:]:
        if view.dtype is not views[0].dtype:
            checks.same_dtype(one=views[0], another=view)
    dtype = as_dtype(dtype) if dtype is not None else views[0].dtype if views else ADDRESSED_DTYPE.get()
    current().call(_transpose_blocks, dtype, dsts, srcs, checks.expect(params, TransDataTo5HDParams, "params"))
