"""What each form of call does. Most are the language's own. Those here have another shape in C++, or are its own."""

from __future__ import annotations

import contextlib
import functools
import re
import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..c._pointers import UbufPointer, in_global_memory, local
from ..chip.table import SYSTEM_WORKSPACE_BYTES
from ..cpp_api.records import find
from ..errors import KernelError
from ..ir import dtypes
from ..ir.memory import UB, Access
from ..ir.output import SPECIFIER
from ..ir.statements import Site
from ..language import kinds
from ..language.builder import current, instruction
from ..language.cube.callbacks import Callbacks
from ..language.memory.static import static_tensor
from ..language.tensors import GlobalAddress, LocalTensor, Pointer, Tensor
from ..sim.numbers import Unwritten
from . import group_barrier
from .block import Block
from .process import crash
from .values import lacking

_SPECIAL: dict[str, Callable[..., Any]] = {}
_TAKE_POINTERS = re.compile(r"asc_.*|\..*|GroupBarrier|SetHcclContext|\w+ByPassDCache")
_AFTER_BRANCHES = ("tiling_key_is", ".Destroy", "PipeBarrier", "SetAtomicNone", "printf", "print")


def special(function: Callable[..., Any]) -> Callable[..., Any]:
    """It is called with the block, and then the call's arguments."""
    _SPECIAL[function.__name__.rstrip("_")] = function
    return function


def _as_tensor(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_as_tensor, value))
    if isinstance(value, Pointer):
        return (local if isinstance(value, UbufPointer) else in_global_memory)(value, "a pointer")
    return value


def _function(name: str, owner: Any = None) -> Callable[..., Any]:
    function = find(name) if owner is None else getattr(owner, name, None)
    if function is None:
        raise lacking(name)
    return function  # type: ignore[no-any-return]


def _is_for_other_core(name: str, arguments: list[Any]) -> bool:
    """Both kinds of core get the same C++, and each skips the other's calls."""
    if name[0] == ".":
        return isinstance(arguments[0], find("Matmul")) and current().options.cube_only and not kinds.on_cube()
    return kinds.lacks_ub() and any(isinstance(it, LocalTensor) and it._span.space is UB for it in arguments)


@functools.cache
def resolve(form: str) -> Callable[[Block, list[Any]], Any]:
    name, *keywords = form[1:].split()
    is_work, takes_pointers = name not in _AFTER_BRANCHES, _TAKE_POINTERS.fullmatch(name)

    def call(block: Block, arguments: list[Any]) -> Any:
        if is_work:
            block.missed_key = None
        if not takes_pointers and (UbufPointer in map(type, arguments) or tuple in map(type, arguments)):
            arguments = list(map(_as_tensor, arguments))
        count = len(arguments) - len(keywords)
        named = dict(zip(keywords, arguments[count:])) if keywords else {}
        if name in _SPECIAL:
            return _SPECIAL[name](block, *arguments[:count], **named)
        if block.has_cube and _is_for_other_core(name, arguments):
            return None
        if name[0] == ".":
            return _function(name[1:], arguments[0])(*arguments[1:count], **named)
        return _function(name)(*arguments[:count], **named)

    return call


# The process and the launch


@special
def enter(block: Block, *introduction: Any) -> None:
    """`launch.launch` has read it already."""


@special
def hint(block: Block, *arguments: Any) -> None:
    """A call that changes only the device's speed."""


@special
def crash_(block: Block, number: int, address: int) -> None:
    raise crash(block.frames, number, address)


@special
def tiling_key_is(block: Block, key: int) -> bool:
    matches = key == (block.setting.tiling_key or 0)
    block.has_key |= matches
    block.missed_key = block.missed_key or block.frames
    return matches


@special
def SetSysWorkspace(block: Block, address: int) -> None:
    block.system_workspace = address


@special
def GetSysWorkSpacePtr(block: Block) -> int:
    return block.system_workspace or block.setting.workspace


@special
def GetUserWorkspace(block: Block, address: int) -> int:
    return (block.system_workspace or address) + SYSTEM_WORKSPACE_BYTES


@special
def GroupBarrier(block: Block, workspace: Pointer, arriving: int, waiting: int) -> Any:
    return group_barrier.GroupBarrier(workspace, arriving, waiting)


# Raw accesses


@contextlib.contextmanager
def _access(block: Block, address: int, size: int, verb: str) -> Iterator[Any]:
    """Gives a pointer to the widest integers that make up these bytes. The device's compiler adds barriers around a
    tensor's elements, but not around raw accesses, which the checks know by this name."""
    builder, name = current(), f"a {'scalar' if address in block.elements else 'raw'} {verb}"
    builder.site = Site(block.frames, name, "S")
    try:
        yield block.pointer(f"int{8 * min(8, size & -size)}", address)
    finally:
        builder.site = None


