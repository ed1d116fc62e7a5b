"""Comparisons, which give one bit for each lane, and `Select`, which reads such bits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import bit, int8, int32, uint8, uint16, uint32, uint64
from ...ir.expr import Expr, Scalar
from ...ir.memory import Access, Space, whole
from ...ir.statements import Discard, Load, Map
from .. import checks
from ..builder import current, emit, instruction, instruction_name, require
from ..tensors import LocalTensor, in_ub
from .arithmetic import FLOATS
from .elementwise import operands, renamed, scalar_operand
from .enums import CMPMODE, SELMODE
from .forms import MAX_REPEATS, Selection, dense, lanes_per_repeat, map_lanes, masked, strided
from .params import BinaryRepeatParams, Tail, UnaryRepeatParams, strides_of
from .scratch import at_address, private

_COMPARABLE = (*FLOATS, int32)
_REGISTER_BYTES = 16
_REGISTER = Space("compare_register", _REGISTER_BYTES)
_USES_REGISTER = "the compare register"

_RELATIONS: dict[CMPMODE, Callable[[Expr, Expr], Scalar]] = {
    CMPMODE.LT: ops.lt,
    CMPMODE.LE: ops.le,
    CMPMODE.EQ: ops.eq,
    CMPMODE.GT: lambda a, b: b < a,
    CMPMODE.GE: lambda a, b: b <= a,
    CMPMODE.NE: lambda a, b: (a < b) | (b < a),
}


def _is_params(value: object) -> bool:
    return isinstance(value, BinaryRepeatParams) or checks.is_braces(value)


def _relation(cmp_mode: Any, source: Access) -> Callable[[Expr, Expr], Scalar]:
    mode = checks.member(cmp_mode, CMPMODE, "cmp_mode")
    if source.dtype is int32 and mode is not CMPMODE.EQ:
        raise CompileError(f"{instruction_name()} has only EQ for int32, not {mode.name}: Cast to float32 first")
    return _RELATIONS[mode]


def _flags(tensor: Any, name: str, *allowed: Any) -> Access:
    access = in_ub(tensor, name)
    if access.dtype not in allowed:
        raise CompileError(
            f"{instruction_name()}: {name} holds one bit for each element, so it must be "
            f"{' or '.join(map(str, allowed))}, not {access.dtype}: ReinterpretCast it"
        )
    return access._replace(dtype=bit)


def _register() -> Access:
    current().needs(_USES_REGISTER)
    return private(_REGISTER, bit, 0)


def _with_strides(sources: list[Access], repeat_params: Any) -> list[Access]:
    strides = strides_of(repeat_params, len(sources))[1:]
    return [strided(source, *pair) for source, pair in zip(sources, strides, strict=True)]


def _compare_to_memory(flags: Access, sources: list[Access], relation: Callable[..., Scalar], tail: Tail) -> None:
    lanes = lanes_per_repeat(sources[0].dtype)
    if tail.is_counted:
        count = checks.field(tail.count, "count")
        require(
            count % lanes == 0,
            "compare-truncated",
            f"{instruction_name()} works on whole 256-byte repeats, so the device would drop the last {{}} of "
            f"these {{}} elements: round the count up to a multiple of {lanes}",
            count % lanes,
            count,
            device_goes_on=True,
        )
        selection = Selection(lanes, True, count if current().options.strict else count // lanes * lanes)
        sources = [dense(source, lanes) for source in sources]
    else:
        selection = Selection(lanes, False, 0, checks.field(tail.repeat_times, "repeat_times", MAX_REPEATS), lanes)
        sources = _with_strides(sources, tail.repeat_params)
    map_lanes(selection, relation, dense(flags, lanes), *sources)


def _compare_to_register(
    src0: Any = None,
    src1: Any = None,
    cmp_mode: Any = None,
    mask: Any = None,
    repeat_params: Any = None,
    is_set_mask: bool = True,
    *_: Any,
) -> None:
    sources = _with_strides(operands(FLOATS, src0=src0, src1=src1), repeat_params)
    selection = masked(mask, 1, lanes_per_repeat(src0.dtype), is_set_mask)
    emit(Map((_REGISTER_BYTES,), private(_REGISTER, uint8), ops.splat(0, uint8)))
    one_repeat = selection._replace(total=ops.minimum(selection.total, selection.lanes))
    map_lanes(one_repeat, _relation(cmp_mode, sources[0]), _register(), *sources)


@instruction("V", _COMPARABLE)
def Compare(
    dst: Any = None,
    src0: Any = None,
    src1: Any = None,
    cmp_mode: Any = None,
    count: Any = None,
    repeat_times: Scalar = None,
    repeat_params: BinaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Any = None,
) -> None:
    """Sets bit i of dst (uint8 or int8) to whether `src0[i] cmp_mode src1[i]`; int32 has only EQ. It works on whole
    256-byte repeats and ignores the mask. Without dst, `Compare(src0, src1, cmp_mode, mask, repeat_params)` compares
    the masked lanes of one repeat into the compare register."""
    if dst is None or not isinstance(src1, LocalTensor) and (count is None or _is_params(count)):
        given: tuple[Any, ...] = (dst, src0, src1, cmp_mode, mask, count, repeat_params, repeat_times, is_set_mask)
        _compare_to_register(*[argument for argument in given if argument is not None])
        return
    flags, sources = _flags(dst, "dst", uint8, int8), operands(_COMPARABLE, src0=src0, src1=src1)
    _compare_to_memory(
        flags, sources, _relation(cmp_mode, sources[0]), Tail(count, mask, repeat_times, repeat_params, is_set_mask)
    )


@instruction("V", _COMPARABLE)
def CompareScalar(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_scalar: Scalar,
    cmp_mode: CMPMODE,
    count: Any = None,
    repeat_times: Scalar = None,
    repeat_params: UnaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Any = None,
) -> None:
    """Like `Compare`, against a scalar."""
    flags, sources = _flags(dst, "dst", uint8), operands(_COMPARABLE, src0=src0)
    relation, scalar = _relation(cmp_mode, sources[0]), scalar_operand(src1_scalar, "src1_scalar", src0.dtype)
    _compare_to_memory(
        flags, sources, lambda x: relation(x, scalar), Tail(count, mask, repeat_times, repeat_params, is_set_mask)
    )


Compares = renamed(CompareScalar, "Compares")


def _move_register(dst: Access, src: Access) -> None:
    dst, src = (side._replace(dtype=uint8, strides=()) for side in (dst, src))
    emit(Map((_REGISTER_BYTES,), dst, ops.operand(0, uint8), (src,)))


@instruction("V", "all")
def GetCmpMask(dst: LocalTensor) -> None:
    """Stores the compare register's 16 bytes, on a 16-byte boundary."""
    _move_register(in_ub(dst, "dst", _REGISTER_BYTES), _register())


