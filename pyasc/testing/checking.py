"""`check`: an operator against its reference, compiled and simulated."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from ..errors import Error
from ..ir.dtypes import DType, float16
from ..operators.specs import TensorSpec
from ..operators.status import OperatorError
from ..sim.session import Simulation, unsimulated
from . import shapes as awkward
from .accuracy import Verdict, as_array, compare, is_float, limits_of, outputs_of, rounded
from .layout import Tiling, tiling_of, whereabouts
from .subjects import Function, Shape, subject_of

_USUAL = (-2, 2)
_LARGE = (-400, 400), (0, 60000)  # halves whose squares, or sums, overflow
_SAMPLED_FROM, _SAMPLE = 8192, (0, 1, -1)  # elements, and the blocks that are checked then
_LONGEST_AXIS = 1100  # where the work may grow faster than the shape


def check(
    op: Any,
    reference: Callable[..., Any],
    *,
    dtypes: Iterable[Any] | None = None,
    shapes: Iterable[int | Iterable[int]] | None = None,
    make_inputs: Callable[[Shape, Any, np.random.Generator], Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> None:
    """Runs an `Operator`, a template or a function on awkward shapes, compiled and simulated. A wrong result, a fault
    or a finding raises `AssertionError` with the smallest case that fails.

    `reference` gets the same arguments, with float arrays as float64. `make_inputs(shape, dtype, rng)` gives a case's
    arguments, and `attrs` are keywords for every case.
    """
    __tracebackhide__ = True
    subject = subject_of(op, dict(attrs or {}))
    types = [dtype.dtype for dtype in subject.dtypes()] if dtypes is None else list(dtypes)
    given = None if shapes is None else [TensorSpec(shape, "float32").shape for shape in shapes]
    if not types or given == []:
        raise ValueError("there is nothing to check: leave dtypes and shapes out, or list at least one of each")
    for dtype in types:
        if failure := _Search(subject, reference, dtype, make_inputs).run(given):
            raise AssertionError(failure.text) from failure.error


class _Failure(Exception):
    def __init__(self, text: str, error: Exception | None = None) -> None:
        self.text, self.error = text, error


class _Refusal(Exception):
    """The operator, or the maker of its inputs, does not take a shape."""


class _Case(NamedTuple):
    shape: Shape
    values: tuple[int, int] = _USUAL


class _Search:
    """Looks for a failure with one dtype."""

    def __init__(self, subject: Function, reference: Callable[..., Any], dtype: Any, make_inputs: Any) -> None:
        self._subject, self._reference, self._given_dtype, self._make_inputs = subject, reference, dtype, make_inputs
        self._dtype = TensorSpec((), dtype).dtype
        self._ranges = _LARGE if self._dtype is float16 and not make_inputs else ()
        self._passed: list[Shape] = []
        self._refusal: BaseException | None = None
        self._grows_fast = False

    def run(self, given: list[Shape] | None) -> _Failure | None:
        try:
            for case in self._awkward() if given is None else self._with_ranges(given, _USUAL):
                if self._try(case) is False and given:
                    break
            else:
                if self._passed:
                    return None
        except _Failure as failure:
            return self._shrunk(failure, shrinks=given is None)
        which = f"the shape {case.shape}" if given else "every shape"
        return _Failure(
            f"{self._subject.name} refuses {which} in {self._dtype}: {self._refusal}. "
            "Pass shapes or make_inputs that it takes."
        )

    def _with_ranges(self, shapes: list[Shape], *first: tuple[int, int]) -> list[_Case]:
        return [_Case(shape, values) for values in (*first, *self._ranges) for shape in shapes]

    def _awkward(self) -> Iterator[_Case]:
        for shape in awkward.from_the_chip(self._dtype.itemsize):
            if not self._grows_fast or max(shape) <= _LONGEST_AXIS:
                yield _Case(shape)
        yield from self._with_ranges([shape for shape in self._passed if shape[-1] == 1000] or self._passed[-1:])
        if not self._grows_fast:
            yield from map(
                _Case, awkward.from_the_tiling(self._dtype.itemsize, lambda shape: self._try(_Case(shape)) or None)
            )

    def _shrunk(self, failure: _Failure, shrinks: bool) -> _Failure:
        case = self._case

        def fails(shape: Shape) -> bool:
            nonlocal failure
            if self._grows_fast and max(shape) > max(*case.shape, _LONGEST_AXIS):
                return False
            try:
                self._try(case._replace(shape=shape))
            except _Failure as smaller:
                failure = smaller
                return True
            return False

        shape = awkward.smallest(case.shape, fails) if shrinks else case.shape
        values = "" if case.values == _USUAL else " with values from {} to {}".format(*case.values)
        return _Failure(
            f"{self._subject.name} fails on the shape {shape} in {self._dtype}{values}.\n{failure.text}\n"
            f"To repeat it, pass dtypes=[pyasc.{self._dtype}], shapes=[{shape}] to pyasc.testing.check.",
            failure.error,
        )

    def _try(self, case: _Case) -> Tiling | Literal[False] | None:
        """The tiling that it was seen to use, if any, or False if the case is refused."""
        self._case, tiling = case, None
        try:
            for args, kwargs in self._arguments(case):
                tiling = self._run_both(case, args, {**self._subject.attrs, **kwargs})
        except _Refusal as refusal:
            self._refusal = refusal.__cause__
            return False
        self._passed.append(case.shape)
        return tiling

    def _arguments(self, case: _Case) -> list[tuple[list[Any], dict[str, Any]]]:
        rng = np.random.default_rng([len(case.shape), *case.shape])

        def draw(shape: Shape, dtype: DType) -> Any:
            if dtype.kind == "f":
                return np.asarray(rng.uniform(*case.values, shape)).astype(dtype.dtype)
            return np.asarray(
                rng.integers(-100 * (dtype.kind == "i"), 2 if dtype.kind == "b" else 100, shape), dtype.dtype
            )

        if self._make_inputs is None:
            return [(args, {}) for args in self._subject.arguments(case.shape, self._dtype, draw)]
        try:
            made = self._make_inputs(case.shape, self._given_dtype, rng)
        except (ValueError, IndexError) as error:  # as from `rows, cols = shape`
            raise _Refusal from error
        return [
            ([], dict(made))
            if isinstance(made, Mapping)
            else (list(made) if isinstance(made, tuple | list) else [made], {})
        ]

    def _run_both(self, case: _Case, args: list[Any], kwargs: dict[str, Any]) -> Tiling | None:
        @functools.cache
        def golden() -> list[Any]:
            with np.errstate(all="ignore"), unsimulated():
                return _results(self._reference(*_mapped(args, _widened), **_mapped(kwargs, _widened)), "the reference")

        def run(engine: str, context: Any) -> list[Any]:
            try:
                with context:
                    results = self._subject.run(_mapped(args, copy.deepcopy), _mapped(kwargs, copy.deepcopy), golden)
            except OperatorError as error:
                raise _Refusal from error
            except (Error, ArithmeticError) as error:
                raise _Failure(f"{engine}, it raises {type(error).__name__}: {error}", error) from None
            except (ValueError, IndexError) as error:
                raise _Refusal from error
            return _results(results, self._subject.name)

        compiled = _judged(run("Compiled", unsimulated()), golden())
        largest = max(math.prod(getattr(value, "shape", ())) for value in (*args, *kwargs.values(), *golden()))
        simulation = Simulation(blocks=_SAMPLE if largest >= _SAMPLED_FROM and compiled[0] else None)
        verdict, output = _judged(run("Simulated", simulation), golden())
        problems = [simulation.report()] if simulation.findings or (simulation.notes and not verdict) else []
        if not verdict:
            where = [] if verdict.wrong is None else [whereabouts(output, verdict.wrong, simulation._recordings)]
            problems[:0] = f"The result is wrong: {verdict.message}.", *where
        elif not compiled[0]:
            problems.insert(0, f"The result is wrong when compiled, but not when simulated: {compiled[0].message}.")
        if problems:
            raise _Failure("\n".join(problems))
        self._grows_fast |= largest > 4 * math.prod(case.shape)
        return tiling_of(simulation._recordings)


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """With each array changed."""
    if isinstance(value, dict):
        return {name: _mapped(item, change) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(item, change) for item in value)
    return change(value) if isinstance(value, np.ndarray) or hasattr(value, "detach") else value


def _widened(array: Any) -> Any:
    wide = copy.deepcopy(array)
    if not is_float(as_array(array)):
        return wide
    return wide.astype(np.float64) if isinstance(wide, np.ndarray) else wide.double()


def _results(value: Any, source: str) -> list[Any]:
    if value is None:
        raise TypeError(f"{source} returned None, but must return its results")
    return outputs_of(value)


def _judged(outputs: list[Any], goldens: list[Any]) -> tuple[Verdict, Any]:
    """The first output that fails, if any. An error that is small beside the typical element is forgiven: where terms
    cancel, any order of additions leaves one."""
    if len(outputs) != len(goldens):
        return compare(outputs, goldens), None
    for number, (output, golden) in enumerate(zip(outputs, goldens, strict=True)):
        verdict = compare(output, golden)
        if not verdict and verdict.mare:
            with np.errstate(all="ignore"):
                exact = rounded(golden, output.dtype)
                sizes, errors = np.abs(exact.astype(float)), np.abs(output.astype(float) - exact.astype(float))
                floor = 2 * limits_of(output.dtype).threshold * np.median(np.where(np.isfinite(sizes), sizes, 0))
            verdict = compare(np.where(errors <= floor, exact, output), golden)
        if not verdict:
            prefix = f"in output {number}, " * (len(outputs) > 1)
            return replace(verdict, message=prefix + verdict.message), output
    return verdict, None
