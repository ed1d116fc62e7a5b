"""How the operators' kernels move tiles. 16-bit floats are widened on the way in and rounded on the way out."""

from __future__ import annotations

import pyasc
from pyasc import DType, GlobalAddress, LocalTensor, RoundMode, TPipe, TPosition
from pyasc.templates.stages import DEPTH, SCRATCH_BYTES, Run, global_tensor

HALVES = (pyasc.float16, pyasc.bfloat16)
FLOATS = [pyasc.float32, *HALVES]

# Two 16-bit buffers and a wide one take as much UB as a float32 queue, so one tiling serves every dtype.
STREAM_DTYPE = pyasc.float32


def even_tiling(total: int, streams: int) -> pyasc.tiling.EvenTiling:
    return pyasc.tiling.even(total, STREAM_DTYPE, streams, DEPTH, reserved=SCRATCH_BYTES)


def even_share(total: int, block_length: int) -> tuple[int, int]:
    """This core's first element or row, and the one after its last."""
    start = pyasc.GetBlockIdx() * block_length
    return start, min(start + block_length, total)


def scratch(pipe: TPipe, dtype: DType, count: int) -> LocalTensor:
    buffer = pyasc.TBuf(TPosition.VECCALC)
    pipe.InitBuffer(buffer, count * dtype.itemsize)
    return buffer.Get(dtype)


class _Stream:
    def __init__(self, pipe: TPipe, position: TPosition, address: GlobalAddress, tile: int) -> None:
        self.gm, self.queue = global_tensor(address), pyasc.TQue(position, DEPTH)
        pipe.InitBuffer(self.queue, DEPTH, tile * address.dtype.itemsize)
        self.wide = scratch(pipe, pyasc.float32, tile) if address.dtype in HALVES else None


class Reader(_Stream):
    """Loads tiles of an input. Each is `free`d before the next is loaded."""

    def __init__(self, pipe: TPipe, address: GlobalAddress, tile: int) -> None:
        super().__init__(pipe, TPosition.VECIN, address, tile)

    def load(self, offset: int, count: int) -> LocalTensor:
        local = self.queue.AllocTensor(self.gm.dtype)
        Run(offset, count).load(local, self.gm)
        self.queue.EnQue(local)
        local = self.queue.DeQue()
        if self.wide is None:
            return local
        pyasc.Cast(self.wide, local, RoundMode.CAST_NONE, count)
        self.queue.FreeTensor(local)
        return self.wide

    def free(self, tile: LocalTensor) -> None:
        if self.wide is None:
            self.queue.FreeTensor(tile)


class Writer(_Stream):
    """Hands out tiles of an output to fill, and stores them."""

    def __init__(self, pipe: TPipe, address: GlobalAddress, tile: int) -> None:
        super().__init__(pipe, TPosition.VECOUT, address, tile)

    def alloc(self) -> LocalTensor:
        return self.queue.AllocTensor(self.gm.dtype) if self.wide is None else self.wide

    def store(self, tile: LocalTensor, offset: int, count: int) -> None:
        local = tile
        if self.wide is not None:
            local = self.queue.AllocTensor(self.gm.dtype)
            pyasc.Cast(local, tile, RoundMode.CAST_RINT, count)
        self.queue.EnQue(local)
        local = self.queue.DeQue()
        Run(offset, count).store(self.gm, local)
        self.queue.FreeTensor(local)
