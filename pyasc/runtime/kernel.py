"""The kernel object."""

from __future__ import annotations

import collections
import ctypes
import functools
import operator
import sys
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from .. import _switches
from .._collector import rare_collections
from ..chip import platforms
from ..chip.table import MAX_BLOCKS, KernelType
from ..errors import CompileError, KernelError, LaunchError
from ..ir.program import Program
from ..ir.signature import Options
from ..ir.statements import Print
from ..jit import abi, cache
from ..jit.llvm import target
from ..jit.llvm.loader import UnresolvedSymbol
from ..jit.tracer import source
from ..jit.variant import Variant
from ..language import builder
from . import numpy_scalars, observation, precompile, shipped
from .binding import fingerprints
from .binding.arguments import Binding, Parameters
from .binding.patterns import CallPattern, CallShape, make_pattern
from .compiled import Compiled
from .dynamo import hidden_from_dynamo
from .launcher import probes
from .launcher.library import launcher
from .streams import Stream

if TYPE_CHECKING:
    from ..sim.sampling import NativeBlocks
    from ..sim.session import Simulation

MAX_VARIANTS, MAX_PATTERNS = 512, 64


class Stats(NamedTuple):
    """How often a kernel was compiled, found in the disk cache, and launched."""

    compiles: int
    disk_hits: int
    launches: int


