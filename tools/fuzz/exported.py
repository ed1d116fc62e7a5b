"""Runs random kernels as exported C++. The Python kernel on the simulator is the oracle."""

import tempfile
import traceback
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import pyasc
from pyasc.export.source import Source

from ..round_trip import compare
from .trial import generate, kernels

_BATCH, _LAUNCHES, _MOST = 25, 2, 16  # the last of arrays, and of scalars


def _joined(sources: list[Source]) -> str:
    """One entry that calls any of the kernels, since much of a build's cost is the same for one kernel as for many."""
    kind = sources[0].kind
    calls = []
    for number, source in enumerate(sources):
        counts, values = Counter(), []
        for field in source.parameters.fields:
            letter = "s" if field.dtype is pyasc.int64 else "a"
            values.append(f"{letter}{counts[letter]}")
            counts[letter] += 1
        calls.append(f"    if (which == {number}) {source.name}({', '.join(values)});\n")
    texts = [source.text.partition('extern "C"')[0].replace(f"__global__ {kind}", "__aicore__") for source in sources]
    parameters = [f"GM_ADDR a{i}" for i in range(_MOST)] + [f"int64_t s{i}" for i in range(_MOST)]
    return f"{''.join(texts)}__global__ {kind} void any(int which, {', '.join(parameters)})\n{{\n{''.join(calls)}}}\n"


def _bound(kernel, launch):
    binding = kernel._bind(tuple(launch.arrays.values()), launch.scalars)
    return kernel._trace(binding), launch.blocks, binding


def _run(batch, path, tally):
    sources = [source for *_, source in batch]
    path.write_text(_joined(sources))
    try:
        loaded = pyasc.cpp.load(path, "any", strict=batch[0][1].strict)
    except pyasc.CompileError as error:
        yield [seed for seed, *_ in batch], str(error)
        return
    for which, (seed, program, kernel, source) in enumerate(batch):

        def launch(blocks, *values, which=which):
            arrays = [value for value in values if isinstance(value, np.ndarray)]
            scalars = [value for value in values if not isinstance(value, np.ndarray)]
            loaded[blocks](which, *[*arrays, *[None] * _MOST][:_MOST], *[*scalars, *[0] * _MOST][:_MOST])

        try:
            for number in range(_LAUNCHES):
                tally[compare(*_bound(kernel, program.launch(number, False)), source, launch)] += 1
        except (AssertionError, pyasc.Error) as error:
            yield [seed], f"{error}\n{source.text}"


@np.errstate(all="ignore")
def failures(seeds, tally: Counter):
    """The seeds of each failure, with what went wrong. Every seed gives a right kernel here."""
    groups = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            program = generate(seed)
            kernel = kernels(program)["simulated"]
            try:
                source = Source(_bound(kernel, program.launch(0, False))[0], f"fuzzed_{seed}")
            except Exception:
                yield [seed], traceback.format_exc(limit=-4)
                continue
            (batch := groups[source.kind, program.strict]).append((seed, program, kernel, source))
            if len(batch) == _BATCH:
                yield from _run(groups.pop((source.kind, program.strict)), Path(folder, "batch.asc"), tally)
        for batch in groups.values():
            yield from _run(batch, Path(folder, "batch.asc"), tally)
