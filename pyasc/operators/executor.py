"""The second phase of an aclnn call."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..runtime.binding.arrays import announce_write
from . import arrays
from .calls import Call
from .specs import flatten, transposed
from .status import NULL_ARGUMENT


class Executor:
    """A validated and tiled call with its tensors bound, as `Operator.get_workspace_size` returns it."""

    def __init__(self, call: Call, views: Iterable[int] = ()) -> None:
        """`views` are the inputs that the caller gave as transposed views, and the call has untransposed."""
        self._views = {len(list(flatten(call.schedule.inputs[:position]))) for position in views}
        self._prototype = call.prototype
        self._schedule = call.schedule
        self._tensors: list[Any] | None = call.tensors
        self._repeatable = False

    @property
    def workspace_size(self) -> int:
        """The bytes of workspace that `run` needs."""
        return self._schedule.workspace_size

    def run(self, workspace: Any = None, stream: Any = None) -> None:
        """Queues the call on `stream`, or runs it now. `workspace` is a uint8 array, or None if the size is 0."""
        tensors = self._live_tensors()
        self._schedule.run(tensors, stream, self._checked(workspace, tensors))
        if not self._repeatable:
            self.destroy()

    def set_repeatable(self) -> Executor:
        """Lets `run` be called any number of times (aclSetAclOpExecutorRepeatable). Returns the executor."""
        self._live_tensors()
        self._repeatable = True
        return self

    def set_input(self, index: int, tensor: Any) -> None:
        """Binds another tensor of the same shape and dtype as the `index`-th input (aclSetInputTensorAddr)."""
        self._replace("input", list(range(self._schedule.input_count)), index, tensor)

    def set_output(self, index: int, tensor: Any) -> None:
        """Binds another tensor of the same shape and dtype as the `index`-th output (aclSetOutputTensorAddr)."""
        self._replace("output", self._schedule.written, index, tensor)

    def destroy(self) -> None:
        """Lets go of the tensors. Work that is already queued still runs."""
        self._tensors = None

    def _live_tensors(self) -> list[Any]:
        if self._tensors is None:
            raise self._prototype.error(
                "this executor is spent: it runs once, unless set_repeatable() is called "
                "first. Call get_workspace_size again"
            )
        return self._tensors

    def _replace(self, role: str, positions: list[int], index: int, tensor: Any) -> None:
        tensors, name = self._live_tensors(), f"{role} {index}"
        with self._prototype.refusing():
            if index not in range(len(positions)):
                raise ValueError(f"there is no {name}: the call has {len(positions)}")
            position = positions[index]
            spec, is_view = self._schedule.specs[position], position in self._views
            array = arrays.adopt_as(
                tensor, transposed(spec) if is_view else spec, name, writable=position in self._schedule.written
            )
            tensors[position] = array.swapaxes(-1, -2) if is_view else array

    def _checked(self, workspace: Any, tensors: list[Any]) -> np.ndarray[Any, Any] | None:
        size = self.workspace_size
        if not size:
            return None
        if workspace is None:
            raise self._prototype.error(f"needs a workspace: pass np.empty({size}, np.uint8)", NULL_ARGUMENT)
        with self._prototype.refusing():
            memory = arrays.as_numpy(arrays.adopt(workspace, "the workspace"))
            arrays.require_writable(memory, "the workspace")
            if memory.nbytes < size or not arrays.is_packed(memory):
                raise ValueError(f"the workspace must be {size} contiguous bytes; it has {memory.nbytes}")
            memory = memory.reshape(-1).view(np.uint8)[:size]
            if arrays.overlaps_any(memory, tensors):
                raise ValueError("the workspace overlaps one of the tensors")
        announce_write(workspace)
        return memory
