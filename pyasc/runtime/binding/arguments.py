"""The general binder: turns a call's arguments into a signature and words, or says what is wrong with them."""

from __future__ import annotations

import inspect
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import LaunchError
from ...ir import dtypes
from ...ir.program import Program
from ...ir.signature import ArgumentType, ArrayType, Constant, Record, ScalarType, Signature
from ...language.memory.lists import TensorList
from .arrays import Memory, Unusable, announce_write, find_memory
from .constants import ConstExpr, constant_key, is_always_constant, marks_constant, record_fields

MAX_DEPTH, MAX_VALUES = 32, 4096
_WIDEST = {"b": dtypes.bool_, "i": dtypes.int64, "u": dtypes.int64, "f": dtypes.float64}


class Argument(NamedTuple):
    """An argument or a part of one. `content` is a Memory, a number, a constant's key, or the parts by name."""

    value: Any
    kind: ArgumentType
    content: Any


class Parameters:
    """Matches calls to a function's parameters."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._signature = inspect.signature(function, follow_wrapped=False)
        self.constants = {
            name
            for name, parameter in self._signature.parameters.items()
            if marks_constant(parameter.annotation, function.__globals__)
        }
        by_kind = {parameter.kind: name for name, parameter in self._signature.parameters.items()}
        self.variadic = by_kind.get(inspect.Parameter.VAR_POSITIONAL)
        self._extra_keywords = by_kind.get(inspect.Parameter.VAR_KEYWORD)
        self.names = list(self._signature.parameters)
        self._is_plain = all(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in by_kind)

    def match(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The value of each parameter, in order, and then of any extra keyword. Raises TypeError as a call would."""
        if self._is_plain and not kwargs and len(args) == len(self.names):
            return dict(zip(self.names, args, strict=True))
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = dict(bound.arguments)
        for name, value in values.pop(self._extra_keywords or "", {}).items():
            if name in values:
                raise TypeError(f"the keyword '{name}' is also the name of a parameter")
            values[name] = value
        return values


