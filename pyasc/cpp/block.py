"""One block of a C++ kernel: makes each call that its process sends, as the simulator's kernel code."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, cast

from ..c._pointers import UbufPointer
from ..errors import CompileError, Error, Frame, KernelError
from ..ir.dtypes import as_dtype
from ..ir.memory import GM, UB, Span, whole
from ..language.builder import current
from ..language.tensors import GlobalAddress, GlobalTensor, LocalTensor, Pointer
from ..sim.eager import Eager, StartOver
from ..sim.numbers import Unwritten
from . import addresses
from .process import Channel, crash, numbers
from .symbols import Symbols
from .values import Values


class Setting(NamedTuple):
    """What the blocks of a launch share. `spans` has each array by its slot, and `tilings` makes the bytes at an
    address for the struct of a given name, or gives none to leave them as they are."""

    spans: Mapping[int, Span]
    tiling_key: int | None
    workspace: int
    tilings: Callable[[int, str], bytes]
    resolve: Callable[[str], Callable[..., Any]]


class Block(Values):
    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.frames: tuple[Frame, ...] = ()
        self.has_cube = current().options.cube_only or current().options.is_mixed
        self.system_workspace = 0
        self.missed_key: tuple[Frame, ...] | None = None  # where the key failed a test, if nothing has happened since
        self.has_key = False  # whether the key has passed a test
        self.placed: dict[Any, list[Any]] = {}  # the buffers of each queue that a program's own pool places
        self.arrays: list[LocalTensor] = []  # the declared ones, which the simulator would reuse if they were dropped
        self.elements: set[int] = set()  # the addresses of the references that `tensor(i)` gave
        self.lent: LocalTensor | None = None  # the tensor of the callback in progress
        self._objects: list[Any] = [None]
        self._globals: dict[tuple[str, int], GlobalTensor] = {}
        self._buffers = [whole(UB)]
        self._buffer_numbers: dict[Span, int] = {}

    def run(self, process: AbstractContextManager[Channel], symbols: Symbols) -> None:
        try:
            with process as channel:
                self._channel, self._symbols = channel, symbols
                self._serve("!end")
                self._check_key()
        except Error as error:
            error.frames = error.frames or self.frames
            error.block = current().block_index if isinstance(error, KernelError) else error.block
            raise
        except StartOver:
            raise
        except Exception as error:
            message = f"pyasc cannot make this call ({error!r}). If it is right, it is ours to add: please report it"
            raise CompileError(message, frames=self.frames) from error

    def _serve(self, last: str) -> None:
        builder, channel, symbols = cast(Eager, current()), self._channel, self._symbols
        for form, places, *arguments in channel:
            if form == last:
                return
            self.frames = (*symbols.frames(places),)  # a new tuple, by which the checks tell calls apart
            builder.foreign_frames = self.frames
            result = self.setting.resolve(form)(self, self.decode(arguments))
            if form[0] == "=":
                self._objects.append(result)
            elif form[0] == "?":
                channel.answer(result if isinstance(result, bytes) else numbers(self._encoded(result)))
        raise crash(self.frames)

    def call_back(self, function: int, words: list[int], *arguments: Any) -> None:
        """Has the block, which is waiting for an answer, run a function first. That fetches its tensor itself."""
        self.lent = next(it for it in arguments if isinstance(it, LocalTensor))
        plain = [self.address_of(it) if isinstance(it, Span) else it or 0 for it in arguments if it is not self.lent]
        frames = self.frames
        self._channel.answer(numbers([function, *words, *plain]), is_request=True)
        with cast(Eager, current()).interrupted():
            self._serve("!returned")
        self.frames = frames

    def _check_key(self) -> None:
        if self.missed_key is not None and not self.has_key:
            key = self.setting.tiling_key
            advice = "the launch gives none, so it is 0" if key is None else "test for it, or launch with another"
            message = f"no branch of the kernel takes the tiling key {key or 0}, so it does nothing: {advice}"
            raise KernelError(message, id="tiling-key", frames=self.missed_key)

    def _encoded(self, result: Any) -> list[Any]:
        if isinstance(result, tuple):
            return [number for item in result for number in self._encoded(item)]
        if isinstance(result, GlobalTensor):
            return [self.address_of(result._span), result.GetSize()]
        if isinstance(result, Unwritten):  # C++ cannot carry that through its arithmetic
            return [result.use()]
        return [self.address_of(result._span) if isinstance(result, Pointer) else 0 if result is None else result]

    def address_of(self, span: Span) -> int:
        if span.space is GM:
            slot = next(slot for slot, other in self.setting.spans.items() if other.argument == span.argument)
            return addresses.start_of(slot) + span.address  # type: ignore[no-any-return]
        buffer = span._replace(address=0)
        if buffer not in self._buffer_numbers and len(self._buffers) < addresses.UB_SLOTS:
            self._buffer_numbers[buffer] = len(self._buffers)
            self._buffers.append(buffer)
        return addresses.UB_BASE + self._buffer_numbers.get(buffer, 0) * addresses.UB_SLOT + span.address  # type: ignore[no-any-return]

    def pointer(self, dtype: str, address: int) -> Pointer:
        slot, offset = addresses.slot_of(address)
        if slot in self.setting.spans:
            return GlobalAddress(self.setting.spans[slot].moved(offset), as_dtype(dtype))
        number, offset = divmod(address - addresses.UB_BASE + 2**31, addresses.UB_SLOT)
        if address < UB.nbytes:  # a plain offset, from `GetPhyAddr`
            number, offset = 0, address + 2**31
        if not 0 <= number < len(self._buffers):
            message = f"the pointer {address:#x} is in no array of GM and not in UB: it is the host's, freed or wild"
            raise KernelError(message, id="gm-out-of-bounds")
        return UbufPointer(self._buffers[number].moved(offset - 2**31), as_dtype(dtype))

    _pointer = pointer

    def _object(self, number: int) -> Any:
        return self._objects[number]

    def _global(self, dtype: str, address: int, offset: int, count: int) -> GlobalTensor:
        if (tensor := self._globals.get((dtype, address))) is None:
            tensor = self._globals[dtype, address] = GlobalTensor(dtype)
            slot, start = addresses.slot_of(address)
            if slot in self.setting.spans:
                vars(tensor).update(_span=self.setting.spans[slot].moved(start), _bound=True)
            elif address:
                tensor._HOW_TO_BIND = f"its address {address:#x} is in no array of GM, but the host's, freed or wild"
        return tensor._with(_span=tensor._span.moved(offset), _size=count)

    def _local(self, name: str, number: int, offset: int, shape: Any = None) -> LocalTensor:
        tensor, dtype = self._objects[number], self._dtype(name)
        if tensor is None:
            return LocalTensor(dtype)
        if offset or tensor.dtype is not dtype:
            tensor = tensor._with(dtype=dtype, _span=tensor._span.moved(offset), _nbytes=tensor._nbytes - offset)
        return tensor._with(_shape_info=self.decode([shape])[0]) if shape else tensor  # type: ignore[no-any-return]
