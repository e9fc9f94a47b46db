"""Loads and stores, with their checks: range, alignment, initialisation and races."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from tile_compiler.interpreter.frame import Frame
from tile_compiler.interpreter.memory import Memory, Place, Scattered, Window
from tile_compiler.interpreter.numbers import Value, lane_bits, value_type, wrap
from tile_compiler.interpreter.values import evaluate, evaluates
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import DType, dtype
from tile_compiler.ir.expr import Const, Expr, Load, Var, index, linear, terms_of

_Affine = list[tuple[Expr, tuple[int, ...]]]


def memory_of(frame: Frame, buffer: Buffer) -> Memory:
    memory: Memory | None = frame.env.get(buffer.storage)
    if memory is None:
        raise frame.refusal(f"`{buffer.name}`, whose memory is not one of the kernel's tensors")
    return memory


def _affine(indices: Sequence[Expr], variables: tuple[Var, ...]) -> _Affine | None:
    """Each index as a remainder and a step along each parallel axis, if no step is negative."""
    found = []
    for position in indices:
        terms, offset = terms_of(index(position))
        steps = dict(terms)
        along = tuple(steps.pop(variable, 0) for variable in variables)
        if min(along) < 0 or any(not atom.vars.isdisjoint(variables) for atom in steps):
            return None
        found.append((linear(steps.items(), offset), along))
    return found


def _plain(value: Value) -> Value:
    """One number as a Python int, on which arithmetic is much quicker than NumPy's."""
    return value if type(value) is int or value.size > 1 else value.item()


