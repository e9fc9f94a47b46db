"""Calls that must run exactly once and by every lane: atomics, shuffles, votes and external functions."""

from collections.abc import Iterator
from dataclasses import replace

from tile_compiler.ir.arith import named, rebuild, walk
from tile_compiler.ir.expr import Binary, Call, Expr, Select
from tile_compiler.ir.statements import Block, Evaluate, If, Let, Stmt
from tile_compiler.ir.traverse import map_expressions
from tile_compiler.ops.scalars import SCALAR_FUNCTIONS


def has_effect(node: Expr) -> bool:
    return not node.pure and any(type(part) is Call and not part.functional for part in walk(node, skip_pure=True))


def joins_block(node: Expr) -> bool:
    """A vote of the whole block, on whose result all its threads agree."""
    return type(node) is Call and not node.functional and SCALAR_FUNCTIONS[node.name].kind == "block"


def always_evaluated(node: Expr) -> Iterator[Expr]:
    """The impure nodes that are not under a lazy operand, operands first."""
    seen = set()

    def visit(part: Expr) -> Iterator[Expr]:
        if not part.pure and part not in seen:
            seen.add(part)
            lazy = isinstance(part, Select) or (isinstance(part, Binary) and part.op in ("and", "or"))
            for operand in part.operands[: 1 if lazy else None]:
                yield from visit(operand)
            yield part

    return visit(node)


def name_effects(stmt: Stmt) -> Block | None:
    """The statement after a `Let` for each such call in it, which a bounds check might otherwise skip or repeat."""
    whole = stmt.value if isinstance(stmt, Let | Evaluate) else None
    calls = [
        part
        for expression in stmt.expressions()
        if has_effect(expression)
        for part in always_evaluated(expression)
        if isinstance(part, Call) and not part.functional and part is not whole
    ]
    if not calls:
        return None
    done: dict[Expr, Expr] = {}

    def renamed(node: Expr) -> Expr:
        if not node.pure and node not in done:
            done[node] = rebuild(node, tuple(map(renamed, node.operands)))
        return done.get(node, node)

    lets = []
    for call in dict.fromkeys(calls):
        lets.append(Let(stmt.origin, named(call.name, call), renamed(call)))
        done[call] = lets[-1].var
    rest = replace(stmt, condition=renamed(stmt.condition)) if isinstance(stmt, If) else map_expressions(stmt, renamed)
    return (*lets, rest)
