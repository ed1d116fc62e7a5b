"""A small table in front of a memoized host function, which answers a repeated call sooner than `lru_cache` can."""

from __future__ import annotations

from ...jit.llvm.builder import I1, I32, I64, PTR, Function, Value
from .emit import (
    argument_count,
    drop,
    interned,
    is_a,
    item,
    keep,
    length_of,
    pass_on,
    return_if,
    routine,
    singleton,
    word,
)

_FUNCTION, _TABLE = range(2)  # the items of `self`
_RESULT, _KEYWORDS, _ARGUMENTS = range(3)  # the items of an entry


@routine(I64, PTR, inline=True)
def identify(fn: Function, value: Value) -> None:
    """A small int's value, made odd, and any other object's address."""
    with fn.if_(is_a(value, "PyLong_Type")):
        number = fn.call(I64, "PyLong_AsLongLongAndOverflow", value, fn.alloca(I32))
        return_if(number.below(1 << 62), 2 * number + 1)
    fn.ret(fn.cast("ptrtoint", value, I64))


@routine(I1, PTR, PTR, I64, PTR, inline=True)
def matches(fn: Function, entry: Value, arguments: Value, count: Value, keywords: Value) -> None:
    return_if(entry.eq(singleton(fn, "None")), 0)
    return_if(length_of(entry).ne(count + _ARGUMENTS) | item(entry, _KEYWORDS).ne(keywords), 0)
    with fn.range(0, count) as index:
        old, new = item(entry, index + _ARGUMENTS), word(arguments, index, PTR)
        with fn.if_(old.ne(new)):
            return_if(identify(fn, old).ne(identify(fn, new)), 0)
    fn.ret(1)


@routine(PTR, PTR, PTR, I64, PTR, hot=True)
def recall(fn: Function, self: Value, arguments: Value, positional: Value, names: Value) -> None:
    """A Python function. The table is a list of entries and Nones, whose length is a power of two."""
    table, count, digest = item(self, _TABLE), argument_count(positional, names), fn.variable(0)
    keywords = fn.select(names.eq(0), singleton(fn, "None"), names)
    with fn.range(0, count) as index:
        digest.set(fn.digest(digest.get(), identify(fn, word(arguments, index, PTR))))
    place = digest.get() >> 48 & length_of(table) - 1
    entry = fn.call(PTR, "PyList_GetItem", table, place)
    with fn.if_(matches(fn, entry, arguments, count, keywords)):
        fn.ret(keep(item(entry, _RESULT)))

    result = pass_on(fn, item(self, _FUNCTION), interned(fn, "__call__"), arguments, positional, names)
    return_if(result.eq(0), 0)
    entry = fn.call(PTR, "PyTuple_New", count + _ARGUMENTS)
    with fn.if_(entry.eq(0)):
        drop(result)
        fn.ret(0)
    fn.call(I32, "PyTuple_SetItem", entry, _RESULT, keep(result))
    fn.call(I32, "PyTuple_SetItem", entry, _KEYWORDS, keep(keywords))
    with fn.range(0, count) as index:
        fn.call(I32, "PyTuple_SetItem", entry, index + _ARGUMENTS, keep(word(arguments, index, PTR)))
    fn.call(I32, "PyList_SetItem", table, place, entry)
    fn.ret(result)
