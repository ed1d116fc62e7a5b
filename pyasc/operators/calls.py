"""From a caller's arguments to a schedule's tensors, and the short cut that a repeated call takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from .._switches import simulations
from ..chip import platforms
from ..runtime.binding import fingerprints
from ..runtime.dynamo import hidden_from_dynamo
from . import arrays
from .attributes import REQUIRED
from .plan import Schedule
from .prototype import Prototype
from .specs import TensorSpec, each, flatten

Scheduler = Callable[[tuple[Any, ...], tuple[Any, ...]], Schedule]  # takes the inputs' specs and the attributes
Shortcut = Callable[[tuple[Any, ...], Any, Any], Any]  # takes the inputs, `out` and the stream


def remember(memo: dict[Any, Any], key: Any, value: Any, limit: int = 1024) -> None:
    if len(memo) >= limit:
        memo.clear()
    memo[key] = value


def is_number(value: object) -> bool:
    return isinstance(value, (Real, np.generic)) and not isinstance(value, np.flexible)


def number_as_tensor(value: Any, spec: TensorSpec, prototype: Prototype) -> np.ndarray[Any, Any]:
    number = value.item() if isinstance(value, np.generic) else value
    try:
        if spec.dtype.kind in "iu" and not spec.dtype.limits[0] <= int(number) <= spec.dtype.limits[1]:
            raise OverflowError  # NumPy 1 would wrap
        return np.array([number], spec.dtype.dtype)
    except (OverflowError, ValueError, TypeError):
        raise prototype.error(f"{value!r} does not fit in {spec.dtype}") from None


class Call:
    """One validated call. `tensors` is what its schedule runs on, less the outputs until they are given or made."""

    def __init__(self, prototype: Prototype, scheduler: Scheduler, inputs: Sequence[Any], attrs: Sequence[Any]) -> None:
        self.prototype = prototype
        self.inputs = inputs
        groups = prototype.groups(
            prototype.inputs,
            inputs,
            lambda value, port: value if port.scalar and is_number(value) else arrays.adopt(value, port.name),
        )
        specs = prototype.groups(
            prototype.inputs, groups, lambda value, port: ... if is_number(value) else arrays.spec_of(value, port.name)
        )
        self.attrs = prototype.convert_attrs(attrs)
        self.schedule = scheduler(specs, self.attrs)
        flat = list(flatten(groups))
        self.numbers = [index for index, value in enumerate(flat) if is_number(value)]
        self.as_torch = arrays.is_tensor(next((item for item in flat if hasattr(item, "__len__")), None))
        self.tensors = [
            number_as_tensor(value, spec, prototype) if is_number(value) else value
            for value, spec in zip(flat, self.schedule.specs, strict=False)
        ]
        self.fresh_specs = [
            specs
            for port, specs in zip(prototype.outputs, self.schedule.outputs, strict=True)
            if port in prototype.fresh_outputs
        ]
        with prototype.refusing():
            for port, group in zip(prototype.inputs, groups, strict=True):
                if any(output.name == port.name for output in prototype.outputs):
                    for tensor in flatten([group]):
                        arrays.require_writable(tensor, port.name)

    def add_outputs(self, outputs: Sequence[Any]) -> None:
        """Checks the outputs that are not in place against what inference gave, and appends them to `tensors`."""
        prototype = self.prototype
        groups = prototype.groups(prototype.fresh_outputs, outputs, lambda value, port: value)
        with prototype.refusing():
            for port, group, wanted in zip(prototype.fresh_outputs, groups, self.fresh_specs, strict=True):
                given, specs = (group, wanted) if port.dynamic else ([group], [wanted])
                if len(given) != len(specs):
                    raise ValueError(f"the output {port.name} must be {len(specs)} tensors, not {len(given)}")
                self.tensors += [
                    arrays.adopt_as(value, spec, f"the output {port.name}") for value, spec in zip(given, specs)
                ]

    def run(self, out: Any, stream: Any) -> Any:
        """The direct call: returns the one output, or a tuple of them."""
        prototype = self.prototype
        count = len(prototype.fresh_outputs)
        if out is None:
            fresh = [each(lambda spec: arrays.allocator(spec, self.as_torch)(), specs) for specs in self.fresh_specs]
            self.tensors += flatten(fresh)
            for tensor in flatten(fresh) if simulations.value else ():
                arrays.start_unwritten(tensor)
        else:
            fresh = [out] if count == 1 else out
            if not count:
                raise prototype.error("works in place, so it takes no out=")
            if not isinstance(fresh, (tuple, list)) or len(fresh) != count:
                raise prototype.error(f"out= must be a tuple of its {count} outputs")
            self.add_outputs(fresh)
        self.schedule.run(self.tensors, stream)
        rest = iter(fresh)
        results = [
            self.inputs[prototype.positions[port.name]] if port.name in prototype.positions else next(rest)
            for port in prototype.outputs
        ]
        return results[0] if len(results) == 1 else tuple(results)

    def shortcut(self, out: Any) -> Shortcut | None:
        """After `run`, what repeats it on other tensors of the same layout without validating, if they are plain."""
        schedule, tensors = self.schedule, self.tensors
        given = [*self.inputs, *([] if out is None else [out])]
        if any(port.dynamic for port in (*self.prototype.inputs, *self.prototype.outputs)) or not all(
            value is None or index in self.numbers or (value is tensors[index] and arrays.is_packed(value))
            for index, value in enumerate(given)
        ):
            return None
        # The closures must not refer to `self` or `tensors`, which would keep this call's arrays alive.
        written, prototype = schedule.written, self.prototype
        run = schedule.run if arrays.overlapping(tensors, written) else schedule.run_packed
        makers = [arrays.allocator(spec, self.as_torch) for spec in schedule.specs[len(given) :]]
        numbers = [(index, schedule.specs[index]) for index in self.numbers]

        def new_output(inputs: tuple[Any, ...], out: Any, stream: Any) -> Any:
            out = makers[0]()
            if simulations.value:
                arrays.start_unwritten(out)
            run(inputs + (out,), stream)
            return out

        def given_output(inputs: tuple[Any, ...], out: Any, stream: Any) -> Any:
            run(inputs + (out,), stream)
            return out

        def in_place(inputs: tuple[Any, ...], out: Any, stream: Any) -> Any:
            run(inputs, stream)
            return inputs[written[0]]

        def any_outputs(inputs: tuple[Any, ...], out: Any, stream: Any) -> Any:
            values = [*inputs] if out is None else [*inputs, out]
            for index, spec in numbers:
                values[index] = number_as_tensor(values[index], spec, prototype)
            for make in makers:
                values.append(make())
                if simulations.value:
                    arrays.start_unwritten(values[-1])
            run(tuple(values), stream)
            return values[written[0]] if len(written) == 1 else tuple([values[index] for index in written])

        if numbers or len(written) != 1:
            return any_outputs
        return in_place if written[0] < len(self.inputs) else new_output if out is None else given_output


# Python has no cheaper way to bind arguments and build a key than a function written for the one signature. Only
# names that `Prototype` has checked go into it, and none of those starts with an underscore.
_ENTRY = """\
def entry({parameters}*, out=None, stream=None):{views}
    try:
        _key = {key}, _platforms.current.name
        _shortcut = _shortcuts[_key]
    except _KeyError:
        pass
    except _Exception:
        _key = None
    else:
        return _shortcut(({inputs}), out, stream)
    return _first_call(_key, ({inputs}), ({attrs}), out, stream)
