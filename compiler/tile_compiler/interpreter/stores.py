"""Statements that make or change memory one element at a time: allocations, stores, atomics and reducer updates."""

import numpy as np

from tile_compiler.interpreter.access import locate, memory_of, note_store, read, store, write
from tile_compiler.interpreter.control import executes
from tile_compiler.interpreter.frame import BLOCK, Fault, Frame
from tile_compiler.interpreter.memory import POISON, Memory, Scattered
from tile_compiler.interpreter.numbers import Value, lane_bits, stored_type, value_type
from tile_compiler.interpreter.tensors import span_of
from tile_compiler.interpreter.values import evaluate
from tile_compiler.ir.arith import loads, transform
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Binary, Cast, Expr, Load, Sum
from tile_compiler.ir.statements import Allocate, Launch, Op, Parallel, Store
from tile_compiler.ir.traverse import with_parents
from tile_compiler.ops.atomic import Atomic
from tile_compiler.ops.combine import Combiner, identity
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.reducer import ReducerUpdate

FOLDS: dict[str, np.ufunc] = {
    **dict.fromkeys(("add", "sum"), np.add),
    **dict.fromkeys(("or", "bitor"), np.bitwise_or),
    "max": np.fmax,
    "min": np.fmin,
    "bitand": np.bitwise_and,
    "bitxor": np.bitwise_xor,
}

_LARGEST_TILE = 64 << 20

FIRST_COPY = "first copy"
"""A key of `Frame.env`: where several threads run one iteration of a loop, the lanes whose updates count."""


def _tile_fragments(launch: Launch) -> frozenset[Buffer]:
    """The fragments that the block shares out. Every thread has the whole of any other, with its own values."""
    return frozenset(
        access.region.buffer.storage
        for stmt, parents in with_parents(launch.body)
        if (isinstance(stmt, Op) and not isinstance(stmt, Fill)) or any(isinstance(p, Parallel) for p in parents)
        for access in stmt.accesses()
    )


def byte_size(buffer: Buffer, frame: Frame) -> int:
    shape, strides = ([int(np.max(evaluate(n, frame))) for n in sizes] for sizes in (buffer.shape, buffer.strides))
    return buffer.dtype.bytes_for(span_of(shape, strides))


def fresh_memory(frame: Frame, buffer: Buffer, owners: tuple[int, ...]) -> Memory:
    """Undefined contents. Lowered code gets poison, and is caught by its results; tile code is caught at the read."""
    machine = frame.batch.machine
    cell = buffer.scope is Scope.VAR  # TileLang starts these at zero
    poison = not cell and (machine.plan.poisoned is buffer or (machine.lowered and buffer.scope is not Scope.GLOBAL))
    memory = Memory.allocate(byte_size(buffer, frame), owners, POISON if poison else 0)
    if not cell and not machine.lowered:
        memory.defined = np.zeros(memory.data.size, np.uint8)
    return memory


@executes(Allocate)
def _allocate(stmt: Allocate, frame: Frame) -> None:
    buffer, launch, machine = stmt.buffer, frame.batch.launch, frame.batch.machine
    if buffer.base or buffer.pointer or launch is None or (machine.program and buffer in machine.program.offsets):
        return  # a view, or memory that the kernel or the launch was given at its start
    if buffer.scope is not Scope.GLOBAL and (size := byte_size(buffer, frame)) > _LARGEST_TILE:
        raise Fault(f"`{buffer.name}` takes {size:,} bytes, far more than any chip has room for", stmt.origin)
    private = buffer.scope in (Scope.LOCAL, Scope.VAR, Scope.UB)
    if buffer.scope is Scope.FRAGMENT:
        private = frame.cores or buffer not in machine.remember(_tile_fragments, launch)
    frame.env[buffer] = fresh_memory(frame, buffer, frame.shape if private else (frame.shape[BLOCK], 1, 1))


def accumulate(
    frame: Frame, buffer: Buffer, indices: tuple[Expr, ...], value: Expr, kind: str, *, keep: bool = False
) -> Value:
    """Every active lane folds its value in. With `keep`, gives what each found there, lanes taking turns in order."""
    memory, lanes = memory_of(frame, buffer), max(1, value.dtype.lanes // buffer.dtype.lanes)
    if lane_bits(buffer.dtype) < 8:
        raise frame.refusal(f"an atomic update of `{buffer.dtype}`")
    counted = frame.where(frame.env.get(FIRST_COPY, True))
    if counted is None:
        return 0
    place = locate(counted, buffer, indices, lanes)
    terms = frame.full(evaluate(value, counted), value.dtype.lanes)
    if memory.races:
        memory.races.update(frame, buffer, place)
    elif memory.defined is not None:
        read(counted, buffer, place)
    offsets, values, turns = place.select(terms, np.arange(terms.size).reshape(terms.shape))
    data, fold = memory.data.view(stored_type(buffer.dtype)), FOLDS[kind]
    before = np.zeros(terms.size, value_type(buffer.dtype))
    if keep:
        for offset, term, turn in zip(offsets, values.astype(data.dtype), turns, strict=True):
            before[turn], data[offset] = data[offset], fold(data[offset], term)
    else:
        fold.at(data, offsets, values.astype(data.dtype))
    note_store(frame, buffer, Scattered(buffer.dtype, offsets, None))
    return before.reshape(terms.shape)


def _contribution(stmt: Store, kind: Combiner) -> Expr | None:
    """`x`, if the store is `total[i] = total[i] op x` with the reducer's own operator."""
    total = Load(stmt.buffer, stmt.indices)
    value = stmt.value.value if isinstance(stmt.value, Cast) else stmt.value
    operator = "add" if isinstance(value, Sum) else value.op if isinstance(value, Binary) else ""
    if FOLDS.get(operator) is not FOLDS[kind] or total not in loads(value):
        return None
    return transform(stmt.value, lambda node: identity(kind, total.dtype) if node is total else node)


@executes(Store)
def _store(stmt: Store, frame: Frame) -> None:
    machine = frame.batch.machine
    if (kind := machine.reducers.get(stmt.buffer)) and (term := machine.remember(_contribution, stmt, kind)):
        in_loop = frame.vars or FIRST_COPY in frame.env
        if in_loop or np.shape(evaluate(term, frame))[1:2] > (1,):
            accumulate(frame, stmt.buffer, stmt.indices, term, kind)
            return
    lanes = max(1, stmt.value.dtype.lanes // stmt.buffer.dtype.lanes)
    store(frame, stmt.buffer, stmt.indices, evaluate(stmt.value, frame), lanes)


@executes(Atomic, ReducerUpdate)
def _update(stmt: Atomic | ReducerUpdate, frame: Frame) -> None:
    if stmt.kind == "store":
        write(frame, stmt.buffer, locate(frame, stmt.buffer, stmt.indices), evaluate(stmt.value, frame))
    else:
        accumulate(frame, stmt.buffer, stmt.indices, stmt.value, stmt.kind)
