"""`T.Pipelined` with warp specialisation: one extra thread fetches tiles by TMA while the block's own compute.

Each stage of each group of tiles has two mbarriers. The producer waits for `empty` and has TMA signal `full`;
the consumers wait for `full` before a group's first use, and arrive on `empty` after its last. Tiles that
are needed and freed together form one group.

The consumers are lowered as the whole launch, so that the arena and the barriers are worked out as usual.
`add_producer` then puts the producer beside them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from tile_compiler.analysis.sites import survey
from tile_compiler.cuda.context import Done, Lowering, form, when
from tile_compiler.cuda.forms.plain import trip_count
from tile_compiler.cuda.hopper.gemm import issue, wait_for
from tile_compiler.cuda.hopper.instructions import WARP_GROUP_THREADS, SetRegisters
from tile_compiler.cuda.hopper.registers import split_registers
from tile_compiler.cuda.hopper.roles import Roles, plan_roles
from tile_compiler.cuda.hopper.tiles import Misfit
from tile_compiler.cuda.hopper.tma import Transfer, align, tensor_copies
from tile_compiler.ir.arith import binary, counter
from tile_compiler.ir.buffers import Buffer, Region, Scope, point
from tile_compiler.ir.dtypes import INT32, UINT64
from tile_compiler.ir.expr import ONE, TRUE, ZERO, Expr, Load, Var, index
from tile_compiler.ir.statements import Allocate, Block, For, If, Launch, Let, Stmt, Store
from tile_compiler.ir.traverse import map_blocks, statements
from tile_compiler.ops.async_group import CommitGroup
from tile_compiler.ops.barrier import Barrier
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.mbarrier import InitBarriers, MBarrier

_LONG_TURN_BITS = 128 * 256 * 64 * 16
"""The multiply-adds of an iteration, times their operands' width, that keep the tensor cores busy for 1,024 cycles."""
_CONSUMERS_BARRIER = 1
"""The barrier pass takes its numbers from the top, and a specialised launch names none of its own."""


class _Group(NamedTuple):
    number: int
    transfers: list[Transfer]
    first: int
    last: int
    """The steps of the consumers that use it first and last."""


@dataclass(eq=False, repr=False)
class _Products(Stmt):
    """Neighbouring GEMMs, which need no wait in between. All but the newest `pending` groups are then awaited."""

    gemms: Block
    pending: int = 0


@dataclass(eq=False, repr=False)
class _Fetch(Stmt):
    """The producer's part of one iteration."""

    turn: Expr


