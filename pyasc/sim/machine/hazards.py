"""`Expect`."""

from __future__ import annotations

from ...ir.hazards import Expect
from .core import Core, execute


@execute.register
def _expect(statement: Expect, core: Core) -> None:
    holds, id, message, values = statement.event
    if not holds:
        core.launch.checks.report(id, message.format(*values), core.index, statement.site)
