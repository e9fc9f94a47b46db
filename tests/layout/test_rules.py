"""Mistakes that depend on layouts, their valid neighbours, and the witness that each message gives."""

import textwrap

import pytest

from tests.rules.neighbours import assert_fix_works, assert_neighbours, kernel, right, wrong
from tests.support import assert_marks, check, problems, source

TILE = """
f = T.alloc_fragment((64, 64), "float32")
T.copy(X[bx * 64, 0], f)
"""
PRODUCT = """
s = T.alloc_shared((64, 64), "float16")
f = T.alloc_fragment((64, 64), "float32")
T.copy(H[0, 0], s)
T.gemm(s, s, f, clear_accum=True, policy=T.GemmWarpPolicy.FullRow)
"""

# The rule, what comes first, the kernel's own lines, and words of the message.
MISTAKES = {
    "rotation": (
        "layout-conflict",
        PRODUCT,
        """
        for i, j in T.Parallel(64, 64):
            Y[bx * 64 + i, j] = f[i, «(j + 1) % 64|j»]  # !
        """,
        "thread 0 needs `f[0, 2]`, which thread 1 holds",
    ),
    "reversal with a free layout": (
        "layout-conflict",
        TILE,
        """
        for i, j in T.Parallel(64, 64):
            Y[bx * 64 + i, j] = f[«63 - i|i», j]  # !
        """,
        "reaches across threads",
    ),
    "gather": (
        "layout-conflict",
        TILE,
        """
        for i, j in T.Parallel(64, 64):
            k = I[j]
            Y[bx * 64 + i, j] = «f[i, k]|f[i, j] * k»  # !
        """,
        "picks its element at run time",
    ),
    "right half": (
        "layout-conflict",
        TILE,
        "T.copy(«f[:, 32:64], Y[bx * 64 : bx * 64 + 64, 0:32]|f, Y[bx * 64, 0]»)  # !",
        "`f[0:64, 32:64]` is a part that only scattered threads hold",
    ),
    "leading half": (
        "layout-conflict",
        TILE,
        """
        for i, j in T.Parallel(«32|64», 64):
            f[i, j] *= 2  # !
        T.copy(f, Y[bx * 64, 0])
        """,
        "loses the rest, such as `f[32, 0]`",
    ),
    "every other column": (
        "layout-conflict",
        PRODUCT,
        """
        wide = T.alloc_«fragment|shared»((64, 128), "float32")
        T.copy(X[0, 0], wide)
        for i, j in T.Parallel(64, 64):
            f[i, j] += wide[i, 2 * j]  # !
        T.copy(f, Y[bx * 64, 0])
        """,
        "skips elements",
    ),
    "row and column statistics": (
        "layout-conflict",
        PRODUCT,
        """
        top = T.alloc_fragment((64,), "float32")
        T.reduce_max(f, top, dim=«0|1»)
        for i, j in T.Parallel(64, 64):
            f[i, j] -= top[i]  # !
        T.copy(f, Y[bx * 64, 0])
        """,
        "spread over the threads differently",
    ),
    "filled and reduced": (
        "layout-conflict",
        """
        f = T.alloc_fragment((64, 64), "float32")
        total = T.alloc_fragment((64,), "float32")
        """,
        """
        «T.fill(f, 1)|T.copy(X[0, 0], f)»
        T.reduce_sum(f, total, dim=1)  # !
        T.copy(total, Y[bx, 0:64])
        """,
        "only filled and reduced",
    ),
    "sums read by a serial loop": (
        "thread-indexed-fragment",
        TILE,
        """
        total = T.alloc_fragment((64,), "float32")
        T.reduce_sum(f, total, dim=1)
        for i in T.«serial|Parallel»(64):
            Y[bx, i] = total[i]  # !
        """,
        "its values come from `f`",
    ),
    "columns by an outer loop": (
        "thread-indexed-fragment",
        PRODUCT,
        """
        for j in T.«serial|Parallel»(64):
            for i in T.Parallel(64):
                Y[bx * 64 + i, j] = f[i, j]  # !
        """,
        "`f[0, 0]` is in thread 0 and `f[0, 2]` is in thread 1",
    ),
    "copied by one thread": (
        "thread-indexed-fragment",
        PRODUCT,
        """
        if «tx == 0|bx < 3»:
            T.copy(f, Y[bx * 64, 0])  # !
        """,
        "Only thread 0 runs this",
    ),
    "reduced by one warp": (
        "thread-indexed-fragment",
        TILE,
        """
        total = T.alloc_fragment((64,), "float32")
        T.clear(total)
        if «tx < 32|bx < 3»:
            T.reduce_sum(f, total, dim=1)  # !
        T.copy(total, Y[bx, 0:64])
        """,
        "Only threads 0 to 31 run this",
    ),
    "uneven without a reduction": (
        "uneven-fragment",
        "",
        """
        f = T.alloc_fragment((«3|4», 96), "float32")  # !
        T.copy(X[bx * 4, 0], f)
        T.copy(f, Y[bx * 4, 0])
        """,
        "Pad it to",
    ),
    "the unpadded part of a padded row": (
        "uneven-fragment",
        """
        f = T.alloc_fragment((1, 384), "float32")
        total = T.alloc_fragment((1,), "float32")
        T.clear(f)
        """,
        """
        T.copy(P[0:«300|384»], f[0, 0:«300|384»])  # !
        T.reduce_sum(f, total, dim=1)
        Y[bx, 0] = total[0]
        """,
        "covers 300 of the 384 elements",
    ),
    "a short row whose sum every thread reads": (
        "uneven-fragment",
        "",
        """
        f = T.alloc_fragment((1, «96|128»), "float32")  # !
        total = T.alloc_fragment((1,), "float32")
        T.copy(X[bx, 0], f)
        T.reduce_sum(f, total, dim=1)
        Y[bx, 0] = total[0]
        """,
        "Pad it to 1x128",
    ),
    "a diagonal": (
        "layout-conflict",
        PRODUCT,
        """
        for «i in T.Parallel(64)|i, j in T.Parallel(64, 64)»:
            f[i, «i|j»] += «1|T.if_then_else(i == j, 1, 0)»  # !
        T.copy(f, Y[bx * 64, 0])
        """,
        "walks a diagonal",
    ),
    "a sum with its own transpose": (
        "layout-conflict",
        TILE,
        """
        g = T.alloc_«fragment|shared»((64, 64), "float32")
        for i, j in T.Parallel(64, 64):
            g[j, i] = f[i, j]  # !
        for i, j in T.Parallel(64, 64):
            Y[bx * 64 + i, j] = f[i, j] + g[i, j]
        """,
        "finds no layout that suits every use",
    ),
    "three warps": (
        "gemm-warp-partition",
        "",
        """
        with T.Kernel(1, threads=«96|64»):
            s = T.alloc_shared((64, 64), "float16")
            f = T.alloc_fragment((64, 64), "float32")
            T.copy(H[0, 0], s)
            T.gemm(s, s, f, clear_accum=True)  # !
            T.copy(f, Y[0, 0])
        """,
        "or 64 threads",
    ),
}


