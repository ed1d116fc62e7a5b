"""What to say about a name or an attribute that does not exist, in the tracer and in the simulator."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable

from .tensors import Located

_OF_ARRAYS = frozenset({"ndim", "numel", "reshape", "shape", "size", "stride", "strides"})


def suggestion(name: str, candidates: Callable[[], Iterable[str]]) -> str:
    known = {candidate.lower().replace("_", ""): candidate for candidate in candidates() if candidate[:1] != "_"}
    close = difflib.get_close_matches(name.lower().replace("_", ""), known, n=1, cutoff=0.7)
    return f": did you mean '{known[close[0]]}'?" if close else ""


def missing_attribute(value: object, name: str) -> str:
    subject = getattr(value, "__name__", None) or ("None" if value is None else type(value).__name__)
    if isinstance(value, Located) and name in _OF_ARRAYS:
        advice = ": in a kernel, memory is flat and has no shape, so pass the lengths as arguments"
    else:
        advice = suggestion(name, lambda: dir(value))
    return f"{subject} has no attribute '{name}'{advice}"
