"""Makes an `Operator` a PyTorch operator."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("pyasc.torch needs PyTorch: pip install 'pyasc-cpu[torch]'", name="torch") from error

from .host import attributes
from .host.attributes import REQUIRED, Attr
from .host.operator import Operator
from .host.prototype import Input, is_name
from .host.specs import each, flatten
from .host.status import OperatorError
from .ir.dtypes import DType
from .runtime.dynamo import hidden_from_dynamo

__all__ = ["register"]
__dir__ = __all__.copy  # so that completion offers no imported helper

_SCHEMA_TYPES = {bool: "bool", int: "SymInt", float: "float", str: "str", DType: "ScalarType"}
_libraries: dict[str, torch.library.Library] = {}  # a registration lasts as long as its library


class _Refusal(OperatorError, RuntimeError):
    """PyTorch's own operators refuse a call with a `RuntimeError`, so its users catch that."""


def _schema_type(kind: Any) -> str:
    item = attributes.item_type(kind)
    return _schema_type(item) + "[]" if item else _SCHEMA_TYPES[kind]


def _literal(value: Any) -> str | None:
    """A default as a schema spells it, if it can."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(repr, value))}]" if all(type(item) is int for item in value) else None
    if isinstance(value, str):
        return f'"{value}"' if is_name(value) else None
    is_plain = value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return repr(value) if is_plain else None


def _attr_argument(attr: Attr) -> tuple[str, str | None]:
    """An attribute's type and default in a schema. A default that has no spelling there is passed as None."""
    members = attributes.alternatives(attr.type)
    kinds = [kind for kind in members if kind is not type(None)]
    kind = next(filter(attributes.item_type, kinds), kinds[0])
    # A schema's list either holds symbolic sizes or takes a lone integer. Shapes need the first and have no default,
    # while axes and strides need the second and usually have one. The "1" does not limit the length.
    takes_lone = kind == list[int] and (attr.default is not REQUIRED or len(members) > 1)
    schema_type = ("int[1]" if takes_lone else _schema_type(kind)) + "?" * (len(kinds) < len(members))
    if attr.default is REQUIRED or attr.default is None:
        return schema_type, None if attr.default is REQUIRED else "None"
    try:
        literal = _literal(attributes.convert(Attr(attr.name, kind), attr.default))
    except ValueError:
        literal = None
    return (schema_type, literal) if literal else (schema_type.rstrip("?") + "?", "None")


