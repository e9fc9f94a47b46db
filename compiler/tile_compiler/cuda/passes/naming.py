"""Gives indices the user's names again. They were written out so that they would simplify with their uses."""

from dataclasses import replace

from tile_compiler.ir.arith import rebuild
from tile_compiler.ir.dtypes import INDEX_TYPES
from tile_compiler.ir.expr import Binary, Expr, Select, Sum, Var, linear, terms_of
from tile_compiler.ir.statements import Block, For, If, Let, Stmt, While
from tile_compiler.ir.traverse import map_blocks, map_expressions

_MAX_NAMES = 24
"""Only the latest are tried, which keeps the time linear."""


def _is_worth_naming(let: Let) -> bool:
    """A mere multiple of a variable would also match indices that have nothing to do with it."""
    value = let.value
    if not value.pure or value.dtype not in INDEX_TYPES or let.var.dtype != value.dtype:
        return False
    return isinstance(value, Binary | Select) or (
        isinstance(value, Sum) and (len(value.terms) > 1 or not isinstance(value.operands[0], Var))
    )


class _Names:
    def __init__(self, lets: tuple[Let, ...]) -> None:
        """The values are in terms of the names before them."""
        self.lets = lets
        self.vars = frozenset().union(*(let.value.vars for let in lets))
        self.done: dict[Expr, Expr] = {}

    def __call__(self, node: Expr) -> Expr:
        if not node.operands or node.vars.isdisjoint(self.vars):
            return node
        if node not in self.done:
            named = rebuild(node, tuple(map(self, node.operands)))
            for let in self.lets if named.dtype in INDEX_TYPES else ():
                named = _factored(named, let) if let.value.vars <= named.vars else named
            self.done[node] = named
        return self.done[node]


def _factored(node: Expr, let: Let) -> Expr:
    """With the name in place of its terms, if the node holds a multiple of them."""
    (terms, offset), (wanted, constant) = terms_of(node), terms_of(let.value)
    scales = dict(terms)
    times = scales.get(wanted[0][0], 0) // wanted[0][1]
    if not times or any(scales.get(atom) != times * scale for atom, scale in wanted):
        return node
    if abs(offset - times * constant) > abs(offset):
        return node
    return linear(((node, 1), (let.value, -times), (let.var, times)), 0, node.dtype)


def restore_names(block: Block, names: _Names | None = None) -> Block:
    def inner(body: Block) -> Block:
        return restore_names(body, names)

    renamed: list[Stmt] = []
    for written in block:
        stmt = map_blocks(written, inner)
        if names and isinstance(stmt, If | While):
            stmt = replace(stmt, condition=names(stmt.condition))
        elif names and isinstance(stmt, For):
            stmt = replace(stmt, extent=names(stmt.extent))
        elif names and not stmt.blocks():
            stmt = map_expressions(stmt, names)
        if isinstance(stmt, Let) and _is_worth_naming(stmt):
            names = _Names((*(names.lets if names else ()), stmt)[-_MAX_NAMES:])
        renamed.append(stmt)
    return tuple(renamed)
