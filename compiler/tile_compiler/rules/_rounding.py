"""Rounds up the extent of a grid or loop that was written with `//`."""

import ast
from collections.abc import Iterator, Sequence

from tile_compiler.analysis.sites import Loop, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Edit, Fix
from tile_compiler.ir.statements import Launch, Parallel
from tile_compiler.rules._text import call_at, dialect_prefix, statements_around
from tile_compiler.syntax.tree import Statement, walk


def round_up(facts: Facts, loops: Sequence[Loop]) -> Fix | None:
    """One fix for all the loops, or none. It is safe unless it changes a name, which may have other uses."""
    edits, safe = {}, True
    for loop in loops:
        launch = facts.of(survey).contexts[loop.stmt].launch or loop.stmt
        prefix, written = dialect_prefix(facts, launch.origin), _extent(facts, loop)
        if not prefix or not written:
            return None
        line, node = written
        safe = safe and line.line == loop.stmt.origin.span.line
        match node:
            case (
                ast.BinOp(left=size, op=ast.FloorDiv(), right=step)
                | ast.Call(func=ast.Name(id="int"), args=[ast.BinOp(left=size, op=ast.Div(), right=step)])
            ) if "#" not in line.source(node):
                edits[line.span(node)] = f"{prefix}ceildiv({line.source(size)}, {line.source(step)})"
            case _:
                return None
    title = "Round up with " + " and ".join(f"`{text}`" for text in edits.values())
    return Fix(title, tuple(Edit(*edit) for edit in edits.items()), safe)


def _extent(facts: Facts, loop: Loop) -> tuple[Statement, ast.expr] | None:
    """The expression that gives the loop's extent, behind a name if there is one."""
    stmt = loop.stmt
    variables = (
        stmt.block_vars if isinstance(stmt, Launch) else stmt.vars if isinstance(stmt, Parallel) else (loop.var,)
    )
    line, call = call_at(facts, stmt.origin) or (None, None)
    if not line or not call or loop.var not in variables:
        return None
    extents = call.args
    if len(extents) == 1 and isinstance(extents[0], ast.Starred):
        line, grid = behind(facts, line, extents[0].value)
        extents = grid.elts if isinstance(grid, ast.Tuple | ast.List) else []
    return behind(facts, line, extents[variables.index(loop.var)]) if len(extents) == len(variables) else None


def behind(facts: Facts, use: Statement, node: ast.expr) -> tuple[Statement, ast.expr]:
    """For a name that is assigned once in the functions around its use, that value."""
    found = [
        (line, value)
        for line in (walk(statements_around(facts, use.header_span)[:1]) if isinstance(node, ast.Name) else ())
        for root in line.nodes
        if isinstance(root, ast.Assign)
        for target, value in _pairs(root.targets[0], root.value)
        if ast.unparse(target) == ast.unparse(node)
    ]
    return found[0] if len(found) == 1 else (use, node)


def _pairs(target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        yield from zip(target.elts, value.elts, strict=False)
    else:
        yield target, value