class Binding:
    """The arguments of one call. Calls with equal `key`s can share a variant."""

    def __init__(self, kernel: str, values: dict[str, Any], constants: set[str], c_scalars: bool) -> None:
        self._kernel, self._c_scalars = kernel, c_scalars
        self._key: list[object] = []
        self._most_values = MAX_VALUES
        self._wrapped: dict[int, str] = {}  # by word: integers from 2**63 up, which will do as bit masks
        self._array_count = 0
        self.classes: list[type] = []
        self.leaves: list[tuple[str, Memory | bool | int | float]] = []
        self.arguments = {name: self._bind(name, value, name in constants, 0) for name, value in values.items()}
        self.key = (*values, *self._key)

    def _refuse(self, path: str, problem: str) -> LaunchError:
        return LaunchError(f"argument '{path}' {problem}", kernel=self._kernel)

    def _bind(self, path: str, value: Any, is_constant: bool, depth: int) -> Argument:
        if len(self._key) > self._most_values or depth > MAX_DEPTH:
            raise self._refuse(
                path.partition(".")[0],
                "is too large or too deep for tiling data (at most "
                f"{MAX_VALUES} values and {MAX_DEPTH} levels): pass long data as an array",
            )
        self.classes.append(type(value))
        try:
            if is_constant or isinstance(value, ConstExpr):
                return self._constant(value)
            if type(value) not in (int, float, np.ndarray) and is_always_constant(value):
                return self._constant(value)
            if isinstance(value, int | float | np.generic):
                return self._scalar(path, value)
            if isinstance(value, tuple | list) or record_fields(value.__class__) is not None:
                return self._record(path, value, depth)
            return self._array(path, value)
        except Unusable as problem:
            raise self._refuse(path, str(problem)) from problem.__cause__

    def _constant(self, value: Any) -> Argument:
        plain = value.value if isinstance(value, ConstExpr) else value
        try:
            self._key.append(constant_key(plain))
        except RecursionError:
            raise Unusable("contains itself, so it cannot be a constant") from None
        if isinstance(plain, type) and issubclass(plain, np.generic):  # unlike a dtype, np.float32 has no itemsize
            plain = dtypes.find(plain) or plain
        return Argument(value, Constant(plain), self._key[-1])

    def _scalar(self, path: str, value: Any) -> Argument:
        from_numpy = isinstance(value, np.generic)
        python_type = bool if isinstance(value, bool) else int if isinstance(value, int) else float
        dtype = dtypes.find(value.dtype if from_numpy else python_type)
        if dtype is None:
            raise Unusable(f"is a {type(value).__name__}, which kernels do not support: pass an int or a float")
        number = {"f": float, "b": bool}.get(dtype.kind, int)(value)
        kind = ScalarType(dtype, from_numpy) if self._c_scalars else ScalarType(_WIDEST[dtype.kind])
        if dtype.kind in "iu":
            if not -(2**63) <= number < 2**64:
                raise Unusable("does not fit in 64 bits: pass a smaller integer, or a float")
            if number >= 2**63:
                if kind.dtype is not dtypes.uint64:
                    self._wrapped[len(self.leaves) + self._array_count] = path
                number -= 2**64
        self._key.append(kind)
        self.leaves.append((path, number))
        return Argument(value, kind, number)

    def _record(self, path: str, value: Any, depth: int) -> Argument:
        if isinstance(value, TensorList):  # each tensor counts as one value, whatever its shape
            self._most_values += sum(1 + len(shape) for shape in value.shapes[:MAX_VALUES])
        fields = record_fields(value.__class__)
        if fields is not None:
            for name, _ in fields:
                if not hasattr(value, name):
                    raise Unusable(f"has no value for its field '{name}'")
            items = [(name, getattr(value, name), is_constant) for name, is_constant in fields]
        else:
            items = [(str(index), item, False) for index, item in enumerate(value[: self._most_values + 1])]
        self._key.append((type(value), len(items)))
        first_leaf = len(self.leaves)
        parts = {name: self._bind(f"{path}.{name}", item, is_constant, depth + 1) for name, item, is_constant in items}
        leaves = self.leaves[first_leaf:]
        if depth == 0 and isinstance(value, list) and leaves and not any(isinstance(x, Memory) for _, x in leaves):
            raise Unusable(
                "is a list of numbers, which has no address: pass np.asarray(values, dtype) for an array, "
                "or a tuple for scalars"
            )
        return Argument(value, Record(type(value), tuple((name, part.kind) for name, part in parts.items())), parts)

    def _array(self, path: str, value: Any) -> Argument:
        memory = find_memory(value)
        if memory is None:
            raise Unusable(
                f"is a {type(value).__name__}: pass an array, a number, a dataclass or NamedTuple of "
                "those, or annotate the parameter pyasc.ConstExpr"
            )
        self._key.append(memory.dtype.name)
        self._array_count += 1
        self.leaves.append((path, memory))
        return Argument(value, ArrayType(memory.dtype), memory)

    @property
    def signature(self) -> Signature:
        return tuple((name, argument.kind) for name, argument in self.arguments.items())

    def arrays(self) -> Iterator[tuple[int, str, Memory]]:
        """Each array's first word, path and memory."""
        word = 0
        for path, leaf in self.leaves:
            if isinstance(leaf, Memory):
                yield word, path, leaf
                word += 1
            word += 1

    def check_wrapped(self, program: Callable[[], Program]) -> None:
        for word, path in self._wrapped.items():
            if not program().may_wrap(word):
                raise self._refuse(
                    path,
                    "does not fit in a signed 64-bit integer, and the kernel does not use it as a "
                    "bit mask: pass value - 2**64, or annotate the parameter pyasc.ConstExpr[int]",
                )

    def check_writable(self, written: set[int]) -> None:
        for word, path, memory in self.arrays():
            if memory.read_only and word in written:
                raise self._refuse(path, f"is written by the kernel, but {memory.read_only}")

    def announce_writes(self, written: set[int]) -> None:
        for word, _, memory in self.arrays():
            if word in written:
                announce_write(memory.tensor)

    def _words(self, address_of: Callable[[Memory], Any]) -> list[Any]:
        return [
            word
            for _, leaf in self.leaves
            for word in ((address_of(leaf), leaf.nbytes) if isinstance(leaf, Memory) else (leaf,))
        ]

    def tensors(self) -> list[tuple[int, Any, int]]:
        """The word, the storage and the address of each torch tensor that has elements."""
        return [(word, it.owner, it.address) for word, _, it in self.arrays() if it.tensor is not None and it.nbytes]

    def packed_words(self) -> bytes:
        words = self._words(lambda memory: memory.address)
        return struct.pack("".join(["d" if isinstance(word, float) else "q" for word in words]), *words)

    def simulated_words(self) -> list[Any]:
        return self._words(Memory.as_bytes)
