"""Accesses by two pipes of a core that nothing can order. Any flag that might, whatever its id, excuses them."""

from collections.abc import Iterator

from tile_compiler.analysis.proofs import evidence
from tile_compiler.analysis.sites import Site, Survey, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Edit, Finding, Fix, finding
from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.expr import Load
from tile_compiler.ir.statements import Block, For, If, Jump, Opaque, Parallel, Section, Stmt, While
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.ascend.cores import is_compound, is_vector_function, moved, pipe_of
from tile_compiler.ops.ascend.hardware import (
    OWNERS,
    Pipe,
    is_950,
)
from tile_compiler.ops.ascend.runs import first_element, is_contiguous
from tile_compiler.ops.ascend.sync import CrossFlag, Flag, PipeBarrier, SyncAll
from tile_compiler.ops.ascend.transfer import Transfer
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.rules._text import dialect_prefix, statements_around
from tile_compiler.source import Span


def between_pipes(facts: Facts) -> Iterator[Finding]:
    for launch in facts.kernel.launches:
        walk = _Walk(facts)
        walk.block(launch.body, [])
        yield from walk.findings.values()


def overlap(found: Survey, a: Region, b: Region) -> bool:
    """True if they share an element for every value of their variables."""
    if a.buffer is b.buffer:
        spans = list(zip(a.starts, a.extents, b.starts, b.extents, strict=True))
    elif is_contiguous(a) and is_contiguous(b):
        one, other = a.buffer.dtype.storage_bits, b.buffer.dtype.storage_bits
        spans = [(first_element(a) * one, a.size * one, first_element(b) * other, b.size * other)]
    else:
        return False
    return all(found.resolve(x - y - m).hi < 0 and found.resolve(y - x - n).hi < 0 for x, n, y, m in spans)


def _depends(found: Survey, earlier: Site, later: Site) -> bool:
    """One of them reads what the other writes."""
    if earlier.buffer.storage is not later.buffer.storage or (earlier.mode == "read") == (later.mode == "read"):
        return False
    return overlap(found, earlier.region, later.region) and not (earlier.mode == "read" and _reloads(found, later))


def _reloads(found: Survey, write: Site) -> bool:
    """It is the tile's only write, and always brings the same values."""
    sides = moved(write.stmt)
    if not sides or sides[0].buffer.scope is not Scope.GLOBAL:
        return False
    touching = (*found.by_storage[sides[0].buffer.storage], *found.by_storage[write.buffer.storage])
    starts = [found.resolve(start) for side in sides for start in side.starts]
    steady = all(start.pure and start.vars.isdisjoint(write.context.variables("serial")) for start in starts)
    return steady and all(site is write or site.mode == "read" for site in touching)


class _Running:
    """An access that may not have finished."""

    def __init__(self, site: Site, pipe: Pipe) -> None:
        self.site, self.pipe = site, pipe
        self.ordered: set[Pipe] = {pipe}
        """The pipes that may have waited for it."""
        self.signalled: set[tuple[Pipe, Pipe]] = set()


