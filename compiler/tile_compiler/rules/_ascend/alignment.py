"""Starts and row pitches in UB."""

from collections.abc import Iterator

from tile_compiler.analysis.proofs import evidence, find
from tile_compiler.analysis.sites import Site, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.arith import binary, substitute
from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.expr import constant, index
from tile_compiler.ir.printer import show_region
from tile_compiler.ops.ascend.annotation import PinAddress
from tile_compiler.ops.ascend.cores import is_vector_function, moved
from tile_compiler.ops.ascend.hardware import BLOCK, is_950, round_up
from tile_compiler.ops.ascend.runs import first_element
from tile_compiler.ops.ascend.transfer import is_global
from tile_compiler.ops.ascend.vector import VectorOp
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.reduce import Reduce

_BITS = 8 * BLOCK


def misaligned(facts: Facts) -> Iterator[Finding]:
    found, newer = facts.of(survey), is_950(facts.kernel)
    for stmt, sites in found.by_statement.items():
        if isinstance(stmt, PinAddress) and stmt.address % BLOCK:
            message = f"`{stmt.buffer.name}` is placed at {stmt.address}, which is not a multiple of {BLOCK}"
            yield finding("ascend-alignment", stmt.origin, f"{message}. Use {round_up(stmt.address, BLOCK)}.")
        sides = moved(stmt)
        tensor = next(filter(is_global, sides), None) if sides else None
        if any(map(is_vector_function, found.contexts[stmt].parents)) or (newer and not tensor):
            continue
        if sides or isinstance(stmt, VectorOp | Fill | Reduce):
            tiles = [site for site in sites[-len(stmt.operands()) :] if site.buffer.scope is Scope.UB]
            problems = (_start(facts, site) or _pitch(site, tensor, newer) for site in tiles)
            yield from list(filter(None, problems))[:1]


def _start(facts: Facts, site: Site) -> Finding | None:
    bits = facts.of(survey).resolve(first_element(site.region)) * site.buffer.dtype.storage_bits
    point = find(facts, site.context, binary("ne", bits % _BITS, 0))
    if point is None:
        return None
    values = {var: index(point.get(var, var.lo)) for var in sorted(bits.vars, key=lambda var: var.order)}
    when = ", ".join(f"{var.name} = {value.lo}" for var, value in values.items())
    return finding(
        "ascend-alignment",
        site.origin,
        f"`{show_region(site.region)}` starts at byte {substitute(bits, values).lo // 8} of `{site.buffer.name}`"
        f"{f' when {when}' if when else ''}, but an operand in UB must start on a multiple of {BLOCK} bytes. "
        f"Slice it at multiples of {_BITS // site.buffer.dtype.storage_bits} elements, or pad its rows to one.",
        because=evidence(site),
    )


def _pitch(site: Site, tensor: Region | None, newer: bool) -> Finding | None:
    region, buffer = site.region, site.buffer
    takes_rows = tensor is not None or (isinstance(site.stmt, Reduce) and site.part == "buffer")
    if not takes_rows or len(region.axes) < 2 or region.shape[-2].lo < 2:
        return None
    pitch, bits = constant(buffer.strides[region.axes[-2]]), buffer.dtype.storage_bits
    if pitch is None or not pitch * bits % _BITS or (newer and region.shape[-1].hi >= pitch):
        return None
    return finding(
        "ascend-alignment",
        site.origin,
        f"The rows of `{buffer.name}` are {pitch * bits // 8} bytes apart, but with more than one row they must be a "
        f"multiple of {BLOCK} apart in UB. Give it {round_up(pitch, _BITS // bits)} elements a row, not {pitch}.",
        related=[(buffer.origin, f"`{buffer.name}` is allocated here")],
        because=evidence(site),
    )
