"""Where arguments come from, and what follows when they are only sampled."""

import textwrap

import pytest

from tests.support import assert_marks, check, source
from tile_compiler.driver import check_file
from tile_compiler.options import Options, SourceFile
from tile_lsp.workspace.modules import ModuleLoader

FACTORY = """
@tilelang.jit(out_idx=[1])
def scale(n, block=128, dtype="float32"):
    @T.prim_func
    def kernel(x: T.Tensor((n,), dtype), y: T.Tensor((n,), dtype)):
        with T.Kernel(T.ceildiv(n, block), threads=128) as bx:
            for i in T.Parallel(block):
                y[bx * block + i] = x[bx * block + i] * 2
    return kernel
"""

EAGER = """
@tilelang.jit
def scale(x, block=128):
    n = T.const("n")
    x: T.Tensor((n,), "float32")
    y = T.empty((n,), "float32")
    with T.Kernel(T.ceildiv(n, block), threads=128) as bx:
        for i in T.Parallel(block):
            y[bx * block + i] = x[bx * block + i] * 2
    return y
"""


def specialisations(text, **options):
    return [each for kernel in check(text, **options).kernels for each in kernel.function.specialisations]


def found(name, text, **options):
    return [each.arguments[name][:2] for each in specialisations(text, **options)]


def library(body, parameters="n, block_size", before="", checks="pass"):
    return f"""
{textwrap.dedent(before)}
@tilelang.jit
def make({parameters}):
{textwrap.indent(textwrap.dedent(checks), "    ")}
    @T.prim_func
    def kernel(x: T.Tensor((n, 64), "float32")):
        with T.Kernel(n, threads=128) as row:
{textwrap.indent(textwrap.dedent(body), " " * 12)}
    return kernel
"""


@pytest.mark.parametrize(
    ("host", "sizes"),
    [
        ("scale(1024)\nscale(n=1024)\nscale(2048)", ["1024", "2048"]),
        ("def main(size=512):\n    run(size * 2)\ndef run(n):\n    scale(n)", ["1024"]),
        (
            """
            import argparse
            if __name__ == "__main__":
                parser = argparse.ArgumentParser()
                parser.add_argument("-n", "--row-count", type=int, default="640")
                scale(parser.parse_args().row_count)
            """,
            ["640"],
        ),
        (
            """
            import pytest
            @pytest.mark.parametrize("a, b", [(1, 128), pytest.param(2, 128)])
            def test_scale(a, b):
                scale(a * b)
            """,
            ["128", "256"],
        ),
        (
            """
            import torch
            class Scale(torch.autograd.Function):
                @staticmethod
                def forward(ctx, x):
                    ctx.save_for_backward(x)
                    return scale(x.shape[0])(x)
                @staticmethod
                def backward(ctx, gradient):
                    (x,) = ctx.saved_tensors
                    return scale(x.numel() * 2)(gradient)
            Scale.apply(torch.randn(384))
            """,
            ["384", "768"],
        ),
    ],
)
def test_calls_are_followed(host, sizes):
    assert found("n", FACTORY + textwrap.dedent(host)) == [(size, "call") for size in sizes]


def test_an_eager_kernel_takes_its_constants_from_tensors_or_keywords():
    host = "import torch\nscale(torch.empty(640))\nscale.compile(n=256)"
    assert found("n", EAGER + host) == [("640", "call"), ("256", "call")]


def test_a_constant_is_a_number_only_from_the_launch_on():
    assert_marks(EAGER.replace("    with T", "    root = n**0.5  # expect: dtype-mismatch\n    with T"))
    assert_marks(EAGER.replace("* 2", "* n**0.5").replace("threads=128", "threads=min(n, 128)"))


def test_one_kernel_alone_gets_the_same_first_arguments():
    text = FACTORY + "def size():\n    return 512\ndef main():\n    scale(size())\n    scale(64)\nmain()"
    options = Options(kernel="scale", specialisations=1)
    report = check_file(SourceFile("/project/alone.py", source(text)), ModuleLoader([], {}), options)
    assert [each.arguments["n"].value for each in report.kernels[0].function.specialisations] == ["512"]


