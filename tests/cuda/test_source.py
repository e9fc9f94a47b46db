"""The text that users see: their names and strings, the line map, and refusals."""

import re

import pytest

from tests.cuda.host import run_on_host
from tests.interpreting import assert_lowering_agrees
from tests.support import ROOT, compilation, generated, source
from tile_compiler.lowering import lower
from tile_lsp.run.nvrtc import compile_cuda


def kernel(*lines):
    head = """
@T.prim_func
def main(A: T.Tensor((128,), "float32"), B: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        tx = T.get_thread_binding()
"""
    return head + "".join(f"        {line}\n" for line in lines)


def test_every_line_of_a_kernel_maps_to_its_statement():
    text = (ROOT / "examples/matmul.py").read_text()
    code = generated(text, target="sm_80")
    start = next(number for number, line in enumerate(code.lines) if "__global__" in line.text)
    assert all(line.origin for line in code.lines[start:]) and not any(line.origin for line in code.lines[:start])
    for instruction, call in (("tile::mma_", "T.gemm"), ("tile::cp_async", "T.copy"), ("wait_group", "T.Pipelined")):
        places = {line.origin.span.line for line in code.lines[start:] if instruction in line.text}
        assert places and all(call in text.splitlines()[place - 1] for place in places)


def test_only_the_helpers_that_are_called_are_defined():
    assert "tile::" not in generated(kernel("B[tx] = A[tx]")).text
    text = generated(kernel("B[tx] = A[(tx - 5) % T.cast(A[0], 'int32')]")).text
    assert re.findall(r"__device__ \w+ (\w+)", text) == ["floormod"] and "#include" not in text


def test_any_python_name_is_usable(tmp_path):
    names = ("float", "register", "threadIdx", "arena", "tile", "expf", "uint4", "NULL", "_X", "a__b", "累加", "总和")
    lines = [f"{name} = A[tx] * {number + 2}" for number, name in enumerate(names)]
    text = kernel(*lines, f"B[tx] = T.exp(A[tx]) + {' + '.join(names)}").replace("def main", "def 内核")
    text = text.replace("B:", "new:").replace("B[", "new[")
    code = generated(text).text
    assert "const float v_1 = A[tx] * 13.0f;  // v_1 is 总和" in code
    compile_cuda(code, "sm_90a")
    actual, expected = run_on_host(text, tmp_path)["new"]
    assert actual == pytest.approx(expected)


def test_indices_keep_their_names():
    text = kernel("lane, warp = tx % 32, tx // 32", "at = lane * 4 + warp", "if at > 2: B[at] = A[at - lane]")
    code = generated(text).text
    assert "const int at = lane * 4 + warp;" in code and "if (at > 2)" in code and "B[at] = " in code
    assert_lowering_agrees(text)


def test_a_variable_starts_at_zero():
    lines = ('n, x = T.alloc_var("int32"), T.alloc_var("float16")', "n += tx", "x += A[tx]", "B[n] = x")
    code = generated(kernel(*lines)).text
    assert "int n = 0;" in code and "half x = {};" in code


def test_strings_stay_text():
    message = 'say "hi" */ %s %n \\ ??/\n}\u00e9'
    code = generated(kernel(f"T.print(A[tx], msg={message!r})", f"T.device_assert(A[tx] > 0, {message!r})")).text
    assert code.count(r'"say \042hi\042 */ %s %n \134 \077\077/\012}\303\251"') == 2
    compile_cuda(code, "sm_90a")


def test_imported_source_keeps_its_names():
    imported = "#include <stdint.h>\n#define SCALE 3\nTL_DEVICE float twice(float* x) { return *x * uint8_t(2); }"
    text = kernel(
        f"T.import_source({imported!r})",
        "SCALE = A[tx] + 1",
        'twice = T.call_extern("float32", "twice", T.access_ptr(A[tx], "r"))',
        "B[tx] = twice + SCALE",
    )
    compile_cuda(generated(text).text, "sm_90a")


def test_printing_a_fragment_compiles():
    text = kernel('F = T.alloc_fragment((128,), "float16")', "T.copy(A, F)", "T.print(F)", "T.copy(F, B)")
    assert "printf" in generated(text).text
    compile_cuda(generated(text).text, "sm_90a")
    assert_lowering_agrees(text)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('C = T.alloc_tmem((128, 128), "float32")', "`C` is in tensor memory"),
        ('B[tx] = T.call_extern("float32", "mystery", A[tx])', "`mystery` is not a CUDA function"),
        ('B[tx] = T.call_extern("float32", "f(); g", A[tx])', "is not the name of a C++ function"),
        ('T.import_source("#include <cute/tensor.hpp>")', "`cute/tensor.hpp`"),
        ('T.import_source("TL_DEVICE float f(float x) { return cutlass::fast_exp(x); }")', "`cutlass::fast_exp`"),
        ('B[tx] = T.cast(A[tx], "float6_e2m3fn")', "`float6_e2m3fn` has no CUDA type"),
        ("B[tx] = T.q_multiply_shift(tx, tx, 3, 1)", "`T.q_multiply_shift` is not supported"),
    ],
)
def test_a_refusal_names_the_construct_and_its_line(line, reason):
    text = kernel("B[tx] = A[tx]", line)
    lowered = lower(compilation(text))
    assert lowered.status == "checked" and not lowered.crash
    assert lowered.reason.startswith(f"line {len(source(text).splitlines())}: ") and reason in lowered.reason
