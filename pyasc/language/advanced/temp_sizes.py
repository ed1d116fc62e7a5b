"""The device's sizes of temporary buffers, for the host's queries and for the calls themselves.

Throughout, `n` is the number of elements, `s` the bytes of one, and `reuse` whether the source may be destroyed.
"""

from __future__ import annotations

from ...ir.expr import Scalar
from ...ir.ops import and_, leading_zeros, maximum, minimum, or_, select, shl
from ..temporaries import NONE, Sizes

# The copies of the source that a function needs: for float32, for float32 with reuse, and for 16-bit types.
_COPIES = {
    name: copies
    for names, copies in {
        "Sin Cos": (3, 2, 8),
        "Tan": (4, 4, 10),
        "Asin Acos Cosh": (2, 2, 6),
        "Atan": (5, 5, 12),
        "Sinh Tanh Atanh": (1, 1, 4),
        "Asinh Sign": (3, 3, 3),
        "Erf": (3, 3, 8),
        "Erfc": (7, 7, 16),
        "Sigmoid Xor": (1, 1, 1),
        "Lgamma": (8, 7, 26),
        "Digamma": (7, 6, 16),
        "Ceil Trunc": (1, 1, 2),
        "Floor": (0, 0, 2),
        "Round": (0, 0, 1),
        "Frac Axpy GeGLU": (0, 0, 4),
        "SwiGLU": (0, 0, 6),
        "Fmod": (1, 1, 8),
        "Log Log10 Silu Swish": (0, 0, 0),
    }.items()
    for name in names.split()
}


def up(value: Scalar, multiple: int) -> Scalar:
    return (value + multiple - 1) // multiple * multiple


def exactly(nbytes: Scalar) -> Sizes:
    return Sizes(nbytes, nbytes)


def _copies(count: int, nbytes: Scalar, extra: int = 0) -> Sizes:
    return Sizes(count * maximum(256, nbytes) + extra, count * 256 + extra)


