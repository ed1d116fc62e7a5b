"""One value that stands for several, where paths meet.

Values are first *frozen* into trees as each path left them. Trees of one kind unify part by part, down to scalars;
trees of different kinds become a `Choice`.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from ...ir import ops
from ...ir.expr import Scalar, Var
from ...language.builder import UNSET, Mutable
from .heap import CONTAINERS, Heap, Location, attribute_names

Leaf = Callable[[Sequence[Any]], Scalar]  # merges one scalar from each path, UNSET where a path has none


class Choice:
    """Option number `tag` of several things that exist only at compile time. Using it branches on the tag."""

    def __init__(self, tag: Scalar, options: Sequence[Any]) -> None:
        self.tag, self.options = tag, tuple(options)

    def __repr__(self) -> str:
        return "one of " + ", ".join(map(repr, self.options))


class Tree(NamedTuple):
    kind: tuple[Any, ...]
    original: Any  # None once several are unified
    parts: dict[Any, Any]
    bets: frozenset[str] = frozenset()


class Mismatch(Exception):
    """A value does not fit what a loop assumed about it."""


def is_number(value: Any) -> bool:
    return ops.is_scalar(value) and not isinstance(value, enum.Enum)


def freeze(
    value: Any,
    read: Callable[[Location], Any],
    bets_of: Callable[[Any], frozenset[str] | None],
    path: tuple[int, ...] = (),
) -> Any:
    """`bets_of` an object are those that a copy of it rests on, or None if it must keep its identity."""

    def inner(part: Any) -> Any:
        return freeze(part, read, bets_of, (*path, id(value)))

    if isinstance(value, tuple):
        return Tree((type(value), len(value)), value, dict(enumerate(map(inner, value))))
    if isinstance(value, Choice):
        options = [inner(option) for option in value.options]
        if len(groups := _groups(options)) == len(options):
            return Choice(value.tag, options)
        is_value = all(getattr(option.kind[0], "by_value", False) for option in options if isinstance(option, Tree))
        return _collapsed(Choice(value.tag, options), groups) if is_value else value
    if id(value) in path or (bets := bets_of(value)) is None:
        return value
    if type(value) in (list, dict):
        items = read(Location(value, None))
        parts = {key: inner(item) for key, item in (items if isinstance(value, dict) else enumerate(items))}
        return Tree((type(value), tuple(parts)), value, parts, bets)
    if not _can_be_rebuilt(type(value)):
        return value
    parts = {name: inner(read(Location(value, name))) for name in attribute_names(value)}
    detail = parts.get("dtype") if isinstance(value, Mutable) else tuple(parts)
    return Tree((type(value), detail), value, parts, bets)


def _collapsed(choice: Choice, groups: Sequence[Any]) -> Any:
    """The choice with one option of each kind."""

    def leaf(values: Sequence[Any]) -> Scalar:
        *others, (_, result) = [pair for pair in enumerate(values) if pair[1] is not UNSET]
        for place, value in others:
            result = ops.select(choice.tag == place, value, result)
        return result

    columns = [
        [option if _find(groups, option) == index else UNSET for option in choice.options]
        for index in range(len(groups))
    ]
    options = [
        unify(column, leaf) if sum(option is not UNSET for option in column) > 1 else group
        for group, column in zip(groups, columns, strict=True)
    ]
    return Choice(_sort(choice, groups)[0], options) if len(options) > 1 else options[0]


def _can_be_rebuilt(cls: type) -> bool:
    """Whether attributes are all that an instance consists of."""
    return cls is SimpleNamespace or not (issubclass(cls, (*CONTAINERS, type, Iterator)) or hasattr(cls, "__get__"))


def _same_kind(a: Any, b: Any) -> bool:
    if isinstance(a, Tree) and isinstance(b, Tree):
        return a.kind[0] is b.kind[0] and (UNSET in (a.kind[1], b.kind[1]) or a.kind[1] == b.kind[1])
    a, b = (value.original if isinstance(value, Tree) and value.original is not None else value for value in (a, b))
    if is_number(a) or isinstance(a, frozenset):
        return is_number(b) if is_number(a) else isinstance(b, frozenset)
    return a is b or (type(a) is type(b) and isinstance(a, str | range) and a == b)


def _groups(values: Sequence[Any]) -> list[Any]:
    """An object that keeps its identity on one path keeps it on all."""
    groups: list[Any] = []
    kept = {id(value) for value in values if not isinstance(value, Tree | None)}
    for value in values:
        value = value.original if isinstance(value, Tree) and id(value.original) in kept else value
        index = _find(groups, value)
        if index is None:
            groups.append(value)
        elif isinstance(groups[index], Tree) and groups[index].kind[1] is UNSET:
            groups[index] = value
    return groups


def _find(groups: Sequence[Any], value: Any) -> int | None:
    alike = (index for index, group in enumerate(groups) if _same_kind(group, value))
    return min(alike, key=lambda index: isinstance(groups[index], Tree), default=None)


def _options(value: Any) -> tuple[Any, ...]:
    return () if value is UNSET else value.options if isinstance(value, Choice) else (value,)


def leaves(value: Any) -> list[Any]:
    """The scalars in a frozen value, and the objects that keep their identity."""
    if not isinstance(value, Tree | Choice):
        return [value]
    return [
        leaf for part in (value.options if isinstance(value, Choice) else value.parts.values()) for leaf in leaves(part)
    ]


def _sort(value: Any, groups: Sequence[Any]) -> tuple[Scalar, list[Any]]:
    """The value's tag among the groups, and its option in each."""
    tag: Scalar = UNSET
    options = [UNSET] * len(groups)
    for old, option in enumerate(_options(value)):
        new = _find(groups, option)
        if new is None:
            raise Mismatch
        options[new] = option
        tag = ops.select(value.tag == old, new, tag) if old else new
    return tag, options


