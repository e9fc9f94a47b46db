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
from tile_compiler.ir.expr import Binary, Load, constant
from tile_compiler.ir.statements import Store
from tile_compiler.rules._races import compounds, predicted_layout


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
    if not loop or read.context.parents[-1] is not loop or not (extreme or compounds(update.value, read.part)):
        return None
    later = (site for site in found.by_storage[read.buffer.storage] if site.position > found.positions[loop])
    use = next((site for site in later if site.stmt is not update), None)
    if not use or use.part is not read.part or not _stores_as_the_blocks(facts, use, read):
        return None
    terms = (start for site in found.by_statement[update] for start in site.region.starts)
    if all(start.vars.isdisjoint(loop.vars) for start in terms):
        return None
    layout = predicted_layout(facts, loop)
    if not layout or constant(layout.owner(loop.vars)) is not None:
        return None
    return finding(
        "parallel-race",
        update.origin.at("target"),
        f"Each of the {_threads(read)} threads has its own `{read.buffer.name}` and runs only some of the iterations, "
        f"so what is stored in memory is one thread's share. Use `T.reduce_sum` and its like on a "
        "fragment, or `T.alloc_reducer`.",
        related=[(use.origin, "stored here"), (loop.origin, "the iterations come from here")],
        because=evidence(read),
    )


def _stores_as_the_blocks(facts: Facts, use: Site, update: Site) -> bool:
    """The statement puts the value in one place for all threads, without combining it with theirs."""
    store, depends = use.stmt, facts.of(dependence)
    if not isinstance(store, Store) or store.buffer.scope not in (Scope.GLOBAL, Scope.SHARED) or use.context.parallel:
        return False
    threads = use.context.variables("thread")
    further = (guard.condition for guard in use.context.guards if guard not in update.context.guards)
    picks_one = all(isinstance(each, Binary) and each.op == "eq" and each.a in threads for each in further)
    return picks_one and depends.is_plain(store.value) and all(map(depends.uniform, store.indices))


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
