"""Moves between a block's threads, each running its own code, and the block running a tile statement as one."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tile_compiler.interpreter.frame import BLOCK, THREAD, Flow, Frame
from tile_compiler.interpreter.memory import Memory
from tile_compiler.interpreter.numbers import Array, Value
from tile_compiler.ir.arith import walk
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Call, Var
from tile_compiler.ir.statements import Allocate, For, Let, Parallel, Stmt
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.scalars import SCALAR_FUNCTIONS

_BY_THREAD = {"rng_rand", "rng_rand_float"} | {n for n, f in SCALAR_FUNCTIONS.items() if f.kind in ("warp", "block")}


class Uses(NamedTuple):
    """What a statement takes from outside itself."""

    names: frozenset[Var | Buffer]
    written: frozenset[Buffer]
    across_threads: bool
    """It holds a shuffle, a vote, or a draw from a thread's random numbers."""

    @property
    def writes_registers(self) -> bool:
        return any(buffer.scope in (Scope.LOCAL, Scope.VAR) for buffer in self.written)


def uses_of(outer: Stmt) -> Uses:
    names: set[Var | Buffer] = set()
    bound: set[Var | Buffer] = set()
    written, across_threads = set(), False
    for stmt in statements((outer,)):
        for expression in stmt.expressions():
            names |= expression.vars
            across_threads |= any(type(n) is Call and n.name in _BY_THREAD for n in walk(expression, skip_pure=True))
        for access in stmt.accesses():
            buffer = access.region.buffer
            names |= {buffer.storage, *buffer.offset.vars}
            if access.mode != "read":
                written.add(buffer.storage)
        if isinstance(stmt, Let | For | Allocate):
            bound.add(stmt.buffer if isinstance(stmt, Allocate) else stmt.var)
        elif isinstance(stmt, Parallel):
            bound.update(stmt.vars)
    return Uses(frozenset(names - bound), frozenset(written - bound), across_threads)


def _per_thread(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 2 and value.shape[THREAD] > 1


def _leaders(frame: Frame) -> Array:
    """The first active thread of each block."""
    return np.asarray(frame.active.argmax(axis=THREAD, keepdims=True))


def _of_leader(value: Array, leaders: Array) -> Array:
    return np.take_along_axis(np.broadcast_to(value, (len(leaders), *value.shape[1:])), leaders, THREAD)


def narrowed(frame: Frame, names: Iterable[Any]) -> Frame:
    """One lane for each block that has an active thread. It sees the named values and registers of the first."""
    one = frame.copy()
    one.shape, one.env, one.flow = (frame.shape[BLOCK], 1, 1), dict(frame.env), Flow(None)
    if frame.mask is not None:
        blocks = np.asarray(frame.mask.any(axis=THREAD, keepdims=True))
        one.mask = None if blocks.all() else blocks
    leaders = _leaders(frame)
    for name in names:
        held = frame.env.get(name)
        if isinstance(held, Memory) and _per_thread(held.start) and held.start.ndim == 3:
            one.env[name] = held.at(_of_leader(held.start, leaders), held.size)
        elif isinstance(held, np.ndarray) and _per_thread(held) and held.ndim == 3:
            one.env[name] = _of_leader(held, leaders)
    return one


def _agrees(frame: Frame, held: Value) -> bool:
    """Whether all the active threads of a block have the same value, or the same contents in their registers."""
    if isinstance(held, Memory):
        return not _per_thread(held.start) or _agrees(frame, held.data[held.start + np.arange(held.size)])
    if not _per_thread(held):
        return True
    return not frame.any(held != _of_leader(held, _leaders(frame)))


def as_block(stmt: Stmt, frame: Frame) -> Frame | None:
    """A frame in which a tile statement runs once per block, unless it matters which thread runs which part."""
    uses = frame.batch.machine.remember(uses_of, stmt)
    if uses.writes_registers or uses.across_threads:
        return None
    if frame.shape[THREAD] == 1 or frame.vars:
        return frame
    fragments = (frame.env[name] for name in uses.written if name.scope is Scope.FRAGMENT)
    if frame.cores or any(_per_thread(memory.start) for memory in fragments):
        return frame  # each thread, or vector core, runs all of it on tiles of its own
    return narrowed(frame, uses.names) if all(_agrees(frame, frame.env.get(name)) for name in uses.names) else None


def with_threads(frame: Frame, variables: Sequence[Var], extents: Sequence[int], cores: bool = False) -> Frame:
    """A frame of one lane per block, spread over threads. The first variable counts fastest."""
    threads = frame.copy()
    threads.shape = (frame.shape[BLOCK], prod(extents), 1)
    threads.cores = cores
    for axis, variable in enumerate(variables):
        threads.env[variable] = threads.positions(THREAD) // prod(extents[:axis]) % extents[axis]
    return threads
