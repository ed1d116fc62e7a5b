"""Compiles the launcher."""

from __future__ import annotations

from ...jit.llvm import compiler, target
from ...jit.llvm.builder import Module
from . import binder, fingerprint, launch, queue

_ENTRIES = (
    queue.add_task,
    queue.settle,
    queue.cancel,
    queue.retire,
    launch.submit,
    binder.dispatch,
    binder.subscribe,
    fingerprint.fingerprint,
)


def object_code() -> bytes:
    module = Module()
    for entry in _ENTRIES:
        entry.define(module, exported=True)
    return compiler.object_code(module, target.host())
