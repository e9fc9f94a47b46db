"""One kernel function, evaluated for one set of arguments."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Var
from tile_compiler.ir.statements import Block, Launch
from tile_compiler.ir.traverse import statements
from tile_compiler.releases import LATEST, Release
from tile_compiler.source import Origin
from tile_compiler.targets import Target


class InactiveBranch(NamedTuple):
    """Code that was off at compile time. Other arguments may turn it on, so it excuses what it mentions."""

    origin: Origin
    """Of the `if`: `sampled` says whether the decision rested on a sample."""
    buffers: frozenset[Buffer]


@dataclass(eq=False, repr=False)
class Kernel:
    name: str
    origin: Origin
    params: tuple[Buffer | Var, ...]
    """Tensors and run-time scalars in call order; an eager kernel's `T.empty` tensors come last.

    A variable in a shape or stride that is not listed here is a dynamic size, taken from the tensor.
    """
    outputs: tuple[Buffer, ...]
    """The tensors that `out_idx` or `T.empty` declares."""
    body: Block
    target: Target
    target_declared: bool = False
    pass_configs: Mapping[str, object] = field(default_factory=dict)
    """By TileLang's string keys, such as `tl.disable_tma_lower`."""
    release: Release = LATEST
    inactive: tuple[InactiveBranch, ...] = ()

    @property
    def launches(self) -> list[Launch]:
        return [stmt for stmt in statements(self.body) if isinstance(stmt, Launch)]
