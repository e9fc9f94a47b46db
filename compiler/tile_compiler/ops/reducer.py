"""Reducers: fragments in which each thread keeps a partial result until `T.finalize_reducer` combines them.

The expansions give the block's view, in which there is one copy of each element. A back end that gives threads
their own copies lowers these statements itself.
"""

from dataclasses import dataclass
from typing import Literal

from tile_compiler.ir.buffers import Buffer, Region, point
from tile_compiler.ir.expr import Expr, Load
from tile_compiler.ir.statements import Access, Block, Op, Store
from tile_compiler.ops.combine import Combiner, combine
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.fill import Fill


@dataclass(eq=False, repr=False)
class DeclareReducer(Op):
    """Follows the fragment's `Allocate`."""

    buffer: Buffer
    kind: Combiner
    replication: Literal["all", "none"] | None = None
    """Given in the older form, whose updates are plain stores such as `total[i] += x`. Those do not race."""

    @property
    def name(self) -> str:
        return "T.alloc_reducer"

    def expand(self) -> Block:
        return ()


@dataclass(eq=False, repr=False)
class ReducerInit(Op):
    dst: Region
    value: Expr
    """Counts once in the result, however many threads take part."""
    kind: Combiner

    @property
    def name(self) -> str:
        return "T.reducer_init"

    def operands(self) -> tuple[Access, ...]:
        return (Access(self.dst, "write", part="reducer"),)

    def expand(self) -> Block:
        return Fill(self.origin, self.dst, self.value).expand()


@dataclass(eq=False, repr=False)
class ReducerUpdate(Op):
    """Counts once for each iteration of the `Parallel` loop around it."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr
    kind: Combiner

    @property
    def name(self) -> str:
        return "T.reducer_update"

    def operands(self) -> tuple[Access, ...]:
        return (Access(point(self.buffer, self.indices), "atomic", part="target"),)

    def expand(self) -> Block:
        total = combine(self.kind, Load(self.buffer, self.indices), self.value)
        return (Store(self.origin, self.buffer, self.indices, total),)


@dataclass(eq=False, repr=False)
class FinalizeReducer(Op):
    src: Region
    dst: Region
    """The same as `src` in the older form."""
    kind: Combiner

    @property
    def name(self) -> str:
        return "T.finalize_reducer"

    def operands(self) -> tuple[Access, ...]:
        return Access(self.src, "read", part="reducer"), Access(self.dst, "write", part="dst")

    def expand(self) -> Block:
        return () if self.src == self.dst else Copy(self.origin, self.src, self.dst).expand()
