"""The quick form of `fingerprints.of`, for contiguous NumPy arrays and torch tensors."""

from __future__ import annotations

from ...jit.llvm.builder import I1, I64, PTR, VOID, Function, Value
from .emit import Ref, class_of, drop, interned, is_a, item, local, null, return_if, routine, set_word, singleton, word
from .structs import C_CONTIGUOUS, DLTensor, NumpyArray, TorchLayout
from .tensors import describe_torch, is_tracked

_MOST_VALUES, _MOST_AXES = 16, 8
_FALLBACK, _NDARRAY, _TENSOR, _PARAMETER, _LAYOUT = range(5)  # the items of `self`


def _append(words: Value, *values: Value) -> None:
    """The first word counts those after it."""
    for value in values:
        set_word(words, 0, word(words, 0) + 1)
        set_word(words, word(words, 0), value.fn.cast("ptrtoint", value, I64) if value.type == PTR else value)


def _append_shape(words: Value, shape: Value, rank: Value) -> None:
    return_if(rank > _MOST_AXES, 0)
    _append(words, rank)
    with words.fn.range(0, rank) as axis:
        _append(words, word(shape, axis))


@routine(I1, PTR, PTR, PTR, PTR, hot=True)
def add_value(fn: Function, self: Value, value: Value, words: Value, span: Value) -> None:
    """Appends what describes the value, and sets the two ends of its memory. False if Python has to."""
    _append(words, class_of(value))
    for end in range(2):
        set_word(span, end, 0)
    return_if(value.eq(singleton(fn, "None")) | is_a(value, "PyLong_Type") | is_a(value, "PyFloat_Type"), 1)
    with fn.if_(class_of(value).eq(item(self, _NDARRAY))):
        array = Ref(NumpyArray, value)
        return_if((array.flags & C_CONTIGUOUS).eq(0), 0)
        _append(words, array.dtype.identity, array.flags & 0xFFFF)
        _append_shape(words, array.shape, array.dimensions & 0xFFFF_FFFF)
        set_word(span, 0, array.data)
        with fn.if_((array.dimensions & 0xFFFF_FFFF) > 0), fn.if_(word(array.shape, 0) > 1):
            set_word(span, 1, array.data + word(array.shape, 0) * word(array.strides, 0))
            fn.ret(1)
        size = fn.call(PTR, "PyObject_GetAttr", value, interned(fn, "nbytes"))
        return_if(size.eq(0), 0)
        set_word(span, 1, array.data + fn.call(I64, "PyLong_AsLongLong", size))
        drop(size)
        fn.ret(1)
    return_if(class_of(value).ne(item(self, _TENSOR)) & class_of(value).ne(item(self, _PARAMETER)), 0)
    tensor, layout = local(fn, DLTensor), Ref(TorchLayout, fn.call(PTR, "PyLong_AsVoidPtr", item(self, _LAYOUT)))
    nbytes = describe_torch(fn, layout, value, tensor)
    return_if(nbytes < 0, 0)
    _append(words, tensor.form)
    _append_shape(words, tensor.shape, tensor.form & 0xFFFF_FFFF)
    set_word(span, 0, tensor.data)
    set_word(span, 1, tensor.data + nbytes)
    fn.ret(~is_tracked(fn, layout, value))


@routine(PTR, PTR, PTR, I64, hot=True)
def fingerprint(fn: Function, self: Value, values: Value, count: Value) -> None:
    """A Python function of any number of values, which gives bytes."""
    words = fn.alloca(f"[{1 + _MOST_VALUES * (5 + _MOST_AXES)} x i64]")
    spans, unusual = fn.alloca(f"[{2 * _MOST_VALUES} x i64]"), fn.label()
    set_word(words, 0, 0)
    fn.jump_if(count > _MOST_VALUES, unusual)
    with fn.range(0, count) as index:
        span, overlaps = spans + 16 * index, fn.variable(0)
        fn.jump_if(~add_value(fn, self, word(values, index, PTR), words, span), unusual)
        with fn.range(0, index) as earlier:
            other = spans + 16 * earlier
            meets = (word(span, 0) < word(other, 1)) & (word(other, 0) < word(span, 1))
            overlaps.set(2 * overlaps.get() + fn.cast("zext", meets, I64))
        _append(words, overlaps.get())
    fn.ret(fn.call(PTR, "PyBytes_FromStringAndSize", words + 8, 8 * word(words, 0)))
    fn.place(unusual)
    fn.call(VOID, "PyErr_Clear")
    fn.ret(fn.call(PTR, "PyObject_VectorcallDict", item(self, _FALLBACK), values, count, null(fn)))
