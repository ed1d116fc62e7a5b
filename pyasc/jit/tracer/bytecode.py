"""Tells whether a text is the source of a running function, by compiling it."""

from __future__ import annotations
import __future__

import ast
import functools
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any


def essence(code: CodeType) -> tuple[Any, ...]:
    """What a function does, wherever in its file it stands."""
    constants = [
        essence(item) if isinstance(item, CodeType) else item if isinstance(item, frozenset) else repr(item)
        for item in code.co_consts
    ]
    return code.co_name, code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants


def _walk(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk(constant)


@functools.lru_cache(maxsize=64)
def _compiled(text: str, future: int, as_function: bool) -> list[CodeType]:
    flags = future | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings():  # they were shown when it was imported
            warnings.simplefilter("ignore")
            tree = compile(text, "", "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
            if as_function:
                outer: Any = ast.parse("def inner(): pass")
                outer.body[0].body, tree = tree.body, outer
            return list(_walk(compile(tree, "", "exec", flags, dont_inherit=True)))
    except (SyntaxError, ValueError):
        return []


def first_lines(text: str, code: CodeType, as_function: bool = False) -> list[int]:
    """Where the text defines this code. `as_function` compiles it as the body of one."""
    candidates = _compiled(text, code.co_flags & __future__.annotations.compiler_flag, as_function)
    return [
        other.co_firstlineno
        for other in candidates
        if other.co_name == code.co_name and essence(other) == essence(code)
    ]
