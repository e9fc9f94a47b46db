"""Sums and counts that lose terms although no two particular iterations can be shown to meet."""

from collections.abc import Iterator
from math import prod

from tile_compiler.analysis.cells import unfold
from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.proofs import evidence
from tile_compiler.analysis.sites import Site, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import Binary, Load
from tile_compiler.ir.statements import Store
from tile_compiler.rules._races import compounds


def lost_updates(facts: Facts) -> Iterator[Finding]:
    for read in facts.of(survey).sites:
        store = read.stmt
        if isinstance(store, Store) and read.part is Load(store.buffer, store.indices) and read.context.launch:
            private = store.buffer.scope in (Scope.LOCAL, Scope.VAR)
            if report := _partial_total(facts, read, store) if private else _crowded(facts, read, store):
                yield report


def _threads(site: Site) -> int:
    return prod(loop.extent.lo for loop in site.context.loops if loop.kind == "thread")


def _partial_total(facts: Facts, read: Site, update: Store) -> Finding | None:
    """Each thread adds up its own iterations, and then one thread's share is stored as if it were the whole."""
    found, loop = facts.of(survey), read.context.parallel
    extreme = isinstance(update.value, Binary) and update.value.op in ("min", "max")
    if not loop or not (extreme or compounds(update.value, read.part)) or _threads(read) < 2:
        return None
    sites = found.by_storage[read.buffer.storage]
    inside = [site for site in sites if site.context.parallel is loop]
    others = [site for site in found.by_statement[update] if site.buffer is not read.buffer]
    # The loop must be spread over the threads, which one that runs on a replicated fragment is not.
    plain = (
        not any(site.buffer.scope is Scope.FRAGMENT for stmt in loop.body for site in found.by_statement[stmt])
        and read.context.parents[-1] is loop
    )
    varies = any(start.vars & set(loop.vars) for site in others for start in site.region.starts)
    use = next((site for site in sites if site.position > found.ends[loop]), None)
    if not plain or not varies or any(site.stmt is not update for site in inside) or loop.options or not use:
        return None
    store, threads = use.stmt, read.context.variables("thread")
    if not isinstance(store, Store) or store.buffer.scope not in (Scope.GLOBAL, Scope.SHARED) or use.context.parallel:
        return None
    if prod(extent.lo for extent in loop.extents) < _threads(read) or not facts.of(dependence).is_plain(store.value):
        return None
    if any(threads & facts.of(dependence).of(index) for index in store.indices) or use.part is not read.part:
        return None
    if not all(guard in read.context.guards or _picks_one(facts, guard.condition) for guard in use.context.guards):
        return None
    return finding(
        "parallel-race",
        update.origin.at("target"),
        f"Each of the {_threads(read)} threads has its own `{read.buffer.name}` and runs only some of the iterations, "
        f"so what is stored in `{store.buffer.name}` is one thread's share. Use `T.reduce_sum` and its like on a "
        "fragment, or `T.alloc_reducer`.",
        related=[(use.origin, "stored here"), (loop.origin, "the iterations come from here")],
        because=evidence(read),
    )


def _picks_one(facts: Facts, condition: object) -> bool:
    return isinstance(condition, Binary) and condition.op == "eq" and condition.a in facts.of(survey).loops


def _crowded(facts: Facts, read: Site, update: Store) -> Finding | None:
    """A histogram with fewer bins than threads: whatever the data is, two threads update one bin."""
    buffer, context = update.buffer, read.context
    if buffer.scope is not Scope.SHARED or context.guards or not compounds(update.value, read.part):
        return None
    indices = [unfold(facts, index) for index in update.indices]
    if all(index.pure and index.vars.isdisjoint(facts.of(survey).lets) for index in indices):
        return None
    bins = prod(min(index.hi - index.lo + 1, size.hi) for index, size in zip(indices, buffer.shape, strict=True))
    rivals = min(
        _threads(read), prod(extent.lo for extent in context.parallel.extents) if context.parallel else 1 << 10
    )
    if bins >= rivals or facts.of(dependence).uniform(indices[-1]):
        return None
    return finding(
        "parallel-race",
        update.origin.at("target"),
        f"{rivals} threads update at most {bins} elements of `{buffer.name}` at once, so two of them read and then "
        "write the same one, and one can undo the other's update. Use `T.atomic_add`.",
        because=evidence(read),
    )
