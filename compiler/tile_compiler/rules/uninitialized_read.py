"""An on-chip buffer is read where no write can have come first.

Registers and shared memory start with whatever they last held, which is often zero in a small test and NaN in
production. `T.gemm`, `+=` and a reduction with `clear=False` all read their target. Branches on the thread index run
side by side, so a write in one of them may precede a read in another. `T.alloc_var` starts at zero.
An output from `out_idx` or `T.empty` does not, so it is reported too if the kernel only ever adds into it.
A part of a buffer that no write covers is reported only where it is added into, reduced over or stored in an output.
A copy or computation whose result never leaves the chip is left alone.

Bad:

```python
import tilelang.language as T


@T.prim_func
def gram(x: T.Tensor((64, 256), "float16"), out: T.Tensor((64, 64), "float32")):
    with T.Kernel(1, threads=128):
        tile = T.alloc_shared((64, 64), "float16")
        acc = T.alloc_fragment((64, 64), "float32")
        for step in T.serial(4):
            T.copy(x[0, step * 64], tile)
            T.gemm(tile, tile, acc, transpose_B=True)
        T.copy(acc, out)
```

Good:

```python
import tilelang.language as T


@T.prim_func
def gram(x: T.Tensor((64, 256), "float16"), out: T.Tensor((64, 64), "float32")):
    with T.Kernel(1, threads=128):
        tile = T.alloc_shared((64, 64), "float16")
        acc = T.alloc_fragment((64, 64), "float32")
        T.clear(acc)
        for step in T.serial(4):
            T.copy(x[0, step * 64], tile)
            T.gemm(tile, tile, acc, transpose_B=True)
        T.copy(acc, out)
```
"""

from collections.abc import Iterator
from itertools import permutations

from tile_compiler.analysis.cells import unfold
from tile_compiler.analysis.collisions import may_overlap
from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.escapes import escapes
from tile_compiler.analysis.liveness import overwrites
from tile_compiler.analysis.proofs import context_of, evidence, find
from tile_compiler.analysis.sites import Context, Site, core_of, exclusive, inactive_uses, may_write, survey
from tile_compiler.analysis.solver import Point
from tile_compiler.analysis.strides import injective
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.arith import all_of, binary, negate
from tile_compiler.ir.buffers import Buffer, Scope, static
from tile_compiler.ir.expr import FALSE, TRUE, Expr, Var
from tile_compiler.ir.printer import show_region
from tile_compiler.ir.statements import Assume, Evaluate
from tile_compiler.ops.ascend.annotation import PinAddress
from tile_compiler.ops.atomic import Atomic, AtomicTile
from tile_compiler.ops.gemm import Gemm
from tile_compiler.rules._clearing import adds, clear_before
from tile_compiler.rules._partial_writes import element_that_matters, misses, offsets_of
from tile_compiler.rules._text import misnamed, show_element, show_point, switched_off

SEVERITY = "error"
SUPERSEDES = ("layout-conflict",)
"""A fragment that nothing writes often has no layout either."""

_STARTS_DEFINED = (Scope.GLOBAL, Scope.VAR, Scope.BARRIER, Scope.DESCRIPTOR)
_PER_THREAD = (Scope.LOCAL, Scope.FRAGMENT)
_READS_EXAMINED = 8


def check(facts: Facts) -> Iterator[Finding]:
    found = facts.of(survey)
    yield from _added_to_outputs(facts)
    overlaid = _overlaid(facts) if facts.kernel.target.family.startswith("ascend") else ()
    for storage, sites in found.by_storage.items():
        if storage.scope in _STARTS_DEFINED or storage not in found.allocations or storage in overlaid:
            continue
        reports, reads = [], _early_reads(sites)
        writes = [site for site in sites if reads and may_write(site)]
        for site in reads:
            if report := _examine(facts, site, writes):
                reports.append(report)
                if not report.sampled:
                    break
        yield from sorted(reports, key=lambda report: bool(report.sampled))[:1]


