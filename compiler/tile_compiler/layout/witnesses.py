"""Proofs that two layouts disagree: a thread, and an element that it needs and does not hold."""

from __future__ import annotations

from typing import NamedTuple

from tile_compiler.analysis.solver import Point, value_at
from tile_compiler.ir.arith import all_of, counter, negate, substitute
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Expr
from tile_compiler.layout.algebra import Layout
from tile_compiler.layout.derive import AXES, THREAD, Pattern, identity
from tile_compiler.layout.problem import Spread, Use
from tile_compiler.layout.propagation import reduction_plan

_ODD_FACTORS = (1, 3, 5, 7)


class Stray(NamedTuple):
    """A thread that needs an element which another one holds."""

    thread: int
    element: tuple[int, ...]
    owner: int

    def named(self, storage: Buffer) -> str:
        return f"`{storage.name}[{', '.join(map(str, self.element))}]`"

    def describe(self, storage: Buffer) -> str:
        return f"thread {self.thread} needs {self.named(storage)}, which thread {self.owner} holds"


def stray_at(layout: Layout, coordinates: Pattern, thread: Expr, point: Point) -> Stray:
    element = tuple(value_at(coordinate, point) or 0 for coordinate in coordinates)
    return Stray(value_at(thread, point) or 0, element, layout.owner(element).lo)


def probe(goal: Expr) -> Point | None:
    """A point where a claim about digits is true. Two sums of digits that differ do so at one digit's first step."""
    points: list[Point] = [{}]
    for var in sorted(goal.vars, key=lambda var: var.order):
        steps = {odd << shift for odd in _ODD_FACTORS for shift in range(min(var.hi, 1 << 20).bit_length())}
        steps.add(var.hi - var.lo)
        points += [{var: var.lo + step} for step in sorted(steps) if var.lo >= 0 and var.lo + step <= var.hi]
    return next((point for point in points if value_at(goal, point)), None)


def find_stray(loop: Layout, held: Layout, pattern: Pattern) -> Stray | None:
    """A witness that `held` does not serve the loop."""
    if loop.first != held.first:
        return None
    thread = counter("thread", loop.thread_count, loop.first)
    iteration = loop.coordinates(thread, counter("slot", loop.slot_count))
    values = {**dict(zip(AXES, iteration, strict=False)), THREAD: thread}
    coordinates = tuple(substitute(coordinate, values) for coordinate in pattern)
    for claim in (held.holds(thread, coordinates), held.includes(thread)):
        if (point := probe(all_of((negate(claim), loop.inside(iteration))))) is not None:
            return stray_at(held, coordinates, thread, point)
    return None


def stray_of_use(spread: Spread, layout: Layout, use: Use, held: Layout) -> Stray | None:
    """A witness that a loop or reduction with this layout cannot make the access."""
    if use is spread.result:
        plan = reduction_plan(spread, layout, None)
        return _unreduced(plan[0].partial, held) if plan else None
    # TileLang takes a whole copy to be in every thread, however many there are.
    stray = None if held.is_replicated else find_stray(layout, held, use.pattern)
    if not stray and use.writes and use.pattern == identity(layout.shape) and held.shape == layout.shape:
        return find_stray(held, layout, use.pattern)
    return stray


def _unreduced(partial: Layout, output: Layout) -> Stray | None:
    """A thread that holds an element of a reduction's output, and has no part in computing it."""
    if partial.padded != partial.shape or output.padded != output.shape:
        return None
    return find_stray(output, partial._replace(shape=output.shape, padded=output.shape), identity(output.shape))
