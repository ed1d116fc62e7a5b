"""The modes of a core that outlast an instruction.

Whenever one that must not be left on changes, a note ("state", name, is_on) tells the simulator.
"""

from __future__ import annotations

from ..ir import events
from ..ir.dtypes import float32
from ..ir.expr import Scalar
from .builder import Register, note

ALL_LANES = 128

COUNTER_MODE = Register("counter_mode", False)
MASK_LOW, MASK_HIGH = Register("mask_low", -1), Register("mask_high", -1)
MASK_PREFIX = Register("mask_prefix", ALL_LANES)  # n if the mask is known to be its lowest n bits, or else -1
_MASK_IS_EXPLICIT = Register("mask_is_explicit", False)

ATOMIC_OP = Register("atomic_op", "none")  # or "add", "max", "min"
ATOMIC_DTYPE = Register("atomic_dtype", float32)


def set_counter_mode(on: bool) -> None:
    if on or COUNTER_MODE.get() is not False:
        COUNTER_MODE.set(on)
        note(events.ModeChange(events.Mode.COUNTER, on))


def set_mask(low: Scalar = -1, high: Scalar = -1, prefix: Scalar = ALL_LANES, explicit: bool = False) -> None:
    for register, value in ((MASK_LOW, low), (MASK_HIGH, high), (MASK_PREFIX, prefix)):
        register.set(value)
    if explicit or _MASK_IS_EXPLICIT.get() is not False:
        _MASK_IS_EXPLICIT.set(explicit)
        note(events.ModeChange(events.Mode.MASK, explicit))


def set_atomic(op: str) -> None:
    if op != "none" or ATOMIC_OP.get() != "none":
        ATOMIC_OP.set(op)
        note(events.ModeChange(events.Mode.ATOMIC, op != "none"))


def reset_modes() -> None:
    set_atomic("none")
    set_counter_mode(False)
    set_mask()
