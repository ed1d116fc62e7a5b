"""A seeded minute of the fuzzer. `python -m tools.fuzz` is the long run."""

import pytest

from tools.fuzz.trial import trial


@pytest.mark.parametrize("seed", range(0, 120, 2))
def test_a_random_kernel_gives_the_same_bits_simulated_staged_and_fused(seed):
    assert trial(seed) == 0


def test_wrong_kernels_fault_alike_and_harm_nothing():
    assert sum(trial(seed, wrong=True) for seed in range(1, 60, 2)) > 30
