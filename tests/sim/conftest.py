import pytest

import pyasc


@pytest.fixture(params=["eager", "interpreted"])
def simulated(request):
    """Launches a function under each of the simulator's drivers, and returns the simulation."""

    def launch(function, *args, blocks=1, strict=True):
        with pyasc.simulate(interpret=request.param == "interpreted") as sim:
            pyasc.kernel(strict=strict)(function)[blocks](*args)
        return sim

    return launch
