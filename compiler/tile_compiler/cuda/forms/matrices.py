"""`T.copy` between shared memory and a fragment that is laid out for the tensor cores: `ldmatrix` and `stmatrix`."""

from tile_compiler.cuda.context import Done, Lowering, Run, form
from tile_compiler.cuda.forms.collectives import team_of
from tile_compiler.cuda.instructions import LoadMatrix, StoreMatrix, Unit
from tile_compiler.ir.arith import cast, counter
from tile_compiler.ir.buffers import Buffer, Region, Scope, point
from tile_compiler.ir.expr import TRUE, ZERO, Expr, Load, index
from tile_compiler.ir.statements import Allocate, Block, For, Store
from tile_compiler.layout.algebra import Layout
from tile_compiler.ops.copy import Copy
from tile_compiler.source import Origin
from tile_compiler.targets import WARP

_ROWS = 8
_FIRST_STMATRIX = 90


def _layout_of(lowering: Lowering, copy: Copy, held: Region) -> Layout | None:
    """If the operand is all of a fragment that whole warps hold, with no padding."""
    fragment, threads = lowering.layouts.fragments.get(held.buffer), lowering.layouts.threads.get(copy)
    if not fragment or not threads or held != held.buffer.whole() or team_of(lowering, threads, threads).lanes != WARP:
        return None
    layout = fragment.layout
    return layout if layout.thread_range == threads and layout.shape == layout.padded else None


def _row(lowering: Lowering, layout: Layout, held: Region, shared: Region, matrix: Expr, flipped: bool) -> Run | None:
    """The 16 bytes that this lane names, if the registers of a matrix are such rows of the shared operand."""
    packed, thread = 32 // shared.buffer.dtype.storage_bits, lowering.thread
    warp, row, along = thread // WARP * WARP, thread % _ROWS, counter("v", 4 * packed)
    across, down = (row, along) if flipped else (along, row)
    at = layout.coordinates(warp + down * 4 + across // packed, matrix * packed + across % packed)
    indices = tuple(map(lowering.bound, shared.element([at[axis] for axis in held.axes])))
    run = lowering.run(shared.buffer, indices, along)
    return run if run and run.usable is TRUE and lowering.known.inside(indices, shared.buffer.shape) is TRUE else None


@form(Copy)
def _by_matrices(lowering: Lowering, copy: Copy) -> Block | None:
    loads = copy.src.buffer.scope is Scope.SHARED
    shared, held = (copy.src, copy.dst) if loads else (copy.dst, copy.src)
    dtype, origin = shared.buffer.dtype, copy.origin
    if copy.kind != "copy" or shared.buffer.scope is not Scope.SHARED or dtype.storage_bits not in (8, 16, 32):
        return None
    layout, packed = _layout_of(lowering, copy, held), 32 // dtype.storage_bits
    if not layout or layout.slot_count % (2 * packed) or layout.run * dtype.storage_bits > 32:
        return None
    if not loads and (layout.copies > 1 or lowering.facts.kernel.target.sm < _FIRST_STMATRIX):
        return None
    at_once = 2 if layout.slot_count % (4 * packed) else 4
    size = at_once * packed
    step = counter("i", layout.slot_count // size)
    matrix = step * at_once + lowering.thread // _ROWS % at_once
    for flipped in (False, True) if packed == 2 else (False,):
        if row := _row(lowering, layout, held, shared, matrix, flipped):
            break
    else:
        return None

    def move(registers: Region) -> Done:
        moved = LoadMatrix(origin, row.region, registers, flipped) if loads else None
        return Done(origin, (moved or StoreMatrix(origin, registers, row.region, flipped),))

    own = point(lowering.memory.flat(held.buffer), (step * size,), index(size))
    body: Block = (move(own),)
    if own.buffer.dtype != dtype:
        stage = lowering.memory.temporary(f"{shared.buffer.name}_regs", size, dtype, origin)
        held_in, staged = (own.buffer, own.starts[0]), (stage, ZERO)
        convert = _converted(origin, staged, held_in, size) if loads else _converted(origin, held_in, staged, size)
        steps: Block = (move(stage.whole()), convert) if loads else (convert, move(stage.whole()))
        body = Done(origin, (Allocate(origin, stage),)), *steps
    lowering.note(origin, f"{'ldmatrix' if loads else 'stmatrix'}.x{at_once}{'.trans' * flipped}")
    return lowering.statement(Unit(origin, (For(origin, step, index(step.hi + 1), body, "unroll"),)))


def _converted(origin: Origin, source: tuple[Buffer, Expr], target: tuple[Buffer, Expr], count: int) -> For:
    """Each side is some registers and the first of them."""
    lane, (registers, first) = counter("v", count), target
    value = cast(Load(source[0], (source[1] + lane,)), registers.dtype)
    return For(origin, lane, index(count), (Store(origin, registers, (first + lane,), value),), "vectorized")
