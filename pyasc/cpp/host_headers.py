"""Writes the generated part of the host's headers: the paths that programs include, and the size queries."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from ..cpp_api import records
from ..cpp_api.declarations import Struct
from . import header

_UTILITIES = "{util,op_host/util,op_common/op_host/util}"
# What each path includes: headers of `include/pyasc/host/`, and standard ones in angle brackets.
_PATHS = {
    "<cassert> <cmath> <cstdio> <cstdlib> <cstring> <iostream> <string> <vector> acl": "acl/acl{,_rt,_base}.h",
    "cpu_debug": "tikicpulib.h",
    "ge": "graph/{types,c_types,tensor}.h",
    "platform": "{tiling/platform,platform}/platform_ascendc.h aclnn/opdev/platform.h"
    " platform/{platform_infos_def,platform_info_def,platform_info,soc_spec}.h",
    "tiling_data": "register/tilingdata_base.h",
    "tiling_api": "tiling/tiling_api.h lib/math/{sin,cos}_tiling.h tiling/{math/log,broadcast/broadcast}_tiling.h",
    "securec": "securec.h",
    "operator_host": "register/{op_def_registry,op_impl_registry,op_def}.h graph/{utils/type_utils,operator}.h"
    " {exe_graph/,}runtime/{tiling_context,infer_shape_context,tiling_parse_context,shape,storage_shape,tensor}.h"
    " {exe_graph/,}runtime/{infer_datatype_context,infer_shape_range_context,continuous_vector}.h"
    f" {{,op_common/}}log/{{log,error_code}}.h {_UTILITIES}/{{math,platform,shape,const}}_util.h"
    f" {_UTILITIES}/{{fp16,bfloat16,opbase_export}}.h"
    " toolchain/slog.h {,op_host/,op_common/op_host/}infershape_{elewise,broadcast,reduce}_util.h",
    "graph_prototype": "graph/operator_reg.h",
    "ops_logs": "error/ops_error.h log/ops_log.h",
    "tiling_util": "op_host/tiling_base_util.h",
    "tiling_class": "op_host/tiling_base_class.h",
    "repository": "{op_host,tiling_base}/{tiling_base,tiling_util,tiling_templates_registry}.h error_util.h"
    " op_host/math_tiling_templates_registry.h tiling_base/error_log.h",
}
_HOST_TYPES = ("TopKMode", "ReducePattern", "SortType", "SortConfig")
_TILING_MACROS = "BEGIN_TILING_DATA_DEF TILING_DATA_FIELD_DEF{,_ARR,_STRUCT} REGISTER_TILING_DATA_CLASS"
_INVALID = "DTYPE SHAPE SHAPEDIM SHAPESIZE VALUE LISTSIZE FORMAT TENSORNUM STRIDE CONFIG"

_MATHS = (
    "Sigmoid Tanh Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Erf Erfc Floor Ceil Trunc Frac Sign Log Log2"
    " Log10 Lgamma Digamma Xor Fmod Axpy Clamp GeGLU ReGlu DropOut ReduceXorSum"
)
# Each row is a result, names and parameters. `X*` is GetXMaxMinTmpSize, and `X+` is GetXMaxTmpSize and GetXMinTmpSize.
# A parameter is a type or one of `_TYPES`, with `?` if it may be left out. MM is two results, and `T&` is filled.
_QUERIES = f"""
void {"* ".join(_MATHS.split())}* LayerNorm* LayerNormGrad* LayerNormGradBeta* WelfordFinalize*: S u b MM
void GetSwishTmpSize GetSiluTmpSize: S u b MM
void {" ".join(f"Get{name}TmpBufferFactorSize" for name in [*_MATHS.split(), "Exp", "SwiGLU"])}: u MM
bool Exp*: S u b MM
void Gelu* Pad* AscendQuant* AscendDequant*: S u MM
void SwiGLU*: S u MM b?
void Round*: P S u b MM
void UnPad*: P S u MM
void BroadCast* Broadcast*: P S S u b MM
void Power*: S S b u b MM
void CumSum*: S u b b MM
void Sum*: u u b MM
void Mean*: u u u b MM
void Arange* ArithProgression*: MM
void ReduceSum* ReduceMax* ReduceMin* ReduceMean* ReduceProd* ReduceAny* ReduceAll*: S D ReducePattern b b MM
void Select* SelectWithBytesMask*: S S u S u b MM
uint32_t Select+ SelectWithBytesMask+: S S u S u b
void AscendAntiQuant*: S S b D D MM
uint32_t AscendAntiQuant+: S S b D D
uint32_t Gelu+: S u
uint32_t SoftMax+ LogSoftMax+: S u b
uint32_t SoftMaxGrad+ SoftMaxFlash+: S u b b
uint32_t SoftMaxFlashV2+: S u u b b? b?
void SoftMaxFlashV3*: S u u MM b b?
void SoftMaxTilingFunc: S u u SoftMaxTiling&
void LogSoftMaxTilingFunc: S u u LogSoftMaxTiling&
void SoftMaxGradTilingFunc: S u u SoftMaxTiling& b?
void SoftMaxFlashV2TilingFunc: S u u u SoftMaxTiling& b b? b?
void SoftMaxFlashV3TilingFunc: S u u u SoftMaxTiling& b b?
void GetLayerNormNDTilingInfo: S u u b LayerNormTiling&
void GetLayerNormGradNDTilingInfo: S u u b LayerNormGradTiling&
void GetLayerNormGradBetaNDTilingInfo: S u u b LayerNormGradBetaTiling&
void GetLayerNormNDTilingInfo: S u u b b LayerNormSeparateTiling&
void LayerNorm*: S u b b b MM
void Normalize*: S u u b b b MM
void WelfordUpdate*: S u u b b MM
bool DeepNorm*: S u b b MM
bool GetDeepNormTilingInfo: S S u u b b DeepNormTiling&
bool RmsNorm*: S u MM b?
bool GetRmsNormTilingInfo: S S u u RmsNormTiling& b?
bool BatchNorm*: S S u b MM b?
bool GetBatchNormNDTilingInfo: S S u u b BatchNormTiling& b?
void GroupNorm*: S u b u MM
void GetGroupNormNDTilingInfo: S u u b u GroupNormTiling&
void PadTilingFunc: S S u u PadTiling&
void UnPadTilingFunc: S u u UnPadTiling&
void Transpose* ConfusionTranspose*: S u u MM
void GetTransposeTilingInfo GetConfusionTransposeTilingInfo: S u u u ConfusionTransposeTiling&
bool TopK*: P i i b b TopKMode b u MM
bool TopKTilingFunc: P i i i u b TopKMode b TopkTiling&
uint32_t GetSortTmpSize GetConcatTmpSize: P u u
void Sort*: S D D b SortConfig MM
"""
_TYPES = {
    "S": "const TensorShape&",
    "P": "const platform_ascendc::PlatformAscendC&",
    "D": "TensorDataType",
    "u": "uint32_t",
    "i": "int32_t",
    "b": "bool",
}


def _expanded(pattern: str) -> list[str]:
    """As a shell expands braces."""
    if not (match := re.search(r"\{(.*?)\}", pattern)):
        return [pattern]
    before, after = pattern[: match.start()], pattern[match.end() :]
    return [path for choice in match[1].split(",") for path in _expanded(before + choice + after)]


def _query(result: str, name: str, kinds: list[str]) -> str:
    parameters = [
        "uint32_t& most, uint32_t& least"
        if kind == "MM"
        else f"{_TYPES.get(kind.rstrip('?'), kind)} a{i}{' = {}' * kind.endswith('?')}"
        for i, kind in enumerate(kinds)
    ]
    answer = f'pyasc::ask("query", "{name}"{"".join(f", a{i}" for i, kind in enumerate(kinds) if kind != "MM")})'
    tilings = [f"a{i}" for i, kind in enumerate(kinds) if kind.endswith("&")]
    if "MM" in kinds:
        body = f"auto answer = {answer}; answer.into(most, least); return {result}(answer.bytes.size);"
    else:
        body = (
            f"return {result}({f'pyasc::filled({tilings[0]}, {answer})' if tilings else f'{answer}.get<int64_t>()'});"
        )
    return f"inline {result} {name}({', '.join(parameters)}) {{ {body} }}"


def _queries() -> Iterator[str]:
    yield "namespace AscendC {"
    for row in _QUERIES.strip().splitlines():
        (result, *names), kinds = (part.split() for part in row.split(":"))
        for name in names:
            pattern = re.sub(r"(\w+)\+", r"Get\1{Max,Min}TmpSize", re.sub(r"(\w+)\*", r"Get\1MaxMinTmpSize", name))
            yield from (_query(result, each, kinds) for each in _expanded(pattern))
    yield "}"


def _twin(struct: Struct) -> str:
    """The host's class is the plain struct with accessors, so a function that fills one takes both."""
    accessors = " ".join(f"PYASC_TILING_ACCESSORS({field.type}, {field.name}, {field.name})" for field in struct.fields)
    members = f'static constexpr const char* pyascName = "{struct.name}"; PYASC_TILING_METHODS({struct.name})'
    return f"namespace optiling {{ struct {struct.name} : ::{struct.name} {{ {members} {accessors} }}; }}"


