"""Carries a layout across an access such as `F[i, j // 2]`: from the loop to the fragment, or back.

Each direction only proposes thread digits. `serves` then decides, so a proposal can never be unsound.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

from tile_compiler.ir.arith import counter, substitute, unflatten
from tile_compiler.ir.expr import TRUE, ZERO, Binary, Const, Expr, Var, linear, terms_of
from tile_compiler.layout.algebra import Layout, Shape, from_threads, replicated, strides_of

AXES = tuple(Var(f"axis{number}", bounds=(0, (1 << 31) - 1)) for number in range(16))
"""Stand for a loop's variables, so that the same access in two loops is one `Pattern`."""
GATHERED = tuple(Var(f"gathered{number}", bounds=(0, (1 << 31) - 1)) for number in range(16))
"""Stand for the indices that each iteration loads for itself, by the fragment's axis."""
THREAD = Var("thread", bounds=(0, (1 << 31) - 1))
"""Stands for the thread index."""

Pattern = tuple[Expr, ...]
"""A fragment's coordinates in terms of `AXES`, `THREAD` and any other variables."""

_remembered = lru_cache(maxsize=1024)


class Piece(NamedTuple):
    """`number // place % extent * scale`."""

    place: int
    extent: int
    scale: int


def identity(shape: Shape) -> Pattern:
    return tuple(axis if extent > 1 else ZERO for axis, extent in zip(AXES, shape, strict=False))


def pieces_of(value: Expr, number: Var) -> list[Piece] | None:
    """The terms that mention `number`, by place. None if one is not a digit of it."""
    found = []
    for atom, scale in terms_of(value)[0]:
        if number not in atom.vars:
            continue
        extent, place = atom.hi + 1, 1
        if isinstance(atom, Binary) and atom.op == "floormod" and isinstance(atom.b, Const):
            atom = atom.a
        if isinstance(atom, Binary) and atom.op == "floordiv" and isinstance(atom.b, Const):
            place, atom = atom.b.lo, atom.a
        if atom is not number or scale < 0:
            return None
        found.append(Piece(place, extent, scale))
    return sorted(found)


