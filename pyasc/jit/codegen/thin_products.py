"""Products with a few rows. Each element of B is used so little that it is read where it lies."""

from __future__ import annotations

from ..llvm.builder import I64, PTR, Function, Value
from .context import Context
from .dots import WORD, Sums
from .words import Words

ROWS = 8  # the most
VECTORS, DEPTH_UNIT = 4, 32  # B's columns must fill a multiple of so many vectors, and its depth be one of the other
DEPTH = 8192
A_PITCH = DEPTH * WORD + 64
_LINE = 64  # bytes of cache
_STEPS = 8  # of a pass across a B that is not turned


def thin_product(context: Context, words: Words) -> Function:
    """A function of the sums, packed A and B, then the pitches of the sums and B, B's group stride, and the shape."""

    def write(inner: Context) -> None:
        fn, done = inner.fn, inner.fn.label()
        tiles = [(1, 2 if words.dtype.bits == 32 else 4), (4, 1), (ROWS, 1)] if words.turned else [(1, 4), (4, 2)]
        for rows, vectors in tiles:
            with fn.if_(fn.arguments[-3] <= (ROWS if rows == tiles[-1][0] else rows)):
                (_along_k if words.turned else _along_n)(_Thin(fn, words, rows, vectors))
                fn.jump(done)
        fn.place(done)

    return context.unit.shared(words, "thin_product", [PTR] * 3 + [I64] * 6, write)


class _Thin:
    def __init__(self, fn: Function, words: Words, rows: int, vectors: int) -> None:
        self.fn, self.words, self.rows, self.vectors = fn, words, rows, vectors
        self.total, self.a, self.b, self.total_pitch, self.pitch, self.group_stride, *shape = fn.arguments[1:]
        self.m, self.n, self.k = shape
        self.columns = vectors * words.dot.lanes

    def tile(self, top: Value, column: Value) -> tuple[Sums, list[Value]]:
        """The sums, and their rows of A. A row past the last one repeats that, and stores the same results."""
        rows = [self.fn.minimum(top + row, self.m - 1) if row else top for row in range(self.rows)]
        places = [self.total + (row * self.total_pitch + column * WORD) for row in rows]
        return Sums(self.fn, self.words.dot, places, self.vectors), [self.a + row * A_PITCH for row in rows]


def _along_k(thin: _Thin) -> None:
    """Finishes a few columns at a time, and meanwhile fetches the next ones."""
    fn, words, (lanes, depth) = thin.fn, thin.words, thin.words.patch
    used = thin.columns * words.nbytes(depth)
    with fn.range(0, thin.n, thin.columns) as column:
        (sums, a), ahead = thin.tile(fn.value(0), column), fn.variable(thin.b + (column + thin.columns) * thin.pitch)
        with fn.range(0, thin.k, depth) as front:
            for line in range(0, used, _LINE):
                fn.prefetch(ahead.get() + line, soon=False)
            ahead.set(ahead.get() + used)
            corner = thin.b + (column * thin.pitch + words.offset(front, thin.group_stride))
            for part in range(thin.vectors):
                rows = [corner + thin.pitch * (part * lanes + lane) for lane in range(lanes)]
                for step, factor in enumerate(words.read(rows, thin.group_stride)):
                    sums.add([row + (front * words.dot.element.itemsize + step * WORD) for row in a], [factor], part)
        sums.store()


def _along_n(thin: _Thin) -> None:
    """Adds a few rows of B at a time to all the sums, and meanwhile fetches the next ones."""
    fn, words, (terms, lanes) = thin.fn, thin.words, thin.words.patch
    depth = _STEPS * terms
    with fn.range(0, thin.k, depth) as front, fn.range(0, thin.n, thin.columns) as column:
        offsets = [words.offset(column + part * lanes, thin.group_stride) for part in range(thin.vectors)]
        with fn.range(0, thin.m if thin.rows > 1 else 1, thin.rows) as top:
            sums, a = thin.tile(top, column)
            with fn.range(front, front + depth, terms) as k:
                rows = [thin.b + (k + term) * thin.pitch for term in range(terms)]
                for row in rows:
                    for line in range(0, words.nbytes(thin.columns), _LINE):
                        fn.prefetch(row + (depth * thin.pitch + offsets[0] + line))
                factors = [next(words.read([row + offset for row in rows], thin.group_stride)) for offset in offsets]
                sums.add([row + k * words.dot.element.itemsize for row in a], factors)
            sums.store()
