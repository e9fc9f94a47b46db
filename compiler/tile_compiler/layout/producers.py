"""What TileLang does with pipelined loads: the buffers it multiplies, and the producer threads it adds for TMA.

Where its choice depends on something that we cannot see, these give the smaller answer.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tile_compiler.analysis.sites import survey
from tile_compiler.facts import Facts
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import constant
from tile_compiler.ir.statements import Allocate, Block, For, If, Launch, Let, Op, Opaque, Parallel, Stmt, Store, While
from tile_compiler.ir.traverse import statements
from tile_compiler.layout.memory import CHUNK_BYTES
from tile_compiler.ops.annotation import AnnotateLayout
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.im2col import Im2Col
from tile_compiler.ops.layouts import IndexLayout

PRODUCER_THREADS = 128


class Producers(NamedTuple):
    """The launch is warp-specialised: extra threads run this loop's loads."""

    loop: For
    threads: int


class Staged(NamedTuple):
    loop: For
    stages: int
    """The versions kept, however few iterations the loop has."""


def _pipelines(block: Block) -> list[For]:
    return [stmt for stmt in statements(block) if isinstance(stmt, For) and stmt.stages > 0]


def scheduled_steps(loop: For) -> list[Stmt]:
    """The statements that TileLang schedules: those of the body, or of one `if` that is all the body."""
    body = [stmt for stmt in loop.body if not isinstance(stmt, Let | Allocate)]
    if len(body) == 1 and isinstance(body[0], If) and not body[0].otherwise:
        return list(body[0].then)
    return body


def _is_load(stmt: Stmt) -> bool:
    if not isinstance(stmt, Copy | Im2Col):
        return False
    return [access.region.buffer.scope for access in stmt.operands()] == [Scope.GLOBAL, Scope.SHARED]


def fits_tma(stmt: Stmt) -> bool:
    """Whether TileLang would give a plain copy between global and shared memory to the TMA unit."""
    if not isinstance(stmt, Copy) or stmt.kind != "copy" or stmt.src.buffer.dtype != stmt.dst.buffer.dtype:
        return False
    if stmt.options.get("disable_tma") or stmt.options.get("prefer_instruction") in ("cp_async", "sync"):
        return False
    if {stmt.src.buffer.scope, stmt.dst.buffer.scope} != {Scope.GLOBAL, Scope.SHARED}:
        return False
    tensor, _, extents = stmt.src if stmt.src.buffer.scope is Scope.GLOBAL else stmt.dst
    lengths = [constant(length) or 0 for length in (extents[-1], *tensor.strides[:-1])]
    aligned = all(length * tensor.dtype.storage_bits % (8 * CHUNK_BYTES) == 0 for length in lengths)
    return aligned and constant(tensor.strides[-1]) in (1, None) and tensor.storage.pointer is None


def _may_specialise(facts: Facts) -> bool:
    kernel = facts.kernel
    if kernel.target.sm < 90 or kernel.pass_configs.get("tl.disable_warp_specialized"):
        return False
    inside = (stmt for loop in _pipelines(kernel.body) for stmt in statements(loop.body))
    return any(_is_load(stmt) and fits_tma(stmt) for stmt in inside)


def _is_by_hand(facts: Facts, launch: Launch) -> bool:
    """Something in the launch may stop TileLang: a `T.ws` block, a layout that TMA cannot write, unknown code."""
    for stmt in statements(launch.body):
        if isinstance(stmt, Opaque):
            return True
        if (
            isinstance(stmt, AnnotateLayout)
            and stmt.buffer.scope is Scope.SHARED
            and isinstance(stmt.layout, IndexLayout)
        ):
            return True
        splits = isinstance(stmt, If) and facts.of(survey).resolve(stmt.condition).vars & set(launch.thread_vars)
        if splits and any(isinstance(inner, Copy | Gemm | Parallel) for inner in statements((stmt,))):
            return True
    return False


