"""Follows unwritten bits through arithmetic. Carrying them is normal; only what they come to affect matters."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar

import numpy as np

from ...errors import KernelError
from ...ir.expr import Expr
from ..checks.monitor import Monitor
from .memory import Array
from .region import Region, spread, unsigned

F = TypeVar("F")


def tracks_unwritten(handler: F) -> F:
    """For a primitive's handler that `mark`s what it writes. Any other is tracked `by_experiment`."""
    vars(handler)["tracks_unwritten"] = True
    return handler


class Tracker(Protocol):
    """The part of a `Core` that follows unwritten bytes."""

    monitor: Monitor
    touched: list[Region]
    scalar_blame: int
    result_blame: int


def blame(core: Tracker, sources: Iterable[Region]) -> int:
    """Who first read the unwritten bits of these sources: an earlier instruction, or else the present one."""
    for source in sources:
        if source.has_unwritten() and source.unwritten().any():
            return source.blame() or core.monitor.first_reader(source)
    return core.scalar_blame


def through(nodes: Sequence[Expr], values: dict[Expr, Array], masks: dict[Expr, Array]) -> Array:
    """The unwritten bits of the last node, or None. `masks` has those of the leaves that have any."""
    for node in nodes:
        if any(arg in masks for arg in node.args):
            found = _step(
                node,
                [values[arg] for arg in node.args],
                [masks.get(arg, spread(False, arg.dtype.itemsize)) for arg in node.args],
            )
            masks[node] = found | masks[node] if node in masks else found
    return masks.get(nodes[-1])


def _step(node: Expr, values: list[Array], masks: list[Array]) -> Array:
    size, op = node.dtype.itemsize, node.op
    if op == "select":
        return np.where(values[0], masks[1], masks[2]) | spread(masks[0] != 0, size)
    if op == "bitcast":
        return masks[0]
    if op == "scan":
        return spread(np.logical_or.accumulate(masks[0] != 0, -1), size)
    if op == "xor":
        return masks[0] | masks[1]
    if op in ("and", "or"):  # a written 0 decides an `and`, and a written 1 an `or`
        a, b = [spread(value, 1) if node.dtype.kind == "b" else unsigned(value) for value in values]
        a, b = (a, b) if op == "and" else (~a, ~b)
        return masks[0] & masks[1] | masks[0] & b | masks[1] & a
    if op in ("shl", "shr"):
        shift = np.left_shift if op == "shl" else np.right_shift
        return unsigned(shift(masks[0].view(node.dtype.dtype), values[1])) | spread(masks[1] != 0, size)
    if op == "cast" and node.dtype.kind in "iu" and node.args[0].dtype.kind in "iu":
        return unsigned(masks[0].view(node.args[0].dtype.dtype).astype(node.dtype.dtype))
    flags = [mask != 0 for mask in masks]
    if op == "mul" and node.dtype.kind != "f":
        return spread(flags[0] & (flags[1] | (values[1] != 0)) | flags[1] & (values[0] != 0), size)
    return spread(np.logical_or.reduce(np.broadcast_arrays(*flags)), size)


def by_experiment(run: Callable[[], Array], core: Tracker, regions: Sequence[Region], origin: int) -> Array:
    """Runs a primitive that we know nothing about. If it reads unwritten bits, it first runs with those inverted: what
    comes out differently depends on them. All that it writes gets the `origin`, if there is one."""
    sources = [region for region in regions if not region.written and region.has_unwritten()]
    targets = [region for region in regions if region.written]
    culprit = blame(core, sources)
    trial = _with_inverted(run, core, sources, targets) if culprit and sources else None
    result = run()
    for number, target in enumerate(targets):
        differs = trial and (trial[1][number] != unsigned(target.read()))
        target.mark(
            None if trial is None else spread(differs, target.dtype.itemsize),
            culprit,
            ...,
            target.where,
            origin or None,
        )
    if trial and np.asarray(trial[0]).tobytes() != np.asarray(result).tobytes() and result is not None:
        core.result_blame = culprit
    return result


def _with_inverted(
    run: Callable[[], Array], core: Tracker, sources: list[Region], targets: list[Region]
) -> tuple[Array, list[Array]] | None:
    extents = [(region.memory, slice(max(region.begin, 0), max(region.end, 0))) for region in (*sources, *targets)]
    saved = [memory.data[extent].copy() for memory, extent in extents]
    touched = list(core.touched)
    try:
        for (memory, extent), original in zip(extents[: len(sources)], saved, strict=False):
            memory.data[extent] = original ^ memory.unwritten[extent]
        return run(), [unsigned(target.read()) for target in targets]
    except KernelError:  # the fault is the experiment's, not the kernel's
        return None
    finally:
        core.touched = touched
        for (memory, extent), original in zip(extents, saved, strict=True):
            memory.data[extent] = original
