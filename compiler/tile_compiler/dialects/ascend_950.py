"""`tilelang.ascend.language`, for Ascend 950."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping

from tile_compiler.dialects.arguments import Parameter, Shape, Size, choice, given, to_buffer
from tile_compiler.dialects.ascend import effects, registers, schedulers
from tile_compiler.dialects.ascend.launch_950 import AtomicMode, BlockLaunch, Threads, block_launch
from tile_compiler.dialects.ascend.shared import OnCore, documented, made, one_axis, pin, pipe_named
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.language.allocation import allocate
from tile_compiler.dialects.namespaces import Complete, Partial, members
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import Construct, NativeModule
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.arith import binary, cast
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.dtypes import UINT16, UINT32, DType
from tile_compiler.ir.expr import FALSE, ZERO, Expr, constant, index
from tile_compiler.ir.statements import Stmt
from tile_compiler.ops import copy as copies
from tile_compiler.ops import gemm as gemms
from tile_compiler.ops.annotation import Hint
from tile_compiler.ops.ascend.annotation import Unlimited, Versions
from tile_compiler.ops.ascend.hardware import BLOCK, OWNERS
from tile_compiler.ops.ascend.sync import Action, CrossFlag, Flag, PipeBarrier
from tile_compiler.ops.ascend.transfer import Delivery, Transfer, is_global, sides, transfer
from tile_compiler.ops.atomic import AtomicKind
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.ops.operands import Operand, Options, is_point, region_of
from tile_compiler.ops.reduce import Reduce, ReduceKind, check_reduction
from tile_compiler.ops.scalars import scalar_call

TABLE = Table()

_SCOPES = {
    "shared": Scope.UB,
    "shared.l1": Scope.L1,
    "shared.l0a": Scope.L0A,
    "shared.l0b": Scope.L0B,
    "shared.l0c": Scope.L0C,
}
_DEFAULT_THREADS = (index(128),)
_FROM_CUDA = ("print", "device_assert", "unroll", "rng_init", "rng_rand", "rng_rand_float")
_OPAQUE = (
    "AscendBaseTileScheduler CubeFrame VectorFrame SimdVFFrame SimtVFFrame allocate annotations copy_op dma frame "
    "gemm_op kernel loop math mode random reduce_op schedule_hint sync tile_schedule"
)
_CACHE_MODES = {
    f"{family}_{name}": first + number
    for first, family, names in (
        (0, "NORMAL", "FV LV PERS PREF"),
        (3, "NORMAL", "RED"),
        (4, "NOTALLOC", "KEEP CLEAN DROP"),
        (4, "NOTALLOC", "CI PW PI RED"),
        (8, "IDS", "FV LV PERS PREF"),
        (8, "WBH", "FV LV PERS RED"),
        (12, "EXCLUSIV", "FV LV PERS PREF"),
        (12, "WTS", "FV LV PERS RED"),
    )
    for number, name in enumerate(names.split())
}


@TABLE.define(lenient=True)
def Kernel(*blocks: Size, prelude: str | None = None) -> BlockLaunch:
    """Launches a row of blocks. The compiler gives each statement to the cube core or a vector core."""
    return BlockLaunch(one_axis("T.Kernel", blocks), prelude)


@TABLE.define(lenient=True)
def MixedKernel(*blocks: Size, sids: int = 2, prelude: str | None = None) -> BlockLaunch:
    """Launches blocks of a cube core and `sids` vector cores. `as (bx, sid)`."""
    if sids not in (1, 2):
        raise Mistake("bad-argument", f"A block has 1 or 2 vector cores, not {sids}.", part="sids")
    return BlockLaunch(one_axis("T.MixedKernel", blocks), prelude, sids)


@TABLE.common
def Cube() -> OnCore:
    """The body runs on the cube core."""
    return OnCore("cube")


@TABLE.common
def Vector(context: Context, vector: int = 2) -> OnCore:
    """The body runs on this many vector cores. `as` gives each one's id."""
    return OnCore("vector", block_launch(context).vector_core(vector == 2))


