// Every name that an operator's host code may use, in one file to keep the build short.
#include "every_name_tiling_key.h"
#include "every_path.h"
#include "limits_of_ours.h"
#include "every_name_tiling_data.h"

using namespace ge;
using namespace Ops::Base;
using namespace AscendC;
#define CHECK(...) OP_CHECK_IF(!(__VA_ARGS__), OP_LOGE(context, "failed at line %d", __LINE__), return GRAPH_FAILED);

namespace ge {
REG_OP(EveryName).INPUT(a, TensorType({DT_FLOAT})).OPTIONAL_INPUT(b, "T").DYNAMIC_INPUT(c, "T").OUTPUT(d, "T").DYNAMIC_OUTPUT(e, "T")
    .ATTR(f, Int, 0).REQUIRED_ATTR(g, Int).DATATYPE(T, TensorType({DT_FLOAT})).OP_END_FACTORY_REG(EveryName)
}

namespace optiling {
struct Info { uint32_t cores; };
graphStatus TileForAnotherChip(gert::TilingContext*);

static graphStatus Parse(gert::TilingParseContext* context)
{
    using namespace platform_ascendc;
    fe::PlatFormInfos* infos = context->GetPlatformInfo();
    const PlatformAscendC chip(infos);
    uint64_t ub, l2, l0;
    string text;
    fe::PlatformInfo info;
    fe::OptionalInfo optional;
    chip.GetCoreMemSize(CoreMemType::UB, ub), chip.GetCoreMemSize(CoreMemType::L2, l2), infos->GetLocalMemSize(fe::LocalMemType::L0_A, l0);
    CHECK(ub == GetUbSize(context) && ub == 196352 && l2 > ub && l0 == 65536 && chip.GetLibApiWorkSpaceSize() == 16 << 20)
    CHECK(chip.GetCoreNum() == 2 * chip.GetCoreNumAic() && !chip.GetCoreNumVector() && chip.CalcTschBlockDim(5, 24, 48) == 3)
    CHECK(chip.GetSocVersion() == SocVersion::ASCEND910B && chip.GetCurNpuArch() == NpuArch::DAV_2201 && chip.GetVecRegLen() == GetVRegSize(context))
    CHECK(infos->GetCoreNum() == infos->GetCoreNumByType("VectorCore") && GetAivCoreNum(context) == chip.GetCoreNumAiv())
    CHECK(infos->GetPlatformResWithLock("version", "Short_SoC_version", text) && GetUbBlockSize(context) == 32 && GetCacheLineSize(context))
    CHECK(!fe::PlatformInfoManager::Instance().GetPlatformInfoWithOutSocVersion(info, optional) && info.str_info.short_soc_version == text)
    CHECK(context->GetCompiledJson() && !IsRegbaseSocVersion(context) && !context->GetCompiledInfo<Info>()->cores)
    context->GetCompiledInfo<Info>()->cores = chip.GetCoreNumAiv();
    return GRAPH_SUCCESS;
}

static graphStatus Utilities(gert::TilingContext* context)
{
    uint32_t size;
    char text[4] = "a";
    gert::Shape a{4, 1}, b, out;
    const int32_t axes[] = {-1};
    CHECK(GetSizeByDataType(DT_BF16) == 2 && GetSizeInBytes(3, DT_INT4) == 2 && TypeUtils::GetDataTypeLength(ge::DataType::DT_COMPLEX64, size) && size == 8)
    CHECK(GetPrimaryFormat(0x102) == FORMAT_ND && TypeUtils::FormatToSerialString(FORMAT_NCL) == GetFormatName(FORMAT_NCL) && DT_MAX == 42)
    CHECK(ToString(DT_BOOL) == TypeUtils::DataTypeToAscendString(DT_BOOL).GetString() && ToString(FORMAT_ND) == TypeUtils::FormatToAscendString(FORMAT_ND).GetString())
    CHECK(CeilDiv(7, 2) == 4 && FloorDiv(7, 2) == 3 && CeilAlign(7, 4) == 8 && FloorAlign(7, 4) == 4 && IsFloatEqual<float>(fp16_t(1.5f), bfloat16(1.5f)))
    CHECK(fp16_t(1.0f).val == 0x3C00 && EnsureNotScalar(b) == gert::Shape{1} && b.IsScalar() && b.GetShapeSize() == 1 && !CheckLogLevel(OP, DLOG_DEBUG))
    CHECK(BroadcastShape(&a, &b.AppendDim(3), &out) && Shape2String(out) == "[4, 3]" && BroadcastShape({&a, &b, &a}, &out))
    CHECK(!ReduceDimsWithKeepDims(&out, axes, 1, &b) && b == a && !ReduceDimsWithoutKeepDims(&out, axes, 1, &b) && b != a && b[0] == 4)
    SetUnknownRank(a), SetUnknownShape(2, b), out.SetScalar(), out.SetDim(1, 5), out.SetDimNum(2);
    CHECK(IsUnknownRank(a) && IsUnknownShape(b) && out.GetDim(1) == 5 && gert::StorageShape({1}, {2}) != gert::StorageShape())
    CHECK(strcat_s(text, 4, "b") == EOK && memcpy_s(text, 4, "12345", 5) != EOK && !memset_s(text, 4, 'c', 1) && GetSafeStr(text) == string("cb"))
    CHECK(GetOpInfo(context) == context->GetNodeType() && likely(ge::Shape({2, 3}).GetShapeSize() == 6))
    return GRAPH_SUCCESS;
}

#define INVALID(log) log(context, "x", "1", "2");
#define LOG(log) log(context, "%d", 1);
static graphStatus Logs(gert::TilingContext* context)
{
    INVALID(OP_LOGE_FOR_INVALID_DTYPE) INVALID(OP_LOGE_FOR_INVALID_SHAPEDIM) INVALID(OP_LOGE_FOR_INVALID_SHAPESIZE)
    INVALID(OP_LOGE_FOR_INVALID_VALUE) INVALID(OP_LOGE_FOR_INVALID_LISTSIZE) INVALID(OP_LOGE_FOR_INVALID_FORMAT)
    INVALID(OP_LOGE_FOR_INVALID_TENSORNUM) INVALID(OP_LOGE_FOR_INVALID_SHAPE) INVALID(OP_LOGE_FOR_INVALID_STRIDE)
    INVALID(OP_LOGE_WITH_INVALID_INPUT_DTYPE) INVALID(OP_LOGE_FOR_INVALID_SHAPE_WITH_REASON)
    INVALID(OP_LOGE_FOR_INVALID_DTYPE_WITH_REASON) INVALID(OP_LOGE_FOR_INVALID_SHAPESIZES_WITH_REASON)
    INVALID(OP_LOGE_FOR_INVALID_TENSORNUMS_WITH_REASON) INVALID(OP_LOGE_FOR_INVALID_VALUE_WITH_REASON)
    INVALID(OP_LOGE_FOR_INVALID_SHAPES_WITH_REASON) INVALID(OP_LOGE_FOR_INVALID_DTYPES_WITH_REASON)
    INVALID(OP_LOGE_FOR_INVALID_SHAPEDIMS_WITH_REASON) INVALID(OP_LOGE_FOR_INVALID_SHAPEDIM_WITH_REASON)
    INVALID(OP_LOGE_FOR_INVALID_SHAPESIZE_WITH_REASON) INVALID(OP_LOGE_FOR_INVALID_VALUES_WITH_REASON)
    INVALID(OP_LOGE_FOR_INVALID_FORMATS_WITH_REASON) INVALID(OP_LOGE_FOR_INVALID_CONFIG_WITH_REASON)
    LOG(OP_LOGE_WITHOUT_REPORT) LOG(D_OP_LOGE) LOG(OP_LOGI) LOG(OP_LOGW) LOG(D_OP_LOGD) LOG(D_OP_LOGI) LOG(D_OP_LOGW)
    LOG(REPORT_INNER_ERR_MSG) LOG(OPS_LOG_W) LOG(OPS_LOG_I) LOG(OPS_LOG_D) LOG(OPS_REPORT_VECTOR_INNER_ERR)
    LOG(OPS_REPORT_CUBE_INNER_ERR) LOG(VECTOR_INNER_ERR_REPORT_TILIING)
    OP_CHECK(false, OP_LOGE(context, "never"), return GRAPH_SUCCESS);
    OPS_CHECK(false, OP_LOGE(context, "never"), return GRAPH_SUCCESS);
    if (context) OP_CHECK_IF(false, OP_LOGE(context, "never"), return GRAPH_SUCCESS); else return GRAPH_SUCCESS;
    OP_TILING_CHECK(false, OP_LOGE(context, "never"), return GRAPH_SUCCESS);
    OPS_LOG_E_IF_NULL(context, context->GetOutputDesc(1), return GRAPH_PARAM_OUT_OF_RANGE);
    return GRAPH_SUCCESS;
}

class Weighted : public TilingBaseClass {
    Outer data_;

public:
    using TilingBaseClass::TilingBaseClass;
    graphStatus GetShapeAttrsInfo() override { return Utilities(context_); }
    graphStatus GetPlatformInfo() override { return context_->GetCompileInfo<Info>()->cores && context_->GetCompileInfo() ? 0 : GRAPH_NULL_PTR; }
    bool IsCapable() override { return true; }
    graphStatus DoLibApiTiling() override { return data_.cube.set_baseM(48), GRAPH_SUCCESS; }
    graphStatus GetWorkspaceSize() override { return context_->GetWorkspaceSizes(1)[0] = 64, GRAPH_SUCCESS; }
    graphStatus PostTiling() override { return context_->SetBlockDim(1) | context_->SetScheduleMode(1) | context_->SetLocalMemorySize(0); }
    uint64_t GetTilingKey() const override { return context_->GetTilingKey(); }
    graphStatus DoOpTiling() override
    {
        gert::TilingContext* context = context_;
        const gert::RuntimeAttrs* attrs = context->GetAttrs();
        const size_t count = context->GetIrInputInstanceInfo(1)->GetInstanceNum();
        const gert::Tensor* x = context->GetDynamicInputTensor(1, 0);
        const bool hasBias = context->GetOptionalInputDesc(0);
        int64_t first;
        OP_CHECK_NULL_WITH_CONTEXT(context, x);
        CHECK(context->GetComputeNodeInfo()->GetInputInstanceInfo(2)->GetInstanceStart() == hasBias + count && GetConstInt(context, hasBias + count, first))
        CHECK(x->GetSize() == 4 * x->GetShapeSize() && x->GetFormat().GetStorageFormat() == FORMAT_ND && !context->GetDynamicInputShape(1, count))
        CHECK(!context->InputIsView(0) && context->GetInputStride(0)->GetStride(0) == 1 && !context->GetDeterministic())
        CHECK(attrs->GetAttrNum() == 8 && *attrs->GetAttrPointer<int32_t>(3) == -3 && *attrs->GetBool(4) && *attrs->GetInt(7) == 9)
        CHECK(attrs->GetListFloat(5)->GetData()[1] == 0.5f && static_cast<const bool*>(attrs->GetAttrPointer<gert::ContinuousVector>(6)->GetData())[1])
        if (const string mode = attrs->GetStr(2); mode != "plain") {
            if (mode == "crash") return *(volatile int*)nullptr;
            if (mode == "elsewhere") return TileForAnotherChip(context);
            if (mode == "logs") return Logs(context);
            OP_LOGD(context, "%d", undeclared);
            OP_LOGE_FOR_INVALID_DTYPE("op", "x", ToString(DT_INT8), "float");
            OP_LOGE_FOR_INVALID_SHAPESIZES_WITH_REASON(context, "a and b", string("1, 2").c_str(), "They differ");
            OPS_ERR_IF(true, OPS_LOG_E(string("op"), "no mode %s", mode), return GRAPH_FAILED);
        }
        data_.SetDataPtr(context->GetRawTilingData()->GetData());
        context->GetRawTilingData()->SetDataSize(data_.GetDataSize());
        std::copy_n(attrs->GetListInt(0)->GetData(), attrs->GetListInt(0)->GetSize(), data_.inner.get_weights());
        data_.inner.set_scale(*attrs->GetFloat(1));
        data_.set_flag(true);
        data_.set_length(std::min(x->GetShapeSize(), context->GetOutputShape(0)->GetStorageShape().GetShapeSize()));
        ASCENDC_TPL_SEL_PARAM(context, x->GetDataType(), count, hasBias, 20, FORMAT_ND, 6);
        CHECK(context->GetTilingKey() == ((count - 1) << 8 | hasBias << 12 | 20 << 13 | 2 << 21 | 1 << 29))
        return GRAPH_SUCCESS;
    }
};
struct Incapable : Weighted {
    using Weighted::Weighted;
    bool IsCapable() override { return false; }
};
REGISTER_TILING_TEMPLATE("EveryName", Weighted, 2);
REGISTER_OPS_TILING_TEMPLATE(EveryName, Incapable, 1);

static graphStatus Tile(gert::TilingContext* context) { return Ops::NN::Optiling::TilingRegistry::GetInstance().DoTilingImpl(context); }
IMPL_OP_OPTILING(EveryName).Tiling(Tile, 4096).TilingParse<Info>(Parse).TilingInputsDataDependency({2}).PrivateAttr("hidden", 9).GenSimplifiedKey(nullptr);
}  // namespace optiling

