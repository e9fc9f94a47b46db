"""Tile operations as calls of AscendC's C++ interface, for A2 and A3."""

from dataclasses import replace
from math import inf, prod

from tile_compiler.ascend.dma import Plan
from tile_compiler.ascend.fractals import ROWS, CubeLowering, Matrix, matrix, width
from tile_compiler.ascend.instructions import Instruction, Pointer, instruction, start_of
from tile_compiler.ascend.lowering import repeated
from tile_compiler.ascend.vectorize import FILLABLE, Scratch, cast_instruction, function_instruction, vectorize
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import cast, counter
from tile_compiler.ir.buffers import Buffer, Region, Scope, static
from tile_compiler.ir.dtypes import FLOAT32, INT32, UINT8, UINT16, UINT32
from tile_compiler.ir.expr import ONE, ZERO, Const, Expr, Load, constant
from tile_compiler.ir.statements import Block, Op, Parallel, Stmt, Store
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.ascend.debug import DebugOutput
from tile_compiler.ops.ascend.hardware import BLOCK, round_up
from tile_compiler.ops.ascend.loops import starts_on_blocks, swept
from tile_compiler.ops.ascend.runs import is_contiguous
from tile_compiler.ops.ascend.transfer import Transfer
from tile_compiler.ops.ascend.vector import (
    FLOATS,
    NUMBERS,
    PATTERNS,
    REPEAT,
    SORT_GROUP,
    Choose,
    Compare,
    Convert,
    Elementwise,
    Gather,
    Pick,
    Series,
    Sort,
    Spread,
    VectorOp,
)
from tile_compiler.ops.atomic import AtomicTile
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.reduce import Reduce
from tile_compiler.source import Origin

_EXT = "AscendC::DataCopyExtParams({}, {}, {}, {}, 0)"
_ATOMIC_TYPES = ("int8", "int16", "int32", "float16", "bfloat16", "float32")
_NARROWING = {"float16": "F322F16", "bfloat16": "F322BF16"}
_MAX_FIELD = 65535
_MAX_REPEATS = 255
_MAX_REDUCTION_SCRATCH = 8192
_MAX_STAGE = 65536
_LIBRARY = {"sin": "Sin", "cos": "Cos", "pow": "Power"}
"""Functions of AscendC's library, which work through as much at a time as their scratch memory allows."""
_LIBRARY_SCRATCH = 8192
_BROADCAST_SCRATCH = 1024


def _debug_output(op: DebugOutput) -> Stmt:
    if op.tensor is None:
        return instruction(op.origin, "S", f"AscendC::printf({', '.join(['{}'] * len(op.arguments))});", *op.arguments)
    return instruction(op.origin, "S", "AscendC::DumpTensor({}, {}, {});", start_of(op.tensor), *op.arguments)


def _operand(value: Region | Expr | None) -> Pointer | Expr | None:
    return start_of(value) if isinstance(value, Region) else value


