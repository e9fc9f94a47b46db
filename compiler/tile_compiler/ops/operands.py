"""How operands become regions, and the loops that walk them."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.arith import all_of, binary, counter
from tile_compiler.ir.buffers import Buffer, Region, Scope, point
from tile_compiler.ir.expr import ONE, TRUE, Expr, Load, constant, index
from tile_compiler.ir.printer import show, show_all, show_region, show_shape
from tile_compiler.ir.statements import Block, For, If, Parallel, Stmt
from tile_compiler.source import Origin

Operand = Buffer | Region | Load
"""As written: `A`, `A[i, 0:64]` or `A[i, 0]`."""

Options = Mapping[str, object]
NO_OPTIONS: Options = MappingProxyType({})

_PLACES = {
    Scope.GLOBAL: "in global memory",
    Scope.SHARED: "in shared memory",
    Scope.FRAGMENT: "a fragment",
    Scope.LOCAL: "thread-local",
    Scope.VAR: "a variable",
    Scope.BARRIER: "a barrier",
    Scope.DESCRIPTOR: "a descriptor",
}


def region_of(operand: Operand) -> Region:
    """The region that the operand names by itself, which for `A[i, j]` is one element."""
    if isinstance(operand, Buffer):
        return operand.whole()
    return operand if isinstance(operand, Region) else point(operand.buffer, operand.indices, index(operand.lanes))


def is_point(operand: object) -> bool:
    return isinstance(operand, Load) and operand.lanes == 1


def quoted(operand: Operand) -> str:
    return f"`{show(operand) if isinstance(operand, Load) else show_region(region_of(operand))}`"


def located(buffer: Buffer) -> str:
    """As "`A` is in global memory"."""
    return f"`{buffer.name}` is {_PLACES.get(buffer.scope, f'in {buffer.scope.value}')}"


def same_dtype(subject: str, a: Buffer, b: Buffer, advice: str) -> None:
    if a.dtype != b.dtype:
        message = f"{subject} does not convert, but `{a.name}` holds {a.dtype} and `{b.name}` holds {b.dtype}."
        raise Mistake("dtype-mismatch", f"{message} {advice}")


def as_tuple(extents: Sequence[Expr]) -> str:
    """A shape as it is written in an allocation."""
    return f"({show_all(extents) or 1}{',' * (len(extents) < 2)})"


def differ(a: Expr, b: Expr) -> bool:
    """Whether two extents are provably unequal. A symbol may stand for any size, so it proves nothing."""
    return bool(constant(a - b))


def from_corner(corner: Operand, other: Operand, part: str) -> Region:
    """The tile that starts at a point. It takes the other side's extents, aligned to its last axes."""
    start, extents = region_of(corner), region_of(other).extents
    missing = len(extents) - len(start.starts)
    if missing > 0:
        raise Mistake(
            "rank-mismatch",
            f"{quoted(corner)} is the corner of a tile shaped like {quoted(other)}, which has {len(extents)} axes "
            f"({show_shape(extents)}), but `{start.buffer.name}` has only {len(start.starts)}. "
            f"Write a slice of `{start.buffer.name}` instead.",
            part=part,
            any_size=True,
        )
    return Region(start.buffer, start.starts, (ONE,) * -missing + extents)


