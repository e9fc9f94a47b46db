"""Wide accesses, bounds checks, offsets and the shared arena."""

import os
import random
import re

import pytest

from tests.interpreting import assert_lowering_agrees
from tests.support import compilation, generated
from tile_lsp.run.nvrtc import compile_cuda

SEEDS = int(os.environ.get("TILE_LINT_GENERATED_KERNELS", "120"))


def moved_wide(text):
    """The accesses that the source makes through 16-byte words, by buffer."""
    return set(re.findall(r"\*\(uint4\*\)&(\w+)\[", text))


@pytest.mark.parametrize(("dtype", "lanes"), [("float32", 4), ("float16", 8), ("int8", 16), ("float4_e2m1fn", 32)])
def test_vector_loops_move_16_bytes_at_once(dtype, lanes):
    text = f"""
        @T.prim_func
        def main(A: T.Tensor((64, {lanes}), "{dtype}"), B: T.Tensor((64, {lanes}), "{dtype}")):
            with T.Kernel(1, threads=64):
                tx = T.get_thread_binding()
                S, own = T.alloc_shared((64, {lanes}), "{dtype}"), T.alloc_local(({lanes},), "{dtype}")
                for v in T.vectorized({lanes}):
                    S[tx, v] = A[tx, v]
                for v in T.vectorized({lanes}):
                    own[v] = S[63 - tx, v]
                for v in T.vectorized({lanes}):
                    B[tx, v] = own[v]
    """
    code = generated(text, target="sm_80")
    assert moved_wide(code.text) == {"A", "B", "S", "own"} and "for (" not in code.text
    assert set(code.notes.values()) == {"16-byte accesses"}
    assert_lowering_agrees(text, target="sm_80")


def vector_loop(seed):
    """Any loop may be marked as a vector one: with offsets, strides, conditions and repeated elements."""
    pick = random.Random(seed)
    lanes, dtype = pick.choice((2, 4, 6, 8, 16, 64)), pick.choice(("float32", "float16", "int8", "int64"))
    size = pick.choice((1024, 1000, 997, 'T.dynamic("n")'))
    start = f"tx * {2 * lanes + 8}"

    def element(name):
        step = pick.choice(("v", "v", "v", "v + 1", "v + 4", f"{lanes - 1} - v", "v // 2", "2 * v"))
        return f"own[{step}]" if name == "own" else f"{name}[{start} + {step}]"

    def line():
        value = pick.choice(
            (
                element("A"),
                f"{element('A')} + {element('S')}",
                f"{element('own')} * 2",
                f"T.if_then_else({start} + v < {pick.choice((96, 101))}, {element('A')}, 0)",
                f"{element('A')} + C[{start} + v]",
                "0",
            )
        )
        target = pick.choice((f"B[{start} + v]", f"C[{start} + v]", f"S[{start} + v]", "own[v]"))
        store = f"{target} {pick.choice(('=', '=', '+='))} {value}"
        test = pick.choice((None, None, "tx % 3 == 0", f"{start} + v < 77", "v != 1", f"{element('A')} > 0"))
        return f"if {test}: {store}" if test else store

    body = "\n                    ".join(line() for _ in range(pick.randint(1, 3)))
    return f"""
        n = {size}

        @T.prim_func
        def main(A: T.Tensor((n,), "{dtype}"), B: T.Tensor((n,), "{dtype}"), C: T.Tensor((n,), "{dtype}")):
            with T.Kernel(1, threads=32):
                tx = T.get_thread_binding()
                S, own = T.alloc_shared((4608,), "{dtype}"), T.alloc_local((128,), "{dtype}")
                T.fill(S, 1)
                for i in T.serial(128):
                    own[i] = i % 5
                for v in T.vectorized({lanes}):
                    {body}
                for v in T.serial({lanes}):
                    B[{start} + v] += own[v] + S[{start} + v]
    """


def test_vector_loops_mean_what_serial_ones_do():
    for seed in range(SEEDS):
        text = vector_loop(seed)
        try:
            assert_lowering_agrees(compilation(text).facts, {"n": 997 + seed % 4})
        except Exception as error:
            error.add_note(f"seed {seed}:\n{text}")
            raise


