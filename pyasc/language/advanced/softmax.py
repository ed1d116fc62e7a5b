"""The SoftMax family. Its statistics take one 32-byte block for each row, with the value repeated."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import float32
from ...ir.expr import Expr, Scalar, same
from ...ir.memory import Access, per_block
from .. import checks
from ..builder import Struct, current, instruction_name, require
from ..functions.exponential import exp
from ..functions.logarithmic import log10
from ..temporaries import on_device
from ..tensors import LocalTensor, ShapeInfo, in_ub
from ..vector.arithmetic import FLOATS
from ..vector.elementwise import operands
from . import matrices, temp_sizes
from .calls import TEMP, flag, high_level, is_bytes, is_tensor, reuses, with_temp
from .matrices import clear_padding, column, identity, reduce_rows, rows, scratch, spaced, store
from .tiling_data import SoftMaxTiling

_NZ_COLUMNS = 16
_LOG10_E = 0.4342944819032518
MAX, SUM, OLD_MAX, OLD_SUM = map(scratch, range(4))


class SoftmaxMode(IntEnum):
    """Whether SoftmaxFlashV2's statistics take a block for each row, or one element."""

    SOFTMAX_NORMAL, SOFTMAX_OUTPUT_WITHOUT_BRC = range(2)


SOFTMAX_NORMAL, SOFTMAX_OUTPUT_WITHOUT_BRC = SoftmaxMode.SOFTMAX_NORMAL, SoftmaxMode.SOFTMAX_OUTPUT_WITHOUT_BRC


@dataclass(eq=False)
class SoftMaxShapeInfo(Struct):
    """`src_m` rows of pitch `src_k`, of which `ori_src_m` rows and `ori_src_k` columns are real."""

    src_m: Scalar = 0
    src_k: Scalar = 0
    ori_src_m: Scalar = 0
    ori_src_k: Scalar = 0


@dataclass(eq=False)
class SoftmaxConfig(Struct):
    """A shape to use if the call has no other, and for SoftmaxFlashV2 the layout of the statistics."""

    is_check_tiling: bool = True
    ori_src_m: int = 0
    ori_src_k: int = 0
    mode: SoftmaxMode = SOFTMAX_NORMAL


def _attached_shape(info: ShapeInfo) -> tuple[Scalar, ...]:
    return tuple(
        length
        for dims in (info.dims, info.original_dims)
        for length in ((functools.reduce(operator.mul, dims[:-1], 1), dims[-1]) if dims else (0, 0))
    )


def _shape(src: LocalTensor, info: SoftMaxShapeInfo | None, config: SoftmaxConfig) -> Sequence[Scalar]:
    attached = current().call(_attached_shape, src.GetShapeInfo())
    advice = f"{instruction_name()} has no shape: pass a SoftMaxShapeInfo, or call src.SetShapeInfo"
    has_none = all(same(length, 0) for length in attached)
    if has_none and not same(config.ori_src_k, 0):
        m, k = config.ori_src_m, config.ori_src_k
        attached, has_none = (m, matrices.padded(k, src.dtype), m, k), False
    if info is None and has_none:
        raise CompileError(advice)
    info = SoftMaxShapeInfo() if info is None else checks.expect(info, SoftMaxShapeInfo, "shape_info")
    given = [checks.integer(getattr(info, name), name) for name in SoftMaxShapeInfo.__dataclass_fields__]
    is_given = ops.and_(given[0] != 0, given[1] != 0)
    require(ops.any_of(not has_none, given[1] != 0), "field-overflow", advice)
    return [ops.select(is_given, *pair) for pair in zip(given, attached, strict=True)]


