"""These tests are `asc` programs, so they run under `pyasc run -m pytest`: test_asc_command.py starts that."""

import importlib.util

_spec = importlib.util.find_spec("asc")
collect_ignore_glob = [] if _spec and _spec.origin == "pyasc.compat" else ["test_*.py"]