class _Definition:
    """An operator's schema, and its real and fake implementations."""

    def __init__(self, op: Operator) -> None:
        self._op, self._prototype = op, op._prototype
        self._mutated = [port.name for port in op.outputs if port.name in op._prototype.positions]
        self._arguments = [*map(self._input_argument, op.inputs), *map(_attr_argument, op.attrs)]
        self._stand_ins = [
            (index, default)
            for index, default in enumerate(self._prototype.parameters.values())
            if self._arguments[index][1] == "None" and default is not None
        ]

    def _input_argument(self, port: Input) -> tuple[str, str | None]:
        alias = f"(a{self._mutated.index(port.name)}!)" if port.name in self._mutated else ""
        return "Tensor" + alias + "[]" * port.dynamic + "?" * port.optional, "None" if port.optional else None

    def _schema(self) -> str:
        last_required = max((n for n, (_, default) in enumerate(self._arguments) if default is None), default=-1)
        arguments = [
            f"{kind} {name}" + (f"={default}" if n > last_required else "")
            for n, (name, (kind, default)) in enumerate(zip(self._prototype.parameters, self._arguments))
        ]
        results = ["Tensor[]" if port.dynamic else "Tensor" for port in self._prototype.fresh_outputs]
        return f"({', '.join(arguments)}) -> " + (results[0] if len(results) == 1 else f"({', '.join(results)})")

    def restore_defaults(self, args: Sequence[Any]) -> Sequence[Any]:
        for index, default in self._stand_ins:
            if index < len(args) and args[index] is None:
                args = (*args[:index], default, *args[index + 1 :])
        return args

    def _invoke(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        try:
            return function(*self.restore_defaults(args))
        except OperatorError as error:
            raise _Refusal(error.message, error.status) from error.__cause__

    def _returned(self, results: Any, convert: Callable[[Any], Any]) -> Any:
        """As torch demands, an output that is updated in place is left out."""
        outputs = self._op.outputs
        fresh = [
            list(map(convert, group)) if port.dynamic else convert(group)
            for port, group in zip(outputs, results if len(outputs) > 1 else [results])
            if port.name not in self._mutated
        ]
        return tuple(fresh) if len(fresh) > 1 else fresh[0] if fresh else None

    def _run(self, *args: Any) -> Any:
        results = self._invoke(self._op, args)
        if not self._mutated and type(results) is torch.Tensor:
            return results
        for name in self._mutated:
            for tensor in _tensors([args[self._prototype.positions[name]]]):
                torch.autograd.graph.increment_version(tensor)
        return self._returned(results, _as_tensor)

    def _fake(self, *args: Any) -> Any:
        device = next((tensor.device for tensor in _tensors(args)), "cpu")
        return self._returned(
            self._invoke(self._op.infer, args),
            lambda spec: torch.empty(spec.shape, dtype=getattr(torch, spec.dtype.name), device=device),
        )

    def define(self, name: str) -> torch.library.Library:
        """Uses a plain library, since `custom_op` imports the whole compiler at the first call and slows the others."""
        if name in _libraries:
            _libraries.pop(name)._destroy()
        namespace, _, bare = name.partition("::")
        library = torch.library.Library(namespace, "FRAGMENT")
        library.define(bare + self._schema(), tags=(torch.Tag.pt2_compliant_tag,))
        always_has_tensor = any(not port.optional for port in self._op.inputs)
        library.impl(bare, hidden_from_dynamo(self._run), "CPU" if always_has_tensor else "CompositeExplicitAutograd")
        torch.library.register_fake(name, lambda *args: self._fake(*args), lib=library)
        _libraries[name] = library
        return library


def _tensors(args: Sequence[Any]) -> list[Any]:
    items = (item for arg in args for item in (arg if isinstance(arg, (list, tuple)) else [arg]))
    return [item for item in items if isinstance(item, torch.Tensor)]


def _as_tensor(array: Any) -> Any:
    """An operator that was given no tensor to go by returns NumPy arrays."""
    if isinstance(array, torch.Tensor):
        return array
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def _no_gradients(*gradients: Any) -> None:
    pass


class _Backward:
    """Adapts a backward function to autograd, and saves only the tensors that it names."""

    def __init__(self, op: Operator, function: Callable[..., Any]) -> None:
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

    def attach(self, name: str, library: torch.library.Library, definition: _Definition) -> None:
        def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
            outputs = output if len(self._op.outputs) > 1 else [output]
            values = dict(zip(self._names, [*definition.restore_defaults(inputs), *outputs]))
            leaves, ctx.structure = torch.utils._pytree.tree_flatten({name: values[name] for name in self._wanted})
            ctx.save_for_backward(*(leaf if isinstance(leaf, torch.Tensor) else None for leaf in leaves))
            ctx.others = [None if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]

        torch.library.register_autograd(name, self._backward, setup_context=setup_context, lib=library)

    def _backward(self, ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        leaves = [other if saved is None else saved for saved, other in zip(ctx.saved_tensors, ctx.others)]
        results = self.function(*gradients, **torch.utils._pytree.tree_unflatten(leaves, ctx.structure))
        inputs = self._op.inputs
        is_lone = not isinstance(results, tuple) or (len(inputs) == 1 and inputs[0].dynamic and len(results) != 1)
        results = [results] if is_lone else list(results)
        if len(results) > len(inputs):
            raise ValueError(
                f"the backward function of {self._op.name} returned {len(results)} gradients for {len(inputs)} inputs"
            )
        results += [None] * (len(ctx.needs_input_grad) - len(results))
        return tuple(
            self._gradient(name, result, needed)
            for name, result, needed in zip(self._names, results, ctx.needs_input_grad)
        )

    def _gradient(self, name: str, result: Any, needed: Any) -> Any:
        if not any(flatten([each(bool, needed)])):
            return [None] * len(needed) if isinstance(needed, (list, tuple)) else None
        if result is None:
            raise RuntimeError(
                f"{name} requires grad, but {self._op.name} has no gradient for it: register it with a "
                f"backward= function that returns one, or pass {name}.detach()"
            )
        return list(result) if isinstance(result, tuple) else result


def register(op: Operator, name: str, *, backward: Callable[..., Any] | None = None) -> Any:
    """Makes `op` callable as `torch.ops.<namespace>.<name>`, given as "namespace::name", and returns that.

    It works on CPU and meta tensors and under `torch.compile`. Attributes become arguments of the schema. An output
    that is updated in place is not returned. Registering a name again replaces the operator.

    `backward` takes the gradient of each output, and then, by their names, whichever inputs, outputs and attributes it
    needs. It returns the gradients of the inputs, in order. It is either a function of torch operators or another
    `Operator`, which is registered as "<name>_backward".
    """
    if not isinstance(op, Operator):
        raise TypeError(f"register takes a pyasc.Operator, such as pyasc.ops.add, not {op!r}")
    parts = str(name).split("::")
    if len(parts) != 2 or not all(part.isascii() and part.isidentifier() for part in parts):
        raise ValueError(f"the name must look like 'my_ops::{op.__name__}', not {name!r}")
    is_functional = op._prototype.fresh_outputs == op.outputs
    if backward is not None and not is_functional:
        raise ValueError(f"{op.name} works in place, and PyTorch allows no backward function for such an operator")
    adapter = _Backward(op, _no_gradients if backward is None else backward) if is_functional else None
    if adapter and isinstance(backward, Operator):
        adapter.function = register(backward, f"{name}_backward")
    definition = _Definition(op)
    library = definition.define(name)
    if adapter:
        adapter.attach(name, library, definition)
    return getattr(getattr(torch.ops, parts[0]), parts[1])
