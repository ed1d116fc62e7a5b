"""`pyasc run` and `check` on C++ programs. All of them but the smallest share one build of host.asc."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import pyasc
from pyasc.cli import main

HOST = Path(__file__).with_name("host.asc")
FILES = [str(HOST), str(HOST.with_name("host_other.cc")), "-DVALUE=7", "-l", "m", "-l", "tiling_api"]
pytestmark = pytest.mark.skipif(not (shutil.which("g++") or shutil.which("clang++")), reason="needs a C++ compiler")


def line_of(mark):
    return 1 + [line.endswith(f"@{mark}") for line in HOST.read_text().splitlines()].index(True)


@pytest.fixture
def check(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(["check", *FILES, "--json", "--", *arguments])
        out, err = capfd.readouterr()
        return status, json.loads(out), err

    return run


def test_every_form_of_launch_and_every_acl_call(check):
    with pytest.warns(pyasc.KernelWarning, match="exceeds the size given") as caught:
        status, report, output = check("launches")
    assert (status, report["launches"], report["findings"]) == (0, 6, []), output
    assert [warning.lineno for warning in caught] == [line_of("refused")]


def test_every_size_query_and_tiling(check):
    status, _, output = check("tilings")
    assert status == 0, output
    rows = [line.split() for line in output.partition("others")[0].splitlines()]
    assert len(rows) == 38
    for name, most, least in rows:
        assert (int(most), int(least)) == getattr(pyasc, name)([8, 256], 2, False)


@pytest.mark.parametrize("job, id", [("freed", "use-after-free"), ("unwritten", "uninit-read")])
def test_device_memory_is_watched(check, job, id):
    status, report, _ = check(job)
    assert status == 1 and (id, line_of("update")) in [(it["id"], it["line"]) for it in report["findings"]]


@pytest.mark.parametrize(
    "job, id",
    [
        ("stale", "use-after-free"),
        ("overrun", "gm-out-of-bounds"),
        ("blocks", None),
        ("crash", "crash"),
        ("assertion", "crash"),
    ],
)
def test_a_fault_of_the_host_has_its_line(check, job, id):
    status, report, _ = check(job)
    assert (status, report["error"]["id"], report["error"]["line"]) == (1, id, line_of(job))


def test_the_status_and_arguments_are_the_programs():
    assert main(["run", *FILES, "--", "status", "42", "-D"]) == 42


def test_an_interrupt_ends_an_endless_program():
    command = [sys.executable, "-m", "pyasc", "run", *FILES, "--", "endless"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        program = int(process.stdout.readline())
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    with pytest.raises(ProcessLookupError):
        os.kill(program, 0)


@pytest.mark.parametrize(
    "source, more, message",
    [
        ("int main() { return aclrtLaunchCallback(); }", [], "ours to add"),
        ("int helper();", [], "no main function"),
        ("", ["12"], "arguments go after --"),
    ],
)
def test_what_cannot_be_built_is_status_2(tmp_path, capsys, source, more, message):
    (file := tmp_path / "算子 $(x).cpp").write_text(source)
    assert main(["run", str(file), *more]) == 2 and message in capsys.readouterr().err


def test_the_manuals_race_and_its_fix(tmp_path, capfd):
    page = (HOST.parents[2] / "docs" / "cpp.md").read_text(encoding="utf-8")
    source, fix = (text.splitlines(keepends=True) for text in re.findall(r"```cpp\n(.*?)```", page, re.DOTALL))
    for lines, status, verdict in (
        (source, 1, "twice.asc:12, in twice"),
        (source[:11] + fix + source[11:], 0, "No findings"),
    ):
        (tmp_path / "twice.asc").write_text("".join(lines))
        assert main(["check", str(tmp_path / "twice.asc")]) == status
        output = capfd.readouterr().out
        assert output.startswith("3\n") and verdict in output and verdict in page
