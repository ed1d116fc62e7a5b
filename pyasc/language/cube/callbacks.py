"""The functions by which a C++ program moves a Matmul's tiles itself: into L1, and out of L0C."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ...chip.table import BLOCK_BYTES, GM, L0C, TPosition
from ...errors import CompileError
from ...ir import events
from ...ir.dtypes import DType, int8
from ...ir.memory import Access, per_block
from ...ir.statements import Discard
from .. import state
from ..builder import emit, instruction_name, note
from ..kinds import IN_CALLBACK
from ..tensors import GlobalTensor, LocalTensor, Tensor
from .accumulator import ATOMICS, STORE, Factor, Tile
from .fixpipe import scalar_mode
from .fractals import ROWS, up
from .matrices import Matrix, in_l1
from .sums import STRIP_COLUMNS, in_strips

Callback = Callable[..., None]
Axis = tuple[int, int, int, int]  # of a load: its start, its length, the base length, and the length of a full load


class Callbacks(NamedTuple):
    """`copy_out` gets the tile's place in GM, the sums and the fields of a `DataCopyOutParams`. Those of `copy_in`, for
    A and B, get the tensor in L1, the matrix's start in GM, and the tile's two indices and two lengths."""

    copy_out: Callback | None = None
    copy_in: tuple[Callback | None, Callback | None] = (None, None)


def _run(callback: Callback, *arguments: Any) -> None:
    """The Matmul's own events order a callback's work with all that is before and after it."""
    note(events.Barrier())
    IN_CALLBACK.set(True)
    callback(*arguments)
    IN_CALLBACK.set(False)
    note(events.Barrier())


def copy_in(
    callback: Callback, which: int, source: Any, dtype: DType, transposed: bool, rows: Axis, columns: Axis, top: int
) -> Factor:
    """The axes are those of A or B as it is multiplied, however it is stored. The tile ends at byte `top`."""
    if isinstance(source, LocalTensor):
        raise CompileError(f"{instruction_name()}: a callback loads {'AB'[which]} from GM, but it is a LocalTensor")
    unit = max(ROWS, per_block(dtype))
    nbytes = up(rows[3], unit) * up(columns[3], unit) * dtype.bits // 8
    tensor = LocalTensor(int8, (TPosition.A1, TPosition.B1)[which], top - nbytes, nbytes)
    emit(Discard(tensor._span))
    address = source._span if isinstance(source, GlobalTensor) else None
    _run(callback, tensor, address, rows[0] // rows[2], columns[0] // columns[2], rows[1], columns[1])
    origin = Access(tensor._span, dtype, name="AB"[which])
    matrix = in_l1(origin, (columns if transposed else rows)[1], transposed != which)
    return Factor(matrix, transposed, (rows[0], columns[0]))


def copy_out(
    callback: Callback, tile: Tile, base: tuple[int, ...], matrix: Matrix, dst: Access, atomic: int, quant: Any
) -> None:
    if dst.span.space is not GM or isinstance(quant, Tensor):
        raise CompileError(f"{instruction_name()}: copyOut is not supported with a local C or with SetQuantVector")
    height, width = up(tile.height), up(tile.width)
    sums = LocalTensor(int8, TPosition.CO1, 0, min(L0C.nbytes, up(base[0]) * up(base[1]) * tile.dtype.itemsize))
    emit(Discard(sums._span))
    tile.store(tile.sums, in_strips(Access(sums._span, tile.dtype, name="the sums"), height), STORE)
    gap = dst.nbytes((matrix.pitch - tile.height) * matrix.c0) // BLOCK_BYTES
    params = (
        int(scalar_mode(tile.dtype, dst.dtype)),
        width // STRIP_COLUMNS,
        tile.height * STRIP_COLUMNS * tile.dtype.itemsize // BLOCK_BYTES,
        gap if matrix.c0 else matrix.pitch,
        tile.width,
        quant,
        tile.row // base[0],
        tile.column // base[1],
    )
    if atomic != STORE:
        state.set_atomic(ATOMICS[atomic][0])
        state.ATOMIC_DTYPE.set(dst.dtype)
    _run(callback, dst.span, sums, *params)
    if atomic != STORE:
        state.set_atomic("none")
