"""Makes an element-wise instruction, with both call forms, out of an expression."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar, cast

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import DType
from ...ir.expr import Expr, Scalar
from ...ir.memory import Access
from .. import checks
from ..builder import instruction, instruction_name
from ..tensors import LocalTensor, in_ub
from .forms import dense, lanes_per_repeat, map_lanes, masked
from .params import BinaryRepeatParams, Tail, UnaryRepeatParams

F = TypeVar("F", bound=Callable[..., Any])


class Unary(Protocol):
    def __call__(
        self,
        dst: LocalTensor,
        src: LocalTensor,
        count: Any = None,
        repeat_times: Scalar = None,
        repeat_params: UnaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: Any = None,
    ) -> None: ...


class Binary(Protocol):
    def __call__(
        self,
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        count: Any = None,
        repeat_times: Scalar = None,
        repeat_params: BinaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: Any = None,
    ) -> None: ...


class WithScalar(Protocol):
    def __call__(
        self,
        dst: LocalTensor,
        src: LocalTensor,
        scalar: Scalar,
        count: Any = None,
        repeat_times: Scalar = None,
        repeat_params: UnaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: Any = None,
    ) -> None: ...


def define(body: Callable[..., None], name: str, dtypes: Sequence[DType] | str, doc: str, pipe: str = "V") -> Any:
    body.__name__, body.__qualname__, body.__doc__ = name, name, doc
    return instruction(pipe, dtypes)(body)


def renamed(original: F, name: str) -> F:
    """An instruction under the name that newer releases of Ascend C give it."""
    marked: Any = original
    body = functools.wraps(marked.__wrapped__)(functools.partial(marked.__wrapped__))
    return cast(F, define(body, name, marked.dtypes, f"The newer name of `{marked.__name__}`.", marked.pipe))


def operands(dtypes: Sequence[DType], **tensors: Any) -> list[Any]:
    accesses = [in_ub(tensor, name) for name, tensor in tensors.items()]
    checks.supported(checks.same_dtype(**tensors), dtypes)
    return accesses


def describe_pairs(pairs: Sequence[tuple[DType, DType]]) -> str:
    return ", ".join(str(source) if source is target else f"{source} to {target}" for source, target in pairs)


def pair_of(pairs: Sequence[tuple[DType, DType]], dst: Any, **sources: Any) -> list[Access]:
    """The operands of an instruction that allows these pairs of the sources' dtype and the destination's."""
    accesses = [in_ub(tensor, name) for name, tensor in {"dst": dst, **sources}.items()]
    source = checks.same_dtype(**sources)
    if source is dst.dtype and any(a is b for a, b in pairs):
        checks.supported(source, [a for a, b in pairs if a is b])
    if (source, dst.dtype) not in pairs:
        raise CompileError(
            f"{instruction_name()} has no {source} to {dst.dtype}: Cast an operand first (it takes "
            f"{describe_pairs(pairs)})"
        )
    return accesses


def scalar_operand(value: Any, name: str, dtype: DType) -> Expr:
    return ops.splat(checks.scalar(value, name), dtype)


def unary(name: str, function: Callable[[Expr], Scalar], dtypes: Sequence[DType], doc: str) -> Unary:
    def body(
        dst: LocalTensor,
        src: LocalTensor,
        count: Any = None,
        repeat_times: Scalar = None,
        repeat_params: UnaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: Any = None,
    ) -> None:
        tail = Tail(count, mask, repeat_times, repeat_params, is_set_mask)
        selection, accesses = tail.resolve(operands(dtypes, dst=dst, src=src))
        map_lanes(selection, function, *accesses)

    return define(body, name, dtypes, doc)  # type: ignore[no-any-return]


def binary(name: str, function: Callable[[Expr, Expr], Scalar], dtypes: Sequence[DType], doc: str) -> Binary:
    def body(
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        count: Any = None,
        repeat_times: Scalar = None,
        repeat_params: BinaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: Any = None,
    ) -> None:
        tail = Tail(count, mask, repeat_times, repeat_params, is_set_mask)
        selection, accesses = tail.resolve(operands(dtypes, dst=dst, src0=src0, src1=src1))
        map_lanes(selection, function, *accesses)

    return define(body, name, dtypes, doc)  # type: ignore[no-any-return]


def with_scalar(name: str, function: Callable[[Expr, Expr], Scalar], dtypes: Sequence[DType], doc: str) -> WithScalar:
    def body(
        dst: LocalTensor,
        src: LocalTensor,
        scalar: Scalar,
        count: Any = None,
        repeat_times: Scalar = None,
        repeat_params: UnaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: Any = None,
    ) -> None:
        tail = Tail(count, mask, repeat_times, repeat_params, is_set_mask)
        if ops.is_scalar(src) and isinstance(scalar, LocalTensor):
            raise CompileError(f"{name} with the scalar first is not on A2/A3: pass (dst, src, scalar)")
        map_with_scalar(function, operands(dtypes, dst=dst, src=src), scalar, tail)

    return define(body, name, dtypes, doc)  # type: ignore[no-any-return]


def map_with_scalar(function: Callable[[Expr, Expr], Scalar], accesses: list[Access], scalar: Any, tail: Tail) -> None:
    """These alone obey the mask register in the count form too, if told not to set it."""
    dtype = accesses[0].dtype
    operand = scalar_operand(scalar, "scalar", dtype)
    if tail.is_counted and not checks.constant(tail.is_set_mask, "is_set_mask"):
        selection = masked(None, 1, lanes_per_repeat(dtype), is_set_mask=False)
        accesses = [dense(access, selection.lanes) for access in accesses]
    else:
        selection, accesses = tail.resolve(accesses)
    map_lanes(selection, lambda x: function(x, operand), *accesses)
