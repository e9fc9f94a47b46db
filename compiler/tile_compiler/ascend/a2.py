"""Transfers and products as calls of AscendC's C++ interface, for A2 and A3."""

from tile_compiler.ascend.a2_vector import MAX_REPEATS, VectorLowering
from tile_compiler.ascend.dma import Plan
from tile_compiler.ascend.fractals import ROWS, Matrix, matrix, width
from tile_compiler.ascend.instructions import Pointer, instruction
from tile_compiler.ascend.lowering import repeated
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import cast
from tile_compiler.ir.buffers import Region, Scope
from tile_compiler.ir.dtypes import FLOAT32, UINT16
from tile_compiler.ir.expr import ONE, ZERO, Expr, constant
from tile_compiler.ir.statements import Block, Op, Store
from tile_compiler.ops.ascend.hardware import BLOCK
from tile_compiler.ops.ascend.transfer import Transfer
from tile_compiler.ops.atomic import AtomicTile
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.gemm import Gemm
from tile_compiler.source import Origin

_EXT = "AscendC::DataCopyExtParams({}, {}, {}, {}, 0)"
_ATOMIC_TYPES = ("int8", "int16", "int32", "float16", "bfloat16", "float32")
_NARROWING = {"float16": "F322F16", "bfloat16": "F322BF16"}
_MAX_FIELD = 65535


