"""Loads and stores for kernels that are about something else."""

import asc


@asc.jit
def on_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def load(address, count):
    tensor = asc.LocalTensorAuto(address.dtype, count)
    asc.data_copy(tensor, on_gm(address), count)
    return tensor


@asc.jit
def store(address, tensor, count):
    asc.data_copy(on_gm(address), tensor, count)


@asc.jit
def put(address, values: asc.ConstExpr):
    for index in asc.static_range(len(values)):
        on_gm(address).set_value(index, values[index])
