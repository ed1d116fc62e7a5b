"""The errors of the host side, with aclnn's status codes."""
from __future__ import annotations

from ..errors import LaunchError

NULL_ARGUMENT = 161001
INVALID_ARGUMENT = 161002
INFERENCE_FAILED = 561001
TILING_FAILED = 561002
NO_KERNEL = 561003


class OperatorError(LaunchError, ValueError):
    """A call that an operator refuses. Nothing has run. `status` is the code that aclnn would return."""

    def __init__(self, message: str, status: int = INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.status = status
