"""Subscripts, stores into them, and iteration."""

import operator
from collections.abc import Sequence
from typing import Any

from tile_compiler.evaluate import habits
from tile_compiler.evaluate.data import describe, first_unknown, number, spread, too_many_items
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.operators import attempt, device_value, host_number
from tile_compiler.evaluate.signals import PythonError
from tile_compiler.evaluate.values import LANES, Loop, NativeObject, Unknown
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.buffers import Scope as Memory
from tile_compiler.ir.expr import ZERO, Expr, Load, index
from tile_compiler.ir.printer import show, show_shape
from tile_compiler.ir.statements import Store
from tile_compiler.limits import MAX_ITEMS
from tile_compiler.ops.scalar_types import converted

_SELECT = "Keep the values in a buffer, or choose among them with `T.if_then_else`."


def subscript(m: Machine, value: object, key: object) -> object:
    if type(value) is Load and value.buffer.scope is Memory.VAR:
        value = value.buffer
    if isinstance(value, Buffer):
        if value.scope is not Memory.GLOBAL and m.run and m.run.symbols:
            # A symbol stands for one number that we do not know, not for all those in its range.
            m.require((key,))
        return _of_buffer(m, value, key)
    if isinstance(value, dict) and habits.seeks_number(m, key, value):
        key = host_number(m, key, "a key of a Python dict", _SELECT)
    if isinstance(value, Unknown):
        return spread(value, key)
    if isinstance(value, NativeObject):
        return value.subscript(m, key)
    if isinstance(value, Region | Expr):
        raise Refusal(f"indexing {describe(value)} is not understood")
    if value is None or isinstance(value, int | float):
        raise PythonError("TypeError", f"{describe(value)} cannot be indexed")
    key = host_key(m, value, key)
    if isinstance(key, Unknown):
        return spread(key, value)
    if (
        isinstance(value, dict)
        and not attempt(value.__contains__, key)
        and (unknown := first_unknown(m.contents(value)))
    ):
        return unknown
    found = attempt(operator.getitem, value, key)
    if isinstance(key, slice) and not isinstance(found, range):
        m.spend_on(len(found))
    return found


def host_key(m: Machine, container: object, key: object) -> object:
    if type(key) is int or type(key) is str:
        return key
    if unknown := first_unknown(m.contents((key,))):
        return unknown
    if isinstance(container, dict):
        m.require((key,))
        return number(key)
    where = f"an index into a Python {type(container).__name__}"
    if isinstance(key, slice):
        return slice(*(host_number(m, bound, where, _SELECT) for bound in (key.start, key.stop, key.step)))
    return host_number(m, key, where, _SELECT)


def _position(buffer: Buffer, value: object) -> Expr:
    if type(value) is int and value.bit_length() < 64:
        return index(value)
    found = device_value(value)
    if found is None or found.dtype.lanes != 1 or found.dtype.kind == "handle":
        raise Refusal(f"{describe(value)} as an index of `{buffer.name}` is not understood")
    if found.dtype.is_float:
        message = (
            f"`{buffer.name}` is indexed by the {found.dtype} `{show(found)}`. Use `//`, or cast it to an integer."
        )
        raise Mistake("dtype-mismatch", message, part=buffer)
    return index(found)


def _of_buffer(m: Machine, buffer: Buffer, key: Any) -> Load | Region | Unknown:
    keys: Sequence[Any] = key if type(key) in (tuple, list) else (key,)
    if isinstance(key, Unknown):
        return spread(key, buffer)
    if len(keys) != len(buffer.shape):
        raise _wrong_rank(buffer, keys)
    starts, extents, sliced = [], [], False
    for given, size in zip(keys, buffer.shape, strict=True):
        if type(given) is not slice:
            if isinstance(given, Unknown):
                return spread(given, buffer, keys)
            habits.check_called(m, given)
            start, extent = _position(buffer, given), index(1)
        elif unknown := first_unknown((given.start, given.stop, given.step)):
            return spread(unknown, buffer, keys)
        elif given.step is not None and given.step is not LANES:
            message = f"A slice of `{buffer.name}` cannot have a step. Use a loop that computes each index."
            if m.target.family != "ascend-a2":
                raise Mistake("bad-argument", message, part=buffer)
            raise Refusal(f"a slice of `{buffer.name}` with a step is not understood")
        else:
            start = ZERO if given.start is None else _position(buffer, given.start)
            extent, sliced = (size if given.stop is None else _position(buffer, given.stop)) - start, True
            if extent.hi < 0:
                raise Refusal(f"a slice of `{buffer.name}` that ends before it starts is not understood")
        # TileLang counts an index from the end only if it is provably negative.
        starts.append(start + size if start.hi < 0 else start)
        extents.append(extent)
    if not sliced:
        return Load(buffer, tuple(starts))
    region = Region(buffer, tuple(starts), tuple(extents))
    vector = device_value(region) if type(keys[-1]) is slice and keys[-1].step is LANES else None
    return vector if isinstance(vector, Load) else region


