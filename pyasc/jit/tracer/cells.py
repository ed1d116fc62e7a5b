"""Finds the text of code that was compiled from a string: by `%%time`, `%%timeit` or `%%prun`, or by `python -c`."""

from __future__ import annotations

import ast
import contextlib
import inspect
import linecache
import sys
from collections.abc import Iterator
from types import FunctionType

from . import bytecode

_MAGICS = ("<timed ", "<magic-timeit")


def _magic_bodies(cell: str) -> Iterator[str]:
    """IPython keeps such a cell as `get_ipython().run_cell_magic(name, line, body)`."""
    if cell.startswith("%%"):
        yield cell.partition("\n")[2]
    elif "get_ipython().run_" in cell:
        with contextlib.suppress(SyntaxError):
            for node in ast.walk(ast.parse(cell)):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    yield node.value
                    yield from _magic_bodies(node.value)


def _candidates(function: FunctionType) -> Iterator[str]:
    frame = inspect.currentframe() if function.__code__.co_filename.startswith(_MAGICS) else None
    while frame := frame and frame.f_back:  # the magic may still be running
        yield from [value for value in list(frame.f_locals.values()) if isinstance(value, str)]
    yield from sys.orig_argv
    shell = function.__globals__["get_ipython"]() if "get_ipython" in function.__globals__ else None
    for entry in reversed(list(linecache.cache.values())):
        if len(entry) == 4 and entry[1] is None:  # not from a file
            for body in _magic_bodies("".join(entry[2])):
                yield shell.transform_cell(body) if shell else body


def text_of(function: FunctionType) -> str:
    """Empty if no text at hand compiles to this very function."""
    code = function.__code__
    if not code.co_filename.startswith((*_MAGICS, "<string>")):
        return ""
    as_function = code.co_filename.startswith("<magic-timeit")
    texts = (text for text in _candidates(function) if code.co_name.strip("<>") in text)
    return next((text for text in texts if bytecode.first_lines(text, code, as_function)), "")
