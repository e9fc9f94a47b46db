"""The least shared memory and registers that a launch needs under TileLang, whatever our own back end does."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

from tile_compiler.analysis.liveness import Lifetime, mentions, overwrites
from tile_compiler.analysis.sites import Site, survey
from tile_compiler.facts import Facts
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.statements import For, Launch, Opaque
from tile_compiler.layout.inference import Inference, inferences
from tile_compiler.layout.producers import producers, staged_buffers
from tile_compiler.layout.results import Fragment
from tile_compiler.targets import MAX_REGISTERS, WARP, register_share

FIRST_PACKING_RELEASE = (0, 1, 13)


class Resident(NamedTuple):
    """A shared buffer."""

    buffer: Buffer
    bytes: int
    """Of one stage."""
    stages: int
    loop: For | None
    """The pipeline that multiplies it."""

    @property
    def total(self) -> int:
        return self.bytes * self.stages


class Pressure(NamedTuple):
    """The fragments that are live together where that takes the most registers."""

    registers: dict[Buffer, int]
    limit: int

    @property
    def must_spill(self) -> bool:
        return sum(self.registers.values()) > self.limit


class Summary(NamedTuple):
    """One row of `tile-lint kernels --configs`. Over several launches, each figure is the largest."""

    shared_bytes: int
    """A lower bound: alignment and TileLang's own scratch space are not counted."""
    accumulator_registers: int
    threads: int
    """With the producer threads that TileLang adds."""
    instruction: str
    """Empty without a GEMM."""
    must_spill: bool


def peak_shared(facts: Facts, launch: Launch) -> list[Resident]:
    """The shared buffers that are live together where that takes the most bytes, largest first."""
    found, staged = facts.of(survey), facts.of(staged_buffers)
    lives = {}
    for storage, life in facts.of(mentions).items():
        sites = found.by_storage[storage]
        if storage.scope is not Scope.SHARED or storage.bytes is None or sites[0].context.launch is not launch:
            continue
        if any(isinstance(site.stmt, Opaque) for site in sites):
            continue
        size = storage.bytes
        if facts.kernel.release < FIRST_PACKING_RELEASE:
            size = max(size, prod(storage.static_shape or ()))
        loop, stages = staged.get(storage, (None, 1))
        lives[Resident(storage, size, stages, loop)] = _reserved(facts, life, sites, loop)
    moments = [[r for r, life in lives.items() if life.first <= at <= life.last] for at, _ in lives.values()]
    peak = max(moments, key=lambda residents: sum(r.total for r in residents), default=[])
    return sorted(peak, key=lambda resident: -resident.total)


def _reserved(facts: Facts, life: Lifetime, sites: Sequence[Site], pipeline: For | None) -> Lifetime:
    """Unless told to be aggressive, TileLang reuses no bytes within a loop. Data from before one always outlasts it."""
    found, settings = facts.of(survey), facts.kernel.pass_configs
    if settings.get("tl.disable_shared_memory_reuse"):
        return Lifetime(0, len(found.positions))
    around = [parent for site in (sites[0], sites[-1]) for parent in site.context.parents]
    loops = [p for p in around if isinstance(p, For) and p.kind != "unroll" and p.extent.hi > max(1, p.stages)]
    if settings.get("tl.enable_aggressive_shared_memory_merge") or settings.get("unknown"):
        loops = [loop for loop in loops if loop not in sites[0].context.parents]
    loops += [pipeline] if pipeline else []
    first = min([life.first, *(found.positions[loop] for loop in loops)])
    return Lifetime(first, max([life.last, *(found.ends[loop] for loop in loops)]))


def _registers(storage: Buffer, fragment: Fragment, threads: int) -> int:
    """Where TileLang has the choice, it may do as well as an even share."""
    layout = fragment.layout
    slots = layout.slot_count if fragment.fixed else -(-prod(layout.shape) // threads)
    return slots * storage.dtype.storage_bits // 32


def pressure(facts: Facts, inference: Inference) -> Pressure:
    """Counts a fragment only from one statement to a later one that needs its values."""
    found, threads = facts.of(survey), len(inference.problem.block)
    spans: list[tuple[int, int, Buffer, Fragment]] = []
    for storage, fragment in () if inference.result.refusals else inference.result.fragments.items():
        # One that threads index for themselves is in local memory already.
        if fragment.reason == "thread-level access":
            continue
        sites = found.by_storage.get(storage, [])
        for before, after in pairwise(sites):
            steps = [site.context.parallel or site.stmt for site in (before, after)]
            replaced = overwrites(after) or (after.mode == "write" and after.context.parallel is not None)
            if steps[0] is not steps[1] and after.exact and not replaced:
                spans.append((found.ends[steps[0]], found.positions[steps[1]], storage, fragment))
    moments = [
        {
            storage: _registers(storage, fragment, threads)
            for first, last, storage, fragment in spans
            if first <= at < last and own.layout.first in fragment.layout.thread_range
        }
        for at, _, _, own in spans
    ]
    warps = -(-prod([extent.hi for extent in inference.launch.threads]) // WARP)
    # A warp-specialised block can move registers between its warps, so there only the ceiling is certain.
    uneven = any(fragment.layout.first for fragment in inference.result.fragments.values())
    share = MAX_REGISTERS if uneven else register_share(warps * WARP)
    return Pressure(max(moments, key=lambda live: sum(live.values()), default={}), min(MAX_REGISTERS, share))


def launched_threads(facts: Facts, launch: Launch) -> int:
    first, *others = [extent.lo for extent in launch.threads] or [1]
    added = facts.of(producers).get(launch)
    return (first + (added.threads if added else 0)) * prod(others)


def summarise(facts: Facts) -> Summary:
    """For a CUDA kernel."""
    launches, accumulators, instructions = facts.kernel.launches, [0], {}
    for inference in facts.of(inferences):
        gemms, fragments = inference.result.gemms, inference.result.fragments
        threads = len(inference.problem.block)
        held = {gemm.c.buffer.storage for gemm in gemms} & fragments.keys()
        accumulators.append(sum(_registers(storage, fragments[storage], threads) for storage in held))
        instructions.update(dict.fromkeys(plan.instruction for plan in gemms.values()))
    return Summary(
        max((sum(resident.total for resident in peak_shared(facts, launch)) for launch in launches), default=0),
        max(accumulators),
        max((launched_threads(facts, launch) for launch in launches), default=0),
        ", ".join(instructions),
        any(pressure(facts, inference).must_spill for inference in facts.of(inferences)),
    )
