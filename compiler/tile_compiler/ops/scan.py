"""`T.cumsum` and `T.cummax`."""

from dataclasses import dataclass
from typing import Literal

from tile_compiler.findings import Mistake
from tile_compiler.ir.arith import cast, counter
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.expr import ONE, ZERO, Expr, Load
from tile_compiler.ir.printer import show_shape
from tile_compiler.ir.statements import Access, Allocate, Block, For, Op, Store
from tile_compiler.ops.combine import combine
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.layouts import check_can_be_laid_out
from tile_compiler.ops.operands import Operand, differ, located, loop_over, quoted, region_of
from tile_compiler.source import Origin


@dataclass(eq=False, repr=False)
class Scan(Op):
    """An inclusive scan. The regions have equal extents, and may be the same."""

    src: Region
    dst: Region
    kind: Literal["sum", "max"]
    dim: int
    """An axis of both buffers, never negative."""
    reverse: bool = False

    @property
    def name(self) -> str:
        return f"T.cum{self.kind}"

    def operands(self) -> tuple[Access, ...]:
        return Access(self.src, "read", part="src"), Access(self.dst, "write", part="dst")

    def expand(self) -> Block:
        kept = [axis for axis in self.src.axes if axis != self.dim]
        length, out = self.src.extents[self.dim], self.dst.buffer

        def body(at: tuple[Expr, ...]) -> Block:
            def element(region: Region, step: Expr) -> tuple[Expr, ...]:
                return region.element((*at, length - 1 - step if self.reverse else step), (*kept, self.dim))

            def term(step: Expr) -> Expr:
                return cast(Load(self.src.buffer, element(self.src, step)), out.dtype)

            step = counter("s", length - 1)
            total = combine(self.kind, Load(out, element(self.dst, step)), term(step + 1))
            return (
                Store(self.origin, out, element(self.dst, ZERO), term(ZERO)),
                For(self.origin, step, length - 1, (Store(self.origin, out, element(self.dst, step + 1), total),)),
            )

        # With no other axis, a loop of one iteration still keeps the scan to a single thread.
        if not kept:
            return loop_over(self.origin, (ONE,), lambda _: body(()))
        return loop_over(self.origin, [self.src.extents[axis] for axis in kept], body)


def scan(
    origin: Origin, src: Operand, dst: Operand | None, kind: Literal["sum", "max"], dim: int = 0, reverse: bool = False
) -> Block:
    """As in TileLang, a fragment goes through shared memory."""
    source = region_of(src)
    target = source if dst is None else region_of(dst)
    rank = len(source.extents)
    if not -rank <= dim < rank:
        message = f"{quoted(src)} has no axis {dim}. `dim` of `T.cum{kind}` must be in {-rank}..{rank - 1}."
        raise Mistake("bad-argument", message, part="dim", any_size=True)
    if len(target.extents) != rank or any(map(differ, source.extents, target.extents)):
        raise Mistake(
            "element-count-mismatch" if len(target.extents) == rank else "rank-mismatch",
            f"{quoted(source)} is {show_shape(source.extents)} but {quoted(target)} is {show_shape(target.extents)}. "
            f"`T.cum{kind}` needs the same shape on both sides.",
        )
    if source.buffer.scope is not Scope.FRAGMENT:
        return (Scan(origin, source, target, kind, dim % rank, reverse),)
    staged = Buffer("scan_smem", source.extents, source.buffer.dtype, Scope.SHARED, origin).whole()
    return (
        Allocate(origin, staged.buffer),
        Copy(origin, source, staged),
        Scan(origin, staged, staged, kind, dim % rank, reverse),
        Copy(origin, staged, target),
    )


def check_scannable(step: Scan) -> None:
    """On a GPU, TileLang scans rows or columns of shared memory."""
    for part, side in (("src", step.src), ("dst", step.dst)):
        if side.buffer.scope is not Scope.SHARED:
            message = f"`{step.name}` takes a fragment, or shared memory on both sides, but"
            raise Mistake("bad-argument", f"{message} {located(side.buffer)}.", part=part, any_size=True)
        check_can_be_laid_out(side.buffer, f"`{step.name}`", part)
    if len(step.src.extents) > 2:
        message = f"`{step.name}` takes buffers of one or two axes, not {show_shape(step.src.extents)}."
        raise Mistake("rank-mismatch", f"{message} Fold the others into one with `T.reshape`.", any_size=True)
