"""An accumulator is cleared in every iteration of the loop that adds to it, and read only after that loop.

All but the last term of the sum is lost. Clear it before the loop, or pass `clear_accum=(k == 0)`.

Bad:

```python
import tilelang.language as T


@T.prim_func
def gram(x: T.Tensor((64, 256), "float16"), out: T.Tensor((64, 64), "float32")):
    with T.Kernel(1, threads=128):
        tile = T.alloc_shared((64, 64), "float16")
        acc = T.alloc_fragment((64, 64), "float32")
        for step in T.serial(4):
            T.copy(x[0, step * 64], tile)
            T.gemm(tile, tile, acc, transpose_B=True, clear_accum=True)
        T.copy(acc, out)
```

Good:

```python
import tilelang.language as T


@T.prim_func
def gram(x: T.Tensor((64, 256), "float16"), out: T.Tensor((64, 64), "float32")):
    with T.Kernel(1, threads=128):
        tile = T.alloc_shared((64, 64), "float16")
        acc = T.alloc_fragment((64, 64), "float32")
        for step in T.serial(4):
            T.copy(x[0, step * 64], tile)
            T.gemm(tile, tile, acc, transpose_B=True, clear_accum=step == 0)
        T.copy(acc, out)
```
"""

from collections.abc import Iterator

from tile_compiler.analysis.liveness import overwrites
from tile_compiler.analysis.sites import Site, inactive_uses, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.statements import For
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.reduce import Reduce
from tile_compiler.rules._clearing import adds, updates

SEVERITY = "warning"


def check(facts: Facts) -> Iterator[Finding]:
    for storage, sites in facts.of(survey).by_storage.items():
        if storage.scope is Scope.GLOBAL or sites[-1].mode != "read" or inactive_uses(facts, storage):
            continue
        by_loop: dict[For, list[Site]] = {}
        for site in sites:
            for parent in site.context.parents:
                if isinstance(parent, For) and parent not in sites[-1].context.parents:
                    by_loop.setdefault(parent, []).append(site)
        reports = (_discarded(facts, loop, inside, sites[-1]) for loop, inside in by_loop.items())
        yield from [report for report in reports if report][:1]


def _discarded(facts: Facts, loop: For, inside: list[Site], use: Site) -> Finding | None:
    found, (reset, *rest) = facts.of(survey), inside
    stmt = reset.stmt
    if reset.context.parents[-1] is not loop or not overwrites(reset) or loop.extent.hi < 2 or found.jumps:
        return None
    sums = isinstance(stmt, Gemm | Reduce) or (isinstance(stmt, Fill) and any(adds(facts, site) for site in rest))
    if not sums or not all(updates(facts, site) for site in rest):
        return None
    # A loop that repeats the same work, as a benchmark does, loses nothing.
    within = (site for site in found.sites if loop in site.context.parents)
    if not any(loop.var in found.resolve(start).vars for site in within for start in site.region.starts):
        return None
    name = reset.buffer.name
    if isinstance(stmt, Gemm):
        advice = f"Clear it only where `{loop.var.name} == 0`."
    else:
        advice = f"{'Pass `clear=False`, and clear' if isinstance(stmt, Reduce) else 'Clear'} it before the loop."
    return finding(
        "discarded-sum",
        stmt.origin,
        f"`{name}` starts afresh for each `{loop.var.name}` and is read only after the loop, so all but the last "
        f"iteration's work is lost. {advice}",
        related=[(loop.origin, "the loop"), (use.origin, "read here")],
    )
