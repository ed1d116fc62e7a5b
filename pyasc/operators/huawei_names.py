"""The names that Huawei's operator library gives to the operators of `pyasc.ops` and to their attributes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ..ir import dtypes
from .specs import is_integer

TYPES = {
    "AddV2": "Add",
    "ArgMaxD": "ArgMax",
    "BatchMatMul": "MatMul",
    "BatchMatMulV2": "MatMul",
    "BroadcastToD": "BroadcastTo",
    "Conv3D": "Conv3d",
    "GatherV2D": "Embedding",
    "MatMulV2": "MatMul",
    "ReduceSumD": "ReduceSum",
    "SoftmaxV2": "Softmax",
}
_DTYPE_NUMBERS = {
    0: dtypes.float32,
    1: dtypes.float16,
    2: dtypes.int8,
    3: dtypes.int32,
    4: dtypes.uint8,
    6: dtypes.int16,
    7: dtypes.uint16,
    8: dtypes.uint32,
    9: dtypes.int64,
    10: dtypes.uint64,
    11: dtypes.float64,
    12: dtypes.bool_,
    27: dtypes.bfloat16,
}

# Takes a value and the rank of the first input, and gives our attributes. A `ValueError` says what it must be.
_Rule = Callable[[Any, int], dict[str, Any]]


def _items(value: Any) -> list[Any]:
    return list(value) if hasattr(value, "__len__") and not isinstance(value, str) else [value]


def _renamed(name: str) -> _Rule:
    return lambda value, rank: {name: value}


def _only(supported: Any) -> _Rule:
    def check(value: Any, rank: int) -> dict[str, Any]:
        if _items(value) != [supported]:
            raise ValueError(repr(supported))
        return {}

    return check


def _last_axis(value: Any, rank: int) -> dict[str, Any]:
    if _items(value) not in ([-1], [rank - 1]):
        raise ValueError("the last axis")
    return {}


def _one_axis(value: Any, rank: int) -> dict[str, Any]:
    axes = _items(value)
    if len(axes) != 1:
        raise ValueError("one axis")
    return {} if axes[0] in (-1, rank - 1) else {"axis": axes[0]}


def _dtype(value: Any, rank: int) -> dict[str, Any]:
    if is_integer(value) and value not in _DTYPE_NUMBERS:
        raise ValueError(f"one of {_DTYPE_NUMBERS}")
    return {"dtype": _DTYPE_NUMBERS[value] if is_integer(value) else value}


def _spatial(name: str) -> _Rule:
    def convert(value: Any, rank: int) -> dict[str, Any]:
        steps = _items(value)
        if len(steps) == 5 and steps[:2] != [1, 1]:
            raise ValueError("[1, 1, depth, height, width]")
        return {name: steps[2:] if len(steps) == 5 else steps}

    return convert


def _pads(value: Any, rank: int) -> dict[str, Any]:
    pads = _items(value)
    if len(pads) == 6 and pads[::2] != pads[1::2]:
        raise ValueError("the same padding on both sides of each axis")
    return {"padding": pads[::2] if len(pads) == 6 else pads}


_ATTRS: dict[str, dict[str, _Rule]] = {
    "ArgMax": {"dimension": _renamed("axis")},
    "Cast": {"dst_type": _dtype, "truncate": _only(False)},
    "Conv3d": {
        "strides": _spatial("stride"),
        "dilations": _spatial("dilation"),
        "pads": _pads,
        "groups": _only(1),
        "data_format": _only("NCDHW"),
        "offset_x": _only(0),
    },
    "Embedding": {"axis": _only(0)},
    "LayerNorm": {"epsilon": _renamed("eps"), "begin_norm_axis": _last_axis, "begin_params_axis": _last_axis},
    "MatMul": {
        "transpose_x1": _renamed("transpose_a"),
        "transpose_x2": _renamed("transpose_b"),
        "adj_x1": _renamed("transpose_a"),
        "adj_x2": _renamed("transpose_b"),
        "offset_x": _only(0),
    },
    "ReduceSum": {"axes": lambda value, rank: {"axis": _items(value) or None}, "keep_dims": _renamed("keepdims")},
    "RmsNorm": {"epsilon": _renamed("eps")},
    "ScatterUpdate": {"use_locking": _only(False)},
    "Softmax": {"axes": _one_axis, "half_to_float": _only(False)},
}


def our_attrs(op_name: str, attrs: Mapping[str, Any], rank: int) -> dict[str, Any]:
    """The attributes of a built-in operator, given under either name, under ours. Raises `ValueError`."""
    ours: dict[str, Any] = {}
    for name, value in attrs.items():
        try:
            found = _ATTRS.get(op_name, {}).get(name, _renamed(name))(value, rank)
        except ValueError as error:
            raise ValueError(f"{name}={value!r} is not supported: {op_name} takes only {error}") from None
        for repeated in found.keys() & ours.keys():
            raise ValueError(f"{name} gives {repeated} a second time")
        ours.update(found)
    return ours
