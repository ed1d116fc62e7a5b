"""A tiling that a device would refuse runs, and is a finding."""

import numpy as np
import pytest
from cube_kernels import gm, tiling_for

import pyasc
from pyasc import CubeFormat


@pyasc.kernel
def register(x, tiling, mdl, format):
    a, b = gm(x.dtype, format=format), gm(x.dtype, is_trans=True)
    mm = pyasc.Matmul(a, b, gm(pyasc.half), gm(pyasc.float32), pyasc.CFG_MDL if mdl else None)
    pyasc.REGIST_MATMUL_OBJ(pyasc.TPipe(), None, mm, tiling)


def messages(dtype=np.float16, mdl=False, format=CubeFormat.ND, m=256, **fields):
    with pyasc.simulate() as sim:
        register[1](np.zeros(1, dtype), tiling_for(m, 256, 1024, **fields), mdl, format)
    assert {finding.id for finding in sim.findings} <= {"matmul-tiling"}
    return " ".join(finding.message for finding in sim.findings)


FULL = {"base_m": 128, "base_n": 256, "base_k": 64, "db_l0a": 2, "db_l0b": 2}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({**FULL, "base_k": 80}, "base_n 256 x base_k 80 x 2 bytes x 2 buffers = 81920 bytes, but L0B has 65536"),
        ({"base_m": 512, "base_k": 80}, "L0A has 65536"),
        ({**FULL, "db_l0c": 2}, "262144 bytes, but L0C has 131072"),
        ({"base_n": 272}, "BT has 1024"),
        ({**FULL, "depth_a1": 16, "depth_b1": 8}, "525312 bytes, but L1 has 524288"),
        ({"base_m": 24}, "base_m is 24, but must be a multiple of 16"),
        ({"dtype": np.int8}, "base_k is 16, but must be a multiple of 32"),
        ({"db_l0a": 3}, "db_l0a is 3"),
        ({"used_core_num": 49}, "from 0 to 48"),
        ({"format": CubeFormat.NZ, "m": 40}, "single_core_m is 40"),
        ({"mdl": True, "depth_a1": 12, "step_m": 1, "step_k_a": 4}, "once or twice"),
        ({"mdl": True, "step_n": 2, "step_k_b": 4}, "must cover single_core_k 1024"),
        ({"mdl": True, "step_k_a": 32, "step_k_b": 24}, "2 and 3 parts"),
    ],
)
def test_a_broken_limit_is_named_with_its_numbers(fields, expected):
    assert expected in messages(**fields)


def test_full_memories_and_unset_fields_are_fine():
    assert not messages(**FULL, depth_a1=16, depth_b1=8, is_bias=0, mdl=True, step_k_a=8, step_k_b=4, step_m=1)
    assert not messages(base_m=0, base_n=0, base_k=0, mdl=True)
    assert not messages(depth_a1=12, step_m=1, step_k_a=4)
