"""One tile of C inside the cube: how it starts, takes products, and is rounded and stored."""

from __future__ import annotations

from typing import NamedTuple

from ...ir import ops
from ...ir.dtypes import DType, float32, int32, uint64
from ...ir.expr import Expr, Scalar
from ...ir.memory import GM, Access, Space, whole
from ...ir.product import ROW_ALIGNMENT, Multiply
from ...ir.statements import Copy, Map, Shape
from ..builder import CUBE_ONLY, current, emit, inline, instruction_name, require
from ..memory.transfer import transfer
from ..scalars import align_up, ceildiv, for_each
from ..vector.dequantize import word_fields
from .matrices import Matrix

MAX_OBJECTS = 4
_TILE_ROWS, _TILE_COLUMNS = 512, 256
STORE, ADD = 0, 1
_CAPACITY, _MAX_COLUMNS = _TILE_ROWS * _TILE_COLUMNS, 8192
_MAX_DEPTH = 16384  # of one primitive, which Ctrl-C cannot interrupt
ATOMICS = {1: ("add", ops.add), 2: ("max", ops.maximum), 3: ("min", ops.minimum)}
_SUMS = Space("cube accumulators", MAX_OBJECTS * _CAPACITY * 4)
_ROUNDED = Space("cube output", _CAPACITY * 2)
_ROW = Space("cube row", _MAX_COLUMNS * uint64.itemsize)  # a bias, or the words of a quantisation
_FIELDS = [Space(f"cube {name}", _MAX_COLUMNS * 4) for name in ("scales", "offsets", "signs")]
_RECTIFIED = Space("cube ReLU", _CAPACITY * 4)
_REPEATED = {"A": Space("cube scalar", 32), "B": Space("cube scalar of B", 32)}


def best_tile(rows: Scalar) -> tuple[Scalar, Scalar]:
    """What suits a CPU's caches, where the tiling does not dictate it. A few rows want long runs of B."""
    return _TILE_ROWS, _TILE_COLUMNS * ops.select(rows <= 2, 16, ops.select(rows <= 8, 4, 1))


class Factor(NamedTuple):
    """A or B, or the part of it from row and column `start` on. If it `is_uniform`, one row stands for all."""

    matrix: Matrix
    transposed: bool
    start: tuple[Scalar, Scalar] = (0, 0)
    is_uniform: bool = False

    def corner(self, row: Scalar, column: Scalar) -> Access:
        if self.is_uniform:
            return self.matrix.corner(0, 0)._replace(strides=(0,))
        row, column = row - self.start[0], column - self.start[1]
        return self.matrix.corner(column, row) if self.transposed else self.matrix.corner(row, column)


