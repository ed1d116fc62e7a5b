"""`pyasc new`: reading msopgen's JSON, and the project that comes of it."""

import json
import os
import random
import subprocess
import sys

import pytest
from json_samples import MSOPGEN, damaged, mutated, write

import pyasc
from pyasc.cli import main, project
from pyasc.operators import descriptions
from pyasc.operators.prototype import snake_case

ROUNDS = int(os.environ.get("PYASC_FUZZ_ROUNDS", "400"))


def tensor(name, type, param_type="required"):
    return {"name": name, "type": type, "param_type": param_type}


def python(*args, cwd=None, path=()):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([*map(str, path), *map(os.path.abspath, sys.path)])}
    result = subprocess.run(
        [sys.executable, *map(str, args)], cwd=cwd, env=environment, text=True, timeout=300, capture_output=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def rendered(path):
    return project.render(descriptions.read_prototypes(path))


def test_the_wheel_builds_installs_and_passes_the_projects_own_tests(tmp_path):
    pytest.importorskip("torch")
    awkward = [
        MSOPGEN,
        {
            "op": "Sum",
            "input_desc": [tensor("tiling", ["int8", "double"]), tensor("lambda", ["bool", "bf16"])],
            "output_desc": [tensor("tiling", ["int8", "double"]), tensor("out", ["uint8", "double"], "dynamic")],
            "attr": [
                {"name": "count", "type": "int"},
                {"name": "text", "type": "string", "param_type": "optional", "default_value": '""" $x {y}\n\\'},
            ],
        },
        {
            "op": "FromList",
            "input_desc": [tensor("xs", "int32", "dynamic")],
            "output_desc": [tensor("a", "int32"), tensor("b", "half")],
        },
        {"op": "NoInput", "output_desc": tensor("y", "float")},
    ]
    root, site = tmp_path / "项目 dir", tmp_path / "site"
    assert main(["new", str(write(tmp_path, awkward)), "-o", str(root), "--package", "my_ops"]) == 0
    python("-m", "build", "--wheel", "--no-isolation", cwd=root)
    python("-m", "pip", "install", "--no-index", "--no-deps", "--target", site, *(root / "dist").glob("my_ops-*.whl"))
    (root / "my_ops").rename(root / "moved_away")
    few_shapes = "functools.partial(pyasc.testing.check, shapes=[(3, 1023)])"  # the search takes seconds a dtype
    (root / "conftest.py").write_text(f"import functools, pyasc\npyasc.testing.check = {few_shapes}")
    assert "8 passed" in python("-m", "pytest", "-q", cwd=root, path=[site])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "gbk"])
def test_encodings_and_line_ends(tmp_path, encoding):
    expected = rendered(write(tmp_path, MSOPGEN))
    text = json.dumps([MSOPGEN], indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "op.json").write_bytes(text.encode(encoding))
    assert rendered(tmp_path / "op.json") == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"fp16"', '"FP16"'),
        ('"fp16"', '" DT_Float16 "'),
        ('["fp16", "float"]', '"half, fp32"'),
        ('"ND"', '"nd"'),
        ('"required"', '"whatever"'),
        ('"optional"', '"OPTIONAL"'),
        ("list_int", "ListInt"),
        ("1.0", '"1"'),
        ('"[0, 1]"', "[0, 1]"),
        ('"[0, 1]"', '"{0,1}"'),
        ('"[0, 1]"', '"0, 1"'),
        ('"cpp"', "null"),
    ],
)
def test_spellings(tmp_path, old, new):
    path = write(tmp_path, MSOPGEN)
    expected = rendered(path)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    assert rendered(path) == expected