class Rows:
    """The source and the destination of one call, and the steps that the family shares."""

    def __init__(
        self,
        dst: LocalTensor,
        src: LocalTensor,
        tiling: Any,
        shape_info: SoftMaxShapeInfo | None,
        is_nz: bool = False,
        config: SoftmaxConfig | None = None,
        may_pack: bool = False,
    ) -> None:
        accesses = operands(FLOATS, dst=dst, src=src)
        checks.expect(tiling, SoftMaxTiling, "tiling")
        config = SoftmaxConfig() if config is None else checks.expect(config, SoftmaxConfig, "config")
        self.is_packed = may_pack and checks.member(config.mode, SoftmaxMode, "mode") is SOFTMAX_OUTPUT_WITHOUT_BRC
        m, k, real_m, real_k = _shape(src, shape_info, config)
        self.padded = m, k = matrices.length(m, "src_m"), matrices.row_pitch(k, "src_k", src.dtype)
        real_m, real_k = (
            matrices.part_of(real_m, "ori_src_m", m, "src_m"),
            matrices.part_of(real_k, "ori_src_k", k, "src_k"),
        )
        self.height = ops.select(real_k > 0, real_m, 0)
        self.shape = self.height, real_k
        self.dst, self.src = (rows(access, k) for access in accesses)
        if checks.constant(is_nz, "data_format_nz"):
            self.dst, self.src = (
                rows(access, _NZ_COLUMNS)._replace(group=_NZ_COLUMNS, group_stride=access.nbytes(m * _NZ_COLUMNS))
                for access in accesses
            )

    def statistic(self, tensor: Any, name: str) -> tuple[Access, int]:
        access = in_ub(tensor, name)
        if access.dtype not in (self.src.dtype, float32):
            raise CompileError(f"{instruction_name()}: {name} is {access.dtype}, but must be float32 or src's dtype")
        return access, 1 if self.is_packed else per_block(access.dtype)

    def read(self, values: Access, tensor: Any, name: str) -> None:
        store((self.height,), values, identity, spaced(*self.statistic(tensor, name)))

    def write(self, tensor: Any, name: str, values: Access) -> None:
        access, width = self.statistic(tensor, name)
        store((self.height, width), rows(access, width), identity, column(values))
        clear_padding(rows(access, width), (self.padded[0], width), (self.height, width))

    def find_max(self) -> None:
        reduce_rows("max", self.shape, MAX, identity, self.src)

    def find_sum(self) -> None:
        reduce_rows("sum", self.shape, SUM, shifted_exp, self.src, column(MAX))

    def exponentiate(self) -> None:
        """Finds the sum and leaves its terms in dst. Halves are summed before they are rounded."""
        if self.dst.dtype is not float32:
            self.find_sum()
        store(self.shape, self.dst, shifted_exp, self.src, column(MAX))
        if self.dst.dtype is float32:
            reduce_rows("sum", self.shape, SUM, identity, self.dst)

    def finish(self, function: Callable[[Expr, Expr, Expr], Scalar] | None = None, **statistics: Any) -> None:
        """Stores `function` of an element, its row's maximum and its row's sum, and then those two themselves."""
        if function:
            store(self.shape, self.dst, function, self.src, column(MAX), column(SUM))
        clear_padding(self.dst, self.padded, self.shape)
        for name, tensor in statistics.items():
            if tensor is not None:
                self.write(tensor, name, MAX if name == "max" else SUM)


def refuse_nz(is_data_format_nz: Any) -> None:
    if checks.constant(is_data_format_nz, "is_data_format_nz"):
        raise CompileError(f"{instruction_name()} with is_data_format_nz is not supported: keep the matrix row-major")


def shifted_exp(x: Expr, top: Expr) -> Scalar:
    return exp(x - top)


def _normalized(x: Expr, top: Expr, total: Expr) -> Scalar:
    return shifted_exp(x, top) / total


