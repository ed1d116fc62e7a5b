"""Atomics: the mode in which copies to GM combine with what is there."""

from __future__ import annotations

from enum import IntEnum
from typing import Any

from ...ir.dtypes import as_dtype, bfloat16, float16, float32, int8, int16, int32
from ...ir.expr import Scalar
from .. import checks, state
from ..builder import Register, instruction

ATOMIC_DTYPES = (int8, int16, int32, float16, bfloat16, float32)
_STORE_DTYPE, _STORE_OP = Register("store_atomic_dtype", 0), Register("store_atomic_op", 0)


class AtomicDtype(IntEnum):
    """The element type in `SetStoreAtomicConfig`."""

    ATOMIC_NONE, ATOMIC_F32, ATOMIC_F16, ATOMIC_S16, ATOMIC_S32, ATOMIC_S8, ATOMIC_BF16 = range(7)


class AtomicOp(IntEnum):
    """The operation in `SetStoreAtomicConfig`."""

    ATOMIC_SUM = 0


@instruction(dtypes=ATOMIC_DTYPES)
def SetAtomicType(dtype: Any) -> None:
    """Changes the type in which atomic copies combine, and leaves the mode alone."""
    state.ATOMIC_DTYPE.set(checks.supported(as_dtype(dtype), ATOMIC_DTYPES))


@instruction(dtypes=ATOMIC_DTYPES)
def SetAtomicAdd(dtype: Any) -> None:
    """Later copies to GM add to what is there, in `dtype`, atomically across cores. Integers wrap."""
    SetAtomicType(dtype)
    state.set_atomic("add")


@instruction(dtypes=ATOMIC_DTYPES)
def SetAtomicMax(dtype: Any) -> None:
    """Later copies to GM keep the greater value, in `dtype`, atomically across cores. NaN propagates."""
    SetAtomicType(dtype)
    state.set_atomic("max")


@instruction(dtypes=ATOMIC_DTYPES)
def SetAtomicMin(dtype: Any) -> None:
    """Later copies to GM keep the lesser value, in `dtype`, atomically across cores. NaN propagates."""
    SetAtomicType(dtype)
    state.set_atomic("min")


@instruction()
def SetAtomicNone() -> None:
    """Later copies to GM overwrite it again."""
    state.set_atomic("none")


DisableDmaAtomic = SetAtomicNone


@instruction()
def SetStoreAtomicConfig(type: AtomicDtype, op: AtomicOp = AtomicOp.ATOMIC_SUM) -> None:
    """Sets the register for the device's raw scalar atomic store. Copies and `SetValue` do not read it."""
    _STORE_DTYPE.set(int(checks.member(type, AtomicDtype, "type")))
    _STORE_OP.set(int(checks.member(op, AtomicOp, "op")))


@instruction()
def GetStoreAtomicConfig() -> tuple[Scalar, Scalar]:
    """The numbers of the `AtomicDtype` and the `AtomicOp` last given to `SetStoreAtomicConfig`."""
    return _STORE_DTYPE.get(), _STORE_OP.get()
