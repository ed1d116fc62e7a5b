"""What to change in a kernel. Each piece of advice is tried: the launch is played again as if it had been taken."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...chip.table import UB, UB_BYTES
from ...ir.statements import Site
from ..checks.clocks import MTE2, MTE3, V
from ..checks.launch import subject
from ..findings import Finding
from . import costs
from .pricing import Cost
from .schedule import Schedule

_LEAST_GAIN = 0.05
_SMALL_COPY, _FULL_COPY = 4096, 16384


class _Idea(NamedTuple):
    """The launch would take `microseconds` if the trouble at `sites`, worst first, were mended."""

    id: str
    sites: Sequence[Site]
    message: str
    microseconds: float


def advise(runs: Sequence[Schedule]) -> list[Finding]:
    """For each kernel and kind, the advice for the launch that gains most. The largest gain comes first."""
    found: dict[tuple[str, str], tuple[float, Finding]] = {}
    for run in {(run.recording.kernel, len(run.slices), round(run.end - run.start, 3)): run for run in runs}.values():
        for idea in (idea for rule in _RULES for idea in rule(run)):
            time, key = run.end - run.start, (run.recording.kernel, idea.id)
            gain = time - idea.microseconds
            if gain >= _LEAST_GAIN * time and gain > found.get(key, (0.0,))[0]:
                found[key] = gain, _finding(run, idea, f"{gain:.1f} of {time:.1f} us ({gain / time:.0%})")
    return [finding for _, finding in sorted(found.values(), key=lambda entry: -entry[0])]


def _finding(run: Schedule, idea: _Idea, gain: str) -> Finding:
    site, *others = idea.sites
    names = [name for name in dict.fromkeys(map(subject, others)) if name != subject(site)]
    also = f" The same goes for {', '.join(names[:4])}{' and others' * (len(names) > 4)}." * bool(names)
    block = next((piece.blocks[0] for piece in run.slices if piece.site == site), 0)
    message = f"{idea.message}{also} The estimated gain is {gain}."
    return Finding(idea.id, message, run.recording.kernel, block, site.frames, others[0].frames if others else ())


def _costs(run: Schedule, *pipes: int) -> Iterator[Cost]:
    return (cost for block in run.prices.values() for pipe in pipes or range(len(block)) for cost in block[pipe])


def _worst(run: Schedule, waste: Callable[[Cost], float]) -> list[Site]:
    wasted: defaultdict[Site, float] = defaultdict(float)
    for cost in _costs(run):
        if time := waste(cost):
            wasted[cost.operation.site] += time
    ranked = sorted(wasted, key=wasted.__getitem__, reverse=True)
    return [site for site in ranked if wasted[site] >= 0.1 * wasted[ranked[0]]]


def _time_if(run: Schedule, change: Callable[[int, Cost], Cost]) -> float:
    prices = {
        block: [[change(pipe, cost) for cost in operations] for pipe, operations in enumerate(pipes)]
        for block, pipes in run.prices.items()
    }
    return Schedule(run.recording, prices).end


def _looped_copies(run: Schedule) -> dict[Site, list[Cost]]:
    """The copies between GM and UB that some block makes more than once, as the block with the most makes them."""
    looped: dict[Site, list[Cost]] = {}
    for pipes in run.prices.values():
        copies = defaultdict(list)
        for cost in (*pipes[MTE2], *pipes[MTE3]):
            if cost.transfers and not cost.on_cube:
                copies[cost.operation.site].append(cost)
        looped |= {site: made for site, made in copies.items() if len(made) > max(1, len(looped.get(site, ())))}
    return looped


def _ub_peak(run: Schedule) -> int:
    return max(1, *[block.buffers.peak for block in run.prices])


def _small_copies(run: Schedule) -> Iterator[_Idea]:
    """Larger copies start less often. If all are small, larger tiles spare the other pipes as many starts."""
    copies = _looped_copies(run)
    sizes = {site: sum(cost.nbytes for cost in made) / len(made) for site, made in copies.items()}
    growth = {site: min(_FULL_COPY / size, len(copies[site])) for site, size in sizes.items() if size <= _SMALL_COPY}
    if growth:
        tiles = max(1, min(UB_BYTES / _ub_peak(run), *[growth.get(site, 1) for site in sizes]))
        sites = _worst(run, lambda cost: cost.time * (cost.operation.site in growth))
        yield _Idea(
            "small-copies",
            sites,
            f"{subject(sites[0])} moves {sizes[sites[0]]:.0f} bytes at a time, {len(copies[sites[0]])} times a block, "
            f"and each call has a fixed cost. Move about {_FULL_COPY // 1024} KiB a call: use larger tiles, or take "
            "several rows at once with a block count and strides.",
            _time_if(run, lambda _, cost: replace(cost, start=cost.start / growth.get(cost.operation.site, tiles))),
        )


def _bank_conflicts(run: Schedule) -> Iterator[_Idea]:
    if sites := _worst(run, lambda cost: cost.conflict):
        worst = max((cost for cost in _costs(run, V) if cost.operation.site == sites[0]), key=lambda it: it.conflict)
        places = worst.operation.work[0][3]
        operands = ", ".join(f"{access.name or 'one'} at {access.span.address}" for access, _, _ in places)
        yield _Idea(
            "bank-conflict",
            sites,
            f"The operands of {subject(sites[0])} meet in UB's banks ({operands}), so it takes "
            f"{worst.time / (worst.time - worst.conflict):.1f} times as long. Pad the buffers, so that two sources lie "
            "an odd multiple of 256 bytes apart, and the destination a multiple of 512 from a source in its own 64 KiB "
            "of UB, or in another 64 KiB. Keep block strides odd.",
            _time_if(run, lambda _, cost: replace(cost, conflict=0.0) if cost.conflict else cost),
        )


def _unaligned(run: Schedule) -> Iterator[_Idea]:
    if sites := _worst(run, lambda cost: cost.work * cost.unaligned):
        yield _Idea(
            "gm-unaligned",
            sites,
            f"{subject(sites[0])} moves rows that start off a {costs.ALIGNMENT}-byte boundary in GM, which takes "
            f"{costs.UNALIGNED:.0%} longer. Make the blocks' shares, the tiles and the pitch multiples of 512 bytes.",
            _time_if(run, lambda _, cost: replace(cost, unaligned=0.0) if cost.unaligned else cost),
        )


def _buffer_of(cost: Cost) -> int:
    spans = (access.span for work in cost.operation.work for access, _, _ in work[3])
    return int(next((span.lower for span in spans if span.space is UB), 0))


def _single_buffers(run: Schedule) -> Iterator[_Idea]:
    """With a second buffer, a load need not wait for the last tile's work, nor that work for the last store."""
    single = {site: made for site, made in _looped_copies(run).items() if len(set(map(_buffer_of, made))) == 1}
    if not single or run.shared > 0.9 * (run.end - run.start - costs.LAUNCH / 1000):
        return  # where GM is the limit, cores fall out of step and fill each other's gaps
    stores = any(made[0].transfers[0].written for made in single.values())

    def unhindered(pipe: int, cost: Cost) -> Cost:
        free = (V, MTE3) if pipe == MTE2 and cost.operation.site in single else (MTE3,) if stores else ()
        return replace(cost, after=tuple(0 if other in free else done for other, done in enumerate(cost.after)))

    copies = _worst(run, lambda cost: cost.time * (cost.operation.site in single))
    buffers = {buffer.start: buffer for block in run.prices for buffer in block.buffers.buffers}
    found = [buffers.get(_buffer_of(single[site][0])) for site in copies]
    fits = _ub_peak(run) + sum(buffer.size for buffer in set(found) if buffer) <= UB_BYTES
    yield _Idea(
        "single-buffer",
        [buffer.site if buffer else site for buffer, site in zip(found, copies, strict=True)],
        f"{subject(copies[0])} always uses one buffer, so copying and computing take turns. Alternate between two, "
        f"as InitBuffer(queue, 2, size) does{'' if fits else ', and halve the tile to make room'}.",
        _time_if(run, unhindered),
    )


def _idle_cores(run: Schedule) -> Iterator[_Idea]:
    """Starting every core takes longer than starting a few, so an even split must first win back another launch."""
    launch, slots, times = costs.LAUNCH / 1000, run.recording.slots, run.working_times().values()
    if times and (used := sum(times) / max(times)) < 0.8 * slots:
        yield _Idea(
            "idle-cores",
            _worst(run, lambda cost: cost.time)[:1],
            f"The chip can run {slots} blocks at a time, but this launch has {len(run.recording.teams)}, "
            f"and keeps {used:.1f} running on average. Split the work evenly over {slots}, by GetBlockIdx().",
            2 * launch + max(sum(times) / slots, run.shared),
        )


_RULES = _small_copies, _bank_conflicts, _unaligned, _single_buffers, _idle_cores
