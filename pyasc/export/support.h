// Functions that exported kernels may need, one a paragraph. A source gets those that it calls.

// Python's //, which rounds down.
__aicore__ inline int64_t FloorDiv(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

// Python's %, which has the sign of the divisor.
__aicore__ inline int64_t FloorMod(int64_t a, int64_t b) { return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0); }

// a / b, rounded up.
__aicore__ inline int64_t DivUp(int64_t a, int64_t b) { return a / b + (a % b != 0 && (a < 0) == (b < 0)); }

__aicore__ inline int64_t Smaller(int64_t a, int64_t b) { return a < b ? a : b; }

__aicore__ inline int64_t Larger(int64_t a, int64_t b) { return a < b ? b : a; }

// A shift past the width shifts everything out.
__aicore__ inline int64_t ShiftUp(int64_t a, int64_t n) { return uint64_t(n) < 64 ? int64_t(uint64_t(a) << n) : 0; }

// A shift past the width leaves only the sign.
__aicore__ inline int64_t ShiftDown(int64_t a, int64_t n) { return a >> (uint64_t(n) < 64 ? n : 63); }

// Truncates and saturates. NaN gives 0.
__aicore__ inline int64_t ToInteger(float x)
{
    const int64_t most = 9223372036854775807;
    return x != x ? 0 : x >= 9223372036854775808.0f ? most : x <= -9223372036854775808.0f ? -most - 1 : int64_t(x);
}

__aicore__ inline float WithSign(float x, float sign)
{
    const uint32_t rest = AscendC::GetScalarBitcodeValue<float, uint32_t>(x) & 0x7fffffffu;
    const uint32_t top = AscendC::GetScalarBitcodeValue<float, uint32_t>(sign) & 0x80000000u;
    return AscendC::GetScalarBitcodeValue<uint32_t, float>(top | rest);
}

__aicore__ inline float Magnitude(float x) { return WithSign(x, 1.0f); }

// From 2^23 up, every float is whole.
__aicore__ inline float RoundToZero(float x) { return Magnitude(x) < 8388608.0f ? WithSign(float(int32_t(x)), x) : x; }

__aicore__ inline float RoundDown(float x) { return RoundToZero(x) > x ? RoundToZero(x) - 1.0f : RoundToZero(x); }

__aicore__ inline float RoundUp(float x) { return -RoundDown(-x); }

__aicore__ inline float RoundToEven(float x)
{
    const float size = Magnitude(x), whole = RoundToZero(size), rest = size - whole;
    return WithSign(rest > 0.5f || (rest == 0.5f && int32_t(whole) % 2 != 0) ? whole + 1.0f : whole, x);
}

// C's fmod, which is exact.
__aicore__ inline float Remainder(float a, float b)
{
    float rest = Magnitude(a), step = Magnitude(b);
    if (rest - rest != 0.0f || !(step > 0.0f)) {
        return AscendC::GetScalarBitcodeValue<uint32_t, float>(0x7fc00000u);
    }
    while (step + step <= rest) {
        step += step;
    }
    for (; rest >= Magnitude(b); step *= 0.5f) {
        rest -= rest >= step ? step : 0.0f;
    }
    return WithSign(rest, a);
}

template <typename T> __aicore__ inline void SetAll(T* items, int64_t count, T value)
{
    for (int64_t i = 0; i < count; ++i) {
        items[i] = value;
    }
}