def test_stronger_sources_win_name_by_name():
    text = "SIZE = 64\n# <typecheck> block=4 * SIZE, dtype=float16\n" + FACTORY + "scale(1024, 32)"
    (only,) = specialisations(text, dtype="bfloat16")
    assert {name: given[:2] for name, given in only.arguments.items()} == {
        "n": ("1024", "call"),
        "block": ("256", "typecheck"),
        "dtype": ("'bfloat16'", "--arg"),
    }


def test_each_comment_is_a_specialisation_with_its_own_target():
    both = specialisations("# <typecheck> n=128, target=sm_80\n# <typecheck> n=256, kernel=scale\n" + FACTORY)
    assert [(each.target.name, each.kernel.target_declared) for each in both] == [("sm_80", True), ("sm_90a", False)]


@pytest.mark.parametrize(
    ("comment", "rule"),
    [
        ("n=", "syntax-error"),
        ("blok=1", "bad-argument"),
        ("target=sm80", "bad-argument"),
        ("kernel=scal", "bad-argument"),
    ],
)
def test_a_wrong_comment_is_reported(comment, rule):
    assert [(f.rule, f.span.line) for f in check(f"# <typecheck> {comment}\n" + FACTORY).findings] == [(rule, 3)]


def test_compile_settings_reach_a_plain_factory():
    text = FACTORY.replace("@tilelang.jit(out_idx=[1])", "")
    (only,) = specialisations(text + "tilelang.compile(scale(256), out_idx=-1, target='cuda -arch=sm_89')")
    assert ([buffer.name for buffer in only.kernel.outputs], only.target.name) == (["y"], "sm_89")


def test_out_idx_must_name_a_parameter():
    assert_marks(FACTORY.replace("[1])", "[2])  # expect: bad-argument") + "scale(256)")


def test_autotune_configs_are_capped_and_spread():
    tuned = "@tilelang.autotune(configs=[{'block': 32 * k} for k in range(1, 101)])" + FACTORY
    swept = specialisations(tuned + "scale(4096)")
    assert (len(swept), swept[0].config, swept[-1].config) == (16, {"block": "32"}, {"block": "3200"})
    assert swept[0].configs_total == 100
    assert found("block", tuned + "scale(4096, block=64)") == [("64", "call")]


def test_an_assertion_fails_only_for_arguments_that_are_really_passed():
    text = FACTORY.replace("    @T.prim_func", "    assert n % block == 0  # here\n    @T.prim_func")
    (failure,) = assert_marks(text.replace("here", "expect: failed-assertion") + "scale(1000)")
    assert "n=1000, block=128" in failure.message
    assert_marks(text + "try:\n    scale(1000)\nexcept AssertionError:\n    pass")
    assert_marks(text)


def test_a_problem_size_stays_symbolic_and_a_tile_size_is_sampled():
    (only,) = specialisations(library("tile = T.alloc_shared((block_size,), 'float32')\nT.clear(tile)"))
    assert [given.source for given in only.arguments.values()] == ["symbolic", "sample"]


def test_a_symbol_that_python_needs_is_sampled():
    assert found("n", library("x[row, 0] = n ** 0.5", "n")) == [("1024", "sample")]


def test_samples_are_retried_until_the_assertions_hold():
    checks = "assert block_size % 3 == 0 and block_size in (48, 100)\nif mode != 'fast':\n    raise ValueError"
    first = specialisations(library("x[row, 0] = block_size", "n, block_size, mode", checks=checks))[0]
    assert first.kernel and [first.arguments[name].value for name in ("block_size", "mode")] == ["48", "'fast'"]


def test_what_holds_only_for_a_sample_is_a_hint():
    body = "tile = T.alloc_shared((block_size,), 'float32')\nT.clear(tile)\nx[row, 0] = tile[100000]"
    assert [(f.rule, f.severity) for f in check(library(body)).findings if f.rule == "out-of-bounds"] == [
        ("out-of-bounds", "hint")
    ]


