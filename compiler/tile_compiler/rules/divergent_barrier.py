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

import itertools
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from tile_compiler.analysis.cells import unfold
from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.proofs import decidable, find
from tile_compiler.analysis.sites import Context, survey
from tile_compiler.analysis.solver import Box, Point, computable, narrowed, solve
from tile_compiler.analysis.threads import Threads, lowest
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.arith import all_of, binary, negate, substitute, walk
from tile_compiler.ir.expr import TRUE, ZERO, Binary, Expr, Unknown, constant, index
from tile_compiler.ir.statements import Assume, If, Launch, Stmt
from tile_compiler.ops.barrier import Barrier
from tile_compiler.rules._mbarriers import starved_barriers
from tile_compiler.rules._text import show_point
from tile_compiler.targets import WARP

SEVERITY = "error"
FAMILIES = ("cuda",)
SUPERSEDES = ("parallel-race",)

_MAX_ITERATIONS = 64


class Arrivals(NamedTuple):
    """Who reaches one barrier, in one block."""

    barrier: Barrier
    rounds: list[tuple[int, int]]
    """`(threads, times)`."""
    unknown: frozenset[Expr]
    """Conditions and extents that are the same for all threads, and were taken to be true and 1."""

    def count(self, thread: int) -> int:
        return sum(times for threads, times in self.rounds if threads >> thread & 1)


def check(facts: Facts) -> Iterator[Finding]:
    launches: dict[Launch, list[Barrier]] = {}
    for stmt, context in facts.of(survey).contexts.items():
        if isinstance(stmt, Barrier) and stmt.group != "warp" and context.launch and not context.parallel:
            launches.setdefault(context.launch, []).append(stmt)
    for launch, barriers in launches.items():
        threads = Threads(launch)
        if threads.count:
            local = [barrier for barrier in barriers if barrier.group == "block"]
            yield from _whole_block(facts, launch, threads, [barrier for barrier in local if barrier.count is None])
            yield from _named(facts, threads, [barrier for barrier in local if barrier.count is not None])
        yield from _whole_grid(facts, [barrier for barrier in barriers if barrier.group == "grid"])
    yield from starved_barriers(facts)


def _report(facts: Facts, barrier: Barrier, message: str) -> Finding:
    context = facts.of(survey).contexts[barrier]
    causes: list[Stmt] = [guard.stmt for guard in context.guards if not isinstance(guard.stmt, Assume)]
    causes += [loop.stmt for loop in context.loops if not facts.of(dependence).uniform(loop.extent)]
    related = [(stmt.origin, "not all get past this") for stmt in dict.fromkeys(causes)]
    because = [parent.origin for parent in context.parents]
    return finding("divergent-barrier", barrier.origin, message, related=related, because=because)


def _whole_block(facts: Facts, launch: Launch, threads: Threads, barriers: list[Barrier]) -> Iterator[Finding]:
    groups: dict[int, list[Barrier]] = {}
    for barrier in barriers:
        context = facts.of(survey).contexts[barrier]
        if facts.of(dependence).converged(context):
            continue
        group = _awaited(facts, threads, context) if barrier.id is None else threads.all
        if group.bit_count() % WARP and group != threads.all:
            message = f"Only {group.bit_count()} of the {threads.count} threads reach this barrier, and one for part"
            yield _report(
                facts, barrier, f"{message} of a block needs whole warps of {WARP}. Move it out of the branch."
            )
        else:
            groups.setdefault(group, []).append(barrier)
    for group, members in groups.items():
        for block in _blocks(facts, launch, members):
            if report := _unequal(facts, threads, group, members, block):
                yield report
                break


def _awaited(facts: Facts, threads: Threads, context: Context) -> int:
    """The threads that TileLang makes the barrier wait for: all, unless branches narrow the thread index's range."""
    found = facts.of(survey)
    conditions = [found.resolve(guard.condition) for guard in context.guards if guard.stmt in context.parents]
    conditions = [condition for condition in conditions if condition.vars <= threads.variables and condition.pure]
    # It reads the range off comparisons with the index itself, once they are simplified.
    box: Box = {}
    narrowed([condition for condition in conditions if "floormod" not in _operators(condition)], box)
    return (threads.where(all_of(conditions), {}) or 0) if box else threads.all


