"""One launch of a C++ kernel on the simulator, be it loaded or part of a whole program.

A program's runner keeps a `GlobalMemory` of its allocations, and calls `launch` on each "!blocks" message. For that,
`kernel<<<blocks>>>(x)` has to say its block count, and call `pyasc::runBlocks` with a lambda that calls `kernel(x)`.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from ..errors import CompileError
from ..ir.dtypes import uint8
from ..ir.memory import GM, Span
from ..ir.signature import ArrayType, Options
from ..language.kinds import on_cube
from ..sim import session
from . import addresses, kinds, values
from .addresses import GlobalMemory
from .block import Block, Setting
from .calls import resolve
from .process import Process


class Introduction(NamedTuple):
    """What an entry says of itself before it does anything. `arguments` has 0 for a float or a struct."""

    name: str = "kernel"
    parameters: tuple[str, ...] = ()
    kernel_type: str = ""
    arguments: tuple[int, ...] = ()
    workspace: int = 0


def introduce(process: Process, tiling_key: int | None) -> Introduction:
    """Starts a block only to hear this."""
    with process.block() as channel:
        form, _, *rest = next(iter(channel), ["", ""])
    if form != "!enter":
        return Introduction()
    description, keys, arguments = values.decode(rest)
    name, parameters, (default, *types), workspaces = json.loads(description)
    kernel_type = dict(zip(keys, types)).get(tiling_key, default)
    return Introduction(name, tuple(parameters), kernel_type, arguments, sum(arguments[i] for i in workspaces))


def launch(
    process: Process,
    body: int,
    blocks: int,
    memory: GlobalMemory,
    options: Options,
    tiling_key: int | None = None,
    tilings: Callable[[int, str], bytes] = lambda address, struct: b"",
) -> None:
    """Runs the blocks in the present simulation, or else in one of their own. `body` is the argument of "!blocks"."""
    program = process.program
    try:
        entry = introduce(process, tiling_key)
        options = kinds.settled(options, program, entry.kernel_type)
        names = {
            addresses.slot_of(address)[0]: name for name, address in [*zip(entry.parameters, entry.arguments)][::-1]
        }
        signature = tuple((names.get(slot) or name, ArrayType(uint8)) for slot, (name, _) in memory.arrays.items())
        words: list[Any] = []
        spans = {}
        for slot, (_, data) in memory.arrays.items():
            spans[slot] = Span(GM, 0, 0, data.size, len(words), frozenset([len(words)]))
            words += [data, data.size]
        setting = Setting(spans, tiling_key, entry.workspace, tilings, resolve)

        def run_block() -> None:
            cube = program.for_cube if on_cube() else None
            twins = [cube.functions.get(name) for name, at in program.functions.items() if at == body] if cube else [0]
            if twins[0] is None:
                raise CompileError(f"the launch of {entry.name} is not in the source as a cube core sees it")
            Block(setting).run(process.block(cube.path if cube else "", twins[0]), (cube or program).symbols)

        run_block.__name__ = entry.name
        simulation = session.current() or session.Simulation(timeline=False)
        simulation.launch(run_block, signature, options, blocks, words, lambda: None)  # type: ignore[arg-type, return-value]
    finally:
        process.end_blocks()
