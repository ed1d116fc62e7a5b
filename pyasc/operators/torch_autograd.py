"""How autograd sees a registered operator. Only `pyasc.torch` imports this.

`torch.library.register_autograd` would do, but it fails under `torch.func.grad`, and drops forward-mode tangents.
"""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.utils._pytree import TreeSpec, tree_flatten, tree_unflatten

from ..runtime.binding.arrays import has_tangent
from .operator import Operator
from .status import OperatorError


class Refusal(OperatorError, RuntimeError):
    """PyTorch's own operators refuse a call with a `RuntimeError`, so its users catch that."""


def tensors_in(args: Sequence[Any]) -> list[Any]:
    items = (item for arg in args for item in (arg if isinstance(arg, (list, tuple)) else [arg]))
    return [item for item in items if isinstance(item, torch.Tensor)]


def _no_gradients(*gradients: Any) -> None:
    pass


class Backward:
    """Adapts a backward function to autograd, and saves only the tensors that it names."""

    def __init__(self, op: Operator, function: Callable[..., Any] | None) -> None:
        function = _no_gradients if function is None else function
        if not callable(function):
            raise TypeError(f"backward must be a function or a pyasc.Operator, not {function!r}")
        self._op, self.function = op, function
        self._names = [*op._prototype.parameters, *(port.name for port in op.outputs)]
        parameters = (function._prototype if isinstance(function, Operator) else inspect.signature(function)).parameters
        self._wanted = list(parameters)[len(op.outputs) :]
        if unknown := [name for name in self._wanted if name not in self._names]:
            raise ValueError(
                f"the backward function of {op.name} takes the gradient of each output, and then any of "
                f"{', '.join(self._names)}, by name; {unknown[0]!r} is none of those"
            )

    def save(self, ctx: Any, args: Sequence[Any], outputs: Sequence[Any]) -> None:
        values = dict(zip(self._names, [*args, *outputs]))
        leaves, ctx.structure = tree_flatten({name: values[name] for name in self._wanted})
        ctx.save_for_backward(*(leaf if isinstance(leaf, torch.Tensor) else None for leaf in leaves))
        ctx.others = [None if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]

    def gradients(self, ctx: Any, of_outputs: Sequence[Any], needed: Sequence[Any]) -> list[Any]:
        """One for each tensor of the inputs. `needed` has a bool for each, in a list for a dynamic input."""
        leaves = [other if saved is None else saved for saved, other in zip(ctx.saved_tensors, ctx.others)]
        results: Any = self.function(*of_outputs, **tree_unflatten(leaves, ctx.structure))
        inputs = self._op.inputs
        is_lone = not isinstance(results, tuple) or (len(inputs) == 1 and inputs[0].dynamic and len(results) != 1)
        results = [results] if is_lone else list(results)
        if len(results) > len(inputs):
            raise ValueError(
                f"the backward function of {self._op.name} returned {len(results)} gradients for {len(inputs)} inputs"
            )
        results += [None] * (len(inputs) - len(results))
        return [gradient for group in zip(self._names, results, needed) for gradient in self._checked(*group)]

    def _checked(self, name: str, result: Any, needed: Any) -> list[Any]:
        flags = needed if isinstance(needed, list) else [needed]
        if not any(flags):
            return [None] * len(flags)
        if result is None:
            raise RuntimeError(
                f"{name} requires grad, but {self._op.name} has no gradient for it: register it with a "
                f"backward= function that returns one, or pass {name}.detach()"
            )
        results = list(result) if isinstance(result, (list, tuple)) else [result]
        if len(results) != len(flags):
            raise ValueError(
                f"the backward function of {self._op.name} returned {len(results)} gradients for {name}, "
                f"which has {len(flags)} tensors"
            )
        return [gradient if flag else None for gradient, flag in zip(results, flags, strict=True)]


@dataclasses.dataclass
class _Call:
    """Autograd sees only a flat row of tensors. `inputs` and `outputs` say how they group into dynamic ones."""

    run: Callable[[], Any]
    backward: Backward
    args: Sequence[Any]
    inputs: TreeSpec
    outputs: TreeSpec = None


def _forward(ctx: Any, call: _Call, *tensors: Any) -> tuple[Any, ...]:
    # `torch.func` has a level of autograd for each transform, and the outer ones must still see the call.
    is_nested = torch._C._are_functorch_transforms_active()
    with torch.set_grad_enabled(is_nested), torch.autograd.forward_ad._set_fwd_grad_enabled(is_nested):
        result = call.run()
    outputs = list(result) if isinstance(result, tuple) else [result]
    leaves, call.outputs = tree_flatten(outputs)
    ctx.adapter, ctx.inputs, ctx.outputs = call.backward, call.inputs, call.outputs  # the call has unsaved tensors
    call.backward.save(ctx, call.args, outputs)
    return tuple(leaves)


def _backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
    needed = tree_unflatten(ctx.needs_input_grad[1:], ctx.inputs)
    return None, *ctx.adapter.gradients(ctx, tree_unflatten(gradients, ctx.outputs), needed)


def autograd_kernel(
    op: Operator, overload: Any, backward: Backward | None, complete: Callable[[Sequence[Any]], Sequence[Any]]
) -> Callable[..., Any]:
    """What the dispatcher calls with its keys and the arguments, which `complete` gives their defaults."""
    members = {"forward": staticmethod(_forward), "backward": staticmethod(_backward)}
    function: Any = type(op.name, (torch.autograd.function._SingleLevelFunction,), members)

    def run(keys: Any, args: Sequence[Any]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return overload.redispatch(keys & torch._C._after_autograd_keyset, *args)

    def kernel(keys: Any, *args: Any) -> Any:
        if torch.autograd.forward_ad._current_level >= 0 and any(map(has_tangent, tensors_in(args))):
            raise Refusal(
                f"{op.name} has no forward-mode derivative, and an input has a tangent: use reverse mode, or detach it"
            )
        if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*args)):
            return run(keys, args)
        if backward is None:
            raise Refusal(f"{op.name} works in place, so it has no gradient, and an input requires grad: detach it")
        completed = complete(args)
        tensors, inputs = tree_flatten(list(completed[: len(op.inputs)]))
        call = _Call(lambda: run(keys, args), backward, completed, inputs)
        with enable_single_level_autograd_function():
            outputs = tree_unflatten(function.apply(call, *tensors), call.outputs)
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    return kernel
