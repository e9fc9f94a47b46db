"""Hopper's forms, thread by thread against the tile code, and through NVRTC."""

import random
import re

import numpy as np
import pytest

from tests.interpreting import assert_lowering_agrees, facts_of
from tests.support import ROOT
from tile_compiler.cuda.compile import generate
from tile_lsp.run.nvrtc import compile_cuda

PRODUCT = """
@tilelang.jit(out_idx=[-1], pass_configs=CONFIG)
def product(m=128, n=128, k=64, stages=2, threads=128, dtype="float16", total="float32", out="float16",
            flip_a=False, flip_b=False, policy="Square", a_in_registers=False, staged_out=False, ragged=0):
    M, N, K = m + 16 * ragged, 2 * n - 16 * ragged, 4 * k - 16 * ragged
    def pair(rows, columns, flip):
        return (columns, rows) if flip else (rows, columns)

    @T.prim_func
    def kernel(A: T.Tensor(pair(M, K, flip_a), dtype), B: T.Tensor(pair(K, N, flip_b), dtype),
               C: T.Tensor((M, N), out)):
        with T.Kernel(T.ceildiv(N, n), T.ceildiv(M, m), threads=threads) as (x, y):
            a = T.alloc_shared(pair(m, k, flip_a), dtype)
            b = T.alloc_shared(pair(k, n, flip_b), dtype)
            c = T.alloc_fragment((m, n), total)
            for step in T.Pipelined(T.ceildiv(K, k), num_stages=stages):
                T.copy(A[pair(y * m, step * k, flip_a)], a)
                T.copy(B[pair(step * k, x * n, flip_b)], b)
                left = a
                if a_in_registers:
                    left = T.alloc_fragment((m, k), dtype)
                    T.copy(a, left)
                T.gemm(left, b, c, flip_a, flip_b, getattr(T.GemmWarpPolicy, policy), clear_accum=step == 0)
            if staged_out:
                result = T.alloc_shared((m, n), out)
                T.copy(c, result)
                T.copy(result, C[y * m, x * n])
            else:
                T.copy(c, C[y * m, x * n])
    return kernel
"""


def product(config=None, **arguments):
    return facts_of(PRODUCT.replace("CONFIG", repr(config or {})), **arguments)


def checked(facts, given=None):
    """The source, and all its notes."""
    assert_lowering_agrees(facts, given, blocks=2)
    generated = generate(facts)
    log = compile_cuda(generated.text, "sm_90a").log
    assert "serialized" not in log and "ignored" not in log, log
    return generated.text, "\n".join(generated.notes.values())


@pytest.mark.parametrize("seed", range(14))
def test_generated_products(seed):
    pick = random.Random(seed).choice
    dtype = pick(["float16", "float16", "bfloat16", "float8_e4m3fn", "int8"])
    wide, in_registers = "16" in dtype, pick([False, False, True])
    text, _ = checked(
        product(
            m=pick([64, 128]),
            n=pick([32, 64, 96, 128]),
            k=pick([32, 64, 128]),
            stages=pick([1, 2, 3, 5]),
            threads=pick([128, 256]),
            dtype=dtype,
            total="int32" if dtype == "int8" else "float32",
            out="int32" if dtype == "int8" else pick(["float32", "bfloat16", "float16"]),
            flip_a=wide and not in_registers and pick([False, True]),
            flip_b=not wide or pick([False, True]),
            policy=pick(["Square", "FullRow", "FullCol"]),
            a_in_registers=in_registers,
            staged_out=pick([False, True]),
            ragged=pick([0, 1]),
        )
    )
    assert "wgmma.mma_async" in text and "tma_load_2d" in text


def test_a_plain_product_overlaps_its_groups_and_stores_16_bytes():
    text, notes = checked(product(n=256, threads=256, stages=3))
    assert "wgmma.wait_group.sync.aligned 1" in text and "setmaxnreg.inc.sync.aligned.u32 240" in text
    assert "__launch_bounds__(384, 1)" in text and "*(uint4*)&C[" in text
    assert "wgmma m64n128k16 on 1x2 warp groups" in notes


