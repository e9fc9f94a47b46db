"""Seeded families of small kernels whose fate under TileLang depends on layouts."""

import random
import textwrap
from collections.abc import Callable

from tile_compiler.ir.dtypes import dtype
from tile_compiler.layout.algebra import Layout, placed
from tile_compiler.layout.tensor_cores import POLICIES, Product

_FILE = """import tilelang
import tilelang.language as T


@tilelang.jit
def make():
    @T.prim_func
    def main({tensors}):
        with T.Kernel(2, threads={threads}) as b:
{body}

    return main


make()
"""
_ACCUMULATORS = {**dict.fromkeys(("float16", "bfloat16", "float32", "float8_e4m3fn"), "float32"), "int8": "int32"}


def kernel_file(threads: int, body: str, **tensors: tuple[tuple[int, ...], str]) -> str:
    signature = ", ".join(f'{name}: T.Tensor({shape}, "{kind}")' for name, (shape, kind) in tensors.items())
    lines = textwrap.indent("\n".join(line for line in textwrap.dedent(body).splitlines() if line.strip()), " " * 12)
    return _FILE.format(tensors=signature, threads=threads, body=lines)


def policy(name: str) -> str:
    return f"policy=T.GemmWarpPolicy.{name}"


def _operand_type(rng: random.Random, target: str) -> str:
    return rng.choice([kind for kind in _ACCUMULATORS if target != "sm_80" or "float8" not in kind])


def partition(rng: random.Random, target: str) -> str:
    """One GEMM of any size."""
    m, n = rng.choice([8, 16, 32, 48, 64, 80, 96, 128, 192]), rng.choice([8, 12, 16, 24, 32, 48, 64, 96, 128])
    k, kind = rng.choice([8, 16, 32, 32, 48, 64, 64]), _operand_type(rng, target)
    flipped = kind.endswith("float16") and rng.random() < 0.5
    body = f"""
        left = T.alloc_shared(({m}, {k}), "{kind}")
        right = T.alloc_shared({(k, n) if flipped else (n, k)}, "{kind}")
        acc = T.alloc_fragment(({m}, {n}), "{_ACCUMULATORS[kind]}")
        T.copy(X[0, 0], left)
        T.copy(X[256, 0], right)
        T.gemm(left, right, acc, transpose_B={not flipped}, clear_accum=True, {policy(rng.choice(POLICIES))})
        T.copy(acc, Y[b * 256, 0])
    """
    threads = rng.choice([32, 32, 64, 64, 96, 128, 128, 192, 256, 384])
    return kernel_file(threads, body, X=((512, 128), kind), Y=((512, 128), _ACCUMULATORS[kind]))


def _as_annotation(layout: Layout) -> str:
    """A `T.Fragment` that gives each element to the same threads."""
    terms, copies = [], 1
    for place, (extent, stride) in placed(layout.threads):
        digit = f"(i * {layout.shape[1]} + j) // {stride}" if stride else f"rep // {copies}"
        terms.append(f"{digit} % {extent} * {place}")
        copies *= 1 if stride else extent
    names = "i, j, rep" if copies > 1 else "i, j"
    return f"T.Fragment({layout.shape}, forward_thread_fn=lambda {names}: {' + '.join(terms)}, replicate={copies})"


def owners(rng: random.Random, target: str) -> str:
    """A GEMM's fragment meets one annotated with our idea of its layout, so any difference is TileLang's error."""
    while True:
        m, n, k = rng.choice([16, 32, 64, 128]), rng.choice([16, 32, 64]), rng.choice([32, 64])
        kind, threads, side = _operand_type(rng, target), rng.choice([32, 64, 128, 256]), rng.choice("aabcc")
        flipped = kind.endswith("float16") and rng.random() < 0.4
        types = dtype(kind), dtype(kind), dtype(_ACCUMULATORS[kind])
        chosen = rng.choice(POLICIES)
        sides = False, not flipped, side == "a", side == "b"
        if plan := Product(m, n, k, *types, *sides, chosen, range(threads), target == "sm_90a").plan():
            break
    layout = {"a": plan.a, "b": plan.b, "c": plan.c}[side]
    assert layout
    body = f"""
        a = T.alloc_{"fragment" if side == "a" else "shared"}(({m}, {k}), "{kind}")
        w = T.alloc_{"fragment" if side == "b" else "shared"}({(k, n) if flipped else (n, k)}, "{kind}")
        c = T.alloc_fragment(({m}, {n}), "{_ACCUMULATORS[kind]}")
        twin = T.alloc_fragment({layout.shape}, "float32")
        T.annotate_layout({{twin: {_as_annotation(layout)}}})
        T.copy(X[0, 0], a)
        T.copy(X[256, 0], w)
        T.gemm(a, w, c, transpose_B={not flipped}, clear_accum=True, {policy(chosen)})
        T.copy({side.replace("b", "w")}, twin)
        T.copy(twin, Y[b * 256, 0])
        T.copy(c, Y[b * 256 + 128, 0])
    """
    return kernel_file(threads, body, X=((512, 64), kind), Y=((512, 128), "float32"))


