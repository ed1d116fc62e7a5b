"""Which cores run a C++ kernel. If it does not say, the functions that the compiler kept tell."""

from __future__ import annotations

import re

from ..chip.table import KernelType
from ..cpp_api.records import find
from ..ir.signature import Options
from .executable import Executable

_MATMUL_ON_CUBE, _MATMUL_ON_VECTOR = "5pyasc6MatmulILb1E", "5pyasc6MatmulILb0E"


def _instructions(program: Executable) -> set[str]:
    matches = (re.match(r"_ZN7AscendC(\d+)(.*)", symbol) for symbol in program.functions)
    return {match[2][: int(match[1])] for match in matches if match}


def _has_matmul(program: Executable, mangled: str) -> bool:
    return any(mangled in symbol for symbol in program.functions)


def settled(options: Options, program: Executable, declared: str) -> Options:
    """`declared` is the entry's own type, if it has one. A Matmul on vector cores declares itself when it runs."""
    kind = KernelType.__members__.get(declared.replace("MIX_VECTOR_CORE", "AIV_ONLY"), options.kernel_type)
    if kind not in (KernelType.AIV_ONLY, KernelType.MIX_AIV_1_0) and program.facts["mentions_cube"]:
        cube = program.for_cube or program
        options = options._replace(cube_only=_has_matmul(cube, _MATMUL_ON_CUBE))
        if kind is None and (options.cube_only or _instructions(cube) & {"Mmad", "Fixpipe"}):
            names = _instructions(program)
            is_mixed = "CrossCoreWaitFlag" in names or any(getattr(find(name), "pipe", "") == "V" for name in names)
            is_mixed |= _has_matmul(program, _MATMUL_ON_VECTOR)  # its callbacks may use Fixpipe
            kind = KernelType.MIX_AIC_1_2 if is_mixed else KernelType.AIC_ONLY
    return options if kind is None else options.with_type(kind)
