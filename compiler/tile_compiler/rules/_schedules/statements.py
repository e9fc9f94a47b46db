"""Whether a schedule places the kernel's statements, and protects the buffers that they touch."""

from collections.abc import Iterator
from typing import NamedTuple

from tile_compiler.analysis.sites import Site, survey
from tile_compiler.facts import Facts
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.statements import Allocate, Assume, Block, For, If, Launch, Let, Opaque, Parallel, Stmt, While
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.annotation import Annotation
from tile_compiler.ops.ws_schedule import ROOT, Pipeline, Sync
from tile_compiler.rules._schedules.declarations import Fault, Plan, shown
from tile_compiler.source import Origin, Span

_PER_ROLE = (Scope.LOCAL, Scope.VAR, Scope.FRAGMENT)


class Unit(NamedTuple):
    """The statements that have one id."""

    body: list[Stmt]
    guards: tuple[If, ...]
    scope: str


def _place(origin: Origin) -> tuple[Span, ...]:
    return *origin.calls, origin.span


def statement_faults(facts: Facts, plan: Plan, launch: Launch) -> Iterator[Fault]:
    labels = {_place(origin): label for origin, label in plan.labels if isinstance(label, str)}
    # One line can get several ids from a Python loop, and then we cannot tell its statements apart.
    clear = all(labels.get(_place(origin)) == label for origin, label in plan.labels)
    if clear and not any(isinstance(stmt, Opaque) for stmt in statements(launch.body)):
        matching = Matching(facts, plan, labels)
        yield from matching.match(launch.body, ROOT, ())
        yield from matching.faults()


