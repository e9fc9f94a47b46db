"""Chooses the shared buffers to swizzle: those that GEMMs read, and those that warps walk eight rows at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import gcd

from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.statements import Parallel
from tile_compiler.layout.algebra import Layout, placed
from tile_compiler.layout.memory import SWIZZLE_ROWS, MemoryLayout, Swizzle, swizzle_for
from tile_compiler.layout.problem import Problem, Spread
from tile_compiler.layout.results import GemmPlan
from tile_compiler.layout.tensor_cores import TILE_M, WARP_GROUP, wgmma_columns
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.gemm import Gemm


def swizzle_operand(
    memory: dict[Buffer, MemoryLayout], problem: Problem, gemm: Gemm, plan: GemmPlan, operand: Region
) -> None:
    """A buffer whose address escapes stays row-major, as whoever gets the address may expect."""
    buffer, storage = operand.buffer, operand.buffer.storage
    before, swizzle = memory.get(storage), swizzle_for(buffer, _span(gemm, plan, operand))
    if storage in problem.escaping or not swizzle or buffer.bytes != storage.bytes:
        return
    if before is None or (isinstance(before, Swizzle) and before[1:] == swizzle[1:] and swizzle < before):
        memory[storage] = swizzle


def _span(gemm: Gemm, plan: GemmPlan, operand: Region) -> int | None:
    """The elements of an operand's rows that one `wgmma` reads, which its swizzle must not exceed."""
    if plan.instruction != "wgmma":
        return None
    if operand is gemm.a:
        return TILE_M * WARP_GROUP if gemm.transpose_a else plan.k
    return plan.k if gemm.transpose_b else wgmma_columns(plan.n // plan.warps_n)


def staging_swizzles(
    problem: Problem, layouts: Mapping[Spread, Layout], taken: Mapping[Buffer, MemoryLayout]
) -> dict[Buffer, Swizzle]:
    """For the tiles that a GEMM's fragments pass through, whose eight rows would otherwise meet in the same banks."""
    walked = dict.fromkeys(storage for spread, layout in layouts.items() for storage in _walked_down(spread, layout))
    free = (storage for storage in walked if storage not in taken and storage not in problem.foreign)
    return {storage: swizzle for storage in free if (swizzle := _movable_swizzle(problem, storage))}


def _walked_down(spread: Spread, layout: Layout) -> Iterator[Buffer]:
    """The shared buffers in which each quad of lanes is on another row."""
    if not isinstance(spread.stmt, Parallel) or len(layout.shape) < 2:
        return
    if (4, layout.padded[-1]) in [(place, digit.stride) for place, digit in placed(layout.threads)]:
        for _, accesses in spread.body:
            for buffer, starts, _ in (access.region for access in accesses):
                if buffer.scope is Scope.SHARED and len(starts) > 1 and spread.stmt.vars[-2] in starts[-2].vars:
                    yield buffer.storage


def _movable_swizzle(problem: Problem, storage: Buffer) -> Swizzle | None:
    """The widest under which TMA can still move each tile that goes to or from a tensor."""
    span = 0
    for site in problem.survey.by_storage[storage]:
        buffer, starts, extents = site.region
        if buffer is not storage:
            return None
        if isinstance(site.stmt, Copy) and Scope.GLOBAL in (site.stmt.src.buffer.scope, site.stmt.dst.buffer.scope):
            if gcd(starts[-2].factor, extents[-2].factor) % SWIZZLE_ROWS:
                return None
            span = gcd(span, starts[-1].factor, extents[-1].factor)
    return swizzle_for(storage, span)
