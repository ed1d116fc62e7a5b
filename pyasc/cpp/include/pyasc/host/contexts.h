// What inference and tiling functions are given. operator_host.cpp fills it.
#pragma once
#include <algorithm>
#include <cstring>
#include "pyasc/host/ge.h"
#include "pyasc/host/platform.h"

namespace gert {
class Shape {
public:
    static constexpr size_t kMaxDimNum = 25;
    static constexpr int64_t kInvalidDimValue = INT64_MIN;
    Shape() = default;
    Shape(const std::initializer_list<int64_t>& dims) { for (int64_t extent : dims) AppendDim(extent); }
    size_t GetDimNum() const { return rank_; }
    void SetDimNum(size_t rank) { rank_ = rank; }
    int64_t GetDim(size_t i) const { return i < kMaxDimNum ? dims_[i] : kInvalidDimValue; }
    void SetDim(size_t i, int64_t extent) { if (i < kMaxDimNum) dims_[i] = extent, rank_ = std::max(rank_, i + 1); }
    Shape& AppendDim(int64_t extent) { return SetDim(rank_, extent), *this; }
    const int64_t& operator[](size_t i) const { return dims_[i]; }
    int64_t& operator[](size_t i) { return dims_[i]; }
    bool IsScalar() const { return !rank_; }
    void SetScalar() { rank_ = 0; }
    int64_t GetShapeSize() const
    {
        int64_t size = 1;
        for (size_t i = 0; i < rank_; ++i) size *= dims_[i];
        return size;
    }
    bool operator==(const Shape& other) const { return std::equal(dims_, dims_ + rank_, other.dims_, other.dims_ + other.rank_); }
    bool operator!=(const Shape& other) const { return !(*this == other); }

private:
    size_t rank_ = 0;
    int64_t dims_[kMaxDimNum] = {};
};

struct Stride : Shape {
    int64_t GetStride(size_t i) const { return GetDim(i); }
};

class StorageShape {
    Shape origin_, storage_;

public:
    StorageShape() = default;
    StorageShape(const std::initializer_list<int64_t>& origin, const std::initializer_list<int64_t>& storage) : origin_(origin), storage_(storage) {}
    const Shape& GetShape() const { return origin_; }
    const Shape& GetOriginShape() const { return origin_; }
    const Shape& GetStorageShape() const { return storage_; }
    Shape& MutableShape() { return origin_; }
    Shape& MutableOriginShape() { return origin_; }
    Shape& MutableStorageShape() { return storage_; }
    bool operator==(const StorageShape& other) const { return origin_ == other.origin_ && storage_ == other.storage_; }
    bool operator!=(const StorageShape& other) const { return !(*this == other); }
};

template <class T> struct Range {
    T *least = nullptr, *most = nullptr;
    T* GetMin() const { return least; }
    T* GetMax() const { return most; }
    void SetMin(T* value) { least = value; }
    void SetMax(T* value) { most = value; }
};

struct StorageFormat {
    ge::Format format = ge::FORMAT_ND;
    ge::Format GetStorageFormat() const { return format; }
    ge::Format GetOriginFormat() const { return format; }
};

struct CompileTimeTensorDesc : StorageFormat {
    ge::DataType dtype = ge::DT_UNDEFINED;
    ge::DataType GetDataType() const { return dtype; }
    const StorageFormat& GetFormat() const { return *this; }
};

struct Tensor : CompileTimeTensorDesc {
    StorageShape shape;
    Stride stride;
    const void* data = nullptr;  // only of an input whose values the operator says that it reads
    const StorageShape& GetShape() const { return shape; }
    const Shape& GetStorageShape() const { return shape.GetStorageShape(); }
    const Shape& GetOriginShape() const { return shape.GetOriginShape(); }
    int64_t GetShapeSize() const { return GetStorageShape().GetShapeSize(); }
    size_t GetSize() const { return ge::GetSizeInBytes(GetShapeSize(), dtype); }
    const void* GetAddr() const { return data; }
    template <class T> const T* GetData() const { return static_cast<const T*>(data); }
};

// Its items follow it in memory.
struct ContinuousVector {
    size_t size;
    size_t GetSize() const { return size; }
    size_t GetCapacity() const { return size; }
    const void* GetData() const { return this + 1; }
};
template <class T> struct TypedContinuousVector : ContinuousVector {
    const T* GetData() const { return static_cast<const T*>(ContinuousVector::GetData()); }
};

struct RuntimeAttrs {
    std::vector<const void*> values;
    size_t GetAttrNum() const { return values.size(); }
    template <class T> const T* GetAttrPointer(size_t i) const { return i < values.size() ? static_cast<const T*>(values[i]) : nullptr; }
    const int64_t* GetInt(size_t i) const { return GetAttrPointer<int64_t>(i); }
    const float* GetFloat(size_t i) const { return GetAttrPointer<float>(i); }
    const bool* GetBool(size_t i) const { return GetAttrPointer<bool>(i); }
    const char* GetStr(size_t i) const { return GetAttrPointer<char>(i); }
    const TypedContinuousVector<int64_t>* GetListInt(size_t i) const { return GetAttrPointer<TypedContinuousVector<int64_t>>(i); }
    const TypedContinuousVector<float>* GetListFloat(size_t i) const { return GetAttrPointer<TypedContinuousVector<float>>(i); }
};

struct TilingData {
    void* data;
    size_t capacity, size;
    void* GetData() const { return data; }
    size_t GetCapacity() const { return capacity; }
    size_t GetDataSize() const { return size; }
    void SetDataSize(size_t bytes) { size = bytes; }
    template <class T> ge::graphStatus Append(const T* values, size_t count)
    {
        if (size + count * sizeof(T) > capacity) return ge::GRAPH_FAILED;
        memmove(static_cast<char*>(data) + size, values, count * sizeof(T));
        return size += count * sizeof(T), ge::GRAPH_SUCCESS;
    }
    template <class T> ge::graphStatus Append(const T& value) { return Append(&value, 1); }
};

struct AnchorInstanceInfo {
    size_t start, count;
    size_t GetInstanceStart() const { return start; }
    size_t GetInstanceNum() const { return count; }
};
}  // namespace gert

