"""`T.Pipelined`: fetches for later iterations, by `cp.async`, while this one computes.

With S stages, an iteration waits for its own tiles, starts those of S - 1 iterations later in the stage that the
previous one has just left, and computes. That takes one barrier. With a single stage, each tile's next fetch
starts as soon as its last reader is done. Past the end the groups are empty, so the waits never change.
"""

from collections.abc import Iterable

from tile_compiler.analysis.sites import survey
from tile_compiler.cuda.context import Done, Lowering, form, repeat, when
from tile_compiler.cuda.forms.plain import trip_count
from tile_compiler.cuda.instructions import Unit
from tile_compiler.cuda.pipelines import Pipeline, pipelines
from tile_compiler.ir.arith import binary, named
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import Expr, Var, index
from tile_compiler.ir.statements import Allocate, Block, For, Let, Stmt
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.async_group import CommitGroup, WaitGroup


class _Schedule:
    def __init__(self, lowering: Lowering, pipeline: Pipeline, count: Expr) -> None:
        self.pipeline = pipeline
        self.loop = pipeline.loop
        self.count = count
        self.lowering = lowering
        self.staged = set(pipeline.producers.values())
        self.declarations = [s for s in pipeline.body if isinstance(s, Allocate) and s.buffer in self.staged]
        self.consumers = [s for s in pipeline.body if s not in pipeline.producers and s not in self.declarations]
        self._fetches: dict[tuple[Stmt, ...], tuple[Var, Block]] = {}

    def _iteration(self, number: Var) -> Lowering:
        # Code outside the loop uses the first stage, so the last iteration must too if anyone is to read it.
        stage = (number + ((1 - self.count) % self.loop.stages if self.pipeline.outlives else 0)) % self.loop.stages
        lowering = self.lowering.under(binary("lt", number, self.loop.extent))
        return lowering._replace(stages={**lowering.stages, **dict.fromkeys(self.staged, stage)})

    def _fetch(self, producers: Iterable[Stmt], number: Expr) -> Block:
        """One group of copies, for an iteration that may not exist."""
        loop, pipeline, key = self.loop, self.pipeline, tuple(producers)
        if key not in self._fetches:
            ahead = named(f"{loop.var.name}_next", loop.var)
            renamed = {let.var: named(f"{let.var.name}_next", let.var) for let in pipeline.needed}
            lowering = self._iteration(ahead).binding({loop.var: ahead, **renamed})._replace(prefetching=True)
            outer, inner = (
                [let for let in pipeline.needed if (let in pipeline.lets) == side] for side in (True, False)
            )
            code = lowering.block((*outer, *when(loop.origin, pipeline.condition, (*inner, *key))))
            self._fetches[key] = ahead, code
        ahead, code = self._fetches[key]
        fetch = when(loop.origin, binary("lt", number, self.count), (Let(loop.origin, ahead, number), *code))
        return Unit(loop.origin, fetch, "at wait"), CommitGroup(loop.origin)

    def several_stages(self) -> tuple[Block, Block]:
        loop, pipeline = self.loop, self.pipeline
        distance = loop.stages - 1
        prologue = repeat(loop.origin, "stage", distance, lambda number: self._fetch(pipeline.producers, number))
        compute = self._iteration(loop.var).block(
            (*pipeline.lets, *when(loop.origin, pipeline.condition, self.consumers))
        )
        wait = WaitGroup(loop.origin, index(distance - 1))
        return prologue, (wait, *self._fetch(pipeline.producers, loop.var + distance), *compute)

    def one_stage(self) -> tuple[Block, Block]:
        loop, sites = self.loop, self.lowering.facts.of(survey).by_statement
        touched = [{site.buffer.storage for part in statements((s,)) for site in sites[part]} for s in self.consumers]
        users: dict[Buffer, list[int]] = {
            storage: [place for place, found in enumerate(touched) if storage in found] for storage in self.staged
        }
        # One group for the tiles that fall free together, in the order that they are fetched.
        groups: dict[int, list[Stmt]] = {}
        for producer, storage in self.pipeline.producers.items():
            groups.setdefault(users[storage][-1], []).append(producer)
        order = sorted(groups)
        first_use = {last: min(users[self.pipeline.producers[s]][0] for s in groups[last]) for last in order}
        body: list[Stmt] = []
        for place, consumer in enumerate(self.consumers):
            due = [number for number, last in enumerate(order) if first_use[last] == place]
            if due:
                newer = len(order) - 1 - max(due) + sum(last < place for last in order)
                body.append(WaitGroup(loop.origin, index(newer)))
            body.append(consumer)
            if place in groups:
                body.append(Done(loop.origin, self._fetch(groups[place], loop.var + 1)))
        prologue = tuple(stmt for last in order for stmt in self._fetch(groups[last], index(0)))
        return prologue, self._iteration(loop.var).block(body)


@form(For)
def _pipelined(lowering: Lowering, loop: For) -> Block | None:
    pipeline = lowering.facts.of(pipelines).get(loop)
    if pipeline is None:
        return None
    before, count = trip_count(lowering, loop)
    schedule = _Schedule(lowering, pipeline, count)
    lowering.note(loop.origin, pipeline.summary)
    prologue, body = schedule.several_stages() if loop.stages > 1 else schedule.one_stage()
    return *lowering.block(schedule.declarations), *before, *prologue, For(loop.origin, loop.var, count, body)
