"""Runs one random kernel on every engine, with unreadable pages around its arguments, and compares the outcomes."""

import contextlib
import ctypes
import linecache
import mmap
import warnings
from unittest import mock

import numpy as np

import pyasc
from pyasc.ir import evaluate
from pyasc.ir.signature import Options
from pyasc.jit.llvm import target
from pyasc.runtime.kernel import Kernel

from .programs import MAX_TILE, ROOM, generate

ENGINES = ("simulated", "staged", "fused")
_SPECIAL = (0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 6e-8, 65504.0, 0.5, 2.5, -1.0)


def fenced(values, at_end):
    """A copy that touches an inaccessible page on one side, so that a stray access crashes."""
    page = mmap.PAGESIZE
    size = -(-values.nbytes // page) * page
    pages = mmap.mmap(-1, size + 2 * page)
    raw = np.frombuffer(pages, np.uint8)
    for start in (0, page + size):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(raw.ctypes.data + start), page, 0)
    start = page + (size - values.nbytes) * at_end
    copy = raw[start : start + values.nbytes].view(values.dtype)
    copy[:] = values
    return copy


def _values(rng, name, count):
    dtype = getattr(pyasc, name).dtype
    if "int" in name:
        return rng.integers(-(2**31), 2**31, count).astype(dtype) >> dtype.type(rng.choice([0, 8 * dtype.itemsize - 7]))
    values = rng.standard_normal(count) * rng.choice([1, 30])
    return np.where(rng.random(count) < 0.03, rng.choice(_SPECIAL, count), values).astype(dtype)


def _launch(program, seed):
    """The block count, the arrays and the scalars. In one block, the three main arrays may overlap."""
    rng = np.random.default_rng(seed)
    tile = int(rng.choice([16, 48, 128, MAX_TILE]))
    total = int(rng.choice([1, tile, 3 * tile, rng.integers(1, 5 * tile)]))
    blocks = int(rng.choice([1, 1, 3]))

    def array(name, count):
        return fenced(_values(rng, name, count), rng.random() < 0.7)

    if blocks == 1 and rng.random() < 0.6:
        shared = array(program.dtype, 2 * total + 40)
        main = [shared[start : start + total] for start in rng.choice([0, 0, 1, 8, 40, total], 3)]
    else:
        main = [array(program.dtype, total) for _ in range(3)]
    counts = [ROOM // getattr(pyasc, name).itemsize for name in program.kept]
    arrays = [
        *main,
        *map(array, program.kept, counts),
        *[array(name, blocks * count) for name, count in zip(program.kept, counts)],
        array("uint8", ROOM),
        fenced(4 * rng.integers(0, 1000, ROOM // 4).astype(np.uint32), True),
    ]
    wild = int(rng.choice([1, 2**62, 2**40 + 8, 2**63 - 1, 300]))
    return blocks, arrays, (total, -(-total // blocks), tile, 32 * int(rng.integers(0, 3)), wild)


def _outcome(kernel, engine, launch):
    """The arrays afterwards, or the error's id, line and block."""
    blocks, arrays, scalars = launch
    try:
        with warnings.catch_warnings(), pyasc.simulate() if engine == "simulated" else contextlib.nullcontext():
            warnings.simplefilter("ignore", pyasc.KernelWarning)
            kernel[blocks](*arrays, *scalars)
    except (pyasc.KernelError, pyasc.CompileError) as error:
        return error
    return arrays


def _same_bits(a, b):
    same = a.view(f"u{a.itemsize}") == b.view(f"u{a.itemsize}")
    return bool((same | (a != a) & (b != b)).all())


# Transcendentals may differ from the simulator's on a CPU without FMA. With this they do not, and so can be compared.
@mock.patch.dict(evaluate._OPS, {} if target.host().has_fma else {"fma": lambda a, b, c: a * b + c})
def trial(seed, wrong=False, launches=3):
    """Raises AssertionError, with the kernel's source, if the engines disagree. Returns how many launches faulted."""
    program = generate(seed, wrong)
    name = f"<fuzzed {seed} {wrong}>"
    linecache.cache[name] = (len(program.source), None, program.source.splitlines(keepends=True), name)
    namespace = {"__name__": "fuzzed"}
    try:
        exec(compile(program.source, name, "exec"), namespace)
    except SyntaxError:
        assert wrong, program.source
        return 0
    engines = [engine for engine in ENGINES if not (wrong and seed % 8 > 1 and engine == "staged")]  # to save time
    kernels = {
        engine: Kernel(namespace["fuzzed"], Options(strict=program.strict, fuse=engine == "fused"))
        for engine in engines
    }
    faults = 0
    for launch in range(launches):
        with np.errstate(all="ignore"):
            outcomes = {
                engine: _outcome(kernels[engine], engine, _launch(program, [seed, launch])) for engine in engines
            }
            problem = _disagreement(outcomes, wrong)
        assert not problem, f"seed {seed}, launch {launch}: {problem}\n{program.source}"
        faults += isinstance(outcomes["fused"], Exception)
    return faults


def _disagreement(outcomes, wrong):
    """A wrong kernel may compute from unwritten UB, and the simulator's integers do not wrap: then only the two
    compiled engines' faults must agree."""
    errors = {
        engine: (outcome.id, outcome.line, outcome.block) if isinstance(outcome, Exception) else None
        for engine, outcome in outcomes.items()
    }
    if wrong:
        return errors.get("staged", errors["fused"]) != errors["fused"] and str(errors)
    if any(errors.values()):
        return "a right kernel failed: " + "\n".join(
            f"{engine}: {outcomes[engine]}" for engine in ENGINES if errors[engine]
        )
    for engine in ENGINES[1:]:
        for index, (expected, found) in enumerate(zip(outcomes["simulated"], outcomes[engine])):
            if not _same_bits(expected, found):
                places = np.flatnonzero(expected.view(f"u{found.itemsize}") != found.view(f"u{found.itemsize}"))[:5]
                return f"array {index} differs when {engine} at {places}: {expected[places]} and {found[places]}"
    return None
