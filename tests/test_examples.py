"""Every example runs to its end. Each checks its own results, and the simulator finds no hazard in any."""

import re

import pytest

from support import ROOT, run_python

# llama.py needs a model, which tests/graphs/test_llama.py makes.
EXAMPLES = sorted(path for path in ROOT.glob("examples/*.py") if path.stem != "llama")
each_example = pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
# These would take the simulator too long, so it gets the same kernels with less work.
SHORTER = {"swiglu_operator": "train(torch.ops.example.swiglu, steps=1)", "templates": "main(image_shape=(37, 43))"}


@each_example
def test_the_example_runs(path, tmp_path):
    in_asc_dialect = re.search(r"^(import|from) asc\b", path.read_text(encoding="utf-8"), re.MULTILINE)
    run_python(*(["-m", "pyasc", "run"] if in_asc_dialect else []), path, cwd=tmp_path)


@each_example
def test_the_example_has_no_findings(path, tmp_path):
    script = path
    if path.stem in SHORTER:
        script = tmp_path / "shorter.py"
        script.write_text(f"from examples.{path.stem} import *\n{SHORTER[path.stem]}\n", encoding="utf-8")
    report = run_python("-m", "pyasc", "check", script, cwd=tmp_path)
    assert re.search(r"No findings.* in [1-9]\d* launch", report), report
