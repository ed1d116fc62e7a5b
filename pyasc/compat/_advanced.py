"""`asc.adv`: the high-level instructions and Matmul."""

from __future__ import annotations

from typing import Any

import pyasc

from . import _cube, _names
from ._structs import as_struct

TCubeTiling = as_struct(pyasc.TCubeTiling, "TCubeTiling")
SoftmaxTiling = as_struct(pyasc.SoftMaxTiling, "SoftmaxTiling")
RmsNormTiling = as_struct(pyasc.RmsNormTiling, "RmsNormTiling")


def get_normal_config(*values: Any, **options: Any) -> pyasc.MatmulConfig:
    """`GetNormalConfig`, except that the order is `ORDER_M` by default, and not the tiling's."""
    config = pyasc.GetNormalConfig(*values, **options)
    return pyasc.MatmulConfig(**{"iterate_order": pyasc.IterateOrder.ORDER_M, **vars(config)})


__getattr__ = _names.namespace(
    {own.__name__: own for own in (TCubeTiling, SoftmaxTiling, RmsNormTiling, get_normal_config)},
    lambda module, name: (
        name in ("Concat", "Extract") or (module.split(".")[2] in ("advanced", "cube") and module not in _cube.MODULES)
    ),
)
