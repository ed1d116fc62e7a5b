"""The benchmarks compute the right things and report them. Nothing here depends on how long anything takes."""

import json

import pytest

from support import ROOT, run_python

pytest.importorskip("torch")

from benchmarks.cases import CASES
from benchmarks.harness import Bench
from benchmarks.throughput import Workload


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_all_contenders_agree_with_the_formula(case):
    pytest.importorskip("numexpr")
    work = Workload(case, case.dtypes[0], 1 << 14)
    for call in (work.ours(), *work.torch(1), *work.numpy(1), *work.numexpr(1)):
        work.check(call)
    with pytest.raises(AssertionError, match="is off"):
        work.check(lambda: None)


def test_a_filter_wants_all_of_its_words():
    bench = Bench(["add 16Mi", "SUM"])
    assert bench.wants("add, float32, 16Mi, 1 thread") and bench.wants("sum, float16, 16Ki, 1 thread")
    assert not bench.wants("add, float32, 16Ki, 1 thread") and not bench.wants("adamw, float32, 16Mi, 1 thread")


def test_results_are_saved_tabulated_and_drawn(tmp_path):
    saved, chart = tmp_path / "results.json", tmp_path / "chart.svg"
    printed = run_python(
        "-m",
        "benchmarks",
        "throughput",
        "-k",
        "fill float32 16Ki 1",
        "--peers",
        "torch,numba",
        "--rounds",
        1,
        "--json",
        saved,
        cwd=ROOT,
    )
    (result,) = json.loads(saved.read_text())["results"]
    assert list(result["peers"]) == ["torch", "numba"] and result["details"]["bytes"] == 4 << 14
    assert "| fill, float32, 16Ki, 1 thread |" in printed
    assert run_python("-m", "benchmarks", "--load", saved, "--chart", chart, cwd=ROOT) == printed
    assert ">fill<" in chart.read_text(encoding="utf-8")
