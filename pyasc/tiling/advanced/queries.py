"""The parameter lists of the size queries. `sizes.py` gives them their public names."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ...ir.dtypes import as_dtype, half
from ...language.advanced import temp_sizes
from ...language.advanced.rearranging import TransDataConfig, direction
from ...language.advanced.reductions import ReducePattern
from ...language.advanced.topk import TOPK_NSMALL
from ...language.temporaries import NONE, Sizes
from .tilings import checked_shape, checked_type_size as size, matrix, real_matrix

Shape: TypeAlias = Sequence[int]
Query: TypeAlias = Callable[..., Any]
_TYPE_SIZES = {0: 4, 1: 2, 2: 1, 3: 4, 4: 1, 6: 2, 7: 2, 8: 4, 9: 8, 10: 8, 11: 8, 12: 1, 27: 2, 33: 2}
_HALF = 1


def _count(shape: Shape, name: str = "src_shape") -> int:
    return math.prod(checked_shape(shape, name))


def _size_of(data_type: Any) -> int:
    """Of a `TensorDataType`, or of a dtype."""
    if isinstance(data_type, int) and data_type not in _TYPE_SIZES:
        raise ValueError(f"{data_type!r} is not a TensorDataType of whole bytes")
    return _TYPE_SIZES[data_type] if isinstance(data_type, int) else as_dtype(data_type).itemsize


def query(function: Query, short: Query | None = None, part: str = "") -> Query:
    """Gives `(max, min)`, or the one that is the `part`. A call that the device's list does not fit goes to `short`,
    as `(src_shape, type_size, is_reuse_source)`."""
    signature = inspect.signature(function)

    def shortly(src_shape: Shape, type_size: int, is_reuse_source: bool = False) -> Any:
        return short and short(src_shape, size(type_size), is_reuse_source)

    def ask(*args: Any, **kwargs: Any) -> Any:
        is_short = short and not _fits(signature, args, kwargs) and _fits(inspect.signature(shortly), args, kwargs)
        sizes = (shortly if is_short else function)(*args, **kwargs)
        return int(getattr(sizes, part)) if part else (int(sizes.max), int(sizes.min))

    vars(ask)["__signature__"] = signature.replace(return_annotation=int if part else tuple)
    amount = {"": "(max, min)", "max": "the most", "min": "the least"}[part]
    ask.__doc__ = f"Host code: {amount} bytes of temporary buffer."
    return ask


def _fits(signature: inspect.Signature, args: Any, kwargs: Any) -> bool:
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def elementwise(name: str, part: str = "") -> Query:
    def sizes(src_shape: Shape, type_size: int, is_reuse_source: bool = False) -> Sizes:
        return temp_sizes.elementwise(name, _count(src_shape), size(type_size), bool(is_reuse_source))

    return query(sizes, part=part)


def rounding(platform: Any, src_shape: Shape, type_size: int, is_reuse_source: bool) -> Sizes:
    return temp_sizes.elementwise("Round", _count(src_shape), size(type_size))


def nothing() -> Sizes:
    return NONE


def un_pad(platform: Any, src_shape: Shape, type_size: int) -> Sizes:
    return NONE


def power(src_shape1: Shape, src_shape2: Shape, type_is_int: bool, type_size: int, is_reuse_source: bool) -> Sizes:
    counts = _count(src_shape1, "src_shape1"), _count(src_shape2, "src_shape2")
    return temp_sizes.power(max(counts), size(type_size), type_is_int, 1 in counts)


def cum_sum(src_shape: Shape, type_size: int, is_last_axis: bool, is_reuse_source: bool) -> Sizes:
    return temp_sizes.cum_sum(*matrix(src_shape), size(type_size), is_last_axis)


def row_sum(n: Any, type_size: int, is_reuse_source: bool = False) -> Sizes:
    return temp_sizes.row_sum(operator.index(n) if hasattr(n, "__int__") else matrix(n)[1], size(type_size))


def row_mean(n: int, src_type_size: int, acc_type_size: int, is_reuse_source: bool) -> Sizes:
    return temp_sizes.row_mean(operator.index(n), size(src_type_size), size(acc_type_size))


def dequant(src_shape: Shape, type_size: int, is_reuse_source: bool = False) -> Sizes:
    return temp_sizes.dequant(*matrix(src_shape))


def anti_quant(
    src_shape: Shape, scale_shape: Shape, is_transpose: bool, input_data_type: Any, output_data_type: Any
) -> Sizes:
    to_half = output_data_type == _HALF if isinstance(output_data_type, int) else as_dtype(output_data_type) is half
    rows, scales = [*checked_shape(src_shape), 1][0], _count(scale_shape, "scale_shape")
    return temp_sizes.anti_quant(_count(src_shape), rows, scales, is_transpose, to_half)


def top_k(
    platform: Any,
    inner: int,
    outter: int,
    is_reuse_source: bool,
    is_init_index: bool,
    mode: Any,
    is_largest: bool,
    data_type_size: int,
) -> Sizes:
    inner, outter = checked_shape((inner, outter), "(inner, outter)")
    return temp_sizes.top_k(inner, outter, is_init_index, mode == TOPK_NSMALL, is_largest)


def selection(
    src0_shape: Shape,
    src1_shape: Shape,
    src_type_size: int,
    mask_shape: Shape,
    mask_type_size: int,
    is_reuse_mask: bool,
) -> Sizes:
    shape = max(src0_shape, src1_shape, key=_count)
    copies_mask = not is_reuse_mask and matrix(shape)[1] != matrix(mask_shape)[1]
    return temp_sizes.selection(_count(shape), size(mask_type_size), copies_mask)


def broadcast(platform: Any, src_shape: Shape, dst_shape: Shape, type_size: int, is_reuse_source: bool) -> Sizes:
    return temp_sizes.broadcast(_count(src_shape), *matrix(dst_shape), size(type_size), matrix(src_shape)[1] != 1)


def trans_data(platform: Any, src_shape: Shape, dst_shape: Shape, data_type: Any, config: TransDataConfig) -> Sizes:
    is_fractal, packs = direction(config)
    b, c, d, h, w = checked_shape(src_shape if packs else dst_shape)
    return temp_sizes.trans_data(b, c, d, h * w, is_fractal, packs)


def transpose(src_shape: Shape, type_size: int, transpose_type: int) -> Sizes:
    return temp_sizes.transpose(transpose_type, [*checked_shape(src_shape), 0, 0, 0][2], size(type_size))


def sort(src_shape: Shape, value_type: Any, index_type: Any, is_reuse_source: bool, config: Any = None) -> Sizes:
    return temp_sizes.exactly(8 * _count(src_shape))


def records(platform: Any, elem_count: int, data_type_size: int) -> Sizes:
    return temp_sizes.exactly(8 * _count([elem_count], "elem_count"))


def concat(platform: Any, elem_count: int, data_type_size: int) -> Sizes:
    return NONE


def reduction(name: str) -> Query:
    def sizes(src_shape: Shape, data_type: Any, pattern: Any, is_src_inner_pad: bool, is_reuse_source: bool) -> Sizes:
        each_row = getattr(pattern, "name", None) == "AR" or pattern == ReducePattern.AR
        return temp_sizes.reduction(name, *matrix(src_shape), _size_of(data_type), each_row, is_reuse_source)

    return query(sizes, lambda shape, s, reuse: temp_sizes.reduction(name, *matrix(shape), s, True, reuse))


def softmax(src_shape: Shape, data_type_size: int, is_reuse_source: bool = False) -> Sizes:
    return temp_sizes.softmax(*matrix(src_shape), size(data_type_size))


def softmax_grad(src_shape: Shape, data_type_size: int, is_front: bool, is_reuse_source: bool = False) -> Sizes:
    return temp_sizes.softmax_grad(*matrix(src_shape), size(data_type_size), is_front)


def softmax_flash(src_shape: Shape, data_type_size: int, is_update: bool, is_reuse_source: bool = False) -> Sizes:
    return temp_sizes.softmax_flash(*matrix(src_shape), size(data_type_size), is_update)


def softmax_flash_v2(
    src_shape: Shape,
    data_type_size1: int,
    data_type_size2: int,
    is_update: bool,
    is_basic_block: bool = False,
    is_flash_output_brc: bool = False,
) -> Sizes:
    (m, k), s, block = matrix(src_shape), size(data_type_size1), 32 // size(data_type_size2)
    sizes = temp_sizes.softmax_flash_v2(m, k, s, data_type_size2, is_flash_output_brc)
    if not is_basic_block or k % 64:
        return sizes
    row, at_once = 4 * (block + 64) + 4 * k * (s == 2) + 256 * (k == 1024), m
    while at_once * k >= 16384:
        at_once //= 2
    return Sizes(sizes.max if m % 8 else at_once * row, row * (min(m, 32 // s) if is_flash_output_brc else 8))


def softmax_flash_v3(
    src_shape: Shape, data_type_size1: int, data_type_size2: int, is_update: bool, is_basic_block: bool = False
) -> Sizes:
    return temp_sizes.softmax_flash_v3(*matrix(src_shape), size(data_type_size2))


def rms_norm(src_shape: Shape, type_size: int, is_basic_block: bool = False) -> Sizes:
    return temp_sizes.rms_norm(*matrix(src_shape), size(type_size))


def layer_norm(
    src_shape: Shape,
    type_size: int,
    is_reuse_source: bool = False,
    is_compute_rstd: bool | None = None,
    is_only_output: bool = False,
) -> Sizes:
    if is_compute_rstd is None:
        return temp_sizes.layer_norm(*real_matrix(src_shape), size(type_size), is_reuse_source)
    return temp_sizes.normalize(*matrix(src_shape), size(type_size), type_size, True)


def deep_norm(src_shape: Shape, type_size: int, is_reuse_source: bool, is_basic_block: bool = False) -> Sizes:
    return temp_sizes.layer_norm(*matrix(src_shape), size(type_size), is_reuse_source)


def normalize(
    src_shape: Shape,
    type_size_u: int,
    type_size_t: int,
    is_reuse_source: bool,
    is_compute_rstd: bool = True,
    is_only_output: bool = False,
) -> Sizes:
    return temp_sizes.normalize(*matrix(src_shape), size(type_size_t), size(type_size_u))


def welford_update(
    src_shape: Shape, type_size_t: int, type_size_u: int, is_reuse_source: bool, is_inplace: bool = False
) -> Sizes:
    return temp_sizes.welford_update(_count(src_shape), size(type_size_t), is_reuse_source)


def batch_norm(
    src_shape: Shape, origin_src_shape: Shape, type_size: int, is_reuse_source: bool, is_basic_block: bool = False
) -> Sizes:
    rows = checked_shape(origin_src_shape, "origin_src_shape")[0]
    return temp_sizes.batch_norm(rows, math.prod(checked_shape(src_shape)[1:]), size(type_size), is_basic_block)


def group_norm(src_shape: Shape, type_size: int, is_reuse_source: bool, group_num: int) -> Sizes:
    b, c, *plane = checked_shape(src_shape)
    return temp_sizes.group_norm(b, c, math.prod(plane), group_num, size(type_size), is_reuse_source)


def layer_norm_grad(src_shape: Shape, type_size: int, is_reuse_source: bool = False) -> Sizes:
    return temp_sizes.layer_norm_grad(*real_matrix(src_shape), size(type_size), is_reuse_source)


def layer_norm_grad_beta(src_shape: Shape, type_size: int, is_reuse_source: bool = False) -> Sizes:
    return temp_sizes.layer_norm_grad_beta(*real_matrix(src_shape), size(type_size))


# The short forms, each for the commonest use of its instruction


def short_rounding(shape: Shape, s: int, reuse: bool) -> Sizes:
    return rounding(None, shape, s, reuse)


def short_nothing(shape: Shape, s: int, reuse: bool) -> Sizes:
    return NONE


def short_power(shape: Shape, s: int, reuse: bool) -> Sizes:
    return temp_sizes.power(_count(shape), s, s == 4, True)  # enough for any form


def short_cum_sum(shape: Shape, s: int, reuse: bool) -> Sizes:
    return cum_sum(shape, s, True, reuse)


def short_mean(shape: Shape, s: int, reuse: bool) -> Sizes:
    return row_mean(matrix(shape)[1], s, 4, reuse)


def short_anti_quant(shape: Shape, s: int, reuse: bool) -> Sizes:
    m, k = matrix(shape)
    return temp_sizes.anti_quant(m * k, m, k, False, False)


def short_top_k(shape: Shape, s: int, reuse: bool) -> Sizes:
    return temp_sizes.top_k(*matrix(shape)[::-1], False, False, True)


def short_broadcast(shape: Shape, s: int, reuse: bool) -> Sizes:
    return broadcast(None, (matrix(shape)[0], 1), shape, s, reuse)


def short_flash_v2(shape: Shape, s: int, reuse: bool) -> Sizes:
    return softmax_flash_v2(shape, s, s, True)
