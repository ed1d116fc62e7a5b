"""Finds the syntax tree of a Python function, in a file or a notebook cell."""

from __future__ import annotations

import ast
import dataclasses
import functools
import linecache
import os
import sys
import time
import weakref
from collections import Counter
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any

from ...errors import CompileError
from . import bytecode, cells, purity

Definition = ast.FunctionDef | ast.Lambda
_NATIVE_PACKAGES = sys.stdlib_module_names | {"numpy", "ml_dtypes", "numba", "torch", "typing_extensions"}
_TRACED_PARTS = ("pyasc.ops", "pyasc.templates")
_texts: dict[int, _Text] = {}  # by id: equal code objects may come from different files
_STARTED = time.time()


def is_native(module: str | None, file: str | None = None) -> bool:
    """Whether a module's code is simply run while tracing: that of pyasc itself, NumPy, numba, torch and Python."""
    package = (module or "").partition(".")[0]
    if package == "pyasc":
        return not (module or "").startswith(_TRACED_PARTS)
    if package not in _NATIVE_PACKAGES:
        return False
    # A user's file may be named like a standard module.
    file = file or getattr(sys.modules.get(package), "__file__", None)
    return not file or package not in sys.stdlib_module_names or file.startswith((sys.base_prefix, "<frozen"))


def is_ours(module: str | None) -> bool:
    """A launch takes our globals and classes as unchanged. Templates and operators are traced like users' code, but
    checking them too would double the cost of launching one."""
    return (module or "").startswith("pyasc.")


def is_traced(function: Any) -> bool:
    if not isinstance(function, FunctionType):
        return False
    code = function.__code__
    is_generated = code.co_filename.startswith("<string") and code.co_name.startswith("__")  # by dataclasses
    return not is_generated and not is_native(function.__globals__.get("__name__"), code.co_filename)


@dataclasses.dataclass
class _Text:
    text: str
    line: int | None  # of the function in it; None if it is there no more
    is_checked: bool


def _may_have_changed(function: FunctionType) -> bool:
    """Whether a difference between the file and the function's code would mean an edit. Import hooks rewrite code."""
    code, namespace = function.__code__, function.__globals__
    entry: Any = linecache.cache.get(code.co_filename, ())
    is_from_disk = len(entry) == 4 and entry[1] is not None and os.path.isfile(code.co_filename)
    if not is_from_disk or is_ours(namespace.get("__name__")) or "@pytest_ar" in purity.mentions(code).names:
        return False
    return type(namespace.get("__loader__")) is SourceFileLoader or entry[1] > _STARTED


def remember(function: Any) -> str:
    """The text of a function's file as it was when first asked, so that later edits cannot confuse the tracer."""
    code = getattr(function, "__code__", None)
    if code is None:
        return ""
    if id(code) not in _texts:
        linecache.checkcache(code.co_filename)
        text, is_checked = "".join(linecache.getlines(code.co_filename, function.__globals__)), False
        if text:
            is_checked = not _may_have_changed(function)
        elif not (text := cells.text_of(function)):
            return ""
        _texts[id(code)] = _Text(sys.intern(text), code.co_firstlineno, is_checked)
        weakref.finalize(code, _texts.pop, id(code), None)
    return _texts[id(code)].text


def _first_line(function: FunctionType) -> int | None:
    """Where the function now starts in its remembered text. An edit above it may have moved it."""
    code = function.__code__
    known = _texts.get(id(code))
    if known and not known.is_checked:
        lines = bytecode.first_lines(known.text, code, code.co_filename.startswith("<magic-timeit"))
        known.line, known.is_checked = min(lines, key=lambda line: abs(line - code.co_firstlineno), default=None), True
    return known.line if known else code.co_firstlineno


def is_in_place(function: FunctionType) -> bool:
    """Whether the remembered text has this function where its code says."""
    return bool(remember(function)) and _first_line(function) == function.__code__.co_firstlineno


