import re

import numpy as np
import pytest

from tests.interpreting import interpreted
from tests.rules.neighbours import assert_fix_works, kernel
from tests.rules.test_cases import CASES
from tests.support import check, problems, source
from tile_compiler.rules import rule, rule_names
from tile_lsp.workspace.edits import apply_fixes

BAD = {path.stem: path.read_text(encoding="utf-8") for path in CASES if not path.stem.endswith("_ok")}
BAD |= {name: re.search(r"^Bad:\n\n```python\n(.*?)```", rule(name).page, re.M | re.S)[1] for name in rule_names()}

FIXABLE = {
    "accumulator_never_cleared": "T.clear(acc)\n            for step",
    "builtin_max_on_element": "T.max(",
    "layout-conflict": "FullRow",
    "constant_rebound_in_branch": "T.alloc_var(",
    "corner_spans_heads": "x[blk * rows : blk * rows + rows, h, :]",
    "dtype_short_spelling": "float16",
    "gemm_transpose_forgotten": "transpose_B=True",
    "grid_rounded_down": "T.Kernel(T.ceildiv(n, chunk), threads=128)",
    "unknown-api": "T.",
    "vectorized_fragment": "T.Parallel(",
}


def fixed(text):
    """The text after its one finding's fix, and the fix."""
    (found,) = problems(text)
    return apply_fixes(source(text), [found.fix])[0], found.fix


@pytest.mark.parametrize("name", BAD)
def test_a_fix_leaves_a_file_that_parses_and_lacks_the_finding(name):
    fixable = [found for found in check(BAD[name]).findings if found.fix]
    assert fixable or name not in FIXABLE
    for found in fixable:
        assert FIXABLE.get(name, "") in assert_fix_works(BAD[name], found)


@pytest.mark.parametrize(
    "name", ["vectorized_fragment", "fragment_in_vectorized_loop", "fragment_stored_by_serial_loop"]
)
def test_a_safe_fix_of_a_working_kernel_keeps_its_result(name):
    text, fix = fixed(BAD[name])
    before, after = interpreted(BAD[name]), interpreted(text)
    assert fix.safe and before.keys() == after.keys()
    for tensor, expected in before.items():
        np.testing.assert_array_equal(after[tensor], expected)


def test_a_fix_is_unsafe_if_the_kernel_works_with_other_arguments():
    text = BAD["gemm_transpose_forgotten"] + "    linear.compile(M=512, N=512, K=256, tn=64, tk=64)\n"
    assert not fixed(text)[1].safe


def test_no_clear_is_offered_after_a_load_that_other_arguments_turn_on():
    body = """
        total = T.alloc_fragment((128,), "float32")
        if False:
            T.copy(X[0, :], total)
        for j in T.Parallel(128):
            total[j] += X[bx, j]
        T.copy(total, Y[bx, :])
    """
    assert [found.fix for found in problems(kernel(body))] == [None]


TILES = """
    a = T.alloc_shared((64, 64), "float16")
    acc = T.alloc_fragment((64, 64), "float32")
    for tile in T.serial(2):
        for k in T.serial(2):  # depth
            T.copy(H[tile * 64, k * 64], a)
            T.gemm(a, a, acc)
        T.copy(acc, Y[bx * 64, tile * 64])
"""


def test_a_clear_goes_inside_the_loop_that_uses_the_result_but_only_on_request():
    text, fix = fixed(kernel(TILES))
    assert "T.serial(2):\n                T.clear(acc)\n                for k in T.serial(2):  # depth\n" in text
    assert not fix.safe and not problems(text)


def test_a_clear_is_written_where_the_buffer_has_its_name_and_with_the_files_alias():
    text, _ = fixed(
        """
        import tilelang.language as L

        @L.macro
        def add_row(x, into, k):
            for j in L.Parallel(128):
                into[j] += x[k, j]

        @L.prim_func
        def main(x: L.Tensor((8, 128), "float32"), y: L.Tensor((128,), "float32")):
            with L.Kernel(1, threads=128):
                total = L.alloc_fragment((128,), "float32")
                for k in L.serial(8):
                    add_row(x, total, k)
                L.copy(total, y)
        """
    )
    assert "L.clear(total)\n        for k in" in text and not problems(text)


def test_no_clear_is_offered_for_a_sum_within_each_parallel_iteration():
    body = """
        total = T.alloc_local((1,), "float32")
        for j in T.Parallel(512):
            total[0] += X[bx, j % 128]
            Y[bx * 4 + j // 128, j % 128] = total[0]
    """
    assert [found.fix for found in problems(kernel(body))] == [None]


def test_zero_is_not_offered_as_the_start_of_a_maximum():
    body = """
        best = T.alloc_local((1,), "float32")
        best[0] = T.max(best[0], X[bx, tx])
        Y[bx, tx] = best[0]
    """
    assert [found.fix for found in problems(kernel(body))] == [None]


def test_a_grid_that_is_named_earlier_is_rounded_up_there():
    body = """
        blocks = 256 // 96
        with T.Kernel(blocks, threads=128) as bx:
            for i, j in T.Parallel(96, 128):
                Y[bx * 96 + i, j] = 0
    """
    text, fix = fixed(kernel(body, output=True))
    assert "blocks = T.ceildiv(256, 96)" in text and not fix.safe and not problems(text)
