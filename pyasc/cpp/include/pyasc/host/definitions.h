// An operator's prototype and functions. The prototype is only passed on: definitions.py keeps it.
#pragma once
#include <map>
#include "pyasc/host/contexts.h"
#include "pyasc/host/template_keys.h"

namespace pyasc {
template <class Context> using Step = ge::graphStatus (*)(Context*);

struct Functions {
    Step<gert::InferShapeContext> inferShape;
    Step<gert::InferDataTypeContext> inferDataType;
    Step<gert::TilingContext> tiling;
    Step<gert::TilingParseContext> parse;
    void* (*makeCompileInfo)();
};
Functions& functionsOf(const char* op);  // operator_host.cpp

// An attribute's default, as a number, a text or a list.
inline void put(Wire wire, const std::string& text) { put(wire, text.c_str()); }
inline void put(Wire wire, const std::vector<bool>& values) { put(wire, std::vector<int>(values.begin(), values.end())); }
}  // namespace pyasc

namespace gert {
class OpImplRegisterV2 {
    const char* op_;
    using Self = OpImplRegisterV2;
    pyasc::Functions& functions() const { return pyasc::functionsOf(op_); }

public:
    OpImplRegisterV2(const char* op) : op_(op) {}
    Self& InferShape(pyasc::Step<InferShapeContext> step) { return functions().inferShape = step, *this; }
    Self& InferDataType(pyasc::Step<InferDataTypeContext> step) { return functions().inferDataType = step, *this; }
    Self& InferShapeRange(pyasc::Step<InferShapeRangeContext>) { return *this; }
    Self& Tiling(pyasc::Step<TilingContext> step, size_t = 0) { return functions().tiling = step, *this; }
    template <class Info> Self& TilingParse(pyasc::Step<TilingParseContext> step)
    {
        functions().makeCompileInfo = []() -> void* { return new Info(); };
        return functions().parse = step, *this;
    }
    Self& InputsDataDependency(const std::vector<int32_t>& inputs) { return pyasc::call("reads_values", op_, inputs), *this; }
    Self& TilingInputsDataDependency(const std::vector<int32_t>& inputs) { return InputsDataDependency(inputs); }
    Self& GenSimplifiedKey(ge::graphStatus (*)(TilingContext*, char*)) { return *this; }
    template <class T = int64_t> Self& PrivateAttr(const char*, const T& value = {}) { return pyasc::call("private_attr", op_, value), *this; }
    Self& InferOutDataTypeSameWithFirstInput()
    {
        return InferDataType([](InferDataTypeContext* context) {
            for (size_t i = 0; i < context->GetComputeNodeOutputNum(); ++i) context->SetOutputDataType(i, context->GetInputDataType(0));
            return ge::GRAPH_SUCCESS;
        });
    }
};
}  // namespace gert

#define IMPL_OP(Op) static ::gert::OpImplRegisterV2 PYASC_UNIQUE = ::gert::OpImplRegisterV2(#Op)
#define IMPL_OP_INFERSHAPE IMPL_OP
#define IMPL_OP_OPTILING IMPL_OP
#define OP_ADD(Op, ...) static const bool PYASC_UNIQUE = (Op(#Op), true)

namespace ops {
enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC };
enum class DependScope { ALL, TILING };
enum class FollowType { ALL, DTYPE, FORMAT, SHAPE };
enum class ScalarType { UINT64, INT64, UINT32, INT32, UINT16, INT16, UINT8, INT8, FLOAT32, FLOAT16 };
struct ScalarVar {
    double value;
    template <class T> ScalarVar(ScalarType, T value) : value(value) {}
};

// A named part of a scope, which is an operator's name or the number of one of its configs.
template <class Self> struct OpPart {
    std::string scope, role, name;
    Self& self() { return static_cast<Self&>(*this); }
    template <class... A> Self& set(const char* key, const A&... values) { return pyasc::call("declare", scope, role, name, key, values...), self(); }
    static Self& of(const std::string& scope, const char* role, const char* name)
    {
        static std::map<std::string, Self> parts;
        Self& part = parts[scope + " " + role + " " + name];
        part.scope = scope, part.role = role, part.name = name;
        return part.set("named");
    }
    Self& Version(uint32_t) { return self(); }
    Self& Comment(const char*) { return self(); }
};

