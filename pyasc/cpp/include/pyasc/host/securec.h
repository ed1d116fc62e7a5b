// The bounded forms of the C library's functions.
#pragma once
#include <cstring>

using errno_t = int;
#ifndef EOK
#define EOK 0
#endif

namespace pyasc {
constexpr errno_t OUT_OF_RANGE = 34;
}
inline errno_t memset_s(void* dst, size_t capacity, int value, size_t size)
{
    return dst && size <= capacity ? memset(dst, value, size), EOK : pyasc::OUT_OF_RANGE;
}
inline errno_t memcpy_s(void* dst, size_t capacity, const void* src, size_t size)
{
    return dst && src && size <= capacity ? memmove(dst, src, size), EOK : pyasc::OUT_OF_RANGE;
}
inline errno_t strcpy_s(char* dst, size_t capacity, const char* src) { return memcpy_s(dst, capacity, src, src ? strlen(src) + 1 : 0); }
inline errno_t strcat_s(char* dst, size_t capacity, const char* src)
{
    const size_t length = dst ? strnlen(dst, capacity) : 0;
    return strcpy_s(dst + length, capacity - length, src);
}
