"""Show the CPU, vector width, platform and cache that pyasc uses."""

from __future__ import annotations

import argparse
import importlib.metadata
import platform

from .. import __version__
from ..chip.platforms import get_platform
from .cache import describe
from .terminal import add_json_option, print_json

_LIBRARIES = ("numpy", "numba", "llvmlite", "ml_dtypes", "torch", "matplotlib")


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def _version(library: str) -> str | None:
    try:
        return importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return None


def run(options: argparse.Namespace) -> int:
    from ..jit import cache
    from ..jit.llvm.target import host
    from ..runtime.launcher.threads import get_num_threads

    target, chip, usage, threads = host(), get_platform(), cache.usage(), get_num_threads()
    libraries = {library: _version(library) for library in _LIBRARIES}
    if options.json:
        print_json(
            {
                "version": __version__,
                "python": platform.python_version(),
                "cpu": target.cpu,
                "triple": target.triple,
                "vector_bits": 8 * target.vector_bytes,
                "fma": target.has_fma,
                "threads": threads,
                "platform": chip._asdict(),
                "cache": usage._asdict(),
                "libraries": libraries,
            }
        )
        return 0
    rows = {
        "pyasc": f"{__version__}, on Python {platform.python_version()}",
        "CPU": f"{target.cpu} ({target.triple})",
        "Vector width": f"{8 * target.vector_bytes} bits" + ", with FMA" * target.has_fma,
        "Threads": threads,
        "Platform": f"{chip.name}: {chip.aiv_cores} vector cores, {chip.aic_cores} cube cores, "
        f"{chip.ub_size} bytes of UB",
        "Cache": describe(*usage),
        "Libraries": ", ".join(f"{library} {version or 'not installed'}" for library, version in libraries.items()),
    }
    print("\n".join(f"{name:<14}{value}" for name, value in rows.items()))
    return 0
