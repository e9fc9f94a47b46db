"""The evaluator's state, and the bookkeeping that every kind of statement shares.

A file is evaluated in two ways. *Host* evaluation follows its ordinary Python to find the calls of kernel
factories. A *run* then calls one factory with one set of arguments, and builds the kernels that it defines.
"""

from __future__ import annotations

import ast
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tile_compiler.evaluate import taint as taints
from tile_compiler.evaluate.context import KernelBuilder
from tile_compiler.evaluate.data import TooLarge, buffers_in, leaves
from tile_compiler.evaluate.repairs import fix_for, traced, with_use
from tile_compiler.evaluate.scopes import DeviceBlock, Frame, Function, Module
from tile_compiler.evaluate.signals import Exhausted, NeedsValue, PythonError, Raised
from tile_compiler.evaluate.signature import WrongCall
from tile_compiler.evaluate.taint import CLEAN, Taint
from tile_compiler.evaluate.values import Construct, Failed, Library, Native, Unknown
from tile_compiler.findings import Finding, Fix, Mistake, Refusal, Related
from tile_compiler.ir.buffers import Region
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import Expr, Load, Var
from tile_compiler.ir.kernel import InactiveBranch
from tile_compiler.ir.statements import Allocate, Block, For, Launch, Opaque, Parallel, Stmt
from tile_compiler.limits import (
    FILE_STEPS_PER_LINE,
    MAX_BLOCK_DEPTH,
    MAX_FILE_STEPS,
    MAX_HOST_STEPS,
    MAX_KERNEL_STATEMENTS,
)
from tile_compiler.options import Loader, Options
from tile_compiler.source import Origin, Span
from tile_compiler.syntax.tree import Statement
from tile_compiler.targets import Target

if TYPE_CHECKING:
    from tile_compiler.evaluate.discovery import Catalogue
    from tile_compiler.evaluate.kernels import Invocation
    from tile_compiler.evaluate.run import Run

NO_KEYWORDS: Mapping[str, object] = {}
_ITEMS_PER_STEP = 16
_WRONG_WHENEVER_REACHED = (
    "syntax-error",
    "undefined-name",
    "unknown-api",
    "rank-mismatch",
    "out-of-scope-variable",
    "runtime-value-in-python",
)
"""These are errors on either side of a sampled flag, unless a sample chose the very values."""

Signal = type[ast.Break] | type[ast.Continue] | type[ast.Return] | None
"""How a block was left, if not by its end."""
CallTaints = tuple[Sequence[Taint], Mapping[str, Taint]]


class Notes:
    """What went wrong in one factory or one kernel."""

    def __init__(self) -> None:
        self.findings: dict[tuple[str, Span], Finding] = {}
        self.obstacle: Refusal | None = None
        self.suspects = CLEAN
        """The samples that failed statements rest on. Others might do better."""
        self.failures = 0


class Building(KernelBuilder):
    def __init__(self, target: Target, target_declared: bool) -> None:
        super().__init__(target, target_declared)
        self.size = 0
        self.open: list[DeviceBlock] = []
        self.header_taint = CLEAN
        """Of the open constructs' headers."""
        self.inactive: list[InactiveBranch] = []
        self.snapshots: dict[Var, Load] = {}
        self.places: set[Var] = set()
        """The snapshots that were used as a place. If that was all, the element is never read."""
        self.entering: tuple[Construct, ast.expr | None] | None = None
        """A construct that the current statement assigned. It encloses the rest of the block."""
        self.last_opaque: Origin | None = None


