from .attending import attention as attention
from .casting import cast as cast
from .convolution import conv3d as conv3d
from .elementwise import add as add, fill_v2 as fill_v2, gelu as gelu, sinh as sinh, swiglu as swiglu
from .formats import (
    from_fractal_z_3d as from_fractal_z_3d,
    from_ndc1hwc0 as from_ndc1hwc0,
    to_fractal_z_3d as to_fractal_z_3d,
    to_ndc1hwc0 as to_ndc1hwc0,
)
from .indexing import argmax as argmax, embedding as embedding, scatter_update as scatter_update
from .products import matmul as matmul
from .reshaping import broadcast_to as broadcast_to, reduce_sum as reduce_sum
from .rotary import rope as rope
from .rowwise import layer_norm as layer_norm, rms_norm as rms_norm, softmax as softmax