def repeated(value: Scalar, dtype: DType, name: str) -> Factor:
    """One value everywhere: a single NZ row that every strip shares. For A, that row is all there is."""
    row = Access(whole(_REPEATED[name]), dtype, name=name)
    emit(Map((_REPEATED[name].nbytes // dtype.itemsize,), row, ops.splat(value, dtype)))
    return Factor(Matrix(row, 0, 8), False, is_uniform=name == "B")


class Tile(NamedTuple):
    """`row` and `column` are its place in this core's part of C."""

    slot: Scalar
    dtype: DType
    row: Scalar
    column: Scalar
    height: Scalar
    width: Scalar
    space: Space = _SUMS

    @property
    def shape(self) -> Shape:
        return self.height, self.width

    @property
    def sums(self) -> Access:
        pitch = align_up(self.width, ROW_ALIGNMENT) * self.dtype.itemsize
        return Access(whole(self.space).moved(self.slot * _CAPACITY * self.dtype.itemsize), self.dtype, (pitch,))

    def check_fits(self) -> None:
        require(
            ops.and_(self.width <= _MAX_COLUMNS, self.height * align_up(self.width, ROW_ALIGNMENT) <= _CAPACITY),
            "field-overflow",
            f"{instruction_name()}: a tile of {{}} x {{}} is far beyond the 128 KiB of L0C: make "
            "base_m and base_n smaller",
            *self.shape,
        )

    def clear(self) -> None:
        emit(Map(self.shape, self.sums, ops.splat(0, self.dtype)))

    def fill(self, bias: Access) -> None:
        row = self._columns_of(bias)._replace(strides=(0,))
        emit(Map(self.shape, self.sums, ops.lift(ops.cast(ops.operand(0, bias.dtype), self.dtype)), (row,)))

    def _columns_of(self, vector: Access) -> Access:
        row = Access(whole(_ROW), vector.dtype)
        emit(Copy((self.width,), row, Matrix(vector, 0).moved(self.column).origin))
        return row

    def multiply(self, a: Factor, b: Factor, first: Scalar, depth: Scalar) -> None:
        """Adds `depth` terms along K, from number `first` on."""

        def add(part: Scalar) -> None:
            done = part * _MAX_DEPTH
            emit(
                Multiply(
                    (*self.shape, ops.minimum(depth - done, _MAX_DEPTH)),
                    self.sums,
                    a.corner(self.row, first + done),
                    b.corner(first + done, self.column),
                    a.transposed,
                    b.transposed,
                )
            )

        for_each(ceildiv(depth, _MAX_DEPTH), add)

    def rectified(self) -> Tile:
        """A copy with no negative sums, as a partial sum may go on from the original."""
        copy = self._replace(slot=0, space=_RECTIFIED)
        emit(Map(self.shape, copy.sums, ops.lift(ops.maximum(ops.operand(0, self.dtype), 0)), (self.sums,)))
        return copy

    def rounded(self, dtype: DType) -> Access:
        return self.sums if dtype is self.dtype else self._mapped(ops.cast(ops.operand(0, self.dtype), dtype))

    def quantised(self, dtype: DType, words: Access | Scalar) -> Access:
        """`words` is one uint64 for all, or a vector of them."""
        if isinstance(words, Access):
            word, sources = ops.operand(0, words.dtype), (self._columns_of(words),)
        else:
            word, sources = ops.splat(words, uint64), ()  # type: ignore[assignment]
        fields = [ops.cast(field, float32) for field in word_fields(ops.cast(word, uint64))]
        rows = [Access(whole(space), float32) for space in _FIELDS[: 1 if dtype.kind == "f" else None]]
        for row, field in zip(rows, fields, strict=False):
            emit(Map((self.width,), row, field, sources))
        scale, offset, signed = (ops.operand(index, float32) for index in (1, 2, 3))
        value = ops.cast(ops.operand(0, self.dtype), float32) * scale
        if dtype.kind != "f":
            least = signed * -128
            value = ops.cast(ops.clamp(ops.rint(value) + offset, least, least + 255), int32)
        return self._mapped(ops.cast(value, dtype), *[row._replace(strides=(0,)) for row in rows])

    def _mapped(self, value: Expr, *rows: Access) -> Access:
        result = Access(whole(_ROUNDED), value.dtype, (align_up(self.width, ROW_ALIGNMENT) * value.dtype.itemsize,))
        emit(Map(self.shape, result, value, (self.sums, *rows)))
        return result

    def store(self, values: Access, dst: Access, atomic: Scalar) -> None:
        if not dst.group:
            _put(self.shape, dst, values, atomic)
            return
        c0, strips = dst.group, self.width // dst.group
        rows = dst._replace(group=0, group_stride=0)
        _put(
            (strips, self.height, c0),
            rows._replace(strides=(dst.group_stride, *dst.strides)),
            values._replace(strides=(values.nbytes(c0), *values.strides)),
            atomic,
        )
        if c0 == 1:
            return
        _put(
            (self.height, self.width % c0),
            rows._replace(span=dst.span.moved(strips * dst.group_stride)),
            values._replace(span=values.span.moved(values.nbytes(strips * c0))),
            atomic,
        )


@inline
def _put(shape: Shape, dst: Access, src: Access, atomic: Scalar) -> None:
    if atomic == STORE:
        _copy(shape, dst, src)
    for number in (1, 2, 3):
        if atomic == number:
            _combine(shape, dst, src, number)


def _copy(shape: Shape, dst: Access, src: Access) -> None:
    """The core's atomic mode reaches the cube only where the kernel itself runs there."""
    if current().has(CUBE_ONLY):
        transfer(shape, dst, src)
    else:
        emit(Copy(shape, dst, src))


def _combine(shape: Shape, dst: Access, src: Access, atomic: int) -> None:
    name, combine = ATOMICS[atomic]
    if dst.span.space is GM:
        emit(Copy(shape, dst, src, name))
    else:
        emit(Map(shape, dst, combine(ops.operand(0, dst.dtype), ops.operand(1, dst.dtype)), (dst, src)))
