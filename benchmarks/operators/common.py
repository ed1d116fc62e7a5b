"""What the operators share: the registry, and helpers for the host and for the device."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

import pyasc as ac
from pyasc import PIPE_V, RoundMode, TPosition, ceildiv, half

CORES = 48
UB_BYTES = 184 * 1024  # without the top 8 KiB, which Select uses
BLOCK = 32  # bytes
PER_BLOCK, PER_REPEAT = 8, 64  # float32 elements
MAX_REPEATS = 255


EXACT, ONE_STEP = (0, 0), (0, 1)
CLOSE = {torch.float32: (1e-5, 1e-5), torch.float16: (2e-3, 1e-3), torch.bfloat16: (1.6e-2, 1e-3)}
PEER_ERROR = 0.02  # of the largest value: a peer may round its intermediates to 16 bits


def tensors_in(nested: Any) -> list[torch.Tensor]:
    return [nested] if torch.is_tensor(nested) else [tensor for part in nested for tensor in tensors_in(part)]


@dataclasses.dataclass
class Case:
    """An operator with its tensors. It unpacks as `ours, formula, inputs, check`."""

    ours: Callable[[], None]  # launches the kernel into `outputs`
    formula: Callable[..., Any]  # the same operator in pure torch, as a function of `inputs`
    inputs: Sequence[Any]
    outputs: Sequence[torch.Tensor]  # one that is also an input is updated in place
    tolerances: Sequence[tuple[float, float]]  # (rtol, atol) for each output
    eager: Sequence[Callable[[], Any]] = ()  # torch's other ways, which return the results, in `outputs` if they can

    def __iter__(self) -> Iterator[Any]:
        return iter((self.ours, self.formula, self.inputs, self.check))

    def is_input(self, output: torch.Tensor) -> bool:
        return any(output is tensor for tensor in self.inputs)

    def check(self, peer: Callable[[], Any] | None = None) -> None:
        """Asserts that our results, or those that a peer returns, are the formula's. The outputs are spoilt first."""
        expected = tensors_in(self.formula(*self.inputs))
        for output in self.outputs:
            if not self.is_input(output):
                output.fill_(math.nan if output.is_floating_point() else -77)
        if peer is None:
            self.ours()
        results = tensors_in(peer()) if peer else self.outputs
        for got, want, (rtol, atol) in zip(results, expected, self.tolerances, strict=True):
            if peer and want.is_floating_point():
                atol = PEER_ERROR * float(want.abs().max())
            torch.testing.assert_close(got, want.to(got.dtype), rtol=rtol, atol=atol)


CASES: dict[str, Callable[..., Case]] = {}
NEARBY: dict[str, list[dict[str, Any]]] = {}


def case(**nearby: Sequence[Any]) -> Callable[[Callable[..., Case]], Callable[..., Case]]:
    """Registers an operator, with other values for the keywords that give its size."""

    def register(function: Callable[..., Case]) -> Callable[..., Case]:
        CASES[function.__name__] = function
        NEARBY[function.__name__] = [dict(zip(nearby, values)) for values in zip(*nearby.values())]
        return function

    return register


# ---- Host helpers ----


class Split(NamedTuple):
    """Units of work over cores. The first `big_cores` take one more than the others."""

    cores: int
    small: int
    big_cores: int


def split(units, cores=None):
    cores = cores or min(CORES, units)
    return Split(cores, units // cores, units % cores)


def uniform(seed, shape, dtype=torch.float32, low=-1.0, high=1.0):
    return (torch.rand(shape, generator=torch.Generator().manual_seed(seed)) * (high - low) + low).to(dtype)


def integers(seed, shape, low, high, dtype=torch.int32):
    return torch.randint(low, high, shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


# ---- Device helpers ----


def my_share(work):
    """This core's first unit, and how many it has."""
    core = ac.GetBlockIdx()
    if core < work.big_cores:
        return core * (work.small + 1), work.small + 1
    return core * work.small + work.big_cores, work.small


def global_tensor(address):
    tensor = ac.GlobalTensor()
    tensor.SetGlobalBuffer(address)
    return tensor


def queue(pipe, position, buffers, size):
    que = ac.TQue(position, 1)
    pipe.InitBuffer(que, buffers, size)
    return que


def scratch(pipe, size):
    buf = ac.TBuf(TPosition.VECCALC)
    pipe.InitBuffer(buf, size)
    return buf


def sync(event):
    event_id = ac.GetTPipePtr().FetchEventID(event)
    ac.SetFlag(event, event_id)
    ac.WaitFlag(event, event_id)


def barrier():
    ac.PipeBarrier(PIPE_V)


def load(dst, src, count, rows=1, gm_gap=0, ub_gap=0):
    """`rows` bursts of `count` elements. The gap is in elements in GM, and in blocks in UB."""
    size = dst.dtype.itemsize
    ac.DataCopyPad(
        dst, src, ac.DataCopyExtParams(rows, count * size, gm_gap * size, ub_gap, 0), ac.DataCopyPadExtParams()
    )


def store(dst, src, count, rows=1, gm_gap=0, ub_gap=0):
    size = src.dtype.itemsize
    ac.DataCopyPad(dst, src, ac.DataCopyExtParams(rows, count * size, ub_gap, gm_gap * size, 0))


def narrow(dst, src, count):
    ac.Cast(dst, src, RoundMode.CAST_NONE if dst.dtype == half else RoundMode.CAST_RINT, count)
    barrier()


def widen(dst, src, count):
    ac.Cast(dst, src, RoundMode.CAST_NONE, count)


class RowKernel:
    """Walks this core's rows in tiles of `tiling.tile_rows`."""

    def process(self):
        first, count = my_share(self.t.work)
        tiles = ceildiv(count, self.t.tile_rows)
        for i in range(tiles):
            row = first + i * self.t.tile_rows
            rows = self.t.tile_rows if i < tiles - 1 else count - i * self.t.tile_rows
            self.copy_in(row, rows)
            self.compute(rows)
            self.copy_out(row, rows)


class RowTiling(NamedTuple):
    work: Split
    tile_rows: int
    cols: int
