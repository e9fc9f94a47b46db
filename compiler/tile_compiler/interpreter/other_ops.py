"""Ops that have no expansion: printing, assertions and low-level calls."""

import numpy as np

from tile_compiler.interpreter.control import executes
from tile_compiler.interpreter.frame import THREAD, Frame
from tile_compiler.interpreter.numbers import widen
from tile_compiler.interpreter.tiles import read_tile
from tile_compiler.interpreter.values import evaluate
from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.printer import show
from tile_compiler.ops.debug import Assert, Print
from tile_compiler.ops.intrinsic import Intrinsic

MAX_PRINTED_LINES = 200


@executes(Assert)
def _assert(op: Assert, frame: Frame) -> None:
    failed = np.logical_not(evaluate(op.condition, frame))
    if frame.any(failed):
        raise frame.fault(
            f"the assertion `{show(op.condition)}` failed{': ' if op.message else ''}{op.message}", failed
        )


@executes(Print)
def _print(op: Print, frame: Frame) -> None:
    printed = frame.batch.machine.printed
    printing = frame.where(frame.positions(THREAD) == evaluate(op.thread, frame) if op.thread else True)
    if printing is None or len(printed) >= MAX_PRINTED_LINES:
        return
    if isinstance(op.value, Region):
        values = read_tile(printing, op.value)
    else:
        values = printing.full(evaluate(op.value, printing) if op.value else 0, op.value.dtype.lanes if op.value else 1)
    for lane in np.argwhere(printing.active[..., 0])[: MAX_PRINTED_LINES - len(printed)]:
        shown = np.array2string(widen(values[tuple(lane)]).squeeze(), threshold=64) if op.value else ""
        printed.append(f"line {op.origin.span.line}: {op.message} {shown}".replace("  ", " ", not op.message).rstrip())


@executes(Intrinsic)
def _intrinsic(op: Intrinsic, frame: Frame) -> None:
    if any(region.buffer.scope is not Scope.BARRIER for region in op.reads + op.writes) or "fence" not in op.function:
        raise frame.refusal(f"`{op.name}`")