def _added_to_outputs(facts: Facts) -> Iterator[Finding]:
    for output in facts.kernel.outputs:
        sites = facts.of(survey).by_storage.get(output, [])
        writes = [site for site in sites if may_write(site)]
        if not writes or inactive_uses(facts, output) or misnamed(facts):
            continue
        if all(_always_reads_first(facts, write) for write in writes) and any(adds(facts, site) for site in sites):
            yield finding(
                "uninitialized-read",
                writes[0].origin,
                f"This adds into the output `{output.name}`, which TileLang allocates without clearing it. "
                "Pass a zeroed tensor as an ordinary argument instead, or clear it in an earlier launch.",
                related=[(output.origin, "declared as an output here")],
                any_size=True,
            )


def _overlaid(facts: Facts) -> set[Buffer]:
    """The buffers that are given addresses in common, so that a write to one may be meant for another."""
    pins = [stmt for stmt in facts.of(survey).contexts if isinstance(stmt, PinAddress)]
    return {
        each.buffer.storage
        for a, b in permutations(pins, 2)
        if a.buffer.scope is b.buffer.scope and a.address <= b.address < a.address + (a.buffer.bytes or 1)
        for each in (a, b)
    }


def _early_reads(sites: list[Site]) -> list[Site]:
    """The reads before the first write that certainly fills the buffer."""
    reads = []
    for site in sites:
        if overwrites(site) and not site.context.guards:
            break
        stores = isinstance(site.stmt, Atomic) and site.stmt.kind == "store"
        discarded = isinstance(site.stmt, Evaluate) and site.stmt.value is site.part
        if site.mode != "write" and not stores and not discarded and (site.exact or isinstance(site.stmt, Gemm)):
            reads.append(site)
    return reads[:_READS_EXAMINED]


def _examine(facts: Facts, read: Site, writes: list[Site]) -> Finding | None:
    found = facts.of(survey)
    if read.mode == "read" and may_write(read):
        return None
    relevant = [write for write in writes if may_overlap(write.region, read.region)]
    if any(_alongside(facts, write, read) for write in relevant):
        return None
    before = [write for write in writes if write.position < read.position]
    earlier = [w for w in relevant if w.position < read.position and not exclusive(found, w.stmt, read.stmt)]
    # One fixed element beside the written ones is a part like any other, which may be masked.
    partial = earlier or (before and not read.region.axes and static(read.region.starts) is not None)
    element, needed = element_that_matters(facts, read) if partial else (read.region.starts, TRUE)
    missed = [needed]
    for write in earlier:
        missed.append(FALSE if missed[-1] is FALSE else misses(facts, write, read, element))
    if missed[-1] is FALSE:
        return None
    context = context_of(read)
    reads = negate(read.stmt.clear) if isinstance(read.stmt, Gemm) and read.part == "C" else TRUE
    starters = [write for write in relevant if not _always_reads_first(facts, write)]
    if not earlier and reads is TRUE and all(_comes_after(write, read, context) for write in starters):
        starters = []  # The first time that the read runs, whichever iteration that is, none of them has.
    first = [binary("eq", var, 0) for var in _carrying(read, starters)]
    point = find(facts, context, all_of([*missed, *first, reads]), free=offsets_of(element, read))
    if point is None or misnamed(facts, found.positions[found.allocations[read.buffer.storage]], read.position):
        return None
    # A missing clear is worth knowing of before the store has been typed.
    if not adds(facts, read) and not escapes(facts, read.stmt):
        return None
    return _report(facts, read, writes, point, missed, element if earlier else None)


def _report(
    facts: Facts, read: Site, writes: list[Site], point: Point, missed: list[Expr], element: tuple[Expr, ...] | None
) -> Finding:
    """`element` is given if earlier writes cover other parts of what is read."""
    found, buffer = facts.of(survey), read.buffer
    before = [write for write in writes if write.position < read.position]
    # A sampled thread count can turn off the branch of a producer that comes later in the text.
    in_order = buffer.scope in _PER_THREAD
    because = switched_off(inactive_uses(facts, buffer.storage), read.stmt.origin if in_order else None)
    if before:
        named = {var for part in (*missed, *read.region.starts) for var in part.vars if var in found.loops}
        when = f" when `{show_point(point, named)}`" if named else ""
        what = show_element(buffer, [unfold(facts, at) for at in element], point) if element is not None else None
        problem = f"`{what or show_region(read.region)}` is read{when}, but no earlier write reaches it"
        because += [origin for site in (read, *before) for origin in evidence(site)]
    elif adds(facts, read):
        problem = f"This adds into `{buffer.name}`, which nothing has initialised"
    else:
        problem = f"`{buffer.name}` is read before anything writes it"
    related = [(buffer.storage.origin, "allocated here, with undefined contents")]
    related += [
        (write.origin, "this write does not come first" if not before else "written here")
        for write in (before or [w for w in writes if w.stmt is not read.stmt])[:1]
    ]
    return finding(
        "uninitialized-read",
        read.origin,
        f"{problem}. {_advice(facts, read, buffer)}.",
        related=related,
        because=because,
        any_size=not before and not _may_clear_itself(facts, read),
        fix=clear_before(facts, read) if element is None else None,
    )


