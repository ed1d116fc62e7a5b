"""Kernels travel by value, with their source, because the receiver must trace them.

So do the helpers and classes of the kernel's own module and of `__main__`. Those of other modules are imported.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import linecache
import marshal
import pickle
import sys
import uuid
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from ..jit import cache
from ..jit.tracer import source

_PROCESS = uuid.uuid4().hex
_PYTHON = "{}.{}".format(*sys.version_info)


class _Parcel(NamedTuple):
    """`shared` is like `whole`, but names classes where `whole` copies them. A receiver that has those very classes
    uses it: an enum in the kernel must be the one that its arguments have."""

    whole: bytes
    shared: bytes
    class_files: dict[str, str | None]
    sender: str
    python: str
    texts: dict[str, str]


def _find(module: str, name: str) -> Any:
    return functools.reduce(lambda holder, part: getattr(holder, part, None), name.split("."), sys.modules.get(module))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, value: Any, modules_to_name: tuple[str, ...] = ()) -> None:
        output = io.BytesIO()
        super().__init__(output)
        self._modules_to_name = modules_to_name
        self.named_modules: set[str] = set()
        self.functions: list[FunctionType] = []
        self.dump(value)
        self.dump(list(self.functions))
        self.data = output.getvalue()

    def persistent_id(self, value: Any) -> tuple[str, str] | None:
        is_ours = isinstance(value, type) and value.__module__ in self._modules_to_name
        if is_ours and _find(value.__module__, value.__qualname__) is value:
            self.named_modules.add(value.__module__)
            return value.__module__, value.__qualname__
        return None

    def reducer_override(self, value: Any) -> Any:
        if hasattr(type(value), "_reduce_in_parcel"):
            return value._reduce_in_parcel()
        if isinstance(value, FunctionType) and _find("pyasc", value.__name__) is value:
            return getattr, (sys.modules["pyasc"], value.__name__)  # some instructions cannot travel by value
        if isinstance(value, CodeType):  # cloudpickle would drop its file name
            return marshal.loads, (marshal.dumps(value),)
        reduction = super().reducer_override(value)
        if reduction is not NotImplemented and source.is_traced(value):
            self.functions.append(value)
        return reduction


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: tuple[str, str]) -> type:
        found = _find(*name)
        if not isinstance(found, type):
            raise pickle.UnpicklingError(f"there is no class {'.'.join(name)}")
        return found


@contextlib.contextmanager
def _by_value(module: ModuleType | None) -> Iterator[None]:
    if module is None or module.__name__ in ("__main__", *cloudpickle.list_registry_pickle_by_value()):
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def reduce_by_value(value: Any, home: str) -> tuple[Any, ...]:
    """For a kernel or what holds kernels, which has a `_reduce_in_parcel` method. `home` is its module."""
    module = sys.modules.get(home)
    is_users = getattr(module, "__name__", None) == home and home.partition(".")[0] != "pyasc"
    with cache.lock, _by_value(module if is_users else None):
        whole, shared = _Pickler(value), _Pickler(value, (home, "__main__"))
    files = {name: getattr(sys.modules[name], "__file__", None) for name in shared.named_modules}
    texts = {function.__code__.co_filename: source.remember(function) for function in whole.functions}
    for function in whole.functions:
        if source.remember(function) and not source.is_in_place(function):
            texts[function.__code__.co_filename] = "\n"  # edited since its import, and the receiver could not tell
    return _unpack, (_Parcel(whole.data, shared.data if files else b"", files, _PROCESS, _PYTHON, texts),)


def _has_module(name: str, file: str | None) -> bool:
    try:
        return file is not None and importlib.import_module(name).__file__ == file
    except (ImportError, AttributeError):
        return False


@contextlib.contextmanager
def _sources(texts: dict[str, str]) -> Iterator[None]:
    """The sender's texts stand in for the files. Afterwards they stay only where the receiver has no such file."""
    existing = [file for file in texts if linecache.getlines(file)]
    previous = {file: linecache.cache[file] for file in existing}
    for file, text in texts.items():
        linecache.cache[file] = (len(text), None, io.StringIO(text).readlines(), file)
    try:
        yield
    finally:
        linecache.cache.update(previous)


def _load(data: bytes) -> Any:
    unpickler = _Unpickler(io.BytesIO(data))
    value = unpickler.load()
    for function in unpickler.load():
        source.remember(function)
    return value


def _unpack(parcel: _Parcel) -> Any:
    if parcel.python != _PYTHON:
        raise pickle.UnpicklingError(f"this kernel was pickled by Python {parcel.python}, and only that can load it")
    has_classes = parcel.sender == _PROCESS or all(_has_module(*entry) for entry in parcel.class_files.items())
    with cache.lock, _sources(parcel.texts):
        if parcel.shared and has_classes:
            with contextlib.suppress(pickle.UnpicklingError):
                return _load(parcel.shared)
        return _load(parcel.whole)
