"""The host classes that fill a `TCubeTiling`. Like Ascend C's, their calls return 0, or -1 on failure."""

from __future__ import annotations

import enum
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..chip.queries import CoreMemType, PlatformAscendC
from ..chip.table import UB_BYTES

OK, FAILED, FREE = 0, -1, -1
_FRACTAL, _BASE, _WIDE_BASE = 16, 128, 256
_SUM_BYTES = 4
_INT32_MAX = 2**31 - 1
_SHAPES = ("m", "n", "k_a", "k_b", "single_core_m", "single_core_n", "single_core_k", "base_m", "base_n", "base_k")
_ONES = """
    depth_a1 depth_b1 step_m step_n step_k_a step_k_b db_l0a db_l0b db_l0c batch_m batch_n single_batch_m single_batch_n
"""


class TPosition(enum.IntEnum):
    """Where an operand lies."""

    GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, SPM, TSCM, MAX = range(15)
    LCM = VECCALC
    SHM = SPM


class CubeFormat(enum.IntEnum):
    """How an operand is stored."""

    ND, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR = range(8)


class DataType(enum.IntEnum):
    """The element type of an operand."""

    DT_FLOAT, DT_FLOAT16, DT_INT8, DT_INT32, DT_UINT8 = range(5)
    DT_INT16, DT_UINT16, DT_UINT32, DT_INT64, DT_UINT64, DT_DOUBLE, DT_BOOL = range(6, 13)
    DT_BF16, DT_UNDEFINED, DT_INT4, DT_BFLOAT16 = 27, 28, 29, 33


class MatrixTraverse(enum.IntEnum):
    """Whether `Iterate` moves along M or along N first."""

    NOSET, FIRSTM, FIRSTN = range(3)


class DequantType(enum.IntEnum):
    """Whether C is quantised with one word, or with one per column."""

    SCALAR, TENSOR = range(2)


class MatrixMadType(enum.IntEnum):
    """Whether float32 inputs may be shortened."""

    NORMAL, HF32 = range(2)


class ScheduleType(enum.IntEnum):
    """How the device feeds its cube."""

    INNER_PRODUCT, OUTER_PRODUCT = range(2)


@dataclass
class MatmulConfigParams:
    """Hints for `set_matmul_config_params`."""

    mm_config_type: int = 1
    enable_l1_cache_ub: bool = False
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT
    traverse: MatrixTraverse = MatrixTraverse.NOSET
    en_vec_nd2nz: bool = False


_INPUT_BITS = {
    DataType.DT_FLOAT: 32,
    DataType.DT_FLOAT16: 16,
    DataType.DT_BF16: 16,
    DataType.DT_BFLOAT16: 16,
    DataType.DT_INT8: 8,
    DataType.DT_INT4: 4,
}
_UB = (TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC)


def _are_sizes(*values: Any, may_be_free: bool = False) -> bool:
    return all(
        isinstance(value, numbers.Integral) and (0 < int(value) <= _INT32_MAX or (may_be_free and value == FREE))
        for value in values
    )


def _up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _bases(single: int, fixed: int, limit: int) -> list[int]:
    """The base sizes for one axis, largest first: those that divide it, if any do."""
    if fixed != FREE:
        return [fixed] if fixed <= _up(single, _FRACTAL) else []
    sizes = range(limit, 0, -_FRACTAL)
    return [size for size in sizes if single % size == 0] or [
        size for size in sizes if size <= min(_up(single, _FRACTAL), _BASE)
    ]


