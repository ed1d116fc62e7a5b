"""The estimate of device time, its trace and its picture."""

import json
from collections import defaultdict
from xml.etree import ElementTree

import numpy as np
import pytest
from pieces import N, buffers, ramp
from ub_kernels import load

import pyasc
from benchmarks.timeline import CASES, read_tiles, tiled_add

QUICK = [case for case in CASES if not any(word in case.name for word in ("4 times", "256 x 64", "24 cores"))]


@pytest.mark.parametrize("case", QUICK, ids=lambda case: case.name)
def test_the_published_times(case):
    assert case.estimate() == pytest.approx(case.published, rel=0.1)


@pytest.mark.parametrize("blocks", [None, [0, -1]])
def test_l2_serves_what_was_read_lately(monkeypatch, blocks):
    """The published case of a matrix that is read four times, with the matrix and L2 a hundredth of their sizes."""
    monkeypatch.setattr("pyasc.sim.timeline.costs.L2_BYTES", 2 << 20)
    x, times = np.zeros(48 * 4 * 8192, np.float16), []
    for parts in 1, 4:
        starts = np.tile(np.arange(0, x.size, 8192).reshape(48, parts, -1), 4)
        with pyasc.simulate(blocks=blocks) as sim:
            read_tiles[48](x, starts, 16, 1024, 8, 1024)
        times.append(sim.timeline.microseconds - 2.5)
    assert times[0] / times[1] == pytest.approx(828.1 / 365.7, rel=0.1)


@pyasc.kernel(kernel_type=pyasc.KernelType.MIX_AIC_1_2)
def mmads(count, n):
    if pyasc.ASCEND_IS_AIC:
        a, b, c = [
            pyasc.LocalTensor(dtype, position, 0, size)
            for dtype, position, size in (
                (pyasc.half, pyasc.TPosition.A2, 128 * 64),
                (pyasc.half, pyasc.TPosition.B2, 64 * 256),
                (pyasc.float32, pyasc.TPosition.CO1, 128 * 256),
            )
        ]
        for step in range(count):
            pyasc.Mmad(c, a, b, pyasc.MmadParams(128, n, 64, cmatrix_init_val=step == 0))


def test_the_published_mmad_time_on_each_cube_core():
    with pyasc.simulate(blocks=[0]) as sim:
        mmads[48](8, 256)
    (kernel,) = sim.timeline.to_dict()["kernels"]
    assert kernel["busy"]["M"] * kernel["microseconds"] * 1850 == pytest.approx(2 * 4225, rel=0.1)  # in two waves


def timeline(blocks=1, tiles=8, tile=4096, depth=1, interpret=False):
    x = np.ones(blocks * tiles * tile, np.float16)
    with pyasc.simulate(interpret=interpret) as sim:
        tiled_add[blocks](x, x.copy(), x.copy(), tiles, tile, depth)
    return sim.timeline


def tracks_of(timeline, tmp_path):
    timeline.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X" and event["pid"]:
            tracks[event["pid"] - 1, names[event["tid"]]].append((event["ts"], event["ts"] + event["dur"]))
    return tracks


def overlap(first, second):
    return sum(max(0, min(a[1], b[1]) - max(a[0], b[0])) for a in first for b in second)


@pytest.mark.parametrize("interpret", [False, True])
def test_double_buffering_shows_as_overlap(tmp_path, interpret):
    single, double = (timeline(depth=depth, interpret=interpret) for depth in (1, 2))
    assert double.microseconds < single.microseconds and double.busy["MTE2"] > single.busy["MTE2"]
    assert (single.ub_peak, double.ub_peak) == (3 * 8192, 6 * 8192)
    before, after = tracks_of(single, tmp_path), tracks_of(double, tmp_path)
    assert overlap(before[0, "V"], before[0, "MTE2"]) < 1e-9
    assert overlap(after[0, "V"], after[0, "MTE2"]) > 0.8 * overlap(after[0, "V"], after[0, "V"])


def test_more_blocks_than_cores_take_turns(tmp_path):
    tracks = tracks_of(timeline(blocks=100, tiles=1, tile=256), tmp_path)
    assert {core for core, _ in tracks} == set(range(48))
    assert sum(len(spans) for (_, pipe), spans in tracks.items() if pipe == "V") == 100
    for spans in tracks.values():
        assert all(before[1] <= after[0] + 1e-9 for before, after in zip(spans, spans[1:]))


def test_a_barrier_waits_for_the_slowest_core(simulated, tmp_path):
    def lopsided(x):
        (a,) = buffers(1)
        for _ in range(1 + 30 * pyasc.GetBlockIdx()):
            load(a, x, N)
        pyasc.SyncAll()
        pyasc.Abs(a, a, N)

    tracks = tracks_of(simulated(lopsided, ramp(), blocks=2).timeline, tmp_path)
    assert len(tracks[1, "MTE2"]) == 31 and tracks[0, "V"][0][0] >= tracks[1, "MTE2"][-1][1]


def test_the_summary():
    estimated = timeline(blocks=48, tiles=4, tile=16384, depth=2)
    (kernel,) = estimated.to_dict()["kernels"]
    assert (kernel["bounding_pipe"], kernel["gm_bytes"]) == ("MTE2", 3 * 48 * 4 * 32768)
    assert kernel["load_balance"] > 0.99 and [buffer["start"] for buffer in kernel["ub_map"]] == [0, 65536, 131072]
    assert all(text in estimated.summary() for text in ("estimated", "GM bandwidth is the limit", "DataCopyPad"))


def test_pictures(tmp_path):
    pytest.importorskip("matplotlib")
    estimated = timeline(blocks=2, tiles=20, tile=256)
    estimated.save(tmp_path / "t.png")
    estimated.save(tmp_path / "t.svg")
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")
    assert ElementTree.parse(tmp_path / "t.svg").getroot().tag.endswith("svg")


def test_the_picture_names_each_kernel(tmp_path):
    pytest.importorskip("matplotlib")
    names = "first", "_second", "third", "cost_in_$_and_$", "fifth"
    with pyasc.simulate() as sim:
        for name in names:

            def idle():
                pass

            idle.__name__ = name
            pyasc.kernel(idle)[1]()
    sim.timeline.save(tmp_path / "t.svg")
    assert all(f"<!-- {name} -->" in (tmp_path / "t.svg").read_text() for name in names)


def test_nothing_launched_and_nothing_done(tmp_path):
    with pyasc.simulate() as sim:
        assert sim.timeline.microseconds == 0 and sim.timeline.busy == {"S": 0, "V": 0, "MTE2": 0, "MTE3": 0}
        pyasc.kernel(lambda: None)[3]()
    assert sim.timeline.microseconds > 0 and "estimated" in sim.timeline.summary()
    pytest.importorskip("matplotlib")
    sim.timeline.save(tmp_path / "idle.png")
