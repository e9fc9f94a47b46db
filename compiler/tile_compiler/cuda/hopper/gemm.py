"""`T.gemm` by `wgmma`. It is issued and awaited in separate steps, so that a pipeline can overlap the two."""

from collections.abc import Iterable
from typing import NamedTuple

from tile_compiler.analysis.sites import survey
from tile_compiler.cuda.context import Lowering, form, when
from tile_compiler.cuda.forms.collectives import shuffle
from tile_compiler.cuda.forms.gemm import held_as
from tile_compiler.cuda.hopper.instructions import WARP_GROUP_THREADS, WGMMA_ROWS, Descriptor, Fence, Pin, Wgmma
from tile_compiler.cuda.hopper.tiles import Misfit, swizzle_of
from tile_compiler.cuda.instructions import Unit
from tile_compiler.ir.arith import any_of, binary, counter, negate
from tile_compiler.ir.buffers import Buffer, Region, Scope, point
from tile_compiler.ir.expr import TRUE, Expr, Var, index
from tile_compiler.ir.statements import Block, For, Let, Stmt
from tile_compiler.layout.results import GemmPlan
from tile_compiler.layout.tensor_cores import TILE_M, WARP_GROUP, product_of, wgmma_columns
from tile_compiler.ops.async_group import CommitGroup, WaitGroup
from tile_compiler.ops.gemm import Gemm
from tile_compiler.source import Origin
from tile_compiler.targets import WARP


class Issued(NamedTuple):
    """A product that has been started, up to but without its commit."""

    code: Block
    accumulator: Region


def _shared(
    lowering: Lowering, gemm: Gemm, region: Region, flipped: bool, row: Expr, rows: int, depth: Expr
) -> tuple[Region, Descriptor]:
    """One instruction's part of `a`, or of `b` seen as N by K. If `flipped`, the depth is the first axis."""
    step = lowering.layouts.gemms[gemm].k_step
    if region.buffer.scope is not Scope.SHARED:
        raise Misfit(f"`{region.buffer.name}` is not in shared memory")
    corner = region.element((depth, row) if flipped else (row, depth), (-2, -1))
    swizzle = swizzle_of(lowering, region.buffer, corner, *((step, rows) if flipped else (rows, step)))
    return lowering.region(point(region.buffer, corner)), Descriptor(
        swizzle.width, flipped, swizzle.rows * swizzle.width
    )


def _why_not(lowering: Lowering, gemm: Gemm, plan: GemmPlan) -> str:
    product = product_of(gemm, plan.c.thread_range, lowering.facts.kernel)
    if not product.has_wgmma:
        return "`tl.disable_wgmma` is set"
    if gemm.m < WGMMA_ROWS:
        return f"M is {gemm.m}, and it needs {WGMMA_ROWS}"
    if product.warps % WARP_GROUP:
        return f"it needs a multiple of {WARP_GROUP_THREADS} threads, not {product.warps * WARP}"
    if product.b_is_fragment:
        return f"`{gemm.b.buffer.name}` is a fragment, and B must be in shared memory"
    if product._replace(transpose_a=False, transpose_b=True).uses_wgmma:
        return f"with {product.a} it needs `transpose_B=True` and no `transpose_A`"
    return f"it does not multiply {product.a} by {product.b} into {product.c}"


def _registers(lowering: Lowering, gemm: Gemm, region: Region, plan: GemmPlan) -> Buffer:
    held = held_as(lowering, region, plan.c if region is gemm.c else plan.a)
    if held is None or any(access.statement is gemm for access in lowering.layouts.uncovered):
        raise Misfit(f"`{region.buffer.name}` is not a whole fragment in the instruction's own layout")
    return held


