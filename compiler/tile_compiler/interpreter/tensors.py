"""A kernel's tensors as the caller sees them: flat bytes, and arrays of their own shape and dtype."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tile_compiler.findings import Refusal
from tile_compiler.interpreter.numbers import Array, pack, stored_type, unpack
from tile_compiler.ir.arith import substitute
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Expr, Var, constant, index
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.printer import show
from tile_compiler.ir.statements import Block
from tile_compiler.ir.traverse import statements

Scalars = Mapping[Var, int | float]


class Arguments(NamedTuple):
    scalars: Scalars
    """Run-time scalars and dynamic sizes."""
    tensors: Mapping[Buffer, Array]
    """Flat bytes. Fewer than the tensor has are repeated, so that a large input need never be written out.

    A tensor that is left out starts as zeros, and as undefined if it is a declared output.
    """


class Usage(NamedTuple):
    """Of global storages, in order of first use."""

    loaded: dict[Buffer, None]
    written: dict[Buffer, None]
    updated: dict[Buffer, None]
    """By atomics."""

    @property
    def read(self) -> dict[Buffer, None]:
        return self.loaded | self.updated

    @property
    def stored(self) -> dict[Buffer, None]:
        return self.written | self.updated


def usage_of(code: Kernel | Block) -> Usage:
    usage = Usage({}, {}, {})
    by_mode = dict(zip(("read", "write", "atomic"), usage, strict=True))
    for stmt in statements(code.body if isinstance(code, Kernel) else code):
        for access in stmt.accesses():
            if access.region.buffer.scope is Scope.GLOBAL:
                by_mode[access.mode][access.region.buffer.storage] = None
    return usage


def sizes_of(extents: Sequence[Expr], scalars: Scalars) -> tuple[int, ...]:
    sizes = []
    for extent in extents:
        known = {variable: index(int(scalars[variable])) for variable in extent.vars & scalars.keys()}
        size = constant(substitute(extent, known))
        if size is None:
            raise Refusal(f"the size `{show(extent)}` is not known before the kernel runs")
        sizes.append(size)
    return tuple(sizes)


def span_of(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Elements from the first to the last."""
    return (
        1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True)) if min(shape, default=1) > 0 else 0
    )


def bytes_of(buffer: Buffer, scalars: Scalars) -> int:
    return buffer.dtype.bytes_for(span_of(sizes_of(buffer.shape, scalars), sizes_of(buffer.strides, scalars)))


def repeated(period: Array, size: int) -> Array:
    """A new array of `size` bytes."""
    data = np.empty(size, np.uint8)
    whole = size - size % max(1, period.size)
    data[:whole].reshape(whole // max(1, period.size), period.size)[:] = period
    data[whole:] = period[: size - whole]
    return data


def _shaped(flat: Array, buffer: Buffer, scalars: Scalars) -> Array:
    """A vector dtype adds a last axis."""
    lanes = buffer.dtype.lanes
    shape, strides = sizes_of(buffer.shape, scalars), [stride * lanes for stride in sizes_of(buffer.strides, scalars)]
    shaped = np.ndarray((*shape, lanes), flat.dtype, flat, 0, [step * flat.itemsize for step in (*strides, 1)])
    return shaped if lanes > 1 else shaped[..., 0]


def to_array(buffer: Buffer, data: Array, scalars: Scalars) -> Array:
    size = bytes_of(buffer, scalars)
    return _shaped(unpack(data if data.size >= size else repeated(data, size), buffer.dtype), buffer, scalars)


def from_array(buffer: Buffer, values: Array, scalars: Scalars) -> Array:
    span = span_of(sizes_of(buffer.shape, scalars), sizes_of(buffer.strides, scalars))
    flat = np.zeros(span * buffer.dtype.lanes, stored_type(buffer.dtype))
    _shaped(flat, buffer, scalars)[...] = values
    return pack(flat, buffer.dtype)
