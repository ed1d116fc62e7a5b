"""Make an installable operator project from an msopgen description.

The project has a working kernel, tiling and test for each operator, and its import registers them under
torch.ops.<package>. Existing files are never overwritten.
"""

from __future__ import annotations

import argparse
import shlex

from ..errors import Error
from .terminal import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("description", metavar="OP.json", help="the operators, in msopgen's JSON")
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="the folder to write the project in")
    parser.add_argument("--op", metavar="TYPE", help="only this operator (default: all in the file)")
    parser.add_argument(
        "--package",
        metavar="NAME",
        help="the import name and torch namespace (default: the first operator's, as in add_custom_ops)",
    )


def run(options: argparse.Namespace) -> int:
    from . import project

    try:
        paths = project.create(options.description, options.output, op=options.op, package=options.package)
    except Error as error:
        raise UsageError(str(error)) from None
    except OSError as error:
        raise UsageError(f"{error.filename or options.output}: {error.strerror}") from None
    print(*(f"wrote {path}" for path in paths), sep="\n")
    print(f"Next: cd {shlex.quote(options.output)} && python -m pytest")
    return 0
