"""Counts the block barriers that each thread reaches."""

import itertools
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from tile_compiler.analysis.cells import unfold
from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.proofs import decidable
from tile_compiler.analysis.rehearsal import visits
from tile_compiler.analysis.sites import Context, survey
from tile_compiler.analysis.solver import Box, Point, computable, narrowed, solve
from tile_compiler.analysis.threads import Threads, lowest
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.arith import all_of, binary, loads, negate, substitute, unflatten, walk
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import ZERO, Binary, Expr, Unknown, constant, index
from tile_compiler.ir.statements import Assume, Launch, Stmt
from tile_compiler.ops.barrier import Barrier
from tile_compiler.rules._text import show_point
from tile_compiler.targets import WARP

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


def report_barrier(facts: Facts, barrier: Barrier, message: str) -> Finding:
    context = facts.of(survey).contexts[barrier]
    causes: list[Stmt] = [guard.stmt for guard in context.guards if not isinstance(guard.stmt, Assume)]
    causes += [loop.stmt for loop in context.loops if not facts.of(dependence).uniform(loop.extent)]
    related = [(stmt.origin, "not all get past this") for stmt in dict.fromkeys(causes)]
    because = [parent.origin for parent in context.parents]
    return finding("divergent-barrier", barrier.origin, message, related=related, because=because)


def unequal_counts(facts: Facts, launch: Launch, threads: Threads, barriers: list[Barrier]) -> Iterator[Finding]:
    groups: dict[int, list[Barrier]] = {}
    for barrier in barriers:
        context = facts.of(survey).contexts[barrier]
        if facts.of(dependence).converged(context):
            continue
        group = _awaited(facts, threads, context) if barrier.id is None else threads.all
        if group.bit_count() % WARP and group != threads.all:
            message = f"Only {group.bit_count()} of the {threads.count} threads reach this barrier, and one for part"
            yield report_barrier(
                facts, barrier, f"{message} of a block needs whole warps of {WARP}. Move it out of the branch."
            )
        else:
            groups.setdefault(group, []).append(barrier)
    for group, members in groups.items():
        for block in _blocks(facts, launch, members):
            if report := _unequal(facts, threads, group, members, block) or _rehearsed(facts, group, members, block):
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
                return _report_counts(facts, arrivals.barrier, {a: more, b: fewer}, block)
    return None


def _rehearsed(facts: Facts, group: int, barriers: list[Barrier], block: Point) -> Finding | None:
    """For barriers in a `while` loop or under a test of a variable, which have no closed form."""
    contexts = [facts.of(survey).contexts[barrier] for barrier in barriers]
    launch = contexts[0].launch
    read = (load for context in contexts for guard in context.guards for load in loads(guard.condition))
    if not group or not launch or not any(load.buffer.scope is Scope.VAR for load in read):
        return None
    counts = {}
    for thread in (lowest(group), group.bit_length() - 1):
        indices = unflatten(thread, launch.threads[: len(launch.thread_vars)][::-1])[::-1]
        point = {**block, **{var: at.lo for var, at in zip(launch.thread_vars, indices, strict=True)}}
        if (reached := visits(facts, launch, point, set(barriers))) is None:
            return None
        counts[thread] = reached
    return _report_counts(facts, barriers[0], counts, block) if len(set(counts.values())) > 1 else None


def _report_counts(facts: Facts, barrier: Barrier, counts: dict[int, int], block: Point) -> Finding:
    witness = " and ".join(f"thread {thread} reaches {count}" for thread, count in counts.items())
    if any(at or var not in facts.of(survey).loops for var, at in block.items()):
        witness += f" when `{show_point(block, block)}`"
    return report_barrier(
        facts,
        barrier,
        f"The threads do not all reach the same number of barriers ({witness}), so the block can hang. "
        "Move the barrier to where every thread runs it.",
    )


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
