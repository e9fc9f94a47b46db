"""What one execution of a kernel shares between its launches, and what it has seen along the way."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from tile_compiler.facts import Facts
from tile_compiler.interpreter.frame import Fault, Frame
from tile_compiler.interpreter.numbers import Array, Value, convert
from tile_compiler.interpreter.values import evaluate
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Launch
from tile_compiler.ir.traverse import statements
from tile_compiler.layout.inference import infer_layouts
from tile_compiler.layout.results import LaunchLayouts
from tile_compiler.ops.annotation import AnnotateLayout, SafeValue
from tile_compiler.ops.reducer import DeclareReducer
from tile_compiler.source import Origin

if TYPE_CHECKING:
    from tile_compiler.cuda.program import Program

T = TypeVar("T")


class Plan(NamedTuple):
    """How to execute a kernel."""

    program: Program | None = None
    blocks: Mapping[Launch, Array] | None = None
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    poisoned: Buffer | Expr | None = None
    """The storage, or the quotient by zero, that is poison rather than zero, to learn whether that matters."""
    largest_batch: int = 1 << 30


class Machine:
    def __init__(self, facts: Facts, plan: Plan) -> None:
        self.facts = facts
        self.plan = plan
        self.program = program = plan.program
        self.kernel = program.kernel if program else facts.kernel
        self.lowered = program is not None
        self.guards = not self.lowered and not self.kernel.pass_configs.get("tl.disable_safe_memory_legalize")
        self.is_ascend = self.kernel.target.family.startswith("ascend")
        every = list(statements(self.kernel.body))
        self.reducers = {stmt.buffer: stmt.kind for stmt in every if isinstance(stmt, DeclareReducer)}
        laid_out = () if self.lowered else (stmt.buffer for stmt in every if isinstance(stmt, AnnotateLayout))
        self.permuted = {buffer.storage for buffer in laid_out if buffer.scope is Scope.GLOBAL}
        """Tensors with an annotated layout. Unlike an on-chip buffer's, it shows in the result."""
        self._safe_values = {stmt.buffer: stmt.value for stmt in every if isinstance(stmt, SafeValue)}
        self._remembered: dict[Hashable, object] = {}

        self.guarded: dict[Origin, Buffer] = {}
        self.undefined: dict[Buffer | Expr, Fault] = {}
        """Storages read before they were written, and divisions by zero."""
        self.printed: list[str] = []

    def remember(self, compute: Callable[..., T], *arguments: Any) -> T:
        """For facts about the IR, which are asked for again on every iteration."""
        key = (compute, *arguments)
        if key not in self._remembered:
            self._remembered[key] = compute(*arguments)
        return cast(T, self._remembered[key])

    def layouts(self, launch: Launch | None) -> LaunchLayouts | None:
        """Inferred on first use: most kernels mean the same under any layout."""
        return self.facts.of(infer_layouts).get(launch) if launch and not self.is_ascend else None

    def safe_value(self, frame: Frame, buffer: Buffer) -> Value:
        given = self._safe_values.get(buffer)
        return convert(evaluate(given, frame) if given else 0, buffer.dtype)
