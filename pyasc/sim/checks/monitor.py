"""What the machine tells the checks."""
import contextlib

from ..findings import Findings


class LaunchChecks:
    tolerates_twins = False
    recording = None

    def __init__(self, *args):
        self.found = Findings()

    def finish(self):
        pass


class Monitor:
    def __init__(self, *args):
        pass

    issue = accessed = note = signal = finish = decided = __init__

    def first_reader(self, region):
        return 1

    def waiting(self, *args):
        return contextlib.nullcontext()
