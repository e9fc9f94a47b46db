"""Gives each on-chip buffer an address: end to end if they fit, else sharing bytes where lifetimes allow."""

from collections.abc import Iterable, Mapping
from math import prod

from tile_compiler.analysis.liveness import Lifetime, lifetimes
from tile_compiler.ascend.fractals import padded_shape
from tile_compiler.facts import Facts
from tile_compiler.findings import Refusal
from tile_compiler.generated import Placement
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import UINT8
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.ascend.annotation import PinAddress
from tile_compiler.ops.ascend.hardware import ALIGNMENTS, BLOCK, capacities, is_950, round_up
from tile_compiler.ops.ascend.vector import Choose

_ALWAYS = Lifetime(0, 1 << 62)
_SELECT_AREA = 184 * 1024
"""On A2, `Select` keeps its temporary data in the UB from here on."""


def size_of(buffer: Buffer) -> int:
    if buffer.bytes is None:
        raise Refusal(f"the size of `{buffer.name}` is known only at launch", buffer.origin)
    if buffer.scope is Scope.UB or buffer.dtype == UINT8:
        return round_up(buffer.bytes, BLOCK)
    return buffer.dtype.bytes_for(prod(padded_shape(buffer)))


def place(facts: Facts, buffers: Iterable[Buffer]) -> dict[Buffer, Placement]:
    kernel = facts.kernel
    everything = list(statements(kernel.body))
    pinned = {stmt.buffer: stmt.address for stmt in everything if isinstance(stmt, PinAddress)}
    limits = dict(capacities(kernel))
    if not is_950(kernel) and any(isinstance(stmt, Choose) for stmt in everything):
        limits[Scope.UB] = _SELECT_AREA
    sizes = {buffer: size_of(buffer) for buffer in buffers}
    placements: dict[Buffer, Placement] = {}
    for scope, limit in limits.items():
        own = {buffer: size for buffer, size in sizes.items() if buffer.scope is scope}
        found = _first_fit(own, pinned, {})
        if _end(found) > limit:
            found = _first_fit(dict(sorted(own.items(), key=lambda item: -item[1])), pinned, facts.of(lifetimes))
        if _end(found) > limit:
            raise Refusal(
                f"our placement needs {_end(found)} bytes of {scope.value}, of {limit}",
                max(own, key=own.__getitem__).origin,
            )
        placements |= found
    return placements


def _end(placements: Mapping[Buffer, Placement]) -> int:
    return max((each.offset + each.bytes for each in placements.values()), default=0)


def _first_fit(
    sizes: Mapping[Buffer, int], pinned: Mapping[Buffer, int], lives: Mapping[Buffer, Lifetime]
) -> dict[Buffer, Placement]:
    found = {buffer: Placement(pinned[buffer], size) for buffer, size in sizes.items() if buffer in pinned}
    for buffer, size in sizes.items():
        if buffer not in found:
            life, offset = lives.get(buffer, _ALWAYS), 0
            for taken in sorted(where for other, where in found.items() if life.overlaps(lives.get(other, _ALWAYS))):
                if offset + size <= taken.offset:
                    break
                offset = max(offset, round_up(taken.offset + taken.bytes, ALIGNMENTS[buffer.scope]))
            found[buffer] = Placement(offset, size)
    return found


def overlaps(placements: Mapping[Buffer, Placement]) -> dict[Buffer, set[Buffer]]:
    """For each buffer, the others that have some of its bytes."""
    found: dict[Buffer, set[Buffer]] = {buffer: set() for buffer in placements}
    ordered = sorted(placements, key=lambda buffer: (buffer.scope.value, placements[buffer].offset))
    for number, buffer in enumerate(ordered):
        for other in ordered[number + 1 :]:
            if other.scope is not buffer.scope or placements[other].offset >= _end({buffer: placements[buffer]}):
                break
            found[buffer].add(other)
            found[other].add(buffer)
    return found