def match_regions(name: str, src: Operand, dst: Operand, parts: tuple[str, str]) -> tuple[Region, Region]:
    """Both sides of a transfer, checked to span equally many axes of, as far as is known, equal extents."""
    if is_point(src):
        return from_corner(src, dst, parts[0]), region_of(dst)
    if is_point(dst):
        return region_of(src), from_corner(dst, src, parts[1])
    source, target = region_of(src), region_of(dst)
    if len(source.axes) != len(target.axes):
        if _may_be_unit(source) or _may_be_unit(target):
            raise Refusal(f"`{name}` between slices whose extents are not known")
        raise Mistake(
            "rank-mismatch",
            f"{quoted(src)} spans {_axes(source)} but {quoted(dst)} spans {_axes(target)}. "
            f"`{name}` pairs up the axes longer than 1, and neither broadcasts nor flattens.",
        )
    if any(map(differ, source.shape, target.shape)):
        raise _unequal(name, source, target)
    if isinstance(src, Buffer) and isinstance(dst, Buffer) and _shapes_differ(src.shape, dst.shape):
        slices = ", ".join("0" if extent is ONE else ":" for extent in max(src.shape, dst.shape, key=len))
        longer = src if len(src.shape) >= len(dst.shape) else dst
        raise Mistake(
            "rank-mismatch",
            f"`{src.name}` is {show_shape(src.shape)} and `{dst.name}` is {show_shape(dst.shape)}, but two whole "
            f"buffers must have the same shape. Write `{longer.name}[{slices}]`.",
        )
    return source, target


def _shapes_differ(a: Sequence[Expr], b: Sequence[Expr]) -> bool:
    return len(a) != len(b) or any(map(differ, a, b))


def _may_be_unit(region: Region) -> bool:
    """A computed extent may be a 1 that TileLang's simplifier finds and ours does not."""
    pairs = zip(region.extents, region.buffer.shape, strict=True)
    return any(constant(extent) is None and (extent is not whole or not extent.pure) for extent, whole in pairs)


def _axes(region: Region) -> str:
    count = len(region.axes)
    return f"{count} {'axis' if count == 1 else 'axes'} ({show_shape(region.shape)})" if count else "one element"


def _unequal(name: str, source: Region, target: Region) -> Mistake:
    if source.size is target.size:
        return Mistake(
            "rank-mismatch",
            f"{quoted(source)} is {show_shape(source.shape)} but {quoted(target)} is {show_shape(target.shape)}. "
            f"`{name}` pairs the axes up in order, so use `T.transpose` or `T.reshape` on one side first.",
        )
    sizes = [
        f"{quoted(side)} has {show(side.size)}{unit}" + (f" ({show_shape(side.shape)})" if len(side.axes) > 1 else "")
        for side, unit in ((source, " elements"), (target, ""))
    ]
    return Mistake("element-count-mismatch", f"{sizes[0]} but {sizes[1]}. Slice both sides of `{name}` to one shape.")


def loop_over(
    origin: Origin,
    extents: Sequence[Expr],
    body: Callable[[tuple[Expr, ...]], Block],
    *,
    per_thread: bool = False,
    options: Options = NO_OPTIONS,
) -> Block:
    """`body(coordinates)` in a `Parallel` loop, or with `per_thread` in serial loops that every thread runs."""
    counters = tuple(counter(chr(ord("i") + axis), extent) for axis, extent in enumerate(extents))
    block = body(counters)
    if counters and not per_thread:
        return (Parallel(origin, counters, tuple(extents), block, options),)
    for variable, extent in zip(reversed(counters), reversed(extents), strict=True):
        block = (For(origin, variable, extent, block),)
    return block


def is_private(*regions: Region) -> bool:
    """Whether an operation on these is each thread's own business, rather than shared out over the block."""
    scopes = {region.buffer.scope for region in regions}
    return Scope.FRAGMENT not in scopes and not scopes.isdisjoint((Scope.LOCAL, Scope.VAR))


def inside(region: Region, indices: Sequence[Expr]) -> Expr:
    """Whether an element of an on-chip region lies in its buffer. Back ends guard global accesses themselves."""
    if region.buffer.scope is Scope.GLOBAL:
        return TRUE
    shape = region.buffer.shape
    return all_of(
        bound
        for axis in region.axes
        for bound in (binary("le", 0, indices[axis]), binary("lt", indices[axis], shape[axis]))
    )


def only_if(condition: Expr, stmt: Stmt) -> Block:
    return (stmt,) if condition is TRUE else (If(stmt.origin, condition, (stmt,)),)