def _window(frame: Frame, buffer: Buffer, memory: Memory, indices: tuple[Expr, ...]) -> Window | None:
    """For an access that is affine in the parallel variables and wholly in range."""
    affine = frame.batch.machine.remember(_affine, indices, frame.vars)
    if affine is None:
        return None
    sizes = frame.shape[2:-1]
    corner, steps = evaluate(buffer.offset, frame), [0] * len(sizes)
    for (rest, along), extent, stride in zip(affine, buffer.shape, buffer.strides, strict=True):
        first, extent, stride = evaluate(rest, frame), evaluate(extent, frame), _plain(evaluate(stride, frame))
        reach = sum(step * (size - 1) for step, size in zip(along, sizes, strict=True))
        outside = (first < 0) | (first + reach >= extent)
        if type(stride) is not int or (outside is not False and np.any(outside)):
            return None
        corner = corner + first * stride
        steps = [total + step * stride for total, step in zip(steps, along, strict=True)]
    width = lane_bits(buffer.dtype) // 8
    reach = sum(step * (size - 1) for step, size in zip(steps, sizes, strict=True))
    if buffer.base and np.any((corner < 0) | ((corner + reach + 1) * width > memory.size)):
        return None
    corners = np.asarray(corner + frame.fit(memory.start) // width)
    if any(size > 1 for size in corners.shape[2:]):
        return None
    extents = tuple(size if step else 1 for step, size in zip(steps, sizes, strict=True))
    return Window(buffer.dtype, corners.reshape(corners.shape[:2] or (1, 1)), extents, tuple(steps))


def _out_of_range(frame: Frame, buffer: Buffer, positions: list[Value], outside: Value) -> Exception:
    shape = [evaluate(extent, frame) for extent in buffer.shape]
    at, extents = (", ".join(map(str, frame.witness(outside, *values))) for values in (positions, shape))
    return frame.fault(f"`{buffer.name}[{at}]` is out of range: its shape is ({extents})", outside)


def _scattered(frame: Frame, buffer: Buffer, memory: Memory, indices: tuple[Expr, ...], lanes: int) -> Scattered:
    machine, bits = frame.batch.machine, lane_bits(buffer.dtype)
    positions = [evaluate(index(position), frame) for position in indices]
    offset = evaluate(buffer.offset, frame)
    outside: Value = False
    for axis, (position, extent, stride) in enumerate(zip(positions, buffer.shape, buffer.strides, strict=True), 1):
        last = evaluate(extent, frame) - (lanes if axis == len(positions) else 1)
        outside = outside | (position < 0) | (position > last)
        offset = offset + position * evaluate(stride, frame)
    if buffer.storage in machine.permuted and (layouts := machine.layouts(frame.batch.launch)):
        offset = evaluate(layouts.offset(buffer, indices), frame)
    mask = frame.mask
    if outside is not False and frame.any(outside):
        # TileLang guards an access to a tensor unless its index is constant: loads give 0 and stores are dropped.
        if buffer.scope is not Scope.GLOBAL or not machine.guards or all(type(i) is Const for i in indices):
            raise _out_of_range(frame, buffer, positions, outside)
        machine.guarded.setdefault(frame.origin, buffer)
        mask = frame.full(np.logical_not(outside) if mask is None else np.logical_not(outside) & mask)
    count = lanes * buffer.dtype.lanes
    offset = offset * buffer.dtype.lanes
    if buffer.base:
        beyond = ((offset < 0) | ((offset + count) * bits > memory.size * 8)) & np.logical_not(outside)
        if frame.any(beyond):
            owner = f"the {memory.size} bytes of `{buffer.storage.name}`"
            raise frame.fault(f"this access to `{buffer.name}` is outside {owner}", beyond)
    start = frame.fit(memory.start) * 8
    if machine.lowered and (buffer.scope is Scope.SHARED or (count > 1 and buffer.scope is Scope.GLOBAL)):
        misaligned = (start + offset * bits) % (count * bits) != 0
        if frame.any(misaligned):
            raise frame.fault(f"a {count * bits // 8}-byte access to `{buffer.name}` is misaligned", misaligned)
    offset = offset + start // bits
    return Scattered(buffer.dtype, offset + np.arange(count) if count > 1 else offset, mask)


def locate(frame: Frame, buffer: Buffer, indices: tuple[Expr, ...], lanes: int = 1) -> Scattered:
    """Where `lanes` consecutive elements are. The place's mask leaves out what TileLang would guard."""
    return _scattered(frame, buffer, memory_of(frame, buffer), indices, lanes)


def _fits_window(frame: Frame, buffer: Buffer, lanes: int) -> bool:
    plain = lanes == buffer.dtype.lanes == 1 and buffer.dtype.storage_bits >= 8
    return plain and bool(frame.vars) and buffer.storage not in frame.batch.machine.permuted


@cache
def _shadow_type(of: DType) -> DType:
    return dtype(f"uint{lane_bits(of)}")


def read(frame: Frame, buffer: Buffer, place: Place) -> Value:
    memory = memory_of(frame, buffer)
    if memory.races:
        memory.races.read(frame, buffer, place.scattered())
    value = memory.read(place, buffer.dtype).astype(value_type(buffer.dtype), copy=False)
    mask = place.mask if type(place) is Scattered else frame.mask
    if memory.defined is not None and buffer.storage not in frame.batch.machine.undefined:
        missing = place.read(memory.defined, _shadow_type(buffer.dtype)) == 0
        missing = missing if mask is None else missing & mask
        if missing.any():
            message = f"`{buffer.name}` is read where nothing has been stored, and the result depends on it"
            frame.batch.machine.undefined[buffer.storage] = frame.fault(message, missing)
    if mask is not frame.mask:
        assert mask is not None
        value = np.where(mask, value, frame.batch.machine.safe_value(frame, buffer))
    return value


def note_store(frame: Frame, buffer: Buffer, place: Place) -> None:
    memory = memory_of(frame, buffer)
    if memory.defined is not None:
        shadow = _shadow_type(buffer.dtype)
        place.write(memory.defined, shadow, wrap(-1, shadow))
        if type(place) is Window and buffer.scope is not Scope.GLOBAL and memory.defined.all():
            memory.defined = None
    if memory.log is not None:
        (offsets,) = place.scattered().select()
        bits, own_bits = lane_bits(buffer.dtype), lane_bits(buffer.storage.dtype)
        memory.log += [offsets * bits // own_bits + part for part in range(max(1, bits // own_bits))]


def write(frame: Frame, buffer: Buffer, place: Place, value: Value) -> None:
    memory = memory_of(frame, buffer)
    value = np.asarray(value)
    if memory.races:
        memory.races.write(frame, buffer, place.scattered(), value)
    place.write(memory.data, buffer.dtype, value)
    note_store(frame, buffer, place)


def load(frame: Frame, buffer: Buffer, indices: tuple[Expr, ...], lanes: int = 1) -> Value:
    memory = memory_of(frame, buffer)
    window = _window(frame, buffer, memory, indices) if _fits_window(frame, buffer, lanes) else None
    return read(frame, buffer, window or _scattered(frame, buffer, memory, indices, lanes))


def store(frame: Frame, buffer: Buffer, indices: tuple[Expr, ...], value: Value, lanes: int = 1) -> None:
    memory = memory_of(frame, buffer)
    if frame.mask is None and _fits_window(frame, buffer, lanes):
        window = _window(frame, buffer, memory, indices)
        if window:
            shape = (*window.corners.shape, *window.extents, 1)
            if np.broadcast_shapes(shape, np.shape(value)) == shape:
                return write(frame, buffer, window, value)
    return write(frame, buffer, _scattered(frame, buffer, memory, indices, lanes), value)


@evaluates(Load)
def _load(node: Load, frame: Frame) -> Value:
    return load(frame, node.buffer, node.indices, node.lanes)
