"""Packs a launch's shared buffers into one arena. Those that are never needed together overlap."""

from collections.abc import Set
from typing import NamedTuple

from tile_compiler.analysis.liveness import Lifetime
from tile_compiler.cuda.instructions import Unit
from tile_compiler.cuda.memory import IN_ARENA, Memory
from tile_compiler.cuda.passes.accesses import Accesses
from tile_compiler.cuda.passes.barriers import is_role
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import ceildiv
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Expr, index
from tile_compiler.ir.statements import Allocate, Block, For, If, While
from tile_compiler.layout.memory import CHUNK_BYTES

_END = 1 << 60


class Arena(NamedTuple):
    offsets: dict[Buffer, int]
    bytes: Expr


class _Lifetimes:
    """A buffer that a loop touches is kept through all of it, unless each iteration declares its own."""

    def __init__(self, body: Block, accesses: Accesses, divergent: Set[Expr]) -> None:
        self.divergent = divergent
        self.accesses = accesses
        self.found: dict[Buffer, Lifetime] = {}
        self.position = 0
        self.roles: list[tuple[int, int]] = []
        self._visit(body)
        if self.roles:  # They run side by side, and no barrier can be put between them.
            together = Lifetime(min(start for start, _ in self.roles), max(stop for _, stop in self.roles))
            for storage, lifetime in self.found.items():
                if lifetime.overlaps(together):
                    self._extend(storage, *together)

    def _extend(self, storage: Buffer, start: int, stop: int) -> None:
        first, last = self.found.get(storage, (start, stop))
        self.found[storage] = Lifetime(min(first, start), max(last, stop))

    def _visit(self, block: Block) -> set[Buffer]:
        """Gives the storages that the block touches and does not declare."""
        touched: set[Buffer] = set()
        declared = set()
        for stmt in block:
            start = self.position = self.position + 1
            own = {a.region.buffer.storage for a in self.accesses[stmt] if a.region.buffer.scope in IN_ARENA}
            inner = set().union(*map(self._visit, stmt.blocks()))
            for storage in own | inner if isinstance(stmt, For | While | Unit) else own:
                self._extend(storage, start, self.position)
            if isinstance(stmt, If) and is_role(stmt, self.divergent):
                self.roles.append((start, self.position))
            touched |= own | inner
            if isinstance(stmt, Allocate):
                declared.add(stmt.buffer)
        return touched - declared


def pack(body: Block, memory: Memory, accesses: Accesses, divergent: Set[Expr]) -> Arena:
    lifetimes = _Lifetimes(body, accesses, divergent).found
    for storage, lifetime in lifetimes.items():
        original, always = memory.originals[storage], storage.scope is Scope.BARRIER or storage.bytes is None
        lifetimes[storage] = Lifetime(
            0 if always or original in memory.early else lifetime.first,
            _END if always or original in memory.pinned else lifetime.last,
        )
    sizes = {storage: storage.bytes for storage in lifetimes if storage.bytes is not None}
    alignments = {storage: memory.alignment(memory.originals[storage]) for storage in lifetimes}
    offsets: dict[Buffer, int] = {}
    for storage in sorted(sizes, key=lambda one: (-alignments[one], -sizes[one], lifetimes[one], one.name)):
        taken = sorted(
            (at, at + sizes[other]) for other, at in offsets.items() if lifetimes[other].overlaps(lifetimes[storage])
        )
        offset = 0
        for start, stop in taken:
            if offset + sizes[storage] > start:
                offset = max(offset, stop + -stop % alignments[storage])
        offsets[storage] = offset
    end = max((at + sizes[storage] for storage, at in offsets.items()), default=0)
    unsized = [storage for storage in lifetimes if storage not in sizes]
    if not unsized:
        # Half a byte is stored by way of its 32-bit word.
        return Arena(offsets, index(end + -end % 4 if any(s.dtype.storage_bits < 8 for s in sizes) else end))
    last, *others = unsized
    if others:
        raise Refusal(f"`{last.name}` and `{others[0].name}` both have run-time sizes", others[0].origin)
    offsets[last] = end + -end % CHUNK_BYTES
    return Arena(offsets, ceildiv(last.shape[0] * last.dtype.storage_bits, 32) * 4 + offsets[last])
