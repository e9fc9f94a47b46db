"""Barriers in shared memory that wait for more arrivals than they can get."""

from collections.abc import Iterator

from tile_compiler.analysis.proofs import evidence, find
from tile_compiler.analysis.sites import Site, inactive_uses, survey
from tile_compiler.analysis.threads import Threads
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.arith import binary
from tile_compiler.ir.expr import Expr, constant
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.mbarrier import InitBarriers, MBarrier

_ARRIVALS = ("mbarrier_arrive", "mbarrier_arrive_expect_tx")
_NO_ARRIVAL = ("mbarrier_wait_parity", "mbarrier_expect_tx")
_WAITS_EXAMINED = 4


def starved_barriers(facts: Facts) -> Iterator[Finding]:
    found = facts.of(survey)
    for stmt, context in found.contexts.items():
        if (
            not isinstance(stmt, InitBarriers)
            or stmt.cluster
            or not context.launch
            or inactive_uses(facts, stmt.buffer)
        ):
            continue
        threads = Threads(context.launch)
        uses = [site for site in found.by_storage[stmt.buffer] if site.stmt is not stmt]
        if threads.count and all(map(_is_counted, uses)) and "cluster_dims" not in context.launch.options:
            waits = [use for use in uses if getattr(use.stmt, "action", None) == "mbarrier_wait_parity"]
            reports = (_starved(facts, stmt, threads, wait, uses) for wait in waits[:_WAITS_EXAMINED])
            yield from [report for report in reports if report][:1]


def _is_counted(use: Site) -> bool:
    """We know how many arrivals it makes. A TMA load only adds bytes to wait for."""
    if isinstance(use.stmt, MBarrier):
        return use.stmt.action in _ARRIVALS + _NO_ARRIVAL and use.stmt.block is None and not use.context.parallel
    return isinstance(use.stmt, Copy) and use.stmt.kind == "tma_copy" and not use.stmt.is_remote


def _trips(site: Site) -> list[Expr]:
    return [loop.extent for loop in site.context.loops if loop.kind == "serial"]


def _starved(facts: Facts, init: InitBarriers, threads: Threads, wait: Site, uses: list[Site]) -> Finding | None:
    if not isinstance(wait.stmt, MBarrier) or wait.stmt.value is None:
        return None
    arrivals = [use for use in uses if isinstance(use.stmt, MBarrier) and use.stmt.action in _ARRIVALS]
    # An arrival in other loops than the wait's may come several times for each of its turns.
    if any(_trips(arrival) != _trips(wait)[: len(_trips(arrival))] for arrival in arrivals):
        return None
    slot = constant(wait.region.starts[0])
    counts = init.counts[slot : slot + 1] if slot is not None and 0 <= slot < len(init.counts) else init.counts
    expected = min(count.lo for count in counts)
    arriving = sum(threads.reaching(facts, arrival.context).bit_count() for arrival in arrivals)
    # A wait for parity 1 passes a fresh barrier at once.
    if arriving >= expected or find(facts, wait.context, binary("eq", wait.stmt.value, 0)) is None:
        return None
    name = init.buffer.name
    problem = f"`{name}` waits for {expected} arrivals, but " + (f"only {arriving} come" if arriving else "none comes")
    advice = "Make its count the number of threads that arrive." if arriving else f"Call `T.barrier_arrive({name})`."
    return finding(
        "divergent-barrier",
        wait.origin,
        f"{problem}, so this wait never ends. {advice}",
        related=[(init.origin, "the count is set here"), *((each.origin, "arrives here") for each in arrivals[:3])],
        because=[origin for site in (wait, *arrivals) for origin in evidence(site)],
    )