def _wrong_rank(buffer: Buffer, keys: Sequence[object]) -> Mistake:
    rank = len(buffer.shape)
    advice = "Write `:` for an axis to take whole." if len(keys) < rank else "Give one index for each axis."
    message = (
        f"`{buffer.name}` has {rank} {'axis' if rank == 1 else 'axes'} ({show_shape(buffer.shape)}), "
        f"but is given {len(keys)} {'index' if len(keys) == 1 else 'indices'}. {advice}"
    )
    return Mistake("rank-mismatch", message, part=buffer, any_size=True)


def store_item(m: Machine, container: object, key: object, value: object) -> None:
    if isinstance(container, Buffer | Load):
        target = subscript(m, container, key)
        if isinstance(container, Buffer):
            habits.check_store(m, container, key, value)
        _store_element(m, target, value)
    elif isinstance(container, Unknown):
        m.opaque(container, key, value)
    elif isinstance(container, NativeObject):
        container.store(m, key, value)
    elif isinstance(container, dict | list):
        key = host_key(m, container, key)
        if isinstance(key, slice):
            m.spend_on(len(container) + len(value := items(m, value)))
        if isinstance(key, Unknown) and isinstance(container, list):
            container[:] = [key] * len(container)
        else:
            attempt(operator.setitem, container, key, value)
    else:
        raise Refusal(f"storing into {describe(container)} is not understood")


def _store_element(m: Machine, target: object, value: object) -> None:
    if unknown := first_unknown((target, value)):
        m.opaque(unknown, target, value)
        return
    element, given = device_value(target), device_value(value)
    if not isinstance(element, Load) or given is None:
        raise Refusal(f"storing {describe(value)} into {describe(target)} is not understood")
    if given.dtype.lanes not in (1, element.dtype.lanes):
        if isinstance(target, Region) and isinstance(value, Region):
            message = (
                f"{describe(value)} has {given.dtype.lanes} elements, but {describe(target)} has {element.dtype.lanes}."
            )
            raise Mistake("element-count-mismatch", f"{message} Make the slices equally long.")
        raise Refusal(f"storing a {given.dtype} into {describe(target)} is not understood")
    m.emit(Store(m.origin, element.buffer, element.indices, converted(given, element.dtype)))


def items(m: Machine, value: object) -> list[object]:
    """What iterating over the value in Python gives."""
    if m.building and (isinstance(value, Loop) or type(value) is Buffer):
        what = "A device loop" if isinstance(value, Loop) else f"The buffer {describe(value)}"
        message = f"{what} has no items while the kernel is built. Use a `for` statement over `T.serial`, or `range`."
        raise Mistake("runtime-value-in-python", message, any_size=True)
    if isinstance(value, NativeObject):
        found = list(value.items(m))
    elif isinstance(value, Unknown):
        raise Refusal(value.reason)
    elif isinstance(value, Expr | Buffer | Region):
        raise Refusal(f"iterating over {describe(value)} is not understood")
    elif isinstance(value, range) and value[MAX_ITEMS:]:
        raise too_many_items()
    elif isinstance(value, tuple | list | dict | range | str):
        found = list(value)
    elif isinstance(value, set | frozenset):
        found = sorted(value, key=describe)
    else:
        raise PythonError("TypeError", f"{describe(value)} is not iterable")
    m.spend_on(len(found))
    return found
