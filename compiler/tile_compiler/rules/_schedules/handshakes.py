"""Whether the roles' steps pair up, and let each other finish."""

from collections import Counter, deque
from collections.abc import Iterator

from tile_compiler.ops.ws_schedule import ROOT, Sync
from tile_compiler.rules._schedules.declarations import Fault, Plan, shown

_MAX_DEPTH = 64
_MAX_EVENTS = 20_000
"""Deeper pipelines and longer plays are not tried for deadlock."""


def handshake_faults(plan: Plan) -> Iterator[Fault]:
    for scope in plan.schedule.scopes:
        for role, steps in scope.bodies.items():
            yield from _unpaired(role, [step for step in steps if isinstance(step, Sync)])
    for name, syncs in plan.syncs.items():
        origin, home = plan.pipelines[name].origin, syncs[0][0]
        producers, consumers = (
            Counter(role for _, role, sync in syncs if sync.opens and sync.produces == side) for side in (True, False)
        )
        for role in sorted(producers.keys() & consumers.keys()):
            yield origin, f"Role `{role}` both produces and consumes pipeline `{name}`. Move one side to another role."
        for side, roles in (("producing", producers), ("consuming", consumers)):
            if len(roles) != 1:
                yield origin, f"Pipeline `{name}` has {len(roles)} {side} roles. Give those steps to exactly one."
        if home != ROOT and producers.total() != consumers.total():
            counts = f"{producers.total()} times and consumed {consumers.total()} times"
            yield origin, f"In each turn of {shown(home)}, `{name}` is produced {counts}. Make the two equal."
    yield from _deadlock(plan)


def _unpaired(role: str, syncs: list[Sync]) -> Iterator[Fault]:
    held: dict[str, Sync] = {}
    for sync in syncs:
        name, opening = sync.pipeline, held.pop(sync.pipeline, None)
        if sync.opens and opening:
            yield sync.origin, f"Role `{role}` still holds pipeline `{name}`. Call `{_closer(opening)}` first."
        elif sync.opens:
            held[name] = sync
        elif not opening:
            opener = "producer_acquire" if sync.produces else "consumer_wait"
            yield sync.origin, f"Role `{role}` does not hold pipeline `{name}` here. Call `{opener}` first."
        elif opening.produces != sync.produces:
            yield sync.origin, f"Role `{role}` took pipeline `{name}` by `{opening.kind}`. Call `{_closer(opening)}`."
        elif opening.stage != sync.stage:
            problem = f"`{opening.kind}` of `{name}` is at stage {opening.stage} but `{sync.kind}` at {sync.stage}"
            yield sync.origin, f"{problem}. Give both one stage."
    for name, sync in held.items():
        yield sync.origin, f"Role `{role}` never gives pipeline `{name}` back. Call `{_closer(sync)}` in the same list."


def _closer(opening: Sync) -> str:
    return "producer_commit" if opening.produces else "consumer_release"


def _events(plan: Plan, role: str, scope: str, trips: int) -> Iterator[Sync]:
    """The role's steps in the order that it takes them. One at a later stage runs that many turns behind."""
    steps = plan.scopes[scope].bodies.get(role, ())
    stages = [step.stage for step in steps if isinstance(step, Sync)] if scope != ROOT else []
    first, turns = min(stages, default=0), 1 if scope == ROOT else trips
    for turn in range(turns + max(stages, default=0) - first):
        for step in steps:
            if isinstance(step, Sync):
                if 0 <= turn - (step.stage - first if stages else 0) < turns:
                    yield step
            elif step in plan.scopes and turn < turns:
                yield from _events(plan, role, step, trips)


def _deadlock(plan: Plan) -> Iterator[Fault]:
    """A step that can be taken stays so, and therefore any order of play ends in the same state."""
    trips = 1 + max((pipeline.depth for pipeline in plan.schedule.pipelines), default=1)
    for scope in plan.schedule.scopes:
        for steps in scope.bodies.values():
            stages = {step.stage for step in steps if isinstance(step, Sync)}
            # An inner scope's own stage follows from the buffers that it touches, which is not modelled.
            if len(stages) > 1 and (max(stages) - min(stages) > _MAX_DEPTH or not plan.scopes.keys().isdisjoint(steps)):
                return
    if trips ** max(len(plan.around(scope)) for scope in plan.scopes) > _MAX_EVENTS:
        return
    waiting = {role: deque(_events(plan, role, ROOT, trips)) for role in plan.roles}
    taken: Counter[tuple[str, str]] = Counter()

    def blocks(sync: Sync) -> bool:
        name = sync.pipeline
        ready = plan.pipelines[name].depth + taken[name, "consumer_release"]
        return sync.opens and taken[name, sync.kind] >= (ready if sync.produces else taken[name, "producer_commit"])

    while ready := [queue for queue in waiting.values() if queue and not blocks(queue[0])]:
        for sync in [queue.popleft() for queue in ready]:
            taken[sync.pipeline, sync.kind] += 1
    if stuck := {role: queue[0] for role, queue in waiting.items() if queue}:
        places = " and ".join(f"`{role}` at `{sync.kind}` of `{sync.pipeline}`" for role, sync in stuck.items())
        message = f"The schedule hangs, with {places}. Reorder the steps, or make the pipeline deeper."
        yield next(iter(stuck.values())).origin, message
