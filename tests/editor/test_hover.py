"""Hovers, inlay hints and the outline."""

import re
from typing import get_args

import pytest

from tests.editor.samples import ASCEND, GEMM, place
from tests.editor.test_diagnostics import HELPER, USES_HELPER
from tile_compiler.evaluate.results import Source
from tile_compiler.layout.algebra import Digit, Layout
from tile_compiler.layout.results import Reason
from tile_lsp.server.markdown import code, fenced, prose
from tile_lsp.server.worker import buffer_hover, kernel_hover
from tile_lsp.server.worker.picture import picture

SM_80 = GEMM.replace("@tilelang.jit(", '@tilelang.jit(target="cuda -arch=sm_80", ')


@pytest.fixture
def hover(client, tmp_path):
    """Each call is an edit followed at once by a hover, which must already see it."""
    uri = client.open(tmp_path / "kernel.py", "")

    def at(text, needle):
        client.edit(uri, text)
        return client.hover(uri, *place(text, needle))

    return at


def listing(markdown, language="cuda-cpp"):
    return re.search(rf"```{language}\n(.*?)\n```", markdown, re.S)[1]


def test_a_statement_shows_its_own_code_led_by_what_matters(hover):
    product, load = hover(SM_80, "gemm(a"), hover(SM_80, "copy(A")
    assert "mma" in product.splitlines()[0] and "mma" in listing(product)
    assert re.search(r"cp.async", listing(load)) and "mma" not in listing(load)
    assert "T.copy(src, dst" in listing(load, "python")


def test_a_hover_answers_from_the_current_text(hover):
    for factor in range(1001, 1006):
        assert str(factor) in listing(hover(GEMM.replace("* 3", f"* {factor}"), f"* {factor}"))


def test_ascend_shows_ascendc(hover):
    assert "DataCopy" in listing(hover(ASCEND, "copy(X"), "cpp")
    assert "UB 1024 float16, 2 KiB" in hover(ASCEND, "left, left")


def test_a_shared_buffer(hover):
    text = hover(SM_80, "b, total)")
    assert text.startswith("**`b`**: shared 32x64 float16, 4 KiB (4,096 bytes)")
    assert re.search(r"Arena offset [\d,]+, 2 stages, 8 KiB in all, 128-byte swizzle", text)


def test_a_long_loop_shows_its_outline(hover):
    outline = listing(hover(GEMM, "for k"))
    assert "// T.gemm(a, b, total)" in outline and "for (int k" in outline and "mbarrier_init" not in outline


def test_an_argument_shows_its_value_and_source(hover):
    assert hover(GEMM, "depth), T").startswith("**`depth`** = `32`: by default")


def test_a_branch_taken_at_compile_time_shows_its_block(hover):
    text = GEMM.replace("T.clear(total)", "if M > 0:\n                T.fill(total, 77)")
    assert "77" in listing(hover(text, "if M"))


def test_a_fragment_has_its_layout_and_the_reason_for_it(hover):
    text = hover(SM_80, "total = ")
    assert f"32 elements in each of 128 threads. Layout set by the GEMM on line {place(GEMM, 'T.gemm')[0] + 1}" in text
    assert listing(text, "text").splitlines()[2].split()[:5] == ["1", "t4", "t5", "t6", "t7"]


def test_every_reason_for_a_layout_and_source_of_an_argument_has_its_words():
    assert buffer_hover._CAUSES.keys() == set(get_args(Reason))
    assert kernel_hover._SOURCES.keys() == set(get_args(Source))


def test_the_picture_of_an_mma_accumulator_is_that_of_the_ptx_manual():
    tile = Layout((16, 8), (16, 8), (Digit(4, 2), Digit(8, 8)), (Digit(2, 1), Digit(2, 64)))
    assert picture(tile).splitlines() == [
        "row\\col  0-1  2-3  4-5  6-7",
        "      0   t0   t1   t2   t3",
        "      1   t4   t5   t6   t7",
        "      2   t8   t9  t10  t11",
        "      3  t12  t13  t14  t15",
        "    ...",
    ]


