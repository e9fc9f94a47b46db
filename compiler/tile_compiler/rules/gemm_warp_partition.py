"""A GEMM tile cannot be split over the warps, or its depth is not a whole number of instructions.

Each warp takes a multiple of 16 rows and 8 columns, and all warps take equal parts. With `wgmma` on sm_90a, four warps
share each 64 rows. One instruction goes 256 bits deep: 16 `float16` values, or 32 `int8`. The message gives the
nearest sizes that fit.

Bad:

```python
import tilelang.language as T


@T.prim_func
def product(a: T.Tensor((8, 64), "float16"), b: T.Tensor((64, 64), "float16"), c: T.Tensor((8, 64), "float32")):
    with T.Kernel(1, threads=128):
        left = T.alloc_shared((8, 64), "float16")
        right = T.alloc_shared((64, 64), "float16")
        acc = T.alloc_fragment((8, 64), "float32")
        T.copy(a[0, 0], left)
        T.copy(b, right)
        T.gemm(left, right, acc, clear_accum=True)
        T.copy(acc, c[0, 0])
```

Good:

```python
import tilelang.language as T


@T.prim_func
def product(a: T.Tensor((8, 64), "float16"), b: T.Tensor((64, 64), "float16"), c: T.Tensor((8, 64), "float32")):
    with T.Kernel(1, threads=128):
        left = T.alloc_shared((16, 64), "float16")
        right = T.alloc_shared((64, 64), "float16")
        acc = T.alloc_fragment((16, 64), "float32")
        T.copy(a[0, 0], left)
        T.copy(b, right)
        T.gemm(left, right, acc, clear_accum=True)
        T.copy(acc, c[0, 0])
```
"""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.buffers import Scope
from tile_compiler.layout.tensor_cores import TILE_M, TILE_N, WARP_GROUP, Product, product_of
from tile_compiler.ops.gemm import Gemm
from tile_compiler.rules._layouts import sizes_at, with_fragments
from tile_compiler.targets import MAX_THREADS, WARP

SEVERITY = "error"
FAMILIES = ("cuda",)
SUPERSEDES = ("layout-conflict", "register-pressure", "uneven-fragment")

_STEPS_TRIED = 32


def check(facts: Facts) -> Iterator[Finding]:
    for inference in with_fragments(facts):
        reported: set[object] = set()
        for gemm in inference.problem.gemms:
            product = product_of(gemm, inference.problem.threads[gemm], facts.kernel)
            if (
                gemm.c.buffer.scope is not Scope.FRAGMENT
                or product.a.bits != product.b.bits
                or gemm.kind == "tcgen05_gemm"
            ):
                continue
            # One size that does not fit is one mistake, however many products have it.
            if (problem := _problem(gemm, product)) and not reported & (sizes := _misfits(product)):
                reported |= sizes
                around = inference.problem.survey.contexts[gemm].guards
                because = [guard.stmt.origin for guard in around]
                places = sizes_at(inference, [operand.buffer for operand in (gemm.a, gemm.b, gemm.c)])
                yield finding("gemm-warp-partition", gemm.origin, problem, related=places, because=because)


def _misfits(product: Product) -> set[object]:
    sizes = (product.m, TILE_M), (product.n, TILE_N), (product.k, product.k_step)
    return {size for size, step in sizes if size % step} or {(product.m, product.threads)}


def _problem(gemm: Gemm, product: Product) -> str | None:
    tile, threads, step = f"{product.m}x{product.n}", len(product.threads), product.k_step
    if product.split() is None:
        share = f"{TILE_M * WARP_GROUP} rows for each four warps" if product.uses_wgmma else f"{TILE_M} rows"
        advice = " or ".join(_remedies(product)) or f"a multiple of {WARP} threads and a larger tile"
        return (
            f"The {tile} result of `{gemm.name}` cannot be split evenly over {threads} threads, as each warp of "
            f"{WARP} takes multiples of {TILE_N} columns and {share}. Use {advice}."
        )
    if product.k % step:
        return (
            f"`{gemm.name}` is {product.k} deep, but one {product.a} instruction takes {step} elements of K. "
            f"Make the tile {-(-product.k // step) * step} deep, with zeros in any padding."
        )
    too_small = product.m < TILE_M * WARP_GROUP or product.warps % WARP_GROUP
    if gemm.kind == "wgmma_gemm" and product.has_wgmma and too_small:
        return (
            f"`{gemm.name}` needs at least {TILE_M * WARP_GROUP} rows and a multiple of {WARP * WARP_GROUP} threads, "
            f"but has {product.m} rows and {threads} threads. Change them, or use `T.gemm`."
        )
    return None


def _remedies(product: Product) -> Iterator[str]:
    """The least larger tile that fits, and the nearest thread count that fits this one."""
    rows, columns = -(-product.m // TILE_M), -(-product.n // TILE_N)
    tiles = [((rows + i) * TILE_M, (columns + j) * TILE_N) for i in range(_STEPS_TRIED) for j in range(_STEPS_TRIED)]
    for m, n in sorted(tiles, key=lambda tile: tile[0] * tile[1]):
        if product._replace(m=m, n=n).split():
            yield f"a {m}x{n} tile"
            break
    counts = [count for count in range(WARP, MAX_THREADS + 1, WARP) if product._replace(threads=range(count)).split()]
    if counts:
        yield f"{min(counts, key=lambda count: abs(count - len(product.threads)))} threads"
