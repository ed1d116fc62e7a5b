"""`asc.codegen.errors`, and launch errors that are also the Python errors which `asc` programs expect."""

from __future__ import annotations

from ..errors import CompileError, LaunchError

__all__ = ["CodegenError", "UnsupportedSyntaxError"]


class CodegenError(CompileError):
    """Any error while an `asc` kernel is compiled."""


class UnsupportedSyntaxError(CodegenError):
    """A kind of statement or expression that no kernel may use."""


class CoreCountError(LaunchError, ValueError):
    """A block count that cannot be launched."""


class ArgumentError(LaunchError, TypeError):
    """An argument that is missing, or that no kernel can take."""
