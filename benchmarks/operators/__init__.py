"""Atlas A2 vector operators in the style of published ones. Nothing here is tuned for a CPU.

`CASES` maps a name to a function that returns a `Case`. It takes the shape as keywords, whose defaults are the sizes
to time. `NEARBY` has the keywords of other sizes, which the benchmark takes in turn with the default.
"""

from . import broadcasts, images, indexing, norms, optimizers, permutes, rotary, scans, selection, softmax  # noqa: F401
from .common import CASES, NEARBY, Case

__all__ = ["CASES", "NEARBY", "Case"]
