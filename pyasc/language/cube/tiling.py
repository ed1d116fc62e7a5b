"""The tiling of a Matmul."""

from __future__ import annotations

from dataclasses import dataclass

from ...ir.expr import Scalar
from ..builder import Struct


@dataclass(eq=False)
class TCubeTiling(Struct):
    """Three nested shapes: the whole matrices (`m`, `n`, `k_a`, `k_b`), one core's part (`single_core_*`) and one step
    of `Iterate` (`base_*`). Besides those, only `step_m`, `step_n`, `is_bias`, `iterate_order` and the layouts matter
    here. `pyasc.tiling.MultiCoreMatmulTiling` fills one in."""

    used_core_num: Scalar = 0
    m: Scalar = 0
    n: Scalar = 0
    k_a: Scalar = 0
    k_b: Scalar = 0
    single_core_m: Scalar = 0
    single_core_n: Scalar = 0
    single_core_k: Scalar = 0
    base_m: Scalar = 0
    base_n: Scalar = 0
    base_k: Scalar = 0
    depth_a1: Scalar = 0
    depth_b1: Scalar = 0
    step_m: Scalar = 0
    step_n: Scalar = 0
    is_bias: Scalar = 0
    trans_length: Scalar = 0
    iterate_order: Scalar = 0
    share_mode: Scalar = 0
    share_l1_size: Scalar = 0
    share_l0c_size: Scalar = 0
    share_ub_size: Scalar = 0
    batch_m: Scalar = 0
    batch_n: Scalar = 0
    single_batch_m: Scalar = 0
    single_batch_n: Scalar = 0
    step_k_a: Scalar = 0
    step_k_b: Scalar = 0
    depth_a_l1_cache_ub: Scalar = 0
    depth_b_l1_cache_ub: Scalar = 0
    db_l0a: Scalar = 0
    db_l0b: Scalar = 0
    db_l0c: Scalar = 0
    a_layout_info_b: Scalar = 0
    a_layout_info_s: Scalar = 0
    a_layout_info_n: Scalar = 0
    a_layout_info_g: Scalar = 0
    a_layout_info_d: Scalar = 0
    b_layout_info_b: Scalar = 0
    b_layout_info_s: Scalar = 0
    b_layout_info_n: Scalar = 0
    b_layout_info_g: Scalar = 0
    b_layout_info_d: Scalar = 0
    c_layout_info_b: Scalar = 0
    c_layout_info_s1: Scalar = 0
    c_layout_info_n: Scalar = 0
    c_layout_info_g: Scalar = 0
    c_layout_info_s2: Scalar = 0
    batch_num: Scalar = 0