@pytest.mark.parametrize("needle", ["matmul(", "kernel(", "Kernel("])
def test_a_kernel(hover, needle):
    text = hover(SM_80.replace("@tilelang", "# <typecheck> M=512\n@tilelang"), needle)
    for fact in ("kernel for `sm_80`", "Grid 4x8, 128 threads", "16 KiB of 163 KiB", "on line 5: `M=512`", "N=256"):
        assert fact in text


def test_a_macro_in_another_file_shows_the_code_of_its_user(client, hover, tmp_path):
    helper = client.open(tmp_path / "helper.py", HELPER)
    at_call = listing(hover(USES_HELPER, "start(total)"))
    assert "total[" in at_call
    assert listing(client.hover(helper, *place(HELPER, "clear"))) == at_call
    assert client.hover(helper, *place(HELPER, "tile)\n")).startswith("**`total`**")


def test_without_a_preview_it_says_why_and_what_to_do(hover):
    unknown = hover(USES_HELPER, "gemm(a")
    assert f"No preview: line {place(USES_HELPER, 'start(total)')[0] + 1}" in unknown and "--engine tilelang" in unknown
    assert "has an error (unknown-api)" in hover(GEMM.replace("T.clear", "T.claer"), "gemm(a")
    off = GEMM.replace("T.clear(total)", "T.clear(total)\n            if M < 0:\n                T.fill(total, 1)")
    assert f"the branch on line {place(off, 'if M')[0] + 1} is off" in hover(off, "fill")
    assert "at compile time" in hover(GEMM.replace("T.clear(total)", "half = 2\n            T.clear(total)"), "half")


def test_host_code_is_left_to_other_tools(hover):
    assert hover(GEMM + "\nprint(matmul)\n", "print") == hover(GEMM, "return") == ""


def test_the_users_text_stays_text():
    assert prose("a [link](x) <b> `*code*` ![i](http://x)") == r"a \[link\](x) \<b\> `*code*` \!\[i\](http\://x)"
    assert prose("`a`` [x](y)\n# z") == r"\`a\`\` \[x\](y) \# z"
    assert code("a`b") == "`` a`b ``"
    assert fenced('printf("```");', "cpp") == '````cpp\nprintf("```");\n````'


def test_inlay_hints(client, tmp_path):
    uri = client.open(tmp_path / "kernel.py", GEMM)
    whole = {"start": {"line": 0, "character": 0}, "end": {"line": 99, "character": 0}}
    lines = GEMM.splitlines()
    for hint in reversed(client.request("textDocument/inlayHint", {"textDocument": {"uri": uri}, "range": whole})):
        line, column = hint["position"]["line"], hint["position"]["character"]
        lines[line] = f"{lines[line][:column]}<{hint['label']}>{lines[line][column:]}"
    for expected in (
        "A: T.Tensor((M, K), T.float16)<256x128 float16, 64 KiB>,",
        "as (bx, by):<grid 4x4, 128 threads>",
        "(tile, tile), T.float32)<64x64 float32, 16 KiB, 32 per thread>",
        "num_stages=2):<4 steps>",
        "T.copy(A[by * tile, k * depth]<spans 64x32>, a)",
    ):
        assert expected in "\n".join(lines)


def test_the_outline_tells_apart_the_kernels_of_one_factory(client, tmp_path):
    inner = GEMM[GEMM.index("    @T.prim_func") : GEMM.index("    return")]
    text = GEMM.replace("    return kernel", inner.replace("def kernel", "def twin") + "    return kernel, twin")
    uri = client.open(tmp_path / "kernel.py", text)
    symbols = client.request("textDocument/documentSymbol", {"textDocument": {"uri": uri}})
    assert [symbol["name"] for symbol in symbols] == ["matmul.kernel", "matmul.twin"]
    assert [child["name"] for child in symbols[1]["children"]] == ["A", "B", "C", "a", "b", "total"]
    assert (
        symbols[0]["range"]["end"]["line"] + 1 == symbols[1]["range"]["start"]["line"] == place(text, "def twin")[0] - 1
    )
