"""What is known of the code that runs as plain Python while tracing."""

from __future__ import annotations

import dis
import functools
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from ..watch import is_buffer

_PURE_PACKAGES = {
    *("abc", "array", "bisect", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses", "enum"),
    *("fractions", "functools", "heapq", "itertools", "json", "math", "ml_dtypes", "numbers", "numpy", "operator"),
    *("re", "statistics", "string", "struct", "textwrap", "types", "typing"),
}
_IMPURE_NAMES = {
    *("fromfile", "genfromtxt", "get_printoptions", "geterr", "input", "load", "loadtxt", "memmap", "open"),
    *("__import__", "attrgetter", "dir", "eval", "exec", "getattr", "globals", "hasattr", "locals", "methodcaller"),
}
_PURE_IN_TORCH = ("Size", "Tensor", "TensorBase", "_TensorBase", "finfo", "iinfo")
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


def home_of(function: Any) -> str:
    """The name of the module whose code a call runs."""
    if isinstance(function, FunctionType):
        return str(function.__globals__.get("__name__"))
    owner = getattr(function, "__self__", None)
    if owner is not None and not isinstance(owner, ModuleType):
        return (owner if isinstance(owner, type) else type(owner)).__module__
    return getattr(function, "__module__", None) or getattr(function, "__objclass__", type(function)).__module__


def is_pure(function: Any) -> bool:
    """Whether a function or class of Python, NumPy or torch is known to read nothing but its arguments."""
    module, name = home_of(function), getattr(function, "__qualname__", "")
    package = module.partition(".")[0].lstrip("_")
    if package == "torch":
        return name.partition(".")[0] in _PURE_IN_TORCH or is_buffer(getattr(function, "__self__", None))
    if getattr(function, "__name__", "").endswith("(vectorized)"):  # `np.frompyfunc` hides the function that it calls
        return False
    return package in _PURE_PACKAGES and name not in _IMPURE_NAMES and not module.startswith("numpy.random")


def is_written_in_python(cls: type) -> bool:
    """Whether a class adds no state to its instances but their attributes."""
    is_extension = isinstance(vars(cls).get("__new__"), BuiltinFunctionType)
    return cls.__flags__ & (_IMMUTABLE_TYPE | _HEAP_TYPE) == _HEAP_TYPE and not is_extension


class Mentions(NamedTuple):
    globals: frozenset[str]
    names: frozenset[str]  # those of attributes too
    imports: bool


@functools.lru_cache(maxsize=1024)
def mentions(code: CodeType) -> Mentions:
    """What a function and those inside it may look up."""
    inner = [mentions(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    steps = list(dis.get_instructions(code))
    loaded = frozenset(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    return Mentions(
        loaded.union(*[part.globals for part in inner]),
        frozenset(code.co_names).union(*[part.names for part in inner]),
        any(step.opname == "IMPORT_NAME" for step in steps) or any(part.imports for part in inner),
    )
