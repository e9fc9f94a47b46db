"""Whatever is lowered must compile, for every function in every dtype that it takes."""

import pytest

from tests.cuda.test_arithmetic import kernel
from tests.support import compilation, generated, source
from tile_lsp.run.nvrtc import compile_cuda

ANY = """
    T.min(x, y); T.max(x, y); T.clamp(x, y, z); -x; x + y * z; x - 1; x // y; x % y
    T.if_then_else(x < y or x == z, x, y); T.Select(x > 0, y, z); T.shfl_xor(x, 1); T.shfl_up(x, 1, 8)
    T.shfl_sync(x, 0); T.warp_reduce_sum(x); T.warp_reduce_max(x); T.any_sync(x < y); T.ballot_sync(x > y)
    T.__ldg(A[3])
"""
FLOATS = """
    x / y; T.exp(x); T.exp2(x); T.exp10(x); T.log(x); T.log2(x); T.log1p(x); T.sqrt(x); T.rsqrt(x); T.erf(x)
    T.sigmoid(x); T.tanh(x); T.sin(x); T.atan2(x, y); T.fmod(x, y); T.hypot(x, y); T.copysign(x, y)
    T.ceil(x); T.trunc(x); T.isnan(x); T.isinf(x); T.isfinite(x); T.__exp(x); T.__log(x); T.ieee_add(x, y)
    T.ieee_fmaf(x, y, z); T.ieee_fdiv(x, y); T.ieee_frcp(x); T.ieee_fsqrt(x); T.infinity(x.dtype); T.ldexp(x, i)
    T.abs(x); T.pow(x, 3); T.floor(x); T.round(x); T.pow(x, y); T.clamp_symmetric(x, y)
"""
INTEGERS = """
    x & y; x | 1; x ^ y; ~x; x << 2; x >> y; T.truncdiv(x, y); T.truncmod(x, y); T.ceildiv(x, y); T.popcount(x)
    T.warp_reduce_bitand(x); T.warp_reduce_bitor(x); T.match_any_sync(x); T.abs(x)
"""
ATOMICS = """
    T.atomic_add(A[i], x); T.atomic_max(A[i], x); T.atomic_min(S[i], x); T.atomic_add(S[i], x)
    B[i] = T.atomic_add(A[i], x, return_prev=True); B[i] = T.atomic_max(A[i], x, return_prev=True)
    T.atomic_add(A[i], x, memory_order="acq_rel"); T.atomic_store(A[i], x); B[i] = T.atomic_load(A[i])
    T.atomic_add(A, S); T.print(x)
"""
DTYPES = [
    "bool",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "float8_e4m3fn",
    "float8_e5m2",
    "int4",
    "float4_e2m1fn",
    "float8_e8m0fnu",
]


def items(text):
    return [item.strip() for line in text.splitlines() for item in line.split(";") if item.strip()]


def everything_for(dtype):
    """Less the lines that TileLang rejects for this dtype."""
    values = [] if dtype == "bool" else items(ANY + (INTEGERS if "int" in dtype else FLOATS))
    values += [f'T.cast(x, "{other}")' for other in DTYPES]
    lines = ["i = T.get_thread_binding()", "x, y, z = A[i], A[i + 1], A[i + 2]"]
    lines += [f"out[{row}, i] = {value}" for row, value in enumerate(values)]
    if dtype not in ("bool", "int4", "float4_e2m1fn"):
        lines += [f'S = T.alloc_shared((128,), "{dtype}")', "T.fill(S, 1)", *items(ATOMICS)]
    text = source(kernel({"A": ((128,), dtype), "B": ((128,), dtype), "out": ((len(values), 64), "float32")}, lines))
    rejected = {found.span.line for found in compilation(text, target="sm_80").errors}
    assert len(rejected) < len(lines) / 2
    return "".join(line for number, line in enumerate(text.splitlines(True), 1) if number not in rejected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_function_compiles(dtype):
    compile_cuda(generated(everything_for(dtype), target="sm_80").text, "sm_80")


def test_fast_math_uses_the_approximate_instructions():
    text = everything_for("float32").replace("@T.prim_func\n", "@tilelang.jit(pass_configs=FAST)\n")
    code = generated(text.replace("FAST", '{"tl.enable_fast_math": True}')).text
    assert all(f"{name}.approx" in code for name in ("ex2", "lg2", "rcp", "rsqrt", "tanh"))
    compile_cuda(code, "sm_90a")
