"""Bounds checks for global accesses, axis by axis, less those that the code around them has already made."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tile_compiler.ir.arith import all_of, binary, conjuncts, substitute
from tile_compiler.ir.dtypes import INDEX_TYPES
from tile_compiler.ir.expr import ZERO, Binary, Expr, Var, index, linear


def _slack(condition: Expr) -> Expr | None:
    """For an inequality between indices, the index that is not negative exactly where it holds."""
    if isinstance(condition, Binary) and condition.op in ("lt", "le") and condition.a.dtype in INDEX_TYPES:
        return linear(((condition.b, 1), (condition.a, -1)), -(condition.op == "lt"))
    return None


class Known(NamedTuple):
    slacks: tuple[Expr, ...] = ()
    """None of these is negative."""

    def given(self, condition: Expr, *, loads: bool = False) -> Known:
        """A condition that `loads` memory holds only until the next store, so within one expression."""
        found = [_slack(part) for part in conjuncts(condition) if loads or part.pure]
        return Known((*self.slacks, *filter(None, found))) if found else self

    def _proves(self, claim: Expr) -> bool:
        return claim.lo >= 0 or any(
            not claim.vars.isdisjoint(slack.vars) and (claim - slack).lo >= 0 for slack in self.slacks
        )

    def inside(self, indices: Iterable[Expr], shape: Iterable[Expr]) -> Expr:
        return all_of(self._checks(indices, shape))

    def _checks(self, indices: Iterable[Expr], shape: Iterable[Expr]) -> Iterator[Expr]:
        for position, extent in zip(map(index, indices), shape, strict=True):
            if not self._proves(position):
                yield binary("le", 0, position)
            if position.hi >= extent.lo and not self._proves(linear(((extent, 1), (position, -1)), -1)):
                yield binary("lt", position, extent)


class AcrossLanes(NamedTuple):
    """A condition, for all the values of a lane variable at once."""

    agreed: Expr
    """The part that is the same in every lane."""
    everywhere: Expr
    """Whether the rest holds in every lane."""


def across_lanes(condition: Expr, lane: Var) -> AcrossLanes | None:
    """None if it would take a test of each lane."""
    agreed, everywhere = [], []
    for part in conjuncts(condition):
        if lane not in part.vars:
            agreed.append(part)
            continue
        slack = _slack(part)
        if slack is None:
            return None
        rising = lane not in (slack - lane).vars
        if not rising and lane in (slack + lane).vars:
            return None
        hardest = substitute(part, {lane: ZERO if rising else index(lane.hi)})
        # The edge cannot fall between two lanes if it is at a multiple of their count.
        edge = slack - lane if rising else slack + lane + 1
        if edge.factor % (lane.hi + 1) == 0:
            agreed.append(substitute(part, {lane: ZERO}))
        else:
            everywhere.append(hardest)
    return AcrossLanes(all_of(agreed), all_of(everywhere))
