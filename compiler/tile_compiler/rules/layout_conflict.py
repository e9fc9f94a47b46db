"""One fragment would need two different layouts.

A fragment's elements stay in their threads' registers, so everything that touches it must agree on who holds what.
They do not when two GEMMs split it over the warps differently, or when a `T.Parallel` loop indexes it in two ways, by
a constant other than 0, or in strides while nothing else fixes its layout. Where a warp policy resolves the
conflict, that is the fix. Passing the values through shared memory always does.

Bad:

```python
import tilelang.language as T


@T.prim_func
def twice(a: T.Tensor((32, 64), "float16"), w: T.Tensor((64, 64), "float16"), y: T.Tensor((32, 64), "float32")):
    with T.Kernel(1, threads=64):
        rows = T.alloc_shared((32, 64), "float16")
        weights = T.alloc_shared((64, 64), "float16")
        hidden = T.alloc_fragment((32, 64), "float32")
        narrow = T.alloc_fragment((32, 64), "float16")
        result = T.alloc_fragment((32, 64), "float32")
        T.copy(a, rows)
        T.copy(w, weights)
        T.gemm(rows, weights, hidden, clear_accum=True, policy=T.GemmWarpPolicy.FullCol)
        T.copy(hidden, narrow)
        T.gemm(narrow, weights, result, clear_accum=True, policy=T.GemmWarpPolicy.FullRow)
        T.copy(result, y)
```

Good:

```python
import tilelang.language as T


@T.prim_func
def twice(a: T.Tensor((32, 64), "float16"), w: T.Tensor((64, 64), "float16"), y: T.Tensor((32, 64), "float32")):
    with T.Kernel(1, threads=64):
        rows = T.alloc_shared((32, 64), "float16")
        weights = T.alloc_shared((64, 64), "float16")
        hidden = T.alloc_fragment((32, 64), "float32")
        narrow = T.alloc_fragment((32, 64), "float16")
        result = T.alloc_fragment((32, 64), "float32")
        T.copy(a, rows)
        T.copy(w, weights)
        T.gemm(rows, weights, hidden, clear_accum=True, policy=T.GemmWarpPolicy.FullRow)
        T.copy(hidden, narrow)
        T.gemm(narrow, weights, result, clear_accum=True, policy=T.GemmWarpPolicy.FullRow)
        T.copy(result, y)
```
"""

from collections.abc import Iterator

from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.buffers import Buffer
from tile_compiler.layout.derive import identity
from tile_compiler.layout.inference import Inference
from tile_compiler.rules._indexing import indexing_mistakes
from tile_compiler.rules._layouts import (
    find_stray,
    fixed_at,
    layout_evidence,
    lineage,
    proved_conflicts,
    sizes_at,
    with_fragments,
)
from tile_compiler.rules._policies import remedy

SEVERITY = "error"
FAMILIES = ("cuda",)
SUPERSEDES = ("parallel-race", "replicated-fragment", "uneven-fragment")


def check(facts: Facts) -> Iterator[Finding]:
    for inference in with_fragments(facts):
        mistakes = dict(indexing_mistakes(inference))
        yield from mistakes.values()
        explained = set(mistakes)
        for storages, found in _disagreements(inference):
            roots = {lineage(inference, storage)[-1] for storage in storages}
            if explained.isdisjoint({*roots, *storages}):
                explained |= roots
                advice, fix = remedy(facts, inference, roots, _agrees)
                yield found._replace(message=f"{found.message}; {advice}", fix=fix)


def _agrees(inference: Inference) -> bool:
    return not inference.clashes and not inference.solution.conflicts


def _disagreements(inference: Inference) -> Iterator[tuple[list[Buffer], Finding]]:
    for gemm, operand, needed in inference.clashes:
        storage = operand.buffer.storage
        held, pattern = inference.result.fragments[storage].layout, identity(needed.shape)
        if stray := find_stray(needed, held, pattern) or find_stray(held, needed, pattern):
            message = f"`{gemm.name}` needs `{storage.name}` in another layout than it has: {stray.describe(storage)}"
            related = fixed_at(inference, storage) + sizes_at(inference, [storage])
            because = layout_evidence(inference, storage)
            yield [storage], finding("layout-conflict", gemm.origin, message, related=related, because=because)
    for conflict, storage, stray in proved_conflicts(inference):
        storages = list(dict.fromkeys(use.storage for use in (conflict.source, conflict.use) if use))
        names = (
            " and ".join(f"`{each.name}`" for each in storages)
            if conflict.source
            else f"this loop and `{storage.name}`"
        )
        message = f"{names} are spread over the threads differently: here {stray.describe(storage)}"
        related = [place for each in storages for place in fixed_at(inference, each)] + sizes_at(inference, storages)
        because = [origin for each in storages for origin in layout_evidence(inference, each)]
        because.append(conflict.spread.stmt.origin)
        yield storages, finding("layout-conflict", conflict.use.origin, message, related=related, because=because)
