"""Ascend's flags and barriers between cores. Within one core statements run in order, so its own flags do nothing."""

from collections import defaultdict

import numpy as np

from tile_compiler.interpreter.control import ON_CUBE, executes
from tile_compiler.interpreter.frame import THREAD, Frame, Waits
from tile_compiler.interpreter.numbers import Value
from tile_compiler.interpreter.values import evaluate
from tile_compiler.ir.statements import Launch, Section
from tile_compiler.ir.traverse import with_parents
from tile_compiler.ops.ascend.sync import CrossFlag, SyncAll

_ALL_CORES, _VECTOR_CORES, _WHOLE_BLOCK, _ONE_PAIR = 0, 1, 2, 4
_IDS_PER_CORE = 16


def _counters(_: Frame) -> dict[object, Value]:
    """How often each core has set, or got past, each flag."""
    return defaultdict(lambda: np.zeros((1, 1, 1), int))


def _count(frame: Frame, *key: object) -> None:
    counters = frame.batch.state(_counters, frame)
    counters[key] = counters[key] + frame.active


def _arrived(frame: Frame, flag: int, mode: int) -> Value:
    """The sets on this flag that have reached each of the frame's cores."""
    counters, cube = frame.batch.state(_counters, frame), ON_CUBE in frame.env
    if mode == _ONE_PAIR and cube:
        sets = counters["set", False, mode, flag % _IDS_PER_CORE]
        return sets.take([flag // _IDS_PER_CORE], axis=THREAD, mode="clip")
    if mode == _ONE_PAIR:
        per_core = (counters["set", True, mode, flag + _IDS_PER_CORE * core] for core in range(frame.shape[THREAD]))
        return sum(sets * (frame.positions(THREAD) == core) for core, sets in enumerate(per_core))
    sets = counters["set", cube != (mode == _WHOLE_BLOCK), mode, flag]
    return sets.min(axis=None if mode == _ALL_CORES else THREAD, keepdims=True)


@executes(CrossFlag)
def _cross_flag(op: CrossFlag, frame: Frame) -> Waits:
    flags = frame.full(evaluate(op.flag, frame))
    for flag in np.unique(flags[frame.active]).tolist():
        if cores := frame.where(flags == flag):
            yield from _use_flag(op, cores, flag)


def _use_flag(op: CrossFlag, frame: Frame, flag: int) -> Waits:
    cube, counters = ON_CUBE in frame.env, frame.batch.state(_counters, frame)
    if op.action == "set":
        _count(frame, "set", cube, _WHOLE_BLOCK if op.mode is None else op.mode, flag)
        return
    modes = (_ALL_CORES, _VECTOR_CORES, _WHOLE_BLOCK) if op.mode is None else (op.mode,)
    while frame.any(sum(_arrived(frame, flag, mode) for mode in modes) <= counters["wait", cube, flag]):
        yield frame.origin
    _count(frame, "wait", cube, flag)


def _kinds_that_sync(launch: Launch) -> set[bool]:
    """For each kind of core that reaches a `T.sync_all`, whether it is the cube core."""
    places = (parents for stmt, parents in with_parents(launch.body) if isinstance(stmt, SyncAll))
    return {any(isinstance(each, Section) and each.kind == "cube" for each in parents) for parents in places}


@executes(SyncAll)
def _sync_all(_: SyncAll, frame: Frame) -> Waits:
    counters, cube = frame.batch.state(_counters, frame), ON_CUBE in frame.env
    _count(frame, "all", cube)
    kinds = frame.batch.machine.remember(_kinds_that_sync, frame.batch.launch)
    while min(counters["all", kind].max() for kind in kinds) < counters["all", cube].max():
        yield frame.origin
