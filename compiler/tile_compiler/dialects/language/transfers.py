"""Copies and fills."""

from __future__ import annotations

from tile_compiler.dialects.arguments import (
    Constant,
    Count,
    Element,
    Shape,
    Size,
    address,
    choice,
    given,
    plain,
)
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.features import CLUSTERS, TMA, TMA_GATHER, on_cuda, only_latest, require
from tile_compiler.dialects.layout_values import loop_options
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake
from tile_compiler.ir.arith import ceildiv
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import Expr, index
from tile_compiler.ir.printer import show_shape
from tile_compiler.ir.statements import Stmt
from tile_compiler.ops import copy as copies
from tile_compiler.ops import fill as fills
from tile_compiler.ops import im2col as windows
from tile_compiler.ops import transpose as transposes
from tile_compiler.ops.copy_paths import check_copy
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.ops.operands import Operand, Options, differ, region_of, same_dtype

TABLE = Table()

_EVICTION_POLICIES = ("evict_normal", "evict_first", "evict_last")


def _options(annotations: Options | None, **keywords: object) -> Options:
    if keywords.get("eviction_policy") is not None:
        choice(keywords["eviction_policy"], _EVICTION_POLICIES, "eviction_policy")
    if keywords.get("prefer_instruction") is not None:
        choice(keywords["prefer_instruction"], ("tma", "cp_async", "sync"), "prefer_instruction")
    return loop_options(annotations, given(**keywords))


def _checked(context: Context, moved: Stmt) -> Stmt:
    if isinstance(moved, copies.Copy) and on_cuda(context):
        if moved.options.get("prefer_instruction") == "tma":
            require(context, TMA, 'prefer_instruction="tma"')
        check_copy(moved)
    return moved


@TABLE.define(only=dict.fromkeys(("disable_tma", "eviction_policy", "prefer_instruction"), "cuda"))
def copy(
    context: Context,
    src: Operand,
    dst: Operand,
    *,
    coalesced_width: Count | None = None,
    disable_tma: bool = False,
    eviction_policy: object = None,
    prefer_instruction: str | None = None,
    annotations: Options | None = None,
    loop_layout: object = None,
) -> Stmt:
    """Copies a tile, converting its dtype. A single element such as `A[i, j]` is the tile's corner."""
    options = _options(
        annotations,
        coalesced_width=coalesced_width,
        disable_tma=disable_tma,
        eviction_policy=eviction_policy,
        prefer_instruction=prefer_instruction,
        loop_layout=loop_layout,
    )
    return _checked(context, copies.copy(context.origin, src, dst, options=options))


@TABLE.common
def async_copy(
    context: Context,
    src: Operand,
    dst: Operand,
    *,
    coalesced_width: Count | None = None,
    annotations: Options | None = None,
    loop_layout: object = None,
) -> Stmt:
    """Starts a copy from global to shared memory. It is complete after `T.ptx_wait_group`."""
    options = _options(annotations, coalesced_width=coalesced_width, loop_layout=loop_layout)
    return _checked(context, copies.copy(context.origin, src, dst, "async_copy", options=options))


@TABLE.define("cuda", needs=TMA)
def tma_copy(
    context: Context,
    src: Operand,
    dst: Operand,
    *,
    barrier: Element | None = None,
    cluster_mask: Count | None = None,
    leader_scope_threads: int | None = None,
    eviction_policy: object = None,
    annotations: Options | None = None,
) -> Stmt:
    """Starts a copy by the tensor memory accelerator. A load signals `barrier`; for a store, `T.tma_store_wait`."""
    if leader_scope_threads is not None and (leader_scope_threads <= 0 or leader_scope_threads % 32):
        message = f"`leader_scope_threads` must be a positive multiple of 32, not {leader_scope_threads}."
        raise Mistake("bad-argument", message, part="leader_scope_threads")
    options = _options(
        annotations,
        cluster_mask=cluster_mask,
        leader_scope_threads=leader_scope_threads,
        eviction_policy=eviction_policy,
    )
    signal = region_of(barrier) if barrier else None
    return _checked(context, copies.copy(context.origin, src, dst, "tma_copy", signal, options))


