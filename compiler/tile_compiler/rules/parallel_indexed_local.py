"""A `T.Parallel` variable indexes a thread-local buffer.

Each thread has its own copy of a `T.alloc_local` buffer and runs only some of the iterations, so no copy would be
whole. TileLang refuses the kernel. `T.alloc_fragment` is the buffer that is spread over the threads.

Bad:

```python
import tilelang.language as T


@T.prim_func
def square(x: T.Tensor((256,), "float32")):
    with T.Kernel(1, threads=128):
        held = T.alloc_local((256,), "float32")
        for i in T.Parallel(256):
            held[i] = x[i] * x[i]
        T.copy(held, x)
```

Good:

```python
import tilelang.language as T


@T.prim_func
def square(x: T.Tensor((256,), "float32")):
    with T.Kernel(1, threads=128):
        held = T.alloc_fragment((256,), "float32")
        for i in T.Parallel(256):
            held[i] = x[i] * x[i]
        T.copy(held, x)
```
"""

from collections.abc import Iterator

from tile_compiler.analysis.sites import Site, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import Var
from tile_compiler.ir.statements import Let

SEVERITY = "error"
SUPERSEDES = ("out-of-bounds", "parallel-race", "register-pressure", "uninitialized-read")


def check(facts: Facts) -> Iterator[Finding]:
    if facts.kernel.pass_configs.get("tl.disable_prelower_semantic_check"):
        return
    found = facts.of(survey)
    # One loop of the wrong kind faults all its buffers, and one buffer of the wrong kind all its loops.
    groups: list[list[tuple[Site, Var]]] = []
    group_of: dict[object, list[tuple[Site, Var]]] = {}
    for site in found.sites:
        storage = site.buffer.storage
        if storage.scope is Scope.LOCAL and (var := _parallel_index(facts, site, found.by_storage[storage])):
            group = group_of.get(storage) or group_of.get(var) or []
            groups += [] if group else [group]
            group.append((site, var))
            group_of[storage] = group_of[var] = group
    for (site, var), *others in groups:
        related = {each.buffer.storage.origin: "allocated here" for each, _ in ((site, var), *others)}
        related |= {found.loops[each].stmt.origin: "the parallel loop" for _, each in ((site, var), *others)}
        related |= {each.stmt.origin: "and here" for each, _ in others if each.stmt is not site.stmt}
        yield finding(
            "parallel-indexed-local",
            site.origin,
            f"`{site.buffer.name}` is private to each thread, but its index uses `{var.name}` of a `T.Parallel` "
            "loop, whose iterations are spread over the threads. Allocate it with `T.alloc_fragment`, "
            "or loop with `T.serial`.",
            related=related.items(),
            any_size=True,
        )


def _parallel_index(facts: Facts, site: Site, sites: list[Site]) -> Var | None:
    spread = site.context.variables("parallel")
    if not spread:
        return None
    found = facts.of(survey)
    used = spread & {var for start in site.region.starts for var in found.resolve(start).vars}
    # TileLang does not look through a name. A buffer that stays within the loop is then working scratch space.
    named = any(
        stmt.value.vars & used and not isinstance(stmt.value, Var)
        for parent in site.context.parents
        for block in parent.blocks()
        for stmt in block
        if isinstance(stmt, Let) and stmt.var.name in facts.text(site.origin.span)
    )
    if not used or (named and all(other.context.parallel is site.context.parallel for other in sites)):
        return None
    return min(used, key=lambda var: var.order)