class Kernel:
    """A function for the device: `k[blocks](...)` runs it, and `k[blocks, stream](...)` queues it."""

    __slots__ = ("__dict__", "__weakref__", "_subscribe")
    __name__: str
    __wrapped__: Callable[..., Any]
    __iter__ = None  # or `__getitem__` would make it an endless sequence
    _queues = True  # whether a launch on a stream returns before it has run
    _shipped: shipped.ShippedCode | None = None  # set in a model's private copy of a kernel

    if TYPE_CHECKING:

        def __getitem__(self, subscript: Any) -> Callable[..., None]: ...

    def __init__(self, function: Callable[..., Any], options: Options = Options()) -> None:  # noqa: B008
        function = function.__wrapped__ if isinstance(function, Kernel) else function
        if not isinstance(function, FunctionType):
            raise TypeError(
                f"a kernel must be a Python function, not {function!r}: write @pyasc.kernel above a def, "
                "and give options by keyword"
            )
        source.remember(function)
        functools.update_wrapper(self, function)
        self.options = options
        self._known_parameters: Parameters | None = None
        self._variants: dict[Hashable, Compiled] = {}
        self._code: dict[str, cache.Loaded] = {}
        self._verdicts: dict[Hashable, numpy_scalars.Verdict] = {}
        self._patterns: list[CallPattern] = []
        self._launch: Callable[..., None] = self._launch_early
        self._subscribe: Callable[..., Any] = self._subscribe_early
        self._origins: collections.Counter[str] = collections.Counter()
        self._launches = ctypes.c_int64()

    def _subscribe_early(self, subscript: Any) -> Callable[..., None]:
        return functools.partial(self._launch, subscript)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if builder.active() is None:
            raise LaunchError(f"a launch needs a block count: write {self.__name__}[blocks](...)", kernel=self.__name__)
        return self.__wrapped__(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<pyasc kernel {self.__wrapped__.__qualname__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from .pickling import reduce_by_value

        return reduce_by_value(self, self.__wrapped__.__module__ or "")

    def _reduce_in_parcel(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), self.__getstate__()

    def __getstate__(self) -> tuple[Callable[..., Any], Options]:
        return self.__wrapped__, self.options

    def __setstate__(self, state: tuple[Callable[..., Any], Options]) -> None:
        Kernel.__init__(self, *state)

    def __deepcopy__(self, memo: Any) -> Kernel:
        return self

    @property
    def stats(self) -> Stats:
        """The counts so far, in this process."""
        return Stats(self._origins["compiler"], self._origins["cache"], self._launches.value)

    def inspect(self, stage: str, /, *args: Any, **kwargs: Any) -> str:
        """The text of "ir", "optimized", "llvm", "asm" or "ascendc" for these arguments. Nothing runs."""
        with cache.lock:
            variant = self._trace(self._bind(args, kwargs))
            if stage != "ascendc":
                return variant.inspect(stage, target.host())
            from ..export.source import Source

            return Source(variant).text

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """Says by call chain what is fused for these arguments, and why the rest is not. Nothing runs."""
        with cache.lock:
            return self._trace(self._bind(args, kwargs)).explain()

    def hotspots(self, blocks: int, /, *args: Any, **kwargs: Any) -> str:
        """Runs the kernel, and gives the CPU time of each fused loop and each staged instruction."""
        if _simulation() is not None:
            raise LaunchError("hotspots times compiled code: call it outside the simulator", kernel=self.__name__)
        timed = self._copy()
        timed.options = self.options._replace(timed=True)
        timed[blocks](*args, **kwargs)
        compiled = timed._compile(timed._bind(args, kwargs))
        with cache.lock:
            return compiled.variant.hotspots(compiled.loaded.library.address(abi.TIMES))

    def _copy(self) -> Kernel:
        copy = object.__new__(type(self))
        copy.__setstate__(self.__getstate__())
        return copy

    @property
    def _parameters(self) -> Parameters:
        # Before Python 3.12, `cached_property` has a lock, which a forked child could inherit held.
        if self._known_parameters is None:
            self._known_parameters = Parameters(self.__wrapped__)
        return self._known_parameters

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Binding:
        try:
            values = self._parameters.match(args, kwargs)
        except TypeError as error:
            names = ", ".join(self._parameters.names)
            raise LaunchError(f"{error}; the parameters are ({names})", kernel=self.__name__) from None
        return Binding(self.__name__, values, self._parameters.constants, self.options.c_scalars)

    def _configuration(self, subscript: Any) -> tuple[int, Stream | None]:
        blocks, *rest = subscript if isinstance(subscript, tuple) and subscript else (subscript,)
        if len(rest) > 2 or (len(rest) == 2 and rest[0] is not None):
            raise LaunchError("write [blocks], [blocks, stream] or [blocks, None, stream]", kernel=self.__name__)
        stream = rest[-1] if rest else None
        if stream is not None and not isinstance(stream, Stream):
            raise LaunchError(
                f"the stream must be a pyasc.Stream or None, not {stream!r}: the block count is a single integer",
                kernel=self.__name__,
            )
        try:
            count = 0 if isinstance(blocks, bool) else operator.index(blocks)
        except TypeError:
            count = 0
        if not 1 <= count <= MAX_BLOCKS:
            shown = repr(blocks) if count.bit_length() < 100 else "a huge integer"
            raise LaunchError(
                f"the block count must be an integer from 1 to {MAX_BLOCKS}, not {shown}", kernel=self.__name__
            )
        return count, stream

    def _known(self, binding: Binding) -> Compiled | None:
        compiled = self._variants.get((binding.key, platforms.current))
        return compiled if compiled is not None and compiled.variant.watch.unchanged() else None

    def _trace(self, binding: Binding) -> Variant:
        compiled = self._known(binding)
        with cache.lock, _switches.launches_through_python():  # so that a launch in kernel code is refused
            return compiled.variant if compiled else self._new_variant(binding, self.options)

    def _new_variant(self, binding: Binding, options: Options) -> Variant:
        return Variant(self.__wrapped__, binding.signature, options)

    def _compile(self, binding: Binding) -> Compiled:
        """The variant for these arguments, ready to launch."""
        compiled = self._known(binding)
        if compiled is not None:
            return compiled
        with cache.lock, rare_collections():
            return self._known(binding) or self._add_variant(binding)

    def _add_variant(self, binding: Binding) -> Compiled:
        platform, variant = platforms.current, self._trace(binding)
        key = cache.key(f"{self.options}\n{variant.identity()}")
        if key not in self._code:
            offered = self._shipped.entries.get(key) if self._shipped else None
            try:
                loaded = cache.load(key, lambda: variant.object_code(target.host()), variant.exports, offered)
            except UnresolvedSymbol as error:
                raise CompileError(f"{error}; this is a bug in pyasc, please report it", kernel=self.__name__) from None
            self._origins[loaded.origin] += 1
            _remember(self._code, key, loaded)
        compiled = Compiled(variant, platform, key, self._code[key], self._launches)
        stale = self._variants.get((binding.key, platform))
        self._patterns[:] = [pattern for pattern in self._patterns if pattern.compiled is not stale]
        _remember(self._variants, (binding.key, platform), compiled)
        return compiled

    def _launch_early(self, subscript: Any, /, *args: Any, **kwargs: Any) -> None:
        """What `k[blocks]` holds before the first launch. Whoever keeps it gets the native binder once there is one."""
        launch = self._launch if isinstance(self._launch, BuiltinFunctionType) else self._launch_slowly
        launch(subscript, *args, **kwargs)

    @hidden_from_dynamo
    def _launch_slowly(self, subscript: Any, /, *args: Any, **kwargs: Any) -> None:
        if builder.active() is not None:
            raise CompileError(f"a kernel cannot launch another: call {self.__name__}(...) without a block count")
        if (code := shipped.current.get()) and not self._shipped and precompile.collected.get() is None:
            self._copy_for(code)._launch(subscript, *args, **kwargs)
            return
        blocks, stream = self._configuration(subscript)
        binding = self._bind(args, kwargs)
        if (collected := precompile.collected.get()) is not None:
            compiled = self._compile(binding)
            collected[compiled.key] = compiled.loaded.code
            return
        binding.check_wrapped(lambda: self._trace(binding).program)
        run = functools.partial(self._run, blocks, binding, len(args), tuple(kwargs))
        if observation.observers:
            if stream is not None:
                stream.synchronize()
            observation.observers[-1](self._trace(binding), blocks, binding, lambda: run(None))
        else:
            run(stream)

    def _run(
        self, blocks: int, binding: Binding, positional: int, keywords: tuple[str, ...], stream: Stream | None
    ) -> None:
        if stream is not None and not self._queues:
            stream.synchronize()
            stream = None
        simulation = _simulation()
        if simulation is not None:
            if stream is not None:
                stream._drain()
            self._simulate(simulation, blocks, stream, binding)
            return
        compiled = self._compile(binding)
        binding.check_writable(compiled.written)
        launcher().share_threads_with_torch()
        fingerprints.go_native()
        self._add_pattern(compiled, binding, positional, keywords)
        self._submit(compiled, blocks, stream, binding)

    def _submit(self, compiled: Compiled, blocks: int, stream: Stream | None, binding: Binding) -> None:
        words, memories = binding.packed_words(), [memory for _, _, memory in binding.arrays()]
        anchors = probes.anchors(binding.tensors()) if stream else []
        binding.announce_writes(compiled.written)
        launcher().submit(
            compiled.address,
            blocks,
            stream and stream._address,
            words,
            len(words) // 8,
            b"".join(map(bytes, anchors)),
            len(anchors),
            sum({memory.address: memory.nbytes for memory in memories}.values()),
            compiled,
            memories,
        )

    def _copy_for(self, code: shipped.ShippedCode) -> Kernel:
        if self not in code.kernels:
            copy = self._copy()
            copy._shipped, copy._origins, copy._launches = code, self._origins, self._launches
            code.kernels[self] = copy
        return code.kernels[self]

    def _add_pattern(self, compiled: Compiled, binding: Binding, positional: int, keywords: tuple[str, ...]) -> None:
        """Teaches the native binder this shape of call."""
        shape = CallShape(positional, keywords, tuple(binding.classes), "torch" in sys.modules)
        if shape in compiled.shapes_seen:
            return
        pattern = make_pattern(compiled, shape, binding, self._parameters, Stream if self._queues else None)
        if pattern is not None:
            self._patterns.insert(0, pattern)
            for old in self._patterns[MAX_PATTERNS:]:
                old.compiled.shapes_seen.discard(old.shape)
            del self._patterns[MAX_PATTERNS:]
            self._launch = launcher().function("dispatch", (self._patterns, self))
            self._subscribe = launcher().function("subscribe", self._launch)
        compiled.shapes_seen.add(shape)

    def _trace_for_simulator(self, binding: Binding) -> Program:
        with cache.lock:
            return self._new_variant(binding, self.options._replace(exact_addresses=True)).program

    def _simulates_trace(self, binding: Binding) -> bool:
        """Whether its scalars are not Python's, so that the simulator cannot run it as Python."""
        if self.options.c_scalars:
            return True
        verdict = self._verdicts.get(binding.key)
        if verdict is None or not verdict.watch.unchanged():
            trace = functools.partial(self._trace_for_simulator, binding)
            _remember(
                self._verdicts,
                binding.key,
                verdict := numpy_scalars.examine(self.__wrapped__, binding.signature, trace),
            )
        return verdict.needs_trace

    def _native_blocks(self, blocks: int, binding: Binding) -> NativeBlocks | None:
        """Blocks that wait for each other must run on one engine, and so must those whose output has an order."""
        from ..sim.sampling import NativeBlocks

        try:
            program = self._trace(binding).program
            if program.waits or any(isinstance(statement, Print) for statement in program.statements()):
                return None
            compiled = self._compile(binding)
        except CompileError:
            return None
        binding.check_writable(compiled.written)
        return NativeBlocks(
            lambda first, stop: self._submit(compiled.without_blocks(first, blocks - stop), blocks, None, binding),
            compiled.written,
        )

    def _simulate(self, simulation: Simulation, blocks: int, stream: Stream | None, binding: Binding) -> None:
        self._launches.value += 1
        if stream is not None and stream._error is not None:
            return
        try:
            simulation.launch(
                self.__wrapped__,
                binding.signature,
                self.options,
                blocks,
                binding.simulated_words(),
                lambda: self._trace_for_simulator(binding),
                lambda: self._native_blocks(blocks, binding),
                self._simulates_trace(binding),
                binding.announce_writes,
            )
        except KernelError as error:
            if stream is None:
                raise
            stream._fail(error)


if not TYPE_CHECKING:
    # The slot: each kernel has its own, so a warm launch runs no Python. A subclass reaches it through `super()`.
    Kernel.__getitem__ = Kernel._subscribe


def _simulation() -> Simulation | None:
    if not _switches.simulations.value or not (_switches.ALWAYS_SIMULATE or "pyasc.sim.session" in sys.modules):
        return None
    from ..sim.session import current

    return current()


def _remember(table: dict[Any, Any], key: Hashable, value: Any) -> None:
    table[key] = value
    if len(table) > MAX_VARIANTS:
        del table[next(iter(table))]


@overload
def kernel(
    function: Callable[..., Any],
    /,
    *,
    strict: bool = True,
    cube_only: bool = False,
    auto_sync: bool = True,
    kernel_type: KernelType | None = None,
) -> Kernel: ...
@overload
def kernel(
    *, strict: bool = True, cube_only: bool = False, auto_sync: bool = True, kernel_type: KernelType | None = None
) -> Callable[[Callable[..., Any]], Kernel]: ...


def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    strict: bool = True,
    cube_only: bool = False,
    auto_sync: bool = True,
    kernel_type: KernelType | None = None,
) -> Any:
    """Makes a function a kernel. With `strict=False` it goes on where the device would, and warns. `kernel_type` says
    which cores run it, and is otherwise inferred. With `cube_only=True` its Matmuls run on cube cores, from GM to GM,
    and without a MIX type so does all of it. With `auto_sync=False` the simulator assumes none of the barriers that the
    device's compiler adds."""
    options = Options(strict=bool(strict), cube_only=bool(cube_only), auto_sync=bool(auto_sync))
    if kernel_type is not None:
        if kernel_type not in list(KernelType):
            raise TypeError(f"kernel_type must be a pyasc.KernelType, such as MIX_AIC_1_2, not {kernel_type!r}")
        options = options.with_type(KernelType(kernel_type))
    decorate = functools.partial(Kernel, options=options)
    return decorate if function is None else decorate(function)
