"""`make demo`: three Ascend C kernels compile, are checked, and race PyTorch."""

from __future__ import annotations

import pyasc

from . import kernels
from .harness import OURS, Bench, duration, elapsed, threads
from .report import describe_machine, table
from .textbook import SIZES, workloads
from .textbook_cases import CASES

KERNELS = {"add": kernels.add_kernel, "fill": kernels.fill_kernel, "swiglu": kernels.swiglu_kernel}


def main() -> None:
    print(f"Kernels from {kernels.__file__}, in float32\non {describe_machine()}\n")
    bench, rows = Bench(), []
    for case in map(CASES.get, KERNELS):
        for size, elements in SIZES.items():
            works = workloads(case, "float32", elements)
            ours, peer = [work.ours() for work in works], [work.eager()[0] for work in works]
            is_new, seconds = not KERNELS[case.name].stats.launches, elapsed(ours[:1])
            works[0].check(ours[0])
            if is_new:
                origin = "compiled" if KERNELS[case.name].stats.compiles else "loaded from the disk cache"
                print(f"{case.name}: {origin} in {duration(seconds)}, and agrees with PyTorch", flush=True)
            runs = []
            for team in {1, pyasc.get_num_threads()}:  # on a busy machine, threads stall each other
                with threads(team):
                    runs.append(bench.time({OURS: [ours], "torch": [peer]}))
            times = {name: min(run[name] for run in runs) for name in runs[0]}
            rows.append(
                [
                    f"{case.name}, {size} elements",
                    *map(duration, times.values()),
                    f"{times['torch'] / times[OURS]:.2f}×",
                ]
            )
    print("\n" + table(["kernel", "pyasc", "PyTorch", "speedup"], rows))
    print("\nEach is timed on one thread and on all, and its better time counts.")
    print("Next: `make bench` races more kernels and peers, and examples/ has programs to start from.")


if __name__ == "__main__":
    main()
