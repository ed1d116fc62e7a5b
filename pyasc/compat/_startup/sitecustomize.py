"""On the PYTHONPATH of what `pyasc run` starts, so that child processes are served `import asc` too."""

import contextlib
import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]

# This file hides any other of its name.
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if _hidden and _hidden.loader:
    sys.modules["sitecustomize"] = importlib.util.module_from_spec(_hidden)
    _hidden.loader.exec_module(sys.modules["sitecustomize"])

with contextlib.suppress(ImportError):  # another Python, which has no pyasc
    from pyasc.compat import _children, install

    install()
    _children.hide_habits()
