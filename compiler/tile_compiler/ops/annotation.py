"""Statements that tell the compiler something, and do nothing when they run. Each holds for its whole launch."""

from dataclasses import dataclass
from typing import Literal

from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Block, Op
from tile_compiler.ops.layouts import UserLayout


@dataclass(eq=False, repr=False)
class Annotation(Op):
    def expand(self) -> Block:
        return ()


@dataclass(eq=False, repr=False)
class AnnotateLayout(Annotation):
    buffer: Buffer
    layout: UserLayout

    @property
    def name(self) -> str:
        return "T.annotate_layout"


@dataclass(eq=False, repr=False)
class BlockSwizzle(Annotation):
    """Blocks take their grid positions panel by panel, so that neighbours in time share cache lines."""

    panel: int
    order: Literal["row", "column", "mlx"] = "row"

    @property
    def name(self) -> str:
        return "T.use_swizzle"


@dataclass(eq=False, repr=False)
class SafeValue(Annotation):
    """What a load from outside the buffer gives, instead of zero."""

    buffer: Buffer
    value: Expr

    @property
    def name(self) -> str:
        return "T.annotate_safe_value"


@dataclass(eq=False, repr=False)
class ImportSource(Annotation):
    """The user's own C++, to go in front of the kernel."""

    source: str

    @property
    def name(self) -> str:
        return "T.import_source"


@dataclass(eq=False, repr=False)
class Hint(Annotation):
    """A call that cannot change the result, such as a register budget or a prefetch."""

    function: str
    arguments: tuple[Expr, ...] = ()
    buffers: tuple[Buffer, ...] = ()

    @property
    def name(self) -> str:
        return f"T.{self.function}"