def body(*parts):
    return "\n".join(textwrap.dedent(part).strip("\n") for part in parts)


@pytest.mark.parametrize(("rule", "start", "lines", "words"), MISTAKES.values(), ids=MISTAKES.keys())
def test_mistake(rule, start, lines, words):
    assert words in assert_neighbours(rule, body(start, lines)).message


def test_a_small_replicated_fragment_can_drag_a_large_one_along():
    text = """
        total = T.alloc_fragment((64,), "float32")
        for i, j in T.Parallel(64, 64):
            if j == 0:
                total[i] = f[i, j]
        for i in T.serial(64):
            Y[bx, i] = total[i]  # expect: replicated-fragment
    """
    (found,) = assert_marks(kernel(body(TILE, text)))
    assert "all 4096 elements of `f`" in found.message


VALID = {
    "rows by an outer loop": (
        TILE,
        """
        for i in T.serial(64):
            for j in T.Parallel(64):
                Y[bx * 64 + i, j] = f[i, j]
        """,
    ),
    "the lower rows of a product": (
        PRODUCT,
        """
        for i, j in T.Parallel(32, 32):
            Y[bx * 64 + i, j] = f[i + 32, j]
        """,
    ),
    "a transposed store": (
        PRODUCT,
        """
        for i, j in T.Parallel(64, 64):
            Y[bx * 64 + i, j] = f[j, i]
        """,
    ),
    "a whole copy in part of the block": (
        """
        f = T.alloc_fragment((1, 512), "float32")
        total = T.alloc_fragment((1,), "float32")
        T.annotate_layout({f: T.Fragment((1, 512), forward_fn=lambda i, j: (j // 8, j % 8))})
        T.annotate_layout({total: T.Fragment((1,), forward_fn=lambda i, rep: (rep, 0), replicate=64)})
        for i, j in T.Parallel(1, 512):
            f[i, j] = X[j // 128, j % 128]
        T.reduce_sum(f, total, dim=1)
        for i in T.Parallel(1):
            Y[bx, i] = total[i]
        """,
    ),
}