class _Walk:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._found, self._newer = facts, facts.of(survey), is_950(facts.kernel)
        self.findings: dict[Stmt, Finding] = {}

    def block(self, block: Block, running: list[_Running], record: bool = True) -> list[_Running]:
        for stmt in block:
            if isinstance(stmt, If):
                running = self._branch(stmt, running, record)
            elif isinstance(stmt, For | While):
                running = self._loop(stmt, running, record)
            elif isinstance(stmt, Section) and is_compound(stmt):
                running = self.block(stmt.body, running if self._newer else [], record)
            elif isinstance(stmt, Jump):
                running = []
            else:
                running = self._statement(stmt, running, record)
        return running

    def _branch(self, stmt: If, running: list[_Running], record: bool) -> list[_Running]:
        """The branch may first be taken in a later iteration, so only this iteration's accesses are known to run."""
        loops = [parent for parent in self._found.contexts[stmt].parents if isinstance(parent, For | While)]
        start, here = self._found.positions[loops[-1]] if loops else -1, self._found.positions[stmt]
        recent = [each for each in running if start < each.site.position < here]
        for block in stmt.blocks() if record else ():
            self.block(block, recent)
        for inner in statements((stmt,)):
            running = self._after(inner, running)
        return running

    def _loop(self, loop: For | While, running: list[_Running], record: bool) -> list[_Running]:
        running = self.block(loop.body, running, record)
        if record and isinstance(loop, For) and loop.extent.hi > 1:
            inner = {each.var for each in statements((loop,)) if isinstance(each, For)}
            steady = [each for each in running if _variables(self._found, each.site).isdisjoint(inner)]
            self.block(loop.body, steady, record=False)
        return running

    def _statement(self, stmt: Stmt, running: list[_Running], record: bool) -> list[_Running]:
        running = self._after(stmt, running)
        pipe = pipe_of(stmt) if running or record else None
        if pipe is None or pipe == "S":
            return running
        inner = (site for each in statements((stmt,)) for site in self._found.by_statement[each])
        sites = [site for site in inner if site.buffer.scope in OWNERS and site.exact]
        fed = isinstance(stmt, Gemm) and stmt.a.buffer.scope is Scope.L1
        if fed:
            running = _order(running, ("MTE2", "M"), ("FIX", "M"))
        for site in sites:
            for each in running:
                if pipe not in each.ordered and _depends(self._found, each.site, site):
                    self.findings.setdefault(each.site.stmt, self._finding(each, site, pipe))
        running = running + [_Running(site, pipe) for site in sites if record]
        return _order(running, ("M", "MTE2"), ("M", "FIX")) if fed else running

    def _after(self, stmt: Stmt, running: list[_Running]) -> list[_Running]:
        if not running or self._may_wait_for_all(stmt):
            return []
        if isinstance(stmt, Flag):
            pair = stmt.source, stmt.target
            for each in running:
                if stmt.action == "set" and stmt.source in each.ordered:
                    each.signalled.add(pair)
                elif stmt.action == "wait" and pair in each.signalled:
                    each.ordered.add(stmt.target)
        elif isinstance(stmt, CrossFlag) and stmt.pipe and stmt.action == "set":
            # The other core's answer then holds up every pipe.
            for each in running:
                if stmt.pipe in each.ordered:
                    each.signalled.add(("ALL", "ALL"))
        elif isinstance(stmt, CrossFlag):
            return [each for each in running if ("ALL", "ALL") not in each.signalled]
        elif isinstance(stmt, Transfer) and stmt.tile:
            return _order(running, ("MTE2", "V"), ("MTE3", "V"), ("V", "MTE2"))
        return [each for each in running if "S" not in each.ordered]

    def _may_wait_for_all(self, stmt: Stmt) -> bool:
        if isinstance(stmt, PipeBarrier):
            return stmt.pipe == "ALL"
        if isinstance(stmt, SyncAll | Opaque | Intrinsic) or (self._newer and isinstance(stmt, Gemm)):
            return True
        # The compilers put barriers around the scalar unit's accesses to UB.
        if any(map(is_vector_function, self._found.contexts[stmt].parents)):
            return False
        scalar = (
            site for site in self._found.by_statement[stmt] if isinstance(site.part, Load) or site.part == "target"
        )
        return not self._found.contexts[stmt].parallel and any(site.buffer.scope in OWNERS for site in scalar)

    def _finding(self, earlier: _Running, later: Site, pipe: Pipe) -> Finding:
        name, first = later.buffer.name, earlier.pipe
        flags = [f'T.{step}_flag("{first.lower()}", "{pipe.lower()}", 0)' for step in ("set", "wait")]
        if self._newer:
            flags = [f'T.ascend_{step}_flag("{first}_{pipe}", 0)' for step in ("set", "wait")]
        does, did = ("reads", "writing") if later.mode == "read" else ("writes", "reading")
        when = " in the iteration before" * (earlier.site.position >= later.position)
        return finding(
            "ascend-missing-sync",
            later.origin,
            f"Pipe {pipe} {does} `{name}` while pipe {first} may still be {did} it{when}. "
            f"Put `{flags[0]}` and `{flags[1]}` between the two, or turn automatic sync on.",
            related=[(earlier.site.origin, f"{first} starts {did} `{name}` here")],
            because=evidence(later),
            any_size=all(site.region == site.buffer.whole() for site in (earlier.site, later)) and not when,
            fix=self._barrier_before(later),
        )

    def _barrier_before(self, site: Site) -> Fix | None:
        """A barrier, unlike a flag, cannot collide with the ids in use."""
        loops = [each for each in site.context.parents if isinstance(each, Parallel) or is_vector_function(each)]
        span, prefix = (*loops, site.stmt)[0].origin.span, dialect_prefix(self._facts, site.buffer.storage.origin)
        line = statements_around(self._facts, span)[-1]
        indent = self._facts.lines(span.path)[line.line - 1][: line.column - 1]
        if not prefix or indent.strip() or span.path != site.buffer.storage.origin.span.path:
            return None
        call = prefix + ('ascend_pipe_barrier("PIPE_ALL")' if self._newer else "barrier_all()")
        start = Span(span.path, line.line, line.column, line.line, line.column)
        return Fix(f"Insert `{call}`", (Edit(start, f"{call}\n{indent}"),), safe=True)


def _variables(found: Survey, site: Site) -> frozenset[object]:
    return frozenset(var for start in site.region.starts for var in found.resolve(start).vars)


def _order(running: list[_Running], *pairs: tuple[Pipe, Pipe]) -> list[_Running]:
    for source, target in pairs:
        for each in running:
            if source in each.ordered:
                each.ordered.add(target)
    return running
