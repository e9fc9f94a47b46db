"""The search behind parallel-race and block-race."""

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from tile_compiler.analysis.collisions import Collision, Rivals, collisions
from tile_compiler.analysis.proofs import evidence
from tile_compiler.analysis.provenance import Private, difference, sources
from tile_compiler.analysis.sites import Site, core_of, survey
from tile_compiler.analysis.solver import Budget
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.arith import loads
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Binary, Cast, Const, Expr, Load, Sum
from tile_compiler.ir.statements import Parallel, Stmt, Store
from tile_compiler.layout.algebra import Layout
from tile_compiler.layout.inference import inferences
from tile_compiler.layout.prediction import certain_layout
from tile_compiler.ops.fill import Fill
from tile_compiler.rules._text import show_element, show_point, statements_around
from tile_compiler.syntax.tree import WORD, walk

STEPS_PER_KERNEL = 160
_NEIGHBOURS = 12
"""A write is compared with this many accesses to its buffer on either side, which keeps the search linear."""


class Race(NamedTuple):
    write: Site
    other: Site
    """The same site, if the write races with itself."""
    collision: Collision
    rivals: Rivals
    source: Stmt | None = None
    """For two writes, the statement that makes their values differ."""

    @property
    def is_update(self) -> bool:
        """As in `total[0] += x`."""
        store = self.write.stmt
        if self.other is self.write and isinstance(store, Store):
            return Load(store.buffer, store.indices) in loads(store.value)
        return self.other.mode == "read" and self.other.region == self.write.region


class Search(NamedTuple):
    facts: Facts
    rivals: Rivals
    private: Private
    unordered: Callable[[Site, Site], bool]
    """Whether nothing keeps a write and another access, or the write itself, apart in time."""
    budget: Budget

    def races(self, sites: Iterable[Site]) -> Iterator[Race]:
        """The first race on each buffer."""
        by_storage: dict[Buffer, list[Site]] = {}
        for site in sites:
            if site.exact and not self.private(site.buffer):
                by_storage.setdefault(site.buffer.storage, []).append(site)
        for group in by_storage.values():
            found = (
                race
                for number, write in enumerate(group)
                if write.mode == "write"
                for race in self._against(write, group[max(0, number - _NEIGHBOURS) : number + _NEIGHBOURS + 1])
            )
            if race := next(found, None):
                yield race

    def _against(self, write: Site, group: list[Site]) -> Iterator[Race]:
        repeats = list(self._collisions(write, write))
        differing = [
            Race(write, write, collision, self.rivals, source.stmt)
            for collision in repeats
            if (source := difference(self.facts, write, collision, self.rivals, self.private))
        ]
        for other in group:
            if other is not write and self._matters(write, other, bool(repeats) and not differing):
                yield from (Race(write, other, collision, self.rivals) for collision in self._collisions(write, other))
        yield from differing

    def _collisions(self, write: Site, other: Site) -> Iterable[Collision]:
        return collisions(self.facts, write, other, self.rivals, self.budget) if self.unordered(write, other) else ()

    def _matters(self, write: Site, other: Site, redundant: bool) -> bool:
        """Whether the order of the two changes the result. A `redundant` write stores one value many times."""
        if other.mode == "write":
            # Two computed values may well be equal, as in the two halves of a symmetric matrix.
            value, rival = _constant(write.stmt), _constant(other.stmt)
            if value is None or value is rival:
                return False
            return rival is not None or any(True for _ in sources(self.facts, other.stmt, self.private))
        if other.mode == "atomic" or not redundant:
            return True
        if other.stmt is write.stmt and isinstance(write.stmt, Store):
            return other.region != write.region or compounds(write.stmt.value, other.part)
        return other.position <= write.position and core_of(other) == core_of(write)


def predicted_layout(facts: Facts, loop: Parallel) -> Layout | None:
    """Which threads TileLang gives the loop's iterations to, if that is known."""
    for inference in facts.of(inferences):
        for spread in inference.problem.spreads:
            if spread.stmt is loop:
                # A free choice for part of the block is not predicted well enough to call a kernel wrong.
                trusted = spread.threads == inference.problem.block or spread in inference.solution.fixed
                return certain_layout(inference, spread) if trusted else None
    return None


def _constant(stmt: Stmt) -> Const | None:
    return stmt.value if isinstance(stmt, Store | Fill) and isinstance(stmt.value, Const) else None


def compounds(value: Expr, old: object) -> bool:
    """Doing it twice differs from doing it once, unlike a maximum or a clamp."""
    arithmetic = isinstance(value, Sum | Cast) or (
        isinstance(value, Binary) and value.op in ("add", "sub", "mul", "div", "bitxor")
    )
    return arithmetic and any(
        operand is old or compounds(operand, old) for operand in value.operands if operand.size < 50
    )


def _holds_at_any_size(facts: Facts, race: Race) -> bool:
    """An unconditional update whose index, as written, leaves out a variable that takes several values."""
    write, (first, second, _) = race.write, race.collision
    loop = facts.of(survey).loops[next(var for var in race.rivals.racing if first.get(var, 0) != second.get(var, 0))]
    if not race.is_update or write.context.guards or write.origin.calls != loop.stmt.origin.calls:
        return False
    if loop.kind == "thread" or (loop.stmt.origin.sampled and not loop.extent.vars):
        return False
    # A name that is set within the loop may hide the variable, and a sampled size may have folded it away there.
    header = statements_around(facts, loop.stmt.origin.span)[-1]
    nodes = (node for line in walk(header.body) for root in line.nodes if not line.body for node in ast.walk(root))
    hiding = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return {loop.var.name, *hiding}.isdisjoint(WORD.findall(facts.text(write.origin.span)))


def report(facts: Facts, rule: str, race: Race, who: str, advice: str) -> Finding:
    """`who` names the rivals, in the plural."""
    write, other, (first, second, indices) = race.write, race.other, race.collision
    named = [var for var in race.rivals.racing if var.lo != var.hi]
    pair = f"{who} `{show_point(first, named)}` and `{show_point(second, named)}`"
    element = f"`{show_element(write.buffer, indices, {loop.var: 0 for loop in write.context.loops} | dict(first))}`"
    if race.is_update:
        problem = f"The {pair} both read and then write {element}, so one can undo the other's update"
    elif other.mode == "write":
        problem = f"The {pair} write different values to {element}, and either may be the one that stays"
    else:
        verb = "reads" if other.mode == "read" else "atomically updates"
        problem = f"Of the {pair}, the first writes {element} and the second {verb} it, in either order"
    loop = next(loop.stmt for loop in write.context.loops if loop.var in race.rivals.racing)
    related = [(loop.origin, f"the {who} come from here")]
    if other.stmt is not write.stmt:
        related.insert(0, (other.origin, "the other access"))
    if race.source and race.source is not write.stmt:
        related.append((race.source.origin, "the values differ because of this"))
    related += [
        (each.stmt.origin, "and from here")
        for each in write.context.loops
        if each.kind == "parallel" and each.stmt is not loop
    ]
    return finding(
        rule,
        write.origin,
        f"{problem}. {advice}",
        related=related,
        because=evidence(write) + evidence(other),
        any_size=_holds_at_any_size(facts, race),
    )
