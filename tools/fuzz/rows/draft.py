"""A kernel while it is written: its buffers, and the ways to apply an instruction to the rows of a tile.

In code, `<<right|near miss|...>>` marks a place where a kernel may be made slightly different, or wrong.
"""

import random
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from ..instructions import MASKABLE, OVERWRITING, UPDATING
from ..program import indented
from .shapes import SMALL, Shape, itemsize

T = TypeVar("T")

COLS = "<<cols|max(cols - 3, 1)|cols + 1|pitch>>"
ROWS = "<<rows|rows - 1|rows + 1>>"
STRIDE = "<<stride|stride + 1|stride - 1>>"
ROW = "<<r * pitch|r * pitch + unit|r * (pitch + unit)|r * (pitch - unit)|(r + 1) * pitch|max(r - 1, 0) * pitch>>"
# These are quick to compile, and make no NaNs that would hide a difference.
_MILD = re.compile(r"(Add|Sub|Mul|Max|Min)s?\(|Abs")


class Rows(NamedTuple):
    """An operand. Its `kind` is "matrix", "row" for one row that all share, or "blocks" for a block to each row."""

    name: str
    kind: str = "matrix"
    start: str = ""

    def view(self, *offsets: str) -> str:
        terms = " + ".join(filter(None, (self.start, *offsets)))
        return f"{self.name}[{terms}]" if terms else self.name

    def row(self) -> str:
        return self.view({"matrix": ROW, "row": "", "blocks": "r * per_block"}[self.kind])

    def column(self, offset: str) -> str:
        return self.view("" if self.kind == "blocks" else offset)

    def strides(self) -> tuple[str, str]:
        """Between blocks, and between repeats when a repeat is a row."""
        return {"matrix": ("1", STRIDE), "row": ("1", "<<0|1>>"), "blocks": ("0", "<<1|0|2>>")}[self.kind]


