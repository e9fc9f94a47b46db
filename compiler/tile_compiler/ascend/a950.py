"""Tile operations as calls of the C-style interface of Ascend 950, in the forms that TileLang 0.1.16 uses."""

from tile_compiler.ascend.dma import Plan, plan
from tile_compiler.ascend.fractals import ROWS, CubeLowering, Matrix, matrix, width
from tile_compiler.ascend.instructions import Argument, Instruction, Pointer, instruction, start_of
from tile_compiler.ascend.lowering import guarded, repeated
from tile_compiler.ascend.simd import simd_function
from tile_compiler.ascend.simt import simt_function
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import all_of, binary, cast, negate
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.dtypes import FLOAT32, UINT16, DType
from tile_compiler.ir.expr import FALSE, ONE, ZERO, Expr, constant
from tile_compiler.ir.statements import Block, Op, Section, Stmt
from tile_compiler.ops.ascend.hardware import BLOCK, Pipe
from tile_compiler.ops.ascend.loops import starts_on_blocks
from tile_compiler.ops.ascend.transfer import Delivery, Transfer
from tile_compiler.ops.atomic import AtomicTile
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.gemm import Gemm
from tile_compiler.ops.transpose import Transpose
from tile_compiler.source import Origin

_ATOMIC_TYPES = {
    "float32": "float",
    "float16": "float16",
    "bfloat16": "bfloat",
    "int32": "int",
    "int16": "int16",
    "int8": "int8",
}
_NARROWING = {"float16": 1, "bfloat16": 16}
_UB_STORE_CACHE_MODE = 4
_FIXPIPE_TAIL = "asc_unit_flag_mode(0), asc_quant_mode({}), asc_relu_pre_mode(0), false, true, false, false);"


def _cache_mode(stmt: Op, default: int = 0) -> int:
    mode = getattr(stmt, "options", {}).get("l2_cache_ctrl")
    return mode if isinstance(mode, int) else default


def _quantisation(source: DType, target: DType) -> int:
    if source != target and (source != FLOAT32 or str(target) not in _NARROWING):
        raise Refusal(f"a copy of {source} from L0C as {target} is not supported")
    return 0 if source == target else _NARROWING[str(target)]


def _if_any(route: Plan, *code: Stmt) -> Block:
    """An empty transfer is out of range here, where on A2 it does nothing."""
    return guarded(code[0].origin, all_of((binary("lt", 0, route.rows), binary("lt", 0, route.columns))), code)


def _on_cube(origin: Origin, pipe: Pipe, template: str, *arguments: Argument | int) -> Instruction:
    return instruction(origin, pipe, template, *arguments, core="cube")


