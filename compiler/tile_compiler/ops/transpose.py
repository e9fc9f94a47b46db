"""`T.transpose`."""

from dataclasses import dataclass

from tile_compiler.findings import Mistake
from tile_compiler.ir.buffers import Region
from tile_compiler.ir.printer import show_shape
from tile_compiler.ir.statements import Access, Block, Op
from tile_compiler.ops.copy import move
from tile_compiler.ops.operands import Operand, differ, loop_over, quoted, region_of
from tile_compiler.source import Origin


@dataclass(eq=False, repr=False)
class Transpose(Op):
    """A copy that swaps the last two axes. The buffers have the same rank."""

    src: Region
    dst: Region

    @property
    def name(self) -> str:
        return "T.transpose"

    def operands(self) -> tuple[Access, ...]:
        return Access(self.src, "read", part="src"), Access(self.dst, "write", part="dst")

    def expand(self) -> Block:
        last = len(self.src.extents) - 1
        axes = [{last: last - 1, last - 1: last}.get(axis, axis) for axis in self.src.axes]
        return loop_over(
            self.origin,
            self.src.shape,
            lambda at: move(self.origin, self.src, self.src.element(at), self.dst, self.dst.element(at, axes)),
        )


def transpose(origin: Origin, src: Operand, dst: Operand) -> Transpose:
    source, target = region_of(src), region_of(dst)
    sides = f"{quoted(src)} is {show_shape(source.extents)} and {quoted(dst)} is {show_shape(target.extents)}"
    if len(source.extents) != len(target.extents) or len(source.extents) < 2:
        message = f"{sides}, but `T.transpose` needs the same number of axes on both sides, and at least two."
        raise Mistake("rank-mismatch", message, any_size=True)
    swapped = (*source.extents[:-2], source.extents[-1], source.extents[-2])
    if any(map(differ, swapped, target.extents)):
        rule = "rank-mismatch" if source.size is target.size else "element-count-mismatch"
        raise Mistake(rule, f"{sides}, but swapping the last two axes gives {show_shape(swapped)}.", part="dst")
    return Transpose(origin, source, target._replace(extents=swapped))
