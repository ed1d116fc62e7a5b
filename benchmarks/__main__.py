"""Times pyasc beside the other ways to do the same job on this CPU.

Each case's times go to stderr as they are measured, and each topic's Markdown table to stdout at the end.
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from pathlib import Path

# Each is a module of this package.
TOPICS = {
    "production": "operators in the style of published ones, against eager torch and torch.compile",
    "textbook": "twelve simple kernels against a numba loop, eager torch and torch.compile",
    "forms": "other ways to write a kernel, against its flat form",
    "launching": "the cost of a launch, of a stream, of an Operator and of tensor lists, and the use of two threads",
    "matmul": "products, attention and conv3d against torch in the same dtype, and raw Mmad against Matmul",
    "llama": "examples/llama.py against transformers; downloads a model of 270 MB, and needs the llama extra",
    "simulator": "the time and memory of a checked run",
    "cpp": "a C++ kernel's check against its Python twin's, and its build against a plain program's",
    "compiling": "cold compile times against a trivial numba.njit function, and a new process's first result",
}
PEERS = ("torch", "torch.compile", "numba")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="topics:\n" + "\n".join(f"  {name:12}{purpose}" for name, purpose in TOPICS.items()),
    )
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help="the topics to run (default: all)")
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
        type=lambda text: [] if text == "none" else text.split(","),
        metavar="A,B",
        help=f"the peers of the production and textbook topics, or none (default: {','.join(PEERS)})",
    )
    parser.add_argument("--rounds", type=int, default=7, help="timings of each contender, of which the median counts")
    parser.add_argument("--threads", type=int, help="the threads of every contender (default: all)")
    parser.add_argument("--checkout", type=Path, metavar="DIR", help="time the pyasc of another checkout")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the results")
    parser.add_argument("--load", type=Path, metavar="FILE", help="report saved results instead of running")
    parser.add_argument("--baseline", type=Path, metavar="FILE", help="also compare pyasc's times with saved ones")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="save the tables")
    options = parser.parse_args()
    for kind, given, known in (("topic", options.topics, TOPICS), ("peer", options.peers or (), PEERS)):
        for name in given:
            if name not in known:
                parser.error(f"unknown {kind} {name!r}: choose from {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.threads is not None and not 1 <= options.threads <= os.cpu_count():
        parser.error(f"--threads must be from 1 to {os.cpu_count()}")
    if options.checkout and not (options.checkout / "pyasc" / "__init__.py").is_file():
        parser.error(f"{options.checkout} has no pyasc package in it")
    for path in filter(None, (options.json, options.markdown)):
        if not path.parent.is_dir():
            parser.error(f"cannot write {path}: there is no folder {path.parent}")
    return options


def main() -> None:
    options = parse_arguments()
    if options.checkout:
        sys.path.insert(0, str(options.checkout.resolve()))
    import pyasc  # only now is it known which one

    from . import harness, report

    baseline = options.baseline and report.Run.load(options.baseline)
    saved = options.load and report.Run.load(options.load)
    names = saved.by_topic() if saved else options.topics or TOPICS
    try:
        topics = {name: importlib.import_module(f"{__package__}.{name}") for name in names}
    except ModuleNotFoundError as error:
        raise SystemExit(f"{error.name} is missing: run pip install '.[bench]' in the checkout") from error

    if not (run := saved):
        harness.keep_freed_pages()
        bench = harness.Bench(options.filter, options.peers, options.rounds)
        bench.say(f"timing {Path(pyasc.__file__).parent}")
        with harness.threads(options.threads or pyasc.get_num_threads()):
            run = report.Run(report.describe_machine(), bench.results)
            try:
                for bench.topic, topic in topics.items():
                    topic.run(bench)
            finally:  # an interrupted run keeps what it has measured
                if options.json and run.results:
                    run.save(options.json)
    if not run.results:
        raise SystemExit("no case has all the words of a filter: names look like 'embedding' or 'add, float32, 256Ki'")

    parts = [f"Measured on {run.machine}."]
    for name, results in run.by_topic().items():
        parts += [f"## {name.capitalize()}", topics[name].tabulate(results)]
    if baseline:
        parts += ["## Against the baseline", report.comparison(run, baseline)]
    print(text := "\n\n".join(parts))
    if options.markdown:
        options.markdown.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
