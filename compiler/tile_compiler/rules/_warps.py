"""The addresses that the first warp touches with one instruction, for the hints about memory speed."""

from collections.abc import Callable, Iterator
from math import gcd, prod
from typing import NamedTuple

from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.sites import survey
from tile_compiler.analysis.solver import value_at
from tile_compiler.facts import Facts
from tile_compiler.ir.arith import counter, substitute, unflatten
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import ZERO, Expr, Var, constant, index, terms_of
from tile_compiler.ir.statements import Access, For, Parallel, Stmt
from tile_compiler.layout.derive import pieces_of
from tile_compiler.layout.inference import Inference, inferences
from tile_compiler.layout.memory import CHUNK_BYTES
from tile_compiler.layout.problem import Spread
from tile_compiler.layout.vectors import is_run
from tile_compiler.source import Origin
from tile_compiler.targets import WARP

_LANE = counter("lane", WARP)
_TYPICAL_SIZE = 1024
"""Stands for a size that is given at launch."""


class WarpAccess(NamedTuple):
    inference: Inference
    buffer: Buffer
    owner: Stmt
    """The user's statement: a tile op, or the one that has the access."""
    origin: Origin
    offsets: list[int]
    """Of each lane's first element."""
    width: int
    """Elements for each lane."""

    @property
    def bytes(self) -> int:
        return max(1, self.buffer.dtype.bytes_for(self.width))


Wanted = Callable[[Inference, Stmt, Access], bool]
"""Given the user's statement. It is asked first, as measuring takes longer."""


def warp_accesses(facts: Facts, scope: Scope, wanted: Wanted) -> Iterator[WarpAccess]:
    """Leaves out what only part of a warp runs, and what we cannot be sure that TileLang spreads as we do."""
    found = facts.of(survey)
    for inference in facts.of(inferences):
        launch = inference.launch
        shape = [extent.hi for extent in launch.threads[: len(launch.thread_vars)]]
        if prod(shape) < WARP:
            continue
        lanes = dict(zip(launch.thread_vars, unflatten(_LANE, shape[::-1])[::-1], strict=True))
        for site in found.sites:
            if site.buffer.scope is not scope or site.context.launch is not launch or site.context.parallel:
                continue
            access = Access(*site[:4])
            if site.exact and site.stmt not in inference.result.expansions and wanted(inference, site.stmt, access):
                loop = site.context.loops[-1]
                vector = isinstance(loop.stmt, For) and loop.stmt.kind in ("vectorized", "unroll")
                step = (loop.var, loop.extent.factor) if vector else None
                yield from _measured(facts, inference, site.stmt, site.stmt, access, lanes, step)
        for spread in inference.problem.spreads:
            if isinstance(spread.stmt, Parallel):
                yield from _in_loop(facts, inference, spread, scope, wanted)


def _is_predictable(inference: Inference, spread: Spread) -> bool:
    layout = inference.solution.layouts[spread]
    if layout.thread_count < WARP or any(isinstance(stmt, For) for stmt, _ in spread.body):
        return spread in inference.solution.fixed and layout.thread_count >= WARP
    return spread in inference.solution.fixed or layout == inference.search.usual(spread)


def _in_loop(facts: Facts, inference: Inference, spread: Spread, scope: Scope, wanted: Wanted) -> Iterator[WarpAccess]:
    assert isinstance(spread.stmt, Parallel)
    accesses = [
        (stmt, owner, access)
        for stmt, each in spread.body
        for owner in [stmt if spread.owner is spread.stmt else spread.owner]
        for access in each
        if access.region.buffer.scope is scope and access.exact and wanted(inference, owner, access)
    ]
    if accesses and _is_predictable(inference, spread):
        plan = inference.result.loops[spread.stmt]
        thread = _LANE + plan.layout.first
        values = {**plan.at(thread, 0).values, inference.problem.thread: thread}
        for stmt, owner, access in accesses:
            yield from _measured(facts, inference, stmt, owner, access, values, (spread.stmt.vars[-1], plan.vector))


def _measured(
    facts: Facts,
    inference: Inference,
    stmt: Stmt,
    owner: Stmt,
    access: Access,
    lanes: dict[Var, Expr],
    step: tuple[Var, int] | None,
) -> Iterator[WarpAccess]:
    """`lanes` gives the variables that differ within the warp; `step` is one that each lane runs that far along."""
    found, (buffer, starts, extents) = facts.of(survey), access.region
    starts = tuple(map(found.resolve, starts))
    if all(start.vars.isdisjoint(lanes) for start in starts) or any(extent.hi > 1 for extent in extents[:-1]):
        return
    # A stride that the caller passes in may well be 1.
    scaled = [atom for start in starts for atom, _ in terms_of(start)[0] if not atom.vars.isdisjoint(lanes)]
    if constant(buffer.strides[-1]) is None or any(not atom.vars <= found.loops.keys() for atom in scaled):
        return
    offset = inference.result.offset(buffer, starts)
    guards = [found.resolve(guard.condition) for guard in found.contexts[owner].guards]
    unseen = [node for node in (offset, *guards) if not node.pure or not node.vars.isdisjoint(found.lets)]
    if any(not facts.of(dependence).of(node).isdisjoint(lanes) for node in unseen):
        return
    width = constant(extents[-1]) or 1
    if step and step[0] in offset.vars and width == 1:
        width = gcd(step[1], max(1, 8 * CHUNK_BYTES // buffer.dtype.storage_bits))
        while width > 1 and not is_run(buffer.flatten(starts), step[0], width):
            width //= 2
    if all(_by_lane(facts, guard, lanes) == [1] * WARP for guard in guards if not guard.vars.isdisjoint(lanes)):
        offsets = _by_lane(facts, offset, lanes)
        if offsets:
            yield WarpAccess(inference, buffer, owner, stmt.origin.at(access.part), offsets, width)


def _by_lane(facts: Facts, node: Expr, lanes: dict[Var, Expr]) -> list[int] | None:
    """The value in each lane, in the first block and the first iteration of every other loop."""
    found = facts.of(survey)
    values = dict(lanes)
    for var in node.vars - lanes.keys():
        size = index(max(var.lo, min(var.hi, _TYPICAL_SIZE * var.factor)))
        values[var] = size if var not in found.loops and var not in found.lets and var.hi >= _TYPICAL_SIZE else ZERO
    node = substitute(node, values)
    pieces = pieces_of(node, _LANE) if node.dtype.is_integer else None
    if pieces is not None and len(pieces) == len(terms_of(node)[0]):
        start = terms_of(node)[1]
        return [start + sum([lane // place % extent * by for place, extent, by in pieces]) for lane in range(WARP)]
    each = [value_at(node, {_LANE: lane}) for lane in range(WARP)]
    return None if None in each else [value or 0 for value in each]
