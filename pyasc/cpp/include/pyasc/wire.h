// How C++ calls Python. A call is a line of JSON, which values.py decodes, and only `ask` waits for an answer.
// Its form names the function (".Name" for a method of the first argument), and then the keywords of the last arguments.
#pragma once
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include "pyasc/numbers.h"

namespace pyasc {
struct Wire {};  // lets `put` be found beside any type
struct Handle { uint32_t number = 0; };  // of an object that Python keeps for this block
struct Bytes { const void* data; size_t size; };
template <class T> struct Type { using type = T; };
template <class T> struct Items { const T* data; size_t count; };
template <class T> using Same = typename Type<T>::type;  // keeps a parameter out of deduction

// runtime.cpp
bool inBlock();
void begin(char kind, const char* form);
void openList(const char* tag, const char* name = nullptr);
void closeList();
void putInteger(uint64_t value, bool isSigned);
void putFloat(double value);
void put(Wire, Bytes bytes);
void put(Wire, const char* text);
void send();
Handle nextHandle();
Bytes receive();
void markEntry();
// Asks Python for "blocks", and runs `body(closure)` in a new process for each one until the launch is over.
void runBlocks(void (*body)(void*), void* closure);

template <class Qualified> constexpr const char* dtypeName()
{
    using T = std::remove_cv_t<Qualified>;
    if constexpr (std::is_void_v<T>) return "uint8";
    else if constexpr (std::is_same_v<T, bool>) return "bool";
    else if constexpr (std::is_same_v<T, half>) return "float16";
    else if constexpr (std::is_same_v<T, bfloat16_t>) return "bfloat16";
    else if constexpr (std::is_same_v<T, Int4>) return "int4";
    else if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? "float32" : "float64";
    else if constexpr (std::is_signed_v<T>) return sizeof(T) == 1 ? "int8" : sizeof(T) == 2 ? "int16" : sizeof(T) == 4 ? "int32" : "int64";
    else return sizeof(T) == 2 ? "uint16" : sizeof(T) == 4 ? "uint32" : sizeof(T) == 8 ? "uint64" : "uint8";
}

template <class... A> void putList(const char* tag, const char* name, const A&... items)
{
    openList(tag, name);
    (put(Wire{}, items), ...);
    closeList();
}

template <class T> std::enable_if_t<isNumber<T> || std::is_enum_v<T>> put(Wire, T value)
{
    if constexpr (std::is_same_v<T, bool>) putList("bool", nullptr, int(value));
    else if constexpr (isReal<T>) putFloat(value);
    else putInteger(uint64_t(value), !std::is_unsigned_v<T>);
}
template <class T> void put(Wire, Type<T>) { putList("dtype", dtypeName<T>()); }
template <class T> void put(Wire, T* address) { putList("pointer", dtypeName<T>(), uint64_t(address)); }
template <class T> void put(Wire wire, Items<T> items)
{
    openList("tuple");
    for (size_t i = 0; i < items.count; ++i) put(wire, items.data[i]);
    closeList();
}
template <class S> auto put(Wire, const S& fields) -> decltype(S::put_(fields)) { S::put_(fields); }
inline void put(Wire, Handle handle) { putList("object", nullptr, handle.number); }
inline void put(Wire, std::nullptr_t) { putList("none", nullptr); }
template <class T> Items<T> items(const T* data, size_t count) { return {data, count}; }

// Each number of an answer comes both as an integer and as a float.
struct Answer {
    struct Number { int64_t integer; double real; };
    Bytes bytes;
    template <class T> T get(size_t index = 0) const
    {
        Number number = index < bytes.size / sizeof(Number) ? static_cast<const Number*>(bytes.data)[index] : Number{};
        if constexpr (isReal<T>) return T(number.real);
        else return (T)number.integer;
    }
    template <class... T> void into(T&... results) const
    {
        size_t index = 0;
        ((results = get<T>(index++)), ...);
    }
};

template <class... A> void post(char kind, const char* form, const A&... arguments)
{
    begin(kind, form);
    (put(Wire{}, arguments), ...);
    send();
}
template <class... A> void call(const char* form, const A&... arguments) { post('!', form, arguments...); }
template <class... A> Answer ask(const char* form, const A&... arguments)
{
    post('?', form, arguments...);
    return {receive()};
}
template <class... A> Handle make(const char* form, const A&... arguments)
{
    post('=', form, arguments...);
    return nextHandle();
}

// A C++ object whose Python twin is made on first use, since a global one is constructed before any block runs.
struct Twin {
    mutable Handle handle;
    template <class... A> Handle get(const char* form, const A&... arguments) const
    {
        return handle.number ? handle : handle = make(form, arguments...);
    }
};
}  // namespace pyasc
