"""`T.Parallel` loops that tilelang-ascend turns into transfers."""

from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.expr import ONE, Cast, Expr, Load
from tile_compiler.ir.statements import Block, Let, Parallel, Stmt, Store
from tile_compiler.ir.traverse import map_blocks
from tile_compiler.ops.ascend.hardware import BLOCK, PATHS
from tile_compiler.ops.copy import Copy


def swept(loop: Parallel, element: Load) -> Region | None:
    """The slice that the element runs through, if each variable moves one axis by one, in the loop's order."""
    starts = list(element.indices)
    extents: list[Expr] = [ONE] * len(starts)
    previous = -1
    for var, extent in zip(loop.vars, loop.extents, strict=True):
        axes = [axis for axis, start in enumerate(starts) if var in start.vars]
        if extent is ONE and not axes:
            continue
        if len(axes) != 1 or axes[0] <= previous or var in (starts[axes[0]] - var).vars:
            return None
        (previous,) = axes
        starts[previous], extents[previous] = starts[previous] - var, extent
    own = {*loop.vars, *(stmt.var for stmt in loop.body if isinstance(stmt, Let))}
    if any(not own.isdisjoint(start.vars) or not start.pure for start in starts):
        return None
    return Region(element.buffer, tuple(starts), tuple(extents))


def _as_copy(loop: Parallel, stmt: Stmt) -> Copy | None:
    if not isinstance(stmt, Store):
        return None
    value = stmt.value.value if isinstance(stmt.value, Cast) else stmt.value
    if not isinstance(value, Load) or (value is not stmt.value and value.buffer.scope is not Scope.L0C):
        return None
    path = value.buffer.scope, stmt.buffer.scope
    source, target = swept(loop, value), swept(loop, Load(stmt.buffer, stmt.indices))
    if not (source and target) or path not in PATHS or Scope.GLOBAL not in path:
        return None
    if stmt.buffer.scope is Scope.L1 and len(source.starts) == len(target.starts) == 2:
        # tilelang-ascend fills all of the matrix, whatever the loop's extents.
        return Copy(stmt.origin, source._replace(extents=stmt.buffer.shape), stmt.buffer.whole())
    # A DMA needs aligned rows in UB, where a loop may place elements anywhere.
    tile = target if source.buffer.scope is Scope.GLOBAL else source
    return Copy(stmt.origin, source, target) if tile.buffer.scope is not Scope.UB or starts_on_blocks(tile) else None


def starts_on_blocks(tile: Region) -> bool:
    steps = (tile.buffer.flatten(tile.starts), *(tile.buffer.strides[axis] for axis in tile.axes[:-1]))
    return not any(step.factor * tile.buffer.dtype.storage_bits % (8 * BLOCK) for step in steps)


def with_copies(block: Block) -> Block:
    """Replaces each loop that only moves elements between global memory and tiles."""
    result: list[Stmt] = []
    for stmt in block:
        if isinstance(stmt, Parallel):
            work = [each for each in stmt.body if not (isinstance(each, Let) and each.value.pure)]
            copies = [copy for each in work if (copy := _as_copy(stmt, each))]
            result += copies if work and len(copies) == len(work) else (stmt,)
        else:
            result.append(map_blocks(stmt, with_copies))
    return tuple(result)
