"""Reductions and reducers: each thread folds what it holds, then shuffles and shared memory join the threads."""

from collections.abc import Callable, Sequence
from math import gcd, prod

from tile_compiler.analysis.sites import survey
from tile_compiler.cuda.context import Lowering, form, repeat, when
from tile_compiler.cuda.instructions import Unit
from tile_compiler.cuda.memory import IN_REGISTERS
from tile_compiler.facts import Facts
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import all_of, any_of, binary, cast, negate, select
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import ZERO, Const, Expr, Index, Load, index, linear
from tile_compiler.ir.statements import Allocate, Block, Store
from tile_compiler.layout.algebra import Layout, placed
from tile_compiler.ops.combine import Combiner, combine, identity
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.reduce import Reduce
from tile_compiler.ops.reducer import DeclareReducer, FinalizeReducer, ReducerInit
from tile_compiler.ops.scalars import scalar_call
from tile_compiler.source import Origin
from tile_compiler.targets import WARP

Combine = Callable[[Expr, Expr], Expr]
Digits = Sequence[tuple[int, int]]
"""Of the thread index, as `(place, extent)`."""

_MIN_WORKSPACE_BYTES = 1024
_ALL_LANES = index(0xFFFFFFFF)


def shuffle(name: str, value: Expr, lane: Index) -> Expr:
    return scalar_call(name, (value, index(lane), index(WARP), _ALL_LANES))


def lanes_together(lowering: Lowering, threads: range) -> int:
    """The largest power of two such that these threads come in aligned groups of that many lanes of whole warps."""
    extents = [extent.lo for extent in lowering.launch.threads]
    if threads.start % WARP or (threads.stop % WARP and threads.stop != extents[0]):
        return 1
    return gcd(WARP, len(threads)) if len(threads) == extents[0] or extents[0] % WARP == 0 or len(extents) == 1 else 1


def all_reduce(
    lowering: Lowering, origin: Origin, values: Buffer, across: Digits, holders: range, threads: range, join: Combine
) -> Block:
    """Among the `holders` that differ only in the digits `across`, gives each the combination of their `values`.

    All of `threads` run the code, which is over flat buffers. Every holder gets the same bits.
    """
    count, together = values.shape[0].lo, lanes_together(lowering, threads)
    together = gcd(together, holders.start)
    shuffled: list[tuple[int, int]] = []
    apart: list[tuple[int, int]] = []
    for place, extent in sorted(across):
        near = gcd(extent, together // place) if together % place == 0 else 1
        shuffled += [(place, near)] * (near > 1)
        apart += [(place * near, extent // near)] * (extent > near)

    def butterfly(slot: Expr) -> Block:
        own = Load(values, (slot,))
        distances = [place << bit for place, extent in shuffled for bit in range(extent.bit_length() - 1)]
        return tuple(Store(origin, values, (slot,), join(own, shuffle("shfl_xor", own, far))) for far in distances)

    code = repeat(origin, "i", count, butterfly) if shuffled else ()
    steps = [f"{sum(n.bit_length() - 1 for _, n in shuffled)} shuffles"] * bool(shuffled)
    steps += [f"{prod(n for _, n in apart)} values through shared memory"] * bool(apart)
    lowering.note(origin, f"across threads by {', then '.join(steps)}" if steps else "within each thread")
    if not apart:
        return code
    return code + _through_shared(lowering, origin, values, sorted(across), shuffled, apart, holders, join)


def _number(thread: Expr, digits: Digits) -> Expr:
    parts, scale = [], 1
    for place, extent in digits:
        parts.append((thread // place % extent, scale))
        scale *= extent
    return linear(parts)


def _through_shared(
    lowering: Lowering,
    origin: Origin,
    values: Buffer,
    across: Digits,
    shuffled: Digits,
    apart: Digits,
    holders: range,
    join: Combine,
) -> Block:
    launch, thread = lowering.launch, lowering.thread - holders.start
    edges = [1, *(edge for place, extent in across for edge in (place, place * extent)), len(holders)]
    kept = [(low, high // low) for low, high in zip(edges[::2], edges[1::2], strict=True) if high > low]
    group, groups = _number(thread, kept), prod(extent for _, extent in kept)
    for var, extent in zip(launch.thread_vars[1:], launch.threads[1:], strict=False):
        group, groups = group + var * groups, groups * extent.lo
    peers, count, dtype = prod(extent for _, extent in apart), values.shape[0].lo, values.dtype
    room = max(len(holders), _MIN_WORKSPACE_BYTES * 8 // dtype.storage_bits) // (groups * peers)
    batch = next(size for size in range(max(1, min(room, count)), 0, -1) if count % size == 0)
    shared = lowering.memory.temporary("workspace", batch * groups * peers, dtype, origin, Scope.SHARED)
    holds = all_of((binary("le", 0, thread), binary("lt", thread, len(holders))))

    def one_round(turn: Expr) -> Block:
        def put(i: Expr) -> Block:
            at = (i * groups + group) * peers + _number(thread, apart)
            return (Store(origin, shared, (at,), Load(values, (turn * batch + i,))),)

        def take(i: Expr) -> Block:
            own, first = Load(values, (turn * batch + i,)), (i * groups + group) * peers

            def add(peer: Expr) -> Block:
                return (Store(origin, values, own.indices, join(own, Load(shared, (first + peer + 1,)))),)

            return Store(origin, values, own.indices, Load(shared, (first,))), *repeat(origin, "r", peers - 1, add)

        speaks = all_of((holds, binary("eq", _number(thread, shuffled), 0)))
        return (
            Unit(origin, when(origin, speaks, repeat(origin, "i", batch, put))),
            Unit(origin, when(origin, holds, repeat(origin, "i", batch, take))),
        )

    return Allocate(origin, shared), *repeat(origin, "turn", count // batch, one_round)


def _joiner(op: Reduce) -> Combine:
    def join(a: Expr, b: Expr) -> Expr:
        joined = combine(op.combiner, a, b)
        if not (op.nan_propagate and a.dtype.is_float):
            return joined
        either = any_of([scalar_call("isnan", [side]) for side in (a, b)])
        return select(either, Const(float("nan"), a.dtype), joined)

    return join


@form(Reduce)
def _reduce(lowering: Lowering, op: Reduce) -> Block | None:
    plan = lowering.layouts.reductions.get(op)
    if plan is None:
        return None
    origin, thread, join, out = op.origin, lowering.thread, _joiner(op), op.dst.buffer
    partial = lowering.memory.temporary(f"{out.name}_partial", plan.partial.slot_count, out.dtype, origin)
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

    holders, threads = plan.source.thread_range, lowering.layouts.threads[op]
    joined = all_reduce(lowering, origin, partial, plan.across, holders, threads, join)
    return (
        Allocate(origin, partial),
        *repeat(origin, "i", plan.partial.slot_count, lambda i: [Store(origin, partial, (i,), op.initial)]),
        *lowering.block(each(plan.source, fold)),
        *(lowering.block(joined) if op.nan_propagate else joined),
        *lowering.block(each(plan.destination, deliver, once=lowering.scope(out) not in IN_REGISTERS)),
    )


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
    registers = lowering.memory.flat(storage)
    return (
        *_reset(lowering, op.origin, storage, op.kind, unused),
        *all_reduce(
            lowering, op.origin, registers, across, layout.thread_range, threads, lambda a, b: combine(op.kind, a, b)
        ),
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
