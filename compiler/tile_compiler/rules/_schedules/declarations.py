"""What a schedule declares: its roles, its pipelines and its tree of scopes."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.statements import Launch
from tile_compiler.ops.ws_schedule import ROOT, AnnotateSchedule, Pipeline, Role, ScheduledScope, Sync
from tile_compiler.source import Origin
from tile_compiler.spelling import did_you_mean
from tile_compiler.targets import MAX_THREADS, WARP

Fault = tuple[Origin, str]

_WARP_GROUP = 4


class Plan:
    """A schedule, indexed."""

    def __init__(self, annotation: AnnotateSchedule) -> None:
        self.origin, self.schedule, self.labels = annotation.origin, annotation.schedule, annotation.labels
        self.roles = {role.name: role for role in self.schedule.roles}
        self.pipelines = {pipeline.name: pipeline for pipeline in self.schedule.pipelines}
        self.scopes = {scope.id: scope for scope in self.schedule.scopes}
        self.placements: dict[str, list[tuple[str, str]]] = {}
        """For the id of each statement and inner scope, every `(scope, role)` that lists it."""
        self.syncs: dict[str, list[tuple[str, str, Sync]]] = {}
        """For each pipeline, its steps after their scope and role."""
        for scope in self.schedule.scopes:
            for role, steps in scope.bodies.items():
                for step in steps:
                    if isinstance(step, Sync):
                        self.syncs.setdefault(step.pipeline, []).append((scope.id, role, step))
                    else:
                        self.placements.setdefault(step, []).append((scope.id, role))

    def around(self, label: str) -> list[str]:
        """The scopes that hold a statement or scope, innermost first."""
        found: list[str] = []
        while label in self.placements and (label := self.placements[label][0][0]) not in found:
            found.append(label)
        return found

    def scope_of(self, pipeline: Pipeline) -> str:
        return self.syncs[pipeline.name][0][0]


def shown(scope: str) -> str:
    return "the root scope" if scope == ROOT else f"scope `{scope}`"


def declaration_faults(plan: Plan, launch: Launch) -> Iterator[Fault]:
    if any(extent.lo > 1 for extent in launch.threads[1:]):
        yield launch.origin.at("threads"), "A schedule splits the warps along one axis. Give `threads` one number."
    yield from _repeats("role", plan.schedule.roles)
    yield from _repeats("pipeline", plan.schedule.pipelines)
    yield from _repeats("scope", plan.schedule.scopes)
    yield from _roles(plan)
    yield from _scopes(plan)
    yield from _pipelines(plan)


def _repeats(kind: str, declared: Sequence[Role | Pipeline | ScheduledScope]) -> Iterator[Fault]:
    seen = set()
    for origin, name, *_ in declared:
        if name in seen:
            yield origin, f"There is already a {kind} named `{name}`. Give this one another name."
        seen.add(name)


def _roles(plan: Plan) -> Iterator[Fault]:
    total = plan.schedule.warps
    if total % _WARP_GROUP or not 0 < total * WARP <= MAX_THREADS:
        yield plan.origin, f"`num_warps` is {total}. Make it a multiple of {_WARP_GROUP}, up to {MAX_THREADS // WARP}."
    for role in plan.schedule.roles:
        if not 0 <= role.warps.start < role.warps.stop <= total:
            warps = f"{role.warps.start}:{role.warps.stop}"
            yield role.origin, f"Role `{role.name}` has the warps `{warps}`. Give it one or more within `0:{total}`."
    for a, b in combinations(plan.schedule.roles, 2):
        groups = {warp // _WARP_GROUP for warp in a.warps} & {warp // _WARP_GROUP for warp in b.warps}
        if common := set(a.warps) & set(b.warps):
            yield b.origin, f"Roles `{a.name}` and `{b.name}` both have warp {min(common)}. Keep their ranges apart."
        elif groups and a.registers != b.registers:
            problem = f"Roles `{a.name}` and `{b.name}` are in one group of four warps, which has one register budget"
            yield b.origin, f"{problem}, but ask for {a.registers} and {b.registers}. Give both the same `max_nreg`."


def _scopes(plan: Plan) -> Iterator[Fault]:
    if ROOT not in plan.scopes:
        yield plan.origin, "The schedule has no root scope. Add `T.WSScope(T.WSScope.ROOT, ...)`."
    for scope in plan.schedule.scopes:
        for role in sorted(scope.bodies.keys() - plan.roles.keys()):
            yield scope.origin, f"There is no role `{role}`.{did_you_mean(role, plan.roles)}"
    for label, places in plan.placements.items():
        holder, role = places[-1]
        if label == ROOT:
            yield plan.scopes[holder].origin, "The root scope cannot be a step. Remove it from the list."
        elif holder != places[0][0]:
            yield (
                plan.scopes[holder].origin,
                f"`{label}` is also a step of {shown(places[0][0])}. List it in one scope.",
            )
        elif len(set(places)) < len(places):
            role = max(places, key=places.count)[1]
            yield plan.scopes[holder].origin, f"Role `{role}` lists `{label}` twice. List it once."
    for scope in (scope for scope in plan.schedule.scopes if scope.id != ROOT):
        if ROOT not in plan.around(scope.id):
            yield scope.origin, f"Nothing leads to {shown(scope.id)}. List it as a step of the scope around its loop."
        entering = {role for _, role in plan.placements[scope.id]}
        for role in (role for role, steps in scope.bodies.items() if steps and role not in entering):
            problem = f"Role `{role}` has steps in {shown(scope.id)} but never enters it"
            yield scope.origin, f"{problem}. Add `{scope.id}` to its list in {shown(plan.around(scope.id)[0])}."


def _pipelines(plan: Plan) -> Iterator[Fault]:
    for name, ((first, _, sync), *others) in plan.syncs.items():
        if name not in plan.pipelines:
            yield sync.origin, f"There is no pipeline `{name}`.{did_you_mean(name, plan.pipelines)}"
        for scope, _, sync in others:
            if scope != first:
                problem = f"Pipeline `{name}` has steps in both {shown(first)} and {shown(scope)}"
                yield sync.origin, f"{problem}. Give each scope a pipeline of its own."
    for pipeline in plan.schedule.pipelines:
        if pipeline.name not in plan.syncs:
            yield pipeline.origin, f"No role has a step for pipeline `{pipeline.name}`. Add them, or remove it."
        if pipeline.depth < 1:
            yield pipeline.origin, f"Pipeline `{pipeline.name}` has depth {pipeline.depth}. Make it 1 or more."
        for buffer in (buffer for buffer in pipeline.buffers if buffer.scope not in (Scope.SHARED, Scope.TMEM)):
            problem = f"Pipeline `{pipeline.name}` cannot hand over the {buffer.scope.value} buffer `{buffer.name}`"
            yield pipeline.origin, f"{problem}. Allocate it in shared or tensor memory."
    for a, b in combinations(plan.schedule.pipelines, 2):
        x, y = plan.scope_of(a), plan.scope_of(b)
        for buffer in a.buffers if x not in plan.around(y) and y not in plan.around(x) else ():
            if buffer in b.buffers:
                problem = f"Pipelines `{a.name}` and `{b.name}` both hold `{buffer.name}`"
                yield (
                    b.origin,
                    f"{problem}, so one's scope must be inside the other's. Use one pipeline or two buffers.",
                )
