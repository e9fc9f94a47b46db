"""Completion and signature help. `|` marks the cursor."""

import pytest

from tests.editor.samples import ASCEND, GEMM, place


@pytest.fixture
def ask(client, tmp_path):
    uri = client.open(tmp_path / "kernel.py", "")

    def at_cursor(feature, text):
        client.edit(uri, text.replace("|", ""))
        return client.at(feature, uri, *place(text, "|"))

    return at_cursor


def in_kernel(line):
    return GEMM.replace("T.clear(total)", line)


def in_comment(comment):
    return GEMM.replace("@tilelang", f"# <typecheck> {comment}\n@tilelang")


@pytest.mark.parametrize(
    ("text", "offered", "absent"),
    [
        (in_kernel("T.|"), {"gemm", "alloc_shared", "float16"}, {"alloc_ub"}),
        (ASCEND.replace("T.tile.add", "T.|"), {"alloc_ub", "tile"}, {"wgmma_gemm"}),
        (ASCEND.replace("T.tile.add", "T.tile.a|"), {"add", "atomic_add"}, {"alloc_ub"}),
        ("from tilelang import language as L\nL.GemmWarpPolicy.|", {"FullRow"}, {"gemm"}),
        ("import os, tilelang\ntilelang.language.|", {"gemm"}, set()),
        (in_kernel("T.gemm(a, b, total, transpose_A=True, |"), {"transpose_B=", "policy="}, {"transpose_A="}),
        (in_kernel('x = T.alloc_shared((4, 4), "|")'), {"bfloat16", "float8_e4m3fn"}, {"gemm"}),
        (in_kernel("dtype = 'fl|"), {"float32"}, set()),
        (in_kernel("T.clear(total)  # tile-lint: ignore[|"), {"parallel-race"}, set()),
        (in_comment("M=64, |"), {"N=", "depth=", "kernel=", "target="}, {"M="}),
        (in_comment("M=64, target=|"), {'"sm_80"', '"ascend-a2"'}, set()),
        (in_comment("kernel=|"), {"matmul"}, set()),
    ],
    ids=lambda value: "" if isinstance(value, set) else value[: value.index("|")][-20:],
)
def test_completion(ask, text, offered, absent):
    labels = {item["label"] for item in ask("completion", text)}
    assert offered <= labels and not absent & labels


@pytest.mark.parametrize("line", ["total.|", "# T.|", 'print("T.|', "print(|", "a.T.|"])
def test_nothing_is_offered_for_ordinary_python(ask, line):
    assert ask("completion", in_kernel(line)) == []


@pytest.mark.parametrize(
    ("line", "function", "parameter"),
    [
        ("T.copy(|", "T.copy", "src"),
        ("T.copy(A[0, |", "T.copy", "src"),
        ('T.copy(f(1, ",("),  # a, b\n    |', "T.copy", "dst"),
        ("T.gemm(a, b, total, clear_accum=|", "T.gemm", "clear_accum"),
        ("T.copy(A[T.ceildiv(4, |", "T.ceildiv", None),
        ("for i in T.Parallel(1, 2, 3, |", "T.Parallel", "*extents"),
    ],
)
def test_signature_help(ask, line, function, parameter):
    found = ask("signatureHelp", in_kernel(line))
    (signature,) = found["signatures"]
    assert signature["label"].startswith(f"{function}(") and signature["documentation"]["value"]
    active = signature["parameters"][found["activeParameter"]]["label"]
    assert active.partition("=")[0] == parameter if parameter else found["activeParameter"] == 1
