"""The element-wise template."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import pyasc

from .base import Launches, Shape, Template, name_of, stage_of
from .stages import DEPTH, Run, Sink
from .traits import OpTraits


class EleWise(Template):
    """An operator that calls `compute(*inputs, *outputs, *temps, *scalars)` on each tile of equally long tensors.

    The tensors are local, and their `GetSize()` is the tile's count. `hyper` goes to `pyasc.tiling.elewise`.
    """

    def __init__(self, compute: Callable[..., Any], traits: OpTraits, **hyper: Any) -> None:
        stage = self._stage = stage_of(compute, traits)
        pyasc.tiling.elewise(0, traits, **hyper)  # so that a bad hyper-parameter is reported here
        self.traits, self._hyper = traits, hyper
        tensors, depth = len(traits.inputs + traits.outputs), hyper.get("n_buffer_num", DEPTH)

        def kernel(tiling: pyasc.tiling.EleWiseTiling, workspace: None, *operands: Any) -> None:
            core, tile = pyasc.GetBlockIdx(), tiling.tiled_cnt
            start = (core * tiling.num_per_block + min(core, tiling.tail_block_cnt)) * tile
            stop = start + (tiling.num_per_block + (1 if core < tiling.tail_block_cnt else 0)) * tile
            if core == tiling.block_num - 1:
                stop += tiling.tail_elem_cnt
            sink = Sink(pyasc.TPipe(), stage, operands[:tensors], operands[tensors:], tile, depth)
            for offset in range(start, stop, tile):
                sink.write(Run(offset, min(tile, stop - offset)))

        super().__init__(name_of(compute), traits.inputs + traits.outputs, kernel)

    def _plan(self, shapes: Sequence[Shape], options: dict[str, Any]) -> Launches:
        total = math.prod(shapes[0])
        if any(math.prod(shape) != total for shape in shapes):
            raise self._refusal(
                f"the tensors must all have as many elements, but have the shapes "
                f"{', '.join(map(str, shapes))}: use the Broadcast template to stretch one"
            )
        tiling = pyasc.tiling.elewise(total, self.traits, **self._hyper)
        return Launches([(tiling.block_num if total else 0, tiling)])