"""
_VIEW = """
    if _is_transposed({0}) and _isinstance({1}, _bools):
        {0}, {1} = {0}.swapaxes(-1, -2) if _isinstance({0}, _ndarray) else {0}.mT, not {1}"""
# The type keeps 1, 1.0 and True apart, and the text keeps 0.0 and -0.0 apart. In a sequence, the text does both.
_ATTR_KEY = "_type({0}), (*{0}, _repr({0})) if _isinstance({0}, _sequences) else {0} or _repr({0})"


def entry_point(prototype: Prototype, scheduler: Scheduler) -> Callable[..., Any]:
    """The function behind `op(...)`."""
    shortcuts: dict[Any, Shortcut] = {}

    @hidden_from_dynamo
    def first_call(key: Any, inputs: tuple[Any, ...], attrs: tuple[Any, ...], out: Any, stream: Any) -> Any:
        call = Call(prototype, scheduler, inputs, attrs)
        results = call.run(out, stream)
        shortcut = key and key[0] and call.shortcut(out)
        if shortcut:
            origins = call.schedule.origins
            remember(shortcuts, key, guarded(shortcut, origins.unchanged, key, call.attrs) if origins else shortcut)
        return results

    def guarded(shortcut: Shortcut, is_current: Callable[[], bool], key: Any, attrs: tuple[Any, ...]) -> Shortcut:
        return lambda inputs, out, stream: (
            shortcut(inputs, out, stream) if is_current() else first_call(key, inputs, attrs, out, stream)
        )

    inputs = "".join(f"{port.name}, " for port in prototype.inputs)
    keys = [f"_fingerprints.of({inputs}out)", *[_ATTR_KEY.format(attr.name) for attr in prototype.attrs]]
    scope: dict[str, Any] = {
        "_shortcuts": shortcuts,
        "_first_call": first_call,
        "_platforms": platforms,
        "_fingerprints": fingerprints,
        "_is_transposed": arrays.is_transposed,
        "_ndarray": np.ndarray,
        "_bools": (bool, np.bool_),
        "_type": type,
        "_isinstance": isinstance,
        "_sequences": (list, tuple),
        "_repr": repr,
        "_KeyError": KeyError,
        "_Exception": Exception,
    }
    source = _ENTRY.format(
        parameters="".join(f"{name}, " for name in prototype.parameters),
        views="".join(_VIEW.format(port.name, port.transposed_by) for port in prototype.inputs if port.transposed_by),
        key=", ".join(keys),
        inputs=inputs,
        attrs="".join(f"{attr.name}, " for attr in prototype.attrs),
    )
    exec(compile(source, f"<operator {prototype.name}>", "exec"), scope)
    entry = scope["entry"]
    defaults = list(prototype.parameters.values())
    while defaults and defaults[0] is REQUIRED:
        del defaults[0]
    entry.__defaults__ = tuple(defaults)
    entry.__name__ = entry.__qualname__ = prototype.label
    return entry
