"""Printing and assertions on the device."""

from dataclasses import dataclass

from tile_compiler.ir.buffers import Region
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Access, Op


@dataclass(eq=False, repr=False)
class Print(Op):
    value: Region | Expr | None
    message: str = ""
    """The user's text: quote it."""
    thread: Expr | None = None
    """The one thread that prints a fragment or a shared buffer. Anything else is printed by every thread."""

    @property
    def name(self) -> str:
        return "T.print"

    def operands(self) -> tuple[Access, ...]:
        return (Access(self.value, "read", part="obj"),) if isinstance(self.value, Region) else ()


@dataclass(eq=False, repr=False)
class Assert(Op):
    """Stops the kernel if the condition is false."""

    condition: Expr
    message: str = ""
    """The user's text: quote it."""

    @property
    def name(self) -> str:
        return "T.device_assert"