def _may_clear_itself(facts: Facts, read: Site) -> bool:
    """Whether it starts afresh is an expression, which other arguments may make true."""
    parts = read.stmt.origin.parts
    return any(facts.text(parts[name]) != "False" for name in ("clear", "clear_accum", "init") if name in parts)


def _advice(facts: Facts, read: Site, buffer: Buffer) -> str:
    a2 = facts.kernel.target.family == "ascend-a2"
    if buffer.scope is Scope.L0C and isinstance(read.stmt, Gemm):
        keyword = "init" if a2 else "clear_accum"
        return f"Pass `{keyword}=True` to the first product, or `{keyword}=(k == 0)` in a loop over `k`"
    if isinstance(read.stmt, Gemm) and read.part == "C" and read.stmt.clear is not FALSE:
        return "Make `clear_accum` true for the first product"
    if adds(facts, read):
        return f"Write `T.tile.fill({buffer.name}, 0)` first" if a2 else f"Write `T.clear({buffer.name})` first"
    return f"Copy into it first, or use {'`T.tile.fill`' if a2 else '`T.clear` or `T.fill`'}"


def _always_reads_first(facts: Facts, write: Site) -> bool:
    """As `total += x` does, so that it cannot be what gives the element its first value."""
    return any(
        site.mode != "write"
        and site.exact
        and site.region == write.region
        and context_of(site).guards == write.context.guards
        and not (site.mode == "read" and may_write(site))
        and not (isinstance(site.stmt, Atomic | AtomicTile) and site.stmt.kind == "store")
        for site in facts.of(survey).by_statement[write.stmt]
    )


def _comes_after(write: Site, read: Site, context: Context) -> bool:
    """Every way to the write leads through the read."""
    runs = all(loop in write.context.loops or loop.extent.lo > 0 for loop in context.loops)
    return write.position >= read.position and runs and set(context.guards) <= set(write.context.guards)


def _alongside(facts: Facts, write: Site, read: Site) -> bool:
    """The write may be made by other threads, cores or blocks, which are elsewhere in the text."""
    if write.stmt is read.stmt:
        return not write.exact and not isinstance(write.stmt, Gemm)
    if write.buffer.scope in _PER_THREAD:
        return False
    if write.buffer.scope is Scope.SHARED and facts.kernel.target.family == "ascend-950":
        return True  # Its scalar memory is there to pass values between cores.
    if (
        not write.exact
        and write.buffer.scope is Scope.SHARED
        and "cluster_dims" in getattr(write.context.launch, "options", ())
    ):
        return True
    mine, theirs = _roles(facts, read), _roles(facts, write)
    return bool(mine - theirs) and bool(theirs - mine)


def _roles(facts: Facts, site: Site) -> set[object]:
    """What sets the threads that get here apart from the rest of their block."""
    found = facts.of(survey)
    roles: set[object] = {core} if (core := core_of(site)) else set()
    for guard in site.context.guards:
        outside = not found.contexts[guard.stmt].parallel
        if outside and not isinstance(guard.stmt, Assume) and not facts.of(dependence).uniform(guard.condition):
            roles.add(guard)
    return roles


def _carrying(read: Site, writes: list[Site]) -> Iterator[Var]:
    """The loops in which an earlier iteration may have written what is read."""
    for loop in read.context.loops:
        inside = [write for write in writes if loop.stmt in write.context.parents]
        if inside and loop.kind in ("serial", "parallel"):
            others = read.context.variables("serial", "parallel")
            own = all(write.region == read.region for write in inside) and not read.region.axes
            if not (own and injective(read.region.starts, {loop.var}, others)):
                yield loop.var
