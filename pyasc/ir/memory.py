"""Where a primitive's operands lie."""

from __future__ import annotations

from typing import NamedTuple

from ..chip.table import BLOCK_BYTES, GM as GM, UB as UB, Space as Space
from . import ops
from .dtypes import DType
from .expr import Scalar

# A longer axis or stride is out of bounds wherever it points. The limits keep sums of extents from wrapping.
MAX_LANES = 2**22
MAX_STRIDE = 2**38

SHARED = Space("shared", 80 * 1024)  # the launch's synchronisation counters, which start at zero

Zone = tuple[Scalar, Scalar]


class Span(NamedTuple):
    """A byte address, and the bounds of the buffer that accesses through it must stay within.

    In GM the address counts from the start of the array whose first argument word is `argument`, and `origins` holds
    every value that `argument` may have. In UB, `origins` holds the loop-invariant zones that the buffer may lie in.
    The bytes really are `displacement` further on, which only a lazy copy brings about.
    """

    space: Space
    address: Scalar
    lower: Scalar
    upper: Scalar
    argument: Scalar = 0
    origins: frozenset[int] | frozenset[Zone] = frozenset()
    displacement: Scalar = 0

    def moved(self, nbytes: Scalar) -> Span:
        return tuple.__new__(Span, (self.space, self.address + nbytes) + self[2:])  # quicker than Span(...)


def per_block(dtype: DType) -> int:
    """The elements in a 32-byte block, which is also C0, a row of a fractal."""
    return 8 * BLOCK_BYTES // dtype.bits


def whole(space: Space) -> Span:
    return Span(space, 0, 0, space.nbytes)


class Access(NamedTuple):
    """The elements of one operand, over a primitive's shape.

    `strides` gives the bytes between neighbours along each axis but the last. Along the last, elements are contiguous,
    unless `group` is set: then each run of `group` elements (a power of two) starts `group_stride` bytes after the one
    before. So a group of 1 is a plain stride, or a broadcast. No stride is negative.
    """

    span: Span
    dtype: DType
    strides: tuple[Scalar, ...] = ()
    group: int = 0
    group_stride: Scalar = 0
    name: str = ""  # the instruction's parameter, for messages, or an operand's role in a nest

    def at(self, address: Scalar) -> Access:
        return self._replace(span=self.span._replace(address=address))

    def extent(self, shape: tuple[Scalar, ...]) -> Scalar:
        """The bytes from the address to the end of the farthest element, for a shape that is not empty."""
        *outer, count = [ops.minimum(length, MAX_LANES) for length in shape]
        total = sum((length - 1) * _bounded(stride) for length, stride in zip(outer, self.strides, strict=True))
        if not self.group:
            return total + self.nbytes(count)
        last, stride = (count - 1) // self.group, _bounded(self.group_stride)
        end = last * stride + self.nbytes(count - last * self.group)
        return total + ops.select(last > 0, ops.maximum(end, (last - 1) * stride + self.nbytes(self.group)), end)

    def nbytes(self, count: Scalar) -> Scalar:
        return (count * self.dtype.bits + 7) // 8 if self.dtype.bits < 8 else count * self.dtype.itemsize

    def holds(self, index: Scalar) -> Scalar:
        """Whether element `index` of contiguous whole bytes lies in the buffer. It cannot wrap."""
        span, size = self.span, self.dtype.itemsize
        return ops.and_(-((span.address - span.lower) // size) <= index, index < (span.upper - span.address) // size)

    def is_regular(self, shape: tuple[Scalar, ...]) -> Scalar:
        """Whether the shape and the strides are within the limits that make `extent` true."""
        moves = [ops.or_(length == 1, stride >= 0) for length, stride in zip(shape, self.strides, strict=False)]
        return ops.all_of(*[length <= MAX_LANES for length in shape], *moves, self.group_stride >= 0)


def _bounded(stride: Scalar) -> Scalar:
    return ops.clamp(stride, 0, MAX_STRIDE)
