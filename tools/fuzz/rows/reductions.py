"""Steps that reduce each row to a value, and read it back."""

from ..program import indented
from .copies import vector
from .draft import COLS, ROW, ROWS, STRIDE, Draft, Rows

_COMBINES = {"Sum": "Add", "Max": "Max", "Min": "Min"}
_MASK = "<<cols|max(cols - 1, 1)|min(pitch, lanes)>>"


def _whole(op: str, *arguments: object) -> str:
    order = "" if op == "Sum" else ", ReduceOrder.ORDER_ONLY_VALUE"
    return f"WholeReduce{op}({', '.join(map(str, arguments))}{order})"


def _one_repeat(k: Draft, op: str) -> tuple[str, str, str]:
    """Folds each row of the newest matrix into a repeat. Gives the tensor, its mask and its repeat stride."""
    src = k.newest
    if k.shape.is_short:
        return src, _MASK, STRIDE
    work, combine = k.buffer("work"), _COMBINES[op]
    k.add(
        k.pick(
            f"Copy({work}, {src}, lanes, rows, CopyRepeatParams(1, 1, 8, stride))",
            f"Muls({work}, {src}, 1, lanes, rows, UnaryRepeatParams(1, 1, 8, stride))",
        ),
        "for c in range(lanes, cols, lanes):",
        f"    {combine}({work}, {work}, {src}[c], min(lanes, cols - c), {ROWS}, "
        f"BinaryRepeatParams(1, 1, 1, 8, <<8|0>>, {STRIDE}))",
    )
    return work, "<<lanes|lanes - 1>>", "<<8|7>>"


def _of_row(k: Draft, op: str, dst: str) -> list[str]:
    """The body of a loop that reduces row `r` of the newest matrix into `dst`."""
    row, work, combine = f"{k.newest}[{ROW}]", k.buffer("work"), _COMBINES[op]
    if k.chance(0.5):
        return [f"Reduce{op}({dst}, {row}, {work}, {COLS})"]
    if k.shape.is_short:
        return [_whole(op, dst, row, _MASK, 1, 1, 1, 8)]
    onto_first = "BinaryRepeatParams(1, 1, 1, 0, 8, 0)"
    folding = (
        f"{combine}({work}, {work}[lanes], {work}, lanes, <<cols // lanes - 1|cols // lanes>>, {onto_first})\n"
        f"if cols % lanes:\n    {combine}({work}, {work}[cols // lanes * lanes], {work}, cols % lanes, 1, {onto_first})"
    )
    halving = (
        "n = 1 << 63 - ScalarCountLeadingZero(cols)\n"
        f"if cols > n:\n    {combine}({work}, {work}, {work}[n], cols - n)\n"
        f"while n > lanes:\n    n //= 2\n    {combine}({work}, {work}, {work}[n], n)"
    )
    if k.chance(0.4):
        return [
            f"Duplicate({work}, {k.pick(0, 0, -2)}, <<lanes|lanes + 8>>)",
            f"{combine}({work}, {row}, {work}, lanes, cols // lanes, {onto_first})",
            "if cols % lanes:",
            f"    {combine}({work}, {row}[cols // lanes * lanes], {work}, cols % lanes, 1, {onto_first})",
            _whole(op, dst, work, "lanes", 1, 1, 1, 8),
        ]
    if k.chance(0.5):
        return [f"Abs({work}, {row}, cols)", halving, _whole(op, dst, work, "lanes", 1, 1, 1, 8)]
    return [
        f"Abs({work}, {row}, cols)",
        f"if cols > lanes:\n{indented(folding)}",
        _whole(op, dst, work, "lanes", 1, 1, 1, 8),
    ]


def _statistic(k: Draft) -> str:
    """A dense vector with a value for each row of the newest matrix."""
    op, stat, form = k.pick("Sum", "Sum", "Max", "Min"), k.small("stat"), k.pick(*["whole"] * 3, "blocks", "rows")
    if form == "rows":
        k.add("for r in range(rows):", indented(*_of_row(k, op, f"{stat}[r]")))
        return stat
    src, mask, stride = _one_repeat(k, op)
    if form == "blocks":
        parts, is_half = k.small("parts"), k.dtype == "float16"
        k.add(f"BlockReduce{op}({parts}, {src}, {ROWS}, {mask}, {1 + is_half}, 1, {stride})")
        if not is_half and not k.shape.is_short:
            k.add(f"BlockReduce{op}({stat}, {parts}, ceildiv(rows, 8), lanes, 1, 1, 8)")
            return stat
        src, mask, stride = parts, "ceildiv(min(cols, lanes), per_block)", "1"
    k.add(_whole(op, stat, src, mask, ROWS, "<<1|2|0>>", 1, stride))
    return stat


