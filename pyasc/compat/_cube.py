"""The cube unit's parameter classes, whose fields have another order or other defaults in the front end."""

from __future__ import annotations

from typing import Any

from ..errors import CompileError
from ..language.cube import fixpipe, loads, mmad, windows

MODULES = frozenset(module.__name__ for module in (fixpipe, loads, mmad, windows))


def _variant(native: Any, order: str = "", **defaults: Any) -> type:
    """`order` names the fields that may be given by position, if that differs."""
    names = order.split() or [name for name in native.__dataclass_fields__ if name != "en_small_k"]

    def __init__(self: Any, *values: Any, **fields: Any) -> None:
        if len(values) > len(names):
            raise CompileError(f"{native.__name__} takes {len(names)} values by position: {', '.join(names)}")
        native.__init__(self, **{**defaults, **dict(**dict(zip(names, values, strict=False)), **fields)})

    return type(native.__name__, (native,), {"__init__": __init__, "__doc__": native.__doc__, "__module__": __name__})


class FixpipeConfig(fixpipe.FixpipeConfig):
    """The layout of `fixpipe`'s result."""

    def __init__(self, layout: fixpipe.CO2Layout = fixpipe.CO2Layout.ROW_MAJOR) -> None:
        super().__init__(layout)

    def __call__(self) -> FixpipeConfig:
        """So that the two below serve as class methods, and as constants."""
        return self


FixpipeConfig.cfg_nz, FixpipeConfig.cfg_row_major = map(FixpipeConfig, list(fixpipe.CO2Layout)[:2])  # type: ignore[attr-defined]
LoadData2DParams = _variant(loads.LoadData2DParams, repeat_times=1)
LoadData2dTransposeParams = _variant(loads.LoadData2dTransposeParams, repeat_times=1)
LoadData3DParamsV2 = _variant(windows.LoadData3DParamsV2, l1_h=1, l1_w=1, channel_size=1, k_extension=1, m_extension=1)
LoadDataRepeatParam = _variant(loads.LoadDataRepeatParam, "repeat_time repeat_stride repeat_mode")
MmadParams = _variant(
    mmad.MmadParams,
    "m n k is_bias fm_offset en_ssparse en_winograd_a en_winograd_b unit_flag cmatrix_source cmatrix_init_val",
)
FixpipeParamsV220 = _variant(
    fixpipe.FixpipeParamsV220,
    "n_size m_size src_stride dst_stride quant_pre deq_scalar nd_num src_nd_stride dst_nd_stride relu_en unit_flag "
    "is_channel_split",
)
CLASSES: dict[str, type] = {
    "QuantModes": fixpipe.QuantMode_t,
    **{name: value for name, value in globals().items() if isinstance(value, type) and value.__module__ == __name__},
}
