"""`Scan`."""

from __future__ import annotations

import numpy as np

from ...ir.scan import Scan
from .core import Core, execute
from .region import Region


@execute.register
def _scan(statement: Scan, core: Core, before: Region, after: Region) -> None:
    after.write(np.add.accumulate(before.read(), -1, np.float32))
