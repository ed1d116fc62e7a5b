"""What things cost on an Atlas A2, from Huawei's published figures. docs/profiling.md says where each is from."""

CYCLE = 1 / 1.85  # all times are in nanoseconds, and rates in bytes per nanosecond
LAUNCH = 2500.0
ISSUE = 2 * CYCLE
SCALAR_ACCESS = 9.3 * CYCLE  # with their issue, two reads and a write take 34 cycles

VECTOR_START = 24 * CYCLE
ELEMENTS_PER_CYCLE = {
    **dict.fromkeys(("Exp", "Ln", "Sqrt", "Div"), 32),
    **dict.fromkeys(("Gather", "Scatter"), 5),
    **dict.fromkeys(("Sort32", "Sort", "MrgSort", "MrgSort4"), 2),
}
CYCLES_PER_REPEAT = {
    **dict.fromkeys(("MulAddDst", "GatherMask"), 2),
    **dict.fromkeys(("Cast", "Compare", "CompareScalar", "Select", "Relu", "Reciprocal", "Rsqrt", "Axpy"), 1),
    **dict.fromkeys(("CreateVecIndex", "PairReduceSum"), 1),
}
REDUCE_CYCLES_PER_REPEAT = 7
BANK_GROUPS, BANK_BYTES = 16, 1 << 16
READ_WRITE_CONFLICT_CYCLES = 1.8

COPY_START = 9.0
READ_RATE, WRITE_RATE, HIT_RATE = 45.3, 54.3, 156.0  # of one core; the last is for reads from L2
GM_RATE, L2_RATE = 1490.0, 5200.0  # of all cores together
L2_BYTES = 192 << 20
ROW_BYTES, BYPASSING_ROW_BYTES = 16, 72  # what starting a row costs in GM's bandwidth
ALIGNMENT, UNALIGNED = 256, 0.28  # a row that starts off the boundary takes that much longer
CONTENDED = 0.66 / 47  # and so does a read, for each other core that asks for the same bytes at the time

CUBE_LOAD_START, CUBE_LOAD_ROW = 22.0, 128 / 70  # the least time of a row
L0_LOAD_START = 23 * CYCLE
L0_BYTES_PER_CYCLE = {"L0A": 256, "L0B": 128, "BT": 32, "FB": 32}
MMAD_START, IDLE_MMAD_START = 9 * CYCLE, 60 * CYCLE
FIX_RATE, FIX_ELEMENTS_PER_CYCLE = 122.0, 64
