"""Hopper's thread-level instructions. `MBarrier`, `CommitGroup` and `WaitGroup` are the language's own."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from tile_compiler.cuda.instructions import Instruction
from tile_compiler.generated import TensorMap
from tile_compiler.ir.buffers import Region
from tile_compiler.ir.expr import TRUE, Expr, Var
from tile_compiler.ir.statements import Access

WARP_GROUP_THREADS = 128
WGMMA_ROWS = 64
WGMMA_DEPTH_BYTES = 32
QUAD = 4


class Descriptor(NamedTuple):
    """How `wgmma` finds a matrix in shared memory, given where its corner would be without the swizzle."""

    swizzle: int
    """Bytes from one stored row to the next."""
    transposed: bool
    """Stored rows run along M or N, rather than along the depth."""
    panel_bytes: int
    """From one panel of columns to the next, which only a transposed matrix can span."""


@dataclass(eq=False, repr=False)
class Wgmma(Instruction):
    """`wgmma.mma_async.m64nN`: four warps add a product, 32 bytes deep, to `c`, or replace `c` with it.

    Each warp has 16 rows, with registers as for `Mma`, one 8-column tile after another. `a` is in registers
    if it has no descriptor. Until a `WaitGroup` covers it, no operand may be touched.
    """

    a: Region
    b: Region
    c: Region
    a_descriptor: Descriptor | None
    b_descriptor: Descriptor
    accumulate: Expr = TRUE

    @property
    def columns(self) -> int:
        return 2 * self.c.size.lo

    def operands(self) -> tuple[Access, ...]:
        a = Access(self.a.buffer.whole(), "read", False) if self.a_descriptor else Access(self.a, "read")
        return a, Access(self.b.buffer.whole(), "read", False), Access(self.c, "read"), Access(self.c, "write")


@dataclass(eq=False, repr=False)
class Pin(Instruction):
    """Keeps the C++ compiler from moving uses of these registers past this point. It generates no code.

    That compiler takes a `wgmma` to be complete when it is issued.
    """

    registers: Region

    def operands(self) -> tuple[Access, ...]:
        return Access(self.registers, "read", False), Access(self.registers, "write", False)


@dataclass(eq=False, repr=False)
class Fence(Instruction):
    """`wgmma` orders register accesses before a `Wgmma`. `proxy` shows a thread's plain stores to `wgmma` and TMA."""

    kind: Literal["wgmma", "proxy"]


@dataclass(eq=False, repr=False)
class TensorCopy(Instruction):
    """One thread has the TMA unit move a box between a tensor and `tile`, which starts as a `Descriptor` says.

    What overhangs the tensor loads as zero and is not stored. A load counts its bytes off on `barrier`; a
    store is complete after a `WaitGroup`.
    """

    handle: Var
    tensor: TensorMap
    corner: tuple[Expr, ...]
    tile: Region
    barrier: Region | None = None
    """None for a store."""

    def operands(self) -> tuple[Access, ...]:
        whole = self.tensor.buffer.whole()
        if self.barrier is None:
            return Access(self.tile, "read"), Access(whole, "write", False)
        return Access(whole, "read", False), Access(self.tile, "write"), Access(self.barrier, "atomic")


@dataclass(eq=False, repr=False)
class SetRegisters(Instruction):
    """`setmaxnreg`: a warp group gives registers back to the block, or waits until it can take more."""

    count: int
    increase: bool


@dataclass(eq=False, repr=False)
class TransposeQuad(Instruction):
    """Four neighbouring lanes each have four 32-bit words: word `j` of lane `i` becomes word `i` of lane `j`."""

    words: Region

    def operands(self) -> tuple[Access, ...]:
        return Access(self.words, "read"), Access(self.words, "write")
