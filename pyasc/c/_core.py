"""The C API's memory, copies, synchronisation and modes."""

from __future__ import annotations

import functools
from typing import Any, TypeVar

from ..ir import dtypes, events, ops
from ..ir.expr import Scalar
from ..language import checks, state
from ..language.builder import current, instruction, note
from ..language.cores.flags import PipeBarrier, SetFlag, WaitFlag, event_between
from ..language.cores.system import GetBlockIdx, GetSubBlockIdx, GetTaskRatio
from ..language.enums import PipeID
from ..language.memory import atomics
from ..language.memory.copies import DataCopy, DataCopyParams, whole_blocks
from ..language.memory.padded import DataCopyExtParams, DataCopyPad, DataCopyPadExtParams, SetPadValue
from ..language.memory.static import static_tensor
from ..language.vector.forms import encode_mask
from ._pointers import Call, Table, UbufPointer, define, in_global_memory, local, with_sync

T = TypeVar("T")
CALLS: Table = {}


def public(value: T, name: str = "") -> T:
    CALLS[name or value.__name__] = lambda: value  # type: ignore[attr-defined]
    return value


public(UbufPointer)


@public
@instruction()
def asc_init() -> None:
    """The first call of a kernel: atomics and masks off. From here on, nothing is synchronised for you."""
    state.reset_modes()
    note(events.Convention.MANUAL_SYNC)


@public
@instruction(dtypes="all")
def ubuf(dtype: Any, n: int) -> UbufPointer:
    """Declares an array of `n` elements in UB, like `__ubuf__ T a[n]`. `n` is a compile-time constant."""
    tensor = static_tensor(dtypes.as_dtype(dtype), checks.constant(checks.field(n, "n"), "n"))
    return UbufPointer(tensor._span, tensor.dtype)._with(_lease=tensor._lease)


@public
@instruction()
def block_idx() -> Scalar:
    """This block's index. Both vector cores of a block with a Matmul see the same one."""
    return GetBlockIdx() // GetTaskRatio()


@public
@instruction()
def block_num() -> Scalar:
    """The number of blocks in the launch."""
    return current().block_count


public(block_idx, "asc_get_block_idx")
public(block_num, "asc_get_block_num")
public(GetSubBlockIdx, "asc_get_sub_block_id")
public(GetTaskRatio, "asc_get_sub_block_num")


# Synchronisation


@public
@instruction()
def asc_sync() -> None:
    """Waits for every pipe."""
    PipeBarrier(PipeID.PIPE_ALL)


public(asc_sync, "asc_sync_vec")


@public
@instruction()
def asc_sync_pipe(pipe: PipeID) -> None:
    """Earlier work on the pipe finishes before later work on it starts."""
    PipeBarrier(pipe)


@public
@instruction()
def asc_sync_notify(pipe: PipeID, tpipe: PipeID, id: Scalar) -> None:
    """Raises a flag for `tpipe` once everything issued so far on `pipe` has finished."""
    SetFlag(event_between(pipe, tpipe), id)


@public
@instruction()
def asc_sync_wait(pipe: PipeID, tpipe: PipeID, id: Scalar) -> None:
    """Holds `tpipe` until the flag from `pipe` is up, then lowers it."""
    WaitFlag(event_between(pipe, tpipe), id)


def _others_wait_for(pipe: PipeID, id: Scalar) -> None:
    PipeBarrier(pipe)
    for other in (PipeID.PIPE_V, PipeID.PIPE_MTE2, PipeID.PIPE_MTE3):
        if other is not pipe:
            asc_sync_notify(pipe, other, id)
            asc_sync_wait(pipe, other, id)


@public
@instruction()
def asc_sync_mte2(id: Scalar) -> None:
    """The vector pipe and both copy pipes, but not scalar code, wait for the loads so far."""
    _others_wait_for(PipeID.PIPE_MTE2, id)


@public
@instruction()
def asc_sync_mte3(id: Scalar) -> None:
    """The vector pipe and both copy pipes, but not scalar code, wait for the stores so far."""
    _others_wait_for(PipeID.PIPE_MTE3, id)


# Modes


@public
@instruction()
def asc_set_vector_mask(mask1: Scalar, mask0: Scalar) -> None:
    """Sets the mask of the repeat forms, high word first."""
    state.set_mask(*encode_mask([mask0, mask1], False))


