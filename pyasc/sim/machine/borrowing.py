"""`Borrow`."""

from __future__ import annotations

from ...ir.borrowing import Borrow
from ...ir.dtypes import uint8
from ...ir.memory import Access
from .core import Core, execute


@execute.register
def _borrow(statement: Borrow, core: Core) -> None:
    span, nbytes, written = statement.event
    nbytes = min(nbytes, span.upper - span.address)
    if nbytes > 0 and span.address >= span.lower:
        core.touched.append(core.region(statement, 0, Access(span, uint8), (nbytes,), written))
        core.touched[-1].is_borrowed = True
        if written:
            core.memory(span).discard(span.address, span.address + nbytes)
