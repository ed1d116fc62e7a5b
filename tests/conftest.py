"""Fixtures for the whole suite. Plain helpers are in support.py."""

import os
import shutil
import tempfile

import pytest
from checking import no_findings

import pyasc
from pyasc.jit.llvm import target

pytest.register_assert_rewrite("support")


def pytest_configure(config):
    """Keeps the suite, and the processes that it starts, away from the user's compile cache."""
    cache = os.environ["PYASC_CACHE_DIR"] = tempfile.mkdtemp(prefix="pyasc-tests-")
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


@pytest.fixture(autouse=True)
def _restore_platform():
    platform = pyasc.get_platform()
    yield
    pyasc.set_platform(platform)


@pytest.fixture(params=["compiled", "simulated"])
def engine(request):
    """Runs the test twice: compiled, and under the simulator, which must find no hazard."""
    if request.param == "compiled":
        yield request.param
        return
    with no_findings():
        yield request.param


@pytest.fixture(params=[("x86-64", ()), ("haswell", ("avx2", "fma", "f16c", "sse4.1"))], ids=["sse2", "avx2"])
def older_cpu(request, monkeypatch):
    """Kernels that the test makes are compiled for it, and run here."""
    (cpu, features), host = request.param, target.host()
    if not (host.is_x86 and all(map(host.has, features))):
        pytest.skip(f"this CPU cannot run code for {cpu}")
    older = host._replace(cpu=cpu, features=",".join(f"+{feature}" for feature in features))
    monkeypatch.setattr(target, "host", lambda: older)
