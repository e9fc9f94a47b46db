"""Which element of a partly written buffer is both left out and needed."""

from tile_compiler.analysis.cells import unfold
from tile_compiler.analysis.proofs import decidable, known_conditions
from tile_compiler.analysis.sites import LoopKind, Site, survey
from tile_compiler.analysis.solver import Box, bounds, narrowed
from tile_compiler.facts import Facts
from tile_compiler.ir.arith import all_of, any_of, binary, counter, negate
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import FALSE, TRUE, Expr, Var
from tile_compiler.ir.statements import If, Store
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.reduce import Reduce
from tile_compiler.rules._clearing import adds


def offsets_of(element: tuple[Expr, ...], read: Site) -> frozenset[Var]:
    return frozenset().union(*((at - start).vars for at, start in zip(element, read.region.starts, strict=True)))


def element_that_matters(facts: Facts, read: Site) -> tuple[tuple[Expr, ...], Expr]:
    """Any element of the region, and when its value counts."""
    offsets = [counter("within", max(1, extent.lo)) for extent in read.region.shape]
    return read.region.element(offsets), _matters(facts, read, offsets)


def _matters(facts: Facts, read: Site, offsets: list[Var]) -> Expr:
    """Part of a tile is often left undefined and masked later, but not where it is added into, reduced or stored."""
    stmt = read.stmt
    if adds(facts, read):
        return TRUE
    if isinstance(stmt, Reduce) and read.part == "buffer":
        across = (offset for axis, offset in zip(read.region.axes, offsets, strict=True) if axis != stmt.dim)
        return all_of(binary("eq", offset, 0) for offset in across)
    if isinstance(stmt, Copy) and read.part == "src" and stmt.dst.buffer.scope is not Scope.GLOBAL:
        # A reduction takes a shared buffer through a fragment of its own.
        following = (site for site in facts.of(survey).by_storage[stmt.dst.buffer.storage] if site.stmt is not stmt)
        use = next((site for site in following if site.stmt.origin is stmt.origin and site.region == stmt.dst), None)
        return _matters(facts, use, offsets) if use and isinstance(use.stmt, Reduce) else FALSE
    if isinstance(stmt, Copy) and read.part == "src":
        tensor, target = stmt.dst.buffer, stmt.dst.element(offsets)
    elif isinstance(stmt, Store) and stmt.buffer.scope is Scope.GLOBAL:
        tensor, target = stmt.buffer, stmt.indices
    else:
        return FALSE
    # A workspace, or a tile that is padded for the hardware, is often stored whole.
    if facts.kernel.target.family.startswith("ascend") or not (
        tensor.storage in facts.kernel.outputs or read.buffer.scope is Scope.LOCAL
    ):
        return FALSE
    inside = (binary("lt", at, size) for at, size in zip(target, tensor.shape, strict=True))
    return all_of([*inside, *(binary("le", 0, at) for at in target)])


def misses(facts: Facts, write: Site, read: Site, element: tuple[Expr, ...]) -> Expr:
    """When this earlier write is skipped, or leaves out the element."""
    if not write.exact or write.buffer is not read.buffer or any(at.hi < 0 for at in (*write.region.starts, *element)):
        return FALSE
    kinds: tuple[LoopKind, ...] = (
        ("block", "serial", "thread") if read.buffer.scope is Scope.LOCAL else ("block", "serial")
    )
    common = read.context.variables(*kinds) & write.context.variables(*kinds)
    if facts.kernel.target.family == "other":
        common -= read.context.variables("block")  # On a CPU the blocks run in order, and share their buffers.
    reasons = []
    for guard in write.context.guards:
        condition = unfold(facts, guard.condition)
        if isinstance(guard.stmt, If) and condition.vars <= common and decidable(facts, condition):
            reasons.append(negate(condition))
    box: Box = {}
    narrowed(known_conditions(facts, write.context), box)
    for start, extent, at in zip(write.region.starts, write.region.extents, element, strict=True):
        if decidable(facts, at := unfold(facts, at), offsets_of(element, read)):
            first, last = bounds(unfold(facts, start), box)
            reasons += [binary("lt", at, first), binary("le", last + extent.hi, at)]
    return any_of(reasons)
