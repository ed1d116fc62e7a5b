"""Element types."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from ..errors import CompileError

_BY_NAME: dict[str, DType] = {}


class DType:
    """An element type. It equals the NumPy dtype of the same name, and NumPy accepts it as one."""

    cast: ClassVar[Callable[[Any, DType], Any]]  # set by `ops`, which is built on this module

    def __init__(self, name: str, kind: str, bits: int, in_numpy: bool = True) -> None:
        self.name = name
        self.kind = kind  # as in NumPy: "f", "i", "u" or "b"
        self.bits = bits
        self.itemsize = max(1, bits // 8)
        self._in_numpy = in_numpy
        # Importing ml_dtypes takes up to a second, so its dtypes' hashes are worked out the way NumPy does.
        self._hash = hash(np.dtype(name) if in_numpy else ("V", "<", 64, self.itemsize, self.itemsize))
        _BY_NAME[name] = self

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype."""
        if self._in_numpy or self.kind == "b":
            return np.dtype(self.name if self._in_numpy else bool)
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, self.name))

    @functools.cached_property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer or boolean type."""
        if self.kind == "i":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, 1 if self.kind == "b" else (1 << self.bits) - 1

    def __call__(self, value: Any) -> Any:
        """The scalar `value` after a C cast to this type."""
        return DType.cast(value, self)

    def __eq__(self, other: object) -> bool:
        return self is other or (not isinstance(other, DType) and find(other) is self)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return self.name


bool_ = DType("bool", "b", 8)
int4 = DType("int4", "i", 4, in_numpy=False)
int8, int16, int32, int64 = (DType(f"int{bits}", "i", bits) for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (DType(f"uint{bits}", "u", bits) for bits in (8, 16, 32, 64))
float16, float32, float64 = (DType(f"float{bits}", "f", bits) for bits in (16, 32, 64))
bfloat16 = DType("bfloat16", "f", 16, in_numpy=False)
half, double = float16, float64
bit = DType("bit", "b", 1, in_numpy=False)  # how comparison flags lie in memory; as values they are `bool_`

HALVES = (float16, bfloat16)


def integer(bits: int, signed: bool = True) -> DType:
    return _BY_NAME[f"{'' if signed else 'u'}int{bits}"]


def find(value: object) -> DType | None:
    """The type that a pyasc, NumPy or torch dtype, a NumPy scalar type or a name stands for, if any."""
    if isinstance(value, DType):
        return value
    if isinstance(value, str):
        return half if value == "half" else _BY_NAME.get(value)
    if isinstance(value, np.dtype):
        return _BY_NAME.get(value.name) if value.isnative else None
    if isinstance(value, type):
        if value in (bool, int, float):
            return {bool: bool_, int: int64, float: float64}[value]
        is_concrete = issubclass(value, np.generic) and value in np.sctypeDict.values()
        return _BY_NAME.get(np.dtype(value).name) if is_concrete else None
    if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
        return _BY_NAME.get(str(value).removeprefix("torch."))
    return None


def as_dtype(value: object) -> DType:
    dtype = find(value)
    if dtype is None:
        raise CompileError(f"{value!r} is not a supported dtype: use one such as pyasc.float32 or x.dtype")
    return dtype
