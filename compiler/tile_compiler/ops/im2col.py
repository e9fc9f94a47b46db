"""`T.im2col`: one tile of the matrix that turns a convolution into a product."""

from dataclasses import dataclass

from tile_compiler.findings import Mistake
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.expr import Expr, Load
from tile_compiler.ir.printer import show_shape
from tile_compiler.ir.statements import Access, Block, Op, Store
from tile_compiler.ops.operands import Operand, loop_over, region_of, same_dtype
from tile_compiler.source import Origin


@dataclass(eq=False, repr=False)
class Im2Col(Op):
    """Rows run over output pixels, and columns over the window's positions and the channels."""

    image: Buffer
    """Batch, height, width, channels."""
    dst: Region
    row_tile: Expr
    column_tile: Expr
    kernel: Expr
    stride: Expr
    dilation: Expr
    pad: Expr

    @property
    def name(self) -> str:
        return "T.im2col"

    def operands(self) -> tuple[Access, ...]:
        return Access(self.image.whole(), "read", False, "img"), Access(self.dst, "write", part="col")

    def element(self, row: Expr, column: Expr) -> tuple[Expr, ...]:
        """The image's indices for one element of the tile. In the padding they lie outside, where a load gives 0."""
        _, height, width, channels = self.image.shape
        reach = (self.kernel - 1) * self.dilation + 1
        out_height, out_width = ((size + 2 * self.pad - reach) // self.stride + 1 for size in (height, width))
        rows, columns = self.dst.extents[-2:]
        pixel, tap = self.row_tile * rows + row, self.column_tile * columns + column
        y = pixel // out_width % out_height * self.stride + tap // channels // self.kernel * self.dilation
        x = pixel % out_width * self.stride + tap // channels % self.kernel * self.dilation
        return pixel // (out_height * out_width), y - self.pad, x - self.pad, tap % channels

    def expand(self) -> Block:
        def body(at: tuple[Expr, ...]) -> Block:
            value = Load(self.image, self.element(*at))
            return (Store(self.origin, self.dst.buffer, self.dst.element(at, (-2, -1)), value),)

        return loop_over(self.origin, self.dst.extents[-2:], body)


def im2col(origin: Origin, img: Operand, col: Operand, *steps: Expr) -> Im2Col:
    """`steps` are the call's six numbers, from `nhw_step` to `pad`."""
    image, target = region_of(img).buffer, region_of(col)
    if len(image.shape) != 4 or len(target.extents) < 2:
        raise Mistake(
            "rank-mismatch",
            f"`T.im2col` takes a 4-D image and a tile of at least two axes, but `{image.name}` is "
            f"{show_shape(image.shape)} and `{target.buffer.name}` is {show_shape(target.extents)}.",
            any_size=True,
        )
    same_dtype("`T.im2col`", image, target.buffer, "Give the tile the image's dtype.")
    return Im2Col(origin, image, target, *steps)
