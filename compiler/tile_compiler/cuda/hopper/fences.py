"""Orders plain accesses with `wgmma` and TMA, which reach shared memory by another path.

Each thread that stored must pass a proxy fence before the barrier after which those units may use the bytes. So must
one that loaded bytes which TMA will overwrite: its arrival on an mbarrier does not wait for an `ldmatrix` in flight.
"""

from dataclasses import replace

from tile_compiler.cuda.hopper.instructions import Fence, TensorCopy, Wgmma
from tile_compiler.cuda.instructions import AsyncCopy
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.statements import Block, For, If, Stmt, While
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.async_group import WaitGroup
from tile_compiler.ops.barrier import Barrier
from tile_compiler.ops.mbarrier import MBarrier


def add_proxy_fences(body: Block, fetched: set[Buffer]) -> Block:
    """`fetched` holds the storages that a producer, which is not in this code, fills by TMA."""
    everything = list(statements(body))
    by_units = fetched | {
        access.region.buffer.storage
        for stmt in everything
        if isinstance(stmt, Wgmma | TensorCopy)
        for access in stmt.operands()
        if access.region.buffer.scope is Scope.SHARED
    }
    if not by_units:
        return body
    refilled = fetched | {s.tile.buffer.storage for s in everything if isinstance(s, TensorCopy) and s.barrier}
    plain = {
        stmt
        for stmt in everything
        if not isinstance(stmt, Wgmma | TensorCopy)
        if any(a.region.buffer.storage in (refilled if a.mode == "read" else by_units) for a in stmt.accesses())
    }
    if any(isinstance(stmt, AsyncCopy) for stmt in plain):  # Its bytes land as late as the wait.
        plain.update(stmt for stmt in everything if isinstance(stmt, WaitGroup) and stmt.unit == "cp_async")
        plain -= {stmt for stmt in plain if isinstance(stmt, AsyncCopy)}
    # A thread cannot fence a copy that it does not wait for, so those who wait for its arrival do.
    signalled = any(isinstance(stmt, MBarrier) and stmt.action == "cp_async_barrier_noinc" for stmt in everything)
    return _Fencer(plain, signalled).block(body, False)[0] if plain or signalled else body


class _Fencer:
    def __init__(self, plain: set[Stmt], after_waits: bool) -> None:
        self.plain = plain
        self.after_waits = after_waits

    def block(self, block: Block, unfenced: bool) -> tuple[Block, bool]:
        code: list[Stmt] = []
        for stmt in block:
            waits = isinstance(stmt, MBarrier) and stmt.action == "mbarrier_wait_parity"
            if unfenced and isinstance(stmt, Barrier | MBarrier) and not waits:
                code.append(Fence(stmt.origin, "proxy"))
                unfenced = False
            elif isinstance(stmt, Fence) and stmt.kind == "proxy":
                unfenced = False
            unfenced = unfenced or stmt in self.plain
            stmt, unfenced = self._inside(stmt, unfenced)
            code.append(stmt)
            if waits and self.after_waits:
                code.append(Fence(stmt.origin, "proxy"))
        return tuple(code), unfenced

    def _inside(self, stmt: Stmt, unfenced: bool) -> tuple[Stmt, bool]:
        if isinstance(stmt, If):
            (then, a), (otherwise, b) = (self.block(side, unfenced) for side in stmt.blocks())
            return replace(stmt, then=then, otherwise=otherwise), a or b
        if not stmt.blocks():
            return stmt, unfenced
        body, after = self.block(stmt.blocks()[0], unfenced)
        repeats = isinstance(stmt, For | While)
        if repeats and after and not unfenced and any(isinstance(s, Barrier | MBarrier) for s in statements(body)):
            body, after = self.block(stmt.blocks()[0], True)
        return replace(stmt, body=body), after or (repeats and unfenced)  # type: ignore[call-arg]
