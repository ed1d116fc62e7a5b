"""The 3D load: a window of an image's im2col matrix, from L1 to L0A or L0B."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from ...chip.table import BLOCK_BYTES, L0A, Space
from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import int64
from ...ir.expr import Scalar, same
from ...ir.memory import Access, per_block
from ...ir.reordering import Transpose
from ...ir.statements import Copy, Map
from .. import checks
from ..builder import Register, Struct, emit, instruction_name, require
from ..cores.system import LOAD_PADDING
from ..memory.transfer import transfer
from ..scalars import for_each
from .fractals import (
    FRACTAL_BYTES,
    ROWS,
    U8,
    U16,
    at,
    cube_instruction,
    movable,
    numbers,
    require_fit,
    scratch,
    switches,
    up,
    when,
)

_I16 = 2**15 - 1
# Each is an image's height and width, and its padding: left, right, top and bottom.
_GEOMETRIES = [Register(f"{side}_geometry", (0,) * 6) for side in ("left", "right")]
_STRIP = Space("im2col strip", L0A.nbytes, temporary=True)


class FmatrixMode(IntEnum):
    """One of a core's two geometry registers."""

    FMATRIX_LEFT, FMATRIX_RIGHT = range(2)


@dataclass(eq=False)
class IsResetLoad3dConfig(Struct):
    """Whether a 3D load first sets the left geometry register, and the pad register, from its own parameters."""

    is_set_f_matrix: Scalar = True
    is_set_padding: Scalar = True


@dataclass(eq=False)
class LoadData3DParamsV2(Struct):
    """The image is `[channel_size / C0, l1_h, l1_w, C0]`, and `pad_list` is left, right, top and bottom. The window has
    `m_extension` output pixels from `m_start_pt`, and `k_extension` columns from `k_start_pt`. `filter_size_w` and
    `filter_size_h` add 256 to the filter, and `f_matrix_ctrl` chooses the right geometry register."""

    pad_list: Any = (0, 0, 0, 0)
    l1_h: Scalar = 0
    l1_w: Scalar = 0
    channel_size: Scalar = 0
    k_extension: Scalar = 0
    m_extension: Scalar = 0
    k_start_pt: Scalar = 0
    m_start_pt: Scalar = 0
    stride_w: Scalar = 1
    stride_h: Scalar = 1
    filter_w: Scalar = 1
    filter_h: Scalar = 1
    dilation_filter_w: Scalar = 1
    dilation_filter_h: Scalar = 1
    en_transpose: Scalar = False
    en_small_k: Scalar = False
    pad_value: Scalar = 0
    filter_size_w: Scalar = False
    filter_size_h: Scalar = False
    f_matrix_ctrl: Scalar = False

    def __post_init__(self) -> None:
        self.pad_list = list(self.pad_list)  # so that its items can be assigned


def _geometry(height: Any, width: Any, pad_list: Any) -> tuple[Scalar, ...]:
    if not hasattr(pad_list, "__len__") or len(pad_list) != 4:
        raise CompileError(f"{instruction_name()}: pad_list must have four numbers: left, right, top and bottom")
    pads = [checks.field(pad, "each of pad_list", U8) for pad in pad_list]
    return checks.field(height, "l1_h", _I16), checks.field(width, "l1_w", _I16), *pads


@cube_instruction()
def SetFmatrix(l1_h: Scalar, l1_w: Scalar, pad_list: Any, fmatrix_mode: FmatrixMode) -> None:
    """Sets a geometry register, for the 3D loads that do not set it themselves."""
    _GEOMETRIES[checks.member(fmatrix_mode, FmatrixMode, "fmatrix_mode")].set(_geometry(l1_h, l1_w, pad_list))


@cube_instruction()
def SetLoadDataPaddingValue(pad_value: Scalar) -> None:
    """Sets the padding of the 3D loads that do not set it themselves. Each converts it to its own dtype."""
    LOAD_PADDING.set(checks.scalar(pad_value, "pad_value"))


