"""`T.copy` and `T.tile.atomic_add` as DMA: the slice of global memory says how much moves."""

from dataclasses import dataclass

from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.arith import Scalar, all_of, binary, cast, select
from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.expr import ONE, TRUE, ZERO, Expr, Load, constant
from tile_compiler.ir.printer import show, show_shape
from tile_compiler.ir.statements import Access, Block, If, Op, Store
from tile_compiler.ops.ascend.hardware import BLOCK, FRACTAL_ROWS, round_up
from tile_compiler.ops.ascend.runs import is_contiguous, shaped
from tile_compiler.ops.atomic import AtomicTile
from tile_compiler.ops.copy import Copy, move
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.operands import (
    NO_OPTIONS,
    Operand,
    Options,
    differ,
    is_point,
    loop_over,
    match_regions,
    quoted,
    region_of,
)
from tile_compiler.ops.transpose import Transpose
from tile_compiler.source import Origin


@dataclass(eq=False, repr=False)
class Transfer(Copy):
    """A copy that does more on the way."""

    tile: Region | None = None
    """Holds `dst`. Whatever the source does not reach in it becomes `pad`."""
    pad: Expr | None = None
    relu: bool = False

    def operands(self) -> tuple[Access, ...]:
        return Access(self.src, "read", part="src"), Access(self.tile or self.dst, "write", part="dst")

    def expand(self) -> Block:
        source, target = self.src.buffer, self.dst.buffer

        def body(at: tuple[Expr, ...]) -> Block:
            indices = self.src.element(at)
            value = cast(Load(source, indices), target.dtype)
            if self.relu:
                value = binary("max", value, cast(0, target.dtype))
            if self.pad is not None:
                bounds = [(binary("le", 0, i), binary("lt", i, n)) for i, n in zip(indices, source.shape, strict=True)]
                value = select(all_of(bound for pair in bounds for bound in pair), value, self.pad)
            return (Store(self.origin, target, self.dst.element(at), value),)

        moved = loop_over(self.origin, self.dst.shape, body)
        return moved if self.tile is None or self.pad is None else (Fill(self.origin, self.tile, self.pad), *moved)


@dataclass(eq=False, repr=False)
class Delivery(Copy):
    """On 950 the cube core writes L0C straight into the UB of vector cores. This is one vector core's view of it."""

    whole: Region | None = None
    """If each vector core gets half of the source, all of it."""
    receiver: Expr = ZERO
    """Otherwise, the one that gets it."""
    receives: Expr = TRUE

    def operands(self) -> tuple[Access, ...]:
        return Access(self.src, "read", part="src"), Access(self.dst, "write", self.receives is TRUE, "dst")

    def expand(self) -> Block:
        moved = super().expand()
        return moved if self.receives is TRUE else (If(self.origin, self.receives, moved),)


@dataclass(eq=False, repr=False)
class TransposingCopy(Transpose):
    """The two sides may differ in how many unit axes come before the matrix."""

    @property
    def name(self) -> str:
        return "T.copy"

    def expand(self) -> Block:
        def body(at: tuple[Expr, ...]) -> Block:
            source, target = self.src.element(at, (-2, -1)), self.dst.element(at, (-1, -2))
            return move(self.origin, self.src, source, self.dst, target)

        return loop_over(self.origin, self.src.extents[-2:], body)


def is_global(region: Region) -> bool:
    return region.buffer.scope is Scope.GLOBAL


def sides(src: Operand, dst: Operand, transpose: bool = False) -> tuple[Region, Region]:
    """A point is a corner. It takes the other side's last extents, as many as it has axes for."""

    def spanned(side: Operand, other: Operand) -> Region:
        region, extents = region_of(side), region_of(other).extents
        if not is_point(side):
            return region
        if transpose:
            extents = (*extents[:-2], *extents[-2:][::-1])
        rank = len(region.starts)
        return region._replace(extents=((ONE,) * rank + extents)[len(extents) :])

    return spanned(src, dst), spanned(dst, src)


def _matrix_axes(region: Region) -> tuple[int, ...]:
    """The axes that a DMA takes for rows and columns, which always include the last."""
    last = len(region.extents) - 1
    axes = (*(axis for axis in region.axes if axis != last), last)
    return axes if len(axes) > 1 or not last else (last - 1, last)


def narrowed(tile: Region, to: Region) -> Region | None:
    """The top left part of the tile with the other region's shape, if that may fit."""
    own, other = (tile.axes, to.axes) if len(tile.axes) == len(to.axes) else (_matrix_axes(tile), _matrix_axes(to))
    wanted = [to.extents[axis] for axis in other]
    while len(wanted) > len(own) and constant(wanted[0]) == 1:
        del wanted[0]
    if len(wanted) > len(own):
        return None
    extents = dict(zip(own, [ONE] * (len(own) - len(wanted)) + wanted, strict=True))
    if any((extent - tile.extents[axis]).lo > 0 for axis, extent in extents.items()):
        return None
    return tile._replace(extents=tuple(extents.get(axis, ONE) for axis in range(len(tile.extents))))


