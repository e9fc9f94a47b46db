"""Finds pairs of shared-memory accesses by different threads that nothing orders.

Time is the batch's statement count. Each byte remembers its last writer, and the lowest and highest thread
to have read it since. Each thread knows a time for every other, up to which that thread's accesses are
ordered before its own; barriers raise those times.
"""

import numpy as np

from tile_compiler.interpreter.frame import BLOCK, THREAD, Frame
from tile_compiler.interpreter.memory import Scattered
from tile_compiler.interpreter.numbers import Array, Value, lane_bits, stored_type
from tile_compiler.ir.buffers import Buffer
from tile_compiler.source import Origin

_WRITER, _LOW_READER, _HIGH_READER = range(3)


class Ordering:
    """Which accesses each thread has been synchronised with."""

    def __init__(self, frame: Frame) -> None:
        self._batch = frame.batch
        self.floor = np.zeros(frame.shape[BLOCK], np.int32)
        """The time of each block's last full barrier."""
        self._known: Array | None = None

    @property
    def known(self) -> Array:
        """By block, thread and other thread. Most kernels have only full barriers and never need it."""
        if self._known is None:
            self._known = np.zeros((len(self.floor), self._batch.threads, self._batch.threads), np.int32)
        return self._known

    def ordered(self, block: Array, thread: Array, other: Array, time: Array) -> Array:
        result: Array = (time <= self.floor[block]) | (thread == other)
        return result if self._known is None else result | (time <= self._known[block, thread, other])

    def release(self, block: int, threads: Array) -> Array:
        """All that these threads have done or know of, for others to `acquire`."""
        clock: Array = self.known[block, threads].max(axis=0, initial=0)
        clock[threads] = self._batch.clock
        return clock

    def acquire(self, block: int, threads: Array, clock: Array) -> None:
        self.known[block, threads] = np.maximum(self.known[block, threads], clock)

    def meet(self, block: int, threads: Array) -> None:
        if threads.all():
            self.floor[block] = self._batch.clock
        elif threads.any():
            self.acquire(block, threads, self.release(block, threads))


class RaceDetector:
    def __init__(self, frame: Frame, size: int) -> None:
        self._ordering = frame.batch.state(Ordering, frame)
        self._threads = np.zeros((3, size), np.int16)
        self._times = np.zeros((3, size), np.int32)
        self._origins: dict[int, Origin] = {}

    def _bytes(self, frame: Frame, place: Scattered, *values: Value) -> list[Array]:
        """For each byte touched: its address, block and thread, then the values of its lane."""
        self._origins[frame.batch.clock] = frame.origin
        offsets, *rest = place.select(frame.positions(BLOCK), frame.positions(THREAD), *values)
        width = max(1, lane_bits(place.dtype) // 8)
        addresses = (offsets * lane_bits(place.dtype) // 8)[:, None] + np.arange(width)
        return [addresses.ravel(), *(np.repeat(array, width) for array in rest)]

    def _check(self, frame: Frame, buffer: Buffer, verb: str, slot: int, touched: list[Array]) -> None:
        addresses, blocks, threads = touched[:3]
        others, times = self._threads[slot, addresses], self._times[slot, addresses]
        ordered = self._ordering.ordered(blocks, threads, others, times)
        if not ordered.all():
            first = np.argmin(ordered)
            earlier = f"thread {others[first]} {'wrote' if slot == _WRITER else 'read'}"
            raise frame.fault(
                f"race on `{buffer.name}`: thread {threads[first]} {verb} a byte that {earlier} "
                f"at line {self._origins[times[first]].span.line}, with no barrier in between",
                frame.positions(BLOCK) == blocks[first],
            )

    def read(self, frame: Frame, buffer: Buffer, place: Scattered) -> None:
        addresses, blocks, threads = touched = self._bytes(frame, place)
        self._check(frame, buffer, "reads", _WRITER, touched)
        # Threads come in rising order, and the last assignment to an address wins.
        for slot, step in ((_LOW_READER, -1), (_HIGH_READER, 1)):
            others = self._threads[slot, addresses]
            replace = self._ordering.ordered(blocks, threads, others, self._times[slot, addresses])
            replace |= (threads - others) * step > 0
            chosen = addresses[replace][::step]
            self._threads[slot, chosen] = threads[replace][::step]
            self._times[slot, chosen] = frame.batch.clock

    def update(self, frame: Frame, buffer: Buffer, place: Scattered) -> None:
        """Atomics do not race with each other. They are checked against earlier plain stores."""
        self._check(frame, buffer, "updates", _WRITER, self._bytes(frame, place))

    def write(self, frame: Frame, buffer: Buffer, place: Scattered, value: Array) -> None:
        held = stored_type(place.dtype)
        bits = value.astype(held, copy=False).view(f"u{held.itemsize}")
        addresses, _, threads, values = touched = self._bytes(frame, place, bits)
        for slot in (_WRITER, _LOW_READER, _HIGH_READER):
            self._check(frame, buffer, "writes", slot, touched)
        order = np.argsort(addresses, kind="stable")
        clash = (np.diff(addresses[order]) == 0) & (np.diff(threads[order]) != 0)
        if lane_bits(place.dtype) >= 8:  # replicas may store one value together, but not half a byte each
            clash &= np.diff(values[order]) != 0
        if clash.any():
            first, second = threads[order][np.argmax(clash) :][:2]
            raise frame.fault(f"race on `{buffer.name}`: threads {first} and {second} write the same byte")
        self._threads[_WRITER, addresses] = threads
        self._times[_WRITER, addresses] = frame.batch.clock
        self._times[_LOW_READER:, addresses] = 0
