"""The CPU that code is generated for. It follows numba's settings without importing numba."""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

import llvmlite.binding as llvm

from .guards import uninterrupted

CACHE_LINE = 64  # bytes


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str

    def has(self, feature: str) -> bool:
        return f",+{feature}," in f",{self.features},"

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512bw") else 32 if self.has("avx2") else 16

    @property
    def vector_registers(self) -> int:
        return 32 if self.is_arm or self.vector_bytes == 64 else 16

    @property
    def has_fma(self) -> bool:
        return self.is_arm or self.has("fma")

    @property
    def multiplies_bfloat16(self) -> bool:
        """Whether its dot products beat widening. On Intel's cores with AMX they are known not to."""
        return self.has("avx512bf16") and self.has("avx512bw") and not self.has("amx-bf16")

    @property
    def converts_half(self) -> bool:
        return self.is_arm or self.has("f16c")

    @property
    def rounds_floats(self) -> bool:
        """Whether floor and its siblings are instructions, not library calls."""
        return self.is_arm or self.has("sse4.1")


@functools.cache
@uninterrupted()
def host() -> Target:
    cpu, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if features is None and cpu != "generic":
        try:
            features = llvm.get_host_cpu_features().flatten()
        except RuntimeError:
            features = ""
        if os.environ.get("NUMBA_ENABLE_AVX") == "0":
            for name in ("avx", "fma", "f16c", "vaes", "vpclmulqdq"):
                features = features.replace(f"+{name}", f"-{name}")
    return Target(llvm.get_process_triple(), cpu or llvm.get_host_cpu_name(), features or "")