def chain(rng: random.Random, target: str) -> str:
    """Two GEMMs joined by a fragment operand, a sum, or row statistics."""
    m, n = rng.choice([32, 64, 64, 128]), rng.choice([32, 64])
    kind = rng.choice(["float16", "float16", "float32" if target == "sm_80" else "float8_e4m3fn"])
    first, second = (f"transpose_B=True, {policy(rng.choice([*POLICIES, 'FullRow']))}" for _ in range(2))
    joint = rng.choice(
        [
            f"T.copy(hidden, narrow)\nT.gemm(narrow, ws, out, clear_accum=True, {second})",
            f"T.gemm(xs, ws, out, clear_accum=True, {second})\n"
            f"for i, j in T.Parallel({m}, {n}):\n    out[i, j] += hidden[i, j]",
            f"T.gemm(xs, ws, out, clear_accum=True, {second})\nT.reduce_max(hidden, top, dim=1)\n"
            f"for i, j in T.Parallel({m}, {n}):\n    out[i, j] -= top[i]",
            f"T.gemm(xs, ws, hidden, {second})\nT.copy(hidden, out)",
        ]
    )
    body = f"""
        xs = T.alloc_shared(({m}, {n}), "{kind}")
        ws = T.alloc_shared(({n}, {n}), "{kind}")
        hidden = T.alloc_fragment(({m}, {n}), "float32")
        out = T.alloc_fragment(({m}, {n}), "float32")
        {f'narrow = T.alloc_fragment(({m}, {n}), "{kind}")' * ("narrow" in joint)}
        {f'top = T.alloc_fragment(({m},), "float32")' * ("top" in joint)}
        T.copy(X[0, 0], xs)
        T.copy(X[256, 0], ws)
        T.gemm(xs, ws, hidden, clear_accum=True, {first})\n{textwrap.indent(joint, " " * 8)}
        T.copy(out, Y[b * 256, 0])
    """
    return kernel_file(rng.choice([64, 128, 128, 256]), body, X=((512, 64), kind), Y=((512, 128), "float32"))


