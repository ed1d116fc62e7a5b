// Tiling structs that are defined by macros. Each has the layout of the plain struct that the kernel gets.
#pragma once
#include <cstdint>
#include <cstring>
#include <vector>
#include "pyasc/wire.h"

namespace pyasc {
// After SetDataPtr, a struct's bytes go there when it dies, or else when the tiling function returns.
struct Mirror { const void* from; void* to; size_t size; };
inline std::vector<Mirror>& mirrors = *new std::vector<Mirror>;
inline void flushMirrors(const void* dying = nullptr)
{
    for (Mirror& mirror : mirrors) {
        if (mirror.size && (!dying || mirror.from == dying)) memmove(mirror.to, mirror.from, mirror.size), mirror.size = 0;
    }
}

template <class T> const char* fieldType()
{
    if constexpr (std::is_enum_v<T>) return dtypeName<std::underlying_type_t<T>>();
    else return dtypeName<T>();
}
}  // namespace pyasc

#define PYASC_JOIN_NOW(a, b) a##b
#define PYASC_JOIN(a, b) PYASC_JOIN_NOW(a, b)
#define PYASC_UNIQUE PYASC_JOIN(pyascStatic, __COUNTER__)

// An operator's kernel gets its structs from these messages.
#ifdef PYASC_OPERATOR_HOST
#define PYASC_ANNOUNCE(variable, ...) static inline const bool variable = (::pyasc::call(__VA_ARGS__), true);
#else
#define PYASC_ANNOUNCE(...)
#endif

#define PYASC_TILING_METHODS(S) \
    size_t GetDataSize() const { return sizeof(S); } \
    void SaveToBuffer(void* to, size_t capacity) const \
    { \
        if (capacity < sizeof(S)) ::pyasc::call("refused", "the buffer is too small for " #S); \
        else memmove(to, (const void*)this, sizeof(S)); \
    } \
    void SetDataPtr(void* to) { ::pyasc::mirrors.push_back({this, to, sizeof(S)}); } \
    ~S() { ::pyasc::flushMirrors(this); }
#define PYASC_TILING_ACCESSORS(T, name, member) \
    void set_##name(T value) { member = value; } \
    T get_##name() const { return member; }

#define BEGIN_TILING_DATA_DEF(S) \
    class S { \
    public: \
        static constexpr const char* pyascName = #S; \
        PYASC_ANNOUNCE(pyascAnnounced, "struct", pyascName) \
        PYASC_TILING_METHODS(S)
#define TILING_DATA_FIELD_DEF(T, name) \
    T name##_{}; \
    PYASC_TILING_ACCESSORS(T, name, name##_) \
    PYASC_ANNOUNCE(pyascField_##name, "field", pyascName, #name, ::pyasc::fieldType<T>())
#define TILING_DATA_FIELD_DEF_ARR(T, count, name) \
    T name##_[count]{}; \
    void set_##name(const T* values) { memmove(name##_, values, sizeof name##_); } \
    T* get_##name() const { return const_cast<T*>(name##_); } \
    PYASC_ANNOUNCE(pyascField_##name, "field", pyascName, #name, ::pyasc::fieldType<T>(), size_t(count))
#define TILING_DATA_FIELD_DEF_STRUCT(T, name) \
    T name; \
    PYASC_ANNOUNCE(pyascField_##name, "field", pyascName, #name, T::pyascName)
#define END_TILING_DATA_DEF };
#define REGISTER_TILING_DATA_CLASS(Op, S) PYASC_ANNOUNCE(PYASC_UNIQUE, "tiling_class", #Op, S::pyascName)

namespace optiling {}