@pytest.mark.parametrize(
    ("checks", "body"),
    [
        (
            "size = 128\nif not is_small:\n    size = 8",
            "tile = T.alloc_shared((size,), 'float32')\nT.clear(tile)\nx[row, 0] = tile[64]",
        ),
        (
            "size = 8\nif is_small:\n    size = 128",
            "tile = T.alloc_shared((size,), 'float32')\nT.clear(tile)\nx[row, 0] = tile[64]",
        ),
        (
            "shape = (8,) if is_small else (8, 8, 8)",
            "tile = T.alloc_shared(shape, 'float32')\nT.clear(tile)\nx[row, 0] = tile[0, 0]",
        ),
    ],
)
def test_a_sampled_decision_taints_what_it_chose(checks, body):
    findings = check(library(body, "n, is_small", checks=checks)).findings
    assert findings and {f.severity for f in findings} == {"hint"}


@pytest.mark.parametrize("side", ["is_causal", "not is_causal"])
@pytest.mark.parametrize("mistake", ["x[row] = 0  # expect: rank-mismatch", "x[rwo, 0] = 0  # expect: undefined-name"])
def test_both_sides_of_an_unknown_flag_are_checked(side, mistake):
    assert_marks(library(f"if {side}:\n    {mistake}", "n, is_causal"))


def test_a_dataclass_is_sampled_field_by_field():
    before = """
        from dataclasses import dataclass
        @dataclass
        class Config:
            block: tuple[int, int]
            use_bias: bool = False
    """
    body = "if config.use_bias:\n    x[row, 0] = config.block[1]"
    flags = found("config.use_bias", library(body, "n, config: Config", before))
    assert flags == [("False", "sample"), ("True", "sample")]


def test_a_kernel_that_no_call_selects_is_still_reached():
    text = """
        @tilelang.jit
        def make(splits):
            @T.prim_func
            def whole(x: T.Tensor((8,), "float32")):
                with T.Kernel(1):
                    x[0] = 0
            @T.prim_func
            def split(x: T.Tensor((8,), "float32")):
                with T.Kernel(splits) as part:
                    x[part] = 0
            return split if splits > 1 else whole
        make(1)
    """
    assert found("splits", text) == [("1", "call"), ("2", "sample")]


def test_factories_inside_factories_and_classes():
    text = """
        class Layer:
            def __init__(self, block_size):
                self.block_size = block_size
            def build(self, rows):
                @tilelang.jit
                def inner(cols):
                    @T.prim_func
                    def kernel(x: T.Tensor((rows, cols), "float32")):
                        with T.Kernel(rows, threads=self.block_size) as row:
                            x[row, T.get_thread_binding()] = 0
                    return kernel
                return inner
    """
    (only,) = specialisations(textwrap.dedent(text) + "Layer(64).build(3)(64)")
    assert only.kernel.params[0].static_shape == (3, 64)
    assert_marks(text)


@pytest.mark.parametrize("statement", ["from helpers import put", "from helpers import *", "from .helpers import put"])
def test_a_macro_comes_from_another_module(statement):
    helpers = "import tilelang.language as T\n@T.macro\ndef put(to, at):\n    to[at] = 1\n"
    text = library("put(x, row)  # expect: rank-mismatch", "n", statement)
    (mistake,) = assert_marks(text, modules={"helpers.py": helpers, "__init__.py": ""})
    assert mistake.related[0].span.path.endswith("helpers.py")


def test_a_missing_star_import_may_supply_any_name():
    assert not check(library("x[row, 0] = anything", "n", "from missing import *")).findings


def test_the_project_may_assign_onto_the_language():
    patch = "import tilelang.language as T\nT.twice = lambda v: v * 2\n"
    assert_marks(library("x[row, 0] = T.twice(x[row, 1])", "n", "import patch"), modules={"patch.py": patch})