@TABLE.common
def SimtVF(context: Context, threads: Shape = _DEFAULT_THREADS, latency: object = 0) -> Threads:
    """The body is a function that this many threads of a vector core run, much like a CUDA block."""
    if not 1 <= len(threads) <= 3 or any(extent.hi <= 0 for extent in threads):
        raise Mistake("bad-argument", "`threads` must be one to three positive counts.", part="threads")
    if None in map(constant, threads):
        raise Refusal("the number of threads is not a constant")
    return Threads(block_launch(context), threads)


@TABLE.common
def SimdVF(latency: object = 0, lanes: object = 128) -> OnCore:
    """The body is a function on the 256-byte registers of a vector core, written with `T.simd` or `T.vmi`."""
    return registers.Registers("simd")


class _Scheduled(Construct):
    scoped = False


for _name, _parameters, _help in (
    ("Task", "latency=None, ii=None", "The scheduler treats the body as one step."),
    ("PerCoreTask", "", "The scheduler keeps the body in order on each core."),
    ("Stage", "stage", "The body belongs to this stage of the pipeline around it."),
):
    TABLE.add(_name, documented(lambda **_: _Scheduled(), _help), _help, parameters=_parameters)


def _scope(name: str) -> Scope:
    if name.removesuffix(".dyn") not in _SCOPES:
        raise Refusal(f"the scope `{name!r:.60}` is not supported")
    return _SCOPES[name.removesuffix(".dyn")]


def _define_allocator(name: str, default: str, help: str) -> None:
    def allocator(context: Context, shape: Shape, dtype: DType, scope: str = default, layout: object = True) -> Buffer:
        return allocate(context, shape, dtype, _scope(scope))

    TABLE.add(name, documented(allocator, help), help, only={"layout": "cuda" * (name == "alloc_l0c")})


_define_allocator("alloc_shared", "shared.dyn", "A tile in the unified buffer, of which each vector core has its own.")
_define_allocator("alloc_l1", "shared.l1", "A tile in the cube core's L1, from which products are fed.")
_define_allocator("alloc_l0a", "shared.l0a", "The left operand of a product.")
_define_allocator("alloc_l0b", "shared.l0b", "The right operand of a product.")
_define_allocator("alloc_l0c", "shared.l0c", "The accumulator of a product.")


@TABLE.common
def alloc_ss(context: Context, shape: Shape, dtype: DType = UINT32) -> Buffer:
    """A few words that the scalar units of all cores in the block can reach."""
    return allocate(context, shape, dtype, Scope.SHARED)


