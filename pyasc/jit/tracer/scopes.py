"""Calls in progress, and the functions that kernel code defines."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable
from types import CellType, FunctionType, MethodType
from typing import Any

from ...errors import CompileError
from ...language.builder import current, is_library
from ...language.spelling import suggestion
from ..watch import MISSING
from . import source
from .flow import Exit
from .heap import Variables
from .host_reads import HostReads


class Function:
    """Code to inline: a Python function, or one that kernel code defines inside `parent`."""

    def __init__(
        self,
        node: source.Definition,
        host: FunctionType,
        owner: str,
        defaults: Iterable[Any],
        keyword_defaults: dict[str, Any],
        parent: Scope | None = None,
    ) -> None:
        self.node, self.host, self.owner, self.parent = node, host, owner, parent
        self.defaults, self.keyword_defaults = tuple(defaults), keyword_defaults
        self.__name__ = getattr(node, "name", "<lambda>")

    @classmethod
    def of(cls, function: FunctionType) -> Function:
        node, owner = source.definition(function)
        return cls(node, function, owner, function.__defaults__ or (), function.__kwdefaults__ or {})

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return current().call(self, *args, **kwargs)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The parameters' values in a call, by Python's rules."""
        spec, kwargs = self.node.args, dict(kwargs)
        names = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
        values = dict(zip(names, args, strict=False))
        if spec.vararg:
            values[spec.vararg.arg] = args[len(names) :]
        elif len(args) > len(names):
            raise CompileError(f"{self.__name__}() takes {len(names)} positional arguments, but got {len(args)}")
        defaults = {**dict(zip(reversed(names), reversed(self.defaults), strict=False)), **self.keyword_defaults}
        for place, name in enumerate([*names, *(parameter.arg for parameter in spec.kwonlyargs)]):
            if name in kwargs and place >= len(spec.posonlyargs):
                if name in values:
                    raise CompileError(f"{self.__name__}() got two values for '{name}'")
                values[name] = kwargs.pop(name)
            elif name not in values:
                if name not in defaults:
                    raise CompileError(f"{self.__name__}() is missing its argument '{name}'")
                values[name] = defaults[name]
        if spec.kwarg:
            values[spec.kwarg.arg] = kwargs
        elif kwargs:
            raise CompileError(f"{self.__name__}() has no parameter '{next(iter(kwargs))}'")
        return values


class Scope(Variables):
    """One call of a function, or a comprehension or class body within it."""

    def __init__(self, function: Function, parent: Scope | None, node: ast.AST) -> None:
        super().__init__()
        self.function, self.parent = function, parent
        self.file = function.host.__code__.co_filename
        self.is_library = is_library(self.file)
        self.line: int = getattr(node, "lineno", 0)
        self.names, self.shared = source.local_names(node)
        self.captured = False
        self.exit: Exit | None = None
        self.loops: list[tuple[Exit, Exit]] = []  # where `break` and `continue` go

    def holder_of(self, name: str) -> Scope | None:
        scope: Scope | None = self
        while scope and name not in scope.values and name not in scope.names:
            scope = scope.parent
        return scope

    def host_value(self, name: str, reads: HostReads) -> Any:
        """A closure variable, a global or a builtin."""
        host = self.function.host
        if name in host.__code__.co_freevars:
            cell: CellType = (host.__closure__ or ())[host.__code__.co_freevars.index(name)]
            try:
                value = cell.cell_contents
            except ValueError:
                raise CompileError(f"the closure variable '{name}' has no value yet") from None
            return value if self.is_library or name == "__class__" else reads.field(cell, "cell_contents", value)
        is_ours = self.is_library or source.is_ours(host.__globals__.get("__name__"))
        value = host.__globals__.get(name, MISSING) if is_ours else reads.entry(host.__globals__, name)
        if value is MISSING:
            value = getattr(builtins, name, MISSING)
            if getattr(value, "__module__", None) not in ("builtins", "io", "_io"):  # a program has put it there
                reads.entry(vars(builtins), name)
        if value is MISSING:
            raise CompileError(f"the name '{name}' is not defined" + suggestion(name, self._visible))
        return value

    def _visible(self) -> list[str]:
        outer = self.parent._visible() if self.parent else [*self.function.host.__globals__, *dir(builtins)]
        return [*self.values, *outer]
