"""The stores miss part of a declared output.

`out_idx` and `T.empty` do not clear the tensor, so the caller gets stale memory there. The usual cause is a grid or a
loop that is rounded down. Round up with `T.ceildiv`: TileLang masks the part of a tile that overhangs a tensor.

Bad:

```python
import tilelang
import tilelang.language as T


@tilelang.jit
def double(x):
    x: T.Tensor((1000,), "float32")
    y = T.empty((1000,), "float32")
    with T.Kernel(1000 // 256, threads=128) as blk:
        for i in T.Parallel(256):
            y[blk * 256 + i] = x[blk * 256 + i] * 2
    return y
```

Good:

```python
import tilelang
import tilelang.language as T


@tilelang.jit
def double(x):
    x: T.Tensor((1000,), "float32")
    y = T.empty((1000,), "float32")
    with T.Kernel(T.ceildiv(1000, 256), threads=128) as blk:
        for i in T.Parallel(256):
            y[blk * 256 + i] = x[blk * 256 + i] * 2
    return y
```
"""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from tile_compiler.analysis.cells import unfold
from tile_compiler.analysis.proofs import evidence, holds
from tile_compiler.analysis.sites import Loop, Site, inactive_uses, may_write, survey
from tile_compiler.analysis.solver import Budget
from tile_compiler.analysis.strides import first_gap
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.arith import any_of, binary, product
from tile_compiler.ir.buffers import Buffer, row_major
from tile_compiler.ir.expr import Expr, Var, constant, terms_of
from tile_compiler.ir.printer import show
from tile_compiler.rules._rounding import behind, round_up
from tile_compiler.rules._text import misnamed, written_indices
from tile_compiler.syntax.tree import WORD

SEVERITY = "error"
SUPERSEDES = ("grid-size",)

Slab = dict[int, range]
"""Indices along some axes, and everything along the rest."""

_STEPS_PER_KERNEL = 120
_SUSPECTS_PER_OUTPUT = 24


class Write(NamedTuple):
    site: Site
    starts: tuple[Expr, ...]


class Shortfall(NamedTuple):
    loop: Loop
    stride: int
    reach: int
    size: int

    @property
    def rounded(self) -> bool:
        """Less than one step is missing."""
        return self.size - self.reach < self.stride


def check(facts: Facts) -> Iterator[Finding]:
    found, budget = facts.of(survey), Budget(_STEPS_PER_KERNEL)
    blamed = set()
    for output in facts.kernel.outputs:
        writes = [site for site in found.by_storage.get(output, ()) if may_write(site)]
        target = writes[0].buffer if writes else output
        plain = all(site.exact and site.mode != "read" and site.buffer is target for site in writes)
        if not writes or not plain or inactive_uses(facts, output) or not _names_all_of(target, output):
            continue
        stores = [Write(site, tuple(unfold(facts, start) for start in site.region.starts)) for site in writes]
        if any(start.hi < 0 for store in stores for start in store.starts):
            continue
        for slab in () if misnamed(facts) else islice(_suspects(target, stores), _SUSPECTS_PER_OUTPUT):
            if all(_misses(facts, store, slab, budget) for store in stores):
                report = _report(facts, target, stores, slab)
                if report.span not in blamed:
                    blamed.add(report.span)
                    yield report
                break


def _names_all_of(view: Buffer, output: Buffer) -> bool:
    """Each of its elements is a different part of the output."""
    return view is output or (
        view.bytes is not None and view.bytes == output.bytes and view.strides == row_major(view.shape)
    )


def _suspects(output: Buffer, stores: list[Write]) -> Iterator[Slab]:
    """The parts that would be missed if any is: the ends of each axis, gaps between tiles, and corners."""
    sizes = {axis: size for axis, extent in enumerate(output.shape) if (size := constant(extent))}
    for axis, size in sizes.items():
        spans = [(store.starts[axis], store.site.region.extents[axis].hi) for store in stores]
        if (end := max(start.hi + width for start, width in spans)) < size:
            yield {axis: range(max(end, 0), size)}
        if (begin := min(start.lo for start, _ in spans)) > 0:
            yield {axis: range(min(begin, size))}
        for gap in {first_gap(start, width) for start, width in spans} | {s.hi + width for s, width in spans}:
            if gap is not None and 0 <= gap < size:
                yield {axis: range(gap, gap + 1)}
    if all(
        store.site.context.guards or any(loop.extent.hi < 1 for loop in store.site.context.loops) for store in stores
    ):
        yield from ({axis: range(at, at + 1)} for axis, size in sizes.items() for at in (size - 1, 0))
    if len(sizes) > 2 and any(_move_together(*pair) for pair in pairwise(stores[0].starts)):
        yield {axis: range(size - 1, size) for axis, size in sizes.items()}
    for first, size in sizes.items():
        for second in (axis for axis in sizes if axis > first):
            if all(_move_together(store.starts[first], store.starts[second]) for store in stores):
                corners = ((0, sizes[second] - 1), (size - 1, 0), (size - 1, sizes[second] - 1))
                yield from ({first: range(i, i + 1), second: range(j, j + 1)} for i, j in corners)


