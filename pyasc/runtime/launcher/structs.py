"""The memory that Python and the launcher share. Every field is 64 bits wide."""

from __future__ import annotations

from ctypes import POINTER, Structure, c_double, c_int64, c_void_p, py_object
from enum import IntEnum, auto

from ...jit.abi import FAULT_VALUES

MAX_THREADS = 1024
MAX_BACKLOG = 4096  # queued tasks, beyond which the host is held back
PAGE_BYTES = 4096
FIRST_ITEM = tuple.__basicsize__ // 8
NO_LIMIT = 2**62
CANCELLED = -1  # a limit that every block is above


class Buffer(Structure):
    """Bytes from `malloc`."""

    _fields_ = [("data", c_void_p), ("size", c_int64), ("capacity", c_int64)]


class Scratch(Structure):
    """The private memory of one running thread. Idle ones form a list."""

    _fields_ = [("data", c_void_p), ("size", c_int64), ("next", c_void_p)]


class Code(Structure):
    """A compiled variant."""

    _fields_ = [
        ("entry", c_void_p),
        ("memory_bytes", c_int64),  # a multiple of the page size
        ("instances_per_block", c_int64),
        ("waits", c_int64),
        ("is_predictable", c_int64),  # whether jobs with the same digest do the same work
        ("launches", c_void_p),  # the kernel's counter
        ("cost", c_double),  # nanoseconds per byte of the arguments, as recently measured
        ("brief_digest", c_int64),  # of the last job that took a few microseconds at most, or 0
        ("skipped_first", c_int64),  # how many instances are left out at each end, as the simulator runs them
        ("skipped_last", c_int64),
    ]


class Outcome(IntEnum):
    DONE = 0
    FAULTED = auto()
    OUT_OF_MEMORY = auto()
    SHRUNK = auto()  # a storage no longer holds its tensor


class Job(Structure):
    """One launch."""

    _fields_ = [
        ("code", POINTER(Code)),
        ("words", c_void_p),
        ("blocks", c_int64),
        ("instances", c_int64),
        ("nbytes", c_int64),  # of all its arrays
        ("digest", c_int64),  # of its block count, sizes and scalars, or 0
        ("is_brief", c_int64),  # whether it is known to be too short for helpers, clocks or giving up the GIL
        ("limit", c_int64),  # instances above it stop, or never start
        ("thread_state", c_void_p),  # of the main thread, if that is the caller: it runs the signal handlers
        ("lock", c_int64),  # guards the fault and the log
        ("outcome", c_int64),
        ("fault_block", c_int64),
        ("fault_code", c_int64),
        ("fault_values", c_int64 * FAULT_VALUES),
        ("warnings", Buffer),
        ("outputs", POINTER(Buffer)),  # one per instance, from the first record on
        ("output_bytes", c_int64),
        ("dropped_outputs", c_int64),  # how many of the last instances had their output dropped
        ("cores", c_void_p),  # one per instance, if blocks wait for each other
        ("progressed", c_int64),  # whether some block got further in this round
    ]


# The size of an instance's output buffer once it has overflowed is still right, but its capacity is this.
OVERFLOWED = -1


class Seat(Structure):
    """A thread's place in the pool, on cache lines of its own. Seat 0 is the caller's."""

    _fields_ = [
        ("next", c_int64),  # the unclaimed instances of its share
        ("stop", c_int64),
        ("parked", c_int64),
        ("bell", c_void_p),  # a lock that the parked worker waits on
        ("scratch", Scratch),
        ("guest_scratch", Scratch),  # of an OpenMP thread, since the worker may turn up for the same job
        ("_padding", c_int64 * 6),
    ]


class Alarm(IntEnum):
    """The word that the main thread's loops poll in place of the job's limit."""

    QUIET = NO_LIMIT
    RINGING = -1
    STOPPED = -2  # no thread is there to ring it