@instruction("V", "all")
def SetCmpMask(src: LocalTensor) -> None:
    """Loads the compare register from 16 bytes on a 16-byte boundary."""
    _move_register(_register(), in_ub(src, "src", _REGISTER_BYTES))


def _select(tail: Tail, flags: Access, mode: SELMODE, dst: Any, src0: Any, src1: Any) -> None:
    takes_scalar = mode is SELMODE.VSEL_TENSOR_SCALAR_MODE
    if takes_scalar == isinstance(src1, LocalTensor):
        raise CompileError(
            f"Select: with {mode.name}, src1 must be a {'scalar' if takes_scalar else 'tensor'}: pass "
            f"{'VSEL_TENSOR_TENSOR_MODE for a tensor' if takes_scalar else 'VSEL_TENSOR_SCALAR_MODE'}"
        )
    accesses = operands(FLOATS, dst=dst, src0=src0, src1=src0 if takes_scalar else src1)
    selection, (target, first, second) = tail.resolve(accesses)
    flags = flags._replace(strides=(0 if mode is SELMODE.VSEL_CMPMASK_SPR else selection.lanes // 8,))
    if takes_scalar:
        scalar = scalar_operand(src1, "src1", dst.dtype)
        map_lanes(selection, lambda flag, x: ops.select(flag, x, scalar), target, flags, first)
    else:
        map_lanes(selection, ops.select, target, flags, first, second)


def _select_by_register(dst: Any, first: Any, second: Any, tail: Tail, sel_mode: Any) -> None:
    mode = SELMODE.VSEL_TENSOR_SCALAR_MODE if sel_mode is None else checks.member(sel_mode, SELMODE, "sel_mode")
    flags = _register()
    if mode is SELMODE.VSEL_TENSOR_SCALAR_MODE:
        dtype = operands(FLOATS, dst=dst)[0].dtype
        flags = _flags(first, "sel_mask", uint8, uint16, uint32, uint64)
        first, second = second, emit(Load(private(_REGISTER, dtype), 0), dtype)
    elif mode is SELMODE.VSEL_TENSOR_TENSOR_MODE:
        flags = at_address(ops.widen(emit(Load(private(_REGISTER, uint32), 0), uint32)), bit, "the compare register")
    _select(tail, flags, mode, dst, first, second)


@instruction("V", FLOATS)
def Select(
    dst: LocalTensor,
    sel_mask: Any = None,
    src0: Any = None,
    src1: Any = None,
    sel_mode: Any = None,
    count: Any = None,
    repeat_times: Scalar = None,
    repeat_params: BinaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Any = None,
) -> None:
    """src0 where the bit of sel_mask is 1, and src1 (a scalar in VSEL_TENSOR_SCALAR_MODE) where it is 0. With
    VSEL_CMPMASK_SPR the first repeat's bits serve every repeat. Two forms use the current mask and the compare
    register: `Select(dst, src0, src1, repeat_times, repeat_params, sel_mode)`, where the register holds the bits or
    their address, and `Select(dst, sel_mask, src0, repeat_times, repeat_params)`, where it holds the scalar."""
    if _is_params(sel_mode):
        repeat_params, sel_mode, count = sel_mode, count, None
    if count is not None or mask is not None or repeat_params is None:
        flags = _flags(sel_mask, "sel_mask", uint8, uint16, uint32, uint64)
        _select(
            Tail(count, mask, repeat_times, repeat_params, True),
            flags,
            checks.member(sel_mode, SELMODE, "sel_mode"),
            dst,
            src0,
            src1,
        )
        if current().has(_USES_REGISTER):
            emit(Discard(whole(_REGISTER)))
        return
    given = [argument for argument in (sel_mask, src0, src1, repeat_times) if argument is not None]
    if len(given) != 3:
        raise CompileError(
            "Select needs a count or a mask, unless it is given only two sources and uses the compare register"
        )
    _select_by_register(dst, given[0], given[1], Tail(0, None, given[2], repeat_params, False), sel_mode)
