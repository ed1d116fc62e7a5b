"""Tests for operators: Ascend's accuracy verdict, awkward shapes and a pytest option."""

from .._lazy import attach as _attach

__getattr__, __dir__ = _attach(__name__, __file__)
