"""Layouts: which element of a tile each register slot of each thread holds.

Write the thread index and the slot as mixed-radix numbers. Each digit moves the element by a fixed stride
along the tile's row-major order. This is the accumulator of one `mma.sync` instruction, a 16x8 tile:

    threads = (4, 2), (8, 8)       lane % 4 picks a pair of columns, lane // 4 picks a row
    slots   = (2, 1), (2, 64)      slot % 2 picks within the pair,   slot // 2 moves eight rows down

A thread digit of stride 0 does not move the element, so the threads that differ in it hold copies. Summing
the rows of that tile leaves `threads = (4, 0), (8, 1)`: each sum is in four lanes. Extents need not be powers
of two, and a reshape changes no digit. A tile that does not split evenly is laid out as a larger, `padded`
one, whose extra positions hold nothing.

The iterations of a `T.Parallel` loop are spread over threads by the same type, with the loop's extents as
its shape. The methods take and give index expressions; plain ints give constants.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import gcd, prod
from typing import NamedTuple

from tile_compiler.ir.arith import all_of, binary, unflatten
from tile_compiler.ir.expr import Expr, Index, index, linear

Shape = tuple[int, ...]


class Digit(NamedTuple):
    extent: int
    stride: int


Digits = tuple[Digit, ...]
"""Least significant first."""


def placed(digits: Digits) -> Iterator[tuple[int, Digit]]:
    """Each digit with its place value in the thread index or slot."""
    place = 1
    for digit in digits:
        yield place, digit
        place *= digit.extent


def merged(digits: Iterable[tuple[int, int]]) -> Digits:
    """The fewest digits that say the same, which makes equal layouts compare equal."""
    result: list[Digit] = []
    for extent, stride in digits:
        if result and stride == result[-1].extent * result[-1].stride:
            result[-1] = Digit(result[-1].extent * extent, result[-1].stride)
        elif extent != 1:
            result.append(Digit(extent, stride))
    return tuple(result)


def strides_of(shape: Shape) -> Shape:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _spread(number: Expr, digits: Digits) -> list[tuple[Index, int]]:
    return [(number // place % digit.extent, digit.stride) for place, digit in placed(digits) if digit.stride]


def _gather(position: Expr, digits: Digits) -> Expr:
    return linear([(position // digit.stride % digit.extent, place) for place, digit in placed(digits) if digit.stride])


class Layout(NamedTuple):
    shape: Shape
    padded: Shape
    """The shape whose row-major order the strides count in."""
    threads: Digits
    slots: Digits
    first: int = 0
    """The first thread. It is not 0 under a branch such as `T.ws(1)`."""

    @property
    def thread_count(self) -> int:
        """Threads from `first` on that take part. Any later ones hold nothing."""
        return prod([digit.extent for digit in self.threads])

    @property
    def thread_range(self) -> range:
        return range(self.first, self.first + self.thread_count)

    @property
    def slot_count(self) -> int:
        return prod([digit.extent for digit in self.slots])

    @property
    def copies(self) -> int:
        """How many threads hold each element."""
        return prod([digit.extent for digit in self.threads if not digit.stride])

    @property
    def is_replicated(self) -> bool:
        """Every thread holds the whole tile."""
        return not any(digit.stride for digit in self.threads)

    @property
    def run(self) -> int:
        """Slots come in aligned runs of this many neighbours along the last axis, all present or all padding."""
        if not self.slots or self.slots[0].stride != 1:
            return 1
        return gcd(self.slots[0].extent, self.shape[-1], self.padded[-1])

    def coordinates(self, thread: Index, slot: Index) -> tuple[Expr, ...]:
        """The element in a slot. It lies outside the shape if the slot is padding."""
        parts = _spread(index(thread) - self.first, self.threads) + _spread(index(slot), self.slots)
        return unflatten(linear(parts), self.padded)

    def includes(self, thread: Index) -> Expr:
        return all_of((binary("le", self.first, thread), binary("lt", thread, self.first + self.thread_count)))

    def inside(self, coordinates: Sequence[Expr]) -> Expr:
        """False for the coordinates of padding."""
        return all_of(binary("lt", at, extent) for at, extent in zip(coordinates, self.shape, strict=True))

    def is_first_copy(self, thread: Index) -> Expr:
        """True in exactly one of the threads that hold an element: the one that stores it to memory."""
        local = index(thread) - self.first
        return all_of(binary("eq", local // at % d.extent, 0) for at, d in placed(self.threads) if not d.stride)

    def position(self, coordinates: Sequence[Index]) -> Expr:
        return linear(zip(coordinates, strides_of(self.padded), strict=True))

    def slot(self, coordinates: Sequence[Index]) -> Expr:
        """Where the threads that hold an element keep it.

        Given a loop's `coordinates(thread, counter)`, the thread cancels if the loop follows this layout.
        """
        return _gather(self.position(coordinates), self.slots)

    def owner(self, coordinates: Sequence[Index]) -> Expr:
        """The first thread that holds an element."""
        return _gather(self.position(coordinates), self.threads) + self.first

    def holds(self, thread: Index, coordinates: Sequence[Index]) -> Expr:
        """Whether a thread that takes part holds an element. It is `TRUE` only where that is proved."""
        local, position = index(thread) - self.first, self.position(coordinates)
        return all_of(
            binary("eq", position // digit.stride % digit.extent, local // place % digit.extent)
            for place, digit in placed(self.threads)
            if digit.stride
        )


def replicated(shape: Shape, threads: range) -> Layout:
    return Layout(shape, shape, merged([(len(threads), 0)]), merged([(prod(shape), 1)]), threads.start)


def from_threads(shape: Shape, padded: Shape, threads: Iterable[tuple[int, int]], first: int) -> Layout | None:
    """The layout with these thread digits whose slots take the rest in order, unless the digits overlap."""
    digits = merged(threads)
    slots, span = [], 1
    for stride, extent in sorted((digit.stride, digit.extent) for digit in digits if digit.stride):
        if stride % span:
            return None
        slots.append((stride // span, span))
        span = stride * extent
    row = prod(padded[1:])
    rounds = -(-shape[0] * row // span) if shape else 1
    slots.append((rounds, span))
    # Only the inner extents affect the order, so the first follows from what the digits span.
    padded = (-(-rounds * span // row), *padded[1:]) if shape else ()
    return Layout(shape, padded, digits, merged(slots), first)
