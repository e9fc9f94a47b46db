"""Bounds checks for global accesses, axis by axis, less those that the code around them has already made."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import gcd, lcm
from typing import NamedTuple

from tile_compiler.ir.arith import all_of, binary, conjuncts, substitute
from tile_compiler.ir.dtypes import INDEX_TYPES
from tile_compiler.ir.expr import ZERO, Binary, Const, Expr, Var, constant, index, linear, terms_of

_MAX_SLACKS = 32
"""Older facts are forgotten, so that a long run of early exits takes linear time."""


def _slack(condition: Expr) -> Expr | None:
    """For an inequality between indices, the index that is not negative exactly where it holds."""
    if isinstance(condition, Binary) and condition.op in ("lt", "le") and condition.a.dtype in INDEX_TYPES:
        return linear(((condition.b, 1), (condition.a, -1)), -(condition.op == "lt"))
    return None


def _multiplied_out(slack: Expr) -> Expr | None:
    """`x // n + y >= 0` says that `x + y * n >= 0`, which is how a block's number bounds its elements."""
    for atom, scale in terms_of(slack)[0]:
        if scale == 1 and type(atom) is Binary and atom.op == "floordiv" and atom.b.pure and atom.b.lo > 0:
            return atom.a + (slack - atom) * atom.b
    return None


def _multiple(condition: Expr) -> tuple[Expr, int] | None:
    """`(x, n)` for the condition `x % n == 0`."""
    match condition:
        case Binary(op="eq", a=Binary(op="floormod" | "truncmod", b=Const() as n) as rest) if n.lo > 1:
            return (rest.a, n.lo) if constant(condition.b) == 0 else None
    return None


class Known(NamedTuple):
    slacks: tuple[Expr, ...] = ()
    """None of these is negative."""
    multiples: tuple[tuple[Expr, int], ...] = ()

    def given(self, condition: Expr, *, loads: bool = False) -> Known:
        """A condition that `loads` memory holds only until the next store, so within one expression."""
        parts = [part for part in conjuncts(condition) if loads or part.pure]
        slacks = list(filter(None, map(_slack, parts)))
        slacks += filter(None, map(_multiplied_out, tuple(slacks)))
        multiples = tuple(filter(None, map(_multiple, parts)))
        return Known((*self.slacks, *slacks)[-_MAX_SLACKS:], self.multiples + multiples) if parts else self

    def factor(self, node: Expr) -> int:
        """A number that divides an index."""
        if not self.multiples or type(node) is Const:
            return node.factor
        terms, offset = terms_of(node)
        return gcd(offset, *[self._atom_factor(atom) * scale for atom, scale in terms])

    def _atom_factor(self, atom: Expr) -> int:
        if type(atom) is Binary and atom.op == "mul":
            return self.factor(atom.a) * self.factor(atom.b)
        return lcm(atom.factor, *[n for multiple, n in self.multiples if multiple is atom])

    def _spare(self, slack: Expr) -> int:
        """The least that a slack can be, since all but its constant moves in whole steps."""
        terms, offset = terms_of(slack)
        return offset % (gcd(*[self._atom_factor(atom) * scale for atom, scale in terms]) or 1)

    def _proves(self, claim: Expr) -> bool:
        return claim.lo >= 0 or any(
            not claim.vars.isdisjoint(slack.vars) and (claim - slack).lo + self._spare(slack) >= 0
            for slack in self.slacks
        )

    def unproved(self, condition: Expr) -> Expr:
        """The condition, less the parts that hold here anyway."""
        parts = list(conjuncts(condition))
        rest = [part for part in parts if not (self.slacks and (slack := _slack(part)) and self._proves(slack))]
        return condition if len(rest) == len(parts) else all_of(rest)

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


def across_lanes(condition: Expr, lane: Var, known: Known) -> AcrossLanes | None:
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
        if known.factor(edge) % (lane.hi + 1) == 0:
            agreed.append(substitute(part, {lane: ZERO}))
        else:
            everywhere.append(hardest)
    return AcrossLanes(all_of(agreed), all_of(everywhere))
