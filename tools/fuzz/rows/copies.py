"""The ways in which a tile comes from GM and goes back."""

from ..program import indented
from .draft import ROW, ROWS, Draft
from .shapes import SMALL, itemsize

_START = "<<row * width|row * width + 1|(row + 1) * width|max(row - 1, 0) * width>>"
_LENGTH = "<<cols|max(cols - 1, 1)|min(cols + 2, pitch)|min(align_up(cols, unit), pitch)>>"


def copy(k: Draft, local: str, array: str, dtype: str, loads: bool, indexed: bool = False) -> str:
    """Moves `rows` rows between a local tensor and an array. With `indexed`, `ids` says which rows of the array."""
    size, shape = itemsize(dtype), k.shape

    def call(name: str, local: str, start: str, rest: str) -> str:
        pair = local, f"{array}_gm[{start}]"
        return f"{name}({', '.join(pair if loads else pair[::-1])}, {rest})"

    def bursts(gm_gap: str, ub_gap: str) -> str:
        return f"{gm_gap}, {ub_gap}" if loads else f"{ub_gap}, {gm_gap}"

    padding = ""
    if loads:
        filled = f"True, <<0|1>>, -cols % {32 // size}, {k.pick(0, 2)}"
        padding = f", DataCopyPadExtParams({k.pick('', '', filled)})"
    ub_gap = f"(pitch - cols) * {size} // 32"
    ub_gap = f"<<{ub_gap}|{ub_gap} + 1|0>>"
    if indexed or k.chance(0.15):
        start = f"{_index(k)} * width" if indexed else "<<(row + r) * width|(row + r) * width + 1|row * width + r>>"
        one = call(
            "DataCopyPad", f"{local}[{ROW}]", start, f"DataCopyExtParams(1, {_LENGTH} * {size}, 0, 0, 0){padding}"
        )
        if shape.is_aligned and k.chance(0.5):
            one = call("DataCopy", f"{local}[{ROW}]", start, "cols")
        return f"for r in range(rows):\n{indented(one)}"
    gaps = bursts(f"<<width - cols|width - cols + 1>> * {size}", ub_gap)
    padded = call("DataCopyPad", local, _START, f"DataCopyExtParams({ROWS}, {_LENGTH} * {size}, {gaps}, 0){padding}")
    gaps = bursts(f"(width - cols) * {size} // 32", ub_gap)
    whole = call("DataCopy", local, _START, f"DataCopyParams({ROWS}, cols * {size} // 32, {gaps})")
    if shape.is_dense and k.chance(0.7):
        whole = call("DataCopy", local, _START, "<<rows * cols|rows * cols - unit|rows * cols + unit>>")
    if k.chance(0.2):
        condition = "rows == tile_rows" if shape.is_aligned else "cols % unit == 0 and width % unit == 0"
        return f"if {condition}:\n{indented(whole)}\nelse:\n{indented(padded)}"
    return whole if shape.is_aligned and k.chance(0.7) else padded


def _index(k: Draft) -> str:
    if k.chance(0.3):
        return "ids_gm.GetValue(row + r)"
    ids = k.name("ids")
    k.before.append(f"{ids} = buffer({SMALL}).Get(int32)")
    k.add(vector(ids, "ids_gm[row]", "rows", "int32", loads=True))
    return f"{ids}.GetValue(r)"


def vector(local: str, place: str, count: str, dtype: str, loads: bool = False) -> str:
    params = f"DataCopyExtParams(1, {count} * {itemsize(dtype)}, 0, 0, 0)"
    return (
        f"DataCopyPad({local}, {place}, {params}, DataCopyPadExtParams())"
        if loads
        else (f"DataCopyPad({place}, {local}, {params})")
    )


def load(k: Draft, array: str, kind: str = "TQue(TPosition.VECIN, 1)") -> None:
    """Leaves the tile as the newest matrix, in the type of the arithmetic."""
    source = k.shape.source
    local, passing = k.queued(kind, source) if k.chance(0.6) else (k.buffer("m", dtype=source), "")
    k.add(copy(k, local, array, source, loads=True, indexed=k.chance(0.12)), passing)
    if source == k.dtype:
        k.wrote(local)
    else:
        k.add(k.cast(k.fresh(), local, k.dtype, source))


