"""What the hardware can do, measured with loops that only move data, or only multiply and add."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from .harness import Call

LINE = 64
STEP = 2 * LINE  # the bytes of each stream per iteration
GAP = 9 * LINE  # between streams, so that they fall into different cache sets
MIN_BYTES_PER_CALL = 64 << 20  # small working sets are passed over repeatedly, which hides the cost of the call
CHAINS, CHAIN_LENGTH = 12, 250_000


@functools.cache
def _mover(reads: int, writes: int, in_place: bool, non_temporal: bool):
    """A loop that adds up `reads` streams and stores the sum in `writes` streams."""

    @intrinsic
    def move(typing_context, address, pitch, nbytes):
        def emit(context, builder, signature, args):
            address, pitch, nbytes = args
            vector = ir.VectorType(ir.IntType(32), STEP // 4)
            carried = cgutils.alloca_once_value(builder, vector([1] * vector.count))

            def pointer(stream, offset):
                start = builder.add(address, builder.mul(pitch, pitch.type(stream)))
                return builder.inttoptr(builder.add(start, offset), vector.as_pointer())

            with cgutils.for_range_slice(builder, nbytes.type(0), nbytes, nbytes.type(STEP)) as (offset, _):
                value = builder.load(carried)
                for stream in range(reads):
                    value = builder.add(value, builder.load(pointer(stream, offset), align=LINE, typ=vector))
                value = value if reads else builder.add(value, vector(list(range(vector.count))))
                builder.store(value, carried)
                for stream in range(writes):
                    store = builder.store(value, pointer(stream if in_place else reads + stream, offset), align=LINE)
                    if non_temporal:
                        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))
            builder.fence("seq_cst")
            value = builder.load(carried)
            return functools.reduce(
                builder.add, [builder.extract_element(value, ir.IntType(32)(lane)) for lane in range(vector.count)]
            )

        return numba.int32(numba.int64, numba.int64, numba.int64), emit

    @numba.njit(parallel=True)
    def run(memory, pitch, share, passes, results):
        address = np.int64(memory.ctypes.data)
        for thread in numba.prange(results.size):
            for _ in range(passes):
                results[thread] += move(address + np.int64(thread) * share, pitch, share)

    return run


class Probe(NamedTuple):
    """A loop to time, and the bytes that it moves or the multiply-adds that it does."""

    call: Call
    amount: int


def bandwidth(reads: int, writes: int, in_place: bool, stream_bytes: int, threads: int) -> list[Probe]:
    """Streams of this number and size, with ordinary and with non-temporal stores."""
    share, pitch = stream_bytes // threads // STEP * STEP, stream_bytes + GAP
    memory = np.ones((reads + writes) * pitch + LINE, np.uint8)
    moved = (reads + writes) * share * threads
    passes = max(1, MIN_BYTES_PER_CALL // moved)
    args = memory[-memory.ctypes.data % LINE :], pitch, share, passes, np.zeros(threads, np.int32)
    return [
        Probe(functools.partial(_mover(reads, writes, in_place, non_temporal), *args), moved * passes)
        for non_temporal in {False, writes > 0}
    ]


def _lanes() -> int:
    features = numba.core.codegen.get_host_cpu_features().split(",")
    return 16 if "+avx512f" in features else 8 if "+avx" in features else 4


@intrinsic
def _multiply_add(typing_context, seed):
    def emit(context, builder, signature, args):
        vector, index = ir.VectorType(ir.FloatType(), _lanes()), ir.IntType(32)
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{vector.count}f32"
        )
        factor = builder.insert_element(vector([0.5] * vector.count), args[0], index(0))
        chains = [cgutils.alloca_once_value(builder, vector([float(chain)] * vector.count)) for chain in range(CHAINS)]
        with cgutils.for_range(builder, index(CHAIN_LENGTH)):
            for chain in chains:
                builder.store(builder.call(fused, [builder.load(chain), factor, factor]), chain)
        total = functools.reduce(builder.fadd, map(builder.load, chains))
        return functools.reduce(builder.fadd, [builder.extract_element(total, index(i)) for i in range(vector.count)])

    return numba.float32(numba.float32), emit


@numba.njit(parallel=True)
def _calculate(seeds, results):
    for thread in numba.prange(seeds.size):
        results[thread] = _multiply_add(seeds[thread])


def arithmetic(threads: int) -> Probe:
    seeds, results = np.full((2, threads), 0.5, np.float32)
    return Probe(functools.partial(_calculate, seeds, results), threads * CHAINS * CHAIN_LENGTH * _lanes())