def reduce_and_apply(k: Draft) -> None:
    stat, src, form = (
        _statistic(k),
        k.pick(k.newest, k.earlier()),
        k.pick("Brcb", "Brcb", "Brcb", "GetValue", "Broadcast"),
    )
    if k.chance(0.3):
        k.add(f"{k.pick('Muls', 'Adds', 'Maxs')}({stat}, {stat}, 0.25, {ROWS})")
    if form == "Brcb":
        blocks = k.small("blocks")
        k.add(f"Brcb({blocks}, {stat}, <<ceildiv(rows, 8)|rows // 8>>, BrcbRepeatParams(1, <<8|7>>))")
        k.add(k.each(k.pick(k.binary(), "Div({d}, {a}, {b}, {n})"), k.target(), src, Rows(blocks, "blocks")))
    elif form == "GetValue":
        code, value = k.pick("Muls", "Adds") + "({d}, {a}, {s}, {n})", f"{stat}.GetValue(<<r|r + 1|0>>)"
        k.add(k.each(code, k.target(), src, forms=["rows"], s=value))
    else:
        wide = k.buffer("wide")
        k.add(f"Broadcast({wide}, {stat}, (rows, <<pitch|cols>>), (rows, 1), dim=2, axis=1)")
        k.add(k.each(k.binary(), k.target(), src, wide))
    if k.chance(0.25):
        k.add(vector(stat, "stats_gm[row]", "rows", k.dtype))


def reduce_and_store(k: Draft) -> None:
    k.add(vector(_statistic(k), "stats_gm[<<row|row + 1>>]", ROWS, k.dtype))


def scale_each_row(k: Draft) -> None:
    """One loop reduces a row, reads the result and applies it. The scalar may outlive its row and its tile."""
    stat, src, carried = k.small("stat"), k.newest, k.name("carried")
    lines = _of_row(k, k.pick("Sum", "Max"), stat)
    k.before.append(f"{carried} = 1.0")
    lines.append(f"{carried} = {k.pick('', '', f'{carried} / 2 + ')}1 / (abs({stat}.GetValue(0)) + 0.5)")
    lines.append(f"Muls({k.target()}[{ROW}], {src}[{ROW}], {carried}, {COLS})")
    keeps = k.chance(0.3)
    scales = k.small("scales") if keeps else ""
    k.add("for r in range(rows):", indented(*lines, *[f"{scales}.SetValue(r, {carried})"] * keeps))
    k.add(*[vector(scales, "stats_gm[row]", "rows", k.dtype)] * keeps)


def find_indices(k: Draft) -> None:
    op, pairs, order = k.pick("Max", "Min"), k.small("pairs"), k.pick("VALUE_INDEX", "INDEX_VALUE", "ONLY_INDEX")
    if k.chance(0.25):
        k.add(
            "for r in range(rows):",
            f"    Reduce{op}({pairs}, {k.newest}[{ROW}], {k.buffer('work')}, {COLS}, cal_index=True)",
            indented(vector(pairs, "stats_gm[2 * (row + r)]", "2", k.dtype)),
        )
        return
    src, mask, stride = _one_repeat(k, op)
    k.add(f"WholeReduce{op}({pairs}, {src}, {mask}, {ROWS}, 1, 1, {stride}, ReduceOrder.ORDER_{order})")
    if order == "ONLY_INDEX":
        k.add(vector(pairs, "stats_gm[2 * row]", "rows * (4 // size)", k.dtype))
    elif k.chance(0.5):
        k.add(vector(pairs, "stats_gm[2 * row]", "2 * rows", k.dtype))
    else:
        chosen = k.small("chosen")
        params = "GatherMaskParams(1, ceildiv(2 * rows, lanes), 8, 0)"
        k.add(f"GatherMask({chosen}, {pairs}, {k.pick(1, 2)}, False, 0, {params})")
        k.add(vector(chosen, "stats_gm[row]", "rows", k.dtype))
