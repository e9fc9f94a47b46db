"""`T.tvm_thread_allreduce`."""

from dataclasses import dataclass

from tile_compiler.ir.buffers import Buffer, point
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Access, Op
from tile_compiler.ops.combine import Combiner


@dataclass(eq=False, repr=False)
class AllReduce(Op):
    """Each thread stores the combined `value` of all threads that differ from it only in the indices `threads`."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr
    condition: Expr
    """Whether this thread's value counts."""
    threads: tuple[Expr, ...]
    kind: Combiner

    @property
    def name(self) -> str:
        return "T.tvm_thread_allreduce"

    def operands(self) -> tuple[Access, ...]:
        return (Access(point(self.buffer, self.indices), "write"),)
