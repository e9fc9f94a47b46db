"""What both generations share: the walk over a kernel, scratch memory, and scalar code as the last resort."""

from collections.abc import Callable

from tile_compiler.ascend.dma import Plan, plan
from tile_compiler.ascend.instructions import INDEPENDENT, Order, Pointer, in_tensor
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import cast, counter, named, negate
from tile_compiler.ir.buffers import Buffer, Region, Scope, static
from tile_compiler.ir.dtypes import UINT8, DType
from tile_compiler.ir.expr import FALSE, TRUE, ZERO, Expr, Index, Var, constant, index
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.statements import Allocate, Assume, Block, For, If, Let, Op, Parallel, Stmt, Store
from tile_compiler.ir.traverse import map_blocks, map_expressions
from tile_compiler.ops.ascend.cores import PRIVATE, moved, pipe_of
from tile_compiler.ops.ascend.hardware import ALIGNMENTS, BLOCK, OWNERS, PATHS, Pipe, round_up, syncs_itself
from tile_compiler.ops.ascend.sync import CrossFlag, Flag, PipeBarrier, SyncAll
from tile_compiler.ops.ascend.transfer import Transfer, is_global
from tile_compiler.ops.atomic import AtomicTile
from tile_compiler.ops.transpose import Transpose
from tile_compiler.source import Origin

MAX_ROWS = 4095
_COPIED_BY_LOOP = (Scope.UB, Scope.GLOBAL)


def guarded(origin: Origin, condition: Expr, block: Block) -> Block:
    return block if condition is TRUE or not block else () if condition is FALSE else (If(origin, condition, block),)


def repeated(origin: Origin, name: str, count: Index, body: Callable[[Expr], Block], independent: bool = True) -> Block:
    if constant(count) == 1:
        return body(ZERO)
    step = counter(name, count)
    return (For(origin, step, index(count), body(step), options={INDEPENDENT: independent}),)


