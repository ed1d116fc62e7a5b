"""Host conversions to and from the layouts that the device's convolutions use. They take NumPy arrays or torch tensors.

Channels go in groups of C0, as many as fill 32 bytes, and the last group is padded with zeros.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..chip.table import BLOCK_BYTES

_FRACTAL = 16
_WEIGHT_AXES = (4, 2, 5, 6, 0, 1, 3)  # of (Co1, 16, C1, C0, kd, kh, kw)


def _shape(x: Any, name: str, axes: str) -> tuple[int, ...]:
    if len(getattr(x, "shape", ())) != len(axes.split(",")):
        raise ValueError(f"{name} must be an array of shape ({axes}), not {getattr(x, 'shape', type(x).__name__)}")
    return tuple(x.shape)


def _copied(x: Any, shape: Sequence[int]) -> Any:
    """A new contiguous array, cut or padded with zeros to the shape."""
    result = x.new_zeros(shape) if hasattr(x, "new_zeros") else np.zeros(shape, x.dtype)
    common = tuple(map(slice, map(min, shape, x.shape)))
    result[common] = x[common]
    return result


def _permuted(x: Any, axes: Sequence[int]) -> Any:
    view = x.permute(*axes) if hasattr(x, "permute") else x.transpose(axes)
    return _copied(view, view.shape)


def _groups(x: Any, channels: int) -> tuple[int, int]:
    c0 = BLOCK_BYTES // x.dtype.itemsize
    return -(-channels // c0), c0


def to_ndc1hwc0(x: Any) -> Any:
    """An activation of shape (N, C, D, H, W) as (N, D, C1, H, W, C0)."""
    n, channels, *volume = _shape(x, "x", "N, C, D, H, W")
    c1, c0 = _groups(x, channels)
    return _permuted(_copied(x, (n, c1 * c0, *volume)).reshape(n, c1, c0, *volume), (0, 3, 1, 4, 5, 2))


def from_ndc1hwc0(x: Any, channels: int) -> Any:
    """The inverse of `to_ndc1hwc0`."""
    n, d, c1, h, w, c0 = _shape(x, "x", "N, D, C1, H, W, C0")
    if not 0 <= channels <= c1 * c0:
        raise ValueError(f"x holds at most {c1 * c0} channels, not {channels}")
    return _copied(_permuted(x, (0, 2, 5, 1, 3, 4)).reshape(n, c1 * c0, d, h, w), (n, channels, d, h, w))


def to_fractal_z_3d(weight: Any) -> Any:
    """Weights of shape (Co, Ci, kd, kh, kw) as (kd * C1 * kh * kw, ceil(Co / 16), 16, C0)."""
    filters, channels, kd, kh, kw = _shape(weight, "weight", "Co, Ci, kd, kh, kw")
    (c1, c0), co1 = _groups(weight, channels), -(-filters // _FRACTAL)
    split = _copied(weight, (co1 * _FRACTAL, c1 * c0, kd, kh, kw)).reshape(co1, _FRACTAL, c1, c0, kd, kh, kw)
    return _permuted(split, _WEIGHT_AXES).reshape(kd * c1 * kh * kw, co1, _FRACTAL, c0)


def from_fractal_z_3d(weight: Any, shape: Sequence[int]) -> Any:
    """The inverse of `to_fractal_z_3d`, for weights whose `shape` was (Co, Ci, kd, kh, kw)."""
    found = _shape(weight, "weight", "kd * C1 * kh * kw, Co1, 16, C0")
    if len(shape) != 5:
        raise ValueError(f"shape must be (Co, Ci, kd, kh, kw), not {tuple(shape)}")
    filters, channels, kd, kh, kw = shape
    (c1, c0), co1 = _groups(weight, channels), -(-filters // _FRACTAL)
    if found != (expected := (kd * c1 * kh * kw, co1, _FRACTAL, c0)):
        raise ValueError(f"weights of shape {tuple(shape)} are {expected} in FRACTAL_Z_3D, not {found}")
    split = _permuted(weight.reshape(kd, c1, kh, kw, co1, _FRACTAL, c0), np.argsort(_WEIGHT_AXES).tolist())
    return _copied(split.reshape(co1 * _FRACTAL, c1 * c0, kd, kh, kw), tuple(shape))
