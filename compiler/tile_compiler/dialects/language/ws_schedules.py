"""Hand-written warp-specialisation schedules."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeVar, get_args

from tile_compiler.dialects.arguments import Parameter, choice, to_buffer
from tile_compiler.dialects.definition import SCHEDULE_ID, Definition, Function, Implementation, Table, labels
from tile_compiler.dialects.language.launch import Grouping
from tile_compiler.dialects.namespaces import Complete
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import NativeObject
from tile_compiler.findings import Refusal
from tile_compiler.ir.statements import Block, Stmt
from tile_compiler.ops.ws_schedule import (
    ROOT,
    AnnotateSchedule,
    Pipeline,
    Role,
    Schedule,
    ScheduledScope,
    Step,
    Sync,
    SyncKind,
)

TABLE = Table()

P = TypeVar("P")

_SYNCS: tuple[SyncKind, ...] = get_args(SyncKind)


class Part(NativeObject):
    def __init__(self, value: object) -> None:
        self.value = value

    def describe(self) -> str:
        return "a part of a warp-specialisation schedule"


class Constructor(Function):
    """A class with members of its own."""

    __slots__ = ("members",)

    def __init__(self, implementation: Implementation, members: Mapping[str, object]) -> None:
        super().__init__(f"T.{implementation.__name__}", Definition(implementation))
        self.members = members

    def attribute(self, context: Context, name: str) -> object:
        return self.members[name] if name in self.members else super().attribute(context, name)


def _items(value: object) -> list[object]:
    if not isinstance(value, list | tuple):
        raise Refusal("a list in the warp-specialisation schedule is not known")
    return list(value)


def _unwrap(value: object, kind: type[P]) -> P:
    value = value.value if isinstance(value, Part) else value
    if not isinstance(value, kind):
        raise Refusal("a part of the warp-specialisation schedule is not known")
    return value


@TABLE.common
def WSRole(context: Context, name: str, *, warps_lo: int, warps_hi: int, max_nreg: int = 0) -> Part:
    """A range of warps that runs its own part of the kernel."""
    return Part(Role(context.origin.at("name"), name, range(warps_lo, warps_hi), max_nreg))


@TABLE.common
def WSPipeline(context: Context, name: str, buffers: object, depth: int) -> Part:
    """Buffers that pass from one role to another, in `depth` stages."""
    at = Parameter(context, "T.WSPipeline", "buffers")
    storage = tuple(to_buffer(each, at).storage for each in _items(buffers))
    return Part(Pipeline(context.origin.at("name"), name, storage, depth))


@TABLE.common
def WSInstr() -> Part:
    """The base class of the steps in a role's list."""
    return Part(None)


@TABLE.common
def WSOpRef(id: str) -> Part:
    """A step that runs the statement with this id."""
    return Part(id)


def WSSync(context: Context, kind: object, pipeline: str, stage: int = 0) -> Part:
    """A step that acquires, commits, waits for or releases a pipeline's stage."""
    return Part(Sync(context.origin.at("pipeline"), choice(kind, _SYNCS, "kind"), pipeline, stage))


def _sync_of_kind(kind: SyncKind) -> Function:
    def step(context: Context, pipeline: str, stage: int = 0) -> Part:
        return WSSync(context, kind, pipeline, stage)

    return Function(f"T.WSSync.{kind}", Definition(step))


def WSScope(context: Context, id: str, bodies: Mapping[object, object]) -> Part:
    """Each role's steps within the loop that has this id."""

    def step(value: object) -> Step:
        return value.value if isinstance(value, Part) and isinstance(value.value, Sync) else _unwrap(value, str)

    steps = {_unwrap(role, str): tuple(map(step, _items(body))) for role, body in bodies.items()}
    return Part(ScheduledScope(context.origin.at("id"), id, steps))


TABLE.value("WSSync", Constructor(WSSync, {kind: _sync_of_kind(kind) for kind in _SYNCS}), WSSync.__doc__ or "")
TABLE.value("WSScope", Constructor(WSScope, {"ROOT": ROOT}), WSScope.__doc__ or "")
TABLE.value("WSSyncKind", Complete("T.WSSyncKind", {kind.upper(): kind for kind in _SYNCS}), "The kinds of `T.WSSync`.")
TABLE.value("WSID", SCHEDULE_ID, "The key in `annotations` that gives a statement its id in a schedule.")


@TABLE.common
def WSSchedule(num_warps: int, roles: object, pipelines: object, scopes: object) -> Part:
    """A whole schedule, for `T.annotate_ws_schedule`."""
    return Part(
        Schedule(
            num_warps,
            tuple(_unwrap(each, Role) for each in _items(roles)),
            tuple(_unwrap(each, Pipeline) for each in _items(pipelines)),
            tuple(_unwrap(each, ScheduledScope) for each in _items(scopes)),
        )
    )


@TABLE.common
def annotate_ws_schedule(context: Context, schedule: object) -> Stmt:
    """Splits the kernel over groups of warps as the schedule says."""
    return AnnotateSchedule(context.origin, _unwrap(schedule, Schedule), labels(context))


class Labelled(Grouping):
    def __init__(self, label: str) -> None:
        self.label = label

    def close(self, context: Context, body: Block) -> Iterable[Stmt]:
        for stmt in body:
            labels(context).append((stmt.origin, self.label))
        return body


@TABLE.common
def ws_op(op_id: str) -> Grouping:
    """Gives the statements in the `with` body one id in a schedule."""
    return Labelled(op_id)
