"""Buffers, and the rectangular regions of them that statements touch."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from tile_compiler.ir.arith import product
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import ONE, ZERO, Expr, constant, linear
from tile_compiler.source import Origin


class Scope(Enum):
    GLOBAL = "global"
    SHARED = "shared"
    FRAGMENT = "fragment"
    """Registers, indexed as one block-level tile. A layout says which thread holds which element."""
    LOCAL = "local"
    """Registers, private to each thread."""
    VAR = "variable"
    """A `T.alloc_var` cell of shape (1,), private to each thread."""
    BARRIER = "barrier"
    TMEM = "tensor memory"
    DESCRIPTOR = "descriptor"
    UB = "UB"
    L1 = "L1"
    L0A = "L0A"
    L0B = "L0B"
    L0C = "L0C"


class Provisional(str):
    """What messages call a buffer or variable that has no name yet. It is false, so `name or other` replaces it."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return False


class Buffer:
    """Compares by identity. Shapes, strides and offsets count elements of the buffer's own dtype."""

    __slots__ = ("base", "dtype", "name", "offset", "origin", "pointer", "scope", "shape", "strides")

    def __init__(
        self,
        name: str,
        shape: tuple[Expr, ...],
        dtype: DType,
        scope: Scope,
        origin: Origin,
        *,
        strides: tuple[Expr, ...] | None = None,
        base: Buffer | None = None,
        offset: Expr = ZERO,
        pointer: Expr | None = None,
    ) -> None:
        self.name = name
        self.shape = shape
        self.dtype = dtype
        self.scope = scope
        self.origin = origin
        self.strides = row_major(shape) if strides is None else strides
        self.base = base
        """For a view or reshape, the buffer whose bytes it names, from `offset` on."""
        self.offset = offset
        self.pointer = pointer
        """For a tensor made from an address, that address."""

    def __repr__(self) -> str:
        return f"<{self.scope.value} {self.name}>"

    @property
    def storage(self) -> Buffer:
        """The buffer that owns the bytes. Two buffers can alias only if they have the same storage."""
        return self.base.storage if self.base else self

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        return static(self.shape)

    @property
    def bytes(self) -> int | None:
        count = constant(product(self.shape))
        return None if count is None else self.dtype.bytes_for(count)

    def flatten(self, indices: Sequence[Expr]) -> Expr:
        """The element's distance from the start of the storage."""
        parts = [(self.offset, 1)]
        for position, stride in zip(indices, self.strides, strict=True):
            known = constant(stride)
            parts.append((position * stride, 1) if known is None else (position, known))
        return linear(parts)

    def whole(self) -> Region:
        return Region(self, (ZERO,) * len(self.shape), self.shape)


class Region(NamedTuple):
    """A `(start, extent)` for every axis of the buffer. It may overhang a global buffer."""

    buffer: Buffer
    starts: tuple[Expr, ...]
    extents: tuple[Expr, ...]

    @property
    def axes(self) -> tuple[int, ...]:
        """The axes that it spans. Regions are matched along these, so a 2-D tile fits a 4-D slice."""
        return tuple(axis for axis, extent in enumerate(self.extents) if constant(extent) != 1)

    @property
    def shape(self) -> tuple[Expr, ...]:
        return tuple(self.extents[axis] for axis in self.axes)

    @property
    def size(self) -> Expr:
        return product(self.extents)

    def element(self, coordinates: Sequence[Expr], axes: Sequence[int] | None = None) -> tuple[Expr, ...]:
        """The buffer's indices for coordinates along `axes`, by default the spanned ones."""
        indices = list(self.starts)
        for axis, coordinate in zip(self.axes if axes is None else axes, coordinates, strict=True):
            indices[axis] += coordinate
        return tuple(indices)


def point(buffer: Buffer, indices: tuple[Expr, ...], lanes: Expr = ONE) -> Region:
    return Region(buffer, indices, (ONE,) * (len(indices) - 1) + (lanes,) if indices else ())


def static(extents: Sequence[Expr]) -> tuple[int, ...] | None:
    return tuple([extent.lo for extent in extents]) if all(extent.lo == extent.hi for extent in extents) else None


def row_major(shape: Sequence[Expr]) -> tuple[Expr, ...]:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))
