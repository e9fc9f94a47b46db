"""Tile statements: `T.Parallel`, ops through their expansions, and quicker forms of products, reductions and scans."""

from collections.abc import Sequence

import numpy as np

from tile_compiler.interpreter.access import load, store
from tile_compiler.interpreter.barriers import arrive_once
from tile_compiler.interpreter.control import executes, run_block
from tile_compiler.interpreter.frame import THREAD, Frame, Waits
from tile_compiler.interpreter.lanes import as_block
from tile_compiler.interpreter.numbers import Array, Value, convert, to_tf32, widen
from tile_compiler.interpreter.stores import FIRST_COPY, FOLDS
from tile_compiler.interpreter.values import evaluate, uniform
from tile_compiler.ir.arith import counter, loads
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import FALSE, TRUE, Expr, Load, Var, index, terms_of
from tile_compiler.ir.statements import Block, For, If, Let, Op, Parallel, Store
from tile_compiler.ir.traverse import statements
from tile_compiler.layout.results import LoopPlan
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.operands import is_private
from tile_compiler.ops.reduce import Reduce
from tile_compiler.ops.scan import Scan


def _serial(loop: Parallel) -> Block:
    block = loop.body
    for variable, extent in reversed(list(zip(loop.vars, loop.extents, strict=True))):
        block = (For(loop.origin, variable, extent, block),)
    return block


def _slot_by_slot(plan: LoopPlan, thread: Var) -> Block:
    origin = plan.loop.origin
    slot = counter("slot", plan.slot_count)
    iteration = plan.at(thread, slot)
    names = tuple(Let(origin, variable, value) for variable, value in iteration.values.items())
    slots = For(origin, slot, plan.slot_count, (If(origin, iteration.active, names + plan.loop.body),))
    return (If(origin, plan.layout.includes(thread), (slots,)),)


def _by_thread(loop: Parallel, frame: Frame) -> Waits:
    """For a loop that uses its threads' own values, so that it matters which of them runs each iteration."""
    layouts = frame.batch.machine.layouts(frame.batch.launch)
    plan = layouts and layouts.loops.get(loop)
    inner = frame.copy()
    if plan and frame.batch.launch and not frame.vars:
        thread = frame.batch.launch.thread_vars[0]
        inner.env = {**frame.env, FIRST_COPY: evaluate(plan.layout.is_first_copy(thread), frame)}
        return run_block(frame.batch.machine.remember(_slot_by_slot, plan, thread), inner)
    if frame.shape[THREAD] == 1 or frame.cores or frame.vars:
        return run_block(_serial(loop), inner)
    raise frame.refusal("a loop that uses its threads' own values, without knowing its layout")


def _carries(loop: Parallel, reducers: frozenset[Buffer]) -> bool:
    """Whether iterations may build on each other in a fragment, as they can if its layout gives them one thread."""
    moving = {variable for variable, extent in zip(loop.vars, loop.extents, strict=True) if extent.hi > 1}
    return any(
        isinstance(stmt, Store)
        and stmt.buffer.scope is Scope.FRAGMENT
        and stmt.buffer not in reducers
        and Load(stmt.buffer, stmt.indices) in loads(stmt.value)
        and not moving <= {atom for position in stmt.indices for atom, _ in terms_of(index(position))[0]}
        for stmt in statements(loop.body)
    )


@executes(Parallel)
def _parallel(loop: Parallel, frame: Frame) -> Waits | None:
    machine, outer = frame.batch.machine, as_block(loop, frame)
    if outer is None or machine.remember(_carries, loop, frozenset(machine.reducers)):
        return _by_thread(loop, frame)
    extents = [evaluate(extent, outer) for extent in loop.extents]
    sizes = [int(np.max(extent if outer.mask is None else np.where(outer.mask, extent, 0))) for extent in extents]
    if min(sizes) <= 0:
        return None
    inner: Frame | None = outer.spread(loop.vars, sizes)
    for variable, extent in zip(loop.vars, extents, strict=True):
        if inner and np.size(extent) > 1:
            inner = inner.where(inner.env[variable] < inner.fit(extent))
    return run_block(loop.body, inner) if inner else None


