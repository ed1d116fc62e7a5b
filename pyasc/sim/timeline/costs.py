"""What operations cost on an Atlas A2, from Huawei's published figures. docs/simulator.md says where each is from."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from ...chip.table import BLOCK_BYTES, REPEAT_BYTES
from ...ir import ops
from ...ir.expr import Expr, postorder
from ...ir.memory import GM, UB
from ...ir.product import Multiply
from ...ir.statements import Map, Primitive, Reduce, Statement
from ..machine.region import Region

CYCLE = 1 / 1.85  # all times are in nanoseconds
LAUNCH = 2500.0
ISSUE = 2 * CYCLE
SCALAR_ACCESS = 9.3 * CYCLE  # with their issue, two reads and a write take 34 cycles
VECTOR_START = 22 * CYCLE

COPY_START = 9.0
READ_RATE, WRITE_RATE = 45.3, 54.3  # bytes per nanosecond, for one core
GM_RATE = 1490.0  # shared by all cores, through a cold L2

_BANK_PERIOD = 512
_CUBE_PRODUCTS_PER_CYCLE = {4: 16 * 16 * 64, 8: 16 * 16 * 32, 16: 16 * 16 * 16, 32: 16 * 16 * 4}  # by bits
_CUBE_RATE = 151.0  # bytes per nanosecond
_ELEMENTS_PER_CYCLE = {
    "Exp": 32,
    "Ln": 32,
    "Sqrt": 32,
    "Div": 32,
    "Gather": 5,
    "Scatter": 5,
    "Sort32": 2,
    "Sort": 2,
    "MrgSort": 2,
    "MrgSort4": 2,
}
_CYCLES_PER_REPEAT = {
    "MulAddDst": 2,
    "GatherMask": 2,
    **dict.fromkeys(("Cast", "Compare", "CompareScalar", "Select", "Relu", "Reciprocal", "Rsqrt", "Axpy"), 1),
    **dict.fromkeys(("CreateVecIndex", "PairReduceSum"), 1),
}
_REDUCE_CYCLES_PER_REPEAT = 7
_ARITHMETIC = frozenset({"add", "sub", "mul", "fma", "min", "max", "abs", "neg", "select", "floor", "ceil", "rint"})
_SLOW = frozenset({"div", "sqrt", "call"})


@functools.lru_cache(maxsize=1024)
def _steps(value: Expr) -> tuple[int, int]:
    """How many full-speed and how many slow basic instructions a composite one stands for."""
    operations = [node.op for node in postorder([value]) if node.lanes]
    return sum(op in _ARITHMETIC for op in operations), sum(op in _SLOW for op in operations)


def vector_time(statement: Statement, regions: Sequence[Region]) -> float:
    if not isinstance(statement, Primitive):
        return 0.0
    *rows, count = statement.shape
    lanes = 8 * REPEAT_BYTES // max(16, *[region.dtype.bits for region in regions])
    repeats, name = math.prod(rows) * -(-count // lanes), statement.site.instruction
    if name in _ELEMENTS_PER_CYCLE:
        cycles = lanes / _ELEMENTS_PER_CYCLE[name]
    elif name in _CYCLES_PER_REPEAT:
        cycles = _CYCLES_PER_REPEAT[name]
    elif isinstance(statement, Reduce):
        cycles = _REDUCE_CYCLES_PER_REPEAT * min(1, count / lanes)
    else:
        fast, slow = _steps(ops.lift(statement.value)) if isinstance(statement, Map) else (1, 0)
        cycles = max(1, fast + slow * lanes / _ELEMENTS_PER_CYCLE["Exp"])
    reads = {region.begin for region in regions if not region.written and region.memory.space is UB}
    if len({address % _BANK_PERIOD for address in reads}) < len(reads):  # two sources in one bank group
        cycles = max(cycles, 2)
    return float(repeats * cycles * CYCLE)


def cube_time(statement: Statement, regions: Sequence[Region]) -> float:
    """The cube loads its next operands while it multiplies. Its traffic mostly hits L2, so it is not GM traffic."""
    products = math.prod(statement.shape) if isinstance(statement, Multiply) else 0
    return max(
        products / _CUBE_PRODUCTS_PER_CYCLE[regions[0].dtype.bits] * CYCLE if products else 0.0,
        gm_bytes(regions) / _CUBE_RATE,
    )


def gm_bytes(regions: Sequence[Region]) -> int:
    """The traffic of a statement. Each burst moves whole blocks."""
    return sum(
        math.prod(region.shape[:-1]) * BLOCK_BYTES * -(-region.access.nbytes(region.shape[-1]) // BLOCK_BYTES)
        for region in regions
        if region.memory.space is GM
    )