@pytest.mark.parametrize(
    ("hint", "counts"),
    [("T.annotate_producer_reg_dealloc(40)", ["40", "232"]), ("T.disable_warp_group_reg_alloc()", [])],
)
def test_register_hints_are_honoured(hint, counts):
    kernel = PRODUCT.replace("CONFIG", "{}").replace("for step in", f"{hint}\n            for step in")
    assert re.findall(r"setmaxnreg\S+ (\d+)", checked(facts_of(kernel, threads=256))[0]) == counts


@pytest.mark.parametrize("arguments", [{"k": 32, "stages": 4}, {"stages": 2}, {"threads": 128, "n": 128, "k": 128}])
def test_short_turns_few_stages_or_a_lone_warp_group_do_not_overlap(arguments):
    text, _ = checked(product(**{"n": 256, "threads": 256, "stages": 3, **arguments}))
    assert "wgmma.wait_group.sync.aligned 1" not in text


@pytest.mark.parametrize(
    ("config", "arguments", "absent", "why"),
    [
        ({"tl.disable_wgmma": True}, {}, "wgmma.", "not wgmma: `tl.disable_wgmma` is set"),
        ({"tl.disable_tma_lower": True}, {"staged_out": True}, "bulk", "not TMA: `tl.disable_tma_lower` is set"),
        ({"tl.disable_warp_specialized": True}, {}, "mbarrier", "not TMA: `tl.disable_warp_specialized` is set"),
        ({}, {"m": 32}, "wgmma.", "not wgmma: M is 32, and it needs 64"),
        ({}, {"threads": 64, "n": 64}, "wgmma.", "a multiple of 128 threads, not 64"),
        ({}, {"dtype": "float8_e4m3fn", "n": 64}, "wgmma.", "it needs `transpose_B=True`"),
    ],
)
def test_a_missed_fast_path_says_why(config, arguments, absent, why):
    text, notes = checked(product(config, **arguments))
    assert absent not in text and why in notes


def test_each_copy_that_misses_tma_says_why():
    _, notes = checked(product(stages=0, staged_out=True, config={"tl.disable_tma_lower": True}))
    assert notes.count("16-byte accesses, not TMA: only a load that `T.Pipelined` can fetch ahead") == 2
    assert "16-byte accesses, not TMA: `tl.disable_tma_lower` is set" in notes


def test_tiles_from_cp_async_are_fenced_before_wgmma():
    text, _ = checked(product({"tl.disable_warp_specialized": True}))
    loop = text[text.index("cp.async.wait_group") :]
    assert loop.index("fence.proxy.async") < loop.index("__syncthreads") < loop.index("wgmma.fence")


def test_a_stage_read_by_ldmatrix_is_fenced_before_it_is_freed():
    text, _ = checked(product(a_in_registers=True))
    loop = text[text.rindex("tile::ldmatrix") :]
    assert loop.index("fence.proxy.async") < loop.index("tile::mbarrier_arrive(")


def test_attention():
    text, notes = checked(facts_of((ROOT / "examples/attention.py").read_text(), heads=1, length=200))
    assert "with A from registers" in notes and "tma_load_3d" in text


def test_a_sparse_loop_inside_a_persistent_one():
    kernel = """
    @tilelang.jit(out_idx=[-1])
    def sparse(masked):
        @T.prim_func
        def kernel(A: T.Tensor((384, 320), "float16"), B: T.Tensor((320, 256), "float16"),
                   keep: T.Tensor((3, 5), "int32"), C: T.Tensor((384, 256), "float32")):
            with T.Kernel(1, threads=256):
                a = T.alloc_shared((128, 64), "float16")
                b = T.alloc_shared((64, 256), "float16")
                c = T.alloc_fragment((128, 256), "float32")
                for tile in T.serial(3):
                    T.clear(c)
                    steps = keep[tile, 0] * 5
                    for step in T.Pipelined(steps, num_stages=3):
                        if not masked or keep[tile, step] != 0:
                            T.copy(A[tile * 128, step * 64], a)
                            T.copy(B[step * 64, 0], b)
                            T.gemm(a, b, c)
                    T.copy(c, C[tile * 128, 0])
        return kernel
    """
    keep = np.array([[1, 0, 1, 1, 0], [0, 1, 1, 1, 1], [1, 1, 0, 1, 1]], np.int32)
    for masked in (False, True):
        _, notes = checked(facts_of(kernel, masked=masked), {"keep": keep})
        assert "producer warp group" in notes and ("overlaps" in notes) != masked


