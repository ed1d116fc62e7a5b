"""`Copy`: a masked, strided move within UB."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...ir import ops
from ...ir.dtypes import bfloat16, float16, float32, int16, int32, integer, uint16, uint32
from ...ir.expr import Scalar
from .. import checks
from ..builder import Struct, instruction
from ..tensors import LocalTensor, in_ub
from ..vector import forms

_DTYPES = (float16, bfloat16, float32, int16, uint16, int32, uint32)


@dataclass(eq=False)
class CopyRepeatParams(Struct):
    """Start-to-start distances in 32-byte blocks: between the blocks of a repeat, and between repeats."""

    dst_stride: Scalar = 0
    src_stride: Scalar = 0
    dst_repeat_size: Scalar = 0
    src_repeat_size: Scalar = 0


@instruction("V", _DTYPES)
def Copy(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Any,
    repeat_time: Scalar,
    repeat_params: CopyRepeatParams,
    is_set_mask: bool = True,
) -> None:
    """Copies the masked lanes of each repeat. In counter mode the mask is the number of elements in each repeat."""
    sides = {"dst": in_ub(dst, "dst"), "src": in_ub(src, "src")}
    dtype = checks.supported(checks.same_dtype(dst=dst, src=src), _DTYPES)
    repeat_params = checks.expect(repeat_params, CopyRepeatParams, "repeat_params")
    repeats = checks.field(repeat_time, "repeat_time", forms.MAX_REPEATS)
    lanes = forms.masked(mask, repeats, forms.lanes_per_repeat(dtype), is_set_mask)
    rows = forms.Selection(
        lanes.lanes,
        False,
        0,
        repeats,
        ops.select(lanes.counted, lanes.total, lanes.count),
        ops.or_(lanes.counted, lanes.where),
    )
    forms.map_lanes(
        rows,
        lambda bits: bits,
        *[
            forms.strided(
                access._replace(dtype=integer(dtype.bits)),
                checks.field(getattr(repeat_params, f"{side}_stride"), f"{side}_stride", 65535),
                checks.field(getattr(repeat_params, f"{side}_repeat_size"), f"{side}_repeat_size", 4095),
            )
            for side, access in sides.items()
        ],
    )
