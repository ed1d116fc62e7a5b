"""Asserts that correct kernels have no findings."""

import contextlib

import pyasc


@contextlib.contextmanager
def no_findings(**options):
    """Simulates the launches inside, and fails on any hazard. It also works as a decorator of a test."""
    with pyasc.simulate(**options) as sim:
        yield sim
    assert not sim.findings, sim.report()
