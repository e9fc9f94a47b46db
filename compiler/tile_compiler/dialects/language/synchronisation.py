"""Barriers, fences and waits."""

from __future__ import annotations

from collections.abc import Callable

from tile_compiler.dialects.arguments import Element, Size
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.features import CLUSTERS, TENSOR_MEMORY, TMA, WGMMA, Feature
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.expr import ZERO, Expr
from tile_compiler.ir.statements import Stmt
from tile_compiler.ops.async_group import CommitGroup, Unit, WaitGroup
from tile_compiler.ops.barrier import Barrier
from tile_compiler.ops.mbarrier import InitBarriers, MBarrier, MBarrierAction
from tile_compiler.ops.operands import region_of

TABLE = Table()

_NAMED_BARRIERS = 16


def _barrier_id(number: Expr) -> Expr:
    """TileLang passes the number in a register, of which the hardware reads the low bits."""
    return number % _NAMED_BARRIERS if number.lo >= _NAMED_BARRIERS else number


@TABLE.common
def sync_threads(context: Context, barrier_id: Size | None = None, arrive_count: Size | None = None) -> Stmt:
    """Waits for all threads of the block, or at the numbered barrier for `arrive_count` of them."""
    if arrive_count and not barrier_id:
        raise Refusal("`T.sync_threads` with `arrive_count` but no `barrier_id` is not supported")
    return Barrier(context.origin, id=barrier_id and _barrier_id(barrier_id), count=arrive_count)


@TABLE.cuda
def named_barrier_arrive(context: Context, barrier_id: Size, thread_count: Size) -> Stmt:
    """Arrives at a numbered barrier without waiting for the others."""
    return Barrier(context.origin, id=_barrier_id(barrier_id), count=thread_count, waits=False)


@TABLE.common
def sync_warp(context: Context, mask: Expr | None = None) -> Stmt:
    """Waits for the lanes of the warp."""
    return Barrier(context.origin, "warp", mask=mask)


@TABLE.common
def sync_grid(context: Context) -> Stmt:
    """Waits for every block of the grid, all of which must fit on the device at once."""
    return Barrier(context.origin, "grid")


@TABLE.common
def tvm_storage_sync(context: Context, storage_scope: str) -> Stmt:
    """TVM's form of `T.sync_threads`, `T.sync_warp` and `T.sync_grid`."""
    return Barrier(
        context.origin, "warp" if storage_scope == "warp" else "grid" if storage_scope == "global" else "block"
    )


def _cluster_barrier(arrives: bool, waits: bool) -> Callable[..., Stmt]:
    def meet(context: Context) -> Stmt:
        return Barrier(context.origin, "cluster", arrives=arrives, waits=waits)

    return meet


for _name, _arrives, _waits, _help in (
    ("cluster_sync", True, True, "Waits for all threads of the cluster."),
    ("cluster_arrive", True, False, "Arrives at the cluster's barrier without waiting."),
    ("cluster_arrive_relaxed", True, False, "`T.cluster_arrive`, without making earlier writes visible."),
    ("cluster_wait", False, True, "Waits until all threads of the cluster have arrived."),
):
    TABLE.add(_name, _cluster_barrier(_arrives, _waits), _help, "cuda", needs=CLUSTERS)


def _add_mbarrier(
    name: str, action: MBarrierAction, parameters: str, help: str, dialects: str = "cuda", needs: Feature | None = None
) -> None:
    """The barrier comes first, under any of its names, and is followed by a parity, a byte count or a block."""

    def signal(
        context: Context,
        mbarrier: Element | None = None,
        barrier: Element | None = None,
        barrier_id: Element | None = None,
        mbar: Element | None = None,
        parity: Size | None = None,
        tx: Size | None = None,
        byte_count: Size | None = None,
        cta_id: Size | None = None,
        arrive_2cta: object = False,
    ) -> Stmt:
        element = mbarrier or barrier or barrier_id or mbar
        if element is None:
            raise Mistake("bad-argument", f"`T.{name}` needs a barrier, not `None`.", any_size=True)
        if cta_id and (InitBarriers, element.buffer) in context.kernel.notes and name == "mbarrier_arrive":
            message = f"Only its own block can arrive at `{element.buffer.name}`. Use `T.alloc_cluster_barrier`."
            raise Mistake("bad-argument", message, part="cta_id", any_size=True)
        return MBarrier(context.origin, action, region_of(element), parity or tx or byte_count, cta_id)

    TABLE.add(name, signal, help, dialects, parameters=parameters, needs=needs)


