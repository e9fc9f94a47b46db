"""Where the cube core keeps a matrix's elements, and matrix products in terms of its instructions.

A fractal is 16 rows of 32 bytes. In L1 and L0C a column of fractals is contiguous (NZ order). L0A and L0B hold an
operand with K along the fractals' rows, packed for exactly the extents that the product will use.
"""

from typing import NamedTuple

from tile_compiler.ascend.instructions import Pointer
from tile_compiler.ascend.lowering import Lowering, repeated
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import all_of, binary, product
from tile_compiler.ir.buffers import Buffer, Region, Scope, row_major
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import ONE, ZERO, Expr, constant, linear
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.statements import Block, Op, Stmt
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.ascend.hardware import BLOCK, FRACTAL_ROWS, capacities, round_up
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.transpose import Transpose
from tile_compiler.source import Origin

ROWS = FRACTAL_ROWS
_MAX_STEP = 256
_ACCUMULATORS = {"float16": "float32", "bfloat16": "float32", "float32": "float32", "int8": "int32"}
_ACCUMULATORS |= dict.fromkeys(("float8_e4m3fn", "float8_e4m3", "float8_e5m2"), "float32")


def width(buffer: Buffer) -> int:
    """The elements in a row of one of its fractals."""
    return ROWS if buffer.scope is Scope.L0C else 8 * BLOCK // buffer.dtype.storage_bits


def padded_shape(buffer: Buffer) -> tuple[int, ...]:
    shape = buffer.static_shape
    if shape is None or buffer.base:
        raise Refusal(f"`{buffer.name}` is a view or has no constant shape, which the cube core's memories need")
    *outer, rows, columns = (1, *shape) if len(shape) < 2 else shape
    # Byte matrices are transposed in squares of two fractals. In L0 either axis may be K.
    side = max(ROWS, width(buffer))
    return (*outer, round_up(rows, side), round_up(columns, width(buffer) if buffer.scope is Scope.L1 else side))


class Matrix(NamedTuple):
    """A block within one matrix of a buffer."""

    base: Pointer
    height: int
    """The rows in a column of fractals."""
    row: Expr
    column: Expr

    def at(self, rows: Expr = ZERO, columns: Expr = ZERO) -> Pointer:
        return self.base.moved((self.column + columns) * self.height + (self.row + rows) * width(self.base.buffer))


def matrix(region: Region, corner: tuple[Expr, ...] | None = None) -> Matrix:
    buffer = region.buffer
    *outer, rows, columns = shape = padded_shape(buffer)
    *planes, row, column = ((ZERO,) + (corner or region.starts))[-len(shape) :]
    if region.axes[-2:] and region.axes[-2:][0] < len(region.starts) - 2:
        raise Refusal(f"a slice of `{buffer.name}` whose rows are not on its last two axes is not supported")
    if column.factor % width(buffer):
        raise Refusal(f"a slice of `{buffer.name}` that may not start on a multiple of {width(buffer)} columns")
    strides = row_major([ONE * extent for extent in outer])
    offset = linear([(plane * stride, rows * columns) for plane, stride in zip(planes, strides, strict=True)])
    return Matrix(Pointer(buffer, offset), rows, row, column)


class Operand(NamedTuple):
    """How products read an L0A or L0B buffer."""

    side: int
    """M or N."""
    depth: int
    depth_last: bool
    """Whether the user's second axis is K."""


