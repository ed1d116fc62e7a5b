"""The reduction template."""
from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pyasc
from pyasc import DType, GlobalAddress, LocalTensor

from .base import Plan, Shape, Template, post_stage, pre_stage, single_dtype
from .grid import MIN_ELEMENTS_PER_CORE, Axis, Grid, cut, locate, merged, offset_of, share
from .stages import Run, Sink, Source, Stage, Temps, copy_stage, tile_length
from .traits import OpTraits

_MIN_ELEMENTS_PER_PART = 64 * 1024  # sharing one output among cores costs a barrier


class Reduction(NamedTuple):
    """An associative and commutative operation, as instructions.

    `merge(dst, src0, src1, count)` combines two tiles, and `identity` is the result for no elements.
    `reduce(dst, src, work, count)`, if given, folds a float tile into `dst[0]`; other tiles are folded by merging.
    """

    merge: Callable[..., None]
    identity: float
    reduce: Callable[..., None] | None = None


SUM = Reduction(pyasc.Add, 0, pyasc.ReduceSum)
MAX = Reduction(pyasc.Max, -math.inf, pyasc.ReduceMax)
MIN = Reduction(pyasc.Min, math.inf, pyasc.ReduceMin)
PRODUCT = Reduction(pyasc.Mul, 1)


class ReduceTiling(NamedTuple):
    """An item's result is merged from `steps` partial ones, which `parts` cores share if the items are few.

    A step is one position of the `reduced` axes. If the last axis is reduced, it is `inner`, and a step covers only
    one of its `inner_pieces` tiles.
    """

    grid: Grid
    tile: int
    steps: int
    steps_per_part: int
    parts: int | None
    outputs: int
    inner: int | None
    inner_pieces: int
    reduced: tuple[Axis, ...]


def normalize_axes(axis: Any, rank: int) -> tuple[int, ...]:
    """The axes that None, an integer or a sequence of them means in NumPy, or a ValueError."""
    if axis is None:
        return tuple(range(rank))
    try:
        axes = [operator.index(entry) for entry in (axis if isinstance(axis, Sequence) else [axis])]
    except TypeError:
        raise ValueError(f"axis must be None, an integer or a sequence of integers, not {axis!r}") from None
    for entry in axes:
        if not -rank <= entry < rank:
            raise ValueError(f"axis {entry} is out of range for a tensor of {rank} dimensions")
    if len({entry % rank for entry in axes}) < len(axes):
        raise ValueError(f"axis {axis} names an axis twice")
    return tuple(sorted(entry % rank for entry in axes))


def reduced_shape(shape: Shape, axes: Sequence[int], keepdims: bool) -> Shape:
    return tuple(1 if index in axes else extent for index, extent in enumerate(shape) if keepdims or index not in axes)


