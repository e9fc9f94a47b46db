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
from tile_compiler.analysis.sites import Site, core_of, survey
from tile_compiler.analysis.solver import Budget
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding
from tile_compiler.ir.arith import walk
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Call
from tile_compiler.ir.statements import Allocate, Evaluate, Launch, Opaque, Stmt, While
from tile_compiler.ops.ascend.sync import CrossFlag, SyncAll
from tile_compiler.ops.barrier import Barrier
from tile_compiler.ops.mbarrier import InitBarriers
from tile_compiler.rules._races import STEPS_PER_KERNEL, Race, Search, report

SEVERITY = "error"
FAMILIES = ("cuda", "ascend-a2", "ascend-950")
"""On a CPU, which is among the other targets, blocks run in order."""
SUPERSEDES = ("grid-coverage", "uninitialized-read")


def check(facts: Facts) -> Iterator[Finding]:
    found, budget = facts.of(survey), Budget(STEPS_PER_KERNEL)
    launches: dict[Launch, list[Stmt]] = {}
    for stmt, context in found.contexts.items():
        if context.launch:
            launches.setdefault(context.launch, []).append(stmt)
    for launch, inside in launches.items():
        if not any(isinstance(stmt, While) and not stmt.condition.pure and _polls(facts, stmt) for stmt in inside):
            yield from _in_launch(facts, launch, inside, budget)


def _in_launch(facts: Facts, launch: Launch, inside: list[Stmt], budget: Budget) -> Iterator[Finding]:
    found = facts.of(survey)
    sites = [site for stmt in inside for site in found.by_statement[stmt] if site.buffer.scope is Scope.GLOBAL]
    outside = frozenset(loop.var for loop in found.contexts[launch].loops)
    own = {stmt.buffer for stmt in inside if isinstance(stmt, Allocate)}

    def per_block(buffer: Buffer) -> bool:
        return buffer.scope is not Scope.GLOBAL or buffer.storage in own

    def per_core(buffer: Buffer) -> bool:
        return per_block(buffer) and buffer.scope is not Scope.SHARED

    unordered = _same_write if any(map(_orders_blocks, inside)) else _any_pair
    races = list(Search(facts, Rivals(launch.block_vars, outside), per_block, unordered, budget).races(sites))
    yield from (report(facts, "block-race", race, "blocks", _advice(race, "block")) for race in races)
    if facts.kernel.target.family != "cuda" and launch.thread_vars:
        reported = {race.write.buffer.storage for race in races}
        sites = [site for site in sites if site.buffer.storage not in reported and core_of(site) != "cube"]
        rivals = Rivals(launch.thread_vars, outside.union(launch.block_vars))
        unordered = _same_write if any(isinstance(stmt, CrossFlag | SyncAll) for stmt in inside) else _any_pair
        for race in Search(facts, rivals, per_core, unordered, budget).races(sites):
            yield report(facts, "block-race", race, "vector cores", _advice(race, "core"))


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


def _advice(race: Race, rival: str) -> str:
    first, second, _ = race.collision
    differing = next(var for var in race.rivals.racing if first.get(var, 0) != second.get(var, 0))
    if race.other.mode == "atomic":
        return "Initialise it before the launch."
    if race.other.mode == "read" and not race.is_update:
        return f"Write to another tensor, or keep each {rival} to its own part."
    if any(differing in start.vars for start in race.write.region.starts):
        return f"Make `{differing.name}` step by the whole tile, or use `T.atomic_add` if these are partial sums."
    return f"Index it by `{differing.name}` as well, or use `T.atomic_add` if these are partial sums."
