"""From a checked Ascend kernel to source: lower, place, split between the cores, order, print."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeGuard

from tile_compiler.analysis.sites import survey
from tile_compiler.ascend.a2 import A2Lowering
from tile_compiler.ascend.a950 import A950Lowering
from tile_compiler.ascend.emit import Emitter, Function
from tile_compiler.ascend.halves import on_two_cores
from tile_compiler.ascend.hazards import order_cores, order_pipes, owner
from tile_compiler.ascend.instructions import masked
from tile_compiler.ascend.placement import overlaps, place
from tile_compiler.facts import Facts
from tile_compiler.findings import Refusal
from tile_compiler.generated import Entry, Generated, Placement
from tile_compiler.ir.arith import counter
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Var, index
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.statements import Allocate, Assume, Block, For, Launch, Let, Stmt
from tile_compiler.ir.traverse import map_expressions, statements
from tile_compiler.ops.annotation import Annotation
from tile_compiler.ops.ascend.annotation import PinAddress
from tile_compiler.ops.ascend.cores import split
from tile_compiler.ops.ascend.debug import DebugOutput
from tile_compiler.ops.ascend.hardware import OWNERS, is_950
from tile_compiler.ops.debug import Assert


def generate(facts: Facts) -> Generated:
    kernel = facts.kernel
    lowering = A950Lowering(kernel) if is_950(kernel) else A2Lowering(kernel)
    emitter = Emitter(is_950(kernel))
    entries, placements = [], dict[Buffer, Placement]()
    for launch, body in _launches(kernel):
        if isinstance(refusal := launch.options.get("refusal"), Refusal):
            raise refusal
        halves: dict[Buffer, Buffer] = {}
        if launch.options.get("threads") == 2 and (both := on_two_cores(body, vid := counter("vid", 2))):
            (body, halves), launch = both, replace(launch, thread_vars=(vid,), threads=(index(2),))
        lowering.arenas, lowering.stages = {}, []
        code = tuple(map_expressions(stmt, masked) for stmt in lowering.block(body))
        storages = {access.region.buffer.storage: None for stmt in statements(code) for access in stmt.accesses()}
        placed = place(kernel, body, [storage for storage in storages if storage.scope in OWNERS])
        shared = overlaps(placed)
        if lowering.manual:
            # Where the user has both chosen the addresses and written the flags, the overlap is their business.
            pinned = {stmt.buffer for stmt in statements(body) if isinstance(stmt, PinAddress)}
            shared = {buffer: others - pinned if buffer in pinned else others for buffer, others in shared.items()}
        programs = split(code, owner)
        if is_950(kernel) and len(programs) > 1 and not lowering.manual:
            programs = split(order_cores(code, shared), owner)
        ours = {*lowering.arenas.values(), *lowering.stages}
        programs = {core: order_pipes(block, shared, lowering.manual, ours) for core, block in programs.items()}

        workspaces = [s.buffer for s in statements(kernel.body) if _is_workspace(s)]
        params = (*kernel.params, *_dynamic_sizes(kernel, launch, code), *workspaces)
        name = emitter.entry(f"{kernel.name}_kernel", Function(launch, params, programs, placed))
        grid = tuple(map(facts.of(survey).resolve, launch.grid))
        entries.append(Entry(name, params, grid, (2 if launch.thread_vars else 1,), index(_ub_bytes(placed))))
        placements |= placed | {tile: placed[half] for tile, half in halves.items() if half in placed}
    return Generated("ascendc", emitter.lines(), tuple(entries), placements, lowering.notes)


def _launches(kernel: Kernel) -> Iterator[tuple[Launch, Block]]:
    """Each launch with its body, after the definitions and prints that come before it."""
    lets: Block = ()
    for stmt in kernel.body:
        if isinstance(stmt, Launch):
            yield stmt, lets + stmt.body
        elif (isinstance(stmt, Let) and stmt.value.pure) or isinstance(stmt, DebugOutput):
            lets += (stmt,)
        elif not isinstance(stmt, Assume | Annotation | Assert) and not _is_workspace(stmt):
            raise Refusal("a statement outside `T.Kernel` is not supported", stmt.origin)


def _is_workspace(stmt: Stmt) -> TypeGuard[Allocate]:
    """Global memory that the caller provides, after the kernel's own parameters."""
    return isinstance(stmt, Allocate) and stmt.buffer.scope is Scope.GLOBAL


def _dynamic_sizes(kernel: Kernel, launch: Launch, code: Block) -> list[Var]:
    """The sizes of the tensors, and any argument of the factory that is still a symbol."""
    tensors = [param for param in kernel.params if isinstance(param, Buffer)]
    found = {var for tensor in tensors for extent in tensor.shape + tensor.strides for var in extent.vars}
    bound: set[Buffer | Var] = {*kernel.params, *launch.block_vars, *launch.thread_vars}
    for stmt in statements(code):
        found.update(*(node.vars for node in stmt.expressions()))
    for stmt in statements((*kernel.body, *code)):
        if isinstance(stmt, Let | For):
            bound.add(stmt.var)
    return sorted(found - bound, key=lambda var: var.order)


def _ub_bytes(placements: dict[Buffer, Placement]) -> int:
    return max((at.offset + at.bytes for buffer, at in placements.items() if buffer.scope is Scope.UB), default=0)