class Matching:
    def __init__(self, facts: Facts, plan: Plan, labels: dict[tuple[Span, ...], str]) -> None:
        self.found, self.plan, self.labels = facts.of(survey), plan, labels
        self.units: dict[str, Unit] = {}

    def match(self, block: Block, scope: str, guards: tuple[If, ...]) -> Iterator[Fault]:
        plan = self.plan
        declarations = {stmt.origin.span for stmt in block if isinstance(stmt, Allocate)}
        for stmt in block:
            label = self.labels.get(_place(stmt.origin))
            if label == scope:
                continue  # The name of the loop's own variable.
            if label is None and isinstance(stmt, If):
                yield from self.match(stmt.then + stmt.otherwise, scope, (*guards, stmt))
            elif label is None:
                if not isinstance(stmt, Annotation | Assume | Let) and stmt.origin.span not in declarations:
                    advice = "Pass `annotations={T.WSID: ...}`, or put it under `with T.ws_op(...)`"
                    yield stmt.origin, f"This statement has no id, so the schedule cannot place it. {advice}."
            elif plan.around(label)[:1] != [scope]:
                yield stmt.origin, f"No role lists `{label}` in {shown(scope)}, where it stands. Add it to one."
            else:
                self.units.setdefault(label, Unit([], guards, scope)).body.append(stmt)
                if label in plan.scopes and isinstance(stmt, For | While):
                    yield from self.match(stmt.body, label, ())
                if label in plan.scopes and (isinstance(stmt, Parallel) or getattr(stmt, "kind", "") == "vectorized"):
                    yield stmt.origin, f"{shown(label)} must be a sequential loop. Use `T.serial` or `T.Pipelined`."

    def faults(self) -> Iterator[Fault]:
        plan = self.plan
        for label in plan.placements:
            if label not in self.units and label not in self.labels.values():
                scope = plan.scopes[plan.around(label)[0]]
                yield scope.origin, f"No statement has the id `{label}`. Give it to one, or remove the step."
        for label, unit in self.units.items():
            yield from self._varying(label, unit) if label in plan.scopes else self._misplaced(label, unit)
        for role in plan.roles:
            yield from self._play(role, ROOT, {}, set(), set())

    def _sites(self, unit: Unit) -> list[Site]:
        return [
            site for stmt in (*unit.guards, *statements(tuple(unit.body))) for site in self.found.by_statement[stmt]
        ]

    def _holders(self, buffer: Buffer, label: str) -> list[Pipeline]:
        """The pipelines of the scopes around a statement that hold the buffer, innermost first."""
        holding = {self.plan.scope_of(each): each for each in self.plan.schedule.pipelines if buffer in each.buffers}
        return [holding[scope] for scope in self.plan.around(label) if scope in holding]

    def _is_handed_over(self, site: Site) -> bool:
        return any(site.buffer.storage in pipeline.buffers for pipeline in self.plan.schedule.pipelines)

    def _varying(self, label: str, unit: Unit) -> Iterator[Fault]:
        for stmt in (*unit.guards, *(loop for loop in unit.body if isinstance(loop, While))):
            for site in self.found.by_statement[stmt]:
                written = any(each.mode != "read" for each in self.found.by_storage[site.buffer.storage])
                if self._is_handed_over(site) or (written and site.buffer.scope not in _PER_ROLE):
                    problem = f"The roles may see different values of `{site.buffer.name}`, but must all agree on"
                    yield site.origin, f"{problem} whether {shown(label)} runs. Test a local copy instead."

    def _misplaced(self, label: str, unit: Unit) -> Iterator[Fault]:
        roles = [role for _, role in self.plan.placements[label]]
        filled: dict[str, Site] = {}
        for site in self._sites(unit):
            repeated = site.mode != "read" and site.buffer.scope not in _PER_ROLE
            if len(roles) > 1 and (repeated or self._is_handed_over(site)):
                problem = f"Roles `{roles[0]}` and `{roles[1]}` both run `{label}`, and share `{site.buffer.name}`"
                yield site.origin, f"{problem}. List it for one of them."
            for pipeline in self._holders(site.buffer.storage, label)[: site.mode != "read"]:
                filled[pipeline.name] = site
        if len(filled) > 1:
            first, second, *_ = filled
            yield (
                filled[second].origin,
                f"`{label}` fills both `{first}` and `{second}`. Split it into a step for each.",
            )

    def _play(self, role: str, scope: str, held: dict[str, Sync], passed: set[str], run: set[str]) -> Iterator[Fault]:
        """`passed` has the pipelines for which the role has taken a step, and `run` its earlier statements."""
        for step in self.plan.scopes[scope].bodies.get(role, ()):
            if isinstance(step, Sync):
                passed.add(step.pipeline)
                held = (
                    held | {step.pipeline: step}
                    if step.opens
                    else {k: v for k, v in held.items() if k != step.pipeline}
                )
            elif step in self.plan.scopes:
                yield from self._play(role, step, held, passed, set(run))
            elif step in self.units:
                yield from self._undefined(role, step, run)
                run.add(step)
                for site in filter(self._is_handed_over, self._sites(self.units[step])):
                    if problem := self._unprotected(role, self._holders(site.buffer.storage, step), held, passed):
                        use = "reads" if site.mode == "read" else "writes"
                        yield site.origin, f"Role `{role}` {use} `{site.buffer.name}` in `{step}` {problem}."

    def _unprotected(self, role: str, holders: list[Pipeline], held: dict[str, Sync], passed: set[str]) -> str | None:
        if not holders:
            return "outside the scope of any pipeline that holds it. Add a pipeline for this scope"
        for pipeline in (pipeline for pipeline in holders if pipeline.name not in held):
            produces = any(each == role and sync.produces for _, each, sync in self.plan.syncs[pipeline.name])
            if pipeline is holders[0] or produces or (pipeline.depth > 1 and pipeline.name in passed):
                pair = (
                    "`producer_acquire` and `producer_commit`" if produces else "`consumer_wait` and `consumer_release`"
                )
                return f"while it does not hold pipeline `{pipeline.name}`. Put the step between {pair}"
        return None

    def _undefined(self, role: str, label: str, run: set[str]) -> Iterator[Fault]:
        unit = self.units[label]
        for stmt in (*unit.guards, *statements(tuple(unit.body))):
            for var in {var for node in stmt.expressions() for var in node.vars} & self.found.lets.keys():
                source = self.labels.get(_place(self.found.lets[var].origin), label)
                if source != label and source not in run:
                    problem = f"`{label}` uses `{var.name}`, but role `{role}` has not run `{source}`, which sets it"
                    yield stmt.origin, f"{problem}. List that earlier for this role too."