class Settings(Structure):
    """What Python tells the launcher."""

    _fields_ = [
        ("threads", c_int64),
        ("cache_bytes", c_int64),
        ("main_thread", c_int64),
        ("clock", c_int64),
        ("simulations", c_void_p),
        ("first_item", c_int64),  # the word of a tuple at which its items start
        ("omp_parallel", c_void_p),  # null unless OpenMP's threads are borrowed
        ("omp_thread_number", c_void_p),
        ("omp_max_threads", c_void_p),
        ("thread_clock", c_void_p),  # pthread_getcpuclockid
    ]


class Pool(Structure):
    """The worker threads. They help one job at a time."""

    _fields_ = [
        ("alarm", c_int64),
        ("idle_scratch", c_void_p),  # guarded by the GIL
        ("last_busy", c_int64),  # when a job that was worth sharing last ended
        ("owned", c_int64),
        ("workers", c_int64),
        ("all_left", c_void_p),  # a lock that the caller waits on
        ("borrows", c_int64),  # whether to seat OpenMP's threads, as decided until the next field's time
        ("decided_until", c_int64),
        ("stalled_until", c_int64),  # the end of OpenMP's last stall, or of the pause that it earned
        ("_padding", c_int64 * 7),
        ("generation", c_int64),  # counts the jobs; spinning workers watch it
        ("gate", c_int64),  # how many workers are in the job, and the flags of `pool.py`
        ("job", POINTER(Job)),
        ("team", c_int64),  # the seats that have a share
        ("chunk", c_int64),  # instances claimed at a time
        ("linger", c_int64),  # whether workers should expect another job at once
        ("code", c_void_p),  # the job's, only for workers to prefetch
        ("words", c_void_p),
        ("openmp_clock", c_int64),  # the CPU-time clock of one of its threads, or 0
        ("_more_padding", c_int64 * 7),
        ("seats", Seat * MAX_THREADS),
    ]


class Marker(Structure):
    """A point in a stream."""

    _fields_ = [
        ("ticket", c_int64),  # its task is complete when this many are
        ("reached", c_int64),  # set just before that
        ("failed", c_int64),
        ("time", c_int64),
        ("turnstile", c_void_p),  # a lock that is held until it is reached
    ]


class Action(IntEnum):
    LAUNCH = 0
    CALL = auto()  # calls its owner
    MARK = auto()  # reaches its marker
    WAIT = auto()  # waits for its marker


class Anchor(Structure):
    """Ties a queued tensor to its storage, whose memory torch may move or shrink before the launch runs."""

    _fields_ = [
        ("word", c_int64),  # the number of the tensor's first word
        ("offset", c_int64),  # of the tensor in the storage
        ("start", c_void_p),  # where the storage keeps its address and its size
        ("nbytes", c_void_p),
    ]


class Task(Structure):
    """An entry of a stream. The objects that it holds follow it in memory, then the job's words, then the anchors."""

    _fields_ = [
        ("next", c_void_p),
        ("action", c_int64),
        ("marker", POINTER(Marker)),
        ("held", c_int64),  # how many objects; the first is its owner
        ("anchors", POINTER(Anchor)),
        ("anchor_count", c_int64),
        ("job", Job),
    ]


class Queue(Structure):
    """A stream. Threads that hold the GIL add and free tasks, and the stream's own thread runs them."""

    _fields_ = [
        ("stream", c_void_p),  # the Python object
        ("oldest", POINTER(Task)),  # the first task that has not been freed
        ("newest", POINTER(Task)),
        ("queued", c_int64),
        ("freed", c_int64),
        ("thread", c_int64),  # 0 while it has none
        ("_padding", c_int64 * 10),
        ("current", POINTER(Task)),  # the task that runs next
        ("completed", c_int64),
        ("failed", c_int64),  # launches are dropped while this is set
        ("retiring", c_int64),  # the thread should end as soon as it is idle
        ("seat", Seat),
    ]


class Fetch(IntEnum):
    """Where a step of a pattern finds its object."""

    ARGUMENT = 0  # number `key` of the call
    OBJECT = auto()  # `holder` itself
    ITEM = auto()  # number `key` of the tuple that step `parent` found
    ELEMENT = auto()  # likewise of a list
    FIELD = auto()  # the attribute `key` of what step `parent` found
    RESULT = auto()  # of calling `holder`; if `key` is 1, on what step `parent` found


