"""Kernels are evaluated again exactly when something that they read has changed."""

import os
import random
import re

import pytest

from tests.support import ROOT, check
from tile_compiler.driver import check_file
from tile_compiler.ir.printer import show_block
from tile_compiler.ir.traverse import statements
from tile_compiler.options import Options, SourceFile
from tile_lsp.workspace.modules import ModuleLoader

TEXT = """
from sizes import ROWS
COLS = 64
def width():
    return COLS

@T.macro
def put(x, at):
    x[at, 0] = 1

@tilelang.jit
def first(depth):
    @T.prim_func
    def kernel(x: T.Tensor((ROWS, width() * depth), "float32")):
        with T.Kernel(1):
            put(x, 0)
    return kernel

@T.prim_func
def second(y: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        y[0] = 5

def main():
    first(2)
"""


def first_kernel(text=TEXT, rows=4):
    return check(text, modules={"sizes.py": f"ROWS = {rows}"}).kernels[0].function.specialisations[0]


def test_an_edit_elsewhere_reuses_a_kernel():
    assert first_kernel() is first_kernel(TEXT.replace("y[0] = 5", "y[0] = 6"))


@pytest.mark.parametrize(
    ("old", "new", "shape"),
    [("COLS = 64", "COLS = 32", (4, 64)), ("return COLS", "return 8", (4, 16)), ("first(2)", "first(1)", (4, 64))],
)
def test_a_changed_global_helper_or_call_is_seen(old, new, shape):
    assert first_kernel().kernel.params[0].static_shape == (4, 128)
    assert first_kernel(TEXT.replace(old, new)).kernel.params[0].static_shape == shape


def test_a_changed_module_is_seen():
    assert [first_kernel(rows=rows).kernel.params[0].static_shape[0] for rows in (4, 5, 4)] == [4, 5, 4]


def test_a_changed_macro_is_seen():
    assert not first_kernel().findings
    assert first_kernel(TEXT.replace("x[at, 0]", "x[at]")).findings


def summary(text, path):
    report = check_file(SourceFile(path, text), ModuleLoader([], {}), Options(specialisations=2))
    built = [each for kernel in report.kernels for each in kernel.function.specialisations]
    places = [[stmt.origin.span[1:] for stmt in statements(each.kernel.body)] for each in built if each.kernel]
    code = [show_block(each.kernel.body) for each in built if each.kernel]
    return [(found.rule, found.span[1:], found.message) for found in report.findings], places, code


def test_a_run_of_random_edits_gives_what_a_fresh_look_does():
    rng = random.Random(1)
    text = "".join((ROOT / "examples" / name).read_text(encoding="utf-8") for name in ("matmul.py", "layer_norm.py"))
    lines = (text + TEXT.replace("from sizes import ROWS", "ROWS = 4")).split("\n")
    for number in range(int(os.environ.get("TILE_LINT_FUZZ", 40))):
        edited, at = list(lines), rng.randrange(len(lines))
        line = lines[at]
        edited[at : at + 1] = rng.choice([["", line], [line, line], [], [re.sub(r"\b\d+", "16", line)], [line[:20]]])
        changed = "\n".join(edited)
        assert summary(changed, "/project/edited.py") == summary(changed, f"/project/fresh{number}.py"), changed


def test_ranges_follow_an_inserted_line():
    before = first_kernel()
    after = first_kernel(TEXT.replace("def main():", "\ndef main():"))
    assert after.arguments["depth"].span.line == before.arguments["depth"].span.line + 1
    assert first_kernel("\n" + TEXT).kernel.origin.span.line == before.kernel.origin.span.line + 1
