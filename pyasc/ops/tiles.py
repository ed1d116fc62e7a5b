"""How the operators' kernels move tiles. 16-bit floats are widened on the way in and rounded on the way out."""

from __future__ import annotations

import math
from collections.abc import Sequence

import pyasc
from pyasc import DType, GlobalAddress, GlobalTensor, LocalTensor, RoundMode, TPipe, TPosition
from pyasc.templates.reduce import normalize_axes
from pyasc.templates.stages import DEPTH, SCRATCH_BYTES, Run, global_tensor

HALVES = (pyasc.float16, pyasc.bfloat16)
FLOATS = [pyasc.float32, *HALVES]
INDICES = {pyasc.int32, pyasc.int64}

# Two 16-bit buffers and a wide one take as much UB as a float32 queue, so one tiling serves every dtype.
STREAM_DTYPE = pyasc.float32


def even_tiling(total: int, streams: int) -> pyasc.tiling.EvenTiling:
    return pyasc.tiling.even(total, STREAM_DTYPE, streams, DEPTH, reserved=SCRATCH_BYTES)


def even_share(total: int, block_length: int) -> tuple[int, int]:
    """This core's first element or row, and the one after its last."""
    start = pyasc.GetBlockIdx() * block_length
    return start, min(start + block_length, total)


def around(shape: Sequence[int], axis: int) -> tuple[int, int, int]:
    """The number of elements before an axis, along it and after it. A 0-d tensor counts as a vector, as in torch."""
    shape = shape or (1,)
    (axis,) = normalize_axes(axis, len(shape))
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def row_pitch(cols: int) -> int:
    """The elements between rows in UB, so that each starts on a 32-byte block in any float type."""
    return pyasc.align_up(cols, 16)


class Rows:
    """A region of `rows` runs of `cols` elements, which are `step` apart in GM and `row_pitch(cols)` apart in UB."""

    def __init__(self, offset: int, rows: int, cols: int, step: int) -> None:
        self.offset, self.rows, self.cols, self.step, self.pitch = offset, rows, cols, step, row_pitch(cols)

    def _bursts(self, dtype: DType) -> tuple[int, int, int]:
        """A row's bytes, the bytes between rows in GM, and the whole blocks between them in UB."""
        size = dtype.itemsize
        return self.cols * size, (self.step - self.cols) * size, (self.pitch - self.cols) * size // 32

    def load(self, local: LocalTensor, src: GlobalTensor) -> None:
        length, gm_gap, ub_gap = self._bursts(src.dtype)
        extent = pyasc.DataCopyExtParams(self.rows, length, gm_gap, ub_gap, 0)
        pyasc.DataCopyPad(local, src[self.offset :], extent, pyasc.DataCopyPadExtParams())

    def store(self, dst: GlobalTensor, local: LocalTensor) -> None:
        length, gm_gap, ub_gap = self._bursts(dst.dtype)
        pyasc.DataCopyPad(dst[self.offset :], local, pyasc.DataCopyExtParams(self.rows, length, ub_gap, gm_gap, 0))


def _cast(dst: LocalTensor, src: LocalTensor, mode: RoundMode, region: Run | Rows) -> None:
    if isinstance(region, Run):
        pyasc.Cast(dst, src, mode, region.count)
    else:
        for row in range(region.rows):
            pyasc.Cast(dst[row * region.pitch :], src[row * region.pitch :], mode, region.cols)


def scratch(pipe: TPipe, dtype: DType, count: int) -> LocalTensor:
    buffer = pyasc.TBuf(TPosition.VECCALC)
    pipe.InitBuffer(buffer, count * dtype.itemsize)
    return buffer.Get(dtype)


class _Channel:
    def __init__(self, pipe: TPipe, position: TPosition, address: GlobalAddress, tile: int) -> None:
        self.gm, self.queue = global_tensor(address), pyasc.TQue(position, DEPTH)
        pipe.InitBuffer(self.queue, DEPTH, tile * address.dtype.itemsize)
        self.wide = scratch(pipe, pyasc.float32, tile) if address.dtype in HALVES else None


class Reader(_Channel):
    """Loads tiles of an input. Each is `free`d before the next is loaded."""

    def __init__(self, pipe: TPipe, address: GlobalAddress, tile: int) -> None:
        super().__init__(pipe, TPosition.VECIN, address, tile)

    def load(self, offset: int, count: int) -> LocalTensor:
        return self.read(Run(offset, count))

    def read(self, region: Run | Rows) -> LocalTensor:
        local = self.queue.AllocTensor(self.gm.dtype)
        region.load(local, self.gm)
        self.queue.EnQue(local)
        local = self.queue.DeQue()
        if self.wide is None:
            return local
        _cast(self.wide, local, RoundMode.CAST_NONE, region)
        self.queue.FreeTensor(local)
        return self.wide

    def free(self, tile: LocalTensor) -> None:
        if self.wide is None:
            self.queue.FreeTensor(tile)


class Writer(_Channel):
    """Hands out tiles of an output to fill, and stores them."""

    def __init__(self, pipe: TPipe, address: GlobalAddress, tile: int) -> None:
        super().__init__(pipe, TPosition.VECOUT, address, tile)

    def alloc(self) -> LocalTensor:
        return self.queue.AllocTensor(self.gm.dtype) if self.wide is None else self.wide

    def store(self, tile: LocalTensor, offset: int, count: int) -> None:
        self.write(tile, Run(offset, count))

    def write(self, tile: LocalTensor, region: Run | Rows) -> None:
        local = tile
        if self.wide is not None:
            local = self.queue.AllocTensor(self.gm.dtype)
            _cast(local, tile, RoundMode.CAST_RINT, region)
        self.queue.EnQue(local)
        local = self.queue.DeQue()
        region.store(self.gm, local)
        self.queue.FreeTensor(local)


class Folder:
    """Folds a float32 tile into a scalar."""

    def __init__(self, pipe: TPipe, tile: int) -> None:
        self.work, self.result = scratch(pipe, pyasc.float32, tile), scratch(pipe, pyasc.float32, 1)

    def sum(self, values: LocalTensor, count: int) -> float:
        pyasc.ReduceSum(self.result, values, self.work, count)
        return self.result.GetValue(0)

    def max(self, values: LocalTensor, count: int) -> float:
        pyasc.ReduceMax(self.result, values, self.work, count)
        return self.result.GetValue(0)
