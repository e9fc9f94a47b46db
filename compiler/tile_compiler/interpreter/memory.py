"""A buffer's bytes, and two ways to address them: any offsets at all, or a strided window, which is much quicker."""

from __future__ import annotations

import copy
import math
from typing import TYPE_CHECKING

import numpy as np

from tile_compiler.interpreter.numbers import Array, Value, from_nibbles, lane_bits, stored_type
from tile_compiler.ir.dtypes import DType

if TYPE_CHECKING:
    from tile_compiler.interpreter.races import RaceDetector

ALIGNMENT = 16
POISON = 0xFF
"""A NaN in every float format that has one, and -1 as an integer."""


def padded(size: int) -> int:
    return -(-max(size, 1) // ALIGNMENT) * ALIGNMENT


class Memory:
    """One storage. Each block, or each thread, that has its own copy of it has its own `start` in `data`."""

    __slots__ = ("data", "defined", "log", "races", "size", "start")

    def __init__(self, data: Array, start: Value, size: int) -> None:
        self.data = data
        """Of a tensor that nothing stores to, it may be only the period."""
        self.start = start
        self.size = size
        self.defined: Array | None = None
        """Shadows `data`, with every bit set that has been stored to. None once they all have."""
        self.races: RaceDetector | None = None
        self.log: list[Array] | None = None
        """If wanted, the offsets of all stores, in lanes of the storage's dtype."""

    @staticmethod
    def allocate(size: int, owners: tuple[int, ...], fill: int) -> Memory:
        starts = np.arange(math.prod(owners)).reshape(owners) * padded(size)
        total = starts.size * padded(size)
        return Memory(np.full(total, fill, np.uint8) if fill else np.zeros(total, np.uint8), starts, size)

    def read(self, place: Place, dtype: DType) -> Value:
        return (place.scattered().within(self.data) if self.data.size < self.size else place).read(self.data, dtype)

    def at(self, start: Value, size: int) -> Memory:
        """Another part of the same bytes."""
        part = copy.copy(self)
        part.start, part.size = start, size
        return part


def _typed(data: Array, dtype: DType) -> Array:
    held = stored_type(dtype)
    return data[: data.size - data.size % held.itemsize].view(held)


class Scattered:
    """`offsets` count lanes of the dtype from the start of the data."""

    __slots__ = ("dtype", "mask", "offsets")

    def __init__(self, dtype: DType, offsets: Value, mask: Array | None) -> None:
        self.dtype = dtype
        self.offsets = offsets
        self.mask = mask

    def read(self, data: Array, dtype: DType) -> Value:
        if lane_bits(dtype) != 4:
            return _typed(data, dtype).take(self.offsets, mode="clip")
        shifted = data.take(self.offsets >> 1, mode="clip") >> (self.offsets & 1) * 4
        return from_nibbles(np.asarray(shifted & 15).astype(np.uint8), dtype)

    def select(self, *values: Value) -> list[Array]:
        """The offset and the values of each active lane, flattened."""
        if self.mask is None:
            return [array.ravel() for array in np.broadcast_arrays(self.offsets, *values)]
        mask, *arrays = np.broadcast_arrays(self.mask, self.offsets, *values)
        return [array[mask] for array in arrays]

    def write(self, data: Array, dtype: DType, value: Value) -> None:
        offsets, values = self.select(value)
        if lane_bits(dtype) != 4:
            _typed(data, dtype)[offsets] = values
            return
        nibbles = values.astype(stored_type(dtype)).view(np.uint8) & 15
        for half, keep in enumerate((0xF0, 0x0F)):
            chosen = offsets & 1 == half
            places = offsets[chosen] >> 1
            data[places] = data[places] & keep | nibbles[chosen] << 4 * half

    def scattered(self) -> Scattered:
        return self

    def within(self, period: Array) -> Scattered:
        count = period.size * 8 // lane_bits(self.dtype)
        return Scattered(self.dtype, self.offsets - self.offsets // count * count, self.mask)  # quicker than `%`


class Window:
    """A box of `extents` at `steps` from each of the `corners`, which have a block and a thread axis."""

    __slots__ = ("corners", "dtype", "extents", "steps")

    def __init__(self, dtype: DType, corners: Array, extents: tuple[int, ...], steps: tuple[int, ...]) -> None:
        self.dtype = dtype
        self.corners = corners
        self.extents = extents
        self.steps = steps

    def _boxes(self, data: Array, dtype: DType) -> Array:
        held = stored_type(dtype)
        reach = sum((extent - 1) * step for extent, step in zip(self.extents, self.steps, strict=True))
        strides = (held.itemsize, *(step * held.itemsize for step in self.steps), 0)
        return np.ndarray((data.size // held.itemsize - reach, *self.extents, 1), held, data, 0, strides)

    def read(self, data: Array, dtype: DType) -> Value:
        return self._boxes(data, dtype)[self.corners]

    def write(self, data: Array, dtype: DType, value: Value) -> None:
        self._boxes(data, dtype)[self.corners] = value

    def scattered(self) -> Scattered:
        box = sum(step * along for step, along in zip(self.steps, np.indices(self.extents, sparse=True), strict=True))
        corners = self.corners.reshape(self.corners.shape + (1,) * len(self.extents))
        return Scattered(self.dtype, (corners + box)[..., None], None)


Place = Scattered | Window
