import pytest

import pyasc


@pytest.fixture(params=[1, 2, 5])
def threads(request):
    before = pyasc.get_num_threads()
    pyasc.set_num_threads(request.param)
    yield request.param
    pyasc.set_num_threads(before)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYASC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
