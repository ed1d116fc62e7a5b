"""The compile-time description of a Matmul: its operands' types, and options that are nearly all about speed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from ...errors import CompileError
from ...ir.dtypes import as_dtype
from .. import checks
from ..enums import TPosition
from .enums import BatchMode, CubeFormat, IterateOrder, LayoutMode, MatmulConfigMode, ScheduleType
from .tiling import TCubeTiling


class MatmulType:
    """Where an operand of a Matmul lies, and how. `is_trans` allows it to be given transposed. `ib_share` and
    `src_pos` only concern the device's speed."""

    ib_share, src_pos = False, TPosition.GM

    def __init__(
        self,
        position: TPosition,
        format: CubeFormat,
        dtype: Any,
        is_trans: bool = False,
        layout: LayoutMode = LayoutMode.NONE,
        ib_share: bool = False,
        src_pos: TPosition = TPosition.GM,
    ) -> None:
        self.position = checks.member(position, TPosition, "position")
        self.format = checks.member(format, CubeFormat, "format")
        self.dtype = as_dtype(dtype)
        self.is_trans = bool(checks.constant(is_trans, "is_trans"))
        self.layout = checks.member(layout, LayoutMode, "layout")
        if checks.constant(ib_share, "ib_share") or src_pos != TPosition.GM:
            self.ib_share, self.src_pos = bool(ib_share), checks.member(src_pos, TPosition, "src_pos")

    def __repr__(self) -> str:
        return f"MatmulType({', '.join(str(getattr(value, 'name', value)) for value in vars(self).values())})"


class _Keywords:
    """Keeps any keyword as an attribute. `_ORDER` names what may also be given by position."""

    _ORDER: ClassVar[str] = ""

    def __init__(self, *values: Any, **options: Any) -> None:
        names = self._ORDER.split()
        if len(values) > len(names):
            raise CompileError(f"{type(self).__name__} takes {len(names)} options by position: name the rest")
        given = {**dict(zip(names, values, strict=False)), **options}
        vars(self).update({name: value for name, value in given.items() if value is not None})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


class MatmulConfig(_Keywords):
    """Takes any of Ascend C's options as a keyword. `iterate_order`, `schedule_type`, `is_bias_batch`, `is_n_batch`,
    `is_partial_output`, `is_enable_channel_split` and `enable_relu` change results. `basic_*` and `single_core_*`
    stand in for fields that the tiling leaves at 0."""

    _ORDER = "do_norm do_basic_block do_multi_data_load basic_m basic_n basic_k"
    iterate_order = IterateOrder.UNDEF
    is_bias_batch = True
    do_multi_data_load = is_n_batch = is_partial_output = is_enable_channel_split = enable_relu = False
    schedule_type = ScheduleType.INNER_PRODUCT
    batch_mode = BatchMode.BATCH_LESS_THAN_L1
    basic_m = basic_n = basic_k = single_core_m = single_core_n = single_core_k = 0


class MatmulShapeParams(_Keywords):
    """The shapes, as a part for `GetMMConfig`."""

    _ORDER = "single_core_m single_core_n single_core_k basic_m basic_n basic_k"


class MatmulQuantParams(_Keywords):
    """Hints about quantised inputs, as a part for `GetMMConfig`."""

    _ORDER = "is_per_tensor has_anti_quant_offset"


class MatmulBatchParams(_Keywords):
    """The batch options, as a part for `GetMMConfig`."""

    _ORDER = "is_n_batch batch_mode is_bias_batch"


class MatmulFuncParams(_Keywords):
    """The other options, as a part for `GetMMConfig`."""

    _ORDER = (
        "intrinsics_limit en_vec_nd2_nz enable_double_cache enable_l1_cache do_mte2_preload iterate_order "
        "schedule_type enable_reuse enable_ub_reuse is_partial_output is_a2_b2_shared is_enable_channel_split "
        "enable_kdim_reorder_load enable_l1_bank_conflict_optimise enable_relu"
    )


def _factory(name: str, order: str, **defaults: Any) -> Any:
    keywords = type(name, (_Keywords,), {"_ORDER": order})

    def make(*values: Any, **options: Any) -> MatmulConfig:
        given = vars(keywords(*values, **options))
        return MatmulConfig(**{"is_n_batch": given.pop("batch_loop", False), **defaults, **given})

    make.__name__ = make.__qualname__ = name
    make.__doc__ = f"A `MatmulConfig` from any keywords, or by position: {', '.join(order.split())}."
    return make


_MDL = "intrinsics_limit batch_loop do_mte2_preload is_vec_nd2_nz is_per_tensor has_anti_quant_offset"
GetNormalConfig = _factory(
    "GetNormalConfig",
    "intrinsics_limit batch_loop is_vec_nd2_nz bmm_mode is_msg_reuse "
    "iterate_order schedule_type en_unit_flag enable_mix_dual_master is_bias_batch",
)
GetMDLConfig = _factory(
    "GetMDLConfig",
    f"{_MDL} en_unit_flag is_msg_reuse enable_ub_reuse enable_l1_cache_ub "
    "enable_mix_dual_master enable_kdim_reorder_load",
    do_multi_data_load=True,
)
GetSpecialMDLConfig = _factory("GetSpecialMDLConfig", _MDL)
GetIBShareNormConfig = _factory(
    "GetIBShareNormConfig", "intrinsics_limit batch_loop is_vec_nd2_nz bmm_mode is_double_cache en_unit_flag"
)
GetBasicConfig = _factory("GetBasicConfig", "basic_m basic_n basic_k intrinsics_limit batch_loop bmm_mode")
GetSpecialBasicConfig = _factory(
    "GetSpecialBasicConfig",
    "basic_m basic_n basic_k single_core_m single_core_n "
    "single_core_k step_m step_n intrinsics_limit batch_loop bmm_mode",
)
CFG_NORM, CFG_MDL, CFG_IBSHARE_NORM = GetNormalConfig(), GetMDLConfig(), GetIBShareNormConfig()


def GetMMConfig(*parts: Any) -> MatmulConfig:
    """A `MatmulConfig` with the options of all the parts: a `MatmulConfigMode`, and any `Matmul...Params`."""
    options: dict[str, Any] = {}
    for part in parts:
        if not isinstance(part, MatmulConfigMode | _Keywords):
            raise CompileError(f"GetMMConfig takes a MatmulConfigMode and Matmul...Params, not {checks.describe(part)}")
        options.update(vars(part) if isinstance(part, _Keywords) else {})
        if part is MatmulConfigMode.CONFIG_MDL:
            options["do_multi_data_load"] = True
    return MatmulConfig(**options)


@dataclass(eq=False)
class MatmulApiStaticTiling(TCubeTiling):
    """A tiling known at compile time. A Matmul takes it in place of its `cfg`."""

    cfg: MatmulConfig | None = None


def GetMatmulApiTiling(mm_cfg: MatmulConfig, *args: Any, **kwargs: Any) -> MatmulApiStaticTiling:
    """The shapes of a config as a static tiling. The operands' types and the size of L1 make no difference here."""
    config = checks.expect(mm_cfg, MatmulConfig, "mm_cfg")
    return MatmulApiStaticTiling(
        single_core_m=config.single_core_m,
        single_core_n=config.single_core_n,
        single_core_k=config.single_core_k,
        base_m=config.basic_m,
        base_n=config.basic_n,
        base_k=config.basic_k,
        cfg=config,
    )
