"""The strides of the mask form, and the trailing arguments that choose between the two forms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...errors import CompileError
from ...ir import ops
from ...ir.expr import Scalar
from ...ir.memory import Access
from .. import checks
from ..builder import Struct, instruction_name, require
from .forms import Selection, counted, dense, lanes_per_repeat, masked, strided

Strides = list[tuple[Scalar, Scalar]]


@dataclass(eq=False)
class UnaryRepeatParams(Struct):
    """Strides in 32-byte blocks, between the blocks of a repeat and between the starts of repeats."""

    dst_blk_stride: Scalar = 1
    src_blk_stride: Scalar = 1
    dst_rep_stride: Scalar = 8
    src_rep_stride: Scalar = 8
    half_block: Scalar = False  # as on the device, no instruction reads it


@dataclass(eq=False)
class BinaryRepeatParams(Struct):
    """Strides in 32-byte blocks, between the blocks of a repeat and between the starts of repeats."""

    dst_blk_stride: Scalar = 1
    src0_blk_stride: Scalar = 1
    src1_blk_stride: Scalar = 1
    dst_rep_stride: Scalar = 8
    src0_rep_stride: Scalar = 8
    src1_rep_stride: Scalar = 8


def strides_of(params: Any, sources: int) -> Strides:
    """The checked block and repeat strides of the destination and of one or two sources."""
    kind, names, limit = (
        (UnaryRepeatParams, ("dst", "src"), 65535)
        if sources == 1
        else (BinaryRepeatParams, ("dst", "src0", "src1"), 255)
    )
    params = checks.expect(params, kind, "repeat_params")
    return [
        (
            checks.field(getattr(params, f"{name}_blk_stride"), f"{name}_blk_stride", limit),
            checks.field(getattr(params, f"{name}_rep_stride"), f"{name}_rep_stride", 255),
        )
        for name in names
    ]


def require_distinct_blocks(selection: Selection, dst: Access, block_stride: Scalar) -> None:
    one_block = ops.select(selection.counted, selection.total, selection.count) * dst.dtype.bits <= 256
    require(
        ops.or_(block_stride != 0, one_block),
        "field-overflow",
        f"{instruction_name()}: a destination block stride of 0 would write every block to one place",
    )


class Tail(NamedTuple):
    """`count`, or `mask, repeat_times, repeat_params`. A positional mask arrives as `count`."""

    count: Any
    mask: Any
    repeat_times: Any
    repeat_params: Any
    is_set_mask: bool

    @classmethod
    def loose(cls, count: Any, mask: Any, repeats: Any, strides: tuple[Any, ...], is_set_mask: bool = True) -> Tail:
        """For an instruction that takes its strides one by one."""
        return cls(count, mask, repeats, None if all(stride is None for stride in strides) else strides, is_set_mask)

    @property
    def is_counted(self) -> bool:
        is_counted = self.repeat_times is None and self.repeat_params is None and self.mask is None
        complete = is_counted or (self.repeat_times is not None and self.repeat_params is not None)
        if not complete or (self.count is None) == (self.mask is None):
            raise CompileError(f"{instruction_name()} takes either a count, or a mask with its repeats and strides")
        return is_counted

    def select(self, lanes: int) -> Selection:
        if self.is_counted:
            return counted(self.count, lanes)
        return masked(self.count if self.mask is None else self.mask, self.repeat_times, lanes, self.is_set_mask)

    def resolve(self, accesses: Sequence[Access]) -> tuple[Selection, list[Access]]:
        """The lanes, and the destination and one or two sources with their strides."""
        selection = self.select(lanes_per_repeat(*[access.dtype for access in accesses]))
        if self.is_counted:
            return selection, [dense(access, selection.lanes) for access in accesses]
        strides = strides_of(self.repeat_params, len(accesses) - 1)
        require_distinct_blocks(selection, accesses[0], strides[0][0])
        return selection, [strided(access, *pair) for access, pair in zip(accesses, strides, strict=True)]