def test_warps_specialised_by_hand():
    kernel = """
    @T.prim_func
    def kernel(A: T.Tensor((64, 320), "float16"), B: T.Tensor((320, 128), "float16"),
               C: T.Tensor((64, 128), "float16")):
        with T.Kernel(1, threads=256):
            a = T.alloc_shared((2, 64, 64), "float16")
            b = T.alloc_shared((2, 64, 128), "float16")
            out = T.alloc_shared((64, 128), "float16")
            c = T.alloc_fragment((64, 128), "float32")
            loaded = T.alloc_barrier([128, 128])
            used = T.alloc_barrier([128, 128])
            with T.ws(1):
                T.set_max_nreg(40, 0)
                for step in T.serial(5):
                    T.mbarrier_wait_parity(used[step % 2], (step // 2 + 1) % 2)
                    T.tma_copy(A[:, step * 64 : step * 64 + 64], a[step % 2, :, :], barrier=loaded[step % 2])
                    T.tma_copy(B[step * 64 : step * 64 + 64, :], b[step % 2, :, :], barrier=loaded[step % 2])
                    T.mbarrier_arrive(loaded[step % 2])
            with T.ws(0):
                T.set_max_nreg(232, 1)
                T.clear(c)
                for step in T.serial(5):
                    T.mbarrier_wait_parity(loaded[step % 2], step // 2 % 2)
                    T.wgmma_gemm(a[step % 2, :, :], b[step % 2, :, :], c)
                    T.wait_wgmma(0)
                    T.mbarrier_arrive(used[step % 2])
                T.copy(c, out)
                T.tma_copy(out, C)
                T.tma_store_wait(0)
    """
    text, _ = checked(facts_of(kernel))
    assert all(word in text for word in ("tma_load_2d", "tma_store_2d", "wgmma.mma_async", "setmaxnreg.dec"))


def test_the_producer_does_not_fetch_the_next_tile_over_this_one_s_result():
    kernel = """
    @T.prim_func
    def kernel(A: T.Tensor((192, 128), "float16"), B: T.Tensor((128, 64), "float16"),
               C: T.Tensor((192, 64), "float16")):
        with T.Kernel(1, threads=128):
            for tile in T.serial(3):
                a = T.alloc_shared((64, 64), "float16")
                b = T.alloc_shared((64, 64), "float16")
                out = T.alloc_shared((64, 64), "float16")
                c = T.alloc_fragment((64, 64), "float32")
                T.clear(c)
                for step in T.Pipelined(2, num_stages=2):
                    T.copy(A[tile * 64, step * 64], a)
                    T.copy(B[step * 64, 0], b)
                    T.gemm(a, b, c)
                T.copy(c, out)
                T.copy(out, C[tile * 64, 0])
    """
    assert "producer warp group" in checked(facts_of(kernel))[1]


@pytest.mark.parametrize(("change", "why"), [("", None), ("if ends[group] > 500: break", "could not work out")])
def test_the_producer_works_out_its_own_group(change, why):
    kernel = f"""
    @T.prim_func
    def kernel(A: T.Tensor((192, 96), "float16"), B: T.Tensor((3, 96, 64), "float16"),
               ends: T.Tensor((3,), "int32"), C: T.Tensor((192, 64), "float32")):
        with T.Kernel(3, threads=128) as tile:
            a = T.alloc_shared((64, 32), "float16")
            b = T.alloc_shared((32, 64), "float16")
            c = T.alloc_fragment((64, 64), "float32")
            expert = T.alloc_var("int32", init=0)
            for group in T.serial(3):
                {change}
                if ends[group] <= tile * 64:
                    expert = group + 1
            T.clear(c)
            for step in T.Pipelined(3, num_stages=2):
                T.copy(A[tile * 64, step * 32], a)
                T.copy(B[expert, step * 32, 0], b)
                T.gemm(a, b, c)
            T.copy(c, C[tile * 64, 0])
    """
    _, notes = checked(facts_of(kernel), {"ends": np.array([64, 64, 192], np.int32)})
    assert (why or "producer warp group") in notes


def test_run_time_sizes_use_tma():
    kernel = PRODUCT.replace("CONFIG", "{}").replace("    def pair", "    M, N, K = T.dynamic('M, N, K')\n    def pair")
    assert "producer warp group" in checked(facts_of(kernel), {"M": 150, "N": 136, "K": 200})[1]