class A950Lowering(CubeLowering):
    def statement(self, stmt: Stmt) -> Block:
        if isinstance(stmt, Section) and stmt.kind == "simt":
            return (simt_function(stmt, self),)
        if isinstance(stmt, Section) and stmt.kind == "simd":
            return (simd_function(stmt),)
        if isinstance(stmt, Fill) and stmt.dst.buffer.scope is Scope.L1:
            return self.prefill(stmt.origin, stmt.dst, stmt.value)
        return super().statement(stmt)

    def reaches(self, route: Plan, tile: Region) -> bool:
        if not super().reaches(route._replace(rows=ONE), tile):
            return False
        # Rows may also follow each other with no gap, whatever their length.
        return super().reaches(route, tile) or route.tile_pitch is route.columns

    def prefill(self, origin: Origin, tile: Region, value: Expr) -> Block:
        if tile.buffer.scope is Scope.L1:
            to, columns, rows, gap = self.clearing(tile, value)
            template = (
                "asc_fill_l1({}, 0u, {{.repeat = uint64_t({}), .blk_num = uint64_t({}), .dst_gap = uint64_t({})}});"
            )
            return (instruction(origin, "MTE2", template, to.viewed(UINT16), columns, rows, gap),)
        return ()  # As under TileLang, what a load does not reach in UB is left as it was.

    def load(self, stmt: Op, tile: Region, tensor: Pointer, route: Plan, pad: Expr | None) -> Block:
        origin, size = stmt.origin, tensor.dtype.bytes_for(1)
        length = route.columns * size
        far, near = (pitch * size if route.rows.hi > 1 else length for pitch in (route.tensor_pitch, route.tile_pitch))
        mode = f"asc_load_l2_cache_mode({_cache_mode(stmt)})"
        if tile.buffer.scope is Scope.L1:
            place = matrix(tile, route.corner)
            template = f"asc_copy_gm2l1_nd2nz({{}}, {{}}, {{}}, {mode}, {{}}, {{}}, 0, false);"
            return _if_any(
                route,
                _on_cube(origin, "S", "asc_set_gm2l1_nz_para(1, 1, {}, 0);", place.height),
                _on_cube(origin, "MTE2", template, place.at().written, tensor, far, route.rows, route.columns),
            )
        to = Pointer(tile.buffer, tile.buffer.flatten(route.corner), True)
        padding = -route.columns % (BLOCK // size)
        padded = isinstance(stmt, Transfer) and constant(padding) != 0
        if padded and (size > 4 or (route.rows.hi > 1 and near.factor % BLOCK)):
            raise Refusal(f"padding the rows of `{tile.buffer.name}` is not supported")
        template = f"asc_copy_gm2ub_align({{}}, {{}}, {{}}, {{}}, 0, {{}}, {str(padded).lower()}, {mode}, {{}}, {{}});"
        copy = instruction(origin, "MTE2", template, to, tensor, route.rows, length, padding * padded, far, near)
        if padded and pad:
            return _if_any(route, instruction(origin, "S", "asc_set_copy_pad_val({});", pad, core="vector"), copy)
        return _if_any(route, copy)

    def transposing_load(self, stmt: Transpose) -> Block:
        """The rows of the tensor become the columns of the tile."""
        origin, tensor, tile = stmt.origin, stmt.src, stmt.dst
        if tile.buffer.scope is not Scope.L1 or len(tensor.axes) != 2 or tensor.buffer.dtype.bits < 8:
            return super().transposing_load(stmt)
        dense = Buffer(tile.buffer.name, tensor.shape, tile.buffer.dtype, Scope.L1, origin)
        route, place = plan(tensor, dense.whole(), merge=False), matrix(tile)
        if route.loops or route.early is not FALSE or route.corner != (ZERO, ZERO):
            return super().transposing_load(stmt)
        template = "asc_copy_gm2l1_dn2nz({}, {}, {}, asc_load_l2_cache_mode(0), {}, {}, 0, false);"
        fields = route.tensor_pitch * tensor.buffer.dtype.bytes_for(1), route.columns, route.rows
        copy = _if_any(
            route,
            _on_cube(origin, "S", "asc_set_gm2l1_nz_para(1, 1, {}, 0);", place.height),
            _on_cube(origin, "MTE2", template, place.at().written, Pointer(tensor.buffer, route.offset), *fields),
        )
        self.notes[origin] = "transposing DMA on MTE2"
        short = guarded(origin, negate(route.complete), self.prefill(origin, tile, cast(0, tile.buffer.dtype)))
        return (*short, *guarded(origin, route.guard, copy))

    def unload(self, stmt: Op, tile: Region, tensor: Pointer, route: Plan) -> Block:
        origin, size = stmt.origin, tensor.dtype.bytes_for(1)
        far, near = (p if route.rows.hi > 1 else route.columns for p in (route.tensor_pitch, route.tile_pitch))
        if tile.buffer.scope is Scope.UB:
            source = Pointer(tile.buffer, tile.buffer.flatten(route.corner))
            mode = f"asc_store_l2_cache_mode({_cache_mode(stmt, _UB_STORE_CACHE_MODE)})"
            template = f"asc_copy_ub2gm_align({{}}, {{}}, {{}}, {{}}, {mode}, {{}}, {{}});"
            sizes = route.rows, route.columns * size, far * size, near * size
            return _if_any(route, instruction(origin, "MTE3", template, tensor, source, *sizes))
        place = self.accumulator(tile, route.corner)
        template = f"asc_copy_l0c2gm({{}}, {{}}, {{}}, {{}}, {{}}, {{}}, asc_store_l2_cache_mode({_cache_mode(stmt)}), "
        fields = route.columns, route.rows, far, place.height, _quantisation(tile.buffer.dtype, tensor.dtype)
        return _if_any(route, *self._fixpipe(origin, template, tensor, place.at(), *fields))

    def _fixpipe(self, origin: Origin, head: str, *arguments: Argument | int) -> Block:
        one_matrix = _on_cube(origin, "S", "asc_set_l0c_copy_nz_para(1, 0, 0);")
        return one_matrix, _on_cube(origin, "FIX", head + _FIXPIPE_TAIL, *arguments)

    def between_tiles(self, stmt: Op, source: Region, target: Region) -> Block:
        if source.buffer.scope is Scope.UB and type(stmt) is Copy:
            return self._hand_over(stmt)
        if not isinstance(stmt, Delivery):
            return super().between_tiles(stmt, source, target)
        whole, to = stmt.whole or source, start_of(target).written
        pitch = target.buffer.strides[target.axes[0]] if len(target.axes) == 2 else ZERO
        if constant(pitch) == 0 or target.axes[1] < len(target.extents) - 1 or not to.moved(pitch).aligned:
            raise Refusal(f"a copy from L0C into anything but aligned rows of `{target.buffer.name}` is not supported")
        place = self.accumulator(whole)
        halves = 0 if stmt.whole is None else 1 if whole.extents[-1] is source.extents[-1] else 2
        template = f"asc_copy_l0c2ub({{}}, {{}}, {{}}, {{}}, {{}}, {{}}, {{}}, asc_dual_dst_mode({halves}), "
        sizes = whole.extents[-1], whole.extents[-2], pitch, place.height
        self.notes[stmt.origin] = "written by the cube core on FIX"
        narrowing = _quantisation(source.buffer.dtype, to.dtype)
        return self._fixpipe(stmt.origin, template, to, place.at(), *sizes, stmt.receiver, narrowing)

    def _hand_over(self, stmt: Copy) -> Block:
        """From rows in UB to L1, a column of fractals at a time."""
        source, target, side = stmt.src, stmt.dst, width(stmt.dst.buffer)
        columns = constant(source.extents[-1])
        shaped = len(source.axes) == 2 and source.buffer.dtype == target.buffer.dtype and starts_on_blocks(source)
        if not shaped or not columns or columns % side or source.axes[1] != len(source.extents) - 1:
            raise Refusal(f"a copy into L1 from anything but whole blocks of `{source.buffer.name}` is not supported")
        place, gap = matrix(target), source.buffer.strides[source.axes[0]] // side - 1

        def strip(number: Expr) -> Block:
            sides = place.at(columns=number * side).written, start_of(source).moved(number * side)
            template = "asc_copy_ub2l1({}, {}, {}, 1, {}, 0);"
            return (instruction(stmt.origin, "MTE3", template, *sides, source.shape[0], gap, core="vector"),)

        self.notes[stmt.origin] = "written into the cube core's L1 on MTE3"
        return repeated(stmt.origin, "strip", columns // side, strip)

    def atomically(self, stmt: AtomicTile, code: Block, on_cube: bool) -> Block:
        suffix = _ATOMIC_TYPES.get(str(stmt.dst.buffer.dtype))
        if suffix is None or stmt.kind not in ("add", "max", "min"):
            raise Refusal(f"an atomic {stmt.kind} of {stmt.dst.buffer.dtype} is not supported")
        on, off = (
            instruction(stmt.origin, "S", f"asc_set_atomic_{mode}();", core="cube" if on_cube else "vector")
            for mode in (f"{stmt.kind}_{suffix}", "none")
        )
        return (on, *code, off)

    def load_l0(self, origin: Origin, to: Pointer, source: Matrix, sides: int, depths: int, transposed: bool) -> Block:
        if transposed and to.dtype.bits != 16:
            raise Refusal(f"a {to.dtype} operand that has to be transposed on its way into L0 is not supported")
        call = f"asc_copy_l12{to.buffer.scope.value.lower()}{'_transpose' * transposed}"
        start = source.row // ROWS, source.column // width(source.base.buffer)
        steps = (depths, sides) if transposed else (sides, depths)
        template = f"{call}({{}}, {{}}, {{}}, {{}}, {{}}, {{}}, {{}}, {{}});"
        return (instruction(origin, "MTE1", template, to, source.base, *start, *steps, source.height // ROWS, sides),)

    def mmad(self, stmt: Gemm, c: Pointer, a: Pointer, b: Pointer, depth: int, clear: Expr) -> Block:
        template = "asc_mmad({}, {}, {}, {}, {}, {}, 0, true, false, {});"
        return (instruction(stmt.origin, "M", template, c, a, b, stmt.m, depth, stmt.n, clear),)
