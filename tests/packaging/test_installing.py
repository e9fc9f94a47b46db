"""The product as people get it: installed outside the checkout, and through pre-commit."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest

from tests.support import ROOT

# Nothing may come from the checkout, or from a git hook that happens to run these tests.
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHONPATH", "GIT_"))}
GIT = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]


def run(*command, cwd, status=0, environment=None, **options):
    environment = {**ENVIRONMENT, **(environment or {})}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed afresh."""
    copy = tmp_path_factory.mktemp("repository")
    for name in ("compiler", "tile_lsp"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, copy)
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"], ["tag", "v0"]):
        run(*GIT, *command, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def archives(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, cwd=repository)
    return {"wheel": next(folder.glob("*.whl")), "source": next(folder.glob("*.tar.gz"))}


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, with_pip=True)
    return folder / "bin"


def framed(*messages):
    bodies = (json.dumps({"jsonrpc": "2.0", **message}) for message in messages)
    return "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies).encode()


@pytest.mark.parametrize("kind", ["wheel", "source", "git"])
def test_installed_it_checks_emits_runs_and_serves(kind, repository, archives, scripts, tmp_path):
    run(scripts / "pip", "uninstall", "-qy", "tile-lint", cwd=tmp_path)
    run(scripts / "pip", "install", "-q", archives.get(kind, f"git+{repository.as_uri()}"), cwd=tmp_path)
    installed = run(scripts / "pip", "list", cwd=tmp_path)
    assert "tilelang" not in installed and "torch" not in installed

    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for decoy in ("compiler/__init__.py", "tile_compiler/__init__.py", "tilelang/__init__.py", "numpy.py", "cuda.py"):
        (tmp_path / decoy).parent.mkdir(exist_ok=True)
        (tmp_path / decoy).write_text(f"open({str(tmp_path / 'imported')!r}, 'w')\n")
    command = scripts / "tile-lint"
    assert "uninitialized-read" in run(command, cwd=tmp_path, status=1)
    assert "__global__" in run(command, "emit", "examples/matmul.py", cwd=tmp_path)
    assert "registers" in run(command, "run", "examples/layer_norm.py", "--device", "cpu", cwd=tmp_path).lower()

    mistakes = tmp_path / "examples/mistakes.py"
    document = {"uri": mistakes.as_uri(), "languageId": "python", "version": 1, "text": mistakes.read_text()}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([scripts / "tile-lsp", "--stdio"], cwd=tmp_path, env=ENVIRONMENT, **pipes) as server:
        server.stdin.write(
            framed(
                {"id": 1, "method": "initialize", "params": {"capabilities": {}, "processId": None}},
                {"method": "initialized", "params": {}},
                {"method": "textDocument/didOpen", "params": {"textDocument": document}},
            )
        )
        server.stdin.flush()
        heard = b""
        while b"uninitialized-read" not in heard and (more := server.stdout.read1()):
            heard += more
        server.stdin.write(framed({"id": 2, "method": "shutdown"}, {"method": "exit"}))
        server.communicate(timeout=60)
    assert b"uninitialized-read" in heard
    assert not (tmp_path / "imported").exists()


def test_pre_commit_blocks_a_bad_commit_and_passes_a_good_one(repository, tmp_path):
    home, project = tmp_path / "pre-commit", tmp_path / "project"
    project.mkdir()
    config = {"repos": [{"repo": repository.as_uri(), "rev": "v0", "hooks": [{"id": "tile-lint"}]}]}
    (project / ".pre-commit-config.yaml").write_text(json.dumps(config))
    (project / "pyproject.toml").write_text('[tool.tile-lint]\nexclude = ["old"]\n')
    here = {"cwd": project, "environment": {"PRE_COMMIT_HOME": str(home)}}
    run(*GIT, "init", "-q", **here)
    run(sys.executable, "-m", "pre_commit", "install", **here)

    shutil.copytree(ROOT / "examples", project, dirs_exist_ok=True)
    run(*GIT, "add", ".", **here)
    said = run(*GIT, "commit", "-m", "Bad", status=1, **here)
    assert "error[uninitialized-read]" in said and "T.gemm(a, b, total)" in said

    (project / "old").mkdir()
    run(*GIT, "mv", "mistakes.py", "old", **here)
    assert "Passed" in run(*GIT, "commit", "-m", "Good", **here)
    packages = {path.name for path in home.glob("*/py_env*/lib/*/site-packages/*")}
    assert "libcst" in packages and not packages & {"cuda", "nvidia", "pygls"}
