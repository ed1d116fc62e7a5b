"""Tiles and blocks repeat the same calls, so an eager launch remembers what an instruction did, and does that again.

A call is a function of its arguments and of the registers that it reads. It emits statements, sets registers, may
change its first argument, as a queue's methods do, and returns a value. A call that does anything else, such as
reading memory or the block index, is never replayed.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from ..chip.table import BLOCK_BYTES
from ..ir import dtypes
from ..ir.expr import Expr
from ..ir.memory import Space
from ..ir.statements import Copy, Map, Note, Site, Statement
from ..language.builder import UNSET, Mutable, Registers, Struct
from ..language.tensors import Located
from .machine.core import Core

Addresses = dict[Space, int]

_MAX_CALLS, _MAX_VARIANTS = 8192, 8
_WHOLE = frozenset([int])
_PLAIN = (int, float, str, type(None), type(UNSET), type, enum.Enum, dtypes.DType, Expr, Space)


def _is_plain(value: Any) -> bool:
    """Whether nothing can change the value."""
    if isinstance(value, tuple | frozenset):
        return all(map(_is_plain, value))
    return isinstance(value, _PLAIN) or dtypes.find(value) is not None


@functools.cache
def _category(kind: type) -> type:
    """Looking this up is quicker than several `isinstance`s."""
    known = Struct, Located, Mutable, float
    return Sequence if kind in (tuple, list) else next((base for base in known if issubclass(kind, base)), object)


def _frozen(values: Iterable[Any], addresses: Addresses | None) -> tuple[Any, ...]:
    """Equal only for values that no call can tell apart. With `addresses`, the first in each memory goes there, and the
    result has only its alignment, and where the others are from it."""
    frozen: list[Any] = []
    for value in values:
        kind: Any = type(value)
        if kind is int:
            frozen.append(value)
        elif (category := _category(kind)) is Located and addresses is not None:
            fields: Any = {**value.__dict__, "_nbytes": None}  # a copy is told its length
            span = fields.pop("_span")
            start = addresses.setdefault(span.space, span.address)
            frozen.append((kind, span.space, start % BLOCK_BYTES, span.address - start, span[2:], *fields.values()))
        elif category is Located or category is Mutable:
            frozen.append((kind, *value.__dict__.values()))
        elif category is Struct:
            parts = (*value.__dict__.values(),)
            frozen.append((kind, parts if _WHOLE.issuperset(map(type, parts)) else _frozen(parts, addresses)))
        elif category is Sequence:
            frozen.append((kind, _frozen(value, addresses)))
        else:
            frozen.append((kind, value.hex() if category is float else value))
    return tuple(frozen)


class Replay(NamedTuple):
    reads: tuple[tuple[str, Any], ...]
    writes: dict[str, Any]
    statements: list[Statement]
    changes: dict[str, Any]  # of the first argument
    result: Any
    addresses: Addresses

    def run(self, core: Core, registers: Registers, args: Any, addresses: Addresses) -> Any:
        _, writes, statements, changes, result, recorded = self
        for space in addresses:
            addresses[space] -= recorded[space]
        for statement in statements:
            core.run(statement, not addresses, addresses)
        if writes:
            registers.__dict__.update(writes)
        if changes:
            args[0].__dict__.update(changes)
        return result._with() if isinstance(result, Located) else result


class Recorder:
    """Stands in for the registers during one call. It notes which are read, and which are set."""

    def __init__(self, registers: Registers) -> None:
        vars(self).update(_registers=registers, _reads={}, _writes={})

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._registers, name)
        if name not in self._writes:
            self._reads[name] = value
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        self._writes[name] = value
        setattr(self._registers, name, value)


class Place:
    """An instruction at one place in the kernel. A call is recorded when it comes for the second time."""

    def __init__(self, site: Site) -> None:
        self.site, self.is_replayable = site, True
        self._is_copy = site.instruction in ("DataCopy", "DataCopyPad")
        self._calls: dict[Hashable, list[Replay]] = {}
        self._met: set[int] = set()

    def key(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Hashable, Addresses]:
        """What identifies a call, and for a copy its addresses, which only tell it where to go."""
        addresses: Addresses = {}
        values = (*args, *kwargs.items()) if kwargs else args
        return _frozen(values, addresses if self._is_copy else None), addresses

    def find(self, key: Hashable, registers: Registers) -> Replay | None:
        try:
            for replay in self._calls.get(key, ()):
                for name, value in replay.reads:
                    now = getattr(registers, name)
                    if now is not value and not (type(now) is type(value) is int and now == value):
                        break
                else:
                    return replay
        except TypeError:  # an argument has no hash
            self.is_replayable = False
        return None

    def has_met(self, key: Hashable) -> bool:
        if len(self._met) > _MAX_CALLS:
            self._met.clear()
            self._calls.clear()
        count = len(self._met)
        self._met.add(hash(key))
        return len(self._met) == count

    def record(
        self,
        call: Callable[[Recorder], tuple[Any, list[Statement] | None]],
        registers: Registers,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        """Makes the call, which gives its result and its statements, or None for them if it cannot be replayed."""
        owner = vars(args[0]) if args and isinstance(args[0], Mutable) else {}
        (key, addresses), before, recorder = self.key(args, kwargs), dict(owner), Recorder(registers)
        others = args[bool(owner) :]
        others_before = self.key(others, kwargs)
        result, statements = call(recorder)
        changes = {name: value for name, value in owner.items() if name not in before or before[name] is not value}
        reads, writes = tuple(recorder._reads.items()), recorder._writes
        is_new_tensor = isinstance(result, Located) and not any(result is arg for arg in (*args, *kwargs.values()))
        values = (
            key,
            reads,
            *writes.values(),
            *changes.values(),
            *(vars(result).values() if is_new_tensor else [result]),
        )
        if (
            statements is None
            or not _is_plain(values)
            or self.key(others, kwargs) != others_before
            or (addresses and not all(isinstance(statement, Copy | Map | Note) for statement in statements))
        ):
            self.is_replayable = False
        else:
            variants = self._calls.setdefault(key, [])
            variants.insert(
                0, Replay(reads, writes, statements, changes, result._with() if is_new_tensor else result, addresses)
            )
            del variants[_MAX_VARIANTS:]
        return result
