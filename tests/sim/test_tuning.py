"""`pyasc.tune`."""

import time

import numpy as np
import pytest

import pyasc
from benchmarks.timeline import tiled_add

X = np.ones(1 << 17, np.float16)


def launch(tile, buffers=2, blocks=4):
    if X.size % (blocks * tile):
        raise ValueError("the tiles must divide the length")
    z = np.zeros_like(X)
    tiled_add[blocks](X, X, z, X.size // blocks // tile, tile, buffers)
    assert (z == 2).all()


def test_choices_are_ranked_by_the_timeline(tmp_path):
    tuning = pyasc.tune(launch, {"tile": [1000, 1024, 4096, 32768], "buffers": [1, 2]})
    assert tuning.best == {"tile": 4096, "buffers": 2} and len(tuning.results) == 8
    with pyasc.simulate() as whole:
        launch(**tuning.best)
    assert tuning.results[0].microseconds == pytest.approx(whole.timeline.microseconds, rel=0.02)
    assert [trial.problem.partition(":")[0] for trial in tuning.results[5:]] == [*["ValueError"] * 2, "ub-capacity"]
    assert "must divide" in str(tuning) and "tile=4096, buffers=2" in str(tuning).splitlines()[1]
    pytest.importorskip("matplotlib")
    tuning.save(tmp_path / "tuning.svg")
    assert "ub-capacity" in (tmp_path / "tuning.svg").read_text()


@pyasc.kernel
def mark(y, step):
    y[step * pyasc.GetBlockIdx()] = 1


@pytest.mark.parametrize("target", ["device", "cpu"])
def test_a_finding_never_wins(target):
    def marks(step):
        mark[2](np.zeros(32, np.float32), step)

    tuning = pyasc.tune(marks, {"step": [1, 16]}, target=target)
    assert tuning.best == {"step": 16} and tuning.results[1].problem.startswith("scalar-cache-line")
    assert pyasc.tune(marks, {"step": [1]}, target=target).best is None


def test_the_cpu_target_measures_the_whole_call():
    def slowed(pause):
        time.sleep(pause)
        mark[1](np.zeros(1, np.float32), 0)

    (trial,) = pyasc.tune(slowed, {"pause": [0.003]}, target="cpu").results
    assert trial.microseconds >= 3000


@pytest.mark.parametrize(
    ("space", "target", "text"),
    [({"tile": 8}, "cpu", "dict of lists"), ({"tile": []}, "cpu", "no value"), ({}, "npu", "target")],
)
def test_bad_arguments(space, target, text):
    with pytest.raises((TypeError, ValueError), match=text):
        pyasc.tune(launch, space, target=target)