@pytest.mark.parametrize("parts", VALID.values(), ids=VALID.keys())
def test_valid(parts):
    assert_marks(kernel(body(*parts)))


CHAIN = """
s = T.alloc_shared((64, 64), "float16")
scores = T.alloc_fragment((64, 64), "float32")
weights = T.alloc_fragment((64, 64), "float16")
out = T.alloc_fragment((64, 64), "float32")
T.copy(H[0, 0], s)
T.gemm({first})  # scores
T.copy(scores, weights)
T.gemm(weights, s, out, clear_accum=True{second})
T.copy(out, Y[bx * 64, 0])
"""


@pytest.mark.parametrize(
    ("first", "second", "edits"),
    [
        ("s, s, scores, clear_accum=True", "", 2),
        ("s, s, scores, clear_accum=True, policy=T.GemmWarpPolicy.FullCol", ", policy=T.GemmWarpPolicy.FullRow", 1),
        ("s, s, scores, False, False, T.GemmWarpPolicy.Square, True", ", policy=T.GemmWarpPolicy.FullRow", 1),
        ("\n    s, s, scores,  # the keys\n    clear_accum=True,\n", ", policy=T.GemmWarpPolicy.FullRow", 1),
    ],
)
def test_the_fix_is_the_policy_that_resolves_a_conflict(first, second, edits):
    text = source(kernel(CHAIN.format(first=first, second=second)))
    (found,) = problems(text, target="sm_80")
    assert (found.rule, len(found.fix.edits)) == ("layout-conflict", edits)
    fixed = assert_fix_works(text, found, target="sm_80")
    assert fixed.count("FullRow") == 2 and not problems(fixed, target="sm_80")


def test_no_policy_is_offered_where_none_helps():
    text = kernel(CHAIN.format(first="s, s, scores, clear_accum=True", second="")).replace("threads=128", "threads=256")
    (found,) = problems(text, target="sm_90a")
    assert not found.fix and "Use 128 threads or tiles of 128 rows" in found.message


