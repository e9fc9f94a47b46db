"""A thread index or a serial loop picks an element of a fragment that another thread holds.

A GEMM or an annotation fixes which thread holds each element, and registers cannot be read across threads. TileLang
stops, or reads the thread's own register instead. Use `T.Parallel` over every axis, a reduction, or a copy in shared
memory. A serial variable that stays within each thread's own elements is fine.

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
from tile_compiler.analysis.sites import Site
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, Related, finding
from tile_compiler.ir.arith import all_of, binary, counter, negate, substitute
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import ZERO
from tile_compiler.ir.printer import show_all
from tile_compiler.layout.derive import AXES
from tile_compiler.layout.inference import Inference
from tile_compiler.layout.problem import Spread, Use
from tile_compiler.layout.results import storage_coordinates
from tile_compiler.rules._layouts import (
    fixed_at,
    is_live,
    layout_evidence,
    lineage,
    probe,
    proved_conflicts,
    site_of,
    stray_at,
    thread_level_sites,
    with_fragments,
)

SEVERITY = "error"
FAMILIES = ("cuda",)
SUPERSEDES = ("layout-conflict", "replicated-fragment", "vectorized-fragment-access")

_ADVICE = "index it by `T.Parallel` variables alone, use a reduction, or copy it to shared memory first"


def check(facts: Facts) -> Iterator[Finding]:
    for inference in with_fragments(facts):
        found: dict[Buffer, Finding] = {}
        for use, _ in inference.problem.floating:
            if use.storage not in found and (report := _outside_parallel(facts, inference, use)):
                found[use.storage] = report
        for spread in inference.problem.spreads:
            for use in spread.uses:
                if use.storage not in found and (report := _by_serial_variable(inference, spread, use)):
                    found[use.storage] = report
        for storage, report in _cannot_be_whole(inference):
            found.setdefault(storage, report)
        yield from found.values()


def _distributed(inference: Inference, use: Use) -> Site | None:
    """The user's own access, if it is to a fragment that is certainly spread over threads."""
    fragment = inference.result.fragments[use.storage]
    certain = fragment.fixed and not fragment.layout.is_replicated and use.storage not in inference.problem.reducers
    return site_of(inference, use) if certain and is_live(inference, use) else None


def _report(inference: Inference, site: Site, storage: Buffer, problem: str) -> Finding:
    return finding(
        "thread-indexed-fragment",
        site.origin,
        f"{problem}; {_ADVICE}",
        related=fixed_at(inference, storage),
        because=evidence(site) + layout_evidence(inference, storage),
    )


def _outside_parallel(facts: Facts, inference: Inference, use: Use) -> Finding | None:
    site = _distributed(inference, use)
    if not site:
        return None
    layout, thread = inference.result.fragments[use.storage].layout, inference.problem.thread
    element = storage_coordinates(site.buffer, [inference.problem.survey.resolve(at) for at in site.region.starts])
    held = all_of((layout.includes(thread), layout.holds(thread, element)))
    point = find(facts, context_of(site), all_of((negate(held), layout.inside(element))))
    if point is None:
        return None
    stray = stray_at(layout, element, thread, point).describe(use.storage)
    return _report(inference, site, use.storage, f"`{use.storage.name}` is spread over the threads: here {stray}")


def _by_serial_variable(inference: Inference, spread: Spread, use: Use) -> Finding | None:
    """An iteration stays on its threads whatever the serial variables are, so they must not change the holder."""
    if all(coordinate.vars <= set(AXES) for coordinate in use.pattern) or not use.exact or spread.dynamic:
        return None
    site = _distributed(inference, use)
    if not site:
        return None
    layout = inference.result.fragments[use.storage].layout
    axes = {axis: counter("i", extent) for axis, extent in zip(AXES, spread.shape, strict=False)}
    element = tuple(substitute(coordinate, axes) for coordinate in use.pattern)
    owner = layout.owner(element)
    for var, extent, kind, _ in site.context.loops:
        if kind != "serial" or var not in owner.vars or extent.lo != extent.hi:
            continue
        initial = tuple(substitute(coordinate, {var: ZERO}) for coordinate in element)
        point = probe(binary("ne", owner, layout.owner(initial)))
        if point is not None:
            first, second = (stray_at(layout, at, owner, point) for at in (initial, element))
            name = use.storage.name
            problem = (
                f"`{var.name}` is not a `T.Parallel` variable, so one thread takes all its values, but "
                f"`{name}{list(first.element)}` is in thread {first.owner} and `{name}{list(second.element)}` in "
                f"thread {second.owner}"
            )
            return _report(inference, site, use.storage, problem)
    return None


def _cannot_be_whole(inference: Inference) -> Iterator[tuple[Buffer, Finding]]:
    """Thread-level indexing needs a whole copy in each thread, but the values come from a spread fragment."""
    indexed = thread_level_sites(inference)
    for conflict, storage, stray in proved_conflicts(inference) if indexed else ():
        sides = [use.storage for use in (conflict.source, conflict.use) if use]
        roots = [lineage(inference, side)[-1] for side in sides]
        for root, spread in zip(roots, reversed(sides), strict=True):
            if root in indexed and root not in lineage(inference, spread):
                site = indexed[root][0]
                problem = (
                    f"any thread may need `{site.buffer.name}[{show_all(site.region.starts)}]` here, but its values "
                    f"come from `{spread.name}`, which is spread over the threads: {stray.describe(storage)}"
                )
                report = _report(inference, site, spread, problem)
                meeting = Related(conflict.use.origin.span, f"`{root.name}` depends on `{spread.name}` here")
                yield root, report._replace(related=(*report.related, meeting))
