"""Random traffic through shared memory, under every kind of control flow, must be free of races once lowered."""

import os
import random

import pytest

from tests.interpreting import assert_lowering_agrees
from tests.support import compilation, generated
from tile_compiler.findings import Refusal

SEEDS = int(os.environ.get("TILE_LINT_GENERATED_KERNELS", "120"))
BUFFERS = ("P", "Q", "R")
PLACES = ("{i}", "127 - {i}", "({i} + 37) % 128", "{i} ^ 1")


def statement(pick, depth, together):
    """No single statement races with itself. `together` says that all threads are here, as tile operations need."""
    to, other = pick.sample(BUFFERS, 2)
    a, b = (pick.choice(PLACES) for _ in range(2))
    own = [
        [f"{to}[{a.format(i='tx')}] = {other}[{b.format(i='tx')}] + total"],
        [f"total = total * 3 % 1009 + {other}[{b.format(i='tx')}] % 100"],
        [f"T.atomic_add({to}[tx % 8], total % 5)"],
    ]
    tiles = [
        ["for i in T.Parallel(128):", f"    {to}[{a.format(i='i')}] = {other}[{b.format(i='i')}] % 1000 + 1"],
        [f"T.copy({other}, {to})"],
        [f"T.copy(A[{pick.randrange(4)}, :], {to})"],
        [f"T.reduce_max({other}, peak)", "total += peak[0] % 7"],
    ]
    if not depth or pick.random() < 0.45:
        return pick.choice(own + tiles * together)
    k = f"k{depth}"
    uniform = [
        [f"for {k} in T.serial({pick.choice((1, 2, 3, 'bx + 1'))}):"],
        [f"for {k} in T.Pipelined(3, num_stages={pick.randint(1, 3)}):", f"    T.copy(A[{k}, :], {to})"],
        [f"for {k} in T.serial(3):", *block(pick, 0, together), f"    if {k} > bx:", "        break"],
        [f"for {k} in T.serial(3):", *block(pick, 0, together), f"    if {k} == bx:", "        continue"],
        ["if bx == 0:"],
        ["if T.syncthreads_or(total == 3):"],
        [f"if {other}[5] % 2 == 0:"],
    ]
    tests = ("tx < 64", "tx == 0", "tx % 2 == 0", "tx // 32 == 1", "total % 3 == 0", "T.shuffle_elect(32)")
    divergent = [[f"if {test}:"] for test in (*tests, *["T.warp_reduce_sum(total) % 3 == 0"] * together)]
    head = pick.choice(uniform * 2 * together + uniform[:1] + divergent)
    together = together and head not in divergent
    lines = head + block(pick, depth - 1, together)
    return [*lines, "else:", *block(pick, 0, together)] if head[0].startswith("if") and pick.random() < 0.3 else lines


def block(pick, depth, together, least=1):
    statements = (statement(pick, depth, together) for _ in range(pick.randint(least, least + 2)))
    return [f"    {line}" for lines in statements for line in lines]


def traffic(seed):
    pick = random.Random(seed)
    lines = [
        "with T.Kernel(2, threads=128) as bx:",
        "    tx = T.get_thread_binding()",
        '    total, peak = T.alloc_var("int32", init=tx), T.alloc_fragment((1,), "int32")',
        *(f'    {name} = T.alloc_shared((128,), "int32")' for name in BUFFERS),
        *(f"    {name}[tx] = tx * {number + 2}" for number, name in enumerate(BUFFERS)),
        *block(pick, 2, True, least=2),
        f"    B[bx, tx] = total + {pick.choice(BUFFERS)}[127 - tx]",
    ]
    head = '@T.prim_func\ndef main(A: T.Tensor((4, 128), "int32"), B: T.Tensor((2, 128), "int32")):\n'
    return head + "".join(f"    {line}\n" for line in lines)


def test_random_traffic_is_ordered_or_refused():
    refused = 0
    for seed in range(SEEDS):
        try:
            # TileLang cannot schedule some of these pipelines, and says so. Our code must be right all the same.
            assert_lowering_agrees(compilation(traffic(seed), target=("sm_80", "sm_90a")[seed % 2]).facts)
        except Refusal:
            refused += 1
        except Exception as error:
            error.add_note(f"seed {seed}:\n{traffic(seed)}")
            raise
    assert refused <= SEEDS // 10


@pytest.mark.parametrize(("index", "barriers"), [("i", 0), ("127 - i", 1)])
def test_a_thread_needs_no_barrier_to_read_what_it_wrote(index, barriers):
    text = f"""
        @T.prim_func
        def main(A: T.Tensor((128,), "float32"), B: T.Tensor((128,), "float32")):
            with T.Kernel(1, threads=128):
                S = T.alloc_shared((128,), "float32")
                T.copy(A, S)
                for i in T.Parallel(128):
                    B[i] = S[{index}] * 2
    """
    assert generated(text, target="sm_80").text.count("__syncthreads") == barriers
    assert_lowering_agrees(text, target="sm_80")


@pytest.mark.parametrize(("index", "barriers"), [("tx % 8 * 65 + tx // 8 * 4 + k", 1), ("tx + k", 2)])
def test_a_loop_of_stores_needs_a_barrier_only_if_threads_overwrite_each_other(index, barriers):
    text = f"""
        @T.prim_func
        def main(A: T.Tensor((128,), "int32")):
            with T.Kernel(1, threads=128):
                tx, S = T.get_thread_binding(), T.alloc_shared((520,), "int32")
                for k in T.serial(4):
                    S[{index}] = A[tx] + k
                A[tx] = S[(tx + 1) % 64]
    """
    assert generated(text).text.count("__syncthreads") == barriers
    assert_lowering_agrees(text)


def test_a_fragment_that_each_thread_fills_for_itself_decides_no_barrier():
    assert_lowering_agrees("""
        @T.prim_func
        def main(A: T.Tensor((128,), "int32")):
            with T.Kernel(1, threads=128):
                tx, S, own = T.get_thread_binding(), T.alloc_shared((128,), "int32"), T.alloc_fragment((1,), "int32")
                S[tx] = tx
                own[0] = A[tx]
                if own[0] % 2 == 0:
                    A[tx] = S[127 - tx]
                    S[tx] = 5
                A[tx] += S[tx ^ 1]
    """)


@pytest.mark.parametrize(("by_hand", "barriers"), [(False, 2), (True, 1)])
def test_a_kernel_can_ask_for_no_barriers_but_its_own(by_hand, barriers):
    text = f"""
        @tilelang.jit(pass_configs={{"tl.disable_thread_storage_sync": {by_hand}}})
        def main(A: T.Tensor((128,), "int32")):
            with T.Kernel(1, threads=64):
                tx, S = T.get_thread_binding(), T.alloc_shared((128,), "int32")
                S[tx * 3 % 64 * 2] = A[tx]
                S[tx * 5 % 64 * 2 + 1] = A[tx]
                T.sync_threads()
                A[tx] = S[tx]
    """
    assert generated(text).text.count("__syncthreads") == barriers
    assert_lowering_agrees(text)
