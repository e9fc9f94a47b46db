"""The flat buffers of thread-level code, and where in them the user's elements lie."""

from collections.abc import Mapping

from tile_compiler.ir.arith import ceildiv, product
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import ONE, Expr, index, linear
from tile_compiler.layout.algebra import Layout
from tile_compiler.layout.memory import CHUNK_BYTES
from tile_compiler.layout.results import LaunchLayouts
from tile_compiler.source import Origin

IN_REGISTERS = (Scope.FRAGMENT, Scope.LOCAL, Scope.VAR)
IN_ARENA = (Scope.SHARED, Scope.BARRIER)


class Memory:
    """One launch's buffers. Tables are keyed by the user's storage, and may be changed until it is first used."""

    def __init__(self, layouts: LaunchLayouts, stages: Mapping[Buffer, int]) -> None:
        self.layouts = layouts
        self.stages = dict(stages)
        """Of pipelined buffers, which get that many copies one after another."""
        self.alignments = {storage: order.alignment for storage, order in layouts.memory.items()}
        """In bytes, of a shared buffer and of each of its stages."""
        self.pinned: set[Buffer] = set()
        """Shared buffers that may be in use after the last statement that names them."""
        self.early: set[Buffer] = set()
        """Likewise for those that may be in use before the first."""
        self.safe_values: dict[Buffer, Expr] = {}
        self.slots: dict[tuple[Layout, tuple[Expr, ...]], Expr] = {}
        """Most loops share a few layouts and their counters, so most slots are already here."""
        self.originals: dict[Buffer, Buffer] = {}
        """The user's storage for each flat buffer."""
        self._flat: dict[tuple[Buffer, DType, Expr | None], Buffer] = {}

    def temporary(self, name: str, count: int, dtype: DType, origin: Origin, scope: Scope = Scope.LOCAL) -> Buffer:
        """A buffer of the back end's own, which is flat already."""
        buffer = Buffer(name, (index(count),), dtype, scope, origin)
        self.originals[buffer] = self._flat[buffer, dtype, None] = buffer
        return buffer

    def alignment(self, storage: Buffer) -> int:
        return self.alignments.get(storage, CHUNK_BYTES)

    def stage_size(self, storage: Buffer) -> Expr:
        """In its own elements."""
        if fragment := self.layouts.fragments.get(storage):
            return index(fragment.layout.slot_count)
        if order := self.layouts.memory.get(storage):
            size = order.size(storage)
        else:
            size = linear(
                [((extent - 1) * stride, 1) for extent, stride in zip(storage.shape, storage.strides, strict=True)], 1
            )
        if self.stages.get(storage, 1) == 1:
            return size
        unit = max(1, self.alignment(storage) * 8 // storage.dtype.storage_bits)
        return ceildiv(size, unit) * unit

    def flat(self, buffer: Buffer, pointer: Expr | None = None) -> Buffer:
        """All of the storage, in elements of the buffer's dtype. `pointer` is the storage's own, lowered."""
        if buffer in self.originals:
            return buffer
        storage, dtype = buffer.storage, buffer.dtype
        key = storage, dtype, pointer
        if key not in self._flat:
            size = product((self.stage_size(storage), self.stages.get(storage, ONE)))
            size = ceildiv(size * storage.dtype.storage_bits, dtype.storage_bits) if dtype != storage.dtype else size
            scope = Scope.LOCAL if storage.scope is Scope.FRAGMENT else storage.scope
            if scope is Scope.GLOBAL:
                base = None if pointer else storage
            else:
                base = None if dtype == storage.dtype else self.flat(storage)
            flat = Buffer(storage.name, (size,), dtype, scope, storage.origin, base=base, pointer=pointer)
            self._flat[key], self.originals[flat] = flat, storage
        return self._flat[key]

    def offset(self, buffer: Buffer, indices: tuple[Expr, ...]) -> Expr:
        """Within one stage."""
        fragment = self.layouts.fragments.get(buffer)
        if fragment is None:
            return self.layouts.offset(buffer, indices)
        key = fragment.layout, indices
        if key not in self.slots:
            self.slots[key] = fragment.layout.slot(indices)
        return self.slots[key]
