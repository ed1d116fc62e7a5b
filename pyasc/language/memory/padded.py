"""`DataCopyPad`: any number of bytes between GM and UB."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...chip.table import BLOCK_BYTES, L1
from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import DType, float64, int64, integer
from ...ir.expr import Expr, Scalar, same
from ...ir.memory import GM, UB, Access, whole
from ...ir.statements import Map
from .. import checks
from ..builder import Register, Struct, emit, instruction, require
from ..enums import TPosition
from .copies import MAX_BURSTS, DataCopyParams
from .layouts import STAGING, Nd2NzParams, nd_to_nz
from .transfer import UB_ROUTES, route, transfer

# The pad register holds bits, or a number that waits for a copy to give it a type.
_PAD_BITS, _PAD_NUMBER = Register("pad_bits", 0), Register("pad_number", 0.0)
_PAD_IS_BITS = Register("pad_is_bits", True)


@dataclass(eq=False)
class DataCopyExtParams(Struct):
    """`block_count` bursts of `block_len` bytes. A stride is the gap between bursts: bytes in GM, blocks in UB."""

    block_count: Scalar = 1
    block_len: Scalar = 0
    src_stride: Scalar = 0
    dst_stride: Scalar = 0
    rsv: Scalar = 0


@dataclass(eq=False)
class DataCopyPadExtParams(Struct):
    """Elements to add on each side of every burst, at most 32 bytes each: `padding_value`, or without `is_pad` the
    pad register's."""

    is_pad: Scalar = False
    left_padding: Scalar = 0
    right_padding: Scalar = 0
    padding_value: Scalar = 0


@dataclass(eq=False)
class DataCopyPadParams(DataCopyPadExtParams):
    """Like `DataCopyPadExtParams`, but `padding_value` is an integer that holds the element's bits."""


@instruction()
def SetPadValue(padding_value: Scalar, pos: TPosition = TPosition.MAX) -> None:
    """Sets the pad register, which `DataCopyPad` pads with when `is_pad` is false."""
    _PAD_NUMBER.set(ops.cast(checks.scalar(padding_value, "padding_value"), float64))
    _PAD_IS_BITS.set(False)


@instruction("MTE2 or MTE3", dtypes="all")
def DataCopyPad(
    dst: Any,
    src: Any,
    data_copy_params: DataCopyExtParams | DataCopyParams,
    pad_params: DataCopyPadExtParams | Nd2NzParams | None = None,
) -> None:
    """Copies bursts of exactly `block_len` bytes between GM and UB, where each burst starts a new 32-byte block. A
    load fills up its last block: with the padding, or with none asked for, with the burst's first element. From UB to
    L1, the bursts are laid out as if in GM, and an `Nd2NzParams` in place of `pad_params` takes them from there."""
    dst, src = route(dst, src, (*UB_ROUTES, (UB, L1)))
    if dst.span.space is src.span.space:
        raise CompileError("DataCopyPad goes between GM and UB: within UB, use DataCopy or Copy")
    if checks.is_braces(data_copy_params):  # as in C++, four values are the narrow struct
        kind: Any = DataCopyParams if len(data_copy_params) == 4 else DataCopyExtParams
        data_copy_params = checks.expect(data_copy_params, kind, "data_copy_params")
        if checks.is_braces(pad_params) and kind is DataCopyParams and dst.span.space is not L1:
            pad_params = checks.expect(pad_params, DataCopyPadParams, "pad_params")
    narrow = isinstance(data_copy_params, DataCopyParams)
    params = data_copy_params if narrow else checks.expect(data_copy_params, DataCopyExtParams, "data_copy_params")
    bursts = checks.field(params.block_count, "block_count", MAX_BURSTS)
    nbytes = checks.field(params.block_len, "block_len", 65535 if narrow else 2**21 - 1)
    src_gap, dst_gap = (
        checks.field(getattr(params, name), name, 65535 if narrow else 2**32 - 1)
        for name in ("src_stride", "dst_stride")
    )
    size = dst.dtype.itemsize
    require(
        nbytes % size == 0,
        "field-overflow",
        f"block_len is in bytes, and {{}} is not a whole number of {dst.dtype} elements",
        nbytes,
    )
    count = ops.exact_div(nbytes, size)
    if src.span.space is UB:
        pitch = size * (count + _filler(count, size)) + BLOCK_BYTES * src_gap
        rows = dst if dst.span.space is GM else dst._replace(span=whole(STAGING))
        transfer((bursts, count), rows._replace(strides=(nbytes + dst_gap,)), src._replace(strides=(pitch,)))
        if rows is not dst:
            nd_to_nz(dst, rows, checks.expect(pad_params, Nd2NzParams, "for L1, the fourth argument"))
    else:
        padding = DataCopyPadExtParams() if pad_params is None else pad_params
        _load(
            dst,
            src._replace(strides=(nbytes + src_gap,)),
            bursts,
            count,
            dst_gap,
            checks.expect(padding, DataCopyPadExtParams, "pad_params"),
        )


