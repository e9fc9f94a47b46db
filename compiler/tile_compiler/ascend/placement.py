"""Gives each on-chip buffer an address: end to end if they fit, else sharing bytes where lifetimes allow."""

from collections.abc import Iterable, Mapping
from math import prod

from tile_compiler.analysis.liveness import Lifetime
from tile_compiler.ascend.fractals import padded_shape
from tile_compiler.findings import Refusal
from tile_compiler.generated import Placement
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.dtypes import UINT8
from tile_compiler.ir.expr import Load
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.statements import Block, For, If, Parallel, Stmt, Store, While
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.ascend.annotation import PinAddress
from tile_compiler.ops.ascend.cores import leaves
from tile_compiler.ops.ascend.hardware import ALIGNMENTS, BLOCK, capacities, is_950, round_up
from tile_compiler.ops.ascend.loops import swept
from tile_compiler.ops.ascend.vector import Choose

_ALWAYS = Lifetime(0, 1 << 62)
_SELECT_AREA = 184 * 1024
"""On A2, `Select` keeps its temporary data in the UB from here on, unless one step's mask is all that it reads."""


def size_of(buffer: Buffer) -> int:
    if buffer.bytes is None:
        raise Refusal(f"the size of `{buffer.name}` is known only at launch", buffer.origin)
    if buffer.scope is Scope.UB or buffer.dtype == UINT8:
        return round_up(buffer.bytes, BLOCK)
    return buffer.dtype.bytes_for(prod(padded_shape(buffer)))


def place(kernel: Kernel, body: Block, buffers: Iterable[Buffer]) -> dict[Buffer, Placement]:
    """`body` is the launch's tile code. Buffers that it does not mention are ours, and always live."""
    everything = list(statements(kernel.body))
    pinned = {stmt.buffer: stmt.address for stmt in everything if isinstance(stmt, PinAddress)}
    limits = dict(capacities(kernel))
    if not is_950(kernel) and any(isinstance(stmt, Choose) and stmt.mode != "VSEL_CMPMASK_SPR" for stmt in everything):
        limits[Scope.UB] = _SELECT_AREA
    sizes = {buffer: size_of(buffer) for buffer in buffers}
    placements: dict[Buffer, Placement] = {}
    for scope, limit in limits.items():
        own = {buffer: size for buffer, size in sizes.items() if buffer.scope is scope}
        found = _first_fit(own, pinned, {})
        if _end(found) > limit:
            found = _first_fit(dict(sorted(own.items(), key=lambda item: -item[1])), pinned, _lifetimes(body))
        if _end(found) > limit:
            raise Refusal(
                f"our placement needs {_end(found)} bytes of {scope.value}, of {limit}",
                max(own, key=own.__getitem__).origin,
            )
        placements |= found
    return placements


def _overwrites(stmt: Stmt, storage: Buffer) -> bool:
    """It replaces all of the storage, and needs nothing that was there."""
    inner = statements(stmt.body) if isinstance(stmt, Parallel) else (stmt,)
    each, access = next((s, a) for s in inner for a in s.accesses() if a.region.buffer.storage is storage)
    region: Region | None = access.region
    if isinstance(stmt, Parallel):
        region = swept(stmt, Load(each.buffer, each.indices)) if isinstance(each, Store) and each in stmt.body else None
    whole = region is not None and region == region.buffer.whole() and region.buffer.bytes == storage.bytes
    return whole and access.mode == "write" and access.exact


def _lifetimes(body: Block) -> dict[Buffer, Lifetime]:
    """Loops run one iteration at a time here, so a tile that each iteration starts afresh is dead between them."""
    steps = list(leaves(body))
    uses: dict[Buffer, list[int]] = {}
    spans: dict[Stmt, Lifetime] = {}
    for number, (stmt, parents) in enumerate(steps):
        for parent in parents:
            spans[parent] = Lifetime(spans[parent].first if parent in spans else number, number)
        for storage in {access.region.buffer.storage for each in statements((stmt,)) for access in each.accesses()}:
            uses.setdefault(storage, []).append(number)
    found = {}
    for storage, numbers in uses.items():
        first, last = numbers[0], numbers[-1]
        start, around = steps[first]
        # If the first use comes before every other on every path, no loop around it carries the tile.
        afresh = _overwrites(start, storage) and (not around or last <= spans[around[-1]].last)
        afresh = afresh and not (around and isinstance(around[-1], If) and around[-1].otherwise)
        for loop in {parent for number in numbers for parent in steps[number][1] if isinstance(parent, For | While)}:
            if not (afresh and loop in around):
                first, last = min(first, spans[loop].first), max(last, spans[loop].last)
        found[storage] = Lifetime(first, last)
    # A tile that a loop or branch reads in its own header is kept throughout.
    headers = {access.region.buffer.storage for parent in spans for access in parent.accesses()}
    return {storage: life for storage, life in found.items() if storage not in headers}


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
