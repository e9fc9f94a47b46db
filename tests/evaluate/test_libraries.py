"""Kernels as libraries write them: called with run-time values, from classes, or only by tests."""

import pytest

from tests.evaluate.test_arguments import EAGER, FACTORY, found, library, specialisations
from tests.support import assert_marks, check, generated

ROWS = """
def normalise(rows, width, dtype):
    @tilelang.jit(out_idx=[1])
    def tuned(block_m, threads):
        @T.prim_func
        def main(x: T.Tensor((rows, width), dtype), y: T.Tensor((rows, width), dtype)):
            with T.Kernel(T.ceildiv(rows, block_m), threads=threads) as bx:
                tile = T.alloc_fragment((block_m, width), dtype)
                T.copy(x[bx * block_m, 0], tile)
                T.copy(tile, y[bx * block_m, 0])
        return main
    return tuned
"""

CHOICE = """
@tilelang.jit
def make(n, mode: str):
    if mode == "sum":
        @T.prim_func
        def adding(x: T.Tensor((n,), "float32")):
            with T.Kernel(1):
                x[0] = 0
        return adding
    else:
        @T.prim_func
        def other(x: T.Tensor((n,), "float32")):
            with T.Kernel(1):
                x[0] = 1
        return other
"""


def test_a_class_gives_what_its_initialiser_sets_and_not_its_placeholders():
    host = """
class Base:
    dtype = None
class Op(Base):
    def __init__(self, width):
        self.width, self.config = width, {"rows": 2}
    def forward(self, x):
        return normalise(x.shape[0], self.width, str(self.dtype))(self.config["rows"], 64)(x)
"""
    assert found("block_m", ROWS + host) == [("2", "call")]
    assert found("dtype", ROWS + host) == [("T.float16", "sample")]


def test_samples_start_from_the_values_in_the_file_and_follow_edits_to_them():
    for threads in (256, 64):
        assert found("threads", ROWS + f"CONFIGS = {{'threads': [{threads}, 32]}}") == [(str(threads), "sample")]


def test_an_inner_argument_starts_from_its_outer_namesake():
    text = (
        ROWS.replace("threads", "threads_arg")
        .replace("threads_arg=", "threads=")
        .replace("dtype):\n    @t", "dtype, threads=96):\n    @t")
    )
    assert found("threads_arg", text) == [("96", "sample")]


def test_samples_shrink_until_a_tile_fits_in_registers():
    (only,) = specialisations(ROWS + "normalise(unknown, 8192, 'float16')")
    assert int(only.arguments["block_m"].value) * 8192 <= 128 * int(only.arguments["threads"].value)


def test_samples_grow_until_a_product_fits_the_tensor_cores():
    body = """
        a, b = T.alloc_shared((groups, 64), "float16"), T.alloc_shared((64, 64), "float16")
        c = T.alloc_fragment((groups, 64), "float32")
        T.clear(a)
        T.clear(b)
        T.gemm(a, b, c, clear_accum=True)
        T.copy(c, x[row * groups, 0])
    """
    assert generated(library(body, "n, groups"))


def test_a_sample_satisfies_several_checks_at_once():
    checks = "if n % 224:\n    raise ValueError\nif n % 96:\n    raise ValueError"
    ((value, _),) = found("n", library("x[row, 0] = 0", "n", checks=checks))
    assert int(value) % 672 == 0


def test_a_function_argument_is_sampled_only_where_it_gives_a_value():
    assert_marks(library("x[row, 0] = op(x[row, 1])", "n, op"))
    assert not check(library("op(x[row, 0], x[row, 1])", "n, op")).kernels[0].understood


def test_strides_are_sampled_to_the_rank_of_their_tensor():
    text = library("x[row, 0] = 0", "n, x_strides")
    assert_marks(text.replace('Tensor((n, 64), "float32")', 'StridedTensor((n, 64), x_strides, "float32")'))


def test_an_optional_tensor_is_no_parameter_when_its_annotation_is_none():
    text = library("x[row, 0] = 0 if bias is None else bias[0]", "n, use_bias")
    text = text.replace('"float32")):', '"float32"), bias: T.Tensor((1,), "float32") if use_bias else None):')
    assert [len(each.kernel.params) for each in specialisations(text)] == [1, 2]


SHIM = """
import importlib
class Later:
    def __getattr__(self, name):
        return getattr(importlib.import_module("tilelang.language"), name)
T = Later()
class tilelang:
    def jit(function):
        return lambda *args: importlib.import_module("tilelang").jit(function)(*args)
"""
IMPORTS = "import tilelang\n    import tilelang.language as T"


