"""When each on-chip buffer holds data that is still needed, in `Survey.positions`."""

from collections.abc import Sequence
from typing import NamedTuple

from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.sites import Site, survey
from tile_compiler.facts import Facts
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.statements import For, If, Parallel, Section, Stmt, While


class Lifetime(NamedTuple):
    """Both ends are included."""

    first: int
    last: int

    def overlaps(self, other: "Lifetime") -> bool:
        return self.first <= other.last and other.first <= self.last


def mentions(facts: Facts) -> dict[Buffer, Lifetime]:
    """From the first access to the last: what any allocator must keep, so the basis for a lower bound."""
    return {
        storage: Lifetime(sites[0].position, sites[-1].position)
        for storage, sites in facts.of(survey).by_storage.items()
        if storage.scope is not Scope.GLOBAL
    }


def lifetimes(facts: Facts) -> dict[Buffer, Lifetime]:
    """Ranges outside which a buffer's bytes can be reused, given a barrier between the two uses.

    Asynchronous operations are not followed to their waits.
    """
    found = facts.of(survey)
    result = {}
    for storage, (first, last) in facts.of(mentions).items():
        sites = found.by_storage[storage]
        declared = found.contexts[found.allocations[storage]].parents if storage in found.allocations else ()
        for site in sites:
            for parent in site.context.parents:
                if _concurrent(facts, parent):
                    # Other threads may be anywhere in the statements beside this one.
                    first, last = 0, len(found.positions) - 1
                elif parent not in declared and _carries(parent, sites):
                    first, last = min(first, found.positions[parent]), max(last, found.ends[parent])
        result[storage] = Lifetime(first, last)
    return result


def _concurrent(facts: Facts, stmt: Stmt) -> bool:
    """Part of the block runs it, for long enough to have a loop of its own, while the rest goes on."""
    if not isinstance(stmt, If) or facts.of(dependence).uniform(stmt.condition):
        return False
    return any(isinstance(inner, For | While | Section) for block in stmt.blocks() for inner in block)


def _carries(loop: Stmt, sites: Sequence[Site]) -> bool:
    """The buffer may hold data from one iteration to the next, or be in use by two at once."""
    if not isinstance(loop, For | While | Parallel):
        return False
    if isinstance(loop, Parallel) or (isinstance(loop, For) and loop.stages > 0):
        return True
    if any(loop not in site.context.parents for site in sites):
        return True
    return not (sites[0].context.parents[-1] is loop and overwrites(sites[0]))


def overwrites(site: Site) -> bool:
    """The statement replaces all of the storage."""
    buffer = site.buffer
    whole = site.region == buffer.whole() and (buffer.base is None or buffer.bytes == buffer.storage.bytes)
    return site.mode == "write" and site.exact and whole
