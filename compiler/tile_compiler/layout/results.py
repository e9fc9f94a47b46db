"""What layout inference gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import all_of, binary, ceildiv, product, unflatten
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Expr, Index, Var, index
from tile_compiler.ir.statements import Block, Launch, Op, Parallel, Stmt
from tile_compiler.layout.algebra import Layout
from tile_compiler.layout.memory import MemoryLayout
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.reduce import Reduce
from tile_compiler.source import Origin


class Iteration(NamedTuple):
    values: dict[Var, Expr]
    """Of the loop's variables."""
    active: Expr
    """False in a slot that is padding. Whether the thread takes part is a separate question."""


class LoopPlan(NamedTuple):
    """How a `T.Parallel` loop is spread. Each thread that takes part runs `at(thread, slot)` for every slot."""

    loop: Parallel
    layout: Layout
    """If the extents have no small static bound, this is one round over the flattened loop, repeated as needed."""
    vector: int
    """Slots come in aligned runs of this many steps of the last variable, all active or none."""
    dynamic: bool = False

    @property
    def slot_count(self) -> Expr:
        if not self.dynamic:
            return index(self.layout.slot_count)
        return ceildiv(product(self.loop.extents), self.layout.shape[0]) * self.layout.slot_count

    def at(self, thread: Index, slot: Index) -> Iteration:
        layout, extents = self.layout, self.loop.extents
        if self.dynamic:
            turn, within = index(slot) // layout.slot_count, index(slot) % layout.slot_count
            flat = turn * layout.shape[0] + layout.coordinates(thread, within)[0]
            values, active = unflatten(flat, extents), binary("lt", flat, product(extents))
        else:
            values = layout.coordinates(thread, slot)
            active = all_of(binary("lt", value, extent) for value, extent in zip(values, extents, strict=True))
        return Iteration(dict(zip(self.loop.vars, values, strict=True)), active)


class GemmPlan(NamedTuple):
    """A GEMM's instruction, and the fragment layouts that it needs.

    With `mt`, `nt` and `kt` counting a warp's instruction tiles (16 rows, 8 columns, `k_step` deep), the
    slots are in the order of PTX's registers:

        c: (mt * tiles_n + nt) * 4 + i          i in 0..3
        a: ((mt * tiles_k + kt) * 4 + r) * e    r in 0..3; e elements fill a 32-bit register
        b: ((nt * tiles_k + kt) * 2 + r) * e    r in 0..1

    `c.coordinates(thread // 32 * 32, slot)` at a tile's first slot is the tile's corner. `a` and `b` have
    their operand's own axes, transposed or not, and are None for an operand in shared memory.
    """

    instruction: Literal["mma.sync", "wgmma"]
    m: int
    n: int
    k: int
    k_step: int
    warps_m: int
    warps_n: int
    c: Layout
    a: Layout | None
    b: Layout | None


class ReducePlan(NamedTuple):
    """A reduction in three steps, in coordinates of the source region with all its axes.

    Each thread folds the elements that `source` gives it into a temporary laid out as `partial`; the threads
    that differ only in the digits `across` combine theirs; then the threads of `destination` store them.
    A fragment operand is held by the threads that its step gives it to, unless it is listed as uncovered.
    """

    source: Layout
    partial: Layout
    """Its shape has 1 on the reduced axis."""
    across: tuple[tuple[int, int], ...]
    """`(place, extent)` of each thread digit that runs along the reduced axis."""
    destination: Layout
    """Of the same shape as `partial`, which holds whatever this gives a thread."""


Reason = Literal["gemm", "annotation", "thread-level access", "constant index", "propagated", "chosen"]


class Fragment(NamedTuple):
    layout: Layout
    origin: Origin
    """The statement that imposed the layout."""
    reason: Reason
    fixed: bool
    """TileLang has no choice here, so it gives the same threads the same elements."""
    source: Buffer | None = None
    """The fragment that it was propagated from."""

    def slot(self, buffer: Buffer, indices: Sequence[Expr]) -> Expr:
        """The slot for an access through the storage or any view of it, in elements of that buffer's dtype."""
        bits, storage_bits = buffer.dtype.storage_bits, buffer.storage.dtype.storage_bits
        slot = self.layout.slot(storage_coordinates(buffer, indices))
        return (
            slot
            if bits == storage_bits
            else (slot * storage_bits + buffer.flatten(indices) * bits % storage_bits) // bits
        )


class Uncovered(NamedTuple):
    """An access that the fragment's layout does not serve. It needs an exchange through shared memory."""

    statement: Stmt
    """The `Parallel` (perhaps of an expansion), GEMM, reduction or `T.print`."""
    buffer: Buffer
    """The fragment's storage. None of this statement's accesses to it may use its slots."""
    writes: bool


class LaunchLayouts(NamedTuple):
    """Threads are numbered by `launch.thread_vars[0]` alone, as in TileLang. Buffers are keyed by storage."""

    fragments: dict[Buffer, Fragment]
    memory: dict[Buffer, MemoryLayout]
    """Shared and global buffers that are not row-major."""
    expansions: dict[Op, Block]
    """The ops that run as loops. The plans are for these very statements, so do not expand again."""
    loops: dict[Parallel, LoopPlan]
    gemms: dict[Gemm, GemmPlan]
    reductions: dict[Reduce, ReducePlan]
    threads: dict[Stmt, range]
    """The threads that reach each loop and tile op."""
    updates: set[Stmt]
    """The statements in loops that add to a reducer's partial results. Only an iteration's first copy runs them."""
    uncovered: list[Uncovered]
    refusals: list[Refusal]
    """What has no plan. If there is any, the rest may be incomplete."""

    def offset(self, buffer: Buffer, indices: Sequence[Expr]) -> Expr:
        """An element's distance from the start of its storage, which for a fragment is its slot."""
        if fragment := self.fragments.get(buffer.storage):
            return fragment.slot(buffer, indices)
        layout = self.memory.get(buffer.storage)
        return layout.offset(buffer, indices) if layout else buffer.flatten(indices)


Layouts = dict[Launch, LaunchLayouts]


def storage_coordinates(buffer: Buffer, indices: Sequence[Expr]) -> tuple[Expr, ...]:
    """The element of the storage in which an element of a view starts."""
    storage = buffer.storage
    if buffer is storage:
        return tuple(indices)
    return unflatten(buffer.flatten(indices) * buffer.dtype.storage_bits // storage.dtype.storage_bits, storage.shape)
