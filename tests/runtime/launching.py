"""Small kernels and tools that the runtime's tests share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import pyasc

ROOT = Path(__file__).parents[2]


def gm(address):
    tensor = pyasc.GlobalTensor()
    tensor.SetGlobalBuffer(address)
    return tensor


@pyasc.kernel
def shift(source, result, amount=1):
    """result[block] = source[block] + amount"""
    block = pyasc.GetBlockIdx()
    gm(result).SetValue(block, gm(source).GetValue(block) + amount)


@pyasc.kernel
def churn(result, steps):
    """Takes a few nanoseconds a step. A negative count never ends."""
    state, step = pyasc.GetBlockIdx(), 0
    while step != steps:
        state = (state * 31 + 7) % 1000003
        step += 1
    gm(result).SetValue(pyasc.GetBlockIdx(), state)


def churned(blocks, steps):
    power = pow(31, steps, 30 * 1000003)
    return [(block * power + 7 * (power - 1) // 30) % 1000003 for block in range(blocks)]


def fresh(kernel):
    """The same function as a kernel that has never run."""
    return pyasc.kernel(kernel.__wrapped__)


def ints(n, value=0):
    return np.full(n, value, np.int64)


def start_script(folder, code, name="script.py", **environment):
    path = folder / name
    path.write_text("import numpy as np, pyasc\nfrom launching import *\n" + textwrap.dedent(code))
    search = os.pathsep.join([str(ROOT), str(Path(__file__).parent)])
    return subprocess.Popen(
        [sys.executable, str(path)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, "PYTHONPATH": search, **environment},
    )


def finish(process, status=0):
    """The output and the errors of a script, which must end with this status."""
    try:
        output, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == status, errors
    return output, errors


def run_script(folder, code, **environment):
    return finish(start_script(folder, code, **environment))[0]
