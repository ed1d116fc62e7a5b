"""Scalar helpers, small arrays and unrolled ranges."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..chip.table import UB_BYTES
from ..errors import CompileError
from ..ir import ops
from ..ir.dtypes import as_dtype, uint8
from ..ir.expr import Scalar
from ..ir.memory import Access, Space, whole
from ..ir.statements import Map
from . import checks
from .builder import active, emit, inline, require
from .tensors import read_element, write_element

MAX_ARRAY_LENGTH = 65536


def nonzero(divisor: Scalar) -> Scalar:
    require(ops.ne(divisor, 0), "division-by-zero", "an integer is divided by zero")
    return divisor


def checked_index(index: Any, length: int) -> Scalar:
    """An index into a sequence, which may count from the end."""
    index = checks.integer(index, "an index")
    require(
        ops.within(index, -length, length - 1),
        "index-out-of-range",
        f"index {{}} is outside a sequence of {length}",
        index,
    )
    return ops.select(index < 0, index + length, index)


@inline
def for_each(count: Scalar, step: Callable[[Scalar], None]) -> None:
    """A run-time loop for library code: calls `step` with 0, 1, ... below `count`."""
    for index in range(count):
        step(index)


def ceildiv(a: Scalar, b: Scalar) -> Scalar:
    """`a / b` rounded up, for integers. Also for host code."""
    if active():
        a, b = checks.integer(a, "a"), nonzero(checks.integer(b, "b"))
    return -(-a // b)


def align_up(value: Scalar, alignment: Scalar) -> Scalar:
    """The least multiple of `alignment` that is not below `value`. Also for host code."""
    return ceildiv(value, alignment) * alignment


def AlignUp(a: Scalar, b: Scalar) -> Scalar:
    """Ascend C's name for `align_up`."""
    return align_up(a, b)


def DivCeil(a: Scalar, b: Scalar) -> Scalar:
    """Ascend C's name for `ceildiv`."""
    return ceildiv(a, b)


CeilAlign, CeilDiv = AlignUp, DivCeil


class static_range:
    """A `range` of compile-time constants whose loop is unrolled, so that its index is a constant too."""

    def __init__(self, *bounds: int) -> None:
        self._range = range(*bounds)

    def __iter__(self) -> Iterator[int]:
        return iter(self._range)

    def __reversed__(self) -> Iterator[int]:
        return reversed(self._range)

    def __len__(self) -> int:
        return len(self._range)


class array:
    """A small mutable array of scalars, which takes run-time indices: `array(dtype, n)` of zeros or of `fill_value`,
    or `array(dtype, values)`."""

    def __init__(self, dtype: Any, length: int | Sequence[Scalar], fill_value: Scalar | None = None) -> None:
        self.dtype = as_dtype(dtype)
        values = length if isinstance(length, Sequence) else ()
        self._length = (
            len(length)
            if isinstance(length, Sequence)
            else checks.constant(checks.integer(length, "length"), "an array's length")
        )
        if not 0 <= self._length <= MAX_ARRAY_LENGTH:
            raise CompileError(f"an array holds 0 to {MAX_ARRAY_LENGTH} scalars, not {self._length}: use a TBuf")
        self._span = whole(Space("array", self._length * self.dtype.itemsize))
        stored = uint8 if self.dtype.kind == "b" else self.dtype
        fill = 0 if fill_value is None else self.dtype(checks.scalar(fill_value, "fill_value"))
        emit(Map((self._length,), Access(self._span, stored), ops.splat(fill, stored)))
        for index, value in enumerate(values):
            self[index] = value

    def __len__(self) -> int:
        return int(self._length)

    def __iter__(self) -> Iterator[Scalar]:
        return (self[index] for index in range(self._length))

    def __getitem__(self, index: Scalar) -> Scalar:
        return read_element(self._span, self.dtype, checked_index(index, self._length))

    def __setitem__(self, index: Scalar, value: Scalar) -> None:
        write_element(self._span, self.dtype, checked_index(index, self._length), value)

    def __repr__(self) -> str:
        return f"array({self.dtype}, {self._length})"


def GetUBSizeInBytes() -> int:
    """The size of UB. Also for host code."""
    return UB_BYTES