class MatmulApiTiling:
    """Tiles a product for one core: describe it with the setters, then call `get_tiling`."""

    def __init__(self, ascendc_platform: PlatformAscendC | None = None) -> None:
        self._platform = ascendc_platform if isinstance(ascendc_platform, PlatformAscendC) else PlatformAscendC()
        self._sizes: dict[str, tuple[int, ...]] = {
            "shape": (FREE,) * 3,
            "fixed": (FREE,) * 3,
            "space": (FREE,) * 4,
            "base": (FREE,) * 3,
        }
        self._fields: dict[str, int] = {}  # that are copied to the tiling
        self._bits = {"a": 16, "b": 16}
        self._c_in_ub = self._is_batched = False

    def _set(self, name: str, *values: Any, may_be_free: bool = True) -> int:
        if not _are_sizes(*values, may_be_free=may_be_free):
            return FAILED
        self._sizes[name] = tuple(map(int, values))
        return OK

    def _set_input(self, name: str, data_type: DataType) -> int:
        if not isinstance(data_type, int) or data_type not in _INPUT_BITS:
            return FAILED
        self._bits[name] = _INPUT_BITS[data_type]
        return OK

    def set_a_type(self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool = False) -> int:
        """Describes A. `type` is its format."""
        return self._set_input("a", data_type)

    def set_b_type(self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool = False) -> int:
        """Describes B."""
        return self._set_input("b", data_type)

    def set_c_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        """Describes C. If it is in UB, two base tiles will fit there."""
        self._c_in_ub = pos in _UB
        return OK

    def set_bias_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        """Describes the bias."""
        return OK

    def set_org_shape(
        self,
        org_m_in: int,
        org_n_in: int,
        org_k_in: int | None = None,
        org_kb_in: int | None = None,
        *,
        org_ka_in: int | None = None,
    ) -> int:
        """Sets the shapes of the whole matrices: M, N and either K, or Ka and Kb."""
        k_a = org_k_in if org_ka_in is None else org_ka_in
        return self._set("org", org_m_in, org_n_in, k_a, k_a if org_kb_in is None else org_kb_in, may_be_free=False)

    def set_shape(self, m: int, n: int, k: int) -> int:
        """Sets the region that all the cores compute together. -1 takes the whole matrix's size."""
        return self._set("shape", m, n, k)

    def enable_bias(self, is_bias_in: bool = False) -> int:
        """Allows the kernel to call `SetBias`."""
        self._fields["is_bias"] = int(bool(is_bias_in))
        return OK

    set_bias = enable_bias

    def set_fix_split(self, base_m_in: int = -1, base_n_in: int = -1, base_k_in: int = -1) -> int:
        """Pins base sizes, which are multiples of 16. -1 leaves one free."""
        sizes, grains = (base_m_in, base_n_in, base_k_in), (_FRACTAL, _FRACTAL, min(_FRACTAL, 256 // self._bits["a"]))
        if not _are_sizes(*sizes, may_be_free=True) or any(
            size != FREE and size % grain for size, grain in zip(sizes, grains, strict=True)
        ):
            return FAILED
        return self._set("fixed", *sizes)

    def set_traverse(self, traverse: MatrixTraverse) -> int:
        """Sets the order of `Iterate`."""
        self._fields["iterate_order"] = int(traverse == MatrixTraverse.FIRSTN)
        return OK if traverse in list(MatrixTraverse) else FAILED

    def set_buffer_space(self, l1_size: int = -1, l0_c_size: int = -1, ub_size: int = -1, bt_size: int = -1) -> int:
        """Sets how many bytes of each memory the product may use. -1 is all of it."""
        sizes = l1_size, l0_c_size, ub_size, bt_size
        if not all(isinstance(size, numbers.Integral) and size >= FREE for size in sizes):
            return FAILED
        self._sizes["space"] = tuple(map(int, sizes))
        return OK

    def _set_layout(self, operand: str, *extents: int) -> int:
        if not _are_sizes(*extents):
            return FAILED
        axes = ("b", "s1", "n", "g", "s2") if operand == "c" else "bsngd"
        for axis, size in zip(axes, extents, strict=True):
            self._fields[f"{operand}_layout_info_{axis}"] = int(size)
        self._is_batched = True
        return OK

    def set_a_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        """Sets the extents of a batch of A. A batched product is never split over cores."""
        return self._set_layout("a", b, s, n, g, d)

    def set_b_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        """Sets the extents of a batch of B."""
        return self._set_layout("b", b, s, n, g, d)

    def set_c_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        """Sets the extents of a batch of C."""
        return self._set_layout("c", b, s, n, g, d)

    def set_batch_num(self, batch: int) -> int:
        """Sets the most products that one call computes."""
        if not _are_sizes(batch):
            return FAILED
        self._fields["batch_num"], self._is_batched = int(batch), True
        return OK

    def set_batch_info_for_normal(self, batch_a: int, batch_b: int, m: int, n: int, k: int) -> int:
        """Sets all three layouts, for `LayoutMode.NORMAL`, and the shape if there is none yet."""
        if not _are_sizes(batch_a, batch_b, m, n, k):
            return FAILED
        if "org" not in self._sizes and FREE in self._sizes["shape"]:
            self.set_shape(m, n, k)
        return (
            self.set_a_layout(batch_a, m, 1, 1, k)
            or self.set_b_layout(batch_b, n, 1, 1, k)
            or self.set_c_layout(max(batch_a, batch_b), m, 1, 1, n)
        )

    def _hint(self, *args: Any, **kwargs: Any) -> int:
        """A hint for the device, with no effect here."""
        return OK

    set_dequant_type = set_mad_type = set_double_buffer = set_split_range = set_sparse = _hint
    set_matmul_config_params = _hint

    def _splits(self, m: int, n: int, k: int) -> Iterator[tuple[int, int, int]]:
        """The single shapes, best first."""
        yield m, n, k

    def _room(self, index: int, memory: CoreMemType) -> int:
        size, budget = self._platform.get_core_mem_size(memory), self._sizes["space"][index]
        return size if budget == FREE else min(size, budget)

    def _base(self, m: int, n: int, k: int) -> tuple[int, int, int] | None:
        fixed_m, fixed_n, fixed_k = self._sizes["fixed"]
        bits, l0 = max(self._bits.values()), self._platform.get_core_mem_size(CoreMemType.L0_A)
        room, grain = self._room(1, CoreMemType.L0_C), max(_FRACTAL, 256 // bits)
        if self._c_in_ub and fixed_m == fixed_n == FREE:
            room = min(room, (self._room(2, CoreMemType.UB) or UB_BYTES) // 2)
        pairs = [
            (base_m, base_n)
            for base_m in _bases(m, fixed_m, _BASE)
            for base_n in _bases(n, fixed_n, _BASE if self._c_in_ub else _WIDE_BASE)
            if base_m * base_n * _SUM_BYTES <= room
        ]
        for base_m, base_n in sorted(pairs, key=lambda pair: -pair[0] * pair[1]):
            l1 = self._room(0, CoreMemType.L1) - self._fields.get("is_bias", 0) * base_n * _SUM_BYTES
            most = min(8 * l0 // (bits * max(base_m, base_n)), 8 * l1 // (bits * (base_m + base_n)), _up(k, grain))
            base_k = most // grain * grain if fixed_k == FREE else fixed_k
            if 0 < base_k <= most:
                return base_m, base_n, base_k
        return None

    def _loads(self, base: tuple[int, int, int], k: int) -> dict[str, int]:
        """As many base tiles a load as fit in L1 twice, so that the next load overlaps the work on this one."""
        l1 = self._room(0, CoreMemType.L1) - self._fields.get("is_bias", 0) * base[1] * _SUM_BYTES
        fitting = 4 * l1 // (max(self._bits.values()) * (base[0] + base[1]) * base[2])
        step = min(fitting, -(-k // base[2]))
        return {"step_k_a": step, "step_k_b": step, "depth_a1": 2 * step, "depth_b1": 2 * step} if step else {}

    def get_tiling(self, tiling: Any) -> int:
        """Fills a `TCubeTiling`, or on failure leaves it alone."""
        shape = self._sizes["shape"]
        org = self._sizes.get("org", (*shape, shape[2]))
        m, n, k = (whole if size == FREE else size for size, whole in zip(shape, org, strict=False))
        if FREE in org or not hasattr(tiling, "single_core_m"):
            return FAILED
        for single in self._splits(m, n, k):
            if base := self._base(*single):
                break
        else:
            return FAILED
        grid = tuple(-(-size // part) for size, part in zip((m, n, k), single, strict=True))
        self._sizes.update(base=base, single=single, grid=grid)
        fields = {
            **dict.fromkeys(getattr(tiling, "__dataclass_fields__", ()), 0),
            **dict.fromkeys(_ONES.split(), 1),
            **dict(zip(_SHAPES, (*org, *single, *base), strict=True)),
            **self._loads(base, single[2]),
            "used_core_num": grid[0] * grid[1] * grid[2],
            **self._fields,
        }
        for name, value in fields.items():
            setattr(tiling, name, value)
        return OK

    def get_base_m(self) -> int:
        """The `base_m` of the last tiling, or -1."""
        return self._sizes["base"][0]

    def get_base_n(self) -> int:
        """The `base_n` of the last tiling, or -1."""
        return self._sizes["base"][1]

    def get_base_k(self) -> int:
        """The `base_k` of the last tiling, or -1."""
        return self._sizes["base"][2]

    def _core_counts(self) -> tuple[int, int, int] | None:
        if "grid" not in self._sizes:
            return None
        rows, columns, parts = self._sizes["grid"]
        return rows * columns * parts, rows, columns


class MultiCoreMatmulTiling(MatmulApiTiling):
    """Also shares the product among cores. Unless a single shape is pinned, it divides M and N exactly."""

    _splits_k = False

    def set_dim(self, dim: int) -> int:
        """Sets the most cores to use: vector cores, unless the kernel is cube-only."""
        return self._set("dim", dim, may_be_free=False)

    def set_single_shape(self, single_m_in: int = -1, single_n_in: int = -1, single_k_in: int = -1) -> int:
        """Pins each core's part. -1 leaves a size free."""
        return self._set("pinned", single_m_in, single_n_in, single_k_in)

    def set_single_range(
        self, max_m: int = -1, max_n: int = -1, max_k: int = -1, min_m: int = -1, min_n: int = -1, min_k: int = -1
    ) -> int:
        """Bounds each core's part."""
        return self._set("range", max_m, max_n, max_k, min_m, min_n, min_k)

    def set_align_split(self, align_m: int = -1, align_n: int = -1, align_k: int = -1) -> int:
        """Makes each core's part of a split axis a multiple of this. 0 and -1 leave it free."""
        return self._set("align", *[FREE if size == 0 else size for size in (align_m, align_n, align_k)])

    def enable_multi_core_split_k(self, flag: bool) -> int:
        """Allows splitting K. The kernel must then zero C, add atomically and use no bias."""
        self._splits_k = bool(flag)
        return OK

    def _parts(self, axis: int, length: int, cores: int) -> list[int]:
        def setting(name: str, index: int = axis) -> int:
            return self._sizes.get(name, (FREE,) * 6)[index]

        may_split = axis < 2 or self._splits_k
        if setting("pinned") != FREE and may_split:
            return [min(setting("pinned"), length)]
        fixed, most, least = setting("fixed"), setting("range"), setting("range", axis + 3)
        grains = (_FRACTAL if fixed == FREE else fixed), max(1, setting("align"))
        counts = range(2, min(cores, length // _FRACTAL) + 1) if may_split else ()
        exact = [length // count for count in counts if not any(length % (count * grain) for grain in grains)]
        ragged = [_up(_up(-(-length // count), grains[0]), grains[1]) for count in counts]
        return next(
            (
                allowed
                for parts in ([length, *exact], ragged)
                if (
                    allowed := [
                        part for part in parts if least <= part <= (length if most == FREE or not may_split else most)
                    ]
                )
            ),
            [],
        )

    def _splits(self, m: int, n: int, k: int) -> Iterator[tuple[int, int, int]]:
        if self._is_batched:
            yield m, n, k
            return
        (dim,) = self._sizes.get("dim", (1,))

        def cores(single: tuple[int, int, int]) -> int:
            return -(-m // single[0]) * -(-n // single[1]) * -(-k // single[2])

        rows, columns, depths = (self._parts(axis, length, dim) for axis, length in enumerate((m, n, k)))
        singles = [(row, column, depth) for row in rows for column in columns for depth in depths]
        yield from sorted(
            (single for single in singles if cores(single) <= dim),
            key=lambda single: (-cores(single), single[0] + single[1], single[0]),
        )

    def get_single_shape(self) -> tuple[int, ...] | None:
        """The single M, N and K of the last tiling."""
        return self._sizes.get("single")

    def get_core_num(self) -> tuple[int, int, int] | None:
        """How many cores the last tiling uses: in all, along M, and along N."""
        return self._core_counts()


class BatchMatmulTiling(MatmulApiTiling):
    """Tiles a batch of products for one core."""

    def get_core_num(self) -> tuple[int, ...] | None:
        """How many cores the last tiling uses: in all, along M and N, and along the batches of A and of B."""
        counts = self._core_counts()
        return counts and (*counts, 1, 1)
