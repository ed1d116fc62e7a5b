"""The long run."""

import argparse
import faulthandler
import os
import sys
import tempfile

from pyasc.runtime.native.library import launcher

from .trial import trial

SECONDS_PER_PROGRAM = 120


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tools.fuzz",
        description=(
            "Runs random kernels simulated, staged and fused. Even seeds are right kernels, whose results must agree "
            "bit for bit. Odd seeds are wrong ones, which must not crash, hang or touch memory outside their arguments."
        ),
    )
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000, help="how many kernels")
    arguments = parser.parse_args()
    faulthandler.enable()
    failures = faults = 0
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PYASC_CACHE_DIR"] = cache
        for seed in range(arguments.first, arguments.first + arguments.count):
            print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)
            faulthandler.dump_traceback_later(SECONDS_PER_PROGRAM, exit=True)
            launcher().settings.cache_bytes = 0 if seed % 3 == 0 else 2**40  # a third of them bypass the cache
            try:
                faults += trial(seed, wrong=seed % 2 == 1)
            except Exception as error:
                failures += 1
                print(f"FAILED seed {seed}: {type(error).__name__}: {error}", flush=True)
    print(f"{arguments.count} kernels, {faults} launches faulted as they should, {failures} failures")
    return int(failures > 0)


sys.exit(main())
