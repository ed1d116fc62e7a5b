// `dst = a + b`, over all of dst.
#pragma once

namespace AscendC {
#define PYASC_OPERATOR(op, ...) \
    template <class T> auto operator op(const LocalTensor<T>& a, const LocalTensor<T>& b) \
    { \
        auto run = [a, b](const auto& dst) { __VA_ARGS__; }; \
        return pyasc::Deferred<decltype(run)>{run}; \
    }
#define PYASC_ARITHMETIC(op, name) PYASC_OPERATOR(op, name(dst, a, b, dst.GetSize()))
#define PYASC_COMPARISON(op, mode) PYASC_OPERATOR(op, Compare(dst, a, b, CMPMODE::mode, min(a.GetSize(), 8 * dst.GetLength())))
PYASC_ARITHMETIC(+, Add) PYASC_ARITHMETIC(-, Sub) PYASC_ARITHMETIC(*, Mul) PYASC_ARITHMETIC(/, Div)
PYASC_ARITHMETIC(&, And) PYASC_ARITHMETIC(|, Or)
PYASC_COMPARISON(<, LT) PYASC_COMPARISON(>, GT) PYASC_COMPARISON(==, EQ)
PYASC_COMPARISON(<=, LE) PYASC_COMPARISON(>=, GE) PYASC_COMPARISON(!=, NE)
}  // namespace AscendC
