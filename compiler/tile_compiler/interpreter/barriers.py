"""Barriers and mbarriers: threads wait for each other, and learn of each other's accesses."""

from typing import NamedTuple

import numpy as np

from tile_compiler.interpreter.control import executes
from tile_compiler.interpreter.frame import BLOCK, THREAD, Frame, Waits
from tile_compiler.interpreter.groups import groups_of
from tile_compiler.interpreter.numbers import Array, Value
from tile_compiler.interpreter.races import Ordering
from tile_compiler.interpreter.values import evaluate, uniform
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ops.barrier import Barrier
from tile_compiler.ops.mbarrier import InitBarriers, MBarrier
from tile_compiler.targets import WARP

_NAMED_BARRIERS = 16


def _threads(frame: Frame) -> Array:
    """Which are active, by block."""
    if frame.vars:
        raise frame.refusal("a barrier inside `T.Parallel`")
    return frame.active[:, :, 0]


def _ordering(frame: Frame) -> Ordering | None:
    """Only lowered code is searched for races: in tile code the barriers are still to be inserted."""
    return frame.batch.state(Ordering, frame) if frame.batch.machine.lowered else None


def _returned(frame: Frame) -> Array:
    flow = frame.flow
    while flow.outer:
        flow = flow.outer
    return frame.full(False if flow.ended is None else flow.ended)[:, :, 0]


class _NamedBarriers:
    def __init__(self, frame: Frame) -> None:
        self.arrivals = np.zeros((_NAMED_BARRIERS, *frame.shape[:2]), np.int32)
        """A thread that arrives without waiting may arrive again, and counts again."""
        self.waiting = np.zeros(self.arrivals.shape, bool)


def named_barrier(frame: Frame, number: Value, count: int | None, waits: bool = True) -> Waits:
    """`bar.sync`, or `bar.arrive`. Without a count it is for every thread that has not returned."""
    state, ordering, active = frame.batch.state(_NamedBarriers, frame), _ordering(frame), _threads(frame)
    numbers = frame.full(number)[:, :, 0]
    used = np.unique(numbers[active])
    if used[0] < 0 or used[-1] >= _NAMED_BARRIERS:
        raise frame.fault(f"a barrier's id must be in 0..{_NAMED_BARRIERS - 1}")
    for each in used:
        state.arrivals[each] += active & (numbers == each)
        state.waiting[each] |= active & (numbers == each) & waits
    while True:
        for each in used:
            arrivals, arrived = state.arrivals[each], state.arrivals[each] > 0
            complete = (arrived | _returned(frame)).all(axis=1) if count is None else arrivals.sum(axis=1) >= count
            for block in np.flatnonzero(complete & arrived.any(axis=1)).tolist():
                if ordering and (count is None or state.waiting[each, block].all()):
                    ordering.meet(block, np.ones_like(arrived[block]))
                elif ordering:
                    ordering.acquire(block, state.waiting[each, block], ordering.release(block, arrived[block]))
                arrivals[block] = state.waiting[each, block] = False
        if not waits or not (state.waiting[used] & active).any():
            return
        yield frame.origin


def _warp_barrier(frame: Frame) -> None:
    if ordering := _ordering(frame):
        warps = np.arange(frame.shape[THREAD]) // WARP
        for block, active in enumerate(_threads(frame)):
            for warp in np.unique(warps[active]):
                ordering.meet(block, active & (warps == warp))


@executes(Barrier)
def _barrier(op: Barrier, frame: Frame) -> Waits | None:
    if op.group == "warp":
        _warp_barrier(frame)
        return None
    if op.group == "cluster":
        raise frame.refusal(f"`{op.name}`")
    if op.group == "grid" and not frame.batch.whole_grid:
        raise frame.refusal("`T.sync_grid` on a sample of the blocks")
    if op.id is None and not frame.batch.machine.lowered:
        return None  # TileLang fits it to the threads that reach it, and those are in lockstep here
    number = evaluate(op.id, frame) if op.id else 0
    return named_barrier(frame, number, uniform(op.count, frame) if op.count else None, op.waits)


class _Phases(NamedTuple):
    """The mbarriers of one buffer, by block and position."""

    counts: Array
    pending: Array
    bytes: Array
    phase: Array
    arriving: Array
    """What the arrivals so far have released, for each thread of the block."""
    released: Array


class _MBarriers(dict[Buffer, _Phases]):
    def __init__(self, _: Frame) -> None:
        super().__init__()


