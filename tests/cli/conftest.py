import json

import pytest

from tile_lsp.cli import check, kernels
from tile_lsp.cli.main import main

GOOD = """\
import tilelang
import tilelang.language as T


@tilelang.jit
def double(n=256):
    @T.prim_func
    def kernel(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
        with T.Kernel(1, threads=128):
            tile = T.alloc_shared((n,), "float32")
            T.copy(x, tile)
            for i in T.Parallel(n):
                y[i] = tile[i] * 2

    return kernel
"""


class Project:
    """A scratch folder to call the command in, without paying for a new process."""

    good = GOOD
    bad = GOOD.replace("y[i] =", "y[i, 0] =")
    """A rank-mismatch on line 13."""
    misspelt = GOOD.replace("alloc_shared", "alloc_shard")

    def __init__(self, root, capsys):
        self.root = root
        self._capsys = capsys

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def __call__(self, *words):
        for command in (check, kernels):
            command._WORKSPACE.forget_settings()
        status = main(list(map(str, words)))
        self.out, self.err = self._capsys.readouterr()
        return status

    def json(self, *words):
        assert self(*words, "--output-format", "json") in (0, 1), self.err
        return json.loads(self.out)

    def found(self, *words):
        return [(item["path"], item["line"], item["rule"]) for item in self.json("check", *words)]


@pytest.fixture
def project(tmp_path, capsys, monkeypatch):
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    monkeypatch.setenv("TILE_LINT_CACHE_DIR", str(tmp_path / "cache"))
    return Project(root, capsys)
