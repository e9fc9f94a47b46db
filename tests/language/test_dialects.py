"""The ways to reach the language: import spellings, other back ends' dialects, and older releases."""

import subprocess
import sys

import pytest

from tests.interpreting import interpreted
from tests.support import PROJECT, assert_marks, compilation, source
from tile_compiler.dialects.library import DIALECTS
from tile_compiler.dialects.reference import names
from tile_compiler.driver import check_file
from tile_compiler.options import Options, SourceFile
from tile_compiler.releases import LATEST
from tile_lsp.workspace.modules import ModuleLoader

KERNEL = """
@{T}prim_func
def kernel(x: {T}Tensor((64,), {T}float32), y: {T}Tensor((64,), "float32")):
    with {T}Kernel(1{launch}):
        tile = {T}alloc_shared((64,), "float32")
        {T}copy(x, tile)
        {statement}
        {T}copy(tile, y)
"""


def kernel(statement="pass", imports="import tilelang.language as T", prefix="T.", launch=""):
    return imports + KERNEL.format(T=prefix, statement=statement, launch=launch)


@pytest.mark.parametrize(
    ("imports", "prefix"),
    [
        ("import tilelang.language as T", "T."),
        ("import tilelang.language as tl", "tl."),
        ("import tilelang.language", "tilelang.language."),
        ("import tilelang", "tilelang.language."),
        ("import tilelang as tl", "tl.language."),
        ("import tilelang as tl\nT = tl.language", "T."),
        ("from tilelang import language", "language."),
        ("from tilelang import language as T", "T."),
        ("from tilelang.language import *", ""),
        ("from tilelang.language import Kernel, Tensor, alloc_shared, copy, float32, prim_func", ""),
        ("import tilelang.cuda.language as T", "T."),
        ("from tilelang.cuda import language as T", "T."),
        ("from tilelang.rocm import language as T", "T."),
        ("import tilelang.metal.language as T", "T."),
        ("import tilelang.cpu.language as T", "T."),
    ],
)
def test_every_import_spelling_reaches_the_language(imports, prefix):
    assert_marks(kernel("pass", imports, prefix))
    assert_marks(kernel(f"{prefix}copy(x[0:32], tile)  # expect: element-count-mismatch", imports, prefix))


@pytest.mark.parametrize(
    ("imports", "host"),
    [("import tilelang.rocm.language as T", ""), ("import tilelang.language as T", 'DEVICE = "mps"')],
)
def test_other_back_ends_are_not_held_to_cudas_limits(imports, host):
    product = "a = T.alloc_shared((8, 8), 'float16'); c = T.alloc_shared((8, 8), 'float32'); T.clear(a); T.gemm(a, a, c"
    assert compilation(kernel(product + ", clear_accum=True)", imports) + host).facts.kernel.target.family == "other"
    assert_marks(kernel(product + ", clear_accum=True)", imports) + host)
    assert_marks(kernel(product + ", clear_accum=True)  # expect: bad-argument"))


def test_a_name_or_keyword_of_another_dialect_is_placed():
    rocm = "import tilelang.rocm.language as T"
    (name,) = assert_marks(kernel("T.pdl_sync()  # expect: unknown-api", rocm))
    (keyword,) = assert_marks(kernel("T.copy(x, tile, disable_tma=True)  # expect: bad-argument", rocm))
    assert "`tilelang.cuda.language`" in name.message and "`tilelang.cuda.language`" in keyword.message


def messages(text, oldest, release):
    options = Options(release=(0, 1, release), oldest_release=(0, 1, oldest))
    report = check_file(SourceFile(f"{PROJECT}/kernel.py", source(text)), ModuleLoader([PROJECT], {}), options)
    assert not report.crashes
    return [found.message for found in report.findings if found.severity == "error"]


@pytest.mark.parametrize(
    ("statement", "last", "words"),
    [
        ("T.sync_global()", 14, "dropped in TileLang 0.1.15. Use `T.sync_grid`"),
        ("T.create_list_of_mbarrier(128)", 7, "dropped in TileLang 0.1.8. Use `T.alloc_barrier`"),
        ("T.copy(x, tile, 4)", 7, "takes at most 2"),
        ("for _ in T.Pipelined(2, group=[[0]]): pass", 14, "lost its parameter `group` in TileLang 0.1.15"),
        ("y[0] = T.shfl_down(x[0], offset=1)", 8, "It is now `delta`"),
        ("T.ptx_ldmatrix('float16', False, 4, '.b16', tile.data, 0, tile.data, 0)", 8, "changed in TileLang 0.1.9"),
    ],
)
def test_what_was_dropped_is_allowed_as_long_as_a_release_that_has_it_is(statement, last, words):
    text, latest = kernel(statement), LATEST[-1]
    assert messages(text, last, last) == messages(text, last, latest) == []
    for oldest in (last + 1, latest):
        (message,) = messages(text, oldest, latest)
        assert words in message


@pytest.mark.parametrize(
    ("statement", "first"), [("y[0] = T.fma(x[0], x[1], x[2])", 15), ("T.copy(x, tile, prefer_instruction='sync')", 11)]
)
def test_what_came_later_is_not_in_an_older_release(statement, first):
    assert messages(kernel(statement), first, first) == []
    (message,) = messages(kernel(statement), first - 1, first - 1)
    assert f"came with TileLang 0.1.{first}" in message


def test_a_check_that_is_new_spares_older_releases():
    text = kernel("T.fill(y[32:96], 0)")
    assert len(messages(text, LATEST[-1], LATEST[-1])) == 1
    assert messages(text, 9, LATEST[-1]) == []


@pytest.mark.parametrize(
    ("maker", "expected"),
    [
        ("_tir_packed_to_unsigned_convert", [3, 14]),
        ("_tir_packed_to_signed_convert", [-5, 6]),
        ("_tir_packed_int_to_int_convert", [3, -2]),
    ],
)
def test_the_unpackers_of_older_releases(maker, expected):
    text = f"""
        import tilelang.language as T
        from tilelang.quantize import {maker}

        @T.prim_func
        def kernel(y: T.Tensor((2,), "float16")):
            with T.Kernel(1):
                for i in T.Parallel(2):
                    y[i] = {maker}("uint", 8)(4, T.uint8(0xE3), i, dtype="float16")
    """
    assert interpreted(text)["y"].tolist() == expected


@pytest.mark.parametrize("module", [*DIALECTS, "tilelang"])
def test_every_name_has_one_line_of_help(module):
    lacking = [name for name, help in names(module).items() if not help.text.endswith(".") or "\n" in help.text]
    assert lacking == []


def test_a_plain_kernel_loads_only_the_tables_that_it_uses():
    script = f"""
import sys
from tests.support import check
check({kernel()!r})
print(*[name.rpartition(".")[2] for name in sys.modules if name.startswith("tile_compiler.dialects.language.")])
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "transfers" in loaded
    assert not {"math", "instructions", "emitters", "tvm_nodes", "tvm_builder"}.intersection(loaded)
