"""Threads of one block reach different numbers of barriers.

`T.sync_threads()` waits for the whole block, so the kernel hangs, or threads pair up barriers that were not meant to
meet. One barrier in each arm of a branch is a pair. Under a fixed range of the thread index, such as `tx < 64`,
TileLang makes the barrier one for just those threads, which must then be whole warps. A named barrier must be reached
by exactly its `arrive_count` threads, and `T.sync_grid()` by every block. A `T.alloc_barrier` that is waited on must
get as many arrivals as it counts.

Bad:

```python
import tilelang.language as T


@T.prim_func
def total(x: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        lane = T.get_thread_binding()
        pool = T.alloc_shared((128,), "float32")
        T.copy(x, pool)
        for level in T.serial(7):
            if lane < 64 >> level:
                pool[lane] += pool[lane + (64 >> level)]
                T.sync_threads()
        x[lane] = pool[0]
```

Good:

```python
import tilelang.language as T


@T.prim_func
def total(x: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        lane = T.get_thread_binding()
        pool = T.alloc_shared((128,), "float32")
        T.copy(x, pool)
        for level in T.serial(7):
            if lane < 64 >> level:
                pool[lane] += pool[lane + (64 >> level)]
            T.sync_threads()
        x[lane] = pool[0]
```
"""

from collections.abc import Iterator

from tile_compiler.analysis.cells import unfold
from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.proofs import decidable, find
from tile_compiler.analysis.sites import survey
from tile_compiler.analysis.threads import Threads
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding
from tile_compiler.ir.arith import negate
from tile_compiler.ir.expr import TRUE, constant
from tile_compiler.ir.statements import If, Launch
from tile_compiler.ops.barrier import Barrier
from tile_compiler.rules._barrier_counts import report_barrier, unequal_counts
from tile_compiler.rules._mbarriers import starved_barriers
from tile_compiler.rules._text import show_point
from tile_compiler.targets import WARP

SEVERITY = "error"
FAMILIES = ("cuda",)
SUPERSEDES = ("parallel-race",)


def check(facts: Facts) -> Iterator[Finding]:
    launches: dict[Launch, list[Barrier]] = {}
    for stmt, context in facts.of(survey).contexts.items():
        if isinstance(stmt, Barrier) and stmt.group != "warp" and context.launch and not context.parallel:
            launches.setdefault(context.launch, []).append(stmt)
    for launch, barriers in launches.items():
        threads = Threads(launch)
        if threads.count:
            local = [barrier for barrier in barriers if barrier.group == "block"]
            yield from unequal_counts(facts, launch, threads, [barrier for barrier in local if barrier.count is None])
            yield from _named(facts, threads, [barrier for barrier in local if barrier.count is not None])
        yield from _whole_grid(facts, [barrier for barrier in barriers if barrier.group == "grid"])
    yield from starved_barriers(facts)


def _named(facts: Facts, threads: Threads, barriers: list[Barrier]) -> Iterator[Finding]:
    by_id: dict[int, list[Barrier]] = {}
    for barrier in barriers:
        number = None if barrier.id is None else constant(barrier.id)
        if number is None:
            return  # It may stand for any of the others.
        by_id.setdefault(number, []).append(barrier)
    for number, members in by_id.items():
        reaching = [threads.reaching(facts, facts.of(survey).contexts[barrier]) for barrier in members]
        anyone = 0
        for reached in reaching:
            anyone |= reached
        for barrier, reached in zip(members, reaching, strict=True):
            expected = constant(barrier.count) if barrier.count else None
            if expected is None or not reached:
                continue
            exact = all(_settled(facts, threads, barrier))
            arriving = reached.bit_count() if exact and reached.bit_count() > expected else anyone.bit_count()
            if arriving < expected or (exact and reached.bit_count() > expected) or expected % WARP:
                message = f"Barrier {number} waits for {expected} threads, but {arriving} arrive at it"
                yield report_barrier(
                    facts, barrier, f"{message}. `arrive_count` must be the threads that do, in whole warps."
                )
                break


def _settled(facts: Facts, threads: Threads, barrier: Barrier) -> Iterator[bool]:
    """For each condition on the way, whether it picks threads by their index alone, or does not pick at all."""
    found = facts.of(survey)
    for guard in found.contexts[barrier].guards:
        condition = unfold(facts, guard.condition)
        by_index = condition.vars <= threads.variables and decidable(facts, condition)
        yield by_index or facts.of(dependence).uniform(condition)


def _whole_grid(facts: Facts, barriers: list[Barrier]) -> Iterator[Finding]:
    if len(barriers) != 1:
        return
    context = facts.of(survey).contexts[barriers[0]]
    blocks = context.variables("block")
    for number, guard in enumerate(context.guards):
        condition = facts.of(survey).resolve(guard.condition)
        if isinstance(guard.stmt, If) and condition.vars and condition.vars <= blocks:
            outside = context._replace(guards=context.guards[:number])
            if (point := find(facts, outside, negate(condition))) is not None and find(
                facts, context, TRUE
            ) is not None:
                message = f"Block `{show_point(point, blocks)}` skips this grid barrier, so the others wait for ever"
                yield report_barrier(facts, barriers[0], f"{message}. Move it to where every block runs it.")
                return
