"""The types and sizes of a kernel over rows, and the arguments that go with them."""

import random

import numpy as np

import pyasc
from pyasc import align_up, ceildiv

from ..program import Launch, fenced, random_values

# The types of the inputs, of the arithmetic and of the output.
_TYPES = (
    *[("float32", "float32", "float32")] * 7,
    *[("float16", "float16", "float16")] * 3,
    *[("float16", "float32", "float16")] * 2,
    ("bfloat16", "float32", "bfloat16"),
    ("float16", "float32", "int8"),
    ("float32", "float32", "float16"),
    ("int32", "int32", "int32"),
    ("int16", "int16", "int16"),
)
_MAX_TILE = 2400  # elements, so that all of a kernel's buffers fit in UB
SMALL = 1536  # elements of a buffer that holds a block or less for each row
BAD = (301, 301, 2**20, -(2**20), 2**40)  # none of them leaves a view on a block and inside UB


def itemsize(dtype: str) -> int:
    return getattr(pyasc, dtype).itemsize


class Shape:
    """`total` rows of `cols` elements lie `width` apart in GM. A tile has `tile_rows` of them, `pitch` apart in UB."""

    def __init__(self, seed: int) -> None:
        self.seed, rng = seed, random.Random(f"{seed} shape")
        self.source, self.dtype, self.result = rng.choice(_TYPES)
        self.lanes = 256 // itemsize(self.dtype)
        self.unit = 32 // min(itemsize(self.source), itemsize(self.result))  # so that rows of any type start on a block
        self.is_short = rng.random() < 0.5  # a row is at most one repeat, or else at least one
        self.is_aligned = rng.random() < 0.45
        self.is_sly = rng.random() < 0.35  # it has a near miss, so its buffers are roomy and filled beforehand
        self.is_atomic = rng.random() < 0.12 and self.result == self.source
        self.has_full_tiles = rng.random() < 0.15
        tight = "cols" if self.is_aligned else f"align_up(cols, {self.unit})"
        # A size that is missing here is an argument.
        self.formulas = {"pitch": rng.choice((tight, tight, tight, f"{tight} + {self.unit}", None))}
        self.formulas["width"] = rng.choice(("cols", "cols", None))
        self.constants: dict[str, int] = {}
        drawn = self._tile(rng)
        self.constants = {name: drawn[name] for name in ("cols", "tile_rows") if rng.random() < 0.35}
        self.is_dense = self.formulas == {"pitch": "cols", "width": "cols"}

    def _tile(self, rng: random.Random) -> dict[str, int]:
        lanes, unit = self.lanes, self.unit
        while True:
            if self.is_short:
                cols = rng.choice((lanes, lanes // 2, rng.randint(1, unit), *rng.sample(range(1, lanes), 3)))
            else:
                cols = rng.choice((lanes, 2 * lanes, rng.randint(lanes, 600), *rng.sample(range(lanes, 3 * lanes), 3)))
            cols = align_up(cols, unit) if self.is_aligned else cols
            sizes = {"cols": cols, "tile_rows": rng.choice((1, 2, 3, 4, 5, 8, 8, 9, 16, 19)), **self.constants}
            if (sizes["tile_rows"] + 2) * (sizes["cols"] + 3 * unit) <= _MAX_TILE + 1000 * (sizes["tile_rows"] < 3):
                break
        sizes["pitch"] = align_up(sizes["cols"], unit) + unit * rng.choice((0, 0, 1, 2))
        sizes["width"] = sizes["cols"] + rng.choice((0, 1, 3)) * (unit if self.is_aligned else 1)
        return sizes | {
            name: eval(formula, {"align_up": align_up}, sizes) for name, formula in self.formulas.items() if formula
        }

    def definitions(self) -> list[str]:
        known = self.constants | self.formulas
        return [f"{name} = {value}" for name, value in known.items() if value]

    def arrays(self) -> dict[str, str]:
        """The dtype of each array that a kernel may take."""
        inputs = dict.fromkeys(("x", "y", "weights"), self.source)
        others = dict.fromkeys(("noise", "extra", "stats", "sums"), self.dtype)
        return {**inputs, "z": self.result, "again": self.result, **others, "ids": "int32", "places": "uint32"}

    def launch(self, source: str, number: int, spoilt: bool) -> Launch:
        """The first two launches have one block. A spoilt one differs from its right twin in one thing."""
        rng = random.Random(f"{self.seed} launch {number}")
        sizes = self._tile(rng)
        blocks, tile_rows = 1 if number < 2 else rng.choice((2, 3)), sizes["tile_rows"]
        tiles = rng.choice((1, 2, 2, 3) if tile_rows < 8 and blocks == 1 else (1, 2))
        share = tiles * tile_rows - (0 if self.has_full_tiles else rng.randrange(tile_rows))
        total = max(blocks * share - (0 if self.has_full_tiles else rng.randint(0, share) * (blocks > 1)), 1)
        scalars = {"total": total, "share": share, **sizes, "mode": (number + self.seed // 2) % 2, "bad": 0}
        values = self._values(source, blocks, scalars, np.random.default_rng([self.seed, number]))
        arrays = {name: fenced(array, rng.random() < 0.7) for name, array in values.items()}
        if rng.random() < 0.35:
            self._overlap(arrays, rng, (0,) if blocks > 1 else (0, 0, 1, self.unit, sizes["width"], 3 * sizes["width"]))
        if spoilt:
            _spoil(source, arrays, scalars, rng)
        return Launch(blocks, arrays, scalars)

    def _values(self, source: str, blocks: int, sizes: dict[str, int], rng: np.random.Generator) -> dict:
        total, cols, pitch, width = sizes["total"], sizes["cols"], sizes["pitch"], sizes["width"]
        slack = self.is_sly * (2 * width + (total + 8) * self.unit)
        counts = {"weights": cols + slack, "noise": 2 * _MAX_TILE, "stats": 2 * total + slack, "sums": blocks * pitch}
        specials, values = rng.choice([0, 0, 0.004]), {}
        for name, dtype in self.arrays().items():
            if f"tensor({name})" not in source:
                continue
            if name == "ids":
                repeats = self.is_atomic or blocks == 1
                array = np.resize(rng.integers(0, total, total) if repeats else rng.permutation(total), total + slack)
            elif name == "places":  # each element of a tile takes another of its own row
                starts = np.arange(sizes["tile_rows"] * pitch) // pitch * pitch
                array = (starts + rng.integers(0, cols, starts.size)) * itemsize(self.dtype)
            else:
                count = counts.get(name, (total - 1) * width + cols + slack)
                array = rng.integers(0, 4, count) if self.is_atomic else random_values(rng, dtype, count, specials)
            values[name] = array.astype(getattr(pyasc, dtype).dtype)
        return values

    def _overlap(self, arrays: dict, rng: random.Random, shifts: tuple[int, ...]) -> None:
        """Only arrays of one type overlap, since a NaN's bits are unspecified."""
        names = [name for name in ("x", "y", "z", "weights", "extra") if name in arrays]
        names = [name for name in names if arrays[name].dtype == arrays["z"].dtype and rng.random() < 0.8]
        shared = fenced(np.resize(arrays["z"], arrays["z"].size + max(shifts)), True)
        arrays.update({name: shared[rng.choice(shifts) :][: arrays[name].size] for name in names})


def _spoil(source: str, arrays: dict, scalars: dict[str, int], rng: random.Random) -> None:
    """Sets off the kernel's own mistake, or puts a wild entry late in a table, or cuts an array short."""
    tables = [name for name in ("ids", "places") if name in arrays]
    if "bad *" in source and rng.random() < 0.8:
        scalars["bad"] = rng.choice(BAD)
    elif tables and rng.random() < 0.7:
        name = rng.choice(tables)
        stop = scalars["total" if name == "ids" else "cols"]
        arrays[name][rng.randrange(stop // 2, stop)] = rng.choice((2**20 + 1, 2**30))
    else:
        name = rng.choice([name for name in arrays if name not in ("noise", "ids", "places")])
        rows = ceildiv(scalars["total"], 2)
        kept = arrays[name][: max(arrays[name].size - rng.randint(33, 40 + rows * scalars["width"]), 1)]
        arrays[name] = fenced(kept, True)
