"""Atomic updates of one element, and of a tile. One whose result is used is a `Call` (see `scalars`)."""

from dataclasses import dataclass, field
from typing import Literal

from tile_compiler.findings import Mistake
from tile_compiler.ir.arith import Scalar, cast, literal
from tile_compiler.ir.buffers import Buffer, Region, point
from tile_compiler.ir.expr import Expr, Load, index
from tile_compiler.ir.statements import Access, Block, Op
from tile_compiler.ops.operands import (
    NO_OPTIONS,
    Operand,
    Options,
    is_point,
    loop_over,
    match_regions,
    quoted,
    region_of,
)
from tile_compiler.source import Origin

AtomicKind = Literal["add", "max", "min", "or", "store"]


@dataclass(eq=False, repr=False)
class Atomic(Op):
    """Run by each thread that reaches it, like a `Store`. A vector value updates consecutive elements."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr
    kind: AtomicKind = "add"
    order: str = "relaxed"

    @property
    def name(self) -> str:
        return f"T.atomic_{self.kind}"

    def operands(self) -> tuple[Access, ...]:
        lanes = index(max(1, self.value.dtype.lanes // self.buffer.dtype.lanes))
        return (Access(point(self.buffer, self.indices, lanes), "atomic", part="dst"),)


@dataclass(eq=False, repr=False)
class AtomicTile(Op):
    """Each element of `dst` is updated once per block."""

    dst: Region
    src: Region | Expr
    """A region of the same `shape`, or one value for all."""
    kind: AtomicKind = "add"
    order: str = "relaxed"
    corner: Literal["dst"] | None = None
    """Set if `dst` was written as a point, and took the extents of `src`."""
    options: Options = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"T.atomic_{self.kind}"

    def operands(self) -> tuple[Access, ...]:
        update = Access(self.dst, "atomic", part="dst")
        return (Access(self.src, "read", part="value"), update) if isinstance(self.src, Region) else (update,)

    def expand(self) -> Block:
        def body(at: tuple[Expr, ...]) -> Block:
            at = at[: len(self.dst.axes)]
            value = Load(self.src.buffer, self.src.element(at)) if isinstance(self.src, Region) else self.src
            out = self.dst.buffer
            return (Atomic(self.origin, out, self.dst.element(at), cast(value, out.dtype), self.kind, self.order),)

        width = {key: value for key, value in self.options.items() if key == "coalesced_width"}
        # A single element still needs a loop, or every thread would update it.
        return loop_over(self.origin, self.dst.shape or (index(1),), body, options=width)


def atomic(
    origin: Origin,
    dst: Operand,
    value: Operand | Scalar,
    kind: AtomicKind = "add",
    order: str = "relaxed",
    options: Options = NO_OPTIONS,
) -> Atomic | AtomicTile:
    target = region_of(dst)
    if isinstance(value, Buffer | Region):
        source = region_of(value)
        both_whole = isinstance(value, Buffer) and isinstance(dst, Buffer)
        if not source.axes and len(target.axes) == 1 and not both_whole:
            return AtomicTile(origin, target, Load(source.buffer, source.starts), kind, order, options=options)
        source, target = match_regions(f"T.atomic_{kind}", value, dst, ("value", "dst"))
        return AtomicTile(origin, target, source, kind, order, "dst" if is_point(dst) else None, options)
    value = literal(value)
    if is_point(dst):
        value = cast(value, target.buffer.dtype.with_lanes(value.dtype.lanes))
        return Atomic(origin, target.buffer, target.starts, value, kind, order)
    if isinstance(value, Load) and len(target.axes) > 1:
        raise Mistake(
            "rank-mismatch",
            f"{quoted(value)} is one element but {quoted(dst)} spans {len(target.axes)} axes. Only the target of "
            f"`T.atomic_{kind}` may be a corner, so write the value as a slice.",
            part="value",
        )
    return AtomicTile(origin, target, value, kind, order, options=options)