def test_the_prototype(tmp_path):
    earlier = {**MSOPGEN, "attr": []}
    one_type = {
        "op": "B",
        "output_desc": [{"name": "y", "type": "bool", "format": ["ND", "NCHW"]}],
        "attr": [{"name": "on", "type": "Bool", "param_type": "optional", "default_value": "False"}],
    }
    first, second = descriptions.read_prototypes(write(tmp_path, [earlier, one_type, MSOPGEN]))
    assert first.inputs[1] == pyasc.Input("shift", [pyasc.half, pyasc.float32], optional=True)
    assert first.attrs == (pyasc.Attr("scale", float, 1.0), pyasc.Attr("axes", list[int], (0, 1)))
    assert second.outputs[0].dtypes == (pyasc.bool_, pyasc.bool_) and second.attrs[0].default is False
    assert [found.name for found in descriptions.read_prototypes(tmp_path / "op.json", "B")] == ["B"]


def test_kernel_names():
    assert [*map(snake_case, ["FillV2", "Conv2DCustom", "GRUCell", "add_x"])] == [
        "fill_v2",
        "conv2_d_custom",
        "gru_cell",
        "add_x",
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"ScaleShift"', '"../../Up"', "op: expected a name"),
        ('"name": "x"', '"name": "x); import os; ("', "input_desc[0].name: expected a name"),
        ('"fp16"', '"complex64"', "input_desc[0].type[0]: expected a supported dtype"),
        ('["ND", "ND"]', '["ND", "ND", "ND"]', 'input_desc[0]: "type" has 2 entries and "format" has 3'),
        ('["half", "fp32"]', '["half"]', "output_desc[0]: it has 1 dtypes, but the first tensor has 2"),
        ("1.0", '"1,5"', "attr[0].default_value: scale must be float, not '1,5'"),
        ('"name": "shift"', '"name": "x"', "two of the inputs are named x"),
        ('"output_desc"', '"outputs"', '"output_desc" is missing'),
        ('"language"', '"op"', "the key 'op' appears twice"),
        ('"cpp",', '"cpp"，', "line 1, column 39"),
    ],
)
def test_messages_name_the_field(tmp_path, capsys, old, new, message):
    path = write(tmp_path, MSOPGEN)
    path.write_text(path.read_text().replace(old, new), encoding="utf-8")
    assert main(["new", str(path), "-o", str(tmp_path / "made")]) == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--package", "../up"], "cannot name the package"),
        (["--package", "json"], "cannot name the package"),
        (["--op", "Other"], "no operator 'Other', only ScaleShift"),
        ([], "README.md already exists"),
    ],
)
def test_nothing_is_overwritten_or_half_written(tmp_path, capsys, options, message):
    (tmp_path / "README.md").write_text("mine")
    assert main(["new", str(write(tmp_path, MSOPGEN)), "-o", str(tmp_path), *options]) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "README.md").read_text() == "mine" and len(list(tmp_path.iterdir())) == 2


def test_obstacles_in_the_folder(tmp_path, capsys):
    command, root = ["new", str(write(tmp_path, MSOPGEN)), "-o", str(tmp_path / "made")], tmp_path / "made"
    root.mkdir()
    (root / "tests").symlink_to(tmp_path)
    assert main(command) == 2 and "leads out of" in capsys.readouterr().err
    (root / "tests").unlink()
    (root / "tests").touch()
    assert main(command) == 2 and [path.name for path in root.rglob("*") if path.is_file()] == ["tests"]
    assert main(["new", str(tmp_path / "missing.json"), "-o", str(root)]) == 2
    assert "missing.json: No such file" in capsys.readouterr().err


def test_fuzzed_descriptions_give_valid_python_or_are_refused(tmp_path):
    rng, made = random.Random(0), 0
    for index in range(ROUNDS):
        path = write(tmp_path, mutated(MSOPGEN, rng) if index % 4 else MSOPGEN)
        if not index % 4:
            path.write_bytes(damaged(path.read_bytes(), rng))
        try:
            files = rendered(path)
        except pyasc.FileFormatError as error:
            assert "op.json" in str(error)
            continue
        made += 1
        for name, text in files.items():
            assert ".." not in name
            if name.endswith(".py"):
                compile(text.encode(), name, "exec")
    assert 0 < made < ROUNDS / 2
