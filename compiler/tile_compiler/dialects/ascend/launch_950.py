"""A launch on Ascend 950, whose statements mean what they would on one core, in the order written."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from tile_compiler.dialects.arguments import Shape
from tile_compiler.dialects.language.launch import KernelLaunch
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import binary, counter
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import INT32
from tile_compiler.ir.expr import ONE, ZERO, Expr, Load, index
from tile_compiler.ir.statements import Allocate, Block, If, Launch, Op, Section, Stmt, Store
from tile_compiler.ir.traverse import map_blocks, statements
from tile_compiler.ops.ascend.cores import core_of, is_compound, is_vector_function
from tile_compiler.ops.ascend.hardware import OWNERS
from tile_compiler.ops.ascend.transfer import Delivery, is_global
from tile_compiler.ops.atomic import AtomicKind, AtomicTile
from tile_compiler.ops.copy import Copy


@dataclass(eq=False, repr=False)
class AtomicMode(Op):
    """`T.set_atomic`, until the end of the launch turns the stores that it governs into atomic ones."""

    kind: AtomicKind | None

    @property
    def name(self) -> str:
        return "T.set_atomic"


class _Atomics:
    """A mode that depends on a branch or a loop is kept in a variable, which each store then tests."""

    def __init__(self, body: Block) -> None:
        modes = [stmt for stmt in statements(body) if isinstance(stmt, AtomicMode)]
        self._kinds = list(dict.fromkeys(mode.kind for mode in modes if mode.kind))
        nested = not set(modes) <= set(body)
        self._cell = Buffer("atomic_mode", (ONE,), INT32, Scope.VAR, modes[0].origin) if nested else None
        self._current: AtomicKind | None = None
        self.body = self._block(body) if modes else body
        if self._cell:
            start = Allocate(self._cell.origin, self._cell), Store(self._cell.origin, self._cell, (ZERO,), ZERO)
            self.body = (*start, *self.body)

    def _block(self, block: Block) -> Block:
        return tuple(each for stmt in block for each in self._statement(stmt))

    def _statement(self, stmt: Stmt) -> Block:
        if isinstance(stmt, AtomicMode):
            self._current = stmt.kind
            mode = index(self._kinds.index(stmt.kind) + 1 if stmt.kind else 0)
            return (Store(stmt.origin, self._cell, (ZERO,), mode),) if self._cell else ()
        if not (isinstance(stmt, Copy) and is_global(stmt.dst) and stmt.src.buffer.scope in OWNERS):
            return (stmt if is_vector_function(stmt) else map_blocks(stmt, self._block),)
        result: Stmt = stmt
        for number, kind in enumerate(self._kinds, 1):
            atomic = AtomicTile(stmt.origin, stmt.dst, stmt.src, kind, options=stmt.options)
            if self._cell:
                result = If(stmt.origin, binary("eq", Load(self._cell, (ZERO,)), number), (atomic,), (result,))
            elif kind == self._current:
                result = atomic
        return (result,)


def _cube_once(block: Block) -> Block:
    """Marks what the cube core runs, as opposed to each of two vector cores."""

    def mark(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Section):
            return stmt
        if is_compound(stmt):
            return map_blocks(stmt, _cube_once)
        on_cube = not isinstance(stmt, Delivery) and core_of(stmt) == "cube"
        return Section(stmt.origin, "cube", (stmt,)) if on_cube else stmt

    return tuple(map(mark, block))


class BlockLaunch(KernelLaunch):
    def __init__(self, grid: Expr, prelude: str | None, vector_cores: int | None = None) -> None:
        super().__init__((grid,), (), (), prelude, None)
        self._stated = vector_cores
        self._sid = counter("", 2)
        self._both = vector_cores == 2

    def vector_core(self, both: bool = True) -> Expr:
        """Its id. Asking for `both` brings the second vector core into the launch."""
        self._both = self._both or (both and self._stated is None)
        return self._sid if self._both else ZERO

    def open(self, context: Context) -> object:
        block = super().open(context)
        return block if self._stated is None else [block, self.vector_core()]

    def close(self, context: Context, body: Block) -> Iterable[Stmt]:
        self.block_vars[0].name, self._sid.name = self.block_vars[0].name or "bx", self._sid.name or "sid"
        body = _Atomics(body).body
        cores = ((self._sid,), (index(2),), _cube_once(body)) if self._both else ((), (), body)
        return (Launch(context.origin, self.block_vars, self.grid, *cores),)


def block_launch(context: Context) -> BlockLaunch:
    for construct in context.kernel.constructs:
        if isinstance(construct, BlockLaunch):
            return construct
    raise Refusal("this statement is outside `T.Kernel`")


class Threads(KernelLaunch):
    """`T.SimtVF`. It stands in for the launch, so that `T.get_thread_binding` finds its threads."""

    def __init__(self, launch: BlockLaunch, threads: Shape) -> None:
        super().__init__(launch.grid, threads, (), None, None)
        self.block_vars = launch.block_vars

    def describe(self) -> str:
        return "`T.SimtVF`"

    def open(self, context: Context) -> object:
        return self

    def close(self, context: Context, body: Block) -> Iterable[Stmt]:
        for axis, variable in zip("xyz", self.thread_vars, strict=False):
            variable.name = variable.name or f"t{axis}"
        return (Section(context.origin, "simt", body, {"thread_vars": self.thread_vars, "threads": self.threads}),)
