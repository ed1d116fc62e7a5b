"""Loading, Ctrl-C and forks must never crash the process, hang it or leak."""

import gc
import os
import signal
import weakref

import pytest
from launching import run_script

from pyasc.jit.llvm import builder, compiler, loader, target
from pyasc.jit.llvm.guards import uninterrupted


@pytest.fixture(scope="module")
def code():
    module = builder.Module()
    module.define("table", "global [4 x i64] zeroinitializer")
    module.define("constants", "constant [2 x i64] [i64 1, i64 2]")
    entry = module.function("entry", builder.I64, [], True, "")
    entry.ret(entry.load(builder.I64, entry.symbol("table")))
    return compiler.object_code(module, target.host())


def test_the_sections_of_a_library_lie_together(code):
    """Code reaches its data by 32-bit offsets, and a large array can come between separate mappings."""
    names, libraries = ["entry", "table", "constants"], []
    for _ in range(40):
        libraries.append(loader.Library(code, names))
        addresses = sorted(map(libraries[-1].address, names))
        assert addresses[-1] - addresses[0] <= 3 * 65536
        del libraries[::3]  # leaves holes for single sections


def test_a_linker_goes_with_its_libraries(code):
    library = loader.Library(code, ["entry"])
    linker = weakref.ref(loader._linker((next(loader._serial) - 1) // loader._LIBRARIES_PER_LINKER))
    for _ in range(2 * loader._LIBRARIES_PER_LINKER):
        loader.Library(code, ["entry"])
    assert not linker().closed
    del library
    gc.collect()
    assert linker() is None


def test_a_signal_handler_is_put_off_and_not_lost():
    steps, before = [], signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), uninterrupted():
            with uninterrupted():
                signal.raise_signal(signal.SIGUSR1)
            steps.append("finished")
        assert steps == ["finished"] and signal.getsignal(signal.SIGUSR1) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_a_launch_works_after_ctrl_c_in_the_imports_of_the_first(tmp_path):
    output = run_script(
        tmp_path,
        """
        import signal, sys

        class Interrupt:
            seen = set()

            def find_spec(self, name, *_):
                if name not in self.seen:
                    self.seen.add(name)
                    signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.meta_path.insert(0, Interrupt())
        result, interrupts = ints(1), 0
        while not result[0]:
            try:
                shift[1](ints(1), result, 3)
            except KeyboardInterrupt:
                interrupts += 1
        print(result[0], interrupts > 1)
        """,
        PYASC_CACHE_DIR=str(tmp_path / "cache"),
    )
    assert output.split() == ["3", "True"]


def test_a_child_can_compile_whatever_another_thread_was_doing(tmp_path):
    run_script(
        tmp_path,
        """
        import os, signal, threading, time
        import llvmlite.binding
        from numba.core.compiler_lock import global_compiler_lock
        from pyasc import _switches
        from pyasc.jit import passes

        def pause(*_):
            busy.set()
            time.sleep(0.1)

        def holding(lock):
            with lock:
                pause()

        def explaining():
            optimize, passes.optimize = passes.optimize, lambda program: pause() or optimize(program)
            fresh(churn).explain(ints(1), 1)

        shift[1](ints(1), ints(1))
        locks = global_compiler_lock, llvmlite.binding.ffi.lib._lock, _switches._lock
        for work, *args in [*((holding, lock) for lock in locks), (explaining,)]:
            busy = threading.Event()
            threading.Thread(target=work, args=args).start()
            busy.wait()
            if not (child := os.fork()):
                signal.alarm(30)
                assert "pyasc_block" in fresh(shift).inspect("llvm", ints(1), ints(1))
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0, (work, args)
        """,
    )


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="needs Linux")
def test_compiling_keeps_no_pipeline_of_passes(tmp_path):
    """Each one has about 85 KiB."""
    output = run_script(
        tmp_path,
        """
        import gc, mmap
        from pyasc.jit.llvm import builder, compiler, target

        def compile_some():
            for _ in range(30):
                module = builder.Module()
                module.has_scalar_loops = True
                compiler.object_code(module, target.host())
            gc.collect()
            return int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE / 1024

        before = compile_some()
        print((compile_some() - before) / 30)
        """,
    )
    assert float(output) < 30
