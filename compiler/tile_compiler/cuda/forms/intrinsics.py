"""The single instructions that a kernel can call by name."""

from dataclasses import replace

from tile_compiler.cuda.context import Lowering, form, when
from tile_compiler.cuda.emit.instructions import CALLS
from tile_compiler.cuda.instructions import AsyncCopy, Unit
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import all_of, truth
from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.expr import TRUE, Address, Expr, constant, index
from tile_compiler.ir.statements import Block
from tile_compiler.ops.intrinsic import Intrinsic


@form(Intrinsic)
def _call(lowering: Lowering, op: Intrinsic) -> Block | None:
    if op.function == "ptx_cp_async":
        return _async_copy(lowering, op, *op.arguments)
    if op.function not in CALLS:
        return None
    addresses = [argument for argument in op.arguments if isinstance(argument, Address)]
    guard = all_of(lowering.locate(address.buffer, address.indices).guard for address in addresses)
    return when(op.origin, guard, (replace(op, arguments=tuple(map(lowering.value, op.arguments))),))


def _async_copy(lowering: Lowering, op: Intrinsic, to: Expr, source: Expr, count: Expr, valid: Expr = TRUE) -> Block:
    if not (isinstance(to, Address) and isinstance(source, Address)):
        raise Refusal(f"`{op.name}` through a computed address is not supported")
    size = to.buffer.dtype.bytes_for(constant(count) or 0)
    if size not in (4, 8, 16) or (to.buffer.scope, source.buffer.scope) != (Scope.SHARED, Scope.GLOBAL):
        raise Refusal(f"`{op.name}` moves 4, 8 or 16 bytes from global to shared memory")
    places = [lowering.locate(address.buffer, address.indices) for address in (source, to)]
    read, written = (
        Region(at.buffer, (at.position,), (index(size * 8 // at.buffer.dtype.storage_bits),)) for at in places
    )
    lowering.memory.pinned.add(to.buffer.storage)
    copy = AsyncCopy(op.origin, read, written, all_of((lowering.value(truth(valid)), places[0].guard)))
    return (Unit(op.origin, (copy,), "at wait"),)
