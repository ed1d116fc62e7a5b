"""Loads an item of a tuple or a tensor list from the arguments by its index, in place of choosing among all of them."""

from __future__ import annotations

from typing import NamedTuple

from ...ir import ops
from ...ir.dtypes import int64
from ...ir.expr import Expr, Scalar, node, postorder
from ...ir.program import Program
from ...ir.statements import Body, parts, substituted, walk

_FEW_ITEMS = 4


class _Series(NamedTuple):
    """Items `first` to `last`, of which the nearest to `index` is taken. They are numbers, or the words of those
    numbers, from `start` in steps of `step`. A lone item has neither an index nor a step."""

    are_words: bool
    start: int
    first: int = 0
    last: int = 0
    step: int | None = None
    index_: Expr | None = None


def _joined(index: Expr, middle: int, low: _Series, high: _Series) -> _Series | None:
    """Of `select(index < middle, low, high)`."""
    if low.index_ is None:
        low = low._replace(first=middle - 1, last=middle - 1, index_=index)
    if high.index_ is None:
        high = high._replace(first=middle, last=middle, index_=index)
    step = high.start - low.start - (low.last - low.first) * (low.step or 0)
    if low.index_ is not index or high.index_ is not index or (low.last + 1, high.first) != (middle, middle):
        return None
    is_even = low.are_words is high.are_words and {low.step, high.step} <= {step, None}
    return low._replace(last=high.last, step=step) if is_even else None


def index_arguments(body: Body, program: Program) -> Body:
    series: dict[Expr, _Series] = {
        word: _Series(True, number) for number, word in enumerate(program.words) if word.dtype is int64
    }
    whole: dict[Expr, _Series] = {}
    for expr in postorder(part for statement in walk(body) for part in parts(statement)):
        if expr.op == "const" and expr.dtype is int64:
            series[expr] = _Series(False, expr.attr)
        elif expr.op == "select" and expr.args[0].op == "lt" and all(arm in series for arm in expr.args[1:]):
            (index, middle), arms = expr.args[0].args, [series[arm] for arm in expr.args[1:]]
            if middle.op == "const" and index.dtype is int64 and (both := _joined(index, middle.attr, *arms)):
                series[expr] = whole[expr] = both
                for arm in expr.args[1:]:
                    whole.pop(arm, None)
    loads: dict[Expr, Scalar] = {}
    for expr, (are_words, start, first, last, step, chooser) in whole.items():
        if last - first >= _FEW_ITEMS:
            number = start + step * (ops.clamp(ops.substitute(chooser, loads), first, last) - first)
            loads[expr] = (
                node("word", int64, (ops.lift(number),), bounds=(expr.low, expr.high)) if are_words else number
            )
    return substituted(body, loads) if loads else body
