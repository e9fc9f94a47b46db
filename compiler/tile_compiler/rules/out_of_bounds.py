"""An access to an on-chip buffer, or a constant index into a tensor, is outside the buffer.

TileLang guards the computed indices of global tensors, so a tile may overhang one. It guards nothing else: the
access reaches a neighbouring buffer, or the part that does not fit is dropped. The message gives an iteration that
really runs. An index that is always negative counts from the end, but one that only starts negative does not.

Bad:

```python
import tilelang.language as T


@T.prim_func
def differences(x: T.Tensor((128,), "float32"), y: T.Tensor((127,), "float32")):
    with T.Kernel(1, threads=128):
        line = T.alloc_shared((128,), "float32")
        T.copy(x, line)
        for i in T.Parallel(128):
            y[i] = line[i + 1] - line[i]
```

Good:

```python
import tilelang.language as T


@T.prim_func
def differences(x: T.Tensor((128,), "float32"), y: T.Tensor((127,), "float32")):
    with T.Kernel(1, threads=128):
        line = T.alloc_shared((128,), "float32")
        T.copy(x, line)
        for i in T.Parallel(127):
            y[i] = line[i + 1] - line[i]
```
"""

import ast
from collections.abc import Iterator

from tile_compiler.analysis.cells import unfold
from tile_compiler.analysis.proofs import context_of, evidence, find
from tile_compiler.analysis.sites import Site, survey
from tile_compiler.analysis.solver import Budget, Point, fixed
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.arith import all_of, binary
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import ONE, Expr, constant
from tile_compiler.ir.printer import show, show_region, show_shape
from tile_compiler.rules._text import show_point, written_indices
from tile_compiler.syntax.tree import WORD

SEVERITY = "error"
SUPERSEDES = ("block-race", "grid-coverage", "layout-conflict", "parallel-race", "uninitialized-read")

_STEPS_PER_KERNEL = 300
_STEPS_PER_INDEX = 100
_STEPS_AT_LEAST = 4


def check(facts: Facts) -> Iterator[Finding]:
    budget = Budget(_STEPS_PER_KERNEL)
    # One loop that is too long, or one buffer that is too small, puts many accesses out of bounds.
    explained: dict[object, bool] = {}
    for site in facts.of(survey).sites:
        if site.exact and not explained.get(site.buffer):
            for axis in range(len(site.region.starts)):
                # One hard index must not use up the steps that a plain one after it needs.
                allowance = Budget(_STEPS_PER_INDEX if budget.steps > 0 else _STEPS_AT_LEAST)
                budget.steps -= allowance.steps
                point = _witness(facts, site, axis, allowance)
                budget.steps += allowance.steps
                if point is not None:
                    causes = (site.buffer, site.stmt, *site.region.starts[axis].vars)
                    found = _report(facts, site, axis, point)
                    # What holds only for a sample must not hide what holds for all arguments.
                    if not any(explained[cause] or found.sampled for cause in causes if cause in explained):
                        yield found
                    explained |= {cause: explained.get(cause) or not found.sampled for cause in causes}
                    break


def _witness(facts: Facts, site: Site, axis: int, budget: Budget) -> Point | None:
    start, extent, size = site.region.starts[axis], site.region.extents[axis], _size(site.buffer, axis)
    if (start.lo >= 0 and start.hi + extent.hi <= size.lo) or (start.hi < 0 <= start.lo + size.lo):
        return None
    if site.buffer.scope is not Scope.GLOBAL:
        start = unfold(facts, start)
    else:
        if constant(start) is None or not _written_as_constant(facts, site, axis):
            return None
        extent = ONE
    if site.buffer.scope is Scope.FRAGMENT and _shaped_by_its_loops(facts, site.buffer):
        return None
    context = context_of(site)
    past_end = all_of((binary("lt", size - start - extent, 0), binary("lt", 0, extent)))
    point = find(facts, context, past_end, budget)
    if point is not None or start.lo >= 0:
        return point
    if start.hi < 0:
        return find(facts, context, binary("lt", start + size, 0), budget)
    # Where the conditions prove it negative it counts from the end, and a tile's halo is masked.
    if extent is ONE and find(facts, context, binary("le", 0, start), budget) is not None:
        return find(facts, context, binary("lt", start, 0), budget)
    return None


def _size(buffer: Buffer, axis: int) -> Expr:
    """A flat window into another buffer works as a pointer does, and reaches to that buffer's end."""
    whole = buffer.storage.bytes
    if buffer.base is None or len(buffer.shape) > 1 or whole is None:
        return buffer.shape[axis]
    return binary("max", buffer.shape[axis], whole * 8 // buffer.dtype.storage_bits - buffer.offset)


def _shaped_by_its_loops(facts: Facts, fragment: Buffer) -> bool:
    """TileLang ignores the declared shape of a fragment that only equal loops index, with just their variables."""
    sites = facts.of(survey).by_storage[fragment.storage]
    loops = [loop for site in sites if (loop := site.context.parallel) and site.region.starts == loop.vars]
    return len(loops) == len(sites) and len({loop.extents for loop in loops}) == 1


def _written_as_constant(facts: Facts, site: Site, axis: int) -> bool:
    """A slice is masked. We fold the variable of a loop that runs once, whereas TileLang guards it like any other."""
    once = {loop.var.name for loop in site.context.loops if loop.var.lo == loop.var.hi}
    indices = written_indices(facts, site)
    sliced = len(indices) == len(site.region.starts) and isinstance(indices[axis][1], ast.Slice)
    return not sliced and once.isdisjoint(WORD.findall(facts.text(site.origin.span)))


def _report(facts: Facts, site: Site, axis: int, point: Point) -> Finding:
    found, buffer = facts.of(survey), site.buffer
    start, extent = unfold(facts, site.region.starts[axis]), unfold(facts, site.region.extents[axis])
    first = fixed(start, point)
    reached = first if first.hi < 0 or buffer.scope is Scope.GLOBAL else fixed(start + extent - 1, point)
    variables = (start.vars | extent.vars) & found.loops.keys()
    when = f" when `{show_point(point, variables)}`" if variables else ""
    message = (
        f"`{show_region(site.region)}` reaches index {show(reached)}{_axis(buffer, axis)}{when}, "
        f"but {_extent(buffer)}. Keep the index within `0 .. {show(buffer.shape[axis] - 1)}`, or enlarge it."
    )
    related = [(buffer.origin, f"`{buffer.name}` gets its shape here")]
    loops = dict.fromkeys(loop.stmt for loop in site.context.loops if loop.var in variables)
    related += [(loop.origin, "the index ranges over this") for loop in loops]
    return finding("out-of-bounds", site.origin, message, related=related, because=evidence(site))


def _axis(buffer: Buffer, axis: int) -> str:
    return f" of axis {axis}" if len(buffer.shape) > 1 else ""


def _extent(buffer: Buffer) -> str:
    shape = show_shape(buffer.shape)
    return (
        f"`{buffer.name}` is {shape}"
        if len(buffer.shape) > 1
        else f"`{buffer.name}` has {shape} element{'s' * (shape != '1')}"
    )