def _invalid_logs() -> Iterator[str]:
    for subject in _INVALID.split():
        for name in (subject, f"{subject}S"):
            yield f'#define OP_LOGE_FOR_INVALID_{name}(...) PYASC_EXPECTED("{name.lower()}", __VA_ARGS__)'
            yield f'#define OP_LOGE_FOR_INVALID_{name}_WITH_REASON(...) PYASC_REASON("{name.lower()}", __VA_ARGS__)'


def _for_an_operators_kernel() -> Iterator[str]:
    """It tests dtypes and formats with `#if`, and its tiling structs may hold ours."""
    yield "#define PYASC_OPERATOR_KERNEL"
    yield from (f'#include "{path}.h"' for path in ("pyasc/wire", "generated/types", "pyasc/host/dtypes"))
    # It may share a header with its host, whose structs it already has in their plain form.
    yield "namespace optiling {}\n#define END_TILING_DATA_DEF"
    yield from (f"#define {name}(...)" for pattern in _TILING_MACROS.split() for name in _expanded(pattern))
    table = Path(__file__).with_name("include").joinpath("pyasc/host/dtypes.h").read_text(encoding="utf-8")
    for name, number, bits in re.findall(r"\bX\((\w+), (\d+)(, \d+)?\)", table):
        yield f"#define {'DT' if bits else 'FORMAT'}_{name} {number}"


