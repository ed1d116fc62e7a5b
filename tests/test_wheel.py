"""What `pip install` delivers works away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support import ROOT, run_python

PROGRAM = """
import numpy as np, pyasc
assert pyasc.ops.add(np.ones(9, np.float32), np.ones(9, np.float32)).tolist() == [2] * 9
print(pyasc.__file__)
"""


def test_the_wheel_is_complete_and_works(tmp_path):
    pytest.importorskip("build")
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "pyasc", source / "pyasc", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    package = {path.relative_to(source).as_posix() for path in (source / "pyasc").rglob("*") if path.is_file()}
    run_python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source, cwd=tmp_path)

    (wheel,) = tmp_path.glob("pyasc_cpu-*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == package
    assert {"pyasc/py.typed", "pyasc/__init__.pyi"} <= package
    run_python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel, cwd=tmp_path)

    def output(*command):
        return subprocess.check_output(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(site)}, text=True)

    assert output(sys.executable, "-c", PROGRAM).startswith(str(site))
    assert "Ascend910B1" in output(site / "bin" / "pyasc", "info")
