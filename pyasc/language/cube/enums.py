"""The enumerations of Matmul, with the device's numbering."""

from __future__ import annotations

from enum import IntEnum


class CubeFormat(IntEnum):
    """How a matrix is stored: by rows (ND), in 32-byte columns (NZ), by rows that C pads to 32 bytes (ND_ALIGN), as
    the single row of A (VECTOR), or by columns (COLUMN_MAJOR)."""

    ND, NZ, ND_ALIGN, VECTOR, COLUMN_MAJOR = 0, 1, 5, 7, 8


class LayoutMode(IntEnum):
    """The order of the axes in a batch of matrices. NONE is for no batch."""

    NONE, NORMAL, BSNGD, SBNGD, BNGS1S2 = range(5)


class BatchMode(IntEnum):
    """How much of a batch fits in the device's L1."""

    NONE, BATCH_LESS_THAN_L1, BATCH_LARGE_THAN_L1, SINGLE_LARGE_THAN_L1 = range(4)


class IterateMode(IntEnum):
    """Which of the Iterate calls a kernel uses."""

    ITERATE_MODE_NORMAL, ITERATE_MODE_ALL, ITERATE_MODE_BATCH, ITERATE_MODE_N_BATCH = 1, 2, 4, 8
    ITERATE_MODE_DEFAULT = 255


class IterateOrder(IntEnum):
    """Whether `Iterate` moves along M or along N first. UNDEF leaves it to the tiling."""

    ORDER_M, ORDER_N, UNDEF = range(3)


class ScheduleType(IntEnum):
    """How the device feeds its cube."""

    INNER_PRODUCT, OUTER_PRODUCT = range(2)


class MatmulConfigMode(IntEnum):
    """The template that `GetMMConfig` starts from."""

    CONFIG_NORM, CONFIG_MDL, CONFIG_SPECIALMDL, CONFIG_IBSHARE = range(1, 5)
