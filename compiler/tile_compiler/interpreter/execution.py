"""Runs a kernel's launches on the CPU: its tile code, or the thread-level program that it was lowered to."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from math import inf, prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tile_compiler.facts import Facts
from tile_compiler.interpreter.control import executes, run_block
from tile_compiler.interpreter.cost import cost_of
from tile_compiler.interpreter.frame import Batch, Fault, Frame, Waits
from tile_compiler.interpreter.groups import check_drained
from tile_compiler.interpreter.lanes import with_threads
from tile_compiler.interpreter.machine import Machine, Plan
from tile_compiler.interpreter.memory import POISON, Memory
from tile_compiler.interpreter.numbers import Array, Value, convert
from tile_compiler.interpreter.races import RaceDetector
from tile_compiler.interpreter.stores import byte_size, fresh_memory
from tile_compiler.interpreter.tensors import Arguments, Usage, repeated, usage_of
from tile_compiler.interpreter.values import Uneven, evaluate, uniform
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Var
from tile_compiler.ir.statements import Allocate, Launch, Let
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.ascend.sync import CrossFlag, SyncAll
from tile_compiler.ops.barrier import Barrier
from tile_compiler.source import Origin

if TYPE_CHECKING:
    from tile_compiler.cuda.program import Program

# Each of these modules registers the statements or calls that it models.
_MODELS = ("barriers", "externals", "intrinsics", "other_ops", "tiles")
_LOWERED_MODELS = ("instructions", "hopper")
_ASCEND_MODELS = ("cross_core",)

_LOWERED_BATCH = 16


class Outcome(NamedTuple):
    tensors: dict[Buffer, Array]
    """The bytes of every tensor that the kernel stores to."""
    stored: dict[Buffer, Array]
    """After a sample of the blocks, the offsets that they stored to, in lanes of each tensor's dtype."""
    guarded: dict[Origin, Buffer]
    """The statements that reached outside a tensor, which TileLang allows."""
    printed: list[str]


def needs_whole_grid(launch: Launch) -> bool:
    """Whether its blocks wait for each other."""
    for stmt in statements(launch.body):
        match stmt:
            case Barrier(group="grid") | CrossFlag(mode=0) | SyncAll():
                return True
    return False


