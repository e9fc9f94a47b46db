"""A call whose effects we know, but which has no class of its own and no expansion."""

from collections.abc import Iterator
from dataclasses import dataclass

from tile_compiler.ir.buffers import Region
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Access, Op


@dataclass(eq=False, repr=False)
class Intrinsic(Op):
    """It may fix the layout of a fragment that it touches, in a way that is not recorded here."""

    function: str
    arguments: tuple[Expr, ...] = ()
    """Its scalars and addresses, in the order of the signature."""
    reads: tuple[Region, ...] = ()
    writes: tuple[Region, ...] = ()
    exact: bool = False
    """Whether it touches all of those regions, rather than some part of them."""

    @property
    def name(self) -> str:
        return f"T.{self.function}"

    def expressions(self) -> Iterator[Expr]:
        yield from self.arguments
        for region in self.reads + self.writes:
            yield from region.starts

    def operands(self) -> tuple[Access, ...]:
        return (
            *(Access(region, "read", self.exact) for region in self.reads),
            *(Access(region, "write", self.exact) for region in self.writes),
        )
