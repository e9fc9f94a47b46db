"""The user's own text around a place, for messages and fixes."""

import ast
from collections.abc import Iterable

from tile_compiler.analysis.sites import Site, survey
from tile_compiler.analysis.solver import Point, fixed
from tile_compiler.facts import Facts
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Expr, Var
from tile_compiler.ir.printer import show_all
from tile_compiler.ir.statements import Opaque
from tile_compiler.source import Origin, Span
from tile_compiler.syntax.tree import Statement, Tree


def show_point(point: Point, variables: Iterable[Var]) -> str:
    """As `i=3, j=0`, outer loops first."""
    return ", ".join(f"{var.name}={point.get(var, 0)}" for var in sorted(set(variables), key=lambda var: var.order))


def show_element(buffer: Buffer, indices: Iterable[Expr], point: Point) -> str:
    """Loop variables that the point leaves out stay as names."""
    return f"{buffer.name}[{show_all(fixed(index, point) for index in indices)}]"


def _trees(facts: Facts) -> dict[str, Tree]:
    return {}


def statements_around(facts: Facts, span: Span) -> list[Statement]:
    """The line in which the span starts, after the headers around it."""
    found: list[Statement] = []
    trees = facts.of(_trees)
    if span.path not in trees:
        trees[span.path] = Tree(span.path, "".join(facts.lines(span.path)))
    block = trees[span.path].body
    while earlier := [line for head in block for line in (head, *head.clauses) if line.line <= span.line]:
        found.append(earlier[-1])
        block = earlier[-1].body
    return found


def call_at(facts: Facts, origin: Origin) -> tuple[Statement, ast.Call] | None:
    """The outermost call that starts within the origin's range."""
    for line in statements_around(facts, origin.span)[-1:]:
        for node in (node for root in line.nodes for node in ast.walk(root)):
            if isinstance(node, ast.Call) and origin.span.contains(*line.span(node)[1:3]):
                return line, node
    return None


def written_indices(facts: Facts, site: Site) -> list[tuple[Statement, ast.expr]]:
    """The indices as the user wrote them, if the operand is a subscript."""
    for line in statements_around(facts, site.origin.span)[-1:]:
        for node in (node for root in line.nodes for node in ast.walk(root)):
            if isinstance(node, ast.Subscript) and line.span(node) == site.origin.span:
                return [
                    (line, each) for each in (node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice])
                ]
    return []


def dialect_prefix(facts: Facts, origin: Origin) -> str | None:
    """How the call at this place spells `T.`, or None if it uses a bare name."""
    line, call = call_at(facts, origin) or (None, None)
    return f"{line.source(call.func.value)}." if line and call and isinstance(call.func, ast.Attribute) else None


def misnamed(facts: Facts, after: int = 0, before: int | None = None) -> bool:
    """Between two positions, a statement that is not understood names an unknown buffer, which may be any."""
    return any(after <= position and (before is None or position < before) for position in facts.of(_misnamings))


def _misnamings(facts: Facts) -> list[int]:
    found, positions = facts.of(survey), []
    for stmt in (stmt for stmt in found.contexts if isinstance(stmt, Opaque)):
        known = {each.name for each in (*facts.kernel.params, *found.allocations, *stmt.buffers)}
        match statements_around(facts, stmt.origin.span)[-1].nodes:
            case (ast.Expr(value=ast.Call(args=operands)),) | (ast.Assign(targets=[ast.Subscript(), *_] as operands),):
                bases = [node.value if isinstance(node, ast.Subscript) else node for node in operands]
                if any(isinstance(base, ast.Name) and base.id not in known for base in bases):
                    positions.append(found.positions[stmt])
    return positions


def switched_off(branches: Iterable[Origin], before: Origin | None = None, after: Origin | None = None) -> list[Origin]:
    """As evidence, the inactive branches between two places: other arguments could put the missing statement there."""

    def place(origin: Origin) -> list[int]:
        return [span.line for span in (*origin.calls, origin.span)]

    return [
        Origin(branch.span, assumed=branch.assumed | branch.sampled)
        for branch in branches
        if (not before or place(branch) <= place(before)) and (not after or place(after) <= place(branch))
    ]
