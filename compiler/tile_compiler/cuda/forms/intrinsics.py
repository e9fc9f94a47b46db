"""The single instructions that a kernel can call by name."""

from dataclasses import replace

from tile_compiler.cuda.context import Lowering, form, when
from tile_compiler.cuda.emit.instructions import CALLS
from tile_compiler.cuda.instructions import AsyncCopy, Unit
from tile_compiler.cuda.pipelines import is_awaited
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import all_of, truth
from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.expr import TRUE, ZERO, Address, Const, Expr, constant, index
from tile_compiler.ir.statements import Block, For
from tile_compiler.ops.async_group import CommitGroup, WaitGroup
from tile_compiler.ops.intrinsic import Intrinsic

_COPY_BYTES = (4, 8, 16)


@form(Intrinsic)
def _call(lowering: Lowering, op: Intrinsic) -> Block | None:
    if op.function == "ptx_cp_async":
        return _async_copy(lowering, op, *op.arguments)
    if op.function not in CALLS:
        return None
    addresses = [argument for argument in op.arguments if isinstance(argument, Address)]
    guard = all_of(lowering.locate(address.buffer, address.indices).guard for address in addresses)
    return when(op.origin, guard, (replace(op, arguments=tuple(map(lowering.value, op.arguments))),))


@form(For)
def _joined_copies(lowering: Lowering, loop: For) -> Block | None:
    """A vector loop of small copies is one wide copy."""
    match loop:
        case For(kind="vectorized", body=(Intrinsic(function="ptx_cp_async") as op,), extent=Const()):
            to, source, count, *valid = op.arguments
        case _:
            return None
    lane, first = loop.var, lowering.binding({loop.var: ZERO})
    for address in (to, source):
        run = isinstance(address, Address) and lowering.run(address.buffer, address.indices, lane)
        if not run or run.usable is not TRUE or run.region.buffer.dtype.bytes_for(lane.hi + 1) not in _COPY_BYTES:
            return None
    if constant(count) != 1 or any(lane in condition.vars for condition in valid):
        return None
    return _async_copy(first, op, to, source, loop.extent, *valid)


def _async_copy(lowering: Lowering, op: Intrinsic, to: Expr, source: Expr, count: Expr, valid: Expr = TRUE) -> Block:
    if not (isinstance(to, Address) and isinstance(source, Address)):
        raise Refusal(f"`{op.name}` through a computed address is not supported")
    size = to.buffer.dtype.bytes_for(constant(count) or 0)
    if size not in _COPY_BYTES or (to.buffer.scope, source.buffer.scope) != (Scope.SHARED, Scope.GLOBAL):
        raise Refusal(f"`{op.name}` moves 4, 8 or 16 bytes from global to shared memory")
    places = [lowering.locate(address.buffer, address.indices) for address in (source, to)]
    read, written = (
        Region(at.buffer, (at.position,), (index(size * 8 // at.buffer.dtype.storage_bits),)) for at in places
    )
    lowering.memory.pinned.add(to.buffer.storage)
    copy = AsyncCopy(op.origin, read, written, all_of((lowering.value(truth(valid)), places[0].guard)))
    if is_awaited(lowering.facts, op):
        return (Unit(op.origin, (copy,), "at wait"),)
    return (Unit(op.origin, (copy, CommitGroup(op.origin), WaitGroup(op.origin, ZERO))),)
