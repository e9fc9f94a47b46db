"""A thread index or a serial loop picks an element of a fragment that another thread holds.

A GEMM or an annotation fixes which thread holds each element, and registers cannot be read across threads. TileLang
stops, or reads the thread's own register instead. Use `T.Parallel` over every axis, a reduction, or a copy in shared
memory. A serial variable that stays within each thread's own elements is fine. A copy, loop or reduction under a
branch on the thread index is reported if the threads that it leaves out hold some of its elements.

Bad:

```python
import tilelang.language as T


@T.prim_func
def product(a: T.Tensor((64, 64), "float16"), y: T.Tensor((64,), "float32")):
    with T.Kernel(1, threads=128):
        tile = T.alloc_shared((64, 64), "float16")
        acc = T.alloc_fragment((64, 64), "float32")
        total = T.alloc_fragment((64,), "float32")
        T.copy(a, tile)
        T.gemm(tile, tile, acc, clear_accum=True)
        T.clear(total)
        for i in T.Parallel(64):
            for j in T.serial(64):
                total[i] += acc[i, j]
        T.copy(total, y)
```

Good:

```python
import tilelang.language as T


@T.prim_func
def product(a: T.Tensor((64, 64), "float16"), y: T.Tensor((64,), "float32")):
    with T.Kernel(1, threads=128):
        tile = T.alloc_shared((64, 64), "float16")
        acc = T.alloc_fragment((64, 64), "float32")
        total = T.alloc_fragment((64,), "float32")
        T.copy(a, tile)
        T.gemm(tile, tile, acc, clear_accum=True)
        T.reduce_sum(acc, total, dim=1)
        T.copy(total, y)
```
"""

from collections.abc import Iterator

from tile_compiler.analysis.proofs import context_of, evidence, find
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.arith import all_of, negate
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.printer import show_all
from tile_compiler.layout.inference import Inference
from tile_compiler.layout.obstacles import Obstacle
from tile_compiler.layout.prediction import Failure
from tile_compiler.layout.problem import Use
from tile_compiler.layout.results import storage_coordinates
from tile_compiler.layout.witnesses import Stray, stray_at
from tile_compiler.rules._layouts import (
    failure_evidence,
    fixed_at,
    layout_evidence,
    layout_failures,
    lineage,
    serial_loops,
    site_of,
    sizes_at,
    thread_level_sites,
)

SEVERITY = "error"
FAMILIES = ("cuda",)
SUPERSEDES = ("layout-conflict", "replicated-fragment", "vectorized-fragment-access", "divergent-barrier")

_ADVICE = "Index it by `T.Parallel` variables alone, use a reduction, or copy it to shared memory first."


def check(facts: Facts) -> Iterator[Finding]:
    for inference, failed in facts.of(layout_failures).items():
        found: dict[Buffer, Finding] = {}
        for use, _ in inference.problem.floating:
            if use.storage not in found and (report := _outside_parallel(facts, inference, use)):
                found[use.storage] = report
        for failure in failed:
            if isinstance(failure.cause, Obstacle) and failure.cause.kind in ("serial", "outside"):
                found.setdefault(failure.use.storage, _in_a_loop(inference, failure, failure.cause))
            elif isinstance(failure.cause, Stray):
                found = dict(_cannot_be_whole(inference, failure, failure.cause)) | found
        yield from found.values()


def _outside_parallel(facts: Facts, inference: Inference, use: Use) -> Finding | None:
    problem, storage = inference.problem, use.storage
    layout, _, _, fixed, _ = inference.result.fragments[storage]
    site = site_of(inference, use)
    if not site or not fixed or layout.is_replicated or storage in problem.reducers or not problem.is_live(use):
        return None
    element = storage_coordinates(site.buffer, [problem.survey.resolve(at) for at in site.region.starts])
    held = all_of((layout.includes(problem.thread), layout.holds(problem.thread, element)))
    point = find(facts, context_of(site), all_of((negate(held), layout.inside(element))))
    if point is None:
        return None
    stray = stray_at(layout, element, problem.thread, point)
    return finding(
        "thread-indexed-fragment",
        site.origin,
        f"`{storage.name}` is spread over the threads: here {stray.describe(storage)}. {_ADVICE}",
        related=[*fixed_at(inference.result.fragments, storage), *serial_loops(site), *sizes_at(inference, [storage])],
        because=evidence(site) + layout_evidence(inference, storage),
    )


def _in_a_loop(inference: Inference, failure: Failure, obstacle: Obstacle) -> Finding:
    storage, threads = failure.use.storage, failure.spread.threads
    places = [f"{stray.named(storage)} is in thread {stray.owner}" for stray in obstacle.shown]
    if obstacle.loop:
        message = (
            f"`{obstacle.loop.var.name}` is not a `T.Parallel` variable, so one thread takes all its values, but "
            f"{' and '.join(places)}. {_ADVICE}"
        )
    else:
        who = f"thread {threads[0]} runs" if len(threads) == 1 else f"threads {threads[0]} to {threads[-1]} run"
        message = (
            f"Only {who} this, but `{storage.name}` is spread over more threads: {places[0]}. Move the statement out "
            "of the branch on the thread index."
        )
    context = inference.problem.survey.contexts[failure.spread.owner]
    because = failure_evidence(inference, failure) + [parent.origin for parent in context.parents]
    related = fixed_at(failure.fragments, storage) + sizes_at(inference, [storage])
    related += [(obstacle.loop.stmt.origin, "one thread runs all of this loop")] if obstacle.loop else []
    return finding("thread-indexed-fragment", failure.use.origin, message, related=related, because=because)


def _cannot_be_whole(inference: Inference, failure: Failure, stray: Stray) -> Iterator[tuple[Buffer, Finding]]:
    """Thread-level indexing needs a whole copy in each thread, but the values come from a spread fragment."""
    indexed, fragments = thread_level_sites(inference), failure.fragments
    sides = [use.storage for use in (failure.source, failure.use) if use]
    for side, other in zip(sides, reversed(sides), strict=True):
        root = lineage(fragments, side)[-1]
        if root in indexed and root not in lineage(fragments, other):
            site = indexed[root][0]
            report = finding(
                "thread-indexed-fragment",
                site.origin,
                f"Any thread may need `{site.buffer.name}[{show_all(site.region.starts)}]` here, but its values come "
                f"from `{other.name}`, which is spread over the threads: {stray.describe(failure.use.storage)}. "
                "Index it in a `T.Parallel` loop, or copy it to shared memory first.",
                related=[
                    *fixed_at(fragments, other),
                    (failure.use.origin, f"`{root.name}` depends on it here"),
                    *serial_loops(site),
                    *sizes_at(inference, [root, other]),
                ],
                because=evidence(site) + failure_evidence(inference, failure),
            )
            yield root, report