def unify(values: Sequence[Any], leaf: Leaf) -> Any:
    groups = _groups([option for value in values for option in _options(value)])
    if len(groups) > 1:
        tags, options = zip(*[_sort(value, groups) for value in values], strict=True)
        return Choice(unify(tags, leaf), [unify(column, leaf) for column in zip(*options, strict=True)])
    if not groups:
        return UNSET
    values = [_options(value)[0] if isinstance(value, Choice) else value for value in values]
    first, *others = [value for value in values if value is not UNSET]
    if is_number(first):
        return first if all(ops.lift(first) is ops.lift(other) for other in others) else leaf(values)
    if isinstance(first, frozenset):
        return first.union(*others)
    if not all(isinstance(tree, Tree) for tree in (first, *others)):
        return first.original if isinstance(first, Tree) else first
    if not isinstance(first.original, tuple | None) and all(other.original is first.original for other in others):
        return first.original
    names = dict.fromkeys(name for tree in (first, *others) for name in tree.parts)
    return Tree(
        groups[0].kind,
        None,
        {
            name: unify([UNSET if tree is UNSET else tree.parts.get(name, UNSET) for tree in values], leaf)
            for name in names
        },
        first.bets.union(*[tree.bets for tree in others]),
    )


def bind(template: Any, value: Any, variables: set[Var], pairs: list[tuple[Var, Scalar]]) -> None:
    """Adds the assignments to `variables` that make a unified template stand for a frozen value."""
    if value is UNSET:
        return
    if isinstance(template, Choice):
        tag, options = _sort(value, template.options)
        for part, option in zip((template.tag, *template.options), (tag, *options), strict=True):
            bind(part, option, variables, pairs)
    elif isinstance(value, Choice) or not _same_kind(template, value):
        raise Mismatch
    elif isinstance(template, Var) and template in variables:
        if ops.common_type(template, value) is not template.dtype:
            raise Mismatch
        pairs.append((template, ops.cast(value, template.dtype)))
    elif is_number(template):
        if ops.lift(template) is not ops.lift(value):
            raise Mismatch
    elif isinstance(template, frozenset):
        if not value <= template:
            raise Mismatch
    elif isinstance(template, Tree):
        for name, part in value.parts.items():
            bind(template.parts.get(name, UNSET), part, variables, pairs)


def thaw(template: Any, heap: Heap) -> Any:
    if isinstance(template, Choice):
        return Choice(template.tag, [thaw(option, heap) for option in template.options])
    if not isinstance(template, Tree):
        return template
    cls, parts = template.kind[0], {name: thaw(part, heap) for name, part in template.parts.items()}
    if issubclass(cls, tuple):
        return tuple.__new__(cls, parts.values())
    if cls in (list, dict):
        instance: Any = list(parts.values()) if cls is list else parts
    else:
        instance = cls() if cls is SimpleNamespace else object.__new__(cls)
        for name, part in parts.items():
            object.__setattr__(instance, name, part)
    heap.bet(instance, template.bets)
    return heap.created(instance)
