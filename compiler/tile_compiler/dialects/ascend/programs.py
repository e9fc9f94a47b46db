"""Turns the body of an A2 launch into one program for the cube core and one for the vector cores.

The two run side by side, so the order of statements in the source says nothing about their order across cores. With
`TL_ASCEND_AUTO_CV_SYNC`, tilelang-ascend joins the n-th transfer of one core to a tensor named `workspace...` with
the n-th of the other, and the reader waits for the writer. That is done here, since it is part of the meaning.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import product
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.expr import ONE, ZERO, Expr, Var, index
from tile_compiler.ir.statements import Allocate, Block, For, Section, Stmt
from tile_compiler.ir.traverse import map_blocks, statements, substitute_block, with_parents
from tile_compiler.ops.ascend.cores import moved, pipe_of, split
from tile_compiler.ops.ascend.hardware import AUTO_CORES, AUTO_CROSS_CORE_SYNC, OWNERS, Core
from tile_compiler.ops.ascend.loops import with_copies
from tile_compiler.ops.ascend.sync import CrossFlag, SyncAll
from tile_compiler.ops.ascend.transfer import is_global
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.gemm import Gemm
from tile_compiler.source import Origin

CROSS_FLAGS = 16
_SYNC_ALL_FLAGS = range(11, 15)


def settle_scopes(body: Block) -> None:
    """`alloc_shared` is L1 if it feeds the cube core and else UB. `alloc_fragment` is the L0 that a product needs."""
    everything = list(statements(body))
    for stmt in everything:
        if isinstance(stmt, Gemm):
            for region, level0 in ((stmt.a, Scope.L0A), (stmt.b, Scope.L0B), (stmt.c, Scope.L0C)):
                storage = region.buffer.storage
                storage.scope = {Scope.FRAGMENT: level0, Scope.SHARED: Scope.L1}.get(storage.scope, storage.scope)
    for source, target in filter(None, map(moved, everything)):
        if source.buffer.storage.scope is Scope.SHARED and target.buffer.storage.scope in (Scope.L0A, Scope.L0B):
            source.buffer.storage.scope = Scope.L1
    for stmt in everything:
        for buffer in [stmt.buffer] if isinstance(stmt, Allocate) else [a.region.buffer for a in stmt.accesses()]:
            scope = buffer.storage.scope
            buffer.scope = buffer.storage.scope = {Scope.SHARED: Scope.UB, Scope.FRAGMENT: Scope.L0C}.get(scope, scope)


class _Bridges:
    """A2 has no path between the cube core and UB, so such a copy passes through a hidden tensor."""

    def __init__(self, block: Var, grid: Expr, vid: Var | None) -> None:
        self._block, self._grid, self._vid = block, grid, vid
        self.workspaces: list[Buffer] = []
        self._for_l1: dict[Buffer, Buffer] = {}

    def _workspace(self, like: Buffer, holds: Buffer, origin: Origin) -> Buffer:
        shape = (self._grid, *like.shape)
        self.workspaces.append(Buffer(f"{like.name}_workspace", shape, holds.dtype, Scope.GLOBAL, origin))
        return self.workspaces[-1]

    def _part(self, workspace: Buffer, region: Region) -> Region:
        return Region(workspace, (self._block, *region.starts), (ONE, *region.extents))

    def cross(self, block: Block) -> Block:
        body = self._replace(block)
        for tile, workspace in self._for_l1.items():
            body = self._load(body, tile, workspace)
        return body

    def _replace(self, block: Block) -> Block:
        return tuple(each for stmt in block for each in self._statement(stmt))

    def _statement(self, stmt: Stmt) -> Block:
        if not isinstance(stmt, Copy):
            return (map_blocks(stmt, self._replace),)
        origin, source, target = stmt.origin, stmt.src, stmt.dst
        path = source.buffer.scope, target.buffer.scope
        if path == (Scope.L0C, Scope.UB):
            workspace = self._workspace(source.buffer, target.buffer, origin)
            sent = source.buffer.whole() if any(self._vid in start.vars for start in source.starts) else source
            out = replace(stmt, src=sent, dst=self._part(workspace, sent), corner=None)
            back = Copy(origin, self._part(workspace, source), target)
            return Section(origin, "cube", (out,)), Section(origin, "vector", (back,))
        if path == (Scope.UB, Scope.L1):
            if target.buffer not in self._for_l1:
                self._for_l1[target.buffer] = self._workspace(target.buffer, source.buffer, origin)
            out = Copy(origin, source, self._part(self._for_l1[target.buffer], target))
            return (Section(origin, "vector", (out,)),)
        return (stmt,)

    def _load(self, block: Block, tile: Buffer, workspace: Buffer) -> Block:
        """The cube core fetches the whole tile just before it needs it."""
        writers, readers = (
            [n for n, stmt in enumerate(block) if _touches(stmt, buffer, mode)]
            for buffer, mode in ((workspace, "write"), (tile, "read"))
        )
        if writers == readers and len(writers) == 1:
            inner = map_blocks(block[writers[0]], lambda nested: self._load(nested, tile, workspace))
            return (*block[: writers[0]], inner, *block[writers[0] + 1 :])
        places = {next((n for n in readers if n > writer), readers[0]) for writer in writers if readers}
        load = Copy(workspace.origin, self._part(workspace, tile.whole()), tile.whole())
        result: list[Stmt] = []
        for number, stmt in enumerate(block):
            result += [Section(load.origin, "cube", (replace(load),))] * (number in places) + [stmt]
        return tuple(result)


def _touches(outer: Stmt, buffer: Buffer, mode: str) -> bool:
    return any(a.region.buffer is buffer and a.mode == mode for stmt in statements((outer,)) for a in stmt.operands())


class _End(NamedTuple):
    """One core's transfer to or from a workspace."""

    core: Core
    region: Region
    writes: bool
    chain: tuple[Stmt, ...]
    """The loops around it, and then itself."""

    def trips(self, depth: int) -> Expr:
        return product(loop.extent for loop in self.chain[:depth] if isinstance(loop, For))


