"""The dtypes of a template operator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..ir import dtypes
from ..ir.dtypes import DType


@dataclass(frozen=True, init=False)
class OpTraits:
    """The dtypes of an operator's inputs, outputs and temporaries, each a sequence or a single dtype."""

    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]
    temps: tuple[DType, ...]

    def __init__(self, inputs: Any, outputs: Any, temps: Any = ()) -> None:
        for role, given in (("inputs", inputs), ("outputs", outputs), ("temps", temps)):
            entries = given if isinstance(given, tuple | list) else (given,)
            object.__setattr__(self, role, tuple(_element_type(role, entry) for entry in entries))
        if not self.outputs:
            raise ValueError("OpTraits needs at least one output")


def _element_type(role: str, given: Any) -> DType:
    dtype = dtypes.find(given)
    if dtype is None or dtype.bits < 8:
        raise TypeError(f"OpTraits: {given!r} in {role} is not a supported dtype: use one such as pyasc.float32")
    return dtype
