"""`T.fill` and `T.clear`."""

from dataclasses import dataclass

from tile_compiler.findings import Mistake
from tile_compiler.ir.arith import Scalar
from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.expr import Expr, constant
from tile_compiler.ir.statements import Access, Block, Op, Store
from tile_compiler.ops.operands import Operand, is_private, located, loop_over, quoted, region_of
from tile_compiler.ops.scalar_types import converted
from tile_compiler.source import Origin


@dataclass(eq=False, repr=False)
class Fill(Op):
    dst: Region
    value: Expr
    """Of the buffer's dtype."""
    function: str = "fill"

    @property
    def name(self) -> str:
        return f"T.{self.function}"

    def operands(self) -> tuple[Access, ...]:
        return (Access(self.dst, "write", part="buffer"),)

    def expand(self) -> Block:
        return loop_over(
            self.origin,
            self.dst.shape,
            lambda at: (Store(self.origin, self.dst.buffer, self.dst.element(at), self.value),),
            per_thread=is_private(self.dst),
        )


def fill(origin: Origin, buffer: Operand, value: Scalar, function: str = "fill") -> Fill:
    """Unlike a side of a copy, a point here is one element."""
    region = region_of(buffer)
    if region.buffer.scope is Scope.TMEM:
        message = f"{located(region.buffer)}, which `T.{function}` cannot write. Use `clear_accum` in the product."
        raise Mistake("bad-argument", message, part="buffer", any_size=True)
    return Fill(origin, region, converted(value, region.buffer.dtype, "value"), function)


def check_not_overhanging(filled: Fill) -> None:
    """A copy masks what lies outside a tensor. A fill with constant bounds is refused instead."""
    region = filled.dst
    for axis, (start, extent, size) in enumerate(zip(region.starts, region.extents, region.buffer.shape, strict=True)):
        first = max(0, constant(start) or 0)
        if extent.lo == extent.hi and first + extent.lo > size.hi:
            raise Mistake(
                "out-of-bounds",
                f"{quoted(region)} needs {first + extent.lo} elements along axis {axis}, which has {size.hi}. "
                f"`{filled.name}` does not clip its slice, so shorten it.",
                part="buffer",
            )
