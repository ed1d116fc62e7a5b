#pragma once
#include "kernel_operator.h"

// Only here, since many vector kernels have their own.
namespace AscendC {
constexpr uint16_t CeilDiv(uint16_t a, uint16_t b) { return b ? (a + b - 1) / b : 0; }
constexpr uint16_t CeilAlign(uint16_t a, uint16_t b) { return CeilDiv(a, b) * b; }
}  // namespace AscendC
