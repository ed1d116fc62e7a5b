"""Calls every overload of every free function once, with template arguments deduced wherever they can be."""

import re
import shutil

import numpy as np
import pytest

import pyasc
from pyasc.cpp import calls, launch
from pyasc.cpp_api import records
from pyasc.cpp_api.declarations import Call, types

pytestmark = pytest.mark.skipif(not (shutil.which("g++") or shutil.which("clang++")), reason="no C++ compiler")

# Values by a parameter's or a field's name, and else by its type.
NAMED = {
    "count|mask|scale_count|offset_count|n|inner|cal_?Count|k|[ar]Length.*|hLength|originalHLength": "64",
    "srcK|oriSrcK|srcWidth|srcOriWidth|abLength|abComputeLength|meanVarSize|shCurLength|headCountLength|dhw.*": "64",
    ".*LastAxis|hw.*": "64",
    "aLength|repeats|repeat_times|repeatTimes|outter|[bs]Length|[cgdm]|firstAxis|rnLength|originalBLength|rank": "1",
    "srcM|oriSrcM|srcHeight": "8",
    "blk|.*Blk|ndNum|nValue|hRepeat|vRepeat|pattern|headCount|[nc]Size|shapeValue": "1",
    "burstLen|count_value|on": "1",
    "rep|.*Rep|stride|taylor_expand_level": "8",
    "dValue|srcDValue|dstNzC0Stride|dstDStride|srcNStride|[hw]Size": "16",
    "dstNzNStride|keep|scalar|scale|b|a|epsilon": "1",
    "valid|validBit": "3",
    "dim": "2",
    "axis": "1",
    "blockLen": "4",
    "vOffset": "128",
}
TYPED = {
    "pipe_t": "PIPE_V",
    "ReduceType": "ReduceType::SUM",
    "RoundMode": "RoundMode::CAST_ROUND",
    "TPosition": "TPosition::VECCALC",
    "HardEvent": "HardEvent::S_V",
    "SELMODE": "SELMODE::VSEL_TENSOR_TENSOR_MODE",
    "ShapeInfo": "ShapeInfo(2, shape)",
}
# Types, and other values, for the calls that match a pattern.
SPECIAL = {
    "": {"T": "float", "U": "float", "V": "float", "W": "float", "In": "int8_t", "P": "Pattern::Reduce::AR"},
    "And|Or|Not|Shift.*|Xor|ReduceXorSum": {"T": "int16_t"},
    "MulCast|...ReluCast": {"T": "int8_t", "U": "half"},
    "AddDeqRelu": {"T": "half", "U": "int32_t"},
    "CastDeq.*": {"T": "int8_t", "U": "int16_t"},
    "Cast|ScalarCast": {"U": "int32_t"},
    "Compare.*|Select.*": {"U": "uint8_t"},
    "SoftmaxFlashV2": {"config": "noBroadcast"},
    "SoftmaxFlashV3": {"srcK": "512", "oriSrcK": "512"},
    "GatherMask": {"U": "uint32_t"},
    "Gatherb": {"T": "uint32_t"},
    "BilinearInterpolation|Transpose|TransData.*|AscendAntiQuant|SoftmaxFlashV3": {"T": "half"},
    "SetDeqScale": {"T": "uint64_t"},
    ".*ByPassDCache|DataCachePreload": {"T": "int32_t"},
    "set_flag|wait_flag": {"to": "PIPE_MTE3"},
    "DataCopy": {"to": "slices", "from": "slices", "stride": "0", "endIndex": "7", "shapeValue": "8"},
    "Broad[cC]ast": {"from": "column"},
    "Sort.*|Concat|Extract": {"repeats": "2"},
    "TopK": {"k": "8"},
    "AscendQuant": {"offset": "0"},
    "GroupNorm": {"n": "1"},
    "ConfusionTranspose|Transpose": {"type": "TransposeType::TRANSPOSE_ND2ND_ONLY", "param0": "16", "param1": "16"},
    "TransData": {"config": "toFractals", "U": "Five", "V": "Seven"},
    "CrossCore.*": {"mode_id": "0", "pipe": "PIPE_MTE3"},
}
PRELUDE = """#include "kernel_operator.h"
using namespace AscendC;
template <class T> LocalTensor<T> local(int n, int bytes = 4096) {
    return {TPosition::VECCALC, n * 8192u, bytes / sizeof(T)};
}
template <class T> GlobalTensor<T> global(GM_ADDR x) { GlobalTensor<T> t; t.SetGlobalBuffer((T*)x); return t; }
constexpr TransDataConfig toFractals{DataFormat::NCDHW, DataFormat::NDC1HWC0};
constexpr SoftmaxConfig noBroadcast{true, 0, 0, SoftmaxMode::SOFTMAX_OUTPUT_WITHOUT_BRC};
const auto five = MakeLayout(MakeShape(1, 16, 1, 4, 4), MakeStride());
const auto seven = MakeLayout(MakeShape(1, 1, 1, 4, 4, 16), MakeStride());
using Five = std::remove_const_t<decltype(five)>;
using Seven = std::remove_const_t<decltype(seven)>;
__global__ __vector__ void every_overload(GM_ADDR x) {
TPipe pipe; Duplicate(local<float>(0, 180000), 0.0f, 45000); SetDeqScale(half(1));
SetDeqScale(local<uint64_t>(13), VdeqInfo());
uint64_t bits[2] = {255, 0}, addresses[16] = {}; uint32_t shape[2] = {8, 8}, column[2] = {8, 1};
uint16_t lengths[4] = {8, 8};
SliceInfo slices[1] = {{0, 7, 0, 1, 8}};
"""
# These stop the kernel, need other cores or need a cube core. vector.cpp and cube.cpp run them.
ONLY_COMPILED = (
    r"Trap|Wait(Event|PreBlock)|NotifyEvent|IB(Set|Wait)|LoadData|Mmad|Fix[pP]ipe|InitConst|CO12|HF32|SetMM|Fmatrix"
)
REFUSED = r"Scatter|DataCopy(Pad)? L<T> L<T> .*Nd2Nz"  # another chip's, and those for L1, which options.cpp runs


