"""Finding the compiler, caching its work, and explaining its errors."""

import inspect
import shutil

import numpy as np
import pytest

import pyasc
from pyasc.cpp import compiler, header
from pyasc.cpp_api import declarations, records
from pyasc.language.vector.elementwise import binary

pytestmark = pytest.mark.skipif(not (shutil.which("g++") or shutil.which("clang++")), reason="no C++ compiler")
SOURCE = """#include "kernel_operator.h"
#include "值.h"
namespace mine {
struct Pair { int32_t low; float high; };
template <typename T, int scale>
__global__ __aicore__ void fill(__gm__ T* out, Pair pair, half more) {
    out[0] = VALUE * scale + pair.low + pair.high + more + sizeof(TEXT);
    out[100] = 0;  // 越界
}
__global__ __aicore__ void other() {}
}
"""


def test_odd_paths_and_encodings_and_the_cache(tmp_path, monkeypatch):
    folder, include = tmp_path / "算子 $(touch x); 'a'", tmp_path / "头 文件"
    folder.mkdir(), include.mkdir()
    source = folder / "my kernel.asc"
    source.write_bytes(
        b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode().replace("越界".encode(), "越界".encode("gbk"))
    )
    (include / "值.h").write_text("#define VALUE 1\n")

    def result():
        options = {"template_args": (pyasc.float32, 10), "defines": {"TEXT": '"`a b`"'}, "include_dirs": [include]}
        out = np.zeros(1, np.float32)
        with pytest.warns(pyasc.KernelWarning, match=r"out\[100\] = 0;") as caught:
            pyasc.cpp.load(source, "fill", **options)[1](out, {"high": 0.5, "low": 100}, more=0.25)
        assert (caught[0].filename, caught[0].lineno) == (str(source), 8)
        return out[0]

    assert result() == 116.75
    with monkeypatch.context() as patch:
        patch.setattr(compiler, "run", None)
        assert result() == 116.75
    (include / "值.h").write_text("#define VALUE 2\n")
    assert result() == 126.75
    (folder / "值.h").write_text("#define VALUE 3\n")  # it hides the other
    assert result() == 136.75
    with pytest.raises(pyasc.CompileError, match="several kernels.*: fill, other"):
        pyasc.cpp.load(source)


@pytest.mark.parametrize(
    "statement, message",
    [
        ("AscendC::Mulss(t, t, 2.0f, 8);", "Mulss: did you mean 'Muls'.*ours to add"),
        ("AscendC::Neg(t, t, 8);", "Neg is refused.*use Muls with -1"),
        ("AscendC::Add(t, t);", r"(?s)no form of Add.*\n  Add<class T>\(const LocalTensor<T>& dst"),
    ],
)
def test_a_missing_call_is_named(tmp_path, statement, message):
    source = tmp_path / "k.cpp"
    source.write_text(
        f'#include "kernel_operator.h"\n__global__ void k() {{ AscendC::LocalTensor<float> t;\n{statement} }}'
    )
    with pytest.raises(pyasc.CompileError, match=message) as caught:
        pyasc.cpp.load(source)
    assert caught.value.line == 3 and len(str(caught.value).splitlines()) < 15


@pytest.mark.skipif(not (shutil.which("g++") and shutil.which("clang++")), reason="needs both compilers")
def test_clang_gets_what_only_it_accepts_unless_cxx_is_set(tmp_path, monkeypatch):
    (source := tmp_path / "k.cpp").write_text("""struct Sizes {
    template <class T> static int Of() { return 1; }
    template <> int Of<half>() { return 2; }
};
__global__ __aicore__ void k(__gm__ int32_t* out) { out[0] = Sizes::Of<half>(); }
""")
    monkeypatch.delenv("CXX", raising=False)
    pyasc.cpp.load(source)[1](out := np.zeros(1, np.int32))
    assert out[0] == 2
    monkeypatch.setenv("CXX", "g++")
    with pytest.raises(pyasc.CompileError, match="explicit specialization"):
        pyasc.cpp.load(source)


def test_no_compiler(monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(pyasc.CompileError, match=r"install g\+\+ 12"):
        pyasc.cpp.load(__file__)


def test_a_new_instruction_needs_no_cpp(monkeypatch):
    def Novel(dst: "LocalTensor", params: "SumParams", count: "Scalar" = 0) -> None: ...  # noqa: F821

    Novel.pipe = "V"
    new = {"Novel": Novel, "SquaredDiff": binary("SquaredDiff", None, (), "")}
    names, find = [*records.names(), *new], records.find
    monkeypatch.setattr(records, "names", lambda: names)
    monkeypatch.setattr(records, "find", lambda name: new.get(name) or find(name))
    lines = header.files()["generated/calls.h"].splitlines()
    like_add = [line.replace("Add", "SquaredDiff") for line in lines if " Add(" in line]
    assert len(like_add) == 3 and set(like_add) <= set(lines)
    assert sum("Novel(const LocalTensor<T0>& dst_, const SumParams& params_" in line for line in lines) == 2


def test_every_method_is_one_of_pythons():
    classes = {"Allocator": "TPipe", "MatmulClient": "Matmul", "MatmulImpl": "Matmul"}
    for scope, call in declarations.read():
        name = scope.removeprefix("class ")
        if name != scope and not call.target and name != "GroupBarrier":
            parameters = inspect.signature(getattr(getattr(pyasc, classes.get(name, name)), call.name)).parameters
            keywords = [it.name for it in call.template if it.type] + [
                it.name for it in call.parameters if "@" in it.name
            ]
            assert {keyword.lstrip("@") for keyword in keywords} <= set(parameters), call
