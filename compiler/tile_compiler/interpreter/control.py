"""Runs blocks of statements: branches, loops and jumps, all as masks over lanes.

Threads advance in lockstep, except that a branch which has to wait for other threads is set aside while the
branches next to it run. That is enough for producer and consumer warps, and for Ascend's cube and vector units.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tile_compiler.findings import Refusal
from tile_compiler.interpreter.frame import Flow, Frame, Waits
from tile_compiler.interpreter.lanes import narrowed, with_threads
from tile_compiler.interpreter.numbers import Array
from tile_compiler.interpreter.values import evaluate, uniform
from tile_compiler.ir.printer import show
from tile_compiler.ir.statements import (
    Allocate,
    Assume,
    Block,
    Evaluate,
    For,
    If,
    Jump,
    Let,
    Opaque,
    Section,
    Stmt,
    While,
)

Executor = Callable[[Any, Frame], Waits | None]
F = TypeVar("F", bound=Executor)

MAX_WHILE_ITERATIONS = 100_000
ON_CUBE = "on the cube core"
"""A key of `Frame.env`."""

_EXECUTORS: dict[type, Executor] = {}


def executes(*kinds: type[Stmt]) -> Callable[[F], F]:
    """Registers the model of a statement and its subclasses: a plain function, or a generator if it can wait."""

    def register(executor: F) -> F:
        _EXECUTORS.update(dict.fromkeys(kinds, executor))
        return executor

    return register


def _executor(stmt: Stmt, frame: Frame) -> Executor:
    for kind in type(stmt).__mro__:
        if kind in _EXECUTORS:
            return _EXECUTORS[kind]
    raise frame.refusal(f"the instruction `{type(stmt).__name__}`")


class _Waiting(NamedTuple):
    steps: Waits
    lanes: Array
    unit: str | None
    """The kind of `Section`, as different units run side by side."""


def _join(waiting: list[_Waiting], which: list[_Waiting]) -> Waits:
    """Runs all that are set aside until `which` have finished."""
    while any(task is other for task in which for other in waiting):
        place = None
        for task in tuple(waiting):
            if step := next(task.steps, None):
                place = place or step
            else:
                waiting[:] = [other for other in waiting if other is not task]
        if place:
            yield place


def _branches(stmt: If | Section, frame: Frame) -> Iterator[tuple[Block, Frame]]:
    if isinstance(stmt, If):
        condition = evaluate(stmt.condition, frame)
        if stmt.then and (taken := frame.where(condition)):
            yield stmt.then, taken
        if stmt.otherwise and (others := frame.where(np.logical_not(condition))):
            yield stmt.otherwise, others
    elif stmt.kind == "cube":
        cube = narrowed(frame, frame.env)
        cube.env[ON_CUBE] = True
        yield stmt.body, cube
    elif stmt.kind == "simt":
        options: Any = stmt.options
        threads = [uniform(extent, frame) for extent in options["threads"]]
        for core in range(frame.shape[1]):
            if one := frame.where(frame.positions(1) == core):
                yield stmt.body, with_threads(narrowed(one, one.env), options["thread_vars"], threads)
    else:
        yield stmt.body, frame.copy()


def _start_branches(stmt: If | Section, frame: Frame, waiting: list[_Waiting]) -> Waits:
    unit = stmt.kind if isinstance(stmt, Section) else None
    for block, inner in _branches(stmt, frame):
        lanes = frame.active if unit else inner.active
        if earlier := [t for t in waiting if (t.unit == unit or not (unit and t.unit)) and (t.lanes & lanes).any()]:
            yield from _join(waiting, earlier)
        inner.env = dict(inner.env)
        steps = run_block(block, inner)
        if next(steps, None):
            waiting.append(_Waiting(steps, lanes, unit))


def _needs_no_memory(stmt: Stmt) -> bool:
    """Whether it can go ahead of branches that are waiting."""
    return isinstance(stmt, Let | If | Allocate | Section) and all(value.pure for value in stmt.expressions())


def run_block(block: Block, frame: Frame) -> Waits:
    """The frame must be the block's own, since a jump narrows it."""
    waiting: list[_Waiting] = []
    for stmt in block:
        if waiting and not _needs_no_memory(stmt):
            yield from _join(waiting, list(waiting))
        if frame.flow.skipping is not None:
            remaining = frame.where(~frame.flow.skipping)
            if remaining is None:
                break
            frame.mask = remaining.mask
        frame.batch.clock += 1
        frame.origin, frame.memo = stmt.origin, {}
        if isinstance(stmt, If | Section):
            yield from _start_branches(stmt, frame, waiting)
        elif (steps := (_EXECUTORS.get(type(stmt)) or _executor(stmt, frame))(stmt, frame)) is not None:
            yield from steps
    if waiting:
        yield from _join(waiting, list(waiting))


