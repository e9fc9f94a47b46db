import importlib.util

import pytest

from benchmarks import corpus_files

pytest.register_assert_rewrite("tests.support")


def pytest_runtest_setup(item):
    if item.get_closest_marker("oracle") and not importlib.util.find_spec("tilelang"):
        pytest.skip("real TileLang is not installed")


@pytest.fixture(scope="session")
def corpus():
    """Its `tilelang_source()` and `tile_kernels()` download into a cache on first use."""
    return corpus_files


@pytest.fixture(autouse=True)
def private_environment(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PYTHONSAFEPATH", "")  # A check that runs in this process sets it for its workers.
    monkeypatch.setenv("TILE_LINT_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
