"""Compiles a module with numba's ahead-of-time back end. Importing this imports numba, so only a cache miss does."""

from __future__ import annotations

import functools
from collections.abc import Container
from typing import Any

import llvmlite.binding as llvm

from .builder import Module
from .guards import uninterrupted
from .target import Target

with uninterrupted():
    from numba.core import codegen
    from numba.core.compiler_lock import global_compiler_lock


class _Library(codegen.AOTCodeLibrary):  # type: ignore[misc]
    """Our modules arrive inlined and vectorized, so a few clean-up passes replace numba's three full pipelines."""

    vectorize = False
    left_uncombined: Container[str] = ()
    seldom_run: Container[str] = ()

    def _optimize_functions(self, module: Any) -> None:
        module.triple, module.data_layout = self._codegen.target.triple, self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        module = self._final_module
        self._run(module) if self.vectorize else self._clean_up(module)
        for function in module.functions:
            if function.name in self.seldom_run:  # only now, so that its variables are in registers all the same
                function.add_function_attribute("optnone")

    def _clean_up(self, module: Any) -> None:
        self._run(module, "always_inliner", "sroa")
        for function in module.functions:
            if not function.is_declaration and function.name not in self.left_uncombined:
                self._run(function, "instruction_combine")
        self._run(module, "simplify_cfg")

    def _run(self, unit: Any, *names: str) -> None:
        """Some passes, or with none the whole pipeline. A builder is good for one run."""
        builder = llvm.create_pass_builder(self._codegen._tm, llvm.PipelineTuningOptions(2))
        kind = llvm.ModulePassManager if unit is self._final_module else llvm.FunctionPassManager
        passes = kind() if names else builder.getModulePassManager()
        for name in names:
            getattr(passes, f"add_{name}_pass")()
        passes.run(unit, builder)
        # llvmlite's own `close` finds another base class's empty `_dispose` first, and frees nothing.
        llvm.newpassmanagers.NewPassManager._dispose(passes)
        passes.detach()


class _Codegen(codegen.AOTCPUCodegen):  # type: ignore[misc]
    _library_class = _Library

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__("pyasc")

    def _init(self, module: Any) -> None:
        if self.target.triple != llvm.get_process_triple():
            llvm.initialize_all_targets()
            llvm.initialize_all_asmprinters()
        self._tm = llvm.Target.from_triple(self.target.triple).create_target_machine(
            self.target.cpu, self.target.features, opt=2, reloc="pic", codemodel="small", jit=True
        )
        self._data_layout = str(self._tm.target_data)

    def _create_empty_module(self, name: str) -> Any:
        module = super()._create_empty_module(name)
        module.triple = self.target.triple
        return module


_codegen = functools.cache(_Codegen)


def _finalized(module: Module, target: Target) -> _Library:
    library: _Library = _codegen(target).create_library("pyasc")
    library.vectorize = module.has_scalar_loops
    library.left_uncombined = {function.name for function in module.functions if function.is_long}
    library.seldom_run = {function.name for function in module.functions if function.is_seldom_run}
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    library.add_llvm_module(parsed)
    library.finalize()
    return library


@uninterrupted()
def object_code(module: Module, target: Target) -> bytes:
    with global_compiler_lock:
        return bytes(_finalized(module, target).emit_native_object())


@uninterrupted()
def listing(module: Module, target: Target, assembly: bool) -> str:
    """The optimized LLVM IR, or the machine's assembly."""
    with global_compiler_lock:
        library = _finalized(module, target)
        return str(library.get_asm_str() if assembly else library.get_llvm_str())
