"""Fixtures for the whole suite. Plain helpers are in support.py."""

import os
import shutil
import tempfile

import pytest
from checking import no_findings

import pyasc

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
