"""Barriers at which threads meet."""

from dataclasses import dataclass
from typing import Literal

from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Op


@dataclass(eq=False, repr=False)
class Barrier(Op):
    """`Barrier(origin)` is `__syncthreads()`."""

    group: Literal["block", "warp", "cluster", "grid"] = "block"
    id: Expr | None = None
    """Of a named barrier within the block."""
    count: Expr | None = None
    """The threads that a named barrier waits for; by default all of the block."""
    arrives: bool = True
    waits: bool = True
    mask: Expr | None = None
    """The lanes that a warp barrier joins; by default all."""

    @property
    def name(self) -> str:
        if self.group == "cluster":
            return "T.cluster_" + ("sync" if self.arrives and self.waits else "wait" if self.waits else "arrive")
        if self.group == "block":
            return "T.sync_threads" if self.waits else "T.named_barrier_arrive"
        return f"T.sync_{self.group}"
