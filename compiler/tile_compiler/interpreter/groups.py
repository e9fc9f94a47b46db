"""Asynchronous work in lowered code. It takes effect as late as it may: at the wait that covers its group."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tile_compiler.interpreter.control import executes
from tile_compiler.interpreter.frame import Fault, Frame
from tile_compiler.interpreter.numbers import Array
from tile_compiler.interpreter.values import uniform
from tile_compiler.ops.async_group import CommitGroup, Unit, WaitGroup

Completion = Callable[[Frame], None]
"""It is given the issuing frame, narrowed to the threads that have now waited."""


class _Deferred(NamedTuple):
    frame: Frame
    group: Array
    complete: Completion


class Groups:
    def __init__(self) -> None:
        self.committed: Array = np.zeros((1, 1, 1), int)
        """Each thread counts its own."""
        self.deferred: list[_Deferred] = []

    def defer(self, frame: Frame, complete: Completion) -> None:
        self.deferred.append(_Deferred(frame.copy(), self.committed, complete))

    def wait(self, frame: Frame, pending: int) -> None:
        """Completes the active threads' work but for the `pending` latest groups. With -1, the open group too."""
        flying = []
        for work in self.deferred:
            due = frame.active & (work.group < self.committed - pending)
            if finished := work.frame.where(due):
                work.complete(finished)
            if rest := work.frame.where(~due):
                flying.append(work._replace(frame=rest))
        self.deferred = flying


def _units(_: Frame) -> dict[Unit, Groups]:
    return defaultdict(Groups)


def groups_of(frame: Frame, unit: Unit) -> Groups:
    return frame.batch.state(_units, frame)[unit]


def check_drained(frame: Frame) -> None:
    """A block may end with loads in flight, but not with anything that still reads its shared memory."""
    for unit, groups in frame.batch.state(_units, frame).items():
        if unit != "cp_async" and groups.deferred:
            raise Fault(f"the block ends without waiting for this {unit}", groups.deferred[0].frame.origin)


@executes(CommitGroup)
def _commit(op: CommitGroup, frame: Frame) -> None:
    if frame.batch.machine.lowered:
        groups = groups_of(frame, op.unit)
        groups.committed = groups.committed + frame.active


@executes(WaitGroup)
def _wait(op: WaitGroup, frame: Frame) -> None:
    if frame.batch.machine.lowered:
        groups_of(frame, op.unit).wait(frame, uniform(op.pending, frame))
