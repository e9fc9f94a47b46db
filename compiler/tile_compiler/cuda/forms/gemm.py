"""`T.gemm` by `mma.sync`, with `ldmatrix` for the operands in shared memory that it can load."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tile_compiler.cuda.context import Lowering, form, repeat, when
from tile_compiler.cuda.emit.instructions import PTX_TYPES
from tile_compiler.cuda.instructions import LoadMatrix, Mma, Unit
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import cast, counter
from tile_compiler.ir.buffers import Buffer, Region, Scope, point
from tile_compiler.ir.expr import TRUE, ZERO, Expr, Load, index
from tile_compiler.ir.statements import Allocate, Block, For, Stmt, Store
from tile_compiler.layout.algebra import Layout
from tile_compiler.layout.results import GemmPlan
from tile_compiler.layout.tensor_cores import TILE_M, TILE_N
from tile_compiler.ops.gemm import Gemm
from tile_compiler.targets import WARP

_MATRIX = 8
"""`ldmatrix` loads matrices of this many rows."""
_ACCUMULATED = 4
"""Elements of an instruction's result in each lane."""
_SUMS = {
    "f16": ("float16", "float32"),
    "bf16": ("float32",),
    "tf32": ("float32",),
    **dict.fromkeys(("e4m3", "e5m2"), ("float16", "float32")),
    **dict.fromkeys(("s8", "u8", "s4", "u4"), ("int32",)),
}
_FIRST_FP8 = 89


class _Factor(NamedTuple):
    """`a`, or `b` seen as N by K, so that both are rows of one depth."""

    region: Region
    flipped: bool
    """The depth is its first axis."""
    layout: Layout | None
    tiles: int
    """How many a warp has."""
    height: int
    """Of one tile."""
    corner: Callable[[Expr], Expr]
    """The first row of each of this warp's tiles."""

    def element(self, row: Expr, depth: Expr) -> tuple[Expr, ...]:
        return self.region.element((depth, row) if self.flipped else (row, depth), (-2, -1))


class _Registers(NamedTuple):
    """A factor's share of one step along K: how to get it, and where each tile then is."""

    fetch: Block
    tile: Callable[[Expr], Region]


def held_as(lowering: Lowering, region: Region, layout: Layout | None) -> Buffer | None:
    """The operand's own registers, if it is a whole fragment in the order that the instruction wants."""
    storage = region.buffer.storage
    fragment = lowering.layouts.fragments.get(storage)
    if not layout or not fragment or storage in lowering.exchanges or region.buffer.bytes != storage.bytes:
        return None
    return lowering.memory.flat(region.buffer) if fragment.layout[2:] == layout[2:] else None


