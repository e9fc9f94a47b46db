"""A tile that is given by its corner spans other axes than its index suggests.

`T.copy(Q[b, q0, h, 0], tile)` always spans the *last* axes of `Q`, here the heads and not the positions. The rows
past the last head are masked, so TileLang says nothing. This is reported when the index steps by the tile's size on
an axis that the tile does not span, and the tile is larger than the whole axis that it does span.

Bad:

```python
import tilelang.language as T


@T.prim_func
def one_head(q: T.Tensor((512, 8, 64), "float16"), out: T.Tensor((512, 64), "float16")):
    with T.Kernel(8, threads=128) as blk:
        tile = T.alloc_shared((64, 64), "float16")
        T.copy(q[blk * 64, 3, 0], tile)
        T.copy(tile, out[blk * 64, 0])
```

Good:

```python
import tilelang.language as T


@T.prim_func
def one_head(q: T.Tensor((512, 8, 64), "float16"), out: T.Tensor((512, 64), "float16")):
    with T.Kernel(8, threads=128) as blk:
        tile = T.alloc_shared((64, 64), "float16")
        T.copy(q[blk * 64 : blk * 64 + 64, 3, :], tile)
        T.copy(tile, out[blk * 64, 0])
```
"""

import ast
from collections.abc import Iterator

from tile_compiler.analysis.cells import unfold
from tile_compiler.analysis.proofs import evidence
from tile_compiler.analysis.sites import Site, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Edit, Finding, Fix, finding
from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.expr import ONE, Expr, Var, constant, terms_of
from tile_compiler.ir.printer import show, show_region, show_shape
from tile_compiler.ops.atomic import AtomicTile
from tile_compiler.ops.copy import Copy
from tile_compiler.rules._text import call_at, written_indices

SEVERITY = "warning"
SUPERSEDES = ("block-race", "grid-coverage", "out-of-bounds")


def check(facts: Facts) -> Iterator[Finding]:
    for site in facts.of(survey).sites:
        op = site.stmt
        if not isinstance(op, Copy | AtomicTile) or op.corner is None or site.part != op.corner:
            continue
        tile = op.dst if op.corner == "src" else op.src
        if site.buffer.scope is Scope.GLOBAL and isinstance(tile, Region) and (axes := _mix_up(facts, site.region)):
            spanned, meant = axes
            region, length = site.region, site.region.extents[spanned]
            extents = list(region.extents)
            extents[spanned], extents[meant] = ONE, length
            intended = region._replace(extents=tuple(extents))
            slices = _slices(facts, site, intended, tile)
            indices = written_indices(facts, site)
            written = ", ".join(slices.get(axis) or line.source(node) for axis, (line, node) in enumerate(indices))
            edits = tuple(Edit(indices[axis][0].span(indices[axis][1]), text) for axis, text in slices.items())
            shown = f"{site.buffer.name}[{written}]" if slices else show_region(intended)
            yield finding(
                "wrong-axis-copy",
                site.origin,
                f"A corner spans the last axes, so this {show_shape(region.shape)} tile takes {show(length)} entries "
                f"of axis {spanned} of `{site.buffer.name}`, which has only {show(site.buffer.shape[spanned])}, "
                f"while it is axis {meant} that steps by {show(length)}. Write the slice `{shown}`.",
                because=[*evidence(site), tile.buffer.origin],
                fix=Fix("Write the corner as a slice", edits) if edits else None,
            )


def _mix_up(facts: Facts, region: Region) -> tuple[int, int] | None:
    """The axis that the tile spans, and the one that it was meant to."""
    for spanned in region.axes:
        length = constant(region.extents[spanned])
        if length is None or length <= region.buffer.shape[spanned].hi:
            continue
        for meant in reversed(range(spanned)):
            if meant in region.axes:
                break
            if length in _steps(facts, region.starts[meant]):
                return spanned, meant
    return None


def _steps(facts: Facts, start: Expr, depth: int = 3) -> Iterator[int]:
    """The index's strides, also within a name such as `first = offsets[b] + bx * 64`."""
    lets = facts.of(survey).lets
    for atom, scale in terms_of(unfold(facts, start))[0]:
        yield abs(scale)
        if isinstance(atom, Var) and atom in lets and depth:
            yield from (abs(scale) * step for step in _steps(facts, lets[atom].value, depth - 1))


def _slices(facts: Facts, site: Site, intended: Region, tile: Region) -> dict[int, str]:
    """What to write on each spanned axis, or nothing if the corner is not written out here."""
    indices = written_indices(facts, site)
    if len(indices) != len(intended.starts):
        return {}
    other = next(each for each in facts.of(survey).by_statement[site.stmt] if each.region is tile)
    name = facts.text(other.origin.span)
    slices = {}
    for axis, own in zip(intended.axes, tile.axes, strict=True):
        line, node = indices[axis]
        start = line.source(node)
        if start == "0" and intended.extents[axis] is intended.buffer.shape[axis]:
            slices[axis] = ":"
            continue
        length = _length(facts, site, tile, own, name if name.isidentifier() else None)
        if not isinstance(node, ast.Name | ast.Constant | ast.Call | ast.Subscript) and not _is_arithmetic(node):
            return {}
        slices[axis] = f"{start} : {start} + {length}"
    return slices


def _is_arithmetic(node: ast.expr) -> bool:
    """It binds at least as tightly as `+`."""
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.FloorDiv | ast.Mod)


def _length(facts: Facts, site: Site, tile: Region, axis: int, name: str | None) -> str:
    """The tile's extent in the user's own words, so that the slice follows other arguments too."""
    if name is None or tile != tile.buffer.whole():
        return show(tile.extents[axis])
    match call_at(facts, tile.buffer.origin):
        case (line, ast.Call(args=[ast.Tuple(elts=shape) | ast.List(elts=shape), *_])):
            in_scope = tile.buffer.origin.calls == site.stmt.origin.calls and len(shape) == len(tile.extents)
            if in_scope and isinstance(shape[axis], ast.Name | ast.Constant):
                return line.source(shape[axis])
    return f"{name}.shape[{axis}]"
