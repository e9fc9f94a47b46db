"""Follows one thread through its integer control flow, for loops that variables steer: `while stride > 0`."""

from collections.abc import Set
from itertools import count

from tile_compiler.analysis.sites import may_write, survey
from tile_compiler.analysis.solver import Point, computable, value_at
from tile_compiler.facts import Facts
from tile_compiler.ir.arith import transform
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import TRUE, Const, Expr, Load, Var
from tile_compiler.ir.statements import Block, For, If, Jump, Launch, Let, Stmt, Store, While
from tile_compiler.ir.traverse import statements

_MAX_STEPS = 400


class _Lost(Exception):
    """Where the thread goes depends on something that we do not know."""


def visits(facts: Facts, launch: Launch, point: Point, watched: Set[Stmt]) -> int | None:
    """How often the thread at the point runs a watched statement, if that can be worked out quickly."""
    rehearsal = _Rehearsal(facts, point, watched)
    try:
        rehearsal.run(launch.body)
    except _Lost:
        return None
    return rehearsal.visits


class _Rehearsal:
    def __init__(self, facts: Facts, point: Point, watched: Set[Stmt]) -> None:
        self.found, self.watched = facts.of(survey), watched
        self.visits = 0
        self.names: dict[Var, int | None] = dict(point)
        self.cells: dict[Buffer, int | None] = {}
        self.steps = 0
        marks = (*watched, *self.found.jumps)
        self.on_the_way = {parent for stmt in marks for parent in self.found.contexts[stmt].parents}

    def value(self, node: Expr) -> int | None:
        def known(part: Expr) -> Expr:
            held = self.cells.get(part.buffer) if isinstance(part, Load) else None
            return part if held is None else Const(held, part.dtype)

        node = node if node.pure else transform(node, known)
        point = {var: at for var in node.vars if (at := self.names.get(var)) is not None}
        return value_at(node, point) if len(point) == len(node.vars) and computable(node) else None

    def decide(self, node: Expr) -> int:
        self.steps += 1
        if self.steps > _MAX_STEPS or (value := self.value(node)) is None:
            raise _Lost
        return value

    def run(self, block: Block) -> str | None:
        """Returns the kind of jump that ends the block, if any."""
        for stmt in block:
            jump: str | None = stmt.kind if isinstance(stmt, Jump) else None
            if stmt in self.watched:
                self.visits += 1
            elif isinstance(stmt, Let):
                self.names[stmt.var] = self.value(stmt.value) if stmt.value.dtype.is_integer else None
            elif isinstance(stmt, Store) and stmt.buffer.scope is Scope.VAR and stmt.buffer.dtype.is_integer:
                self.cells[stmt.buffer] = self.value(stmt.value)
            elif stmt in self.on_the_way:
                jump = self._enter(stmt)
            else:
                for inner in statements((stmt,)):
                    for site in self.found.by_statement[inner]:
                        if site.buffer.storage in self.cells and may_write(site):
                            self.cells[site.buffer.storage] = None
            if jump:
                return jump
        return None

    def _enter(self, stmt: Stmt) -> str | None:
        if isinstance(stmt, If):
            return self.run(stmt.then if self.decide(stmt.condition) else stmt.otherwise)
        if not isinstance(stmt, For | While):
            raise _Lost
        for turn in range(self.decide(stmt.extent)) if isinstance(stmt, For) else count():
            if isinstance(stmt, For):
                self.names[stmt.var] = turn
            if not self.decide(stmt.condition if isinstance(stmt, While) else TRUE):
                break
            if (jump := self.run(stmt.body)) in ("break", "return"):
                return jump if jump == "return" else None
        return None