class Lowering:
    """Subclasses supply the instructions of one generation."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.manual = not syncs_itself(kernel)
        self.notes: dict[Origin, str] = {}
        self.arenas: dict[Scope, Buffer] = {}
        """Scratch memory, which each statement uses afresh."""
        self.stages: list[Buffer] = []
        """Tiles of ours that carry a loop's values to or from global memory."""
        self._used: dict[Scope, int] = {}

    def block(self, block: Block) -> Block:
        result: list[Stmt] = []
        for stmt in block:
            self.release_scratch()
            try:
                result += self.statement(stmt)
            except Refusal as refusal:
                refusal.origin = refusal.origin or stmt.origin
                raise
        return tuple(result)

    def statement(self, stmt: Stmt) -> Block:
        if sides := moved(stmt):
            return self.transfer(stmt, *sides)
        match stmt:
            case Flag() | PipeBarrier() | CrossFlag() | SyncAll():
                return (stmt,)
            case Assume():
                return ()
            case Allocate():
                if stmt.buffer.scope in (Scope.SHARED, Scope.FRAGMENT):
                    raise Refusal(f"a {stmt.buffer.scope.value} buffer here is not supported")
                return (stmt,) if stmt.buffer.scope in PRIVATE else ()
            case Op():
                return self.block(stmt.expand())
            case Parallel():
                self.notes[stmt.origin] = "scalar loop"
                body = self.block(stmt.body)
                for var, extent in reversed(list(zip(stmt.vars, stmt.extents, strict=True))):
                    body = (For(stmt.origin, var, extent, body),)
                return body
            case Store():
                return guarded(stmt.origin, in_tensor(stmt.buffer, stmt.indices), self.store(stmt))
            case For() if stmt.stages > 1:
                self.notes[stmt.origin] = "lowered as a serial loop, with one version of each buffer"
        return (map_blocks(stmt, self.block),)

    def store(self, stmt: Store) -> Block:
        return (stmt,)

    def release_scratch(self) -> None:
        self._used = {}

    def scratch(self, scope: Scope, dtype: DType, count: int, origin: Origin) -> Pointer:
        name = "scratch" if scope is Scope.UB else f"{scope.value.lower()}_scratch"
        arena = self.arenas.setdefault(scope, Buffer(name, (ZERO,), UINT8, scope, origin))
        start = self._used.get(scope, 0)
        end = self._used[scope] = start + round_up(dtype.bytes_for(count), ALIGNMENTS[scope])
        arena.shape = (index(max(end, arena.shape[0].lo)),)
        return Pointer(arena, index(start)).viewed(dtype)

    def order(self, origin: Origin, *pairs: tuple[Pipe, Pipe]) -> Block:
        """The flags that an operation carries itself. With automatic sync they are left to that."""
        return tuple(Order(origin, *pair) for pair in pairs) if self.manual else ()

    def transfer(self, stmt: Stmt, source: Region, target: Region) -> Block:
        path = source.buffer.scope, target.buffer.scope
        assert isinstance(stmt, Op)
        if not all(scope in OWNERS or scope is Scope.GLOBAL for scope in path) or path[0] is path[1] in _COPIED_BY_LOOP:
            return self.block(stmt.expand())
        if path not in PATHS:
            raise Refusal(f"there is no transfer from {path[0].value} to {path[1].value}")
        if not is_global(source) and not is_global(target):
            return self.between_tiles(stmt, source, target)
        if isinstance(stmt, Transpose):
            return self.transposing_load(stmt)
        tensor, tile = (source, target) if is_global(source) else (target, source)
        if loaded := [value for value in (*tensor.starts, *tensor.extents) if not value.pure]:
            # What memory says of the slice is read once, rather than in each bound and field.
            lets = {value: Let(stmt.origin, named("index", value), value) for value in loaded}
            same = map_expressions(stmt, lambda node: lets[node].var if node in lets else node)
            return (*lets.values(), *self.statement(same))
        route = plan(tensor, tile, merge=tile.buffer.scope is Scope.UB)
        if route.rows.hi > MAX_ROWS and (route.rows.lo == route.rows.hi or static(tile.extents)):
            raise Refusal(f"a transfer of more than {MAX_ROWS} rows is not supported")
        if tile.buffer.scope is Scope.UB and not self.reaches(route, tile):
            if tensor is target:
                raise Refusal(f"the rows of `{tile.buffer.name}` do not start on the {BLOCK}-byte grid")
            return self.block(stmt.expand())
        code = self._planned(stmt, tensor, tile, route, loads=tensor is source)
        if route.early is FALSE:
            return code
        if tile.buffer.scope is not Scope.UB:
            raise Refusal(f"a transfer whose rows may start before those of `{tensor.buffer.name}` is not supported")
        note = self.notes[stmt.origin]
        by_element = self.block(stmt.expand())
        self.notes[stmt.origin] = f"{note}; a scalar loop where the rows start before the tensor's"
        return (If(stmt.origin, route.early, by_element, code),)

    def _planned(self, stmt: Op, tensor: Region, tile: Region, route: Plan, loads: bool) -> Block:
        origin, dtype = stmt.origin, tile.buffer.dtype
        counts = {"rows": route.rows, "columns": route.columns}
        lets = [Let(origin, named(name, count), count) for name, count in counts.items() if count.operands]
        names: dict[Expr, Var] = {let.value: let.var for let in lets}
        shown = route._replace(rows=names.get(route.rows, route.rows), columns=names.get(route.columns, route.columns))
        far = Pointer(tensor.buffer, route.offset, not loads)
        before: Block = ()
        if loads:
            extras = stmt if isinstance(stmt, Transfer) else Transfer(origin, tensor, tile)
            pad = extras.pad or cast(0, dtype)
            short = TRUE if extras.tile else negate(route.complete)
            if short is not FALSE:
                before = guarded(origin, short, self.prefill(origin, extras.tile or tile, pad))
            code = self.load(stmt, tile, far, shown, None if short is FALSE else pad)
        else:
            code = self.unload(stmt, tile, far, shown)
        for var, extent in reversed(route.loops):
            code = (For(origin, var, extent, code, options={INDEPENDENT: True}),)
        if isinstance(stmt, AtomicTile):
            code = self.atomically(stmt, code, OWNERS[tile.buffer.scope] == "cube")
        self.notes[origin] = _describe(stmt, route, dtype)
        return (*before, *guarded(origin, route.guard, (*lets, *code)))

    def reaches(self, route: Plan, tile: Region) -> bool:
        """Whether a DMA can start at each of the tile's rows."""
        bits, start = tile.buffer.dtype.storage_bits, tile.buffer.flatten(route.corner)
        if bits < 8:
            raise Refusal(f"a transfer of {tile.buffer.dtype} is not supported")
        # A start that only memory or the caller knows is the user's promise, as it is under TileLang.
        promised = not start.pure or start.hi > 1 << 24
        aligned = promised or Pointer(tile.buffer, start).aligned
        return aligned and (route.rows.hi <= 1 or not route.tile_pitch.factor * bits % (8 * BLOCK))

    def prefill(self, origin: Origin, tile: Region, value: Expr) -> Block:
        raise NotImplementedError

    def load(self, stmt: Op, tile: Region, tensor: Pointer, route: Plan, pad: Expr | None) -> Block:
        raise NotImplementedError

    def transposing_load(self, stmt: Transpose) -> Block:
        raise Refusal("a transposing copy to or from global memory is not supported")

    def unload(self, stmt: Op, tile: Region, tensor: Pointer, route: Plan) -> Block:
        raise NotImplementedError

    def atomically(self, stmt: AtomicTile, code: Block, on_cube: bool) -> Block:
        raise NotImplementedError

    def between_tiles(self, stmt: Op, source: Region, target: Region) -> Block:
        raise NotImplementedError


def _describe(stmt: Op, route: Plan, dtype: DType) -> str:
    def most(count: Expr, scale: int = 1) -> str:
        return f"{'' if count.lo == count.hi else 'up to '}{count.hi * scale}"

    size = dtype.bytes_for(1)
    text = f"{'atomic ' * isinstance(stmt, AtomicTile)}DMA on {pipe_of(stmt)}"
    if route.rows.hi > MAX_ROWS or route.columns.hi > 1 << 21:
        return text
    text += (
        f": {most(route.columns, size)} bytes"
        if route.rows.hi == 1
        else (f": {most(route.rows)} rows of {most(route.columns, size)} bytes")
    )
    pitch = constant(route.tensor_pitch)
    return f"{text}, {pitch} elements apart in the tensor" if pitch and route.rows.hi > 1 else text
