"""Host functions whose results are remembered. Once the launcher is loaded, native code answers repeated calls."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]
Shortcut = Callable[[Function, list[Any]], Function]  # takes the function and the table of `runtime/native/recall.py`

_TABLE_LENGTH = 256
_memos: list[_Memo] = []
_shortcut: Shortcut | None = None


class _Memo:
    def __init__(self, function: Function) -> None:
        self._cached = functools.lru_cache(maxsize=4096, typed=True)(function)
        self._table: list[Any] = [None] * _TABLE_LENGTH
        # A partial is the one callable that adds no cost and whose target can change after users have imported it.
        self.front: Any = functools.update_wrapper(functools.partial(self._cached), function)
        # `help` shows no signature for a partial.
        self.front.__doc__ = f"{function.__name__}{inspect.signature(function)}\n\n{inspect.getdoc(function)}"
        vars(self.front)["__reduce_ex__"] = lambda protocol: function.__qualname__  # it pickles by name

    def go_native(self) -> None:
        if _shortcut is not None:
            self.front.__setstate__((_shortcut(self._cached, self._table), (), {}, vars(self.front)))

    def forget(self) -> None:
        self._cached.cache_clear()
        self._table[:] = [None] * _TABLE_LENGTH


def memoize(function: Function) -> Function:
    """8 and 8.0 are different arguments."""
    _memos.append(memo := _Memo(function))
    memo.go_native()
    front: Function = memo.front
    return front


def forget() -> None:
    for memo in _memos:
        memo.forget()


def go_native(shortcut: Shortcut) -> None:
    global _shortcut
    if _shortcut is None:
        _shortcut = shortcut
        for memo in _memos:
            memo.go_native()
