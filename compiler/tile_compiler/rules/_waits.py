"""Results of asynchronous operations that are read before their wait."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from tile_compiler.analysis.collisions import may_overlap, must_overlap
from tile_compiler.analysis.proofs import evidence
from tile_compiler.analysis.sites import Site, exclusive, inactive_uses, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.arith import substitute
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import FALSE, ZERO, Expr, Var, constant
from tile_compiler.ir.statements import Evaluate, For, Op, Opaque, Stmt
from tile_compiler.ops.async_group import CommitGroup, WaitGroup
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.ops.mbarrier import InitBarriers, MBarrier
from tile_compiler.rules._text import switched_off


class Completion(NamedTuple):
    unit: str | None
    """Of the groups that it joins, or None if it flips an mbarrier."""
    wait: str


_MBARRIER = Completion(None, "T.mbarrier_wait_parity")
_COMPLETIONS = {
    "T.ptx_cp_async": Completion("cp_async", "T.ptx_wait_group(0)"),
    "T.async_copy": Completion("cp_async", "T.ptx_wait_group(0)"),
    "T.tma_copy": _MBARRIER,
    "T.tcgen05_gemm": _MBARRIER,
}
"""`T.wgmma_gemm` is left out: ptxas adds a wait of its own before the result's registers are used."""


def missing_waits(facts: Facts) -> Iterator[Finding]:
    found = facts.of(survey)
    explained: set[Stmt] = set()
    waits = cache(lambda completion: [stmt for stmt in found.contexts if _may_wait(stmt, completion)])
    for write in found.sites:
        op = write.stmt
        completion = _COMPLETIONS.get(op.name) if write.mode == "write" and isinstance(op, Op) else None
        if not completion or not isinstance(op, Op) or write.buffer.scope is Scope.GLOBAL:
            continue
        # A pipeline adds the waits for the copies in it.
        if not isinstance(op, Gemm) and any(map(_is_pipeline, write.context.parents)):
            continue
        read = _first_read(facts, write)
        if read and read.stmt not in explained and (report := _unawaited(facts, op, write, read, waits(completion))):
            explained.add(read.stmt)
            yield report


def _is_pipeline(stmt: Stmt) -> bool:
    return isinstance(stmt, For) and (stmt.stages > 0 or bool(stmt.options.get("order")))


def _first_read(facts: Facts, write: Site) -> Site | None:
    found = facts.of(survey)
    for site in found.by_storage[write.buffer.storage]:
        # Products that add into one accumulator run in order.
        chained = isinstance(site.stmt, Gemm) and isinstance(write.stmt, Gemm) and site.part == "C"
        follows = site.position > write.position and site.mode == "read" and site.exact and not chained
        if follows and may_overlap(site.region, write.region) and not exclusive(found, site.stmt, write.stmt):
            return site
    return None


def _may_wait(stmt: Stmt, completion: Completion) -> bool:
    match stmt:
        case WaitGroup():
            return stmt.unit == completion.unit
        case MBarrier():
            return stmt.action == "mbarrier_wait_parity"
        case Intrinsic():
            return "wait" in stmt.function
    return isinstance(stmt, Opaque | Evaluate) or _is_pipeline(stmt)


def _unawaited(facts: Facts, op: Op, write: Site, read: Site, waits: list[Stmt]) -> Finding | None:
    found, completion = facts.of(survey), _COMPLETIONS[op.name]
    waits = [stmt for stmt in waits if stmt not in write.context.parents]
    if isinstance(op, Copy) and op.barrier and not op.is_remote and _never_awaited(facts, op.barrier.buffer):
        waits = [stmt for stmt in waits if not isinstance(stmt, MBarrier)]
    between = [stmt for stmt in waits if write.position < found.positions[stmt] < read.position]
    problem = f"`{read.buffer.name}` is read before `{op.name}` has finished writing it"
    related = [(write.origin, "started here")]
    if waits:
        # Under a condition of its own, the read may come only after a wait that is later in the text.
        plain = all(
            guard in write.context.guards or found.contexts[guard.stmt].parallel for guard in read.context.guards
        )
        first_turn = dict.fromkeys(read.context.variables("serial") - write.context.variables("serial"), ZERO)
        starts = tuple(substitute(found.resolve(start), first_turn) for start in read.region.starts)
        region = read.region._replace(starts=starts)
        if (
            not plain
            or not write.exact
            or not must_overlap(facts, write.region, region, read.context.variables("parallel"))
        ):
            return None
        between = [wait for wait in between if not _skipped(facts, wait, first_turn)]
        if not all(_leaves_pending(facts, write, read, wait, completion) for wait in between):
            return None
        related += [(wait.origin, "this lets the latest groups keep running") for wait in between[-1:]]
    return finding(
        "pipeline-hazard",
        read.origin,
        f"{problem}. Call `{completion.wait}` first.",
        related=related,
        because=[
            *switched_off((branch.origin for branch in facts.kernel.inactive), read.stmt.origin, write.stmt.origin),
            *(evidence(read) + evidence(write) if waits else ()),
        ],
        any_size=not waits,
    )


def _skipped(facts: Facts, wait: Stmt, turn: Mapping[Var, Expr]) -> bool:
    found = facts.of(survey)
    return any(substitute(found.resolve(guard.condition), turn) is FALSE for guard in found.contexts[wait].guards)


def _never_awaited(facts: Facts, barrier: Buffer) -> bool:
    """Waiting on some other barrier says nothing of the copies that signal this one."""
    uses = (site.stmt for site in facts.of(survey).by_storage[barrier.storage])
    return not inactive_uses(facts, barrier.storage) and all(
        isinstance(stmt, Copy | InitBarriers) or (isinstance(stmt, MBarrier) and stmt.action != "mbarrier_wait_parity")
        for stmt in uses
    )


def _leaves_pending(facts: Facts, write: Site, read: Site, wait: Stmt, completion: Completion) -> bool:
    """The wait allows more groups to be running than have been committed since the write's own."""
    found = facts.of(survey)
    if not isinstance(wait, WaitGroup) or completion.unit != "cp_async":
        return False
    commits = [
        stmt
        for stmt in list(found.contexts)[write.position + 1 : found.positions[wait]]
        if (isinstance(stmt, CommitGroup) and stmt.unit == wait.unit)
        or (isinstance(stmt, Copy) and stmt.kind == "async_copy")
    ]
    # Each runs once on the way to the first read, unless it is in a loop that ends before that.
    straight = write.context.loops == read.context.loops[: len(write.context.loops)] and all(
        set(found.contexts[stmt].loops) <= set(read.context.loops) for stmt in (*commits, wait)
    )
    return straight and len(commits) < (constant(wait.pending) or 0)