def load_weights(k: Draft) -> str:
    """One row, loaded once or for each tile."""
    source, lines = k.shape.source, k.before if k.chance(0.7) else k.body
    raw = k.buffer("w", dtype=source)
    wide = raw if source == k.dtype else k.buffer("w")
    lines.append(vector(raw, "weights_gm", "cols", source, loads=True))
    lines += [f"Cast({wide}, {raw}, RoundMode.CAST_NONE, cols)"] * (wide != raw)
    return wide


def _converted(k: Draft) -> str:
    """The newest matrix in the output's type. A cast in place leaves its matrix unfit to read."""
    result, src, count = k.shape.result, k.newest, "rows * pitch"
    if result == k.dtype and k.chance(0.6):
        return src
    if result not in (k.dtype, "int8") and not k.shape.is_sly and k.chance(0.3):
        k.add(f"Cast({k.matrices.pop()}.ReinterpretCast({result}), {src}, RoundMode.CAST_RINT, {count})")
        return f"{src}.ReinterpretCast({result})"
    dst, passing = k.queued("TQue(TPosition.VECOUT, 1)", result)
    if result == "int8":
        whole, halves = (f"{src}.ReinterpretCast({dtype})" for dtype in ("int32", "half"))
        k.matrices.pop()
        k.add(
            f"Cast({whole}, {src}, RoundMode.CAST_RINT, {count})",
            f"SetDeqScale(half({k.pick(1.0, 1.0, 0.5, 'mode + 1')}))",
            f"Cast({halves}, {whole}, RoundMode.CAST_NONE, <<{count}|{count} - 3>>)",
            f"Cast({dst}, {halves}, RoundMode.CAST_TRUNC, <<{count}|{count} - 3>>)",
        )
    elif result != k.dtype:
        k.add(k.cast(dst, src, result, k.dtype))
    elif k.shape.is_atomic or k.chance(0.2):
        k.add(k.pick(f"DataCopy({dst}, {src}, {count})", f"DataCopy({dst}, {src}, DataCopyParams(rows, stride, 0, 0))"))
    else:
        k.add(k.each(k.instruction(), dst, src, k.earlier()))
    k.add(passing)
    return dst


def store(k: Draft, is_computed: bool) -> None:
    shape = k.shape
    if shape.is_atomic and is_computed and "float" in k.dtype:  # small whole numbers add up alike in any order
        src, count = k.newest, "room" if shape.is_sly else "rows * pitch"
        k.add(f"Abs({src}, {src}, {count})\nMins({src}, {src}, 3, {count})\nFloor({k.fresh()}, {src}, {count})")
    local = _converted(k)
    code = copy(k, local, "z", shape.result, loads=False, indexed=k.chance(0.7 if shape.is_atomic else 0.08))
    if not shape.is_atomic:
        k.add(code)
        return
    k.add(f"SetAtomic{k.pick('Add', 'Add', 'Max', 'Min')}({shape.result})", code, "SetAtomicNone()")
    if shape.result != "bfloat16" and k.chance(0.4):
        k.before += [
            "if start < stop:\n    InitGlobalMemory(z_gm[start * width], (stop - start - 1) * width + cols, 1)"
        ]
        k.before += ["SyncAll()"]


def second_phase(k: Draft) -> None:
    """Once all blocks have written, each reads the rows at the other end of the output."""
    result, tile = k.shape.result, k.buffer("m", dtype=k.shape.result)
    lines = [
        vector(tile, "z_gm[(total - 1 - row) * width]", "cols", result, loads=True),
        *[f"Adds({tile}, {tile}, 1, cols)"] * (result == k.dtype),
        vector(tile, "again_gm[row * width]", "cols", result),
    ]
    k.after += ["SyncAll()", f"for row in range(start, stop):\n{indented(*lines)}"]
