"""Sees through a variable that is assigned once, as in `row = T.alloc_var("int32")` and then `row = bx * 64`.

TileLang itself does not, so whoever predicts what TileLang can work out uses `Survey.resolve` instead.
"""

from tile_compiler.analysis.sites import MAX_RESOLVED_NODES, Site, Survey, exclusive, may_write, survey
from tile_compiler.facts import Facts
from tile_compiler.ir.arith import transform
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import INDEX_TYPES
from tile_compiler.ir.expr import Expr, Load
from tile_compiler.ir.statements import Let, Stmt, Store


def unfold(facts: Facts, node: Expr) -> Expr:
    """The expression with each name and variable whose value is known replaced by that value."""
    return _replaced(facts.of(survey).resolve(node), facts.of(_values))


def _replaced(node: Expr, values: dict[Expr, Expr]) -> Expr:
    if not values or (node.pure and node.vars.isdisjoint(values)):
        return node
    return transform(node, lambda part: values.get(part, part))


def _values(facts: Facts) -> dict[Expr, Expr]:
    found = facts.of(survey)
    definitions = {_definition(found, storage, sites) for storage, sites in found.by_storage.items()} - {None}
    values: dict[Expr, Expr] = {}
    for stmt in found.contexts if definitions else ():
        if isinstance(stmt, Let) or (isinstance(stmt, Store) and stmt in definitions):
            value = _replaced(found.resolve(stmt.value), values)
            if value.pure and value.size <= MAX_RESOLVED_NODES:
                values[stmt.var if isinstance(stmt, Let) else Load(stmt.buffer, stmt.indices)] = value
    return values


def _definition(found: Survey, storage: Buffer, sites: list[Site]) -> Stmt | None:
    """The last store, if every way to each read leads through it."""
    if (
        storage.scope not in (Scope.VAR, Scope.LOCAL)
        or storage.dtype not in INDEX_TYPES
        or storage.static_shape != (1,)
    ):
        return None
    first_read = next((number for number, site in enumerate(sites) if site.mode == "read"), 0)
    if not first_read or any(not site.exact or site.buffer is not storage for site in sites):
        return None
    store = sites[first_read - 1]
    around = store.context.parents
    for read in sites[first_read:]:
        if may_write(read) or read.context.parents[: len(around)] != around or exclusive(found, store.stmt, read.stmt):
            return None
    return store.stmt
