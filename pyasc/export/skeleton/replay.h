// Loads a launch's memory, and compares it afterwards with pyasc's results.
#pragma once
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <vector>
#include "acl/acl.h"

namespace replay {
enum class Type { BYTES, HALF, BFLOAT16, FLOAT };

inline void Require(bool holds, const char* what)
{
    if (!holds) {
        std::fprintf(stderr, "FAIL: %s\n", what);
        std::exit(2);
    }
}

inline std::vector<uint8_t> Read(const char* path, size_t size)
{
    std::vector<uint8_t> bytes(size + 1);
    std::FILE* file = std::fopen(path, "rb");
    if (file == nullptr || std::fread(bytes.data(), 1, size + 1, file) != size) {
        std::fprintf(stderr, "FAIL: cannot read %zu bytes from %s: run this in the project's folder\n", size, path);
        std::exit(2);
    }
    std::fclose(file);
    return bytes;
}

inline float Element(const uint8_t* bytes, Type type)
{
    uint32_t bits = 0;
    std::memcpy(&bits, bytes, type == Type::FLOAT ? 4 : 2);
    if (type == Type::HALF) {
        const int exponent = bits >> 10 & 31, fraction = bits & 1023;
        const float special = fraction ? std::numeric_limits<float>::quiet_NaN() : std::numeric_limits<float>::infinity();
        const float size = exponent == 31 ? special : std::ldexp(float(exponent ? fraction + 1024 : 2 * fraction), exponent - 25);
        return bits >> 15 ? -size : size;
    }
    float value;
    bits <<= type == Type::BFLOAT16 ? 16 : 0;
    std::memcpy(&value, &bits, 4);
    return value;
}

// Two floats are close if they differ by this share of the expected one, or of the mean size of its array if that is more.
inline double Tolerance(Type type) { return type == Type::FLOAT ? 1e-4 : type == Type::HALF ? 2e-3 : 1.6e-2; }

class Launch {
public:
    Launch(const char* title, aclrtStream stream) : title_(title), stream_(stream) {}

    uint8_t* Upload(const void* bytes, size_t size)
    {
        void* memory = nullptr;
        Require(aclrtMalloc(&memory, size + !size, ACL_MEM_MALLOC_HUGE_FIRST) == ACL_SUCCESS, "aclrtMalloc");
        Require(!size || aclrtMemcpy(memory, size, bytes, size, ACL_MEMCPY_HOST_TO_DEVICE) == ACL_SUCCESS, "aclrtMemcpy");
        memories_.push_back(memory);
        return static_cast<uint8_t*>(memory);
    }

    uint8_t* Load(const char* path, size_t size) { return Upload(Read(path, size).data(), size); }

    // What a ListTensorDesc reads.
    uint8_t* List(const std::vector<uint64_t>& words) { return Upload(words.data(), 8 * words.size()); }

    void Wait() { Require(aclrtSynchronizeStream(stream_) == ACL_SUCCESS, title_); }

    void Compare(const char* name, const uint8_t* memory, const char* path, size_t size, Type type)
    {
        std::vector<uint8_t> expected = Read(path, size), actual(size);
        Require(aclrtMemcpy(actual.data(), size, memory, size, ACL_MEMCPY_DEVICE_TO_HOST) == ACL_SUCCESS, "aclrtMemcpy");
        if (std::memcmp(actual.data(), expected.data(), size) == 0) {
            return;
        }
        const size_t width = type == Type::BYTES ? 1 : type == Type::FLOAT ? 4 : 2;
        double mean = 0;
        for (size_t at = 0; type != Type::BYTES && at < size; at += width) {
            const double value = Element(&expected[at], type);
            mean += std::isfinite(value) ? std::fabs(value) * width / size : 0;
        }
        size_t wrong = 0, first = 0;
        for (size_t at = 0; at < size; at += width) {
            const double a = type == Type::BYTES ? actual[at] : Element(&actual[at], type);
            const double b = type == Type::BYTES ? expected[at] : Element(&expected[at], type);
            const bool isInexact = type != Type::BYTES && std::isfinite(b);
            const bool isClose = isInexact && std::fabs(a - b) <= Tolerance(type) * std::fmax(std::fabs(b), mean);
            if (!(a == b || isClose || (a != a && b != b)) && !wrong++) {
                first = at / width;
            }
        }
        if (wrong) {
            const char* unit = type == Type::BYTES ? "bytes" : "elements";
            std::printf("  %s: %zu of %zu %s differ, from number %zu\n", name, wrong, size / width, unit, first);
        }
        passed_ = passed_ && !wrong;
    }

    bool Finish()
    {
        for (void* memory : memories_) {
            aclrtFree(memory);
        }
        std::printf("%s: %s\n", title_, passed_ ? "PASS" : "FAIL");
        return passed_;
    }

private:
    const char* title_;
    aclrtStream stream_;
    std::vector<void*> memories_;
    bool passed_ = true;
};
}  // namespace replay