def init_mbarriers(frame: Frame, buffer: Buffer, counts: list[int]) -> None:
    shape = (frame.shape[BLOCK], len(counts))
    needed = np.broadcast_to(counts, shape)
    clocks = np.zeros((2, *shape, frame.batch.threads), np.int32)
    phases = _Phases(needed, needed.copy(), np.zeros(shape, int), np.zeros(shape, int), *clocks)
    frame.batch.state(_MBarriers, frame)[buffer.storage] = phases


def _chosen(frame: Frame, barrier: Region) -> tuple[_Phases, Array]:
    """The barriers' state, and which of them each thread means."""
    phases = frame.batch.state(_MBarriers, frame).get(barrier.buffer.storage)
    if phases is None:
        raise frame.fault(f"`{barrier.buffer.name}` is used before it is initialised")
    position = frame.full(evaluate(barrier.buffer.flatten(barrier.starts), frame))
    if frame.any(outside := (position < 0) | (position >= phases.phase.shape[1])):
        raise frame.fault(
            f"there is no barrier {frame.witness(outside, position)[0]} in `{barrier.buffer.name}`", outside
        )
    return phases, np.where(_threads(frame), position[:, :, 0], 0)


def signal_mbarrier(frame: Frame, barrier: Region, *, arrivals: int = 0, bytes: Value = 0) -> None:
    """Each active thread arrives so many times, and adds to the bytes expected. A copy that lands subtracts its own."""
    phases, positions = _chosen(frame, barrier)
    active, ordering, amounts = _threads(frame), _ordering(frame), frame.full(bytes)[:, :, 0]
    for block, position in {*zip(np.nonzero(active)[0].tolist(), positions[active].tolist(), strict=True)}:
        at, threads = (block, position), active[block] & (positions[block] == position)
        phases.bytes[at] += amounts[block, threads].sum()
        phases.pending[at] -= arrivals * threads.sum()
        if ordering:
            phases.arriving[at] = np.maximum(phases.arriving[at], ordering.release(block, threads))
        while phases.pending[at] <= 0 and not phases.bytes[at]:
            phases.pending[at] += phases.counts[at]
            phases.phase[at] += 1
            phases.released[at] = phases.arriving[at]


def arrive_once(frame: Frame, barrier: Region) -> None:
    """As the tensor cores do when they have finished, on behalf of the first active thread."""
    first = frame.where(frame.positions(THREAD) == frame.active.argmax(axis=THREAD, keepdims=True))
    assert first
    signal_mbarrier(first, barrier, arrivals=1)


def wait_mbarrier(frame: Frame, barrier: Region, parity: Value) -> Waits:
    phases, positions = _chosen(frame, barrier)
    active, blocks = _threads(frame), np.arange(len(positions))[:, None]
    waiting = active.copy()
    while True:
        passing = waiting & ((phases.phase[blocks, positions] ^ frame.full(parity)[:, :, 0]) & 1 == 1)
        if ordering := _ordering(frame):
            for block in np.flatnonzero(passing.any(axis=1)).tolist():
                ordering.acquire(block, passing[block], phases.released[block, positions[block, passing[block]]])
        waiting &= ~passing
        if not waiting.any():
            return
        yield frame.origin


@executes(InitBarriers)
def _init(op: InitBarriers, frame: Frame) -> None:
    counts = [uniform(count, frame) for count in op.counts]
    if min(counts) < 1:
        raise frame.fault(f"a barrier of `{op.buffer.name}` waits for {min(counts)} arrivals")
    init_mbarriers(frame, op.buffer, counts)


@executes(MBarrier)
def _mbarrier(op: MBarrier, frame: Frame) -> Waits | None:
    if op.block:
        raise frame.refusal(f"`{op.name}` on another block's barrier")
    if op.action == "tcgen05_mma_arrive":
        arrive_once(frame, op.barrier)
        return None
    value = evaluate(op.value, frame) if op.value else 0
    if op.action == "mbarrier_wait_parity":
        return wait_mbarrier(frame, op.barrier, value)
    if op.action == "cp_async_barrier_noinc":
        groups_of(frame, "cp_async").wait(frame, -1)
    # In tile code a copy lands at once, so there are no bytes to wait for.
    expected = value if "expect_tx" in op.action and frame.batch.machine.lowered else 0
    signal_mbarrier(frame, op.barrier, arrivals=int(op.action != "mbarrier_expect_tx"), bytes=expected)
    return None