@public
@instruction()
def asc_set_copy_pad_val(pad_value: Scalar) -> None:
    """Sets what `asc_copy_gm2ub_align` pads with."""
    SetPadValue(pad_value)


@public
@instruction()
def asc_set_atomic_none() -> None:
    """Later copies to GM overwrite it again."""
    atomics.SetAtomicNone()


def _atomic(name: str, setter: Call, dtype: dtypes.DType) -> Call:
    return define(name, f"`{setter.__name__}({dtype})`.", [[]], lambda: setter(dtype), "S")


CALLS.update(
    {
        (name := f"asc_set_atomic_{op}_{spelling}"): functools.partial(_atomic, name, setter, dtype)
        for op, setter in (("add", atomics.SetAtomicAdd), ("max", atomics.SetAtomicMax), ("min", atomics.SetAtomicMin))
        for spelling, dtype in (
            ("float", dtypes.float32),
            ("float16", dtypes.float16),
            ("bfloat", dtypes.bfloat16),
            ("int", dtypes.int32),
            ("int16", dtypes.int16),
            ("int8", dtypes.int8),
        )
    }
)


# Copies


def _sides(route: str, dst: Any, src: Any) -> tuple[Any, Any]:
    """The copies take `void *`, so the two types may differ. They then move bytes."""
    dst = (in_global_memory if route.endswith("gm") else local)(dst, "dst")
    src = (in_global_memory if route.startswith("gm") else local)(src, "src")
    if dst.dtype is src.dtype and dst.dtype.bits >= 8:
        return dst, src
    return dst.ReinterpretCast(dtypes.uint8), src.ReinterpretCast(dtypes.uint8)


def _copy_blocks(route: str, dst: Any, src: Any, size: Scalar = None, **bursts: Scalar) -> None:
    dst, src = _sides(route, dst, src)
    if bursts:
        DataCopy(dst, src, DataCopyParams(*[bursts[name] for name in _BLOCK_FORM]))
        return
    whole = whole_blocks(checks.field(size, "size"), 1, "bytes", "an _align copy")
    DataCopy(dst, src, ops.exact_div(whole, dst.dtype.itemsize))


def _copy_bytes(
    route: str,
    dst: Any,
    src: Any,
    size: Scalar = None,
    n_burst: Scalar = 1,
    len_burst: Scalar = None,
    left_padding_num: Scalar = 0,
    right_padding_num: Scalar = 0,
    src_gap: Scalar = 0,
    dst_gap: Scalar = 0,
) -> None:
    DataCopyPad(
        *_sides(route, dst, src),
        DataCopyExtParams(n_burst, len_burst if size is None else size, src_gap, dst_gap),
        DataCopyPadExtParams(False, left_padding_num, right_padding_num),
    )


_BLOCK_FORM = ["n_burst", "len_burst", "src_gap", "dst_gap"]
_PADDED_FORM = ["n_burst", "len_burst", "left_padding_num", "right_padding_num", "src_gap", "dst_gap"]


def _copy(route: str, pipe: str, exact: bool, name: str, sync: bool) -> Call:
    doc = (
        "Copies exactly `size` bytes, or bursts of `len_burst` bytes, as `DataCopyPad` does. Paddings are in "
        "elements, and gaps in bytes in GM and in 32-byte blocks in UB."
        if exact
        else "Copies `size` bytes, a multiple of 32, or bursts whose lengths and gaps are in 32-byte blocks."
    )
    tails = [["size"]] if sync else [["size"], _PADDED_FORM if exact else _BLOCK_FORM]
    return define(
        name,
        doc,
        [["dst", "src", *tail] for tail in tails],
        functools.partial(_copy_bytes if exact else _copy_blocks, route),
        pipe,
        "all",
        sync,
    )


for _route, _pipe in (("gm2ub", "MTE2"), ("ub2gm", "MTE3"), ("ub2ub", "V")):
    CALLS.update(with_sync(f"asc_copy_{_route}", functools.partial(_copy, _route, _pipe, False)))
    if _pipe != "V":
        CALLS.update(with_sync(f"asc_copy_{_route}_align", functools.partial(_copy, _route, _pipe, True)))
