"""Which statements of a `T.Pipelined` loop can run iterations ahead of the rest."""

import operator
from typing import NamedTuple

from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.liveness import overwrites
from tile_compiler.analysis.sites import Site, Survey, survey
from tile_compiler.cuda.effects import has_effect
from tile_compiler.facts import Facts
from tile_compiler.ir.arith import loads
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import TRUE, Expr, Var
from tile_compiler.ir.statements import Block, For, If, Let, Parallel, Stmt, Store
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.async_group import WaitGroup
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.im2col import Im2Col
from tile_compiler.ops.mbarrier import MBarrier


class Pipeline(NamedTuple):
    """The loop's body is `lets`, then `body` if `condition` holds."""

    loop: For
    lets: Block
    condition: Expr
    body: Block
    producers: dict[Stmt, Buffer]
    """The statements of `body` that fill a shared storage from global memory, and need nothing that the loop writes."""
    needed: tuple[Let, ...]
    """What the producers and the condition may name, in order."""
    outlives: bool
    """Something after the loop may read what its last iteration fetched."""

    @property
    def summary(self) -> str:
        names = ", ".join(f"`{storage.name}`" for storage in self.producers.values())
        return f"{self.loop.stages} stage{'s' * (self.loop.stages > 1)} of {names}"


def pipelines(facts: Facts) -> dict[For, Pipeline]:
    found = facts.of(survey)
    loops = [s for s in found.contexts if isinstance(s, For) and s.kind == "pipelined" and s.stages > 0]
    planned: dict[For, Pipeline] = {}
    for loop in loops:
        around = (
            planned[outer] for outer in found.contexts[loop].parents if isinstance(outer, For) and outer in planned
        )
        taken = {storage for outer in around for storage in outer.producers.values()}
        if pipeline := _Planner(facts, loop, taken).plan():
            planned[loop] = pipeline
    return planned


def stage_counts(facts: Facts) -> dict[Buffer, int]:
    counts: dict[Buffer, int] = {}
    for loop, pipeline in facts.of(pipelines).items():
        for storage in pipeline.producers.values():
            counts[storage] = max(counts.get(storage, 1), loop.stages)
    return counts


def _waits(facts: Facts) -> set[Stmt]:
    """The kernel's own waits for `cp.async`, and the statements around them."""
    return {
        holder
        for stmt, context in facts.of(survey).contexts.items()
        if (isinstance(stmt, WaitGroup) and stmt.unit == "cp_async")
        or (isinstance(stmt, MBarrier) and stmt.action.startswith("cp_async"))
        for holder in (stmt, *context.parents)
    }


def is_awaited(facts: Facts, copy: Stmt) -> bool:
    """False if the kernel may be leaving an asynchronous copy for TileLang's pipeline to wait for."""
    waits, context = facts.of(_waits), facts.of(survey).contexts.get(copy)
    loops = (loop for loop in (context.parents if context else ()) if isinstance(loop, For) and loop.stages > 0)
    return bool(waits) and all(loop in waits for loop in loops)


