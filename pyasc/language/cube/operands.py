"""What a Matmul is told before it computes: its types, its tiling and its tensors."""

from __future__ import annotations

from typing import Any

from ...chip.table import L1, UB
from ...errors import CompileError
from ...ir import events, ops
from ...ir.dtypes import DType, bfloat16, float32, half, int4, int8, int32, int64, uint8, uint64
from ...ir.expr import Scalar
from ...ir.hints import CubeSteps
from .. import checks
from ..builder import CUBE_ONLY, MIX, UNSET, Mutable, PathEnded, current, instruction, instruction_name, note, require
from ..enums import UB_POSITIONS, TPosition
from ..kinds import MATMULS, on_cube
from ..tensors import GlobalAddress, GlobalTensor, Tensor, memory_of
from .accumulator import MAX_OBJECTS
from .callbacks import Callbacks
from .configs import MatmulApiStaticTiling, MatmulConfig, MatmulType
from .enums import CubeFormat, IterateOrder
from .matrices import INTERLEAVED, BatchExtents, locate
from .tiling import TCubeTiling
from .tiling_limits import check_tiling

DTYPES = (half, bfloat16, float32, int8, int4)
INT32_MAX = int32.limits[1]
_FLOATS = (float32, half, bfloat16)
_OUTPUTS = {
    half: (*_FLOATS, int8, uint8),
    bfloat16: (*_FLOATS, int8, uint8),
    float32: _FLOATS,
    int8: (int32, half, int8, uint8),
    int4: (int32, half),
}
_LOCAL = (*UB_POSITIONS, *L1.positions, TPosition.CO1)
UPPER, LOWER = "TrianUpperMatmulPolicy", "TrianLowerMatmulPolicy"


def demand(condition: Scalar, message: str, *values: Scalar, device_goes_on: bool = False) -> None:
    """For calls that are out of order, or missing."""
    require(condition, "assertion", f"{instruction_name()}: {message}", *values, device_goes_on=device_goes_on)


def batch_counts(batch_a: Any, batch_b: Any) -> tuple[Scalar, Scalar]:
    return checks.field(batch_a, "batch_a", INT32_MAX, 1), checks.field(batch_b, "batch_b", INT32_MAX, 1)


def _check_types(a: MatmulType, b: MatmulType, c: MatmulType, bias: MatmulType) -> None:
    for name, kind in (("a", a), ("b", b), ("c", c), ("bias", bias)):
        if checks.expect(kind, MatmulType, name).position not in (TPosition.GM, *_LOCAL):
            raise CompileError(
                f"Matmul: {name} cannot be in {kind.position.name}: use GM, VECOUT or VECIN for UB, or TSCM for L1"
            )
        if kind.format is CubeFormat.COLUMN_MAJOR and kind.layout in INTERLEAVED:
            raise CompileError(f"Matmul: {name} is {kind.layout.name}, which has no COLUMN_MAJOR: use ND")
    if a.dtype not in DTYPES or b.dtype is not a.dtype:
        raise CompileError(
            f"Matmul: a and b must have one dtype out of {', '.join(map(str, DTYPES))}, not {a.dtype} and {b.dtype}"
        )
    if c.dtype not in _OUTPUTS[a.dtype]:
        raise CompileError(
            f"Matmul: with {a.dtype} inputs, c must be one of {', '.join(map(str, _OUTPUTS[a.dtype]))}, not {c.dtype}"
        )
    if a.layout is not b.layout:
        raise CompileError(f"Matmul: a and b must have one LayoutMode, not {a.layout.name} and {b.layout.name}")


def _config(given: Any, c: MatmulType) -> MatmulConfig:
    given = given.cfg if isinstance(given, MatmulApiStaticTiling) else given
    config = MatmulConfig() if given is None else checks.expect(given, MatmulConfig, "matmul_config")
    if config.is_enable_channel_split and (c.format, c.dtype) != (CubeFormat.NZ, float32):
        raise CompileError(
            f"Matmul: is_enable_channel_split needs c as float32 in NZ, not {c.dtype} in {c.format.name}"
        )
    return config


