"""Whether what a statement reads can make any difference outside the chip."""

from tile_compiler.analysis.sites import may_write, survey
from tile_compiler.facts import Facts
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.statements import Stmt


def escapes(facts: Facts, start: Stmt) -> bool:
    """False only if it flows into nothing but on-chip buffers. A branch, a name, a print or a call may let it out."""
    found = facts.of(survey)
    pending, reached = [start], set[Buffer]()
    while pending:
        targets = [site for site in found.by_statement[pending.pop()] if may_write(site)]
        if not targets or any(site.buffer.scope is Scope.GLOBAL or not site.exact for site in targets):
            return True
        for storage in {site.buffer.storage for site in targets} - reached:
            reached.add(storage)
            pending += [site.stmt for site in found.by_storage[storage] if site.mode == "read"]
    return False
