"""`T.gemm` by `mma.sync`, in every transpose, policy, dtype and place for its operands."""

import itertools

import pytest

from tests.interpreting import assert_lowering_agrees, facts_of
from tests.support import generated
from tile_compiler.cuda.compile import generate
from tile_lsp.run.nvrtc import compile_cuda

GEMM = """
    def factory(dtype, total, places, flip_a, flip_b, policy, M=64, N=64, K=128, depth=64, stages=0, threads=128):
        def shape(rows, columns, flip):
            return (columns, rows) if flip else (rows, columns)

        def alloc(place, shape):
            return T.alloc_shared(shape, dtype) if place == "s" else T.alloc_fragment(shape, dtype)

        @T.prim_func
        def main(
            A: T.Tensor(shape(M, K, flip_a), dtype), B: T.Tensor(shape(K, N, flip_b), dtype), C: T.Tensor((M, N), total)
        ):
            with T.Kernel(1, threads=threads):
                a, b = alloc(places[0], shape(64, depth, flip_a)), alloc(places[1], shape(depth, 64, flip_b))
                c = T.alloc_fragment((64, 64), total)
                for k in T.Pipelined(T.ceildiv(K, depth), num_stages=stages):
                    T.copy(A[shape(0, k * depth, flip_a)], a)
                    T.copy(B[shape(k * depth, 0, flip_b)], b)
                    T.gemm(a, b, c, flip_a, flip_b, getattr(T.GemmWarpPolicy, policy), clear_accum=k == 0)
                T.copy(c, C[0, 0])

        return main
"""
TYPES = {
    "f16.f16": ("float16", "float16"),
    "f16.f32": ("float16", "float32"),
    "bf16.f32": ("bfloat16", "float32"),
    "tf32.f32": ("float32", "float32"),
    "s8.s32": ("int8", "int32"),
    "u8.s32": ("uint8", "int32"),
    "s4.s32": ("int4", "int32"),
    "e4m3.f32": ("float8_e4m3fn", "float32"),
    "e5m2.f32": ("float8_e5m2", "float32"),
}
POLICIES = ("Square", "FullRow", "FullCol")


def gemm(types, places="ss", flip_a=False, flip_b=True, policy="Square", **sizes):
    dtype, total = TYPES[types]
    arguments = {"places": places, "flip_a": flip_a, "flip_b": flip_b, "policy": policy, **sizes}
    return facts_of(GEMM, target="sm_89", dtype=dtype, total=total, **arguments)


@pytest.mark.parametrize("types", [name for name in TYPES if name != "s4.s32"])
@pytest.mark.parametrize("places", ["ss", "rs", "sr", "rr"])
def test_every_transpose(types, places):
    for (flip_a, flip_b), policy in zip(itertools.product((False, True), repeat=2), itertools.cycle(POLICIES)):
        assert_lowering_agrees(gemm(types, places, flip_a, flip_b, policy))


@pytest.mark.parametrize("threads", [32, 64, 256])
@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy(policy, threads):
    assert_lowering_agrees(gemm("f16.f32", flip_b=False, policy=policy, threads=threads))


@pytest.mark.parametrize("stages", [1, 2, 3, 4])
@pytest.mark.parametrize("depth", [16, 40, 100, 200])
def test_pipelines_of_any_length_over_ragged_tiles(stages, depth):
    assert_lowering_agrees(gemm("f16.f32", M=50, N=41, K=depth, depth=32, stages=stages))


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("total", ["float16", "float32"])
def test_fragments_of_a_product_move_as_matrices(total, flip):
    text = f"""
        @T.prim_func
        def main(A: T.Tensor((32, 32), "float16"), C: T.Tensor((32, 32), "float16")):
            with T.Kernel(1, threads=64):
                S, result = T.alloc_shared((32, 32), "float16"), T.alloc_shared((2, 32, 32), "float16")
                a, c = T.alloc_fragment((32, 32), "float16"), T.alloc_fragment((32, 32), "{total}")
                T.copy(A, S)
                T.copy(S, a)
                T.copy(S, c)
                T.gemm(a, S, c, transpose_A={flip})
                T.copy(c, result[1, :, :])
                T.copy(result[1, :, :], C)
    """
    code = generated(text, target="sm_90a")
    assert {f"ldmatrix.x4{'.trans' * flip}", "ldmatrix.x4", "stmatrix.x4"} <= set(code.notes.values())
    assert "stmatrix" not in generated(text, target="sm_80").text
    compile_cuda(code.text, "sm_90a")
    assert_lowering_agrees(text, target="sm_90a")


@pytest.mark.parametrize("types", TYPES)
def test_each_instruction_compiles(types):
    facts = gemm(types, stages=2)
    text, (factor, total) = generate(facts).text, types.split(".")
    assert f".row.col.{total}.{factor}.{factor}.{total} " in text and "ldmatrix" in text and "cp.async" in text
    assert compile_cuda(text, "sm_89").usage("main_kernel")[1] == 0
    assert_lowering_agrees(facts)
