// Ascend C's CPU debugging, as a kernel's unit test uses it.
#pragma once
#include "acl/acl.h"
#include "kernel_operator.h"

enum class KernelMode { MIX_MODE, AIC_MODE, AIV_MODE, MIX_AIC_1_1 };

namespace AscendC {
using ::KernelMode;
// The host writes this memory directly, so all of it counts as written.
inline void* GmAlloc(size_t size) { return pyasc::allocate(size, true); }
inline void GmFree(void* address) { pyasc::release(address); }
inline void SetKernelMode(KernelMode mode) { pyasc::launchMode = int(mode); }
}  // namespace AscendC

#define ICPU_SET_TILING_KEY(key) (::pyasc::launchKey = (key))
// The comma in `kernel<A, B>` splits a macro's arguments, so launch_syntax.py finds the kernel.
#define ICPU_RUN_KF(...) __pyasc_run__(__VA_ARGS__)
