"""Statements that each thread already runs for itself, and ops that have only their expansion."""

from dataclasses import replace

from tile_compiler.cuda.context import Lowering, form, repeat, when
from tile_compiler.cuda.effects import joins_block, name_effects
from tile_compiler.cuda.instructions import Instruction, Report, Unit
from tile_compiler.cuda.lanes import lane_of
from tile_compiler.cuda.memory import IN_REGISTERS
from tile_compiler.cuda.pipelines import is_awaited
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import binary, cast, named, negate, unflatten, walk
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.expr import TRUE, ZERO, Address, Call, Const, Expr, Load, Var, constant, index
from tile_compiler.ir.statements import Allocate, Block, Evaluate, For, If, Jump, Launch, Let, Op, Stmt, Store, While
from tile_compiler.ir.traverse import map_blocks, statements
from tile_compiler.ops.async_group import CommitGroup, WaitGroup
from tile_compiler.ops.atomic import Atomic
from tile_compiler.ops.barrier import Barrier
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.debug import Assert, Print
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.mbarrier import MBarrier


@form(Stmt)
def _unknown(lowering: Lowering, stmt: Stmt) -> Block:
    raise Refusal(f"a {type(stmt).__name__.lower()} inside `T.Kernel` is not supported")


@form(Launch)
def _launch(lowering: Lowering, launch: Launch) -> Block | None:
    if launch is not lowering.launch:
        return None
    for var, extent in zip(launch.block_vars, launch.grid, strict=False):
        lowering = lowering.under(binary("lt", var, extent))
    return (replace(launch, grid=tuple(map(lowering.bound, launch.grid)), body=lowering.block(launch.body)),)


@form(Op)
def _expanded(lowering: Lowering, op: Op) -> Block:
    expansion = lowering.layouts.expansions.get(op)
    expansion = op.expand() if expansion is None else expansion
    return lowering.block([_in_vectors(stmt) for stmt in expansion] if isinstance(op, Copy | Fill) else expansion)


def _in_vectors(stmt: Stmt) -> Stmt:
    """The loops of a copy that one thread makes, which must be unrolled to index its registers."""
    if not isinstance(stmt, For):
        return stmt
    nested = isinstance(stmt.body[0], For)
    return replace(stmt, body=tuple(map(_in_vectors, stmt.body)), kind="unroll" if nested else "vectorized")


@form(Copy)
def _asynchronous_copy(lowering: Lowering, copy: Copy) -> Block | None:
    if copy.kind == "copy":
        return None
    if copy.kind != "async_copy":
        raise Refusal(f"`{copy.name}` is not supported on {lowering.facts.kernel.target.name}")
    if not is_awaited(lowering.facts, copy):
        return _expanded(lowering, copy)
    lowering.memory.pinned.add(copy.dst.buffer.storage)
    code = lowering._replace(prefetching=True).block(lowering.layouts.expansions.get(copy) or copy.expand())
    return Unit(copy.origin, code, "at wait"), CommitGroup(copy.origin)


@form(Instruction, Evaluate, Jump, Barrier, CommitGroup, WaitGroup, Assert, MBarrier)
def _as_it_is(lowering: Lowering, stmt: Stmt) -> Block:
    fields = {
        name: lowering.value(value) if isinstance(value, Expr) else lowering.region(value)
        for name, value in vars(stmt).items()
        if isinstance(value, Expr | Region)
    }
    return (replace(stmt, **fields),)  # type: ignore[arg-type]


@form(Unit)
def _unit(lowering: Lowering, unit: Unit) -> Block:
    return (map_blocks(unit, lowering.block),)


@form(Let)
def _let(lowering: Lowering, let: Let) -> Block:
    var = lowering.values.get(let.var, let.var)
    assert isinstance(var, Var)
    # Whoever gets the variable may reach through it, at any later time.
    addresses = (part for part in walk(let.value, skip_pure=True) if isinstance(part, Address))
    if var.dtype.bits == 64 or not isinstance(let.value, Call):
        lowering.memory.pinned.update(address.buffer.storage for address in addresses)
    return (Let(let.origin, var, lowering.value(let.value)),)


@form(Allocate)
def _allocate(lowering: Lowering, stmt: Allocate) -> Block:
    buffer = stmt.buffer
    if buffer.base or buffer.scope is Scope.GLOBAL:
        return ()
    return (Allocate(stmt.origin, lowering.memory.flat(buffer)),)


