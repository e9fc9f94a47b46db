"""The one planner for every transfer between global memory and a tile, whether it copies or adds.

A DMA moves `rows` runs of `columns` consecutive elements, each side with its own pitch. The rows and columns are
the slice's own non-unit axes, wherever they lie in the tensor: for `dQ[b, r:r + R, h, c:c + W]` they are axes 1 and
3, the pitch is the stride of axis 1, and `b` and `h` only move the start. Any further axes become loops.
"""

from typing import NamedTuple

from tile_compiler.ir.arith import all_of, binary, counter
from tile_compiler.ir.buffers import Region
from tile_compiler.ir.expr import FALSE, ONE, TRUE, ZERO, Expr, Var, constant

_UNBOUNDED = -(1 << 24)
"""A start that may be lower than this is one that we know nothing about, rather than a halo."""


class Plan(NamedTuple):
    loops: tuple[tuple[Var, Expr], ...]
    guard: Expr
    """Whether the axes that only move the start are inside the tensor."""
    offset: Expr
    """Of the first element that moves, in the tensor."""
    corner: tuple[Expr, ...]
    """The same element's indices in the tile."""
    rows: Expr
    columns: Expr
    """Both are clipped to the tensor, and may be zero."""
    tensor_pitch: Expr
    tile_pitch: Expr
    """In elements, from the start of one row to the start of the next."""
    complete: Expr
    """Whether all of the slice is inside the tensor."""
    early: Expr
    """Whether the rows start before the tensor's. The rest of the plan then does not hold."""


class _Axis(NamedTuple):
    extent: Expr
    valid: Expr
    tensor_stride: Expr
    tile_stride: Expr


def _within(start: Expr, extent: Expr, size: Expr) -> Expr:
    return all_of((binary("le", 0, start), binary("le", start + extent, size)))


def plan(tensor: Region, tile: Region, *, merge: bool = True) -> Plan:
    """The two regions have one `shape`. With `merge`, rows that follow each other on both sides become one run."""
    starts, corner = list(tensor.starts), list(tile.starts)
    sizes = tensor.buffer.shape
    guards = [_within(start, ONE, sizes[axis]) for axis, start in enumerate(starts) if axis not in tensor.axes]
    complete = all_of(map(_within, tensor.starts, tensor.extents, sizes))

    axes = []
    early: Expr = FALSE
    for far, near in zip(tensor.axes, tile.axes, strict=True):
        start, extent = starts[far], tensor.extents[far]
        valid = binary("min", sizes[far] - start, extent)
        if _UNBOUNDED < start.lo < 0 and far == tensor.axes[-1]:
            early = binary("lt", start, 0)
        elif _UNBOUNDED < start.lo < 0:
            skipped = binary("max", -start, 0)
            starts[far], corner[near], valid = start + skipped, corner[near] + skipped, valid - skipped
        elif start.lo < 0:
            guards.append(binary("le", 0, start))
        axes.append(_Axis(extent, binary("max", valid, 0), tensor.buffer.strides[far], tile.buffer.strides[near]))
    pairs = list(zip(tensor.axes, tile.axes, strict=True))

    if not axes or not constant(axes[-1].tensor_stride) == constant(axes[-1].tile_stride) == 1:
        axes.append(_Axis(ONE, ONE, ONE, ONE))
    columns = axes.pop()
    while merge and axes and _continues(axes[-1], columns):
        outer = axes.pop()
        columns = _Axis(outer.extent * columns.extent, outer.valid * columns.valid, ONE, ONE)
    rows = axes.pop() if axes else _Axis(ONE, ONE, ZERO, ZERO)

    loops = []
    for (far, near), outer in zip(pairs, axes, strict=False):
        step = counter("plane", outer.valid)
        loops.append((step, outer.valid))
        starts[far] += step
        corner[near] += step
    return Plan(
        tuple(loops),
        all_of(guards) if guards else TRUE,
        tensor.buffer.flatten(starts),
        tuple(corner),
        rows.valid,
        columns.valid,
        rows.tensor_stride,
        rows.tile_stride,
        complete,
        early,
    )


def _continues(outer: _Axis, inner: _Axis) -> bool:
    whole = constant(inner.valid - inner.extent) == 0
    return whole and constant(outer.tensor_stride - inner.extent) == constant(outer.tile_stride - inner.extent) == 0
