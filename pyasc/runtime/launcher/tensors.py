"""Looking into torch tensors without running Python."""

from __future__ import annotations

from ...jit.llvm.builder import I1, I32, I64, PTR, VOID, Function, Value
from .emit import Ref, drop, interned, return_if, routine, set_word, singleton, word
from .structs import DLPACK_CPU, Anchor, DLTensor, Task, TorchLayout


@routine(I64, TorchLayout, PTR, DLTensor, hot=True)
def describe_torch(fn: Function, layout: Ref, value: Value, tensor: Ref) -> None:
    """Fills in `tensor`, with its offset added to its data. Gives its bytes, or -1 if a kernel cannot take it."""
    return_if(fn.call(I32, layout.describe, value, tensor).ne(0), -1)
    return_if((tensor.device & 0xFFFF_FFFF).ne(DLPACK_CPU), -1)
    core = word(value, layout.core, PTR)
    with fn.if_(word(core, layout.autograd).ne(0)):  # or it has no tangent
        level = fn.call(PTR, "PyDict_GetItemWithError", layout.forward_ad, interned(fn, "_current_level"))
        return_if(level.ne(layout.no_level), -1)
    rank, count, has_gaps = tensor.form & 0xFFFF_FFFF, fn.variable(1), fn.variable(0, I1)
    with fn.range(0, rank) as i:
        length = word(tensor.shape, rank - 1 - i)
        with fn.if_(length.ne(1) & tensor.strides.ne(0)):
            has_gaps.set(has_gaps.get() | word(tensor.strides, rank - 1 - i).ne(count.get()))
        count.set(count.get() * length)
    tensor.data, itemsize = tensor.data + tensor.byte_offset, (tensor.form >> 43) & 31
    address, nbytes = fn.cast("ptrtoint", tensor.data, I64), count.get() * itemsize
    storage = word(core, layout.storage, PTR)
    return_if(storage.eq(0) | (word(core, layout.flags) & layout.negated).ne(0), -1)
    return_if(nbytes.eq(0), 0)
    return_if(has_gaps.get() | (address & (itemsize - 1)).ne(0), -1)
    # A storage can be shrunk or freed under its tensors.
    start = word(storage, layout.start)
    return_if(start.eq(0) | (address < start) | (address + nbytes > start + word(storage, layout.nbytes)), -1)
    fn.ret(nbytes)


@routine(I1, TorchLayout, PTR, hot=True)
def is_tracked(fn: Function, layout: Ref, value: Value) -> None:
    """Whether autograd is recording what happens to the tensor. Also true if asking has raised."""
    return_if(word(word(value, layout.core, PTR), layout.autograd).eq(0), 0)
    # The answers are True or False, which outlive our references.
    drop(requires_grad := fn.call(PTR, "PyObject_GetAttr", value, interned(fn, "requires_grad")))
    return_if(requires_grad.eq(singleton(fn, "False")), 0)
    return_if(requires_grad.eq(0), 1)
    drop(enabled := fn.call(PTR, "PyObject_CallNoArgs", layout.is_grad_enabled))
    fn.ret(enabled.ne(singleton(fn, "False")))


@routine(VOID, TorchLayout, PTR, inline=True)
def bump_version(fn: Function, layout: Ref, value: Value) -> None:
    """Tells autograd that the tensor has changed. One that was made in inference mode has no counter."""
    counter = word(word(value, layout.core, PTR), layout.counter, PTR)
    return_if(counter.eq(0))
    fn.op(I32, f"atomicrmw add {counter + 8 * layout.version}, i32 1 seq_cst")


@routine(VOID, Anchor, TorchLayout, PTR, I64, PTR, inline=True)
def set_anchor(fn: Function, anchor: Ref, layout: Ref, value: Value, first_word: Value, data: Value) -> None:
    storage = word(word(value, layout.core, PTR), layout.storage, PTR)
    anchor.word, anchor.offset = first_word, fn.cast("ptrtoint", data, I64) - word(storage, layout.start)
    anchor.start, anchor.nbytes = storage + 8 * layout.start, storage + 8 * layout.nbytes


@routine(I1, Task, hot=True)
def follow_anchors(fn: Function, task: Ref) -> None:
    """Points the job at where its tensors are now. False if one is gone."""
    with fn.range(0, task.anchor_count) as index:
        anchor, words = task.anchors[index], task.job.words
        return_if(anchor.offset + word(words, anchor.word + 1) > word(anchor.nbytes, 0), 0)
        set_word(words, anchor.word, word(anchor.start, 0) + anchor.offset)
    fn.ret(1)
