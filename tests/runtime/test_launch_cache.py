"""The disk cache, and kernels that travel to other processes."""

import importlib.metadata
import os
import pickle

import pytest
from launching import finish, fresh, ints, run_script, shift, start_script

import pyasc
from pyasc.jit import cache
from pyasc.jit.llvm import builder, compiler, loader, target


@pytest.fixture(autouse=True, scope="module")
def _launcher_is_loaded():
    shift[1](ints(1), ints(1))


def compiles_and_hits():
    kernel, y = fresh(shift), ints(1)
    kernel[1](y, y)
    assert y[0] == 1
    return kernel.stats[:2]


def test_entries_are_private_and_can_be_cleared(empty_cache):
    assert [compiles_and_hits(), compiles_and_hits()] == [(1, 0), (0, 1)]
    (entry,) = empty_cache.iterdir()
    assert not (entry.stat().st_mode | empty_cache.stat().st_mode) & 0o077
    (empty_cache / "notes.o").write_text("not ours")
    assert cache.usage() == (str(empty_cache), 1, entry.stat().st_size)
    assert cache.clear() == 1 and os.listdir(empty_cache) == ["notes.o"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(cache._checksum("0" * 64, path.read_bytes()[32:]) + path.read_bytes()[32:]),
        lambda path: path.write_bytes(cache._checksum(path.stem, b"no object") + b"no object"),
        lambda path: path.chmod(0o666),
    ],
    ids=["empty", "truncated", "another key's", "no object code", "writable by others"],
)
def test_a_damaged_entry_costs_one_compile(empty_cache, damage):
    compiles_and_hits()
    damage(*empty_cache.iterdir())
    assert [compiles_and_hits(), compiles_and_hits()] == [(1, 0), (0, 1)]


def test_an_unusable_folder_only_costs_compiles(empty_cache):
    empty_cache.write_text("a file")
    assert [compiles_and_hits(), compiles_and_hits()] == [(1, 0), (1, 0)]


def test_a_full_disk_leaves_nothing_behind(empty_cache, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert compiles_and_hits() == (1, 0) and not os.listdir(empty_cache)


def test_the_least_recently_used_entries_go(empty_cache, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 3500)
    keys = [f"{i:064x}" for i in range(4)]
    for age, key in enumerate(keys[:3]):
        cache.store(key, bytes(1000))
        os.utime(empty_cache / f"{key}.o", (age, age))
    assert cache.export_entry(keys[0]) == bytes(1000)
    cache.store(keys[3], bytes(1000))
    assert [cache.export_entry(key) is not None for key in keys] == [True, False, True, True]


def test_another_cpu_has_other_keys(monkeypatch):
    here, host = cache.key("code"), target.host()
    monkeypatch.setattr(target, "host", lambda: host._replace(features="+other"))
    assert cache.key("code") != here


def test_another_numba_has_other_keys(monkeypatch):
    here = cache.key("code")
    assert importlib.metadata.version("numba") in cache._numba_version()
    monkeypatch.setattr(cache, "_numba_version", lambda: "0.1")
    assert cache.key("code") != here


def test_code_with_an_unresolved_symbol_is_refused():
    module = builder.Module()
    module.function("entry", builder.VOID, [], exported=True).call(builder.VOID, "pyasc_nowhere")
    with pytest.raises(loader.UnresolvedSymbol):
        loader.Library(compiler.object_code(module, target.host()), ["entry"])


def test_racing_processes_then_a_warm_one_and_an_edited_helper(tmp_path, empty_cache):
    code = """
        import sys
        from helper import amount

        @pyasc.kernel
        def store(y):
            gm(y).SetValue(0, amount())

        y = ints(1)
        store[1](y)
        print(y[0], store.stats.compiles, "numba" in sys.modules, "pyasc.sim.session" in sys.modules)
    """
    (tmp_path / "helper.py").write_text("def amount():\n    return 1\n")
    for process in [start_script(tmp_path, code, name=f"racer{i}.py") for i in range(2)]:
        assert finish(process)[0].startswith("1 ")
    assert run_script(tmp_path, code) == "1 0 False False\n"
    (tmp_path / "helper.py").write_text("def amount():\n    return 22\n")
    assert run_script(tmp_path, code) == "22 1 True False\n"


def test_a_pickled_kernel_keeps_its_options():
    copy, y = pickle.loads(pickle.dumps(pyasc.kernel(strict=False)(shift.__wrapped__))), ints(1)
    with pytest.warns(pyasc.KernelWarning):
        copy[40](ints(40, 4), y)
    assert y[0] == 5


def test_a_kernel_from_main_runs_in_a_spawned_process_and_after_its_file_is_gone(tmp_path):
    sent = tmp_path / "kernel.pickle"
    assert (
        run_script(
            tmp_path,
            f"""
        import enum, multiprocessing, pickle

        class Mode(enum.Enum):
            TWICE = 1

        class Writer:
            def write(self, y, value):
                assert value < 100, "too large"
                gm(y).SetValue(0, value)

        @pyasc.kernel
        def inner(y, value):
            Writer().write(y, value)

        @pyasc.kernel
        def outer(y, value, mode=Mode.TWICE):
            inner(y, 2 * value if mode is Mode.TWICE else value)

        def run(kernel, mode):
            y = ints(1)
            kernel[1](y, 21, mode)
            return y[0]

        if __name__ == "__main__":
            open({str(sent)!r}, "wb").write(pickle.dumps(outer))
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(run, (outer, Mode.TWICE)))
    """,
        )
        == "42\n"
    )
    (tmp_path / "script.py").unlink()
    kernel, y = pickle.loads(sent.read_bytes()), ints(1)
    kernel[1](y, 4)
    assert y[0] == 8
    with pytest.raises(pyasc.KernelError, match='assert value < 100, "too large"'):
        kernel[1](y, 50)
