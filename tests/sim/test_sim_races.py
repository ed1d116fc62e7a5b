"""Races within a core and between cores, flags, and the other ordering hazards."""

import random

import numpy as np
import pytest
from pieces import N, buffers, code_at, ids, ramp, sync, zeros
from ub_kernels import at, drain, load, scratch, store

import pyasc
from pyasc import HardEvent, TPosition
from pyasc.sim.checks.clocks import READ, WRITE, Record
from pyasc.sim.checks.shadow import Shadow


def test_a_race_names_both_lines_the_buffer_and_the_event_once(simulated):
    def unflagged(x, y):
        pipe, tile = pyasc.TPipe(), pyasc.TBuf(TPosition.VECCALC)
        pipe.InitBuffer(tile, 8 * N)
        a = tile.Get(x.dtype)
        for step in range(3):
            pyasc.DataCopy(a, at(x), N)
            pyasc.DataCopy(a[N:], at(x), N)
            pyasc.Add(a, a, a[N:], N)
            pyasc.Mul(a, a, a[N:], N)
            store(y + (3 * pyasc.GetBlockIdx() + step) * N, a, N)

    (finding,) = simulated(unflagged, ramp(), zeros(12 * N), blocks=4).findings
    assert (finding.id, finding.block, finding.count) == ("cross-pipe-race", 0, 12)
    assert code_at(finding).startswith("pyasc.Add") and code_at(finding.related[-1]).startswith("pyasc.DataCopy")
    assert "TBuf(VECCALC) tile" in finding.message and "SetFlag(HardEvent.MTE2_V" in finding.message
    assert code_at(finding) in str(finding) and code_at(finding.related[-1]) in str(finding)


def test_the_remedy_is_the_one_event_that_covers_every_conflict(simulated):
    def reuses(x, y):
        (a,) = buffers(1)
        for step in range(2):
            pyasc.DataCopy(a, at(x), N)
            sync(HardEvent.MTE2_V)
            pyasc.Muls(a, a, 2.0, N)
            sync(HardEvent.V_MTE3)
            pyasc.DataCopy(at(y + step * N), a, N)

    (finding,) = simulated(reuses, ramp(), zeros(2 * N)).findings
    assert "SetFlag(HardEvent.MTE3_MTE2" in finding.message


def test_a_race_in_the_last_block_only(simulated):
    def hasty(x, y):
        (a,) = buffers(1)
        pyasc.DataCopy(a, at(x), N)
        if pyasc.GetBlockIdx() < 59:
            sync(HardEvent.MTE2_MTE3)
        pyasc.DataCopy(at(y + N * pyasc.GetBlockIdx()), a, N)

    assert [finding.block for finding in simulated(hasty, ramp(), zeros(60 * N), blocks=60).findings] == [59]


@pytest.mark.parametrize("mask, expected", [([0xFF00, 0], []), ([0x180, 0], ["cross-pipe-race"])])
def test_only_the_lanes_of_the_mask_count(simulated, mask, expected):
    def beside(x, low):
        (a,) = buffers(1)
        pyasc.DataCopy(a, at(x), 8)
        pyasc.Duplicate(a, 0.0, [low | 1 << 40, 0], 1, 1, 8)

    assert ids(simulated(beside, ramp(), mask[0])) == expected


@pytest.mark.parametrize("offset, expected", [(8, []), (16, ["same-pipe-race"])])
def test_the_gaps_of_a_strided_copy_do_not_count(simulated, offset, expected):
    def interleave(x, offset):
        (a,) = buffers(1, 2 * N)
        pyasc.DataCopy(a, at(x), pyasc.DataCopyParams(4, 1, 0, 1))
        pyasc.DataCopy(a[offset:], at(x), pyasc.DataCopyParams(4, 1, 0, 1))

    assert ids(simulated(interleave, ramp(), offset)) == expected


def test_auto_sync_orders_the_scalar_unit_and_counts_for_later_accesses(simulated):
    def through_the_scalar_unit(x, y):
        (a,) = buffers(1)
        pyasc.DataCopy(a, at(x), N)
        a.SetValue(0, a.GetValue(1))
        pyasc.Muls(a, a, 2.0, N)
        a.SetValue(1, 0.0)
        pyasc.DataCopy(at(y), a, N)

    assert not simulated(through_the_scalar_unit, ramp(), zeros()).findings