class A2Lowering(CubeLowering):
    def statement(self, stmt: Stmt) -> Block:
        code: Block | None = None
        if isinstance(stmt, DebugOutput):
            return (_debug_output(stmt),)
        if isinstance(stmt, VectorOp) and any(a.region.buffer.scope is not Scope.UB for a in stmt.operands()):
            raise Refusal(f"`{stmt.name}` needs its operands in UB")
        if isinstance(stmt, Sort):
            code = self._sort(stmt)
        elif isinstance(stmt, VectorOp):
            single = self._single(stmt)
            code = (single,) if single else self._vectorized(stmt.expand()[0], trusted=not isinstance(stmt, Spread))
        elif isinstance(stmt, Fill):
            code = self._fill(stmt.origin, stmt.dst, stmt.value)
        elif isinstance(stmt, Reduce):
            code = self._reduce(stmt)
        elif isinstance(stmt, Parallel):
            if staged := self._staged(stmt):
                return staged
            code = self._vectorized(stmt)
        if code is None:
            return super().statement(stmt)
        calls = [each.template for each in statements(code) if isinstance(each, Instruction)]
        names = [call.partition("AscendC::")[2].replace("<", "(").partition("(")[0] for call in calls]
        self.notes[stmt.origin] = f"vector {', '.join(names)}"
        return code

    def store(self, stmt: Store) -> Block:
        if stmt.buffer.scope is not Scope.GLOBAL:
            return (stmt,)
        flush = (
            "AscendC::DataCacheCleanAndInvalid<{}, AscendC::CacheLine::SINGLE_CACHE_LINE, "
            "AscendC::DcciDst::CACHELINE_OUT>({});"
        )
        place = Pointer(stmt.buffer, stmt.buffer.flatten(stmt.indices))
        return stmt, instruction(stmt.origin, "S", flush, stmt.buffer.dtype, place)

    def _vectorized(self, loop: Stmt, trusted: bool = False) -> Block | None:
        def fresh() -> Scratch:
            self.release_scratch()
            return lambda dtype, count: self.scratch(Scope.UB, dtype, count, loop.origin)

        if isinstance(loop, Store):
            loop = Parallel(loop.origin, (counter("i", 1),), (ONE,), (loop,))
        return vectorize(loop, fresh, trusted) if isinstance(loop, Parallel) else None

    def _staged(self, loop: Parallel) -> Block | None:
        """A loop that computes a slice of a tensor, as one that fills a tile of ours and a transfer from that."""
        *before, store = loop.body or (loop,)
        if not isinstance(store, Store) or store.buffer.scope is not Scope.GLOBAL:
            return None
        target, shape = swept(loop, Load(store.buffer, store.indices)), static(loop.extents)
        if not target or not shape or store.buffer.dtype.bytes_for(prod(shape)) > _MAX_STAGE:
            return None
        stage = Buffer(f"{store.buffer.name}_stage", loop.extents, store.buffer.dtype, Scope.UB, store.origin)
        inner = replace(loop, body=(*before, Store(store.origin, stage, loop.vars, store.value)))
        if not starts_on_blocks(stage.whole()) or self._vectorized(inner) is None:
            return None
        self.stages.append(stage)
        return self.block((inner, Copy(store.origin, stage.whole(), target)))

    def _broadcast(self, op: Spread) -> Stmt | None:
        shape, to, source = static(op.dst.extents), start_of(op.dst), start_of(op.b)
        axis = {(ONE, ZERO): 1, (ZERO, ONE): 0}.get(op.steps)
        if shape is None or axis is None or to.dtype.bytes_for(shape[1]) % BLOCK or not source.aligned:
            return None
        if to.buffer.storage is source.buffer.storage:
            return None
        given = (shape[0], 1) if axis else (1, shape[1])
        template = (
            "{{ const uint32_t tl_shape[] = {{{}, {}}}, tl_given[] = {{{}, {}}}; "
            "AscendC::Broadcast<{}, 2, {}>({}, {}, tl_shape, tl_given, {}); }}"
        )
        work = self.scratch(Scope.UB, UINT8, _BROADCAST_SCRATCH, op.origin).written
        return instruction(op.origin, "V", template, *shape, *given, to.dtype, axis, to.written, source, work)

    def _sort(self, op: Sort) -> Block:
        """In float32, with each position as a float that travels in the place of AscendC's index."""
        origin, to, source = op.origin, start_of(op.dst), start_of(op.src)
        length = round_up(op.src.size.hi, SORT_GROUP)
        if str(to.dtype) not in FLOATS or source.dtype != to.dtype or length > _MAX_REPEATS * SORT_GROUP:
            raise Refusal(f"`{op.name}` of {op.src.size.hi} values of {source.dtype} is not supported")
        keys, places, pairs, work = (self.scratch(Scope.UB, FLOAT32, n * length, origin) for n in (1, 1, 2, 2))

        def moved(target: Pointer, start: Pointer, count: Expr) -> Stmt | None:
            if target.dtype == start.dtype:
                return function_instruction(origin, "mul", target, start, cast(1, FLOAT32), count)
            return cast_instruction(origin, target, start, "CAST_RINT", count)

        operands = pairs.written, keys, places.viewed(UINT32), work.written
        code = (
            instruction(origin, "V", "AscendC::Duplicate({}, {}, {});", keys.written, cast(-inf, FLOAT32), length),
            moved(keys, source, op.count),
            instruction(origin, "V", "AscendC::CreateVecIndex({}, 0.0f, {});", places.written, length),
            instruction(
                origin, "V", "AscendC::Sort<float, true>({}, {}, {}, {}, {});", *operands, length // SORT_GROUP
            ),
            moved(to, pairs, op.dst.size),
        )
        return tuple(filter(None, code))

    def _single(self, op: VectorOp) -> Stmt | None:
        """The one instruction that is the whole operation, where there is one."""
        origin, to, count = op.origin, start_of(op.dst).written, op.dst.size
        dtype = str(to.dtype)
        match op:
            case Elementwise() if op.function in _LIBRARY and dtype in FLOATS:
                operands = [start_of(each) for each in (op.a, op.b) if isinstance(each, Region)]
                if isinstance(op.b, Expr) or any(each.buffer.storage is to.buffer.storage for each in operands):
                    return None
                work = self.scratch(Scope.UB, UINT8, _LIBRARY_SCRATCH, origin).written
                template = f"AscendC::{_LIBRARY[op.function]}({'{}, ' * (len(operands) + 2)}{{}});"
                return instruction(origin, "V", template, to, *operands, work, count)
            case Spread(function="broadcast") if dtype in FLOATS and op.b.buffer.dtype == to.dtype:
                return self._broadcast(op)
            case Pick() if to.dtype.bits in (16, 32):
                pattern = list(PATTERNS.values()).index((op.period, op.first)) + 1
                template = (
                    f"{{{{ uint64_t tl_kept; AscendC::GatherMask({{}}, {{}}, uint8_t({pattern}), true, {{}}, "
                    "AscendC::GatherMaskParams(1, 1, 8, 0), tl_kept); }}"
                )
                return instruction(origin, "V", template, to, start_of(op.src), op.src.size)
            case Elementwise():
                return function_instruction(origin, op.function, to, start_of(op.a), _operand(op.b), count)
            case Convert():
                return cast_instruction(origin, to, start_of(op.src), op.mode, count)
            case Series() if dtype in NUMBERS and isinstance(op.step, Const) and op.step.value == 1:
                return instruction(origin, "V", "AscendC::CreateVecIndex({}, {}, {});", to, op.first, count)
            case Gather() if dtype in FILLABLE and op.offsets.buffer.dtype in (INT32, UINT32):
                tables = start_of(op.src).viewed(to.dtype), start_of(op.offsets).viewed(UINT32)
                return instruction(origin, "V", "AscendC::Gather({}, {}, {}, {}, {});", to, *tables, op.base, count)
            case Compare() if str(op.a.buffer.dtype) in FLOATS:
                if op.a.size.factor * op.a.buffer.dtype.bits % (8 * REPEAT):
                    return None
                call = "Compare" if isinstance(op.b, Region) else "CompareScalar"
                template = f"AscendC::{call}({{}}, {{}}, {{}}, AscendC::CMPMODE::{op.mode}, {{}});"
                return instruction(origin, "V", template, to, start_of(op.a), _operand(op.b) or ZERO, op.a.size)
            case Choose() if dtype in FLOATS and isinstance(op.b, Expr) == (op.mode == "VSEL_TENSOR_SCALAR_MODE"):
                template = f"AscendC::Select({{}}, {{}}, {{}}, {{}}, AscendC::SELMODE::{op.mode}, {{}});"
                sources = start_of(op.mask), start_of(op.a), _operand(op.b) or ZERO
                return instruction(origin, "V", template, to, *sources, count)
        return None

    def _fill(self, origin: Origin, region: Region, value: Expr) -> Block | None:
        to, bits = start_of(region), region.size * region.buffer.dtype.storage_bits
        zero = isinstance(value, Const) and value.value == 0
        if zero and str(to.dtype) not in FILLABLE and is_contiguous(region) and to.aligned and not bits.factor % 16:
            words = to.viewed(UINT16).written, cast(0, UINT16), bits // 16
            return (instruction(origin, "V", "AscendC::Duplicate({}, {}, {});", *words),)
        return self._vectorized(Fill(origin, region, value).expand()[0])

    def _reduce(self, op: Reduce) -> Block | None:
        """AscendC's reductions take a dense matrix whose rows are padded to whole blocks."""
        source, to, dtype = start_of(op.src), start_of(op.dst), op.src.buffer.dtype
        shape, pitch = static(op.src.extents[-2:]), constant(op.src.buffer.strides[-2:][0])
        dtypes = {"sum": ("float32",), "max": FLOATS, "min": FLOATS}.get(op.kind, ())
        if shape is None or str(dtype) not in dtypes or to.dtype != dtype or not (source.aligned and to.aligned):
            return None
        rows, columns = (1, *shape)[-2:]
        size, along_rows = dtype.bytes_for(1), op.dim == len(op.src.extents) - 1
        padded = round_up(columns * size, BLOCK) // size
        if (rows > 1 and pitch != padded) or to.buffer.storage is source.buffer.storage:
            return None
        kept = rows if along_rows else columns
        result = to if op.clear else self.scratch(Scope.UB, dtype, kept, op.origin)
        # The work space grows with the matrix, so a tall one is reduced a band of rows at a time.
        bands = [n for n in range(BLOCK // size, rows, BLOCK // size) if along_rows and not rows % n] + [rows]
        band = next(
            (n for n in reversed(bands) if _work(op, n, columns, along_rows) <= _MAX_REDUCTION_SCRATCH), bands[0]
        )
        work = self.scratch(Scope.UB, UINT8, max(BLOCK, _work(op, band, columns, along_rows)), op.origin)
        template = (
            f"{{{{ const uint32_t tl_shape[] = {{{{{band}, {columns}}}}}; AscendC::Reduce{op.kind.title()}<{{}}, "
            f"AscendC::Pattern::Reduce::{'AR' if along_rows else 'RA'}>({{}}, {{}}, {{}}, tl_shape, true); }}}}"
        )

        def part(number: Expr) -> Block:
            sides = result.moved(number * band).written, source.moved(number * band * padded), work.written
            return (instruction(op.origin, "V", template, dtype, *sides),)

        code = repeated(op.origin, "band", rows // band, part, independent=False)
        merge = function_instruction(op.origin, "add" if op.kind == "sum" else op.kind, to, to, result, ONE * kept)
        return code if op.clear or merge is None else (*code, merge)

    def prefill(self, origin: Origin, tile: Region, value: Expr) -> Block:
        if tile.buffer.scope is Scope.L1:
            to, columns, rows, gap = self.clearing(tile, value)
            template = "AscendC::InitConstValue({}, AscendC::InitConstValueParams<uint16_t>({}, {}, {}, 0));"
            fill = instruction(origin, "MTE2", template, to.viewed(UINT16), columns, rows, gap)
            return (fill, *self.order(origin, ("MTE2", "MTE2")))
        code = self._fill(origin, tile, value) or self.block(Fill(origin, tile, value).expand())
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
        if depths > _MAX_REPEATS:
            raise Refusal(f"a load into {to.buffer.scope.value} of more than {_MAX_REPEATS} fractals along K")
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


def _work(op: Reduce, rows: int, columns: int, along_rows: bool) -> int:
    """The bytes of work space that AscendC's tiling functions ask for, or more."""
    size = op.src.buffer.dtype.bytes_for(1)
    folded = columns if along_rows else rows
    halved = 1 << max(folded - 1, 1).bit_length() - 1
    if not along_rows:
        return halved * round_up(columns * size, BLOCK)
    if op.kind != "sum":
        return rows * (BLOCK if columns * size < REPEAT else REPEAT)
    return 0 if columns * size <= REPEAT else max(rows, 2) * halved * size
