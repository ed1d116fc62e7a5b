"""`Fixpipe`: from L0C to GM or L1, converting on the way."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from enum import IntEnum
from typing import Any

from ...chip.table import BLOCK_BYTES, FIXBUF, GM, L0C, L1, PipeID, Space
from ...errors import CompileError
from ...ir import events, ops
from ...ir.dtypes import DType, bfloat16, float32, half, int8, int32, int64, uint8, uint64
from ...ir.expr import Scalar, same
from ...ir.memory import Access, whole
from ...ir.statements import Map
from .. import checks
from ..builder import Register, Struct, emit, instruction_name, note, require
from ..memory.transfer import sides, transfer
from ..scalars import for_each
from ..tensors import LocalTensor, in_local
from ..vector.dequantize import word_fields
from .fractals import ROWS, U16, at, cube_instruction, numbers, require_fit, scratch, switches, up, when
from .sums import STRIP_COLUMNS, in_strips, unit_flags

_ROUTES = ((L0C, GM), (L0C, L1))
_SOURCE_ALIGNMENT = 64
_ROWS_OUT = Space("Fixpipe's rows", L0C.nbytes, temporary=True)
_MATRICES = Register("fixpipe_matrices", (0, 0, 0))  # nd_num, src_nd_stride and dst_nd_stride
_WORD, _WORDS_ADDRESS = Register("fixpipe_word", 0), Register("fixpipe_words", 0)


class QuantMode_t(IntEnum):
    """How `Fixpipe` converts. A mode that starts with V has a word for each column."""

    NoQuant, F322F16, F322BF16, DEQF16, VDEQF16, QF322B8_PRE, VQF322B8_PRE, REQ8, VREQ8 = range(9)


_CONVERSIONS: dict[str, list[tuple[DType, DType]]] = {
    "NoQuant": [(float32, float32), (int32, int32)],
    "F322F16": [(float32, half)],
    "F322BF16": [(float32, bfloat16)],
    "DEQF16": [(int32, half)],
    "QF322B8_PRE": [(float32, int8), (float32, uint8)],
    "REQ8": [(int32, int8), (int32, uint8)],
}


def scalar_mode(sums: DType, result: DType) -> QuantMode_t:
    """The mode for these types that has at most one word."""
    return next(QuantMode_t[mode] for mode, pairs in _CONVERSIONS.items() if (sums, result) in pairs)


class CO2Layout(IntEnum):
    """The layout of `Fixpipe`'s result. A2 has no COLUMN_MAJOR."""

    NZ, ROW_MAJOR, COLUMN_MAJOR = range(3)


@dataclass(frozen=True)
class FixpipeConfig:
    """The compile-time options of `Fixpipe`."""

    format: CO2Layout = CO2Layout.ROW_MAJOR


CFG_NZ, CFG_ROW_MAJOR = FixpipeConfig(CO2Layout.NZ), FixpipeConfig(CO2Layout.ROW_MAJOR)


@dataclass(eq=False)
class FixpipeParamsV220(Struct):
    """n comes before m. `src_stride` is Mmad's m rounded up to 16. `dst_stride` is the elements between rows, or in NZ
    the 32-byte blocks between strips. Row-major output may have `nd_num` matrices, `src_nd_stride` fractals and
    `dst_nd_stride` elements apart. `deq_scalar` is the word of the modes that have one for all columns."""

    n_size: Scalar = 0
    m_size: Scalar = 0
    src_stride: Scalar = 0
    dst_stride: Scalar = 0
    relu_en: Scalar = False
    quant_pre: QuantMode_t = QuantMode_t.NoQuant
    deq_scalar: Scalar = 0
    nd_num: Scalar = 1
    src_nd_stride: Scalar = 0
    dst_nd_stride: Scalar = 0
    unit_flag: Scalar = 0
    is_channel_split: Scalar = False


@dataclass(eq=False)
class DataCopyCO12DstParams(Struct):
    """`Fixpipe` as a `DataCopy`, with `dst_stride` before `src_stride`. `nz2nd_en` chooses row-major output. The other
    values come from `SetFixpipeNz2ndFlag`, `SetFixpipePreQuantFlag` and `SetFixPipeConfig`."""

    n_size: Scalar = 0
    m_size: Scalar = 0
    dst_stride: Scalar = 0
    src_stride: Scalar = 0
    quant_pre: QuantMode_t = QuantMode_t.NoQuant
    relu_pre: Scalar = 0
    channel_split: Scalar = False
    nz2nd_en: Scalar = False
    _: KW_ONLY
    unit_flag: Scalar = 0
    sid: Scalar = 0
    clip_relu_pre: Scalar = 0
    elt_wise_op: Scalar = 0


