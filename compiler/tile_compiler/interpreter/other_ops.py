"""Ops that have no expansion: printing, assertions and low-level calls."""

from collections.abc import Callable

import numpy as np

from tile_compiler.interpreter.access import load, store
from tile_compiler.interpreter.control import executes
from tile_compiler.interpreter.frame import BLOCK, THREAD, Frame
from tile_compiler.interpreter.intrinsics import load_bytes, target_of
from tile_compiler.interpreter.numbers import Array, Value, convert, pack, unpack, widen
from tile_compiler.interpreter.random_numbers import seed_streams
from tile_compiler.interpreter.stores import FOLDS
from tile_compiler.interpreter.tiles import read_tile
from tile_compiler.interpreter.values import evaluate, uniform
from tile_compiler.ir.buffers import Region
from tile_compiler.ir.expr import TRUE, Expr
from tile_compiler.ir.printer import show
from tile_compiler.ops.all_reduce import AllReduce
from tile_compiler.ops.combine import identity
from tile_compiler.ops.debug import Assert, Print
from tile_compiler.ops.intrinsic import Intrinsic

MAX_PRINTED_LINES = 200

_FENCES = "fence_proxy_async ptx_fence_barrier_init pdl_trigger pdl_sync warpgroup_arrive warpgroup_fence_operand"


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


@executes(AllReduce)
def _all_reduce(op: AllReduce, frame: Frame) -> None:
    launch = frame.batch.launch
    if launch is None or frame.vars or not set(op.threads) <= set(launch.thread_vars):
        raise frame.refusal(f"`{op.name}` over anything but thread indices")
    terms: Value = np.where(
        evaluate(op.condition, frame) & frame.active,
        widen(evaluate(op.value, frame)),
        widen(evaluate(identity(op.kind, op.value.dtype), frame)),
    )
    shape = (frame.shape[BLOCK], *(uniform(extent, frame) for extent in reversed(launch.threads)))
    axes = tuple(-1 - number for number, variable in enumerate(launch.thread_vars) if variable in op.threads)
    totals = np.broadcast_to(FOLDS[op.kind].reduce(terms.reshape(shape), axis=axes, keepdims=True), shape)
    store(frame, op.buffer, op.indices, convert(totals.reshape(frame.shape), op.buffer.dtype))


def _store_bytes(frame: Frame, address: Expr, raw: Array) -> None:
    buffer, indices = target_of(address, frame)
    store(frame, buffer, indices, unpack(raw, buffer.dtype), raw.shape[-1] * 8 // buffer.dtype.storage_bits)


def _copy_async(frame: Frame, target: Expr, source: Expr, count: Expr, valid: Expr = TRUE) -> None:
    size = target_of(target, frame)[0].dtype.bytes_for(uniform(count, frame))
    _store_bytes(frame, target, load_bytes(frame, source, size, valid))


def _dot_product(frame: Frame, a: Expr, b: Expr, total: Expr) -> None:
    left, right = (load_bytes(frame, side, 4).view(np.int8).astype(np.int64) for side in (a, b))
    buffer, indices = target_of(total, frame)
    store(frame, buffer, indices, load(frame, buffer, indices) + (left * right).sum(axis=-1, keepdims=True))


def _store_words(frame: Frame, target: Expr, value: Expr, wanted: Expr) -> None:
    if storing := frame.where(evaluate(wanted, frame)):
        _store_bytes(storing, target, pack(storing.full(evaluate(value, storing), value.dtype.lanes), value.dtype))


_INTRINSICS: dict[str, Callable[..., None]] = {
    "ptx_cp_async": _copy_async,
    "dp4a": _dot_product,
    "rng_init": seed_streams,
    **{f"st{memory}{bits}": _store_words for memory in "gs" for bits in (32, 64, 128, 256)},
    **dict.fromkeys(_FENCES.split(), lambda *_: None),
}


@executes(Intrinsic)
def _intrinsic(op: Intrinsic, frame: Frame) -> None:
    if op.function not in _INTRINSICS:
        raise frame.refusal(f"`{op.name}`")
    _INTRINSICS[op.function](frame, *op.arguments)
