"""Descriptions for the readers' tests, and a way to damage them."""

import copy
import json

MSOPGEN = {
    "op": "ScaleShift",
    "language": "cpp",
    "说明": "缩放与平移",
    "input_desc": [
        {"name": "x", "param_type": "required", "format": ["ND", "ND"], "type": ["fp16", "float"]},
        {"name": "shift", "param_type": "optional", "format": "ND", "type": ["float16", "float32"]},
    ],
    "output_desc": [{"name": "y", "format": ["ND"], "type": ["half", "fp32"]}],
    "attr": [
        {"name": "scale", "param_type": "optional", "type": "float", "default_value": 1.0},
        {"name": "axes", "param_type": "optional", "type": "list_int", "default_value": "[0, 1]"},
    ],
}

ROWS = {"format": "ND", "type": "float16", "shape": [-1, 64], "shape_range": [[1, 512]]}
SINGLE_OP = {
    "op": "ScaleShift",
    "input_desc": [ROWS, {"format": "RESERVED", "type": "UNDEFINED"}],
    "output_desc": [ROWS],
    "attr": [{"name": "scale", "type": "float", "value": 0.1}],
}

ODD_VALUES = [
    None,
    True,
    0,
    1,
    -1,
    -2,
    7,
    2**31,
    2**70,
    1.5,
    float("nan"),
    10**400,
    "",
    " ",
    "x",
    "y",
    "../up",
    "中",
    "\ud800",
    "a\0b",
    '"; import os #',
    "out",
    "lambda",
    "dynamic",
    "optional",
    "bool",
    "int4",
    "listInt",
    "str",
    "input",
    "constant",
    "operator",
    "[" * 5000,
    [],
    [[]],
    [None],
    [1],
    [-1],
    [1, 2],
    [[1, 2]],
    ["ND"],
    [1] * 70,
    [2**62, 2**62],
    [0, 2**62],
    {},
    {"value": 0},
    {"value": 99},
    {"dtype": "x"},
    {"float": "x"},
]


def write(folder, document, encoding="utf-8", **options):
    path = folder / "op.json"
    path.write_bytes(json.dumps(document, **options).encode(encoding))
    return path


def _places(value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


def mutated(document, rng):
    """A copy with one to three values replaced or removed."""
    holder = [json.loads(json.dumps(document))]
    for _ in range(rng.choice([1, 1, 2, 3])):
        places = list(_places(holder))
        parent, key = rng.choice(places)
        if parent is not holder and rng.random() < 0.2:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(rng.choice(ODD_VALUES if rng.random() < 0.8 else [p[k] for p, k in places]))
    return holder[0]


def damaged(data, rng):
    """A copy of some bytes with a run of them replaced, dropped or cut off."""
    start = rng.randrange(len(data))
    return data[:start] + rng.randbytes(rng.randrange(3)) + data[start + rng.choice([1, 2, 9, len(data)]) :]