def _quantised(x: Scalar, word: Scalar, dtype: DType) -> Scalar:
    if x.dtype is int32:
        high = ops.cast(word >> 32, int32)
        x = ops.select(high & 16 != 0, ops.clamp(x >> (high & 15) + 1, -(2**15), 2**15 - 1), x)
    scale, offset, is_signed = (ops.cast(field, float32) for field in word_fields(word))
    value = ops.cast(x, float32) * scale
    if dtype.kind == "f":
        return value
    least = is_signed * -128
    return ops.cast(ops.clamp(ops.clamp(ops.rint(value), -256, 255) + offset, least, least + 255), int32)


class _Output:
    """One call. A matrix is converted into dense rows, which are then copied out in the layout that is asked for."""

    def __init__(self, dst: Any, src: Any, params: Any, relu: str, split: str) -> None:
        self._dst, self._src = sides(dst, src, _ROUTES, _SOURCE_ALIGNMENT)
        self._n, self._m, self._height = numbers(params, n_size=4095, m_size=U16, src_stride=U16)
        self._pitch, self._unit_flag = numbers(params, dst_stride=2**32 - 1)[0], params.unit_flag
        self._relu, self._splits = switches(params, relu, split)
        self._mode = checks.member(params.quant_pre, QuantMode_t, "quant_pre").name
        self.has_words, self.is_to_gm = self._mode.startswith("V"), self._dst.span.space is GM
        self.has_word = self._mode in ("DEQF16", "QF322B8_PRE", "REQ8")
        pair, name = (src.dtype, dst.dtype), instruction_name()
        if pair not in _CONVERSIONS[self._mode.removeprefix("V")]:
            fitting = [f"QuantMode_t.{mode}" for mode, pairs in _CONVERSIONS.items() if pair in pairs]
            raise CompileError(
                f"{name}: {self._mode} does not convert {src.dtype} to {dst.dtype}: "
                + (f"set quant_pre to {fitting[0]}" if fitting else "no mode does")
            )
        if not self.is_to_gm and dst.dtype.bits == 32:
            raise CompileError(f"{name}: L1 takes no {dst.dtype} result: convert it with quant_pre, or send it to GM")
        self._demand(ops.any_of(self._pitch > 0, self._n == 0, self._m == 0), "dst_stride must not be 0")
        require_fit(self._src.nbytes(self._m * up(self._n)), self._src)

    def _demand(self, holds: Scalar, message: str, *values: Scalar, device_goes_on: bool = False) -> None:
        require(holds, "field-overflow", f"{instruction_name()}: {message}", *values, device_goes_on=device_goes_on)

    def store(self, is_row_major: Scalar, words: Access | None) -> None:
        self._words = words if self.has_words else None
        message = "row-major output goes to GM only: ask for NZ"
        self._demand(self.is_to_gm or ops.not_(is_row_major), message, device_goes_on=True)
        when(self.is_to_gm and is_row_major, self._store_matrices, self._store_strips)

    def _converted(self, offset: Scalar) -> Access:
        src, dtype, shape = in_strips(at(self._src, offset), self._height), self._dst.dtype, (self._m, self._n)
        value, rows = ops.operand(0, src.dtype), scratch(_ROWS_OUT, dtype, self._dst.nbytes(up(self._n)))
        if self._relu is not False:
            value = ops.select(ops.splat(ops.select(self._relu, 1, 0), int32) != 0, ops.maximum(value, 0), value)
        if self._words:
            value = _quantised(value, ops.operand(1, uint64), dtype)
        elif self.has_word:
            value = _quantised(value, ops.splat(_WORD.get(), uint64), dtype)
        sources = (src, at(self._words, 0, 0)._replace(dtype=uint64)) if self._words else (src,)
        with unit_flags(self._unit_flag, src, shape, is_mmad=False):
            emit(Map(shape, rows, ops.lift(ops.cast(value, dtype)), sources))
        return rows

    def _store_matrices(self) -> None:
        count, src_step, dst_step = _MATRICES.get()
        self._demand(self._m <= 8192, "m_size is {}, but row-major output has at most 8192 rows", self._m)
        self._demand(ops.not_(self._splits), "channel split needs NZ output")

        def store(index: Scalar) -> None:
            rows = self._converted(self._src.nbytes(index * src_step * ROWS * STRIP_COLUMNS))
            dst = at(self._dst, self._dst.nbytes(index * dst_step), self._dst.nbytes(self._pitch))
            transfer((self._m, self._n), dst, rows)

        store(0) if same(count, 1) else for_each(count, store)

    def _store_strips(self) -> None:
        dst, m, n, step = self._dst, self._m, self._n, self._pitch * BLOCK_BYTES
        can_split = dst.dtype is float32 and self._unit_flag == 0
        self._demand(ops.or_(can_split, ops.not_(self._splits)), "channel split is for float32, with no unit flag")
        unit, width = (ops.select(self._splits, 8, wide) for wide in (STRIP_COLUMNS, 32 if dst.dtype.bits == 8 else 16))
        self._demand(n % unit == 0, "n_size is {}, but NZ output needs a multiple of {}", n, unit)
        excess = dst.span.address % BLOCK_BYTES
        self._demand(excess == 0, "NZ output starts {} bytes past a 32-byte boundary", excess, device_goes_on=True)
        rows, strips, rest = self._converted(0), n // width, n % width
        transfer((strips, m, width), at(dst, 0, step, dst.nbytes(width)), at(rows, 0, dst.nbytes(width), *rows.strides))
        if dst.dtype.bits == 8:
            transfer((m, rest), at(dst, strips * step, rest), at(rows, strips * width, *rows.strides))