@functools.lru_cache(maxsize=64)
def _definitions(text: str) -> dict[tuple[str, int | None], list[tuple[Definition, str]]]:
    """Each function by its name and first line, with the name of the class around it."""
    found: dict[tuple[str, int | None], list[tuple[Definition, str]]] = {}
    has_lambdas = "lambda" in text

    def visit(parent: ast.AST, owner: str) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.FunctionDef):
                first = min([node.lineno, *[decorator.lineno for decorator in node.decorator_list]])
                found.setdefault((node.name, first), []).append((node, owner))
            elif isinstance(node, ast.Lambda):
                found.setdefault(("<lambda>", node.lineno), []).append((node, owner))
            if has_lambdas or not isinstance(node, ast.expr):
                visit(node, node.name if isinstance(node, ast.ClassDef) else owner)

    flags = ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        visit(compile(text, "<kernel source>", "exec", flags), "")
    except SyntaxError:
        return {}
    return found


def definition(function: FunctionType) -> tuple[Definition, str]:
    """A function's syntax tree, and the name of the class that it was written in."""
    code = function.__code__
    text, line = remember(function), _first_line(function)
    candidates = _definitions(text).get((code.co_name, line), [])
    if len(candidates) > 1:
        candidates = [entry for entry in candidates if _compiles_to(entry[0], code)][:1]
    if not candidates:
        if line is None:
            _texts.pop(id(code), None)  # the edit may be undone
            raise CompileError(
                f"{function.__qualname__} was edited in {code.co_filename} after it was imported, and kernels are "
                "compiled from source: reload the module, or restart Python"
            )
        raise CompileError(
            f"the source of {function.__qualname__} cannot be found in {code.co_filename}: kernel code "
            "must be a plain function in a file or a notebook cell, unchanged since it was imported"
        )
    return candidates[0]


def _compiles_to(node: Definition, code: CodeType) -> bool:
    """Tells apart the lambdas on one line."""
    outer = ast.parse(f"lambda {', '.join(code.co_freevars)}: ({ast.unparse(node)})", mode="eval")
    rebuilt = compile(outer, "", "eval")
    for _ in range(2):
        rebuilt = next(constant for constant in rebuilt.co_consts if isinstance(constant, CodeType))

    def essence(candidate: CodeType) -> tuple[Any, ...]:
        constants = [essence(item) if isinstance(item, CodeType) else repr(item) for item in candidate.co_consts]
        return candidate.co_names, candidate.co_varnames, candidate.co_freevars, constants

    if essence(rebuilt) != essence(code):
        return False
    if hasattr(code, "co_positions"):
        spans = {(line, column, end) for line, _, column, end in code.co_positions() if column is not None and end}
        if spans:
            body = node.body
            assert isinstance(body, ast.expr)
            return any(
                line == body.lineno and body.col_offset <= column < end <= (body.end_col_offset or end)
                for line, column, end in spans
            )
    return rebuilt.co_code == code.co_code


@functools.lru_cache(maxsize=4096)
def reads(node: ast.AST) -> Counter[str]:
    """How often each name is read within a node."""
    names = [
        inner.target if isinstance(inner, ast.AugAssign) else inner
        for inner in ast.walk(node)
        if isinstance(inner, ast.AugAssign) or not isinstance(getattr(inner, "ctx", None), ast.Store)
    ]
    return Counter(name.id for name in names if isinstance(name, ast.Name))


@functools.lru_cache(maxsize=4096)
def local_names(node: ast.AST) -> tuple[frozenset[str], frozenset[str]]:
    """The names that a function's own statements bind, and those that it declares nonlocal."""
    bound: set[str] = set()
    shared: set[str] = set()
    pending = list(ast.iter_child_nodes(node))
    while pending:
        inner = pending.pop()
        if isinstance(inner, ast.FunctionDef | ast.ClassDef):
            bound.add(inner.name)
        elif isinstance(inner, ast.Name):
            bound.update([] if isinstance(inner.ctx, ast.Load) else [inner.id])
        elif isinstance(inner, ast.Nonlocal):
            shared.update(inner.names)
        elif not isinstance(inner, ast.Lambda | ast.comprehension):
            pending.extend(ast.iter_child_nodes(inner))
    return frozenset(bound - shared), frozenset(shared)
