"""Answers what C++ host code asks about the chip and about tilings, with pyasc's own Python functions."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

import numpy as np

from .. import tiling
from .._lazy import attach
from ..chip import platforms
from ..chip.queries import CoreMemType, PlatformAscendC
from ..cpp_api import declarations
from ..errors import Error, Frame
from ..tiling import advanced
from . import layouts, values
from .process import Process, crash, numbers

_WHOLE_CHIP_BYTES = {CoreMemType.L2: 192 << 20, CoreMemType.HBM: 64 << 30}  # of a 910B2
_named, _names = attach(advanced.__name__, advanced.__file__)
_LARGE = 1 << 16  # elements: past every least size of a temporary


def _struct_bytes(value: Any) -> bytes:
    struct = declarations.types()[type(value).__name__]
    assert isinstance(struct, declarations.Struct)
    codes = {"float": "f4", "bool": "?"}
    dtype = [(it.name, codes.get(it.type) or f"{it.type[0]}{int(it.type[1:]) // 8}") for it in struct.fields]
    known = {declarations.plain(name): item for name, item in (layouts.fields_of(value) or {}).items()}
    items = tuple(known.get(declarations.plain(name), 0) for name in struct.python_names)
    return np.array(items, np.dtype(dtype, align=True)).tobytes()


def _answer(result: Any, arguments: tuple[Any, ...]) -> bytes:
    """The result's numbers, and after them any tiling that the call has filled."""
    for argument in arguments:
        if dataclasses.is_dataclass(argument) and type(argument).__name__.endswith("Tiling"):
            return numbers([result or 0]) + _struct_bytes(argument)
    return numbers(result if isinstance(result, tuple) else [] if result is None else [result])


class HostCalls:
    """Serves a process. A message calls the method `on_` and its name, which returns the answer's bytes or numbers."""

    def __init__(self) -> None:
        self._tilers: list[Any] = []

    def serve(self, process: Process) -> int:
        """Until the program ends. Gives its exit status."""
        self.process = process
        for form, self._places, *arguments in process.channel:
            try:
                if not (method := getattr(self, f"on_{form[1:]}", None)):
                    raise Error(f"{form[1:].split()[0].lstrip('.')} is for kernels, and host code cannot call it")
                result = method(*values.decode(arguments))
            except Error as error:
                error.frames = error.frames or self.frames()
                raise
            if form[0] == "?":
                process.channel.answer(result if isinstance(result, bytes) else _answer(result, ()))
        status = process.child.wait()
        return status if status >= 0 else 128 - status

    def frames(self) -> tuple[Frame, ...]:
        """Of the message in hand."""
        return self.process.program.symbols.frames(self._places)

    def on_refused(self, message: str) -> None:
        """A call has failed, and the program goes on."""
        raise NotImplementedError

    def on_crash(self, number: int, address: int) -> None:
        raise crash(self.frames(), number, address)

    def on_soc_name(self) -> bytes:
        return platforms.current.name.encode()

    def on_platform(self, query: str, *arguments: int) -> Any:
        return getattr(PlatformAscendC(), query)(*arguments)

    def on_memory_size(self, kind: Any) -> int:
        return _WHOLE_CHIP_BYTES.get(kind) or (kind in list(CoreMemType) and PlatformAscendC().get_core_mem_size(kind))

    def on_platform_resource(self, key: str) -> bytes:
        chip = platforms.current
        facts = {
            "SoC_version": chip.name,
            "Short_SoC_version": "Ascend910B" if chip.name.startswith("Ascend910B") else "Ascend910_93",
            "NpuArch": PlatformAscendC().get_cur_npu_arch().value,
            "ai_core_cnt": chip.aic_cores,
            "cube_core_cnt": chip.aic_cores,
            "vector_core_cnt": chip.aiv_cores,
            "ub_size": chip.ub_size,
        }
        return str(facts.get(key, "")).encode()

    def on_query(self, name: str, *arguments: Any) -> Any:
        """A function that pyasc has only in its form for (max, min) is worked out from that."""
        pair = re.sub(r"((Max|Min)Tmp|TmpBufferFactor)Size", "MaxMinTmpSize", name)
        try:
            if name in _names():
                return _answer(_named(name)(*arguments), arguments)
            if pair not in _names():
                raise values.lacking(name)
            both = _named(pair)
            if name.endswith("FactorSize"):
                small, large = (both([count], *arguments)[0] for count in (_LARGE, 2 * _LARGE))
                return -((small - large) // (_LARGE * arguments[0])), 2 * small - large
            return both(*arguments)["MinTmp" in name]
        except ValueError as error:
            return self.on_refused(f"{name}: {error}")

    def on_new_tiler(self, kind: str) -> int:
        self._tilers.append(getattr(tiling, kind)())
        return len(self._tilers) - 1

    def on_tiler(self, number: int, method: str, *arguments: Any) -> bytes:
        return _answer(getattr(self._tilers[number], method)(*arguments), arguments)