class _Planner:
    def __init__(self, facts: Facts, loop: For, taken: set[Buffer]) -> None:
        self.taken = taken
        """The storages whose stages belong to a loop around this one."""
        self.facts = facts
        self.survey: Survey = facts.of(survey)
        self.loop = loop
        self.written = {
            site.buffer.storage for site in self.survey.sites if site.mode != "read" and self._holds(site.stmt)
        }
        self.late: set[Var] = set()
        """The variables of the body that cannot be known ahead."""

    def _holds(self, stmt: Stmt) -> bool:
        return self.survey.positions[self.loop] < self.survey.positions[stmt] <= self.survey.ends[self.loop]

    def _foreseeable(self, node: Expr) -> bool:
        return (
            node.vars.isdisjoint(self.late)
            and not has_effect(node)
            and all(load.buffer.storage not in self.written for load in loads(node))
        )

    def plan(self) -> Pipeline | None:
        loop, survey = self.loop, self.survey
        if any(map(self._holds, survey.jumps)) or survey.contexts[loop].parallel:
            return None
        lets: Block = ()
        condition: Expr = TRUE
        body = loop.body
        *front, last = loop.body or (loop,)
        if isinstance(last, If) and not last.otherwise and loop.stages > 1 and all(isinstance(s, Let) for s in front):
            lets, condition, body = tuple(front), last.condition, last.then
        body = tuple(part for stmt in body for part in self._by_tile(stmt))
        needed, producers = [], {}
        for stmt in (*lets, *body):
            if isinstance(stmt, Let):
                if self._foreseeable(stmt.value):
                    needed.append(stmt)
                else:
                    self.late.add(stmt.var)
            elif storage := self._fills(stmt):
                producers[stmt] = storage
        if not producers or not self._foreseeable(condition) or not self.facts.of(dependence).uniform(condition):
            return None
        outside = {
            s: [site for site in survey.by_storage[b] if not self._holds(site.stmt)] for s, b in producers.items()
        }
        if condition is not TRUE:
            # Which iteration fetched last is then not known, nor so which stage later code would find it in.
            producers = {stmt: storage for stmt, storage in producers.items() if not outside[stmt]}
        outlives = any(site.mode == "read" for stmt in producers for site in outside[stmt])
        return Pipeline(loop, lets, condition, body, producers, tuple(needed), outlives) if producers else None

    def _by_tile(self, stmt: Stmt) -> Block:
        """A branch whose sides fetch the same tiles from different places becomes one branch for each tile."""
        if not isinstance(stmt, If) or len(stmt.then) != len(stmt.otherwise):
            return (stmt,)
        pairs = zip(stmt.then, stmt.otherwise, strict=True)
        parts = tuple(If(stmt.origin, stmt.condition, (then,), (otherwise,)) for then, otherwise in pairs)
        return parts if all(map(self._fills, parts)) else (stmt,)

    def _fills(self, stmt: Stmt) -> Buffer | None:
        """The storage that a statement fetches before anything else in the loop touches it."""
        sides: Block = (stmt,)
        match stmt:
            case If(then=(then,), otherwise=(otherwise,)):
                if not (self._foreseeable(stmt.condition) and self.facts.of(dependence).uniform(stmt.condition)):
                    return None
                sides = then, otherwise
        writes = [write for side in sides if (write := self._fetched(side))]
        if len(writes) < len(sides) or writes[0].buffer.storage in self.taken:
            return None
        storage = writes[0].buffer.storage
        uses = [site for site in self.survey.by_storage[storage] if self._holds(site.stmt)]
        return storage if len(uses) > len(writes) and all(map(operator.is_, uses, writes)) else None

    def _fetched(self, stmt: Stmt) -> Site | None:
        if not (isinstance(stmt, Im2Col | Parallel) or (isinstance(stmt, Copy) and stmt.kind == "copy")):
            return None
        inner = list(statements((stmt,)))
        sites = [site for part in inner for site in self.survey.by_statement[part]]
        writes = [site for site in sites if site.mode != "read"]
        if len(writes) != 1 or writes[0].buffer.scope is not Scope.SHARED or writes[0].mode != "write":
            return None
        write, storage = writes[0], writes[0].buffer.storage
        if (
            storage.bytes is None
            or not any(site.buffer.scope is Scope.GLOBAL for site in sites)
            or any(site.buffer.storage in self.written for site in sites if site is not write)
            or not all(self._foreseeable(node) for part in inner for node in part.expressions())
        ):
            return None
        if isinstance(stmt, Parallel):
            store = write.stmt
            covers = isinstance(store, Store) and store in stmt.body and store.indices == stmt.vars
            return write if covers and stmt.extents == write.buffer.shape and write.buffer is storage else None
        # Otherwise the stages would differ in what the statement leaves alone, unless nothing ever writes that.
        only_writer = all(site is write or site.mode == "read" for site in self.survey.by_storage[storage])
        fixed = all(not node.vars for node in (*write.region.starts, *write.region.extents))
        return write if overwrites(write) or (only_writer and fixed) else None
