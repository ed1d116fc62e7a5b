"""Whatever a kernel reads from the host, a change takes effect at the next launch."""

import dataclasses
import importlib
import linecache
import pickle
import sys
import tracemalloc

import numpy as np
import pytest

import pyasc


def reading(function):
    @pyasc.kernel
    def read(y):
        y[0] = function()

    return read


def result(kernel, *args):
    y = np.zeros(1)
    kernel[1](y, *args)
    return y[0]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Imports a text as a module."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(text):
        (tmp_path / "hosted.py").write_text(text)
        importlib.invalidate_caches()
        return importlib.import_module("hosted")

    yield load
    sys.modules.pop("hosted", None)


PRELUDE = """
import array, collections, dataclasses, functools, math, os, types, typing
import numpy as np, pyasc, torch
G, L = 1, [1]
class Plain:
    x = 1
    def get(self): return 1
    @classmethod
    def make(cls): return 1
    @property
    def doubled(self): return self.x
    @functools.cached_property
    def cached(self): return self.x
class Child(Plain):
    def inherited(self): return super().get()
class Lookup:
    def __getattr__(self, name): return L[0] + 0.0
    def __float__(self): return float(G)
class Descriptor:
    def __get__(self, instance, owner): return G + 0.0
class Described:
    x = Descriptor()
@dataclasses.dataclass
class Made:
    x: int = dataclasses.field(default_factory=lambda: G)
def first(values=L, *, more=0): return values[0] + more
def one(): return 1
def key(item): return item != G
def on_one_path(holder):
    if pyasc.GetBlockIdx() == 7:
        holder.x = 5
    return holder.x
o = Child()
"""
# How to set up, what gives 1, and what makes that 2. Those of QUICK need no second trace while nothing changes.
QUICK = [
    ("", "first()", "L[0] = 2"),
    ("", "first()", "first.__defaults__ = ([2],)"),
    ("", "first()", "first.__kwdefaults__['more'] = 1"),
    ("p = functools.partial(first, L)", "p()", "L[0] = 2"),
    ("p = functools.partial(first, more=0)", "p()", "p.keywords['more'] = 1"),
    ("", "one()", "one.__code__ = two.__code__"),
    ("one.x = 1", "one.x", "one.x = 2"),
    ("", "o.get()", "o.get = two"),
    ("", "o.get()", "Child.get = lambda self: 2"),
    ("class Other:\n def get(self): return 2", "o.get()", "o.__class__ = Other"),
    (
        "class All:\n def __getattribute__(o, name): return G if name == 'x' else object.__getattribute__(o, name)",
        "All().x",
        "G = 2",
    ),
    ("", "o.inherited()", "Plain.get = lambda self: 2"),
    ("", "Child.make()", "Plain.make = classmethod(lambda cls: 2)"),
    ("", "Child().doubled", "Plain.x = 2"),
    ("", "o.doubled", "o.x = 2"),
    ("", "o.cached", "o.cached = 2"),
    ("", "o.cached", "del o.cached; o.x = 2"),
    ("", "getattr(o, 'y', 1)", "o.y = 2"),
    ("", "getattr(Child(), 'y', 1)", "Plain.y = 2"),
    ("o.x = 1", "on_one_path(o)", "o.x = 2"),
    ("o.x = 1", "vars(o)['x']", "o.x = 2"),
    ("v = Lookup()", "v.anything", "L[0] = 2"),
    ("", "Lookup().anything", "L[0] = 2"),
    ("v = Lookup()", "math.fabs(v)", "G = 2"),
    ("v = Described()", "v.x", "G = 2"),
    ("", "Described().x", "G = 2"),
    ("", "Made().x", "G = 2"),
    ("", "sorted([1, 2], key=key)[0]", "G = 2"),
    ("get = {'a': 1}.get", "get('a')", "get.__self__['a'] = 2"),
    ("d = {'a': [1]}", "sum(tuple(d.values())[0])", "d['a'][0] = 2"),
    ("d = {'a': 1}", "len(d)", "d['b'] = 0"),
    ("d = {'more': 0}", "first(**d)", "d['more'] = 1"),
    ("s = set()", "1 + (3 in s)", "s.add(3)"),
    ("c = collections.deque([1])", "c[0]", "c[0] = 2"),
    ("c = collections.UserDict(a=1)", "c['a']", "c['a'] = 2"),
    ("c = collections.ChainMap({'a': 1})", "c['a']", "c.maps[0]['a'] = 2"),
    ("d = {'a': 1}; c = types.MappingProxyType(d)", "c['a']", "d['a'] = 2"),
    ("c = bytearray([1])", "c[0]", "c[0] = 2"),
    ("c = array.array('f', [1])", "c[0]", "c[0] = 2"),
    ("c = types.SimpleNamespace(x=(L,))", "max(c.x[0])", "L[0] = 2"),
    ("a = np.ones(100_000)", "a[5]", "a[5] = 2"),
    ("a = np.ones((1, 2))", "a.shape[0]", "a.shape = (2, 1)"),
    ("a = np.ones((1, 2))", "a.T[0][0]", "a[0, 0] = 2"),
    ("a = np.ones(1)", "np.sum([a])", "a[0] = 2"),
    ("t = torch.ones(1)", "float(t)", "t.data.fill_(2)"),
    ("m = torch.nn.PReLU(init=1)", "m.weight.item()", "m.weight.data[0] = 2"),
    ("m = torch.nn.ModuleList([torch.nn.ELU(1)])", "m[0].alpha", "m[0] = torch.nn.ELU(2)"),
    ("m = types.ModuleType('m'); m.__getattr__ = lambda name: G", "m.x", "G = 2"),
    ("c = pyasc.ConstExpr(1)", "c.value", "c.value = 2"),
    ("k = pyasc.kernel(one); k.x = 1", "k.x", "k.x = 2"),
    ("g = pyasc.Graph(); g.metadata = L", "g.metadata[0]", "g.metadata = [2]"),
    ("c = collections.deque([L])", "1 + ([2] in c)", "L[0] = 2"),
    ("", "1 if o else 2", "Child.__bool__ = lambda self: False"),
    ("class Other: pass", "1 + isinstance(o, Other)", "o.__class__ = Other"),
    ("@typing.runtime_checkable\nclass Has(typing.Protocol):\n y: int", "1 + isinstance(o, Has)", "o.y = 0"),
    ("class Table:\n def __class_getitem__(cls, key): return G", "Table[0]", "G = 2"),
]
OPAQUE = [
    ("os.environ['HOSTED'] = '1'", "int(os.getenv('HOSTED'))", "os.environ['HOSTED'] = '2'"),
    ("os.environ['HOSTED'] = '1'", "int(os.environ['HOSTED'])", "os.environ['HOSTED'] = '2'"),
    ("d = {'a': 1}; v = d.values()", "sum(v)", "d['a'] = 2"),
    ("a = np.array([L, None], object)", "a[0][0]", "L[0] = 2"),
    ("f = functools.singledispatch(lambda x: G)", "f(0)", "G = 2"),
    ("f = np.frompyfunc(lambda x: G, 1, 1)", "f(0)", "G = 2"),
]


