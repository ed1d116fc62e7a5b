"""A whole kernel in IR."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from .dtypes import int64, uint64
from .expr import Expr, Scalar, Var, node, postorder
from .memory import GM
from .signature import Options
from .statements import Assign, Body, If, Leave, Loop, Primitive, Signal, Statement, Store, Wait, parts, walk


def _takes_bits(expr: Expr) -> bool:
    """With a constant, `and` and `shr` may stand for `%` and `//`."""
    is_plain_logic = expr.op in ("and", "shr") and all(arg.op != "const" for arg in expr.args)
    return is_plain_logic or expr.op in ("or", "xor", "popcount") or expr.dtype is uint64


@dataclass
class Program:
    """What every block runs. `words` are the argument words, and `names` their parameters."""

    name: str
    options: Options
    words: list[Var]
    names: list[str]
    block_index: Var
    block_count: Var
    body: Body
    instances_per_block: int = 1
    widens_numpy_scalars: bool = False  # it computes in 64 bits what its source, run as Python, would in fewer

    def statements(self) -> list[Statement]:
        return list(walk(self.body))

    @functools.cached_property
    def word_numbers(self) -> dict[Expr, int]:
        return {word: number for number, word in enumerate(self.words)}

    def word(self, number: Scalar) -> Expr:
        """An int64 argument word, whose number may be known only at run time."""
        return node("word", int64, (number,)) if isinstance(number, Expr) else self.words[number]

    @functools.cached_property
    def fixed(self) -> set[Expr]:
        """The variables that are the same throughout a launch."""
        return {*self.words, self.block_count}

    @property
    def is_predictable(self) -> bool:
        """Whether its scalar arguments and sizes decide how much work it does, whatever its arrays hold."""
        statements = self.statements()
        loaded: set[Expr] = {statement.result for statement in statements if statement.result is not None}

        def is_loaded(*values: Scalar) -> bool:
            return not loaded.isdisjoint(postorder(values))

        known = 0
        while known < len(loaded):
            known = len(loaded)
            for statement in statements:
                if isinstance(statement, Assign):
                    loaded.update(variable for variable, value in statement.pairs if is_loaded(value))
                elif isinstance(statement, If) and is_loaded(statement.condition):
                    inner = list(walk([statement]))
                    if any(isinstance(part, Loop | Leave | Primitive) for part in inner):
                        return False
                    loaded.update(pair[0] for part in inner if isinstance(part, Assign) for pair in part.pairs)
        lengths = [statement.trips for statement in statements if isinstance(statement, Loop)]
        lengths += [
            length for statement in statements if isinstance(statement, Primitive) for length in statement.shape
        ]
        return not is_loaded(*lengths)

    def may_wrap(self, word: int) -> bool:
        """Whether the word's sign means nothing: the kernel takes it as a pattern of bits, or has no use for it."""
        variable = self.words[word]
        used = list(postorder(part for statement in walk(self.body) for part in parts(statement)))
        return not any(expr is variable for expr in used) or any(
            expr.args and _takes_bits(expr) and any(arg is variable for arg in expr.args) for expr in used
        )

    @functools.cached_property
    def waits(self) -> bool:
        """Whether blocks may wait for each other, and so must all be alive at once."""
        return any(isinstance(statement, Wait | Signal) for statement in walk(self.body))

    @functools.cached_property
    def written(self) -> set[int]:
        """The first words of the arrays that may be written."""
        targets = []
        for statement in walk(self.body):
            if isinstance(statement, Store | Signal):
                targets.append(statement.dst.span)
            elif isinstance(statement, Primitive):
                targets += [operand.access.span for operand in statement.operands() if operand.written]
        return {word for span in targets if span.space is GM for word in span.origins if isinstance(word, int)}
