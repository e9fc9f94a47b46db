"""`T.cumsum` and `T.cummax`: a warp walks each line, 32 elements at a time, or a thread does if there are many."""

from tile_compiler.cuda.context import Lowering, form, repeat, when
from tile_compiler.cuda.forms.collectives import shuffle, team_of
from tile_compiler.cuda.instructions import Unit
from tile_compiler.ir.arith import binary, cast, ceildiv, product, select, unflatten
from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.expr import ZERO, Expr, Load, Var
from tile_compiler.ir.statements import Allocate, Block, Let, Stmt, Store
from tile_compiler.ops.combine import combine, identity
from tile_compiler.ops.scan import Scan
from tile_compiler.targets import WARP


@form(Scan)
def _by_warps(lowering: Lowering, op: Scan) -> Block | None:
    origin, threads = op.origin, lowering.layouts.threads.get(op)
    kept = [axis for axis in op.src.axes if axis != op.dim]
    extents, length = [op.src.extents[axis] for axis in kept], op.src.extents[op.dim]
    lines = product(extents)
    if (
        threads is None
        or team_of(lowering, threads, threads).lanes != WARP
        or not {op.src.buffer.scope, op.dst.buffer.scope} <= {Scope.SHARED, Scope.GLOBAL}
        or (lines.lo >= WARP and op.dim < kept[-1])  # Neighbouring threads then read neighbouring elements.
    ):
        return None
    dtype, warps = op.dst.buffer.dtype, len(threads) // WARP
    warp, lane = (lowering.thread - threads.start) // WARP, lowering.thread % WARP
    nothing = identity(op.kind, dtype)
    total, carry = (
        Load(lowering.memory.temporary(name, 1, dtype, origin, Scope.VAR), (ZERO,)) for name in ("total", "carry")
    )

    def assign(cell: Load, value: Expr) -> Store:
        return Store(origin, cell.buffer, cell.indices, value)

    def scan_line(turn: Expr) -> Block:
        line = turn * warps + warp

        def piece(number: Expr) -> list[Stmt]:
            step = number * WARP + lane
            inside = binary("lt", step, length)

            def element(region: Region) -> Load:
                at = *unflatten(line, extents), length - 1 - step if op.reverse else step
                return Load(region.buffer, region.element(at, (*kept, op.dim)))

            code: list[Stmt] = [assign(total, select(inside, cast(element(op.src), dtype), nothing))]
            for distance in (1, 2, 4, 8, 16):
                earlier = Var("earlier", dtype)
                code.append(Let(origin, earlier, shuffle("shfl_up", total, distance)))
                code += when(origin, binary("le", distance, lane), [assign(total, combine(op.kind, earlier, total))])
            code.append(assign(total, combine(op.kind, carry, total)))
            code += when(origin, inside, [assign(element(op.dst), total)])
            return [*code, assign(carry, shuffle("shfl_sync", total, WARP - 1))]

        pieces = repeat(origin, "piece", ceildiv(length, WARP), piece, unroll=False)
        return when(origin, binary("lt", line, lines), (assign(carry, nothing), *pieces))

    lowering.note(origin, "a warp for each line, by shuffles")
    turns = repeat(origin, "turn", ceildiv(lines, warps), scan_line, unroll=False)
    return lowering.statement(Unit(origin, (Allocate(origin, total.buffer), Allocate(origin, carry.buffer), *turns)))
