"""How instructions reach the tracer or the simulator: both are a `Builder`, found through a context variable."""

from __future__ import annotations

import functools
import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, NamedTuple, ParamSpec, TypeVar

from ..errors import CompileError, Frame
from ..ir import ops
from ..ir.dtypes import DType
from ..ir.events import Event, Narrowing
from ..ir.expr import Expr, Scalar
from ..ir.memory import Access
from ..ir.signature import Options
from ..ir.statements import Check, Load, Note, Site, Statement, Store

P = ParamSpec("P")
R = TypeVar("R")

# Features of a whole kernel. With MIX, `block_index` runs over two vector instances for each of `block_count` blocks.
MIX, CUBE_ONLY = "mix", "cube only"

_current: ContextVar[Builder | None] = ContextVar("pyasc_builder", default=None)
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_PARTS = ("chip", "ir", "language", "c", "jit", "sim", "runtime", "tiling", "compat")
_LIBRARY = tuple(os.path.join(_PACKAGE, name, "") for name in _PARTS)


def is_library(file: str) -> bool:
    """Whether a file is part of the machinery, whose lines never appear in a report."""
    return file.startswith(_LIBRARY)


class PathEnded(BaseException):
    """Nothing after this point can run."""


class Skipped(BaseException):
    """An operand lies in a memory that this kind of core lacks, so the instruction does nothing."""


class Declared(NamedTuple):
    """How many arrays the code so far declares in UB, and the end of those with a constant place. Branches add to it
    one after the other, and a loop's body once."""

    arrays: int = 0
    end: int = 0


