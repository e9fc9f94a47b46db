"""Chooses the blocks that the interpreter runs, when running all would take too long."""

from math import prod
from typing import NamedTuple

import numpy as np

from tile_compiler.interpreter.cost import cost_of
from tile_compiler.interpreter.execution import needs_whole_grid
from tile_compiler.interpreter.numbers import Array
from tile_compiler.interpreter.tensors import Scalars, sizes_of
from tile_compiler.ir.arith import substitute
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.expr import Expr, Var, index, terms_of
from tile_compiler.ir.statements import Launch, Let
from tile_compiler.ir.traverse import statements

QUICK = 20_000_000
"""A budget in `Cost.steps`, of about a tenth of a second."""
THOROUGH = 30 * QUICK

_INDIVISIBLE = 100 * QUICK
"""What the least sample that tells anything may cost, whatever the budget."""


class Sample(NamedTuple):
    blocks: Array
    total: int
    partial: frozenset[Buffer] = frozenset()
    """Tensors to which blocks outside the sample also add."""


def _updates(launch: Launch) -> dict[Buffer, list[Region]]:
    names: dict[Var, Expr] = {}
    found: dict[Buffer, list[Region]] = {}
    for stmt in statements(launch.body):
        if isinstance(stmt, Let):
            names[stmt.var] = substitute(stmt.value, names)
        accesses = stmt.accesses()
        read = {access.region.buffer for access in accesses if access.mode == "read" and not access.exact}
        for region, mode, *_ in accesses:
            # What is both read and written through an address may be an atomic too.
            if region.buffer.scope is Scope.GLOBAL and (
                mode == "atomic" or (mode == "write" and region.buffer in read)
            ):
                starts = tuple(index(substitute(start, names)) for start in region.starts)
                found.setdefault(region.buffer.storage, []).append(region._replace(starts=starts))
    return found


def _separates(variable: Var, regions: list[Region]) -> bool:
    """Whether blocks that differ in this variable never update the same element."""
    if any(region.buffer is not regions[0].buffer for region in regions):
        return False
    for axis in range(len(regions[0].starts)):
        steps = {dict(terms_of(region.starts[axis])[0]).get(variable, 0) for region in regions}
        step = steps.pop()
        rests = [(region.starts[axis] - variable * step, region.extents[axis]) for region in regions]
        if not steps and max(rest.hi + extent.hi for rest, extent in rests) - min(r.lo for r, _ in rests) <= abs(step):
            return True
    return False


def spread(total: int, count: int) -> Array:
    """The last, where ragged edges are, then the first, then some in between."""
    if count >= total:
        return np.arange(total)
    between = 1 + np.random.default_rng(0).choice(total - 2, max(0, count - 2), replace=False)
    return np.sort(np.concatenate(([total - 1, 0][:count], between)))


def choose_blocks(launch: Launch, scalars: Scalars, budget: int, least: int) -> Sample:
    """Blocks that add to the same elements are taken together, or not at all. The sample may be empty."""
    grid, steps = sizes_of(launch.grid, scalars), cost_of(launch, scalars).steps
    total = max(0, prod(grid))
    if total * steps <= budget:
        return Sample(np.arange(total), total)
    if needs_whole_grid(launch):
        return Sample(np.arange(total if total * steps <= _INDIVISIBLE else 0), total)
    tied, group, partial = [False] * len(grid), 1, frozenset[Buffer]()
    for tensor, regions in _updates(launch).items():
        wider = [
            already or not _separates(name, regions) for already, name in zip(tied, launch.block_vars, strict=True)
        ]
        size = prod(extent for extent, together in zip(grid, wider, strict=True) if together)
        if size == group or size * steps <= max(budget, _INDIVISIBLE):
            tied, group = wider, size
        else:
            partial |= {tensor}
    groups = spread(total // group, max(least if group == 1 else 1, budget // (steps * group)))
    blocks, members = np.zeros((len(groups), group), int), np.arange(group)
    for axis, (extent, together) in enumerate(zip(grid, tied, strict=True)):
        if together:
            members, position = np.divmod(members, extent)
        else:
            groups, position = np.divmod(groups, extent)
        blocks += (position if together else position[:, None]) * prod(grid[:axis])
    return Sample(blocks.ravel(), total, partial)
