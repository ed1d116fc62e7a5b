"""Every example runs to its end. Each checks its own results."""
import re

import pytest

from support import ROOT, run_python


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_the_example_runs(path, tmp_path):
    in_asc_dialect = re.search(r"^(import|from) asc\b", path.read_text(encoding="utf-8"), re.MULTILINE)
    run_python(*(["-m", "pyasc", "run"] if in_asc_dialect else []), path, cwd=tmp_path)
