"""The errors of the host side, with aclnn's status codes."""

from __future__ import annotations

from ..errors import Error, LaunchError

NO_MODEL = 100024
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


class refusing:
    """Within it, a plain `ValueError` becomes the `OperatorError` of whoever has this label."""

    def __init__(self, label: str, status: int = INVALID_ARGUMENT) -> None:
        self._label, self._status = label, status

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ValueError) and not isinstance(error, Error):
            raise OperatorError(f"{self._label}: {error}", self._status) from error


class FileFormatError(Error, ValueError):
    """A JSON description or a model file that cannot be read. The message names the file, the field and the cause."""