class Builder(ABC):
    """One core's view of a kernel. Scalars are expressions for the tracer and plain numbers for the simulator."""

    block_index: Scalar  # among all the instances of the launch
    block_count: Scalar
    declared = Declared()
    follows_objects = True  # whether it wants to hear of `created` and `changing`
    emitted: list[Statement] | None = None  # by the high-level instruction in progress

    def __init__(self, options: Options) -> None:
        self.options = options
        self.site: Site | None = None  # of the instruction in progress
        self.registers = Registers()

    @contextmanager
    def activated(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @abstractmethod
    def frames(self) -> tuple[Frame, ...]:
        """The user's calls in progress, outermost first."""

    @abstractmethod
    def emit(self, statement: Statement, result: DType | None = None) -> Scalar:
        """Records or runs a statement, setting its site. For one with a `result`, returns that as an expression (a
        typed constant in the simulator). Does not return from a strict `Check` that certainly fails."""

    @abstractmethod
    def call(self, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
        """Calls a function as kernel code would: once per alternative of an argument that was chosen at run time."""

    @abstractmethod
    def inline(self, function: Callable[..., R], args: Sequence[Any], kwargs: Mapping[str, Any]) -> R:
        """Runs a function's body as kernel code, with its run-time branches and loops."""

    @abstractmethod
    def has(self, feature: str) -> bool:
        """Whether the kernel `needs` the feature anywhere."""

    @abstractmethod
    def needs(self, feature: str) -> None:
        """Declares a feature of the whole kernel. The tracer starts over if it has not assumed it from the start."""

    def perform(self, function: Callable[..., R], pipe: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> R:
        """Runs an instruction that no other instruction has called."""
        self.site = Site(self.frames(), function.__name__, pipe)
        try:
            return function(*args, **kwargs)
        finally:
            self.site = None

    def convert(self, value: Scalar, dtype: DType) -> Scalar:
        """A C cast that the kernel asks for. The simulator is told of one that may wrap."""
        converted = ops.convert(value, dtype)
        if self.options.exact_addresses and isinstance(value, Expr) and value.dtype.kind in "iu" and dtype.kind in "iu":
            low, high = dtype.limits
            if dtype.bits < 64 and not low <= value.low <= value.high <= high:
                self.emit(Note(Narrowing(value, converted)))
        return converted

    def cast(self, value: Scalar, dtype: DType) -> Scalar:
        """What calling a dtype gives."""
        return ops.widen(self.convert(value, dtype))

    def load(self, src: Access, index: Scalar) -> Scalar:
        """Reads one element, as the scalar that kernel code gets."""
        return ops.widen(self.emit(Load(src, index), src.dtype))

    def store(self, dst: Access, index: Scalar, value: Scalar) -> None:
        """Writes a kernel's scalar to one element."""
        self.emit(Store(dst, index, ops.convert(value, dst.dtype)))

    def declare(self, array: Mutable, end: Scalar) -> int | None:
        """Told of an array that would end at byte `end` of UB. Settles that for good, or else gives the declaration's
        number, which is the same in every iteration of a run-time loop."""
        arrays, top = self.declared
        self.declared = Declared(arrays, end) if ops.is_plain(end) else Declared(arrays + 1, top)
        return None if ops.is_plain(end) else arrays

    def peek(self, access: Access, count: Scalar | None) -> Any:  # noqa: B027
        """For debugging: a NumPy copy of `count` elements, or of all that the buffer has left. None while tracing."""

    def created(self, instance: Mutable) -> None:  # noqa: B027
        """Told about each new `Mutable`."""

    def changing(self, instance: Mutable, name: str) -> None:  # noqa: B027
        """Told before an attribute of a `Mutable` is set."""


def declared_features(options: Options) -> set[str]:
    return {CUBE_ONLY} if options.cube_only else {MIX} if options.task_ratio else set()


def cores_per_block(options: Options, has: Callable[[str], bool]) -> int:
    """How many instances of the kernel run for each block of the launch."""
    return (options.task_ratio or 2) if has(MIX) else 1


active: Callable[[], Builder | None] = _current.get  # with no frame of its own, since host code asks too


def _cast(value: Scalar, dtype: DType) -> Scalar:
    builder = _current.get()
    return builder.cast(value, dtype) if builder else ops.widen(ops.convert(value, dtype))


DType.cast = _cast


def current() -> Builder:
    builder = _current.get()
    if builder is None:
        raise CompileError("this is device code: call it from a @pyasc.kernel function, run as kernel[blocks](...)")
    return builder


class Mutable:
    """An object whose attributes the tracer carries through run-time branches and loops, like variables.

    Attributes hold scalars, tuples, frozensets (which merge by union) or other objects, never a list that is changed
    in place. When a variable may hold one of several instances, those `by_value` merge into a new one, as C++
    descriptors would; the others keep their identity.
    """

    by_value = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        instance = object.__new__(cls)
        if (builder := _current.get()) and builder.follows_objects:
            builder.created(instance)
        return instance

    def __setattr__(self, name: str, value: Any) -> None:
        if (builder := _current.get()) and builder.follows_objects:
            builder.changing(self, name)
        object.__setattr__(self, name, value)


class Struct(Mutable):
    """A parameter struct: subclass it as a `dataclass(eq=False)`. Misspelt fields are refused."""

    by_value = True
    _arrays: ClassVar[tuple[str, ...]] = ()  # the fields that are lists, so that their items can be assigned

    def __setattr__(self, name: str, value: Any) -> None:
        fields = getattr(self, "__dataclass_fields__", ())
        if isinstance(value, int) and name in fields and (builder := _current.get()) and not builder.follows_objects:
            return object.__setattr__(self, name, value)
        if name not in fields and not hasattr(type(self), name):
            raise CompileError(f"{type(self).__name__} has no field '{name}': its fields are {', '.join(fields)}")
        if isinstance(value, tuple) and name in self._arrays:
            value = list(value)
            if builder := _current.get():
                builder.created(value)
        super().__setattr__(name, value)


def synonyms(**fields: str) -> Callable[[type[R]], type[R]]:
    """Goes above `@dataclass`. Each keyword becomes another name of a field, as an attribute and as a keyword."""

    def decorate(cls: Any) -> Any:
        initialize = cls.__init__

        @functools.wraps(initialize)
        def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
            initialize(self, *args, **_renamed(kwargs, fields))

        def synonym(field: str) -> property:
            return property(lambda self: getattr(self, field), lambda self, value: setattr(self, field, value))

        cls.__init__ = __init__
        for name, field in fields.items():
            setattr(cls, name, synonym(field))
        return cls

    return decorate


def _renamed(kwargs: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    for name in kwargs:
        if names.get(name) in kwargs:
            raise CompileError(f"{name} and {names[name]} are the same argument: give one of them")
    return {names.get(name, name): value for name, value in kwargs.items()}


class _Unset:
    def __repr__(self) -> str:
        return "unset"


UNSET: Any = _Unset()  # a compile-time attribute with no value yet, which merges into any other value


class Registers(Mutable):
    """A core's hidden state. Its class attributes are the initial values."""


class Register:
    """One piece of hidden state, such as the mask mode. It usually folds to a constant."""

    def __init__(self, name: str, initial: Any) -> None:
        self._name = name
        setattr(Registers, name, initial)

    def get(self) -> Any:
        """Anything but a scalar may have been chosen at run time: pass it through `Builder.call` to use it."""
        return getattr(current().registers, self._name)

    def set(self, value: Any) -> None:
        if self.get() is not value:
            setattr(current().registers, self._name, value)

    def reset(self) -> None:
        self.set(getattr(Registers, self._name))


_SPELLINGS = (
    {"repeat", "repeat_time", "repeat_times"},
    {"reuse_source", "is_reuse_source", "is_reuse_src"},
    {"basic_block", "is_basic_block"},
    {"data_format_nz", "is_data_format_nz"},
)
_RESPELLED = frozenset().union(*_SPELLINGS)


@functools.cache
def own_spellings(function: Callable[..., Any]) -> dict[str, str]:
    """Ascend C spells some keywords in several ways. Each stands for the one that this function has."""
    own = inspect.signature(function).parameters.keys()
    return {other: name for names in _SPELLINGS for name in names & own for other in names - own}


def instruction(pipe: str = "S", dtypes: Sequence[DType] | str = ()) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Defines an instruction that runs on `pipe`. With the function's signature and docstring, `dtypes` documents it.
    Instructions that it calls become part of it."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def issue(*args: Any, **kwargs: Any) -> R:
            builder = _current.get() or current()
            if kwargs and not _RESPELLED.isdisjoint(kwargs):
                kwargs = _renamed(kwargs, own_spellings(function))
            if builder.site is not None:
                return function(*args, **kwargs)
            try:
                return builder.perform(function, pipe, args, kwargs)
            except Skipped:
                return None  # type: ignore[return-value]

        vars(issue).update(pipe=pipe, dtypes=dtypes)
        return issue

    return decorate


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """For library code that branches or loops on run-time values. Other library code runs as plain Python even while
    tracing, which is much quicker, and must use `ops.select` and `require` instead of `if`."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return current().inline(function, args, kwargs)

    return call


def instruction_name() -> str:
    builder = active()
    name = builder.site.instruction if builder and builder.site else "this call"
    return "indexing" if name in ("__getitem__", "__setitem__") else name


def use_pipe(pipe: str) -> None:
    """For an instruction whose pipe depends on its operands."""
    builder = current()
    if builder.site is not None and builder.site.pipe != pipe:
        builder.site = builder.site._replace(pipe=pipe)


def emit(statement: Statement, result: DType | None = None) -> Scalar:
    builder = current()
    if builder.emitted is not None:
        builder.emitted.append(statement)
    return builder.emit(statement, result)


def note(event: Event) -> None:
    emit(Note(event))


def require(condition: Scalar, id: str, message: str, *values: Scalar, device_goes_on: bool = False) -> None:
    """Faults at run time unless the condition holds. `message` has a `{}` for each value. Where the device goes on,
    so does a kernel that is not strict, with a warning."""
    if condition is not True and (condition := ops.truth(condition)) is not True:
        builder = current()
        builder.emit(
            Check(condition, id, message, tuple(map(ops.widen, values)), device_goes_on and not builder.options.strict)
        )


def literal(text: object) -> str:
    """Arbitrary text as part of a `require` message."""
    return str(text).replace("{", "{{").replace("}", "}}")
