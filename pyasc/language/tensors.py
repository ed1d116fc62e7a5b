"""Addresses and tensors: small descriptors of memory that they do not own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..chip.table import BLOCK_BYTES, CUBE_MEMORIES, MEMORY_AT, Space
from ..errors import CompileError
from ..ir import ops
from ..ir.dtypes import DType, as_dtype, bool_, uint8
from ..ir.expr import Expr, Scalar, same
from ..ir.hints import Hint, L2Use
from ..ir.linear import bounds_of
from ..ir.memory import GM, UB, Access, Span, Zone
from ..ir.statements import Dump
from . import checks, kinds, tags
from .builder import UNSET, Mutable, Register, Skipped, active, current, emit, instruction, instruction_name, require
from .enums import CacheMode, CacheRwMode, DataFormat, TPosition

if TYPE_CHECKING:
    from typing_extensions import Self

EXACT_ADDRESSES = "exact addresses"  # the feature of a kernel that looks at where its queue buffers are
NO_BUFFER = -1
ADDRESSED_DTYPE = Register("addressed_dtype", UNSET)  # of the latest local tensor to give its address
MAX_DIMS = 8


def _saturated(value: Scalar, reach: int) -> Scalar:
    """Huge offsets must stay huge. The limits are lopsided so that two of them cannot cancel."""
    low, high = bounds_of(value)
    return value if -4 * reach <= low and high <= reach else ops.clamp(value, -4 * reach, reach)


def advance(span: Span, offset: Any, dtype: DType) -> Span:
    """The span `offset` elements further on."""
    if type(offset) is type(span.address) is int and abs(offset) + abs(span.address) < 2**50 and dtype.bits >= 8:
        return span.moved(offset * dtype.itemsize)
    offset = _saturated(checks.integer(offset, "an offset"), 2**50)
    if dtype.bits < 8:
        message = "an int4 view must start at an even element, not {}"
        require(offset % 2 == 0, span.space.faults.misaligned, message, offset)
    nbytes = offset // 2 if dtype.bits < 8 else offset * dtype.itemsize
    return span._replace(address=_saturated(span.address, 2**58) + nbytes)


def zone_of(lower: Scalar, upper: Scalar, memory: Space = UB) -> frozenset[Zone]:
    """What the passes may assume about a buffer's place in every iteration of every loop."""
    varies = any(isinstance(bound, Expr) and bound.varies for bound in (lower, upper))
    return frozenset([(0, memory.nbytes) if varies else (lower, upper)])


def _require_scalar_reach(memory: Space) -> None:
    if memory in CUBE_MEMORIES:
        raise CompileError(
            f"scalar code cannot reach {memory}: DataCopy or Fixpipe the tensor to GM, and read it there"
        )
    if memory is UB and kinds.lacks_ub():
        require(False, "ub-out-of-bounds", "a cube core has no UB: put this under `if ASCEND_IS_AIV`")


def read_element(span: Span, dtype: DType, index: Any) -> Scalar:
    _require_scalar_reach(span.space)
    value = current().load(Access(span, _scalar_storage(dtype)), checks.unwrapped(checks.integer(index, "the index")))
    return ops.truth(value) if dtype is bool_ else value


def write_element(span: Span, dtype: DType, index: Any, value: Any) -> None:
    _require_scalar_reach(span.space)
    stored, value = _scalar_storage(dtype), checks.scalar(value, "the value")
    value = ops.truth(value) if dtype is bool_ else value
    current().store(Access(span, stored), checks.unwrapped(checks.integer(index, "the index")), value)


def _scalar_storage(dtype: DType) -> DType:
    if dtype.bits < 8:
        raise CompileError(f"{dtype} elements cannot be read or written one by one: ReinterpretCast to int8")
    return uint8 if dtype is bool_ else dtype


def element_at(values: Sequence[Scalar], index: Any, what: str, count: Scalar | None = None) -> Scalar:
    """One of the first `count` scalars, by an index that may be a run-time value."""
    index, count = checks.integer(index, what), len(values) if count is None else count
    require(ops.within(index, 0, count - 1), "index-out-of-range", f"there is no {what} {{}} among {{}}", index, count)

    def among(first: int, stop: int) -> Scalar:
        middle = (first + stop) // 2
        if middle == first or ops.is_plain(is_below := index < middle):
            return values[first] if middle == first else among(first, middle) if is_below else among(middle, stop)
        return ops.select(is_below, among(first, middle), among(middle, stop))

    return among(0, len(values))


