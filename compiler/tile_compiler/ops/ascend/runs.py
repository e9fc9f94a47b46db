"""Operands as the vector unit sees them: a first element and a count, whatever the shape of the slice."""

from collections.abc import Sequence

from tile_compiler.ir.arith import product, unflatten
from tile_compiler.ir.buffers import Buffer, Region, row_major
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import Expr, Index, Load, index
from tile_compiler.ops.operands import Operand, region_of


def is_contiguous(region: Region) -> bool:
    strides = tuple(region.buffer.strides[axis] for axis in region.axes)
    return all((a - b).lo == (a - b).hi == 0 for a, b in zip(strides, row_major(region.shape), strict=True))


def first_element(region: Region) -> Expr:
    """Counted from the start of the storage."""
    return region.buffer.flatten(region.starts)


def flat_view(buffer: Buffer, dtype: DType | None = None) -> Buffer:
    """All of the buffer's storage as one row."""
    storage, dtype = buffer.storage, dtype or buffer.dtype
    count = product(storage.shape) * storage.dtype.storage_bits // dtype.storage_bits
    return Buffer(buffer.name, (count,), dtype, buffer.scope, buffer.origin, base=storage)


def run_of(operand: Operand, count: Index | None = None, dtype: DType | None = None) -> Region:
    """`count` consecutive elements from the operand's first, read as `dtype`."""
    region = region_of(operand)
    buffer, length = region.buffer, region.size if count is None else index(count)
    dtype = dtype or buffer.dtype
    if dtype == buffer.dtype and length is region.size and is_contiguous(region):
        return region
    start = first_element(region) * buffer.dtype.storage_bits // dtype.storage_bits
    return Region(flat_view(buffer, dtype), (start,), (length,))


def shaped(operand: Operand, shape: Sequence[Expr]) -> Region:
    """The elements from the operand's first, as a dense tile."""
    region = region_of(operand)
    buffer = region.buffer
    if region.extents == tuple(shape) and is_contiguous(region):
        return region
    offset = first_element(region)
    return Buffer(
        buffer.name, tuple(shape), buffer.dtype, buffer.scope, buffer.origin, base=buffer.storage, offset=offset
    ).whole()


def nth(run: Region, position: Expr) -> Load:
    return Load(run.buffer, run.element(unflatten(position, run.shape)))
