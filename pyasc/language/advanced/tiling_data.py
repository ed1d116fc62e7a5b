"""The tilings of the high-level instructions, which the functions in `pyasc/tiling/advanced` fill.

On the device a tiling says how to work within the temporary buffer. Here only its shape is ever read.
"""

from __future__ import annotations

from dataclasses import dataclass

from ...ir.expr import Scalar
from ..builder import Struct


@dataclass(eq=False)
class SoftMaxTiling(Struct):
    """The SoftMax family's tiling. The shape never comes from it, so all zeros will do."""

    src_m: Scalar = 0
    src_k: Scalar = 0
    src_size: Scalar = 0
    out_max_m: Scalar = 0
    out_max_k: Scalar = 0
    out_max_size: Scalar = 0
    split_m: Scalar = 0
    split_k: Scalar = 0
    split_size: Scalar = 0
    reduce_m: Scalar = 0
    reduce_k: Scalar = 0
    reduce_size: Scalar = 0
    range_m: Scalar = 0
    tail_m: Scalar = 0
    tail_split_size: Scalar = 0
    tail_reduce_size: Scalar = 0


@dataclass(eq=False)
class RmsNormTiling(Struct):
    """RmsNorm's shape [B, S, H], the length of a row without its padding, and 1 over that. The rest is not read."""

    b_length: Scalar = 0
    s_length: Scalar = 0
    h_length: Scalar = 0
    original_h_length: Scalar = 0
    reciprocal_of_h_length: Scalar = 0.0
    main_bsh_length: Scalar = 0
    main_bs_length: Scalar = 0
    main_bs_length_align: Scalar = 0
    loop_round: Scalar = 0
    input_tail_pos: Scalar = 0
    tail_bsh_length: Scalar = 0
    tail_bs_length: Scalar = 0


@dataclass(eq=False)
class LayerNormTiling(Struct):
    """LayerNorm's shape [B, S, H], and the length of a row without its padding."""

    b_length: Scalar = 0
    s_length: Scalar = 0
    h_length: Scalar = 0
    original_h_length: Scalar = 0


@dataclass(eq=False)
class TopkTiling(Struct):
    """TopK's tiling, which is not read."""

    tmp_local_size: Scalar = 0


SoftmaxTiling = SoftMaxTiling
