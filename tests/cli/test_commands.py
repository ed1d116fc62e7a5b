"""The pyasc command."""

import io
import json
import os
import subprocess
import sys

import pytest

from pyasc.cli import COMMANDS, main
from pyasc.cli.terminal import Progress

PROGRAM = """\
import sys, threading
import numpy as np, pyasc

@pyasc.kernel
def mark(y, pitch):
    y[pitch * pyasc.GetBlockIdx()] = 1

if __name__ == "__main__":
    print("arguments", sys.argv[1:])
    launch = lambda: mark[2](np.zeros(32, np.float32), int(sys.argv[1]))
    if "thread" in sys.argv:
        thread = threading.Thread(target=launch)
        thread.start(), thread.join()
    else:
        launch()
    sys.exit(3 if "fail" in sys.argv else None)
"""


@pytest.fixture(autouse=True)
def _program(tmp_path, monkeypatch):
    (tmp_path / "marks.py").write_text(PROGRAM)
    monkeypatch.chdir(tmp_path)
    for name in ("NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("program", [["marks.py"], ["-m", "marks"]])
def test_run_passes_every_argument_and_the_status_on(program, capfd):
    assert main(["run", *program, "16", "--help", "-m", "--", "fail"]) == 3
    assert "['16', '--help', '-m', '--', 'fail']" in capfd.readouterr().out


@pytest.mark.parametrize(
    "arguments, status, text",
    [
        (["16"], 0, "No findings"),
        (["1"], 1, "scalar-cache-line"),
        (["0", "thread"], 1, "core-overlap"),
        (["16", "fail"], 3, "failed with status 3"),
        (["16", "--", "--json"], 0, "['16', '--json']"),
    ],
)
def test_check(arguments, status, text, capfd):
    assert main(["check", "marks.py", *arguments]) == status
    out = capfd.readouterr().out
    assert text in out and "\x1b" not in out


def test_check_in_colour(capfd, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    main(["check", "marks.py", "1"])
    assert "\x1b[1;31mscalar-cache-line" in capfd.readouterr().out


def test_json_is_all_that_python_m_pyasc_writes_to_stdout():
    done = subprocess.run(
        [sys.executable, "-m", "pyasc", "check", "marks.py", "1", "--json"],
        capture_output=True,
        text=True,
        timeout=60,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
    )
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["id"], finding["line"], finding["block"]) == (1, "scalar-cache-line", 6, 1)
    assert "arguments ['1']" in done.stderr


def test_a_fault_is_shown_without_our_own_frames(capfd):
    assert main(["check", "--json", "marks.py", "100"]) == 1
    out, err = capfd.readouterr()
    assert (json.loads(out)["error"]["id"], json.loads(out)["error"]["line"]) == ("gm-out-of-bounds", 6)
    assert all("marks.py" in line for line in err.splitlines() if line.startswith("  File")) and "Traceback" in err


def test_a_script_that_launches_nothing_is_pointed_out(tmp_path, capfd):
    (tmp_path / "idle.py").write_text("")
    assert main(["check", "idle.py"]) == main(["profile", "idle.py"]) == 0
    assert capfd.readouterr().err.count("launched no kernel") == 2 and not (tmp_path / "pyasc-profile").exists()


def test_profile(tmp_path, capfd):
    pytest.importorskip("matplotlib")
    assert main(["profile", "marks.py", "16", "-o", "out/first"]) == 0
    assert sorted(os.listdir("out/first")) == ["summary.txt", "timeline.png", "trace.json"]
    assert "mark: an estimated" in capfd.readouterr().out
    assert main(["profile", "--json", "--output=second", "marks.py", "--svg", "16"]) == 0
    result = json.loads(capfd.readouterr().out)
    assert result["kernels"][0]["bounding_pipe"] == "S" and result["files"][-1] == str(tmp_path / "second/timeline.svg")


def test_profile_without_matplotlib(capfd, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert main(["profile", "marks.py", "16"]) == 0
    assert "pyasc-cpu[plot]" in capfd.readouterr().err and len(os.listdir("pyasc-profile")) == 2


@pytest.mark.parametrize(
    "arguments, text",
    [
        ([], "usage"),
        (["check"], "name a SCRIPT"),
        (["run", "absent.py"], "no script 'absent.py'"),
        (["check", "-m", "absent"], "no module 'absent'"),
        (["profile", "marks.py", "-o", "marks.py"], "is a file"),
        (["profile", "marks.py", "16", "-o", "marks.py/inside"], "cannot write"),
    ],
)
def test_usage_errors(arguments, text, capfd):
    assert main(arguments) == 2
    assert text in capfd.readouterr().err


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command, capfd):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: pyasc {command}" in capfd.readouterr().out


def test_info_and_cache(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("PYASC_CACHE_DIR", str(tmp_path))
    (tmp_path / f"{'a' * 64}.o").write_bytes(b"code")
    assert main(["info", "--json"]) == 0
    info = json.loads(capfd.readouterr().out)
    assert info["platform"]["aiv_cores"] == 48 and info["cache"]["entries"] == 1 and info["vector_bits"] >= 128
    assert main(["info"]) == main(["cache"]) == main(["cache", "clear"]) == 0
    assert "Removed 1 entry" in capfd.readouterr().out
    assert os.listdir(tmp_path) == ["marks.py"]


def test_progress_starts_after_a_while_and_clears_its_line(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    clock = [0.0]
    monkeypatch.setattr("pyasc.cli.terminal.time.monotonic", lambda: clock[0])
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    progress = Progress()
    progress("add", 0, 48)
    assert not terminal.getvalue()
    clock[0] = 5.0
    progress("add", 7, 48)
    progress("add", 48, 48)
    assert terminal.getvalue() == "\x1b[Ksimulating add: block 8 of 48, 5 s so far\r\x1b[K"


@pytest.mark.parametrize(
    ("buffered", "command"),
    [(True, "info"), (True, "--help"), (False, "run marks.py 16"), (True, "check --json marks.py 16")],
)
def test_a_closed_pipe_ends_a_command_quietly(buffered, command):
    reader, writer = os.pipe()
    os.close(reader)
    environment = {**os.environ, "PYTHONUNBUFFERED": "" if buffered else "1"}
    with open(writer, "wb") as output:
        done = subprocess.run(
            [sys.executable, "-m", "pyasc", *command.split()], stdout=output, stderr=subprocess.PIPE, env=environment
        )
    assert done.returncode == 141
    assert b"Error" not in done.stderr
