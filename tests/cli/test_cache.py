import subprocess

import pytest

from tests.support import TILE_LINT
from tile_lsp.workspace.analysis import Workspace

TOO_BIG = [("a.py", 11, "shared-memory-limit")]


@pytest.fixture
def analysed(project, monkeypatch):
    """The files that really went through the compiler."""
    paths = []
    analyse = Workspace.analyse
    monkeypatch.setattr(
        Workspace, "analyse", lambda self, path, *rest: paths.append(path) or analyse(self, path, *rest)
    )
    project.write("a.py", "from sizes import N\n" + project.good.replace("n=256", "n=N"))
    return paths


def test_a_hit_prints_the_same_without_analysing(project, analysed):
    project.write("b.py", project.misspelt)
    project.write("plain.py", "import os\n")
    project()
    first = project.out
    assert len(analysed) == 2
    assert project() == 1
    assert project.out == first and len(analysed) == 2
    project("--no-cache")
    assert len(analysed) == 4


def test_new_changed_and_removed_imports_are_noticed(project, analysed):
    assert project.found() == []
    sizes = project.write("sizes.py", "N = 1 << 20\n")
    assert project.found() == TOO_BIG
    sizes.write_text("N = 1 << 10\n")
    assert project.found() == []
    sizes.write_text("N = 1 << 20\n")
    assert project.found() == TOO_BIG
    sizes.unlink()
    assert project.found() == []


def test_settings_options_and_our_build_are_noticed(project, analysed, monkeypatch):
    project.write("sizes.py", "N = 50_000\n")
    assert project.found() == []
    assert project.found("--target", "sm_89") == TOO_BIG
    project.write("pyproject.toml", '[tool.tile-lint]\ntarget = "sm_80"')
    assert project.found() == TOO_BIG
    monkeypatch.setattr("tile_lsp.workspace.cache._build", lambda: "another")
    project()
    assert len(analysed) == 4


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b"\xff" * 99, lambda b: b.replace(b"13", b"14")]
)
def test_a_damaged_entry_changes_nothing(project, damage):
    project.write("a.py", project.bad)
    wanted = project.json("check")
    (entry,) = (project.root.parent / "cache").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert project.json("check") == wanted


def test_an_unwritable_cache_changes_nothing(project, monkeypatch):
    monkeypatch.setenv("TILE_LINT_CACHE_DIR", str(project.write("a.py", project.bad) / "below a file"))
    assert project.found() == [("a.py", 13, "rank-mismatch")]


def test_concurrent_runs_agree(project):
    for number in range(6):
        project.write(f"k{number}.py", project.bad)
    runs = [subprocess.Popen([*TILE_LINT, "--output-format", "concise"], stdout=subprocess.PIPE) for _ in range(3)]
    outputs = {run.communicate(timeout=120)[0].decode() for run in runs}
    project("--output-format", "concise")
    assert outputs == {project.out} and project.out.count("rank-mismatch") == 6