@TABLE.define(also="alloc_l0b_sf")
def alloc_l0a_sf(context: Context, buf: Buffer, sf_dtype: DType = UINT16, sf_shape: Shape | None = None) -> Buffer:
    """The scale factors that go with an operand of `T.gemm_blockscaled`. They take no room in L0."""
    shape = sf_shape or (*buf.shape[:-1], buf.shape[-1] // (4 * sf_dtype.bits))
    return allocate(context, shape, sf_dtype, Scope.DESCRIPTOR)


def _in_vector_function(context: Context) -> bool:
    return any(isinstance(outer, Threads | registers.Registers) for outer in context.kernel.constructs)


def _cache_mode(value: object) -> object:
    if isinstance(value, str):
        return next((number for name, number in _CACHE_MODES.items() if value.upper().endswith(name)), None)
    return value


def _pad_register(context: Context) -> Expr | None:
    earlier = (stmt for block in reversed(context.kernel.blocks) for stmt in reversed(block))
    return next((s.arguments[0] for s in earlier if isinstance(s, Hint) and s.function == "set_copy_pad_value"), None)


def _unmodelled(context: Context, name: str, source: Region, target: Region) -> Stmt:
    return Intrinsic(context.origin, name, reads=(source,), writes=(target.buffer.whole(),))


@TABLE.common
def copy(
    context: Context,
    src: Operand,
    dst: Operand,
    *,
    coalesced_width: object = None,
    transpose: bool = False,
    l0_pitch: object = None,
    l2_cache_ctrl: object = None,
    unit_flag_ctrl: object = None,
    sub_blockid: Size | None = None,
    pad_value: Expr | None = None,
    data_select: bool = False,
    annotations: Options | None = None,
    loop_layout: object = None,
) -> Stmt:
    """Moves a tile by DMA, or within a vector function by its threads. What overhangs a tensor is clipped."""
    source, target = sides(src, dst, transpose)
    scopes = source.buffer.scope, target.buffer.scope
    extras = {**given(l2_cache_ctrl=l2_cache_ctrl), **(annotations or {})}
    options = given(l2_cache_ctrl=_cache_mode(extras.pop("l2_cache_ctrl", None)))
    pad = _pad_register(context) if data_select else pad_value
    if extras or l0_pitch is not None or Scope.DESCRIPTOR in scopes or (data_select and pad is None):
        return _unmodelled(context, "copy", source, target)
    if is_point(src) and is_point(dst):
        return copies.copy(context.origin, src, dst)
    memories = all(scope in OWNERS or scope is Scope.GLOBAL for scope in scopes) and not _in_vector_function(context)
    on_cube = "cube" in map(OWNERS.get, scopes)
    op = transfer(
        context.origin,
        src,
        dst,
        partial=on_cube or pad is not None,
        flattens=True,
        converts=not memories,
        transpose=transpose,
        options=options,
    )
    if not isinstance(op, Copy):
        return op
    if scopes == (Scope.L0C, Scope.UB):
        receiver = sub_blockid or ZERO
        own = block_launch(context).vector_core(both=constant(receiver) != 0)
        return Delivery(**vars(op), receiver=receiver, receives=binary("eq", own, receiver))
    if pad is None or scopes != (Scope.GLOBAL, Scope.UB):
        return op
    # Each row is padded to whole blocks, and no further.
    per_block, (*outer, last) = 8 * BLOCK // op.dst.buffer.dtype.storage_bits, op.dst.extents
    rounded = binary(
        "min", (last + per_block - 1) // per_block * per_block, op.dst.buffer.shape[-1] - op.dst.starts[-1]
    )
    return Transfer(**vars(op), tile=op.dst._replace(extents=(*outer, rounded)), pad=cast(pad, op.dst.buffer.dtype))


@TABLE.common
def dual_copy(
    context: Context, src: Operand, dst: Operand, *, unit_flag_ctrl: object = None, l2_cache_ctrl: object = 0
) -> Stmt:
    """Moves each half of a tile to or from the UB of one vector core. The UB tile's shape says which axis is halved."""
    source, target, core = region_of(src), region_of(dst), block_launch(context).vector_core()
    near, far = (target, source) if target.buffer.scope is Scope.UB else (source, target)
    axes = [
        axis
        for axis in (-2, -1)[-min(len(near.extents), len(far.extents)) :]
        if far.extents[axis] is near.extents[axis] * 2
    ]
    if len(axes) != 1 or near.buffer.scope is not Scope.UB:
        return _unmodelled(context, "dual_copy", source, target)
    starts, extents = list(far.starts), list(far.extents)
    starts[axes[0]] += core * near.extents[axes[0]]
    extents[axes[0]] = near.extents[axes[0]]
    half = Region(far.buffer, tuple(starts), tuple(extents))
    pair = (half, near) if near is target else (near, half)
    options = {"l2_cache_ctrl": _cache_mode(l2_cache_ctrl)}
    op = transfer(context.origin, *pair, partial=not is_global(far), options=options)
    return Delivery(**vars(op), whole=far) if far.buffer.scope is Scope.L0C else op


@TABLE.common
def gemm(
    context: Context,
    A: Operand,
    B: Operand,
    C: Operand,
    transpose_A: bool = False,
    transpose_B: bool = False,
    policy: object = 0,
    clear_accum: Expr = FALSE,
    unit_flag_ctrl: object = None,
    annotations: object = None,
) -> Stmt:
    """`C += A @ B` on the cube core, or `C = A @ B` where `clear_accum` holds. From L1, `B` must be transposed."""
    operands = tuple(map(region_of, (A, B, C)))
    # From L0 a product may be of any size that the launch decides.
    if operands[0].buffer.scope is Scope.L0A and None in (constant(n) for side in operands for n in side.extents):
        return Intrinsic(context.origin, "gemm", (clear_accum,), operands, operands[2:])
    product = gemms.gemm(context.origin, A, B, C, transpose_A, transpose_B, clear_accum=clear_accum)
    if all(side.buffer.scope is Scope.L1 for side in operands[:2]) and (transpose_A or not transpose_B):
        wrong, order = (operands[0], "[M, K]") if transpose_A else (operands[1], "[N, K]")
        message = (
            "From L1, Ascend 950 multiplies only with `transpose_A=False, transpose_B=True`. Keep "
            f"`{wrong.buffer.name}` as {order}, loading it with `T.copy(..., transpose=True)` if the tensor is not."
        )
        context.report(Mistake("unsupported-on-target", message, any_size=True))
    return product


def _define_reduction(kind: ReduceKind) -> None:
    def reduce(
        context: Context,
        buffer: Operand,
        out: Operand,
        dim: int = -1,
        clear: bool = True,
        batch: object = 1,
        annotations: object = None,
    ) -> Stmt:
        source, target = region_of(buffer), region_of(out)
        return Reduce(
            context.origin, source, target, kind, check_reduction(f"T.reduce_{kind}", source, target, dim), clear
        )

    help = "Reduces the axis `dim` of a tile in UB or of a fragment, within a vector function."
    TABLE.add(f"reduce_{kind}", documented(reduce, help), help)


for _kind in ("sum", "max", "min", "abssum", "absmax", "bitand", "bitor", "bitxor"):
    _define_reduction(_kind)


@TABLE.common
def rsqrt(x: Expr, *, dtype: DType | None = None) -> Expr:
    """`1 / sqrt(x)`."""
    return scalar_call("rsqrt", (cast(x, dtype or x.dtype),))


@TABLE.common
def set_atomic(context: Context, op: object = "add", dtype: object = "float32") -> Stmt:
    """Later DMA stores to global memory add to it, or keep the larger or smaller value."""
    kinds: tuple[AtomicKind, ...] = ("add", "max", "min")
    return AtomicMode(context.origin, choice(op, kinds, "op"))


@TABLE.common
def set_atomic_none(context: Context) -> Stmt:
    """Later DMA stores overwrite global memory again."""
    return AtomicMode(context.origin, None)


@TABLE.common
def ascend_set_copy_pad_value(context: Context, value: Expr, dtype: object = None) -> Stmt:
    """Sets what later copies with `data_select=True` pad their rows with."""
    return Hint(context.origin, "set_copy_pad_value", (value,))


@TABLE.common
def ascend_pipe_barrier(context: Context, pipe_t: str) -> Stmt:
    """The pipe, such as "PIPE_V" or "PIPE_ALL", finishes its earlier instructions before it starts the next."""
    return PipeBarrier(context.origin, pipe_named(pipe_t, "pipe_t"))


def _define_flags(action: Action, inter: str, verb: str) -> None:
    def flag(context: Context, hard_event: str, event_id: Size) -> Stmt:
        source, _, target = hard_event.partition("_")
        pipes = pipe_named(source, "hard_event"), pipe_named(target, "hard_event")
        return Flag(context.origin, action, *pipes, event_id)

    def cross(context: Context, mode_id: int, pipe: str, flag_id: Size) -> Stmt:
        if mode_id not in (0, 1, 2, 4):
            raise Mistake("bad-argument", f"`mode_id` must be 0, 1, 2 or 4, not {mode_id}.", part="mode_id")
        return CrossFlag(context.origin, action, flag_id, mode_id, pipe_named(pipe, "pipe"))

    def between_blocks(context: Context, pipe: str, flag_id: Size) -> Stmt:
        return cross(context, 0, pipe, flag_id)

    for name, function, help in (
        (f"ascend_{action}_flag", flag, f'{verb} a flag between two pipes of this core, such as "MTE2_V".'),
        (f"ascend_cross_core_{action}_flag", cross, f"{verb} a flag between the cores that `mode_id` joins."),
        (f"ascend_sync_inter_{inter}", between_blocks, f"{verb} a flag between all cores of this kind."),
    ):
        TABLE.add(name, documented(function, help), help)


_define_flags("set", "arrive", "Sets")
_define_flags("wait", "wait", "Waits for")


@TABLE.common
def annotate_buffer_addresses(context: Context, buffer_addresses: Mapping[object, object]) -> None:
    """Places each tile at a byte address of its memory."""
    pin(context, "T.annotate_buffer_addresses", buffer_addresses)


@TABLE.common
def annotate_buffer_versions(context: Context, buffer_versions_map: Mapping[object, object]) -> None:
    """Sets how many copies of each tile a pipeline keeps."""
    at = Parameter(context, "T.annotate_buffer_versions", "buffer_versions_map")
    for key, value in buffer_versions_map.items():
        count = value[0] if isinstance(value, tuple) and value else value
        if isinstance(count, int):
            context.emit(Versions(context.origin, to_buffer(key, at).storage, count))


@TABLE.common
def annotate_unlimit_memory(context: Context, *scopes: str) -> None:
    """Lets the scheduler use more of these memories than there is."""
    for scope in scopes:
        context.emit(Unlimited(context.origin, _SCOPES[choice(scope, _SCOPES, "scopes")]))


def _define_hint(name: str, parameters: str, help: str) -> None:
    def hint(context: Context, **_: object) -> Stmt:
        return Hint(context.origin, name)

    TABLE.add(name, documented(hint, help), help, parameters=parameters, lenient=True)


_CONFLICT = "a, b=None, *, level=None, cross=None, group=None"
_define_hint("annotate_layout", "layout_map", "Sets the fractal order of tiles.")
_define_hint("annotate_manual_multi_buffer", "*items", "Says that the first axis of these tiles counts versions.")
_define_hint("assume_conflict", _CONFLICT, "Tells the scheduler that these regions may overlap.")
_define_hint("assume_no_conflict", _CONFLICT, "Tells the scheduler that these regions never overlap.")
_define_hint("set_mmad_direction", "direction", 'Products run along "m" or "n" first.')
_define_hint("set_hf32_mode", "mode=None", "Lets float32 products round their operands, to run faster.")

for _name, _parameters, _target, _help in (
    (
        "gemm_blockscaled",
        "A, B, C, SFA, SFB, transpose_A=False, transpose_B=False, clear_accum=False, unit_flag_ctrl=None",
        2,
        "A product whose operands have a scale factor for each 32 elements along K.",
    ),
    ("ascend_nd2nz_post_copy", "dst, src, rows, cols, *, src_pitch, dst_pitch, dtype", 0, "Moves fractals to L1."),
    ("ascend_threadfence", "", 0, "Orders this thread's accesses to memory."),
    ("ascend_get_buf", "pipe, buf_id, mode=False", 0, "The pipe takes a lock."),
    ("ascend_rls_buf", "pipe, buf_id, mode=False", 0, "The pipe releases a lock."),
):
    effects.add_intrinsic(TABLE, "", _name, _parameters, _help, _target)


def module(common: Mapping[str, object]) -> NativeModule:
    own = made(TABLE) | made(schedulers.TABLE) | {name: members("cuda")[name] for name in _FROM_CUDA}
    own["simd"] = Complete("T.simd", made(registers.SIMD, "T.simd"), ("SimdPair",))
    own["vmi"] = Partial("T.vmi", made(registers.VMI, "T.vmi"))
    return Complete("tilelang.ascend.language", ChainMap(own, common), _OPAQUE.split())  # type: ignore[arg-type]