@pytest.mark.parametrize(("setup", "read", "change"), QUICK + OPAQUE)
def test_a_change_takes_effect(run, monkeypatch, setup, read, change):
    monkeypatch.setenv("HOSTED", "")
    module = run(
        f"{PRELUDE}{setup}\ndef two(): return 2\ndef read(): return {read}\ndef change():\n global G; {change}"
    )
    kernel = reading(module.read)
    assert [result(kernel) for _ in range(3)] == [1] * 3
    (compiled,) = kernel._variants.values()
    assert compiled.variant.watch.unchanged() == ((setup, read, change) in QUICK)
    module.change()
    assert [result(kernel) for _ in range(2)] == [2] * 2
    assert kernel.stats.compiles <= 2


def test_what_a_kernel_makes_itself_is_not_watched():
    def helper(**options):
        table = np.arange(6).reshape(2, 3).tolist()
        return table[1][options["column"]] + sorted(table[0])[-1]

    kernel = reading(lambda: helper(column=1))
    assert result(kernel) == 6
    watch = next(iter(kernel._variants.values())).variant.watch
    assert watch.is_complete
    assert not watch.contents + watch.readings


@pytest.mark.parametrize("kind", ["dataclass", "dict", "tuple"])
def test_a_launch_copies_no_array_that_the_kernel_leaves_alone(kind):
    data = np.ones(1_000_000)
    held = {
        "dataclass": dataclasses.make_dataclass("C", ["a", "b"])(2, data),
        "dict": {0: 2, 1: data},
        "tuple": (2, data),
    }[kind]
    kernel = reading(lambda: (held.a if kind == "dataclass" else held[0]) + len(data) * data[3])
    assert result(kernel) == 1_000_002
    tracemalloc.start()
    result(kernel)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes // 10


