"""The warm path: checks a call against the patterns of earlier ones, and launches without running any Python.

It never explains a mismatch. Whatever no pattern accepts goes to the Python binder, which has the error messages.
"""

from __future__ import annotations

import ctypes

from ...chip.table import MAX_BLOCKS
from ...jit.llvm.builder import F64, I1, I32, I64, PTR, VOID, Function, Value
from .emit import (
    Ref,
    call_method,
    class_of,
    drop,
    drop_all,
    interned,
    is_a,
    item,
    keep,
    length_of,
    local,
    null,
    pass_on,
    return_if,
    routine,
    set_word,
    singleton,
    the_settings,
    word,
)
from .launch import Call, launch
from .structs import IS_WRITTEN, Anchor, DLTensor, Expect, Fetch, NumpyArray, PatternHeader, Step, TorchLayout, Watched
from .tensors import bump_version, describe_torch, is_tracked, set_anchor

_PY_EQ = 2
# What one step of a pattern can add to each of a call's arrays, in words.
_WORDS_PER_STEP = {"words": 2, "objects": 3, "anchors": ctypes.sizeof(Anchor) // 8, "written": 2, "found": 1}
_STEP_BYTES = 8 * sum(_WORDS_PER_STEP.values())
_STEPS_ON_STACK = 256
_SEEN_BITS = 14


def _low_half(value: Value) -> Value:
    return value & 0xFFFF_FFFF


@routine(I1, PTR, PTR, inline=True)
def equal(fn: Function, a: Value, b: Value) -> None:
    return_if(a.eq(b), 1)
    return_if(a.eq(0) | b.eq(0), 0)
    fn.ret(fn.call(I32, "PyObject_RichCompareBool", a, b, fn.value(_PY_EQ, I32)).eq(1))


@routine(VOID, Call, I64, inline=True)
def add_word(fn: Function, call: Ref, value: Value) -> None:
    set_word(call.words, call.word_count, value)
    call.word_count += 1


@routine(VOID, Call, I64, inline=True)
def add_scalar(fn: Function, call: Ref, value: Value) -> None:
    add_word(fn, call, value)
    call.digest = fn.digest(call.digest, value)


@routine(PTR, Call, PTR, inline=True)
def hold(fn: Function, call: Ref, value: Value) -> None:
    """Takes over a new reference, which may be null."""
    set_word(call.objects, call.object_count, value)
    call.object_count += 1
    fn.ret(value)


@routine(VOID, Call, PTR, PTR, I64, hot=True)
def add_array(fn: Function, call: Ref, array: Value, data: Value, nbytes: Value) -> None:
    address, earlier = fn.cast("ptrtoint", data, I64), call.word_count
    hold(fn, call, keep(array))
    add_word(fn, call, address)
    add_scalar(fn, call, nbytes)
    # An array that is passed twice takes no more of the cache. This table has the word at which an address was last
    # seen, perhaps in an earlier call. A collision only overstates the size.
    fn.module.define("seen", f"internal global [{1 << _SEEN_BITS} x i64] zeroinitializer")
    seen, place = fn.symbol("seen"), fn.digest(fn.value(0), address) & (1 << _SEEN_BITS) - 1
    with fn.if_(word(seen, place) < earlier):
        return_if(word(call.words, word(seen, place)).eq(address))
    set_word(seen, place, earlier)
    call.nbytes += nbytes


@routine(I1, Call, Step, NumpyArray, inline=True)
def bind_numpy(fn: Function, call: Ref, step: Ref, array: Ref) -> None:
    flags, nbytes = _low_half(step.number), fn.variable(step.number >> 32)
    return_if((array.flags & flags).ne(flags), 0)
    return_if(~equal(fn, array.dtype, step.value), 0)
    with fn.range(0, _low_half(array.dimensions)) as axis:
        nbytes.set(nbytes.get() * word(array.shape, axis))
    add_array(fn, call, array, array.data, nbytes.get())
    fn.ret(1)


@routine(VOID, Call, Step, PTR, inline=True)
def add_written(fn: Function, call: Ref, step: Ref, value: Value) -> None:
    set_word(call.written, 2 * call.written_count, step)
    set_word(call.written, 2 * call.written_count + 1, value)
    call.written_count += 1


@routine(I1, Call, inline=True)
def announce_writes(fn: Function, call: Ref) -> None:
    """Tells autograd, once it is certain that the launch is this pattern's."""
    with fn.range(0, call.written_count) as index:
        step, entry = Ref(Step, word(call.written, 2 * index, PTR)), call.written + 16 * index + 8
        with fn.if_else(step.expect.eq(Expect.TORCH)) as otherwise:
            bump_version(fn, Ref(TorchLayout, step.value), word(entry, 0, PTR))
            otherwise()
            drop(result := fn.call(PTR, "PyObject_VectorcallDict", step.value, entry, 1, null(fn)))
            return_if(result.eq(0), 0)
    fn.ret(1)


@routine(I1, Call, Step, PTR, hot=True)
def bind_torch(fn: Function, call: Ref, step: Ref, value: Value) -> None:
    tensor, layout = local(fn, DLTensor), Ref(TorchLayout, step.value)
    nbytes = describe_torch(fn, layout, value, tensor)
    return_if(nbytes < 0, 0)
    return_if((tensor.form >> 32).ne(_low_half(step.number)), 0)
    with fn.if_((step.number & IS_WRITTEN).ne(0)):
        return_if(is_tracked(fn, layout, value), 0)
        add_written(fn, call, step, value)
    with fn.if_(call.queue.ne(0) & nbytes.ne(0)):
        # A tensor can be given another storage, as by `model.half()`.
        return_if(hold(fn, call, call_method(value, "untyped_storage")).eq(0), 0)
        set_anchor(fn, call.anchors[call.anchor_count], layout, value, call.word_count, tensor.data)
        call.anchor_count += 1
    add_array(fn, call, value, tensor.data, nbytes)
    fn.ret(1)


def _fetch(call: Ref, step: Ref, arguments: Value, found: Value) -> Value:
    fn = call.fn
    result, end, key = fn.variable(step.holder), fn.label(), fn.cast("ptrtoint", step.key, I64)
    ways = {
        Fetch.ARGUMENT: lambda: word(arguments, key, PTR),
        Fetch.ITEM: lambda: item(word(found, step.parent, PTR), key),
        Fetch.ELEMENT: lambda: hold(fn, call, fn.call(PTR, "PySequence_GetItem", word(found, step.parent, PTR), key)),
        Fetch.FIELD: lambda: hold(fn, call, fn.call(PTR, "PyObject_GetAttr", word(found, step.parent, PTR), step.key)),
        Fetch.RESULT: lambda: hold(
            fn, call, fn.call(PTR, "PyObject_VectorcallDict", step.holder, found + 8 * step.parent, key, null(fn))
        ),
    }
    for way, get in ways.items():
        with fn.if_(step.fetch.eq(way)):
            result.set(get())
            fn.jump(end)
    fn.place(end)
    return result.get()


def _add_integer(call: Ref, value: Value) -> Value:
    fn = call.fn
    number = fn.call(I64, "PyLong_AsLongLong", value)
    with fn.if_(number.eq(-1), likely=False):
        return_if(fn.call(PTR, "PyErr_Occurred").ne(0), 0)
    add_scalar(fn, call, number)
    return number


@routine(I1, Call, Step, PTR, inline=True)
def accept(fn: Function, call: Ref, step: Ref, value: Value) -> None:
    expect = step.expect
    return_if(value.eq(0), 0)
    return_if(class_of(value).ne(step.cls), 0)
    with fn.if_(expect.eq(Expect.INTEGER)):
        call.nbytes += _add_integer(call, value) * step.number
        fn.ret(1)
    with fn.if_(expect.eq(Expect.INTEGERS)):
        return_if(length_of(value).ne(step.number), 0)
        with fn.range(0, step.number) as index:
            return_if(~is_a(item(value, index), "PyLong_Type"), 0)
            _add_integer(call, item(value, index))
        fn.ret(1)
    with fn.if_(expect.eq(Expect.FLOAT)):
        add_scalar(fn, call, fn.cast("bitcast", fn.call(F64, "PyFloat_AsDouble", value), I64))
        fn.ret(fn.call(PTR, "PyErr_Occurred").eq(0))
    tests = {
        Expect.NUMPY: lambda: bind_numpy(fn, call, step, value),
        Expect.TORCH: lambda: bind_torch(fn, call, step, value),
        Expect.SIZED: lambda: fn.call(I64, "PyObject_Size", value).eq(step.number),
        Expect.EQUAL: lambda: equal(fn, value, step.value),
    }
    for kind, test in tests.items():
        with fn.if_(expect.eq(kind)):
            fn.ret(test())
    with fn.if_(expect.eq(Expect.WRITTEN)):
        add_written(fn, call, step, value)
    fn.ret(1)


@routine(I1, Watched, inline=True)
def is_unchanged(fn: Function, watched: Ref) -> None:
    with fn.if_(watched.key.eq(0)):
        fn.ret(word(watched.holder, watched.place, PTR).eq(watched.value))
    # Going straight to the entry takes half the time of looking it up.
    place, key, value = fn.variable(watched.place), fn.variable(0, PTR), fn.variable(0, PTR)
    with fn.if_(watched.place >= 0):
        fn.call(I32, "PyDict_Next", watched.holder, place.address, key.address, value.address)
        with fn.if_(key.get().eq(watched.key), likely=True):
            fn.ret(value.get().eq(watched.value))
    fn.ret(fn.call(PTR, "PyDict_GetItemWithError", watched.holder, watched.key).eq(watched.value))


@routine(I1, Call, PatternHeader, PTR, hot=True)
def follow(fn: Function, call: Ref, pattern: Ref, arguments: Value) -> None:
    watched = Ref(Watched, pattern + ctypes.sizeof(PatternHeader))
    found, steps = call.found, Ref(Step, watched[pattern.watched])
    with fn.range(0, pattern.steps) as index:
        step = steps[index]
        value = _fetch(call, step, arguments, found)
        set_word(found, index, value)
        with fn.if_else(step.expect.eq(Expect.SAME)) as otherwise:
            return_if(value.ne(step.value), 0)
            otherwise()
            return_if(~accept(fn, call, step, value), 0)
    with fn.range(0, pattern.watched) as index:
        return_if(~is_unchanged(fn, watched[index]), 0)
    fn.ret(1)


@routine(I1, Call, PatternHeader, PTR, inline=True)
def configure(fn: Function, call: Ref, pattern: Ref, subscript: Value) -> None:
    """Reads `blocks`, `blocks, stream` or `blocks, None, stream`."""
    none, blocks = singleton(fn, "None"), fn.variable(subscript)
    call.queue = 0
    with fn.if_(is_a(subscript, "PyTuple_Type")):
        length = length_of(subscript)
        return_if(~(length - 2).below(2), 0)
        return_if(length.eq(3) & item(subscript, 1).ne(none), 0)
        blocks.set(item(subscript, 0))
        stream = item(subscript, length - 1)
        with fn.if_(stream.ne(none)):
            return_if(class_of(stream).ne(pattern.stream_class), 0)
            address = hold(fn, call, fn.call(PTR, "PyObject_GetAttr", stream, interned(fn, "_address")))
            return_if(address.eq(0), 0)
            call.queue = fn.call(PTR, "PyLong_AsVoidPtr", address)
    return_if(is_a(blocks.get(), "PyBool_Type"), 0)
    call.blocks = fn.call(I64, "PyLong_AsLongLong", blocks.get())
    call.digest = fn.digest(call.digest, call.blocks)
    fn.ret((call.blocks - 1).below(MAX_BLOCKS))


@routine(VOID, PTR, I64)
def promote(fn: Function, patterns: Value, index: Value) -> None:
    """Swaps a pattern with the first, so that a run of like calls finds it at once."""
    return_if(index >= length_of(patterns))
    first, chosen = (keep(fn.call(PTR, "PyList_GetItem", patterns, at)) for at in (0, index))
    fn.call(I32, "PyList_SetItem", patterns, 0, chosen)
    fn.call(I32, "PyList_SetItem", patterns, index, first)


@routine(I1, Call, PatternHeader, PTR, inline=True)
def begin_call(fn: Function, call: Ref, pattern: Ref, stack: Value) -> None:
    """Empties the call, and gives it room for all that the pattern can add. False if there is no memory."""
    steps, memory = pattern.size + 1, fn.variable(stack)  # one more, to hold the code, the pattern and the stream
    with fn.if_(steps > _STEPS_ON_STACK, likely=False):
        memory.set(fn.call(PTR, "malloc", steps * _STEP_BYTES))
        return_if(memory.get().eq(0), 0)
    for field, words in _WORDS_PER_STEP.items():
        setattr(call, field, memory.get())
        memory.set(memory.get() + steps * (8 * words))
    call.code, call.digest, call.nbytes = pattern.code, 1, 0
    call.word_count, call.object_count, call.anchor_count, call.written_count = 0, 0, 0, 0
    fn.ret(1)


@routine(VOID, Call, PTR, inline=True)
def end_call(fn: Function, call: Ref, stack: Value) -> None:
    drop_all(fn, call.objects, call.object_count)
    with fn.if_(call.words.ne(stack), likely=False):
        fn.call(VOID, "free", call.words)


@routine(PTR, PTR, PTR, I64, PTR, hot=True)
def dispatch(fn: Function, self: Value, arguments: Value, count: Value, keywords: Value) -> None:
    """A Python function. `self` is a list of patterns and the kernel; the first argument is the kernel's subscript."""
    patterns, call, index = item(self, 0), local(fn, Call), fn.variable(0)
    stack = fn.alloca(f"[{_STEPS_ON_STACK * _STEP_BYTES} x i8]", 16)
    with fn.if_(word(the_settings(fn).simulations, 0).eq(0)), fn.loop() as (again, end):
        fn.jump_if(index.get() >= length_of(patterns), end)
        entry = fn.call(PTR, "PyList_GetItem", patterns, index.get())
        index.set(index.get() + 1)
        pattern = Ref(PatternHeader, fn.call(PTR, "PyBytes_AsString", item(entry, 0)))
        fn.jump_if(pattern.positional.ne(count - 1), again)
        fn.jump_if(~begin_call(fn, call, pattern, stack), end)
        hold(fn, call, keep(pattern.owner))
        hold(fn, call, keep(entry))  # another thread may drop it from the list
        with (
            fn.if_(equal(fn, keywords, pattern.keywords)),
            fn.if_(configure(fn, call, pattern, word(arguments, 0, PTR))),
            fn.if_(follow(fn, call, pattern, arguments + 8)),
            fn.if_(announce_writes(fn, call)),
        ):
            with fn.if_(index.get() > 1):
                promote(fn, patterns, index.get() - 1)
            result = launch(fn, call)
            end_call(fn, call, stack)
            fn.ret(result)
        with fn.if_(fn.call(PTR, "PyErr_Occurred").ne(0)):
            fn.module.define("PyExc_Exception", "external global ptr")
            ordinary = fn.call(I32, "PyErr_ExceptionMatches", word(fn.symbol("PyExc_Exception"), 0, PTR))
            with fn.if_(ordinary.eq(0)):
                end_call(fn, call, stack)
                fn.ret(0)
            fn.call(VOID, "PyErr_Clear")
        end_call(fn, call, stack)
    fn.ret(pass_on(fn, item(self, 1), interned(fn, "_launch_slowly"), arguments, count, keywords))


@routine(PTR, PTR, PTR, hot=True)
def subscribe(fn: Function, self: Value, subscript: Value) -> None:
    """A Python function: `kernel[subscript]`, where `self` is the kernel's `dispatch`."""
    fn.ret(fn.call(PTR, "PyMethod_New", self, subscript))
