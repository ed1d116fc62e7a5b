"""Host functions whose results are remembered. Once the launcher is loaded, native code answers repeated calls."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]
Shortcut = Callable[[Function, list[Any]], Function]  # takes the function and the table of `runtime/native/recall.py`

_TABLE_LENGTH = 256
_memos: list[Memo] = []
_shortcut: Shortcut | None = None


class Memo(functools.partial):  # type: ignore[type-arg]
    """Stands for a function, to which 8 and 8.0 are different arguments. It is a partial because that is the one
    callable whose target can change and that runs no Python."""

    _function: Function
    _cached: Any
    _table: list[Any]

    def __new__(cls, function: Function) -> Memo:
        cached = functools.lru_cache(maxsize=4096, typed=True)(function)
        memo = super().__new__(cls, cached)
        memo._function, memo._cached, memo._table = function, cached, [None] * _TABLE_LENGTH
        functools.update_wrapper(memo, function)
        memo._go_native()
        _memos.append(memo)
        return memo

    @property
    def func(self) -> Function:
        """What `torch.compile` traces in its place."""
        return self._function

    def __get__(self, instance: object, owner: type | None = None) -> Memo:
        """Makes `help` show it as a function."""
        return self

    def __repr__(self) -> str:
        return repr(self._function)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def _go_native(self) -> None:
        if _shortcut is not None:
            self.__setstate__((_shortcut(self._cached, self._table), (), {}, vars(self)))  # type: ignore[attr-defined]


def forget() -> None:
    for memo in _memos:
        memo._cached.cache_clear()
        memo._table[:] = [None] * _TABLE_LENGTH


def go_native(shortcut: Shortcut) -> None:
    global _shortcut
    if _shortcut is None:
        _shortcut = shortcut
        for memo in _memos:
            memo._go_native()
