"""`threads=2`: gives each of the two vector cores half of the rows of the tiles in UB.

The kernel is written, checked and interpreted with whole tiles. A tile is halved if every statement treats its rows
independently; both cores keep all of any other, and both compute it.
"""

from collections.abc import Iterator
from dataclasses import replace

from tile_compiler.ir.arith import binary, counter, substitute, transform
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.expr import ONE, ZERO, Expr, Load, Var
from tile_compiler.ir.statements import Block, For, If, Let, Parallel, Section, Stmt, Store
from tile_compiler.ir.traverse import map_blocks, map_expressions, statements
from tile_compiler.ops.ascend.annotation import PinAddress
from tile_compiler.ops.ascend.vector import Convert, Elementwise, Spread
from tile_compiler.ops.atomic import AtomicTile
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.reduce import Reduce


def _all_rows(region: Region) -> bool:
    return region.starts[:1] == (ZERO,) and region.extents[0] is region.buffer.shape[0]


def _with_regions(stmt: Stmt, regions: dict[str, Region]) -> Stmt:
    return replace(stmt, **regions)  # type: ignore[arg-type]


def _first_axis(loop: For | Parallel) -> tuple[Var, Expr]:
    return (loop.var, loop.extent) if isinstance(loop, For) else (loop.vars[0], loop.extents[0])


def _is_row(region: Region, loop: For | Parallel) -> bool:
    return (region.starts[0], region.buffer.shape[0]) == _first_axis(loop) and region.extents[0] is ONE


def _row_operands(stmt: Stmt) -> dict[str, Region]:
    """The fields whose first axes run together, if row `i` of the result needs only row `i` of each."""
    fields = {name: value for name, value in vars(stmt).items() if isinstance(value, Region)}
    if type(stmt) in (Copy, AtomicTile):
        return fields if all(region.axes for region in fields.values()) else {}
    if isinstance(stmt, Spread) and stmt.function == "broadcast":
        fields = {"dst": stmt.dst} if stmt.steps[0] is ZERO else fields
    elif not isinstance(stmt, Elementwise | Convert | Fill) and not (isinstance(stmt, Reduce) and stmt.dim > 0):
        return {}
    return fields if all(region == region.buffer.whole() for region in fields.values()) else {}


