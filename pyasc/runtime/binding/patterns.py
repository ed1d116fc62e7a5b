"""What the native binder must check, and where it finds the words, to repeat a call that Python has bound."""

from __future__ import annotations

import ctypes
import enum
import functools
import gc
import sys
from collections.abc import Hashable
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ...chip import platforms
from ...ir.dtypes import DType
from ...ir.signature import ArrayType, Record, ScalarType
from ...jit.watch import MISSING, Watch
from ..compiled import Compiled
from ..launcher import probes, structs
from ..launcher.structs import IS_WRITTEN, Expect, Fetch, Step, Watched
from .arguments import Argument, Binding, Parameters
from .arrays import Memory, announce_write, find_memory, is_tensor
from .constants import ConstExpr, is_compared_by_identity, record_fields, sameness_test

_DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}
_DLPACK_BFLOAT = 4
_MOST_WATCH_STEPS, _LONGEST_WATCHED_LIST = 512, 16


class CallShape(NamedTuple):
    """What distinguishes the patterns of one variant."""

    positional: int
    keywords: tuple[str, ...]
    classes: Hashable
    has_torch: bool


class CallPattern(NamedTuple):
    """`steps` is what native code reads, and the rest keeps alive what that points at."""

    steps: bytes
    compiled: Compiled
    shape: CallShape
    referents: list[Any]


class _Place(NamedTuple):
    """The fields of a step that say where its object is."""

    fetch: Fetch
    parent: int = 0
    holder: int = 0
    key: int = 0


def _locate(dtype: DType, is_written: bool, value: Any) -> Memory | None:
    """For the arrays that native code cannot look into."""
    memory = find_memory(value)
    return memory if memory and memory.dtype is dtype and not (is_written and memory.read_only) else None


def _holds_only_integers(record: Argument) -> bool:
    return isinstance(record.value, tuple) and all(
        isinstance(part.kind, ScalarType) and type(part.value) is int for part in record.content.values()
    )


class _Writer:
    def __init__(self, written: set[int]) -> None:
        self.watched: list[Watched] = []
        self.steps: list[Step] = []
        self.referents: list[Any] = []
        self._written, self._word = written, 0
        self.steps_left = 0  # for the watch

    def address(self, value: Any) -> int:
        self.referents.append(value)
        return id(value)

    def _step(self, place: _Place, expect: Expect, cls: type | None = None, value: int = 0, number: int = 0) -> int:
        self.steps_left -= 1
        self.steps.append(Step(*place, expect, self.address(cls), value, number))
        return len(self.steps) - 1

    def same(self, place: _Place, value: Any) -> int:
        return self._step(place, Expect.SAME, value=0 if value is MISSING else self.address(value))

    def field(self, parent: int, name: str) -> _Place:
        return _Place(Fetch.FIELD, parent, key=self.address(sys.intern(name)))

    def result(self, function: Any, parent: int | None = None) -> _Place:
        return _Place(Fetch.RESULT, parent or 0, self.address(function), int(parent is not None))

    def fixed(self, value: Any) -> _Place:
        return _Place(Fetch.OBJECT, holder=self.address(value))

    def parts(self, place: _Place, value: Any) -> list[tuple[_Place, Any]]:
        """Checks a record's class and length, and gives the place and value of each of its parts."""
        if isinstance(value, tuple | list):
            parent = self._step(place, Expect.SIZED, type(value), number=len(value))
            fetch = Fetch.ITEM if isinstance(value, tuple) else Fetch.ELEMENT
            return [(_Place(fetch, parent, key=index), item) for index, item in enumerate(value)]
        parent = self._step(place, Expect.INSTANCE, type(value))
        fields = (("value", True),) if isinstance(value, ConstExpr) else record_fields(value.__class__) or ()
        return [(self.field(parent, name), getattr(value, name, None)) for name, _ in fields]

    def constant(self, place: _Place, value: Any) -> None:
        if value is None or isinstance(value, bool | enum.Enum) or is_compared_by_identity(value):
            self.same(place, value)
        elif isinstance(value, int | str | bytes | np.dtype) or (type(value) is float and abs(value) > 0):
            self._step(place, Expect.EQUAL, type(value), self.address(value))
        elif isinstance(value, tuple | list | ConstExpr) or record_fields(value.__class__) is not None:
            parent = len(self.steps)
            for part in self.parts(place, value):
                self.constant(*part)
            if hasattr(value, "__dict__") and not isinstance(value, ConstExpr):  # an equal one may have more attributes
                self._step(self.field(parent, "__dict__"), Expect.SIZED, dict, number=len(vars(value)))
        else:
            self.same(self.result(sameness_test(value), self._step(place, Expect.INSTANCE, type(value))), True)

    def argument(self, place: _Place, argument: Argument) -> None:
        value, kind = argument.value, argument.kind
        if isinstance(kind, ArrayType):
            self._array(place, value, kind.dtype, self._word in self._written)
            self._word += 2
        elif isinstance(kind, ScalarType):
            if isinstance(value, np.bool_):
                place, value = self.result(bool, self._step(place, Expect.INSTANCE, np.bool_)), True
            self._step(place, Expect.FLOAT if kind.dtype.kind == "f" else Expect.INTEGER, type(value))
            self._word += 1
        elif isinstance(kind, Record) and _holds_only_integers(argument):
            self._step(place, Expect.INTEGERS, type(value), number=len(value))
            self._word += len(value)
        elif isinstance(kind, Record):
            for (inner, _), part in zip(self.parts(place, value), argument.content.values(), strict=True):
                self.argument(inner, part)
        else:
            self.constant(place, value)

    def _array(self, place: _Place, value: Any, dtype: DType, is_written: bool) -> None:
        cls, torch = type(value), sys.modules.get("torch")
        if isinstance(value, np.ndarray) and probes.arrays_are_as_expected():
            flags = structs.C_CONTIGUOUS | structs.ALIGNED | (structs.WRITEABLE if is_written else 0)
            self._step(place, Expect.NUMPY, cls, self.address(value.dtype), dtype.itemsize << 32 | flags)
        elif torch and cls in (torch.Tensor, torch.nn.Parameter) and (layout := probes.torch_layout(torch)):
            code = _DLPACK_BFLOAT if dtype.name == "bfloat16" else _DLPACK_CODES[dtype.kind]
            form = 1 << 16 | dtype.bits << 8 | code
            self._step(place, Expect.TORCH, cls, ctypes.addressof(layout), form | IS_WRITTEN * is_written)
        else:
            locate = functools.partial(_locate, dtype, is_written)
            expect = Expect.WRITTEN if is_written and is_tensor(value) else Expect.INSTANCE
            array = self._step(place, expect, cls, self.address(announce_write))
            found = self._step(self.result(locate, array), Expect.INSTANCE, Memory)
            self._step(self.field(found, "address"), Expect.INTEGER, int)
            self._step(self.field(found, "nbytes"), Expect.INTEGER, int, number=1)

    def entry(self, mapping: dict[Any, Any], key: Any, value: Any) -> None:
        place = next((at for at, other in enumerate(list(mapping)) if other is key), -1)
        wanted = 0 if value is MISSING else self.address(value)
        self.watched.append(Watched(self.address(mapping), self.address(key), place, wanted))


