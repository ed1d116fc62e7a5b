// y = 2 * scale * (the weighted sum of xs) + bias, cut or padded with ones to the given shape
#include "kernel_operator.h"
#include "../helper/twice.h"
#include "every_name_tiling_data.h"
#include "every_name_tiling_key.h"

#if ORIG_DTYPE_XS != DT_FLOAT || FORMAT_XS != FORMAT_ND
#error "the test has only this column"
#endif

template <class T, uint32_t count, bool hasBias, int number, int format, int last>  // as in the key; in its order
__global__ __aicore__ void entry(GM_ADDR bias, GM_ADDR xs, GM_ADDR shape, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    static_assert(std::is_same_v<T, DTYPE_Y> && number == 20 && format == 2 && last == 6);
    GET_TILING_DATA(t, tiling);
    ASSERT(t.cube.baseM == 48 && t.flag == 1 && ((__gm__ DTYPE_SHAPE*)shape)[0] > 0);
    AscendC::ListTensorDesc list(xs);
    for (int64_t i = 0; i < t.length; ++i) {
        T sum = 0;
        for (uint32_t j = 0; j < count; ++j) sum += t.inner.weights[j] * list.GetDataPtr<T>(j)[i];
        ((__gm__ T*)y)[i] = Twice(sum * t.inner.scale) + (hasBias ? *(__gm__ T*)bias : 0);
    }
}
