// Tensors are plain values, so that copies, views and casts cost no call.
#pragma once

namespace AscendC {
struct ShapeInfo {
    uint32_t shape[K_MAX_DIM] = {}, originalShape[K_MAX_DIM] = {};
    uint8_t shapeDim = 0, originalShapeDim = 0;
    DataFormat dataFormat = DataFormat::ND;

    ShapeInfo() = default;
    ShapeInfo(uint8_t rank, const uint32_t dims[], DataFormat format = DataFormat::ND) : ShapeInfo(rank, dims, rank, dims, format) {}
    ShapeInfo(uint8_t rank, const uint32_t dims[], uint8_t originalRank, const uint32_t originalDims[], DataFormat format = DataFormat::ND)
        : shapeDim(rank), originalShapeDim(originalRank), dataFormat(format)
    {
        for (uint32_t i = 0; i < K_MAX_DIM; ++i) shape[i] = i < rank ? dims[i] : 0, originalShape[i] = i < originalRank ? originalDims[i] : 0;
    }
    friend void put(pyasc::Wire, const ShapeInfo& s)
    {
        pyasc::putList("struct", "ShapeInfo", pyasc::items(s.shape, s.shapeDim), pyasc::items(s.originalShape, s.originalShapeDim), s.dataFormat);
    }
};
}  // namespace AscendC

namespace pyasc {
template <class T> constexpr int64_t bytesOf(int64_t count) { return std::is_same_v<T, Int4> ? count / 2 : count * uint64_t(sizeof(T)); }

struct Shaped {
    AscendC::ShapeInfo shapeInfo_;
    void SetShapeInfo(const AscendC::ShapeInfo& shape) { shapeInfo_ = shape; }
    AscendC::ShapeInfo GetShapeInfo() const { return shapeInfo_; }
};

// What `a + b` gives. Assigning it to a tensor runs the instruction.
template <class Run> struct Deferred { Run run; };
}  // namespace pyasc

