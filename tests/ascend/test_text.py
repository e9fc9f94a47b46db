"""What a user reads: the text, its line map and notes, and the report of a run."""

import json

import numpy as np
import pytest

from tests.ascend.support import a2, a950, assert_matches_interpreter
from tests.support import ROOT, generated, tile_lint

BACKWARD = ROOT / "examples/ascend_linear_attention.py"


def lines_of(code, text, statement):
    """The generated lines that came from the first source line with this statement."""
    number = next(n for n, line in enumerate(text.splitlines(), 1) if statement in line)
    return [line.text.strip() for line in code.lines if line.origin and line.origin.span.line == number]


def test_each_statement_maps_to_its_own_calls():
    text = BACKWARD.read_text()
    code = generated(text)
    calls = [line.partition("(")[0] for line in lines_of(code, text, "atomic_add(dQ") if "Flag" not in line]
    assert calls == ["AscendC::SetAtomicAdd<float>", "AscendC::DataCopyPad", "AscendC::SetAtomicNone"]
    assert any(line.startswith("AscendC::Mmad(scores,") for line in lines_of(code, text, "gemm_v0(d_out, v,"))
    assert "AscendC::Mul(rows, rows, causal, 2048);" in lines_of(code, text, "T.tile.mul")
    assert all(line.origin for line in code.lines if line.text.startswith(" "))
    assert {"vector Mul", "1 Mmad of 64x64x32, fed from L1"} <= set(code.notes.values())
    assert "not been compiled with CANN or run on an NPU" in code.text


NAMES = ["int", "half", "AscendC", "asc_init", "PIPE_V", "block_idx", "TL_MIN", "tl_shape", "X_gm", "瓦片", "__ubuf__"]


@pytest.mark.parametrize(("dialect", "allocator"), [(a2, "alloc_ub"), (a950, "alloc_shared")])
def test_any_python_name_compiles(model, dialect, allocator):
    lines = []
    for row, name in enumerate(NAMES):
        lines += [f'{name} = T.{allocator}((128,), "float32")', f"T.copy(X[{row}, :], {name})"]
        lines += [f"for template in T.serial(2):\n    T.copy({name}, Y[{row * 2} + template, :])"]
    assert_matches_interpreter(model, dialect("\n".join(lines)))


def test_a_printed_string_stays_a_string(model):
    body = r"""
    a = T.alloc_ub((128,), "float32")
    T.copy(X[vid, :], a)
    T.printf('{0} "); abort(); /* ??/ \\ \n 瓦 %s', '*/ {}')
    T.copy(a, Y[vid, :])
    """
    code = assert_matches_interpreter(model, a2(body))
    (line,) = (line.text for line in code.lines if "printf" in line.text)
    assert line.isascii() and line.count('"') == 4


def test_run_uses_the_interpreter_and_says_so(tmp_path):
    q, k, v, d_out = np.random.default_rng(0).standard_normal((4, 1, 128, 8, 64)).astype(np.float16)
    np.savez(tmp_path / "in.npz", Q=q, K=k, V=v, dO=d_out, Causal=np.tri(64, dtype=np.float32))
    done = tile_lint("run", BACKWARD, "--inputs", tmp_path / "in.npz", "--save", tmp_path / "out.npz")
    assert done.returncode == 0 and "ran on the CPU interpreter" in done.stdout, done.stdout + done.stderr
    k, v, d_out = (tensor[0, :, 3].astype(np.float32) for tensor in (k, v, d_out))
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["dQ"][0, :, 3], np.tril(d_out @ v.T) @ k, atol=0.3)


def test_the_dialect_is_recognised_from_the_file():
    cases = [ROOT / "tests/cases/ascend" / name for name in ("a950_l1_to_global_ok.py", "atomic_add_slice_ok.py")]
    listed = json.loads(tile_lint("kernels", *cases, "--output-format", "json").stdout)
    assert [(each["target"], each["status"]) for each in listed] == [
        ("ascend-950", "lowered"),
        ("ascend-a2", "lowered"),
    ]
