"""Products with a few rows. Each element of B is used so little that it is read where it lies."""

from __future__ import annotations

from collections.abc import Iterator

from ..llvm.builder import I32, I64, PTR, Function, Operand, Value, vector
from ..llvm.target import CACHE_LINE
from .context import Context
from .dots import WORD, Sums
from .words import Words

ROWS, DEPTH = 8, 8192  # the most of A's rows, and of K, in one call
VECTORS = 4  # B's columns must fill a multiple of so many
DEPTH_UNIT = 64  # K must be a multiple of it
A_PITCH = DEPTH * WORD + CACHE_LINE
_STEPS = 8  # of a pass across a B that is not turned


def thin_product(context: Context, words: Words) -> Function:
    """A function of the sums, packed A and B, then the pitches of the sums and B, B's group stride, and the shape."""
    return context.unit.shared(
        words, "thin_product", [PTR] * 3 + [I64] * 6, lambda inner: _Thin(inner.fn, words).write()
    )


class _Thin:
    def __init__(self, fn: Function, words: Words) -> None:
        self._fn, self._words = fn, words
        self._total, self._a, self._b, self._total_pitch, self._pitch, self._group_stride = fn.arguments[1:-3]
        self._m, self._n, self._k = fn.arguments[-3:]

    def write(self) -> None:
        fn, done, words = self._fn, self._fn.label(), self._words
        if not words.turned:
            way, tiles = self._along_n, [(1, VECTORS), (4, 2), *[(ROWS, 2)] * (words.target.vector_registers > 16)]
        elif words.dtype.kind == "f":
            way, tiles = self._along_k, [(1, 2), (4, 1), (ROWS, 1)]
        else:
            way, tiles = self._in_any_order, [(1, 1), (4, 2), (ROWS, 1 + (words.target.vector_registers > 16))]
        for rows, vectors in tiles:
            with fn.if_(self._m <= (ROWS if rows == tiles[-1][0] else rows)):
                way(rows, vectors)
                fn.jump(done)
        fn.place(done)

    def _along_n(self, height: int, vectors: int) -> None:
        """Adds a few rows of B at a time to all the sums."""
        fn, words, (terms, lanes) = self._fn, self._words, self._words.patch
        depth, columns = _STEPS * terms, vectors * lanes
        with fn.range(0, self._k, depth) as front, fn.range(0, self._n, columns) as column:
            offsets = [words.offset(column + part * lanes, self._group_stride) for part in range(vectors)]
            with fn.range(0, self._m if height > 1 else 1, height) as top:
                # A row past the last one repeats that, and stores the same results.
                rows = [top, *[fn.minimum(top + row, self._m - 1) for row in range(1, height)]]
                places = [self._total + (row * self._total_pitch + column * WORD) for row in rows]
                sums, a = Sums(fn, words.dot, places, vectors), [self._a + row * A_PITCH for row in rows]
                with fn.range(front, front + depth, terms) as k:
                    b = [self._b + (k + term) * self._pitch for term in range(terms)]
                    for row in b if height > 1 else ():  # with one row, the CPU's own prefetching does better
                        for line in range(0, words.nbytes(columns), CACHE_LINE):
                            fn.prefetch(row + (depth * self._pitch + offsets[0] + line), soon=False)
                    factors = [next(words.read([row + offset for row in b], self._group_stride)) for offset in offsets]
                    sums.add([row + k * words.dot.element.itemsize for row in a], factors)
                sums.store()

    def _in_any_order(self, height: int, vectors: int) -> None:
        """Integer sums are exact, so B need not be turned: each of its columns gives a vector of partial sums."""
        fn, dot, words = self._fn, self._words.dot, self._words._replace(turned=False, along_k=True)
        size, depth = dot.lanes * WORD, dot.lanes * dot.terms
        partials = fn.alloca(vector(I32, height * dot.lanes**2), CACHE_LINE)
        with fn.range(0, self._n, dot.lanes) as left:
            with fn.range(0, dot.lanes, vectors) as lane:
                sums = [[fn.variable(0, dot.type) for _ in range(vectors)] for _ in range(height)]
                columns = [self._b + (left + lane + index) * self._pitch for index in range(vectors)]
                with fn.range(0, self._k, depth) as front:
                    offset = words.offset(front, self._group_stride)
                    factors = [next(words.read([column + offset], self._group_stride)) for column in columns]
                    for row, totals in enumerate(sums):
                        a = fn.load(dot.type, self._a + (front * dot.element.itemsize + row * A_PITCH))
                        for total, b in zip(totals, factors, strict=True):
                            total.set(dot.add(total.get(), a, b))
                for row, totals in enumerate(sums):
                    for index, total in enumerate(totals):
                        fn.store(total.get(), partials + (lane + (row * dot.lanes + index)) * size)
            with fn.range(0, self._m) as line:
                place = self._total + (line * self._total_pitch + left * WORD)
                parts = [fn.load(dot.type, partials + (line * dot.lanes + index) * size) for index in range(dot.lanes)]
                fn.store(fn.load(dot.type, place) + _totals(parts), place)

    def _along_k(self, height: int, vectors: int) -> None:
        """Finishes a few columns at a time. They are far apart, so that each lane reads one long run of memory, which
        comes nearly twice as fast as many short ones. An odd distance keeps the runs in different cache sets."""
        fn, dot = self._fn, self._words.dot
        columns, left = vectors * dot.lanes, fn.variable(0)
        tile = fn.alloca(vector(I32, height * columns))
        fn.fill(tile, 0, height * columns * WORD)

        def exchange(column: Value, spread: Value, is_done: bool) -> None:
            with fn.range(0, self._m) as row:
                corner = self._total + (row * self._total_pitch + column * WORD)
                for lane in range(columns):
                    near, far = tile + (row * columns + lane) * WORD, corner + spread * (lane * WORD)
                    fn.store(fn.load(I32, near if is_done else far), far if is_done else near)

        with fn.loop() as (_, end):
            fn.jump_if(left.get() >= self._n, end)
            spread = (self._n - left.get()) // columns - 1 | 1
            with fn.range(left.get(), left.get() + spread) as column:
                exchange(column, spread, False)
                sums = Sums(fn, dot, [tile + row * columns * WORD for row in range(height)], vectors)
                self._add_columns(sums, height, vectors, self._b + column * self._pitch, spread * self._pitch)
                sums.store()
                exchange(column, spread, True)
            left.set(left.get() + spread * columns)

    def _add_columns(self, sums: Sums, height: int, vectors: int, b: Value, pitch: Value) -> None:
        """A second vector hides the first one's latency. It stays a cache line behind, so as not to evict its lines."""
        fn, words, (lanes, depth) = self._fn, self._words, self._words.patch
        lag = min(CACHE_LINE * 8 // words.dtype.bits, DEPTH_UNIT)
        phases: list[tuple[Operand, Operand, list[int]]] = [(0, self._k, [0])]
        if vectors == 2:
            phases = [(0, lag, [0]), (lag, self._k, [0, 1]), (self._k, self._k + lag, [1])]

        def read(part: int, front: Value) -> Iterator[Value]:
            corner = b + (part * lanes * pitch + words.offset(front, self._group_stride))
            return words.read([corner + pitch * lane for lane in range(lanes)], self._group_stride)

        for start, stop, parts in phases:
            with fn.range(start, stop, depth) as front:
                a = [self._a + (front - part * lag) * words.dot.element.itemsize for part in parts]
                for step, factors in enumerate(zip(*[read(part, front - part * lag) for part in parts], strict=True)):
                    for part, first, factor in zip(parts, a, factors, strict=True):
                        sums.add([first + (row * A_PITCH + step * WORD) for row in range(height)], [factor], part)


def _totals(vectors: list[Value]) -> Value:
    """Lane i of the result is the sum of vector i."""
    fn, lanes = vectors[0].fn, len(vectors)
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [
            fn.shuffle(a, b, range(0, 2 * lanes, 2)) + fn.shuffle(a, b, range(1, 2 * lanes, 2)) for a, b in pairs
        ]
    return vectors[0]
