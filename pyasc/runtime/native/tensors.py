"""Looking into torch tensors without running Python."""

from __future__ import annotations

from ...jit.llvm.builder import I32, I64, PTR, Function, Value
from .emit import Ref, return_if, routine, word
from .structs import DLPACK_CPU, DLTensor, TorchLayout


@routine(I64, TorchLayout, PTR, DLTensor, hot=True)
def describe_torch(fn: Function, layout: Ref, value: Value, tensor: Ref) -> None:
    """Fills in `tensor`, with its offset added to its data. Gives its bytes, or -1 if a kernel cannot take it."""
    return_if(fn.call(I32, layout.describe, value, tensor).ne(0), -1)
    return_if((tensor.device & 0xFFFF_FFFF).ne(DLPACK_CPU), -1)
    rank, count = tensor.form & 0xFFFF_FFFF, fn.variable(1)
    with fn.range(0, rank) as i:
        length = word(tensor.shape, rank - 1 - i)
        with fn.if_(length.ne(1) & tensor.strides.ne(0)):
            return_if(word(tensor.strides, rank - 1 - i).ne(count.get()), -1)
        count.set(count.get() * length)
    tensor.data, itemsize = tensor.data + tensor.byte_offset, (tensor.form >> 43) & 31
    address, nbytes = fn.cast("ptrtoint", tensor.data, I64), count.get() * itemsize
    core = word(value, layout.core, PTR)
    storage = word(core, layout.storage, PTR)
    return_if(storage.eq(0) | (word(core, layout.flags) & layout.negated).ne(0) | (address & (itemsize - 1)).ne(0), -1)
    # A storage can be shrunk or freed under its tensors.
    start = word(storage, layout.start)
    return_if(start.eq(0) | (address < start) | (address + nbytes > start + word(storage, layout.nbytes)), -1)
    fn.ret(nbytes)
