"""`asc` is served only where it was asked for. Each test has its own process, because `install()` lasts."""

import json
import textwrap

import pytest

from support import ROOT, run_python

EXAMPLE = ROOT / "examples" / "asc_add.py"
PYASC = ("-m", "pyasc")


def script(folder, text, name="program.py"):
    (folder / name).write_text(textwrap.dedent(text), encoding="utf-8")
    return name


def test_the_dialect_passes_under_pyasc_run():
    pytest.importorskip("torch")
    output = run_python(*PYASC, "run", "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/compat/dialect", cwd=ROOT)
    assert " passed" in output


def test_install_is_needed_light_and_wins(tmp_path):
    script(tmp_path, "THEIRS = True", "asc.py")
    run_python(
        script(
            tmp_path,
            """
        import importlib.util, sys
        import asc, pyasc
        assert asc.THEIRS and not importlib.util.find_spec("torch_npu")
        pyasc.compat.install()
        pyasc.compat.install()
        assert "numpy" not in sys.modules
        import asc
        from asc import *
        from asc.lib import host, runtime
        assert not hasattr(asc, "THEIRS") and jit is asc.jit and data_copy is pyasc.DataCopy
        assert not {"torch", "numba", "ml_dtypes"} & set(sys.modules)
    """,
        ),
        cwd=tmp_path,
    )


def test_torch_is_mapped_only_after_install_and_still_compiles(tmp_path):
    run_python(
        script(
            tmp_path,
            """
        import pyasc, torch
        assert not hasattr(torch.Tensor, "npu")
        pyasc.compat.install()
        double = torch.compile(lambda x: x + torch.ones(2).to(x.dtype), fullgraph=True, backend="eager")
        assert double(torch.ones(2, device="npu")).tolist() == [2, 2]
    """,
        ),
        cwd=tmp_path,
    )


def test_child_processes_are_served_and_overruns_are_quiet(tmp_path):
    script(
        tmp_path,
        f"""
        import sys
        import numpy as np
        sys.path.insert(0, {str(EXAMPLE.parent)!r})
        from asc_add import add_kernel

        def test_overrun():
            x, z = np.ones(100, np.float32), np.zeros(100, np.float32)
            add_kernel[2](x, x, z, 1024)
            assert (z == 2).all()
    """,
        "test_theirs.py",
    )
    output = run_python(
        *PYASC,
        "run",
        script(
            tmp_path,
            """
        import subprocess, sys
        sys.exit(subprocess.run([sys.executable, "-m", "pytest", "-q", "test_theirs.py"]).returncode)
    """,
        ),
        cwd=tmp_path,
    )
    assert "1 passed" in output and "arning" not in output


def test_check_and_profile(tmp_path):
    script(tmp_path, "raise ImportError", "matplotlib.py")  # the picture takes seconds, and tests/cli has it
    checked = json.loads(run_python(*PYASC, "check", "--json", EXAMPLE, cwd=tmp_path))
    assert (checked["launches"], checked["findings"]) == (1, [])
    assert "add_kernel" in run_python(*PYASC, "profile", EXAMPLE, "-o", "out", cwd=tmp_path)
    assert list((tmp_path / "out").glob("*.json"))
