"""A lower bound on each on-chip memory's use, whatever the allocator."""

from collections.abc import Iterator, Mapping

from tile_compiler.analysis.liveness import mentions
from tile_compiler.analysis.sites import Survey, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.printer import show_shape
from tile_compiler.ir.statements import For, Launch
from tile_compiler.ops.ascend.annotation import PinAddress, Unlimited, Versions
from tile_compiler.ops.ascend.hardware import BLOCK, capacities, reuses_memory, round_up

_LISTED = 5


def overflows(facts: Facts) -> Iterator[Finding]:
    found = facts.of(survey)
    unlimited = {stmt.scope for stmt in found.contexts if isinstance(stmt, Unlimited)}
    pins = [stmt for stmt in found.contexts if isinstance(stmt, PinAddress)]
    for launch in facts.kernel.launches:
        for scope, limit in capacities(facts.kernel).items():
            sizes = {} if scope in unlimited else _sizes(found, launch, scope)
            for pin in pins:
                if pin.buffer in sizes and pin.address + sizes[pin.buffer] > limit:
                    yield _pinned_past_end(pin, sizes[pin.buffer], limit)
            if sum(sizes.values()) <= limit:
                continue
            peak = _peak(facts, sizes, pins)
            if sum(peak.values()) > limit:
                yield _overflow(found, peak, limit, "are live together")
            elif not (reuses_memory(facts.kernel) or pins or facts.kernel.pass_configs.get("unknown")):
                yield _overflow(found, sizes, limit, "lie end to end", ", or turn on `TL_ASCEND_MEMORY_PLANNING`")


def _sizes(found: Survey, launch: Launch, scope: Scope) -> dict[Buffer, int]:
    versions = {stmt.buffer: stmt.count for stmt in found.contexts if isinstance(stmt, Versions)}
    # With `threads=2` the compiler gives each vector core half of every tile.
    shares = 2 if scope is Scope.UB and launch.options.get("threads") == 2 else 1
    sizes = {}
    for storage, sites in found.by_storage.items():
        if storage.scope is scope and sites[0].context.launch is launch and storage.bytes:
            staged = all(any(isinstance(p, For) and p.stages > 1 for p in site.context.parents) for site in sites)
            sizes[storage] = round_up(storage.bytes // shares, BLOCK) * (versions.get(storage, 1) if staged else 1)
    return sizes


def _peak(facts: Facts, sizes: Mapping[Buffer, int], pins: list[PinAddress]) -> dict[Buffer, int]:
    """The user may have laid pinned buffers over each other, so those do not count."""
    lives, pinned = facts.of(mentions), {pin.buffer for pin in pins}
    free = {buffer: size for buffer, size in sizes.items() if buffer not in pinned}
    moments = (
        {buffer: size for buffer, size in free.items() if lives[buffer].first <= moment <= lives[buffer].last}
        for moment in {lives[buffer].first for buffer in free}
    )
    return max(moments, key=lambda live: sum(live.values()), default={})


def _overflow(found: Survey, sizes: Mapping[Buffer, int], limit: int, how: str, advice: str = "") -> Finding:
    largest, *others = ordered = sorted(sizes, key=lambda buffer: -sizes[buffer])
    total, memory = sum(sizes.values()), largest.scope.value
    parts = ", ".join(f"`{buffer.name}` {sizes[buffer]}" for buffer in ordered[:_LISTED])
    if len(ordered) > _LISTED:
        parts += f" and {len(ordered) - _LISTED} more"
    versions = {stmt.buffer: stmt for stmt in found.contexts if isinstance(stmt, Versions) and stmt.buffer in sizes}
    kept = f", in {versions[largest].count} versions" if largest in versions else ""
    alone = f"`{largest.name}` ({show_shape(largest.shape)} {largest.dtype}{kept}) needs {total} bytes of {memory}"
    need = f"Buffers that {how} need {total} bytes of {memory} ({parts})" if others else alone
    return finding(
        "ascend-memory-limit",
        largest.origin,
        f"{need}, but the core has {limit}. Use tiles that are {total - limit} bytes smaller{advice}.",
        related=[(other.origin, f"`{other.name}` takes {sizes[other]} bytes") for other in others[: _LISTED - 1]],
        because=[*(other.origin for other in others), *(stmt.origin for stmt in versions.values())],
    )


def _pinned_past_end(pin: PinAddress, size: int, limit: int) -> Finding:
    buffer = pin.buffer
    return finding(
        "ascend-memory-limit",
        pin.origin,
        f"`{buffer.name}` takes {size} bytes from address {pin.address}, but {buffer.scope.value} ends at {limit}. "
        f"Place it at {max(limit - size, 0)} or below.",
        related=[(buffer.origin, f"`{buffer.name}` is allocated here")],
    )