class _Halves:
    def __init__(self, body: Block, vid: Var) -> None:
        self.vid = vid
        used = {access.region.buffer for stmt in statements(body) for access in stmt.accesses()}
        viewed = {buffer.storage for buffer in used if buffer.base}
        self.tiles = {
            buffer
            for buffer in used - viewed
            if buffer.scope is Scope.UB and not buffer.base and buffer.static_shape and buffer.static_shape[0] % 2 == 0
        }
        while kept := set(self._obstacles(body)) & self.tiles:
            self.tiles -= kept
        self.halves = {
            tile: Buffer(tile.name, (tile.shape[0] // 2, *tile.shape[1:]), tile.dtype, tile.scope, tile.origin)
            for tile in self.tiles
        }

    def _touched(self, stmt: Stmt) -> list[Region]:
        regions = (access.region for each in statements((stmt,)) for access in each.accesses())
        return [region for region in regions if region.buffer in self.tiles]

    def _row_loop(self, stmt: Stmt) -> tuple[Var, Expr] | None:
        """The variable and extent of a loop, each of whose iterations uses one row of the tiles and keeps no state."""
        if not isinstance(stmt, For | Parallel) or not (touched := self._touched(stmt)):
            return None
        for each in statements(stmt.body):
            written = [access.region for access in each.accesses() if access.mode != "read"]
            if not written and not isinstance(each, For | If | Parallel | Let):
                return None
            for region in written:
                moves = any(_first_axis(stmt)[0] in start.vars for start in region.starts)
                if not moves or (region.buffer not in self.tiles and region.buffer.scope is not Scope.GLOBAL):
                    return None
        return None if any(not _is_row(region, stmt) for region in touched) else _first_axis(stmt)

    def _obstacles(self, block: Block) -> Iterator[Buffer]:
        for stmt in block:
            if self._row_loop(stmt):
                continue
            if isinstance(stmt, For | Parallel):
                # Without the tiles that it uses in another way, it may yet be a loop over rows.
                touched = self._touched(stmt)
                others = [region.buffer for region in touched if not _is_row(region, stmt)]
                if 0 < len(others) < len(touched):
                    yield from others
                    continue
            rows = list(_row_operands(stmt).values())
            on_chip = [region for region in rows if region.buffer.scope is Scope.UB]
            even = all(r.buffer in self.tiles and _all_rows(r) and r.extents[0] is rows[0].shape[0] for r in on_chip)
            for access in stmt.accesses():
                if not (even and any(access.region is region for region in on_chip)):
                    yield access.region.buffer
            for inner in stmt.blocks():
                yield from self._obstacles(inner)

    def block(self, block: Block) -> Block:
        return tuple(map(self._statement, block))

    def _statement(self, stmt: Stmt) -> Stmt:
        if loop := self._row_loop(stmt):
            return self._halved_loop(stmt, *loop)
        if stmt.blocks() and not isinstance(stmt, Parallel):
            return map_blocks(stmt, self.block)
        if self._touched(stmt):
            return _with_regions(stmt, {name: self._half(region) for name, region in _row_operands(stmt).items()})
        accesses = (access for each in statements((stmt,)) for access in each.accesses())
        stores = any(access.mode != "read" and access.region.buffer.scope is Scope.GLOBAL for access in accesses)
        return If(stmt.origin, binary("eq", self.vid, 0), (stmt,)) if stores else stmt

    def _half(self, region: Region) -> Region:
        axis = region.axes[0]
        starts, extents = list(region.starts), list(region.extents)
        extents[axis] //= 2
        if region.buffer not in self.tiles:
            starts[axis] += self.vid * extents[axis]
        return Region(self.halves.get(region.buffer, region.buffer), tuple(starts), tuple(extents))

    def _halved_loop(self, loop: Stmt, var: Var, extent: Expr) -> Stmt:
        half = extent // 2
        row = counter(var.name, half)

        def load(node: Expr) -> Expr:
            if isinstance(node, Load) and node.buffer in self.tiles:
                return Load(self.halves[node.buffer], (row, *node.indices[1:]))
            return node

        def rehoused(stmt: Stmt) -> Stmt:
            if isinstance(stmt, Store) and stmt.buffer in self.tiles:
                return replace(stmt, buffer=self.halves[stmt.buffer], indices=(row, *stmt.indices[1:]))
            regions = {
                name: Region(self.halves[value.buffer], (row, *value.starts[1:]), value.extents)
                for name, value in vars(stmt).items()
                if isinstance(value, Region) and value.buffer in self.tiles
            }
            return map_blocks(_with_regions(stmt, regions), lambda inner: tuple(map(rehoused, inner)))

        def moved_on(node: Expr) -> Expr:
            return substitute(transform(node, load), {var: self.vid * half + row})

        body = tuple(map_expressions(rehoused(stmt), moved_on) for stmt in loop.blocks()[0])
        if isinstance(loop, Parallel):
            return replace(loop, vars=(row, *loop.vars[1:]), extents=(half, *loop.extents[1:]), body=body)
        return replace(loop, var=row, extent=half, body=body)  # type: ignore[call-arg]


def on_two_cores(body: Block, vid: Var) -> tuple[Block, dict[Buffer, Buffer]] | None:
    """The launch's body with its vector program halved, and each tile's half. None if one core has to do it all."""
    section = next((stmt for stmt in body if isinstance(stmt, Section) and stmt.kind == "vector"), None)
    if section is None or any(isinstance(stmt, PinAddress) for stmt in statements(body)):
        return None
    accesses = [access for stmt in statements(section.body) for access in stmt.accesses()]
    tensors = [(a.region.buffer.storage, a.mode == "read") for a in accesses if a.region.buffer.scope is Scope.GLOBAL]
    # Nothing orders the two cores, so neither may touch what the other stores in another statement.
    if any(not reads and sum(other is tensor for other, _ in tensors) > 1 for tensor, reads in tensors):
        return None
    found = _Halves(section.body, vid)
    halved = replace(section, body=found.block(section.body))
    return (tuple(halved if stmt is section else stmt for stmt in body), found.halves) if found.tiles else None
