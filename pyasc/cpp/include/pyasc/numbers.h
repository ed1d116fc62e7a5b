// half and bfloat16_t, as classes: not every compiler has them.
#pragma once
#include <cstdint>
#include <type_traits>

namespace pyasc {
template <int fraction> struct Float16;
template <class T> constexpr bool isReal = std::is_floating_point_v<T>;
template <int fraction> constexpr bool isReal<Float16<fraction>> = true;
template <class T> constexpr bool isNumber = isReal<T> || std::is_integral_v<T>;

// Rounds once, to nearest even.
constexpr uint16_t narrow(double value, int fraction)
{
    const uint64_t bits = __builtin_bit_cast(uint64_t, value), rest = bits & ((1ull << 52) - 1);
    const int top = (1 << (15 - fraction)) - 1, exponent = int(bits >> 52 & 2047) - 1023 + top / 2;
    const uint16_t sign = bits >> 63 << 15, infinity = sign | top << fraction;
    if (value != value) return infinity | 1 << (fraction - 1) | rest >> (52 - fraction);
    if (exponent >= top) return infinity;
    if (exponent < -fraction) return sign;
    const int dropped = 52 - fraction + (exponent < 1 ? 1 - exponent : 0);
    const uint64_t whole = rest | 1ull << 52, kept = (whole + (1ull << (dropped - 1)) - 1 + (whole >> dropped & 1)) >> dropped;
    return sign | ((exponent < 1 ? 0 : (exponent - 1) << fraction) + kept);
}

constexpr float widen(uint32_t bits, int fraction)
{
    if (fraction == 7) return __builtin_bit_cast(float, bits << 16);
    const uint32_t sign = bits >> 15 << 31, rest = (bits & 0x7fff) << 13;
    if ((bits & 0x7c00) == 0x7c00) return __builtin_bit_cast(float, sign | 0x7f800000 | rest);
    return __builtin_bit_cast(float, sign | rest) * 0x1p112f;
}

template <int fraction> struct Float16 {
    uint16_t bits;
    Float16() = default;
    template <class T, class = std::enable_if_t<isNumber<T> || std::is_enum_v<T>>>
    constexpr Float16(T value) : bits(narrow(double(value), fraction)) {}
    constexpr operator float() const { return widen(bits, fraction); }
    // g++ does not announce a trivial copy of an argument or of a result, so runtime.cpp would miss `f(gm[i])`.
    constexpr Float16(const Float16& other) : bits(other.bits) {}
    constexpr Float16& operator=(const Float16& other) { return bits = other.bits, *this; }
    // As templates, these are only for what is volatile.
    template <class T, class = std::enable_if_t<std::is_same_v<T, Float16>>, class = void> Float16(const volatile T& other) : bits(other.bits) {}
    template <class T, class = std::enable_if_t<std::is_same_v<T, Float16>>> void operator=(T other) volatile { bits = other.bits; }
    operator float() const volatile { return widen(bits, fraction); }
    constexpr Float16 operator-() const { return -float(*this); }
    constexpr Float16& operator++() { return *this += 1; }
    constexpr Float16& operator--() { return *this -= 1; }
    constexpr Float16 operator++(int) { Float16 old = *this; return ++*this, old; }
    constexpr Float16 operator--(int) { Float16 old = *this; return --*this, old; }
    // As for a built-in type: beside an integer the result is of this type, and beside a float it is a float.
    template <class A, class B> using Result = std::enable_if_t<
        (std::is_same_v<A, Float16> || std::is_integral_v<A>) && (std::is_same_v<B, Float16> || std::is_integral_v<B>), Float16>;
#define PYASC_OPERATOR(op) \
    template <class T> constexpr Float16& operator op##=(T other) { return *this = *this op other; } \
    template <class A, class B> friend constexpr Result<A, B> operator op(A a, B b) { return double(Float16(a)) op double(Float16(b)); }
    PYASC_OPERATOR(+) PYASC_OPERATOR(-) PYASC_OPERATOR(*) PYASC_OPERATOR(/)
#undef PYASC_OPERATOR
};

struct Int4 {
    int8_t value;
    Int4() = default;
    constexpr Int4(int number) : value(int8_t(number << 4) >> 4) {}
    constexpr operator int() const { return value; }
};
}  // namespace pyasc

using half = pyasc::Float16<10>;
using bfloat16_t = pyasc::Float16<7>;
using float16_t = half;
using float32_t = float;
using uint = unsigned;
