"""One kernel traced for one signature: the way from a Python function to object code."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..ir.printer import format_program
from ..ir.program import Program
from ..ir.signature import Options, Signature
from ..ir.verifier import verify
from . import abi
from .llvm.target import Target
from .tracer import room_to_recurse, trace

if TYPE_CHECKING:
    from .llvm.builder import Module
    from .passes import Optimized

STAGES = ("ir", "optimized", "llvm", "asm")


class Variant:
    """Tracing happens at once, and raises `CompileError`. The later stages are imported and run only when asked for."""

    @room_to_recurse()
    def __init__(
        self,
        function: Callable[..., Any],
        signature: Signature,
        options: Options,
        new_tracer: Callable[..., Any] | None = None,
    ) -> None:
        self.function, self.signature, self.new_tracer = function, signature, new_tracer
        self.program: Program
        self.program, self.watch = trace(function, signature, options, new_tracer)
        self.statements = self.program.statements()
        self.memory_bytes = abi.MemoryMap(self.program).nbytes

    @room_to_recurse()
    def identity(self) -> str:
        """All that the object code depends on, besides the target and our own source. It has no file or line."""
        return format_program(self.program, exact=True)

    @functools.cached_property
    def _optimized(self) -> Optimized:
        from .passes import optimize

        verify(self.program)
        return optimize(self.program)

    def _module(self, target: Target) -> Module:
        from .codegen import generate

        return generate(self._optimized.program, abi.MemoryMap(self.program), target)

    @room_to_recurse()
    def object_code(self, target: Target) -> bytes:
        from .llvm import compiler

        return compiler.object_code(self._module(target), target)

    @room_to_recurse()
    def inspect(self, stage: str, target: Target) -> str:
        if stage not in STAGES:
            raise ValueError(f"unknown stage {stage!r}: choose one of {', '.join(STAGES)}, ascendc")
        if stage in ("ir", "optimized"):
            return format_program(self.program if stage == "ir" else self._optimized.program)
        from .llvm import compiler

        return compiler.listing(self._module(target), target, assembly=stage == "asm")

    @room_to_recurse()
    def explain(self) -> str:
        return self._optimized.explanation()

    @property
    def exports(self) -> list[str]:
        return [abi.ENTRY, *[abi.TIMES] * self.program.options.timed]

    @room_to_recurse()
    def hotspots(self, counters: int) -> str:
        """From the counters at this address."""
        clocks = self._optimized.clocks
        return clocks.text(self.program.name, (ctypes.c_int64 * (2 * clocks.slots)).from_address(counters)[:])
