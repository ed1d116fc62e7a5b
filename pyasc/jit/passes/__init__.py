"""Rewrites a traced program into a faster one with the same results and the same faults."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from ...ir.program import Program
from ...ir.verifier import verify
from .assumptions import Assumptions
from .cleanup import drop_notes_and_repeated_checks, drop_unused_assignments, forward_stores
from .deferral import defer_copies
from .explanation import Report
from .fusion import fuse
from .liveness import Liveness
from .merging import merge_tiles
from .prefetching import plan_prefetches
from .rereading import reread_rows
from .residence import keep_resident
from .scalar_loops import hoist_bounds_checks
from .skipping import skip_known_blocks


class Optimized(NamedTuple):
    program: Program
    report: Report

    def explanation(self) -> str:
        return self.report.text(self.program)


def optimize(program: Program) -> Optimized:
    report = Report()
    body = drop_notes_and_repeated_checks(program.body)
    body = drop_unused_assignments(body)
    body = forward_stores(body)
    if program.options.fuse:
        body = reread_rows(body) if program.options.strict else body
        body = fuse(body, program, Liveness(body, program.options.strict, Assumptions(program)), report)
        body = keep_resident(body, program)
        body = defer_copies(body, program)
        body = plan_prefetches(body)
        body = merge_tiles(body, program)
        body = skip_known_blocks(body, program)
        body = hoist_bounds_checks(body)
    optimized = dataclasses.replace(program, body=body)
    verify(optimized)
    return Optimized(optimized, report)
