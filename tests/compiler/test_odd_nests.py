"""Kernels that look as if they could be one nest, but whose rows depend on their order or go backwards."""

import numpy as np
import pytest
from tile_kernels import agrees
from ub_kernels import at, scratch

import pyasc

X = np.arange(512, dtype=np.float32) % 97


def buffers(count):
    pipe = pyasc.TPipe()
    return [scratch(pipe, pyasc.float32, 1024) for _ in range(count)]


@pyasc.kernel
def backwards(x, z, rows, step):
    raw, scaled, out = buffers(3)
    pyasc.DataCopy(raw, at(x), 128)
    pyasc.Muls(scaled, raw, 2.0, 64)
    pyasc.Muls(scaled[64:], raw[64:], 3.0, 64)
    if rows > 100:
        pyasc.printf("this ends the run\n")
    for i in range(rows):
        pyasc.Adds(out[i * 64 :], scaled[64 + i * step :], 1.0, 64)
    pyasc.DataCopy(at(z), out, rows * 64)


def test_a_row_loop_may_turn_out_to_go_backwards():
    agrees(lambda z: backwards[1](X, z, 2, -64), np.r_[3 * X[64:128], 2 * X[:64]] + 1)


@pyasc.kernel
def side_by_side(x, y, z, rows, n, pitch):
    (joined,) = buffers(1)
    for i in range(rows):
        pyasc.DataCopy(joined[i * 2 * n :], at(x)[i * n :], n)
        pyasc.DataCopy(joined[i * 2 * n + n :], at(y)[i * n :], n)
        pyasc.DataCopy(at(z)[i * pitch :], joined[i * 2 * n :], 2 * n)


def test_a_row_in_two_pieces_overwrites_the_row_before():
    agrees(lambda z: side_by_side[1](X, -X, z, 20, 8, 8), np.r_[X[:160], -X[152:160]])


@pyasc.kernel
def reduces_into_its_source(x, z, rows, in_a_loop: pyasc.ConstExpr[bool]):
    raw, folded = buffers(2)
    pyasc.DataCopy(raw, at(x), rows * 128)
    pyasc.Add(folded, raw, raw[64:], 64, rows, (1, 1, 1, 8, 16, 16))
    if in_a_loop:
        for row in range(rows):
            pyasc.WholeReduceSum(folded[64 + row :], folded[row * 64 :], 64, 1, 1, 1, 8)
    else:
        pyasc.WholeReduceSum(folded[64:], folded, 64, rows, 1, 1, 8)
    pyasc.DataCopyPad(at(z), folded[64:], (1, rows * 4, 0, 0, 0))


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_one_rows_sum_may_land_in_the_next_row(in_a_loop):
    sums = X.reshape(4, 128).sum(1)
    sums[1] += sums[0] - X[128] - X[192]
    agrees(lambda z: reduces_into_its_source[1](X, z, 4, in_a_loop), sums)


@pyasc.kernel
def last_sum_wins(x, z):
    raw, partial, out = buffers(3)
    pyasc.DataCopy(raw, at(x), 256)
    pyasc.Duplicate(partial, -1.0, 64)
    pyasc.BlockReduceSum(partial, raw, 4, 64, 1, 1, 8)
    pyasc.WholeReduceSum(out, partial, 8, 5, 0, 1, 1)
    pyasc.DataCopyPad(at(z), out, (1, 4, 0, 0, 0))


def test_of_sums_in_one_place_the_last_stays():
    agrees(lambda z: last_sum_wins[1](X, z), np.float32([-8]))
