"""The indices through which TileLang cannot carry a layout between a fragment and a loop.

It has to invert the map from a loop's iterations to threads. That works when the thread is a sum of digits of the
loop's variables with no gaps. Our own inference takes any index, if need be through shared memory.
"""

from __future__ import annotations

from math import prod
from typing import Literal, NamedTuple

from tile_compiler.analysis.sites import Loop, Survey
from tile_compiler.analysis.solver import Point
from tile_compiler.ir.arith import binary, counter, substitute, transform, walk
from tile_compiler.ir.expr import ZERO, Binary, Const, Expr, Sum, Var, linear, terms_of
from tile_compiler.ir.statements import Parallel
from tile_compiler.layout.algebra import Layout, placed, strides_of
from tile_compiler.layout.derive import AXES, GATHERED, Pattern, Piece, digits_from, identity, pieces_of
from tile_compiler.layout.problem import Spread, Use
from tile_compiler.layout.witnesses import Stray, probe, stray_at

Kind = Literal["serial", "outside", "displaced", "gaps", "strided", "permuted", "gathered", "diagonal", "truncated"]


class Obstacle(NamedTuple):
    """Why a loop cannot make an access.

    - `serial`: `loop` moves the access from the first element shown to the second, in another thread.
    - `outside`: no thread that gets here holds the element shown.
    - `displaced`: a shift, reversal or XOR moves the access to the element shown, in another thread.
    - `gaps`: the holders of the elements that it touches are not all the threads up to that of the one shown.
    - `strided`, `permuted`: the fragment has no layout yet, and this index cannot give it one.
    - `gathered`: each iteration loads its index, so only the run decides which thread holds the element.
    - `diagonal`: one variable picks the holder along two axes.
    - `truncated`: the loop covers only a leading part, and TileLang drops the rest, from the element shown on.
    """

    kind: Kind
    shown: tuple[Stray, ...] = ()
    loop: Loop | None = None
    fatal: bool = False
    """TileLang stops on meeting it, rather than trying another layout."""


def _iterated(spread: Spread, use: Use) -> tuple[tuple[Var, ...], Pattern]:
    steps = tuple(counter("i", extent) for extent in spread.shape)
    values: dict[Var, Expr] = {axis: step if step.hi else ZERO for axis, step in zip(AXES, steps, strict=False)}
    return steps, tuple(substitute(coordinate, values) for coordinate in use.pattern)


def _at_first(value: Expr, steps: tuple[Var, ...]) -> Expr:
    """In the first round of every other loop."""
    return substitute(value, dict.fromkeys(value.vars - set(steps), ZERO))


def _digits(owner: Expr, steps: tuple[Var, ...]) -> list[Piece] | None:
    """With places that count in the flattened loop. A whole variable may run backwards."""
    forward = linear([(atom, abs(scale) if isinstance(atom, Var) else scale) for atom, scale in terms_of(owner)[0]])
    found = []
    for step, stride in zip(steps, strides_of(tuple(step.hi + 1 for step in steps)), strict=True):
        pieces = pieces_of(forward, step)
        if pieces is None:
            return None
        found += [piece._replace(place=piece.place * stride) for piece in pieces]
    return found


def _first_gap(layout: Layout, digits: list[Piece]) -> tuple[int, int] | None:
    """The first thread that the digits skip, and the next one that they reach."""
    copies = [Piece(0, digit.extent, place) for place, digit in placed(layout.threads) if not digit.stride]
    span = 1
    for _, extent, scale in sorted(digits + copies, key=lambda piece: piece.scale):
        if scale > span:
            return span, scale
        span = scale * extent
    return None


def serial_obstacle(found: Survey, spread: Spread, use: Use, layout: Layout) -> Obstacle | None:
    """An iteration stays on its threads whatever the serial variables are, so they must not change the holder.

    A loop around the parallel one may pass whole rounds from one band of threads to the next.
    """
    context = found.contexts.get(use.stmt) or found.contexts[spread.owner]
    if all(coordinate.vars <= set(AXES) for coordinate in use.pattern):
        return None
    steps, element = _iterated(spread, use)
    owner = layout.owner(element)
    for loop in context.loops:
        if loop.kind != "serial" or loop.var not in owner.vars or loop.extent.lo != loop.extent.hi:
            continue
        digits = _digits(_at_first(owner, steps), steps)
        around = loop in found.contexts[spread.owner].loops
        gap = digits and _first_gap(layout, digits)
        # Where a thread has iterations beyond its band, TileLang's guard also lets the bands before it run.
        top = max(digits or [Piece(prod(spread.shape), 1, 0)], key=lambda piece: piece.scale)
        if around and (digits is None or (not gap and top.place * top.extent >= prod(spread.shape))):
            continue
        initial = tuple(substitute(coordinate, {loop.var: ZERO}) for coordinate in element)
        if (point := probe(binary("ne", owner, layout.owner(initial)))) is not None:
            shown = tuple(stray_at(layout, at, owner, point) for at in (initial, element))
            return Obstacle("serial", shown, loop, bool(around and gap and gap[0] == 1 and _writes(spread)))
    return None


