"""A fragment that a statement needs in other threads than those that hold it goes through shared memory."""

from tile_compiler.cuda.context import Lowering, form
from tile_compiler.cuda.forms.parallel import spread
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import counter, product
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Load
from tile_compiler.ir.statements import Allocate, Block, Parallel, Stmt, Store
from tile_compiler.layout.results import LoopPlan
from tile_compiler.ops.debug import Print
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.reduce import Reduce
from tile_compiler.source import Origin


@form(Parallel, Gemm, Reduce, Print)
def _exchanged(lowering: Lowering, stmt: Stmt) -> Block | None:
    missed = [
        use for use in lowering.layouts.uncovered if use.statement is stmt and use.buffer not in lowering.exchanges
    ]
    if not missed:
        return None
    storage, origin = missed[0].buffer, stmt.origin
    holders, present = lowering.layouts.fragments[storage].layout.thread_range, lowering.layouts.threads[stmt]
    if holders.start < present.start or holders.stop > present.stop:
        raise Refusal(f"`{storage.name}` is held by threads that do not reach this statement")
    shared = lowering.memory.temporary(
        f"{storage.name}_exchange", product(storage.shape).lo, storage.dtype, origin, Scope.SHARED
    )
    lowering.note(origin, f"`{storage.name}` changes layout through shared memory")
    # A write may leave some elements as they were, so they always go out first.
    code = (
        Allocate(origin, shared),
        *_transfer(lowering, origin, storage, shared, outward=True),
        *lowering._replace(exchanges={**lowering.exchanges, storage: shared}).statement(stmt),
    )
    if any(use.writes for use in missed if use.buffer is storage):
        return code + _transfer(lowering, origin, storage, shared, outward=False)
    return code


def _transfer(lowering: Lowering, origin: Origin, storage: Buffer, shared: Buffer, outward: bool) -> Block:
    at = tuple(counter("i", extent) for extent in storage.shape)
    held, spilled = Load(storage, at), Load(shared, (storage.flatten(at),))
    target, source = (spilled, held) if outward else (held, spilled)
    loop = Parallel(origin, at, storage.shape, (Store(origin, target.buffer, target.indices, source),))
    layout = lowering.layouts.fragments[storage].layout
    return spread(lowering, LoopPlan(loop, layout, layout.run))
