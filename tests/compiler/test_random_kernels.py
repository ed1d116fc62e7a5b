"""A few seeds of the fuzzer. `python -m tools.fuzz` is the long run."""

import dataclasses
from collections import Counter

import pytest

from pyasc.ir.statements import Map, rewrite
from pyasc.jit import passes
from tools.fuzz.trial import trial

FLAT = (30, 62, 94, 126)


@pytest.mark.parametrize("seed", [*range(0, 30, 2), *FLAT])
def test_a_random_kernel_gives_the_same_bits_on_every_engine(seed):
    tally = Counter()
    assert trial(seed, staged=seed % 3 == 0, tally=tally) == 0
    assert tally["unspecified"] < tally["launches"]


def test_wrong_kernels_fault_alike_and_harm_nothing():
    seeds = [*range(1, 20, 2), 29, *[seed + 1 for seed in FLAT]]
    assert sum(trial(seed, wrong=True, staged=seed % 3 == 0) for seed in seeds) > 14


def test_a_faulty_pass_is_caught_and_shown_with_its_sizes_and_source(monkeypatch, tmp_path):
    def without_maps(body):
        return [rewrite(statement, without_maps) for statement in body if not isinstance(statement, Map)]

    def faulty(program, optimize=passes.optimize):
        body = without_maps(program.body) if program.options.fuse else program.body
        return optimize(dataclasses.replace(program, body=body))

    monkeypatch.setenv("PYASC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(passes, "optimize", faulty)
    with pytest.raises(AssertionError, match=r"(?s)seed 4: optimized code differs from staged.*'cols'.*def fuzzed"):
        trial(4)
