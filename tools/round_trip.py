"""Exports a launch's kernel, runs that with `pyasc.cpp`, and compares it with the simulator's run of the Python one.

As a plugin, it does so for the first launch of each kernel variant in any tests, or in a script:

    pytest -p tools.round_trip tests/ops
    python -m tools.round_trip examples/llama.py
"""

import contextlib
import contextvars
import runpy
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import pyasc
from pyasc import compat
from pyasc.export.source import Source
from pyasc.ir.signature import ArrayType, Constant
from pyasc.runtime import observation

MAX_BYTES = 2**23  # of a launch that the plugin simulates
UNSPECIFIED = {"uninit-read", "core-overlap"}  # findings after which the results may be anything


def argument_for(field, holder):
    """What the C++ kernel takes, from the binder's arguments."""
    for key in field.path:
        argument = holder[key]
        holder = argument.content
    if field.is_struct:
        return {part.name: argument_for(part, holder) for part in field.parts}
    if isinstance(field.kind, Constant):
        return field.kind.value
    return argument.content.as_bytes() if isinstance(field.kind, ArrayType) else argument.value


def simulated(launch):
    """The ids of its findings."""
    with warnings.catch_warnings(), pyasc.simulate() as simulation:
        warnings.simplefilter("ignore", pyasc.KernelWarning)
        launch(simulation)
    return {finding.id for finding in simulation.findings}


def is_close(actual, expected, dtype):
    if dtype.kind != "f":
        return False
    with np.errstate(all="ignore"):
        actual, expected = (data.view(dtype.dtype).astype(np.float64) for data in (actual, expected))
        tolerance = {"float32": 1e-5, "float16": 2e-3}.get(dtype.name, 1.6e-2)
        scale = np.abs(expected[np.isfinite(expected)]).mean() if np.isfinite(expected).any() else 0
        return np.allclose(actual, expected, tolerance, tolerance * scale, equal_nan=True)


def round_trip(variant, blocks, binding, folder):
    source, options = Source(variant), variant.program.options
    path = Path(folder, f"{source.name}.asc")
    path.write_text(source.text)

    def launch(blocks, *values):
        pyasc.cpp.load(path, source.name, strict=options.strict, auto_sync=options.auto_sync)[blocks](*values)

    return compare(variant, blocks, binding, source, launch)


def compare(variant, blocks, binding, source, in_cpp):
    """Says how alike the two runs are, or raises AssertionError. The arguments are left as they were."""
    options = variant.program.options
    arrays = [(name, memory) for _, name, memory in binding.arrays() if not memory.read_only]
    before = [memory.as_bytes().copy() for _, memory in arrays]

    def outcome(launch):
        try:
            return simulated(launch), [memory.as_bytes().copy() for _, memory in arrays]
        finally:
            for (_, memory), contents in zip(arrays, before):
                memory.as_bytes()[:] = contents

    def in_python(simulation):
        words = binding.simulated_words()
        simulation.launch(
            variant.function, variant.signature, options, blocks, words, lambda: traced().program, lambda: None
        )

    def traced():
        return type(variant)(
            variant.function, variant.signature, options._replace(exact_addresses=True), variant.new_tracer
        )

    try:
        known, expected = outcome(in_python)
    except pyasc.Error:
        return "faulted"
    if known & UNSPECIFIED:
        return "unspecified"
    values = [argument_for(field, binding.arguments) for field in source.parameters.fields]
    found, actual = outcome(lambda _: in_cpp(blocks, *values))
    assert found <= known, f"the C++ has new findings: {found - known}"
    differing = [(*array, a, b) for array, a, b in zip(arrays, actual, expected) if not np.array_equal(a, b)]
    for name, memory, a, b in differing:
        places = np.flatnonzero(a != b)
        assert is_close(a, b, memory.dtype), f"{name} differs in {places.size} bytes, from {places[0]}"
    return "close" if differing else "same"


@contextlib.contextmanager
def round_trips(folder, failures=None):
    """Gives a tally. With a list for the `failures`, they go there rather than to whoever launches."""
    tally, seen = Counter(), set()

    def observe(variant, blocks, binding, run):
        is_new = (identity := variant.identity()) not in seen
        if (
            is_new
            and sum(memory.nbytes for _, name, memory in binding.arrays() if "workspace" not in name) <= MAX_BYTES
        ):
            seen.add(identity)
            try:
                own = tempfile.mkdtemp(dir=folder)
                tally[contextvars.Context().run(round_trip, variant, blocks, binding, own)] += 1
            except Exception as error:
                if failures is None:
                    raise
                failures.append(f"{variant.program.name} in {own}: {type(error).__name__}: {error}")
        run()

    with observation.observed_by(observe):
        yield tally


@contextlib.contextmanager
def reported():
    failures = []
    with round_trips(tempfile.mkdtemp(prefix="round-trip-"), failures) as tally:
        yield failures
    print(*failures, f"round trips: {dict(tally)}, failed: {len(failures)}", sep="\n\n")


def pytest_configure(config):
    stack = contextlib.ExitStack()
    stack.enter_context(reported())
    config.add_cleanup(stack.close)


if __name__ == "__main__":
    compat.install()
    with reported() as failed:
        sys.argv.pop(0)
        runpy.run_path(sys.argv[0], run_name="__main__")
    sys.exit(bool(failed))
