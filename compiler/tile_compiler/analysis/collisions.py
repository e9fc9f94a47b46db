"""Finds two iterations, threads or blocks that touch one element."""

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from tile_compiler.analysis.cells import unfold
from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.proofs import SOME, Path, context_of, decidable, path_to
from tile_compiler.analysis.sites import Site, survey
from tile_compiler.analysis.solver import Budget, Point, solve
from tile_compiler.analysis.strides import injective
from tile_compiler.facts import Facts
from tile_compiler.ir.arith import binary, loads, substitute
from tile_compiler.ir.buffers import Region
from tile_compiler.ir.expr import Expr, Var, constant, linear, terms_of

_STEPS_PER_SEARCH = 24


class Rivals(NamedTuple):
    """What runs at the same time."""

    racing: tuple[Var, ...]
    """Two rivals differ in at least one of these."""
    shared: frozenset[Var]
    """They agree on these. Any other variable may differ."""
    group: int = 1
    """Values of the first racing variable that run in step, as a warp's threads do, and so are not rivals."""


class Collision(NamedTuple):
    first: Point
    second: Point
    element: tuple[Expr, ...]
    """In the first site's buffer."""


def may_overlap(a: Region, b: Region) -> bool:
    """False if the two have no element in common, whatever the variables are on either side."""
    if a.buffer is not b.buffer:
        return a.buffer.storage is b.buffer.storage
    return all(
        x.lo < y.hi + height.hi and y.lo < x.hi + width.hi
        for x, width, y, height in zip(a.starts, a.extents, b.starts, b.extents, strict=True)
    )


def collisions(facts: Facts, a: Site, b: Site, rivals: Rivals, budget: Budget) -> Iterator[Collision]:
    """Witnesses, at most one for each racing variable and direction. Finding none proves nothing."""
    if budget.steps <= 0 or not may_overlap(a.region, b.region) or _separate(facts, a, b, rivals):
        return
    if a.buffer.dtype.storage_bits != b.buffer.dtype.storage_bits:
        return
    here, there = (path_to(facts, context_of(site), SOME) for site in (a, b))
    ours, theirs = _element(facts, a, here), _element(facts, b, there)
    element = ours
    if a.buffer is not b.buffer:
        ours, theirs = (a.buffer.flatten(ours),), (b.buffer.flatten(theirs),)
    pinned = _pinned(facts, a, b, (*ours, *theirs), here, there)
    if pinned is None:
        return
    varying = {loop.var for loop in b.context.loops}.union(there.box) - rivals.shared - pinned
    twins = {var: Var(var.name, var.dtype, (var.lo, var.hi)) for var in sorted(varying, key=lambda var: var.order)}
    gaps = [x - substitute(y, twins) for x, y in zip(ours, theirs, strict=True)]
    searched = {*facts.of(survey).loops, *here.box, *twins.values()}
    if not all(gap.pure and gap.vars <= searched for gap in gaps):
        return
    conditions = [*here.conditions, *(substitute(condition, twins) for condition in there.conditions)]
    conditions += [binary("eq", gap, 0) for gap in gaps]
    box = {twins.get(var, var): interval for var, interval in there.box.items()} | here.box
    racing = [var for var in rivals.racing if var in twins]
    first = [each for var in racing for each in (var, twins[var])]
    for var in racing:
        group = rivals.group if var is rivals.racing[0] else 1
        x, y = var // group, twins[var] // group
        for low, high in ((x, y),) if a is b else ((x, y), (y, x)):
            allowance = Budget(min(budget.steps, _STEPS_PER_SEARCH))
            budget.steps -= allowance.steps
            point = solve([binary("lt", low, high), *conditions], box, first, allowance).point
            budget.steps += allowance.steps
            if point is not None:
                second = {**point, **{var: point.get(twin, 0) for var, twin in twins.items()}}
                yield Collision(point, second, element)


def _separate(facts: Facts, a: Site, b: Site, rivals: Rivals) -> bool:
    """The common case, without a search: each rival stays within a tile of its own."""
    if a.buffer is not b.buffer:
        return False
    mine, yours = ({loop.var for loop in site.context.loops} for site in (a, b))
    private, others = mine ^ yours, (mine & yours) - rivals.shared
    indices = []
    for x, width, y, height in zip(a.region.starts, a.region.extents, b.region.starts, b.region.extents, strict=True):
        (tile, lo, hi), (other, least, most) = _split(unfold(facts, x), private), _split(unfold(facts, y), private)
        if tile == other:
            lo, hi = min(lo, least), max(hi + width.hi, most + height.hi) - 1
            within = Var("within", bounds=(0, hi - lo))
            others.add(within)
            indices.append(linear([*tile, (within, 1)]))
    return injective(indices, frozenset(rivals.racing), others)


def _split(start: Expr, private: Set[Var]) -> tuple[list[tuple[Expr, int]], int, int]:
    """The terms without private variables, and the range of the rest."""
    terms, lo = terms_of(start)
    hi, common = lo, []
    for atom, scale in terms:
        if atom.vars.isdisjoint(private):
            common.append((atom, scale))
        else:
            lo, hi = lo + min(atom.lo * scale, atom.hi * scale), hi + max(atom.lo * scale, atom.hi * scale)
    return common, lo, hi


def _element(facts: Facts, site: Site, path: Path) -> tuple[Expr, ...]:
    """Any element of the region that lies inside the buffer. Adds what that requires to the path."""
    indices = []
    for start, extent, size in zip(site.region.starts, site.region.extents, site.buffer.shape, strict=True):
        position = unfold(facts, start)
        searchable = decidable(facts, position)
        if extent.lo > 1:
            within = Var("within", bounds=(0, extent.lo - 1))
            path.box[within] = within.lo, within.hi
            position += within
        if searchable:
            path.conditions.append(binary("le", 0, position))
            if constant(size) is not None:
                path.conditions.append(binary("lt", position, size))
        if extent.lo < 1:
            path.opaque.append(extent)
        indices.append(position)
    return tuple(indices)


def _pinned(facts: Facts, a: Site, b: Site, indices: Sequence[Expr], here: Path, there: Path) -> set[Var] | None:
    """The variables to keep equal, so that what cannot be evaluated is at least the same on both sides."""
    if set(here.opaque) != set(there.opaque):
        return None
    found = facts.of(survey)
    sizes = [atom for value in indices for atom, _ in terms_of(value)[0] if atom not in here.box | there.box]
    opaque = [*here.opaque, *(atom for atom in sizes if not decidable(facts, atom))]
    if a.stmt is not b.stmt:
        read = {load.buffer.storage for node in opaque for load in loads(node)}
        if any(site.mode != "read" for storage in read for site in found.by_storage.get(storage, ())):
            return None
    return {var for node in opaque for var in facts.of(dependence).of(node)}


def must_overlap(facts: Facts, a: Region, b: Region, private: Set[Var]) -> bool:
    """The two have an element in common, where each covers all values of the private variables, and no others vary."""
    if a.buffer is not b.buffer:
        return a == a.buffer.whole() and b == b.buffer.whole() and a.buffer.offset is b.buffer.offset
    for x, width, y, height, size in zip(a.starts, a.extents, b.starts, b.extents, a.buffer.shape, strict=True):
        (tile, lo, hi), (other, least, most) = _split(unfold(facts, x), private), _split(unfold(facts, y), private)
        if width is size or height is size:
            continue
        if tile != other or not (x.pure and y.pure) or lo >= most + height.lo or least >= hi + width.lo:
            return False
    return True