def _warp_group(lowering: Lowering, threads: range, origin: Origin) -> Expr:
    """Descriptors live in uniform registers. A shuffle shows the compiler that a warp agrees on this number."""
    first, last = threads[0] // WARP_GROUP_THREADS, threads[-1] // WARP_GROUP_THREADS
    if first == last:
        return index(first)
    declared: dict[range, Let] = lowering.out.cache.setdefault(_warp_group, {})
    if threads not in declared:
        number = shuffle("shfl_sync", lowering.thread // WARP_GROUP_THREADS, 0)
        declared[threads] = Let(origin, Var("warp_group", bounds=(first, last)), number)
    return declared[threads].var


def warp_group_numbers(lowering: Lowering) -> Block:
    """What the launch's products expect at its start."""
    return tuple(lowering.out.cache.get(_warp_group, {}).values())


def issue(lowering: Lowering, gemm: Gemm) -> Issued:
    """Raises `Misfit` if it has to use `mma.sync`."""
    plan, origin = lowering.layouts.gemms[gemm], gemm.origin
    if plan.instruction != "wgmma":
        raise Misfit(_why_not(lowering, gemm, plan))
    if plan.c.first % WARP_GROUP_THREADS:
        raise Misfit(f"its first thread, {plan.c.first}, does not start a warp group")
    c = _registers(lowering, gemm, gemm.c, plan)
    width = plan.n // plan.warps_n
    columns, steps = wgmma_columns(width), plan.k // plan.k_step
    ki, mi, ni = counter("ki", steps), counter("mi", plan.m // plan.warps_m // TILE_M), counter("ni", width // columns)
    slot = mi * (width // 2) + ni * (columns // 2)
    leader = _warp_group(lowering, plan.c.thread_range, origin) * WARP_GROUP_THREADS
    row, column = plan.c.coordinates(leader, slot)
    depth = ki * plan.k_step

    b, b_descriptor = _shared(lowering, gemm, gemm.b, not gemm.transpose_b, column, columns, depth)
    pins = [Pin(origin, c.whole())]
    if plan.a:
        held, size = _registers(lowering, gemm, gemm.a, plan), TILE_M * plan.k_step // WARP
        a, a_descriptor = point(held, ((mi * steps + ki) * size,), index(size)), None
        pins.append(Pin(origin, held.whole()))
    else:
        a, a_descriptor = _shared(lowering, gemm, gemm.a, gemm.transpose_a, row, WGMMA_ROWS, depth)
    accumulate = any_of((negate(lowering.value(gemm.clear)), binary("lt", 0, ki)))
    total = point(c, (slot,), index(columns // 2))
    code: Stmt = Wgmma(origin, a, b, total, a_descriptor, b_descriptor, accumulate)
    # Finishing one band of rows first frees its registers of `a`, which halves the spills of a tile that has some.
    for var in (ni, ki, mi) if plan.a else (ni, mi, ki):
        code = For(origin, var, index(var.hi + 1), (code,), "unroll") if var.hi else code
    groups = f"{plan.warps_m // WARP_GROUP}x{plan.warps_n} warp groups"
    source = "registers" if plan.a else "shared memory"
    lowering.note(origin, f"wgmma m64n{columns}k{plan.k_step} on {groups}, with A from {source}")
    return Issued((Unit(origin, (*pins, Fence(origin, "wgmma"), code)),), c.whole())


def wait_for(origin: Origin, accumulators: Iterable[Region], pending: int = 0) -> Block:
    return WaitGroup(origin, index(pending), "wgmma"), *(Pin(origin, each) for each in dict.fromkeys(accumulators))


@form(Gemm)
def _by_wgmma(lowering: Lowering, gemm: Gemm) -> Block | None:
    plan = lowering.layouts.gemms.get(gemm)
    if lowering.facts.kernel.target.sm != 90 or plan is None or gemm.kind == "tcgen05_gemm" or gemm.barrier:
        return None
    try:
        code, accumulator = issue(lowering, gemm)
    except Misfit as misfit:
        lowering.note(gemm.origin, f"mma.sync m16n8k{plan.k_step}, not wgmma: {misfit}")
        return None
    code = (*code, CommitGroup(gemm.origin, "wgmma"))
    if gemm.kind == "gemm":
        code += wait_for(gemm.origin, [accumulator])
    else:
        lowering.memory.pinned.update((gemm.a.buffer.storage, gemm.b.buffer.storage))
    everyone = plan.c.thread_range == lowering.layouts.threads[gemm]
    return when(gemm.origin, TRUE if everyone else plan.c.includes(lowering.thread), code)


@form(WaitGroup)
def _explicit_wait(lowering: Lowering, wait: WaitGroup) -> Block | None:
    """It may complete any `T.wgmma_gemm` of the same threads."""
    if wait.unit != "wgmma":
        return None
    found, threads = lowering.facts.of(survey), lowering.layouts.threads

    def in_scope(storage: Buffer) -> bool:
        declaration = found.allocations[storage]
        parent = found.contexts[declaration].parents[-1]
        return found.positions[declaration] < found.positions[wait] <= found.ends[parent]

    accumulators = (
        lowering.memory.flat(gemm.c.buffer).whole()
        for gemm in lowering.layouts.gemms
        if isinstance(gemm, Gemm) and gemm.kind == "wgmma_gemm" and gemm.c.buffer.scope is Scope.FRAGMENT
        if threads.get(wait, threads[gemm]) == threads[gemm] and in_scope(gemm.c.buffer.storage)
    )
    return wait_for(wait.origin, accumulators, max(0, wait.pending.lo))