namespace AscendC {
template <class T> class GlobalTensor : public pyasc::Shaped {
public:
    using PrimType = T;
    void SetGlobalBuffer(T* buffer, uint64_t count = 0) { base_ = buffer, offset_ = 0, count_ = count; }
    GlobalTensor operator[](uint64_t index) const
    {
        GlobalTensor view = *this;
        view.offset_ += pyasc::bytesOf<T>(index), view.count_ -= count_ ? index : 0;
        return view;
    }
    T* GetPhyAddr(uint64_t index = 0) const { return (T*)(uintptr_t(base_) + offset_ + pyasc::bytesOf<T>(index)); }
    T& operator()(uint64_t index) const { return *pyasc::ask("element", (*this)[index]).template get<T*>(); }
    uint64_t GetSize() const { return count_; }
    template <class U> GlobalTensor<U> ReinterpretCast() const
    {
        return {*this, (U*)base_, offset_, count_ * pyasc::bytesOf<T>(2) / pyasc::bytesOf<U>(2)};
    }
#include "generated/GlobalTensor.h"

    GlobalTensor() = default;
    explicit GlobalTensor(pyasc::Answer answer) { answer.into(base_, count_); }
    GlobalTensor(const Shaped& shape, T* base, int64_t offset, uint64_t count) : Shaped(shape), base_(base), offset_(offset), count_(count) {}
    friend void put(pyasc::Wire, const GlobalTensor& t) { pyasc::putList("global", pyasc::dtypeName<T>(), uint64_t(t.base_), t.offset_, t.count_); }

private:
    const GlobalTensor& twin() const { return *this; }
    T* base_ = nullptr;  // apart from the offset, so that an overrun is blamed on the right array
    int64_t offset_ = 0;
    uint64_t count_ = 0;
};

template <class T> class LocalTensor : public pyasc::Shaped {
public:
    using PrimType = T;
    LocalTensor() = default;
    LocalTensor(TPosition position, uint32_t address, uint32_t count) : handle_(pyasc::make("LocalTensor", pyasc::Type<T>{}, position, address, count)) {}
    LocalTensor operator[](uint32_t index) const { return LocalTensor(handle_, offset_ + pyasc::bytesOf<T>(int32_t(index)), *this); }
    template <class U> LocalTensor<U> ReinterpretCast() const { return LocalTensor<U>(handle_, offset_, *this); }
    T& operator()(uint32_t index) const { return *pyasc::ask("element", (*this)[index]).template get<T*>(); }
    void SetSize(uint32_t count) { change("SetSize", count); }
    void SetBufferLen(uint32_t bytes) { change("SetBufferLen", bytes); }
    template <class U> void SetAddrWithOffset(const LocalTensor<U>& src, uint32_t offset) { change("SetAddrWithOffset", src, offset); }
    template <class Run> const LocalTensor& operator=(const pyasc::Deferred<Run>& value) const { return value.run(*this), *this; }
#include "generated/LocalTensor.h"

    explicit LocalTensor(pyasc::Handle handle, int64_t offset = 0, const Shaped& shape = {}) : Shaped(shape), handle_(handle), offset_(offset) {}
    friend void put(pyasc::Wire, const LocalTensor& t)
    {
        if (t.shapeInfo_.shapeDim) pyasc::putList("local", pyasc::dtypeName<T>(), t.handle_.number, t.offset_, t.shapeInfo_);
        else pyasc::putList("local", pyasc::dtypeName<T>(), t.handle_.number, t.offset_);
    }

private:
    const LocalTensor& twin() const { return *this; }
    template <class... A> void change(const char* method, const A&... arguments)
    {
        handle_ = pyasc::make("changed", *this, method, arguments...), offset_ = 0;
    }
    pyasc::Handle handle_;
    int64_t offset_ = 0;
};

// A list is a byte offset to its table of addresses, then each tensor's rank and dimensions, and then that table.
template <class T> class TensorDesc {
public:
    void SetShapeAddr(uint64_t* shape) { shape_ = shape; }
    uint64_t GetDim() const { return rank_; }
    uint64_t GetIndex() const { return index_; }
    uint64_t GetShape(uint32_t axis) const { return shape_[axis]; }
    T* GetDataPtr() const { return data_; }
    GlobalTensor<T> GetDataObj() const
    {
        uint64_t count = 1;
        for (uint32_t axis = 0; axis < rank_; ++axis) count *= shape_[axis];
        return {{}, data_, 0, count};
    }

private:
    friend class ListTensorDesc;
    uint64_t *shape_ = nullptr, rank_ = 0, index_ = 0;
    T* data_ = nullptr;
};

class ListTensorDesc {
public:
    ListTensorDesc() = default;
    ListTensorDesc(void* list, uint32_t = ~0u, uint32_t = ~0u) { Init(list); }
    void Init(void* list, uint32_t = ~0u, uint32_t = ~0u) { words_ = static_cast<uint64_t*>(list); }
    template <class T> T* GetDataPtr(uint32_t index) const { return (T*)words_[words_[0] / 8 + index]; }
    uint32_t GetSize() const
    {
        uint32_t count = 0;
        for (uint64_t at = 1, end = words_[0] / 8; at < end; at = next(at)) ++count;
        return count;
    }
    template <class T> void GetDesc(TensorDesc<T>& desc, uint32_t index) const
    {
        uint64_t at = 1;
        for (uint32_t i = 0; i < index; ++i) at = next(at);
        desc.rank_ = uint32_t(words_[at]), desc.index_ = index, desc.data_ = GetDataPtr<T>(index);
        for (uint32_t axis = 0; desc.shape_ && axis < desc.rank_; ++axis) desc.shape_[axis] = words_[at + 1 + axis];
    }

private:
    uint64_t next(uint64_t at) const { return at + 1 + uint32_t(words_[at]); }
    uint64_t* words_ = nullptr;
};
}  // namespace AscendC