class Operands(Mutable):
    """Tensors start as UNSET, each with a flag that says whether it has been given on this path."""

    _a = _b = _bias = _quant = _workspace = UNSET
    _has_a = _has_b = _has_bias = _has_quant = _has_workspace = _has_tiling = False
    _a_transposed = _b_transposed = False
    _triangle = ""
    _callbacks = Callbacks()  # only C++ has any
    _serial: Scalar = -1  # among the kernel's registrations
    _org: tuple[Scalar, ...] = (0, 0, 0, 0, 0)  # M, N, Ka, Kb and Kc
    _single: tuple[Scalar, ...] = (0, 0, 0)
    _base: tuple[Scalar, ...] = (0, 0)
    _cut: tuple[Scalar, ...] = tuple(CubeSteps())
    _steps: tuple[Scalar, ...] = (1, 1)
    _layouts = (BatchExtents(1, 1, 1, 1, 1),) * 3
    _batches: tuple[Scalar, ...] = (1, 1)
    _allows_bias: Scalar = True
    _order: Scalar = 0
    _next: Scalar = 0  # the number of the tile that `Iterate` computes next

    def __init__(
        self,
        a: MatmulType,
        b: MatmulType,
        c: MatmulType,
        bias: MatmulType | None = None,
        matmul_config: MatmulConfig | None = None,
        matmul_policy: Any = 0,
    ) -> None:
        _check_types(a, b, c, bias or c)
        self._a_type, self._b_type, self._c_type, self._config = a, b, c, _config(matmul_config, c)
        self._bias_type = bias or c
        if isinstance(matmul_policy, str) and matmul_policy in (UPPER, LOWER):
            self._triangle = matmul_policy

    @property
    def _sum_dtype(self) -> DType:
        return float32 if self._a_type.dtype.kind == "f" else int32

    @property
    def _quantises(self) -> bool:
        return self._c_type.dtype.kind != self._sum_dtype.kind or self._c_type.dtype.bits == 8

    def _register(self) -> None:
        builder = current()
        if not builder.has(CUBE_ONLY):
            if on_cube():  # it only serves its vector cores from here on
                raise PathEnded
            builder.needs(MIX)
        note(events.Convention.TWIN_CORES)
        self._serial = MATMULS.get()
        MATMULS.set(self._serial + 1)

    def _check_ready(self) -> None:
        demand(self._serial >= 0, "this Matmul is not registered: call REGIST_MATMUL_OBJ(pipe, workspace, mm, tiling)")
        demand(MATMULS.get() - self._serial <= MAX_OBJECTS, f"a kernel has at most {MAX_OBJECTS} Matmul objects")
        demand(self._has_tiling, "this Matmul has no tiling: pass one to REGIST_MATMUL_OBJ, or call Init(tiling)")
        for name, is_set, copy in zip("AB", (self._has_a, self._has_b), self._callbacks.copy_in, strict=True):
            demand(copy is not None or is_set, f"there is no matrix {name} yet: call SetTensor{name} first")
        require(
            ops.all_of(*[length >= 0 for length in self._single]),
            "field-overflow",
            f"{instruction_name()}: the single shape is {{}} x {{}} x {{}}, but cannot be negative",
            *self._single,
            device_goes_on=True,
        )

    def _held(self, tensor: Any, dtypes: tuple[DType, ...], name: str) -> Tensor:
        """A copy of the descriptor, since the kernel may point its own elsewhere."""
        if locate(tensor, name).dtype not in dtypes:
            raise CompileError(
                f"{instruction_name()}: {name} is {tensor.dtype}, but this Matmul takes {' or '.join(map(str, dtypes))}"
            )
        if memory_of(tensor, name) is UB and current().has(CUBE_ONLY):
            raise CompileError(f"{instruction_name()}: {name} is in UB, which a cube-only kernel does not have")
        return tensor._with()  # type: ignore[no-any-return]

    def _factor_given(self, given: Any, name: str) -> Tensor | Scalar:
        if not ops.is_scalar(given):
            return self._held(given, (self._a_type.dtype,), name)
        checks.supported(self._a_type.dtype, (half, float32))
        return checks.scalar(given, "scalar")

    def _transposition(self, transpose: Any, kind: MatmulType) -> Scalar:
        transpose = ops.truth(checks.scalar(transpose, "transpose"))
        demand(ops.or_(kind.is_trans, ops.not_(transpose)), "transpose needs is_trans=True in the MatmulType")
        self._next = 0
        return ops.and_(kind.is_trans, transpose)

    @instruction()
    def Init(self, tiling: TCubeTiling, pipe: Any = None) -> None:
        """Takes the shapes of a tiling, as they are now, and restarts the iteration."""
        if not hasattr(tiling, "single_core_m"):
            raise CompileError(f"{instruction_name()}: tiling must be a TCubeTiling, not {checks.describe(tiling)}")

        def read(name: str, default: Scalar = 0) -> Scalar:
            value = checks.field(getattr(tiling, name), name, INT32_MAX)
            return ops.select(value == 0, default, value)

        config = self._config
        self._org = (read("m"), read("n"), read("k_a"), read("k_b", read("k_a")), 0)
        self._single = tuple(read(f"single_core_{axis}", getattr(config, f"single_core_{axis}")) for axis in "mnk")
        self._base = read("base_m", config.basic_m), read("base_n", config.basic_n)
        self._cut = (*self._base, *[checks.integer(getattr(tiling, name, 0), name) for name in CubeSteps._fields[2:]])
        self._steps = read("step_m", 1), read("step_n", 1)
        self._allows_bias = ops.truth(checks.integer(tiling.is_bias, "is_bias"))
        order = checks.integer(config.iterate_order, "iterate_order")
        self._order = ops.select(order == int(IterateOrder.UNDEF), read("iterate_order"), order)
        if self._a_type.layout:
            self._layouts = tuple(  # type: ignore[assignment]
                BatchExtents(*[read(f"{operand}_layout_info_{axis}", 1) for axis in axes])
                for operand, axes in (("a", "bsngd"), ("b", "bsngd"), ("c", ("b", "s1", "n", "g", "s2")))
            )
        check_tiling(tiling, self._a_type, self._b_type, self._bias_type, config)
        self._has_tiling, self._next = True, 0

    @instruction(dtypes=DTYPES)
    def SetTensorA(self, tensor: Tensor | Scalar = None, transpose: Scalar = False, *, scalar: Scalar = None) -> None:
        """Sets A, and restarts the iteration. A number stands for a single row full of it."""
        self._a = self._factor_given(tensor if scalar is None else scalar, "A")
        self._has_a, self._a_transposed = True, self._transposition(transpose, self._a_type)

    @instruction(dtypes=DTYPES)
    def SetTensorB(self, tensor: Tensor | Scalar = None, transpose: Scalar = False, *, scalar: Scalar = None) -> None:
        """Sets B, and restarts the iteration. A number stands for a matrix full of it."""
        self._b = self._factor_given(tensor if scalar is None else scalar, "B")
        self._has_b, self._b_transposed = True, self._transposition(transpose, self._b_type)

    @instruction(dtypes=(float32, half, int32))
    def SetBias(self, tensor: Tensor) -> None:
        """Adds one value per column to every row of C from now on, and restarts the iteration."""
        self._bias = self._held(tensor, (int32,) if self._sum_dtype is int32 else (float32, half), "the bias")
        demand(self._allows_bias, "a bias needs is_bias=1 in the tiling", device_goes_on=True)
        self._has_bias, self._next = True, 0

    @instruction()
    def DisableBias(self) -> None:
        """Stops adding the bias."""
        self._has_bias = False

    ClearBias = DisableBias

    def _reshape(self, **lengths: Any) -> None:
        given = [checks.field(length, name, INT32_MAX, -INT32_MAX) for name, length in lengths.items()]
        self._single = tuple(ops.select(new == -1, old, new) for new, old in zip(given, self._single, strict=True))

    @instruction()
    def SetTail(self, tail_m: Scalar = -1, tail_n: Scalar = -1, tail_k: Scalar = -1) -> None:
        """Replaces the shape that this core computes. -1 leaves a dimension alone."""
        self._reshape(tail_m=tail_m, tail_n=tail_n, tail_k=tail_k)

    @instruction()
    def SetSingleShape(self, single_m: Scalar, single_n: Scalar, single_k: Scalar) -> None:
        """The same as `SetTail`."""
        self._reshape(single_m=single_m, single_n=single_n, single_k=single_k)

    @instruction()
    def SetOrgShape(
        self, org_m: Scalar, org_n: Scalar, org_ka: Scalar, org_kb: Scalar = None, org_kc: Scalar = None
    ) -> None:
        """Replaces the whole matrices' shapes, which give the pitches. A nonzero `org_kc` is the pitch of C."""
        lengths = {
            "org_m": org_m,
            "org_n": org_n,
            "org_ka": org_ka,
            "org_kb": org_ka if org_kb is None else org_kb,
            "org_kc": 0 if org_kc is None else org_kc,
        }
        self._org = tuple(checks.field(length, name, INT32_MAX) for name, length in lengths.items())

    def _set_quant(self, quant: Any) -> None:
        demand(
            self._quantises,
            f"{self._a_type.dtype} to {self._c_type.dtype} is not quantised, so this has no effect",
            device_goes_on=True,
        )
        self._quant, self._has_quant = quant, True

    @instruction()
    def SetQuantScalar(self, quant_scalar: Scalar) -> None:
        """Sets one uint64 for all of C: a float32 scale in bits 13 to 31, an offset in bits 37 to 45, and in bit 46
        whether an 8-bit result is signed."""
        self._set_quant(ops.widen(ops.convert(checks.integer(quant_scalar, "quant_scalar"), int64)))

    @instruction(dtypes=(uint64,))
    def SetQuantVector(self, quant_vector: GlobalTensor) -> None:
        """Like `SetQuantScalar`, with one word per column, starting at this core's first."""
        self._set_quant(self._held(quant_vector, (uint64, int64), "quant_vector"))

    @instruction()
    def SetWorkspace(self, addr: GlobalAddress | GlobalTensor, size: Scalar = None) -> None:
        """Sets the GM in which `IterateNBatch`, and `GetTensorC` without a tensor, leave their results."""
        area = GlobalTensor(self._c_type.dtype)
        area.SetGlobalBuffer(addr.GetPhyAddr() if isinstance(addr, GlobalTensor) else addr)
        self._workspace, self._has_workspace = area, True

    @instruction()
    def SetBatchNum(self, batch_a: Scalar, batch_b: Scalar) -> None:
        """Sets the counts for the form of `IterateBatch` that takes none."""
        self._batches = batch_counts(batch_a, batch_b)

    @instruction()
    def SetHF32(self, enable_hf32: bool = False, trans_mode: Scalar = 0) -> None:
        """Allows the device to round float32 inputs to a shorter mantissa. Here they stay exact."""
        checks.field(trans_mode, "trans_mode", 1)

    @instruction()
    def End(self) -> None:
        """Releases the cube for another Matmul, and restarts the iteration. The bias stays on."""
        self._next = 0
