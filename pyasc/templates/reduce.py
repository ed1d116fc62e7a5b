"""The reduction template."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import pyasc
from pyasc import DType, GlobalAddress, LocalTensor

from .base import Launches, Shape, Template
from .grid import MIN_ELEMENTS_PER_CORE, Axis, Grid, cut, locate, merged, offset_of, share
from .stages import DEPTH, Run, Sink, Source, Stage, Temps, copy_stage, tile_length
from .traits import OpTraits

_MIN_ELEMENTS_PER_PART = 32 * 1024  # sharing one output among cores costs a second launch
_ROWS_PER_ITEM = 256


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


class Tiles(NamedTuple):
    """What fits UB: tiles of `across` where the last axis is kept, or else tiles of `along` for `rows` outputs."""

    across: int
    rows: int
    along: int


class ReduceTiling(NamedTuple):
    """An item's result is merged from `steps` partial ones. A step is one position of the `reduced` axes. If the last
    axis is reduced, it is `inner`, and a step covers only one of its `inner_pieces` tiles.

    If the items are few, `parts` cores share the steps of each, and a second launch merges their `outputs` results.
    """

    grid: Grid
    tile: int
    output_tile: int
    steps: int
    inner: int | None
    inner_pieces: int
    reduced: tuple[Axis, ...]
    outputs: int
    parts: int | None = None
    from_workspace: Annotated[bool, pyasc.ConstExpr] = False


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


def plan_reduce(shape: Shape, axes: Sequence[int], dtype: DType, pre: Stage | None, post: Stage) -> Launches:
    # A work buffer goes with the source. With the sink go two temporaries, and the queue that stands in for either
    # at the workspace.
    per_input = max(Source.bytes_per_element(pre, [dtype]), DEPTH * dtype.itemsize) + dtype.itemsize
    per_output = Sink.bytes_per_element(post, 1) + (DEPTH + 2) * dtype.itemsize
    tile = tile_length(per_input + per_output)
    rows = min(tile, _ROWS_PER_ITEM)
    # A tile's repeats are folded one after another, so in 16 bits a longer one would be less accurate.
    tiles = Tiles(tile, rows, tile if dtype.bits == 16 else tile_length(per_input, reserved=rows * per_output))
    tiling = _tile(shape, axes, tiles)
    blocks = tiling.grid.num_blocks
    cores = min(pyasc.get_platform().aiv_cores, math.prod(shape) // _MIN_ELEMENTS_PER_PART)
    parts = min(tiling.steps, cores // max(1, blocks))
    if parts < 2:
        return Launches([(blocks, tiling)])
    merging = _tile((parts, tiling.outputs), (0,), tiles)._replace(from_workspace=True)
    return Launches(
        [(blocks * parts, tiling._replace(parts=parts)), (merging.grid.num_blocks, merging)],
        parts * tiling.outputs * dtype.itemsize,
    )


def _tile(shape: Shape, axes: Sequence[int], tiles: Tiles) -> ReduceTiling:
    groups = merged(shape, (index in axes for index in range(len(shape))))
    kept: list[Axis] = []
    reduced: list[Axis] = []
    for index, (extent, is_reduced) in enumerate(groups):
        (reduced if is_reduced else kept).append(Axis(extent, math.prod(size for size, _ in groups[index + 1 :])))
    inner = reduced.pop().extent if groups and groups[-1][1] else None

    elements, outputs = math.prod(shape), math.prod(axis.extent for axis in kept)
    tile, output_tile = (tiles.across, tiles.across) if inner is None else (tiles.along, tiles.rows)
    width = output_tile
    if inner is not None and elements:
        share_of_outputs = pyasc.ceildiv(outputs, pyasc.get_platform().aiv_cores)
        width = min(width, max(share_of_outputs, MIN_ELEMENTS_PER_CORE * outputs // elements))
    pieces = 1 if inner is None else pyasc.ceildiv(inner, tile)
    steps = pieces * math.prod(axis.extent for axis in reduced)
    return ReduceTiling(cut(kept, width, elements), tile, output_tile, steps, inner, pieces, tuple(reduced), outputs)


class Reducer:
    """Device code. `others` are post's further inputs and the outputs."""

    def __init__(
        self,
        tiling: ReduceTiling,
        reduction: Reduction,
        dtype: DType,
        pre: Stage | None,
        post: Stage,
        inputs: Sequence[GlobalAddress],
        others: Sequence[GlobalAddress],
        scalars: Sequence[Any],
        workspace: GlobalAddress,
    ) -> None:
        self.tiling, self.reduction, self.dtype = tiling, reduction, dtype
        self.block, self.first_step, self.last_step = pyasc.GetBlockIdx(), 0, tiling.steps
        if tiling.parts is not None:
            self.block, part = divmod(self.block, tiling.parts)
            self.first_step, self.last_step = [tiling.steps * edge // tiling.parts for edge in (part, part + 1)]
            post, others = copy_stage(dtype), (workspace.astype(dtype) + part * tiling.outputs,)
        if tiling.from_workspace:
            pre, inputs = None, (workspace.astype(dtype),)
        pipe = pyasc.TPipe()
        self.source = Source(pipe, pre, inputs, scalars, tiling.tile)
        self.sink = Sink(pipe, post, others, scalars, tiling.output_tile)
        self.temps, self.work = Temps(pipe, (dtype, dtype), tiling.output_tile), Temps(pipe, (dtype,), tiling.tile)

    def run(self) -> None:
        tiling = self.tiling
        first, last = share(tiling.grid, self.block)
        for item in range(first, last):
            src, dst, count = locate(tiling.grid, item)
            total = self._identity(count)
            for step in range(self.first_step, self.last_step):
                if tiling.inner is None:
                    buffer, (values,) = self.source.read(Run(src + offset_of(step, tiling.reduced), count))
                    self.reduction.merge(total, total, values, count)
                    self.source.free(buffer)
                else:
                    self._merge_rows(total, src, step, tiling.inner)
            self.sink.write(Run(dst, count), total)

    def _identity(self, count: int) -> LocalTensor:
        total, identity = self.temps.get(count)[0], self.reduction.identity
        if self.dtype.kind != "f":
            identity = int(max(self.dtype.limits[0], min(identity, self.dtype.limits[1])))
        pyasc.Duplicate(total, identity, count)
        return total

    def _merge_rows(self, total: LocalTensor, src: int, step: int, inner: int) -> None:
        """Folds one tile of the last axis for each element of `total`."""
        tiling, count = self.tiling, total.GetSize()
        position, piece = divmod(step, tiling.inner_pieces)
        start = src + offset_of(position, tiling.reduced) + piece * tiling.tile
        length = min(tiling.tile, inner - piece * tiling.tile)
        (_, folded), (work,) = self.temps.get(tiling.output_tile), self.work.get(tiling.tile)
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
            raise TypeError(
                f"the reduction must be pyasc.templates.SUM, MAX, MIN, PRODUCT or a Reduction, not {reduction!r}"
            )
        (dtype, first, last), tensors, split = self._between_stages("Reduce", traits, pre, post)

        def kernel(tiling: ReduceTiling, workspace: GlobalAddress, *operands: Any) -> None:
            inputs, others, scalars = split(operands)
            Reducer(tiling, reduction, dtype, first, last, inputs, others, scalars, workspace).run()

        super().__init__("reduce", tensors, kernel)

    def _plan(self, shapes: Sequence[Shape], options: dict[str, Any]) -> Launches:
        shape = self._common_shape(shapes[: self._inputs], "the inputs")
        result = self._common_shape(shapes[self._inputs :], "the outputs and post's further inputs")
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
            raise self._refusal(
                f"reducing the axes {axes} of {shape} gives {accepted[0]} or {accepted[1]}, but the "
                f"output has shape {result}"
            )
        return plan_reduce(shape, axes, *self._stages)
