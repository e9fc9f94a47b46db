"""Closing a group of asynchronous operations, and waiting for groups to finish."""

from dataclasses import dataclass
from typing import Literal

from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Op

Unit = Literal["cp_async", "tma_store", "wgmma"]

_COMMITS = {"cp_async": "T.ptx_commit_group", "tma_store": "T.tma_store_arrive", "wgmma": "T.warpgroup_commit_batch"}
_WAITS = {"cp_async": "T.ptx_wait_group", "tma_store": "T.tma_store_wait", "wgmma": "T.wait_wgmma"}


@dataclass(eq=False, repr=False)
class CommitGroup(Op):
    unit: Unit = "cp_async"

    @property
    def name(self) -> str:
        return _COMMITS[self.unit]


@dataclass(eq=False, repr=False)
class WaitGroup(Op):
    pending: Expr
    """How many of the latest groups may still be running afterwards."""
    unit: Unit = "cp_async"

    @property
    def name(self) -> str:
        return _WAITS[self.unit]
