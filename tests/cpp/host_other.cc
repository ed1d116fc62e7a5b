// A launch in a file that includes none of our headers.
#include <cstdint>

__global__ __aicore__ void seven(__gm__ int32_t* x) { x[1] = VALUE; }

void launch_elsewhere(int32_t* x) { seven<<<1>>>(x); }