@pytest.mark.parametrize("style", [FACTORY.replace("(out_idx=[1])", ""), EAGER], ids=["factory", "eager"])
@pytest.mark.parametrize(
    "imports",
    [
        f"try:\n    {IMPORTS}\nexcept ImportError:\n    tilelang = T = None",
        f"import other\nif other.is_cuda():\n    {IMPORTS}\nelse:\n    tilelang = T = None",
        f"import other\ntilelang = T = None\nif other.is_cuda():\n    {IMPORTS}",
        f"from importlib.util import find_spec\nif find_spec('tilelang'):\n    {IMPORTS}",
        f"from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    {IMPORTS}",
        "import pytest\ntilelang = pytest.importorskip('tilelang')\nT = tilelang.language",
        "from shim import T, tilelang",
    ],
)
def test_tilelang_may_be_an_optional_dependency(imports, style):
    text = f"import tilelang as unused\n{imports}\n{style}"
    assert_marks(text, modules={"shim.py": SHIM})
    assert_marks(text.replace("* 2", "* x[0, 0]  # expect: rank-mismatch"), modules={"shim.py": SHIM})


def test_none_that_an_unknown_tuner_would_replace_is_sampled():
    text = "import other\n" + FACTORY.replace("@tilelang.jit(out_idx=[1])", "@other.tune").replace("=128,", "=None,")
    assert found("block", text + "scale(1024)") == [("64", "sample")]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("T.Kernel", "T.Kerne"), ("T.Kernel", "T.kernel_"), ("prim_func", "primfunc"), (".jit", ".jti")],
)
@pytest.mark.parametrize("style", [FACTORY, EAGER], ids=["factory", "eager"])
def test_a_misspelling_does_not_hide_the_kernel(style, right, wrong):
    findings = check(style.replace(right, wrong)).findings
    assert [found.rule for found in findings] == ["unknown-api"] * (right in style)


def test_a_decorator_is_not_judged_by_the_end_of_its_name():
    assert_marks("import other\n" + FACTORY.replace("tilelang.jit(out_idx=[1])", "other.simplify_prim_func"))


def test_helpers_read_from_a_file_leave_the_kernel_understood():
    before = "from pathlib import Path\nSOURCE = (Path(__file__).parent / 'helpers.h').read_text()"
    assert_marks(library("T.import_source(SOURCE)\nx[row, 0] = 0", before=before))


def test_the_default_of_a_tuned_wrapper_is_not_passed_on():
    wrapper = """
@tilelang.autotune(configs=[{"block": 32}])
@tilelang.jit
def tuned(n, block=4096):
    return scale(n, block)
tuned(64)
"""
    assert found("block", FACTORY.replace("@tilelang.jit(out_idx=[1])", "") + wrapper)[0][1] == "sample"


def test_a_symbol_is_one_unknown_number_and_not_all_of_them():
    assert_marks(library("tile = T.alloc_shared((8,), 'float32')\nT.clear(tile)\nx[row, 0] = tile[row_]", "n, row_"))


def test_the_kernel_that_the_arguments_select_is_marked():
    assert [each.returned for each in specialisations(CHOICE + "make(8, 'sum')") if each.kernel] == [True, False]


def test_pytest_gives_arguments_to_a_kernel_inside_a_test():
    text = "import pytest\n" + FACTORY.replace("tilelang.jit(out_idx=[1])", "pytest.mark.parametrize('n', [8, 16])")
    assert found("n", text) == [("8", "call"), ("16", "call")]


@pytest.mark.parametrize(
    "host",
    [
        "def wrapper(x, n=1000):\n    return scale(n)(x)",
        "import pytest\ndef test_refusal():\n    with pytest.raises(AssertionError):\n        scale(1000)",
    ],
)
def test_an_assertion_is_no_mistake_if_the_call_may_not_happen_or_is_meant_to_fail(host):
    assert_marks(FACTORY.replace("    @T.prim_func", "    assert n % block == 0\n    @T.prim_func") + host)


def test_a_list_changed_under_an_unknown_condition_is_not_taken_as_known():
    host = "import other\nsizes = [8]\nif other.flag:\n    sizes.append(16)\nscale(sizes[-1])"
    assert found("n", FACTORY + host) == [("1024", "symbolic")]


def test_an_obstacle_in_another_file_is_placed_at_its_call():
    modules = {"helpers.py": "import other\ndef load(x):\n    other.load(x)"}
    (only,) = specialisations(library("load(x)", before="from helpers import load"), modules=modules)
    assert only.obstacle.origin.span.path.endswith("kernel.py") and "helpers.py:3" in str(only.obstacle)