def serial(rng: random.Random, target: str) -> str:
    """A serial variable takes part of an accumulator's index."""
    m, n, steps = rng.choice([64, 128]), rng.choice([32, 64]), rng.choice([2, 2, 4, 8])
    extents, index = rng.choice(
        [
            ((m, n // steps), f"i, j * {steps} + v"),
            ((m, n // steps), f"i, v * {n // steps} + j"),
            ((m // steps, n), f"v * {m // steps} + i, j"),
        ]
    )
    body = f"""
        xs = T.alloc_shared(({m}, 32), "float16")
        ws = T.alloc_shared((32, {n}), "float16")
        acc = T.alloc_fragment(({m}, {n}), "float32")
        T.copy(X[0, 0], xs)
        T.copy(X[256, 0], ws)
        T.gemm(xs, ws, acc, clear_accum=True, {policy(rng.choice(POLICIES))})
        for i, j in T.Parallel{extents}:
            for v in T.serial({steps}):
                Y[b, {index}] = acc[{index}]
    """
    return kernel_file(rng.choice([32, 64, 128]), body, X=((512, 64), "float16"), Y=((2, 128, 64), "float32"))


def reduction(rng: random.Random, target: str) -> str:
    """Rows of any length are summed, and perhaps then scaled by their sums."""
    rows, n = rng.choice([1, 2, 4, 8, 32]), rng.choice([48, 64, 96, 128, 192, 256, 384, 576, 768, 1000, 1024, 2880])
    kind = rng.choice(["float16", "float32"])
    scaled = f"for i, j in T.Parallel({rows}, {n}):\n            X[b * {rows} + i, j] = tile[i, j] / total[i]"
    body = f"""
        tile = T.alloc_fragment(({rows}, {n}), "float32")
        total = T.alloc_fragment(({rows},), "float32")
        T.copy(X[b * {rows}, 0], tile)
        T.reduce_sum(tile, total, dim=1)
        {rng.choice([scaled, f"T.copy(total, Y[b * {rows}])"])}
    """
    return kernel_file(rng.choice([32, 64, 96, 128, 128, 256]), body, X=((64, n), kind), Y=((64,), "float32"))


def nibbles(rng: random.Random, target: str) -> str:
    """4-bit values are stored by a loop, by a copy from a fragment, or by each thread."""
    rows, n, threads = rng.choice([1, 2, 4]), rng.choice([32, 64, 128, 256]), rng.choice([32, 64, 128, 256])
    each = rng.choice([1, 2, 3, 4])
    body = rng.choice(
        [
            f"for i, j in T.Parallel({rows}, {n}):\n    Q[b, i, j] = T.cast(X[i, j], T.float4_e2m1fn)",
            f"for i, j in T.Parallel({rows}, {n}):\n    Q[b, i, j] = T.cast(X[j, i], T.float4_e2m1fn)",
            f'tile = T.alloc_fragment(({rows}, {n}), "float32")\nT.copy(X[0, 0], tile)\n'
            f"T.copy(tile, Q[b, 0:{rows}, 0:{n}])",
            f"me = T.get_thread_binding()\nfor v in T.serial({each}):\n"
            f"    Q[b, 0, me * {each} + v] = T.cast(X[v, me], T.float4_e2m1fn)",
        ]
    )
    return kernel_file(threads, body, X=((256, 256), "float32"), Q=((2, 4, 1024), "float4_e2m1fn"))


def replication(rng: random.Random, target: str) -> str:
    """A fragment is read by a parallel loop, a serial one, or a thread index."""
    n, threads = rng.choice([32, 64, 128, 256, 512]), rng.choice([32, 64, 128])
    use = rng.choice(
        [
            f"for i in T.Parallel({n}):\n    Y[b, i] = tile[i]",
            f"for i in T.serial({n}):\n    Y[b, i] = tile[i]",
            f"me = T.get_thread_binding()\nY[b, me] = tile[me % {n}]",
        ]
    )
    body = f'tile = T.alloc_fragment(({n},), "float32")\nT.copy(X[b, 0:{n}], tile)\n{use}'
    return kernel_file(threads, body, X=((2, 512), "float32"), Y=((2, 512), "float32"))


def update(rng: random.Random, target: str) -> str:
    """Rows are summed with `+=`, which is right only if TileLang's free choice gives each row to one thread."""
    rows, n = rng.choice([4, 8, 32, 64, 128, 256]), rng.choice([4, 16, 64, 128])
    body = f"""
        tile = T.alloc_fragment(({rows}, {n}), "float32")
        total = T.alloc_fragment(({rows},), "float32")
        T.copy(X[0, 0], tile)
        T.clear(total)
        for i, j in T.Parallel({rows}, {n}):
            total[i] += tile[i, j]
        T.copy(total, Y[b, 0:{rows}])
    """
    return kernel_file(rng.choice([32, 64, 128, 256]), body, X=((256, 128), "float32"), Y=((2, 256), "float32"))


def pipeline(rng: random.Random, target: str) -> str:
    """Staged loads, by TMA or by hand, then a buffer that can reuse their bytes."""
    first, second, last = (rng.choice([2048, 4096, 8192, 16384]) * scale for scale in (1, 1, 3))
    load = rng.choice(
        [
            f"T.copy(X[k, 0:{second}], extra)",
            f"T.copy(X[k, 0:{second}], extra, disable_tma=True)",
            f"for i in T.Parallel({second}):\n                extra[i] = X[k, i] + 1",
        ]
    )
    steps, stages = rng.choice([1, 2, 16, 16]), rng.choice([0, 1, 2, 3, 4])
    second_loop = f"""
        more = T.alloc_shared((2048,), "float32")
        for k in T.Pipelined({rng.choice([1, 2, 16])}, num_stages={rng.choice([1, 2, 3])}):
            T.copy(X[k, 0:2048], more)
            for i in T.Parallel(2048):
                acc[i] += more[i]
    """
    body = f"""
        row = T.alloc_shared(({first},), "float32")
        extra = T.alloc_shared(({second},), "float32")
        after = T.alloc_shared(({last},), "float32")
        acc = T.alloc_fragment((2048,), "float32")
        T.clear(acc)
        for k in T.Pipelined({steps}, num_stages={stages}):
            T.copy(X[k, 0:{first}], row)
            {load}
            for i in T.Parallel(2048):
                acc[i] += row[i * {first // 2048}] * extra[i * {second // 2048}]
        {second_loop * rng.randrange(2)}
        T.fill(after, 1)
        for i in T.Parallel(2048):
            Y[b, i] = acc[i] + after[i * {last // 2048}]
    """
    return kernel_file(rng.choice([128, 256, 512, 1024]), body, X=((16, 16384), "float32"), Y=((2, 2048), "float32"))


Family = Callable[[random.Random, str], str]
"""Given a source of randomness and a target, the text of a file."""
