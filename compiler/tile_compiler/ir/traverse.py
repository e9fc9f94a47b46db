"""Walking and rewriting statements."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from tile_compiler.ir.arith import substitute
from tile_compiler.ir.buffers import Region
from tile_compiler.ir.expr import Expr, Var
from tile_compiler.ir.statements import Block, Stmt

S = TypeVar("S", bound=Stmt)


def statements(block: Block) -> Iterator[Stmt]:
    """Every statement, in program order, parents first."""
    pending = list(reversed(block))
    while pending:
        stmt = pending.pop()
        yield stmt
        for inner in reversed(stmt.blocks()):
            pending.extend(reversed(inner))


def with_parents(block: Block, parents: tuple[Stmt, ...] = ()) -> Iterator[tuple[Stmt, tuple[Stmt, ...]]]:
    """Every statement with the statements around it, outermost first."""
    for stmt in block:
        yield stmt, parents
        for inner in stmt.blocks():
            yield from with_parents(inner, (*parents, stmt))


def _map_fields(stmt: S, change: Callable[[object], object]) -> S:
    copy = object.__new__(type(stmt))
    copy.__dict__.update({name: change(value) for name, value in stmt.__dict__.items()})
    return copy


def map_blocks(stmt: S, change: Callable[[Block], Block]) -> S:
    """A copy with each non-empty inner block changed."""
    if not stmt.blocks():
        return stmt
    return _map_fields(stmt, lambda v: change(v) if type(v) is tuple and v and isinstance(v[0], Stmt) else v)


def map_expressions(stmt: S, change: Callable[[Expr], Expr]) -> S:
    """A deep copy with every expression changed, the variables that statements bind included."""

    def visit(value: object) -> object:
        if isinstance(value, Expr):
            return change(value)
        if isinstance(value, Region):
            return Region(value.buffer, tuple(map(change, value.starts)), tuple(map(change, value.extents)))
        if isinstance(value, Stmt):
            return _map_fields(value, visit)
        return tuple(map(visit, value)) if type(value) is tuple else value

    return _map_fields(stmt, visit)


def substitute_block(block: Block, values: Mapping[Var, Expr]) -> Block:
    return tuple(map_expressions(stmt, lambda node: substitute(node, values)) for stmt in block)
