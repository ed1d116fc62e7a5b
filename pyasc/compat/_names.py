"""The front end's names, derived from Ascend C's."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import pyasc

from .. import _lazy

# The instructions whose name there is not just ours in snake_case.
_IRREGULAR = {
    "And": "bitwise_and",
    "Or": "bitwise_or",
    "Not": "bitwise_not",
    "GetTPipePtr": "get_tpipe_ptr",
    "GetSysWorkSpacePtr": "get_sys_workspace",
    "ICachePreLoad": "icache_preload",
    "GetICachePreloadStatus": "get_icache_preload_status",
    "TransDataTo5HD": "trans_data_to_5hd",
    "SetFixpipePreQuantFlag": "set_fix_pipe_pre_quant_flag",
    "ASCEND_IS_AIC": "ascend_is_aic",
    "ASCEND_IS_AIV": "ascend_is_aiv",
    "SoftMax": "softmax",
    "RmsNorm": "rmsnorm",
    "AscendQuant": "quant",
    "REGIST_MATMUL_OBJ": "register_matmul",
    "LocalTensorAuto": "LocalTensorAuto",
    "EnQue": "enque",
    "DeQue": "deque",
    "SwiGLU": "swiglu",
    "GeGLU": "geglu",
    "ReGlu": "reglu",
    "TopK": "topk",
    "CumSum": "cumsum",
    "LogSoftMax": "log_softmax",
    "SimpleSoftMax": "simple_softmax",
}
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def snake_case(name: str) -> str:
    return _IRREGULAR.get(name) or _WORD_START.sub("_", name).lower()


@functools.cache
def methods(cls: type) -> dict[str, str]:
    """Our name for each method of a class, by the front end's."""
    return {snake_case(name): name for name in dir(cls) if name[0].isupper()}


def namespace(own: dict[str, Any], includes: Callable[[str, str], bool]) -> Callable[[str], Any]:
    """A module's `__getattr__`, which gives its `own` names and those of the language for which `includes(module,
    name)`. Functions are in snake_case; classes and constants keep their names. Each loads when it is used."""
    ours = [
        name
        for name, (module, _) in _lazy.exports("pyasc", pyasc.__path__[0]).items()
        if module.startswith(("pyasc.language.", "pyasc.tiling.advanced.")) and includes(module, name)
    ]
    functions = {
        **{snake_case(name): name for name in ours},
        **{name: name for name in ours if name.islower()},
        **{snake_case(name): name for name in ours if name in _IRREGULAR},
    }

    def find(name: str) -> Any:
        if name in own:
            return own[name]
        if name in functions and _is_function(value := getattr(pyasc, functions[name])):
            return value
        return value if name in ours and not _is_function(value := getattr(pyasc, name)) else None

    def load(name: str) -> Any:
        if name == "__all__":
            return [name for name in {*own, *functions, *ours} if find(name) is not None]
        if (value := find(name)) is None:
            raise AttributeError(name)
        return value

    return load


def _is_function(value: Any) -> bool:
    return callable(value) and not isinstance(value, type)
