"""`T.Parallel`: each thread runs the iterations that the loop's layout gives it."""

from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

from tile_compiler.cuda.context import Lowering, form, when
from tile_compiler.cuda.forms.vectorize import MAX_LANES, packs
from tile_compiler.cuda.instructions import Unit
from tile_compiler.cuda.memory import IN_REGISTERS
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import all_of, counter
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import TRUE, Expr, Var, constant, index
from tile_compiler.ir.statements import Access, Block, For, Jump, Let, Parallel, Stmt, Store, While
from tile_compiler.ir.traverse import map_blocks, statements
from tile_compiler.layout.algebra import Layout
from tile_compiler.layout.results import LoopPlan

_MAX_UNROLLED = 32
"""Steps of a loop that indexes no fragment, and so is free to stay a loop."""


class Steps(NamedTuple):
    """One thread's share of a loop, as steps of some neighbouring iterations each."""

    step: Var
    extent: Expr
    lane: Var
    values: tuple[Expr, ...]
    active: Expr


def _steps(lowering: Lowering, plan: LoopPlan, lanes: int) -> Steps:
    """Loops with one layout share their counters, and so all the index arithmetic that follows from them."""
    key = plan.layout, plan.loop.extents, plan.dynamic, lanes, lowering.thread
    if key not in lowering.out.cache:
        count = plan.slot_count // lanes
        step, lane = counter("i", count), counter("v", lanes)
        values, active = plan.at(lowering.thread, step * lanes)
        *leading, last = values.values()
        steps = lowering.out.cache[key] = Steps(step, count, lane, (*leading, last + lane), active)
        if not plan.dynamic:
            lowering.memory.slots[plan.layout, steps.values] = step * lanes + lane
    found: Steps = lowering.out.cache[key]
    return found


@form(Parallel)
def _parallel(lowering: Lowering, loop: Parallel) -> Block:
    plan = lowering.layouts.loops.get(loop)
    if plan is None:
        raise Refusal("this nesting of `T.Parallel` is not supported")
    return spread(lowering, plan)


def spread(lowering: Lowering, plan: LoopPlan) -> Block:
    loop, layout, origin = plan.loop, plan.layout, plan.loop.origin
    accesses = {stmt: stmt.accesses() for stmt in statements(loop.body)}
    scopes = {lowering.scope(access.region.buffer) for found in accesses.values() for access in found}
    _check_jumps(loop.body)
    body, runs, independent = loop.body, layout.includes(lowering.thread), True
    if layout.copies > 1:
        body, first, independent = _once_per_copy(lowering, layout, body, accesses)
        runs = all_of((runs, first))
    lanes = _lanes(plan, scopes, accesses) if independent else 1
    steps = _steps(lowering, plan, lanes)
    inside = lowering.binding(dict(zip(loop.vars, map(lowering.bound, steps.values), strict=True)))
    # A loop of one lane is a vector loop only for the sake of `cp.async`.
    if lanes > 1 or lowering.prefetching:
        body = (For(origin, steps.lane, index(lanes), body, "vectorized"),)
    code = inside.block(when(origin, steps.active, body))
    count = constant(steps.extent)
    if count != 1 or any(isinstance(stmt, Jump) for stmt in accesses):  # `continue` needs its loop
        unroll = count is not None and (Scope.FRAGMENT in scopes or count <= _MAX_UNROLLED)
        code = (For(origin, steps.step, lowering.value(steps.extent), code, "unroll" if unroll else "serial"),)
    if count is not None:
        each = count * lanes
        lowering.note(origin, f"{each} iteration{'s' * (each != 1)} in each of {layout.thread_count} threads")
    code = when(origin, lowering.known.unproved(runs), code)
    return (Unit(origin, code),) if independent else code


def _lanes(plan: LoopPlan, scopes: set[Scope], body: dict[Stmt, list[Access]]) -> int:
    if not scopes.issubset(IN_REGISTERS):
        return gcd(plan.vector, MAX_LANES)
    return gcd(plan.vector, 2) if any(isinstance(stmt, Store) and packs(stmt.value) for stmt in body) else 1


def _check_jumps(block: Block) -> None:
    for stmt in block:
        if isinstance(stmt, Jump) and stmt.kind == "break":
            raise Refusal("`break` in `T.Parallel` is not supported", stmt.origin)
        if not isinstance(stmt, For | While):
            for inner in stmt.blocks():
                _check_jumps(inner)


def _once_per_copy(
    lowering: Lowering, layout: Layout, body: Block, accesses: dict[Stmt, list[Access]]
) -> tuple[Block, Expr, bool]:
    """Several threads run each iteration, to keep their copies of a fragment. Only the first may touch the world.

    Gives the body, the condition for all of it, and whether no thread reads what another writes.
    """

    def in_registers(access: Access) -> bool:
        return lowering.scope(access.region.buffer) in IN_REGISTERS

    writes = {stmt: [access for access in found if access.mode != "read"] for stmt, found in accesses.items()}
    once = {s for s, found in writes.items() if s in lowering.layouts.updates or not all(map(in_registers, found))}
    if not once:
        return body, TRUE, True
    first = layout.is_first_copy(lowering.thread)
    if all(stmt in once for stmt, found in writes.items() if found):
        return body, first, True

    def guarded(block: Sequence[Stmt]) -> Block:
        result: list[Stmt] = []
        for stmt in block:
            if stmt in once and (isinstance(stmt, Let) or stmt.blocks()):
                raise Refusal("an atomic's result in a loop that several threads repeat is not supported", stmt.origin)
            result += when(stmt.origin, first, (stmt,)) if stmt in once else (map_blocks(stmt, guarded),)
        return tuple(result)

    stored = {a.region.buffer.storage for stmt in once for a in writes[stmt] if not in_registers(a)}
    read = {a.region.buffer.storage for stmt, found in accesses.items() if stmt not in once for a in found}
    return guarded(body), TRUE, stored.isdisjoint(read)
