"""Stores a 16-bit accumulator to a tensor 16 bytes at a time.

An accumulator gives each of four neighbouring lanes two columns in eight, which would be 4-byte stores that
fill half a sector. The four lanes first trade pairs, so that each has eight neighbouring columns.
"""

from tile_compiler.cuda.context import Done, Lowering, form, repeat
from tile_compiler.cuda.hopper.instructions import QUAD, TransposeQuad
from tile_compiler.ir.arith import cast, counter
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import Expr, Load, index
from tile_compiler.ir.statements import Allocate, Block, For, Store
from tile_compiler.layout.algebra import Digit, placed
from tile_compiler.ops.copy import Copy

_PAIR = 2
_RUN = QUAD * _PAIR


@form(Copy)
def _wide_store(lowering: Lowering, copy: Copy) -> Block | None:
    source, tensor, origin = copy.src.buffer, copy.dst.buffer, copy.origin
    fragment = lowering.layouts.fragments.get(source)
    if lowering.facts.kernel.target.sm != 90 or copy.kind != "copy" or not fragment or fragment.reason != "gemm":
        return None
    if tensor.scope is not Scope.GLOBAL or tensor.dtype.storage_bits != 16 or copy.src != source.whole():
        return None
    layout = fragment.layout
    tiles = next((at for at, digit in placed(layout.slots) if digit.stride == _RUN and digit.extent % QUAD == 0), None)
    if (
        tiles is None
        or (layout.threads[0], layout.slots[0]) != (Digit(QUAD, _PAIR), Digit(_PAIR, 1))
        or layout.thread_range != lowering.layouts.threads.get(copy)
        or layout.copies > 1
        or len(copy.src.axes) != len(layout.shape)
        or layout.shape[-1] % (QUAD * _RUN)
        or any(access.buffer is source for access in lowering.layouts.uncovered)
    ):
        return None
    held, thread = lowering.memory.flat(source), lowering.thread
    run = lowering.memory.temporary(f"{tensor.name}_run", _RUN, tensor.dtype, origin)
    step, lane = counter("i", layout.slot_count // _RUN), counter("v", _RUN)
    # The digit that picks one of four neighbouring tiles is left out of the step.
    slot = step % (tiles // _PAIR) * _PAIR + step // (tiles // _PAIR) * tiles * QUAD
    *row, column = layout.coordinates(thread // QUAD * QUAD, slot)
    target = copy.dst.element((*row, column + thread % QUAD * _RUN + lane))
    if lowering.run(tensor, target, lane) is None:
        return None

    def convert(tile: Expr) -> Block:
        half = counter("v", _PAIR)
        value = cast(Load(held, (slot + tile * tiles + half,)), tensor.dtype)
        return (For(origin, half, index(_PAIR), (Store(origin, run, (tile * _PAIR + half,), value),), "vectorized"),)

    store = For(origin, lane, index(_RUN), (Store(origin, tensor, target, Load(run, (lane,))),), "vectorized")
    lowering.note(origin, "16-byte stores, after each four lanes have traded columns")
    trade = Done(origin, (TransposeQuad(origin, run.whole()),))
    body = lowering.block((Done(origin, (Allocate(origin, run),)), *repeat(origin, "j", QUAD, convert), trade, store))
    return (For(origin, step, index(step.hi + 1), body, "unroll"),)
