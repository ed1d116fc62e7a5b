// Macros. What is left of them after preprocessing is for dialect.py.
#pragma once
#include "pyasc/builtins.h"

#define __inline__ inline
#define __forceinline__ inline
#ifndef GM_ADDR
#define GM_ADDR uint8_t*
#endif

#define ASCEND_IS_AIV (g_coreType == ::AscendC::AIV)
#define ASCEND_IS_AIC (g_coreType == ::AscendC::AIC)
#define ASCEND_IS_NOT_AIV (!ASCEND_IS_AIV)
#define ASCEND_IS_NOT_AIC (!ASCEND_IS_AIC)
#define KERNEL_TASK_TYPE_DEFAULT(type) __pyasc_task_type__(default, type)
#define KERNEL_TASK_TYPE(key, type) __pyasc_task_type__(key, type)
#ifndef likely
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#endif
#define PRELOAD(length)
#define KERNEL_LOG(...)

#define ASSERT(...) ascendc_assert(bool((__VA_ARGS__)), "%s", "the assertion failed: " #__VA_ARGS__)
#define ASCENDC_ASSERT(condition, ...) do { if (!(condition)) { __VA_ARGS__; ASSERT(condition); } } while (0)
#define PYASC_DEVICE_ASSERT
#include <assert.h>

// A unit test's own header may have defined these.
#ifndef REGISTER_TILING_DEFAULT
#define REGISTER_TILING_DEFAULT(...) __pyasc_register_tiling__(__VA_ARGS__)
#endif
#define REGISTER_TILING_FOR_TILINGKEY(...)
#ifndef GET_TILING_DATA_WITH_STRUCT
#define GET_TILING_DATA_WITH_STRUCT(S, name, from) S name = ::pyasc::Tiling<S>::read(from);
#endif
#ifndef GET_TILING_DATA
#define GET_TILING_DATA(name, from) auto name = ::pyasc::Tiling<__pyasc_default_tiling__>::read(from);
#endif
#ifndef GET_TILING_DATA_MEMBER
#define GET_TILING_DATA_MEMBER(S, member, name, from) auto name##Whole = ::pyasc::Tiling<S>::read(from); auto& name = name##Whole.member;
#endif
#define COPY_TILING_WITH_STRUCT(S, from, name) auto name##Copy = ::pyasc::Tiling<S>::read(from); S* name = &name##Copy;
#define GET_TILING_DATA_PTR_WITH_STRUCT(S, name, from) COPY_TILING_WITH_STRUCT(S, from, name)
#ifndef TILING_KEY_IS
#define TILING_KEY_IS(key) (::pyasc::tilingKeyIs(key))
#endif

namespace pyasc {
inline bool tilingKeyIs(uint64_t key) { return ask("tiling_key_is", key).get<bool>(); }

// layouts.py finds the tiling structs by this template's arguments.
template <class S> struct Tiling {
    static S read(const void* from)
    {
        std::remove_const_t<S> copy;
        const Bytes bytes = ask("tiling", uint64_t(from), sizeof(S), __PRETTY_FUNCTION__).bytes;
        __builtin_memcpy((void*)&copy, bytes.size ? bytes.data : from, sizeof(S));
        return copy;
    }
};

inline uint64_t entryArguments[256];
template <class T> uint64_t word(const T& argument)
{
    if constexpr (std::is_pointer_v<T> || std::is_integral_v<T>) return uint64_t(argument);
    else return 0;
}

// The first call of every entry. `keys` are the tiling keys that have a kernel type of their own.
template <class... A> void enter(const char* description, std::initializer_list<uint64_t> keys, const A&... arguments)
{
    size_t count = 0;
    ((entryArguments[count++] = word(arguments)), ...);
    call("enter", description, items(keys.begin(), keys.size()), items(entryArguments, count));
}

// The `main` of a loaded kernel. layouts.py finds the types of its parameters as the members of this template.
template <class... A> struct Arguments {};
template <class First, class... Rest> struct Arguments<First, Rest...> {
    std::remove_cv_t<std::remove_reference_t<First>> first;
    Arguments<Rest...> rest;
};
template <class Entry, class... Done> void apply(Entry entry, Arguments<>&, Done&... done) { entry(done...); }
template <class Entry, class First, class... Rest, class... Done> void apply(Entry entry, Arguments<First, Rest...>& left, Done&... done)
{
    pyasc::apply(entry, left.rest, done..., left.first);
}
template <class... A> struct Loaded {
    Arguments<A...> arguments;
};
template <auto entry, class... A> int serve(void (*)(A...))
{
    Loaded<A...> loaded{};
    const Bytes bytes = ask("arguments").bytes;
    __builtin_memcpy((void*)&loaded.arguments, bytes.data, bytes.size);
    runBlocks([](void* it) { pyasc::apply(entry, static_cast<Loaded<A...>*>(it)->arguments); }, &loaded);
    return 0;
}

// A cast to a `__ubuf__` pointer goes through this, which moves a plain offset in UB into the window of addresses.py.
struct InUb {
    uintptr_t address;
    template <class T> InUb(T value) : address(uintptr_t(value))
    {
        if (std::is_integral_v<T> && address < 1ull << 32) address += 1ull << 41;
    }
    template <class T> operator T*() const { return reinterpret_cast<T*>(address); }
};
template <class Pointer> Pointer castToUb(InUb address) { return address; }

// `__ubuf__ T name[n]`. `place` is a static variable of the declaration, so that a loop keeps its storage.
template <class Array> Array& declare(uint64_t& place)
{
    using T = std::remove_all_extents_t<Array>;
    if (!place) place = ask("ubuf", Type<T>{}, sizeof(Array) / sizeof(T) * (std::is_same_v<T, Int4> ? 2 : 1)).template get<uint64_t>();
    return *reinterpret_cast<Array*>(place);
}
}  // namespace pyasc

namespace AscendC {
constexpr int32_t MIX = 0, AIC = 1, AIV = 2;
}
#ifdef __DAV_C220_CUBE__
constexpr int32_t g_coreType = AscendC::AIC;
#else
constexpr int32_t g_coreType = AscendC::AIV;
#endif
inline uint64_t get_para_base() { return uint64_t(pyasc::entryArguments); }