@executes(Op)
def expanded(op: Op, frame: Frame) -> Waits:
    expansion = frame.batch.machine.remember(type(op).expand, op)
    if any(type(stmt) is Parallel for stmt in expansion):
        if block := as_block(op, frame):
            frame = block
        elif layouts := frame.batch.machine.layouts(frame.batch.launch):
            expansion = layouts.expansions.get(op, expansion)
    return run_block(expansion, frame.copy())


def _walk(region: Region) -> tuple[tuple[Var, ...], tuple[Expr, ...]]:
    counters = tuple(counter("t", extent) for extent in region.extents)
    return counters, region.element(counters, range(len(counters)))


def _over(frame: Frame, region: Region) -> tuple[Frame, tuple[Expr, ...]]:
    counters, indices = frame.batch.machine.remember(_walk, region)
    return frame.spread(counters, [uniform(extent, frame) for extent in region.extents]), indices


def read_tile(frame: Frame, region: Region) -> Array:
    """The frame's axes, then one for each of the buffer's. There is no vector axis."""
    inner, indices = _over(frame, region)
    return inner.full(load(inner, region.buffer, indices))[..., 0]


def write_tile(frame: Frame, region: Region, values: Array) -> None:
    inner, indices = _over(frame, region)
    store(inner, region.buffer, indices, convert(values, region.buffer.dtype).reshape(inner.shape))


def _runs_on(op: Op, frame: Frame, regions: Sequence[Region]) -> Frame:
    block = frame if is_private(*regions) else as_block(op, frame)
    if block is None:
        raise frame.refusal(f"`{op.name}` on operands that differ between threads")
    return block


def product(a: Array, b: Array, accumulator: DType) -> Value:
    """As tensor cores multiply. Integer products are exact in float64, which BLAS is much quicker at."""
    if accumulator.is_integer:
        return np.matmul(a.astype(np.float64), b.astype(np.float64)).astype(np.int64)
    a, b = (to_tf32(side) if side.dtype == np.float32 else widen(side) for side in (a, b))
    return np.matmul(a, b)


@executes(Gemm)
def _gemm(op: Gemm, frame: Frame) -> None:
    if op.options.get("use_2cta"):
        op.expand()  # which refuses it
    block = _runs_on(op, frame, (op.a, op.b, op.c))

    def matrix(lanes: Frame, region: Region, transposed: bool = False) -> Array:
        tile = read_tile(lanes, region)
        tile = tile.reshape(block.shape[:-1] + tile.shape[-2:])
        return tile.swapaxes(-1, -2) if transposed else tile

    total: Value = product(matrix(block, op.a, op.transpose_a), matrix(block, op.b, op.transpose_b), op.c.buffer.dtype)
    keep = op.clear is FALSE or (op.clear is not TRUE and np.logical_not(evaluate(op.clear, block)))
    if keeping := block.where(keep):
        old = widen(matrix(keeping, op.c))
        total = total + (old if np.size(keep) == 1 else np.where(np.asarray(keep)[..., None], old, 0))
    write_tile(block, op.c, total)
    if op.barrier:
        arrive_once(frame, op.barrier)


@executes(Reduce)
def _reduce(op: Reduce, frame: Frame) -> None:
    block = _runs_on(op, frame, (op.src, op.dst))
    dtype, axis = op.dst.buffer.dtype, op.dim - len(op.src.extents)
    terms = widen(convert(read_tile(block, op.src), dtype))
    fold = FOLDS[op.combiner]
    if op.nan_propagate and op.combiner in ("max", "min"):
        fold = np.maximum if op.combiner == "max" else np.minimum
    total = fold.reduce(np.abs(terms) if op.kind.startswith("abs") else terms, axis=axis)
    if not op.clear:
        total = fold(total, widen(read_tile(block, op.dst)).reshape(total.shape))
    write_tile(block, op.dst, total)


@executes(Scan)
def _scan(op: Scan, frame: Frame) -> None:
    block = _runs_on(op, frame, (op.src, op.dst))
    axis = op.dim - len(op.src.extents)
    terms = widen(convert(read_tile(block, op.src), op.dst.buffer.dtype))
    totals = FOLDS[op.kind].accumulate(np.flip(terms, axis) if op.reverse else terms, axis=axis)
    write_tile(block, op.dst, np.flip(totals, axis) if op.reverse else totals)
