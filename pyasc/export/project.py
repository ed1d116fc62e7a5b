"""A folder for the device: the sources of some launches' kernels, and a program that replays those launches."""

from __future__ import annotations

import math
import string
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..ir import ops
from ..ir.dtypes import bfloat16, float16, float32
from ..ir.signature import ArrayType, Constant
from ..jit.variant import Variant
from ..language.memory.lists import TensorList
from . import names
from .code import ADDRESS
from .expressions import literal
from .functions import wrapped
from .parameters import Field
from .source import Source

_SKELETON = Path(__file__).with_name("skeleton")
_TYPES = {float16: "HALF", bfloat16: "BFLOAT16", float32: "FLOAT"}
FIXED_FILES = ("main.asc", "replay.h", "CMakeLists.txt", "README.md")


def _regions(memories: list[Any]) -> list[list[Any]]:
    """Arrays that overlap must overlap on the device too."""
    regions: list[list[Any]] = []
    for memory in sorted(memories, key=lambda memory: memory.address):
        if not regions or memory.address >= max(other.address + other.nbytes for other in regions[-1]):
            regions.append([])
        regions[-1].append(memory)
    return regions


def _contents(region: list[Any]) -> bytes:
    start = region[0].address
    data = np.empty(max(memory.address + memory.nbytes for memory in region) - start, np.uint8)
    for memory in region:
        data[memory.address - start :][: memory.nbytes] = memory.as_bytes()
    return data.tobytes()


def _number(value: Any, field: Field) -> str:
    value = ops.convert(value, field.dtype).attr
    if field.dtype.kind != "f" or abs(value) <= np.finfo(np.float32).max.item():
        return literal(value, field.dtype)
    return "-" * (value < 0) + f"std::numeric_limits<float>::{'quiet_NaN' if math.isnan(value) else 'infinity'}()"


class _Replay:
    """The statements of one launch. An argument is a binder's, with its `value` and its `content`."""

    def __init__(self, source: Source) -> None:
        self.source, self.lines, self.places = source, list[str](), dict[int, str]()

    def value(self, field: Field, holder: Mapping[str, Any]) -> str:
        for key in field.path:
            argument = holder[key]
            holder = argument.content
        if isinstance(field.kind, Constant):
            return "nullptr" if field.dtype is ADDRESS else _number(field.kind.value, field)
        if isinstance(field.kind, ArrayType):
            return self.places[id(argument.content)]
        if isinstance(argument.value, TensorList):
            places = [f"uint64_t({self.places[id(item.content)]})" for item in holder["arrays"].content.values()]
            return f"launch.List({{{', '.join([*map(str, argument.value.header()), *places])}}})"
        if not field.is_struct:
            return _number(argument.content, field)
        kind, parts = self.source.type_of(field), {part.name: self.value(part, holder) for part in field.parts}
        if field.dtype.name in self.source.parameters.structs:
            return f"{kind}{{{', '.join(parts.values())}}}"
        name = f"tiling{len(self.lines)}"
        self.lines += [f"{kind} {name}{{}};", *[f"{name}.{key} = {value};" for key, value in parts.items()]]
        return name


class Project:
    def __init__(self) -> None:
        self.launches: list[str] = []
        self.sources: dict[str, Source] = {}  # by their text under the kernel's own name
        self._known: dict[Variant, Source] = {}
        self._data: dict[bytes, str] = {}  # each file's name

    def _source(self, variant: Variant) -> Source:
        if variant not in self._known:
            source = Source(variant)
            if source.text not in self.sources:
                taken = {other.name.rstrip("_").lower() for other in self.sources.values()}  # as file systems compare
                suffix = names.unique(stem := source.name.rstrip("_").lower(), taken).removeprefix(stem)
                self.sources[source.text] = Source(variant, source.name.rstrip("_") + suffix) if suffix else source
            self._known[variant] = self.sources[source.text]
        return self._known[variant]

    def _file(self, contents: bytes, name: str) -> str:
        """Its name and size, as arguments."""
        path = self._data.setdefault(contents, f"data/{len(self.launches) + 1}_{name}.bin")
        return f'"{path}", {len(contents)}'

    def record(self, variant: Variant, blocks: int, binding: Any, run: Callable[[], None]) -> None:
        """Runs a launch, and keeps what replays it."""
        replay, arrays = _Replay(self._source(variant)), [(path, memory) for _, path, memory in binding.arrays()]
        regions = _regions([memory for _, memory in arrays])
        before = [_contents(region) for region in regions]
        run()
        for number, (region, contents) in enumerate(zip(regions, before, strict=True)):
            replay.lines.append(f"uint8_t* memory{number} = launch.Load({self._file(contents, f'input{number}')});")
            for memory in region:
                offset = memory.address - region[0].address
                replay.places[id(memory)] = f"memory{number}" + f" + {offset}" * bool(offset)
        values = [replay.value(field, binding.arguments) for field in replay.source.parameters.fields]
        replay.lines += [
            f"::{replay.source.launcher}({', '.join([str(blocks), 'stream', *values])});",
            "launch.Wait();",
        ]
        for number, (path, memory) in enumerate(arrays):
            if memory.nbytes and "workspace" not in path.lower():
                file = self._file(memory.as_bytes().tobytes(), f"output{number}")
                kind = f"Type::{_TYPES.get(memory.dtype, 'BYTES')}"
                replay.lines.append(
                    f"launch.Compare({names.quoted(path)}, {replay.places[id(memory)]}, {file}, {kind});"
                )
        number = len(self.launches) + 1
        title = names.quoted(f"launch {number}, {replay.source.name}[{blocks}]")
        lines = [f"Launch launch({title}, stream);", *replay.lines, "return launch.Finish();"]
        body = "\n".join(wrapped(f"    {line}") for line in lines)
        self.launches.append(f"inline bool Launch{number}(aclrtStream stream)\n{{\n{body}\n}}")

    def files(self) -> dict[str, bytes]:
        sources = {f"{source.name}.asc": source for source in self.sources.values()}
        fields = {
            "includes": "\n".join(f'#include "{file}"' for file in sources),
            "launches": "\n\n".join(self.launches),
            "calls": "\n".join(f"    failures += !replay::Launch{n + 1}(stream);" for n in range(len(self.launches))),
            "sources": "\n".join(f"| `{file}` | a kernel, and `{it.launcher}` |" for file, it in sources.items()),
        }
        texts = {file: source.text for file, source in sources.items()}
        for path in _SKELETON.iterdir():
            text = path.read_text(encoding="utf-8")
            texts[path.name.removesuffix(".in")] = (
                string.Template(text).substitute(fields) if path.suffix == ".in" else text
            )
        return {file: text.encode() for file, text in texts.items()} | {file: data for data, file in self._data.items()}