@form(If)
def _if(lowering: Lowering, stmt: If) -> Block:
    condition = lowering.known.unproved(lowering.condition(stmt.condition))
    if isinstance(condition, Const):
        return lowering.block(stmt.then if condition.value else stmt.otherwise)
    otherwise = lowering.under(negate(stmt.condition)).block(stmt.otherwise) if stmt.otherwise else ()
    return when(stmt.origin, condition, lowering.under(stmt.condition).block(stmt.then), otherwise)


@form(While)
def _while(lowering: Lowering, loop: While) -> Block:
    return (While(loop.origin, lowering.condition(loop.condition), lowering.under(loop.condition).block(loop.body)),)


def trip_count(lowering: Lowering, loop: For) -> tuple[Block, Expr]:
    """An extent that comes from memory is read once, before the loop."""
    extent = lowering.condition(loop.extent)
    if extent.pure:
        return (), extent
    count = named(f"{loop.var.name}_count", extent)
    if extent in lowering.out.divergent:
        lowering.out.divergent.add(count)
    return (Let(loop.origin, count, extent),), count


@form(For)
def _for(lowering: Lowering, loop: For) -> Block:
    before, extent = trip_count(lowering, loop)
    if constant(extent) == 1 and not any(isinstance(stmt, Jump) for stmt in statements(loop.body)):
        return *before, *lowering.binding({loop.var: cast(ZERO, loop.var.dtype)}).block(loop.body)
    body = (lowering.under(binary("lt", loop.var, loop.extent)) if extent.lo <= loop.var.hi else lowering).block(
        loop.body
    )
    unroll = loop.kind in ("unroll", "vectorized") and extent.lo == extent.hi
    return (*before, For(loop.origin, loop.var, extent, body, "unroll" if unroll else "serial", options=loop.options))


def atomic_widths(lowering: Lowering, update: Atomic) -> tuple[int, ...]:
    """The lanes that one instruction can update."""
    buffer = update.buffer
    if update.kind != "add" or update.order != "relaxed":
        return ()
    if buffer.dtype.element == "float32":
        return (4, 2) if buffer.scope is Scope.GLOBAL and lowering.facts.kernel.target.sm >= 90 else ()
    return (2,) if buffer.dtype.element in ("float16", "bfloat16") else ()


@form(Store, Atomic)
def _store(lowering: Lowering, stmt: Store | Atomic) -> Block:
    if isinstance(stmt, Atomic) and lowering.scope(stmt.buffer) in IN_REGISTERS:
        raise Refusal(f"`{stmt.name}` on `{stmt.buffer.name}`, which is in registers, is not supported")
    lanes = stmt.value.dtype.lanes // stmt.buffer.dtype.lanes
    if lanes <= 1:
        buffer, position, guard = lowering.locate(stmt.buffer, stmt.indices)
    elif (isinstance(stmt, Store) or lanes in atomic_widths(lowering, stmt)) and (
        run := lowering.vector_at(stmt.buffer, stmt.indices, lanes)
    ):
        buffer, position, guard = run.region.buffer, run.region.starts[0], run.guard
    else:
        return lowering.block(_lane_by_lane(stmt, lanes))
    value = (lowering if guard is TRUE else lowering.under(guard)).value(stmt.value)
    return when(stmt.origin, guard, (replace(stmt, buffer=buffer, indices=(position,), value=value),))


def _lane_by_lane(stmt: Store | Atomic, lanes: int) -> Block:
    """All of the value is read before any of it is stored."""
    vector = Var("lanes", stmt.value.dtype)
    *leading, last = stmt.indices

    def store(lane: Expr) -> Block:
        return (replace(stmt, indices=(*leading, last + lane), value=lane_of(vector, lane)),)

    return Let(stmt.origin, vector, stmt.value), *repeat(stmt.origin, "v", lanes, store)


@form(Store, Atomic, Let, Evaluate, If)
def _with_effects(lowering: Lowering, stmt: Stmt) -> Block | None:
    named_first = name_effects(stmt)
    if named_first is None:
        return None
    # The kernel's own analyses do not know these variables.
    lets = (let for let in named_first[:-1] if isinstance(let, Let))
    lowering.out.divergent.update(let.var for let in lets if not joins_block(let.value))
    return lowering.block(named_first)


@form(Print)
def _print(lowering: Lowering, op: Print) -> Block:
    region = op.value
    if not isinstance(region, Region):
        return lowering.statement(Report(op.origin, op.message, region))
    buffer: Buffer = region.buffer

    def report(number: Expr) -> Block:
        element = Load(buffer, region.element(unflatten(number, region.shape)))
        return (Report(op.origin, op.message, element, buffer.name, number),)

    printer = TRUE if op.thread is None else binary("eq", lowering.thread, index(op.thread))
    return lowering.block(when(op.origin, printer, repeat(op.origin, "i", region.size, report, unroll=False)))
