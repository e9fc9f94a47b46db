"""Rewrites a thread-level loop over a fragment as `T.Parallel`, where that is proved to do the same."""

import ast
from collections.abc import Iterator, Sequence
from itertools import count
from math import prod

from tile_compiler.analysis.sites import Site, survey
from tile_compiler.analysis.strides import injective
from tile_compiler.facts import Facts
from tile_compiler.findings import Edit, Fix
from tile_compiler.ir.arith import counter, substitute, walk
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import Call, Var, constant
from tile_compiler.ir.statements import For, Let, Store
from tile_compiler.rules._text import call_at, dialect_prefix, statements_around, written_indices
from tile_compiler.source import Span
from tile_compiler.syntax.tree import Statement


def parallel_fix(facts: Facts, site: Site, others: Sequence[Site]) -> Fix | None:
    """`others` are all the thread-level accesses to the site's fragment."""
    nest, launch, prefix = _nest(facts, site), site.context.launch, dialect_prefix(facts, site.buffer.origin)
    if not nest or not launch or not prefix or len(launch.thread_vars) != 1:
        return None
    if any(loop.origin.calls != site.buffer.origin.calls for loop in nest):
        return None
    thread, threads = launch.thread_vars[0], launch.threads[0].hi
    found = facts.of(survey)
    if any(thread in found.resolve(guard.condition).vars for guard in site.context.guards):
        return None
    sites = [each for stmt in nest[-1].body for each in found.by_statement[stmt]]
    by_thread = any(thread in found.resolve(node).vars for stmt in nest[-1].body for node in stmt.expressions())
    variables = {loop.var for loop in nest} | ({thread} if by_thread else set())
    if not _is_elementwise(facts, nest[-1], sites, variables):
        return None
    total = prod([var.hi + 1 for var in variables])
    edits = _flattened(facts, site, nest, variables, prefix) if by_thread else _renamed(facts, nest, prefix)
    safe = total % threads == 0 and all(other in sites for other in others)
    return Fix(f"Loop with `{prefix}Parallel`", tuple(edits), safe) if edits else None


def _nest(facts: Facts, site: Site) -> list[For]:
    """The loops directly around the access that its index runs over, outermost first."""
    moving = {var for start in site.region.starts for var in facts.of(survey).resolve(start).vars}
    nest: list[For] = []
    for parent in reversed(site.context.parents):
        if not isinstance(parent, For) or parent.var not in moving or parent.stages or constant(parent.extent) is None:
            break
        if nest and not all(stmt is nest[0] or (isinstance(stmt, Let) and stmt.value.pure) for stmt in parent.body):
            break
        nest.insert(0, parent)
    inner = {loop.var for loop in nest}
    return nest if moving & site.context.variables("serial") == inner else []


def _is_elementwise(facts: Facts, loop: For, sites: Sequence[Site], variables: set[Var]) -> bool:
    """Each iteration has elements of its own, so neither the order nor the thread that runs it matters."""
    found = facts.of(survey)
    if not all(isinstance(stmt, Store) for stmt in loop.body):
        return False
    nodes = (node for stmt in loop.body for expression in stmt.expressions() for node in walk(expression))
    if any(isinstance(node, Call) and not node.functional for node in nodes):
        return False
    for site in sites:
        storage, writes = site.buffer.storage, site.mode != "read"
        here = [other for other in sites if other.buffer.storage is storage]
        if storage.scope is Scope.FRAGMENT:
            alone = all(other.region == site.region for other in here)
        else:
            # No barrier orders global memory, so the rest of the kernel may rely on which thread made an access.
            rivals = found.by_storage[storage] if storage.scope is Scope.GLOBAL else here
            alone = all(other is site or (not writes and other.mode == "read") for other in rivals)
        if not alone or not site.exact or storage.scope not in (Scope.FRAGMENT, Scope.SHARED, Scope.GLOBAL):
            return False
        if writes and (
            storage.dtype.storage_bits < 8 or not injective(map(found.resolve, site.region.starts), variables)
        ):
            return False
    return True


def _headers(facts: Facts, nest: Sequence[For]) -> list[tuple[Statement, ast.For]]:
    lines = [statements_around(facts, span)[-1] for span in dict.fromkeys(loop.origin.span for loop in nest)]
    return [(line, node) for line in lines for node in line.nodes if isinstance(node, ast.For)]


def _renamed(facts: Facts, nest: Sequence[For], prefix: str) -> list[Edit]:
    """Every thread runs the whole nest, so only the loops' kind changes."""
    edits, extents = [], 0
    for line, header in _headers(facts, nest):
        call = header.iter
        if not isinstance(call, ast.Call) or call.keywords:
            return []
        extents += len(call.args)
        edits.append(Edit(line.span(call.func), f"{prefix}Parallel"))
    return edits if extents == len(nest) and all(len(loop.body) == 1 for loop in nest[:-1]) else []


def _flattened(facts: Facts, site: Site, nest: Sequence[For], variables: set[Var], prefix: str) -> list[Edit]:
    """The threads and loops together step through one axis, whose index becomes the new variable."""
    found, buffer = facts.of(survey), site.buffer
    position, size = found.resolve(site.region.starts[-1]), buffer.shape[-1].hi
    lane, new = nest[-1].var, counter("i", size)
    if (position.lo, position.hi + 1, prod([var.hi + 1 for var in variables])) != (0, size, size):
        return []
    if position.vars != variables or not injective([position], variables) or lane in (position - lane).vars:
        return []
    for node in (node for stmt in nest[-1].body for node in stmt.expressions()):
        if substitute(found.resolve(node), {lane: new - (position - lane)}).vars & variables:
            return []

    headers = [line for line, _ in _headers(facts, nest)]
    allocation, body = call_at(facts, buffer.origin), headers[-1].body
    index = next((node for _, node in reversed(written_indices(facts, site))), None)
    shape = allocation[1].args[0] if allocation and allocation[1].args else None
    if not allocation or not index or not isinstance(shape, ast.Tuple | ast.List):
        return []
    taken = "".join(facts.lines(site.origin.span.path))
    name = next(n for n in (f"i{number or ''}" for number in count()) if f"{n} " not in taken and f"{n}]" not in taken)
    lets = [stmt for stmt in found.lets.values() if found.resolve(stmt.value).vars & variables]
    stale = {var.name for var in (*variables, *(stmt.var for stmt in lets))}
    top, edits = headers[0].header_span, []
    for line in body:
        uses = [node for root in line.nodes for node in _outside(root, ast.dump(index))]
        if line.body or any(isinstance(node, ast.Name) and node.id in stale for node in uses):
            return []
        edits += [
            Edit(line.span(node), name)
            for node in uses
            if isinstance(node, ast.expr) and not isinstance(node, ast.Name)
        ]
        if surplus := headers[-1].column - top.column:
            edits.append(Edit(Span(top.path, line.line, 1, line.line, 1 + surplus), ""))
    end = headers[-1].header_span
    replaced = Span(top.path, top.line, top.column, end.end_line, end.end_column)
    old = facts.text(replaced)
    header = f"for {name} in {prefix}Parallel({allocation[0].source(shape.elts[-1])}){':' * old.endswith(':')}"
    return [] if "#" in old or isinstance(index, ast.Name) else [Edit(replaced, header), *edits]


def _outside(node: ast.AST, index: str) -> Iterator[ast.AST]:
    """The occurrences of the index, and the names that are not in one."""
    if isinstance(node, ast.Name) or (isinstance(node, ast.BinOp) and ast.dump(node) == index):
        yield node
    else:
        for child in ast.iter_child_nodes(node):
            yield from _outside(child, index)
