"""Puts a price on each recorded operation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...chip.table import CUBE_MEMORIES, GM, L0C
from ..checks.clocks import PIPES, Clock
from . import costs, cube
from .recording import BlockRecording, Operation, Recording
from .traffic import Transfer, follow, transfer_of
from .vector import vector_time

_STARTS = {"V": costs.VECTOR_START, "MTE1": costs.L0_LOAD_START, "M": costs.MMAD_START}


@dataclass(slots=True)
class Cost:
    """An operation's time is in parts, so that advice can take one away. `shared` is how long it would hold all of
    GM's bandwidth. A Matmul call has the time of each of the cube core's pipes."""

    operation: Operation
    after: Clock
    start: float = 0.0
    work: float = 0.0
    conflict: float = 0.0
    unaligned: float = 0.0  # a share of `work` and of `shared`, which comes on top of them
    shared: float = 0.0
    nbytes: int = 0
    transfers: list[Transfer] = field(default_factory=list)
    on_cube: bool = False
    matmul: Mapping[str, float] | None = None

    @property
    def time(self) -> float:
        return self.start + self.conflict + self.work * (1 + self.unaligned)


Prices = dict[BlockRecording, list[list[Cost]]]  # of each simulated instance, by pipe


def price(recording: Recording) -> Prices:
    prices = {
        block: [
            [_cost(pipe, operation) for operation in operations]
            for pipe, operations in zip(PIPES, block.operations.pipes, strict=True)
        ]
        for block in dict.fromkeys(recording.blocks.values())
    }
    moving = {
        block: sorted((cost for pipe in pipes for cost in pipe if cost.transfers), key=lambda cost: cost.after[0])
        for block, pipes in prices.items()
    }
    follow(recording, {block: [it for cost in movers for it in cost.transfers] for block, movers in moving.items()})
    for movers in moving.values():
        for cost in movers:
            _add_traffic(cost)
    return prices


def _cost(pipe: str, operation: Operation) -> Cost:
    cost, name = Cost(operation, operation.after, _STARTS.get(pipe, costs.COPY_START)), operation.site.instruction
    places = [place for work in operation.work for place in work[3]]
    memories = {access.span.space for access, _, _ in places}
    if pipe == "S":
        cost.start, cost.work = operation.calls * costs.ISSUE, operation.accesses * costs.SCALAR_ACCESS
    elif pipe == "M" and L0C not in memories:
        call = cube.MatmulCall(operation)
        cost.work, cost.transfers, cost.matmul, cost.on_cube = call.time, call.transfers, call.pipes, True
    else:
        cost.transfers = [transfer_of(place, operation.hints) for place in places if place[0].span.space is GM]
        cost.on_cube = not memories.isdisjoint(CUBE_MEMORIES)
        for work in operation.work:
            if pipe == "V":
                time, conflict = vector_time(name, work)
                cost.work, cost.conflict = cost.work + time, cost.conflict + conflict
            elif cost.on_cube and not cost.transfers:
                cost.work += cube.local_time(pipe, work)
        if cost.on_cube and pipe == "MTE2":
            cost.start = costs.CUBE_LOAD_START
    return cost


def _add_traffic(cost: Cost) -> None:
    for transfer in cost.transfers:
        cost.shared += transfer.shared_time
        cost.nbytes += round(transfer.nbytes * transfer.times)
        if cost.matmul is None:
            cost.work += _core_time(transfer, cost.on_cube)
    cost.unaligned = costs.UNALIGNED * sum(it.unaligned * it.nbytes for it in cost.transfers) / cost.nbytes


def _core_time(transfer: Transfer, on_cube: bool) -> float:
    """With GM to itself."""
    if transfer.written:
        return transfer.nbytes / (costs.FIX_RATE if on_cube else costs.WRITE_RATE)
    if on_cube:
        return cube.load_time(transfer.rows, transfer.length)
    return transfer.nbytes / (costs.READ_RATE if transfer.missed else costs.HIT_RATE)