HINTS = {
    "a column of shared memory": (
        "bank-conflict",
        """
        s = T.alloc_shared((128, «32|33»), "float32")
        for i, j in T.Parallel(128, 32):
            s[i, j] = X[i, j]
        for j in T.serial(32):
            Y[bx * 32 + j, tx] = s[tx, j]  # !
        """,
        "32-way bank conflict, so a warp takes 32 turns. Pad the rows of `s` from 32 to 33 elements",
    ),
    "a transpose in a parallel loop": (
        "bank-conflict",
        """
        s = T.alloc_shared((128, 128), "float32")
        T.copy(X[0, 0], s, disable_tma=True)
        for i, j in T.Parallel(64, 128):
            Y[bx * 64 + i, j] = s[«j, i|i, j»]  # !
        """,
        "32-way",
    ),
    "a stride of eight words": (
        "bank-conflict",
        """
        s = T.alloc_shared((1024,), "float32")
        T.fill(s, 1)
        Y[bx, tx] = s[tx * «8|7»]  # !
        """,
        "8-way",
    ),
    "a row for each thread": (
        "uncoalesced-access",
        """
        for k in T.serial(64):
            Y[bx * 64 + k, tx] = X[«tx, k|k, tx»]  # !
        """,
        "uses 128 of the 1024 bytes",
    ),
    "a transposed read": (
        "uncoalesced-access",
        """
        for i, j in T.Parallel(64, 128):
            Y[bx * 64 + i, j] = H[«j, i|i, j»]  # !
        """,
        "uses 64 of the 1024 bytes",
    ),
    "a long run for each thread": (
        "uncoalesced-access",
        """
        for k in T.serial(64):
            Y[bx * 64 + k, tx] = P[«tx * 64 + k|k * 128 + tx»]  # !
        """,
        "uses 32 of the 1024 bytes",
    ),
    "a large accumulator": (
        "register-pressure",
        """
        with T.Kernel(1, threads=«128|256»):
            s = T.alloc_shared((256, 32), "float16")
            f = T.alloc_fragment((256, 128), "float32")  # !
            T.copy(H[0, 0], s)
            T.gemm(s, s[0:128, :], f, transpose_B=True, clear_accum=True)
            T.copy(f, Y)
        """,
        "256 registers in each thread (`f` 256)",
    ),
    "two tiles live together": (
        "register-pressure",
        """
        f = T.alloc_fragment((128, 128), "float32")  # !
        g = T.alloc_fragment((128, 128), "«float32|float16»")
        T.copy(X[0, 0], f)
        T.copy(H[0, 0], g)
        for i, j in T.Parallel(128, 128):
            T.atomic_add(Y[i, j], f[i, j] * g[i, j])
        """,
        "`f` 128, `g` 128",
    ),
    "many threads with few registers each": (
        "register-pressure",
        """
        with T.Kernel(1, threads=1024):
            f = T.alloc_fragment((«128|32», 1024), "float32")  # !
            T.copy(X[0, 0], f)
            T.copy(f, Y[0, 0])
        """,
        "a thread here can have 64",
    ),
}


def hints(text, rule):
    return [found for found in check(kernel(text)).findings if found.rule == rule]


@pytest.mark.parametrize(("rule", "text", "words"), HINTS.values(), ids=HINTS.keys())
def test_hint(rule, text, words):
    (found,) = hints(wrong(text, rule), rule)
    assert words in found.message
    assert "# expect" in source(kernel(wrong(text, rule))).splitlines()[found.span.line - 1]
    assert not hints(right(text), rule)


QUIET = {
    "one head's column of gates": "for i in T.Parallel(256):\n    Y[bx, i % 128] = X[i, bx]",
    "vector atomics": """
        s = T.alloc_shared((4, 128), "float32")
        T.fill(s, 1)
        for i, j in T.Parallel(4, 32):
            T.atomic_addx4(Y[i, j * 4], s[i, j * 4])
    """,
    "a broadcast": 's = T.alloc_shared((128, 32), "float32")\nT.fill(s, 1)\nY[bx, tx] = s[tx // 32, 0]',
}


@pytest.mark.parametrize("text", QUIET.values(), ids=QUIET.keys())
def test_nothing_to_tune(text):
    assert not [found for found in check(kernel(text)).findings if found.severity == "hint"]