def require_filled(tensor: Region, tile: Region, loads: bool) -> None:
    """A slice may be shorter than its tile at the tensor's edge, or by what rounds the tile up to whole blocks."""
    used = narrowed(tile, tensor)
    if used is None or not differ(tensor.size, tile.size):
        return
    far = dict(zip(used.axes, tensor.axes, strict=False))
    for axis, (have, want) in enumerate(zip(map(constant, used.extents), map(constant, tile.extents), strict=True)):
        is_last = axis == len(tile.extents) - 1
        unit = 8 * BLOCK // tile.buffer.dtype.storage_bits if is_last else 1
        unit = unit if tile.buffer.scope in (Scope.UB, Scope.SHARED) else max(unit, FRACTAL_ROWS)
        ends = [tensor.buffer.shape[far[axis]] - tensor.starts[far[axis]]] if axis in far else tensor.buffer.shape
        if have and want and round_up(have, unit) < want and not any(end.lo == end.hi <= have for end in ends):
            advice = ", or pass `pad_value=` to fill the rest" if loads else ""
            raise Mistake(
                "element-count-mismatch",
                f"{quoted(tensor)} has {show(tensor.size)} elements ({show_shape(tensor.shape)}) but {quoted(tile)} "
                f"has {show(tile.size)} ({show_shape(tile.shape)}), so only part of the tile is copied. Slice both "
                f"sides to one shape{advice}.",
            )


def _reshaped(source: Region, target: Region) -> tuple[Region, Region] | None:
    """Equally many elements in other shapes: a side that is one run of them takes the other's."""
    if source.size is not target.size or source.shape == target.shape:
        return None
    if is_contiguous(target) and not is_global(target):
        return source, shaped(target, source.shape)
    if is_contiguous(source) and not is_global(source):
        return shaped(source, target.shape), target
    if is_contiguous(target):
        return source, shaped(target, source.shape)
    return (shaped(source, target.shape), target) if is_contiguous(source) else None


def _require_one_dtype(name: str, source: Region, target: Region) -> None:
    if source.buffer.dtype != target.buffer.dtype:
        tile = target if is_global(source) else source
        raise Mistake(
            "dtype-mismatch",
            f"`{source.buffer.name}` holds {source.buffer.dtype} but `{target.buffer.name}` holds "
            f"{target.buffer.dtype}, and `{name}` to or from global memory cannot convert. Move the data through a "
            f"UB tile of the tensor's type, and convert between that and `{tile.buffer.name}`.",
        )


def _transposing(origin: Origin, source: Region, target: Region) -> TransposingCopy:
    if any(len(side.extents) < 2 or any(differ(n, ONE) for n in side.extents[:-2]) for side in (source, target)):
        raise Refusal("`transpose=True` on anything but one matrix is not understood")
    shape = source.extents[-2:] if is_global(source) else target.extents[-2:][::-1]
    source, target = (
        side._replace(extents=side.extents[:-2] + last) for side, last in ((source, shape), (target, shape[::-1]))
    )
    return TransposingCopy(origin, source, target)


def transfer(
    origin: Origin,
    src: Operand,
    dst: Operand,
    *,
    partial: bool,
    flattens: bool = False,
    converts: bool = False,
    transpose: bool = False,
    relu: bool = False,
    pad: Scalar | None = None,
    options: Options = NO_OPTIONS,
) -> Op:
    """`partial` lets one side be smaller, and `flattens` lets equally many elements differ in shape.

    Only an accumulator is converted on its way to global memory, unless the caller says that it `converts`.
    With `pad`, what a load does not reach of its tile takes that value.
    """
    source, target = sides(src, dst, transpose)
    if is_global(source) != is_global(target) and not (converts or source.buffer.scope in (Scope.L0C, Scope.FRAGMENT)):
        _require_one_dtype("T.copy", source, target)
    tile = target
    if transpose:
        return _transposing(origin, source, target)
    fitted: tuple[Region | None, Region | None] = (None, None)
    if (flattens or len(source.axes) != len(target.axes)) and (reshaped := _reshaped(source, target)):
        fitted, tile = reshaped, reshaped[1]
    elif partial or not any(map(differ, source.shape, target.shape)):
        fitted = (source, narrowed(target, source)) if is_global(source) else (narrowed(source, target), target)
    if fitted[0] and fitted[1] and (partial or not differ(source.size, target.size)):
        source, target = fitted[0], fitted[1]
    else:
        source, target = match_regions("T.copy", source, target, ("src", "dst"))
    plain = Copy(origin, source, target, corner="src" if is_point(src) else "dst" if is_point(dst) else None)
    plain.options = options
    # Without help, what overhangs a tensor already reads as zero.
    padded = pad is not None and is_global(source) and (tile != target or getattr(pad, "value", pad) != 0)
    if not padded and not relu:
        return plain
    value = cast(pad, target.buffer.dtype) if padded and pad is not None else None
    return Transfer(**vars(plain), tile=tile if padded and tile != target else None, pad=value, relu=relu)


def atomic_add(origin: Origin, dst: Operand, src: Operand) -> AtomicTile:
    source, target = sides(src, dst)
    if not is_global(target) or is_global(source):
        wrong, part = (source, "src") if is_global(target) else (target, "dst")
        message = f"`T.tile.atomic_add` adds an on-chip tile into global memory, but {quoted(wrong)} is "
        place = "global too." if is_global(wrong) else "on chip. Write the tensor first."
        raise Mistake("bad-argument", message + place, part=part, any_size=True)
    _require_one_dtype("T.tile.atomic_add", source, target)
    source, target = match_regions("T.tile.atomic_add", source, target, ("src", "dst"))
    # A slice whose end is known only at launch says how much is added.
    source = narrowed(source, target) or source
    return AtomicTile(origin, target, source, corner="dst" if is_point(dst) else None)
