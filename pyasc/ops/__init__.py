"""Ready-made operators. Each is a `pyasc.Operator` around a kernel that is meant to be read."""

from .._lazy import attach as _attach

__getattr__, __dir__ = _attach(__name__, __file__)
