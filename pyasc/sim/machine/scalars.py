"""The statements of the scalar unit: checks, single elements, output, notes, and signals between cores."""

from __future__ import annotations

import numpy as np

from ...chip.table import UB_BYTES
from ...ir.events import CacheStep
from ...ir.faults import DEADLOCK, Fault
from ...ir.memory import GM, Access
from ...ir.output import format_dump, format_print
from ...ir.statements import Check, Discard, Dump, Load, Note, Print, Signal, Statement, Store, Wait
from ..checks.origins import OVERFLOW
from . import origins
from .core import Core, execute
from .memory import Array
from .region import Region, spread
from .unwritten import blame, tracks_unwritten


def _element(core: Core, statement: Statement, access: Access, index: int, written: bool) -> Region:
    access = access._replace(span=access.span.moved(index * access.dtype.itemsize))
    return core.region(statement, 0, access, (1,), written)


@execute.register
def _check(statement: Check, core: Core) -> None:
    if not statement.condition:
        core.fault(Fault(statement, 0, statement.values), statement.lenient)


@execute.register
def _load(statement: Load, core: Core) -> Array:
    src = _element(core, statement, statement.src, statement.index, False)
    core.touched.append(src)
    origin = origins.of_scalar(core, src.origins())
    is_overflow = core.origins[origin].id == OVERFLOW
    core.result_blame = blame(core, [src]) or -(core.origins.armed(origin) if is_overflow else origin)
    return src.read()[0]


@execute.register
def _store(statement: Store, core: Core) -> None:
    dst, value = _element(core, statement, statement.dst, statement.index, True), core.evaluate(statement.value)
    core.touched.append(dst)
    dst.before = dst.read()
    dst.write(value)
    dst.unchanged = core.launch.checks.tolerates_twins and dst.repeats_itself()
    origin = core.scalar_origin or None
    if origin and dst.memory.space is GM:
        origins.stored(core, origin, dst)
        origin = None
    dst.mark(spread(True, dst.dtype.itemsize) if core.scalar_blame else None, core.scalar_blame, origins=origin)


@execute.register
def _discard(statement: Discard, core: Core) -> None:
    core.memory(statement.span).discard(statement.span.lower, statement.span.upper)


@execute.register
def _note(statement: Note, core: Core) -> None:
    if isinstance(statement.event, CacheStep):
        core.monitor.cache_step(statement.event, core.launch.arguments.get(statement.event.argument))
    else:
        core.monitor.note(statement.event)


@execute.register
def _print(statement: Print, core: Core) -> None:
    core.launch.output.add(
        core.index, 8 * len(statement.values), lambda: format_print(statement.template, statement.values)
    )


@execute.register
@tracks_unwritten
def _dump(statement: Dump, core: Core, src: Region) -> None:
    core.touched.clear()  # looking at a tensor is no hazard
    nbytes = 8 * (2 + len(statement.layout)) + min(src.end - src.begin, UB_BYTES)
    core.launch.output.add(
        core.index,
        nbytes,
        lambda: format_dump(statement, statement.label, statement.src.span.address, statement.layout, src.read()),
    )


@execute.register
def _signal(statement: Signal, core: Core) -> None:
    dst = _element(core, statement, statement.dst, 0, True)
    dst.write(np.int64(statement.value + (int(dst.read()[0]) if statement.add else 0)).astype(np.int32))
    dst.mark(None)
    core.monitor.signal(dst)


@execute.register
def _wait(statement: Wait, core: Core) -> None:
    src = _element(core, statement, statement.src, 0, False)

    def is_over() -> bool:
        return bool(statement.low <= src.read()[0] <= statement.high)

    with core.monitor.waiting(src, is_over):
        if not core.launch.turns.wait(core.index, is_over):
            core.fault(Fault(statement, DEADLOCK, ()))