@special
def load(block: Block, address: int, size: int) -> bytes:
    with _access(block, address, size, "read") as pointer:
        words = [pointer[index] for index in range(size // pointer.dtype.itemsize)]
    # A struct may have padding, which nothing writes.
    words = [(word.value if len(words) > 1 else word.use()) if isinstance(word, Unwritten) else word for word in words]
    return np.array(words, pointer.dtype.dtype).tobytes()


@special
def store(block: Block, address: int, data: bytes) -> None:
    with _access(block, address, len(data), "write") as pointer:
        for index, word in enumerate(np.frombuffer(data, pointer.dtype.dtype).tolist()):
            pointer[index] = word


@special
def tiling(block: Block, address: int, size: int, signature: str) -> bytes:
    """No bytes tell C++ to copy them itself, as it must from the host's memory."""
    name = re.search(r"S = (?:\w+::|const )*([^;\]]*)", signature)
    if data := block.setting.tilings(address, name[1] if name else ""):
        return data.ljust(size, b"\0")
    try:
        pointer = block.pointer("uint8", address)
    except KernelError:
        return b""
    if not isinstance(pointer, GlobalAddress):
        return b""
    return current().peek(Access(pointer._span, dtypes.uint8), size).tobytes().ljust(size, b"\0")  # type: ignore[no-any-return]


@special
def element(block: Block, tensor: Tensor) -> int:
    block.elements.add(address := block.address_of(tensor._located()))
    return address


@special
def ubuf(block: Block, dtype: dtypes.DType, count: int) -> int:
    block.arrays.append(tensor := instruction()(static_tensor)(dtype, count))
    return block.address_of(tensor._span)


# Text


def _fitted(template: str, values: tuple[Any, ...]) -> tuple[Any, ...]:
    """C lets values be left over."""
    return template, *values[: sum(match[2] != "%" for match in SPECIFIER.finditer(template))]


@special
def printf(block: Block, template: str, *values: Any) -> None:
    find("printf")(*_fitted(template, values))


@special
def print_(block: Block, text: bytes) -> None:
    find("printf")("%s", text.decode(errors="replace"))


@special
def ascendc_assert(block: Block, condition: bool, template: str = "", *values: Any) -> None:
    find("ascendc_assert")(condition, *_fitted(template, values))


# Tensors and buffers


@special
def changed(block: Block, tensor: LocalTensor, method: str, *arguments: Any) -> LocalTensor:
    """A changed copy, since other C++ tensors may share the handle."""
    getattr(copy := tensor._with(), method)(*arguments)
    return copy


@special
def Concat(block: Block, src: LocalTensor, work: LocalTensor, repeats: int) -> LocalTensor:
    find("Concat")(dst := LocalTensor(src.dtype), src, work, repeats)
    return dst


@special
def pool_start(block: Block, pool: Any) -> int:
    return pool._base  # type: ignore[no-any-return]


@special
def start_placing(block: Block, buffers: Any, count: int) -> None:
    block.placed[buffers] = [None] * count


@special
def place(block: Block, buffers: Any, index: int, address: int, size: int) -> None:
    (places := block.placed[buffers])[index] = address, size
    if all(places):
        find("GetTPipePtr")().InitBuffer(buffers, *places)


# Results


@special
def accumulator_bits(block: Block) -> int:
    return int(struct.unpack("I", struct.pack("f", float(find("GetAccVal")(dtypes.float32))))[0])


@special
def extreme_and_index(block: Block, dtype: dtypes.DType) -> tuple[Any, Any]:
    """The index comes as the bits of a `dtype`."""
    value, index = find("GetReduceMaxMinCount")(dtype)
    return value, np.array(int(index), f"u{dtype.itemsize}").view(dtype.dtype).item()


@special
def merge_and_count(block: Block, dst: Any, lists: Any, lengths: Any, *rest: Any, **options: Any) -> Any:
    find("MrgSort")(dst, lists, lengths, None, *rest, **options)
    return find("GetMrgSortResult")()


@special
def SetOverflow(block: Block, is_on: int) -> None:
    find("SetSaturationFlag")(not is_on)


# Matmul


@special
def serves_requests(block: Block) -> bool:
    return kinds.on_cube() and current().options.is_mixed


@special
def Matmul(block: Block, a: Any, b: Any, c: Any, bias: Any, config: Any, policy: str, *callbacks: int) -> Any:
    matmul = find("Matmul")(a, b, c, bias, config, policy)
    vars(matmul)["_words"] = words = [0, 0]  # the last two arguments of every callback
    if any(callbacks):
        out, *factors = (
            functools.partial(block.call_back, address, words) if address else None for address in callbacks
        )
        vars(matmul)["_callbacks"] = Callbacks(out, (factors[0], factors[1]))
    if isinstance(config, find("MatmulApiStaticTiling")):
        vars(config).update({name: 0 for name, value in vars(config).items() if value == -1})
        vars(matmul)["_static_tiling"] = config
    return matmul


@special
def init_matmul(block: Block, matmul: Any, tiling: Any = None) -> None:
    """It registers too, since a `MatmulImpl` has only `Init`. A static tiling stands in for a null one."""
    if matmul._serial < 0:
        find("REGIST_MATMUL_OBJ")(None, None, matmul)
    if tiling := tiling or vars(matmul).get("_static_tiling"):
        matmul.Init(tiling)


@special
def set_tiling_pointer(block: Block, matmul: Any, word: int) -> None:
    matmul._words[0] = word


@special
def set_data_pointer(block: Block, matmul: Any, word: int) -> None:
    matmul._words[1] = word


@special
def lent_tensor(block: Block) -> LocalTensor | None:
    return block.lent
