"""Chooses the layouts that nothing dictates.

Loops that share fragments form a group. Each candidate partition of one loop is followed through its whole
group, and the cheapest outcome wins. TileLang tries every loop; we stop at the likeliest ones if they work.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import NamedTuple

from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.statements import Parallel
from tile_compiler.layout.algebra import Layout, replicated
from tile_compiler.layout.derive import AXES, has_static_slots, toward_fragment, toward_loop
from tile_compiler.layout.partition import dealt, run_length, shared_out, tiled
from tile_compiler.layout.problem import Spread, Use
from tile_compiler.layout.propagation import Solution, covers, reduction_plan
from tile_compiler.layout.results import Fragment

_MAX_ATTEMPTS = 24
"""For one group. The best so far is then taken, which is sound but may need exchanges."""


_MOST_SLOTS = 128


class Cost(NamedTuple):
    exchanges: bool
    bloated: int
    """Fragments that are both copied and too large for registers."""
    uncovered: int
    awkward: int
    """Reductions that shuffles cannot do, and accesses that push a fragment out of registers."""
    slots: int

    @property
    def is_clean(self) -> bool:
        return not (self.bloated or self.uncovered or self.awkward)


def uses_of(spread: Spread) -> list[Use]:
    return [*spread.uses, spread.result] if spread.result else spread.uses


class Search:
    def __init__(self, widest: Callable[[Spread], int]) -> None:
        self._widest = widest

    def complete(self, solution: Solution, spreads: Sequence[Spread]) -> Solution:
        solution = solution.copy()
        for spread in spreads:
            if spread not in solution.layouts:
                solution = self._best(solution, group_of(solution, spread, spreads))
        return solution

    def usual(self, spread: Spread, widest: int | None = None) -> Layout:
        """TileLang's own partition of the loop."""
        widest, threads = widest or self._widest(spread), spread.threads
        if spread.dynamic:
            return dealt((len(threads) * widest,), threads, widest, copied=False)
        options = spread.stmt.options if isinstance(spread.stmt, Parallel) else {}
        asked = options.get("coalesced_width")
        run = widest
        if spread.uses or asked is None:
            run = run_length(prod(spread.shape), len(threads), widest, has_fragments=bool(spread.uses))
        if isinstance(asked, int) and asked > 0:
            run = min(run, 1 << asked.bit_length() - 1)
        return dealt(spread.shape, threads, run, copied=bool(spread.uses))

    def _proposals(self, solution: Solution, spread: Spread) -> Iterator[Layout]:
        yield self.usual(spread)
        widest = self._widest(spread)
        for use, fragment in solution.known(uses_of(spread)):
            if layout := toward_loop(fragment.layout, use.pattern, spread.shape, spread.threads):
                yield from [layout] if spread.dynamic else [shared_out(layout, widest), layout]
        if spread.uses and not spread.dynamic:
            yield tiled(spread.shape, spread.threads, widest)

    def _candidates(self, solution: Solution, spread: Spread) -> Iterator[Layout]:
        """Lazily, as the first is usually taken."""
        seen = set()
        for layout in self._proposals(solution, spread):
            if layout not in seen and (not spread.result or reduction_plan(spread, layout, None)):
                seen.add(layout)
                yield layout

    def _best_fit(self, solution: Solution, spread: Spread) -> Layout:
        misfits = {}
        for layout in self._candidates(solution, spread):
            misfits[layout] = _misfit(solution, spread, layout)
            if not any(misfits[layout]):
                break
        return min(misfits, key=misfits.__getitem__)

    def _best(self, start: Solution, group: Sequence[Spread]) -> Solution:
        if not uses_of(group[0]):
            start.assign(group[0], self.usual(group[0]), None, certain=False)
            return start
        best: tuple[Cost, Solution] | None = None
        attempts = 0
        roots = _by_priority(start, group)
        for root in roots:
            clean = best and best[0].is_clean
            if attempts >= _MAX_ATTEMPTS or (clean and _rank(root) > _rank(roots[0])):
                break
            for layout in self._candidates(start, root):
                if not best or best[1].layouts[root] != layout or not clean:
                    attempts += 1
                    solution = self._finish(start, group, root, layout)
                    cost = _cost(solution, group)
                    if not best or cost < best[0]:
                        best = cost, solution
                    if not cost.is_clean:
                        continue
                break
        assert best
        return best[1]

    def _finish(self, start: Solution, group: Sequence[Spread], root: Spread, layout: Layout) -> Solution:
        solution = start.copy()
        while True:
            solution.propagate([root], {root: layout}, certain=False)
            left = _by_priority(solution, group)
            if not left:
                break
            root = left[0]
            layout = self._best_fit(solution, root)
        for spread in group:
            for use in uses_of(spread):
                if use.storage not in solution.fragments:
                    fallback = _fallback(use, spread.threads)
                    solution.fragments[use.storage] = Fragment(fallback, use.origin, "chosen", False)
        return solution


