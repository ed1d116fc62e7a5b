from .casting import cast as cast
from .elementwise import add as add, fill_v2 as fill_v2, gelu as gelu, sinh as sinh, swiglu as swiglu
from .reshaping import broadcast_to as broadcast_to, reduce_sum as reduce_sum
from .rowwise import layer_norm as layer_norm, rms_norm as rms_norm, softmax as softmax
