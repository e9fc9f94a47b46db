"""What a back end hands back: source with its line map, and how to launch it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Expr, Var
from tile_compiler.source import Origin


class Line(NamedTuple):
    text: str
    origin: Origin | None = None


class TensorMap(NamedTuple):
    """A tiled TMA descriptor that the host encodes and passes by value. Axes are listed outermost first."""

    buffer: Buffer
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    """In elements; the last is 1."""
    box: tuple[int, ...]
    swizzle: Literal[0, 32, 64, 128]


class Entry(NamedTuple):
    """One device function. Entries are launched in order."""

    name: str
    params: tuple[Buffer | Var | TensorMap, ...]
    grid: tuple[Expr, ...]
    threads: tuple[int, ...]
    shared_bytes: Expr
    cooperative: bool = False


class Placement(NamedTuple):
    offset: int
    bytes: int
    """All stages together."""
    stages: int = 1


class Generated(NamedTuple):
    language: Literal["cuda", "ascendc"]
    lines: tuple[Line, ...]
    entries: tuple[Entry, ...]
    placements: Mapping[Buffer, Placement]
    """Where each on-chip buffer lives in its arena."""
    notes: Mapping[Origin, str]
    """What matters most about a statement's code: its vector width, instruction or stages."""

    @property
    def text(self) -> str:
        return "".join(line.text + "\n" for line in self.lines)
