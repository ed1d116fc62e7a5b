"""Turns the IR's blocks and jumps into `break`, `continue` and `return`, and where none of them will do into a flag."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..ir import ops
from ..ir.dtypes import bool_
from ..ir.expr import Var
from ..ir.statements import Assign, Block, Body, If, Label, Leave, Statement, altered, walk
from .code import For, Jump


class _Place(NamedTuple):
    ends: frozenset[Label]  # the blocks that end when this body does
    jumps: Mapping[Label, Body]  # how to get straight to a block's end from here
    inner: frozenset[Label]  # the blocks that are open within the innermost loop


def _always_leaves(body: Body) -> bool:
    return bool(body) and (
        isinstance(body[-1], Leave) or (isinstance(body[-1], If) and all(map(_always_leaves, body[-1].bodies)))
    )


def _left(statement: Statement) -> list[Label]:
    """The blocks around a statement that it may leave."""
    own = {inner.label for inner in walk([statement]) if isinstance(inner, Block)}
    labels = [inner.label for inner in walk([statement]) if isinstance(inner, Leave)]
    return [label for label in dict.fromkeys(labels) if label not in own]


class _Lowering:
    def __init__(self) -> None:
        self._flags: dict[Label, Var] = {}

    def body(self, body: Body, place: _Place) -> Body:
        result: Body = []
        for index, statement in enumerate(body):
            rest = body[index + 1 :]
            here = place._replace(ends=frozenset()) if rest else place
            skipping = [label for label in _left(statement) if label in place.inner and label not in place.jumps]
            if isinstance(statement, If) and skipping and rest and any(map(_always_leaves, statement.bodies)):
                then, otherwise = (arm if _always_leaves(arm) else arm + rest for arm in statement.bodies)
                return result + self.body([altered(statement, then=then, otherwise=otherwise)], place)
            if isinstance(statement, Leave):
                return result + self._leave(statement.label, place if not rest else here)
            if isinstance(statement, Block):
                result += self._block(statement, rest, here, place)
            elif isinstance(statement, For):
                result += self._loop(statement, here)
            elif isinstance(statement, If):
                then, otherwise = (self.body(arm, here) for arm in statement.bodies)
                result.append(altered(statement, then=then, otherwise=otherwise))
            else:
                result.append(statement)
            if skipping and rest:
                goes_on = ops.not_(ops.any_of(*[self._flags[label] for label in skipping]))
                return [*result, If(goes_on, self.body(rest, place), [])]
        return result

    def _leave(self, label: Label, place: _Place) -> Body:
        if label in place.ends:
            return []
        if label in place.jumps:
            return list(place.jumps[label])
        flag = self._flags.setdefault(label, Var("done", bool_))
        return [Assign(((flag, True),)), *[Jump("break")] * (label not in place.inner)]

    def _block(self, block: Block, rest: Body, here: _Place, place: _Place) -> Body:
        jumps = dict(place.jumps)
        onward = [jumps[end] for end in place.ends if end in jumps]
        if onward and all(isinstance(statement, Assign) for statement in rest):
            jumps[block.label] = rest + min(onward, key=len)
        body = self.body(block.body, _Place(here.ends | {block.label}, jumps, place.inner | {block.label}))
        return [Assign(((self._flags[block.label], False),)), *body] if block.label in self._flags else body

    def _loop(self, loop: For, place: _Place) -> Body:
        end = Label()
        jumps = {label: steps for label, steps in place.jumps.items() if steps[-1].word == "return"}  # type: ignore[attr-defined]
        jumps.update({label: [Jump("continue" if label is end else "break")] for label in (*place.ends, end)})
        result: Body = [altered(loop, body=self.body(loop.body, _Place(frozenset([end]), jumps, frozenset())))]
        for label in _left(loop):
            if label not in jumps and (label in place.jumps or label not in place.inner):
                result.append(If(self._flags[label], list(place.jumps.get(label, [Jump("break")])), []))
        return result


def structured(body: Body, result: Var | None) -> Body:
    """A function's body, with no `Block` or `Leave`."""
    end = Label()
    body = _Lowering().body(body, _Place(frozenset([end]), {end: [Jump("return", result)]}, frozenset()))
    return body if result is None else [*body, Jump("return", result)]
