"""`asc.language`: pyasc's own instructions under the front end's names, and the few whose calls differ."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

import pyasc

from ..runtime.binding.constants import ConstExpr
from . import _cube, _dtypes, _names, _parameters, _scalars, _structs


def trans_data_to_5hd(*args: Any, **kwargs: Any) -> None:
    """`TransDataTo5HD`, whose first keywords may also be `dst_or_list` and `src_or_list`, or `dst` and `src`."""
    aliases = {f"{side}{suffix}": f"{side}_list" for side in ("dst", "src") for suffix in ("", "_or_list")}
    pyasc.TransDataTo5HD(*args, **{aliases.get(name, name): value for name, value in kwargs.items()})


def get_sys_workspace() -> Any:
    """The address given to `set_sys_workspace`, or else None, which will do for `register_matmul`."""
    with contextlib.suppress(pyasc.CompileError):
        return pyasc.GetSysWorkSpacePtr()
    return None


def set_aipp_functions(*args: Any, **kwargs: Any) -> None:
    """Accepted, with no effect: on the device only `load_image_to_local` reads these settings."""


def _unless_silenced(name: str) -> Callable[..., None]:
    @functools.wraps(getattr(pyasc, name), assigned=("__name__", "__doc__"))
    def output(*args: Any, **kwargs: Any) -> None:
        if os.environ.get("ASCENDC_DUMP", "true").lower() == "true":
            getattr(pyasc, name)(*args, **kwargs)

    return output


_FUNCTIONS = (
    trans_data_to_5hd,
    get_sys_workspace,
    set_aipp_functions,
    _scalars.number,
    _scalars.property,
    _scalars.ceildiv,
    _scalars.static_assert,
    _scalars.inline,
    range,
    ConstExpr,
    _dtypes.DataType,
    _structs.Struct,
    _structs.Field,
    _structs.StructField,
)

__getattr__ = _names.namespace(
    {
        **_dtypes.NAMED,
        "KnownTypes": _dtypes.KnownTypes,
        **_scalars.PROPERTIES,
        **_parameters.CLASSES,
        **{function.__name__: function for function in _FUNCTIONS},
        **{_names.snake_case(name): _unless_silenced(name) for name in ("printf", "DumpTensor", "DumpAccChkPoint")},
    },
    lambda module, name: (
        name in ("Exp", "Ln", "Axpy", "ReduceSum", "ReduceMax", "ReduceMin", "Select", "Transpose")
        or module.endswith(".cube.enums")
        or module in _cube.MODULES
        or module.split(".")[2] not in ("advanced", "cube")
    ),
)