@cube_instruction("FIX", "float32 or int32, to those or to float16, bfloat16, int8 or uint8")
def Fixpipe(dst: Any, src: LocalTensor, cbuf_workspace: Any = None, params: Any = None, config: Any = None) -> None:
    """`Fixpipe(dst, src, params, config)` stores sums from L0C: row-major in GM, which is the default, or with `CFG_NZ`
    as strips in GM or L1. A uint64 `cbuf_workspace` in L1, before `params`, has the words of a mode that starts with V.
    Stores to GM obey the atomic mode."""
    if cbuf_workspace is not None and not isinstance(cbuf_workspace, LocalTensor):
        cbuf_workspace, params, config = None, cbuf_workspace, config if params is None else params
    params = checks.expect(params, FixpipeParamsV220, "params")
    layout = checks.member(checks.expect(config or CFG_ROW_MAJOR, FixpipeConfig, "config").format, CO2Layout, "format")
    if layout is CO2Layout.COLUMN_MAJOR:
        raise CompileError("Fixpipe: COLUMN_MAJOR is not on A2/A3, so it is not supported: swap the operands of Mmad")
    output, words = _Output(dst, src, params, "relu_en", "is_channel_split"), None
    if cbuf_workspace is not None:
        words = in_local(cbuf_workspace, "cbuf_workspace", (L1,))
        checks.supported(words.dtype, (uint64, int64))
    elif output.has_words:
        raise CompileError("Fixpipe: this quant_pre has a word for each column: pass them in L1, before params")
    if output.is_to_gm or words:
        note(events.Barrier(PipeID.PIPE_FIX))
    if layout is CO2Layout.ROW_MAJOR:
        SetFixpipeNz2ndFlag(params.nd_num, params.src_nd_stride, params.dst_nd_stride)
    if output.has_word:
        SetFixpipePreQuantFlag(params.deq_scalar)
    output.store(layout is CO2Layout.ROW_MAJOR, words)


def copy_sums(dst: Any, src: Any, params: DataCopyCO12DstParams) -> None:
    output, (is_row_major,) = _Output(dst, src, params, "relu_pre", "channel_split"), switches(params, "nz2nd_en")
    require(
        ops.or_(ops.not_(is_row_major), _MATRICES.get()[0] > 0),
        "field-overflow",
        "DataCopy with nz2nd_en stores no matrix, since nd_num is 0: call SetFixpipeNz2ndFlag(1, 0, 0) first",
        device_goes_on=True,
    )
    output.store(is_row_major, Access(whole(FIXBUF).moved(_WORDS_ADDRESS.get()), uint64, name="the words"))


@cube_instruction()
def SetFixpipeNz2ndFlag(nd_num: Scalar, src_nd_stride: Scalar, dst_nd_stride: Scalar) -> None:
    """Sets those fields of `FixpipeParamsV220` for a `DataCopy` with `nz2nd_en`."""
    count, src_step = checks.field(nd_num, "nd_num", U16), checks.field(src_nd_stride, "src_nd_stride", 512)
    _MATRICES.set((count, src_step, checks.field(dst_nd_stride, "dst_nd_stride", U16)))


@cube_instruction()
def SetFixpipePreQuantFlag(config: Scalar) -> None:
    """Sets the word for all columns of a `DataCopy` from L0C: a float32 scale in bits 13 to 31, an offset in bits 37 to
    45, and in bit 46 whether an 8-bit result is signed."""
    _WORD.set(ops.widen(ops.convert(checks.integer(config, "config"), int64)))


@cube_instruction(dtypes=(uint64,))
def SetFixPipeConfig(pre_data: LocalTensor, quant_pre: Any = None, is_unit_flag: Scalar = False) -> None:
    """Says where in the Fixpipe buffer a `DataCopy` from L0C finds the words of its columns. Of two tensors, the second
    has them. `is_unit_flag` clears every unit flag."""
    if ops.is_scalar(quant_pre):
        quant_pre, is_unit_flag = None, quant_pre
    words = in_local(pre_data if quant_pre is None else quant_pre, "pre_data", (FIXBUF, L0C))
    if words.span.space is FIXBUF:
        _WORDS_ADDRESS.set(words.span.address)
    note(events.Barrier(PipeID.PIPE_FIX))
    when(
        checks.scalar(is_unit_flag, "is_unit_flag"), lambda: note(events.UnitFlags(False, True, 3, 0, 1, 0, L0C.nbytes))
    )