@TABLE.define("cuda", needs=CLUSTERS)
def copy_cluster(
    context: Context,
    src: Operand,
    dst: Operand,
    *,
    dst_block: Size | None = None,
    cluster_mask: int | None = None,
    remote_barrier: Element | None = None,
    eviction_policy: object = None,
    coalesced_width: Count | None = None,
    annotations: Options | None = None,
    loop_layout: object = None,
) -> Stmt:
    """Copies into the shared memory of block `dst_block` of the cluster, or of all those in `cluster_mask`."""
    options = _options(
        annotations,
        dst_block=dst_block,
        cluster_mask=cluster_mask,
        eviction_policy=eviction_policy,
        coalesced_width=coalesced_width,
        loop_layout=loop_layout,
    )
    barrier = region_of(remote_barrier) if remote_barrier else None
    return copies.copy(context.origin, src, dst, "copy_cluster", barrier, options)


def _check_four_rows(name: str, tensor: Buffer, tile: Buffer, rows: Shape) -> None:
    if len(tensor.shape) != 2 or len(tile.shape) != 2 or differ(tile.shape[0], index(4)) or len(rows) != 4:
        raise Mistake(
            "bad-argument",
            f"`{name}` takes four row numbers of a 2-D tensor and a tile of four rows, but there are {len(rows)} "
            f"numbers, `{tensor.name}` is {show_shape(tensor.shape)} and `{tile.name}` is {show_shape(tile.shape)}.",
        )
    if (tensor.scope, tile.scope) != (Scope.GLOBAL, Scope.SHARED):
        message = f"For `{name}`, `{tensor.name}` must be in global memory and `{tile.name}` in shared memory."
        raise Mistake("bad-argument", message, any_size=True)
    same_dtype(f"`{name}`", tensor, tile, "Give the tile the tensor's dtype.")


@TABLE.define("cuda", needs=TMA_GATHER)
def tma_gather4(
    context: Context,
    src: Buffer,
    dst: Buffer,
    col: Size,
    rows: Shape,
    *,
    barrier: Element,
    swizzle: object = None,
    eviction_policy: object = None,
    annotations: object = None,
) -> Stmt:
    """Starts loading any four rows of a tensor, from column `col` on, into a shared tile."""
    _check_four_rows("T.tma_gather4", src, dst, rows)
    return Intrinsic(context.origin, "tma_gather4", (col, *rows, address(barrier)), (src.whole(),), (dst.whole(),))


@TABLE.define("cuda", needs=TMA_GATHER)
def tma_scatter4(
    context: Context,
    src: Buffer,
    dst: Buffer,
    col: Size,
    rows: Shape,
    *,
    swizzle: object = None,
    eviction_policy: object = None,
    annotations: object = None,
) -> Stmt:
    """Starts storing a shared tile into any four rows of a tensor, from column `col` on."""
    _check_four_rows("T.tma_scatter4", dst, src, rows)
    return Intrinsic(context.origin, "tma_scatter4", (col, *rows), (src.whole(),), (dst.whole(),))


@TABLE.cuda
def tma_gather4_bytes(K_box: Size, dtype: DType) -> object:
    """The bytes that one `T.tma_gather4` of rows this wide brings to its barrier."""
    return plain(ceildiv(K_box * 4 * dtype.bits, 8))


@TABLE.common
def transpose(context: Context, src: Operand, dst: Operand, annotations: object = None) -> Stmt:
    """Copies a tile with its last two axes swapped."""
    return transposes.transpose(context.origin, src, dst)


def _im2col(
    context: Context,
    img: Operand,
    col: Operand,
    nhw_step: Size,
    c_step: Size,
    kernel: Count,
    stride: Count,
    dilation: Constant,
    pad: Constant,
    eviction_policy: object = None,
    annotations: object = None,
) -> Stmt:
    return windows.im2col(context.origin, img, col, nhw_step, c_step, *map(index, (kernel, stride, dilation, pad)))


TABLE.add(
    "im2col",
    _im2col,
    "Loads one tile of the matrix whose rows are the convolution windows of an NHWC image.",
    only={"eviction_policy": "cuda"},
)
TABLE.add("c2d_im2col", _im2col, "The older name of `T.im2col`.")


def _fill(context: Context, buffer: Operand, value: Expr, function: str) -> Stmt:
    filled = fills.fill(context.origin, buffer, value, function)
    if filled.dst.buffer.scope is Scope.GLOBAL and only_latest(context):
        fills.check_not_overhanging(filled)
    return filled


@TABLE.common
def fill(context: Context, buffer: Operand, value: Expr, annotations: object = None) -> Stmt:
    """Sets every element of a buffer or a slice to one value."""
    return _fill(context, buffer, value, "fill")


@TABLE.common
def clear(context: Context, buffer: Operand, annotations: object = None) -> Stmt:
    """Sets every element of a buffer or a slice to zero."""
    return _fill(context, buffer, index(0), "clear")