def elementwise(name: str, n: Scalar, s: int, reuse: bool = False) -> Sizes:
    is_float = s >= 4
    match name:
        case "Exp":
            return _copies(3 - reuse if is_float else 4, 4 * n)
        case "Acosh":
            return Sizes(s * maximum(256, n if is_float else 2 * n), 256 if is_float else 512)
        case "Log2":
            return NONE if is_float else _copies(1, 4 * n)
        case "ClampMax" | "ClampMin":
            return Sizes(maximum(256 // s, n), 256 // s)
        case "ReGlu":
            return exactly(256) if is_float else _copies(6, n * s)
        case "Gelu" | "FasterGelu" | "FasterGeluV2":
            return _copies(3, 4 * n)
        case "DropOut":
            return _copies(2, 4 * n)
        case "ReduceXorSum":
            return exactly((3 - reuse) * maximum(256, n * s))
        case "AscendQuant":
            return Sizes(up(maximum(512, 2 * n), 32), 512)
        case "Pad":
            return Sizes(64 * up(n, 16), 1024)
        case "WelfordFinalize":
            return Sizes(maximum(1024, 512 + 8 * n), 1024)
    return _copies(_COPIES[name][reuse if is_float else 2], n * s)


def power(n: Scalar, s: int, is_int: bool, has_scalar: bool) -> Sizes:
    if is_int:
        return _copies(6 + has_scalar, n * s)
    return _copies(4 + has_scalar, n * s, 256) if s == 4 else Sizes(14 * maximum(128, 2 * n) + 256, 2048)


def cum_sum(m: Scalar, k: Scalar, s: int, is_last_axis: bool) -> Sizes:
    row = k * (8 if s == 4 else 6)
    return Sizes(up(m, 16) * row, 16 * row) if is_last_axis else exactly(0 if s == 4 else 4 * m * k)


def row_sum(n: Scalar, s: int) -> Sizes:
    return exactly(up(s * ((n * s + 255) // 256), 32))


def row_mean(n: Scalar, s: int, acc_size: int) -> Sizes:
    return exactly(up((n * acc_size + 255) // 256, 32) + (4 * up(n, 16) if acc_size > s else 0))


def dequant(m: Scalar, k: Scalar) -> Sizes:
    return Sizes(4 * (72 + k + m * k), 4 * (72 + 2 * k))


def anti_quant(n: Scalar, rows: Scalar, scales: Scalar, is_transpose: bool, to_half: bool) -> Sizes:
    least = 320 * scales if is_transpose else 8 * scales + 256 * rows
    return NONE if to_half else Sizes(select(scales == 1, 4 * n, least), select(scales == 1, 1024, least))


def top_k(inner: Scalar, outter: Scalar, is_init_index: bool, is_small: bool, is_largest: bool) -> Sizes:
    index = 0 if is_init_index else 4
    return exactly((8 + index + (0 if is_largest else 4)) * inner * outter + 64 if is_small else (16 + index) * inner)


def selection(n: Scalar, mask_size: int, copies_mask: Scalar) -> Sizes:
    mask = select(copies_mask, up(n * mask_size, 32), 0)
    return Sizes(*[maximum(1024, 2 * up(count, 32) + 512) + mask for count in (n, minimum(n, 4096))])


def broadcast(n: Scalar, m: Scalar, k: Scalar, s: int, repeats_rows: Scalar) -> Sizes:
    """From `n` elements to `[m, k]`. One-byte types go through half."""
    extra, plain = (2 * (up(n, 16) + up(m * k, 16)), 32) if s == 1 else (0, 0)
    s = max(s, 2)
    block = 32 // s
    ragged = select(k % block != 0, up(k, block), 0)
    sizes = 32 * up(m, 8) + m * s * ragged, 32 * (block + ragged)
    return Sizes(*[select(or_(n == m * k, n == 1), plain, select(repeats_rows, 32, size)) + extra for size in sizes])


def trans_data(b: Scalar, c: Scalar, d: Scalar, hw: Scalar, is_fractal: bool, is_packing: bool) -> Sizes:
    plane, channels, batches = up(hw, 16), up(c, 16), up(b, 16)
    whole = 2 * d * plane * channels
    if not is_fractal:
        return exactly(whole + (2 * d * plane if is_packing else 512))
    if is_packing:
        return exactly(whole * batches + 2 * d * maximum(c * plane, hw * batches))
    return exactly(whole * batches * select(and_(batches == b, channels == c), 1, 2))


def transpose(kind: int, length: Scalar, s: int) -> Sizes:
    return Sizes(16 * s * up(length, 16), 256 * s) if kind < 3 else exactly(512 * s if kind < 7 else 0)


def _power_below(x: Scalar) -> Scalar:
    return shl(1, 63 - leading_zeros(maximum(x - 1, 1)))


def reduction(name: str, r: Scalar, c: Scalar, s: int, each_row: bool, reuse: bool) -> Sizes:
    if each_row and s == 1:
        return exactly(2 * up(c, 32) + 32 * r)
    if reuse:
        return exactly(256 if each_row and name == "ReduceProd" else 0)
    if not each_row:
        return exactly(_power_below(r) * up(c * s, 32))
    folded = select(and_(r == 1, c & (c - 1) == 0), c, _power_below(c))
    if name == "ReduceProd":
        return exactly(4 * maximum(8, folded) + 32 * r + 256)
    if name in ("ReduceSum", "ReduceMean"):
        return exactly(select(c <= 64, 0, 4 * r * folded))
    return exactly(r * select(c * s <= 32, 0, select(c * s < 256, 32, 256)))


def _rows(m: Scalar, floats: Scalar) -> Sizes:
    return Sizes(4 * m * floats, 4 * floats)


def softmax(m: Scalar, k: Scalar, s: int) -> Sizes:
    return _rows(m, 32 // s + k + 64)


def softmax_grad(m: Scalar, k: Scalar, s: int, is_front: bool) -> Sizes:
    return _rows(m, 64 + (32 + 3 * k if s == 2 else k + (8 if is_front else 16)))


def softmax_flash(m: Scalar, k: Scalar, s: int, is_update: bool) -> Sizes:
    return _rows(m, 128 // s + 2 * k) if is_update else softmax(m, k, s)


def softmax_flash_v2(m: Scalar, k: Scalar, s: int, statistic_size: int, is_packed: bool) -> Sizes:
    block = 32 // statistic_size
    most, least = _rows(m, 64 + (2 * block + k if s == 2 else block))
    return Sizes(most, least * minimum(m, 32 // s) if is_packed else least)


def softmax_flash_v3(m: Scalar, k: Scalar, statistic_size: int) -> Sizes:
    return _rows(m, 160 // statistic_size + 2 * k + 64)


def _floats(count: Scalar) -> Scalar:
    return up(4 * count, 32)


def _working_copies(s: int, reuse: bool) -> int:
    return 2 if reuse and s == 4 else 3


def rms_norm(m: Scalar, h: Scalar, s: int) -> Sizes:
    row = h if s == 4 else 2 * h
    return Sizes(4 * (m * row + up(m, 32 // s)), 4 * (row + 8))


def layer_norm(m: Scalar, h: Scalar, s: int, reuse: bool) -> Sizes:
    return Sizes(*[_working_copies(s, reuse) * _floats(count) + 2 * _floats(m) for count in (m * h, h)])


def normalize(a: Scalar, r: Scalar, s: int, gamma_size: int, finds_statistics: bool = False) -> Sizes:
    pitch, extra = up(r, 32 // s), _floats(a) if finds_statistics else 0
    return Sizes(8 * pitch * (1 + up(a, 8)) + extra, maximum(_floats(a), 32 // gamma_size * pitch) + extra)


def welford_update(n: Scalar, s: int, reuse: bool) -> Sizes:
    least = 768 if s == 2 else 256 if reuse else 512
    return Sizes(least * ((n + 63) // 64), least)


def batch_norm(b: Scalar, width: Scalar, s: int, is_basic_block: bool) -> Sizes:
    step = 256 if is_basic_block else 128 // s
    return Sizes(*[3 * nbytes + 2 * _floats(width) for nbytes in (_floats(b * width), b * step)])


def group_norm(b: Scalar, c: Scalar, hw: Scalar, groups: Scalar, s: int, reuse: bool) -> Sizes:
    channel = 4 * _working_copies(s, reuse) * up(hw, 32 // s)
    return Sizes(*[channel * count + 2 * _floats(b * groups) for count in (c * b, c // maximum(groups, 1))])


def layer_norm_grad(m: Scalar, h: Scalar, s: int, reuse: bool) -> Sizes:
    row = h * (18 if s == 2 else 16 if reuse else 24)
    return Sizes(row * maximum(m, h), row * minimum(m, h))


def layer_norm_grad_beta(m: Scalar, h: Scalar, s: int) -> Sizes:
    return _rows(m, 8 // s * h)
