"""Which core and pipe run a statement, and each core's share of a kernel."""

from collections.abc import Callable, Iterable, Iterator

from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.expr import Var
from tile_compiler.ir.statements import Allocate, Assume, Block, For, Jump, Let, Parallel, Section, Stmt, Store, While
from tile_compiler.ir.traverse import map_blocks, statements, with_parents
from tile_compiler.ops.ascend.hardware import OWNERS, PATHS, PIPE_OWNERS, Core, Pipe
from tile_compiler.ops.ascend.sync import CrossFlag, Flag, PipeBarrier, Rendezvous, SyncAll
from tile_compiler.ops.atomic import AtomicTile
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.transpose import Transpose

CORES: tuple[Core, ...] = ("cube", "vector")
PRIVATE = (Scope.VAR, Scope.LOCAL)
"""Each core has its own."""


def moved(stmt: Stmt) -> tuple[Region, Region] | None:
    """The source and target of a statement that is a transfer."""
    if isinstance(stmt, Copy | Transpose | AtomicTile) and isinstance(stmt.src, Region):
        return stmt.src, stmt.dst
    return None


def is_vector_function(stmt: Stmt) -> bool:
    return isinstance(stmt, Section) and stmt.kind not in CORES


def is_compound(stmt: Stmt) -> bool:
    """A loop, branch or core's section, whose statements may be for different pipes."""
    return bool(stmt.blocks()) and not isinstance(stmt, Parallel) and not is_vector_function(stmt)


def pipes_named(stmt: Stmt) -> tuple[Pipe, ...]:
    if isinstance(stmt, Flag):
        return stmt.source, stmt.target
    return (stmt.pipe,) if isinstance(stmt, PipeBarrier | CrossFlag) and stmt.pipe else ()


def core_of(stmt: Stmt) -> Core | None:
    """The core that has what the statement uses. What it writes decides first, and a transfer is its sender's."""
    if is_vector_function(stmt):
        return "vector"
    if sides := moved(stmt):
        scopes = [side.buffer.scope for side in sides]
    else:
        inner = statements((stmt,)) if isinstance(stmt, Parallel) else (stmt,)
        scopes = [access.region.buffer.scope for each in inner for access in reversed(each.operands())]
    owners = [OWNERS.get(scope) for scope in scopes] + [PIPE_OWNERS.get(pipe) for pipe in pipes_named(stmt)]
    return next(filter(None, owners), None)


def pipe_of(stmt: Stmt) -> Pipe | None:
    """The pipe that touches the statement's operands. The scalar pipe loads what its expressions read."""
    if sides := moved(stmt):
        return PATHS.get((sides[0].buffer.scope, sides[1].buffer.scope))
    if isinstance(stmt, Store):
        return "S"
    core = core_of(stmt)
    return core and ("M" if core == "cube" else "V")


def is_scalar(stmt: Stmt) -> bool:
    """It only computes private values or steers, so every core that needs it runs it."""
    if isinstance(stmt, Store | Allocate):
        return stmt.buffer.scope in PRIVATE
    return isinstance(stmt, Let | Jump | Assume)


def _defines(stmt: Stmt) -> Var | Buffer | None:
    if isinstance(stmt, Let):
        return stmt.var
    return stmt.buffer.storage if isinstance(stmt, Store | Allocate) and is_scalar(stmt) else None


def _uses(stmt: Stmt) -> Iterable[Var | Buffer]:
    for node in stmt.expressions():
        yield from node.vars
    for access in stmt.accesses():
        yield access.region.buffer.storage
        yield from access.region.buffer.offset.vars


def leaves(block: Block, parents: tuple[Stmt, ...] = ()) -> Iterator[tuple[Stmt, tuple[Stmt, ...]]]:
    """The statements that are not compound, each with those around it."""
    for stmt in block:
        if is_compound(stmt):
            for inner in stmt.blocks():
                yield from leaves(inner, (*parents, stmt))
        else:
            yield stmt, parents


def stated_core(parents: Iterable[Stmt]) -> Core | None:
    kinds = [parent.kind for parent in parents if isinstance(parent, Section)]
    return next((core for kind in reversed(kinds) for core in CORES if core == kind), None)


def split(block: Block, owner: Callable[[Stmt], Core | None] = core_of) -> dict[Core, Block]:
    """The program of each core that has work: its statements, with the loops, branches and scalars they need."""
    placed: dict[Stmt, Core | None] = {}
    previous = None
    for stmt, parents in leaves(block):
        core = stated_core(parents) or (None if is_scalar(stmt) else owner(stmt))
        core = None if isinstance(stmt, Rendezvous) else core
        # As in tilelang-ascend, a cross-core flag that does not say goes with the statement before it.
        placed[stmt] = core or (previous if isinstance(stmt, CrossFlag) else None)
        previous = core or previous
    busy = {core for stmt, core in placed.items() if not is_scalar(stmt)}
    cores = [core for core in CORES if core in busy] or [CORES[1]]
    slicer = _Slicer(block)
    programs, taken = {}, set[Stmt]()
    for core in cores:
        # The last core also keeps what no core needs, so that it is still checked.
        roots = [
            stmt
            for stmt, where in placed.items()
            if where == core or (where is None and (_is_everywhere(stmt) or (core == cores[-1] and stmt not in taken)))
        ]
        kept = slicer.needed(roots, {stmt for stmt, where in placed.items() if where not in (None, core)})
        programs[core] = slicer.keep(kept, block)
        taken |= kept
    return programs


def _is_everywhere(stmt: Stmt) -> bool:
    return isinstance(stmt, PipeBarrier | SyncAll | Rendezvous | Assume)


class _Slicer:
    def __init__(self, block: Block) -> None:
        self._parents = dict(with_parents(block))
        self._definitions: dict[object, list[Stmt]] = {}
        """What gives a variable or private buffer its value, or leaves a loop or the kernel early."""
        for stmt, parents in self._parents.items():
            key: object = _defines(stmt)
            if isinstance(stmt, Jump):
                loops = [parent for parent in parents if isinstance(parent, For | While)]
                key = loops[-1] if loops and stmt.kind != "return" else self
            self._definitions.setdefault(key, []).append(stmt)

    def needed(self, roots: Iterable[Stmt], foreign: set[Stmt]) -> set[Stmt]:
        kept: set[Stmt] = set()
        followed: set[object] = set()
        pending = list(statements(tuple(roots)))
        while pending:
            stmt = pending.pop()
            if stmt not in kept and stmt not in foreign:
                kept.add(stmt)
                pending += self._parents[stmt]
                for key in {self, stmt, *_uses(stmt)} - followed:
                    followed.add(key)
                    pending += self._definitions.get(key, ())
        return kept

    def keep(self, kept: set[Stmt], block: Block) -> Block:
        """Without the sections that name a core."""
        result: list[Stmt] = []
        for stmt in block:
            if stmt in kept and isinstance(stmt, Section) and stmt.kind in CORES:
                result += self.keep(kept, stmt.body)
            elif stmt in kept:
                result.append(map_blocks(stmt, lambda inner: self.keep(kept, inner)) if is_compound(stmt) else stmt)
        return tuple(result)
