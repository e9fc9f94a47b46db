import os
import stat

import pytest

SAVED = {
    "bom": lambda text: b"\xef\xbb\xbf" + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "latin-1": lambda text: ("# coding: latin-1\n" + text.replace("\n\n\n", "  # \xe9\n\n", 1)).encode("latin-1"),
    "gbk": lambda text: ("# coding: gbk\n" + text.replace("\n\n\n", "  # 注释\n\n", 1)).encode("gbk"),
    "chinese": lambda text: text.replace("tile =", "块 =").replace("tile)", "块)").replace("tile[", "块[").encode(),
    "form feed": lambda text: text.replace("\n\n\n", "\n\x0c\n\n", 1).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("saved", SAVED)
def test_files_as_people_save_them(project, saved):
    project.write("my kernels/a b.py", SAVED[saved](project.bad))
    assert project.found() == [("my kernels/a b.py", 13, "rank-mismatch")]


@pytest.mark.parametrize("saved", SAVED)
def test_a_fix_changes_nothing_else(project, saved):
    path = project.write("a.py", SAVED[saved](project.misspelt))
    path.chmod(0o754)
    assert project("--fix") == 0, project.out
    assert path.read_bytes() == SAVED[saved](project.good)
    assert stat.S_IMODE(path.stat().st_mode) == 0o754
    assert os.listdir(project.root) == ["a.py"]


def test_a_fix_goes_through_a_link(project):
    real = project.write("real.txt", project.misspelt)
    (project.root / "a.py").symlink_to(real)
    assert project("--fix", "a.py") == 0
    assert (project.root / "a.py").is_symlink() and real.read_text() == project.good


def test_diff_and_read_only_files_write_nothing(project):
    path = project.write("a.py", project.misspelt)
    assert project("--diff") == 1
    assert "+            tile = T.alloc_shared(" in project.out
    path.chmod(0o444)
    assert project("--fix") == 2
    assert "read-only" in project.err
    assert path.read_text() == project.misspelt


def test_walks_honour_gitignore_and_skip_environments(project):
    project.write(".git/info/exclude", "mine/\n")
    project.write(".gitignore", "build/\n*_gen.py\n")
    project.write("pkg/.gitignore", "!kept_gen.py\n")
    project.write("env/pyvenv.cfg", "")
    for name in ("a.py", "a_gen.py", "pkg/b_gen.py", "pkg/kept_gen.py", "build/c.py", "env/d.py", "mine/e.py"):
        project.write(name, project.bad)
    assert [path for path, _, _ in project.found()] == ["a.py", "pkg/kept_gen.py"]
    assert [path for path, _, _ in project.found("pkg")] == ["pkg/kept_gen.py"]
    assert [path for path, _, _ in project.found("build")] == ["build/c.py"]


def test_unusable_files_cost_only_themselves(project):
    project.write("a.py", project.bad)
    project.write("huge.py", b"x = 1\n" * (9 << 20))
    project.write("junk.py", bytes(range(256)) * 8)
    project.write("wide.py", project.good.encode("utf-16"))
    (project.root / "loop.py").symlink_to("loop.py")
    (project.root / "again").symlink_to(".")
    os.mkfifo(project.root / "pipe.py")
    assert project("--output-format", "concise") == 2
    assert "a.py:13:17: error[rank-mismatch]" in project.out
    assert project.out.count("not Python source text") == 2
    for said in ("limit of 4 MiB", "loop.py: Too many levels", "pipe.py: not a regular file"):
        assert said in project.err


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["missing.py"], "missing.py: no such file"),
        (["a.py", "--target", "sm_91"], "no target `sm_91`"),
        (["a.py", "--select", "rank"], None),
        (["a.py", "--select", "rnak-mismatch"], "Did you mean `rank-mismatch`?"),
        (["a.py", "--arg", "n"], "NAME=VALUE"),
        (["a.py", "--kernel", "triple"], "no kernel named `triple`"),
        (["emit", "a.py", "--arg", "nn=4"], "Did you mean `n`?"),
        (["explain", "nothing"], "no rule `nothing`"),
    ],
)
def test_wrong_calls(project, words, said):
    project.write("a.py", project.good)
    assert project(*words) == (2 if said else 0)
    assert (said or "") in project.err
