"""Whether two executions of a write store different values.

That is so when the value is computed from an index, or from a tensor's element, that differs between them.
Only data flow is followed, and only to the latest writes, so the answer errs towards "the same".
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tile_compiler.analysis.collisions import Collision, Rivals, may_overlap
from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.sites import Site, exclusive, survey
from tile_compiler.analysis.solver import Point, computable, fixed
from tile_compiler.facts import Facts
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Call, Expr, Load, Var, constant
from tile_compiler.ir.statements import Let, Stmt, Store

Private = Callable[[Buffer], bool]
"""Says whether each rival has its own copy of a buffer."""


class Source(NamedTuple):
    value: Expr
    stmt: Stmt


def difference(facts: Facts, write: Site, collision: Collision, rivals: Rivals, private: Private) -> Source | None:
    """Something that the value is computed from, and that is not the same for the two rivals."""
    first, second = collision.first, collision.second
    moved = {**first, **{var: second[var] for var in rivals.racing if var in second}}
    resolve = facts.of(survey).resolve
    # Overlapping tiles agree where they meet if their inputs are shifted by as much as they are.
    shifts = {_shift(resolve(start), first, moved) for start in write.region.starts} | {0}
    for source in sources(facts, write.stmt, private):
        if _shift(source.value, first, second) == 0:
            continue
        if (source.stmt is write.stmt and isinstance(write.stmt, Store)) or (
            _shift(source.value, first, moved) not in shifts
        ):
            return source
    return None


def _shift(node: Expr, first: Point, second: Point) -> int | Expr:
    """Loop variables that neither point names cancel out."""
    gap = fixed(node, second) - fixed(node, first)
    known = constant(gap)
    return gap if known is None else known


def sources(facts: Facts, start: Stmt, private: Private) -> Iterator[Source]:
    """The indices that what the statement writes is computed from. A constant has none."""
    found = facts.of(survey)
    pending, seen = [start], {start}
    while pending:
        stmt = pending.pop()
        values = [stmt.value] if isinstance(stmt, Store | Let) else []
        inputs = {part: None for value in values for part in _inputs(value)}
        followed: list[Stmt] = []
        for read in found.by_statement[stmt]:
            if read.mode != "read" or not read.exact or (isinstance(read.part, Load) and read.part not in inputs):
                continue
            if private(read.buffer):
                followed += [write.stmt for write in latest_writes(facts, read) if write.exact]
                continue
            for axis, position in enumerate(read.region.starts):
                if position.vars and _varies(facts, read, axis):
                    inputs |= dict.fromkeys(_inputs(position))
        for part in inputs:
            if not isinstance(part, Load):
                index = found.resolve(part)
                if names := sorted(index.vars & found.lets.keys(), key=lambda var: var.order):
                    followed += [found.lets[name] for name in names]
                elif computable(index):
                    yield Source(index, stmt)
        pending += [each for each in dict.fromkeys(followed) if each not in seen]
        seen.update(followed)


def _inputs(value: Expr) -> Iterator[Expr]:
    """Its loads, names and largest integer parts. What goes into a shuffle or an extern call may not come out."""
    pending, seen = [value], set()
    while pending:
        node = pending.pop()
        if node in seen or (node.pure and not node.vars):
            continue
        seen.add(node)
        if isinstance(node, Load | Var) or computable(node):
            yield node
        elif not isinstance(node, Call) or node.functional:
            pending += node.operands


def _varies(facts: Facts, read: Site, axis: int) -> bool:
    """The buffer is not known to hold one value all along the axis, as it would after a fill or a broadcast."""
    if read.buffer.scope is Scope.GLOBAL:
        return True
    for write in latest_writes(facts, read):
        if isinstance(write.stmt, Store):
            along = write.region.starts[axis : axis + 1] if write.buffer is read.buffer else write.region.starts
            inputs = facts.of(dependence).of(write.stmt.value)
            if any(inputs & facts.of(dependence).of(position) for position in along):
                return True
        elif any(site.mode == "read" for site in facts.of(survey).by_statement[write.stmt]):
            return True
    return False


def latest_writes(facts: Facts, read: Site) -> Iterator[Site]:
    """The writes before the read in the text, latest first, back to one that is under no further condition."""
    found = facts.of(survey)
    for write in reversed(found.by_storage[read.buffer.storage]):
        if write.mode == "read" or write.position >= read.position or exclusive(found, write.stmt, read.stmt):
            continue
        if may_overlap(write.region, read.region):
            yield write
            if set(write.context.guards) <= set(read.context.guards):
                return