def _write_watch(writer: _Writer, watch: Watch) -> None:
    """Checks the host values that a trace took as constants: simple ones natively, and the rest by calling Python."""
    rest = Watch()
    rest.readings, rest.is_complete = watch.readings, watch.is_complete

    def has_room() -> bool:
        return writer.steps_left > _LONGEST_WATCHED_LIST + 3

    for mapping, key, value in watch.items:
        mapping = gc.get_referents(mapping)[0] if type(mapping) is MappingProxyType else mapping  # a class's own dict
        if type(mapping) is dict:
            writer.entry(mapping, key, value)
        else:
            rest.items.append((mapping, key, value))
    for holder, name, value in watch.attributes:
        if slot := probes.slot_of(holder, name, value):
            writer.watched.append(Watched(writer.address(holder), 0, slot, writer.address(value)))
        elif value is not MISSING and has_room():
            writer.same(writer.field(writer.same(writer.fixed(holder), holder), name), value)
        else:
            rest.attributes.append((holder, name, value))
    for container, items in watch.contents:
        if type(container) is list and len(items) <= _LONGEST_WATCHED_LIST and has_room():
            for (place, _), item in zip(writer.parts(writer.fixed(container), items), items, strict=True):
                writer.same(place, item)
        elif type(container) is dict and len(container) <= _LONGEST_WATCHED_LIST and has_room():
            keys = items[: len(items) // 2]
            order = writer.result(tuple, writer.same(writer.fixed(container), container))
            for place, key in writer.parts(order, tuple(keys)):
                writer.same(place, key)
            for key, value in zip(keys, items[len(keys) :], strict=True):
                writer.entry(container, key, value)
        else:
            rest.contents.append((container, items))
    if rest.items or rest.attributes or rest.contents or rest.readings or not rest.is_complete:
        writer.same(writer.result(rest.unchanged), True)


def make_pattern(
    compiled: Compiled, shape: CallShape, binding: Binding, parameters: Parameters, stream_class: type | None
) -> CallPattern | None:
    """None if only Python can bind such a call."""
    if not probes.objects_are_as_expected():
        return None
    writer = _Writer(compiled.written)
    places = [_Place(Fetch.ARGUMENT, key=index) for index in range(shape.positional + len(shape.keywords))]
    sources = parameters.match(places[: shape.positional], dict(zip(shape.keywords, places[shape.positional :])))
    for name, argument in binding.arguments.items():
        source = sources[name]
        if name != parameters.variadic:
            writer.argument(source if isinstance(source, _Place) else writer.fixed(source), argument)
        elif isinstance(argument.kind, Record):
            for place, part in zip(source, argument.content.values(), strict=True):
                writer.argument(place, part)
        else:
            return None
    writer.entry(vars(platforms), "current", compiled.platform)
    if not shape.has_torch:  # its arrival sends us through Python once, to borrow its threads
        writer.entry(sys.modules, "torch", sys.modules.get("torch", MISSING))
    writer.steps_left = _MOST_WATCH_STEPS
    _write_watch(writer, compiled.variant.watch)
    header = structs.PatternHeader(
        shape.positional,
        writer.address(shape.keywords) if shape.keywords else 0,
        len(writer.watched),
        len(writer.steps),
        sum(1 + step.number * (step.expect == Expect.INTEGERS) for step in writer.steps),
        ctypes.cast(compiled.address, ctypes.POINTER(structs.Code)),
        id(compiled),
        writer.address(stream_class) if stream_class else 0,
    )
    steps = b"".join(map(bytes, [header, *writer.watched, *writer.steps]))
    return CallPattern(steps, compiled, shape, writer.referents)