@pytest.mark.parametrize(
    "index, fixed, expected",
    [(0, False, ["cross-pipe-race"]), (8, False, ["scalar-cache-line"]), (16, False, []), (0, True, []), (8, True, [])],
)
def test_auto_sync_does_not_see_a_scalar_store_to_gm(simulated, index, fixed, expected):
    def patch(x, y, index, fixed):
        pyasc.DataCopy(at(y), load(buffers(1)[0], x, N), 8)
        if fixed:
            sync(HardEvent.MTE3_S)
            pyasc.DataCacheCleanAndInvalid(pyasc.CacheLine.SINGLE_CACHE_LINE, at(y))
        at(y).SetValue(index, 1.0)

    assert ids(simulated(patch, ramp(), zeros(), index, fixed)) == expected


def test_pointer_calls_need_a_barrier_between_vector_instructions(simulated):
    def twice(x, y, fixed):
        c = pyasc.c
        c.asc_init()
        a = c.ubuf(pyasc.float32, N)
        c.asc_copy_gm2ub_sync(a, x, 4 * N)
        c.asc_add(a, a, a, N)
        if fixed:
            c.asc_sync_pipe(pyasc.PIPE_V)
        c.asc_add_sync(a, a, a, N)
        c.asc_copy_ub2gm(y, a, 4 * N)

    (finding,) = simulated(twice, ramp(), zeros(), False).findings
    assert finding.id == "same-pipe-race" and "asc_sync_pipe(PIPE_V)" in finding.message
    assert not simulated(twice, ramp(), zeros(), True).findings


def test_arguments_that_overlap_share_their_history(simulated):
    def shift(x, y):
        store(y + N * pyasc.GetBlockIdx(), load(buffers(1)[0], x + N * pyasc.GetBlockIdx(), N), N)

    data = ramp(4 * N)
    assert not simulated(shift, data[: 2 * N], data[: 2 * N], blocks=2).findings
    assert not simulated(shift, data[: 2 * N], data[2 * N :], blocks=2).findings
    assert ids(simulated(shift, data[: 2 * N], data[8:], blocks=2)) == ["core-overlap"]


def test_a_second_barrier_does_not_excuse_a_race_before_it(simulated):
    def crowd(x, y, pitch):
        a = load(buffers(1)[0], x, N)
        pyasc.SyncAll()
        store(y + pitch * pyasc.GetBlockIdx(), a, N)
        pyasc.SyncAll()

    assert ids(simulated(crowd, ramp(), zeros(2 * N), 8, blocks=2)) == ["core-overlap"]
    assert not simulated(crowd, ramp(), zeros(2 * N), N, blocks=2).findings


@pytest.mark.parametrize("pipe, expected", [(pyasc.PIPE_MTE3, []), (pyasc.PIPE_V, ["core-overlap"])])
def test_a_cross_core_flag_only_covers_its_pipe(simulated, pipe, expected):
    def exchange(x, shared, pipe):
        a, block = load(buffers(1)[0], x, N), pyasc.GetBlockIdx()
        pyasc.DataCopy(at(shared + N * block), a, N)
        pyasc.CrossCoreSetFlag(3, 0, pipe)
        pyasc.CrossCoreWaitFlag(3)
        load(a, shared + N * (1 - block), N)

    assert ids(simulated(exchange, ramp(), zeros(2 * N), pipe, blocks=2)) == expected


def test_one_core_writes_what_many_have_read(simulated):
    def overwrite(x):
        a = load(buffers(1)[0], x, N)
        if pyasc.GetBlockIdx() == 2:
            store(x, a, N)

    assert ids(simulated(overwrite, ramp(), blocks=3)) == ["core-overlap"]


def test_a_flag_set_twice_and_an_id_out_of_range(simulated):
    def flags(first, second):
        pyasc.SetFlag(HardEvent.V_S, first)
        pyasc.SetFlag(HardEvent.V_S, second)
        pyasc.WaitFlag(HardEvent.V_S, second)
        if first != second:
            pyasc.WaitFlag(HardEvent.V_S, first)

    assert [ids(simulated(flags, 1, second)) for second in (2, 1, 8)] == [[], ["flag-unpaired"], ["event-exhausted"]]


