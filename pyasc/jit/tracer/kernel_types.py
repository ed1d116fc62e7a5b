"""Which cores run a kernel that does not say. The answer is read from a trace on both kinds."""

from __future__ import annotations

from ...chip.table import KernelType
from ...ir.program import Program
from ...ir.signature import Options
from ...ir.statements import Body, If, Primitive, Print, Signal, Statement, Store, Wait, walk


def on_both_kinds(options: Options) -> Options:
    return options.with_type(KernelType.MIX_AIC_1_1 if options.task_ratio == 1 else KernelType.MIX_AIC_1_2)


def _does_more(body: Body, other: Body, kinds: tuple[type[Statement], ...]) -> bool:
    """Whether one kind of core has such a statement at a place where the other has none."""
    places = {statement.site.frames for statement in walk(other) if isinstance(statement, kinds)}
    return any(isinstance(statement, kinds) and statement.site.frames not in places for statement in walk(body))


def inferred(options: Options, trial: Program, uses_cube: bool) -> Options:
    """`trial` was traced `on_both_kinds`. Merely asking which kind of core this is does not start a cube core."""
    vector, cube = next((statement.bodies for statement in trial.body if isinstance(statement, If)), ([], []))
    work = (Signal, Wait, Store, Print, Primitive)
    if not uses_cube and not _does_more(cube, vector, work if options.task_ratio else (Signal, Wait)):
        return options
    is_mixed = options.task_ratio or not uses_cube or _does_more(vector, cube, work)
    return trial.options if is_mixed else options.with_type(KernelType.AIC_ONLY)
