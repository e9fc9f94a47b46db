"""Drops the names and buffers that nothing uses, dissolves units, and finds what a launch takes from outside."""

from tile_compiler.cuda.effects import has_effect
from tile_compiler.cuda.instructions import Unit
from tile_compiler.cuda.passes.accesses import Accesses
from tile_compiler.cuda.program import Mode
from tile_compiler.ir.arith import negate, walk
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Address, Expr, Load, Var
from tile_compiler.ir.statements import Allocate, Block, Evaluate, For, If, Let, Stmt
from tile_compiler.ir.traverse import map_blocks


class Tidy:
    """Works backwards, so that it knows the uses when it comes to a declaration."""

    def __init__(self, accesses: Accesses) -> None:
        self.accesses = accesses
        self.free: set[Var] = set()
        self.modes: dict[Buffer, Mode] = {}

    def block(self, block: Block) -> Block:
        kept: list[Stmt] = []
        for stmt in reversed(block):
            if isinstance(stmt, Unit):
                kept += reversed(self.block(stmt.body))
            elif tidied := self._statement(stmt):
                kept.append(tidied)
        return tuple(reversed(kept))

    def _statement(self, stmt: Stmt) -> Stmt | None:
        accesses = self.accesses[stmt]
        stmt = map_blocks(stmt, self.block)
        match stmt:
            case Allocate() if stmt.buffer not in self.modes:
                return None
            case Let() | Evaluate() if getattr(stmt, "var", None) not in self.free and not has_effect(stmt.value):
                return None
            case For(body=()) | If(then=(), otherwise=()) if not any(map(has_effect, stmt.expressions())):
                return None
            case If(then=()):
                stmt = If(stmt.origin, negate(stmt.condition), stmt.otherwise)
        for expression in stmt.expressions():
            self.free |= expression.vars
        if isinstance(stmt, Let | For):
            self.free.discard(stmt.var)
        for access in accesses:
            self._touch(access.region.buffer.storage, "read" if access.mode == "read" else "write")
        return stmt

    def _touch(self, storage: Buffer, mode: Mode) -> None:
        self.modes[storage] = mode if self.modes.get(storage, mode) == mode else "both"
        if storage.pointer is not None:
            self.use(storage.pointer)

    def use(self, node: Expr) -> None:
        self.free |= node.vars
        for part in walk(node, skip_pure=True):
            if isinstance(part, Load | Address):
                self._touch(part.buffer.storage, "read" if isinstance(part, Load) else "both")