class Writer:
    def __init__(self, call):
        self.call, self.lines, self.tensors = call, [], 0
        self.values = {
            k: v for key, given in SPECIAL.items() if re.fullmatch(key or ".*", call.name) for k, v in given.items()
        }

    def typed(self, text):
        text = re.sub(
            r"\b([ui])(\d+)\b", lambda m: f"{'u' * (m[1] == 'u')}int{m[2]}_t", re.sub(r"S<(\w)>", r"\1", text)
        )
        return re.sub(r"\b([TUVW]|In)\b", lambda m: self.values[m[1]], text)

    def variable(self, declaration):
        self.lines.append(declaration.replace("$", name := f"v{len(self.lines)}"))
        return name

    def value(self, variable, template=""):
        name = variable.name.lstrip("@_").split("|")[0]
        kind = self.typed(re.sub(r"^const |&$", "", variable.type))
        if kind.startswith("out "):
            return self.variable(f"{kind[4:]} ${'[4]' * bool(variable.length)};")
        if tensor := re.fullmatch(r"(L|G|LocalTensor)<(\w+)>", kind):
            self.tensors += 1
            local = f"local<{tensor[2]}>({'14, 65536' if name in ('tmp', 'temp_buffer', 'work') else self.tensors})"
            one = f"global<{tensor[2]}>(x)" if tensor[1] == "G" else local
            return self.variable(f"{kind} $[16]; for (auto& t : $) t = {one};") if variable.length else one
        if kind.endswith("*"):
            self.tensors += 1
            is_local = (
                name == "ub" or variable.length or (name, "UB2GM" in self.call.name) in (("src", True), ("dst", False))
            )
            one = f"(__ubuf__ {kind})local<float>({self.tensors}).GetPhyAddr()" if is_local else f"({kind})x"
            return self.variable(f"{kind} $[16]; for (auto& p : $) p = {one};") if variable.length else one
        if variable.length:
            arrays = {
                "mask": "bits",
                "lengths": "lengths",
                "pads": "(uint8_t*)x",
                "dst": "addresses",
                "src": "addresses",
            }
            return self.values.get(name) or arrays.get(name, "shape")
        if struct := getattr(types().get(kind.partition("<")[0]), "fields", None):
            if kind.startswith("TransDataParams"):
                return f"{kind}{{five, seven}}"
            if name == "config":
                return self.values[name]
            fields = [field for field in struct if self.named(field.name) or "Tensor" in field.type]
            steps = [f"$.{field.name} = {self.value(field)};" for field in fields if not field.length]
            return self.variable(" ".join([f"{kind} $;", *steps]))
        if name in self.values and "::" in self.values[name] + kind.replace("pipe_t", "::"):
            return self.values[name]
        return TYPED.get(kind) or f"({kind})({self.named(name) or 0})"

    def named(self, name):
        return self.values.get(name) or next((v for key, v in reversed(NAMED.items()) if re.fullmatch(key, name)), None)

    def statement(self):
        call = self.call
        parameters = [parameter for parameter in call.parameters if parameter.type != ":="]
        if "S<T>" in described(call) and "SELMODE" in described(call):
            self.values["mode"] = "SELMODE::VSEL_TENSOR_SCALAR_MODE"
        deduced = set(re.findall(r"\w+", " ".join(parameter.type for parameter in parameters)))
        needed = [i for i, it in enumerate(call.template) if not it.default and it.name not in deduced]
        needed += [len(call.template) - 1] * ("@out_reduce_max" in [parameter.name for parameter in parameters])
        template = [
            it.default
            if it.type and it.default and it.name != "config"
            else self.value(it)
            if it.type
            else self.values.get(it.name, "float")
            for it in call.template[: max(needed, default=-1) + 1]
        ]
        arguments = ", ".join([self.value(parameter) for parameter in parameters])
        name = f"{call.name}<{', '.join(template)}>" if template else call.name
        return f"{{ {' '.join(self.lines)} {name}({arguments}); }}"