namespace pyasc {
// An operator's inputs or its outputs. A port has one tensor, a list of them, or none.
struct Ports {
    mutable std::vector<gert::Tensor> tensors;
    std::vector<gert::AnchorInstanceInfo> ports;
    gert::Tensor* tensor(size_t i) const { return i < tensors.size() ? &tensors[i] : nullptr; }
    const gert::AnchorInstanceInfo* port(size_t i) const { return i < ports.size() ? &ports[i] : nullptr; }
    gert::Tensor* tensor(size_t i, size_t j) const { return port(i) && j < ports[i].count ? tensor(ports[i].start + j) : nullptr; }
};
inline const gert::Tensor* itself(const gert::Tensor* tensor) { return tensor; }
inline gert::Shape* shapeOf(gert::Tensor* tensor) { return tensor ? &tensor->shape.MutableOriginShape() : nullptr; }
inline const gert::StorageShape* storageOf(const gert::Tensor* tensor) { return tensor ? &tensor->shape : nullptr; }
inline const gert::Stride* strideOf(const gert::Tensor* tensor) { return tensor ? &tensor->stride : nullptr; }
inline ge::DataType dtypeOf(const gert::Tensor* tensor) { return tensor ? tensor->dtype : ge::DT_UNDEFINED; }
inline gert::Range<gert::Shape>* rangeOf(gert::Tensor* tensor) { return tensor ? new gert::Range<gert::Shape>{shapeOf(tensor), shapeOf(tensor)} : nullptr; }
}  // namespace pyasc

#define PYASC_INPUT_GETTERS(Result, What, of) \
    Result GetInput##What(size_t i) const { return pyasc::of(node->inputs.tensor(i)); } \
    Result GetOptionalInput##What(size_t i) const { return GetDynamicInput##What(i, 0); } \
    Result GetRequiredInput##What(size_t i) const { return GetDynamicInput##What(i, 0); } \
    Result GetDynamicInput##What(size_t i, size_t j) const { return pyasc::of(node->inputs.tensor(i, j)); }