def _fallback(use: Use, threads: range) -> Layout:
    """For a fragment that no loop gives a layout, such as one that is only ever indexed backwards."""
    return tiled(use.shape, threads, 1) if prod(use.shape) > len(threads) else replicated(use.shape, threads)


def group_of(solution: Solution, first: Spread, spreads: Sequence[Spread]) -> list[Spread]:
    """The unsolved loops that are joined to one through fragments with no layout yet, in program order."""
    group, seen = [first], {first}
    for member in group:
        for use in uses_of(member):
            joined = () if use.storage in solution.fragments else solution.users[use.storage]
            group += [user for user in joined if user not in seen and user not in solution.layouts]
            seen.update(group)
    return [spread for spread in spreads if spread in seen] if len(group) > 1 else group


def _rank(spread: Spread) -> tuple[bool, bool, int]:
    """A loop that keeps an axis within each thread comes first, as it can follow few layouts. Then the largest."""
    picks = [at for use in spread.uses for at, extent in zip(use.pattern, use.shape, strict=True) if extent > 1]
    return spread.is_fill, all(at.vars and at.vars <= set(AXES) for at in picks), -prod(spread.shape)


def _by_priority(solution: Solution, group: Sequence[Spread]) -> list[Spread]:
    """The unsolved loops, by rank. One that needs a reduction's output waits for that to be laid out."""
    left = [spread for spread in group if spread not in solution.layouts]
    awaited: set[Buffer] = {spread.result.storage for spread in left if spread.result} - solution.fragments.keys()

    def key(spread: Spread) -> tuple[object, ...]:
        waits = any(use.storage in awaited for use in spread.uses)
        return _rank(spread), waits, spread.result is not None

    return sorted(left, key=key)


def _misfit(solution: Solution, spread: Spread, layout: Layout) -> tuple[int, int]:
    """How badly a layout suits the fragments around one loop."""
    uncovered = spilled = 0
    for use in spread.uses:
        known = solution.fragments.get(use.storage)
        fragment = known.layout if known else toward_fragment(layout, use.pattern, use.shape)
        if not fragment or not covers(fragment, layout, use, spread.threads):
            uncovered += 1
        elif not has_static_slots(fragment, layout, use.pattern):
            spilled += 1
    if spread.result:
        known = solution.fragments.get(spread.result.storage)
        plan = reduction_plan(spread, layout, known.layout if known else None)
        uncovered += not plan or (known is not None and not plan[1])
        spilled += bool(plan and any(number & number - 1 for digit in plan[0].across for number in digit))
    return uncovered, spilled


def _cost(solution: Solution, group: Sequence[Spread]) -> Cost:
    misfits = [_misfit(solution, spread, solution.layouts[spread]) for spread in group]
    storages = {use.storage for spread in group for use in uses_of(spread)}
    held = [solution.fragments[storage].layout for storage in storages]
    uncovered, awkward = map(sum, zip(*misfits, strict=True))
    bloated = sum(layout.copies > 1 and layout.slot_count > _MOST_SLOTS for layout in held)
    return Cost(uncovered > 0, bloated, uncovered, awkward, sum(layout.slot_count for layout in held))