def _operators(condition: Expr) -> set[str]:
    return {node.op for node in walk(condition) if isinstance(node, Binary)}


def _blocks(facts: Facts, launch: Launch, barriers: list[Barrier]) -> Iterator[Point]:
    """The first and the last, which is the ragged one."""
    first = dict.fromkeys(launch.block_vars, 0)
    last = {var: var.hi if constant(extent) else 0 for var, extent in zip(launch.block_vars, launch.grid, strict=False)}
    yield from [first] if first == last else [first, last]
    # A check of each thread against a size given at launch is there because some sizes end within a block.
    found, sizes = facts.of(survey), {var for extent in launch.grid for var in extent.vars}
    context = found.contexts[barriers[0]]
    if len(barriers) == 1 and sizes and all(guard.stmt in context.parents for guard in context.guards):
        for condition in (unfold(facts, guard.condition) for guard in context.guards):
            if (
                computable(condition)
                and condition.vars & sizes
                and condition.vars <= {*sizes, *first, *launch.thread_vars}
            ):
                lowest_in = substitute(condition, dict.fromkeys(launch.thread_vars, ZERO))
                highest_in = substitute(condition, {var: index(var.hi) for var in launch.thread_vars})
                inside = [binary("lt", *pair) for pair in zip(launch.block_vars, launch.grid, strict=False)]
                if point := solve([lowest_in, negate(highest_in), *filter(computable, inside)]).point:
                    yield {**first, **point}


def _unequal(facts: Facts, threads: Threads, group: int, barriers: list[Barrier], block: Point) -> Finding | None:
    every = []
    for barrier in barriers:
        arrivals = _arrivals(facts, threads, barrier, block, whole=len(barriers) > 1)
        if arrivals is None:
            return None
        every.append(arrivals)
    if len({arrivals.unknown for arrivals in every}) > 1:
        return None
    for arrivals in every:
        for present in {reached for reached, _ in arrivals.rounds if reached and group & ~reached}:
            a, b = lowest(present), lowest(group & ~present)
            more, fewer = (sum(each.count(thread) for each in every) for thread in (a, b))
            if more > fewer:
                counts = f"thread {a} reaches {more} and thread {b} reaches {fewer}"
                if any(var not in facts.of(survey).loops or at for var, at in block.items()):
                    counts += f" when `{show_point(block, block)}`"
                return _report(
                    facts,
                    arrivals.barrier,
                    f"The threads do not all reach the same number of barriers ({counts}), so the block can hang. "
                    "Move the barrier to where every thread runs it.",
                )
    return None


def _arrivals(facts: Facts, threads: Threads, barrier: Barrier, block: Point, whole: bool) -> Arrivals | None:
    """Unless `whole`, long loops are cut short."""
    found = facts.of(survey)
    context = found.contexts[barrier]
    serial = [loop for loop in context.loops if loop.kind == "serial"]
    conditions = [guard.condition for guard in context.guards if not isinstance(guard.stmt, Assume)]
    conditions += [binary("lt", loop.var, loop.extent) for loop in serial if not isinstance(loop.extent, Unknown)]
    known = []
    unknown: set[Expr] = {loop.extent for loop in serial if isinstance(loop.extent, Unknown)}
    for condition in (unfold(facts, condition) for condition in conditions):
        if decidable(facts, condition, frozenset(block)):
            known.append(condition)
        elif facts.of(dependence).uniform(condition):
            unknown.add(condition)
        else:
            return None
    condition = all_of(known)
    stepped = [loop.var for loop in serial if loop.var in condition.vars]
    if whole and prod(var.hi + 1 for var in stepped) > _MAX_ITERATIONS:
        return None
    times = prod(constant(loop.extent) or 1 for loop in serial if loop.var not in stepped)
    ranges = [range(min(var.hi + 1, _MAX_ITERATIONS)) for var in stepped]
    rounds = []
    for values in itertools.islice(itertools.product(*ranges), _MAX_ITERATIONS):
        reached = threads.where(condition, {**block, **dict(zip(stepped, values, strict=True))})
        if reached is None:
            return None
        rounds.append((reached, times))
    return Arrivals(barrier, rounds, frozenset(unknown))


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
                yield _report(facts, barrier, f"{message}. `arrive_count` must be the threads that do, in whole warps.")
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
                yield _report(facts, barriers[0], f"{message}. Move it to where every block runs it.")
                return