class _Axis(NamedTuple):
    length: Scalar
    before: Scalar
    after: Scalar
    stride: Scalar
    taps: Scalar
    dilation: Scalar

    @property
    def outputs(self) -> Scalar:
        room = self.length + self.before + self.after - self.dilation * (self.taps - 1) - 1
        return ops.maximum(room // self.stride + 1, 0)

    @property
    def is_plain(self) -> Scalar:
        return ops.all_of(self.before == 0, self.after == 0, self.stride == 1, self.taps == 1)

    def first_input(self, tap: Scalar) -> Scalar:
        return tap * self.dilation - self.before


def _axes(params: LoadData3DParamsV2, config: IsResetLoad3dConfig) -> tuple[_Axis, _Axis]:
    """Down and across."""
    sets_geometry, sets_padding = switches(config, "is_set_f_matrix", "is_set_padding")
    when(sets_geometry, lambda: _GEOMETRIES[0].set(_geometry(params.l1_h, params.l1_w, params.pad_list)))
    when(sets_padding, lambda: SetLoadDataPaddingValue(params.pad_value))
    (uses_right,) = switches(params, "f_matrix_ctrl")
    height, width, left, right, top, bottom = (
        ops.select(uses_right, other, one) for one, other in zip(*[side.get() for side in _GEOMETRIES], strict=True)
    )

    def axis(name: str, *extent: Scalar) -> _Axis:
        stride, taps, dilation = numbers(
            params, **{f"stride_{name}": 63, f"filter_{name}": U8, f"dilation_filter_{name}": U8}
        )
        taps += ops.select(switches(params, f"filter_size_{name}")[0], 256, 0)
        require(
            ops.all_of(stride > 0, taps > 0, dilation > 0),
            "field-overflow",
            f"LoadData: stride_{name}, filter_{name} and dilation_filter_{name} must be at least 1",
        )
        return _Axis(*extent, *[ops.maximum(number, 1) for number in (stride, taps, dilation)])

    return axis("h", height, top, bottom), axis("w", width, left, right)


def _unfold(src: Access, down: _Axis, across: _Axis, strip: Scalar, first: Scalar, rows: Scalar) -> None:
    """Gathers some rows of one strip of the im2col matrix, a line of the output at a time."""
    length, stride = ops.maximum(across.outputs, 1), across.stride
    plane, tap = strip // (down.taps * across.taps), strip % (down.taps * across.taps)
    top, left = down.first_input(tap // across.taps), across.first_input(tap % across.taps)
    padding = LOAD_PADDING.get()
    if src.dtype.bits < 8:
        src, padding = movable(src), (ops.cast(padding, int64) & 15) * 17
    c0 = per_block(src.dtype)
    emit(Map((rows * c0,), scratch(_STRIP, src.dtype), ops.splat(padding, src.dtype)))

    def gather(step: Scalar) -> None:
        line = first // length + step
        y, skipped = top + line * down.stride, first - line * length
        start = ops.maximum(ops.maximum(skipped, 0), -(left // stride))
        stop = ops.minimum(ops.minimum(skipped + rows, length), -((left - across.length) // stride))
        pixel = (plane * down.length + y) * across.length + left + start * stride
        emit(
            Copy(
                (ops.select(ops.within(y, 0, down.length - 1), stop - start, 0), c0),
                at(scratch(_STRIP, src.dtype), (start - skipped) * BLOCK_BYTES, BLOCK_BYTES),
                at(src, pixel * BLOCK_BYTES, stride * BLOCK_BYTES),
            )
        )

    for_each((first + rows - 1) // length - first // length + 1, gather)


def _place(dst: Access, strip: Access, rows: Scalar, step: Scalar, transposes: bool) -> None:
    """Stores a strip in pieces `step` bytes apart: fractals as they are, or else transposed squares."""
    dst, strip = movable(dst), movable(strip)
    c0 = per_block(dst.dtype)
    height = c0 if transposes else ROWS
    whole = rows // height
    for first, count, length in ((0, whole, height), (whole, 1, rows % height)):
        if same(length, 0):
            continue
        target, source = at(dst, first * step, step), at(strip, first * height * BLOCK_BYTES, height * BLOCK_BYTES)
        if transposes:
            emit(
                Transpose((count, length, c0), *[at(side, 0, *side.strides, BLOCK_BYTES) for side in (target, source)])
            )
        else:
            transfer((count, length * c0), target, source)


def load_windows(dst: Access, src: Access, params: LoadData3DParamsV2, config: Any) -> None:
    down, across = _axes(params, checks.expect(config or (), IsResetLoad3dConfig, "config"))
    channels, k, m, front, first = numbers(
        params, channel_size=U16, k_extension=U16, m_extension=U16, k_start_pt=U16, m_start_pt=_I16
    )
    c0, to_left, (en_transpose,) = per_block(src.dtype), dst.span.space is L0A, switches(params, "en_transpose")
    pixels, depth = down.outputs * across.outputs, channels * down.taps * across.taps
    for name, value, unit, is_excused in (
        ("channel_size", channels, c0, False),
        ("k_start_pt", front, c0, False),
        ("k_extension", k, c0, front + k >= depth),
        ("m_extension", m, ROWS, src.dtype.bits == 32 or first + m >= pixels),
    ):
        message = f"LoadData: {name} is {{}}, but must be a multiple of {unit}"
        require(ops.or_(value % unit == 0, is_excused), "field-overflow", message, value)
    if src.dtype.bits < 16:
        message = f"a 3D LoadData cannot transpose {src.dtype}, or load it to L0B: use LoadDataWithTranspose"
        require(to_left and ops.not_(en_transpose), "field-overflow", message)
    rows = ops.clamp(pixels - first, 0, m)
    strips = ops.select(rows > 0, ops.minimum(up(k, c0), depth - front) // c0, 0)
    require_fit(ops.select(strips > 0, rows * BLOCK_BYTES, 0), dst)

    def place(source: Access, index: Scalar) -> None:
        def plain() -> None:
            _place(at(dst, index * FRACTAL_BYTES), source, rows, up(k, c0) // c0 * FRACTAL_BYTES, False)

        def transposed() -> None:
            start = dst.nbytes(index * c0 // ROWS * ROWS * up(m)) + index * c0 % ROWS * BLOCK_BYTES
            _place(at(dst, start), source, rows, FRACTAL_BYTES, True)

        if to_left:
            when(src.dtype.bits >= 16 and en_transpose, transposed, plain)
        elif src.dtype.bits >= 16:
            _place(at(dst, index * c0 * BLOCK_BYTES), source, rows, up(k) * BLOCK_BYTES, True)

    def of_matrix(index: Scalar) -> None:
        place(at(src, ((front // c0 + index) * pixels + first) * BLOCK_BYTES), index)

    def of_image(index: Scalar) -> None:
        _unfold(src, down, across, front // c0 + index, first, rows)
        place(scratch(_STRIP, src.dtype), index)

    when(
        ops.and_(down.is_plain, across.is_plain),
        lambda: for_each(strips, of_matrix),
        lambda: for_each(strips, of_image),
    )
