"""Serves `import asc` and `import torch_npu`, and notices `import torch`. Nothing else is loaded until then."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_LANGUAGE = ("_language",)
# Each module, and those of ours whose `__all__` it offers.
_MODULES: dict[str, tuple[str, ...]] = {
    "asc": ("_kernel", *_LANGUAGE),
    "asc.language": _LANGUAGE,
    **{f"{parent}.{part}": _LANGUAGE for parent in ("asc", "asc.language") for part in ("basic", "core", "fwk")},
    "asc.adv": ("_advanced",),
    "asc.language.adv": ("_advanced",),
    "asc.language.core.dtype": ("_dtypes",),
    "asc.language.core.struct": ("_structs",),
    "asc.language.fwk.tpipe": _LANGUAGE,
    "asc.codegen": (),
    "asc.codegen.errors": ("_errors",),
    "asc.runtime": (),
    "asc.runtime.config": ("_config",),
    "asc.lib": (),
    "asc.lib.host": ("_host",),
    "asc.lib.runtime": ("_runtime",),
    "torch_npu": ("_torch",),
    "torch_npu.npu": ("_npu",),
}


class Served(ModuleType):
    """A module whose names and submodules load when they are first used."""

    def _sources(self) -> list[ModuleType]:
        return [importlib.import_module(f"{__package__}.{source}") for source in _MODULES[self.__name__]]

    def __reduce__(self) -> tuple[Any, ...]:
        return _installed, (self.__name__,)

    def __dir__(self) -> list[str]:
        children = [name.rpartition(".")[2] for name in _MODULES if name.rpartition(".")[0] == self.__name__]
        return sorted({*children, *(name for source in self._sources() for name in source.__all__)})

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return dir(self)
        if f"{self.__name__}.{name}" in _MODULES:
            return importlib.import_module(f"{self.__name__}.{name}")
        for source in () if name.startswith("__") else self._sources():
            with contextlib.suppress(AttributeError):
                if "__getattr__" in vars(source):
                    return vars(self).setdefault(name, source.__getattr__(name))
                if name in source.__all__:
                    return vars(self).setdefault(name, getattr(source, name))
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}", name=name, obj=self)


def _installed(name: str) -> ModuleType:
    install()
    return importlib.import_module(name)


def _map_npu() -> None:
    importlib.import_module(f"{__package__}._torch")


class _TorchLoader:
    """Stands in for torch's loader until torch has been imported."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _map_npu()


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        if name in _MODULES:
            return ModuleSpec(name, self, origin="pyasc.compat", is_package=True)  # type: ignore[arg-type]
        if name == "torch":
            for finder in sys.meta_path:
                if finder is not self and (spec := finder.find_spec(name, path, target)):
                    spec.loader = spec.loader and _TorchLoader(spec.loader)  # type: ignore[assignment]
                    return spec
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return Served(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == "torch_npu":
            module._autoload = lambda: None  # type: ignore[attr-defined]  # torch calls it if Huawei's is installed
            importlib.import_module("torch")


_FINDER = _Finder()


def install() -> None:
    """From now on in this process, `import asc` is served by pyasc, even where Huawei's package is installed, and
    torch's "npu" device is the CPU. It imports neither. Calling it again does no harm."""
    if _FINDER in sys.meta_path:
        sys.meta_path.remove(_FINDER)
    sys.meta_path.insert(0, _FINDER)
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in _MODULES and not isinstance(module, Served):
            del sys.modules[name]
    if sys.modules.get("torch"):
        _map_npu()
