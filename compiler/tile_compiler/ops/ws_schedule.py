"""`T.annotate_ws_schedule`: which warps run each statement, and how they hand buffers to each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tile_compiler.ir.buffers import Buffer
from tile_compiler.ops.annotation import Annotation
from tile_compiler.source import Origin

ROOT = "tl.ws_scope_root"

SyncKind = Literal["producer_acquire", "producer_commit", "consumer_wait", "consumer_release"]


class Role(NamedTuple):
    origin: Origin
    name: str
    warps: range
    registers: int


class Pipeline(NamedTuple):
    origin: Origin
    name: str
    buffers: tuple[Buffer, ...]
    depth: int


class Sync(NamedTuple):
    origin: Origin
    kind: SyncKind
    pipeline: str
    stage: int

    @property
    def opens(self) -> bool:
        return self.kind in ("producer_acquire", "consumer_wait")

    @property
    def produces(self) -> bool:
        return self.kind.startswith("producer")


Step = Sync | str
"""A string is the id of a statement, or of an inner scope."""


class ScheduledScope(NamedTuple):
    origin: Origin
    id: str
    bodies: Mapping[str, tuple[Step, ...]]
    """By role."""


class Schedule(NamedTuple):
    warps: int
    roles: tuple[Role, ...]
    pipelines: tuple[Pipeline, ...]
    scopes: tuple[ScheduledScope, ...]


@dataclass(eq=False, repr=False)
class AnnotateSchedule(Annotation):
    """A valid schedule cannot change the result, so back ends may ignore it."""

    schedule: Schedule
    labels: list[tuple[Origin, object]]
    """The id of each statement in the kernel that has one, later statements included."""

    @property
    def name(self) -> str:
        return "T.annotate_ws_schedule"
