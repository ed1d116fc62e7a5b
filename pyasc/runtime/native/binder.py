"""The warm path: checks a call against the plans of earlier ones, and launches without running any Python.

It never explains a mismatch. Whatever no plan accepts goes to the Python binder, which has the error messages.
"""

from __future__ import annotations

import ctypes

from ...jit.llvm.builder import F64, I1, I32, I64, PTR, VOID, Function, Value
from ...platforms import MAX_BLOCKS
from .emit import (
    Ref,
    class_of,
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
from .structs import MAX_STEPS, DLTensor, Expect, Fetch, NumpyArray, Plan, Step, TorchLayout, Watched
from .tensors import describe_torch

_PY_EQ = 2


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
    with fn.range(0, earlier) as index:
        return_if(word(call.words, index).eq(address))  # passed twice, it takes no more of the cache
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


@routine(I1, Call, Step, PTR, hot=True)
def bind_torch(fn: Function, call: Ref, step: Ref, value: Value) -> None:
    tensor = local(fn, DLTensor)
    nbytes = describe_torch(fn, Ref(TorchLayout, step.value), value, tensor)
    return_if(nbytes < 0, 0)
    return_if((tensor.form >> 32).ne(step.number), 0)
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


@routine(I1, Call, Plan, PTR, hot=True)
def follow(fn: Function, call: Ref, plan: Ref, arguments: Value) -> None:
    watched = Ref(Watched, plan + ctypes.sizeof(Plan))
    found, steps = fn.alloca(f"[{MAX_STEPS} x ptr]"), Ref(Step, watched[plan.watched])
    with fn.range(0, plan.steps) as index:
        step = steps[index]
        value = _fetch(call, step, arguments, found)
        set_word(found, index, value)
        with fn.if_else(step.expect.eq(Expect.SAME)) as otherwise:
            return_if(value.ne(step.value), 0)
            otherwise()
            return_if(~accept(fn, call, step, value), 0)
    with fn.range(0, plan.watched) as index:
        return_if(~is_unchanged(fn, watched[index]), 0)
    fn.ret(1)


@routine(I1, Call, Plan, PTR, inline=True)
def configure(fn: Function, call: Ref, plan: Ref, subscript: Value) -> None:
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
            return_if(class_of(stream).ne(plan.stream_class), 0)
            address = hold(fn, call, fn.call(PTR, "PyObject_GetAttr", stream, interned(fn, "_address")))
            return_if(address.eq(0), 0)
            call.queue = fn.call(PTR, "PyLong_AsVoidPtr", address)
    return_if(is_a(blocks.get(), "PyBool_Type"), 0)
    call.blocks = fn.call(I64, "PyLong_AsLongLong", blocks.get())
    call.digest = fn.digest(call.digest, call.blocks)
    fn.ret((call.blocks - 1).below(MAX_BLOCKS))


@routine(VOID, PTR, I64)
def promote(fn: Function, plans: Value, index: Value) -> None:
    """Swaps a plan with the first, so that a run of like calls finds it at once."""
    return_if(index >= length_of(plans))
    first, chosen = (keep(fn.call(PTR, "PyList_GetItem", plans, at)) for at in (0, index))
    fn.call(I32, "PyList_SetItem", plans, 0, chosen)
    fn.call(I32, "PyList_SetItem", plans, index, first)


@routine(PTR, PTR, PTR, I64, PTR, hot=True)
def dispatch(fn: Function, self: Value, arguments: Value, count: Value, keywords: Value) -> None:
    """A Python function. `self` is a list of plans and the kernel; the first argument is the kernel's subscript."""
    plans, call, index = item(self, 0), local(fn, Call), fn.variable(0)
    call.words, call.objects = (fn.alloca(f"[{2 * MAX_STEPS + 3} x i64]") for _ in range(2))
    with fn.if_(word(the_settings(fn).simulations, 0).eq(0)), fn.loop() as (again, end):
        fn.jump_if(index.get() >= length_of(plans), end)
        entry = fn.call(PTR, "PyList_GetItem", plans, index.get())
        index.set(index.get() + 1)
        plan = Ref(Plan, fn.call(PTR, "PyBytes_AsString", item(entry, 0)))
        fn.jump_if(plan.positional.ne(count - 1), again)
        call.code, call.word_count, call.nbytes, call.object_count, call.digest = plan.code, 0, 0, 0, 1
        hold(fn, call, keep(plan.owner))
        hold(fn, call, keep(entry))  # another thread may drop it from the list
        with (
            fn.if_(equal(fn, keywords, plan.keywords)),
            fn.if_(follow(fn, call, plan, arguments + 8)),
            fn.if_(configure(fn, call, plan, word(arguments, 0, PTR))),
        ):
            with fn.if_(index.get() > 1):
                promote(fn, plans, index.get() - 1)
            result = launch(fn, call)
            drop_all(fn, call.objects, call.object_count)
            fn.ret(result)
        with fn.if_(fn.call(PTR, "PyErr_Occurred").ne(0)):
            fn.module.define("PyExc_Exception", "external global ptr")
            ordinary = fn.call(I32, "PyErr_ExceptionMatches", word(fn.symbol("PyExc_Exception"), 0, PTR))
            with fn.if_(ordinary.eq(0)):
                drop_all(fn, call.objects, call.object_count)
                fn.ret(0)
            fn.call(VOID, "PyErr_Clear")
        drop_all(fn, call.objects, call.object_count)
    fn.ret(pass_on(fn, item(self, 1), interned(fn, "_launch_slowly"), arguments, count, keywords))


@routine(PTR, PTR, PTR, hot=True)
def subscribe(fn: Function, self: Value, subscript: Value) -> None:
    """A Python function: `kernel[subscript]`, where `self` is the kernel's `dispatch`."""
    fn.ret(fn.call(PTR, "PyMethod_New", self, subscript))
