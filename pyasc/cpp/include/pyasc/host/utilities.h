// Ops::Base: arithmetic, shapes and shared inference.
#pragma once
#include <cmath>
#include <limits>
#include "op_kernel/math_util.h"
#include "pyasc/host/logs.h"

#define OPBASE_API

namespace Ops::Base {
template <class T> bool IsFloatEqual(T a, T b) { return std::fabs(a - b) <= std::numeric_limits<T>::epsilon(); }

template <class Context> uint32_t GetUbBlockSize(const Context*) { return 32; }
template <class Context> uint32_t GetVRegSize(const Context*) { return 256; }
template <class Context> uint32_t GetCacheLineSize(const Context*) { return 512; }
template <class Context> uint32_t GetAivCoreNum(const Context*) { return platform_ascendc::PlatformAscendC().GetCoreNumAiv(); }
template <class Context> uint32_t GetUbSize(const Context*)
{
    uint64_t size;
    return platform_ascendc::PlatformAscendC().GetCoreMemSize(platform_ascendc::CoreMemType::UB, size), size;
}

template <int fraction> struct HostFloat16 {
    uint16_t val = 0;
    HostFloat16() = default;
    HostFloat16(float value) : val(pyasc::narrow(value, fraction)) {}
    operator float() const { return pyasc::widen(val, fraction); }
};
using fp16_t = HostFloat16<10>;
using bfloat16 = HostFloat16<7>;

inline bool IsUnknownRank(const gert::Shape& shape) { return shape == gert::Shape{ge::UNKNOWN_DIM_NUM}; }
inline bool IsUnknownShape(const gert::Shape& shape) { return std::count(&shape[0], &shape[0] + shape.GetDimNum(), ge::UNKNOWN_DIM); }
inline ge::graphStatus SetUnknownRank(gert::Shape& shape) { return shape = {ge::UNKNOWN_DIM_NUM}, ge::GRAPH_SUCCESS; }
inline ge::graphStatus SetUnknownShape(int64_t rank, gert::Shape& shape)
{
    for (shape.SetScalar(); rank-- > 0;) shape.AppendDim(ge::UNKNOWN_DIM);
    return ge::GRAPH_SUCCESS;
}

template <class T> void GetValueToShape(const gert::Tensor* tensor, gert::Shape& shape)
{
    shape.SetScalar();
    for (int64_t i = 0; i < tensor->GetShapeSize(); ++i) shape.AppendDim(tensor->GetData<T>()[i]);
}
template <class Context> bool GetConstIntToShape(const Context* context, int64_t input, gert::Shape& shape)
{
    const gert::Tensor* tensor = context->GetInputTensor(input);
    if (!tensor || !tensor->GetAddr()) return false;
    if (tensor->dtype == ge::DT_INT32 || tensor->dtype == ge::DT_UINT32) return GetValueToShape<int32_t>(tensor, shape), true;
    if (tensor->dtype == ge::DT_INT64 || tensor->dtype == ge::DT_UINT64) return GetValueToShape<int64_t>(tensor, shape), true;
    return false;
}
template <class Context, class T> bool GetConstInt(const Context* context, int64_t input, T& value)
{
    gert::Shape values;
    return GetConstIntToShape(context, input, values) && values.GetDimNum() && (value = T(values[0]), true);
}

inline bool BroadcastShape(const std::vector<const gert::Shape*>& shapes, gert::Shape* out)
{
    gert::Shape whole;
    for (const gert::Shape* shape : shapes) {
        while (whole.GetDimNum() < shape->GetDimNum()) whole.AppendDim(1);
    }
    for (const gert::Shape* shape : shapes) {
        for (size_t i = 0, at = whole.GetDimNum() - shape->GetDimNum(); i < shape->GetDimNum(); ++i, ++at) {
            if (whole[at] == 1) whole[at] = (*shape)[i];
            if ((*shape)[i] != 1 && (*shape)[i] != whole[at]) return OP_LOGE(, "%s does not broadcast with %s", ToString(*shape), ToString(whole)), false;
        }
    }
    return *out = whole, true;
}
inline bool BroadcastShape(const gert::Shape* a, const gert::Shape* b, gert::Shape* out) { return BroadcastShape({a, b}, out); }

inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context, size_t inputs)
{
    std::vector<const gert::Shape*> shapes;
    for (size_t i = 0; i < inputs && context->GetInputShape(i); ++i) shapes.push_back(context->GetInputShape(i));
    for (size_t i = 0; i < context->GetComputeNodeOutputNum(); ++i) {
        if (!BroadcastShape(shapes, context->GetOutputShape(i))) return ge::GRAPH_FAILED;
    }
    return ge::GRAPH_SUCCESS;
}
inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context) { return InferShape4Broadcast(context, 2); }
inline ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context) { return InferShape4Broadcast(context, 1); }

// No axes means all of them.
template <class T> ge::graphStatus ReduceDims(const gert::Shape* shape, const T* axes, int32_t count, bool keep, gert::Shape* out)
{
    const int64_t rank = shape->GetDimNum(), limit = std::max<int64_t>(rank, 1);
    uint32_t reduced = count ? 0 : ~0u;
    for (int32_t i = 0; i < count; ++i) {
        OP_CHECK_IF(axes[i] < -limit || axes[i] >= limit, OP_LOGE(, "%s has no axis %ld", ToString(*shape), int64_t(axes[i])), return ge::GRAPH_FAILED)
        reduced |= 1 << (axes[i] + limit) % limit;
    }
    gert::Shape result;
    for (int64_t i = 0; i < rank; ++i) {
        if (keep || !(reduced >> i & 1)) result.AppendDim(reduced >> i & 1 ? 1 : (*shape)[i]);
    }
    return *out = result, ge::GRAPH_SUCCESS;
}
template <class T> ge::graphStatus ReduceDimsWithKeepDims(const gert::Shape* shape, const T* axes, int32_t count, gert::Shape* out)
{
    return ReduceDims(shape, axes, count, true, out);
}
template <class T> ge::graphStatus ReduceDimsWithoutKeepDims(const gert::Shape* shape, const T* axes, int32_t count, gert::Shape* out)
{
    return ReduceDims(shape, axes, count, false, out);
}
// The axes are the second input, and keep_dims is the first attribute.
inline ge::graphStatus InferShape4Reduce(gert::InferShapeContext* context)
{
    gert::Shape axes;
    GetConstIntToShape(context, 1, axes);
    const bool* keep = context->GetAttrs()->GetBool(0);
    return ReduceDims(context->GetInputShape(0), &axes[0], axes.GetDimNum(), keep && *keep, context->GetOutputShape(0));
}
}  // namespace Ops::Base
