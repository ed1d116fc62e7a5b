"""The long run."""

import argparse
import faulthandler
import os
import sys
import tempfile
import time
from collections import Counter
from unittest import mock

from llvmlite.binding import Target

from pyasc.runtime.launcher.library import launcher

from . import exported
from .trial import generate, kernels, listing, trial

SECONDS_PER_PROGRAM = 120


def hurry_llvm() -> None:
    """Tells LLVM's back end not to optimize, which saves a third of a run. The code that we give it is the same."""
    create = Target.create_target_machine
    mock.patch.object(Target, "create_target_machine", lambda *args, **kw: create(*args, **kw | {"opt": 0})).start()


def show(seed: int, stage: str) -> None:
    program = generate(seed, wrong=seed % 2 == 1)
    kernel, launch = kernels(program)["optimized"], program.launch(0, False)
    arguments = [*launch.arrays.values()]
    print(listing(program), launch, sep="\n", flush=True)
    if stage == "explain":
        print(kernel.explain(*arguments, **launch.scalars))
    elif stage != "source":
        print(kernel.inspect(stage, *arguments, **launch.scalars))


def export(seeds: range) -> int:
    failed, tally = [], Counter()
    for culprits, problem in exported.failures(seeds, tally):
        failed += culprits
        print(f"FAILED seeds {culprits}: {problem}\n", flush=True)
    seconds = sum(os.times()[:4])
    print(
        f"{len(seeds)} kernels in {seconds:.0f} s of CPU time. Launches: {dict(tally)}. {len(failed)} failures", *failed
    )
    return int(bool(failed))


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tools.fuzz",
        description=(
            "Runs random kernels simulated and optimized. Even seeds are right kernels, whose results must agree bit "
            "for bit. Odd seeds are wrong ones, which must fault alike and touch no memory outside their arguments."
        ),
    )
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000, help="how many kernels")
    parser.add_argument("--staged", action="store_true", help="run every kernel staged too, not only after a mismatch")
    parser.add_argument("--full-llvm", action="store_true", help="let LLVM's back end optimize, as it does for users")
    parser.add_argument(
        "--show", choices=("source", "explain", "ir", "optimized", "llvm"), help="print the first kernel, and run none"
    )
    parser.add_argument("--export", action="store_true", help="compare with exported C++ instead, on right kernels")
    arguments = parser.parse_args()
    if arguments.export:
        return export(range(arguments.first, arguments.first + arguments.count))
    if arguments.show:
        show(arguments.first, arguments.show)
        return 0
    faulthandler.enable()
    if not arguments.full_llvm:
        hurry_llvm()
    failed, tally = [], Counter()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PYASC_CACHE_DIR"] = cache
        for seed in range(arguments.first, arguments.first + arguments.count):
            print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)
            faulthandler.dump_traceback_later(SECONDS_PER_PROGRAM, exit=True)
            launcher().settings.cache_bytes = 0 if seed % 3 == 0 else 2**40  # a third of them bypass the cache
            try:
                trial(seed, seed % 2 == 1, arguments.staged, tally)
            except AssertionError as error:
                failed.append(seed)
                print(f"FAILED {error}\n", flush=True)
    print(
        f"{arguments.count} kernels in {time.process_time():.0f} s of CPU time. Of {tally['launches']} launches, "
        f"{tally['faulted']} faulted and {tally['unspecified']} had unspecified results. {len(failed)} failures",
        *failed,
    )
    return int(bool(failed))


sys.exit(main())
