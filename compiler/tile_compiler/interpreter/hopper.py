"""Models of Hopper's instructions, from the PTX manual's description of each."""

from collections.abc import Callable, Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from tile_compiler.cuda.hopper.instructions import (
    QUAD,
    WARP_GROUP_THREADS,
    WGMMA_DEPTH_BYTES,
    WGMMA_ROWS,
    Descriptor,
    Fence,
    Pin,
    SetRegisters,
    TensorCopy,
    TransposeQuad,
    Wgmma,
)
from tile_compiler.interpreter.access import locate, memory_of, read, write
from tile_compiler.interpreter.barriers import signal_mbarrier
from tile_compiler.interpreter.control import executes
from tile_compiler.interpreter.frame import BLOCK, THREAD, Frame
from tile_compiler.interpreter.groups import groups_of
from tile_compiler.interpreter.instructions import by_group, read_operand, write_operand
from tile_compiler.interpreter.memory import Scattered
from tile_compiler.interpreter.numbers import Array, convert, widen
from tile_compiler.interpreter.tiles import product
from tile_compiler.interpreter.values import evaluate, uniform
from tile_compiler.ir.buffers import Buffer, Region


class _Agent(Frame):
    """A hardware unit that moves whole tiles, on behalf of a few threads of each block."""

    __slots__ = ("threads",)

    def __init__(self, frame: Frame, threads: list[int]) -> None:
        super().__init__(frame.batch, (frame.shape[BLOCK], len(threads), 1), frame.env, frame.origin)
        self.threads = threads
        self.mask = frame.active[:, threads]

    def positions(self, axis: int) -> Array:
        return np.reshape(self.threads, (1, -1, 1)) if axis == THREAD else super().positions(axis)

    def value(self, frame: Frame, of: Region) -> Array:
        """The operand's byte address in the arena, which the threads must agree on."""
        offsets = frame.full(evaluate(of.starts[0], frame))[:, self.threads]
        if self.any(offsets != offsets[:, :1]):
            raise self.fault(f"the threads of a warp group disagree on an address in `{of.buffer.name}`")
        start: Array = self.fit(memory_of(self, of.buffer).start) + offsets * (of.buffer.dtype.storage_bits // 8)
        return start

    def shared(self, buffer: Buffer, addresses: Array, swizzle: int) -> Scattered:
        """The hardware applies the swizzle to the address itself."""
        addresses = addresses ^ (addresses >> 3 & max(0, swizzle - 16))
        memory = memory_of(self, buffer)
        if self.any((addresses < memory.start) | (addresses >= memory.start + memory.size)):
            raise self.fault(f"this tile reaches outside `{buffer.name}`")
        return Scattered(buffer.dtype, addresses // (buffer.dtype.storage_bits // 8), self.mask)


def _agents(frame: Frame, size: int) -> Iterator[_Agent]:
    """One for each group of threads with an active one, acting as its first and last."""
    for first in np.flatnonzero(frame.active[:, ::size, 0].any(axis=0)) * size:
        yield _Agent(frame, sorted({int(first), int(first) + size - 1}))


class _Matrix(NamedTuple):
    agent: _Agent
    buffer: Buffer
    place: Scattered

    def read(self) -> Array:
        """By block, row and depth."""
        values = np.asarray(read(self.agent, self.buffer, self.place))[:, 0]
        return values.reshape(len(values), -1, 8 * WGMMA_DEPTH_BYTES // self.buffer.dtype.storage_bits)


def _matrix(frame: Frame, agent: _Agent, operand: Region, descriptor: Descriptor, rows: int) -> _Matrix:
    size, width = operand.buffer.dtype.storage_bits // 8, descriptor.swizzle
    row, depth = np.indices((rows, WGMMA_DEPTH_BYTES // size))
    if descriptor.transposed:
        offsets = row * size // width * descriptor.panel_bytes + row * size % width + depth * width
    else:
        offsets = row * width + depth * size
    start = agent.value(frame, operand)
    if agent.any(start % 16 != 0):
        raise frame.fault(f"`wgmma` needs `{operand.buffer.name}` on a 16-byte boundary")
    return _Matrix(agent, operand.buffer, agent.shared(operand.buffer, start + offsets.ravel(), width))


@executes(Wgmma)
def _wgmma(instruction: Wgmma, frame: Frame) -> None:
    """Shared memory and the accumulator are touched only at the wait, so that a missing or early one shows."""
    by_group(frame, frame.active, WARP_GROUP_THREADS)
    frame, columns, target = frame.copy(), instruction.columns, instruction.c.buffer
    place = locate(frame, target, instruction.c.starts, columns // 2)
    accumulate = evaluate(instruction.accumulate, frame)
    factors: list[tuple[int, Callable[[], Array], Callable[[], Array]]] = []
    for agent in _agents(frame, WARP_GROUP_THREADS):
        group = agent.threads[0] // WARP_GROUP_THREADS
        if instruction.a_descriptor:
            a = _matrix(frame, agent, instruction.a, instruction.a_descriptor, WGMMA_ROWS).read
        else:
            held = by_group(frame, read_operand(frame, instruction.a), WARP_GROUP_THREADS)[:, group]
            # Each thread is (warp, g, t), and each element's digits are as for `Mma`.
            digits = held.reshape(len(held), 4, 8, 4, 2, 2, -1).transpose(0, 1, 5, 2, 4, 3, 6)
            a = digits.reshape(len(held), WGMMA_ROWS, -1).copy
        factors.append((group, a, _matrix(frame, agent, instruction.b, instruction.b_descriptor, columns).read))

    def complete(_: Frame) -> None:
        total = np.zeros((*frame.shape[:2], columns // 2), np.float64)
        if adding := frame.where(accumulate):
            total += np.where(adding.active, widen(read(adding, target, place)), 0)
        for group, a, b in factors:
            tile = product(a(), b().swapaxes(1, 2), target.dtype).reshape(-1, 4, 2, 8, columns // 8, 4, 2)
            threads = slice(group * WARP_GROUP_THREADS, (group + 1) * WARP_GROUP_THREADS)
            total[:, threads] += tile.transpose(0, 1, 3, 5, 4, 2, 6).reshape(len(tile), WARP_GROUP_THREADS, -1)
        write(frame, target, place, convert(total, target.dtype))

    groups_of(frame, "wgmma").defer(frame, complete)


@executes(TensorCopy)
def _tensor_copy(instruction: TensorCopy, frame: Frame) -> None:
    """A load lands at once, since only its barrier orders it before other threads' reads. A store waits."""
    described, tile = instruction.tensor, instruction.tile.buffer
    tensor, size = described.buffer, tile.dtype.storage_bits // 8
    count, row_bytes = prod(described.box), described.box[-1] * size
    if max(described.box) > 256 or row_bytes % 16 or described.swizzle not in (0, row_bytes):
        raise frame.fault(f"TMA cannot move a box of {described.box}")
    for agent in _agents(frame, 1):
        start = agent.value(frame, instruction.tile)
        corner = [frame.full(evaluate(at, frame))[:, agent.threads] for at in instruction.corner]
        if agent.any((start % max(128, 8 * described.swizzle) != 0) | (corner[-1] * size % 16 != 0)):
            raise frame.fault(f"TMA needs `{tile.name}` and the box of `{tensor.name}` to be aligned")
        near = agent.shared(tile, start + np.arange(count) * size, described.swizzle)
        offsets, inside = uniform(tensor.offset, frame), agent.active
        for at, along, extent, stride in zip(corner, np.indices(described.box), *described[1:3], strict=True):
            position = at + along.ravel()
            inside = inside & (position >= 0) & (position < uniform(extent, frame))
            offsets = offsets + position * uniform(stride, frame)
        far = Scattered(tensor.dtype, offsets, inside)
        if instruction.barrier:
            values = memory_of(frame, tensor).read(far, tensor.dtype)
            write(agent, tile, near, np.where(inside, values, np.zeros((), values.dtype)))
        else:
            groups_of(frame, "tma_store").defer(frame, _store(agent, tile, near, tensor, far))
    if instruction.barrier:
        signal_mbarrier(frame, instruction.barrier, bytes=-count * size)


def _store(agent: _Agent, tile: Buffer, near: Scattered, tensor: Buffer, far: Scattered) -> Callable[[Frame], None]:
    return lambda _: write(agent, tensor, far, read(agent, tile, near))


@executes(Pin, Fence, SetRegisters)
def _no_effect(instruction: Pin | Fence | SetRegisters, frame: Frame) -> None:
    """They speak to the C++ compiler or to the hardware's own ordering, which are not modelled."""


@executes(TransposeQuad)
def _transpose_quad(instruction: TransposeQuad, frame: Frame) -> None:
    by_group(frame, frame.active)
    quads = by_group(frame, read_operand(frame, instruction.words), QUAD)
    write_operand(frame, instruction.words, quads.reshape(*quads.shape[:3], QUAD, -1).swapaxes(2, 3))
