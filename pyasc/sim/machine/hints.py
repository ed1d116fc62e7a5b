"""`Hint`."""

from __future__ import annotations

from ...ir.hints import Hint
from .core import Core, execute


@execute.register
def _hint(statement: Hint, core: Core) -> None:
    core.monitor.hint(statement.event)
