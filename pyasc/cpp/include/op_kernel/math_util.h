#pragma once

namespace Ops::Base {
template <class T> constexpr T FloorDiv(T a, T b) { return b ? a / b : a; }
template <class T> constexpr T CeilDiv(T a, T b) { return b ? a / b + (a % b != 0 && (a < 0) == (b < 0)) : a; }
template <class T> constexpr T FloorAlign(T a, T b) { return b ? a / b * b : 0; }
template <class T> constexpr T CeilAlign(T a, T b) { return CeilDiv(a, b) * b; }
}  // namespace Ops::Base