class Machine(ABC):
    frame: Frame

    def __init__(
        self, root: Module, catalogue: Catalogue, loader: Loader, options: Options, library: Library, target: Target
    ) -> None:
        self.root = root
        self.catalogue = catalogue
        self.loader = loader
        self.options = options
        self.library = library
        self.target = target
        """The file's, which settles its dialect."""
        self.modules: dict[str, Module] = {root.tree.path: root}
        self.lookups: dict[tuple[str, int, str], object] = {}
        """What the loader answered, so that remembered results can be checked against it."""
        self.patches: dict[tuple[str, str], object] = {}
        """What the project assigns onto `T` and other modules of ours."""
        self.defined: dict[Statement, Function] = {}
        self.wrappers: dict[Statement, object] = {}
        """What a kernel's or factory's decorators made of it."""
        self.undecorated: dict[Statement, Refusal] = {}
        """Why a function's decorator was not understood."""
        self.needed: set[Statement] | None = None
        """When only some kernels are asked for, the file's functions that hold them or lead to them."""
        self.after_call: Callable[[], None] = lambda: None
        """Called when host code has called a `jit` factory. It may raise `Settled`."""
        self.entered: set[Statement] = set()
        self.invocations: dict[Statement, list[Invocation]] = {}
        self.invocation: Invocation | None = None
        self.run: Run | None = None
        self.building: Building | None = None
        self.notes = self.host_notes = Notes()
        self.reads: set[str] | None = None
        """The file's globals that the current run has read."""

        self.taint = CLEAN
        self.parts: dict[object, Span] = {}
        self.site: ast.Call | None = None
        """The call being made, in the current statement."""
        self._origin: Origin | None = None
        self.trying = 0
        self.depth = 0
        self.spare_steps = MAX_FILE_STEPS + FILE_STEPS_PER_LINE * root.tree.lines
        self.steps = self.allowed_steps = MAX_HOST_STEPS

    @abstractmethod
    def evaluate(self, node: ast.expr) -> object: ...

    @abstractmethod
    def execute(self, block: Sequence[Statement]) -> Signal: ...

    @abstractmethod
    def execute_body(self, header: Statement) -> Signal: ...

    @abstractmethod
    def call(
        self,
        function: object,
        args: Sequence[object] = (),
        keywords: Mapping[str, object] = NO_KEYWORDS,
        taints: CallTaints | None = None,
    ) -> object: ...

    @abstractmethod
    def call_native(self, native: Native, args: Sequence[object], keywords: Mapping[str, object]) -> object: ...

    @abstractmethod
    def attribute(self, value: object, name: str) -> object: ...

    @abstractmethod
    def builtin(self, name: str) -> object | None: ...

    @abstractmethod
    def standard_module(self, name: str) -> object | None: ...

    # Statements and budgets

    def begin(self, line: Statement, node: ast.stmt | ast.arg | None) -> None:
        self.frame.line, self.frame.node = line, node
        self.taint, self._origin, self.parts, self.site = CLEAN, None, {}, None
        self.options.checkpoint()
        self.spend(1)

    def suspend(self) -> Callable[[], None]:
        """Sets the current statement aside. Calling the result takes it up again."""
        frame = self.frame
        state = frame.line, frame.node, self.taint, self._origin, self.parts, self.site

        def resume() -> None:
            self.frame = frame
            frame.line, frame.node, self.taint, self._origin, self.parts, self.site = state

        return resume

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            whose = "this file's limit on steps" if self.spare_steps < self.allowed_steps else None
            raise Exhausted(f"evaluation is past {whose or f'the limit of {self.allowed_steps:,} steps'}", self.origin)

    def spend_on(self, items: int) -> None:
        """Charges for work in proportion to the size of a value."""
        self.spend(items // _ITEMS_PER_STEP)

    def contents(self, values: Iterable[object]) -> list[object]:
        found = leaves(values)
        self.spend_on(len(found))
        return found

    @contextmanager
    def budget(self, steps: int) -> Iterator[None]:
        saved = self.steps, self.allowed_steps
        granted = self.steps = min(steps, self.spare_steps)
        self.allowed_steps = steps
        try:
            yield
        finally:
            self.spare_steps -= granted - self.steps
            self.steps, self.allowed_steps = saved

    @contextmanager
    def aside(self, frame: Frame) -> Iterator[None]:
        """For code that is no part of what is being evaluated, such as a module that it imports."""
        resume = self.suspend()
        saved = self.run, self.building, self.notes, self.invocation, self.trying
        self.run, self.building, self.notes, self.invocation, self.trying = None, None, Notes(), None, 0
        self.frame = frame
        self.taint, self._origin = CLEAN, None
        try:
            yield
        finally:
            self.run, self.building, self.notes, self.invocation, self.trying = saved
            resume()

    # The context that intrinsics see

    @property
    def origin(self) -> Origin:
        frame, origin = self.frame, self._origin
        if origin is None:
            span = frame.line.span(frame.node) if frame.node else frame.line.header_span
            origin = self._origin = Origin(span, frame.calls, CLEAN, frame.assumed, self.parts)
        if self.taint:
            origin.sampled |= taints.names(self.taint)
            origin.assumed |= taints.choosers(self.taint)
        return origin

    @property
    def kernel(self) -> Building:
        if self.building is None:
            raise Refusal("device code outside a kernel is not understood")
        return self.building

    @property
    def in_kernel(self) -> bool:
        return self.building is not None

    def emit(self, stmt: Stmt) -> None:
        if self.run and self.run.symbols:
            self.require(_must_be_constant(stmt))
        kernel = self.kernel
        kernel.size += 1
        if kernel.size > MAX_KERNEL_STATEMENTS:
            raise Exhausted(f"the kernel is larger than the limit of {MAX_KERNEL_STATEMENTS:,} statements", self.origin)
        kernel.blocks[-1].append(stmt)
        if type(stmt) is Opaque:
            self.obstruct(stmt.reason)

    def collect(self, build: Callable[[], object]) -> Block:
        blocks = self.kernel.blocks
        if len(blocks) > MAX_BLOCK_DEPTH:
            raise Exhausted(f"device code nests deeper than the limit of {MAX_BLOCK_DEPTH} blocks", self.origin)
        blocks.append([])
        try:
            build()
            return tuple(blocks[-1])
        finally:
            blocks.pop()

    def parameters(self, function: object) -> tuple[str, ...] | None:
        return function.signature.positional if isinstance(function, Function) and not function.signature.star else None

    def place(self, value: object) -> object:
        if type(value) is Var and self.building and value in self.building.snapshots:
            self.building.places.add(value)
            return self.building.snapshots[value]
        return value

    def constant(self, name: str, dtype: DType) -> object:
        if self.run is None or self.building is None:
            raise Refusal("`T.const` outside an eager kernel is not understood")
        return self.run.constant(self, name, dtype)

    # Samples

    def require(self, values: Iterable[object]) -> None:
        """Starts again with samples, if the values depend on symbolic arguments."""
        if self.run and (symbols := self.run.symbols):
            wanted = {var for value in leaves(values) for var in _variables(value) if var in symbols}
            if wanted:
                raise NeedsValue(sorted(symbols[var] for var in wanted))

    def is_symbolic(self, value: object) -> bool:
        """Whether it stands for a Python int that is computed from the arguments."""
        return bool(
            self.run and isinstance(value, Expr) and value.pure and value.vars and value.vars <= self.run.symbols.keys()
        )

    def guess(self, name: str, value: object) -> object:
        """A fact about the user's machine that we can only assume."""
        self.taint |= {name}
        return value

    # Failures

    def report(self, mistake: Mistake, related: tuple[Related, ...] = (), fix: Fix | None = None) -> None:
        if self.frame.line.problem:
            return  # What could be read of a broken signature need not be what it will say.
        origin = self.origin.at(mistake.part)
        sampled = origin.sampled | origin.assumed
        if isinstance(mistake, WrongCall) or (mistake.any_size and mistake.rule in _WRONG_WHENEVER_REACHED):
            sampled = taints.choosers(self.taint)
        elif mistake.any_size and mistake.rule != "bad-argument":
            # Not so for an argument of the wrong kind: a sample may be of the wrong kind itself.
            sampled = origin.assumed
        if self.notes is self.host_notes and (self.depth or self.trying or self.frame.uncertain):
            return
        fix = fix or fix_for(mistake, self.frame.line, self.site, self.parts)
        found = Finding(mistake.rule, origin.span, mistake.message, related, fix, sampled, origin.calls)
        found = traced(found, mistake, self.root.tree.body)
        if found.rule == "undefined-name":
            earlier = (other for other in self.notes.findings.values() if other.message == found.message)
            if first := next(earlier, None):
                self.notes.findings[first.rule, first.span] = with_use(first, found)
                return
        self.notes.findings.setdefault((found.rule, found.span), found)
        self.notes.suspects |= sampled

    def dialect_prefix(self) -> str | None:
        """How the current file spells `T.`, for fixes."""
        pattern = re.compile(r"([\w.]+\.)(?:Kernel|prim_func|macro)\b")
        matches = (pattern.search(line.whole_text) for line in self.frame.scope.module.tree.body)
        return next((match[1] for match in matches if match), None)

    def obstruct(self, reason: str) -> None:
        self.notes.obstacle = self.notes.obstacle or self.refusal(reason, self.origin)
        self.notes.failures += 1

    def refusal(self, reason: str, origin: Origin) -> Refusal:
        """One that is placed in the file being checked, even if it arose in a helper from another."""
        path, span = self.root.tree.path, origin.span
        call = next((call for call in reversed(origin.calls) if call.path == path), None)
        if span.path == path or call is None:
            return Refusal(reason, origin)
        return Refusal(f"{reason} (in {os.path.basename(span.path)}:{span.line})", Origin(call))

    def opaque(self, unknown: Unknown, *touched: object) -> Unknown:
        """Records that the current statement does who knows what with these values."""
        try:
            buffers = buffers_in((unknown, *touched))
        except TooLarge:
            buffers = unknown.buffers
        if self.building and (buffers or self.building.last_opaque is not self.origin):
            self.building.last_opaque = self.origin
            self.emit(Opaque(self.origin, unknown.reason, buffers))
        return type(unknown)(unknown.reason, buffers)

    def recover(self, error: Mistake | Refusal | PythonError, *operands: object) -> Unknown:
        """The value of an operation that failed."""
        if isinstance(error, TooLarge):
            return Failed(error.construct)
        self.require(operands)
        self.notes.suspects |= taints.names(self.taint)
        if isinstance(error, Mistake):
            if self.trying and not self.building:
                raise self.raised("AttributeError" if error.rule == "unknown-api" else "TypeError", error.message)
            made = [each for each in buffers_in(operands) if f"`{each.name}" in error.message]
            self.report(error, tuple(Related(each.origin.span, f"`{each.name}` is declared here") for each in made))
            return self.opaque(Failed(f"the statement has a mistake ({error.rule})"), operands)
        if isinstance(error, Refusal):
            return self.opaque(Unknown(error.construct), operands)
        if self.trying or (self.run and self.taint and not self.building):
            raise self.raised(error.kind, str(error)) from None
        return self.opaque(Unknown(f"Python would raise {error}"), operands)

    def raised(self, kind: str, reason: str, condition: str = "") -> Raised:
        decided_by = taints.names(self.taint) | self.frame.assumed
        return Raised(kind, reason, self.origin, decided_by, condition or self.frame.line.text)


def _variables(value: object) -> Iterable[Var]:
    if isinstance(value, Region):
        return [var for extent in value.extents for var in extent.vars]
    return value.vars if isinstance(value, Expr) and value.pure else ()


def _must_be_constant(stmt: Stmt) -> tuple[Expr, ...]:
    """The sizes that decide how code is generated, which a symbol would misrepresent."""
    if isinstance(stmt, Allocate):
        return stmt.buffer.shape
    if isinstance(stmt, Parallel):
        return stmt.extents
    if isinstance(stmt, Launch):
        return stmt.threads
    return (stmt.extent,) if isinstance(stmt, For) and stmt.kind in ("vectorized", "unroll") else ()


FAILURES = (Mistake, Refusal, PythonError)
