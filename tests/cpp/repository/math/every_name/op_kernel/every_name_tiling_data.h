// The host and the kernel both include it.
#pragma once
#include "register/tilingdata_base.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(Inner)
TILING_DATA_FIELD_DEF_ARR(int16_t, MAX_WEIGHTS - 1, weights);
TILING_DATA_FIELD_DEF(float, scale)
END_TILING_DATA_DEF
REGISTER_TILING_DATA_CLASS(EveryName, Inner);
BEGIN_TILING_DATA_DEF(Outer)
TILING_DATA_FIELD_DEF(bool, flag);
TILING_DATA_FIELD_DEF_STRUCT(Inner, inner);
TILING_DATA_FIELD_DEF_STRUCT(TCubeTiling, cube);
TILING_DATA_FIELD_DEF(int64_t, length);
END_TILING_DATA_DEF;
}  // namespace optiling
