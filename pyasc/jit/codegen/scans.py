"""Running sums. Their order of addition is fixed, so only different rows can share an instruction."""

from __future__ import annotations

from collections.abc import Sequence

from ..llvm.builder import Function, Value, Variable, split

ROWS = 4  # that share an addition: the floats in 128 bits, within which shuffles are cheap


def _transposed(fn: Function, vectors: Sequence[Value]) -> list[Value]:
    """Each square of four lanes by four vectors."""
    width = split(vectors[0].type)[1]

    def mix(a: Value, b: Value, pattern: Sequence[int]) -> Value:
        return fn.shuffle(
            a, b, [start + lane % 4 + lane // 4 * width for start in range(0, width, 4) for lane in pattern]
        )

    a, b, c, d = vectors
    pairs = [(mix(a, b, lanes), mix(c, d, lanes)) for lanes in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mix(low, high, lanes) for low, high in pairs for lanes in ((0, 1, 4, 5), (2, 3, 6, 7))]


def _regrouped(fn: Function, vectors: Sequence[Value]) -> list[Value]:
    """Vector n of the result holds the nth 128 bits of each vector."""
    width = split(vectors[0].type)[1]
    for _ in range((width // 4).bit_length() - 1):
        half = len(vectors) // 2
        zips = [
            [4 * (start + place // 2) + place % 2 * width + lane for place in range(width // 4) for lane in range(4)]
            for start in (0, width // 8)
        ]
        vectors = [fn.shuffle(a, b, lanes) for a, b in zip(vectors[:half], vectors[half:]) for lanes in zips]
    return list(vectors)


def _flipped(fn: Function, vectors: Sequence[Value]) -> list[Value]:
    """A whole square matrix, transposed."""
    groups = [_transposed(fn, vectors[first : first + ROWS]) for first in range(0, len(vectors), ROWS)]
    columns = [_regrouped(fn, [group[lane] for group in groups]) for lane in range(ROWS)]
    return [columns[lane][part] for part in range(len(groups)) for lane in range(ROWS)]


def running_sums(fn: Function, rows: Sequence[Value], totals: Variable) -> list[Value]:
    """For up to as many rows as a vector has lanes. `totals` has a lane for each: its sum so far."""
    width, sums = split(rows[0].type)[1], []
    for column in _flipped(fn, [*rows, *[rows[-1]] * (width - len(rows))]):
        totals.set(total := fn.binary("fadd", totals.get(), column))
        sums.append(total)
    return _flipped(fn, sums)[: len(rows)]
