"""The tilings of the high-level instructions, which the functions in `pyasc/tiling/advanced` fill.

On the device a tiling says how to work within the temporary buffer. Here only its shape is ever read.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ...ir.expr import Scalar
from ..builder import Struct

T = TypeVar("T")


def _ending_in(names: str, **defaults: Scalar) -> Callable[[type[T]], type[T]]:
    """Makes a dataclass, with more fields after its own: those by which the device divides the temporary buffer."""

    def decorate(cls: type[T]) -> type[T]:
        cls.__annotations__ = {**cls.__annotations__, **dict.fromkeys(names.split(), "Scalar")}
        for name in names.split():
            setattr(cls, name, defaults.get(name, 0))
        return dataclass(eq=False)(cls)

    return decorate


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
class LogSoftMaxTiling(SoftMaxTiling):
    """The same, for LogSoftMax."""


@_ending_in(
    "input_x_size mean_var_size number_of_tmp_buf mean_tmp_tensor_pos mean_tmp_tensor_size variance_tmp_tensor_pos "
    "variance_tmp_tensor_size tmp_buf_size one_tmp_size first_tmp_start_pos second_tmp_start_pos "
    "third_tmp_start_pos loop_round input_round_size input_tail_size input_tail_pos mean_var_round_size "
    "mean_var_tail_size mean_var_tail_pos bsh_cur_length bs_cur_length last_dim_value_back",
    last_dim_value_back=0.0,
)
class LayerNormTiling(Struct):
    """LayerNorm's shape [B, S, H], and the length of a row without its padding."""

    b_length: Scalar = 0
    s_length: Scalar = 0
    h_length: Scalar = 0
    original_h_length: Scalar = 0


@dataclass(eq=False)
class DeepNormTiling(LayerNormTiling):
    """The same, for DeepNorm."""


@_ending_in(
    "half_add_repeat_times r_head_length k2_rec k2_r_rec input_x_size mean_var_size number_of_tmp_buf "
    "variance_tmp_tensor_pos variance_tmp_tensor_size tmp_buf_size one_tmp_size first_tmp_start_pos "
    "second_tmp_start_pos third_tmp_start_pos loop_round input_round_size input_tail_size input_tail_pos "
    "mean_var_round_size mean_var_tail_size mean_var_tail_pos ar_cur_length a_cur_length r_value_back",
    k2_rec=0.0,
    k2_r_rec=0.0,
    r_value_back=0.0,
)
class LayerNormSeparateTiling(Struct):
    """The tiling of LayerNorm's second form, which is not read."""

    a_length: Scalar = 0
    r_length: Scalar = 0


@_ending_in(
    "one_cal_size noh_cal_size loop_num tail_size noh_tail_size tmp_tensor_bsh_pos tmp_tensor_bsh_size "
    "pd_var_tensor_pos pd_var_tensor_size pd_mean_tensor_pos pd_mean_tensor_size x1_tensor_pos x1_tensor_size "
    "x2_tensor_pos x2_tensor_size x3_tensor_pos x3_tensor_size tmp_tensor_pos tmp_tensor_size tmp_tensor1_pos "
    "tmp_tensor1_size tmp_tensor2_pos tmp_tensor2_size last_dim_value_back last_dim_value_back_mul_two"
)
class LayerNormGradTiling(Struct):
    """LayerNormGrad's shape [B, S, H], and the length of a row without its padding."""

    stack_buffer_size: Scalar = 0
    b_length: Scalar = 0
    s_length: Scalar = 0
    h_length: Scalar = 0
    original_h_length: Scalar = 0


@_ending_in(
    "bsh_length bs_length one_cal_size number_of_tmp_buf loop_round input_tail_size input_tail_pos bs_tail_size "
    "bsh_cur_length bs_cur_length gamma_temp_tensor_pos beta_temp_tensor_pos input_dy_tmp_tensor_pos "
    "res_for_gamma_tmp_tensor_pos reserved"
)
class LayerNormGradBetaTiling(Struct):
    """LayerNormGradBeta's shape [B, S, H], and the length of a row without its padding."""

    stack_buffer_size: Scalar = 0
    b_length: Scalar = 0
    s_length: Scalar = 0
    h_length: Scalar = 0
    original_h_length: Scalar = 0


