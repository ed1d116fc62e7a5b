"""The forms of `DataCopy` that rearrange: slices of an array, and between row-major (ND) and fractal (NZ) matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from ...chip.table import BLOCK_BYTES, L1, Space
from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import integer
from ...ir.expr import Scalar, same
from ...ir.memory import GM, UB, Access
from ...ir.statements import Map
from .. import checks
from ..builder import Struct, emit, require
from ..scalars import for_each
from ..tensors import MAX_DIMS, ShapeInfo, advance
from .transfer import transfer

FRACTAL = 16
STAGING = Space("the workspace between UB and L1", L1.nbytes, temporary=True)
_MAX_INDEX = 2**32 - 1


@dataclass(eq=False)
class SliceInfo(Struct):
    """One axis of a slice, `end_index` included. `stride` is a gap, and `shape_value` the axis's full length. The
    innermost axis selects runs of `burst_len` 32-byte blocks; the others have a `burst_len` of 1."""

    start_index: Scalar = 0
    end_index: Scalar = 31
    stride: Scalar = 0
    burst_len: Scalar = 32
    shape_value: Scalar = 0


@dataclass(eq=False)
class Nd2NzParams(Struct):
    """`nd_num` matrices of `n_value` rows and `d_value` columns, cut into 32-byte column strips. The strides between
    strips (c0) and rows (n) in UB are in blocks, and the others in elements."""

    nd_num: Scalar = 0
    n_value: Scalar = 0
    d_value: Scalar = 0
    src_nd_matrix_stride: Scalar = 0
    src_d_value: Scalar = 0
    dst_nz_c0_stride: Scalar = 0
    dst_nz_n_stride: Scalar = 0
    dst_nz_matrix_stride: Scalar = 0


@dataclass(eq=False)
class Nz2NdParamsFull(Struct):
    """`nd_num` matrices of `n_value` rows and `d_value` columns, joined from strips of 16 columns. In UB, matrices are
    `src_nd_matrix_stride` times 256 elements apart, and strips `src_n_stride` times 16. GM strides are in elements."""

    nd_num: Scalar = 1
    n_value: Scalar = 0
    d_value: Scalar = 0
    src_nd_matrix_stride: Scalar = 1
    src_n_stride: Scalar = 0
    dst_d_stride: Scalar = 0
    dst_nd_matrix_stride: Scalar = 1


def _element_size(form: str, dst: Access, src: Access, routes: dict[str, Any], sizes: tuple[int, ...]) -> int:
    if (src.span.space, dst.span.space) not in routes.values():
        raise CompileError(f"DataCopy with {form} goes from {' or from '.join(routes)}")
    if dst.dtype.itemsize not in sizes:
        raise CompileError(
            f"DataCopy with {form} has no {dst.dtype}: it takes types of {' or '.join(map(str, sizes))} bytes"
        )
    return dst.dtype.itemsize


_LOAD, _STORE = {"GM to UB": (GM, UB)}, {"UB to GM": (UB, GM)}


def _fields(params: Any, **limits: int) -> list[Scalar]:
    names = [field.name for field in fields(params)]
    return [checks.field(getattr(params, name), name, limits.get(name, 65535)) for name in names]


def _walk(access: Access, nbytes: Scalar, *strides: Scalar) -> Access:
    return access._replace(span=access.span.moved(nbytes), strides=strides)


def nd_to_nz(dst: Access, src: Access, params: Nd2NzParams) -> None:
    routes = _LOAD | {"GM to L1": (GM, L1), "UB to L1": (STAGING if src.span.space is STAGING else UB, L1)}
    size = _element_size("Nd2NzParams", dst, src, routes, (1, 2, 4))
    matrices, rows, columns, src_matrix, src_row, dst_strip, dst_row, dst_matrix = _fields(params)
    width = BLOCK_BYTES // size
    require(
        ops.or_(matrices < 2, dst_matrix % width == 0),
        dst.span.space.faults.misaligned,
        f"dst_nz_matrix_stride is {{}}, but must be a multiple of {width} elements",
        dst_matrix,
    )
    strips, rest = columns // width, columns % width
    dst_steps, src_steps = (size * dst_matrix, BLOCK_BYTES * dst_row), (size * src_matrix, size * src_row)
    transfer(  # a strip at a time: the strips of one row tend to fall in one set of the CPU's cache
        (matrices, strips, rows, width),
        _walk(dst, 0, dst_steps[0], BLOCK_BYTES * dst_strip, dst_steps[1]),
        _walk(src, 0, src_steps[0], BLOCK_BYTES, src_steps[1]),
    )
    if not same(rest, 0):
        last, bits = _walk(dst, BLOCK_BYTES * dst_strip * strips, *dst_steps), integer(8 * size)
        transfer((matrices, rows, rest), last, _walk(src, BLOCK_BYTES * strips, *src_steps))
        emit(
            Map(
                (matrices, rows, -columns % width),
                _walk(last, size * rest, *dst_steps)._replace(dtype=bits),
                ops.splat(0, bits),
            )
        )


def nz_to_nd(dst: Access, src: Access, params: Nz2NdParamsFull) -> None:
    size = _element_size("Nz2NdParamsFull", dst, src, _STORE, (2, 4))
    matrices, rows, columns, src_matrix, src_strip, dst_row, dst_matrix = _fields(
        params, nd_num=4095, n_value=8192, d_value=8192, src_nd_matrix_stride=512, src_n_stride=4096
    )
    require(
        columns % FRACTAL == 0,
        "copy-truncated",
        "d_value is {}, but must be a multiple of 16",
        columns,
        device_goes_on=True,
    )
    piece = FRACTAL * size
    transfer(
        (matrices, rows, columns // FRACTAL, FRACTAL),
        _walk(dst, 0, size * dst_matrix, size * dst_row, piece),
        _walk(src, 0, FRACTAL * piece * src_matrix, piece, piece * src_strip),
    )


class _Axis(NamedTuple):
    """`runs` runs, `step` indices apart. An index is worth `pitch` elements."""

    start: Scalar
    step: Scalar
    runs: Scalar
    pitch: Scalar


def _axes(name: str, slices: Any, rank: int, size: int, shape: ShapeInfo) -> tuple[list[_Axis], Scalar]:
    """A side's axes, and the elements in a run."""
    if not isinstance(slices, Sequence) or len(slices) < rank:
        raise CompileError(f"DataCopy: {name} must be a list of {rank} SliceInfo, innermost axis first")
    axes: list[_Axis] = []
    pitch, run = 1, 1
    for axis, given in enumerate(slices[:rank]):
        info = checks.expect(given, SliceInfo, f"{name}[{axis}]")
        start, end, gap, extent = (
            checks.field(getattr(info, field), field, _MAX_INDEX)
            for field in ("start_index", "end_index", "stride", "shape_value")
        )
        length = 1
        if not axis:
            length = run = checks.field(info.burst_len, "burst_len", 65535, low=1) * (BLOCK_BYTES // size)
            require(
                (end + 1 - start + gap) % (run + gap) == 0,
                "copy-truncated",
                f"{name}[0]: runs of {{}} elements, {{}} apart from {{}}, do not end at end_index {{}}",
                run,
                gap,
                start,
                end,
                device_goes_on=True,
            )
        axes.append(_Axis(start, length + gap, ops.maximum((end + 1 - start + gap) // (length + gap), 0), pitch))
        if axis < len(shape.dims):
            extent = ops.select(extent == 0, shape.dims[axis], extent)
        if axis < rank - 1:
            require(
                end < extent,
                "field-overflow",
                f"{name}[{axis}] ends at {{}}, but its shape_value is {{}}",
                end,
                extent,
                device_goes_on=True,
            )
        require(
            ops.maximum(extent, end) < 2**48 // ops.maximum(pitch, 1),
            "field-overflow",
            f"the array that {name} describes is too large",
        )
        pitch *= extent
    return axes, run


def copy_slices(
    dst: Access, src: Access, slices: tuple[Any, Any], shapes: tuple[ShapeInfo, ShapeInfo], rank: Any
) -> None:
    size = _element_size("slices", dst, src, _LOAD | _STORE, (1, 2, 4))
    rank = checks.constant(checks.integer(rank, "dim_value"), "dim_value")
    if not 1 <= rank <= MAX_DIMS:
        raise CompileError(f"DataCopy: dim_value must be from 1 to {MAX_DIMS}, not {rank}")
    (dst_axes, run), (src_axes, src_run) = (
        _axes(f"slice_list{side + 1}", slices[side], rank, size, shapes[side]) for side in (0, 1)
    )
    require(
        run == src_run,
        "field-overflow",
        "both slices need one burst_len, but have runs of {} and {} elements",
        run,
        src_run,
    )
    runs, src_runs = (math.prod(axis.runs for axis in axes) for axes in (dst_axes, src_axes))
    require(
        runs == src_runs,
        "field-overflow",
        "the source slice selects {} runs, but the destination {}",
        src_runs,
        runs,
        device_goes_on=True,
    )

    def copy_run(index: Scalar) -> None:
        transfer((run,), _run_at(dst, dst_axes, index), _run_at(src, src_axes, index))

    for_each(ops.minimum(runs, src_runs), copy_run)


def _run_at(access: Access, axes: list[_Axis], index: Scalar) -> Access:
    span = access.span
    for axis in axes:
        runs = ops.maximum(axis.runs, 1)
        span, index = advance(span, (axis.start + index % runs * axis.step) * axis.pitch, access.dtype), index // runs
    if span.space is UB:
        require(
            span.address % BLOCK_BYTES == 0,
            "ub-misaligned",
            "a run of this slice starts {} bytes past a 32-byte boundary in UB",
            span.address % BLOCK_BYTES,
        )
    return access._replace(span=span)