class Expect(IntEnum):
    """What the object must be. All but SAME first compare its type."""

    SAME = 0  # as `value`
    EQUAL = auto()  # to `value`
    INSTANCE = auto()
    SIZED = auto()  # of length `number`
    INTEGER = auto()  # which is an array's size if `number` is 1
    INTEGERS = auto()  # a tuple of `number` ints
    FLOAT = auto()
    NUMPY = auto()  # an array of dtype `value`, with the flags in `number`, whose upper half is the item size
    TORCH = auto()  # a tensor with the TorchLayout `value` and the DLPack dtype `number`, plus IS_WRITTEN
    WRITTEN = auto()  # an instance, on which `value` is called if the launch goes ahead


IS_WRITTEN = 1 << 32


class Step(Structure):
    _fields_ = [
        ("fetch", c_int64),
        ("parent", c_int64),
        ("holder", c_void_p),
        ("key", c_void_p),
        ("expect", c_int64),
        ("cls", c_void_p),
        ("value", c_void_p),
        ("number", c_int64),
    ]


class Watched(Structure):
    """A place that must still hold `value`: the entry `key` of the dict `holder`, or without a key a word of it."""

    _fields_ = [
        ("holder", c_void_p),
        ("key", c_void_p),
        ("place", c_int64),  # the word's number, or where the entry probably is in the dict's order
        ("value", c_void_p),  # null for an entry that is missing
    ]


class PatternHeader(Structure):
    """How to check and bind one shape of call to one variant. What it watches and its steps follow it in memory."""

    _fields_ = [
        ("positional", c_int64),
        ("keywords", c_void_p),  # a tuple of names, or null
        ("watched", c_int64),
        ("steps", c_int64),
        ("size", c_int64),  # the number of its steps, and of the items of its INTEGERS
        ("code", POINTER(Code)),
        ("owner", c_void_p),
        ("stream_class", c_void_p),  # null if the kernel's launches are never queued
    ]


class NumpyDType(Structure):
    """The start of NumPy's PyArray_Descr. `identity` packs the kind, the byte order and the type's number."""

    _fields_ = [("references", c_int64), ("cls", c_void_p), ("scalar_class", c_void_p), ("identity", c_int64)]


C_CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x100, 0x400


class NumpyArray(Structure):
    """The start of NumPy's PyArrayObject. `dimensions` and `flags` are 32 bits wide."""

    _fields_ = [
        ("references", c_int64),
        ("cls", c_void_p),
        ("data", c_void_p),
        ("dimensions", c_int64),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("base", c_void_p),
        ("dtype", POINTER(NumpyDType)),
        ("flags", c_int64),
    ]


class DLTensor(Structure):
    """DLPack's. `device` is a 32-bit type and a 32-bit number; `form` is the 32-bit rank and then the dtype."""

    _fields_ = [
        ("data", c_void_p),
        ("device", c_int64),
        ("form", c_int64),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("byte_offset", c_int64),
    ]


DLPACK_CPU = 1


class TorchLayout(Structure):
    """DLPack's function that describes a tensor, and the numbers of the words that hold what it leaves out."""

    _fields_ = [
        ("describe", c_void_p),
        ("core", c_int64),  # in the Python object: the TensorImpl
        ("flags", c_int64),  # in that: its dispatch keys, the StorageImpl, the AutogradMeta and the VersionCounter
        ("storage", c_int64),
        ("autograd", c_int64),
        ("counter", c_int64),
        ("version", c_int64),  # in the VersionCounter, of which it is the first 32 bits
        ("start", c_int64),  # in the StorageImpl
        ("nbytes", c_int64),
        ("negated", c_int64),  # the dispatch key of lazy negation
        ("is_grad_enabled", py_object),
        ("forward_ad", py_object),  # the globals of that module
        ("no_level", py_object),  # its `_current_level` while no tensor has a tangent
    ]
