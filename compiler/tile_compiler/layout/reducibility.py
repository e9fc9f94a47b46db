"""Whether TileLang's own choice of layout lets it carry out a reduction. Ours always does, by padding."""

from __future__ import annotations

from math import prod
from typing import Literal

from tile_compiler.layout.algebra import Layout, Shape
from tile_compiler.layout.derive import reduced
from tile_compiler.layout.inference import Inference
from tile_compiler.layout.memory import CHUNK_BYTES
from tile_compiler.layout.partition import dealt, halvings, run_length
from tile_compiler.layout.prediction import predictions
from tile_compiler.layout.problem import Spread
from tile_compiler.layout.propagation import Solution
from tile_compiler.ops.reduce import Reduce

Outlook = Literal["fine", "uneven", "odd threads"]
"""`fine` also stands for not known."""

_FEW = 64
"""Elements in one thread that are not worth a warning."""


def _is_power_of_two(number: int) -> bool:
    return not number & number - 1


def _judged(source: Layout | None, axis: int) -> Outlook:
    plan = source and source.padded == source.shape and reduced(source, axis)
    if not source or not plan:
        return "uneven"
    if all(_is_power_of_two(number) for digit in plan[1] for number in digit):
        return "fine"
    return "odd threads"


def outlook(inference: Inference, spread: Spread) -> Outlook:
    assert isinstance(spread.stmt, Reduce)
    axis, odd = spread.stmt.dim, not _is_power_of_two(len(spread.threads))
    if spread in inference.solution.fixed:
        return "odd threads" if odd and _judged(inference.solution.layouts[spread], axis) == "odd threads" else "fine"
    sizes = (len(spread.threads), *spread.shape)
    if all(map(_is_power_of_two, sizes)) or not inference.is_free(spread):
        return "fine"
    outcomes = {_judged(_source(inference, solution, spread), axis) for solution in predictions(inference, spread)}
    if "fine" in outcomes:
        return "fine"
    return "odd threads" if odd and outcomes == {"odd threads"} and _fills(spread) else "uneven"


def _fills(spread: Spread) -> bool:
    """The tile is a whole number of elements for each thread, so its size is not what is wrong."""
    return prod(spread.shape) % len(spread.threads) == 0


def _source(inference: Inference, solution: Solution | None, reduction: Spread) -> Layout | None:
    """None also if TileLang gets through only by giving whole rows to more threads than there are rows for."""
    layout = solution.layouts.get(reduction) if solution else None
    assert isinstance(reduction.stmt, Reduce)
    plan = layout and reduced(layout, reduction.stmt.dim)
    repeats = layout and plan and not plan[1] and layout.copies > 1 and layout.slot_count > _FEW
    return None if repeats and reduction.uses[0].storage not in inference.forced.fragments else layout


def even_shape(inference: Inference, spread: Spread) -> Shape | None:
    """The least padding of one axis that TileLang can deal out and reduce, whatever vector width it finds."""
    axis_reduced = spread.stmt.dim if isinstance(spread.stmt, Reduce) else len(spread.shape) - 1
    threads, shape = len(spread.threads), spread.shape
    widths = halvings(max(1, 8 * CHUNK_BYTES // min(use.storage.dtype.storage_bits for use in spread.uses)))
    widths = halvings(max(widths[0], *(inference.widest(each) for each in inference.connected(spread))))
    options = set()
    for axis, extent in enumerate(shape):
        for size in (1 << (extent - 1).bit_length(), *(-(-extent // (threads * w)) * threads * w for w in widths)):
            options.add((*shape[:axis], size, *shape[axis + 1 :]))
    options.add(tuple(1 << (extent - 1).bit_length() for extent in shape))
    for padded in sorted(options - {shape}, key=prod):
        runs = {
            run_length(prod(padded), threads, width, has_fragments=True) for width in widths if padded[-1] % width == 0
        }
        if all(_judged(dealt(padded, spread.threads, run, copied=True), axis_reduced) == "fine" for run in runs):
            return padded
    return None
