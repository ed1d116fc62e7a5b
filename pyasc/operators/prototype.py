"""What an operator takes and gives, and the checks and inference that need no data."""

from __future__ import annotations

import dataclasses
import keyword
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..ir.dtypes import DType
from . import attributes
from .attributes import REQUIRED, Attr
from .specs import TensorSpec, each, flatten
from .status import INFERENCE_FAILED, INVALID_ARGUMENT, NULL_ARGUMENT, OperatorError, refusing

RESERVED_NAMES = ("out", "stream")


def snake_case(name: str) -> str:
    """The kernel name that Ascend C derives from a type name: FillV2 gives fill_v2, and GRUCell gru_cell."""
    return re.sub(r"(?<=[^A-Z_])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def is_name(name: object) -> bool:
    """Whether `name` is safe as a Python parameter, in a torch schema and as a file name."""
    return isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) is not None


@dataclasses.dataclass(frozen=True)
class _Port:
    name: str
    dtypes: Any = None
    dynamic: bool = dataclasses.field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        given = self.dtypes
        if given is not None:
            listed = given if isinstance(given, (list, tuple, set, frozenset)) else {given}
            if not listed:
                raise ValueError(f"{self.name} has an empty list of dtypes")
            found = [TensorSpec((), dtype).dtype for dtype in listed]
            is_column = isinstance(listed, (list, tuple)) and len(found) > 1
            object.__setattr__(self, "dtypes", tuple(found) if is_column else frozenset(found))

    def _allows(self, dtype: DType, column: int) -> bool:
        if isinstance(self.dtypes, tuple):
            return self.dtypes[column] is dtype
        return self.dtypes is None or dtype in self.dtypes

    def _fixed_dtype(self, column: int) -> DType | None:
        if isinstance(self.dtypes, tuple):
            return self.dtypes[column]
        return next(iter(self.dtypes)) if self.dtypes and len(self.dtypes) == 1 else None

    def _choices(self, column: int) -> str:
        return str(self._fixed_dtype(column) or "/".join(sorted(map(str, self.dtypes))))


@dataclasses.dataclass(frozen=True)
class Input(_Port):
    """An input tensor.

    `dtypes` is a list, whose n-th entry goes with the n-th entry of every other list (Ascend C's columns); a set or one
    dtype, which goes with any column; or None for any dtype. An `optional` input may be None, a `dynamic` one is a list
    of tensors, and a `scalar` one is a one-element tensor or a number, which becomes such a tensor.
    `transposed_by` names a bool attribute that swaps its last two axes: a transposed view then flips that, uncopied.
    """

    _: dataclasses.KW_ONLY
    optional: bool = False
    scalar: bool = False
    transposed_by: str | None = None


@dataclasses.dataclass(frozen=True)
class Output(_Port):
    """An output tensor. One that is named like an input is that input, updated in place.

    Unless the operator's `infer` says otherwise, it has the shape of the input `like` (by default the first), and its
    column's dtype or else that input's. `dtypes` is as for `Input`, and a `dynamic` output is a tuple of tensors.
    """

    _: dataclasses.KW_ONLY
    like: str | None = None


