"""Mistakes, and fixes, that lie outside the statement that suffers from them."""

import pytest

from tests.support import assert_marks, check, source
from tile_lsp.workspace.edits import apply_fixes

KERNEL = """
def make(dtype="{dtype}"):
    @T.prim_func
    def largest(x: T.Tensor((4, 8), dtype), y: T.Tensor((4,), "float32")):
        with T.Kernel(4, threads=1) as b:
            best = {initial}
            if b > 0:
                for i in T.serial(8):
                    best = T.max(best, x[b, i])
                y[b] = best
    return largest
"""


def fixed(**parts):
    text = source(KERNEL.format(**parts))
    (found,) = check(text).findings
    text, _ = apply_fixes(text, [found.fix])
    assert not check(text).findings
    return found, text


def test_a_misspelt_dtype_is_fixed_where_it_is_written():
    found, text = fixed(dtype="fp32", initial='T.alloc_var("float32")')
    assert 'def make(dtype="float32")' in text
    assert [place.span.line for place in found.related] == [found.span.line - 2]


def test_a_variable_keeps_the_value_that_an_outer_block_gave_it():
    _, text = fixed(dtype="float32", initial="-1.0")
    assert 'best = T.alloc_var("float32", init=-1.0)' in text


EAGER = """
def put(tile, value):
    for i in T.Parallel(128):
        tile[i] = value

@tilelang.jit(verbose=True)
def ones(rows=4):
    y = T.empty((rows, 128), "float32")
    with T.Kernel(rows, threads=128) as b:
        tile = T.alloc_fragment((128,), "float32")
        T.fill(tile, 1)
        T.copy(tile, y[b, :])
    return y
"""


@pytest.mark.parametrize(
    ("old", "new", "line", "rule"),
    [
        ("verbose=True", "out_index=[0]", "@tilelang.jit", "bad-argument"),
        ("verbose=True", "out_idx=[0]", "@tilelang.jit", "bad-argument"),
        ("    return y\n", "", "T.empty", "bad-argument"),
        ("T.fill(", "put(", "T.Parallel", "runtime-value-in-python"),
        ("        T.copy", "    T.copy", "T.copy", "out-of-scope-variable"),
    ],
)
def test_one_slip_gives_one_finding(old, new, line, rule):
    assert_marks(EAGER)
    rows = EAGER.replace(old, new).split("\n")
    assert_marks("\n".join(f"{row}  # expect: {rule}" if line in row else row for row in rows))


def test_a_helper_that_stores_is_made_a_macro():
    text = source(EAGER.replace("T.fill(", "put("))
    text, _ = apply_fixes(text, [check(text).findings[0].fix])
    assert "@T.macro\ndef put(" in text
    assert not check(text).findings


def test_an_unknown_decorator_may_make_a_macro_or_a_prim_func():
    assert not check(
        EAGER.replace("def put", "from ours import macro\n@macro\ndef put").replace("T.fill(", "put(")
    ).findings
    factory = KERNEL.format(dtype="float32", initial="0").replace("@T.prim_func", "@kernel")
    assert not check("from ours import kernel\n@tilelang.jit(out_idx=[1])" + factory).findings