def _move_together(a: Expr, b: Expr) -> bool:
    return not a.vars.isdisjoint(b.vars)


def _misses(facts: Facts, store: Write, slab: Slab, budget: Budget) -> bool:
    outside = []
    for axis, span in slab.items():
        start, extent = store.starts[axis], store.site.region.extents[axis]
        outside += [binary("le", span.stop, start), binary("le", start + extent, span.start)]
    return holds(facts, store.site.context, any_of(outside), budget)


def _report(facts: Facts, output: Buffer, stores: list[Write], slab: Slab) -> Finding:
    axes = [_show_span(slab[axis]) if axis in slab else ":" for axis in range(len(output.shape))]
    count = product(len(slab[axis]) if axis in slab else size for axis, size in enumerate(output.shape))
    missed = f"`{output.name}[{', '.join(axes)}]`" + (f" ({show(count)} elements)" if count.lo > 1 else "")
    places = {store.site.stmt.origin: (store.site.origin, "stored here") for store in stores[:3]}
    places[output.storage.origin] = output.storage.origin, "declared as an output here"
    for loop in stores[0].site.context.loops:
        places[loop.stmt.origin] = loop.stmt.origin, "the stores range over this"
    because = [origin for store in stores for origin in evidence(store.site)]
    problem = f"{missed} of the output is never written"
    shortfalls = {axis: short for axis in range(len(axes)) if (short := _shortfall(facts, output, stores, axis))}
    if len(slab) == 1 and (short := shortfalls.get(min(slab))):
        loop, stride, reach, size = short
        steps = f"`{loop.var.name}` takes {show(loop.extent)} steps of {stride}, which reach {reach} of {size}"
        advice = "Round its extent up with `T.ceildiv`" if short.rounded else f"It needs {-(-size // stride)}"
        rivals = (each for each in stores[0].site.context.loops if each.kind == loop.kind == "block")
        if other := next((each for each in rivals if constant(each.extent) == -(-size // stride)), None):
            advice += f", as `{other.var.name}` has: the two may be swapped" * (not short.rounded)
        fix = round_up(facts, [each.loop for each in shortfalls.values() if each.rounded]) if short.rounded else None
        origin, _ = places.pop(loop.stmt.origin, (loop.stmt.origin, ""))
        message = f"{problem}: {steps}. {advice}."
        return finding("grid-coverage", origin, message, related=places.values(), because=because, fix=fix)
    (origin, _), *related = places.values()
    blocks = (loop for loop in stores[0].site.context.loops if loop.kind == "block")
    at_the_end = all(span.stop == constant(output.shape[axis]) for axis, span in slab.items())
    if at_the_end and len(slab) > 1 and any(round_up(facts, [loop]) for loop in blocks):
        message = f"{problem}. If the grid is rounded down, round it up with `T.ceildiv`."
        return finding("grid-coverage", origin, message, related=related, because=because)
    message = (
        f"{problem}, so the caller gets stale memory there. Check this index against the grid and the tile's size."
    )
    return finding("grid-coverage", origin, message, related=related, because=because)


def _show_span(span: range) -> str:
    return str(span.start) if len(span) == 1 else f"{span.start}:{span.stop}"


def _shortfall(facts: Facts, output: Buffer, stores: list[Write], axis: int) -> Shortfall | None:
    """If whole tiles follow each other along the axis but stop early, the loop that moves them."""
    last = max(stores, key=lambda store: store.starts[axis].hi)
    start, size = last.starts[axis], constant(output.shape[axis])
    reach = start.hi + last.site.region.extents[axis].hi
    atom, stride = next(iter(terms_of(start)[0]), (None, 0))
    loop = facts.of(survey).loops.get(atom) if isinstance(atom, Var) else None
    # The variable of a loop that runs once is 0, and so is no longer in the index.
    for line, index in written_indices(facts, last.site)[axis : axis + 1] if size and reach < size else ():
        home, value = behind(facts, line, index)
        words = WORD.findall(home.source(value))
        for each in reversed(last.site.context.loops):
            if each.extent.hi == 1 and each.var.name in words:
                loop, stride = each, reach
    trips = constant(loop.extent) if loop and stride > 0 else None
    return Shortfall(loop, stride, reach, size) if loop and trips and size and trips * stride <= reach < size else None