class ShapeInfo(Mutable):
    """A shape that some high-level instructions read from a tensor. `original_shape` is the one without padding."""

    by_value = True

    def __init__(
        self,
        shape: Sequence[Scalar] | None = None,
        original_shape: Sequence[Scalar] | None = None,
        data_format: DataFormat | None = None,
    ) -> None:
        self.dims = tuple(checks.integer(length, "shape") for length in (() if shape is None else shape))
        self.original_dims = (
            self.dims
            if original_shape is None
            else tuple(checks.integer(length, "original_shape") for length in original_shape)
        )
        self.data_format = DataFormat.ND if data_format is None else data_format
        if max(len(self.dims), len(self.original_dims)) > MAX_DIMS:
            raise CompileError(f"a ShapeInfo has at most {MAX_DIMS} dimensions")

    def shape(self, dim: Scalar) -> Scalar:
        """The length of a dimension."""
        return element_at(self.dims, dim, "dimension")

    def original_shape(self, dim: Scalar) -> Scalar:
        """The length of a dimension without padding."""
        return element_at(self.original_dims, dim, "dimension")


@instruction()
def GetShapeSize(shape_info: ShapeInfo) -> Scalar:
    """The product of the shape."""
    return math.prod(checks.expect(shape_info, ShapeInfo, "shape_info").dims)


class Located(Mutable):
    """A typed place in memory."""

    by_value = True
    dtype: DType = UNSET
    _span: Span
    _lease: Any = None  # while a descriptor holds this, the simulator does not reuse the declared array behind it

    def _with(self, **changes: Any) -> Self:
        other = Mutable.__new__(type(self))
        object.__setattr__(other, "__dict__", self.__dict__ | changes)
        return other  # type: ignore[no-any-return]

    def _no_operator(self, other: Any) -> Any:
        raise CompileError(
            f"a {type(self).__name__} has no operators on its elements: compute on local tensors with "
            "instructions, as in pyasc.Add(dst, a, b, count), or read one element with GetValue"
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _no_operator
    __lt__ = __le__ = __gt__ = __ge__ = _no_operator

    def _debug_count(self) -> Scalar | None:
        return None

    def _peek(self) -> Any:
        builder = active()
        if builder is None or self.dtype is UNSET:
            return None
        return builder.peek(Access(self._span, self.dtype), self._debug_count())

    def _shown(self) -> str:
        values = self._peek()
        return "" if values is None else f", {values.size} elements: {np.array2string(values, threshold=64)}"

    def numpy(self) -> Any:
        """A copy of the elements as a NumPy array, for debugging. Only under `pyasc.simulate()`."""
        values = self._peek()
        if values is None:
            raise CompileError(
                "numpy() shows a tensor's values inside a kernel under pyasc.simulate(): in compiled "
                "code, use pyasc.DumpTensor"
            )
        return values


class Pointer(Located):
    """`p + n` is n elements further on, and `p[n]` is that element."""

    def __init__(self, span: Span, dtype: DType) -> None:
        self._span, self.dtype = span, dtype

    def __add__(self, offset: Scalar) -> Self:
        return self._with(_span=advance(self._span, offset, self.dtype))

    __radd__ = __add__  # type: ignore[assignment]

    def __sub__(self, offset: Scalar) -> Self:
        return self + -_saturated(checks.integer(offset, "an offset"), 2**56)

    def astype(self, dtype: Any) -> Self:
        """The same address as a pointer to another type."""
        return self._with(dtype=as_dtype(dtype))

    @instruction()
    def __getitem__(self, index: Scalar) -> Scalar:
        if isinstance(index, slice):
            raise CompileError("an address cannot be sliced: x + k is the address k elements further on")
        return read_element(self._span, self.dtype, index)

    @instruction()
    def __setitem__(self, index: Scalar, value: Scalar) -> None:
        write_element(self._span, self.dtype, index, value)

    def __iter__(self) -> Any:
        raise CompileError("an address has no length: pass the length as another argument, and loop over range(...)")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.dtype}, byte {self._span.address}{self._shown()})"