class Prototype:
    """Inputs and outputs travel as *groups*: a tensor, a tuple of them if dynamic, or None if absent."""

    def __init__(
        self,
        name: str,
        inputs: Iterable[Input],
        outputs: Iterable[Output],
        attrs: Iterable[Attr],
        infer: Callable[..., Any] | None,
    ) -> None:
        if not is_name(name):
            raise ValueError(f"an operator's name is made of ASCII letters, digits and '_', like RmsNorm: not {name!r}")
        self.name, self.label = name, snake_case(name)
        self.inputs: tuple[Input, ...] = self._declared("inputs", inputs, Input)
        self.outputs: tuple[Output, ...] = self._declared("outputs", outputs, Output)
        self.attrs: tuple[Attr, ...] = self._declared("attrs", attrs, Attr)
        self.infer = infer
        self.positions = {port.name: position for position, port in enumerate(self.inputs)}
        self.fresh_outputs = tuple(port for port in self.outputs if port.name not in self.positions)
        # Each parameter of a call, with its default.
        self.parameters = {port.name: None if port.optional else REQUIRED for port in self.inputs}
        self.parameters.update((attr.name, attr.default) for attr in self.attrs)
        lengths = {
            port.name: len(port.dtypes) for port in (*self.inputs, *self.outputs) if isinstance(port.dtypes, tuple)
        }
        if len(set(lengths.values())) > 1:
            raise ValueError(
                f"{name}: dtype lists are columns, so they need one length, not {lengths}; "
                "use a set for dtypes that go with any column"
            )
        self.columns = range(max(lengths.values(), default=1))
        self._check_declarations()
        # For each input that has `transposed_by`, by position, the position of that attribute.
        names = [attr.name for attr in self.attrs]
        self.transposing = {
            position: names.index(port.transposed_by) for position, port in enumerate(self.inputs) if port.transposed_by
        }

    def _declared(self, what: str, items: Iterable[Any], cls: type) -> tuple[Any, ...]:
        found = tuple(items) if isinstance(items, Iterable) else (items,)
        if not all(isinstance(item, cls) for item in found):
            raise TypeError(f"{self.name}: {what} must be a list of pyasc.{cls.__name__}, not {items!r}")
        names = [item.name for item in found]
        for name in names:
            if not is_name(name) or keyword.iskeyword(name) or (cls is not Output and name in RESERVED_NAMES):
                raise ValueError(
                    f"{self.name}: {name!r} cannot name one of the {what}: use a Python name that starts "
                    f"with a letter and is not {' or '.join(RESERVED_NAMES)}"
                )
            if names.count(name) > 1:
                raise ValueError(f"{self.name}: two of the {what} are named {name}")
        return found

    def _check_declarations(self) -> None:
        if not self.outputs:
            raise ValueError(f"{self.name} needs an output; to work in place, name one like an input")
        for attr in self.attrs:
            if any(attr.name == port.name for port in (*self.inputs, *self.outputs)):
                raise ValueError(f"{self.name}: {attr.name} names both a tensor and an attribute")
        flags = [attr.name for attr in self.attrs if attr.type is bool]
        for given in [port for port in self.inputs if port.transposed_by is not None]:
            if given.transposed_by not in flags:
                raise ValueError(f"{self.name}: {given.name} is transposed by {given.transposed_by!r}, not a bool Attr")
            if any(given.name == port.name for port in self.outputs):
                raise ValueError(f"{self.name}: {given.name} is updated in place, so it cannot have transposed_by")
            if given.dynamic or sum(port.transposed_by == given.transposed_by for port in self.inputs) > 1:
                raise ValueError(
                    f"{self.name}: {given.transposed_by} would transpose several tensors, but a view flips it for "
                    "one: give each tensor its own flag, or leave transposed_by out"
                )
        for port in self.outputs:
            if port.like is not None and port.like not in self.positions:
                raise ValueError(f"{self.name}: output {port.name} is like {port.like!r}, which is not an input")
            source = self.inputs[self.positions[port.name]] if port.name in self.positions else None
            if source and (source.optional or source.scalar):
                raise ValueError(f"{self.name}: {port.name} is updated in place, so it cannot be optional or scalar")

    def error(self, message: str, status: int = INVALID_ARGUMENT) -> OperatorError:
        return OperatorError(f"{self.label}: {message}", status)

    def refusing(self, status: int = INVALID_ARGUMENT) -> refusing:
        return refusing(self.label, status)

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """The inputs and the attributes of a call, in the prototype's order."""
        names = list(self.parameters)
        if len(args) > len(names):
            raise self.error(f"got {len(args)} arguments, but its parameters are {', '.join(names)}")
        for name in kwargs:
            if name not in names[len(args) :]:
                problem = "got two values for" if name in names else "has no parameter"
                raise self.error(f"{problem} {name!r}; its parameters are {', '.join(names)}")
        values = (*args, *(kwargs.get(name, self.parameters[name]) for name in names[len(args) :]))
        return values[: len(self.inputs)], values[len(self.inputs) :]

    def flipped(self, attrs: Sequence[Any], positions: Iterable[int]) -> tuple[Any, ...]:
        """The attributes that give the same result once the inputs at these positions are transposed."""
        flags = {self.transposing[position] for position in positions}
        return tuple(not value if index in flags else value for index, value in enumerate(attrs))

    def convert_attrs(self, values: Sequence[Any]) -> tuple[Any, ...]:
        with self.refusing():
            return tuple(map(attributes.convert, self.attrs, values))

    def groups(self, ports: Sequence[Any], values: Sequence[Any], take: Callable[[Any, Any], Any]) -> tuple[Any, ...]:
        """Checks that what is required is there, and applies `take(tensor, port)` to each tensor."""
        found: list[Any] = []
        for port, value in zip(ports, values, strict=True):
            if value is None or value is REQUIRED:
                if not getattr(port, "optional", False):
                    raise self.error(f"{port.name} is required", NULL_ARGUMENT)
                found.append(None)
            elif port.dynamic and not isinstance(value, (list, tuple)):
                raise self.error(f"{port.name} must be a list of tensors, not {type(value).__name__}")
            else:
                with self.refusing():
                    found.append(tuple(take(item, port) for item in value) if port.dynamic else take(value, port))
        return tuple(found)

    def resolve(self, inputs: Sequence[Any], attrs: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Validates a call and returns the specs of its inputs and outputs. `inputs` has `...` for a bare number."""
        column = self._column(inputs)
        first = next((spec for spec in flatten(inputs) if isinstance(spec, TensorSpec)), None)
        specs = tuple(
            TensorSpec(1, port._fixed_dtype(column) or (first.dtype if first else "float32")) if group is ... else group
            for port, group in zip(self.inputs, inputs, strict=True)
        )
        for port, group in zip(self.inputs, specs, strict=True):
            if port.scalar and group is not None and group.size != 1:
                raise self.error(f"{port.name} must be a number or have one element, but it is {group}")
        with self.refusing():
            inferred = self.infer(*specs, *attrs) if self.infer else None
        with self.refusing(INFERENCE_FAILED):
            count = len(self.outputs)
            results = [inferred] * count if count == 1 or inferred is None else inferred
            if not isinstance(results, (tuple, list)) or len(results) != count:
                raise ValueError(f"infer must return one result for each of the {count} outputs, not {inferred!r}")
            outputs = tuple(
                self._output(port, result, specs, column) for port, result in zip(self.outputs, results, strict=True)
            )
        self._column(specs, outputs)
        return specs, outputs

    def _output(self, port: Output, inferred: Any, inputs: Sequence[Any], column: int) -> Any:
        if port.name in self.positions:
            return inputs[self.positions[port.name]]
        like = inputs[self.positions[port.like] if port.like else 0] if inputs else None
        model = next(flatten([like]), None)

        def complete(result: Any) -> TensorSpec:
            if isinstance(result, TensorSpec):
                return TensorSpec(result.shape, result.dtype)
            dtype = port._fixed_dtype(column) or (model and model.dtype)
            if dtype is None:
                raise ValueError(f"nothing gives the dtype of {port.name}: return a pyasc.TensorSpec from infer")
            return TensorSpec(result, dtype)

        if inferred is None:
            if like is None or (model is None and not port.dynamic):
                raise ValueError(f"nothing gives the shape of {port.name}: return it from infer")
            models = tuple(flatten([like])) if port.dynamic else model
            return each(lambda spec: TensorSpec(spec.shape, port._fixed_dtype(column) or spec.dtype), models)
        if port.dynamic and not isinstance(inferred, (tuple, list)):
            raise ValueError(f"{port.name} is dynamic, so infer must give a list for it, not {inferred!r}")
        return each(complete, inferred) if port.dynamic else complete(inferred)

    def _column(self, inputs: Sequence[Any], outputs: Sequence[Any] = ()) -> int:
        """The first column that has all these tensors' dtypes."""
        given = [
            (port, spec.dtype)
            for port, group in zip((*self.inputs, *self.outputs), (*inputs, *outputs), strict=False)
            for spec in flatten([group])
            if isinstance(spec, TensorSpec) and port.dtypes
        ]
        for column in self.columns:
            if all(port._allows(dtype, column) for port, dtype in given):
                return column
        ports = dict.fromkeys(port for port, _ in given)
        rows = dict.fromkeys(", ".join(port._choices(column) for port in ports) for column in self.columns)
        got = ", ".join(dict.fromkeys(f"{port.name} is {dtype}" for port, dtype in given))
        raise self.error(
            f"unsupported dtypes: {got}. Accepted for ({', '.join(port.name for port in ports)}): "
            + ", ".join(f"({row})" for row in rows)
        )
