"""The author's names and strings, made harmless in C++."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Container

from ..cpp_api import records

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else
    enum explicit export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return short signed
    sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename typeof union unsigned using virtual void volatile while xor xor_eq
    errno linux unix stdin stdout stderr half GM_ADDR TCubeTiling
"""
_GLOBALS = """
    AscendC main replay matmul std block_idx block_num g_coreType sqrt printf likely unlikely assert ascendc_assert
    offsetof alloca major minor
"""
_TYPE = re.compile(
    r"(u?int|b?float|char|wchar|size|ptrdiff|pipe|event|pad)\d*_t|U?(INT\d*|L?LONG|FLT|DBL|SIZE)_(MAX|MIN)"
)
_ESCAPES = {"\n": r"\n", "\t": r"\t", '"': r"\"", "\\": r"\\", "?": r"\?"}


def may_be_macro(name: str) -> bool:
    return len(name) > 2 and name.isupper() and not name.endswith("_")


@functools.cache
def _ascend_names() -> frozenset[str]:
    return frozenset([*_GLOBALS.split(), *[name for name in records.names() if name[0].isupper()]])


def member(name: str) -> str:
    """A field's name: Python's, unless C++ cannot have that."""
    name = re.sub(r"[^\x00-\x7f]", lambda match: f"u{ord(match[0]):04x}", name)
    name = re.sub(r"^_(?=[A-Z])", "", re.sub(r"[\W_]+", "_", name))
    name = name if re.match(r"[A-Za-z]|_\w", name) else f"item{name}"
    return f"{name}_" if name in _KEYWORDS.split() or _TYPE.fullmatch(name) else name


def identifier(name: str) -> str:
    """The name of a variable, a function or a struct, which must not hide or meet one of the headers' either."""
    name = member(name)
    return f"{name}_" if may_be_macro(name) or name in _ascend_names() else name


def unique(name: str, taken: Container[str]) -> str:
    numbered = (f"{name.rstrip('_')}_{number}" for number in itertools.count(2))
    return next(other for other in itertools.chain([name], numbered) if other not in taken)


def quoted(text: str) -> str:
    """A string literal of plain ASCII. It has no `$`, so it may be part of a `code` template, and of a comment."""
    letters = map(chr, text.encode(errors="replace"))
    return (
        '"'
        + "".join(_ESCAPES.get(c) or (c if " " <= c <= "~" and c != "$" else f"\\{ord(c):03o}") for c in letters)
        + '"'
    )
