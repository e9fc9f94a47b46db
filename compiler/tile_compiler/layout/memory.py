"""Where the elements of a shared or global buffer lie, when that is not row-major order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tile_compiler.ir.arith import binary, product, substitute, unflatten
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Expr, Var, linear

CHUNK_BYTES = 16
"""What one lane moves at once, and the unit that a swizzle permutes."""
SWIZZLE_WIDTHS = (128, 64, 32)
SWIZZLE_ROWS = 8
"""The rows after which every swizzle repeats."""


class Swizzle(NamedTuple):
    """The hardware's 32, 64 or 128-byte swizzle, which `ldmatrix`, `wgmma` and TMA all understand.

    Each matrix (the last two axes) is cut into panels of columns, `width` bytes wide and stored one after
    another. Within a panel, rows follow each other, and bits 4 and up of a byte's address are XORed with
    bits 7 and up. So the eight rows that one `ldmatrix` reads lie in different banks.
    """

    width: int
    rows: int
    row_bytes: int

    def __str__(self) -> str:
        return f"{self.width}-byte swizzle"

    @property
    def alignment(self) -> int:
        """The bytes after which the pattern repeats. `wgmma` and TMA need the buffer to start at a multiple."""
        return 8 * self.width

    def size(self, buffer: Buffer) -> Expr:
        return product(buffer.storage.shape)

    def offset(self, buffer: Buffer, indices: Sequence[Expr]) -> Expr:
        bits = buffer.dtype.storage_bits
        columns, panel, chunk = self.row_bytes * 8 // bits, self.width * 8 // bits, CHUNK_BYTES * 8 // bits
        matrix, row, column = unflatten(buffer.flatten(indices), (0, self.rows, columns))
        moved = binary("bitxor", column % panel // chunk, row % 8 // (128 // self.width))
        parts = [(matrix, self.rows * columns), (column // panel, self.rows * panel), (row, panel), (moved, chunk)]
        return linear([*parts, (column % chunk, 1)])


class Mapped(NamedTuple):
    """A `T.Layout` that the user wrote for `anchor`."""

    anchor: Buffer
    vars: tuple[Var, ...]
    position: Expr
    """In terms of `vars`, one for each of the anchor's axes."""
    elements: Expr

    def __str__(self) -> str:
        return "annotated layout"

    @property
    def alignment(self) -> int:
        return CHUNK_BYTES

    def size(self, buffer: Buffer) -> Expr:
        return self.elements * self.anchor.dtype.storage_bits // buffer.storage.dtype.storage_bits

    def offset(self, buffer: Buffer, indices: Sequence[Expr]) -> Expr:
        if buffer is self.anchor:
            return substitute(self.position, dict(zip(self.vars, indices, strict=True)))
        bits, anchor_bits = buffer.dtype.storage_bits, self.anchor.dtype.storage_bits
        bit = buffer.flatten(indices) * bits
        element = self.offset(self.anchor, unflatten(bit // anchor_bits, self.anchor.shape))
        return (element * anchor_bits + bit % anchor_bits) // bits


MemoryLayout = Swizzle | Mapped
"""`offset(buffer, indices)` replaces `buffer.flatten(indices)`, for the storage and each view of it.

`size(buffer)` counts the storage's elements, padding included.
"""


def swizzle_for(buffer: Buffer, contiguous: int | None = None) -> Swizzle | None:
    """The widest swizzle that fits a buffer's rows, and the `contiguous` elements that one instruction spans."""
    shape = buffer.static_shape
    if shape is None or len(shape) < 2 or shape[-2] % SWIZZLE_ROWS:
        return None
    row_bits = shape[-1] * buffer.dtype.storage_bits
    span_bits = (contiguous or shape[-1]) * buffer.dtype.storage_bits
    for width in SWIZZLE_WIDTHS:
        if row_bits % (8 * width) == span_bits % (8 * width) == 0:
            return Swizzle(width, shape[-2], row_bits // 8)
    return None
