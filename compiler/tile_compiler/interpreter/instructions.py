"""Models of the CUDA back end's instructions, from the PTX manual's description of each."""

import numpy as np

from tile_compiler.cuda.instructions import AsyncCopy, LoadMatrix, Mma, Report, StoreMatrix
from tile_compiler.interpreter.access import load, locate, store, write
from tile_compiler.interpreter.control import executes
from tile_compiler.interpreter.frame import BLOCK, THREAD, Frame
from tile_compiler.interpreter.groups import groups_of
from tile_compiler.interpreter.intrinsics import load_bytes
from tile_compiler.interpreter.memory import POISON, Scattered
from tile_compiler.interpreter.numbers import Array, convert, pack, unpack, widen
from tile_compiler.interpreter.tiles import product
from tile_compiler.ir.buffers import Region
from tile_compiler.ir.expr import Address, index
from tile_compiler.targets import WARP


def _length(operand: Region) -> int:
    return operand.extents[-1].lo


def read_operand(frame: Frame, operand: Region) -> Array:
    """By block, thread and element."""
    values = load(frame, operand.buffer, operand.starts, _length(operand))
    return frame.full(values, _length(operand) * operand.buffer.dtype.lanes)


def write_operand(frame: Frame, operand: Region, values: Array) -> None:
    store(frame, operand.buffer, operand.starts, values.reshape(*frame.shape[:2], -1), _length(operand))


def by_group(frame: Frame, values: Array, size: int = WARP) -> Array:
    """By block, warp (or warpgroup), lane and element. A collective instruction needs all of a group or none."""
    active = frame.active
    if frame.shape[THREAD] % size or np.ptp(active.reshape(frame.shape[BLOCK], -1, size).view(np.int8), axis=2).any():
        raise frame.fault(f"only some of {size} threads reach an instruction that needs them all")
    return values.reshape(frame.shape[BLOCK], -1, size, values.shape[-1])


@executes(AsyncCopy)
def _async_copy(instruction: AsyncCopy, frame: Frame) -> None:
    """The target holds poison from now until the wait, so that neither an early nor a late landing goes unseen."""
    source, target = instruction.source, instruction.destination
    size = source.buffer.dtype.bytes_for(_length(source))
    if size not in (4, 8, 16):
        raise frame.fault(f"cp.async cannot move {size} bytes")
    raw = load_bytes(frame, Address(source.buffer, source.starts), size, instruction.valid)
    place = locate(frame, target.buffer, target.starts, _length(target))
    write(frame, target.buffer, place, unpack(np.full_like(raw, POISON), target.buffer.dtype))
    values = unpack(raw, target.buffer.dtype)

    def land(threads: Frame) -> None:
        write(threads, target.buffer, Scattered(place.dtype, place.offsets, threads.mask), values)

    groups_of(frame, "cp_async").defer(frame, land)


@executes(Report)
def _report(_: Report, frame: Frame) -> None:
    """What is printed is taken from the tile code."""


@executes(LoadMatrix)
def _load_matrix(instruction: LoadMatrix, frame: Frame) -> None:
    source, target = instruction.source, instruction.destination
    count = target.buffer.dtype.bytes_for(_length(target)) // 4
    by_group(frame, frame.active)
    addressing = frame.where(frame.positions(THREAD) % WARP < 8 * count)
    assert addressing
    row = source._replace(extents=(index(128 // source.buffer.dtype.storage_bits),))
    items = by_group(frame, pack(read_operand(addressing, row), source.buffer.dtype).view(np.uint16))
    matrices = items[:, :, : 8 * count].reshape(*items.shape[:2], count, 8, 8)
    if instruction.transposed:
        matrices = matrices.swapaxes(-1, -2)
    registers = np.ascontiguousarray(matrices.reshape(*items.shape[:2], count, WARP, 2).swapaxes(2, 3))
    write_operand(frame, target, unpack(registers.view(np.uint8), target.buffer.dtype))


@executes(StoreMatrix)
def _store_matrix(instruction: StoreMatrix, frame: Frame) -> None:
    source, target = instruction.source, instruction.destination
    items = by_group(frame, pack(read_operand(frame, source), source.buffer.dtype).view(np.uint16))
    warps, count = items.shape[:2], items.shape[-1] // 2
    matrices = items.reshape(*warps, WARP, count, 2).swapaxes(2, 3).reshape(*warps, count, 8, 8)
    if instruction.transposed:
        matrices = matrices.swapaxes(-1, -2)
    rows = np.tile(matrices.reshape(*warps, 8 * count, 8), (4 // count, 1))
    addressing = frame.where(frame.positions(THREAD) % WARP < 8 * count)
    assert addressing
    write_operand(addressing, target, unpack(np.ascontiguousarray(rows).view(np.uint8), target.buffer.dtype))


@executes(Mma)
def _mma(instruction: Mma, frame: Frame) -> None:
    a, b, c = (by_group(frame, read_operand(frame, side)) for side in (instruction.a, instruction.b, instruction.c))
    dtype, warps = instruction.c.buffer.dtype, c.shape[:2]
    packed, depth = max(1, 32 // instruction.a.buffer.dtype.storage_bits), 2 * a.shape[-1]
    # Each lane is (g, t), and each element's digits are named in the instruction's docstring.
    left = a.reshape(*warps, 8, 4, -1, 2, packed).transpose(0, 1, 5, 2, 4, 3, 6).reshape(*warps, 16, depth)
    right = b.reshape(*warps, 8, 4, -1, packed).transpose(0, 1, 4, 3, 5, 2).reshape(*warps, depth, 8)
    total = product(left, right, dtype).reshape(*warps, 2, 8, 4, 2).transpose(0, 1, 3, 4, 2, 5)
    write_operand(frame, instruction.c, convert(widen(c) + total.reshape(c.shape), dtype))
