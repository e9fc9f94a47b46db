"""`T` as tilelang-ascend has it, for Ascend A2 and A3."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import cast

from tile_compiler.dialects.arguments import Shape, Size, choice, given
from tile_compiler.dialects.ascend import effects, tile
from tile_compiler.dialects.ascend.programs import CROSS_FLAGS, by_core
from tile_compiler.dialects.ascend.shared import (
    OnCore,
    add_allocator,
    documented,
    made,
    one_axis,
    pin,
    pipe_named,
    within,
)
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.language.launch import KernelLaunch
from tile_compiler.dialects.language.loops import Range
from tile_compiler.dialects.namespaces import Complete
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.values import NativeModule
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.arith import binary, literal, select
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.expr import FALSE, ONE, Expr, Text, constant, index
from tile_compiler.ir.statements import Allocate, Block, Launch, Stmt
from tile_compiler.ops import gemm as gemms
from tile_compiler.ops.annotation import Hint
from tile_compiler.ops.ascend.debug import DebugOutput
from tile_compiler.ops.ascend.runs import is_contiguous
from tile_compiler.ops.ascend.sync import Action, CrossFlag, Flag, PipeBarrier, SyncAll
from tile_compiler.ops.ascend.transfer import is_global, require_filled, sides, transfer
from tile_compiler.ops.ascend.vector import Convert
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.ops.operands import Operand, region_of
from tile_compiler.ops.reduce import ReduceKind
from tile_compiler.syntax.tree import Tree

TABLE = Table()

_INSTEAD = {"fill": "tile.fill", "clear": "tile.clear", "alloc_local": "alloc_var", "dynamic": "symbolic"}
"""Names that TileLang has and this fork does not."""
_NPUIR = re.compile(
    r"""["']npuir["']|TILELANG_ASCEND_MODE|\binitC=|Scope\(["'](Cube|Vector)|\bT\.(npuir_|v(add|sub|mul|exp|cast)\()"""
)


class NpuLaunch(KernelLaunch):
    def __init__(self, grid: Expr, threads: int | None) -> None:
        super().__init__((grid,), (index(2),) if threads is None else (), (), None, None)
        self.vector_cores = threads

    def open(self, context: Context) -> object:
        block = super().open(context)
        return [block, *self.thread_vars] if self.thread_vars else block

    def close(self, context: Context, body: Block) -> Iterable[Stmt]:
        origin, block, vid = context.origin, self.block_vars[0], next(iter(self.thread_vars), None)
        for variable, name in zip((block, *self.thread_vars), ("cid", "vid"), strict=False):
            variable.name = variable.name if variable.name.strip("_") else name
        found = by_core(origin, body, block, self.grid[0], vid, context.kernel.pass_configs)
        options = given(threads=self.vector_cores, refusal=found.refusal)
        launch = Launch(origin, self.block_vars, self.grid, self.thread_vars, self.threads, found.body, options)
        return (*(Allocate(workspace.origin, workspace) for workspace in found.workspaces), launch)


@TABLE.define(lenient=True)
def Kernel(
    *blocks: Size,
    threads: Shape | None = None,
    is_cpu: object = False,
    prelude: object = None,
    is_npu: bool = False,
    pipeline: object = False,
) -> NpuLaunch:
    """Launches blocks of one cube core and two vector cores. `as (cid, vid)`; with `threads=`, only `cid`."""
    if not is_npu:
        raise Refusal("a `T.Kernel` without `is_npu=True` in an Ascend file is not understood")
    count = threads and constant(threads[0])
    if threads is not None and (len(threads) > 1 or count not in (1, 2)):
        raise Mistake("bad-argument", "With `is_npu=True`, `threads` counts vector cores: 1 or 2.", part="threads")
    return NpuLaunch(one_axis("T.Kernel", blocks), count or None)


@TABLE.common
def Scope_(name: object) -> OnCore:
    """The body runs on the cube core ("C") or on both vector cores ("V")."""
    return OnCore("cube" if choice(name, ("C", "V"), "name") == "C" else "vector")


add_allocator(TABLE, "alloc_ub", Scope.UB, "A tile in the unified buffer, of which each vector core has its own.")
add_allocator(TABLE, "alloc_L1", Scope.L1, "A tile in the cube core's L1, from which products are fed.")
add_allocator(TABLE, "alloc_L0A", Scope.L0A, "The left operand of `T.mma`.")
add_allocator(TABLE, "alloc_L0B", Scope.L0B, "The right operand of `T.mma`.")
add_allocator(TABLE, "alloc_L0C", Scope.L0C, "The accumulator of a product.")
add_allocator(TABLE, "alloc_fragment", Scope.FRAGMENT, "A tile in L0A, L0B or L0C, as its use in a product says.")


@TABLE.define(lenient=True)
def Pipelined(
    start: Size,
    stop: Size | None = None,
    num_stages: int = 0,
    order: object = None,
    stage: object = None,
    sync: object = None,
    group: object = None,
    cross_interval: object = 1,
) -> Range:
    """A serial loop whose stages, on one core or across the two kinds, overlap by `num_stages` iterations."""
    return Range("pipelined", start, stop, stages=num_stages)


@TABLE.common
def copy(
    context: Context,
    src: Operand,
    dst: Operand,
    enable_relu: bool = False,
    transpose: bool = False,
    pad_value: Expr | None = None,
) -> Stmt:
    """Moves a tile by DMA. What overhangs a tensor is clipped; in a load, the rest becomes `pad_value` or zero."""
    source, target = sides(src, dst)
    accumulator = source.buffer.scope in (Scope.L0C, Scope.FRAGMENT)
    feeds_cube = target.buffer.scope in (Scope.L0A, Scope.L0B, Scope.FRAGMENT)
    if is_global(source) and isinstance(src, Region) and pad_value is None and not is_global(target):
        require_filled(source, target, loads=True)
    elif is_global(target) and isinstance(dst, Region) and not is_global(source):
        require_filled(target, source, loads=False)
    op = transfer(
        context.origin,
        src,
        dst,
        partial=(is_global(source) or is_global(target) or feeds_cube)
        and not (isinstance(src, Buffer) and isinstance(dst, Buffer)),
        flattens=not (isinstance(src, Buffer) and isinstance(dst, Buffer)),
        transpose=transpose and feeds_cube,
        relu=enable_relu and accumulator,
        pad=pad_value or 0,
    )
    # Within UB a conversion to integers rounds to the nearest and saturates, where a cast would truncate.
    rounds = target.buffer.dtype.is_integer and source.buffer.dtype != target.buffer.dtype and not accumulator
    if rounds and isinstance(op, Copy) and is_contiguous(op.src) and is_contiguous(op.dst):
        return Convert(context.origin, "cast", op.dst, op.src, "CAST_RINT")
    return op


@TABLE.common
def gemm_v0(
    context: Context,
    A: Operand,
    B: Operand,
    C: Operand,
    transpose_A: bool = False,
    transpose_B: bool = False,
    init: Expr = FALSE,
) -> Stmt:
    """`C += A @ B` from tiles of L1 into L0C, or `C = A @ B` where `init` holds. It carries its own flags."""
    return gemms.gemm(context.origin, A, B, C, transpose_A, transpose_B, clear_accum=init)


@TABLE.common
def mma(context: Context, A: Operand, B: Operand, C: Operand, init: Expr = FALSE) -> Stmt:
    """`C += A @ B` from L0A and L0B into L0C, or `C = A @ B` where `init` holds."""
    return gemms.gemm(context.origin, A, B, C, clear_accum=init)


def _define_reduction(kind: ReduceKind, result: str) -> None:
    def reduce(
        context: Context,
        buffer: Operand,
        out: Operand,
        dim: int = -1,
        *args: object,
        clear: bool = True,
        real_shape: object = None,
    ) -> Stmt:
        for value in args:
            clear, real_shape = (value, real_shape) if isinstance(value, bool) else (clear, value)
        return tile.reduction(context, kind, buffer, out, dim, clear, real_shape)

    help = f"Stores in `out` the {result} of each row (`dim=-1`) or column (`dim=0`) of a tile in UB."
    TABLE.add(f"reduce_{kind}", documented(reduce, help), help)


_define_reduction("sum", "sum")
_define_reduction("max", "largest value")
_define_reduction("min", "smallest value")


def _define_flag(action: Action, help: str) -> None:
    def flag(context: Context, src: object, dst: object, eventId: Size) -> Stmt:
        pipes = pipe_named(src, "src"), pipe_named(dst, "dst")
        return Flag(context.origin, action, *pipes, eventId)

    TABLE.add(f"{action}_flag", documented(flag, help), help)


_define_flag("set", "Pipe `src` signals pipe `dst` once it has finished what it was given.")
_define_flag("wait", "Pipe `dst` waits for the signal from pipe `src`.")


@TABLE.common
def barrier_all(context: Context) -> Stmt:
    """Every pipe of this core finishes what it was given."""
    return PipeBarrier(context.origin, "ALL")


@TABLE.common
def pipe_barrier(context: Context, pipe: object) -> Stmt:
    """The pipe finishes its earlier instructions before it starts the next."""
    return PipeBarrier(context.origin, pipe_named(pipe, "pipe"))


@TABLE.common
def set_cross_flag(context: Context, pipe: object, flag: Size, mode: int = 2) -> Stmt:
    """Signals the other kind of core in this block, once `pipe` has finished what it was given."""
    within(index(mode), 3, "mode")
    return CrossFlag(context.origin, "set", within(flag, CROSS_FLAGS, "flag"), mode, pipe_named(pipe, "pipe"))


@TABLE.common
def wait_cross_flag(context: Context, flag: Size, pipe: object = "") -> Stmt:
    """Waits for `T.set_cross_flag` on the other cores."""
    return CrossFlag(context.origin, "wait", within(flag, CROSS_FLAGS, "flag"))


@TABLE.common
def sync_all(context: Context) -> Stmt:
    """Waits for every core of the grid."""
    return SyncAll(context.origin)


@TABLE.common
def annotate_address(context: Context, address_map: Mapping[object, object]) -> None:
    """Places each tile at a byte address of its memory."""
    pin(context, "T.annotate_address", address_map)


@TABLE.define(lenient=True)
def annotate_layout(context: Context, layout_map: object) -> Stmt:
    """Sets the fractal order of tiles in L1."""
    return Hint(context.origin, "annotate_layout")


@TABLE.common
def reinterpretcast(context: Context, dst: Buffer, src: Buffer, casttype: str) -> None:
    """Makes `dst` another name for the bytes of `src`."""
    if dst.storage is not src.storage:
        if dst.base:
            raise Refusal(f"`{dst.name}` is reinterpreted from two different tiles")
        dst.base = src.storage


@TABLE.define(also="npu_use_swizzle")
def use_swizzle(
    cid: Size,
    m: Size,
    n: Size,
    k: object,
    block_m: Size,
    block_n: Size,
    off: Size = ONE,
    dir: int = 0,
    in_loop: object = False,
) -> Expr:
    """Renumbers tiles so that they are visited in bands `off` tiles wide, each band against the last."""
    rows, columns = m // block_m, n // block_n
    across, along = (columns, rows) if dir else (rows, columns)
    number = cid % (rows * columns)
    band, place = number // (off * along), number % (off * along)
    width = binary("max", binary("min", off, across - band * off), 1)
    first, step = band * off + place % width, place // width
    second = select(binary("eq", band % 2, 1), along - 1 - step, step)
    return second * columns + first if dir else first * columns + second


@TABLE.common
def printf(context: Context, format_str: str, *args: object) -> Stmt:
    """Prints from the device."""
    if not all(isinstance(value, Expr | int | float | str) for value in args):
        return Intrinsic(context.origin, "printf", tuple(value for value in args if isinstance(value, Expr)))
    values = (Text(value) if isinstance(value, str) else literal(value) for value in (format_str, *args))  # type: ignore[arg-type]
    return DebugOutput(context.origin, "printf", tuple(values))


@TABLE.common
def dump_tensor(context: Context, tensor: Operand, desc: Size, dump_size: Size, shape_info: object = ()) -> Stmt:
    """Prints the first `dump_size` elements of a tensor from the device."""
    return DebugOutput(context.origin, "dump_tensor", (desc, dump_size), region_of(tensor))


for _name, _parameters, _target, _help in (
    ("set_deq_scale", "scale", 0, "Sets the scale of later conversions from int32 to float16."),
    ("shmem_put_nbi", "dst, src, nelems, newPe", 0, "Starts a copy into another device's memory."),
    ("shmem_get_nbi", "dst, src, nelems, newPe", 0, "Starts a copy from another device's memory."),
    ("shmem_ub_put_nbi", "ub, dst, nelems, newPe, strelem=0", 1, "Starts a copy from UB to another device's memory."),
    ("shmem_ub_get_nbi", "dst, src, nelems, newPe", 0, "Starts a copy from another device's memory to UB."),
    ("init_flag", "fmap", 0, "Sets the listed flags at the start of the kernel."),
    ("clear_flag", "fmap", 0, "Waits for the listed flags."),
    ("annotate_padding", "padding_map", 0, "Sets what a load from outside a tensor gives."),
):
    effects.add_intrinsic(TABLE, "", _name, _parameters, _help, _target)


@lru_cache(maxsize=1)
def _is_npuir(tree: Tree) -> bool:
    """That branch also writes `is_npu=True`."""
    lines = list(tree.body)
    for line in lines:
        lines += (*line.body, *line.clauses)
    return any(_NPUIR.search(line.text) for line in lines)


class _Language(Complete):
    def attribute(self, context: Context, name: str) -> object:
        if name not in ("prim_func", "macro", "Tensor") and _is_npuir(cast(Machine, context).root.tree):
            raise Refusal("the NPUIR branch of tilelang-ascend is another language, which is not understood")
        if name in _INSTEAD:
            raise self.misspelt(name, _INSTEAD[name])
        return super().attribute(context, name)


def module(common: Mapping[str, object]) -> NativeModule:
    own = made(TABLE) | {"tile": Complete("T.tile", made(tile.TABLE, "T.tile") | made(effects.TILE, "T.tile"))}
    return _Language("tilelang.language", ChainMap(own, common), ("ascend", "ascend_tile", "print", "tir"))  # type: ignore[arg-type]
