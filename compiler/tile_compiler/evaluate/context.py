"""What an intrinsic may ask of the evaluator."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from tile_compiler.findings import Mistake
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import Var
from tile_compiler.ir.statements import Block, Stmt
from tile_compiler.options import Options
from tile_compiler.source import Origin
from tile_compiler.targets import Target

if TYPE_CHECKING:
    from tile_compiler.evaluate.values import Construct, Native


class KernelBuilder:
    """The kernel that is being built."""

    def __init__(self, target: Target, target_declared: bool) -> None:
        self.target = target
        """Unless it is declared, an intrinsic may move it to one that has what the kernel uses."""
        self.target_declared = target_declared
        self.params: list[Buffer | Var] = []
        """`T.match_buffer` replaces a handle here."""
        self.outputs: list[Buffer] = []
        """`T.empty` appends its tensor here."""
        self.pass_configs: dict[str, object] = {}
        self.constructs: list[Construct] = []
        """The open launches, loops and other constructs, outermost first."""
        self.blocks: list[list[Stmt]] = [[]]
        """The open blocks, outermost first."""
        self.notes: dict[object, object] = {}
        """Whatever a dialect has to remember about this kernel."""


class Context(Protocol):
    options: Options

    @property
    def origin(self) -> Origin:
        """Of the statement being evaluated. Its parts hold the current call's arguments, by parameter."""

    @property
    def kernel(self) -> KernelBuilder:
        """Raises `Refusal` outside a kernel."""

    @property
    def in_kernel(self) -> bool: ...

    def emit(self, stmt: Stmt) -> None:
        """Appends to the innermost open block."""

    def collect(self, build: Callable[[], object]) -> Block:
        """What `build` emits, taken as a block of its own."""

    def report(self, mistake: Mistake) -> None:
        """For a mistake after which the intrinsic can go on. Raising it makes the call opaque instead."""

    def call(self, function: object, args: Sequence[object] = (), keywords: Mapping[str, object] = ...) -> object:
        """Calls any value, such as the user's lambda. The result may be `Unknown`."""

    def call_native(self, native: Native, args: Sequence[object], keywords: Mapping[str, object]) -> object: ...

    def parameters(self, function: object) -> tuple[str, ...] | None:
        """The positional parameters of a user's function, or None if the value is not one or takes `*args`."""

    def attribute(self, value: object, name: str) -> object:
        """`value.name`, for any value."""

    def place(self, value: object) -> object:
        """The `Load` behind a name, as after `corner = A[i, j]` or in a macro given `A[i, j]`. Else the value."""

    def constant(self, name: str, dtype: DType) -> object:
        """One name of `T.const`: an int if the arguments fix it, else a `Var`."""
