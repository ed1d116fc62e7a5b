"""Prototype, inference, tiling and kernels in one callable object."""

from __future__ import annotations

import inspect
import os
import sys
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ..chip import platforms
from . import arrays, calls
from .attributes import Attr
from .executor import Executor
from .origins import Origins
from .plan import Plan, Schedule
from .prototype import Input, Output, Prototype
from .specs import TensorSpec, flatten
from .status import NO_KERNEL, NULL_ARGUMENT, TILING_FAILED

_LIBRARY = "pyasc.ops"
defined: dict[str, Operator] = {}  # the user's latest operator of each name
alive: weakref.WeakSet[Operator] = weakref.WeakSet()  # all of them


class Operator:
    """Makes kernels callable like a library function: it validates, allocates the outputs, tiles and launches.

        FLOATS = [pyasc.float32, pyasc.float16]

        def infer(x, shift, scale):                     # the inputs, then the attributes
            if shift is not None and shift.shape != x.shape:
                raise ValueError(f"shift must have the shape of x, {x.shape}, not {shift.shape}")
            return x.shape                              # or a pyasc.TensorSpec; a tuple of them for several outputs

        def tiling(plan, x, shift, y, scale):           # the plan, the inputs, the outputs, then the attributes
            t = pyasc.tiling.even(x.size, x.dtype)
            plan.launch(scale_shift_kernel, t.num_blocks, x, shift, y, x.size, t, scale)

        scale_shift = pyasc.Operator(
            "ScaleShift",
            inputs=[pyasc.Input("x", FLOATS), pyasc.Input("shift", FLOATS, optional=True)],
            outputs=[pyasc.Output("y")],
            attrs=[pyasc.Attr("scale", float, 1.0)],
            infer=infer, tiling=tiling)

        y = scale_shift(x, scale=2.0)                   # also out= and stream=

    `infer` and `tiling` get a `TensorSpec` for each tensor, and refuse a call by raising `ValueError`. They run once
    for each combination of shapes, dtypes, attributes and platform, so they must depend on nothing else; they run again
    when a kernel or a function that they name is redefined. `infer` may be left out,
    or return None, where `Output` gives the result. `tiling` fills a `Plan`; an output that is updated in
    place appears only among its inputs, and it is not called when every output is empty. Kernels always get contiguous
    tensors, and no output overlaps another tensor. `chips` limits the platforms, by prefix: "ascend910b" is A2.
    """

    __slots__ = ("__dict__", "__weakref__", "_entry")

    def __init__(
        self,
        name: str,
        *,
        inputs: Iterable[Input],
        outputs: Iterable[Output],
        tiling: Callable[..., None],
        attrs: Iterable[Attr] = (),
        infer: Callable[..., Any] | None = None,
        chips: Iterable[str] | None = None,
        doc: str | None = None,
    ) -> None:
        self._prototype = prototype = Prototype(name, inputs, outputs, attrs, infer)
        self.name, self.inputs, self.outputs, self.attrs = name, prototype.inputs, prototype.outputs, prototype.attrs
        self.chips = None if chips is None else (chips,) if isinstance(chips, str) else tuple(chips)
        for chip in self.chips or ():
            if not any(_is_chip(platform, chip) for platform in platforms.PLATFORMS):
                raise ValueError(f"{name}: unknown chip {chip!r}: use 'ascend910b' (A2) or 'ascend910_93' (A3)")
        names = [port.name for port in prototype.inputs], [attr.name for attr in prototype.attrs]
        _check_parameters(
            name, "tiling", tiling, ["plan", *names[0], *(port.name for port in prototype.fresh_outputs), *names[1]]
        )
        if infer is not None:
            _check_parameters(name, "infer", infer, [*names[0], *names[1]])
        self._tiling = tiling
        self._schedules: dict[Any, Schedule] = {}
        self._entry = calls.entry_point(prototype, self._schedule)
        self.__name__, self.__doc__, self.__signature__ = prototype.label, doc, inspect.signature(self._entry)
        self._identity: bytes = vars(self).get("_identity") or os.urandom(16)  # which its pickled copies share
        if not str(getattr(tiling, "__module__", "")).startswith(f"{_LIBRARY}."):
            alive.add(self)
            if name not in defined or defined[name]._identity != self._identity:
                defined[name] = self

    if TYPE_CHECKING:

        def __call__(self, *args: Any, out: Any = None, stream: Any = None, **kwargs: Any) -> Any: ...

    def get_workspace_size(self, *args: Any, **kwargs: Any) -> tuple[int, Executor]:
        """The first phase of an aclnn call: takes the inputs, then the outputs, validates, tiles and runs nothing."""
        prototype = self._prototype
        names = [port.name for port in prototype.fresh_outputs]
        named = {name: kwargs.pop(name) for name in names if name in kwargs}
        split = len(args) - len(names) + len(named)
        if split < sum(not port.optional and port.name not in kwargs for port in prototype.inputs):
            wanted = ", ".join([*prototype.positions, *names])
            raise prototype.error(f"get_workspace_size takes the inputs and then the outputs: {wanted}", NULL_ARGUMENT)
        inputs, attrs = prototype.bind(args[:split], kwargs)
        views = [position for position in prototype.transposing if arrays.is_transposed(inputs[position])]
        if views:
            inputs = arrays.transposed_at(inputs, views)
            attrs = prototype.flipped(prototype.convert_attrs(attrs), views)
        call = calls.Call(prototype, self._schedule, inputs, attrs)
        rest = iter(args[split:])
        call.add_outputs([named[name] if name in named else next(rest) for name in names])
        return call.schedule.workspace_size, Executor(call, views)

    def infer(self, *args: Any, **kwargs: Any) -> Any:
        """The `TensorSpec` of what this call would return. An input is anything with a shape and a dtype."""
        prototype = self._prototype
        inputs, attrs = prototype.bind(args, kwargs)
        outputs = prototype.resolve(self._specs(inputs), prototype.convert_attrs(attrs))[1]
        return outputs[0] if len(outputs) == 1 else outputs

    def _specs(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        def spec(value: Any, port: Input) -> Any:
            if port.scalar and calls.is_number(value):
                return ...
            if not hasattr(value, "shape") or not hasattr(value, "dtype"):
                raise ValueError(f"{port.name} must have a shape and a dtype, but it is {type(value).__name__}")
            return TensorSpec(value.shape, value.dtype)

        return self._prototype.groups(self.inputs, inputs, spec)

    def _schedule(self, specs: tuple[Any, ...], attrs: tuple[Any, ...]) -> Schedule:
        platform = platforms.current.name
        key = (specs, repr(attrs), platform)  # as text, in which 0.0 and -0.0 differ and NaN equals itself
        schedule = self._schedules.get(key)
        if schedule is None or not schedule.origins.unchanged():
            if self.chips is not None and not any(_is_chip(platform, chip) for chip in self.chips):
                raise self._prototype.error(
                    f"runs on {', '.join(self.chips)}, but the platform is {platform}: see pyasc.set_platform",
                    NO_KERNEL,
                )
            schedule = self._tile(*self._prototype.resolve(specs, attrs), attrs)
            calls.remember(self._schedules, key, schedule)
        return schedule

    def _tile(self, inputs: tuple[Any, ...], outputs: tuple[Any, ...], attrs: tuple[Any, ...]) -> Schedule:
        prototype = self._prototype
        fresh = [group for port, group in zip(self.outputs, outputs, strict=True) if port in prototype.fresh_outputs]
        plan = Plan(inputs, fresh)
        if any(spec.size for spec in flatten(outputs)):
            with prototype.refusing(TILING_FAILED):
                self._tiling(plan, *plan._slots, *attrs)
                if not plan._steps:
                    raise ValueError("the tiling function planned nothing: call plan.launch(kernel, blocks, ...) in it")
        slots = dict(
            zip([*prototype.positions, *(port.name for port in prototype.fresh_outputs)], plan._slots, strict=True)
        )
        return Schedule(
            plan, inputs, outputs, [slots[port.name] for port in self.outputs], Origins(self._tiling, prototype.infer)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        from ..runtime.pickling import reduce_by_value

        if is_built_in(self):
            return self._reduce_in_parcel()
        return reduce_by_value(self, getattr(self._tiling, "__module__", None) or "")

    def _reduce_in_parcel(self) -> tuple[Any, ...]:
        if is_built_in(self):
            return _built_in, (self.name,)
        return (
            object.__new__,
            (type(self),),
            {
                "name": self.name,
                "inputs": self.inputs,
                "outputs": self.outputs,
                "attrs": self.attrs,
                "tiling": self._tiling,
                "infer": self._prototype.infer,
                "chips": self.chips,
                "doc": self.__doc__,
                "identity": self._identity,
            },
        )

    def __setstate__(self, definition: dict[str, Any]) -> None:
        self._identity = definition.pop("identity", b"")  # an older pickle has none
        Operator.__init__(self, **definition)

    def __deepcopy__(self, memo: Any) -> Operator:
        return self

    def __repr__(self) -> str:
        return f"<pyasc.Operator {self.name}({', '.join(self._prototype.parameters)})>"


if not TYPE_CHECKING:
    Operator.__call__ = Operator._entry  # the slot, which saves a Python frame on every call


def built_ins() -> dict[str, Operator]:
    library = sys.modules["pyasc"].ops
    return {op.name: op for op in (getattr(library, name) for name in library.__all__) if isinstance(op, Operator)}


def _built_in(name: str) -> Operator:
    return built_ins()[name]


def is_built_in(op: Operator) -> bool:
    return _LIBRARY in sys.modules and built_ins().get(op.name) is op


def _is_chip(platform: str, chip: str) -> bool:
    return platform.lower().startswith(chip.lower())


def _check_parameters(name: str, role: str, function: Any, parameters: list[str]) -> None:
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError:
        raise TypeError(f"{name}: {role} must be a function of ({', '.join(parameters)})") from None