def outside_obstacle(spread: Spread, use: Use, layout: Layout) -> Obstacle | None:
    """Only some of the threads that the fragment is spread over reach the statement."""
    held, present = layout.thread_range, spread.threads
    if held == present or held.start > present.start or held.stop < present.stop or use.writes:
        return None
    _, element = _iterated(spread, use)
    first = layout.owner(element)
    last = first + sum(place * (digit.extent - 1) for place, digit in placed(layout.threads) if not digit.stride)
    for absent in (binary("le", present.stop, first), binary("lt", last, present.start)):
        if (point := probe(absent)) is not None:
            return Obstacle("outside", (stray_at(layout, element, ZERO + present.start, point),))
    return None


def _writes(spread: Spread) -> bool:
    return any(use.writes for use in spread.uses)


def _in_place(node: Expr) -> Expr:
    """Without its shift, reversal or XOR."""
    if isinstance(node, Sum):
        return linear([(atom, abs(scale)) for atom, scale in node.terms])
    if isinstance(node, Binary) and node.op == "bitxor" and Const in (type(node.a), type(node.b)):
        return node.b if isinstance(node.a, Const) else node.a
    return node


def _has_xor(value: Expr) -> bool:
    return any(isinstance(node, Binary) and node.op == "bitxor" and _in_place(node) is not node for node in walk(value))


def _is_diagonal(use: Use, layout: Layout) -> bool:
    element = [counter("at", extent) for extent in use.shape]
    deciding = layout.owner(element).vars
    picks = [at for at, axis in zip(use.pattern, element, strict=True) if axis in deciding and at in AXES]
    return len(set(picks)) < len(picks)


def following_obstacle(spread: Spread, use: Use, layout: Layout) -> Obstacle | None:
    """Why the loop cannot run where the fragment's elements are."""
    if use.pattern == identity(spread.shape) or layout.is_replicated or not isinstance(spread.stmt, Parallel):
        return None
    steps, element = _iterated(spread, use)
    owner = layout.owner(element) - layout.first
    if not owner.vars.isdisjoint(GATHERED):
        return Obstacle("gathered")
    if not all(coordinate.vars <= set(AXES) for coordinate in use.pattern):
        return None
    digits = _digits(owner, steps)
    if _is_diagonal(use, layout) and (digits is None or digits_from(sorted(digits), prod(spread.shape)) is None):
        return Obstacle("diagonal", fatal=True)

    def at(point: Point) -> tuple[Stray, ...]:
        return (stray_at(layout, element, usual, point),)

    usual = layout.owner([transform(coordinate, _in_place) for coordinate in element])
    if digits is None:
        point = probe(binary("ne", owner + layout.first, usual))
        return (
            Obstacle("displaced", at(point)) if point is not None else Obstacle("permuted") if _has_xor(owner) else None
        )
    if (
        digits
        and (gap := _first_gap(layout, digits))
        and (point := probe(binary("eq", owner - owner.lo, gap[1]))) is not None
    ):
        return Obstacle("gaps", at(point), fatal=gap[0] == 1 and _writes(spread))
    return None


def deriving_obstacle(spread: Spread, use: Use, loop: Layout | None) -> Obstacle | None:
    """Why a fragment that has no layout yet cannot take one from the loop."""
    if not isinstance(spread.stmt, Parallel) or use.pattern == identity(spread.shape):
        return None
    for coordinate in use.pattern:
        if not coordinate.vars.isdisjoint(GATHERED):
            return Obstacle("gathered")
        moving = [(atom, scale) for atom, scale in terms_of(coordinate)[0] if not atom.vars.isdisjoint(AXES)]
        if len(moving) == 1 and isinstance(moving[0][0], Var) and moving[0][1] > 1:
            return Obstacle("strided", fatal=True)
    if not all(coordinate.vars <= set(AXES) for coordinate in use.pattern):
        return None
    for node in (node for coordinate in use.pattern for node in walk(coordinate)):
        wraps = isinstance(node, Binary) and node.op == "floormod" and terms_of(node.a)[1] != 0
        if wraps or _has_xor(node):
            return Obstacle("permuted")
    # A reversal is its own inverse, so the fragment would be held as if it had the loop's layout and were read back.
    backwards = any(scale < 0 for coordinate in use.pattern for _, scale in terms_of(coordinate)[0])
    if loop and backwards and loop.shape == use.shape and following_obstacle(spread, use, loop):
        return Obstacle("permuted")
    return None