@form(Gemm)
def _by_mma(lowering: Lowering, gemm: Gemm) -> Block:
    _check(lowering, gemm)
    plan, origin = lowering.layouts.gemms[gemm], gemm.origin
    thread = lowering.thread
    tiles_m, tiles_n = plan.m // plan.warps_m // TILE_M, plan.n // plan.warps_n // TILE_N
    warp = (thread - plan.c.first) // WARP * WARP + plan.c.first

    def corner(down: Expr, across: Expr) -> tuple[Expr, ...]:
        return plan.c.coordinates(warp, (down * tiles_n + across) * _ACCUMULATED)

    a = _Factor(gemm.a, gemm.transpose_a, plan.a, tiles_m, TILE_M, lambda tile: corner(tile, ZERO)[0])
    b = _Factor(gemm.b, not gemm.transpose_b, plan.b, tiles_n, TILE_N, lambda tile: corner(ZERO, tile)[1])
    slots, dtype = plan.c.slot_count, gemm.c.buffer.dtype
    own = held_as(lowering, gemm.c, plan.c)
    c = own or lowering.memory.temporary(f"{gemm.c.buffer.name}_sum", slots, dtype, origin)

    def step(ki: Expr) -> Block:
        left, right = (_registers(lowering, gemm, plan, factor, ki) for factor in (a, b))

        def product(mi: Expr, ni: Expr) -> Block:
            total = point(c, ((mi * tiles_n + ni) * _ACCUMULATED,), index(_ACCUMULATED))
            return (Mma(origin, left.tile(mi), right.tile(ni), total),)

        products = repeat(origin, "mi", tiles_m, lambda mi: repeat(origin, "ni", tiles_n, lambda ni: product(mi, ni)))
        return *left.fetch, *right.fetch, *products

    def each_slot(stmt: Callable[[Expr, tuple[Expr, ...]], Stmt]) -> Block:
        loop = repeat(origin, "i", slots, lambda i: [stmt(i, gemm.c.element(plan.c.coordinates(thread, i), (-2, -1)))])
        return lowering.block(loop)

    zero = repeat(origin, "i", slots, lambda i: [Store(origin, c, (i,), cast(0, dtype))])
    code = *when(origin, lowering.value(gemm.clear), zero), *repeat(origin, "ki", plan.k // plan.k_step, step)
    if not own:
        fetch = each_slot(lambda i, at: Store(origin, c, (i,), Load(gemm.c.buffer, at)))
        put = each_slot(lambda i, at: Store(origin, gemm.c.buffer, at, Load(c, (i,))))
        code = Allocate(origin, c), *fetch, *code, *put
    split = f"{plan.warps_m}x{plan.warps_n} warps of {tiles_m * TILE_M}x{tiles_n * TILE_N}"
    lowering.note(origin, f"mma.sync m16n8k{plan.k_step} on {split}")
    return (Unit(origin, when(origin, _takes_part(lowering, gemm, plan), code)),)


def _takes_part(lowering: Lowering, gemm: Gemm, plan: GemmPlan) -> Expr:
    return TRUE if plan.c.thread_range == lowering.layouts.threads[gemm] else plan.c.includes(lowering.thread)


def _check(lowering: Lowering, gemm: Gemm) -> None:
    target = lowering.facts.kernel.target
    if gemm.kind == "tcgen05_gemm" or gemm.barrier or (gemm.kind != "gemm" and target.sm != 90):
        raise Refusal(f"`{gemm.name}` is not supported on {target.name}")
    if gemm not in lowering.layouts.gemms or lowering.layouts.gemms[gemm].c.first % WARP:
        raise Refusal(f"`{gemm.name}` needs whole warps")
    dtypes = [side.buffer.dtype for side in (gemm.a, gemm.b, gemm.c)]
    a, b = (PTX_TYPES.get(dtype.element, "") for dtype in dtypes[:2])
    if (
        not all(dtypes[2].element in _SUMS.get(factor, ()) for factor in (a, b))
        or (a != b and dtypes[0].bits > 8)
        or (a.startswith("e") and target.sm < _FIRST_FP8)
    ):
        raise Refusal(f"{target.name} has no instruction for {dtypes[0]} times {dtypes[1]} into {dtypes[2]}")


def _registers(lowering: Lowering, gemm: Gemm, plan: GemmPlan, factor: _Factor, ki: Expr) -> _Registers:
    origin, buffer = gemm.origin, factor.region.buffer
    size, steps = factor.height * plan.k_step // WARP, plan.k // plan.k_step
    if own := held_as(lowering, factor.region, factor.layout):
        return _Registers((), lambda tile: point(own, ((tile * steps + ki) * size,), index(size)))
    held = lowering.memory.temporary(f"{buffer.name}_regs", factor.tiles * size, buffer.dtype, origin)
    lane, depth = lowering.thread % WARP, ki * plan.k_step
    fetch = _load_matrices(lowering, gemm, factor, held, depth) or lowering.block(
        repeat(origin, "i", factor.tiles, lambda tile: _gather(gemm, factor, held, tile, lane, depth))
    )
    return _Registers((Allocate(origin, held), *fetch), lambda tile: point(held, (tile * size,), index(size)))


def _matrix(factor: _Factor, number: Expr, width: int) -> tuple[Expr, Expr]:
    """The first row and the depth of each matrix in this warp's tiles. A lane's registers take them in order."""
    stacked = factor.height // _MATRIX
    return factor.corner(number // (2 * stacked)) + number % stacked * _MATRIX, number // stacked % 2 * width


def _load_matrices(lowering: Lowering, gemm: Gemm, factor: _Factor, held: Buffer, depth: Expr) -> Block | None:
    buffer = factor.region.buffer
    if lowering.scope(buffer) is not Scope.SHARED or (factor.flipped and buffer.dtype.bits != 16):
        return None
    width = 128 // buffer.dtype.bits
    matrices = factor.tiles * 2 * factor.height // _MATRIX
    at_once = 2 if matrices % 4 else 4
    group, along = counter("i", matrices // at_once), counter("v", width)
    lane = lowering.thread % (at_once * _MATRIX)
    row, deeper = _matrix(factor, group * at_once + lane // _MATRIX, width)
    down, across = (along, lane % _MATRIX) if factor.flipped else (lane % _MATRIX, along)
    run = lowering.run(buffer, factor.element(row + down, depth + deeper + across), along)
    if run is None or run.usable is not TRUE:
        return None
    size = at_once * width // 4
    load = LoadMatrix(gemm.origin, run.region, point(held, (group * size,), index(size)), factor.flipped)
    return (For(gemm.origin, group, index(matrices // at_once), (load,), "unroll"),) if group.hi else (load,)


def _gather(gemm: Gemm, factor: _Factor, held: Buffer, tile: Expr, lane: Expr, depth: Expr) -> Sequence[Stmt]:
    """One tile's registers, element by element."""
    buffer, origin = factor.region.buffer, gemm.origin
    packed, registers = 32 // buffer.dtype.bits, 2 * factor.height // _MATRIX

    def register(number: Expr) -> Block:
        row, deeper = _matrix(factor, tile * registers + number, 4 * packed)
        within = counter("v", packed)
        element = Load(buffer, factor.element(row + lane // 4, depth + deeper + lane % 4 * packed + within))
        store = Store(origin, held, ((tile * registers + number) * packed + within,), element)
        return (For(origin, within, index(packed), (store,), "vectorized"),)

    return repeat(origin, "r", registers, register)
