"""The mask mode and the mask register, which calls with `is_set_mask=False` obey."""

from __future__ import annotations

from typing import Any

from ...errors import CompileError
from ...ir import dtypes
from ...ir.expr import Scalar
from .. import checks, state
from ..builder import instruction
from ..enums import MaskMode
from .forms import encode_mask

MASK_PLACEHOLDER = 0


@instruction()
def SetMaskNorm() -> None:
    """Makes the mask register select lanes of each repeat, as it does at first."""
    state.set_counter_mode(False)


@instruction()
def SetMaskCount() -> None:
    """Makes the mask register a total number of elements: instructions then ignore their repeat count."""
    state.set_counter_mode(True)


@instruction()
def ResetMask() -> None:
    """Sets every bit of the mask register."""
    state.set_mask()


@instruction()
def SetVectorMask(
    mask_high: Scalar = None,
    mask_low: Scalar = None,
    *,
    length: Scalar = None,
    dtype: Any = None,
    mode: MaskMode = MaskMode.NORMAL,
) -> None:
    """Sets the mask register to two 64-bit words, high first, or to one `length`: that many lanes, or with
    `mode=MaskMode.COUNTER` that count. `mode` does not switch the core's mode."""
    counter = checks.member(mode, MaskMode, "mode") is MaskMode.COUNTER
    if dtype is not None:
        dtypes.as_dtype(dtype)
    if (mask_high is None) == (length is None) or (length is not None and mask_low is not None):
        raise CompileError("SetVectorMask takes either a length, or mask_high and mask_low")
    length = mask_high if length is None else length
    mask = checks.integer(length, "length") if mask_low is None else [mask_low, mask_high]
    state.set_mask(*encode_mask(mask, counter), explicit=True)