namespace ops {
static graphStatus Infer(gert::InferShapeContext* context)
{
    CHECK(!InferShape4Elewise(context) && !InferShape4Broadcast(context, 1) && *context->GetOutputShape(0) == *context->GetInputShape(0))
    GetValueToShape<int32_t>(context->GetRequiredInputTensor(2), *context->GetOutputShape(0));
    return GRAPH_SUCCESS;
}
static graphStatus InferType(gert::InferDataTypeContext* context) { return context->SetOutputDataType(0, context->GetDynamicInputDataType(1, 0)); }
static graphStatus InferRange(gert::InferShapeRangeContext* context) { return !context->GetInputShapeRange(0)->GetMax(); }
IMPL_OP_INFERSHAPE(EveryName).InferShape(Infer).InferDataType(InferType).InferShapeRange(InferRange).InputsDataDependency({2});
IMPL_OP(Another).InferOutDataTypeSameWithFirstInput().InferShape(InferShape4Reduce).InferShape(InferShape4Broadcast);

class EveryName : public OpDef {
public:
    explicit EveryName(const char* name) : OpDef(name)
    {
        Input("bias").ParamType(OPTIONAL).DataType({DT_COMPLEX64, DT_FLOAT}).Scalar().IgnoreContiguous().Version(1);
        Input("xs").ParamType(DYNAMIC).DataType({DT_INT8, DT_INT8}).FormatList({FORMAT_NCHW, FORMAT_ND}).AutoContiguous();
        Input("shape").DataTypeList({DT_INT32}).Format({FORMAT_ND}).UnknownShapeFormat({FORMAT_ND}).ValueDepend(REQUIRED, DependScope::TILING);
        Output("y").Follow("xs", FollowType::DTYPE).InitValue(0).InitValue({ScalarType::FLOAT32, 1});
        Attr("weights").AttrType(REQUIRED).ListInt();
        Attr("lambda").AttrType(OPTIONAL).Float(1);
        Attr("mode").AttrType(OPTIONAL).String("plain").Version(2);
        Attr("i").Int(-3), Attr("b").Bool(true), Attr("floats").ListFloat({1, 0.5}), Attr("bools").ListBool({false, true});
        OpAICoreConfig config("ascend910b"), other;
        config.DynamicCompileStaticFlag(true).DynamicRankSupportFlag(true).DynamicShapeSupportFlag(true).DynamicFormatFlag(true)
            .NeedCheckSupportFlag(false).PrecisionReduceFlag(true).ExtendCfgInfo("opFile.value", "entry_file").ExtendCfgInfo("opInterface.value", "entry");
        config.Input("xs").DataType({DT_COMPLEX64, DT_FLOAT});
        other.ExtendCfgInfo("opFile.value", "every_name_apt").Output("y").OutputShapeDependOnCompute();
        AICore().SetCheckSupport(nullptr).AddConfig("ascend910b", config).AddConfig("ascend950", other);
    }
};
OP_ADD(EveryName, optiling::Info);
}  // namespace ops
