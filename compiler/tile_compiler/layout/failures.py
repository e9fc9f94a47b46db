"""Where TileLang's layout inference is proved to fail, in the steps that leave it no choice and in the free one."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.statements import Opaque, Parallel
from tile_compiler.layout.derive import identity
from tile_compiler.layout.inference import Inference
from tile_compiler.layout.obstacles import (
    Obstacle,
    deriving_obstacle,
    following_obstacle,
    outside_obstacle,
    serial_obstacle,
)
from tile_compiler.layout.prediction import Attempt, Failure, Replay, Widths
from tile_compiler.layout.problem import Spread, Use
from tile_compiler.layout.reducibility import outlook
from tile_compiler.layout.search import uses_of
from tile_compiler.layout.vectors import in_memory
from tile_compiler.layout.witnesses import Stray, stray_of_use
from tile_compiler.ops.atomic import AtomicTile
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.reduce import Reduce
from tile_compiler.releases import LATEST

_MOST_REPLAYED = 48
"""Loops in one group. Each is the start of an attempt, so the work grows with the square."""


def failures(inference: Inference) -> list[Failure]:
    """Earlier releases chose and checked differently, so for them only what the hardware dictates counts."""
    found = [failure._replace(forced=True) for failure in (*_conflicts(inference), *_blocked(inference))]
    seen = {member for failure in found for member in inference.connected(failure.spread)}
    opaque = any(isinstance(stmt, Opaque) for stmt in inference.problem.survey.contexts)
    if inference.clashes or opaque or inference.kernel.release < LATEST:
        return found
    for spread in inference.problem.spreads:
        if spread.uses and not spread.is_fill and spread not in seen and spread not in inference.forced.layouts:
            seen.update(inference.connected(spread))
            if failure := _without_layout(inference, spread):
                found.append(failure)
    return found


def _conflicts(inference: Inference) -> Iterator[Failure]:
    fragments = inference.forced.fragments
    for spread, layout, source, use in inference.forced.conflicts:
        provable = use.exact and (not source or source.exact) and inference.problem.is_live(use)
        if provable and (stray := stray_of_use(spread, layout, use, fragments[use.storage].layout)):
            yield Failure(spread, use, stray, fragments, source)


def _blocked(inference: Inference) -> Iterator[Failure]:
    problem, forced = inference.problem, inference.forced
    for spread in problem.spreads:
        for use, _ in () if spread.dynamic or spread.is_fill else forced.known(spread.uses):
            provable = use.exact and use.storage not in problem.reducers and problem.is_live(use)
            if provable and (obstacle := _obstacle(inference, spread, use)):
                yield Failure(spread, use, obstacle, forced.fragments)
        if inference.kernel.release >= LATEST and (failure := _underivable(inference, spread)):
            yield failure


def _obstacle(inference: Inference, spread: Spread, use: Use) -> Obstacle | None:
    forced, problem = inference.forced, inference.problem
    held, latest = forced.fragments[use.storage], inference.kernel.release >= LATEST
    if held.fixed and not held.layout.is_replicated:
        if obstacle := serial_obstacle(problem.survey, spread, use, held.layout):
            return obstacle
        whole_block = all(user is spread or user.threads == problem.block for user in forced.users[use.storage])
        if whole_block and (obstacle := outside_obstacle(spread, use, held.layout)):
            return obstacle
        if latest and use is forced.sources.get(spread, forced.source(spread)):
            return following_obstacle(spread, use, held.layout)
    return None


def _underivable(inference: Inference, spread: Spread) -> Failure | None:
    """A loop that the first two steps settle, with a fragment that takes its layout from that loop."""
    forced = inference.forced
    for use in spread.uses if spread in forced.fixed and forced.sources[spread] else ():
        held = forced.fragments.get(use.storage)
        if not held or (held.reason == "propagated" and held.origin.span == use.origin.span):
            obstacle = deriving_obstacle(spread, use, forced.layouts[spread])
            if obstacle and use.exact and inference.problem.is_live(use):
                return Failure(spread, use, obstacle, forced.fragments)
    return None


def _is_followed(inference: Inference, replay: Replay) -> bool:
    """TileLang sees the same loops as we do, and chooses between them in its usual way."""
    settings = inference.kernel.pass_configs
    return (
        len(replay.group) <= _MOST_REPLAYED
        and not (settings.get("tl.layout_cost_model") or inference.result.refusals)
        and all(isinstance(spread.owner, Parallel | Copy | Reduce | AtomicTile) for spread in replay.group)
        and all(
            use.storage.scope is Scope.FRAGMENT and inference.problem.is_live(use)
            for spread in replay.group
            for use in uses_of(spread)
        )
    )


def _without_layout(inference: Inference, member: Spread) -> Failure | None:
    replay = Replay(inference, member)
    if not _is_followed(inference, replay) or not inference.is_known(member):
        return None
    if failure := _truncated(inference, replay):
        return failure
    first = None
    for widths in replay.widths():
        failure = _failure_for(replay, widths)
        if not failure:
            return None
        first = first or failure
    # A reduction that does not split evenly is the cause of the conflicts around it, and has a rule of its own.
    uneven = (outlook(inference, spread) != "fine" for spread in replay.group if spread.result)
    return None if first and isinstance(first.cause, Stray) and any(uneven) else first


def _truncated(inference: Inference, replay: Replay) -> Failure | None:
    """A loop over the leading part of a fragment gives it a layout for only that part, which is the cheapest of all."""
    unplaced = not any(use.storage in inference.forced.fragments for spread in replay.group for use in uses_of(spread))
    for part in replay.group if unplaced else ():
        if part.result or prod(part.shape) % len(part.threads) or not all(_is_common(part, use) for use in part.uses):
            continue
        for use in part.uses:
            short = [axis for axis, extent in enumerate(use.shape) if part.shape[axis] < extent]
            if short and (victim := _needs_the_rest(replay, use, short)):
                lost = tuple(part.shape[axis] if axis == short[0] else 0 for axis in range(len(use.shape)))
                return Failure(part, use, Obstacle("truncated", (Stray(0, lost, 0),)), {}, victim)
    return None


def _is_common(spread: Spread, use: Use) -> bool:
    return use.pattern == identity(spread.shape) and use.region.buffer is use.storage


def _needs_the_rest(replay: Replay, partial: Use, short: list[int]) -> Use | None:
    """A reduction whose result no longer fits, or a copy to memory that would leave the rest out."""
    elementwise = all(not each.result and all(_is_common(each, use) for use in each.uses) for each in replay.group)
    for spread in replay.group:
        use, owner = spread.uses[0], spread.owner
        if use.storage is not partial.storage or spread.shape != use.shape or not _is_common(spread, use):
            continue
        if isinstance(owner, Reduce) and short != [owner.dim]:
            return use
        if elementwise and isinstance(owner, Copy) and in_memory(owner.dst.buffer):
            sizes = [owner.dst.buffer.shape[axis].hi for axis in owner.dst.axes]
            if all(size >= extent for size, extent in zip(sizes, spread.shape, strict=True)):
                return use
    return None


def _failure_for(replay: Replay, widths: Widths) -> Failure | None:
    block = replay.inference.problem.block
    plain = all(spread.threads == block and all(use.is_plain for use in spread.uses) for spread in replay.group)
    attempts: list[Attempt] = []
    for attempt in replay.attempts(widths):
        if attempt.failure and isinstance(attempt.failure.cause, Obstacle) and attempt.failure.cause.fatal:
            return attempt.failure
        if plain and not attempt.failure:
            return None
        attempts.append(attempt)
    best = replay.best(attempts)
    if all(attempt.failure for attempt in attempts):
        # The most telling is one that names an index, then one that names a size.
        found = [attempt.failure for attempt in attempts if attempt.failure]
        return min(found, key=lambda each: (not isinstance(each.cause, Obstacle), each.cause is not None))
    if best and best.solution and best.failure:
        # An attempt that we could not follow may be cheaper still, unless this one is first and wastes no register.
        held = [best.solution.fragments[use.storage].layout for spread in replay.group for use in uses_of(spread)]
        least = all(layout.slot_count == -(-prod(layout.shape) // len(block)) for layout in held)
        if all(attempt.solution or attempt.failure for attempt in attempts) or (least and best is attempts[0]):
            return best.failure
    return None