TILED = """
    def factory(M, N):
        @T.prim_func
        def main(A: T.Tensor((M, N), "float16"), B: T.Tensor((M, N), "float16")):
            with T.Kernel(T.ceildiv(M, 32), T.ceildiv(N, 64), threads=128) as (bx, by):
                {assumption}
                tile = T.alloc_fragment((32, 64), "float16")
                T.copy(A[bx * 32, by * 64], tile)
                T.copy(tile, B[bx * 32, by * 64])

        return main
"""


@pytest.mark.parametrize(("rows", "columns", "wide"), [(64, 128, True), (33, 72, True), (1, 1, False), (45, 67, False)])
def test_ragged_tiles_are_guarded_and_wide_where_rows_allow(rows, columns, wide):
    text = TILED.format(assumption="")
    code = generated(text, M=rows, N=columns).text
    assert ("if (" in code) == (rows % 32 != 0) and ({"A", "B"} <= moved_wide(code)) == wide
    assert_lowering_agrees(text, M=rows, N=columns)


def test_assumptions_remove_guards():
    text = TILED + '\n    factory(T.dynamic("M"), T.dynamic("N"))\n'
    assert "if (" in generated(text.format(assumption="")).text
    assumed = text.format(assumption="T.assume(M % 32 == 0 and N % 64 == 0)")
    assert "if (" not in generated(assumed).text and "?" not in generated(assumed).text
    assert_lowering_agrees(assumed, {"M": 96, "N": 192})


@pytest.mark.parametrize(("rows", "wide"), [(1 << 14, False), (1 << 17, True)])
def test_offsets_have_64_bits_only_where_32_might_not_do(rows, wide):
    assert ("LL" in generated(TILED.format(assumption=""), M=rows, N=1 << 16).text) == wide


def test_one_arena_mixes_four_bit_types_with_float32():
    text = """
        @T.prim_func
        def main(X: T.Tensor((512,), "float32"), Y: T.Tensor((512,), "float32")):
            with T.Kernel(1, threads=64):
                small = T.alloc_shared((512,), "float4_e2m1fn")
                whole = T.alloc_shared((512,), "float32")
                digits = T.alloc_shared((512,), "int4")
                for i in T.Parallel(512):
                    small[i] = X[i] * 2
                    whole[i] = X[i]
                    digits[i] = i % 16 - 8
                for i in T.Parallel(512):
                    Y[i] = T.cast(small[511 - i], "float32") * digits[(i + 3) % 512] + whole[i]
    """
    code = generated(text)
    assert {buffer.name: place.bytes for buffer, place in code.placements.items()} == {
        "small": 256,
        "whole": 2048,
        "digits": 256,
    }
    assert code.entries[0].shared_bytes.lo == 2560
    assert_lowering_agrees(text)
    compile_cuda(code.text, "sm_90a")


@pytest.mark.parametrize(("kept", "size"), [("", 512), ('at = T.reinterpret("uint64", T.address_of(first[0]))', 1024)])
def test_buffers_share_bytes_unless_an_address_is_kept(kept, size):
    text = f"""
        @T.prim_func
        def main(A: T.Tensor((128,), "float32"), B: T.Tensor((2, 128), "float32")):
            with T.Kernel(1, threads=128):
                first, second = T.alloc_shared((128,), "float32"), T.alloc_shared((128,), "float32")
                {kept}
                T.copy(A, first)
                for i in T.Parallel(128):
                    B[0, i] = first[127 - i]
                T.copy(A, second)
                for i in T.Parallel(128):
                    B[1, i] = second[i ^ 1]
    """
    assert generated(text).entries[0].shared_bytes.lo == size


@pytest.mark.parametrize(
    ("line", "restricted"), [("", True), ("T.pdl_sync()", False), ("T.annotate_restrict_buffers(A, B)", False)]
)
def test_pointers_are_not_restricted_if_others_may_write(line, restricted):
    assert ("__restrict__" in generated(TILED.format(assumption=line), M=32, N=64).text) == restricted
