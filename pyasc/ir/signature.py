"""What a compiled variant knows about its arguments.

Run-time values travel as a flat list of 64-bit words, in parameter order and depth first: an array is its address and
then its size in bytes; a float is its float64 bits; any other scalar is an int64. Constants take no word.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, Union

from ..chip.table import KernelType
from .dtypes import DType


class ArrayType(NamedTuple):
    dtype: DType


class ScalarType(NamedTuple):
    """`dtype` is the caller's NumPy type, or else bool_, int64 or float64."""

    dtype: DType
    from_numpy: bool = False


class Constant(NamedTuple):
    value: Any


class Record(NamedTuple):
    """A dataclass, named tuple, tuple or list. The fields of the last two are named "0", "1" and so on."""

    cls: type
    fields: tuple[tuple[str, ArgumentType], ...]


ArgumentType = Union[ArrayType, ScalarType, Constant, Record]  # noqa: UP007
Signature = tuple[tuple[str, ArgumentType], ...]
_RATIOS = {KernelType.MIX_AIC_1_1: 1, KernelType.MIX_AIC_1_2: 2}


class Options(NamedTuple):
    """What the decorator says about a kernel."""

    strict: bool = True
    c_scalars: bool = False
    auto_sync: bool = True
    fuse: bool = True
    exact_addresses: bool = False  # queues go round their buffers as on the device, which the simulator must see
    cube_only: bool = False  # the body runs on cube cores
    task_ratio: int = 0  # 1 or 2 vector cores beside each cube core, even with no Matmul; with 0 a Matmul makes it 2
    timed: bool = False  # the code measures each nest and each staged instruction
    kernel_type: KernelType | None = None  # given or inferred; set it `with_type`

    def with_type(self, kind: KernelType) -> Options:
        on_cubes = kind in (KernelType.AIC_ONLY, KernelType.MIX_AIC_1_0, KernelType.MIX_AIC_HARD_SYNC)
        return self._replace(kernel_type=kind, cube_only=self.cube_only or on_cubes, task_ratio=_RATIOS.get(kind, 0))

    @property
    def is_open(self) -> bool:
        """Whether the kernel's type is still to be inferred."""
        return self.kernel_type is None and not self.cube_only

    @property
    def is_mixed(self) -> bool:
        """Whether both kinds of core run the body. `cube_only` then says only that the cube core runs the Matmuls."""
        return self.kernel_type in _RATIOS

    @property
    def team_size(self) -> int:
        """The instances of a mixed kernel for each block: first its cube core, and then its vector cores."""
        return 1 + self.task_ratio


def _typed_words(signature: Signature, prefix: str = "") -> Iterator[tuple[str, ArgumentType | None]]:
    for name, kind in signature:
        if isinstance(kind, Record):
            yield from _typed_words(kind.fields, f"{prefix}{name}.")
        elif not isinstance(kind, Constant):
            yield prefix + name, kind
            if isinstance(kind, ArrayType):
                yield prefix + name, None


def words(signature: Signature) -> Iterator[str]:
    """The name of the parameter or field behind each word."""
    return (name for name, _ in _typed_words(signature))


def array_words(signature: Signature) -> Iterator[tuple[int, DType]]:
    """The number of each array's first word, and its dtype."""
    return ((word, kind.dtype) for word, (_, kind) in enumerate(_typed_words(signature)) if isinstance(kind, ArrayType))


def constants(signature: Signature) -> Iterator[Any]:
    for _, kind in signature:
        if isinstance(kind, Constant):
            yield kind.value
        elif isinstance(kind, Record):
            yield from constants(kind.fields)
