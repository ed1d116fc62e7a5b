"""Builds and runs a whole program: its launches, and its device memory. `host.cpp` is the other end."""

from __future__ import annotations

import mmap
import os
import re
import sys
import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from .. import _allocations
from ..chip.table import GM_PADDING_BYTES
from ..errors import CompileError, Frame, KernelError, KernelWarning, LaunchError
from ..ir.signature import KernelType, Options
from ..runtime.kernel import MAX_BLOCKS
from ..sim import session
from . import addresses
from .build import build
from .host_calls import HostCalls
from .launch import launch
from .process import Process
from .recipes import Recipe

# Build files name these libraries of CANN's, whose work our headers do.
_BUILT_IN = re.compile(r"ascendcl|acl_rt|runtime|tiling_api|register|platform|graph(_base)?|c_sec|tikicpulib.*")
_FREED_KEPT = 64
_AIC_MODE = 1  # of KernelMode


class _Host(HostCalls):
    """Device memory is parts of one `file`, which the program maps at the addresses that kernels see."""

    def __init__(self, file: int, options: Options) -> None:
        super().__init__()
        self._file, self._options, self._memory = file, options, addresses.GlobalMemory()
        self._live: dict[int, tuple[mmap.mmap, _allocations.Allocation]] = {}
        self._freed: list[int] = []

    def _line(self) -> Frame:
        return (self.frames() or [Frame("C++", 0, "")])[-1]

    def on_refused(self, message: str) -> None:
        warnings.warn_explicit(message, KernelWarning, *self._line()[:2])

    def on_allocate(self, size: int, is_written: bool) -> tuple[int, ...]:
        if size + GM_PADDING_BYTES > addresses.GM_SLOT // 2:
            return ()
        offset, length = os.fstat(self._file).st_size, -(-(size + GM_PADDING_BYTES) // mmap.PAGESIZE) * mmap.PAGESIZE
        try:
            os.ftruncate(self._file, offset + length)
            mapping = mmap.mmap(self._file, length, offset=offset)
        except OSError:
            return ()
        data = np.frombuffer(mapping, np.uint8, size)
        address = self._memory.add(data, f"memory from {os.path.basename(self._line().file)}:{self._line().line}")
        # As for an operator's outputs, only a simulation pays for knowing what is unwritten.
        unwritten = data if session.current() and not is_written else data[:0]
        allocation = _allocations.add(unwritten, data)
        allocation.end = allocation.start + size
        self._live[address] = mapping, allocation
        return address, length, self._file, offset

    def on_release(self, address: int) -> int:
        """Gives the length to unmap. The simulator keeps the latest ones, to name their use."""
        if address not in self._live:
            return 0
        mapping, allocation = self._live.pop(address)
        allocation.freed_at = self._line()
        mapping.madvise(mmap.MADV_REMOVE)
        self._freed.append(address)
        if len(self._freed) > _FREED_KEPT:
            self._memory.remove(self._freed.pop(0))
        return len(mapping)

    def on_copy(self, dst: int, src: int, size: int) -> None:
        for role, address in ("destination", dst), ("source", src):
            slot, offset = addresses.slot_of(address)
            if not 0 <= slot < addresses.GM_SLOTS:
                continue
            if address - offset not in self._live:
                raise KernelError(f"the copy's {role} is device memory that was freed", id="use-after-free")
            name, data = self._memory.arrays[slot]
            if not 0 <= offset <= data.size - size:
                message = f"the copy's {role} is bytes {offset} to {offset + size} of the {name}, which has {data.size}"
                if not 0 <= offset <= len(self._live[address - offset][0]) - size:
                    raise KernelError(message, id="gm-out-of-bounds")
                self.on_refused(message)  # it stays within the padding, as it might on the device

    def on_launch(self, blocks: int, tiling_key: int, mode: int) -> None:
        if not 1 <= blocks <= MAX_BLOCKS:
            raise LaunchError(f"the block count must be from 1 to {MAX_BLOCKS}, not {blocks}")
        self._next = blocks, self._options.with_type(KernelType.AIC_ONLY) if mode == _AIC_MODE else self._options
        self._tiling_key = tiling_key or None

    def on_blocks(self, body: int) -> None:
        blocks, options = self._next
        try:
            launch(self.process, body, blocks, self._memory, options, self._tiling_key)
        finally:
            sys.stdout.flush()  # what the kernel printed comes before what the host prints next


def run_files(
    files: Sequence[str],
    arguments: Sequence[str],
    defines: Mapping[str, str],
    include_dirs: Sequence[str],
    libraries: Sequence[str],
    auto_sync: bool,
) -> int:
    """Gives the program's exit status. Its launches go to the present simulation, if there is one."""
    link = [os.path.abspath(it) if os.path.isfile(it) else f"-l{it}" for it in libraries if not _BUILT_IN.fullmatch(it)]
    try:
        program = build(Recipe.of(files, defines, include_dirs, link=tuple(link)))
    except CompileError as error:
        if "undefined reference to `main'" not in error.message:
            raise
        raise CompileError("there is no main function: name its file too, or use pyasc.cpp.load for a kernel") from None
    sys.stdout.flush()
    with (
        open(os.memfd_create("device"), "rb", buffering=0) as file,
        Process(program, arguments, [file.fileno()]) as process,
    ):
        return _Host(file.fileno(), Options(strict=False, auto_sync=auto_sync)).serve(process)
