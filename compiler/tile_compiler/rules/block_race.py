"""Two blocks, or Ascend's two vector cores, touch one element of a tensor, and one of them writes it.

Blocks run in no fixed order. The usual causes are a block index missing from the output's index, partial sums
that are stored where they should be added atomically, and an output that is cleared in the launch that adds to it.
Blocks that all store the same value are left alone, and so is what a grid barrier or a lock may order.

Bad:

```python
import tilelang.language as T


@T.prim_func
def column_sums(x: T.Tensor((64, 128), "float32"), total: T.Tensor((128,), "float32")):
    with T.Kernel(64, threads=128) as row:
        for c in T.Parallel(128):
            total[c] += x[row, c]
```

Good:

```python
import tilelang.language as T


@T.prim_func
def column_sums(x: T.Tensor((64, 128), "float32"), total: T.Tensor((128,), "float32")):
    with T.Kernel(64, threads=128) as row:
        for c in T.Parallel(128):
            T.atomic_add(total[c], x[row, c])
```
"""

from collections.abc import Iterator

from tile_compiler.analysis.collisions import Rivals
from tile_compiler.analysis.sites import Site, survey
from tile_compiler.analysis.solver import Budget
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding
from tile_compiler.ir.arith import walk
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Call
from tile_compiler.ir.statements import Evaluate, Launch, Opaque, Section, Stmt, While
from tile_compiler.ops.ascend.sync import CrossFlag, SyncAll
from tile_compiler.ops.barrier import Barrier
from tile_compiler.ops.mbarrier import InitBarriers
from tile_compiler.rules._races import STEPS_PER_KERNEL, Race, Search, report

SEVERITY = "error"
SUPERSEDES = ("grid-coverage",)


def check(facts: Facts) -> Iterator[Finding]:
    found = facts.of(survey)
    budget = Budget(STEPS_PER_KERNEL)
    for launch in (stmt for stmt in found.contexts if isinstance(stmt, Launch)):
        inside = [stmt for stmt, context in found.contexts.items() if context.launch is launch]
        sites = [site for stmt in inside for site in found.by_statement[stmt] if site.buffer.scope is Scope.GLOBAL]
        outside = frozenset(loop.var for loop in found.contexts[launch].loops)
        own = {buffer for buffer, stmt in found.allocations.items() if found.contexts[stmt].launch is launch}

        def private(buffer: Buffer, own: set[Buffer] = own) -> bool:
            return buffer.scope is not Scope.GLOBAL or buffer.storage in own

        unordered = _same_write if any(map(_orders_blocks, inside)) else _any_pair
        if any(isinstance(stmt, While) and not stmt.condition.pure and _polls(facts, stmt) for stmt in inside):
            continue
        races = list(Search(facts, Rivals(launch.block_vars, outside), private, unordered, budget).races(sites))
        yield from (report("block-race", race, "blocks", _advice(race, "block")) for race in races)
        if facts.kernel.target.family.startswith("ascend") and launch.thread_vars:
            reported = {race.write.buffer.storage for race in races}
            sites = [site for site in sites if site.buffer.storage not in reported and not _on_cube(site)]
            rivals = Rivals(launch.thread_vars, outside.union(launch.block_vars))
            unordered = _same_write if any(isinstance(stmt, CrossFlag | SyncAll) for stmt in inside) else _any_pair
            for race in Search(facts, rivals, private, unordered, budget).races(sites):
                yield report("block-race", race, "vector cores", _advice(race, "core"))


def _any_pair(write: Site, other: Site) -> bool:
    return True


def _same_write(write: Site, other: Site) -> bool:
    """Rivals that meet at barriers still race where they run one statement at the same step."""
    return write.stmt is other.stmt and not any(loop.kind == "serial" for loop in write.context.loops)


def _orders_blocks(stmt: Stmt) -> bool:
    match stmt:
        case Barrier():
            return stmt.group in ("grid", "cluster")
        case InitBarriers():
            return stmt.cluster
        case CrossFlag():
            return stmt.mode == 0
        case Evaluate():
            return not stmt.value.pure
    return isinstance(stmt, SyncAll | Opaque)


def _polls(facts: Facts, loop: While) -> bool:
    """It may be waiting for another block, as a lock does."""
    found = facts.of(survey)
    waits = (loop, *loop.body)
    stateful = any(
        isinstance(node, Call) and not node.functional
        for stmt in waits
        for expression in stmt.expressions()
        for node in walk(expression, skip_pure=True)
    )
    return stateful or any(site.buffer.scope is Scope.GLOBAL for site in found.by_statement[loop])


def _on_cube(site: Site) -> bool:
    return any(isinstance(parent, Section) and parent.kind == "cube" for parent in site.context.parents)


def _advice(race: Race, rival: str) -> str:
    first, second, _ = race.collision
    differing = next(var for var in race.rivals.racing if first.get(var) != second.get(var))
    if race.other.mode == "atomic":
        return "initialise it before the launch"
    if race.other.mode == "read" and not race.is_update:
        return f"write to another tensor, or keep each {rival} to its own part"
    if any(differing in start.vars for start in race.write.region.starts):
        return f"make `{differing.name}` step by the whole tile, or use `T.atomic_add` if these are partial sums"
    return f"index it by `{differing.name}` as well, or use `T.atomic_add` if these are partial sums"
