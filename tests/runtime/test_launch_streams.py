"""Streams and events."""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from launching import churn, finish, ints, shift, start_script

import pyasc


def blocked_stream():
    """A stream that stands still until the gate is set."""
    stream, gate = pyasc.Stream(), threading.Event()
    stream._call(lambda: gate.wait(60))
    return stream, gate


def fault(stream):
    shift[40, stream](ints(40), ints(1))


def test_a_launch_returns_at_once_and_keeps_its_arguments_until_it_has_run():
    (stream, gate), y, sources = blocked_stream(), ints(4), []
    for value in (5, 6):
        x = ints(4, value)
        sources.append(weakref.ref(x))
        shift[4, stream](x, y)
        del x
    event = stream.record_event()
    assert not stream.query() and not event.query() and not y.any() and all(ref() is not None for ref in sources)
    gate.set()
    stream.synchronize()
    assert stream.query() and event.query() and (y == 7).all() and all(ref() is None for ref in sources)


def test_order_holds_through_a_long_backlog_and_with_callbacks():
    y, seen = ints(3), []
    with pyasc.Stream() as stream:
        for i in range(30000):
            shift[3, None, stream](y, y)
            if i % 10000 == 0:
                stream._call(lambda: seen.append(y[0]))
    assert seen == [1, 10001, 20001] and (y == 30000).all()


def test_a_backlog_does_not_block_a_host_that_the_stream_waits_for():
    (stream, gate), y = blocked_stream(), ints(1)
    for _ in range(5000):
        shift[1, stream](y, y)
    gate.set()
    stream.synchronize()
    assert y[0] == 5000


def test_threads_share_a_stream():
    stream, y = pyasc.Stream(), ints(2)

    def work(_):
        for i in range(500):
            shift[2, stream](y, y)
            if i % 50 == 0:
                stream.synchronize()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    stream.synchronize()
    assert (y == 4000).all()


def test_events_chain_many_streams():
    (first, gate), y = blocked_stream(), ints(1)
    streams, event = [pyasc.Stream() for _ in range(12)], first.record_event()
    for stream in streams * 10:
        stream.wait_event(event)
        shift[1, stream](y, y)
        stream.record_event(event)
    assert y[0] == 0
    gate.set()
    event.synchronize()
    assert y[0] == 120


def test_elapsed_time():
    stream = pyasc.Stream()
    start = stream.record_event()
    stream._call(lambda: time.sleep(0.01))
    assert start.elapsed_time(stream.record_event()) >= 10
    with pytest.raises(pyasc.Error, match="never recorded"):
        start.elapsed_time(pyasc.Event())


def test_a_fault_reaches_events_and_the_streams_that_wait_for_them():
    stream, other, y = pyasc.Stream(), pyasc.Stream(), ints(1)
    before = stream.record_event()
    fault(stream)
    shift[1, stream](y, y)
    behind = stream.record_event()
    other.wait_event(behind)
    shift[1, other](y, y)
    before.synchronize()
    for waiter in (behind, other, stream, behind):
        with pytest.raises(pyasc.KernelError, match="block 5"):
            waiter.synchronize()
    assert y[0] == 0
    for queue in (stream, other):
        shift[1, queue](y, y)
        queue.synchronize()
    assert y[0] == 2


def test_a_dropped_stream_finishes_and_its_fault_is_not_lost():
    y = ints(1)
    shift[1, pyasc.Stream()](y, y)
    fault(pyasc.Stream())
    time.sleep(0.4)
    gc.collect()
    with pytest.raises(pyasc.KernelError):
        pyasc.synchronize()
    pyasc.synchronize()
    assert y[0] == 1


def test_an_idle_stream_lets_go_of_its_thread_and_takes_another():
    stream, y = pyasc.Stream(), ints(1)
    for _ in range(2):
        x = ints(1, y[0])
        shift[1, stream](x, y)
        source = weakref.ref(x)
        del x
        while source() is not None:
            time.sleep(0.02)
    assert y[0] == 2


def test_a_failing_callback_fails_the_stream():
    stream = pyasc.Stream()
    stream._call(stream.synchronize)
    with pytest.raises(pyasc.Error, match="same stream"):
        stream.synchronize()


def test_warnings_come_from_synchronize():
    stream = pyasc.Stream()
    pyasc.kernel(strict=False)(shift.__wrapped__)[40, stream](ints(40), ints(1))
    with pytest.warns(pyasc.KernelWarning, match="gm-out-of-bounds"):
        stream.synchronize()


def test_ctrl_c_in_a_with_block_cancels_the_work():
    with pytest.raises(KeyboardInterrupt), pyasc.Stream() as stream:
        churn[4, stream](ints(4), -1)
        raise KeyboardInterrupt
    assert stream.query()


def test_the_simulator_keeps_a_streams_order_and_its_errors():
    stream, y = pyasc.Stream(), ints(1)
    shift[1, stream](y, y)
    with pyasc.simulate() as sim:
        shift[1, stream](y, y)
        fault(stream)
        shift[1, stream](y, y)
        with pytest.raises(pyasc.KernelError):
            stream.synchronize()
    assert y[0] == 2 and sim.launches == 2


def test_exit_with_work_queued(tmp_path):
    finishing = start_script(
        tmp_path,
        """
        @pyasc.kernel
        def farewell():
            print("done")

        stream = pyasc.Stream()
        farewell[1]()
        churn[4, stream](ints(4), 5_000_000)
        farewell[1, stream]()
        shift[40, stream](ints(40), ints(1))
    """,
    )
    dying = start_script(tmp_path, "churn[4, pyasc.Stream()](ints(4), -1)\n1 / 0", name="dying.py")
    output, errors = finish(finishing)
    assert output == "done\ndone\n" and "never synchronized" in errors and "gm-out-of-bounds" in errors
    assert "ZeroDivisionError" in finish(dying, status=1)[1]