def plan_reduce(shape: Shape, axes: Sequence[int], dtype: DType, pre: Stage | None, post: Stage) -> Plan:
    groups = merged(shape, (index in axes for index in range(len(shape))))
    kept: list[Axis] = []
    reduced: list[Axis] = []
    for index, (extent, is_reduced) in enumerate(groups):
        (reduced if is_reduced else kept).append(Axis(extent, math.prod(size for size, _ in groups[index + 1:])))
    inner = reduced.pop().extent if groups and groups[-1][1] else None

    # Besides the source and the sink: three temporaries, and a queue of one buffer each way for partial results.
    tile = tile_length(Source.bytes_per_element(pre, [dtype]) + Sink.bytes_per_element(post, 1) + 5 * dtype.itemsize)
    cores, elements = pyasc.get_platform().aiv_cores, math.prod(shape)
    outputs = math.prod(axis.extent for axis in kept)
    width = tile
    if inner is not None and elements:
        width = min(tile, max(pyasc.ceildiv(outputs, cores), MIN_ELEMENTS_PER_CORE * outputs // elements))
    grid = cut(kept, width, elements)

    pieces = 1 if inner is None else pyasc.ceildiv(inner, tile)
    steps = pieces * math.prod(axis.extent for axis in reduced)
    parts = min(steps, min(cores, elements // _MIN_ELEMENTS_PER_PART) // max(1, grid.num_blocks))
    tiling = ReduceTiling(grid, tile, steps, steps, None, outputs, inner, pieces, tuple(reduced))
    if parts < 2:
        return Plan(grid.num_blocks, tiling)
    steps_per_part = pyasc.ceildiv(steps, parts)
    parts = pyasc.ceildiv(steps, steps_per_part)
    tiling = tiling._replace(steps_per_part=steps_per_part, parts=parts)
    return Plan(grid.num_blocks * parts, tiling, parts * outputs * dtype.itemsize)


class Reducer:
    """Device code. `others` are post's further inputs and the outputs."""

    def __init__(self, tiling: ReduceTiling, reduction: Reduction, dtype: DType, pre: Stage | None, post: Stage,
                 inputs: Sequence[GlobalAddress], others: Sequence[GlobalAddress], scalars: Sequence[Any]) -> None:
        self.tiling, self.reduction, self.dtype = tiling, reduction, dtype
        self.pipe = pyasc.TPipe()
        self.source = Source(self.pipe, pre, inputs, scalars, tiling.tile)
        self.sink = Sink(self.pipe, post, others, scalars, tiling.tile)
        self.temps = Temps(self.pipe, (dtype, dtype, dtype), tiling.tile)

    def run(self, workspace: GlobalAddress) -> None:
        tiling = self.tiling
        if tiling.parts is None:
            self._reduce_share(pyasc.GetBlockIdx(), 0, self.sink)
            return
        block, part = divmod(pyasc.GetBlockIdx(), tiling.parts)
        partials = workspace.astype(self.dtype)
        self._reduce_share(block, part, Sink(self.pipe, copy_stage(self.dtype), (partials + part * tiling.outputs,), (),
                                             tiling.tile, depth=1))
        source = Source(self.pipe, None, (partials,), (), tiling.tile, depth=1)
        pyasc.SyncAll()
        if part == 0:
            self._merge_parts(block, source)

    def _reduce_share(self, block: int, part: int, sink: Sink) -> None:
        tiling = self.tiling
        first, last = share(tiling.grid, block)
        for item in range(first, last):
            src, dst, count = locate(tiling.grid, item)
            total = self._identity(count)
            for step in range(part * tiling.steps_per_part, min((part + 1) * tiling.steps_per_part, tiling.steps)):
                if tiling.inner is None:
                    self._merge(total, self.source, Run(src + offset_of(step, tiling.reduced), count))
                else:
                    self._merge_rows(total, src, step, tiling.inner)
            sink.write(Run(dst, count), total)

    def _merge_parts(self, block: int, partials: Source) -> None:
        first, last = share(self.tiling.grid, block)
        for item in range(first, last):
            _, dst, count = locate(self.tiling.grid, item)
            total = self._identity(count)
            for part in range(self.tiling.parts or 0):
                self._merge(total, partials, Run(part * self.tiling.outputs + dst, count))
            self.sink.write(Run(dst, count), total)

    def _identity(self, count: int) -> LocalTensor:
        total, identity = self.temps.get(count)[0], self.reduction.identity
        if self.dtype.kind != "f":
            identity = int(max(self.dtype.limits[0], min(identity, self.dtype.limits[1])))
        pyasc.Duplicate(total, identity, count)
        return total

    def _merge(self, total: LocalTensor, source: Source, region: Run) -> None:
        buffer, (values,) = source.read(region)
        self.reduction.merge(total, total, values, region.count)
        source.free(buffer)

    def _merge_rows(self, total: LocalTensor, src: int, step: int, inner: int) -> None:
        """Folds one tile of the last axis for each element of `total`."""
        tiling, count = self.tiling, total.GetSize()
        position, piece = divmod(step, tiling.inner_pieces)
        start = src + offset_of(position, tiling.reduced) + piece * tiling.tile
        length = min(tiling.tile, inner - piece * tiling.tile)
        _, folded, work = self.temps.get(tiling.tile)
        for row in range(count):
            buffer, (values,) = self.source.read(Run(start + row * tiling.grid.cols.stride, length))
            if self.reduction.reduce is not None and self.dtype.kind == "f":
                self.reduction.reduce(folded[row:], values, work, length)
            else:
                folded.SetValue(row, self._fold_by_merging(values, work, length))
            self.source.free(buffer)
        self.reduction.merge(total, total, folded, count)

    def _fold_by_merging(self, values: LocalTensor, work: LocalTensor, length: int) -> Any:
        block = 32 // self.dtype.itemsize
        while length > block:
            half = pyasc.align_up(pyasc.ceildiv(length, 2), block)
            self.reduction.merge(values, values, values[half:], length - half)
            length = half
        for index in range(1, length):  # a vector operand cannot start inside a block
            work.SetValue(0, values.GetValue(index))
            self.reduction.merge(values, values, work, 1)
        return values.GetValue(0)


class Reduce(Template):
    """An operator for `outputs = post(reduce(pre(*inputs)), *extras)`, called as `op(*inputs, *extras, *outputs)`.

    `axis=` is as in NumPy. Without it, the reduced axes are those where the outputs have length 1, or all for 0-d
    outputs. `pre` and `post` are `EleWise` operators, or functions `(src, dst, *scalars)`. Scalars follow the outputs,
    and both stages get them.
    """

    def __init__(self, reduction: Reduction, traits: OpTraits, *, pre: Any = None, post: Any = None) -> None:
        if not isinstance(reduction, Reduction):
            raise TypeError(f"the reduction must be pyasc.templates.SUM, MAX, MIN, PRODUCT or a Reduction, not "
                            f"{reduction!r}")
        dtype = single_dtype("Reduce", traits)
        first, last = pre_stage(pre, (dtype,)), post_stage(post, (dtype,)) or copy_stage(dtype)
        inputs = first.traits.inputs if first else (dtype,)
        tensors = inputs + last.traits.inputs[1:] + last.traits.outputs
        self.traits, self._stages, self._inputs = traits, (dtype, first, last), len(inputs)

        def kernel(tiling: ReduceTiling, workspace: GlobalAddress, *operands: Any) -> None:
            Reducer(tiling, reduction, dtype, first, last, operands[:len(inputs)], operands[len(inputs):len(tensors)],
                    operands[len(tensors):]).run(workspace)

        super().__init__("reduce", tensors, kernel)

    def _plan(self, shapes: Sequence[Shape], options: dict[str, Any]) -> Plan:
        shape = self._common_shape(shapes[:self._inputs], "the inputs")
        result = self._common_shape(shapes[self._inputs:], "the outputs and post's further inputs")
        if "axis" in options or not result:
            try:
                axes = normalize_axes(options.pop("axis", None), len(shape))
            except ValueError as error:
                raise self._refusal(str(error)) from None
        elif len(result) == len(shape):
            axes = tuple(index for index, extent in enumerate(result) if extent == 1)
        else:
            raise self._refusal(f"the shapes {shape} and {result} do not tell which axes to reduce: pass axis=")
        accepted = reduced_shape(shape, axes, keepdims=True), reduced_shape(shape, axes, keepdims=False)
        if result not in accepted:
            raise self._refusal(f"reducing the axes {axes} of {shape} gives {accepted[0]} or {accepted[1]}, but the "
                                f"output has shape {result}")
        return plan_reduce(shape, axes, *self._stages)
