// Traits and scalar functions. They are C++, and no calls of Python, because programs use them in constants.
#pragma once

extern "C" int printf(const char*, ...);

namespace pyasc {
template <class T> auto printable(const T& value)
{
    if constexpr (isReal<T>) return double(value);
    else if constexpr (std::is_convertible_v<T, const char*>) return static_cast<const char*>(value);
    else if constexpr (std::is_unsigned_v<T> || std::is_pointer_v<std::decay_t<const T>>) return uint64_t(value);
    else return int64_t(value);
}

// Reads as a variable, yet a program may declare its own of the same name.
struct Builtin {
    const char* form;
    operator int64_t() const { return ask(form).get<int64_t>(); }
};

// The type of `c ? a : b`, if half were built in.
template <class A, class B> struct CommonOf { using type = decltype(std::declval<A>() + std::declval<B>()); };
template <class A> struct CommonOf<A, A> { using type = A; };
template <class A, class B> using Common = typename CommonOf<A, B>::type;

// The trailing packs make these the last choice, after a program's own and the standard library's.
namespace builtins {
constexpr Builtin block_idx{"block_idx"}, block_num{"block_num"};
template <class A, class B, class... None> constexpr auto min(A a, B b, None...) { return b < a ? Common<A, B>(b) : Common<A, B>(a); }
template <class A, class B, class... None> constexpr auto max(A a, B b, None...) { return a < b ? Common<A, B>(b) : Common<A, B>(a); }
template <class T, class... None> constexpr std::enable_if_t<isNumber<T>, T> abs(T x, None...) { return x <= 0 ? T(0 - x) : x; }
template <class T, class... None> std::enable_if_t<isReal<T>, T> sqrt(T x, None...) { return T(__builtin_sqrtl(x)); }
template <class T, class... None> std::enable_if_t<std::is_integral_v<T>, double> sqrt(T x, None...) { return __builtin_sqrtl(x); }
}  // namespace builtins
}  // namespace pyasc
using namespace pyasc::builtins;

// The device's printf knows the types of its values. Without any, the C library's gets to the same place.
template <class First, class... Rest> int printf(const char* format, const First& first, const Rest&... rest)
{
    using pyasc::printable;
    if (!pyasc::inBlock()) return static_cast<int (*)(const char*, ...)>(printf)(format, printable(first), printable(rest)...);
    return pyasc::call("printf", format, printable(first), printable(rest)...), 0;
}

template <class C, class... A> constexpr void ascendc_assert(const C& condition, const char* format = "", const A&... values)
{
    if (!condition && !pyasc::inBlock()) __builtin_abort();
    if (!condition) pyasc::call("ascendc_assert", false, format, pyasc::printable(values)...);
}

template <class T> constexpr T convert_from_bytes(const uint8_t* bytes)
{
    struct { uint8_t bytes[sizeof(T)]; } copy{};
    for (size_t i = 0; i < sizeof(T); ++i) copy.bytes[i] = bytes[i];
    if constexpr (std::is_trivially_copyable_v<T>) return __builtin_bit_cast(T, copy);
    else return *reinterpret_cast<const T*>(&copy);  // it has a half
}

namespace AscendC {
using ::printf, ::ascendc_assert, ::g_coreType;
template <class... A> void PRINTF(const char* format, const A&... values) { printf(format, values...); }

using int4b_t = pyasc::Int4;
using TEventID = int8_t;
using TBufHandle = uint8_t*;
template <class T> using PrimT = T;
template <class A, class B> struct IsSameType : std::is_same<A, B> {};
template <bool condition, class A, class B> struct Conditional : std::conditional<condition, A, B> {};
template <class T, class... Candidates> constexpr bool SupportType() { return (std::is_same_v<T, Candidates> || ...); }

namespace Std {
#define PYASC_TEST(name) using std::is_##name, std::is_##name##_v;
#define PYASC_TYPE(name) using std::name, std::name##_t;
#define PYASC_QUALIFIER(name) PYASC_TYPE(add_##name) PYASC_TYPE(remove_##name)
PYASC_TEST(same) PYASC_TEST(integral) PYASC_TEST(void) PYASC_TEST(const) PYASC_TEST(pointer) PYASC_TEST(reference)
PYASC_TEST(array) PYASC_TEST(base_of) PYASC_TEST(convertible) PYASC_TEST(signed) PYASC_TEST(unsigned)
PYASC_QUALIFIER(const) PYASC_QUALIFIER(volatile) PYASC_QUALIFIER(cv) PYASC_QUALIFIER(pointer)
PYASC_TYPE(enable_if) PYASC_TYPE(conditional) PYASC_TYPE(remove_reference) PYASC_TYPE(add_lvalue_reference)
PYASC_TYPE(add_rvalue_reference) PYASC_TYPE(decay) PYASC_TYPE(tuple_element) PYASC_TEST(floating_point)
using std::true_type, std::false_type, std::integral_constant, std::bool_constant, std::forward, std::move;
using std::tuple, std::make_tuple, std::get, std::tie, std::tuple_size, std::tuple_size_v;
using pyasc::builtins::min, pyasc::builtins::max;
}  // namespace Std

constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b ? (a + b - 1) / b : 0; }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }
constexpr uint32_t GetUBSizeInBytes() { return TOTAL_UB_SIZE; }
template <class T> constexpr float ToFloat(const T& value) { return value; }
constexpr bfloat16_t ToBfloat16(const float& value) { return value; }
constexpr float Cast(const bfloat16_t& value) { return value; }
constexpr bfloat16_t Cast(const float& value) { return value; }
template <class From, class To> To GetScalarBitcodeValue(From value)
{
    union { uint64_t zero; From from; To to; } bits{};
    bits.from = value;
    return bits.to;
}
inline void Barrier() {}

template <class... N> using Shape = std::tuple<N...>;
template <class... N> using Stride = std::tuple<N...>;
template <class... N> using Coord = std::tuple<N...>;
template <class... N> constexpr Shape<N...> MakeShape(const N&... n) { return {n...}; }
template <class... N> constexpr Stride<N...> MakeStride(const N&... n) { return {n...}; }
template <class... N> constexpr Coord<N...> MakeCoord(const N&... n) { return {n...}; }

template <class ShapeType, class StrideType> struct Layout {
    constexpr Layout(const ShapeType& shape = {}, const StrideType& stride = {}) : shape(shape), stride(stride) {}
    constexpr const ShapeType& GetShape() const { return shape; }
    constexpr const StrideType& GetStride() const { return stride; }
    template <class C> constexpr auto operator()(const C& coord) const { return dot(coord, stride); }

private:
    template <class A, class B> static constexpr auto dot(const A& a, const B& b)
    {
        if constexpr (std::is_convertible_v<A, int64_t>) return a * b;
        else return std::apply([&](auto... x) { return std::apply([&](auto... y) { return (dot(x, y) + ...); }, b); }, a);
    }
    ShapeType shape;
    StrideType stride;
};
template <class A, class B> void put(pyasc::Wire wire, const Layout<A, B>& layout)
{
    std::apply([](auto... lengths) { pyasc::putList("tuple", nullptr, lengths...); }, layout.GetShape());
}
template <class A, class B> constexpr Layout<A, B> MakeLayout(const A& shape, const B& stride) { return {shape, stride}; }

namespace Pattern::Reduce {
struct AR { static void put_(AR) { pyasc::putList("pattern", "AR"); } };
struct RA { static void put_(RA) { pyasc::putList("pattern", "RA"); } };
}  // namespace Pattern::Reduce
}  // namespace AscendC
