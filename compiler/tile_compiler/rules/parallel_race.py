"""Two iterations of a `T.Parallel` loop, or two threads, touch one element, and one of them writes it.

Iterations run on different threads in no fixed order, so `total[r] += x[r, c]` is no reduction: updates are lost.
TileLang compiles it without a word. Use `T.reduce_sum`, a reducer or `T.atomic_add`. A statement outside
`T.Parallel` runs in every thread, and races in the same way. Storing one value many times is left alone.
A sum in `T.alloc_var` or `T.alloc_local` does not race, but each thread then has only its own share of the total.

Bad:

```python
import tilelang.language as T


@T.prim_func
def row_sums(x: T.Tensor((8, 128), "float32"), total: T.Tensor((8,), "float32")):
    with T.Kernel(1, threads=128):
        for r, c in T.Parallel(8, 128):
            total[r] += x[r, c]
```

Good:

```python
import tilelang.language as T


@T.prim_func
def row_sums(x: T.Tensor((8, 128), "float32"), total: T.Tensor((8,), "float32")):
    with T.Kernel(1, threads=128):
        for r, c in T.Parallel(8, 128):
            T.atomic_add(total[r], x[r, c])
```
"""

from collections.abc import Iterator
from math import prod

from tile_compiler.analysis.collisions import Rivals
from tile_compiler.analysis.sites import Context, Site, survey
from tile_compiler.analysis.solver import Budget
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import constant
from tile_compiler.ir.statements import For, Parallel, Store
from tile_compiler.ops.reducer import DeclareReducer
from tile_compiler.rules._lost_updates import lost_updates
from tile_compiler.rules._races import STEPS_PER_KERNEL, Race, Search, predicted_layout, report
from tile_compiler.syntax.tree import WORD
from tile_compiler.targets import WARP

SEVERITY = "error"
SUPERSEDES = ("block-race", "grid-coverage", "layout-conflict", "sub-byte-race", "uninitialized-read")


def check(facts: Facts) -> Iterator[Finding]:
    found = facts.of(survey)
    reducers = {stmt.buffer for stmt in found.contexts if isinstance(stmt, DeclareReducer)}
    budget = Budget(STEPS_PER_KERNEL)
    loops: dict[Parallel, list[Site]] = {}
    for stmt, context in found.contexts.items():
        sites = found.by_statement[stmt]
        if not sites or not context.launch:
            continue
        if loop := context.parallel:
            loops.setdefault(loop, []).extend(site for site in sites if site.buffer.storage not in reducers)
        elif isinstance(stmt, Store) and stmt.buffer.scope in (Scope.SHARED, Scope.GLOBAL):
            yield from _between_threads(facts, sites, context, budget)
    for loop, sites in loops.items():
        yield from _between_iterations(facts, loop, sites, budget)
    if facts.kernel.target.family == "cuda":
        yield from lost_updates(facts)


def _per_thread(buffer: Buffer) -> bool:
    return buffer.scope in (Scope.LOCAL, Scope.VAR)


def _between_iterations(facts: Facts, loop: Parallel, sites: list[Site], budget: Budget) -> Iterator[Finding]:
    found = facts.of(survey)
    outside = found.contexts[loop]
    threads = outside.variables("thread") if facts.kernel.target.family == "cuda" else frozenset()
    block = prod(each.extent.hi for each in outside.loops if each.var in threads)

    def follows_layout(site: Site) -> bool:
        """It names the thread index, which the layout ties to the iteration."""
        guards = site.context.guards[len(outside.guards) :]
        parts = (*site.region.starts, *(guard.condition for guard in guards))
        return any(found.resolve(part).vars & threads for part in parts)

    def unordered(write: Site, other: Site) -> bool:
        if not isinstance(write.stmt, Store) or follows_layout(write) or follows_layout(other):
            return False
        if write.buffer.scope is Scope.FRAGMENT:
            return write.stmt is other.stmt and write.region == other.region  # The rest is the layout's business.
        # TileLang puts a barrier between statements, which orders them if each thread has just one iteration.
        one_round = write.buffer.scope is Scope.SHARED and prod(extent.lo for extent in loop.extents) <= block
        return write.stmt is other.stmt or not one_round

    rivals = Rivals(loop.vars, frozenset(each.var for each in outside.loops))
    for race in Search(facts, rivals, _per_thread, unordered, budget).races(sites):
        if not race.is_update or _on_two_threads(facts, loop, race):
            yield report(facts, "parallel-race", race, "iterations", _advice(race))


def _on_two_threads(facts: Facts, loop: Parallel, race: Race) -> bool:
    """An update is safe if the layout gives one thread all the iterations that share its element."""
    layout = predicted_layout(facts, loop) if facts.kernel.target.family == "cuda" else None
    if layout is None:
        return race.write.buffer.scope is not Scope.FRAGMENT
    used = {var for start in race.write.region.starts for var in facts.of(survey).resolve(start).vars}
    first, second = (
        [point.get(var, 0) for var in loop.vars] for point in race.collision[:2] if isinstance(point, dict)
    )
    along = [at if var in used else var for var, at in zip(loop.vars, second, strict=True)]
    return constant(layout.owner(along) - layout.owner(first)) != 0


def _between_threads(facts: Facts, sites: list[Site], context: Context, budget: Budget) -> Iterator[Finding]:
    """Within one statement only: TileLang itself puts barriers between statements."""
    threads = tuple(loop.var for loop in context.loops if loop.kind == "thread")
    if facts.kernel.target.family != "cuda" or not threads or _runs_once(facts, sites, context):
        return
    shared = context.variables("block", "serial")
    # A warp runs one statement in step, so its threads all read before any writes.
    for rivals, unordered in (
        (Rivals(threads, shared, WARP), lambda write, other: write is not other),
        (Rivals(threads, shared), lambda write, other: write is other),
    ):
        for race in Search(facts, rivals, _per_thread, unordered, budget).races(sites):
            advice = f"Outside `T.Parallel`, every thread runs this statement. {_advice(race)}"
            yield report(facts, "parallel-race", race, "threads", advice)
            return


def _runs_once(facts: Facts, sites: list[Site], context: Context) -> bool:
    """Outside a pipeline, TileLang gives one thread a store that reads a fragment and names no block or thread."""
    if not any(site.buffer.scope is Scope.FRAGMENT for site in sites):
        return False
    if any(isinstance(parent, For) and parent.stages for parent in context.parents):
        return False
    # The text decides, since TileLang does not look through a name as we do.
    names = {var.name for var in context.variables("block", "thread")}
    return names.isdisjoint(WORD.findall(facts.text(sites[0].stmt.origin.span)))


def _advice(race: Race) -> str:
    if race.is_update:
        fragment = race.write.buffer.scope is Scope.FRAGMENT
        return f"Use `T.reduce_sum` and its like, or {'`T.alloc_reducer`' if fragment else '`T.atomic_add`'}."
    if race.other.mode == "write":
        return "Give each its own element, or let only one of them write."
    return "Write to a second buffer, or split the two accesses into separate loops."
