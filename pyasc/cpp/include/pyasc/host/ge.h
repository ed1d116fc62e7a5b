// The namespace ge: dtypes, formats, shapes and statuses.
#pragma once
#include <cstdint>
#include <string>
#include <vector>
#include "pyasc/host/dtypes.h"

namespace ge {
using char_t = char;
using graphStatus = uint32_t;
using Status = uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF, GRAPH_PARAM_INVALID = 50331649, GRAPH_PARAM_OUT_OF_RANGE = 50331650,
                      GRAPH_NULL_PTR = 50331651;
constexpr int64_t UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;
enum DataType { PYASC_ALL_DTYPES(PYASC_DT) };
enum Format { PYASC_FORMATS(PYASC_FORMAT) };
class Operator;

class AscendString {
    std::string text_;

public:
    AscendString(const char* text = "") : text_(text ? text : "") {}
    const char* GetString() const { return text_.c_str(); }
    size_t GetLength() const { return text_.size(); }
};

class Shape {
    std::vector<int64_t> dims_;

public:
    Shape() = default;
    Shape(const std::vector<int64_t>& dims) : dims_(dims) {}
    size_t GetDimNum() const { return dims_.size(); }
    int64_t GetDim(size_t i) const { return i < dims_.size() ? dims_[i] : 0; }
    graphStatus SetDim(size_t i, int64_t extent) { return i < dims_.size() ? dims_[i] = extent, GRAPH_SUCCESS : GRAPH_FAILED; }
    std::vector<int64_t> GetDims() const { return dims_; }
    int64_t GetShapeSize() const
    {
        int64_t size = !dims_.empty();
        for (int64_t extent : dims_) size *= extent;
        return size;
    }
};
}  // namespace ge

namespace pyasc {
inline int bitsOf(ge::DataType type)
{
#define PYASC_CASE(name, number, bits) case number: return bits;
    switch (type) { PYASC_ALL_DTYPES(PYASC_CASE) }
#undef PYASC_CASE
    return 0;
}
}  // namespace pyasc

namespace ge {
// A type that is not whole bytes gives 1000 and its bits.
inline int GetSizeByDataType(DataType type)
{
    const int bits = pyasc::bitsOf(type);
    return !bits ? -1 : bits % 8 ? 1000 + bits : bits / 8;
}
inline int64_t GetSizeInBytes(int64_t count, DataType type) { return pyasc::bitsOf(type) ? (count * pyasc::bitsOf(type) + 7) / 8 : -1; }
inline int32_t GetPrimaryFormat(int32_t format) { return format & 255; }
inline const char* GetFormatName(Format format)
{
#define PYASC_CASE(name, number) case number: return #name;
    switch (format) { PYASC_FORMATS(PYASC_CASE) }
#undef PYASC_CASE
    return "RESERVED";
}

struct TypeUtils {
    static bool GetDataTypeLength(DataType type, uint32_t& length) { return pyasc::bitsOf(type) && (length = GetSizeByDataType(type)); }
    static std::string DataTypeToSerialString(DataType type)
    {
#define PYASC_CASE(name, number, bits) case number: return "DT_" #name;
        switch (type) { PYASC_ALL_DTYPES(PYASC_CASE) }
#undef PYASC_CASE
        return "UNDEFINED";
    }
    static std::string FormatToSerialString(Format format) { return GetFormatName(format); }
    static AscendString DataTypeToAscendString(DataType type) { return DataTypeToSerialString(type).c_str(); }
    static AscendString FormatToAscendString(Format format) { return GetFormatName(format); }
};
}  // namespace ge
