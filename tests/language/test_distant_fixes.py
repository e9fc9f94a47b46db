"""Fixes whose edit is away from the line that is reported."""

from tests.support import check, source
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
