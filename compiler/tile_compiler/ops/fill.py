"""`T.fill` and `T.clear`."""

from dataclasses import dataclass

from tile_compiler.ir.arith import Scalar, cast
from tile_compiler.ir.buffers import Region
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Access, Block, Op, Store
from tile_compiler.ops.operands import Operand, is_private, loop_over, region_of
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
    return Fill(origin, region, cast(value, region.buffer.dtype), function)