class A2Lowering(VectorLowering):
    def store(self, stmt: Store) -> Block:
        if stmt.buffer.scope is not Scope.GLOBAL:
            return (stmt,)
        flush = (
            "AscendC::DataCacheCleanAndInvalid<{}, AscendC::CacheLine::SINGLE_CACHE_LINE, "
            "AscendC::DcciDst::CACHELINE_OUT>({});"
        )
        place = Pointer(stmt.buffer, stmt.buffer.flatten(stmt.indices))
        return stmt, instruction(stmt.origin, "S", flush, stmt.buffer.dtype, place)

    def prefill(self, origin: Origin, tile: Region, value: Expr) -> Block:
        if tile.buffer.scope is Scope.L1:
            to, columns, rows, gap = self.clearing(tile, value)
            template = "AscendC::InitConstValue({}, AscendC::InitConstValueParams<uint16_t>({}, {}, {}, 0));"
            fill = instruction(origin, "MTE2", template, to.viewed(UINT16), columns, rows, gap)
            return (fill, *self.order(origin, ("MTE2", "MTE2")))
        code = self.fill(origin, tile, value) or self.block(Fill(origin, tile, value).expand())
        return (*self.order(origin, ("MTE2", "V")), *code, *self.order(origin, ("V", "MTE2")))

    def load(self, stmt: Op, tile: Region, tensor: Pointer, route: Plan, pad: Expr | None) -> Block:
        dtype = tensor.dtype
        if tile.buffer.scope is Scope.L1:
            place = matrix(tile, route.corner)
            pitch = route.tensor_pitch if route.rows.hi > 1 else ONE
            if pitch.lo > _MAX_FIELD or dtype.bits not in (8, 16, 32):
                raise Refusal(f"a load into L1 of {dtype} rows that are {pitch.lo} elements apart is not supported")
            template = "AscendC::DataCopy({}, {}, AscendC::Nd2NzParams(1, {}, {}, 0, {}, {}, 1, 0));"
            sizes = route.rows, route.columns, pitch, place.height
            return (instruction(stmt.origin, "MTE2", template, place.at().written, tensor, *sizes),)
        to = Pointer(tile.buffer, tile.buffer.flatten(route.corner), True)
        length, far_gap, near_gap = _gaps(route, dtype.bytes_for(1))
        padding = -route.columns % (BLOCK // dtype.bytes_for(1))
        padded = pad is not None and constant(padding) != 0
        extras = (dtype, padding if padded else ZERO, pad if padded and pad else cast(0, dtype))
        template = f"AscendC::DataCopyPad({{}}, {{}}, {_EXT}, "
        template += f"AscendC::DataCopyPadExtParams<{{}}>({str(padded).lower()}, 0, {{}}, {{}}));"
        return (instruction(stmt.origin, "MTE2", template, to, tensor, route.rows, length, far_gap, near_gap, *extras),)

    def unload(self, stmt: Op, tile: Region, tensor: Pointer, route: Plan) -> Block:
        relu = isinstance(stmt, Transfer) and stmt.relu
        if tile.buffer.scope is Scope.UB:
            source = Pointer(tile.buffer, tile.buffer.flatten(route.corner))
            length, far_gap, near_gap = _gaps(route, tensor.dtype.bytes_for(1))
            template = f"AscendC::DataCopyPad({{}}, {{}}, {_EXT});"
            return (instruction(stmt.origin, "MTE3", template, tensor, source, route.rows, length, near_gap, far_gap),)
        mode = "NoQuant" if tensor.dtype == tile.buffer.dtype else _NARROWING.get(str(tensor.dtype))
        if mode is None or (mode != "NoQuant" and tile.buffer.dtype != FLOAT32):
            raise Refusal(f"a store of {tile.buffer.dtype} from L0C as {tensor.dtype} is not supported")
        place = self.accumulator(tile, route.corner)
        template = (
            f"AscendC::Fixpipe({{}}, {{}}, AscendC::FixpipeParamsV220({{}}, {{}}, {{}}, {{}}, {str(relu).lower()}, "
            f"QuantMode_t::{mode}, 0, 1, 0, 0, 0));"
        )
        sizes = (
            route.columns,
            route.rows,
            place.height,
            route.tensor_pitch if route.rows.hi > 1 else ONE * route.columns.hi,
        )
        return (instruction(stmt.origin, "FIX", template, tensor, place.at(), *sizes),)

    def atomically(self, stmt: AtomicTile, code: Block, on_cube: bool) -> Block:
        dtype = stmt.dst.buffer.dtype
        if str(dtype) not in _ATOMIC_TYPES or stmt.kind != "add":
            raise Refusal(f"an atomic {stmt.kind} of {dtype} is not supported")
        on = instruction(stmt.origin, "S", "AscendC::SetAtomicAdd<{}>();", dtype)
        return (on, *code, instruction(stmt.origin, "S", "AscendC::SetAtomicNone();"))

    def load_l0(self, origin: Origin, to: Pointer, source: Matrix, sides: int, depths: int, transposed: bool) -> Block:
        square = width(source.base.buffer)
        # In fractals: L0A keeps K contiguous, and L0B keeps N.
        side_step, depth_step = (depths, 1) if to.buffer.scope is Scope.L0A else (1, sides)
        if depths > MAX_REPEATS:
            raise Refusal(f"a load into {to.buffer.scope.value} of more than {MAX_REPEATS} fractals along K")
        parts = square // ROWS if transposed else 1
        template = "AscendC::LoadData({}, {}, AscendC::LoadData2DParams(0, {}, {}, 0, {}, "
        template += f"{str(transposed).lower()}, 0));"
        fields = [depths, 1 if transposed else source.height // ROWS, depth_step - 1]
        if parts > 1:
            template = "AscendC::LoadDataWithTranspose({}, {}, AscendC::LoadData2dTransposeParams(0, {}, {}, {}, {}));"
            fields.append(side_step - 1)

        def strip(number: Expr) -> Block:
            start = source.at(columns=number * square) if transposed else source.at(rows=number * ROWS)
            target = to.moved(number * (parts * side_step * ROWS * square))
            return (instruction(origin, "MTE1", template, target, start, *fields),)

        return repeated(origin, "strip", sides // parts, strip)

    def mmad(self, stmt: Gemm, c: Pointer, a: Pointer, b: Pointer, depth: int, clear: Expr) -> Block:
        template = "AscendC::Mmad({}, {}, {}, AscendC::MmadParams({}, {}, {}, 0, false, {}));"
        # With one row the instruction would read L0A as a vector.
        return (instruction(stmt.origin, "M", template, c, a, b, max(stmt.m, 2), stmt.n, depth, clear),)


def _gaps(route: Plan, size: int) -> tuple[Expr, Expr, Expr]:
    """A row's bytes, and what follows it before the next: bytes in the tensor, and whole blocks in UB."""
    if route.rows.hi <= 1:
        return route.columns * size, ZERO, ZERO
    near = (route.tile_pitch - route.columns) * size // BLOCK
    return route.columns * size, (route.tensor_pitch - route.columns) * size, near
