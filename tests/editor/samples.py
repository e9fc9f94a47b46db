"""Kernels that the editor tests open, and ways to point into them."""

import re

GEMM = """\
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-1])
def matmul(M=256, N=256, K=128, tile=64, depth=32):
    @T.prim_func
    def kernel(
        A: T.Tensor((M, K), T.float16),
        B: T.Tensor((K, N), T.float16),
        C: T.Tensor((M, N), T.float32),
    ):
        with T.Kernel(N // tile, M // tile, threads=128) as (bx, by):
            a = T.alloc_shared((tile, depth), T.float16)
            b = T.alloc_shared((depth, tile), T.float16)
            total = T.alloc_fragment((tile, tile), T.float32)
            T.clear(total)
            for k in T.Pipelined(K // depth, num_stages=2):
                T.copy(A[by * tile, k * depth], a)
                T.copy(B[k * depth, bx * tile], b)
                T.gemm(a, b, total)
            for i, j in T.Parallel(tile, tile):
                total[i, j] = total[i, j] * 3
            T.copy(total, C[by * tile, bx * tile])

    return kernel
"""

ASCEND = """\
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[2], pass_configs={tilelang.PassConfigKey.TL_ASCEND_AUTO_SYNC: True})
def add(N=8192, width=1024):
    @T.prim_func
    def kernel(X: T.Tensor((N,), "float16"), Y: T.Tensor((N,), "float16"), Z: T.Tensor((N,), "float16")):
        with T.Kernel(N // (2 * width), is_npu=True) as (cid, vid):
            start = (cid * 2 + vid) * width
            left = T.alloc_ub((width,), "float16")
            right = T.alloc_ub((width,), "float16")
            with T.Scope("V"):
                T.copy(X[start], left)
                T.copy(Y[start], right)
                T.tile.add(left, left, right)
                T.copy(left, Z[start])

    return kernel
"""

# A misspelling after characters that take 4 and 3 bytes in UTF-8, and 2 and 1 units in UTF-16.
WIDE = '_ = "😀 中文"; '
MISSPELT = GEMM.replace("T.clear(total)", f"{WIDE}T.claer(total)")


def place(text, needle):
    """The line and column, from 0 and in code points, at which the needle starts."""
    before = text[: text.index(needle)]
    return before.count("\n"), len(before) - before.rfind("\n") - 1


def applied(text, edit):
    """The text after a workspace edit to one file, whose columns count UTF-16 units."""
    (edits,) = edit["changes"].values()
    for each in sorted(edits, key=lambda each: _offset(text, each["range"]["start"]), reverse=True):
        text = (
            text[: _offset(text, each["range"]["start"])]
            + each["newText"]
            + text[_offset(text, each["range"]["end"]) :]
        )
    return text


def covered(text, span, encoding="utf-16"):
    return text[_offset(text, span["start"], encoding) : _offset(text, span["end"], encoding)]


def _offset(text, position, encoding="utf-16"):
    lines = re.split(r"(?<=\n)", text)
    codec, width = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}[encoding]
    start = lines[position["line"]].encode(codec)[: position["character"] * width].decode(codec)
    return sum(map(len, lines[: position["line"]])) + len(start)


def problems(diagnostics):
    """The rules of the errors and warnings."""
    return [each["code"] for each in diagnostics if each["severity"] <= 2]