struct OpParamDef : OpPart<OpParamDef> {
    OpParamDef& ParamType(Option option) { return set("option", int(option)); }
    OpParamDef& DataType(const std::vector<ge::DataType>& column) { return set("dtypes", column); }
    OpParamDef& DataTypeList(const std::vector<ge::DataType>& choices) { return set("dtype_choices", choices); }
    OpParamDef& Format(const std::vector<ge::Format>& column) { return set("formats", column); }
    OpParamDef& FormatList(const std::vector<ge::Format>& choices) { return set("format_choices", choices); }
    OpParamDef& UnknownShapeFormat(const std::vector<ge::Format>&) { return *this; }
    OpParamDef& AutoContiguous() { return *this; }
    OpParamDef& IgnoreContiguous() { return *this; }
    OpParamDef& ValueDepend(Option, DependScope = DependScope::ALL) { return set("by_value"); }
    OpParamDef& Scalar() { return set("scalar"); }
    OpParamDef& ScalarList() { return *this; }
    OpParamDef& OutputShapeDependOnCompute() { return set("computed_shape"); }
    OpParamDef& Follow(const char* input, FollowType = FollowType::ALL) { return set("follows", input); }
    OpParamDef& InitValue(uint64_t value) { return set("initial", value); }
    OpParamDef& InitValue(const ScalarVar& scalar) { return set("initial", scalar.value); }
};

struct OpAttrDef : OpPart<OpAttrDef> {
    OpAttrDef& AttrType(Option option) { return set("option", int(option)); }
#define PYASC_ATTR(Kind, ...) \
    OpAttrDef& Kind() { return set("type", #Kind); } \
    OpAttrDef& Kind(__VA_ARGS__ value) { return Kind().set("default", value); }
    PYASC_ATTR(Int, int64_t) PYASC_ATTR(Float, float) PYASC_ATTR(Bool, bool) PYASC_ATTR(String, const char*)
    PYASC_ATTR(ListInt, const std::vector<int64_t>&) PYASC_ATTR(ListFloat, const std::vector<float>&)
    PYASC_ATTR(ListBool, const std::vector<bool>&)
#undef PYASC_ATTR
};

struct OpScope {
    std::string pyascScope;
    OpParamDef& Input(const char* name) { return OpParamDef::of(pyascScope, "input", name); }
    OpParamDef& Output(const char* name) { return OpParamDef::of(pyascScope, "output", name); }
};

class OpAICoreConfig : public OpScope {
    static inline int count_;

public:
    OpAICoreConfig(const char* = nullptr) : OpScope{std::to_string(++count_)} {}
    OpAICoreConfig& ExtendCfgInfo(const char* key, const char* value) { return OpAttrDef::of(pyascScope, "info", key).set("value", value), *this; }
#define PYASC_FLAG(name) OpAICoreConfig& name##Flag(bool) { return *this; }
    PYASC_FLAG(DynamicCompileStatic) PYASC_FLAG(DynamicRankSupport) PYASC_FLAG(DynamicShapeSupport) PYASC_FLAG(DynamicFormat)
    PYASC_FLAG(NeedCheckSupport) PYASC_FLAG(PrecisionReduce)
#undef PYASC_FLAG
};

struct OpAICoreDef {
    std::string op;
    OpAICoreDef& SetTiling(pyasc::Step<gert::TilingContext> step) { return pyasc::functionsOf(op.c_str()).tiling = step, *this; }
    OpAICoreDef& SetCheckSupport(ge::graphStatus (*)(const ge::Operator&, ge::AscendString&)) { return *this; }
    OpAICoreDef& AddConfig(const char* soc, const OpAICoreConfig& config = {}) { return pyasc::call("config", op, soc, config.pyascScope), *this; }
};

class OpDef : public OpScope {
    OpAICoreDef core_;

public:
    explicit OpDef(const char* name) : OpScope{name}, core_{name} { pyasc::call("operator", name); }
    OpAttrDef& Attr(const char* name) { return OpAttrDef::of(pyascScope, "attr", name); }
    OpAICoreDef& AICore() { return core_; }
    OpDef& SetInferShape(pyasc::Step<gert::InferShapeContext> step) { return pyasc::functionsOf(core_.op.c_str()).inferShape = step, *this; }
    OpDef& SetInferShapeRange(pyasc::Step<gert::InferShapeRangeContext>) { return *this; }
    OpDef& SetInferDataType(pyasc::Step<gert::InferDataTypeContext> step) { return pyasc::functionsOf(core_.op.c_str()).inferDataType = step, *this; }
};
}  // namespace ops
