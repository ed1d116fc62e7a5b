"""Turns an optimized program into an LLVM module.

A staged primitive's code is registered with `staged.generates`, in a module that is imported here.
"""

from __future__ import annotations

from ...ir.program import Program
from ..abi import MemoryMap
from ..llvm.builder import Module
from ..llvm.target import Target
from . import copies, maps, products, sorts, transposes  # noqa: F401
from .block import BlockWriter
from .context import Unit


def generate(program: Program, layout: MemoryMap, target: Target) -> Module:
    unit = Unit(Module(), target, layout, program.options.strict)
    BlockWriter(unit, program).write()
    unit.finish()
    return unit.module
