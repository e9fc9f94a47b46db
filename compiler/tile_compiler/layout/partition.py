"""Spreads a loop over threads when no fragment dictates how."""

from __future__ import annotations

from math import gcd, prod

from tile_compiler.layout.algebra import Layout, Shape, from_threads, strides_of
from tile_compiler.targets import WARP


def halvings(widest: int) -> list[int]:
    return [widest >> shift for shift in range(widest.bit_length())]


def run_length(total: int, threads: int, widest: int, *, has_fragments: bool) -> int:
    """The neighbouring iterations that TileLang gives to one thread, when accesses allow `widest`."""
    if has_fragments:
        return next((width for width in halvings(widest) if total % (threads * width) == 0), 1)
    return min(halvings(widest), key=lambda width: -total % (threads * width))


def dealt(shape: Shape, threads: range, run: int, *, copied: bool) -> Layout:
    """TileLang's partition: runs of the flattened loop go to the threads in turn.

    If there are threads to spare they stay idle, or with `copied` they repeat the work.
    """
    busy = min(len(threads), -(-prod(shape) // run))
    layout = from_threads(shape, shape, [(busy, run), (len(threads) // busy if copied else 1, 0)], threads.start)
    assert layout
    return layout


def tiled(shape: Shape, threads: range, widest: int) -> Layout:
    """A grid of threads repeated along every axis. Unlike `dealt`, it can always be reduced or broadcast.

    It uses every thread and pads the tile as little as it can, without giving up coalesced rows.
    """
    options = [_grid(shape, len(threads), run, across) for run in halvings(widest) for across in halvings(len(threads))]

    def cost(option: tuple[Shape, Shape, int]) -> tuple[float, int, int]:
        padded, grid, run = option
        row = min(grid[-1] * run, shape[-1])
        narrow = max(1.0, min(shape[-1], WARP) / row)
        return prod(padded) / prod(grid) * narrow * (1 + 0.25 / run), -run, -grid[-1]

    padded, grid, run = min(options, key=cost)
    strides = [*strides_of(padded)[:-1], run]
    digits = [*reversed(list(zip(grid, strides, strict=True))), (len(threads) // prod(grid), 0)]
    layout = from_threads(shape, padded, digits, threads.start)
    assert layout
    return layout


def _grid(shape: Shape, threads: int, run: int, across: int) -> tuple[Shape, Shape, int]:
    """The padded shape and the threads along each axis, with at most `across` along the last."""
    grid: list[int] = []
    padded: list[int] = []
    left = threads
    for extent in reversed(shape):
        step = 1 if grid else run
        # Powers of two let a reduction use shuffles.
        count = gcd(left, 1 << (-(-extent // step) - 1).bit_length(), left if grid else across)
        grid.insert(0, count)
        padded.insert(0, -(-extent // (count * step)) * count * step)
        left //= count
    return tuple(padded), tuple(grid), run


def shared_out(layout: Layout, run: int) -> Layout:
    """Gives threads that would repeat each other's iterations different ones, keeping runs together."""
    spare: list[tuple[int, int]] = sorted(layout.slots, key=lambda digit: digit[1])
    if spare and spare[0][1] == 1 and spare[0][0] % run == 0:
        spare[0] = spare[0][0] // run, run
    digits = []
    for extent, stride in layout.threads:
        for number, (left, step) in enumerate(() if stride else spare):
            taken = gcd(extent, left)
            digits.append((taken, step))
            spare[number] = left // taken, step * taken
            extent //= taken
        digits.append((extent, stride))
    return from_threads(layout.shape, layout.padded, digits, layout.first) or layout