def _give_arena(frame: Frame, launch: Launch, program: Program) -> None:
    size = uniform(program.shared_bytes[program.kernel.launches.index(launch)], frame)
    arena = Memory.allocate(-(-size // 1024) * 1024, frame.shape, POISON)
    arena.races = RaceDetector(frame, arena.data.size)
    for stmt in statements(launch.body):
        for buffer in {access.region.buffer.storage for access in stmt.accesses()} & program.offsets.keys():
            if buffer not in frame.env:
                offset, needed = program.offsets[buffer], byte_size(buffer, frame)
                if offset + needed > size:
                    raise Fault(f"`{buffer.name}` ends at byte {offset + needed} of an arena of {size}", buffer.origin)
                frame.env[buffer] = arena.at(arena.start + offset, needed)


def _finish(steps: Waits, batch: Batch) -> None:
    clock, stalled = 0, 0
    for place in steps:
        stalled = stalled + 1 if batch.clock == clock else 0
        clock = batch.clock
        if stalled > 2:
            raise Fault("deadlock: every thread that has not finished is waiting, some of them here", place)


def _over_blocks(host: Frame, launch: Launch, blocks: Array | None) -> Frame:
    grid, threads = ([uniform(extent, host) for extent in extents] for extents in (launch.grid, launch.threads))
    ids = (np.arange(prod(grid)) if blocks is None else blocks).reshape(-1, 1, 1)
    batch = Batch(host.batch.machine, launch, prod(threads), whole_grid=len(ids) == prod(grid))
    frame = Frame(batch, ids.shape, dict(host.env), launch.origin)
    for axis, variable in enumerate(launch.block_vars):
        frame.env[variable] = ids // prod(grid[:axis]) % grid[axis]
    return frame


@executes(Launch)
def _launch(launch: Launch, host: Frame) -> None:
    machine, plan = host.batch.machine, host.batch.machine.plan
    grid, threads = ([uniform(extent, host) for extent in extents] for extents in (launch.grid, launch.threads))
    blocks = np.arange(max(0, prod(grid))) if plan.blocks is None else plan.blocks.get(launch, np.arange(0))
    sizes = {name: value for name, value in host.env.items() if isinstance(name, Var) and isinstance(value, int)}
    step = max(1, len(blocks)) if needs_whole_grid(launch) else min(cost_of(launch, sizes).batch, plan.largest_batch)
    for first in range(0, len(blocks), step):
        frame = _over_blocks(host, launch, blocks[first : first + step])
        if machine.program:
            _give_arena(frame, launch, machine.program)
        frame = with_threads(frame, launch.thread_vars, threads, machine.is_ascend)
        _finish(run_block(launch.body, frame), frame.batch)
        check_drained(frame)


def _host_frame(machine: Machine, scalars: Mapping[Var, int | float]) -> Frame:
    for name in _MODELS + _LOWERED_MODELS * machine.lowered + _ASCEND_MODELS * machine.is_ascend:
        importlib.import_module(f"tile_compiler.interpreter.{name}")
    env: dict[object, Value] = {variable: convert(value, variable.dtype) for variable, value in scalars.items()}
    return Frame(Batch(machine, None, 1, whole_grid=True), (1, 1, 1), env, machine.kernel.origin)


def _tensor_memory(host: Frame, buffer: Buffer, given: Array | None, usage: Usage) -> Memory:
    machine, size = host.batch.machine, byte_size(buffer, host)
    if given is not None and given.size:
        # Reading through a period is slower, which a sample of the blocks does little of.
        written_out = buffer in usage.stored or (given.size < size and machine.plan.blocks is None)
        memory = Memory(repeated(given, size) if written_out else given, 0, size)
    elif buffer in usage.read and (buffer in machine.kernel.outputs or buffer not in machine.kernel.params):
        memory = fresh_memory(host, buffer, ())
    else:
        memory = Memory.allocate(size, (), 0)
    memory.log = [] if machine.plan.blocks is not None else None
    return memory


def _execute(machine: Machine, arguments: Arguments) -> dict[Buffer, Memory]:
    host, usage = _host_frame(machine, arguments.scalars), usage_of(machine.kernel)
    memories: dict[Buffer, Memory] = {}

    def provide(buffer: Buffer) -> None:
        host.env[buffer] = memories[buffer] = _tensor_memory(host, buffer, arguments.tensors.get(buffer), usage)

    for param in machine.kernel.params:
        if isinstance(param, Buffer):
            provide(param)
    with np.errstate(all="ignore"):
        for stmt in machine.kernel.body:
            if isinstance(stmt, Allocate) and stmt.buffer.scope is Scope.GLOBAL and stmt.buffer not in host.env:
                provide(stmt.buffer)
            _finish(run_block((stmt,), host), host.batch)
    return {buffer: memory for buffer, memory in memories.items() if buffer in usage.stored}


def _differs(first: Memory, second: Memory) -> bool:
    changed = first.data ^ second.data
    return bool(np.any(changed if first.defined is None else changed & first.defined))


def _distinct(log: list[Array]) -> Array:
    offsets = np.sort(np.concatenate([*log, np.arange(0)]))  # `np.unique` hashes, which is many times slower
    return np.compress(np.diff(offsets, prepend=-1) != 0, offsets)


def interpret(
    facts: Facts,
    arguments: Arguments,
    *,
    program: Program | None = None,
    blocks: Mapping[Launch, Array] | None = None,
    deadline: float = inf,
) -> Outcome:
    """Runs the tile code, or `program` thread by thread. The arguments are left as they are.

    `blocks` numbers the blocks to run, first grid axis fastest; a launch that it leaves out is skipped.
    Raises `Fault` for what the kernel does wrong, and `Refusal` for what cannot be interpreted by the deadline.
    """
    plan = Plan(program, blocks, deadline)
    try:
        return _interpret(facts, arguments, plan._replace(largest_batch=_LOWERED_BATCH) if program else plan)
    except Uneven:
        return _interpret(facts, arguments, plan._replace(largest_batch=1))


def _interpret(facts: Facts, arguments: Arguments, plan: Plan) -> Outcome:
    machine = Machine(facts, plan)
    memories = _execute(machine, arguments)
    # Valid kernels read padding that they never use, so a read is a fault only if other rubbish gives another result.
    for source, fault in machine.undefined.items():
        try:
            again = _execute(Machine(facts, plan._replace(poisoned=source)), arguments)
        except Fault:
            raise fault from None
        if any(_differs(memories[param], again[param]) for param in memories if param in facts.kernel.params):
            raise fault
    tensors = {buffer: memory.data[: memory.size] for buffer, memory in memories.items()}
    stored = {buffer: _distinct(memory.log) for buffer, memory in memories.items() if memory.log is not None}
    return Outcome(tensors, stored, machine.guarded, machine.printed)


def block_frame(facts: Facts, arguments: Arguments, launch: Launch) -> Frame:
    """For evaluating expressions of the inputs and the block's position, in every block at once."""
    host = _host_frame(Machine(facts, Plan()), arguments.scalars)
    host.env.update({tensor: Memory(data, 0, byte_size(tensor, host)) for tensor, data in arguments.tensors.items()})
    return _over_blocks(host, launch, None)


def host_values(facts: Facts, scalars: Mapping[Var, int | float]) -> dict[Var, int | float]:
    """The scalars, and what the kernel computes from them alone before its launches."""
    host, values = _host_frame(Machine(facts, Plan()), scalars), dict(scalars)
    for stmt in facts.kernel.body:
        if isinstance(stmt, Let) and stmt.value.pure:
            host.env[stmt.var] = evaluate(stmt.value, host)
            values[stmt.var] = np.asarray(host.env[stmt.var]).item()
    return values
