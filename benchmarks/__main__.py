"""Times pyasc beside the other ways to do the same job on this CPU, and prints the results as Markdown tables."""

from __future__ import annotations

import argparse
import importlib
from pathlib import Path

from . import report
from .harness import Bench

# Each is a module of this package.
SUITES = {
    "throughput": "twelve kernels against torch, torch.compile, NumPy, numexpr and numba, beside the hardware's limit",
    "matmul": "ops.matmul, a tiled Matmul kernel and ops.conv3d against torch in float32",
    "launching": "the cost of a launch, of a stream and of an Operator, and the use of several threads",
    "forms": "templates, operators, prefetching, hand-placed flags and scalar loops against the plain form",
    "compiling": "compile times, and a new process's time to its first result",
    "simulator": "a checked run under the simulator, against a budget of 2,000 NumPy adds",
}
PEERS = ("torch", "torch.compile", "numpy", "numexpr", "numba")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="suites:\n" + "\n".join(f"  {name:12}{purpose}" for name, purpose in SUITES.items()),
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="the suites to run (default: all)")
    parser.add_argument(
        "-k",
        "--filter",
        action="append",
        default=[],
        metavar="WORDS",
        help="only cases whose name has all these words, such as 'add float32 16Mi'; may be repeated",
    )
    parser.add_argument(
        "--peers",
        type=lambda text: text.split(","),
        metavar="A,B",
        help=f"the peers of the throughput suite (default: {','.join(PEERS)})",
    )
    parser.add_argument("--rounds", type=int, default=5, help="timings of each contender, of which the median counts")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the results")
    parser.add_argument("--load", type=Path, metavar="FILE", help="report saved results instead of running")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="save the tables")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the throughput suite, as .svg or .png")
    options = parser.parse_args()
    for kind, given, known in (("suite", options.suites, SUITES), ("peer", options.peers or (), PEERS)):
        for name in given:
            if name not in known:
                parser.error(f"unknown {kind} {name!r}: choose from {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    for path in filter(None, (options.json, options.markdown, options.chart)):
        if not path.parent.is_dir():
            parser.error(f"cannot write {path}: there is no folder {path.parent}")
    return options


def measure(options: argparse.Namespace) -> report.Run:
    bench = Bench(options.filter, options.peers, options.rounds)
    run = report.Run(report.describe_machine(), bench.results)
    try:
        for bench.suite in options.suites or SUITES:
            importlib.import_module(f"{__package__}.{bench.suite}").run(bench)
    except ModuleNotFoundError as error:
        raise SystemExit(f"{error.name} is missing: run pip install '.[bench]' in the checkout") from error
    finally:  # an interrupted run keeps what it has measured
        if options.json and run.results:
            run.save(options.json)
    return run


def main() -> None:
    options = parse_arguments()
    run = report.Run.load(options.load) if options.load else measure(options)
    if not run.results:
        raise SystemExit("no case has all the words of a filter: names look like 'add, float32, 256Ki, 1 thread'")
    tables = report.markdown(run)
    print(tables)
    if options.markdown:
        options.markdown.write_text(tables, encoding="utf-8")
    if options.chart:
        from .chart import draw

        draw(run, options.chart)


if __name__ == "__main__":
    main()
