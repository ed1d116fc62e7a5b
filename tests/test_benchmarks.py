"""The benchmarks compute the right things and report them. Nothing here depends on how long anything takes."""

import functools
import json

import numpy as np
import pytest

from support import ROOT, run_python

pytest.importorskip("torch")

from benchmarks import forms, numba_loops, production, report, textbook
from benchmarks.harness import Bench, Result, threads
from benchmarks.textbook import PEER_SLACK, Workload
from benchmarks.textbook_cases import CASES


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_textbook_kernel_and_torch_agree_with_the_formula(case):
    work = Workload(case, case.dtypes[0], 15 << 10)
    work.check(work.ours())
    for call in work.eager():
        work.check(call, PEER_SLACK)
    with pytest.raises(AssertionError, match="is off"):
        work.check(lambda: None)


def test_the_numba_peers_exponential_is_as_good_as_ours():
    x = np.linspace(-80, 80, 2001, dtype=np.float32)
    np.testing.assert_allclose([numba_loops.exp(value) for value in x], np.exp(x.astype(float)), rtol=3e-7)
    work = Workload(CASES["softmax"], "float32", 3 << 10)
    with threads(1):
        work.check(*work.numba())


ROW_FORMS = {
    name: (case, form) for case, named in forms.FORMS for name, form in named.items() if case.name not in CASES
}


@pytest.mark.parametrize("case, form", ROW_FORMS.values(), ids=ROW_FORMS)
def test_a_form_with_many_rows_a_tile_agrees_with_its_flat_form(case, form):
    work = Workload(case, "float32", 301 << 10)
    for function in (case.ours, form):
        work.check(functools.partial(function, *work.arrays))


def test_a_filter_wants_all_of_its_words():
    bench = Bench(["add 16Mi", "SUM"])
    assert bench.wants("add, float32, 16Mi") and bench.wants("sum, float16, 16Ki")
    assert not bench.wants("add, float32, 16Ki") and not bench.wants("adamw, float32, 16Mi")


def test_the_headline_takes_the_fastest_peer_and_caps_each_speedup():
    results = [
        Result("production", "lucky", 1, {"torch": 100, "torch.compile": 50}, {"copy": 1}),
        Result("production", "slow", 4, {"torch": 1, "torch.compile": 2}, {"copy": 1}),
    ]
    text = production.tabulate(results)
    assert "**1.00×**" in text and "0.25× (slow)" in text and "50.0×" in text


def test_the_mean_against_numba_leaves_out_small_arrays_and_other_peers():
    results = [
        Result("textbook", "add, float32, 16Ki", 1, {"numba": 100}),
        Result("textbook", "add, float32, 256Ki", 1, {"numba": 2, "torch": 1}),
        Result("textbook", "add, float32, 16Mi", 1, {"numba": 8}),
        Result("textbook", "add, float16, 16Mi", 1, {"torch": 100}),
    ]
    assert "**4.00×**" in textbook.tabulate(results)


def test_a_comparison_pairs_cases_by_name():
    old = report.Run("", [Result("textbook", "gone", 9, {}), Result("textbook", "add", 2, {})])
    text = report.comparison(report.Run("", [Result("textbook", "add", 3, {})]), old)
    assert "1.50×" in text and "gone" not in text


def test_results_are_saved_and_tabulated(tmp_path):
    saved = tmp_path / "results.json"
    options = ["-k", "fill float32 16Ki", "-k", "permute", "--peers", "torch", "--rounds", 1, "--threads", 1]
    printed = run_python("-m", "benchmarks", "production", "textbook", *options, "--json", saved, cwd=ROOT)
    results = json.loads(saved.read_text())["results"]
    assert [(result["name"], *result["peers"]) for result in results] == [
        ("permute", "torch"),
        ("fill, float32, 16Ki", "torch"),
    ]
    assert "| permute " in printed and "| fill " in printed
    assert run_python("-m", "benchmarks", "--load", saved, cwd=ROOT) == printed