def test_constants_that_differ_outside_their_fields():
    @dataclasses.dataclass
    class Config:
        size: dataclasses.InitVar[int]

        def __post_init__(self, size):
            self.start = size

    @pyasc.kernel
    def read(y, config: pyasc.ConstExpr):
        y[0] = config.start

    kept = Config(3)
    assert [result(read, config) for config in (Config(3), kept, Config(4), range(0), range(5, 5))] == [3, 3, 4, 0, 5]

    @dataclasses.dataclass
    class Loose:
        start = 1

    other = Loose()
    other.start = 2
    assert [result(read, config) for config in (Loose(), Loose(), other)] == [1, 1, 2]
    kept.start = 7
    assert result(read, kept) == 7


def test_a_helper_that_was_edited_after_its_import(run, tmp_path):
    text = "def kept():\n    return 3\ndef edited():\n    return 4 + 1 * len('')\n"
    module = run(text)
    (tmp_path / "hosted.py").write_text("\n\n" + text.replace("4 +", "4 -"))
    assert result(reading(module.kept)) == 3
    with pytest.raises(pyasc.CompileError, match=r"edited in .*hosted\.py after it was imported"):
        result(reading(module.edited))
    (tmp_path / "hosted.py").write_text(text)
    assert result(reading(module.edited)) == 4


def test_an_edited_helper_does_not_travel_with_a_kernel(run, tmp_path):
    text = "import pyasc\ndef rate():\n    return 3\n@pyasc.kernel\ndef read(y):\n    y[0] = rate()\n"
    module = run(text)
    (tmp_path / "hosted.py").write_text(text.replace("3", "50"))
    with pytest.raises(pyasc.CompileError, match="unchanged since it was imported"):
        result(pickle.loads(pickle.dumps(module.read)))


def test_a_kernel_and_a_helper_in_timed_cells(monkeypatch):
    """As IPython runs them: only the call of the magic is kept under a file name."""
    namespace = {"pyasc": pyasc, "__name__": "__main__"}
    for number, value in enumerate((41, 1)):
        cell = f"get_ipython().run_cell_magic('time', '', 'def helper():\\n    return {value}\\n')\n"
        monkeypatch.setitem(linecache.cache, f"<cell {number}>", (len(cell), None, [cell], ""))
    exec(compile("def helper():\n" + "    return %d\n" % 41, "<timed exec>", "exec"), namespace)  # noqa: UP031
    running = "@pyasc.kernel\ndef answer(y):\n    y[0] = helper() + 1\n"
    exec(compile(running, "<timed exec>", "exec"), namespace)
    assert result(namespace["answer"]) == 42


def test_an_equal_constant_with_one_more_attribute_is_another_constant():
    @dataclasses.dataclass
    class Settings:
        size: int

    @pyasc.kernel
    def read(y, settings: pyasc.ConstExpr):
        y[0] = settings.size + getattr(settings, "extra", 0)

    plain, extended = Settings(1), Settings(1)
    extended.extra = 10
    assert [result(read, settings) for settings in (plain, plain, extended, plain)] == [1, 1, 11, 1]


def test_a_name_that_was_put_among_the_builtins(monkeypatch):
    kernel = reading(lambda: HOSTED)  # noqa: F821
    for value in (1, 2):
        monkeypatch.setattr("builtins.HOSTED", value, raising=False)
        assert result(kernel) == value


def test_a_setting_of_the_runtime():
    kernel, before = reading(lambda: pyasc.get_num_threads()), pyasc.get_num_threads()
    try:
        for count in (1, 2):
            pyasc.set_num_threads(count)
            assert result(kernel) == pyasc.get_num_threads()
    finally:
        pyasc.set_num_threads(before)
