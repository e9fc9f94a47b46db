"""`T.printf` and `T.dump_tensor` of tilelang-ascend."""

from dataclasses import dataclass

from tile_compiler.ir.buffers import Region
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Access, Block, Op


@dataclass(eq=False, repr=False)
class DebugOutput(Op):
    """It cannot change a result, so the interpreter leaves it out."""

    function: str
    arguments: tuple[Expr, ...]
    tensor: Region | None = None

    @property
    def name(self) -> str:
        return f"T.{self.function}"

    def operands(self) -> tuple[Access, ...]:
        return (Access(self.tensor, "read", False),) if self.tensor else ()

    def expand(self) -> Block:
        return ()
