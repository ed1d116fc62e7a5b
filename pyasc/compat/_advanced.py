"""`asc.adv`: the high-level instructions and Matmul."""

from __future__ import annotations

import pyasc

from . import _cube, _names
from ._structs import as_struct

TCubeTiling = as_struct(pyasc.TCubeTiling, "TCubeTiling")
SoftmaxTiling = as_struct(pyasc.SoftMaxTiling, "SoftmaxTiling")
RmsNormTiling = as_struct(pyasc.RmsNormTiling, "RmsNormTiling")

__getattr__ = _names.namespace(
    {cls.__name__: cls for cls in (TCubeTiling, SoftmaxTiling, RmsNormTiling)},
    lambda module, name: (
        name in ("Concat", "Extract") or (module.split(".")[2] in ("advanced", "cube") and module not in _cube.MODULES)
    ),
)
