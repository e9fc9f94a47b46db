"""One fragment would need two different layouts.

A fragment's elements stay in their threads' registers, so everything that touches it must agree on who holds what.
They do not when two GEMMs or reductions split it over the threads differently, or when a `T.Parallel` loop indexes it
in two ways, by a constant other than 0, or with a shift, reversal or stride that reaches into other threads. Where a
warp policy resolves the conflict, that is the fix. Passing the values through shared memory always does.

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
from tile_compiler.layout.failures import failures
from tile_compiler.layout.inference import Inference
from tile_compiler.layout.obstacles import Obstacle
from tile_compiler.layout.prediction import Failure
from tile_compiler.layout.witnesses import Stray, find_stray
from tile_compiler.rules._indexing import indexing_mistakes, obstacle_message
from tile_compiler.rules._layouts import failure_evidence, fixed_at, layout_evidence, layout_failures, lineage, sizes_at
from tile_compiler.rules._policies import remedy

SEVERITY = "error"
FAMILIES = ("cuda",)
SUPERSEDES = ("parallel-race", "replicated-fragment", "uneven-fragment")


def check(facts: Facts) -> Iterator[Finding]:
    for inference, failed in facts.of(layout_failures).items():
        mistakes = indexing_mistakes(inference)
        yield from mistakes.values()
        explained = set(mistakes)
        for roots, found, advised in (*_clashes(inference), *_failed(inference, failed)):
            if explained.isdisjoint(roots):
                explained |= roots
                if not advised:
                    advice, fix = remedy(facts, inference, roots, _agrees)
                    found = found._replace(message=f"{found.message} {advice}", fix=fix)
                yield found


def _agrees(inference: Inference) -> bool:
    return not (inference.clashes or inference.solution.conflicts or failures(inference))


Report = tuple[set[Buffer], Finding, bool]
"""The fragments that it explains, the finding, and whether its message already says what to do."""


def _clashes(inference: Inference) -> Iterator[Report]:
    fragments = inference.result.fragments
    for gemm, operand, needed in inference.clashes:
        storage = operand.buffer.storage
        held, pattern = fragments[storage].layout, identity(needed.shape)
        if stray := find_stray(needed, held, pattern) or find_stray(held, needed, pattern):
            message = f"`{gemm.name}` needs `{storage.name}` in another layout than it has: {stray.describe(storage)}."
            related = fixed_at(fragments, storage) + sizes_at(inference, [storage])
            because = layout_evidence(inference, storage)
            yield {storage}, finding("layout-conflict", gemm.origin, message, related=related, because=because), False


def _failed(inference: Inference, failed: list[Failure]) -> Iterator[Report]:
    for failure in failed:
        spread, use, cause, fragments, source, _ = failure
        storages = list(dict.fromkeys(each.storage for each in (source, use) if each))
        if isinstance(cause, Stray):
            message = _conflict_message(failure, cause, storages)
        elif isinstance(cause, Obstacle) and cause.kind not in ("serial", "outside"):
            message = obstacle_message(spread, use, cause)
        else:
            continue
        related = [place for each in storages for place in fixed_at(fragments, each)] + sizes_at(inference, storages)
        if source and isinstance(cause, Obstacle):
            related.append((source.origin, f"all of `{source.storage.name}` is needed here"))
        related += [(spread.stmt.origin, "in this loop")] if spread.owner is spread.stmt and not spread.result else []
        because = failure_evidence(inference, failure)
        found = finding("layout-conflict", use.origin, message, related=related, because=because)
        yield {root for each in storages for root in lineage(fragments, each)}, found, isinstance(cause, Obstacle)


def _conflict_message(failure: Failure, stray: Stray, storages: list[Buffer]) -> str:
    storage = failure.use.storage
    names = " and ".join(f"`{each.name}`" for each in storages) if failure.source else f"this loop and `{storage.name}`"
    if not failure.forced:
        witness = stray.describe(storage)
        return f"TileLang finds no layout that suits every use of {names}. Under the first that it tries, {witness}."
    return f"{names[0].upper()}{names[1:]} are spread over the threads differently: here {stray.describe(storage)}."