@pytest.mark.parametrize("count, expected", [(8, []), (9, ["event-exhausted"])])
def test_freed_queue_buffers_hold_event_ids(simulated, count, expected):
    def many(count):
        pipe, que = pyasc.TPipe(), pyasc.TQue(TPosition.VECIN, 1)
        pipe.InitBuffer(que, count, 32)
        for _ in range(20):
            local = que.AllocTensor(pyasc.float32)
            que.FreeTensor(local)

    assert ids(simulated(many, count)) == expected


@pytest.mark.parametrize(
    "dst, src, dst_stride, src_stride, expected",
    [
        (0, 0, 8, 8, []),
        (0, N, 8, 8, []),
        (0, 2 * N, 8, 8, []),
        (0, 0, 0, 0, []),
        (0, 8, 8, 8, ["operand-overlap"]),
        (N, 0, 8, 8, ["operand-overlap"]),
    ],
)
def test_operand_overlap(simulated, dst, src, dst_stride, src_stride, expected):
    def add(x, dst, src, dst_stride, src_stride):
        a, b = buffers(2, 4 * N)
        load(a, x, 4 * N), load(b, x, 4 * N)
        pyasc.Add(a[dst:], b, a[src:], N, 2, pyasc.BinaryRepeatParams(1, 1, 1, dst_stride, 8, src_stride))

    assert ids(simulated(add, ramp(4 * N), dst, src, dst_stride, src_stride)) == expected


def test_a_cast_may_narrow_in_place_but_not_widen(simulated):
    def cast(x, to):
        a = load(scratch(pyasc.TPipe(), x.dtype, 4 * N), x, 2 * N)
        pyasc.Cast(a.ReinterpretCast(to), a, pyasc.RoundMode.CAST_NONE, 2 * N)

    assert not simulated(cast, ramp(2 * N), pyasc.float16).findings
    assert ids(simulated(cast, ramp(2 * N, np.float16), pyasc.float32)) == ["operand-overlap"]


def test_an_explicit_mask_leaks_until_it_is_reset(simulated):
    def masked(fixed):
        pyasc.SetVectorMask(7, dtype=pyasc.float32)
        if fixed:
            pyasc.ResetMask()

    (finding,) = simulated(masked, False).findings
    assert finding.id == "state-leak" and "SetVectorMask" in code_at(finding) and "ResetMask" in finding.message
    assert not simulated(masked, True).findings


def test_notes(simulated):
    def far(x, index, nbytes):
        scratch(pyasc.TPipe(), pyasc.uint8, nbytes)
        at(x).GetValue(index)
        drain()

    huge = np.zeros(2**31 + 1, np.uint8)  # never touched, so it takes no memory
    assert not simulated(far, huge, 2**31 - 1, 188416).notes
    sim = simulated(far, huge, 2**31, 188417)
    assert [note.id for note in sim.notes] == ["ub-reserved", "index-overflow"] and not sim.findings


def test_the_shadow_agrees_with_a_history_for_each_byte():
    rng, shadow, size, base = random.Random(0), Shadow(), 400, 65536 - 200  # across two pages
    expected = [[] for _ in range(size)]
    for number in range(300):
        begin = rng.randrange(size)
        end = min(size, begin + rng.randrange(1, 90))
        record = Record(0, rng.randrange(3), number // 7, rng.choice([READ, READ, WRITE]), None)
        shadow.add([(base + begin, base + end)], record)
        for byte in range(begin, end):
            kept = [old for old in expected[byte] if (old.pipe, old.kind) != (record.pipe, READ)]
            expected[byte] = [*kept, record] if record.kind == READ else [record]
        found = [[] for _ in range(size)]
        for first, last, history in shadow.intervals([(base, base + size)]):
            found[first - base : last - base] = [list(history)] * (last - first)
        assert found == expected


def test_a_report_says_ub_reserved_once():
    def first():
        buffers(1, 48_000)

    def second():
        buffers(2, 24_000)

    with pyasc.simulate() as sim:
        pyasc.kernel(first)[4]()
        pyasc.kernel(second)[4]()
    assert [note.kernel for note in sim.notes] == ["first", "second"]
    report = " ".join(sim.report().split())
    assert report.count("ub-reserved") == 1 and "harmless" in report and "The same goes for second." in report
