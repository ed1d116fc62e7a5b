"""A variable number of arrays as one kernel argument."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...errors import CompileError, LaunchError
from ...ir import ops
from ...ir.dtypes import as_dtype
from ...ir.expr import Scalar
from ...ir.memory import GM, Span
from .. import checks
from ..builder import UNSET, Mutable, instruction, require
from ..scalars import array, for_each
from ..tensors import MAX_DIMS, GlobalAddress, GlobalTensor, element_at

_WHOLE = 0xFFFFFFFF


@dataclass(init=False, eq=False)
class TensorList:
    """Made on the host from arrays or tensors, and read in the kernel through `ListTensorDesc`. Their number, ranks and
    dtypes select the compiled variant; their addresses and lengths are run-time values."""

    arrays: tuple[Any, ...]
    shapes: tuple[tuple[int, ...], ...]

    def __init__(self, arrays: Iterable[Any]) -> None:
        self.arrays = tuple(arrays)
        shapes: list[Any] = [getattr(item, "shape", None) for item in self.arrays]
        for index, shape in enumerate(shapes):
            if shape is None or len(shape) > MAX_DIMS:
                raise LaunchError(
                    f"item {index} of a TensorList must be an array of at most {MAX_DIMS} dimensions, "
                    f"but is {checks.describe(self.arrays[index])}"
                )
        self.shapes = tuple(map(tuple, shapes))

    def __len__(self) -> int:
        return len(self.arrays)

    def header(self) -> list[int]:
        """The words that come before the addresses, as C++'s `ListTensorDesc` reads a list."""
        words = [word for shape in self.shapes for word in (len(shape), *shape)]
        return [8 + 8 * len(words), words[0] | len(self) << 32, *words[1:]] if words else [8]


class TensorDesc(Mutable):
    """One tensor of a list, filled in by `ListTensorDesc.GetDesc`. Without a `dtype` it has the list's."""

    def __init__(self, dtype: Any = None) -> None:
        self._dtype = None if dtype is None else as_dtype(dtype)
        self._index, self._rank, self._dims = 0, 0, (0,) * MAX_DIMS
        self._data: GlobalAddress = UNSET
        self._shape_buffer: array = UNSET

    def SetShapeAddr(self, shape_ptr: Any) -> None:
        """Names a `pyasc.array` that `GetDesc` also writes the shape to. `GetShape` works without one."""
        if isinstance(shape_ptr, array):
            self._shape_buffer = shape_ptr

    def GetDim(self) -> Scalar:
        """The number of dimensions."""
        return self._rank

    def GetIndex(self) -> Scalar:
        """The tensor's place in the list."""
        return self._index

    @instruction()
    def GetShape(self, offset: Scalar) -> Scalar:
        """The length of dimension `offset`."""
        return element_at(self._dims, offset, "dimension", self._rank)

    @instruction()
    def GetDataPtr(self) -> GlobalAddress:
        """The address of the tensor's data."""
        if self._data is UNSET:
            raise CompileError("this TensorDesc describes nothing yet: pass it to ListTensorDesc.GetDesc first")
        return self._data

    @instruction()
    def GetDataObj(self) -> GlobalTensor:
        """The data as a `GlobalTensor`, whose `GetSize` is the product of the shape."""
        tensor, size = GlobalTensor(), 1
        for axis, length in enumerate(self._dims):
            size *= ops.select(axis < self._rank, length, 1)
        tensor.SetGlobalBuffer(self.GetDataPtr(), size)
        return tensor


class ListTensorDesc(Mutable):
    """Reads a `TensorList` argument, by indices that may be run-time values. `length` and `shape_size` are ignored."""

    def __init__(self, data: TensorList | None = None, length: Scalar = _WHOLE, shape_size: Scalar = _WHOLE) -> None:
        self._list: TensorList = UNSET
        if data is not None:
            self.Init(data)

    @instruction()
    def Init(self, data: TensorList, length: Scalar = _WHOLE, shape_size: Scalar = _WHOLE) -> None:
        """Points this descriptor at a list."""
        if not isinstance(data, TensorList):
            raise CompileError(
                f"ListTensorDesc reads a list, not {checks.describe(data)}: launch the kernel with "
                "pyasc.TensorList([x, y, ...]) for this argument"
            )
        self._list = data

    def GetSize(self) -> int:
        """The number of tensors."""
        return 0 if self._list is UNSET else len(self._list)

    @instruction()
    def GetDataPtr(self, index: Scalar, dtype: Any = None) -> GlobalAddress:
        """The address of tensor `index`. A list of mixed types needs a `dtype`."""
        index, count = checks.integer(index, "index"), self.GetSize()
        require(
            ops.within(index, 0, count - 1), "index-out-of-range", f"tensor {{}} is outside a list of {count}", index
        )
        pointers = [pointer for place, pointer in enumerate(self._list.arrays) if (index == place) is not False]
        if dtype is None and len({pointer.dtype for pointer in self._list.arrays}) != 1:
            raise CompileError("the tensors of this list differ in type: pass GetDataPtr or TensorDesc a dtype")
        spans = [pointer._span for pointer in self._list.arrays]
        address, upper, argument = (
            element_at([getattr(span, part) for span in spans], index, "tensor")
            for part in ("address", "upper", "argument")
        )
        origins = frozenset().union(*[pointer._span.origins for pointer in pointers])
        return GlobalAddress(
            Span(GM, address, 0, upper, argument, origins), pointers[0].dtype if dtype is None else as_dtype(dtype)
        )

    @instruction()
    def GetDesc(self, desc: TensorDesc, index: Scalar) -> None:
        """Fills `desc` with the address and the shape of tensor `index`."""
        desc._data = self.GetDataPtr(index, checks.expect(desc, TensorDesc, "desc")._dtype)
        shapes = self._list.shapes
        desc._index, desc._rank = index, element_at([len(shape) for shape in shapes], index, "tensor")
        desc._dims = tuple(
            element_at([(*shape, *[0] * MAX_DIMS)[axis] for shape in shapes], index, "tensor")
            for axis in range(MAX_DIMS)
        )
        if desc._shape_buffer is not UNSET:
            for_each(desc._rank, lambda axis: desc._shape_buffer.__setitem__(axis, desc.GetShape(axis)))
