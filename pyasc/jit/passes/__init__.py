"""Rewrites a traced program into a faster one with the same results and the same faults."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from ...ir.program import Program
from ...ir.verifier import verify
from .analysis.guesses import Guesses
from .cleanup import drop_notes_and_repeated_checks, drop_unused_assignments
from .explanation import Report
from .indexed_arguments import index_arguments
from .kept_factors import keep_factors
from .lazy_copies import make_copies_lazy
from .nests.fusion import fuse
from .outlining import outline
from .peeling import peel_first_iterations
from .prefetching import plan_prefetches
from .residence import hoist_probes, keep_resident
from .row_loops import coalesce_rows, interleave_scans
from .scalar_loops import hoist_bounds_checks
from .tile_loops import coalesce_tiles
from .timing import Clocks
from .unswitching import unswitch


class Optimized(NamedTuple):
    program: Program
    report: Report
    clocks: Clocks

    def explanation(self) -> str:
        return self.report.text()


def optimize(program: Program) -> Optimized:
    report, clocks = Report(program), Clocks()
    body = drop_notes_and_repeated_checks(program.body)
    body = drop_unused_assignments(body)
    body = index_arguments(body, program)
    if program.options.fuse:
        guesses = Guesses(program)
        body = peel_first_iterations(body)
        body = drop_unused_assignments(body)
        body = unswitch(body, program)
        body = fuse(body, program, guesses, report)
        body = plan_prefetches(body, guesses)
        body = coalesce_rows(body, guesses)
        body = coalesce_tiles(body, program)
        body = interleave_scans(body)
        body = keep_resident(body, program)
        body = hoist_probes(body, program)
        body = hoist_bounds_checks(body)
        body = keep_factors(body, program)
        body = make_copies_lazy(body, program)
    if program.options.timed:
        body = clocks.around_all(body)
    body = outline(body)
    optimized = dataclasses.replace(program, body=body)
    verify(optimized)
    return Optimized(optimized, report, clocks)
