"""Control flow, scans, reductions and launches, thread by thread against the tile code."""

import textwrap

import pytest

from tests.interpreting import assert_lowering_agrees
from tests.support import generated
from tile_lsp.run.nvrtc import compile_cuda

BODIES = {
    "continue in a parallel loop": """
        for k in T.serial(2):
            for i in T.Parallel(128):
                if i % 3 == k:
                    continue
                B[k, i] = A[k, i]
            B[k + 2, tx] = 1
    """,
    "while and break": """
        n = T.alloc_var("int32", init=0)
        while n < tx:
            n += 7
            if A[0, n % 128] > 1:
                break
        B[0, tx] = n
    """,
    "an early return": """
        if tx >= 100:
            T.thread_return()
        B[0, tx] = A[0, tx + 28]
    """,
    "shuffles and votes": """
        x = A[0, tx]
        B[0, tx] = T.shfl_xor(x, 3) + T.shfl_down(x, 1) + T.warp_reduce_max(x)
        B[1, tx] = T.popcount(T.ballot_sync(x > 0)) + T.any_sync(x > 2)
    """,
    "scans": """
        S = T.alloc_shared((4, 128), "float32")
        T.copy(A, S)
        T.cumsum(S, dim=1)
        T.cumsum(S, dim=0, reverse=True)
        T.copy(S, B)
    """,
    "reductions along both axes": """
        F, rows, columns = [T.alloc_fragment(shape, "float32") for shape in ((4, 128), (4,), (128,))]
        T.copy(A, F)
        T.reduce_absmax(F, rows, dim=1)
        T.reduce_sum(F, columns, dim=0)
        T.reduce_min(F, rows, dim=1, clear=False)
        for i, j in T.Parallel(4, 128):
            B[i, j] = rows[i] * columns[j]
    """,
    "integer reductions": """
        F, rows, more = [T.alloc_fragment(shape, "int32") for shape in ((4, 128), (4,), (4,))]
        for i, j in T.Parallel(4, 128):
            F[i, j] = A[i, j] * 100
        T.reduce_max(F, rows, dim=1)
        T.reduce_sum(F, more, dim=1)
        for i, j in T.Parallel(4, 128):
            B[i, j] = rows[i] - more[i]
    """,
    "a view and a padded layout": """
        S = T.alloc_shared((16, 32), "float32")
        T.annotate_layout({S: T.Layout((16, 32), lambda i, j: i * 33 + j)})
        T.copy(A, T.reshape(S, (4, 128)))
        for i, j in T.Parallel(32, 16):
            B[i // 8, i % 8 * 16 + j] = S[j, i]
    """,
    "atomics": """
        F = T.alloc_fragment((4, 128), "float32")
        T.copy(A, F)
        T.atomic_add(B, F)
    """,
    "a pipeline that fetches from either of two places": """
        S = T.alloc_shared((128,), "float32")
        for k in T.Pipelined(4, num_stages=3):
            if k % 2 == 0:
                T.copy(A[k, :], S)
            else:
                T.copy(A[4 - k, :], S)
            B[k, tx] = S[127 - tx]
    """,
    "copies that the kernel leaves to its pipeline": """
        S, U = T.alloc_shared((128,), "float32"), T.alloc_shared((128,), "float32")
        for k in T.Pipelined(4, num_stages=2):
            T.ptx_cp_async(T.access_ptr(S[tx], "w", 1), T.access_ptr(A[k, tx], "r", 1), 1)
            T.async_copy(A[3 - k, :], U)
            B[k, tx] = S[127 - tx] + U[tx ^ 1]
    """,
    "copies that a vector loop starts": """
        S = T.alloc_shared((512,), "float32")
        for v in T.vectorized(4):
            T.ptx_cp_async(T.access_ptr(S[tx * 4 + v], "w", 1), T.access_ptr(A[1, tx % 32 * 4 + v], "r", 1), 1)
        T.ptx_commit_group()
        T.ptx_wait_group(0)
        B[0, tx] = S[511 - tx]
    """,
}


@pytest.mark.parametrize("name", BODIES)
def test_statements(name):
    head = """
@T.prim_func
def main(A: T.Tensor((4, 128), "float32"), B: T.Tensor((4, 128), "float32")):
    with T.Kernel(1, threads=128):
        tx = T.get_thread_binding()
"""
    text = head + textwrap.indent(textwrap.dedent(BODIES[name]), " " * 8)
    assert_lowering_agrees(text)
    compile_cuda(generated(text).text, "sm_90a")


def test_a_loop_around_a_launch_makes_a_function_for_each_trip():
    text = """
        @T.prim_func
        def main(A: T.Tensor((4, 256), "float32")):
            for row in range(3):
                with T.Kernel(2, threads=128) as bx:
                    for i in T.Parallel(128):
                        A[row + 1, bx * 128 + i] += A[row, 255 - bx * 128 - i]
    """
    assert len({entry.name for entry in generated(text).entries}) == 3
    assert_lowering_agrees(text)
