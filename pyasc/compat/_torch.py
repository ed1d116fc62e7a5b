"""`torch_npu`. Importing this makes torch's "npu" device the CPU, on the importing thread.

Moving a tensor between the two still copies it, because programs go on to compare one with the other.
"""

from __future__ import annotations

import importlib
from typing import Any

import torch

__all__: list[str] = []

_TAKE_A_DEVICE_FIRST = (torch.device, torch.Tensor.to, torch._C._nn._parse_to)


def _is_npu(device: Any) -> bool:
    return isinstance(device, str) and device.partition(":")[0] == "npu"


def _on_npu(tensor: Any) -> bool:
    return getattr(tensor, "_is_npu", False)


class _NpuIsCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        to_npu = _is_npu(kwargs.get("device"))
        if to_npu:
            kwargs = {**kwargs, "device": "cpu"}
        elif function in _TAKE_A_DEVICE_FIRST and any(map(_is_npu, (*args, kwargs.get("type")))):
            if function is torch.device:
                return torch.device("cpu")
            to_npu, args = True, ["cpu" if _is_npu(arg) else arg for arg in args]
        result = function(*args, **kwargs)
        if (to_npu or function is torch.Tensor.cpu) and isinstance(result, torch.Tensor):
            if args and result is args[0] and _on_npu(result) != to_npu:
                result = result.clone()
            if to_npu:
                result._is_npu = True
        return result


def _npu(self: Any, device: Any = None, non_blocking: bool = False) -> Any:
    """The same as `to("npu")`."""
    return self.to("npu")


torch.Tensor.npu = torch.nn.Module.npu = _npu
torch.Tensor.is_npu = property(_on_npu)
torch.npu = importlib.import_module(f"{__package__}._npu")
_NpuIsCpu().__enter__()
