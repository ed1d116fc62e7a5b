"""What a kernel does to a tile between loading and storing it. Each step reads the newest matrix."""

from ..instructions import FLOATS, NUMBERS
from ..program import indented
from . import reductions
from .copies import copy, load, load_weights, vector
from .draft import COLS, ROW, ROWS, Draft, Rows


def elementwise(k: Draft) -> None:
    a, b, known = k.newest, k.earlier(), list(k.matrices)
    dst = k.target()
    k.add(k.each(k.instruction(updates=dst in known), dst, a, b))


def second_input(k: Draft) -> None:
    a = k.newest
    load(k, "y")
    b = k.newest
    k.add(k.each(k.binary(), k.target(), a, b))


def bias(k: Draft) -> None:
    a, weights = k.newest, Rows(load_weights(k), "row")
    k.add(k.each(k.binary(), k.target(), *k.pick((a, weights), (weights, a))))


def branch(k: Draft) -> None:
    """On a condition that is the same for all tiles, or is not. The arms may be alike."""
    a, b = k.newest, k.earlier()
    condition = k.pick("mode == 0", "mode == 0", "cols > 20", "rows == tile_rows", "row % 2", "row > start")
    has_else = k.chance(0.6)
    dst = k.target() if has_else else a
    first, second = (indented(k.each(k.instruction(), dst, a, b)) for _ in range(2))
    k.add(f"if {condition}:", first, *["else:", k.pick(first, second, second)] * has_else)


def taps(k: Draft) -> None:
    """A window over the rows of the tile."""
    a, dst, count = k.newest, k.fresh(), k.pick("2", "3", "mode + 2")
    k.add(f"Duplicate({dst}, {k.pick(0, -2)}, rows * pitch)")
    if k.chance(0.6):
        window = k.each(k.binary(), dst, dst, Rows(a, start="tap * pitch"), rows="max(rows - tap, 0)")
        k.add(f"for tap in range({k.pick(f'min({count}, rows)', count)}):", indented(window))
    else:
        height = "(rows - tap + 1) // 2"
        params = "BinaryRepeatParams(1, 1, 1, stride, stride, <<2 * stride|2 * stride + 1>>)"
        k.add(
            f"for tap in range({count}):\n    for c in range(0, cols, lanes):",
            f"        Max({dst}[c], {dst}[c], {a}[tap * pitch + c], min(lanes, cols - c), {height}, {params})",
        )


def window(k: Draft) -> None:
    """Taps on both sides of each row, so that the first and last rows lack some."""
    a, dst, reach = k.newest, k.buffer("sums", filled=True), k.pick(1, 1, 2)
    k.add(*[f"Duplicate({dst}, 1, rows * pitch)"] * k.chance(0.5))
    target, source = Rows(dst, start="first * pitch"), Rows(k.pick(*[a] * 7, dst), start="(first + tap) * pitch")
    call = k.each(k.binary(), target, target, source, rows="max(last - first, 0)", forms=("rows", "repeats"))
    k.add(
        f"for tap in range(-{reach}, {reach + k.pick(0, 1, 1)}):",
        indented("first, last = max(-tap, 0), <<min(rows, rows - tap)|rows - max(tap, 1)|rows>>", call),
    )
    k.wrote(dst)


def neighbours(k: Draft) -> None:
    """Each row reads the one before or after it, in place."""
    here, below = Rows(k.newest), Rows(k.newest, start="pitch")
    dst, other = k.pick((here, below), (below, here))
    k.add(k.each(k.binary(), dst, dst, other, rows="(rows - 1)"))


def swap_halves(k: Draft) -> None:
    a, dst = k.newest, k.fresh()
    k.add(
        "mid = cols // (2 * unit) * unit\nfor r in range(rows):",
        f"    Muls({dst}[r * pitch + mid], {a}[{ROW}], -1, <<cols - mid|mid>>)",
        f"    Adds({dst}[{ROW}], {a}[r * pitch + mid], 1, <<mid|mid + 1>>)",
    )


def accumulate(k: Draft) -> None:
    """Folds the rows into one, which goes on from tile to tile or starts anew."""
    a, total = k.newest, Rows(k.buffer("total", filled=True), "row")
    k.add(*[f"Duplicate({total.name}, 0, {COLS})"] * k.chance(0.3))
    k.add(k.each(k.binary(), total, *k.pick((a, total), (total, a))))
    if k.chance(0.5):
        k.add(k.each(k.binary(), k.target(), a, total))
    else:
        k.after.append(vector(total.name, "sums_gm[GetBlockIdx() * pitch]", "cols", k.dtype))


def previous_tile(k: Draft) -> None:
    a, kept = k.newest, k.buffer("kept", filled=True)
    k.add(k.each(k.binary(), k.fresh(), a, kept), k.each("Adds({d}, {a}, {s}, {n})", kept, k.pick(a, k.newest)))


def store_intermediate(k: Draft) -> None:
    k.add(copy(k, k.earlier(), "extra", k.dtype, loads=False))


def poke(k: Draft) -> None:
    """Scalar code reads one matrix and changes another."""
    place = k.pick("0", "cols - 1", "(rows - 1) * pitch + cols // 2")
    k.add(f"{k.newest}.SetValue({k.pick('0', '(rows - 1) * pitch')}, {k.earlier()}.GetValue(<<{place}|pitch>>))")


