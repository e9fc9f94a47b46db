"""Barriers in shared memory, which count arrivals and bytes, and flip between two phases."""

from dataclasses import dataclass
from typing import Literal

from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Access, Op

MBarrierAction = Literal[
    "mbarrier_wait_parity",
    "mbarrier_arrive",
    "mbarrier_expect_tx",
    "mbarrier_arrive_expect_tx",
    "cp_async_barrier_noinc",
    "tcgen05_mma_arrive",
]


@dataclass(eq=False, repr=False)
class InitBarriers(Op):
    """Follows the `Allocate` of a buffer of barriers."""

    buffer: Buffer
    counts: tuple[Expr, ...]
    """The arrivals that flip each one."""
    cluster: bool = False

    @property
    def name(self) -> str:
        return "T.alloc_cluster_barrier" if self.cluster else "T.alloc_barrier"

    def operands(self) -> tuple[Access, ...]:
        return (Access(self.buffer.whole(), "write", False),)


@dataclass(eq=False, repr=False)
class MBarrier(Op):
    """The last two actions arrive once the thread's earlier asynchronous copies, or products, are complete."""

    action: MBarrierAction
    barrier: Region
    value: Expr | None = None
    """The parity to wait for, or the bytes to expect."""
    block: Expr | None = None
    """The rank in the cluster of the block whose barrier is meant, if not this one's."""

    @property
    def name(self) -> str:
        return f"T.{self.action}"

    def operands(self) -> tuple[Access, ...]:
        return (Access(self.barrier, "atomic", part="mbarrier"),)
