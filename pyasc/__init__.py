"""Ascend C kernels in Python, compiled to SIMD loops for the CPU. The public names are listed in `__init__.pyi`.

PYTEST_DONT_REWRITE: it has a pytest plugin, and may be imported before pytest starts.
"""

import sys as _sys

from . import _moved
from ._lazy import attach as _attach

__version__ = "0.1.0"
__getattr__, __dir__ = _attach(__name__, __file__)
_sys.meta_path.append(_moved.Finder())
