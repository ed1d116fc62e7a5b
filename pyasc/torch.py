"""Makes an `Operator` a PyTorch operator."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("pyasc.torch needs PyTorch: pip install 'pyasc-cpu[torch]'", name="torch") from error

from .ir.dtypes import DType, float32
from .operators import attributes
from .operators.attributes import REQUIRED, Attr
from .operators.operator import Operator
from .operators.prototype import Input, is_name
from .operators.specs import TensorSpec
from .operators.status import OperatorError
from .operators.torch_autograd import Backward, Refusal, autograd_kernel, tensors_in
from .runtime.dynamo import hidden_from_dynamo

__all__ = ["register"]
__dir__ = __all__.copy  # so that completion offers no imported helper

_SCHEMA_TYPES = {bool: "bool", int: "SymInt", float: "float", str: "str", DType: "ScalarType"}
_libraries: dict[str, torch.library.Library] = {}  # a registration lasts as long as its library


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

    def _complete(self, schema: Any, args: Sequence[Any]) -> Sequence[Any]:
        """The dispatcher leaves out the last arguments if they have their defaults."""
        return self._restore_defaults(torch._library.utils.fill_defaults(schema, args, {})[0])

    def _restore_defaults(self, args: Sequence[Any]) -> Sequence[Any]:
        for index, default in self._stand_ins:
            if index < len(args) and args[index] is None:
                args = (*args[:index], default, *args[index + 1 :])
        return args

    def _invoke(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        try:
            return function(*self._restore_defaults(args))
        except OperatorError as error:
            raise Refusal(error.message, error.status) from error.__cause__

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
        if not self._mutated:
            results = self._invoke(self._op, args)
            return results if type(results) is torch.Tensor else self._returned(results, _as_tensor)
        written = tensors_in([args[self._prototype.positions[name]] for name in self._mutated])
        versions = list(map(_version, written))
        results = self._invoke(self._op, args)
        for tensor, version in zip(written, versions, strict=True):
            if _version(tensor) == version:  # below autograd, a write through a reshaped view is not counted
                torch.autograd.graph.increment_version(tensor)
        return self._returned(results, _as_tensor)

    def _fake(self, *args: Any) -> Any:
        device = next((tensor.device for tensor in tensors_in(args)), "cpu")
        return self._returned(
            self._invoke(self._op.infer, args),
            lambda spec: torch.empty(spec.shape, dtype=getattr(torch, spec.dtype.name), device=device),
        )

    def _autocast(self, overload: Any, *args: Any) -> Any:
        """Autocast leaves a mixture of float types behind, which is cast only if the operator refuses it."""

        def cast(dtypes: Sequence[Any], convert: Callable[[Any, torch.dtype], Any]) -> list[Any]:
            return [_cast(arg, dtype, convert) for arg, dtype in itertools.zip_longest(args, dtypes[: len(args)])]

        with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)):
            for dtypes in self._casts(args):
                with contextlib.suppress(OperatorError):
                    self._invoke(self._op.infer, cast(dtypes, lambda tensor, dtype: TensorSpec(tensor.shape, dtype)))
                    break
            else:
                dtypes = []
            return overload(*cast(dtypes, torch.Tensor.to))

    def _casts(self, args: Sequence[Any]) -> Iterator[list[torch.dtype | None]]:
        """Types to try for the inputs: their own, the widest among them, float32, and then autocast's."""
        yield []
        floats = [tensor.dtype for tensor in tensors_in(args) if _is_autocast(tensor)]
        widest = functools.reduce(torch.promote_types, floats) if floats else torch.float32
        for dtype in dict.fromkeys([widest, torch.float32, torch.get_autocast_dtype("cpu")]):
            for column in self._prototype.columns:
                yield [
                    None
                    if port.name in self._mutated
                    else torch.float32
                    if port._fixed_dtype(column) is float32
                    else dtype
                    for port in self._op.inputs
                ]

    def define(self, name: str, backward: Backward | None) -> None:
        """Uses a plain library, since `custom_op` imports the whole compiler at the first call and slows the others."""
        if name in _libraries:
            _libraries.pop(name)._destroy()
        namespace, _, bare = name.partition("::")
        library = torch.library.Library(namespace, "FRAGMENT")
        library.define(bare + self._schema(), tags=(torch.Tag.pt2_compliant_tag,))
        always_has_tensor = any(not port.optional for port in self._op.inputs)
        library.impl(bare, hidden_from_dynamo(self._run), "CPU" if always_has_tensor else "CompositeExplicitAutograd")
        torch.library.register_fake(name, lambda *args: self._fake(*args), lib=library)
        overload = getattr(getattr(torch.ops, namespace), bare).default
        library.impl(bare, hidden_from_dynamo(functools.partial(self._autocast, overload)), "AutocastCPU")
        complete = functools.partial(self._complete, overload._schema)
        library.impl(
            bare,
            hidden_from_dynamo(autograd_kernel(self._op, overload, backward, complete)),
            "Autograd",
            with_keyset=True,
        )
        _libraries[name] = library


def _is_autocast(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point() and value.dtype is not torch.float64


def _cast(value: Any, dtype: torch.dtype | None, convert: Callable[[Any, torch.dtype], Any]) -> Any:
    if isinstance(value, (list, tuple)):
        return [_cast(item, dtype, convert) for item in value]
    return convert(value, dtype) if dtype and _is_autocast(value) else value


def _version(tensor: Any) -> int | None:
    return None if tensor.is_inference() else tensor._version


def _as_tensor(array: Any) -> Any:
    """An operator that was given no tensor to go by returns NumPy arrays."""
    if isinstance(array, torch.Tensor):
        return array
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def register(op: Operator, name: str, *, backward: Callable[..., Any] | None = None) -> Any:
    """Makes `op` callable as `torch.ops.<namespace>.<name>`, given as "namespace::name", and returns that.

    It works on CPU and meta tensors, and under `torch.compile`, `torch.autocast` and `torch.func.grad`. Attributes
    become arguments of the schema. An output that is updated in place is not returned. Registering a name again
    replaces the operator.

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
    adapter = Backward(op, backward) if is_functional else None
    if adapter and isinstance(backward, Operator):
        adapter.function = register(backward, f"{name}_backward")
    _Definition(op).define(name, adapter)
    return getattr(getattr(torch.ops, parts[0]), parts[1])