_WAIT = "Waits until the barrier has finished its phase of this parity."
_ARRIVE = "Counts one arrival at the barrier"
_EXPECT = f"{_ARRIVE}, and makes its phase also wait for this many bytes."
_add_mbarrier("mbarrier_wait_parity", "mbarrier_wait_parity", "mbarrier, parity", _WAIT)
_add_mbarrier("barrier_wait", "mbarrier_wait_parity", "mbarrier, parity", _WAIT)
_add_mbarrier("mbarrier_arrive", "mbarrier_arrive", "mbarrier, cta_id=None", f"{_ARRIVE}, or at block `cta_id`'s.")
_add_mbarrier("barrier_arrive", "mbarrier_arrive", "mbarrier", f"{_ARRIVE}.")
_add_mbarrier("ptx_arrive_barrier", "mbarrier_arrive", "barrier_id", f"{_ARRIVE}.", "common")
_add_mbarrier("ptx_arrive_cluster_barrier", "mbarrier_arrive", "mbarrier, cta_id", f"{_ARRIVE} of block `cta_id`.")
_add_mbarrier("mbarrier_arrive_expect_tx", "mbarrier_arrive_expect_tx", "mbarrier, tx", _EXPECT)
_add_mbarrier("ptx_arrive_barrier_expect_tx", "mbarrier_arrive_expect_tx", "barrier_id, byte_count", _EXPECT, "common")
_add_mbarrier(
    "mbarrier_expect_tx",
    "mbarrier_expect_tx",
    "mbarrier, tx",
    "Makes the barrier's phase also wait for this many bytes.",
)
_add_mbarrier(
    "cp_async_barrier_noinc",
    "cp_async_barrier_noinc",
    "barrier",
    f"{_ARRIVE} once the thread's asynchronous copies are complete.",
)
_add_mbarrier(
    "tcgen05_mma_arrive",
    "tcgen05_mma_arrive",
    "mbar, arrive_2cta=False",
    f"{_ARRIVE} once the thread's `tcgen05` products are complete.",
    needs=TENSOR_MEMORY,
)


def _commit(unit: Unit) -> Callable[..., Stmt]:
    def commit(context: Context) -> Stmt:
        return CommitGroup(context.origin, unit)

    return commit


TABLE.add("ptx_commit_group", _commit("cp_async"), "Closes a group of asynchronous copies.")
TABLE.add("tma_store_arrive", _commit("tma_store"), "Closes a group of TMA stores.", "cuda", needs=TMA)
TABLE.add("warpgroup_commit_batch", _commit("wgmma"), "Closes a group of `wgmma` products.", "cuda", needs=WGMMA)


@TABLE.common
def ptx_wait_group(context: Context, num: Size) -> Stmt:
    """Waits until at most `num` groups of asynchronous copies are still running."""
    return WaitGroup(context.origin, num)


@TABLE.define("cuda", needs=TMA)
def tma_store_wait(context: Context, count: Size = ZERO, read: object = True) -> Stmt:
    """Waits until at most `count` groups of TMA stores are still reading their source."""
    return WaitGroup(context.origin, count, "tma_store")


@TABLE.define("cuda", needs=WGMMA)
def wait_wgmma(context: Context, id: Size) -> Stmt:
    """Waits until at most this many groups of `wgmma` products are still running."""
    return WaitGroup(context.origin, id, "wgmma")


@TABLE.define("cuda", needs=WGMMA)
def warpgroup_wait(context: Context, num_mma: Size) -> Stmt:
    """Waits until at most this many groups of `wgmma` products are still running."""
    return wait_wgmma(context, num_mma)
