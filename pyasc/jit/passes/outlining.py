"""Cuts a very long kernel into functions, since LLVM's time grows much faster than a function's length."""

from __future__ import annotations

import dataclasses

from ...ir.expr import Expr, Scalar, Var, postorder
from ...ir.nests import Nest, Once, Outlined
from ...ir.statements import Assign, Body, Statement, Wait, altered, defined_in, parts, rewrite, substituted, walk

_LONG, _PIECE = 1000, 100  # statements: in a body that is cut, and in each of its pieces
_CHECKED_ACCESS = 6  # statements that a scalar load or store counts for, with its branches
_LONG_FALLBACKS = 16  # statements, over all nests
_MAX_NESTING = 16


@dataclasses.dataclass
class _Sizes:
    known: dict[Statement, int] = dataclasses.field(default_factory=dict)

    def of(self, body: Body) -> int:
        for statement in body:
            if statement not in self.known:
                own = _CHECKED_ACCESS if getattr(statement, "checked", False) else 1
                self.known[statement] = own + sum(map(self.of, statement.bodies))
        return sum(self.known[statement] for statement in body)


def outline(body: Body) -> Body:
    sizes = _Sizes()
    if sum(sizes.of(nest.staged) for nest in walk(body) if isinstance(nest, Nest)) > _LONG_FALLBACKS:
        body = _with_fallbacks_outlined(body)
    return _cut(body, sizes, 1) if sizes.of(body) > _LONG else body


def _with_fallbacks_outlined(body: Body) -> Body:
    """They seldom run, so they are not worth LLVM's time."""
    return [
        altered(statement, staged=[Outlined(statement.staged)])
        if isinstance(statement, Nest)
        else rewrite(statement, _with_fallbacks_outlined)
        for statement in body
    ]


def _can_move(statement: Statement) -> bool:
    """What must outlast the block's function stays in it."""
    return not any(isinstance(inner, Wait | Once) for inner in walk([statement]))


def _cut(body: Body, sizes: _Sizes, depth: int) -> Body:
    if sizes.of(body) <= _PIECE:
        return body
    waits = any(isinstance(statement, Wait) for statement in walk(body))  # then only traced variables are kept
    pieces: list[Body] = [[]]
    staying: set[Statement] = set()
    for statement in body:
        is_long = sizes.of([statement]) > _PIECE and not isinstance(statement, Nest)
        if is_long or not _can_move(statement):
            statement = rewrite(statement, lambda inner: _cut(inner, sizes, depth + 1)) if is_long else statement
            staying.update([statement] if depth % _MAX_NESTING or not _can_move(statement) else [])
            pieces += [[statement], []]
        elif sizes.of([*pieces[-1], statement]) > _PIECE:
            pieces.append([statement])
        else:
            pieces[-1].append(statement)
    pieces = [piece for piece in pieces if piece]
    pieces = pieces if waits else _with_values_handed_on(pieces, staying)
    return [new for piece in pieces for new in (piece if piece[0] in staying else [Outlined(piece)])]


def _with_values_handed_on(pieces: list[Body], staying: set[Statement]) -> list[Body]:
    """What a later piece would compute again goes into a variable, or a running total would take quadratic time."""
    makers: dict[Expr, int] = {}
    handed: dict[Expr, Var] = {}
    taken: list[dict[Expr, Scalar]] = [{} for _ in pieces]
    for place, piece in enumerate(pieces):
        if piece[0] not in staying:
            own = defined_in([statement for statement in piece if statement.bodies])
            roots = [part for statement in walk(piece) for part in parts(statement)]
            for expr in list(postorder(roots, is_leaf=makers.__contains__)):
                if expr in makers:
                    if expr not in handed:
                        handed[expr] = Var("kept", expr.dtype, (expr.low, expr.high), varies=True)
                        pieces[makers[expr]].append(Assign(((handed[expr], expr),)))
                    taken[place][expr] = handed[expr]
                elif expr in own or any(arg in own for arg in expr.args):
                    own.add(expr)
                elif expr.args and not expr.lanes:
                    makers[expr] = place
    return [substituted(piece, values) if values else piece for piece, values in zip(pieces, taken, strict=True)]
