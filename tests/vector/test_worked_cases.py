"""Small cases worked out from the rules of Ascend C's documentation, not measured on a device.

Each has `tensors` (name: [dtype, data]), `calls` ([instruction, arguments in order]), and `expect` (the leading
elements of "name" or "name:dtype"; null is not checked). `_numbers` and `_argument` decode the rest.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from on_core import assert_same, run

import pyasc

CASES = json.loads(Path(__file__).with_name("worked_cases.json").read_text())
KEYWORD_ONLY = ("is_", "round_en", "half_block", "dtype", "mode")


def _numbers(data):
    if isinstance(data, list):
        return [number for part in data for number in _numbers(part)]
    if not isinstance(data, dict):
        return [(int(data, 16) if data.startswith("0x") else float(data)) if isinstance(data, str) else data]
    ((kind, given),) = data.items()
    if kind == "arange":
        return list(range(*np.atleast_1d(given)))
    times, numbers = given[0], _numbers(given[1])
    return numbers * times if kind == "full" else [number for number in numbers for _ in range(times)]


def _array(dtype, numbers):
    with np.errstate(over="ignore"):
        return np.array(numbers, getattr(pyasc, dtype).dtype)


def _argument(value):
    """As source text."""
    if isinstance(value, list):
        return f"[{', '.join(map(_argument, value))}]"
    if isinstance(value, dict):
        ((kind, fields),) = value.items()
        if kind == "views":
            return _argument([f"{fields[0]}[{offset}]" for offset in _numbers(fields[1])])
        return f"pyasc.{kind}(*{_argument(fields)})"
    if not isinstance(value, str):
        return repr(value)
    if value.startswith("$"):
        name, _, dtype = value[1:].partition(":")
        return f"{name}.ReinterpretCast(pyasc.{dtype})" if dtype else name
    return value if value.startswith("0x") else f"pyasc.{value}"


def _body(case, by_keyword, folder):
    lines = [f"def body({', '.join(case['tensors'])}, returned):"]
    for instruction, arguments in case["calls"]:
        texts = [
            f"{name}={_argument(value)}" if by_keyword or name.startswith(KEYWORD_ONLY) else _argument(value)
            for name, value in arguments.items()
        ]
        lines.append(f"    result = pyasc.{instruction}({', '.join(texts)})")
    if "returns" in case:
        results = "result" if isinstance(case["returns"], list) else "[result]"
        lines.append(f"    for i, value in enumerate({results}):\n        returned.SetValue(i, value)")
    source, namespace = folder / "case.py", {"pyasc": pyasc}
    source.write_text("\n".join(lines) + "\n")
    exec(compile(source.read_text(), source, "exec"), namespace)
    return namespace["body"]


@pytest.mark.filterwarnings("ignore:compare-truncated")
@pytest.mark.parametrize("name", CASES)
def test_worked_case(name, engine, tmp_path):
    case = CASES[name]
    arrays = [_array(dtype, _numbers(data)) for dtype, data in case["tensors"].values()]
    wanted = {key.partition(":")[0] for key in case["expect"]}
    *results, returned = run(
        _body(case, engine == "simulated", tmp_path),
        *arrays,
        np.zeros(4, np.int64),
        strict=name != "compare-drops-tail",
        lost=[number for number, tensor in enumerate(case["tensors"]) if tensor not in wanted],
    )
    for key, data in case["expect"].items():
        tensor, _, dtype = key.partition(":")
        dtype, numbers = dtype or case["tensors"][tensor][0], _numbers(data)
        checked = [index for index, number in enumerate(numbers) if number is not None]
        expected = _array(dtype, [numbers[index] for index in checked])
        actual = results[list(case["tensors"]).index(tensor)].view(expected.dtype)[checked]
        if case.get("signed_zero") or expected.dtype.kind in "iu":
            assert_same(actual, expected)
        else:
            np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), case.get("rtol", 0))
    expected = np.atleast_1d(case.get("returns", []))
    assert_same(returned[: expected.size], expected)
