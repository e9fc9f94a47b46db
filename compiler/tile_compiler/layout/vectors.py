"""How many neighbouring iterations of a loop can share one memory instruction."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import gcd

from tile_compiler.ir.arith import counter, substitute, walk
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Binary, Cast, Expr, Select, Var, terms_of
from tile_compiler.ir.statements import Access, For, If, Let, Parallel, Stmt, While
from tile_compiler.layout.memory import CHUNK_BYTES
from tile_compiler.targets import Target

_VECTOR_BITS = 8 * CHUNK_BYTES


def in_memory(buffer: Buffer) -> bool:
    return buffer.scope in (Scope.GLOBAL, Scope.SHARED)


def widest_run(
    loop: Parallel,
    body: Sequence[tuple[Stmt, Sequence[Access]]],
    offset: Callable[[Buffer, Sequence[Expr]], Expr],
    resolve: Callable[[Expr], Expr],
    target: Target,
) -> int:
    """Steps of the innermost variable over which each access is one aligned vector, or one element."""
    moving = [(var, extent) for var, extent in zip(loop.vars, loop.extents, strict=True) if extent.hi > 1]
    if not moving or any(isinstance(stmt, For | While) for stmt, _ in body):
        return 1
    var, extent = moving[-1]
    accesses = [access for _, each in body for access in each if access.region.buffer.scope is not Scope.VAR]
    places = {resolve(offset(access.region.buffer, access.region.starts)): None for access in accesses}
    stepping = [a for a in accesses if any(var in resolve(start).vars for start in a.region.starts)]
    if any(access.mode != "read" and access not in stepping for access in accesses):
        return 1

    # With one store to or from memory, TileLang converts types in registers, where width does not matter.
    effects = [stmt for stmt, _ in body if not isinstance(stmt, If | Let)]
    limiting = [access for access in stepping if in_memory(access.region.buffer)]
    widths = []
    if len(effects) > 1 or not limiting:
        limiting = stepping
        casts = [node for node in _nodes(body) if isinstance(node, Cast) and not node.pure]
        widths = [_VECTOR_BITS // max(node.dtype.bits, node.value.dtype.bits) for node in casts]
    width = gcd(extent.factor, _VECTOR_BITS, *widths, *[_most_lanes(access, target) for access in limiting])

    conditions = [resolve(stmt.condition) for stmt, _ in body if isinstance(stmt, If)]
    conditions += [resolve(node.condition) for node in _nodes(body) if isinstance(node, Select)]
    for place in places:
        while width > 1 and not is_run(place, var, width):
            width //= 2
    for condition in conditions:
        while width > 1 and not _is_uniform(condition, var, width):
            width //= 2
    return width


def _nodes(body: Sequence[tuple[Stmt, object]]) -> Iterator[Expr]:
    for stmt, _ in body:
        for expression in stmt.expressions():
            yield from walk(expression, skip_pure=True)


def _most_lanes(access: Access, target: Target) -> int:
    buffer = access.region.buffer
    if access.mode != "atomic" or not in_memory(buffer):
        return max(1, _VECTOR_BITS // buffer.dtype.storage_bits // access.region.extents[-1].hi)
    if buffer.dtype.element == "float32" and target.sm >= 90 and buffer.scope is Scope.GLOBAL:
        return 4
    return 2 if buffer.dtype.element in ("float16", "bfloat16") else 1


def _in_runs(value: Expr, var: Var, width: int) -> tuple[Expr, Var]:
    lane = counter("lane", width)
    return substitute(value, {var: counter("run", var.hi // width + 1) * width + lane}), lane


def is_run(place: Expr, var: Var, width: int) -> bool:
    """Whether each aligned run of the variable picks one aligned vector, or one element."""
    if var not in place.vars:
        return True
    terms, start = terms_of(place)
    others = [(atom, scale) for atom, scale in terms if atom is not var]
    if (var, 1) in terms and not any(var in atom.vars for atom, _ in others):
        return gcd(start, *[atom.factor * scale for atom, scale in others]) % width == 0
    place, lane = _in_runs(place, var, width)
    first = place - lane
    return lane not in place.vars or (lane not in first.vars and first.factor % width == 0)


def _is_uniform(condition: Expr, var: Var, width: int) -> bool:
    """Whether all steps of a run take the same branch."""
    if var not in condition.vars:
        return True
    if isinstance(condition, Binary) and condition.op in ("and", "or"):
        return _is_uniform(condition.a, var, width) and _is_uniform(condition.b, var, width)
    if isinstance(condition, Binary) and condition.op in ("lt", "le") and condition.a.dtype.is_integer:
        # The comparison is the sign of this difference, which cannot change inside an aligned run.
        gap = condition.a - condition.b - int(condition.op == "le")
        return is_run(gap, var, width) or is_run(-gap - 1, var, width)
    condition, lane = _in_runs(condition, var, width)
    return lane not in condition.vars
