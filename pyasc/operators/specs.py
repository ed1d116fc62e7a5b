"""Tensors without their data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

from ..ir import dtypes


def is_integer(value: object) -> bool:
    """True for Python's and NumPy's integers and for the symbolic sizes of `torch.compile`, but not for booleans."""
    return (
        not isinstance(value, bool)
        and hasattr(value, "__index__")
        and getattr(value, "ndim", 0) == 0
        and (not hasattr(value, "__len__"))
    )


def plain_integer(value: Any) -> Any:
    """`value` as an `int`, unless it is symbolic: converting that would pin a compiled graph to one size."""
    return value if type(value).__name__ == "SymInt" else value.__index__()


class TensorSpec:
    """A tensor's `shape` and `dtype`: all that inference and tiling functions know of it."""

    __slots__ = ("dtype", "shape")

    def __init__(self, shape: int | Iterable[int], dtype: Any) -> None:
        extents = tuple(shape) if isinstance(shape, Iterable) else (shape,)
        if not all(is_integer(extent) and extent >= 0 for extent in extents):
            raise ValueError(f"a shape is made of non-negative integers, not {shape!r}")
        found = dtypes.find(dtype)
        if found is None or found.bits < 8:
            raise ValueError(f"{dtype!r} is not a supported tensor dtype")
        self.shape: tuple[int, ...] = tuple(map(plain_integer, extents))
        self.dtype: dtypes.DType = found

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and self.shape == other.shape and self.dtype is other.dtype

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


def reshaped(spec: TensorSpec, extents: tuple[int, ...]) -> TensorSpec:
    """The same elements in another shape, in which one extent may be -1. Raises `ValueError`."""
    rest = spec.size // (-math.prod(extents) or 1)
    shape = [rest if extent == -1 else extent for extent in extents]
    if extents.count(-1) > 1 or math.prod(shape) != spec.size:
        raise ValueError(f"cannot reshape {spec} to {extents}")
    return TensorSpec(shape, spec.dtype)


def transposed(spec: TensorSpec) -> TensorSpec:
    """With the last two axes swapped."""
    return TensorSpec((*spec.shape[:-2], *spec.shape[:-3:-1]), spec.dtype)


class ShapeRange:
    """The specs that an input accepts. Each extent of -1 has a (least, most) in `ranges`; a most of -1 is no limit."""

    def __init__(self, shape: Iterable[int], dtype: Any, ranges: Iterable[Any] | None = None) -> None:
        self.shape = tuple(shape) if isinstance(shape, Iterable) else (shape,)
        if not all(is_integer(extent) and extent >= -1 for extent in self.shape):
            raise ValueError(f"a shape is made of non-negative integers, or -1 for any extent: not {shape!r}")
        self.shape, unknown = tuple(map(int, self.shape)), self.shape.count(-1)
        self.dtype = TensorSpec((), dtype).dtype
        pairs = [(0, -1)] * unknown if ranges is None else list(ranges)
        if len(pairs) != unknown or not all(
            isinstance(pair, (tuple, list))
            and len(pair) == 2
            and all(map(is_integer, pair))
            and pair[0] >= 0
            and (pair[1] == -1 or pair[0] <= pair[1])
            for pair in pairs
        ):
            raise ValueError(f"the shape {list(self.shape)} needs one [least, most] for each -1, not {pairs}")
        self.ranges = [(int(least), int(most)) for least, most in pairs]
        self.fixed = None if unknown else TensorSpec(self.shape, dtype)
        rest = iter(self.ranges)
        self._bounds = [next(rest) if extent == -1 else (extent, extent) for extent in self.shape]

    def sample(self, extent: int) -> TensorSpec:
        """The accepted spec whose unknown extents are nearest to `extent`."""
        return TensorSpec(
            [max(least, extent if most == -1 else min(extent, most)) for least, most in self._bounds], self.dtype
        )

    def __contains__(self, spec: TensorSpec) -> bool:
        return (
            spec.dtype is self.dtype
            and spec.ndim == len(self.shape)
            and all(least <= n and (most == -1 or n <= most) for n, (least, most) in zip(spec.shape, self._bounds))
        )

    def __repr__(self) -> str:
        extents = (
            str(least) if least == most else f"{least}..{most if most >= 0 else ''}" for least, most in self._bounds
        )
        return f"{self.dtype}[{', '.join(extents)}]"


def flatten(groups: Iterable[Any]) -> Iterator[Any]:
    """One item per tensor. A dynamic input or output is a tuple of tensors, and an absent one stays as None."""
    for group in groups:
        yield from group if isinstance(group, tuple) else (group,)


def each(function: Any, group: Any) -> Any:
    """Applies `function` to a tensor, to every tensor of a dynamic input or output, or not at all to an absent one."""
    if isinstance(group, (tuple, list)):
        return tuple(map(function, group))
    return None if group is None else function(group)