@_ending_in(
    "mean_tmp_tensor_pos variance_tmp_tensor_pos tmp_buf_size one_tmp_size first_tmp_start_pos second_tmp_start_pos "
    "third_tmp_start_pos loop_round input_tail_size input_tail_pos mean_var_tail_size mean_var_tail_pos "
    "bsh_cur_length sh_cur_length first_dim_value_back cast_half_rep_stride sh_cur_length_block_num "
    "cast_half_out_rep_stride",
    first_dim_value_back=0.0,
)
class BatchNormTiling(Struct):
    """BatchNorm's B rows, and their length S * H."""

    original_b_length: Scalar = 0
    mean_var_size: Scalar = 0


@_ending_in(
    "dhw_align_size input_x_size mean_var_size number_of_tmp_buf mean_tmp_tensor_pos mean_tmp_tensor_size "
    "variance_tmp_tensor_pos variance_tmp_tensor_size tmp_buf_size one_tmp_size first_tmp_start_pos "
    "second_tmp_start_pos third_tmp_start_pos loop_round input_round_size input_tail_size input_tail_pos "
    "mean_var_round_size mean_var_tail_size mean_var_tail_pos bsh_cur_length bs_cur_length factor small_shape",
    factor=0.0,
    small_shape=False,
)
class GroupNormTiling(Struct):
    """GroupNorm's `n` samples of `c` channels, in `g` groups of `d`. A channel has `hw` elements, and is padded to
    `hw_align_size`."""

    n: Scalar = 0
    c: Scalar = 0
    hw: Scalar = 0
    g: Scalar = 0
    d: Scalar = 0
    hw_align_size: Scalar = 0


@_ending_in(
    "width_without_last_block blocks_per_row height_tiling height_fractal height_fractal_tail main_loop_offset "
    "tail_block_offset tmp_buffer1_block_num tmp_buffer1_row_num tmp_buffer2_offset width_tiling width_fractal "
    "width_fractal_tail width_fractal_tail_alingned brcb_tiling brcb_fractal brcb_fractal_tail max_repeat_times "
    "brcb_tiling_repeat_times brcb_tiling_repeat_times_tail brcb_fractal_tail_repeat_times "
    "brcb_fractal_tail_repeat_times_tail reserved"
)
class PadTiling(Struct):
    """The shape of Pad's source, and the length of a row without its padding."""

    src_height: Scalar = 0
    src_width: Scalar = 0
    src_ori_width: Scalar = 0


@_ending_in(
    "tmp_buffer1_block_num tmp_buffer1_row_num tmp_buffer2_offset width_tiling width_fractal width_fractal_tail"
)
class UnPadTiling(Struct):
    """The shape of UnPad's source."""

    src_height: Scalar = 0
    src_width: Scalar = 0


@_ending_in("param4 param5 param6 param7 param8 param9 param10 param11 param12 param13 param14 param15 param16 param17")
class ConfusionTransposeTiling(Struct):
    """The tiling of the high-level Transpose, which starts with the source's shape."""

    param0: Scalar = 0
    param1: Scalar = 0
    param2: Scalar = 0
    param3: Scalar = 0


@_ending_in(
    "all_data_size inner_data_size sort_repeat mrg_sort_repeat k_align_four_bytes k_align_two_bytes mask_offset "
    "mask_vreducev2_four_bytes mask_vreducev2_two_bytes mrg_sort_src1offset mrg_sort_src2offset mrg_sort_src3offset "
    "mrg_sort_two_queue_src1_offset mrg_four_queue_tail_para1 mrg_four_queue_tail_para2 src_index_offset "
    "copy_ub_to_ub_block_count topk_mrg_src1_mask_size_offset topk_n_small_src_index_offset vreduce_val_mask0 "
    "vreduce_val_mask1 vreduce_idx_mask0 vreduce_idx_mask1 vreducehalf_val_mask0 vreducehalf_val_mask1 "
    "vreducehalf_val_mask2 vreducehalf_val_mask3 vreducehalf_val_mask4 vreducehalf_val_mask5 vreducehalf_val_mask6 "
    "vreducehalf_val_mask7"
)
class TopkTiling(Struct):
    """TopK's tiling, which is not read."""

    tmp_local_size: Scalar = 0


SoftmaxTiling = SoftMaxTiling
