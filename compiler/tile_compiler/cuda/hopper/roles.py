"""Decides whether a launch is warp-specialised, and what its producer must compute.

We specialise the launches that TileLang does, where one thread can do all the fetching by TMA, and can work
out where to fetch from without the others.
"""

from collections.abc import Iterable
from typing import NamedTuple

from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.sites import survey
from tile_compiler.cuda.context import Lowering
from tile_compiler.cuda.effects import has_effect
from tile_compiler.cuda.hopper.instructions import WARP_GROUP_THREADS
from tile_compiler.cuda.hopper.tiles import Misfit
from tile_compiler.cuda.hopper.tma import Transfer, miss, plan_transfer
from tile_compiler.cuda.pipelines import Pipeline, pipelines
from tile_compiler.ir.arith import loads, walk
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import Call, Expr
from tile_compiler.ir.statements import For, If, Jump, Stmt
from tile_compiler.ir.traverse import statements
from tile_compiler.layout.producers import producers
from tile_compiler.ops.async_group import WaitGroup
from tile_compiler.ops.barrier import Barrier
from tile_compiler.ops.mbarrier import InitBarriers
from tile_compiler.ops.scalars import SCALAR_FUNCTIONS
from tile_compiler.targets import MAX_THREADS, WARP


class Roles(NamedTuple):
    pipeline: Pipeline
    transfers: list[Transfer]
    path: set[Stmt]
    """What the producer runs on the way to its copies: the loops and branches around them, and `Let`s."""


def plan_roles(lowering: Lowering) -> Roles | None:
    """Where a pipeline falls back to `cp.async`, its loop and copies get a note of why."""
    facts, launch = lowering.facts, lowering.launch
    found = facts.of(survey)
    candidates = [each for loop, each in facts.of(pipelines).items() if found.contexts[loop].launch is launch]
    if not candidates:
        return None
    pipeline, *later = candidates
    for stmt in (stmt for each in later for stmt in each.producers):
        miss(lowering, stmt.origin, "only the first pipelined loop of a launch can have a producer")
    try:
        if facts.kernel.pass_configs.get("tl.disable_warp_specialized"):
            raise Misfit("`tl.disable_warp_specialized` is set")
        transfers = [plan_transfer(lowering, stmt) for stmt in pipeline.producers]
        expected = facts.of(producers).get(launch)
        if expected is None or expected.loop is not pipeline.loop:
            raise Misfit("TileLang is not known to add producer warps to this kernel")
        _check_launch(lowering, pipeline)
        return Roles(pipeline, transfers, _path(lowering, pipeline))
    except Misfit as misfit:
        for stmt in (pipeline.loop, *pipeline.producers):
            miss(lowering, stmt.origin, str(misfit))
        return None


def describe(pipeline: Pipeline) -> str:
    stages = pipeline.loop.stages
    return f"{stages} stage{'s' * (stages > 1)} of {', '.join(f'`{b.name}`' for b in pipeline.producers.values())}"


def _counts_all_threads(stmt: Stmt) -> bool:
    """Whether it would wait for the producers too, or has an asynchronous protocol of its own."""
    if isinstance(stmt, Barrier):
        return stmt.id is not None or stmt.group in ("grid", "cluster")
    if isinstance(stmt, InitBarriers) or (isinstance(stmt, WaitGroup) and stmt.unit == "wgmma"):
        return True
    calls = (part for node in stmt.expressions() for part in walk(node, skip_pure=True) if isinstance(part, Call))
    return any(
        call.name == "call_extern" or SCALAR_FUNCTIONS[call.name].kind == "block"
        for call in calls
        if not call.functional
    )


def _check_launch(lowering: Lowering, pipeline: Pipeline) -> None:
    launch, found = lowering.launch, lowering.facts.of(survey)
    threads, *others = (extent.lo for extent in launch.threads)
    if max(others, default=1) > 1 or threads % WARP or threads + WARP_GROUP_THREADS > MAX_THREADS:
        raise Misfit("the block has no room for a producer warp group after its own warps")
    for stmt in statements(launch.body):
        if isinstance(stmt, Jump) or _counts_all_threads(stmt):
            raise Misfit(f"line {stmt.origin.span.line} needs every thread of the block to take the same path")
    inside = range(found.positions[pipeline.loop], found.ends[pipeline.loop] + 1)
    for storage in pipeline.producers.values():
        if any(site.position not in inside for site in found.by_storage[storage]):
            raise Misfit(f"`{storage.name}` is also used outside the loop")


def _path(lowering: Lowering, pipeline: Pipeline) -> set[Stmt]:
    found, uniform = lowering.facts.of(survey), lowering.facts.of(dependence).uniform
    launch = lowering.launch
    written = {s.buffer.storage for s in found.sites if s.mode != "read" and s.context.launch is launch}
    path: set[Stmt] = set()

    def need(stmt: Stmt, nodes: Iterable[Expr]) -> None:
        path.add(stmt)
        for node in nodes:
            buffers = [load.buffer for load in loads(node)]
            private = any(buffer.scope is not Scope.GLOBAL or buffer.storage in written for buffer in buffers)
            if private or has_effect(node) or not uniform(node):
                raise Misfit(f"a producer warp could not work out line {stmt.origin.span.line} by itself")
            for var in node.vars:
                if (let := found.lets.get(var)) and let not in path and found.contexts[let].launch:
                    need(let, [let.value])

    for stmt in pipeline.producers:
        need(stmt, stmt.expressions())
        if any(site.buffer.storage in written for site in found.by_statement[stmt] if site.mode == "read"):
            raise Misfit(f"the kernel also writes the tensor that line {stmt.origin.span.line} reads")
        parents = found.contexts[stmt].parents
        for parent in parents[parents.index(launch) + 1 :]:
            if not isinstance(parent, For | If):
                raise Misfit(f"the loop is inside the `while` of line {parent.origin.span.line}")
            need(parent, parent.expressions())
    return path
