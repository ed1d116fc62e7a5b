"""`pytest --pyasc-check`. pytest imports this wherever pyasc is installed, so it loads nothing else until asked."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest


def pytest_addoption(parser: Any) -> None:
    parser.getgroup("pyasc").addoption(
        "--pyasc-check", action="store_true", help="run every test under pyasc's simulator, and fail on a finding"
    )


def _checked() -> Generator[None, Any, Any]:
    from ..sim.session import Simulation, whole_process

    with whole_process(Simulation(timeline=False)) as simulation:
        result = yield
    if simulation.findings:
        pytest.fail(simulation.report(), pytrace=False)
    return result


def pytest_configure(config: Any) -> None:
    if config.getoption("pyasc_check"):
        hook = staticmethod(pytest.hookimpl(wrapper=True)(_checked))
        phases = {f"pytest_runtest_{phase}": hook for phase in ("setup", "call", "teardown")}
        config.pluginmanager.register(type("Checks", (), phases)())