def _loads_by_hand(facts: Facts, stmt: Stmt) -> bool:
    """Plain stores that move global data to shared memory, which every producer thread then takes part in."""
    if isinstance(stmt, If) and len(stmt.then) == 1 and not stmt.otherwise and isinstance(stmt.then[0], Copy):
        stmt = stmt.then[0]
    if isinstance(stmt, Copy):
        plain = stmt.kind == "copy" and stmt.options.get("prefer_instruction") != "cp_async"
        return plain and _is_load(stmt) and stmt.src.buffer.dtype == stmt.dst.buffer.dtype and not fits_tma(stmt)
    inside = list(statements((stmt,)))
    sites = [site for inner in inside for site in facts.of(survey).by_statement[inner]]
    read = {site.buffer.scope for site in sites if site.mode == "read" or isinstance(site.stmt, Op)}
    stores = any(isinstance(inner, Store) and inner.buffer.scope is Scope.SHARED for inner in inside)
    return stores and Scope.GLOBAL in read and read.isdisjoint((Scope.SHARED, Scope.LOCAL, Scope.VAR))


def producers(facts: Facts) -> dict[Launch, Producers]:
    """The launches that TileLang is known to warp-specialise."""
    found = {}
    for launch in facts.kernel.launches if _may_specialise(facts) else ():
        loops = _pipelines(launch.body)
        if not loops or _is_by_hand(facts, launch):
            continue
        steps = scheduled_steps(loops[0])
        by_tma = any(isinstance(step, Im2Col) or (_is_load(step) and fits_tma(step)) for step in steps)
        if by_tma and not any(isinstance(parent, While) for parent in facts.of(survey).contexts[loops[0]].parents):
            by_hand = any(_loads_by_hand(facts, step) for step in steps)
            found[launch] = Producers(loops[0], launch.threads[0].hi if by_hand else PRODUCER_THREADS)
    return found


def staged_buffers(facts: Facts) -> dict[Buffer, Staged]:
    """The shared buffers that certainly get a version for each pipeline stage."""
    specialised = facts.of(producers)
    if not specialised and _may_specialise(facts):
        return {}  # When it tries to specialise and cannot, TileLang drops the pipelines altogether.
    found: dict[Buffer, Staged] = {}
    for loop in _pipelines(facts.kernel.body):
        split = specialised.get(launch) if (launch := facts.of(survey).contexts[loop].launch) else None
        # Specialising multiplies what every pipeline loads. Then each loop that it did not take is multiplied again.
        planned = not (split and split.loop is loop) and not (loop.options.get("order") or loop.options.get("stage"))
        for storage, step in _loaded_then_read(facts, loop):
            rounds = bool(split) + (planned and _is_load(step))
            found.setdefault(storage, Staged(loop, loop.stages**rounds))
    return found


def _unconditional(block: Iterable[Stmt]) -> Iterator[Stmt]:
    for stmt in block:
        yield from _unconditional(stmt.then) if isinstance(stmt, If) and not stmt.otherwise else (stmt,)


def _loaded_then_read(facts: Facts, loop: For) -> Iterator[tuple[Buffer, Stmt]]:
    """The shared buffers that a statement fills from global memory before any other use, and a later one reads."""
    found = facts.of(survey)
    for step in _unconditional(loop.body):
        if not (isinstance(step, Parallel) or (_is_load(step) and getattr(step, "kind", "copy") == "copy")):
            continue
        own = [site for inner in statements((step,)) for site in found.by_statement[inner]]
        if not any(site.mode == "read" and site.buffer.scope is Scope.GLOBAL for site in own):
            continue
        for storage in {s.buffer.storage: None for s in own if s.mode == "write" and s.buffer.scope is Scope.SHARED}:
            inside = [s for s in found.by_storage[storage] if found.positions[loop] < s.position <= found.ends[loop]]
            later = [site for site in inside if site.position > found.ends[step]]
            if inside[0].position >= found.positions[step] and any(s.mode == "read" and s.exact for s in later):
                yield storage, step
