"""Puts a kernel together: a load, a few steps and a store, in a loop over tiles.

Each part draws from a generator of its own, so dropping one leaves the others much as they were. A right kernel never
lets unwritten UB reach an output, nor reads a float's bits as another type. A wrong one adds the argument `bad` to one
number, in a late row or tile, and is right while that is 0.
"""

import functools
import random
import re
from collections.abc import Collection

from ..program import PRELUDE, Program, indented
from . import copies
from .draft import Draft
from .shapes import Shape, itemsize
from .steps import STEPS, store_intermediate

_MARK = re.compile(r"<<(?! )(.*?)>>")
# A loop over tiles, and the rows of a tile if the last one may be short.
_LOOPS = (
    ("for row in range(start, stop, tile_rows):", "min(tile_rows, stop - row)"),
    (
        "tiles = ceildiv(stop - start, tile_rows)\nfor i in range(tiles):\n    row = start + i * tile_rows",
        "tile_rows if i < tiles - 1 else stop - row",
    ),
)


def _resolved(code: str, rng: random.Random, change: str) -> str:
    """Keeps what is right at every mark, but for one that takes the `change`: "near" or "wrong"."""
    marks = list(_MARK.finditer(code))
    if change == "wrong":  # a loop must not grow without end
        marks = [mark for mark in marks if not code[: mark.start()].endswith("range(")]
    chosen = rng.choice(marks).start() if marks and change else None

    def resolve(mark: re.Match) -> str:
        right, *misses = mark[1].split("|")
        if mark.start() != chosen:
            return f"({right})" if " " in right and code[mark.end() :].startswith(" *") else right
        if change == "near":
            return f"({rng.choice(misses)})"
        in_rows = ("r", "(r == rows - 1)") * 2 if re.search(r"\br\b", right) else ()
        return f"({right} + bad * {rng.choice(('(row - start)', '(row + rows == stop)', '1', *in_rows))})"

    return _MARK.sub(resolve, code).replace("[0]", "")


def _late_read(k: Draft) -> None:
    """Reads an intermediate result once the output is written: in the tile, or after the last one."""
    buffers = [name for name in k.matrices if any(line.startswith(f"{name} = buffer") for line in k.before)]
    if buffers and k.chance(0.4):
        last = copies.vector(k.pick(*buffers), "sums_gm[GetBlockIdx() * pitch]", "cols", k.dtype)
        k.after.append(f"if start < stop:\n    {last}")
    elif k.matrices:
        store_intermediate(k)


def generate(seed: int, wrong: bool, dropped: Collection[int] = ()) -> Program:
    rng, shape = random.Random(seed), Shape(seed)
    k = Draft(shape)
    fitting = {step: weight for step, (weight, dtypes) in STEPS.items() if shape.dtype in dtypes}
    steps = rng.choices(list(fitting), list(fitting.values()), k=rng.choice((0, 1, 1, 1, 1, 2, 2, 2, 2, 3)))
    endings = [_late_read] * (rng.random() < 0.15) + [copies.second_phase] * (rng.random() < 0.05)
    kind = "TQue(TPosition.VECIN, 1)" if steps else "TQueBind(TPosition.VECIN, TPosition.VECOUT, 1)"
    load = functools.partial(copies.load, array="x", kind=kind)
    store = functools.partial(copies.store, is_computed=bool(steps))
    parts = [load, *steps, store, *endings]
    changeable = [*range(len(steps) + 2), *range(1, len(steps) + 1)]
    changes = {rng.choice(changeable): "near"} if shape.is_sly else {}
    if wrong and rng.random() < 0.6:
        changes[rng.choice(changeable)] = "wrong"
    for index, part in enumerate(parts):
        if index not in dropped or part in (load, store):
            k.random.seed(f"{seed} part {index}")
            done = len(k.body)
            part(k)
            k.body[done:] = [_resolved("\n".join(filter(None, k.body[done:])), k.random, changes.get(index, ""))]
    loop, rows = rng.choice(_LOOPS)
    k.body.insert(0, f"rows = {'tile_rows' if shape.has_full_tiles else rows}")
    code = "\n".join([*k.before, loop, indented(*filter(None, k.body), *k.frees), *k.after])
    source = PRELUDE + _function(shape, code)
    strict = "wrong" in changes.values() or rng.random() < 0.9  # past its buffer, an access depends on addresses
    return Program(source, strict, functools.partial(shape.launch, source), len(parts))


def _function(shape: Shape, code: str) -> str:
    arrays, size = [name for name in shape.arrays() if re.search(rf"\b{name}_gm\b", code)], itemsize(shape.dtype)
    room = "(tile_rows + 2) * (pitch + unit) + lanes" if shape.is_sly else "tile_rows * pitch"
    lines = [
        *shape.definitions(),
        f"size, per_block, lanes, unit = {size}, {32 // size}, {shape.lanes}, {shape.unit}",
        f"stride, room = pitch // per_block, {room}",
        "pipe, start = TPipe(), GetBlockIdx() * share",
        "stop = min(start + share, total)",
        *[f"{name}_gm = tensor({name})" for name in arrays],
    ]
    parameters = ", ".join([*arrays, "total, share, cols, tile_rows, pitch, width, mode, bad"])
    return f"\n\ndef fuzzed({parameters}):\n{indented(*lines, code)}\n"