def digits_from(pieces: Sequence[Piece], count: int) -> list[tuple[int, int]] | None:
    """The digits of a number below `count`, with stride 0 for those that no piece reads."""
    digits, span = [], 1
    for place, extent, scale in (*pieces, Piece(count, 1, 0)):
        if place % span:
            return None
        digits += [(place // span, 0), (extent, scale)]
        span = place * extent
    return digits


@_remembered
def _iterations(loop: Layout) -> tuple[Var, dict[Var, Expr]]:
    thread = counter("thread", loop.thread_count)
    values = dict(zip(AXES, loop.coordinates(thread + loop.first, counter("slot", loop.slot_count)), strict=False))
    return thread, {**values, THREAD: thread + loop.first}


@_remembered
def _visited(loop: Layout, pattern: Pattern) -> tuple[Var, Pattern]:
    """A thread, counted from the loop's first, and the coordinates that it touches in any slot."""
    thread, values = _iterations(loop)
    return thread, tuple([substitute(coordinate, values) for coordinate in pattern])


@_remembered
def toward_fragment(loop: Layout, pattern: Pattern, shape: Shape) -> Layout | None:
    """The layout that gives each element to just the threads that touch it."""
    if shape == loop.shape and pattern == identity(shape):
        return loop
    thread, coordinates = _visited(loop, pattern)
    padded = tuple(max(extent, at.hi + 1) for extent, at in zip(shape, coordinates, strict=True))
    pieces = pieces_of(linear(zip(coordinates, strides_of(padded), strict=True)), thread)
    digits = None if pieces is None else digits_from(pieces, loop.thread_count)
    fragment = digits and from_threads(shape, padded, digits, loop.first)
    return fragment if fragment and serves(fragment, loop, pattern) else None


@_remembered
def toward_loop(fragment: Layout, pattern: Pattern, shape: Shape, threads: range) -> Layout | None:
    """The layout that runs each iteration on all the threads that hold its element."""
    if fragment.is_replicated:
        held = fragment.thread_range
        both = range(max(held.start, threads.start), min(held.stop, threads.stop))
        return replicated(shape, both) if both else None
    if fragment.first < threads.start or fragment.thread_range.stop > threads.stop:
        return None
    if shape == fragment.shape and pattern == identity(shape):
        return fragment
    for padded in dict.fromkeys((shape, _spanning(fragment, pattern, shape))):
        digits = _thread_digits(fragment, pattern, padded)
        loop = digits and from_threads(shape, padded, digits, fragment.first)
        if loop and serves(fragment, loop, pattern):
            return loop
    return None


def _spanning(fragment: Layout, pattern: Pattern, shape: Shape) -> Shape:
    """The loop's extents, grown so that each variable that leads an index spans that axis and its padding."""
    padded = list(shape)
    for coordinate, extent in zip(pattern, fragment.padded, strict=True):
        for axis, var in enumerate(AXES[: len(shape)]):
            if pieces := pieces_of(coordinate, var):
                place, _, scale = pieces[-1]
                others = max(abs(other) for _, other in terms_of(coordinate)[0])
                if scale == others:
                    padded[axis] = max(padded[axis], -(-extent // scale) * place)
    return tuple(padded)


def _thread_digits(fragment: Layout, pattern: Pattern, padded: Shape) -> list[tuple[int, int]] | None:
    iteration = counter("iteration", prod(padded))
    values = dict(zip(AXES, unflatten(iteration, padded), strict=False))
    position = fragment.position([substitute(coordinate, values) for coordinate in pattern])
    digits = []
    for extent, stride in fragment.threads:
        if not stride:
            digits.append((extent, 0))
            continue
        pieces = pieces_of(position // stride % extent, iteration)
        if not pieces:
            return None
        # The most significant piece takes up the rest: the threads past the loop's end get padding.
        *low, (place, _, scale) = sorted(pieces, key=lambda piece: piece.scale)
        digits += [(piece.extent, piece.place) for piece in low]
        if extent % scale or prod([piece.extent for piece in low]) != scale:
            return None
        digits.append((extent // scale, place))
    return digits


@_remembered
def serves(fragment: Layout, loop: Layout, pattern: Pattern) -> bool:
    """True if every thread that runs an iteration is proved to hold its element."""
    if loop.first < fragment.first or loop.thread_range.stop > fragment.thread_range.stop:
        return False
    if fragment.is_replicated or (fragment == loop and pattern == identity(loop.shape)):
        return True
    thread, coordinates = _visited(loop, pattern)
    return fragment.holds(thread + loop.first, coordinates) is TRUE


@_remembered
def has_static_slots(fragment: Layout, loop: Layout, pattern: Pattern) -> bool:
    """False if the slot depends on the thread, which moves the whole fragment from registers to local memory."""
    if fragment == loop and pattern == identity(loop.shape):
        return True
    thread, coordinates = _visited(loop, pattern)
    return thread not in fragment.slot(coordinates).vars


@_remembered
def reduced(source: Layout, axis: int) -> tuple[Layout, tuple[tuple[int, int], ...]] | None:
    """The layout of the partial results along an axis, and the place and extent of each thread digit on it."""
    pattern = identity(source.shape)
    thread, coordinates = _visited(source, pattern)
    pieces = pieces_of(coordinates[axis], thread)
    if pieces is None or digits_from(pieces, source.thread_count) is None:
        return None
    shape = (*source.shape[:axis], 1, *source.shape[axis + 1 :])
    partial = toward_fragment(source, identity(shape), shape)
    if partial is None or partial.copies != source.copies * prod([piece.extent for piece in pieces]):
        return None
    return partial, tuple((place, extent) for place, extent, _ in pieces)
