// What the device's compiler knows with no header, so every file starts with it. A qualifier that expands to itself is
// left for dialect.py. It has no guard, so that kernel_operator.h restores what a unit test has defined as nothing.
#include "pyasc/numbers.h"

#define __global__ __global__
#define __vector__ __vector__
#define __cube__ __cube__
#define __mix__(cubes, vectors) __mix__(cubes, vectors)
#define __kfc_workspace__ __kfc_workspace__
#define __ubuf__ __ubuf__
#define __schedmode__(mode)
#define __aicore__
#define __host_aicore__
#define __host__
#define __gm__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __fbuf__
#define __tiling_data_ptr__
#define __BLOCK_LOCAL__  // each block is a process
#define __bf16 bfloat16_t