def _iteration(frame: Frame, flow: Flow) -> Frame | None:
    """The lanes that are still in the loop."""
    if time.monotonic() > frame.batch.machine.plan.deadline:
        raise Refusal("one block of this kernel takes the interpreter too long; try smaller sizes")
    inner = frame.copy() if flow.ended is None else frame.where(~flow.ended)
    if inner:
        inner.flow, flow.skipping = flow, None
    return inner


@executes(For)
def _for(stmt: For, frame: Frame) -> Waits:
    extent, flow = evaluate(stmt.extent, frame), Flow(frame.flow)
    varies = np.size(extent) > 1
    for step in range(int(np.max(extent if frame.mask is None else np.where(frame.mask, extent, 0)))):
        inner = _iteration(frame, flow)
        if inner and varies:
            inner = inner.where(step < extent)
        if inner is None:
            break
        inner.env[stmt.var] = step
        yield from run_block(stmt.body, inner)


@executes(While)
def _while(stmt: While, frame: Frame) -> Waits:
    flow = Flow(frame.flow)
    for _ in range(MAX_WHILE_ITERATIONS):
        inner = _iteration(frame, flow)
        inner = inner and inner.where(evaluate(stmt.condition, inner))
        if inner is None:
            return
        if inner.mask is not None:
            flow.ended = ~inner.mask
        yield from run_block(stmt.body, inner)
        yield stmt.origin  # it may be polling for something that another warp does
    frame.origin = stmt.origin
    raise frame.fault(f"this loop is still running after {MAX_WHILE_ITERATIONS:,} iterations")


@executes(Jump)
def _jump(stmt: Jump, frame: Frame) -> None:
    if stmt.kind == "return" and frame.vars:
        raise frame.refusal("`T.thread_return` inside `T.Parallel`")
    lanes = np.ones((1,) * len(frame.shape), bool) if frame.mask is None else frame.mask
    flow: Flow | None = frame.flow
    while flow:
        flow.skipping = lanes if flow.skipping is None else flow.skipping | lanes
        if stmt.kind != "continue":
            flow.ended = lanes if flow.ended is None else flow.ended | lanes
        flow = flow.outer if stmt.kind == "return" else None


@executes(Let)
def _let(stmt: Let, frame: Frame) -> None:
    frame.env[stmt.var] = evaluate(stmt.value, frame)


@executes(Evaluate)
def _evaluate(stmt: Evaluate, frame: Frame) -> None:
    evaluate(stmt.value, frame)


@executes(Assume)
def _assume(stmt: Assume, frame: Frame) -> None:
    broken = np.logical_not(evaluate(stmt.condition, frame))
    if frame.any(broken):
        raise frame.fault(f"`T.assume({show(stmt.condition)})` does not hold", broken)


@executes(Opaque)
def _opaque(stmt: Opaque, frame: Frame) -> None:
    raise frame.refusal(f"what is not understood: {stmt.reason}")
