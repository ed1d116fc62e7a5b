"""The accuracy verdict of CANN's operator standard, as CANN Bench applies it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ..operators import arrays


class Limits(NamedTuple):
    threshold: float
    small_value: float
    small_error: float
    cancellation: float


_LIMITS = {"float16": Limits(2**-10, 2**-11, 2**-16, 2**-5), "bfloat16": Limits(2**-7, 2**-8, 2**-16, 2**-3)}


def limits_of(dtype: np.dtype[Any]) -> Limits:
    return _LIMITS.get(dtype.name, Limits(2**-13, 2**-14, 2**-30, 2**-8))


@dataclass(frozen=True)
class Verdict:
    """`mere` and `mare` are the mean and the largest relative error, and `worst_index` is the place to look at first,
    or None. `wrong` marks the places that made it fail."""

    ok: bool
    message: str
    mere: float = 0.0
    mare: float = 0.0
    worst_index: tuple[int, ...] | None = None
    wrong: Any = field(default=None, repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return f"{'PASS' if self.ok else 'FAIL'}: {self.message}"


def as_array(value: Any) -> np.ndarray[Any, Any]:
    return np.asarray(arrays.as_numpy(value.detach()) if hasattr(value, "detach") else value)


def is_float(array: Any) -> bool:
    return bool(array.dtype.kind == "f" or array.dtype.name == "bfloat16")


def _has_outputs(value: Any) -> bool:
    return isinstance(value, tuple | list) and any(getattr(item, "ndim", 0) or _has_outputs(item) for item in value)


def outputs_of(value: Any) -> list[np.ndarray[Any, Any]]:
    """A list of plain numbers is one array."""
    return [array for item in value for array in outputs_of(item)] if _has_outputs(value) else [as_array(value)]


def compare(actual: Any, golden: Any, *, base: Any = None, threshold: float | None = None) -> Verdict:
    """Judges a result, or a tuple of them, against a reference that is best computed in float64.

    `base` is the reference computed in the result's own dtype: twice as many bad places as it has are forgiven.
    `threshold` replaces the dtype's. For integers it is the largest difference, and for floats 0 asks for equal bits.
    """
    results, goldens = outputs_of(actual), outputs_of(golden)
    if len(results) != len(goldens):
        return Verdict(False, f"there are {len(results)} outputs, but {len(goldens)} golden ones")
    bases = [None] * len(results) if base is None else outputs_of(base)
    with np.errstate(all="ignore"):
        verdicts = [_judge(*sides, threshold) for sides in zip(results, goldens, bases, strict=True)]
    number, worst = max(enumerate(verdicts), key=lambda entry: (not entry[1].ok, entry[1].mare))
    return replace(worst, message=f"output {number}: {worst.message}") if len(verdicts) > 1 else worst


def assert_close(actual: Any, golden: Any, *, base: Any = None, threshold: float | None = None) -> None:
    """Raises `AssertionError` unless `compare` passes."""
    __tracebackhide__ = True
    if not (verdict := compare(actual, golden, base=base, threshold=threshold)):
        raise AssertionError(str(verdict))


def rounded(values: Any, dtype: np.dtype[Any]) -> Any:
    """To 16 bits by way of float32, as in torch."""
    return (values.astype(np.float32) if dtype.itemsize == 2 else values).astype(dtype)


def _judge(actual: Any, golden: Any, base: Any, threshold: float | None) -> Verdict:
    if actual.shape != golden.shape:
        return Verdict(False, f"the shape is {actual.shape}, but the golden one is {golden.shape}")
    if not is_float(actual):
        apart = abs(actual.astype(object) - golden.astype(object)) > threshold if threshold else actual != golden
        return _exact(np.asarray(apart, bool), "differ", actual, golden)
    golden = rounded(golden, actual.dtype)
    if threshold == 0:
        bits = f"u{actual.dtype.itemsize}"
        return _exact(actual.view(bits) != golden.view(bits), "differ in their bits", actual, golden)
    a, g = actual.astype(np.float64), golden.astype(np.float64)
    if (clash := (np.isnan(a) != np.isnan(g)) | (np.isinf(a) & (a == -g))).any():
        return _exact(clash, "are NaN on one side only, or opposite infinities", a, g)
    limits = limits_of(actual.dtype)
    return _by_errors(a, g, base, limits._replace(threshold=threshold or limits.threshold), actual.dtype)


def _place(scores: Any, actual: Any, golden: Any) -> tuple[tuple[int, ...], str]:
    index = tuple(map(int, np.unravel_index(np.argmax(scores), np.shape(scores))))
    return index, f"at {list(index)}, {actual[index]} where the golden value is {golden[index]}"


def _exact(wrong: Any, problem: str, actual: Any, golden: Any) -> Verdict:
    if not wrong.any():
        return Verdict(True, f"all {wrong.size} elements agree")
    index, place = _place(wrong, actual, golden)
    return Verdict(False, f"{wrong.sum()} of {wrong.size} elements {problem}. The first is {place}", 0, 0, index, wrong)


def _errors(a: Any, g: Any, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """Absolute and relative. An infinity on one side only counts as the largest finite value."""
    if (lone := np.isinf(a) != np.isinf(g)).any():
        largest = float(ml_dtypes.finfo(dtype).max)
        a, g = (np.where(lone, np.clip(side, -largest, largest), side) for side in (a, g))
    difference = np.abs(a - g)
    return difference, difference / (np.abs(g) + 1e-7)


def _by_errors(a: Any, g: Any, base: Any, limits: Limits, dtype: np.dtype[Any]) -> Verdict:
    difference, relative = _errors(a, g, dtype)
    counted = np.isfinite(relative)
    if not counted.any():
        return Verdict(True, "there is no finite element to compare")

    def verdict(over: Any, wrong: Any = None) -> Verdict:
        errors = relative[over] if over.any() else np.zeros(1)
        mere, mare = float(errors.mean()), float(errors.max())
        index, place = _place(np.where(counted if wrong is None else wrong, relative, -1), a, g)
        count = "" if wrong is None else f"{wrong.sum()} of {wrong.size} elements are too far off. "
        text = f"{count}MERE is {mere:.3g} and MARE {mare:.3g}, against {limits.threshold:.3g} and ten times that"
        return Verdict(wrong is None, f"{text}. The worst is {place}", mere, mare, index, wrong)

    if (whole := verdict(counted)).mere < limits.threshold and whole.mare < 10 * limits.threshold:
        return whole
    small = counted & (np.abs(g) < limits.small_value)
    cancelled = counted & ~small & (np.abs(g) < limits.cancellation) & (np.abs(a) < limits.cancellation)
    normal = counted & ~small & ~cancelled

    def bad_places(difference: Any, relative: Any) -> Any:
        return np.where(small, difference > limits.small_error, relative > 10 * limits.threshold)

    bad = bad_places(difference, relative)
    forgiven = False if base is None else bad_places(*_errors(base.astype(np.float64), g, dtype))
    failing = [
        region
        for region, least in ((normal, 0), (small, 1), (cancelled, 1))
        if (bad & region).sum() > 2 * max((forgiven & region).sum(), least)
    ]
    if not failing:
        return verdict(normal)
    return verdict(normal if failing[0] is normal else counted, bad & np.logical_or.reduce(failing))
