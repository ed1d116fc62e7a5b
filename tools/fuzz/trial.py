"""Runs one random kernel on the engines, and compares the outcomes. The simulator is the oracle."""

import contextlib
import linecache
import traceback
import warnings
from collections import Counter
from typing import NamedTuple
from unittest import mock

import numpy as np

import pyasc
from pyasc.ir import evaluate
from pyasc.ir.signature import Options
from pyasc.jit.llvm import target
from pyasc.runtime.kernel import Kernel

from . import cube, flat
from .program import Launch, Program
from .rows import kernel as rows

# Each launch's number, and whether its arguments are spoilt. A spoilt launch follows its right twin.
_RIGHT = ((0, False), (1, False), (2, False))
_WRONG = ((0, False), (0, True), (1, False), (1, True))
_UNSPECIFIED = {"uninit-read", "core-overlap"}  # findings after which the results may be anything


class Outcome(NamedTuple):
    arrays: dict[str, np.ndarray]
    error: Exception | None
    is_specified: bool

    @property
    def fault(self) -> tuple | None:
        if isinstance(self.error, pyasc.Error):
            return self.error.id, self.error.line, self.error.block
        return self.error and (repr(self.error),)


class Failure(NamedTuple):
    kind: str
    details: str


def generate(seed: int, wrong: bool = False, dropped: frozenset[int] = frozenset()) -> Program:
    """One pair of seeds in sixteen has flat kernels, and one has cube kernels."""
    if seed // 2 % 16 == 14:
        return cube.generate(seed, dropped)
    return flat.Writer(seed).program(wrong) if seed // 2 % 16 == 15 else rows.generate(seed, wrong, dropped)


def kernels(program: Program) -> dict[str, Kernel]:
    """One for each engine. None is compiled until it is launched."""
    name, namespace = "<fuzzed>", {"__name__": "fuzzed"}
    linecache.cache[name] = (len(program.source), None, program.source.splitlines(keepends=True), name)
    exec(compile(program.source, name, "exec"), namespace)
    options = Options(strict=program.strict)
    options = options if program.kernel_type is None else options.with_type(program.kernel_type)
    return {
        engine: Kernel(namespace["fuzzed"], options._replace(fuse=engine == "optimized"))
        for engine in ("simulated", "staged", "optimized")
    }


def _run(kernel: Kernel, launch: Launch, simulated: bool) -> Outcome:
    error = None
    with warnings.catch_warnings(), pyasc.simulate() if simulated else contextlib.nullcontext() as simulation:
        warnings.simplefilter("ignore", pyasc.KernelWarning)
        try:
            kernel[launch.blocks](*launch.arrays.values(), **launch.scalars)
        except Exception as caught:
            error = caught
    findings = {finding.id for finding in simulation.findings} if simulated else set()
    return Outcome(launch.arrays, error, not findings & _UNSPECIFIED)


def _difference(expected: Outcome, found: Outcome, faults_only: bool) -> str:
    if expected.fault != found.fault:
        is_crash = found.error and not isinstance(found.error, pyasc.Error)
        details = "".join(traceback.format_exception(found.error, limit=-6)) if is_crash else found.error or ""
        return f"the fault is {found.fault}, not {expected.fault}\n{details}"
    for name, a in {} if faults_only else expected.arrays.items():
        b, bits = found.arrays[name], f"u{a.itemsize}"
        differs = (a.view(bits) != b.view(bits)) & ((a == a) | (b == b))  # a NaN's payload may differ
        # A fault comes before the finding that unwritten bytes, which are all ones in the simulator, were stored.
        # Such a float may be a reduction's result, and then the index after it means nothing either.
        unwritten = (~a.view(bits) == 0) & bool(expected.error)
        places = np.flatnonzero(differs & ~unwritten & ~np.roll(unwritten & (a != a), 1))
        if places.size:
            return f"{name} differs in {places.size} places: {places[:5]} hold {b[places[:5]]}, not {a[places[:5]]}"
    return ""


def _compare(program: Program, wrong: bool, staged: bool, tally: Counter) -> Failure | None:
    """The staged form is compiled only if asked for, or to say whom a difference is due to."""
    try:
        engines = kernels(program)
    except SyntaxError:
        assert program.is_absurd, program.source
        return None
    is_specified = True
    for number, spoilt in _WRONG if wrong else _RIGHT:

        def run(engine: str, key: tuple[int, bool] = (number, spoilt)) -> Outcome:
            return _run(engines[engine], program.launch(*key), engine == "simulated")

        expected, found = run("simulated"), run("optimized")
        is_specified = expected.is_specified and (is_specified or not spoilt)
        faults_only = program.is_absurd or not is_specified
        tally.update(launches=1, faulted=bool(found.error), unspecified=not is_specified and not program.is_absurd)
        failure = None
        if expected.error and not (spoilt or program.is_absurd):
            failure = Failure("a right kernel failed in the simulator", str(expected.error))
        elif staged or _difference(expected, found, faults_only):
            middle = run("staged")
            if difference := _difference(middle, found, faults_only):
                failure = Failure("optimized code differs from staged code", difference)
            elif not program.is_absurd and (difference := _difference(expected, middle, faults_only)):
                failure = Failure("compiled code differs from the simulator", difference)
        if failure:
            launch = f"launch {number}{', spoilt' * spoilt}: {program.launch(number, spoilt)}"
            return failure._replace(details=f"{failure.details}\n{launch}")
    return None


def listing(program: Program) -> str:
    lines = program.source.splitlines()
    first = next(index for index, line in enumerate(lines) if line.startswith("def fuzzed"))
    numbered = [f"{number:3} {line}" for number, line in enumerate(lines[first:], first + 1)]
    return "\n".join([f"    strict={program.strict}", *numbered])


# Transcendentals may differ from the simulator's on a CPU without FMA. With this they do not, and so can be compared.
@mock.patch.dict(evaluate._OPS, {} if target.host().has_fma else {"fma": lambda a, b, c: a * b + c})
@np.errstate(all="ignore")
def trial(seed: int, wrong: bool = False, staged: bool = False, tally: Counter | None = None) -> int:
    """Returns how many launches faulted. If the engines disagree, raises AssertionError with the sizes and the source,
    less every step that the failure does not need."""
    counts, program, dropped = Counter(), generate(seed, wrong), frozenset()
    failure = _compare(program, wrong, staged, counts)
    if tally is not None:
        tally.update(counts)
    if not failure:
        return counts["faulted"]
    for step in reversed(range(program.steps)):
        smaller = generate(seed, wrong, dropped | {step})
        found = smaller.source != program.source and _compare(smaller, wrong, staged, Counter())
        if found and found.kind == failure.kind:
            program, failure, dropped = smaller, found, dropped | {step}
    raise AssertionError(f"seed {seed}: {failure.kind}: {failure.details}\n{listing(program)}")
