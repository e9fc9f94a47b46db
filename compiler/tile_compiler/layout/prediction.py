"""Replays TileLang's own free step, for rules that must know what it will choose, or that it will fail.

Our search is free to do better: it pads, and prefers a layout under which a careless update comes out right. TileLang
starts from each loop in turn, never pads, and keeps the attempt that spills least and then has the fewest registers.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

from tile_compiler.ir.arith import walk
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Call
from tile_compiler.ir.statements import For, If, While
from tile_compiler.layout.algebra import Layout, replicated
from tile_compiler.layout.derive import AXES, has_static_slots, toward_loop
from tile_compiler.layout.inference import Inference
from tile_compiler.layout.obstacles import (
    Obstacle,
    deriving_obstacle,
    following_obstacle,
    outside_obstacle,
    serial_obstacle,
)
from tile_compiler.layout.partition import halvings
from tile_compiler.layout.problem import Spread, Use
from tile_compiler.layout.propagation import Solution
from tile_compiler.layout.results import Fragment
from tile_compiler.layout.search import uses_of
from tile_compiler.layout.witnesses import Stray, stray_of_use

Widths = Mapping[Spread, int]

_WIDEST_RUN = 16


class Failure(NamedTuple):
    """A place where TileLang is proved to get no further."""

    spread: Spread
    use: Use
    cause: Stray | Obstacle | None
    """A stray proves that the access conflicts with the loop's layout. None: the loop does not split evenly."""
    fragments: Mapping[Buffer, Fragment]
    """The layouts that it had by then."""
    source: Use | None = None
    """The access that the loop took its layout from or, for a truncated fragment, one that needs the rest."""
    forced: bool = False
    """It is met before the free step, so only this statement and what fixed its fragments have a part in it."""


class Attempt(NamedTuple):
    solution: Solution | None
    """None if TileLang drops the attempt, or we cannot follow it."""
    failure: Failure | None = None
    """Beside a solution, TileLang finds out only after it has chosen."""


