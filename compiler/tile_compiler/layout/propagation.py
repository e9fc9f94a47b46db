"""Spreads known layouts through the loops and reductions that touch them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from math import prod
from typing import NamedTuple

from tile_compiler.ir.buffers import Buffer
from tile_compiler.layout.algebra import Layout
from tile_compiler.layout.derive import AXES, identity, reduced, serves, toward_fragment, toward_loop
from tile_compiler.layout.problem import Spread, Use
from tile_compiler.layout.results import Fragment, Reason, ReducePlan
from tile_compiler.ops.reduce import Reduce


class Conflict(NamedTuple):
    """Two fixed layouts that meet in one statement, and that we could not prove to agree."""

    spread: Spread
    layout: Layout
    """The iterations, as the source spreads them."""
    source: Use | None
    """None if the loop has a layout of its own."""
    use: Use


def covers(fragment: Layout, loop: Layout, use: Use, threads: range) -> bool:
    """Whether the threads of each iteration hold its element and, for a write, are all that do."""
    if not serves(fragment, loop, use.pattern):
        return False
    everywhere = fragment.is_replicated and loop.is_replicated and loop.thread_range == threads
    return not use.writes or everywhere or fragment.copies == loop.copies


def reduction_plan(spread: Spread, source: Layout, result: Layout | None) -> tuple[ReducePlan, bool] | None:
    """The plan, and whether it can store straight into a fragment laid out as `result`."""
    assert isinstance(spread.stmt, Reduce) and spread.result
    found = reduced(source, spread.stmt.dim)
    if found is None:
        return None
    partial, across = found
    stores = result and toward_loop(result, spread.result.pattern, partial.shape, spread.threads)
    direct = bool(stores and serves(partial, stores, identity(partial.shape)))
    return ReducePlan(source, partial, across, stores if stores and direct else partial), direct


class Solution:
    """The layouts decided so far."""

    def __init__(self, users: Mapping[Buffer, Sequence[Spread]], unsure: Set[Buffer]) -> None:
        self.users = users
        self.unsure = unsure
        """Fragments that something we do not understand may lay out differently."""
        self.fragments: dict[Buffer, Fragment] = {}
        self.layouts: dict[Spread, Layout] = {}
        self.sources: dict[Spread, Use | None] = {}
        """The access that each loop took its layout from."""
        self.fixed: set[Spread] = set()
        self.conflicts: list[Conflict] = []

    def copy(self) -> Solution:
        other = Solution(self.users, self.unsure)
        other.fragments, other.layouts = dict(self.fragments), dict(self.layouts)
        other.sources, other.fixed, other.conflicts = dict(self.sources), set(self.fixed), list(self.conflicts)
        return other

    def known(self, uses: Iterable[Use]) -> Iterator[tuple[Use, Fragment]]:
        return ((use, self.fragments[use.storage]) for use in uses if use.storage in self.fragments)

    def propagate(self, spreads: Iterable[Spread], given: Mapping[Spread, Layout], *, certain: bool) -> None:
        """Visits in TileLang's order, which decides who wins when a fragment has two sources."""
        queue = deque(spreads)
        waiting = set(queue)
        while queue:
            spread = queue.popleft()
            waiting.discard(spread)
            if spread in self.layouts:
                continue
            source = None if spread in given else self.source(spread)
            layout = given.get(spread) or (source and self.follow(spread, source))
            if not layout:
                continue
            for storage in self.assign(spread, layout, source, certain=certain):
                woken = [user for user in self.users[storage] if user not in waiting]
                queue.extendleft(woken)
                waiting.update(woken)

    def source(self, spread: Spread) -> Use | None:
        """The access that dictates the loop: its last write, or else its first read of an uncopied fragment."""
        known = list(self.known(spread.uses))
        writes = [use for use, _ in known if use.writes]
        if writes:
            return writes[-1]
        return next((use for use, fragment in known if spread.result or fragment.layout.copies == 1), None)

    def follow(self, spread: Spread, source: Use) -> Layout | None:
        layout = toward_loop(self.fragments[source.storage].layout, source.pattern, spread.shape, spread.threads)
        return None if layout and spread.result and not reduction_plan(spread, layout, None) else layout

    def assign(self, spread: Spread, layout: Layout, source: Use | None, *, certain: bool) -> list[Buffer]:
        """Returns the fragments that this gives a layout."""
        self.layouts[spread], self.sources[spread] = layout, source
        certain = certain and self._is_forced(spread, layout, source)
        if certain:
            self.fixed.add(spread)
            missed = [use for use in self.uncovered(spread, layout) if self.fragments[use.storage].fixed]
            self.conflicts += [Conflict(spread, layout, source, use) for use in missed]
        uses = spread.uses
        if spread.result and (plan := reduction_plan(spread, layout, None)):
            uses = [*uses, spread.result]
        laid_out = []
        for use in uses:
            if use.storage in self.fragments:
                continue
            loop = plan[0].partial if use is spread.result and plan else layout
            if fragment := toward_fragment(loop, use.pattern, use.shape):
                fixed = certain and use.storage not in self.unsure and _spans(use, loop)
                reason: Reason = "propagated" if source else "chosen"
                self.fragments[use.storage] = Fragment(fragment, use.origin, reason, fixed, source and source.storage)
                laid_out.append(use.storage)
        return laid_out

    def _is_forced(self, spread: Spread, layout: Layout, source: Use | None) -> bool:
        if layout.padded != layout.shape or spread.dynamic or spread.is_fill:
            return False
        if any(use.storage in self.unsure for use in spread.uses):
            return False
        return source is None or all(fragment.fixed for _, fragment in self.known(spread.uses))

    def uncovered(self, spread: Spread, layout: Layout) -> list[Use]:
        """The accesses that the fragments known so far do not serve, if the loop has this layout."""
        found = [use for use, held in self.known(spread.uses) if not covers(held.layout, layout, use, spread.threads)]
        for use, fragment in self.known([spread.result] if spread.result else []):
            plan = reduction_plan(spread, layout, fragment.layout)
            if not plan or not plan[1]:
                found.append(use)
        return found


def _spans(use: Use, loop: Layout) -> bool:
    """The loop alone reaches every element, so that no part of the fragment's layout is left to choose."""
    if not all(coordinate.vars <= set(AXES) for coordinate in use.pattern):
        return False
    mentioned = [
        extent for axis, extent in zip(AXES, loop.shape, strict=False) if any(axis in c.vars for c in use.pattern)
    ]
    return prod(mentioned) >= prod(use.shape)
