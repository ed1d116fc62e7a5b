"""Operator templates in the style of ATVC: you write the arithmetic, and they tile, queue and copy."""

from .._lazy import attach as _attach

__getattr__, __dir__ = _attach(__name__, __file__)
