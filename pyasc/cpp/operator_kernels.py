"""Builds an operator's kernel as CANN does: for each combination of dtypes, and each template key."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..cpp_api.spelling import as_cpp
from ..ir import dtypes
from ..ir.signature import Options
from ..operators.prototype import snake_case
from . import template_keys
from .build import build
from .definitions import DTYPES, Definition
from .folders import Folder
from .kernel import CppKernel
from .operator_host import HostRun, Tensor
from .recipes import Recipe

_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")


class Kernels:
    """`declared` is the run of the host code that made its declarations."""

    def __init__(
        self, folder: Folder, declared: HostRun, definition: Definition, include_dirs: Sequence[str], options: Options
    ) -> None:
        self._folder, self._declared, self._definition = folder, declared, definition
        self._include_dirs, self._options = include_dirs, options
        self._built: dict[tuple[object, ...], CppKernel] = {}

    def _macros(self, tensors: Sequence[Tensor]) -> dict[str, object]:
        macros: dict[str, object] = {}
        for port, tensor in zip(self._definition.ports, tensors, strict=True):
            values = {"DTYPE": DTYPES[tensor.dtype], "ORIG_DTYPE": tensor.dtype, "FORMAT": tensor.format}
            macros |= {f"{prefix}_{port.declared_name.upper()}": value for prefix, value in values.items()}
        return macros

    def _prelude(self) -> str:
        """What the host defines by macros, as the plain structs that a kernel expects."""
        own = self._folder.kernel_names()
        lines = ['#include "generated/operator_kernel.h"', *(f"#undef {name}" for name in sorted(own))]
        for name, fields in self._declared.structs.items():
            members = [
                f"{as_cpp(dtypes.find(kind) or kind)} {field}{f'[{length}]' * (length is not None)};"
                for field, (kind, length) in fields.items()
            ]
            lines += [f"struct {name} {{ {' '.join(members)} }};"] * (name not in own)
        return "\n".join(lines)

    def _tiling_struct(self, key: int, key_file: str, chosen: dict[str, int]) -> str | None:
        classes, name = self._declared.tiling_classes, self._definition.name
        selected = template_keys.struct_of(self._declared.template_choices.get(key_file, ()), chosen)
        return selected or classes.get(f"{name}_{key}") or classes.get(name)

    def of(self, tensors: Sequence[Tensor], key: int, key_file: str | None) -> CppKernel:
        """`tensors` has one for each port, and `key_file` is that whose declaration made the key."""
        declared, info, name = self._declared, self._definition.info, snake_case(self._definition.name)
        file = self._folder.kernel_file(info.get("opFile.value", ""), name)
        text, macros = _COMMENT.sub(" ", file.read_text(encoding="latin-1")), self._macros(tensors)
        key_file = key_file or next(iter(declared.template_parameters), "")
        is_template = re.search(r"\btemplate\s*<[^;{}]*__global__", text)
        parameters = declared.template_parameters.get(key_file, []) if is_template else []
        values = list(zip(parameters, template_keys.unpack(parameters, key))) if parameters else []
        arguments = tuple(as_cpp(DTYPES.get(n, dtypes.int4) if part.kind == "type" else n) for part, n in values)
        if struct := self._tiling_struct(key, key_file, {part.name: value for part, value in values}):
            macros["__pyasc_default_tiling__"] = struct
        if (identity := (*macros.items(), *arguments)) not in self._built:
            names = info.get("opInterface.value"), name, file.stem
            entry = next((it for it in names if it and re.search(rf"\bvoid\s+{re.escape(it)}\s*\(", text)), "")
            folders = [*self._include_dirs, *self._folder.kernel_include_dirs()]
            recipe = Recipe.of([file], macros, folders, prelude=self._prelude(), entry=entry, template_args=arguments)
            self._built[identity] = CppKernel(build(recipe), self._options)
        return self._built[identity]