def _softmax_form(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[str]:
    src_is_fourth = len(args) > 3 and is_tensor(args[3]) and not isinstance(args[2], SoftMaxTiling)
    tensors = ["dst", "sum", "max", "src"] if src_is_fourth or "src" in kwargs else ["dst", "src"]
    names = with_temp(args, [*tensors, "tiling", TEMP, "reuse_source", "basic_block", "data_format_nz"], len(tensors))
    for index, arg in enumerate(args):
        if isinstance(arg, SoftMaxShapeInfo) or (checks.is_braces(arg) and len(arg) == 4):
            names.insert(index, "shape_info")
    return names


@high_level(FLOATS, form=_softmax_form)
def SoftMax(
    dst: LocalTensor,
    sum: LocalTensor | None = None,
    max: LocalTensor | None = None,
    src: Any = None,
    tiling: SoftMaxTiling | None = None,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
    *,
    shape_info: SoftMaxShapeInfo | None = None,
    config: SoftmaxConfig | None = None,
) -> None:
    """For each row x, dst = exp(x - max) / sum, where `max` is its greatest element and `sum` adds up the numerators.
    `SoftMax(dst, src, tiling, ...)` leaves out those two. The shape is `shape_info`, which may follow the tiling, or
    else src's ShapeInfo. The tiling's fields are not read."""
    call = Rows(dst, src, tiling, shape_info, data_format_nz, config)
    call.find_max()
    if dst.dtype is float32:
        call.exponentiate()
        store(call.shape, call.dst, ops.div, call.dst, column(SUM))
    else:
        call.find_sum()
    call.finish(None if dst.dtype is float32 else _normalized, sum=sum, max=max)
    lost = reuses(reuse_source and sum is None, src.dtype, "src")
    on_device(temp_buffer, temp_sizes.softmax(*call.padded, src.dtype.itemsize), lost=lost)


@high_level(FLOATS, operands=4)
def SimpleSoftMax(
    dst: LocalTensor,
    in_sum: LocalTensor,
    in_max: LocalTensor,
    src: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    tiling: SoftMaxTiling | None = None,
    shape_info: SoftMaxShapeInfo | None = None,
    *,
    data_format_nz: bool = False,
    config: SoftmaxConfig | None = None,
) -> None:
    """dst = exp(src - in_max) / in_sum, with the statistics and the shape as in SoftMax."""
    call = Rows(dst, src, tiling, shape_info, data_format_nz, config)
    call.read(SUM, in_sum, "in_sum")
    call.read(MAX, in_max, "in_max")
    call.finish(_normalized)
    on_device(temp_buffer, temp_sizes.softmax(*call.padded, src.dtype.itemsize))


@high_level(FLOATS, operands=4)
def LogSoftMax(
    dst: LocalTensor,
    sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    tiling: SoftMaxTiling | None = None,
    shape_info: SoftMaxShapeInfo | None = None,
    *,
    data_format_nz: bool = False,
) -> None:
    """The base-10 (not the natural) logarithm of SoftMax, with the same statistics."""
    call = Rows(dst, src, tiling, shape_info, data_format_nz)
    call.find_max()
    call.find_sum()
    call.finish(sum=sum, max=max)
    store((call.height,), SUM, log10, SUM)
    store(call.shape, call.dst, lambda x, top, log: (x - top) * _LOG10_E - log, call.src, column(MAX), column(SUM))
    on_device(temp_buffer, temp_sizes.softmax(*call.padded, src.dtype.itemsize), apart=True)


def _v2_form(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[str]:
    has_eight = len(args) > 7 and is_tensor(args[7]) and not is_bytes(args[7])
    tensors = ["dst", *["out_reduce_max"] * has_eight, "exp_sum", "max", "src", "exp_max", "in_exp_sum", "in_max"]
    return with_temp(args, [*tensors, TEMP, "tiling", "shape_info", "is_update", "config"], len(tensors))


def merge_with_earlier(call: Rows, exp_max: LocalTensor) -> None:
    store((call.height,), OLD_MAX, shifted_exp, OLD_MAX, MAX)
    store((call.height,), SUM, lambda factor, old, new: factor * old + new, OLD_MAX, OLD_SUM, SUM)
    call.write(exp_max, "exp_max", OLD_MAX)


@high_level(FLOATS, form=_v2_form)
def SoftmaxFlashV2(
    dst: LocalTensor,
    exp_sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    exp_max: LocalTensor,
    in_exp_sum: LocalTensor,
    in_max: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    tiling: SoftMaxTiling | None = None,
    shape_info: SoftMaxShapeInfo | None = None,
    is_update: bool = False,
    config: SoftmaxConfig | None = None,
    *,
    data_format_nz: bool = False,
    out_reduce_max: LocalTensor | None = None,
) -> None:
    """One step of an online softmax: dst = exp(src - max), not divided, and `exp_sum` adds it up. With `is_update`,
    `max` covers `in_max` too, exp_max = exp(in_max - max), and `exp_sum` also gets exp_max * in_exp_sum.

    With SOFTMAX_OUTPUT_WITHOUT_BRC, `out_reduce_max` may follow dst: an update stores this step's own maxima there."""
    call = Rows(dst, src, tiling, shape_info, data_format_nz, config, may_pack=True)
    if out_reduce_max is not None and not call.is_packed:
        raise CompileError(
            "SoftmaxFlashV2 with eight tensors does nothing on the device unless config's mode is "
            "SOFTMAX_OUTPUT_WITHOUT_BRC. If the eighth is the temporary buffer, ReinterpretCast it to uint8"
        )
    call.find_max()
    if flag(is_update, "is_update"):
        call.read(OLD_SUM, in_exp_sum, "in_exp_sum")
        call.read(OLD_MAX, in_max, "in_max")
        if out_reduce_max is not None:
            call.write(out_reduce_max, "out_reduce_max", MAX)
        store((call.height,), MAX, ops.maximum, MAX, OLD_MAX)
    call.exponentiate()
    if is_update:
        merge_with_earlier(call, exp_max)
    call.finish(exp_sum=exp_sum, max=max)
    statistic_size = (src if max is None else max).dtype.itemsize
    on_device(
        temp_buffer, temp_sizes.softmax_flash_v2(*call.padded, src.dtype.itemsize, statistic_size, call.is_packed)
    )
