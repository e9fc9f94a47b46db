"""Reductions and reducers: each thread folds what it holds, and then the threads combine their results."""

from collections.abc import Callable, Sequence
from math import gcd

from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.sites import survey
from tile_compiler.cuda.context import Lowering, form, repeat, when
from tile_compiler.cuda.forms.collectives import Join, Team, all_reduce, team_of, thread_number
from tile_compiler.cuda.instructions import Unit
from tile_compiler.cuda.memory import IN_REGISTERS
from tile_compiler.facts import Facts
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import all_of, cast, negate, product, select
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import ZERO, Expr, Load
from tile_compiler.ir.statements import Allocate, Block, Store
from tile_compiler.layout.algebra import Layout, placed
from tile_compiler.layout.results import ReducePlan
from tile_compiler.ops.all_reduce import AllReduce
from tile_compiler.ops.combine import Combiner, identity
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.reduce import Reduce
from tile_compiler.ops.reducer import DeclareReducer, FinalizeReducer, ReducerInit
from tile_compiler.source import Origin
from tile_compiler.targets import WARP


def _partial_results(lowering: Lowering, op: Reduce, plan: ReducePlan) -> Buffer:
    """The result's own registers if they can serve, or else new ones."""
    out = op.dst.buffer
    fragment = lowering.layouts.fragments.get(out)
    if (
        op.clear
        and fragment
        and op.dst == out.whole()
        and out is not op.src.buffer.storage
        and out not in lowering.exchanges
        and fragment.layout[2:] == plan.partial[2:] == plan.destination[2:]
        and plan.partial.shape == plan.partial.padded
    ):
        return lowering.memory.flat(out)
    return lowering.memory.temporary(f"{out.name}_partial", plan.partial.slot_count, out.dtype, op.origin)


@form(Reduce)
def _reduce(lowering: Lowering, op: Reduce) -> Block | None:
    plan = lowering.layouts.reductions.get(op)
    if plan is None:
        return None
    origin, thread, join, out = op.origin, lowering.thread, Join(op.combiner, op.fold), op.dst.buffer
    partial = _partial_results(lowering, op, plan)
    axes = range(len(op.src.extents))

    def slot_for(at: Sequence[Expr]) -> Load:
        return Load(partial, (plan.partial.slot([ZERO if axis == op.dim else at[axis] for axis in axes]),))

    def fold(slot: Expr) -> Block:
        at = plan.source.coordinates(thread, slot)
        lowering.memory.slots[plan.source, at] = slot
        total, term = slot_for(at), op.term(Load(op.src.buffer, op.src.element(at, axes)))
        return when(origin, plan.source.inside(at), [Store(origin, partial, total.indices, join(total, term))])

    def deliver(slot: Expr) -> Block:
        at = plan.destination.coordinates(thread, slot)
        target = Load(out, op.dst.element([at[axis] for axis in op.src.axes if axis != op.dim]))
        value = slot_for(at) if op.clear else join(target, slot_for(at))
        return when(origin, plan.destination.inside(at), [Store(origin, out, target.indices, value)])

    def each(layout: Layout, body: Callable[[Expr], Block], once: bool = False) -> Block:
        runs = all_of((layout.includes(thread), *([layout.is_first_copy(thread)] * once)))
        return (Unit(origin, when(origin, runs, repeat(origin, "i", layout.slot_count, body))),)

    team = team_of(lowering, plan.source.thread_range, lowering.layouts.threads[op])
    code = (
        *repeat(origin, "i", plan.partial.slot_count, lambda i: [Store(origin, partial, (i,), op.initial)]),
        *lowering.block(each(plan.source, fold)),
        *all_reduce(lowering, origin, partial, plan.across, team, join),
    )
    if lowering.memory.originals[partial] is out:
        return code
    delivery = each(plan.destination, deliver, once=lowering.scope(out) not in IN_REGISTERS)
    return Allocate(origin, partial), *code, *lowering.block(delivery)


def _reset(lowering: Lowering, origin: Origin, storage: Buffer, how: Combiner, where: Callable[[Expr], Expr]) -> Block:
    """Sets a reducer's registers to the identity, in the slots where the condition holds."""
    registers = lowering.memory.flat(storage)
    store = identity(how, storage.dtype)
    return repeat(
        origin, "i", registers.shape[0], lambda i: when(origin, where(i), [Store(origin, registers, (i,), store)])
    )


@form(FinalizeReducer)
def _finalize(lowering: Lowering, op: FinalizeReducer) -> Block:
    storage, thread = op.src.buffer.storage, lowering.thread
    layout, threads = lowering.layouts.fragments[storage].layout, lowering.layouts.threads[op]
    if layout.first < threads.start or layout.thread_range.stop > threads.stop:
        raise Refusal(f"`{storage.name}` is held by threads that do not reach this statement")

    def unused(slot: Expr) -> Expr:
        return negate(all_of((layout.includes(thread), layout.inside(layout.coordinates(thread, slot)))))

    across = [(place, digit.extent) for place, digit in placed(layout.threads) if not digit.stride]
    registers, team = lowering.memory.flat(storage), team_of(lowering, layout.thread_range, threads)
    return (
        *_reset(lowering, op.origin, storage, op.kind, unused),
        *all_reduce(lowering, op.origin, registers, across, team, Join(op.kind)),
        *lowering.block(lowering.layouts.expansions[op]),
    )


def _reducers(facts: Facts) -> dict[Buffer, Combiner]:
    return {stmt.buffer: stmt.kind for stmt in facts.of(survey).contexts if isinstance(stmt, DeclareReducer)}


@form(Fill, ReducerInit)
def _seed(lowering: Lowering, op: Fill | ReducerInit) -> Block | None:
    """A starting value must count once, however many threads hold a copy."""
    storage = op.dst.buffer.storage
    how = lowering.facts.of(_reducers).get(storage)
    if how not in ("sum", "bitxor") or op.value is cast(0, storage.dtype):
        return None
    if op.dst != op.dst.buffer.whole():
        raise Refusal(f"`{op.name}` of part of a reducer is not supported")
    later = negate(lowering.layouts.fragments[storage].layout.is_first_copy(lowering.thread))
    return *lowering.block(lowering.layouts.expansions[op]), *_reset(lowering, op.origin, storage, how, lambda _: later)


@form(AllReduce)
def _over_threads(lowering: Lowering, op: AllReduce) -> Block:
    launch, origin, dtype = lowering.launch, op.origin, op.value.dtype
    context = lowering.facts.of(survey).contexts.get(op)
    if (
        not set(op.threads) <= set(launch.thread_vars)
        or not context
        or not lowering.facts.of(dependence).converged(context)
    ):
        raise Refusal(f"`{op.name}` is supported only over thread indices, where the whole block runs it")
    size = product(launch.threads).lo
    across = [
        (product(launch.threads[:axis]).lo, launch.threads[axis].lo)
        for axis, var in enumerate(launch.thread_vars)
        if var in op.threads
    ]
    total = Load(lowering.memory.temporary("total", 1, dtype, origin, Scope.VAR), (ZERO,))
    own = Store(origin, total.buffer, total.indices, select(op.condition, op.value, identity(op.kind, dtype)))
    team = Team(thread_number(launch), size, gcd(WARP, size))
    return (
        Allocate(origin, total.buffer),
        *lowering.statement(own),
        *all_reduce(lowering, origin, total.buffer, across, team, Join(op.kind)),
        *lowering.statement(Store(origin, op.buffer, op.indices, cast(total, op.buffer.dtype))),
    )