class Draft:
    def __init__(self, shape: Shape) -> None:
        self.shape, self.dtype, self.random = shape, shape.dtype, random.Random()
        self.before: list[str] = []  # the loop over tiles
        self.body: list[str] = []
        self.frees: list[str] = []
        self.after: list[str] = []
        self.matrices: list[str] = []  # those whose `rows` by `cols` elements are written. The last is the newest.
        self.names = 0

    def pick(self, *options: T) -> T:
        return self.random.choice(options)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def add(self, *lines: str) -> None:
        self.body += lines

    def name(self, stem: str) -> str:
        self.names += 1
        return f"{stem}{self.names}"

    def buffer(self, stem: str, count: str | int = "room", dtype: str = "", filled: bool = False) -> str:
        name, dtype = self.name(stem), dtype or self.dtype
        self.before.append(f"{name} = buffer({count} * {itemsize(dtype)}).Get({dtype})")
        if filled or self.shape.is_sly:
            self.before.append(self.fill(name, count, dtype))
        return name

    def small(self, stem: str) -> str:
        return self.buffer(stem, SMALL)

    def fill(self, name: str, count: str | int, dtype: str) -> str:
        if dtype == self.dtype and self.chance(0.7):
            return f"DataCopy({name}, noise_gm, {count})"
        view, count = (f"{name}.ReinterpretCast(int16)", f"{count} // 2") if dtype == "int8" else (name, count)
        return f"Duplicate({view}, {self.pick(1, 2, 3)}, {count})"

    def queued(self, kind: str, dtype: str) -> tuple[str, str]:
        """A tensor from a new queue, which is freed at the tile's end, and the code that passes it through."""
        que, name = self.name("que"), self.name("m")
        self.before += [f"{que} = {kind}", f"pipe.InitBuffer({que}, {self.pick(1, 2)}, room * {itemsize(dtype)})"]
        self.add(f"{name} = {que}.AllocTensor({dtype})", *[self.fill(name, "room", dtype)] * self.shape.is_sly)
        self.frees.append(f"{que}.FreeTensor({name})")
        return name, f"{que}.EnQue({name})\n{name} = {que}.DeQue({dtype})"

    @property
    def newest(self) -> str:
        return self.matrices[-1]

    def earlier(self) -> str:
        return self.pick(*self.matrices)

    def wrote(self, name: str) -> str:
        self.matrices = [*[other for other in self.matrices if other != name], name]
        return name

    def fresh(self) -> str:
        return self.wrote(self.buffer("m"))

    def target(self) -> str:
        """Where a result goes: over its source, over an older matrix, or into a new one."""
        return self.wrote(self.pick(self.newest, self.earlier())) if self.chance(0.6) else self.fresh()

    def binary(self) -> str:
        return self.pick("Add", "Add", "Sub", "Mul", "Max", "Min") + "({d}, {a}, {b}, {n})"

    def instruction(self, updates: bool = False) -> str:
        """Any element-wise template. One that `updates` may read its destination."""
        templates = [*OVERWRITING, *UPDATING * updates]
        codes = [
            code for code, dtypes in templates if self.dtype in dtypes and re.match(r"\w+\({d}, {a}.*{n}\)$", code)
        ]
        return self.pick(*([code for code in codes if _MILD.match(code)] if self.chance(0.7) else codes))

    def each(self, code: str, *operands: Rows | str, rows: str = "rows", forms: Sequence[str] = (), s: str = "") -> str:
        """Applies a template to `rows` by `cols` elements: all at once, a row at a time, or with a repeat to a row."""
        tensors = [Rows(each) if isinstance(each, str) else each for each in operands][: 2 + ("{b}" in code)]
        kinds = {tensor.kind for tensor in tensors}
        is_maskable = any(code == template.code for template in MASKABLE)
        forms = forms or [
            *["flat"] * 2 * (kinds == {"matrix"}),
            *["rows"] * ("blocks" not in kinds),
            *["repeats"] * is_maskable,
        ]
        form, height = self.pick(*forms), f"<<{rows}|max({rows} - 1, 0)|{rows} + 1>>"

        def call(views: list[str], count: str) -> str:
            scalar = s or self.pick("0.5" if "float" in self.dtype else "2", "-3", "mode + 2", "(row + 1) % 5")
            return code.format(**dict(zip("dab", views)), n=count, s=scalar, k=3)

        def masked(views: list[str], mask: str, repeats: str, strides: list[tuple[str, str]]) -> str:
            fields = ", ".join(stride for group in zip(*strides) for stride in group)
            return call(views, f"{mask}, {repeats}, {'Binary' if len(views) == 3 else 'Unary'}RepeatParams({fields})")

        if form == "flat":
            count = f"{rows} * pitch"
            views = [tensor.view("<<0|unit|pitch>>" if self.shape.is_sly else "") for tensor in tensors]
            return call(views, f"<<{count}|max({count} - 3, 0)|{count} + 5|{rows} * cols>>")
        if form == "rows":
            order = self.pick(*[f"range({height})"] * 7, f"range({rows} - 1, -1, -1)")
            return f"for r in {order}:\n" + indented(call([tensor.row() for tensor in tensors], COLS))
        strides = [tensor.strides() for tensor in tensors]
        if tensors[0] == tensors[1] and self.chance(0.15):  # the other lanes keep what they had
            mask = f"[{self.random.getrandbits(60) | 1:#x} & (1 << min(cols, 60)) - 1, 0]"
            return masked([tensor.view() for tensor in tensors], mask, height, strides)
        if self.shape.is_short and self.chance(0.8):
            mask = "<<cols|max(cols - 3, 1)|min(cols + 1, lanes)|lanes>>"
            return masked([tensor.view() for tensor in tensors], mask, height, strides)
        views = [tensor.column("<<c|c + unit>>") for tensor in tensors]
        if self.chance(0.4):  # the whole repeats, and then the rest
            whole, rest = (
                indented(masked(views, mask, height, strides)) for mask in ("lanes", "<<cols % lanes|unit>>")
            )
            end = "cols - cols % lanes"
            return f"for c in range(0, {end}, lanes):\n{whole}\nc = {end}\nif cols % lanes:\n{rest}"
        mask = "<<min(lanes, cols - c)|lanes|min(lanes - 1, cols - c)>>"
        return "for c in range(0, cols, lanes):\n" + indented(masked(views, mask, height, strides))

    def cast(self, dst: str, src: str, to: str, start: str) -> str:
        mode = "NONE" if itemsize(to) > itemsize(start) else self.pick("RINT", "RINT", "FLOOR", "TRUNC")
        return self.each(f"Cast({{d}}, {{a}}, RoundMode.CAST_{mode}, {{n}})", dst, src)