class _Handshake(NamedTuple):
    writer: _End
    reader: _End
    depths: tuple[int, int]
    """How many of each end's loops its flags are inside, so that both run equally often."""

    def anchor(self, end: _End) -> Stmt:
        return end.chain[self.depths[end is self.reader]]

    def loop(self, end: _End) -> Stmt | None:
        depth = self.depths[end is self.reader]
        return end.chain[depth - 1] if depth else None


def _handshakes(programs: Mapping[Core, Block]) -> Iterator[_Handshake | Refusal]:
    ends: dict[Buffer, dict[Core, list[_End]]] = defaultdict(lambda: defaultdict(list))
    for core, block in programs.items():
        for stmt, parents in with_parents(block):
            for writes, side in enumerate(moved(stmt) or ()):
                if is_global(side) and "workspace" in side.buffer.name:
                    chain = (*(parent for parent in parents if isinstance(parent, For)), stmt)
                    ends[side.buffer][core].append(_End(core, side, bool(writes), chain))
    for workspace, found in ends.items():
        cube, vector = found["cube"], found["vector"]
        if cube and vector and [end.writes for end in cube] != [not end.writes for end in vector]:
            problem = f"the two cores' transfers of `{workspace.name}` do not pair up for automatic sync"
            yield Refusal(problem, cube[0].chain[-1].origin)
            continue
        for pair in zip(cube, vector, strict=False):
            writer, reader = pair if pair[0].writes else pair[::-1]
            depths = ((i, j) for i in range(len(writer.chain)) for j in range(len(reader.chain)))
            equal = [(i, j) for i, j in depths if writer.trips(i) is reader.trips(j)]
            yield _Handshake(writer, reader, max(equal, key=sum))