class _Specialised:
    def __init__(self, lowering: Lowering, roles: Roles) -> None:
        self.roles = roles
        self.pipeline = pipeline = roles.pipeline
        self.loop = loop = pipeline.loop
        self.staged = list(pipeline.producers.values())
        found, memory = lowering.facts.of(survey), lowering.memory
        for storage in self.staged:
            align(lowering, storage)
            memory.early.add(storage)
        self.declarations = [s for s in pipeline.body if isinstance(s, Allocate) and s.buffer in self.staged]
        self.steps = list(
            _steps(lowering, [s for s in pipeline.body if s not in (*pipeline.producers, *self.declarations)])
        )

        inside = [statements(step.gemms if isinstance(step, _Products) else (step,)) for step in self.steps]
        touched = [{site.buffer.storage for s in each for site in found.by_statement[s]} for each in inside]
        spans: dict[tuple[int, int], list[Transfer]] = {}
        for transfer in roles.transfers:
            users = [place for place, storages in enumerate(touched) if transfer.near.buffer.storage in storages]
            spans.setdefault((users[0], users[-1]), []).append(transfer)
        self.groups = [_Group(number, spans[span], *span) for number, span in enumerate(spans)]

        count = len(self.groups) * loop.stages
        self.full, self.empty = (
            memory.temporary(n, count, UINT64, loop.origin, Scope.BARRIER) for n in ("full", "empty")
        )
        self.repeats = any(isinstance(parent, For) for parent in found.contexts[loop].parents)
        if self.repeats:  # The producer goes on to the next round while the consumers finish this one.
            memory.pinned.update(self.staged)
        self.turns = None
        """Counts the iterations that fetched, where the loop's variable does not."""
        if self.repeats or pipeline.condition is not TRUE:
            self.turns = memory.temporary("turns", 1, INT32, loop.origin, Scope.VAR)

    def barrier(self, barriers: Buffer, group: _Group, turn: Expr) -> Region:
        return point(barriers, (group.number * self.loop.stages + turn % self.loop.stages,))

    def wait(self, barriers: Buffer, group: _Group, turn: Expr, lag: int = 0) -> Stmt:
        """A fresh barrier counts as having completed the phase before the first, which is what `lag` waits for."""
        parity = (turn // self.loop.stages + lag) % 2
        origin = group.transfers[0].stmt.origin
        return MBarrier(origin, "mbarrier_wait_parity", self.barrier(barriers, group, turn), parity)

    def release(self, group: _Group, turn: Expr) -> Stmt:
        return MBarrier(self.loop.origin, "mbarrier_arrive", self.barrier(self.empty, group, turn))

    def iteration(self, lowering: Lowering) -> tuple[Lowering, Expr, Block]:
        """The state inside an iteration, its number among those that fetch, and the code that counts it."""
        loop, origin = self.loop, self.loop.origin
        turn: Expr = loop.var
        counting: Block = ()
        if self.turns:
            turn = Var("turn", bounds=(0, (1 << 31) - 2))
            counting = Let(origin, turn, Load(self.turns, (ZERO,))), Store(origin, self.turns, (ZERO,), turn + 1)
        inside = lowering.under(binary("lt", loop.var, loop.extent))
        stages = {**inside.stages, **dict.fromkeys(self.staged, turn % loop.stages)}
        return inside._replace(stages=stages), turn, (Done(origin, counting),)

    def overlaps(self, lowering: Lowering) -> _Products | None:
        """The products, if they are all the work: one iteration's can then still run while the next's is issued."""
        work = [step for step in self.steps if not (isinstance(step, Let) and step.value.pure)]
        if len(work) > 1 or self.pipeline.condition is not TRUE or not isinstance(work[0], _Products):
            return None
        # A stage is then freed only once the next has arrived, and it takes two long turns to cover a fetch.
        # Short turns or a lone warp group would also gain up to 1.4x over TileLang, and favour the wrong tile.
        gemms = (gemm for gemm in work[0].gemms if isinstance(gemm, Gemm))
        long = sum(gemm.m * gemm.n * gemm.k * gemm.a.buffer.dtype.bits for gemm in gemms) >= _LONG_TURN_BITS
        return work[0] if long and self.loop.stages > 2 and lowering.launch.threads[0].lo > WARP_GROUP_THREADS else None

    def consumer_loop(self, lowering: Lowering) -> Block:
        loop, origin, pipeline = self.loop, self.loop.origin, self.pipeline
        before, count = trip_count(lowering, loop)
        inside, turn, counting = self.iteration(lowering)
        overlapped = self.overlaps(lowering)
        body = list(counting)
        for place, step in enumerate(self.steps):
            body += [
                Done(origin, (self.wait(self.full, group, turn),)) for group in self.groups if group.first == place
            ]
            body.append(replace(step, pending=1) if overlapped and step is overlapped else step)
            freed = [self.release(group, turn - bool(overlapped)) for group in self.groups if group.last == place]
            body.append(Done(origin, when(origin, binary("lt", 0, loop.var) if overlapped else TRUE, freed)))
        code = inside.block((*pipeline.lets, *when(origin, pipeline.condition, body)))
        after: Block = ()
        if overlapped:
            held = [lowering.memory.flat(gemm.c.buffer).whole() for gemm in overlapped.gemms if isinstance(gemm, Gemm)]
            after = wait_for(origin, held)
            if self.turns:
                last = Load(self.turns, (ZERO,)) - 1
                after += when(origin, binary("lt", 0, count), [self.release(group, last) for group in self.groups])
        overlap = "; each wgmma overlaps the next" * bool(overlapped)
        lowering.note(origin, f"{pipeline.summary}, fetched by TMA from a producer warp group{overlap}")
        return *lowering.block(self.declarations), *before, For(origin, loop.var, count, code), *after

    def fetch(self, lowering: Lowering, turn: Expr) -> Iterator[Stmt]:
        for group in self.groups:
            full, size = self.barrier(self.full, group, turn), sum(transfer.bytes for transfer in group.transfers)
            yield self.wait(self.empty, group, turn, lag=1)
            yield MBarrier(group.transfers[0].stmt.origin, "mbarrier_arrive_expect_tx", full, index(size))
            for transfer in group.transfers:
                lowering.note(transfer.stmt.origin, f"TMA load by the producer: {transfer.summary}")
                yield from tensor_copies(lowering, transfer, full)

    def producer_loop(self, lowering: Lowering) -> Block:
        loop, origin, pipeline = self.loop, self.loop.origin, self.pipeline
        before, count = trip_count(lowering, loop)
        inside, turn, counting = self.iteration(lowering)
        lets, body = (
            [s for s in part if isinstance(s, Let) and s in self.roles.path] for part in (pipeline.lets, pipeline.body)
        )
        code = inside.block((*lets, *when(origin, pipeline.condition, (*counting, *body, _Fetch(origin, turn)))))
        # It spends its time waiting, so unrolling it would only slow the C++ compiler.
        return *before, For(origin, loop.var, count, code, "unroll", options={"unroll_factor": 1})

    def on_path(self, block: Block) -> Block:
        kept = (stmt for stmt in block if stmt in self.roles.path)
        return tuple(_Produce(s.origin) if s is self.loop else map_blocks(s, self.on_path) for s in kept)


@dataclass(eq=False, repr=False)
class _Produce(Stmt):
    """The producer's side of the loop."""


def _steps(lowering: Lowering, consumers: Sequence[Stmt]) -> Iterator[Stmt]:
    def chains(stmt: Stmt) -> bool:
        if not isinstance(stmt, Gemm) or stmt.kind != "gemm" or stmt.a.buffer.scope is not Scope.SHARED:
            return False
        plan = lowering.layouts.gemms.get(stmt)
        if plan is None or plan.c.thread_range != lowering.layouts.threads[stmt] or not stmt.clear.pure:
            return False
        try:
            return bool(issue(lowering, stmt))
        except Misfit:
            return False

    for chained, run in groupby(consumers, chains):
        gemms = tuple(run)
        yield from [_Products(gemms[0].origin, gemms)] if chained else gemms


def _specialised(lowering: Lowering) -> _Specialised | None:
    if _Specialised not in lowering.out.cache:
        roles = plan_roles(lowering) if lowering.facts.kernel.target.sm == 90 else None
        lowering.out.cache[_Specialised] = roles and _Specialised(lowering, roles)
    found: _Specialised | None = lowering.out.cache[_Specialised]
    return found


@form(Launch)
def _plan_first(lowering: Lowering, launch: Launch) -> None:
    """The plan sets the size of a stage, which the first mention of its buffer fixes."""
    _specialised(lowering)


@form(For)
def _consume(lowering: Lowering, loop: For) -> Block | None:
    plan = _specialised(lowering)
    return plan.consumer_loop(lowering) if plan and loop is plan.loop else None


@form(_Products)
def _products(lowering: Lowering, step: _Products) -> Block:
    issued = [issue(lowering, gemm) for gemm in step.gemms if isinstance(gemm, Gemm)]
    origin, done = step.gemms[-1].origin, [each.accumulator for each in issued if not step.pending]
    code = (stmt for each in issued for stmt in each.code)
    return *code, CommitGroup(origin, "wgmma"), *wait_for(origin, done, step.pending)


@form(_Produce, _Fetch)
def _produce(lowering: Lowering, stmt: _Produce | _Fetch) -> Block:
    plan = _specialised(lowering)
    assert plan
    return tuple(plan.fetch(lowering, stmt.turn)) if isinstance(stmt, _Fetch) else plan.producer_loop(lowering)


def _among_consumers(block: Block, threads: int) -> Block:
    def renamed(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Barrier) and stmt.group == "block" and stmt.id is None:
            return replace(stmt, id=index(_CONSUMERS_BARRIER), count=index(threads))
        return map_blocks(stmt, lambda inner: _among_consumers(inner, threads))

    return tuple(map(renamed, block))


def fetched_tiles(lowering: Lowering) -> set[Buffer]:
    plan = _specialised(lowering)
    return {lowering.memory.flat(storage) for storage in plan.staged} if plan else set()


def add_producer(lowering: Lowering, consumers: Launch) -> Launch:
    plan = _specialised(lowering)
    if plan is None:
        return consumers
    origin, threads, stages = plan.loop.origin, consumers.threads[0].lo, len(plan.groups) * plan.loop.stages
    thread = counter("thread", threads + WARP_GROUP_THREADS)
    tiles = [Allocate(origin, lowering.memory.flat(storage)) for storage in plan.staged]
    fetching = (*tiles, *lowering.block(plan.on_path(lowering.launch.body)))
    producing: Block = (If(origin, binary("eq", thread, threads), fetching),)
    consuming = (Let(consumers.origin, consumers.thread_vars[0], thread), *_among_consumers(consumers.body, threads))
    if budget := split_registers(lowering.launch):
        producing = (SetRegisters(origin, budget.producer, False), *producing)
        consuming = (SetRegisters(origin, budget.consumer, True), *consuming)
    body: list[Stmt] = []
    for barriers, arrivals in ((plan.full, ONE), (plan.empty, index(threads))):
        body += Allocate(origin, barriers), InitBarriers(origin, barriers, (arrivals,) * stages)
    if plan.turns:
        body += Allocate(origin, plan.turns), Store(origin, plan.turns, (ZERO,), ZERO)
    body += Barrier(origin), If(origin, binary("le", threads, thread), producing, consuming)
    return replace(
        consumers,
        thread_vars=(thread, *consumers.thread_vars[1:]),
        threads=(index(thread.hi + 1), *consumers.threads[1:]),
        body=tuple(body),
    )
