"""The device code that all templates share: a `Source` brings tiles in, and a `Sink` computes and takes them out.

Both work on a region: any object with a `count` of elements in UB, and `load` and `store` methods that copy them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pyasc
from pyasc import DType, GlobalAddress, GlobalTensor, LocalTensor, TPipe, TPosition

from .traits import OpTraits

DEPTH = 2
SCRATCH_BYTES = 8 * 1024  # the top of UB, which Select and others use on the device


class Stage(NamedTuple):
    """An element-wise step: `compute(*inputs, *outputs, *temps, *scalars)`."""

    compute: Callable[..., None]
    traits: OpTraits


def copy(src: LocalTensor, dst: LocalTensor, *scalars: Any) -> None:
    """Copies a tile's bits within UB."""
    if src.dtype.itemsize in (2, 4):
        bits = pyasc.int16 if src.dtype.itemsize == 2 else pyasc.int32
        pyasc.Adds(dst.ReinterpretCast(bits), src.ReinterpretCast(bits), 0, src.GetSize())
    else:
        pyasc.DataCopy(dst, src, pyasc.align_up(src.GetSize(), 32 // src.dtype.itemsize))


def copy_stage(dtype: DType) -> Stage:
    return Stage(copy, OpTraits(dtype, dtype))


def size_of(dtypes: Sequence[DType]) -> int:
    return sum([dtype.itemsize for dtype in dtypes])


def tile_length(bytes_per_element: int, reserved: int = 0) -> int:
    """The longest tile that fits UB. It is a multiple of 32 elements, so tensors of any dtype stay aligned."""
    return pyasc.tiling.even(0, pyasc.uint8, bytes_per_element, depth=1, reserved=SCRATCH_BYTES + reserved).tile_length


class Run:
    """A region of `count` consecutive elements."""

    def __init__(self, offset: int, count: int) -> None:
        self.offset, self.count = offset, count

    def load(self, local: LocalTensor, src: GlobalTensor) -> None:
        extent = pyasc.DataCopyExtParams(1, self.count * src.dtype.itemsize, 0, 0, 0)
        pyasc.DataCopyPad(local, src[self.offset :], extent, pyasc.DataCopyPadExtParams())

    def store(self, dst: GlobalTensor, local: LocalTensor) -> None:
        extent = pyasc.DataCopyExtParams(1, self.count * dst.dtype.itemsize, 0, 0, 0)
        pyasc.DataCopyPad(dst[self.offset :], local, extent)


def global_tensor(address: GlobalAddress) -> GlobalTensor:
    tensor = pyasc.GlobalTensor()
    tensor.SetGlobalBuffer(address)
    return tensor


def _sized(tensor: LocalTensor, count: int) -> LocalTensor:
    tensor.SetSize(count)
    return tensor


class Temps:
    """A tile of scratch for each dtype."""

    def __init__(self, pipe: TPipe, dtypes: Sequence[DType], tile: int) -> None:
        self.dtypes = dtypes
        self.buffers = tuple([pyasc.TBuf(TPosition.VECCALC) for _ in dtypes])
        for buffer, dtype in zip(self.buffers, dtypes):
            pipe.InitBuffer(buffer, tile * dtype.itemsize)

    def get(self, count: int) -> list[LocalTensor]:
        return [_sized(buffer.Get(dtype), count) for buffer, dtype in zip(self.buffers, self.dtypes)]


class Ports:
    """Global tensors whose tiles lie side by side in one queue's buffers, so that any number need only two events."""

    def __init__(
        self, pipe: TPipe, position: TPosition, addresses: Sequence[GlobalAddress], tile: int, depth: int
    ) -> None:
        self.tensors = tuple([global_tensor(address) for address in addresses])
        self.dtypes = tuple([address.dtype for address in addresses])
        self.tile = tile
        self.queue = pyasc.TQue(position, depth)
        pipe.InitBuffer(self.queue, depth, tile * size_of(self.dtypes))

    def split(self, buffer: LocalTensor, count: int) -> list[LocalTensor]:
        return [
            _sized(buffer[self.tile * size_of(self.dtypes[:index]) :].ReinterpretCast(dtype), count)
            for index, dtype in enumerate(self.dtypes)
        ]

    def load(self, region: Any) -> LocalTensor:
        buffer = self.queue.AllocTensor(pyasc.uint8)
        for local, tensor in zip(self.split(buffer, region.count), self.tensors):
            region.load(local, tensor)
        self.queue.EnQue(buffer)
        return self.queue.DeQue(pyasc.uint8)

    def store(self, region: Any, buffer: LocalTensor) -> None:
        self.queue.EnQue(buffer)
        buffer = self.queue.DeQue(pyasc.uint8)
        for local, tensor in zip(self.split(buffer, region.count), self.tensors):
            region.store(tensor, local)
        self.queue.FreeTensor(buffer)


class Source:
    """Loads tiles of the `addresses`, and puts them through `stage` if there is one."""

    def __init__(
        self, pipe: TPipe, stage: Stage | None, addresses: Sequence[GlobalAddress], scalars: Sequence[Any], tile: int
    ) -> None:
        self.stage, self.scalars = stage, scalars
        self.ports = Ports(pipe, TPosition.VECIN, addresses, tile, DEPTH)
        self.temps = Temps(pipe, () if stage is None else stage.traits.outputs + stage.traits.temps, tile)

    @staticmethod
    def bytes_per_element(stage: Stage | None, dtypes: Sequence[DType]) -> int:
        """The UB that a source of values of `dtypes` takes."""
        if stage is None:
            return DEPTH * size_of(dtypes)
        return DEPTH * size_of(stage.traits.inputs) + size_of(stage.traits.outputs + stage.traits.temps)

    def read(self, region: Any) -> tuple[LocalTensor, list[LocalTensor]]:
        """A buffer to `free` afterwards, and the region's values."""
        buffer = self.ports.load(region)
        inputs = self.ports.split(buffer, region.count)
        if self.stage is None:
            return buffer, inputs
        self.stage.compute(*inputs, *self.temps.get(region.count), *self.scalars)
        return buffer, self.temps.get(region.count)[: len(self.stage.traits.outputs)]

    def free(self, buffer: LocalTensor) -> None:
        self.ports.queue.FreeTensor(buffer)


class Sink:
    """Runs `stage` and stores its outputs. `addresses` are the inputs that `write` lacks, then the outputs."""

    def __init__(
        self,
        pipe: TPipe,
        stage: Stage,
        addresses: Sequence[GlobalAddress],
        scalars: Sequence[Any],
        tile: int,
        depth: int = DEPTH,
    ) -> None:
        loaded = len(addresses) - len(stage.traits.outputs)
        self.stage, self.scalars = stage, scalars
        self.inputs = Ports(pipe, TPosition.VECIN, addresses[:loaded], tile, depth) if loaded else None
        self.outputs = Ports(pipe, TPosition.VECOUT, addresses[loaded:], tile, depth)
        self.temps = Temps(pipe, stage.traits.temps, tile)

    @staticmethod
    def bytes_per_element(stage: Stage, given: int) -> int:
        """The UB that a sink takes when it is handed its first `given` inputs."""
        return DEPTH * size_of(stage.traits.inputs[given:] + stage.traits.outputs) + size_of(stage.traits.temps)

    def write(self, region: Any, *values: LocalTensor) -> None:
        inputs = list(values)
        if self.inputs is not None:
            loaded = self.inputs.load(region)
            inputs = inputs + self.inputs.split(loaded, region.count)
        result = self.outputs.queue.AllocTensor(pyasc.uint8)
        self.stage.compute(
            *inputs, *self.outputs.split(result, region.count), *self.temps.get(region.count), *self.scalars
        )
        if self.inputs is not None:
            self.inputs.queue.FreeTensor(loaded)
        self.outputs.store(region, result)
