"""What a device asks of a Matmul's tiling. Any tiling runs here, so one that breaks a limit is a finding."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...chip.platforms import get_platform
from ...chip.table import MEMORIES, Hardware
from ...ir import ops
from ...ir.expr import Scalar
from ...ir.hazards import Expect, Rule
from ...ir.memory import per_block
from .. import checks
from ..builder import CUBE_ONLY, current, emit
from .configs import MatmulConfig, MatmulType
from .enums import CubeFormat

Limit = tuple[Scalar, str, tuple[Scalar, ...]]  # whether it holds, and its text, with a `{}` for each value


class _Fields:
    """A tiling's fields, of which 0 means unset. The config stands in for those that it has too."""

    def __init__(self, tiling: Any, config: MatmulConfig) -> None:
        self._tiling, self._config = tiling, config

    def __getitem__(self, name: str) -> Scalar:
        value = checks.integer(getattr(self._tiling, name, 0), name)
        return ops.select(value == 0, getattr(self._config, name.replace("base_", "basic_"), 0), value)

    def sizes(self, names: str) -> list[Scalar]:
        """With 1 for what is unset."""
        return [ops.maximum(self[name], 1) for name in names.split()]

    def any_unset(self, names: str) -> Scalar:
        return ops.any_of(*[self[name] == 0 for name in names.split()])


def _capacities(t: _Fields, a: MatmulType, bias: MatmulType) -> Iterator[Limit]:
    m, n, k, depth_a, depth_b, copies_c = t.sizes("base_m base_n base_k depth_a1 depth_b1 db_l0c")
    size, has_bias = f"{a.dtype.bits / 8:g} bytes", t["is_bias"] != 0
    left, right = m * k * a.dtype.bits // 8, n * k * a.dtype.bits // 8
    copies = ops.select(ops.and_(t["db_l0a"] == 2, t["db_l0b"] == 2), 2, 1)
    both = left * depth_a + right * depth_b + ops.select(has_bias, n * bias.dtype.itemsize, 0)
    for hardware, nbytes, text, values in (
        (Hardware.L0A, left * copies, f"base_m {{}} x base_k {{}} x {size} x {{}} buffers", (m, k, copies)),
        (Hardware.L0B, right * copies, f"base_n {{}} x base_k {{}} x {size} x {{}} buffers", (n, k, copies)),
        (Hardware.L0C, m * n * 4 * copies_c, "base_m {} x base_n {} x 4 bytes x db_l0c {}", (m, n, copies_c)),
        (Hardware.BIAS, ops.select(has_bias, n * 4, 0), "a bias of base_n {} x 4 bytes", (n,)),
        (Hardware.L1, both, "depth_a1 {} tiles of A, depth_b1 {} tiles of B and any bias", (depth_a, depth_b)),
    ):
        memory = MEMORIES[hardware]
        yield nbytes <= memory.nbytes, f"{text} = {{}} bytes, but {memory} has {memory.nbytes}", (*values, nbytes)


def _ranges(t: _Fields, a: MatmulType, b: MatmulType) -> Iterator[Limit]:
    c0 = per_block(a.dtype)
    units = {"base_m": 16, "base_n": 16, "base_k": c0 if b.is_trans and not a.is_trans else 16}
    for operand, axis in ((a, "m"), (b, "n")):
        if operand.format is CubeFormat.NZ:
            units |= {f"single_core_{axis}": 16, "single_core_k": c0}
    for name, unit in units.items():
        yield t[name] % unit == 0, f"{name} is {{}}, but must be a multiple of {unit}", (t[name],)
    cores = get_platform().aic_cores if current().has(CUBE_ONLY) else get_platform().aiv_cores
    highest = {"db_l0a": 2, "db_l0b": 2, "db_l0c": 2, "is_bias": 1, "iterate_order": 1, "used_core_num": cores}
    for name, high in highest.items():
        value = checks.integer(getattr(t._tiling, name, 0), name)
        yield ops.within(value, 0, high), f"{name} is {{}}, but must be from 0 to {high}", (value,)
    for name in ("base_k", "depth_a1", "depth_b1", "step_k_a", "step_k_b"):
        yield t[name] >= 0, f"{name} is {{}}, but cannot be negative", (t[name],)


def _multiple_loads(t: _Fields) -> Iterator[Limit]:
    """The limits of the MDL config, which loads several base tiles at a time."""
    k, base_k = t.sizes("single_core_k base_k")
    loads = []
    for side, axis in ("am", "bn"):
        names = f"depth_{side}1 step_{axis} step_k_{side}"
        depth, step, step_k = t.sizes(names)
        yield (
            ops.or_(t.any_unset(names), ops.within(depth // (step * step_k), 1, 2)),
            f"depth_{side}1 {{}} must be once or twice step_{axis} {{}} x step_k_{side} {{}}",
            (depth, step, step_k),
        )
        yield (
            ops.any_of(t.any_unset(f"base_k step_k_{side}"), step == 1, k // base_k <= step_k),
            f"step_{axis} is {{}}, so step_k_{side} {{}} x base_k {{}} must cover single_core_k {{}}",
            (step, step_k, base_k, k),
        )
        loads.append(ops.maximum(-(-k // (base_k * step_k)), 1))
    yield (
        ops.any_of(t.any_unset("base_k step_k_a step_k_b"), loads[0] % loads[1] == 0, loads[1] % loads[0] == 0),
        "step_k_a and step_k_b load K in {} and {} parts, but one of those must divide the other",
        tuple(loads),
    )


def check_tiling(tiling: Any, a: MatmulType, b: MatmulType, bias: MatmulType, config: MatmulConfig) -> None:
    t = _Fields(tiling, config)
    limits = [*_capacities(t, a, bias), *_ranges(t, a, b), *(_multiple_loads(t) if config.do_multi_data_load else ())]
    for holds, text, values in limits:
        if holds is not True:
            message = f"A device would refuse this tiling: {text}. Correct it, or let MultiCoreMatmulTiling choose."
            emit(Expect(Rule(holds, "matmul-tiling", message, values)))