@pytest.mark.filterwarnings("ignore::pyasc.KernelWarning")  # its operands are made up
def test_every_overload_compiles_and_runs(tmp_path, monkeypatch):
    overloads = [it for scope, it in records.entries() if isinstance(it, Call) and scope in ("AscendC", "global")]
    runs = [not re.search(ONLY_COMPILED, described(call)) for call in overloads]
    lines = [
        f"{'if (!x) ' * (not run)}{Writer(call).statement()} InitSocState();" for call, run in zip(overloads, runs)
    ]
    (tmp_path / "all.cpp").write_text(PRELUDE + "\n".join([*lines, "}"]))
    ran, failed = set(), {}

    def going_on(form):
        def call(block, arguments):
            index = block.frames[0].line - PRELUDE.count("\n") - 1
            ran.update([index] * ("InitSocState" not in form or "InitSocState" in described(overloads[index])))
            try:
                return calls.resolve(form)(block, arguments)
            except (pyasc.Error, TypeError, AttributeError) as error:
                failed[index] = getattr(error, "message", repr(error))

        return call

    monkeypatch.setattr(launch, "resolve", going_on)
    pyasc.cpp.load(tmp_path / "all.cpp")[1](np.zeros(1 << 16, np.uint8))
    assert len(overloads) > 500 and ran >= {index for index, run in enumerate(runs) if run}
    problems = [
        f"{message}: {lines[index]}"
        for index, message in failed.items()
        if not re.match(REFUSED, described(overloads[index]))
    ]
    assert not problems, "\n".join(problems)


def described(call):
    return " ".join([call.name, *[parameter.type for parameter in call.parameters]])
