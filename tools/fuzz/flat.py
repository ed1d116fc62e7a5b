"""Writes a random kernel whose tile is one row, from any instructions, queues and control flow.

A right kernel never reads unwritten UB, nor a float's bits as another type, since a NaN's payload is unspecified.
A wrong one is a right one with some numbers made absurd and some queue calls dropped or repeated.
"""

import random
import re

import numpy as np

import pyasc

from .instructions import CASTS, MOVABLE, NUMBERS, OVERWRITING, STRIDED, UPDATING
from .program import PRELUDE, Launch, Program, fenced, indented, random_values

ROOM = 6144  # bytes of each buffer that keeps its contents
MAX_TILE = 256
ABSURD = ("-1", "-8", "0", "2**31", "2**62", "-2**62", "2**63 - 1", "-2**63", "65536", "4096", "wild", "-wild", "3")


class Writer:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        pick = self.random.choice
        self.dtype = pick((*NUMBERS, "float32", "float32", "bfloat16"))
        # The dtype of each buffer that is loaded at the start, and may be stored at the end.
        self.kept = (self.dtype, self.dtype, pick(MOVABLE), pick(("int32", "int16", "float32")))
        self.tiles = []  # queue tensors whose first `n` elements are written
        self.plainness = pick((0.5, 0.9, 1.0))  # plain kernels fuse, and odd ones test that the rest do not
        self.streams = self.chance(0.2)  # it computes from tile to tile, so that its tiles merge

    def chance(self, probability):
        return self.random.random() < probability

    def is_plain(self):
        return self.chance(self.plainness) or self.streams

    def roomy(self, dtype):
        """Integer buffers are seen through every integer type."""
        names = [
            f"t{index}" + ("" if kind == dtype else f".ReinterpretCast({dtype})")
            for index, kind in enumerate(self.kept)
            if kind == dtype or "int" in kind and "int" in dtype
        ]
        view = "" if self.is_plain() else self.random.choice(("[32:]", "[64:]", "[shift:]", "[32 * (step % 3):]"))
        if len(names) > 1 and not self.is_plain() and self.chance(0.3):
            return f"({names[0]}, {names[1]})[step % 2]{view}"
        return self.random.choice(names) + view

    def dtypes(self):
        integers = ("int16", "int32", "uint16", "uint32") if any("int" in kind for kind in self.kept) else ()
        return sorted({*self.kept, *integers})

    def operand(self, dtype, count):
        use_tile = dtype == self.dtype and count == "n" and self.tiles and (self.chance(0.6) or self.streams)
        return self.random.choice(self.tiles) if use_tile else self.roomy(dtype)

    def fill(self, code, dtype, dst=None):
        pick, number = self.random.choice, self.random.randrange
        count = "n" if dst or self.is_plain() else pick(("tile", "align_up(n, 16)", "77", "(n + 1) // 2", "1", "3"))
        fixed = {"d": dst or self.operand(dtype, count), "D": self.roomy(dtype), "n": count}
        small = lambda: pick((str(number(13)), f"(step + {number(9)}) % 13"))  # noqa: E731
        fields = {
            "a": lambda: self.operand(dtype, count),
            "b": lambda: self.operand(dtype, count),
            "A": lambda: self.roomy(dtype),
            "B": lambda: self.roomy(dtype),
            "k": lambda: f"({small()})",
            "s": lambda: pick(("0.5", "-3", "0", "1e-3", "step", "carried", "-0.0", "70000")),
            "r": lambda: pick(("1", "2", "3", "(1 + step % 3)")),
            "m": lambda: pick(
                (
                    "64",
                    "128",
                    "n",
                    str(number(1, 130)),
                    f"[{number(2**64)}, {number(2**64)}]",
                    "[0x5555 << step % 40, 1]",
                )
            ),
            "u": lambda: pick(("UnaryRepeatParams()", f"UnaryRepeatParams({number(1, 3)}, {number(3)}, {small()}, 4)")),
            "v": lambda: pick(
                ("BinaryRepeatParams()", f"BinaryRepeatParams(1, {number(3)}, step % 2, {number(17)}, 8, {small()})")
            ),
            "cmp": lambda: "CMPMODE." + pick(("LT", "GT", "EQ", "LE", "GE", "NE")),
        }
        return re.sub(r"\{(\w+)\}", lambda match: fixed.get(match[1]) or fields[match[1]](), code)

    def instruction(self, templates, dst=None):
        dtype = self.dtype if dst or self.streams or self.chance(0.7) else self.random.choice(self.dtypes())
        fitting = [template for template in templates if dtype in template.dtypes]
        return self.fill(self.random.choice(fitting).code, dtype, dst) if fitting else "pass"

    def casts(self, dst=None):
        """A chain through one buffer, which is read only as it was last written."""
        dtype = self.dtype if dst or self.chance(0.7) else self.random.choice(self.dtypes())
        source, lines = self.operand(dtype, "n"), []
        for step in range(6):
            targets = [to for start, to in CASTS if start == dtype]
            if not targets:
                break
            to = self.random.choice(targets)
            is_last = step > 0 and (to == self.dtype if dst else to in self.dtypes())
            target = (dst or self.operand(to, "n")) if is_last else f"chain{step % 2}.Get({to})"
            lines.append(f"Cast({target}, {source}, RoundMode.CAST_{self.random.choice(CASTS[dtype, to])}, n)")
            if is_last:
                return "\n".join(lines)
            source, dtype = target, to
        return self.instruction(OVERWRITING, dst)

    def statement(self, depth=0):
        if self.is_plain():
            return self.random.choice(
                (lambda: self.instruction(OVERWRITING),) * 3 + (lambda: self.instruction(UPDATING), self.casts)
            )()
        if depth == 2 or self.chance(0.6):
            return self.instruction(STRIDED)
        heading = self.random.choice(
            ("if step % 2:", "if n < tile:", "if n % 8 and carried > 0:", f"for k{depth} in range(step % 3):")
        )
        body = [self.statement(depth + 1) for _ in range(self.random.randint(1, 2))]
        if heading.startswith("for") and self.chance(0.5):
            body.insert(1, f"if n % 3 == k{depth}:\n    {self.random.choice(('break', 'continue'))}")
        otherwise = f"\nelse:\n{indented(self.statement(depth + 1))}" if self.chance(0.3) else ""
        return f"{heading}\n{indented(*body)}{otherwise}"

    def copy(self, dst, src, count, pad):
        return (
            f"DataCopyPad({dst}, {src}, DataCopyExtParams(1, {count} * size, 0, 0, 0){pad})"
            if self.chance(0.7) or not pad
            else f"DataCopy({dst}, {src}, align_up({count}, 32 // size))"
        )

    def fetch(self, name, offset):
        count = f"min(tile, stop - {offset})" if offset != "offset" else "n"
        pad = ", DataCopyPadExtParams()" if self.is_plain() else f", DataCopyPadExtParams(True, 0, -{count} % 8, 2)"
        return (
            f"local = {name}_queue.AllocTensor({name}.dtype)\n"
            f"{self.copy('local', f'{name}_gm[{offset}:]', count, pad)}\n{name}_queue.EnQue(local)"
        )

    def tile(self):
        """What comes before the loop over tiles, and its body."""
        prefetches = not self.is_plain()
        before = f"if start < stop:\n{indented(self.fetch('x', 'start'))}" if prefetches else "pass"
        lines = [
            f"if offset + tile < stop:\n{indented(self.fetch('x', '(offset + tile)'))}"
            if prefetches
            else self.fetch("x", "offset"),
            self.fetch("y", "offset"),
            "a = x_queue.DeQue()",
            "b = y_queue.DeQue()",
        ]
        self.tiles = ["a", "b"]
        lines += [self.statement() for _ in range(self.random.randint(0, 4))]
        if self.chance(0.3):  # so that later instructions make a second pass over the tiles
            lines.insert(self.random.randint(4, len(lines)), "carried = t3.GetValue(step % 5) * 0.5")
        lines += [
            "c = z_queue.AllocTensor(z.dtype)",
            self.casts("c") if self.chance(0.3) else self.instruction(OVERWRITING, "c"),
        ]
        self.tiles.append("c")
        lines += [self.statement() for _ in range(self.random.randint(0, 3))]
        lines += ["z_queue.EnQue(c)", "c = z_queue.DeQue()", self.copy("z_gm[offset:]", "c", "n", "")]
        if self.chance(0.3):
            lines.append(self.copy("y_gm[offset:]", self.random.choice(self.tiles), "n", ""))
        return before, [*lines, "x_queue.FreeTensor(a)", "y_queue.FreeTensor(b)", "z_queue.FreeTensor(c)", "step += 1"]

    def spoil(self, lines):
        lines = "\n".join(lines).split("\n")
        for _ in range(self.random.randint(1, 3)):
            place = self.random.randrange(len(lines))
            numbers = list(re.finditer(r"(?<![\w.*])(\d+|n|offset|shift|tile)(?![\w.(*]| =)", lines[place]))
            if "_queue" in lines[place] and self.chance(0.7):
                indent = re.match(" *", lines[place])[0]
                lines[place] = self.random.choice(
                    (f"{indent}if wild == step:\n    {lines[place]}", f"{lines[place]}\n{lines[place]}")
                )
            elif numbers:
                start, end = self.random.choice(numbers).span()
                lines[place] = f"{lines[place][:start]}({self.random.choice(ABSURD)}){lines[place][end:]}"
        return [line for line in lines if "range(" not in line or not re.search(r"2\*\*|wild", line)]

    def program(self, wrong):
        before, body = self.tile()
        stored = [index for index in range(len(self.kept)) if self.chance(0.3)]
        room = f"{ROOM} // t{{0}}.dtype.itemsize"
        source = _KERNEL.format(
            tile=self.random.choice(("tile", "tile", "64")),
            room=ROOM,
            before=indented(before),
            buffers=self.random.choice((2, 2, 3)),
            max_tile=MAX_TILE,
            loads=indented(*[f"t{index} = kept(k{index})" for index in range(len(self.kept))]),
            body=indented(indented(*(self.spoil(body) if wrong else body))),
            stores=indented(
                "pass",
                *[
                    f"DataCopy(tensor(r{index})[GetBlockIdx() * {room}:], t{index}, {room})".format(index)
                    for index in stored
                ],
            ),
        )
        return Program(PRELUDE + source, self.chance(0.8), self.launch, is_absurd=wrong)

    def launch(self, number, spoilt):
        """In one block, the three main arrays may overlap."""
        rng = np.random.default_rng([self.seed, number, spoilt])
        tile = int(rng.choice([16, 48, 128, MAX_TILE]))
        total = int(rng.choice([1, tile, 3 * tile, rng.integers(1, 5 * tile)]))
        blocks = int(rng.choice([1, 1, 3]))

        def array(name, count):
            return fenced(random_values(rng, name, count), rng.random() < 0.7)

        if blocks == 1 and rng.random() < 0.6:
            shared = array(self.dtype, 2 * total + 40)
            arrays = {name: shared[rng.choice([0, 0, 1, 8, 40, total]) :][:total] for name in "xyz"}
        else:
            arrays = {name: array(self.dtype, total) for name in "xyz"}
        for prefix, copies in (("k", 1), ("r", blocks)):
            for index, name in enumerate(self.kept):
                arrays[f"{prefix}{index}"] = array(name, copies * ROOM // getattr(pyasc, name).itemsize)
        arrays["bits"] = array("uint8", ROOM)
        arrays["places"] = fenced(4 * rng.integers(0, 1000, ROOM // 4).astype(np.uint32), True)
        shift, wild = 32 * int(rng.integers(0, 3)), int(rng.choice([1, 2**62, 2**40 + 8, 2**63 - 1, 300]))
        scalars = {"total": total, "block_length": -(-total // blocks), "tile": tile, "shift": shift, "wild": wild}
        return Launch(blocks, arrays, scalars)


_KERNEL = """

def kept(address):
    result = buffer({room}).Get(address.dtype)
    DataCopy(result, tensor(address), {room} // address.dtype.itemsize)
    return result


def fuzzed(x, y, z, k0, k1, k2, k3, r0, r1, r2, r3, bits, places, total, block_length, tile, shift, wild):
    tile, size, start = {tile}, x.dtype.itemsize, GetBlockIdx() * block_length
    stop, step, carried = min(start + block_length, total), 0, 1.5
    x_gm, y_gm, z_gm = tensor(x), tensor(y), tensor(z)
    pipe = TPipe()
    x_queue, y_queue, z_queue = TQue(TPosition.VECIN, 2), TQue(TPosition.VECIN, 1), TQue(TPosition.VECOUT, 1)
    for que in (x_queue, y_queue, z_queue):
        pipe.InitBuffer(que, {buffers}, tile * size + 32)
    chain0, chain1 = buffer(8 * tile), buffer(8 * {max_tile})
    flags, table, offsets = kept(bits), kept(bits), kept(places)
    blocks = buffer(256).Get(uint32)
    for j in range(64):
        blocks.SetValue(j, offsets.GetValue(j) // 32 * 32)
{loads}
{before}
    for offset in range(start, stop, tile):
        n = min(tile, stop - offset)
{body}
{stores}
"""
