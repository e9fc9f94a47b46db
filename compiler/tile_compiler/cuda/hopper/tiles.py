"""Whether a tile of shared memory lies as `wgmma` and TMA expect."""

from collections.abc import Sequence

from tile_compiler.cuda.context import Lowering
from tile_compiler.ir.arith import unflatten
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Expr, constant
from tile_compiler.layout.memory import CHUNK_BYTES, SWIZZLE_ROWS, Swizzle


class Misfit(Exception):
    """Why a statement cannot take the fast path, in words for its hover."""


def swizzle_of(lowering: Lowering, buffer: Buffer, corner: Sequence[Expr], rows: int, columns: int) -> Swizzle:
    """The swizzle of a tile that starts on a group of rows, and lies within one panel or starts with one."""
    swizzle, bits = lowering.layouts.memory.get(buffer.storage), buffer.dtype.storage_bits
    if not isinstance(swizzle, Swizzle):
        raise Misfit(f"`{buffer.name}` does not have a 32, 64 or 128-byte swizzle")
    width, panel = swizzle.row_bytes * 8 // bits, swizzle.width * 8 // bits
    if [constant(stride) for stride in buffer.strides[-2:]] == [width, 1]:
        _, row, column = unflatten(lowering.bound(buffer.flatten(corner)), (0, swizzle.rows, width))
        within = column % panel
        if (
            row.factor % SWIZZLE_ROWS == column.factor * bits % (8 * CHUNK_BYTES) == 0
            and row.hi + rows <= swizzle.rows
            and column.hi + columns <= width
            and (within.hi == 0 or within.hi + columns <= panel)
        ):
            return swizzle
    raise Misfit(f"this part of `{buffer.name}` does not start on 8 rows and a {swizzle.width}-byte panel")
