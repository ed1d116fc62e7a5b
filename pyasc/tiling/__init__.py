"""Host-side tilings: how to share elements among the cores, and cut each share into tiles that fit UB.

Every result is a named tuple of integers, which a kernel takes as tiling data. Results are memoized per platform.
"""

from .._lazy import attach as _attach

__getattr__, __dir__ = _attach(__name__, __file__)