def gather(k: Draft) -> None:
    """The table comes from GM or is computed, once or for each tile."""
    a, dst, table = k.newest, k.fresh(), k.name("table")
    k.before.append(f"{table} = buffer(tile_rows * pitch * 4).Get(int32)")
    lines, offsets = k.pick(k.before, k.body), f"{table}.ReinterpretCast(uint32)"
    if k.chance(0.6):
        lines.append(f"DataCopy({offsets}, places_gm, tile_rows * pitch)")
        if k.chance(0.5):
            k.add(f"Gather({dst}, {a}, {offsets}, 0, rows * pitch)")
            return
    else:
        lines.append(
            f"CreateVecIndex({table}, {'1' if lines is k.before else 'row % 3'}, cols)\n"
            f"Mins({table}, {table}, cols - 1, cols)\nMuls({table}, {table}, size, cols)"
        )
    src, base = k.pick((f"{a}[{ROW}]", "0"), (a, "<<r * pitch * size|(r * pitch + 1) * size>>"))
    k.add(f"for r in range(rows):\n    Gather({dst}[{ROW}], {src}, {offsets}, {base}, cols)")


def compact(k: Draft) -> None:
    """Packs every second or fourth element of each row over the start of another."""
    a, dst = k.newest, k.fresh()
    k.add(
        f"Adds({dst}, {a}, 1, rows * pitch)\nfor r in range(rows):",
        f"    GatherMask({dst}[{ROW}], {a}[{ROW}], {k.pick(1, 2, 3, 6)}, True, {COLS}, GatherMaskParams(1, 1, 8, 0))",
    )


def high_level(k: Draft) -> None:
    a, name = k.newest, k.pick("SoftMax", "SoftMax", "RmsNorm", "LayerNorm", "CumSum", "CumSum", "Broadcast", "Sum")
    real = "<<cols|max(cols - 1, 1)|pitch>>"
    if name == "SoftMax":
        shape = f"SoftMaxTiling(), SoftMaxShapeInfo(rows, pitch, <<rows|rows - 1>>, {real})"
        if k.chance(0.7):
            k.add(f"SoftMax({k.target()}, {a}, {shape})")
        else:
            sums, peaks = k.small("sums"), k.small("peaks")
            k.add(f"SoftMax({k.target()}, {sums}, {peaks}, {a}, {shape})")
            k.add(k.each(k.binary(), k.newest, k.newest, Rows(k.pick(sums, peaks), "blocks")))
    elif name == "RmsNorm":
        weights = load_weights(k)
        k.add(f"RmsNorm({k.target()}, {a}, {weights}, 0.01, RmsNormTiling(1, {ROWS}, pitch, {real}))")
    elif name == "LayerNorm":
        weights, mean, variance = load_weights(k), k.small("mean"), k.small("variance")
        tiling = f"LayerNormTiling(1, {ROWS}, pitch, {real})"
        k.add(f"LayerNorm({k.target()}, {mean}, {variance}, {a}, {weights}, {weights}, 0.01, {tiling})")
        k.add(*[vector(k.pick(mean, variance), "stats_gm[row]", "rows", k.dtype)] * k.chance(0.5))
    elif name == "CumSum":
        config = f"CumSumConfig({k.chance(0.7)}, False, {k.chance(0.3)})"
        k.add(f"CumSum({k.target()}, {k.buffer('last')}, {a}, CumSumInfo({ROWS}, pitch), {config})")
    elif name == "Broadcast":
        weights, wide = load_weights(k), k.buffer("wide")
        k.add(f"Broadcast({wide}, {weights}, ({ROWS}, pitch), (1, pitch), dim=2, axis=0)")
        k.add(k.each(k.binary(), k.target(), a, wide))
    else:
        sums = k.small("sums")
        k.add(f"Sum({sums}, {a}, SumParams(rows, pitch, {real}))", vector(sums, "stats_gm[row]", "rows", k.dtype))


def _rearranged(k: Draft, count: int, call: str) -> None:
    """Copies a corner of the tile into a buffer of `count` elements, and what `call` makes of that back."""
    a, src, dst = k.newest, k.buffer("corner", count, filled=True), k.buffer("turned", 2 * count)
    height, width = f"min(rows, {count // 32})", "min(cols, 32)"
    k.add(
        f"Copy({src}, {a}, {width}, {height}, CopyRepeatParams(1, 1, size, stride))",
        call.format(src=src, dst=dst, height=height),
        f"Add({a}, {a}, {dst}, {width}, {height}, BinaryRepeatParams(1, 1, 1, stride, stride, size))",
    )


def transpose(k: Draft) -> None:
    blocks = "[{dst}[j * per_block] for j in range(16)], [{src}[j * 32] for j in range(16)]"
    params = "TransDataTo5HDParams(False, False, size, 16, 1)"
    _rearranged(k, 512, f"TransDataTo5HD({blocks}, {params})")


def sort(k: Draft) -> None:
    order = k.name("order")
    k.before += [f"{order} = buffer(1024).Get(int32)", f"CreateVecIndex({order}, 0, 256)"]
    _rearranged(k, 256, f"Sort32({{dst}}, {{src}}, {order}.ReinterpretCast(uint32), {{height}})")


# Each step's weight, and the types that it takes.
STEPS = {
    elementwise: (8, NUMBERS),
    second_input: (4, NUMBERS),
    bias: (4, NUMBERS),
    branch: (3, NUMBERS),
    taps: (3, NUMBERS),
    window: (3, NUMBERS),
    neighbours: (2, NUMBERS),
    swap_halves: (1, NUMBERS),
    accumulate: (3, NUMBERS),
    previous_tile: (1, NUMBERS),
    store_intermediate: (2, NUMBERS),
    poke: (1, NUMBERS),
    gather: (3, NUMBERS),
    compact: (1, NUMBERS),
    transpose: (1, NUMBERS),
    sort: (1, ("float32",)),
    high_level: (6, FLOATS),
    reductions.reduce_and_apply: (9, FLOATS),
    reductions.reduce_and_store: (1, FLOATS),
    reductions.scale_each_row: (3, FLOATS),
    reductions.find_indices: (2, FLOATS),
}