class CubeLowering(Lowering):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._uses: dict[Buffer, set[Operand]] = {}
        for stmt in statements(kernel.body):
            if isinstance(stmt, Gemm):
                self._uses.setdefault(stmt.a.buffer, set()).add(Operand(stmt.m, stmt.k, not stmt.transpose_a))
                self._uses.setdefault(stmt.b.buffer, set()).add(Operand(stmt.n, stmt.k, stmt.transpose_b))
                self._uses.setdefault(stmt.c.buffer, set()).add(Operand(round_up(stmt.m, ROWS), 0, True))

    def _use(self, buffer: Buffer) -> Operand:
        uses = self._uses.get(buffer, set())
        if len(uses) != 1:
            how = "in products of different shapes" if uses else "that no product uses"
            raise Refusal(f"`{buffer.name}` is an {buffer.scope.value} buffer {how}, which is not supported")
        return next(iter(uses))

    def accumulator(self, region: Region, corner: tuple[Expr, ...] | None = None) -> Matrix:
        """A product packs its result for its own M."""
        return matrix(region, corner)._replace(height=self._use(region.buffer).side)

    def statement(self, stmt: Stmt) -> Block:
        return self._gemm(stmt) if isinstance(stmt, Gemm) else super().statement(stmt)

    def between_tiles(self, stmt: Op, source: Region, target: Region) -> Block:
        if source.buffer.scope is not Scope.L1:
            path = f"{source.buffer.scope.value} to {target.buffer.scope.value}"
            raise Refusal(f"this copy from {path} is not supported")
        use = self._use(target.buffer)
        wanted = (use.side, use.depth)[:: 1 if use.depth_last else -1]
        if tuple(map(constant, target.extents[-2:])) != wanted or source.buffer.dtype != target.buffer.dtype:
            raise Refusal(f"a copy into `{target.buffer.name}` of another shape or type than its product reads")
        transposed = use.depth_last == isinstance(stmt, Transpose)
        self.notes[stmt.origin] = f"{'transposing ' * transposed}fractal load on MTE1"
        return self._feed(stmt.origin, self._l0(target), matrix(source), use.side, use.depth, transposed)

    def _l0(self, region: Region) -> Pointer:
        place = matrix(region)
        if constant(place.row) != 0 or constant(place.column) != 0:
            raise Refusal(f"a slice of `{region.buffer.name}` that does not start at its matrix's corner")
        return place.base

    def _feed(self, origin: Origin, to: Pointer, source: Matrix, side: int, depth: int, transposed: bool) -> Block:
        square = width(source.base.buffer)
        if source.row.factor % (square if transposed else ROWS):
            raise Refusal(f"a slice of `{source.base.buffer.name}` that may not start on a whole fractal")
        if transposed and (square < ROWS or round_up(side, ROWS) % square):
            raise Refusal(f"a {to.dtype} operand that has to be transposed on its way into L0 is not supported")
        return self.load_l0(origin, to.written, source, -(-side // ROWS), -(-depth // square), transposed)

    def _gemm(self, stmt: Gemm) -> Block:
        origin, dtype = stmt.origin, stmt.a.buffer.dtype
        scopes = tuple(side.buffer.scope for side in (stmt.a, stmt.b, stmt.c))
        if _ACCUMULATORS.get(str(dtype)) != str(stmt.c.buffer.dtype) or stmt.b.buffer.dtype != dtype:
            raise Refusal(f"a product of {dtype} and {stmt.b.buffer.dtype} into {stmt.c.buffer.dtype} is not supported")
        if scopes not in ((Scope.L1, Scope.L1, Scope.L0C), (Scope.L0A, Scope.L0B, Scope.L0C)):
            raise Refusal("a product needs both operands in L1, or in L0A and L0B, and its result in L0C")
        sums = self.accumulator(stmt.c)
        if constant(sums.row) != 0:
            raise Refusal(f"a product into the lower rows of `{stmt.c.buffer.name}` is not supported")
        c = sums.at().written
        if stmt.a.buffer.scope is Scope.L0A:
            self.notes[origin] = f"one {stmt.m}x{stmt.n}x{stmt.k} Mmad"
            return self.mmad(stmt, c, self._l0(stmt.a), self._l0(stmt.b), stmt.k, stmt.clear)

        step = self._depth_step(stmt, dtype)
        a = self.scratch(Scope.L0A, dtype, round_up(stmt.m, ROWS) * step, origin)
        b = self.scratch(Scope.L0B, dtype, round_up(stmt.n, ROWS) * step, origin)

        def part(number: Expr, depth: int) -> Block:
            code: Block = ()
            start = number * step
            for to, region, side, turned in (
                (a, stmt.a, stmt.m, stmt.transpose_a),
                (b, stmt.b, stmt.n, not stmt.transpose_b),
            ):
                at = matrix(region)
                at = at._replace(row=at.row + start) if turned else at._replace(column=at.column + start)
                code += self._feed(origin, to, at, side, depth, turned)
            return code + self.mmad(stmt, c, a, b, depth, all_of((stmt.clear, binary("eq", number, 0))))

        steps, rest = divmod(stmt.k, step)
        code = repeated(origin, "step", steps, lambda k: part(k, step), independent=False) if steps else ()
        code += part(ONE * steps, rest) if rest else ()
        self.notes[origin] = f"{steps + bool(rest)} Mmad of {stmt.m}x{stmt.n}x{min(step, stmt.k)}, fed from L1"
        before = self.order(origin, ("MTE2", "MTE1"), ("FIX", "M"))
        return (*before, *code, *self.order(origin, ("MTE1", "MTE2"), ("M", "FIX")))

    def _depth_step(self, stmt: Gemm, dtype: DType) -> int:
        unit = max(ROWS, width(stmt.a.buffer))
        fits = capacities(self.kernel)[Scope.L0A] // dtype.bytes_for(round_up(max(stmt.m, stmt.n), ROWS))
        if fits < unit:
            raise Refusal(f"a {stmt.m}x{stmt.n} product does not fit through L0A and L0B")
        return min(fits // unit * unit, _MAX_STEP, round_up(stmt.k, unit))

    def clearing(self, tile: Region, value: Expr) -> tuple[Pointer, Expr, Expr, Expr]:
        """For zeroing a block of L1: its start, its columns of fractals, their rows, and the rows between them."""
        if getattr(value, "value", None) != 0:
            raise Refusal("padding a tile of L1 with anything but zero is not supported")
        place, side = matrix(tile), width(tile.buffer)
        rows = product(tile.extents[-2:-1])
        if tile.size is not rows * tile.extents[-1]:
            raise Refusal(f"padding several matrices of `{tile.buffer.name}` at once is not supported")
        return place.at().written, (tile.extents[-1] + side - 1) // side, rows, place.height - rows

    def load_l0(self, origin: Origin, to: Pointer, source: Matrix, sides: int, depths: int, transposed: bool) -> Block:
        """The extents count fractals."""
        raise NotImplementedError

    def mmad(self, stmt: Gemm, c: Pointer, a: Pointer, b: Pointer, depth: int, clear: Expr) -> Block:
        raise NotImplementedError
