"""`T.tile`, `T.Parallel` and reductions as the vector instructions of A2 and A3."""

from dataclasses import replace
from math import inf, prod

from tile_compiler.ascend.fractals import CubeLowering
from tile_compiler.ascend.instructions import Instruction, Pointer, instruction, start_of
from tile_compiler.ascend.lowering import repeated
from tile_compiler.ascend.vectorize import FILLABLE, Scratch, cast_instruction, function_instruction, vectorize
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import cast, transform
from tile_compiler.ir.buffers import Buffer, Region, Scope, static
from tile_compiler.ir.dtypes import FLOAT32, INT32, UINT8, UINT16, UINT32
from tile_compiler.ir.expr import ONE, ZERO, Call, Const, Expr, Load, constant
from tile_compiler.ir.statements import Block, Let, Parallel, Stmt, Store
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.ascend.debug import DebugOutput
from tile_compiler.ops.ascend.hardware import BLOCK, round_up
from tile_compiler.ops.ascend.loops import starts_on_blocks, swept
from tile_compiler.ops.ascend.runs import is_contiguous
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
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.reduce import Reduce
from tile_compiler.source import Origin

MAX_REPEATS = 255
_MAX_REDUCTION_SCRATCH = 8192
_MAX_STAGE = 65536
_VECTOR_ONLY = {"exp": "exp", "log": "ln", "rsqrt": "rsqrt"}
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


class VectorLowering(CubeLowering):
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
            code = self.fill(stmt.origin, stmt.dst, stmt.value)
        elif isinstance(stmt, Reduce):
            code = self._reduce(stmt)
        elif isinstance(stmt, Parallel):
            if staged := self._staged(stmt):
                return staged
            code = self._vectorized(stmt)
        elif isinstance(stmt, Let | Store) and (detour := self._through_vector_unit(stmt)):
            return detour
        if code is None:
            return super().statement(stmt)
        calls = [each.template for each in statements(code) if isinstance(each, Instruction)]
        names = [call.partition("AscendC::")[2].replace("<", "(").partition("(")[0] for call in calls]
        self.notes[stmt.origin] = f"vector {', '.join(names)}"
        return code

    def _vectorized(self, loop: Stmt, trusted: bool = False) -> Block | None:
        def fresh() -> Scratch:
            self.release_scratch()
            return lambda dtype, count: self.scratch(Scope.UB, dtype, count, loop.origin)

        return vectorize(loop, fresh, trusted) if isinstance(loop, Parallel) else None

    def _through_vector_unit(self, stmt: Let | Store) -> Block | None:
        """The scalar unit has no exponential or logarithm, so each is a vector instruction on one element."""
        code: list[Stmt] = []

        def detour(node: Expr) -> Expr:
            if not isinstance(node, Call) or node.name not in _VECTOR_ONLY or str(node.dtype) not in FLOATS:
                return node
            cell = self.scratch(Scope.UB, node.dtype, 1, stmt.origin)
            code.append(instruction(stmt.origin, "V", "AscendC::Duplicate({}, {}, 1);", cell.written, node.operands[0]))
            code.extend(
                filter(None, [function_instruction(stmt.origin, _VECTOR_ONLY[node.name], cell, cell, None, ONE)])
            )
            return Load(cell.buffer, (cell.offset,))

        rest = replace(stmt, value=transform(stmt.value, detour))
        return (*code, *super().statement(rest)) if code else None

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
        axis = 1 if op.steps == (ONE, ZERO) else 0 if op.steps == (ZERO, ONE) else None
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
        if str(to.dtype) not in FLOATS or source.dtype != to.dtype or length > MAX_REPEATS * SORT_GROUP:
            raise Refusal(f"`{op.name}` of {op.src.size.hi} values of {source.dtype} is not supported")
        # `Sort` takes its work space by reference, so that has to be the start of the scratch memory.
        work, pairs, keys, places = (self.scratch(Scope.UB, FLOAT32, n * length, origin) for n in (2, 2, 1, 1))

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

    def fill(self, origin: Origin, region: Region, value: Expr) -> Block | None:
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
