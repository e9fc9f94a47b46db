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

import ast
from collections.abc import Iterator
from typing import NamedTuple

from tile_compiler.analysis.proofs import evidence, holds
from tile_compiler.analysis.sites import Loop, Site, inactive_uses, may_write, survey
from tile_compiler.analysis.solver import Budget
from tile_compiler.analysis.strides import first_gap
from tile_compiler.facts import Facts
from tile_compiler.findings import Edit, Finding, Fix, finding
from tile_compiler.ir.arith import any_of, binary, product
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Expr, Var, constant, terms_of
from tile_compiler.ir.printer import show
from tile_compiler.ir.statements import Launch, Parallel
from tile_compiler.rules._text import call_at, dialect_prefix, statements_around
from tile_compiler.syntax.tree import Statement, walk

SEVERITY = "error"

Slab = dict[int, range]
"""Indices along some axes, and everything along the rest."""

_STEPS_PER_KERNEL = 120


class Write(NamedTuple):
    site: Site
    starts: tuple[Expr, ...]


def check(facts: Facts) -> Iterator[Finding]:
    found, budget = facts.of(survey), Budget(_STEPS_PER_KERNEL)
    blamed = set()
    for output in facts.kernel.outputs:
        writes = [site for site in found.by_storage.get(output, ()) if may_write(site)]
        plain = all(site.exact and site.mode != "read" and site.buffer is output for site in writes)
        if not writes or not plain or inactive_uses(facts, output):
            continue
        stores = [Write(site, tuple(map(found.resolve, site.region.starts))) for site in writes]
        if any(start.hi < 0 for store in stores for start in store.starts):
            continue
        for slab in _suspects(output, stores):
            if all(_misses(facts, store, slab, budget) for store in stores):
                report = _report(facts, output, stores, slab)
                if report.span not in blamed:
                    blamed.add(report.span)
                    yield report
                break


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
    if all(store.site.context.guards for store in stores):
        yield from ({axis: range(at, at + 1)} for axis, size in sizes.items() for at in (size - 1, 0))
    for first, size in sizes.items():
        for second in (axis for axis in sizes if axis > first):
            if all(_same_atom(store.starts[first], store.starts[second]) for store in stores):
                corners = ((0, sizes[second] - 1), (size - 1, 0))
                yield from ({first: range(i, i + 1), second: range(j, j + 1)} for i, j in corners)


def _same_atom(a: Expr, b: Expr) -> bool:
    return not {atom for atom, _ in terms_of(a)[0]}.isdisjoint(atom for atom, _ in terms_of(b)[0])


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
    axis, span = next(iter(slab.items()))
    last = max(stores, key=lambda store: store.starts[axis].hi)
    reach = last.starts[axis].hi + last.site.region.extents[axis].hi
    loop, stride = _outermost(facts, last.starts[axis])
    places = [(store.site.origin, "stored here") for store in stores[:3]]
    places.append((output.origin, "declared as an output here"))
    because = [origin for store in stores for origin in evidence(store.site)]
    problem = f"{missed} of the output is never written"
    if loop and len(slab) == 1 and span.start == reach and span.stop == constant(output.shape[axis]):
        steps = f"`{loop.var.name}` takes {show(loop.extent)} steps of {stride}, which reach {reach} of {span.stop}"
        rounded = len(span) < stride
        advice = "round its extent up with `T.ceildiv`" if rounded else f"it needs {-(-span.stop // stride)}"
        fix = _round_up(facts, loop) if rounded else None
        message = f"{problem}: {steps}; {advice}"
        return finding("grid-coverage", loop.stmt.origin, message, related=places, because=because, fix=fix)
    places += [(loop.stmt.origin, "the stores range over this") for loop in stores[0].site.context.loops]
    (origin, _), *related = {origin: (origin, note) for origin, note in places}.values()
    message = f"{problem}, so the caller gets stale memory there; check this index against the grid and the tile's size"
    return finding("grid-coverage", origin, message, related=related, because=because)


def _show_span(span: range) -> str:
    return str(span.start) if len(span) == 1 else f"{span.start}:{span.stop}"


def _outermost(facts: Facts, start: Expr) -> tuple[Loop | None, int]:
    """The loop that moves the index in the longest steps."""
    for atom, scale in terms_of(start)[0][:1]:
        if isinstance(atom, Var) and scale > 0:
            return facts.of(survey).loops.get(atom), scale
    return None, 0


def _round_up(facts: Facts, loop: Loop) -> Fix | None:
    line, call = call_at(facts, loop.stmt.origin) or (None, None)
    variables = loop.stmt.block_vars if isinstance(loop.stmt, Launch) else (loop.var,)
    variables = loop.stmt.vars if isinstance(loop.stmt, Parallel) else variables
    launch = facts.of(survey).contexts[loop.stmt].launch or loop.stmt
    prefix = dialect_prefix(facts, launch.origin)
    if not line or not call or not prefix or loop.var not in variables or len(call.args) != len(variables):
        return None
    node, safe = call.args[variables.index(loop.var)], True
    if isinstance(node, ast.Name) and (definition := _definition(facts, line, node.id)):
        (line, node), safe = definition, False  # The name may have other uses.
    if not isinstance(node, ast.BinOp) or not isinstance(node.op, ast.FloorDiv) or "#" in line.source(node):
        return None
    text = f"{prefix}ceildiv({line.source(node.left)}, {line.source(node.right)})"
    return Fix(f"Round up with `{text}`", (Edit(line.span(node), text),), safe)


def _definition(facts: Facts, use: Statement, name: str) -> tuple[Statement, ast.expr] | None:
    """The only assignment to the name in the functions around its use."""
    found = [
        (line, node.value)
        for line in walk(statements_around(facts, use.header_span)[:1])
        for node in line.nodes
        if isinstance(node, ast.Assign) and [getattr(target, "id", None) for target in node.targets] == [name]
    ]
    return found[0] if len(found) == 1 else None