class GlobalAddress(Pointer):
    """An array argument, as a pointer. `x + n` is n elements further on, and `x[n]` is that element."""


class Tensor(Located):
    """What global and local tensors have in common."""

    _bound: Scalar = False
    _shape_info: ShapeInfo = UNSET
    _HOW_TO_BIND = ""

    def _located(self) -> Span:
        if self._bound is True:
            return self._span
        message = f"this {type(self).__name__} points at no memory yet: {self._HOW_TO_BIND}"
        if self._bound is False and self.dtype is UNSET:
            raise CompileError(message)
        require(self._bound, self._span.space.faults.bounds, message)
        return self._span

    def _view(self, offset: Scalar) -> Self:
        return self._with(_span=advance(self._located(), offset, self.dtype))

    def __getitem__(self, index: Any) -> Self:
        """The tensor that starts `k` elements further on, written `t[k]` or `t[k:]`."""
        if isinstance(index, slice):
            if index.stop is not None or index.step is not None:
                raise CompileError("a view has only a start, as in t[k:]: the instruction's count gives its length")
            index = 0 if index.start is None else index.start
        return self._view(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        raise CompileError("t[k] is a view, not an element: write an element with t.SetValue(k, value)")

    def __iter__(self) -> Any:
        raise CompileError("a tensor cannot be iterated over: use GetValue in a loop over range(...)")

    def __call__(self, index: Scalar) -> Scalar:
        return self.GetValue(index)

    @instruction()
    def GetValue(self, index: Scalar) -> Scalar:
        """Element `index`, as a Python-like scalar."""
        return read_element(self._located(), self.dtype, index)

    @instruction()
    def SetValue(self, index: Scalar, value: Scalar) -> None:
        """Sets element `index` to `value`, rounded to the tensor's type."""
        write_element(self._located(), self.dtype, index, value)

    def ReinterpretCast(self, dtype: Any) -> Self:
        """The same bytes as a tensor of another type."""
        return self._with(dtype=as_dtype(dtype))

    def SetShapeInfo(self, shape_info: ShapeInfo) -> None:
        """Attaches a shape, which high-level instructions such as SoftMax can read."""
        self._shape_info = checks.expect(shape_info, ShapeInfo, "shape_info")

    def GetShapeInfo(self) -> ShapeInfo:
        """The shape given to `SetShapeInfo`."""
        return ShapeInfo() if self._shape_info is UNSET else self._shape_info


class GlobalTensor(Tensor):
    """A tensor in GM. It takes its address and dtype from `SetGlobalBuffer`."""

    _HOW_TO_BIND = "call SetGlobalBuffer first"

    def __init__(self, dtype: Any = None) -> None:
        if isinstance(dtype, Pointer):
            raise CompileError("GlobalTensor() takes no address: call SetGlobalBuffer(address) on the new tensor")
        self._span, self._size, self._bound = Span(GM, 0, 0, 0), 0, False
        self._declared = UNSET if dtype is None else as_dtype(dtype)
        self.dtype = self._declared

    @instruction()
    def SetGlobalBuffer(self, buffer: GlobalAddress, buffer_size: Scalar | None = None) -> None:
        """Points the tensor at an address. `buffer_size`, in elements, is only what `GetSize` reports."""
        self._span, self._bound = checks.expect(buffer, GlobalAddress, "buffer")._span, True
        self.dtype = buffer.dtype if self._declared is UNSET else self._declared
        self._size = 0 if buffer_size is None else checks.integer(buffer_size, "buffer_size")

    @instruction()
    def GetValue(self, offset: Scalar) -> Scalar:
        """Element `offset`, as a Python-like scalar."""
        return read_element(self._located(), self.dtype, offset)

    @instruction()
    def SetValue(self, offset: Scalar, value: Scalar) -> None:
        """Sets element `offset` to `value`, rounded to the tensor's type."""
        write_element(self._located(), self.dtype, offset, value)

    def GetSize(self) -> Scalar:
        """The `buffer_size` given to `SetGlobalBuffer`, or 0."""
        return self._size

    def GetPhyAddr(self, offset: Scalar = 0) -> GlobalAddress:
        """The address of an element."""
        return GlobalAddress(advance(self._located(), offset, self.dtype), self.dtype)

    @instruction()
    def SetL2CacheHint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        """A hint for the device's cache, with no effect on results."""
        for written, other_side in (False, CacheRwMode.WRITE), (True, CacheRwMode.READ):
            if rw_mode is not other_side:
                emit(Hint(L2Use(self._span.argument, written, mode is CacheMode.CACHE_MODE_DISABLE)))

    def _debug_count(self) -> Scalar | None:
        return None if same(self._size, 0) else self._size

    def __repr__(self) -> str:
        return f"GlobalTensor({self.dtype}, byte {self._span.address}{self._shown()})"


class LocalTensor(Tensor):
    """A tensor in UB, L1 or L0. Queues and buffers hand them out. With a `tile_size`, in elements, it is the tensor at
    byte `addr`, which reserves nothing; without one it points nowhere yet."""

    _HOW_TO_BIND = "get it from AllocTensor, DeQue or TBuf.Get"

    def __init__(
        self, dtype: Any = None, pos: TPosition = TPosition.VECIN, addr: Scalar = 0, tile_size: Scalar | None = None
    ) -> None:
        self.dtype = UNSET if dtype is None else as_dtype(dtype)
        pos = local_position(pos)
        self._span, self._nbytes, self._bound = Span(MEMORY_AT[pos], 0, 0, 0), 0, False
        self._position, self._buffer = int(pos), NO_BUFFER
        if tile_size is not None:
            self._place(checks.integer(addr, "addr"), checks.field(tile_size, "tile_size"))

    def _place(self, address: Scalar, count: Scalar) -> None:
        memory, nbytes = self._span.space, self._bytes_of(ops.clamp(count, 0, 2**32))
        require(
            ops.within(address, 0, memory.nbytes - nbytes),
            memory.faults.bounds,
            f"a LocalTensor of {{}} bytes at address {{}} does not fit in {memory}'s {memory.nbytes} bytes",
            nbytes,
            address,
        )
        lower = ops.clamp(address, 0, memory.nbytes)
        upper = lower + -(-nbytes // BLOCK_BYTES) * BLOCK_BYTES
        span = Span(memory, lower, lower, ops.minimum(upper, memory.nbytes), 0, zone_of(lower, upper, memory))
        self._bind(span, nbytes)

    def _bind(self, span: Span, nbytes: Scalar, buffer: Scalar = NO_BUFFER) -> Self:
        self._span, self._nbytes, self._buffer, self._bound = span, nbytes, buffer, True
        return self

    def _bytes_of(self, count: Scalar) -> Scalar:
        return Access(self._span, self.dtype).nbytes(count)

    def _view(self, offset: Scalar) -> Self:
        span = advance(self._located(), offset, self.dtype)
        return self._with(_span=span, _nbytes=self._nbytes - (span.address - self._span.address))

    def GetSize(self) -> Scalar:
        """The length in elements. A buffer's length is rounded up to 32 bytes."""
        return 2 * self._nbytes if self.dtype.bits < 8 else ops.exact_div(self._nbytes, self.dtype.itemsize)

    def SetSize(self, size: Scalar = 0) -> None:
        """Sets the length that `GetSize` reports, and that instructions take when given no count."""
        self._nbytes = self._bytes_of(checks.field(size, "size", 2**32 - 1))

    def GetLength(self) -> Scalar:
        """The length in bytes."""
        return self._nbytes

    def SetBufferLen(self, data_len: Scalar) -> None:
        """Sets the length in bytes."""
        self._nbytes = checks.field(data_len, "data_len", 2**32 - 1)

    def GetPosition(self) -> Scalar:
        """The number of the tensor's `TPosition`."""
        return self._position

    def GetPhyAddr(self, offset: Scalar = 0) -> Scalar:
        """The byte address of an element within its memory."""
        current().needs(EXACT_ADDRESSES)
        ADDRESSED_DTYPE.set(self.dtype)
        return advance(self._located(), offset, self.dtype).address

    def SetAddrWithOffset(self, src: LocalTensor, offset: Scalar) -> None:
        """Points this tensor `offset` of src's elements into src."""
        self._bind(
            advance(checks.expect(src, LocalTensor, "src")._located(), offset, src.dtype), src._nbytes, src._buffer
        )
        self._position, self._lease = src._position, src._lease
        self.dtype = src.dtype if self.dtype is UNSET else self.dtype

    @instruction()
    def SetUserTag(self, tag: Scalar = 0) -> None:
        """Keeps an int32 with the tensor's buffer, so that it travels through the queue."""
        tags.write(self._buffer, checks.integer(tag, "tag"))

    @instruction()
    def GetUserTag(self) -> Scalar:
        """The buffer's tag, which is -1 until it is set."""
        return tags.read(self._buffer)

    @instruction()
    def Print(self, data_len: Scalar | None = None) -> None:
        """Prints the first `data_len` elements, or all, as `DumpTensor` does."""
        count = self.GetSize() if data_len is None else checks.field(data_len, "data_len")
        emit(Dump((count,), Access(self._located(), _scalar_storage(self.dtype)), 0))

    def ToFile(self, file_name: str) -> None:
        """Writes the elements to a binary file, for debugging. Only under `pyasc.simulate()`."""
        self.numpy().tofile(file_name)

    def _debug_count(self) -> Scalar | None:
        return self.GetSize()

    def __repr__(self) -> str:
        return f"LocalTensor({self.dtype}, {self._span.space} byte {self._span.address}{self._shown()})"


def local_position(position: Any) -> TPosition:
    position = checks.member(position, TPosition, "the position")
    if (memory := MEMORY_AT.get(position, GM)) is GM:
        names = ", ".join(other.name for other, memory in MEMORY_AT.items() if memory is not GM)
        raise CompileError(f"TPosition.{position.name} is not supported: local tensors live in {names}")
    if memory is not UB and active():
        current().needs(kinds.USES_CUBE)
    return position  # type: ignore[no-any-return]


def local_tensor(
    span: Span, dtype: DType, nbytes: Scalar, position: TPosition = TPosition.VECCALC, buffer: Scalar = NO_BUFFER
) -> LocalTensor:
    return LocalTensor(dtype, position)._bind(span, nbytes, buffer)


def memory_of(tensor: Any, name: str) -> Space:
    return (
        GM if isinstance(tensor, GlobalTensor | GlobalAddress) else checks.expect(tensor, LocalTensor, name)._span.space
    )


def in_local(tensor: Any, name: str, memories: Sequence[Space], alignment: int = 0) -> Access:
    """An instruction's operand in one of these memories, checked for alignment, as contiguous elements."""
    if (memory := memory_of(tensor, name)) not in memories:
        wanted = " or ".join(map(str, memories))
        positions = " or ".join(position.name for memory in memories for position in memory.positions)
        advice = "DataCopy it to a LocalTensor" if memory is GM and UB in memories else f"use TPosition {positions}"
        raise CompileError(f"{instruction_name()} works in {wanted}, but {name} is in {memory}: {advice}")
    if memory is UB and kinds.lacks_ub():
        raise Skipped
    span, alignment = tensor._located(), alignment or memory.alignment
    if not same(excess := span.address % alignment, 0):
        require(
            excess == 0,
            memory.faults.misaligned,
            f"{instruction_name()}: {name} starts {{}} bytes past a {alignment}-byte boundary: start the view at a "
            f"multiple of {max(1, 8 * alignment // tensor.dtype.bits)} elements"
            + f", and give the buffers in {memory} such lengths"
            * (alignment > BLOCK_BYTES),
            excess,
        )
    return Access(span, tensor.dtype, name=name)


def in_ub(tensor: Any, name: str, alignment: int = BLOCK_BYTES) -> Access:
    return in_local(tensor, name, (UB,), alignment)


def in_gm(tensor: Any, name: str) -> Access:
    if isinstance(tensor, GlobalAddress):
        raise CompileError(f"{instruction_name()}: {name} is an address: make a GlobalTensor and SetGlobalBuffer it")
    return Access(checks.expect(tensor, GlobalTensor, name)._located(), tensor.dtype, name=name)