namespace gert {
struct ComputeNodeInfo {
    const char* type;
    pyasc::Ports inputs, outputs;
    RuntimeAttrs attrs;
    const char* GetNodeName() const { return type; }
    const char* GetNodeType() const { return type; }
    size_t GetInputsNum() const { return inputs.tensors.size(); }
    size_t GetOutputsNum() const { return outputs.tensors.size(); }
    size_t GetIrInputsNum() const { return inputs.ports.size(); }
    size_t GetIrOutputsNum() const { return outputs.ports.size(); }
    const AnchorInstanceInfo* GetInputInstanceInfo(size_t i) const { return inputs.port(i); }
    const AnchorInstanceInfo* GetOutputInstanceInfo(size_t i) const { return outputs.port(i); }
};

class ExtendedKernelContext {
public:
    const ComputeNodeInfo* node;
    const char* GetNodeName() const { return node->type; }
    const char* GetNodeType() const { return node->type; }
    const RuntimeAttrs* GetAttrs() const { return &node->attrs; }
    const ComputeNodeInfo* GetComputeNodeInfo() const { return node; }
    size_t GetComputeNodeInputNum() const { return node->GetInputsNum(); }
    size_t GetComputeNodeOutputNum() const { return node->GetOutputsNum(); }
    const AnchorInstanceInfo* GetIrInputInstanceInfo(size_t i) const { return node->inputs.port(i); }
    const AnchorInstanceInfo* GetIrOutputInstanceInfo(size_t i) const { return node->outputs.port(i); }
    PYASC_INPUT_GETTERS(const CompileTimeTensorDesc*, Desc, itself)
    const CompileTimeTensorDesc* GetOutputDesc(size_t i) const { return node->outputs.tensor(i); }
};

class InferShapeContext : public ExtendedKernelContext {
public:
    PYASC_INPUT_GETTERS(const Shape*, Shape, shapeOf)
    PYASC_INPUT_GETTERS(const Tensor*, Tensor, itself)
    Shape* GetOutputShape(size_t i) const { return pyasc::shapeOf(node->outputs.tensor(i)); }
};

class InferDataTypeContext : public ExtendedKernelContext {
public:
    PYASC_INPUT_GETTERS(ge::DataType, DataType, dtypeOf)
    ge::DataType GetOutputDataType(size_t i) const { return pyasc::dtypeOf(node->outputs.tensor(i)); }
    ge::graphStatus SetOutputDataType(size_t i, ge::DataType dtype)
    {
        return node->outputs.tensor(i) ? node->outputs.tensor(i)->dtype = dtype, ge::GRAPH_SUCCESS : ge::GRAPH_FAILED;
    }
};

class InferShapeRangeContext : public ExtendedKernelContext {
public:
    PYASC_INPUT_GETTERS(Range<Shape>*, ShapeRange, rangeOf)
    Range<Shape>* GetOutputShapeRange(size_t i) const { return pyasc::rangeOf(node->outputs.tensor(i)); }
};

class PlatformContext : public ExtendedKernelContext {
public:
    mutable fe::PlatFormInfos platform;
    void* compileInfo;
    fe::PlatFormInfos* GetPlatformInfo() const { return &platform; }
};

class TilingParseContext : public PlatformContext {
public:
    template <class Info> Info* GetCompiledInfo() const { return static_cast<Info*>(compileInfo); }
    const char* GetCompiledJson() const { return "{}"; }
};

class TilingContext : public PlatformContext {
public:
    TilingData tiling;
    uint64_t key;
    uint32_t blocks;
    bool needsZeros;
    size_t workspaces[16], workspaceCount;

    PYASC_INPUT_GETTERS(const StorageShape*, Shape, storageOf)
    PYASC_INPUT_GETTERS(const Tensor*, Tensor, itself)
    PYASC_INPUT_GETTERS(const Stride*, Stride, strideOf)
    const StorageShape* GetOutputShape(size_t i) const { return pyasc::storageOf(node->outputs.tensor(i)); }
    bool InputIsView(size_t) const { return false; }
    int32_t GetDeterministic() const { return 0; }
    const void* GetCompileInfo() const { return compileInfo; }
    template <class Info> const Info* GetCompileInfo() const { return static_cast<const Info*>(compileInfo); }

    uint32_t GetBlockDim() const { return blocks; }
    uint64_t GetTilingKey() const { return key; }
    size_t GetWorkspaceNum() const { return workspaceCount; }
    ge::graphStatus SetBlockDim(uint32_t count) { return blocks = count, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetSimdNumBlocks(uint32_t count) { return SetBlockDim(count); }
    ge::graphStatus SetTilingKey(uint64_t value) { return key = value, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetNeedAtomic(bool value) { return needsZeros = value, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetScheduleMode(uint32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetLocalMemorySize(uint32_t) { return ge::GRAPH_SUCCESS; }
    size_t* GetWorkspaceSizes(size_t count) { return count > 16 ? nullptr : (workspaceCount = count, workspaces); }
    TilingData* GetRawTilingData() { return &tiling; }
    template <class S> S* GetTilingData() { return sizeof(S) > tiling.capacity ? nullptr : (tiling.size = sizeof(S), static_cast<S*>(tiling.data)); }
};
}  // namespace gert
