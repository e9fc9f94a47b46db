"""Decides whether a launch is warp-specialised, and what its producer must compute.

We specialise the launches that TileLang does, where one thread can do all the fetching by TMA, and can work
out where to fetch from without the others.
"""

import re
from typing import NamedTuple

from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.sites import Survey, may_write, survey
from tile_compiler.cuda.context import Lowering
from tile_compiler.cuda.effects import has_effect
from tile_compiler.cuda.hopper.instructions import WARP_GROUP_THREADS
from tile_compiler.cuda.hopper.tiles import Misfit
from tile_compiler.cuda.hopper.tma import Transfer, miss, plan_transfer
from tile_compiler.cuda.pipelines import Pipeline, pipelines
from tile_compiler.ir.arith import loads, walk
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Call
from tile_compiler.ir.printer import show
from tile_compiler.ir.statements import Allocate, For, If, Jump, Launch, Stmt, Store
from tile_compiler.ir.traverse import statements
from tile_compiler.layout.producers import producers
from tile_compiler.ops.annotation import ImportSource
from tile_compiler.ops.async_group import WaitGroup
from tile_compiler.ops.barrier import Barrier
from tile_compiler.ops.mbarrier import InitBarriers
from tile_compiler.ops.scalars import SCALAR_FUNCTIONS
from tile_compiler.targets import MAX_THREADS, WARP

_BLOCK_WIDE = re.compile(r"sync_?threads|\bsync\(|\bbar\.|barrier|blockDim|#\s*include\s*\"")
"""What external code that counts on the whole block would mention."""


class Roles(NamedTuple):
    pipeline: Pipeline
    transfers: list[Transfer]
    path: set[Stmt]
    """What the producer runs on the way to its copies: loops, branches, `Let`s and variables."""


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
        return Roles(pipeline, transfers, _Path(lowering, pipeline).statements)
    except Misfit as misfit:
        for stmt in (pipeline.loop, *pipeline.producers):
            miss(lowering, stmt.origin, str(misfit))
        return None


def _counts_all_threads(stmt: Stmt, externs_may: bool) -> bool:
    """Whether it would wait for the producers too, or has an asynchronous protocol of its own."""
    if isinstance(stmt, Barrier):
        return stmt.id is not None or stmt.group in ("grid", "cluster")
    if isinstance(stmt, InitBarriers) or (isinstance(stmt, WaitGroup) and stmt.unit == "wgmma"):
        return True
    calls = (part for node in stmt.expressions() for part in walk(node, skip_pure=True) if isinstance(part, Call))
    return any(
        (externs_may or _BLOCK_WIDE.search(show(call)))
        if call.name == "call_extern"
        else SCALAR_FUNCTIONS[call.name].kind == "block"
        for call in calls
        if not call.functional
    )


def _left_by(found: Survey, jump: Jump) -> Stmt | None:
    context = found.contexts[jump]
    return context.launch if jump.kind == "return" else context.loops[-1].stmt


def _check_launch(lowering: Lowering, pipeline: Pipeline) -> None:
    launch, found = lowering.launch, lowering.facts.of(survey)
    threads, *others = (extent.lo for extent in launch.threads)
    if max(others, default=1) > 1 or threads % WARP or threads + WARP_GROUP_THREADS > MAX_THREADS:
        raise Misfit("the block has no room for a producer warp group after its own warps")
    externs_may = any(isinstance(stmt, ImportSource) and _BLOCK_WIDE.search(stmt.source) for stmt in found.contexts)
    for stmt in statements(launch.body):
        if _counts_all_threads(stmt, externs_may):
            raise Misfit(f"line {stmt.origin.span.line} needs every thread of the block to take the same path")
    inside = range(found.positions[pipeline.loop], found.ends[pipeline.loop] + 1)
    for storage in pipeline.producers.values():
        if any(site.position not in inside for site in found.by_storage[storage]):
            raise Misfit(f"`{storage.name}` is also used outside the loop")


class _Path:
    """Collects what the producer must run for itself. It keeps its own copy of the variables that it needs."""

    def __init__(self, lowering: Lowering, pipeline: Pipeline) -> None:
        self.found = found = lowering.facts.of(survey)
        self.uniform = lowering.facts.of(dependence).uniform
        self.launch, self.loop = lowering.launch, pipeline.loop
        self.written = {s.buffer.storage for s in found.sites if s.mode != "read" and s.context.launch is self.launch}
        self.interrupted = {_left_by(found, jump) for jump in found.jumps}
        self.statements: set[Stmt] = set()
        for stmt in pipeline.producers:
            if any(
                s.buffer.scope is Scope.GLOBAL and s.buffer.storage in self.written for s in found.by_statement[stmt]
            ):
                raise Misfit(f"the kernel also writes the tensor that line {stmt.origin.span.line} reads")
            self._need(stmt)

    def _need(self, stmt: Stmt) -> None:
        found = self.found
        if stmt in self.statements or stmt is self.launch or not found.contexts[stmt].launch:
            return
        self.statements.add(stmt)
        parent = found.contexts[stmt].parents[-1]
        if not isinstance(parent, For | If | Launch) or parent in self.interrupted:
            raise self._misfit(stmt)
        self._need(parent)
        for node in stmt.expressions():
            if has_effect(node) or not self.uniform(node):
                raise self._misfit(stmt)
            for var in node.vars & found.lets.keys():
                self._need(found.lets[var])
            for storage in {load.buffer.storage for load in loads(node)}:
                if storage.scope in (Scope.VAR, Scope.LOCAL):
                    self._need_variable(storage)
                elif storage.scope is not Scope.GLOBAL or storage in self.written:
                    raise self._misfit(stmt)

    def _need_variable(self, storage: Buffer) -> None:
        declaration = self.found.allocations[storage]
        for stmt in (declaration, *(site.stmt for site in self.found.by_storage[storage] if may_write(site))):
            if not isinstance(stmt, Allocate | Store) or self.loop in self.found.contexts[stmt].parents:
                raise self._misfit(stmt)
            self._need(stmt)

    def _misfit(self, stmt: Stmt) -> Misfit:
        return Misfit(f"a producer warp could not work out line {stmt.origin.span.line} by itself")
