"""Kernels and data that the Matmul tests share."""

import contextlib

import numpy as np

import pyasc
from pyasc import CubeFormat, LayoutMode, MatmulType, TPosition


def tensor(address):
    result = pyasc.GlobalTensor()
    result.SetGlobalBuffer(address)
    return result


def gm(dtype, is_trans=False, format=CubeFormat.ND, layout=LayoutMode.NONE):
    return MatmulType(TPosition.GM, format, dtype, is_trans, layout)


def tiling_for(m, n, k, base_m=16, base_n=32, **fields):
    return pyasc.TCubeTiling(
        **{
            "used_core_num": 1,
            "m": m,
            "n": n,
            "k_a": k,
            "k_b": k,
            "single_core_m": m,
            "single_core_n": n,
            "single_core_k": k,
            "base_m": base_m,
            "base_n": base_n,
            "base_k": 16,
            "is_bias": 1,
            **fields,
        }
    )


@contextlib.contextmanager
def any_tiling(engine):
    """For launches that run here, although a device would refuse their tiling."""
    with pyasc.simulate() if engine == "simulated" else contextlib.nullcontext() as sim:
        yield
    assert sim is None or {finding.id for finding in sim.findings} <= {"matmul-tiling"}, sim.report()


def registered(a, b, c, tiling, config=None):
    mm = pyasc.Matmul(gm(a.dtype), gm(b.dtype), gm(c.dtype), matmul_config=config)
    pyasc.REGIST_MATMUL_OBJ(pyasc.TPipe(), None, mm, tiling)
    mm.SetTensorA(tensor(a))
    mm.SetTensorB(tensor(b))
    return mm


def whole(shape, dtype, seed):
    """Small integers, whose products and sums are exact in every accumulator."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def to_nz(matrix, c0):
    padded = np.pad(matrix, [(0, -len(matrix) % 16), (0, -matrix.shape[1] % c0)])
    return np.ascontiguousarray(padded.reshape(len(padded), -1, c0).transpose(1, 0, 2))
