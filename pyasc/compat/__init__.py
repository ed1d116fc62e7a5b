"""Runs programs that were written for Huawei's `asc` package."""

from ._imports import install

__all__ = ["install"]