def _filler(count: Scalar, size: int) -> Scalar:
    return -count % (BLOCK_BYTES // size)


def _load(dst: Access, src: Access, bursts: Scalar, count: Scalar, gap: Scalar, padding: DataCopyPadExtParams) -> None:
    size = dst.dtype.itemsize
    left, right = (
        checks.field(getattr(padding, name), name, BLOCK_BYTES // size) for name in ("left_padding", "right_padding")
    )
    if size == 8:
        require(
            ops.or_(left + right == 0, _pad_bits(padding, dst.dtype) == 0),
            "field-overflow",
            f"DataCopyPad can pad {dst.dtype} only with 0: write other values with SetValue afterwards",
            device_goes_on=True,
        )
    after = right + _filler(left + count + right, size)
    pad = ops.splat(_pad_bits(padding, dst.dtype), bits := integer(8 * size))
    dst = dst._replace(strides=(size * (left + count + after) + BLOCK_BYTES * gap,))
    data = dst._replace(span=dst.span.moved(size * left))
    transfer((bursts, count), data, src)

    def fill(offset: Scalar, length: Scalar, value: Expr, *sources: Access, filler: bool = False) -> None:
        rows = () if same(bursts, 1) else (bursts,)
        target, *sources_ = [
            access._replace(dtype=bits, strides=access.strides[: len(rows)])
            for access in (dst._replace(span=dst.span.moved(size * offset)), *sources)
        ]
        if not same(length, 0):
            emit(
                Map(
                    (*rows, length if filler else ops.select(count > 0, length, 0)),
                    target,
                    value,
                    tuple(sources_),
                    filler=filler,
                )
            )

    unpadded = ops.and_(left == 0, right == 0)
    fill(0, left, pad)
    if unpadded is False:
        fill(left + count, after, pad)
    else:
        fill(
            left + count,
            after,
            ops.select(unpadded, ops.operand(0, bits), pad),
            data._replace(group=1),
            filler=unpadded is True,
        )


def _pad_bits(padding: DataCopyPadExtParams, dtype: DType) -> Scalar:
    """The pad register as an element's bits, after this copy has had its say."""

    def bits_of(number: Scalar) -> Scalar:
        stored = integer(8) if dtype.kind == "b" else dtype
        return ops.cast(ops.bitcast(ops.convert(number, stored), integer(dtype.bits)), int64)

    is_pad = ops.truth(checks.scalar(padding.is_pad, "is_pad"))
    if is_pad is not False:
        given = (
            checks.integer(padding.padding_value, "padding_value")
            if isinstance(padding, DataCopyPadParams)
            else bits_of(checks.scalar(padding.padding_value, "padding_value"))
        )
        _PAD_BITS.set(ops.select(is_pad, given, _PAD_BITS.get()))
        _PAD_IS_BITS.set(ops.or_(is_pad, _PAD_IS_BITS.get()))
    if _PAD_IS_BITS.get() is True:
        return _PAD_BITS.get()
    return ops.select(_PAD_IS_BITS.get(), _PAD_BITS.get(), bits_of(_PAD_NUMBER.get()))