class Replay:
    """The free step for one group of loops and reductions that fragments tie together."""

    def __init__(self, inference: Inference, member: Spread) -> None:
        self.inference = inference
        self.group = [spread for spread in inference.connected(member) if not spread.is_fill or spread is member]

    def widths(self) -> Iterator[Widths]:
        """Ours first. Calls, conditions and inner loops can change a loop's vectors in ways that we do not follow."""
        yield {}
        if unsure := [spread for spread in self.group if _width_is_unsure(spread)]:
            for cap in halvings(_WIDEST_RUN):
                yield {spread: min(cap, self._widest_possible(spread)) for spread in unsure}

    def _widest_possible(self, spread: Spread) -> int:
        if any(isinstance(stmt, For) for stmt, _ in spread.body):
            return max(width for width in halvings(_WIDEST_RUN) if prod(spread.shape) % width == 0)
        return self.inference.widest(spread)

    def attempts(self, widths: Widths) -> Iterator[Attempt]:
        """In TileLang's order. Starting from a reduction, or a loop that is settled, is starting from the first."""
        left = [spread for spread in self.group if spread not in self.inference.forced.layouts and not spread.result]
        return (self._attempt(root, widths) for root in left or self.group[:1])

    def best(self, attempts: Sequence[Attempt]) -> Attempt | None:
        solved = [(self._cost(each.solution), number) for number, each in enumerate(attempts) if each.solution]
        return attempts[min(solved)[1]] if solved else None

    def _attempt(self, root: Spread, widths: Widths) -> Attempt:
        solution, late, done = self.inference.forced.copy(), None, set(self.inference.forced.layouts)
        members = set(self.group)
        for start in (root, *self.group):
            queue = deque([start])
            while queue:
                spread = queue.popleft()
                source = solution.source(spread)
                if spread in done or spread not in members or (spread.result and not source):
                    continue
                done.add(spread)
                if source and (failure := self._unfollowable(solution, spread, source)):
                    if not _passes_unnoticed(failure):
                        return Attempt(None, failure)
                    late = late or failure
                    continue
                layout = solution.follow(spread, source) if source else self._chosen(solution, spread, widths)
                if not layout:
                    return Attempt(None, late)
                if (stop := self._misfit(solution, spread, layout, source)) is not None:
                    return Attempt(None, stop.failure or late)
                laid_out = solution.assign(spread, layout, source, certain=False)
                for use in spread.uses:
                    if use.storage in solution.fragments or not all(at.vars <= set(AXES) for at in use.pattern):
                        continue
                    if use.writes or not use.is_plain:
                        return Attempt(None, late)
                    # What is broadcast to no regular set of threads is given to all of them.
                    whole = replicated(use.shape, layout.thread_range)
                    solution.fragments[use.storage] = Fragment(whole, use.origin, "chosen", False)
                    laid_out.append(use.storage)
                for storage in laid_out:
                    queue.extendleft(user for user in solution.users[storage] if user not in queue)
        complete = all(use.storage in solution.fragments for spread in self.group for use in uses_of(spread))
        return Attempt(solution if complete else None, late)

    def _unfollowable(self, solution: Solution, spread: Spread, source: Use) -> Failure | None:
        held = solution.fragments[source.storage].layout
        obstacle = (
            serial_obstacle(self.inference.problem.survey, spread, source, held)
            or following_obstacle(spread, source, held)
            or outside_obstacle(spread, source, held)
        )
        return obstacle and Failure(spread, source, obstacle, solution.fragments)

    def _misfit(self, solution: Solution, spread: Spread, layout: Layout, source: Use | None) -> Attempt | None:
        """Only fragments that already have a layout are checked, which is how a careless update gets through."""
        fragments = solution.fragments
        for use in spread.uses:
            if use.storage not in fragments and (obstacle := deriving_obstacle(spread, use, layout)):
                return Attempt(None, Failure(spread, use, obstacle, fragments))
        if not source and spread.uses and layout.padded != layout.shape:
            return Attempt(None, Failure(spread, spread.uses[0], None, fragments))
        missed = solution.uncovered(spread, layout)
        for use in missed:
            if stray := stray_of_use(spread, layout, use, fragments[use.storage].layout):
                return Attempt(None, Failure(spread, use, stray, fragments, source))
        return Attempt(None) if missed else None

    def _chosen(self, solution: Solution, spread: Spread, widths: Widths) -> Layout | None:
        """Its usual partition, unless following a copied fragment is the only way, or the only way without spilling."""
        usual = self.inference.search.usual(spread, widths.get(spread))
        reads = [(use, held) for use, held in solution.known(spread.uses) if any(at.vars for at in use.pattern)]
        if not reads:
            return usual
        use, held = max(reads, key=lambda read: len(read[0].pattern))
        followed = toward_loop(held.layout, use.pattern, spread.shape, spread.threads)
        if not followed:
            return None if solution.uncovered(spread, usual) else usual
        fitting = [each for each in (usual, followed) if not solution.uncovered(spread, each)]
        return min(fitting, key=lambda each: _spills(solution, spread, each) > 0, default=followed)

    def _cost(self, solution: Solution) -> tuple[int, int]:
        solved = [spread for spread in self.group if spread in solution.layouts]
        spills = sum(_spills(solution, spread, solution.layouts[spread]) for spread in solved)
        return spills, sum(fragment.layout.slot_count for fragment in solution.fragments.values())


def predictions(inference: Inference, spread: Spread) -> list[Solution | None]:
    """What TileLang may choose for the loops tied to this one. None stands for finding no layout that we can follow."""
    replay = Replay(inference, spread)
    chosen = [replay.best(list(replay.attempts(widths))) for widths in replay.widths()]
    return [attempt.solution if attempt and not attempt.failure else None for attempt in chosen]


def certain_layout(inference: Inference, spread: Spread) -> Layout | None:
    """Which threads TileLang gives the iterations to, if that is known."""
    if spread in inference.solution.fixed:
        return inference.solution.layouts[spread]
    together = all(member.threads == spread.threads for member in inference.connected(spread))
    if spread.dynamic or not together or not inference.is_known(spread):
        return None
    layouts = {solution.layouts.get(spread) if solution else None for solution in predictions(inference, spread)}
    return layouts.pop() if len(layouts) == 1 else None


def _passes_unnoticed(failure: Failure) -> bool:
    """While it chooses, TileLang inverts a loop's layout only to check a write or a second fragment against it."""
    spread, loop = failure.spread, failure.cause.loop if isinstance(failure.cause, Obstacle) else None
    inner = loop is not None and any(stmt is loop.stmt for stmt, _ in spread.body)
    alone = all(use.storage is failure.use.storage and not use.writes for use in spread.uses)
    return alone and not inner and prod(failure.use.shape) % prod(spread.shape) == 0


def _width_is_unsure(spread: Spread) -> bool:
    nodes = (node for stmt, _ in spread.body for each in stmt.expressions() for node in walk(each, skip_pure=True))
    branches = spread.owner is spread.stmt and any(isinstance(stmt, For | While | If) for stmt, _ in spread.body)
    return branches or any(isinstance(node, Call) for node in nodes)


def _spills(solution: Solution, spread: Spread, layout: Layout) -> int:
    return sum(not has_static_slots(held.layout, layout, use.pattern) for use, held in solution.known(spread.uses))
