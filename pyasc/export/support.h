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

// The scalar unit has no exp. This is Taylor's series, times a power of two.
__aicore__ inline float Exponential(float x)
{
    if (!(Magnitude(x) < 104.0f)) {
        return x < 0.0f ? 0.0f : x * 1e38f;
    }
    const int32_t n = int32_t(RoundToEven(x * 1.442695f));
    const float rest = x - float(n) * 0.693359375f + float(n) * 2.1219444e-4f;
    float sum = 1.0f;
    for (int32_t k = 8; k > 0; --k) {
        sum = 1.0f + sum * rest / float(k);
    }
    sum *= AscendC::GetScalarBitcodeValue<int32_t, float>((127 + n / 2) << 23);
    return sum * AscendC::GetScalarBitcodeValue<int32_t, float>((127 + n - n / 2) << 23);
}

// The scalar unit has no log. This is the series of atanh, on a significand near 1.
__aicore__ inline float Logarithm(float x)
{
    if (!(x > 0.0f) || x - x != 0.0f) {
        return x > 0.0f ? x : AscendC::GetScalarBitcodeValue<uint32_t, float>(x == 0.0f ? 0xff800000u : 0x7fc00000u);
    }
    const int32_t boost = x < 1e-30f ? 30 : 0;
    const int32_t bits = AscendC::GetScalarBitcodeValue<float, int32_t>(boost ? x * 1073741824.0f : x);
    const int32_t n = (bits - 0x3f3504f3) >> 23;
    const float near = AscendC::GetScalarBitcodeValue<int32_t, float>(bits - n * 8388608);
    const float ratio = (near - 1.0f) / (near + 1.0f);
    float sum = 0.0f;
    for (int32_t k = 9; k > 0; k -= 2) {
        sum = 2.0f / float(k) + sum * ratio * ratio;
    }
    return float(n - boost) * 0.6931472f + sum * ratio;
}

__aicore__ inline float RaisedTo(float x, float y)
{
    const float size = y == 0.0f || Magnitude(x) == 1.0f ? 1.0f : Exponential(y * Logarithm(Magnitude(x)));
    return x < 0.0f && RoundToZero(y) != y ? Logarithm(x) : RoundToZero(y * 0.5f) * 2.0f != y && x < 0.0f ? -size : size;
}

template <typename T> __aicore__ inline void SetAll(T* items, int64_t count, T value)
{
    for (int64_t i = 0; i < count; ++i) {
        items[i] = value;
    }
}