def _either(macro: str, defined: str, otherwise: str) -> str:
    return f"#pragma once\n#ifdef {macro}\n{defined}\n#else\n{otherwise}\n#endif\n"


def files() -> dict[str, str]:
    """The text of each generated header, by its path."""
    device = '#include "kernel_operator.h"'
    texts: dict[str, str] = {}
    for targets, patterns in _PATHS.items():
        lines = [f"#include {it}" if it[0] == "<" else f'#include "pyasc/host/{it}.h"' for it in targets.split()]
        paths = [path for pattern in patterns.split() for path in _expanded(pattern)]
        # An operator's kernel has DT_FLOAT and the like as macros, which would break the host's enums.
        texts |= dict.fromkeys(paths, _either("PYASC_OPERATOR_KERNEL", device, "\n".join(lines)))
    # An operator's host code sees as few of the device's names as it can, since it has its own.
    entries = [(scope, it) for scope, it in records.entries() if scope == "tiling" or it[0] in _HOST_TYPES]
    few = header.written_out("\n".join(header.declaration(scope, entry, set()) for scope, entry in entries))
    texts["generated/host_types.h"] = _either("PYASC_OPERATOR_HOST", few, '#include "generated/types.h"')
    texts["kernel_tiling/kernel_tiling.h"] = _either("PYASC_OPERATOR_HOST", '#include "generated/host_types.h"', device)
    twins = [_twin(entry) for scope, entry in entries if scope == "tiling" and isinstance(entry, Struct)]
    texts["generated/host_queries.h"] = header.written_out("\n".join([*twins, *_queries()]))
    texts["generated/operator_kernel.h"] = "\n".join(_for_an_operators_kernel())
    texts["generated/host_logs.h"] = "\n".join(_invalid_logs())
    return texts
