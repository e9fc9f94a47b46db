"""Text that fights back gets a message that names a documented limit, and nothing in it is executed."""

import random
import re
import subprocess
import sys

import pytest

from tests.support import ROOT, check
from tile_compiler import limits

TEMPLATE = """
import tilelang
import tilelang.language as T
{top}
@tilelang.jit
def make():
    {factory}
    @T.prim_func
    def kernel(x: T.Tensor((8,), "float32")):
        with T.Kernel(1):
            {body}
    return kernel

@T.prim_func
def other(x: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        x[0, 0] = 0
"""


def text(top="", factory="pass", body="x[0] = v"):
    return TEMPLATE.format(top=top, factory=factory, body=body)


def doubling(line, times=200):
    return "v = (1, 2)\n" + f"{line}\n" * times


HOSTILE = {
    "power": text("v = 10**10**10"),
    "shift": text("v = 1 << 10**12"),
    "squaring": text("v = 3\n" + "v = v * v\n" * 64),
    "string": text("v = len('x' * 10**12)"),
    "list": text("v = len([0] * 10**12)"),
    "range": text("v = sum(range(10**12))"),
    "format": text("v = len(f'{1:1000000000000}')"),
    "percent": text("v = len('%1000000000000d' % 1)"),
    "replace": text("v = 'a' * 90000\nv = len(v.replace('a', v))"),
    "product": text("import itertools\nv = len(itertools.product(range(999), repeat=9))"),
    "concatenation": text(doubling("v = v + v") + "v = len(v)"),
    "hashing": text(doubling("v = (v, v)") + "v = len({v})"),
    "comparing": text(doubling("v = [v, v]") + "v = v == v[:]"),
    "cycle": text("v = []\nv.append(v)\nv = len(str(v))"),
    "module loop": text("v = 0\nwhile True:\n    v += 1"),
    "factory loop": text(factory="while True: v = 1"),
    "comprehension": text(factory="v = len([0 for a in range(9999) for b in range(9999)])"),
    "recursion": text("def f(n):\n    return f(n + 1)", "v = f(0)"),
    "wide recursion": text("def f(n):\n    return f(n - 1) + f(n - 1) if n else 1", "v = f(60)"),
    "macro": text(
        "@T.macro\ndef m(x, n):\n    x[0] = 1\n    if n:\n        m(x, n - 1)\n        m(x, n - 1)", body="m(x, 60)"
    ),
    "expression": text("def f(v):\n    for _ in range(99):\n        v = v * v\n    return v", body="x[0] = f(x[1])"),
    "intrinsics": text(
        "def f(v):\n    for _ in range(99):\n        v = T.max(v, T.exp(v))\n    return v", body="x[0] = f(x[1])"
    ),
    "brackets": text(body="x[0] = " + "(" * 10_000 + "1" + ")" * 10_000),
    "sum": text(body="x[0] = " + " + ".join(["x[1]"] * 10_000)),
    "signs": text(body="x[0] = " + "-" * 10_000 + "1"),
    "lambdas": text("v = " + "lambda a, b: " * 7_000 + "1"),
    "sum in a string": text("v = f'{" + "1+" * 20_000 + "1}'"),
    "long line": text("v = [" + "1, " * 50_000 + "]"),
    "blocks": text("".join(" " * depth + "if 1:\n" for depth in range(200)) + " " * 200 + "v = 1"),
    "elifs": text(body="if x[0] > 0: x[1] = 0\n" + "            elif x[0] > 1: x[1] = 1\n" * 10_000),
    "open brackets": text("v = (\n" * 5_000),
}


CAPPED = """
import resource, runpy
resource.setrlimit(resource.RLIMIT_AS, (1 << 30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60,) * 2)
runpy.run_module("tile_lsp.cli", run_name="__main__")
"""


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    """What the real command says of each file, given them all and no more than 1 GiB and a minute of CPU."""
    if sys.platform != "linux":
        pytest.skip("caps the address space")
    folder = tmp_path_factory.mktemp("hostile")
    for name, content in HOSTILE.items():
        (folder / f"{name}.py").write_text(content)
    (folder / "50 MB.py").write_text(text() + "x = 1\n" * (9 << 20))
    (folder / "junk.py").write_bytes(text().encode() + random.Random(1).randbytes(100_000))
    (folder / "link.py").symlink_to("link.py")
    (folder / "again").symlink_to(".")
    command = [sys.executable, "-P", "-c", CAPPED, "check", "--no-cache", "--output-format", "concise"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 2 and "Traceback" not in done.stderr and "internal" not in done.stderr, done.stderr
    lines = (done.stdout + done.stderr).splitlines()
    return lambda name: "\n".join(line for line in lines if re.match(rf"(\w+: )?{name}\.py:", line))


@pytest.mark.parametrize("name", [*HOSTILE, "50 MB"])
def test_a_documented_limit_is_named(said, name):
    figure = re.search(r"limit of ([\d,]*\d)", said(name))
    assert figure and figure[1] in (ROOT / "docs/limits.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", [name for name in HOSTILE if name != "open brackets"])
def test_the_rest_of_the_file_is_checked(said, name):
    assert "rank-mismatch" in said(name)


def test_what_is_no_source_is_refused(said):
    assert "not Python source text" in said("junk") and "symbolic links" in said("link")


def test_every_limit_is_documented():
    page = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
    figures = [value for name, value in vars(limits).items() if name.isupper() and name != "MAX_FILE_BYTES"]
    assert all(f"{figure:,}" in page for figure in figures) and f"{limits.MAX_FILE_BYTES >> 20} MiB" in page


def test_import_cycles_end():
    modules = {"a.py": "from b import *\nfrom b import v", "b.py": "from a import *\nfrom a import v"}
    report = check(text("from a import v"), modules=modules)
    assert [f.rule for f in report.findings] == ["rank-mismatch"] and not report.kernels[0].understood


@pytest.mark.parametrize(
    "attempt",
    [
        "open({path!r}, 'w')",
        "__import__('os').mkdir({path!r})",
        "import os; os.mkdir({path!r})",
        "import pathlib; pathlib.Path({path!r}).touch()",
        "eval('open({path!a}, \"w\")')",
        "[c for c in ().__class__.__base__.__subclasses__() if 'wrap_close' in str(c)][0]"
        ".__init__.__globals__['mkdir']({path!r})",
        "T.copy.function.__globals__['__builtins__']['open']({path!r}, 'w')",
        "getattr(getattr(len, 'function'), '__globals__')['__builtins__']['open']({path!r}, 'w')",
        "'{{0.function.__globals__}}'.format(len)",
    ],
)
def test_nothing_is_executed(attempt, tmp_path):
    statement = (
        attempt.format(path=str(tmp_path / "made")).replace("('open('", "('''open('").replace("\")')", "\")''')")
    )
    report = check(text(statement, body=f"v = {statement.rpartition('; ')[2]}; x[0] = v"))
    assert not list(tmp_path.iterdir()) and not report.kernels[0].understood
