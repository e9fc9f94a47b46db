"""What thread-level code adds to the tile IR's statements.

Thread-level code has no `Parallel`, no fragment and no tile op. Every thread of a block runs all of it. Of the
language's ops it keeps those that one thread runs: `Atomic`, `Barrier`, `CommitGroup`, `WaitGroup` and `Assert`.
An operand in memory or registers is a `Region`: consecutive elements along the buffer's last axis.
"""

from dataclasses import dataclass
from typing import Literal

from tile_compiler.ir.buffers import Region
from tile_compiler.ir.expr import TRUE, Expr
from tile_compiler.ir.statements import Access, Block, Stmt


@dataclass(eq=False, repr=False)
class Unit(Stmt):
    """Code in which no thread touches shared memory that another writes. It is dissolved once barriers are placed."""

    body: Block
    writes: Literal["now", "at wait", "signalled"] = "now"
    """When they take effect: at the next `WaitGroup` for copies, or as an mbarrier tells those who wait for it."""

    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


@dataclass(eq=False, repr=False)
class Instruction(Stmt):
    """Its C++ is registered with `emit.instructions.spell`."""


@dataclass(eq=False, repr=False)
class AsyncCopy(Instruction):
    """`cp.async` of 4, 8 or 16 bytes from global to shared memory.

    Where `valid` is false it reads nothing and writes zeros. The bytes land at some time before the
    `WaitGroup` that covers them, and other threads see them after a barrier that follows it.
    """

    source: Region
    destination: Region
    valid: Expr = TRUE

    def operands(self) -> tuple[Access, ...]:
        return Access(self.source, "read"), Access(self.destination, "write")


@dataclass(eq=False, repr=False)
class LoadMatrix(Instruction):
    """`ldmatrix`: a warp loads 1, 2 or 4 matrices of 8 rows by 16 bytes, one for every 4 bytes of `destination`.

    The `source` of lane `8 * m + r` is row `r` of matrix `m`. From each matrix in turn, lane `l` gets the
    16-bit items `2 * (l % 4)` and `2 * (l % 4) + 1` of row `l // 4`, or of that column if `transposed`.
    """

    source: Region
    destination: Region
    transposed: bool = False

    def operands(self) -> tuple[Access, ...]:
        return Access(self.source, "read"), Access(self.destination, "write")


@dataclass(eq=False, repr=False)
class StoreMatrix(Instruction):
    """`stmatrix`, from sm_90 on: the inverse of `LoadMatrix`, from registers to the row that each lane names."""

    source: Region
    destination: Region
    transposed: bool = False

    def operands(self) -> tuple[Access, ...]:
        return Access(self.source, "read"), Access(self.destination, "write")


@dataclass(eq=False, repr=False)
class Mma(Instruction):
    """`mma.sync.m16n8kK.row.col`: a warp adds a 16xK by Kx8 product to `c`. Float32 operands are cut to tf32.

    With `g = lane // 4`, `t = lane % 4` and `p` elements to a register, element `e` is
        a: row `g + 8 * (e // p % 2)`,  depth `4 * p * (e // (2 * p)) + p * t + e % p`
        b: column `g`,                  depth `4 * p * (e // p) + p * t + e % p`
        c: row `g + 8 * (e // 2)`,      column `2 * t + e % 2`
    so K is twice the length of `a`.
    """

    a: Region
    b: Region
    c: Region

    def operands(self) -> tuple[Access, ...]:
        return Access(self.a, "read"), Access(self.b, "read"), Access(self.c, "read"), Access(self.c, "write")


@dataclass(eq=False, repr=False)
class Report(Instruction):
    """One line of `T.print`: the message, this thread's place, and a value, which may be an element of a buffer."""

    message: str
    value: Expr | None = None
    buffer: str = ""
    element: Expr | None = None
