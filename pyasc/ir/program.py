"""A whole kernel in IR."""
from __future__ import annotations

from dataclasses import dataclass

from .expr import Var
from .memory import GM
from .signature import Options
from .statements import Body, Primitive, Signal, Statement, Store, Wait, walk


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

    def statements(self) -> list[Statement]:
        return list(walk(self.body))

    @property
    def waits(self) -> bool:
        """Whether blocks may wait for each other, and so must all be alive at once."""
        return any(isinstance(statement, Wait | Signal) for statement in walk(self.body))

    @property
    def written(self) -> set[int]:
        """The first words of the arrays that may be written."""
        targets = []
        for statement in walk(self.body):
            if isinstance(statement, Store | Signal):
                targets.append(statement.dst.span)
            elif isinstance(statement, Primitive):
                targets += [operand.access.span for operand in statement.operands() if operand.written]
        return {word for span in targets if span.space is GM for word in span.origins if isinstance(word, int)}