def _may_overtake(shake: _Handshake, others: list[_Handshake], order: Mapping[Stmt, int]) -> bool:
    """Whether the writer could store the next iteration's data over what the reader has not yet read."""
    loop = shake.loop(shake.writer)
    if not isinstance(loop, For) or any(loop.var in start.vars for start in shake.writer.region.starts):
        return False
    for back in others:
        if back.reader.core == shake.writer.core and back.loop(back.reader) is loop:
            waits_first = order[back.anchor(back.reader)] < order[shake.anchor(shake.writer)]
            if waits_first or order[back.anchor(back.writer)] > order[shake.anchor(shake.reader)]:
                return False
    return True


def _with_handshakes(programs: dict[Core, Block], manual: list[CrossFlag]) -> dict[Core, Block]:
    everything = [stmt for block in programs.values() for stmt in statements(block)]
    order = {stmt: number for number, stmt in enumerate(everything)}
    found = list(_handshakes(programs))
    shakes = [each for each in found if isinstance(each, _Handshake)]
    if not manual and len(shakes) < len(found):
        raise next(each for each in found if isinstance(each, Refusal))
    reserved = _SYNC_ALL_FLAGS if any(isinstance(stmt, SyncAll) for stmt in everything) else ()
    ids = (n for n in range(CROSS_FLAGS) if n not in reserved and not any(f.flag.lo <= n <= f.flag.hi for f in manual))
    before: dict[Stmt, list[Stmt]] = defaultdict(list)
    after: dict[Stmt, list[Stmt]] = defaultdict(list)

    def signal(sender: _End, receiver: _End, shake: _Handshake) -> tuple[CrossFlag, CrossFlag]:
        origin, number = sender.chain[-1].origin, next(ids, None)
        if number is None:
            raise Refusal(f"automatic sync between the cores needs more than {CROSS_FLAGS} flags", origin)
        pair = CrossFlag(origin, "set", index(number), 2, pipe_of(sender.chain[-1]))
        wait = CrossFlag(receiver.chain[-1].origin, "wait", index(number))
        after[shake.anchor(sender)].append(pair)
        before[shake.anchor(receiver)].append(wait)
        return pair, wait

    for shake in shakes:
        signal(shake.writer, shake.reader, shake)
        # Under `T.Pipelined` tilelang-ascend keeps several versions of the workspace. We keep one, and wait for it.
        if not manual and _may_overtake(shake, shakes, order):
            free, wait = signal(shake.reader, shake.writer, shake)
            before[shake.reader.chain[0]].insert(0, replace(free))
            after[shake.writer.chain[0]].append(replace(wait))

    def insert(block: Block) -> Block:
        return tuple(each for stmt in block for each in (*before[stmt], map_blocks(stmt, insert), *after[stmt]))

    return {core: insert(block) for core, block in programs.items()}


class Programs(NamedTuple):
    workspaces: list[Buffer]
    body: Block
    refusal: Refusal | None
    """Why the cores are not ordered as they should be, so that no code may be generated."""


def by_core(
    origin: Origin, body: Block, block: Var, grid: Expr, vid: Var | None, configs: Mapping[str, object]
) -> Programs:
    settle_scopes(body)
    body = with_copies(body)
    tiles = [stmt for stmt in statements(body) if isinstance(stmt, Allocate) and stmt.buffer.scope in OWNERS]
    hoisted = set(tiles)

    def without_tiles(inner: Block) -> Block:
        return tuple(map_blocks(stmt, without_tiles) for stmt in inner if stmt not in hoisted)

    bridges = _Bridges(block, grid, vid)
    programs = split(bridges.cross(without_tiles(body)))
    manual = [stmt for stmt in statements(body) if isinstance(stmt, CrossFlag)]
    refusal = None
    if (configs.get(AUTO_CORES) and configs.get(AUTO_CROSS_CORE_SYNC)) or (configs.get("unknown") and not manual):
        try:
            programs = _with_handshakes(programs, manual)
        except Refusal as found:
            refusal = found
    if vid and "cube" in programs:
        programs["cube"] = substitute_block(programs["cube"], {vid: ZERO})
    sections = (Section(origin, core, inner) for core, inner in programs.items())
    # `T.reinterpretcast` has made some tiles into views.
    return Programs(bridges.workspaces, (*(tile for tile in tiles if not tile.buffer.base), *sections), refusal)
