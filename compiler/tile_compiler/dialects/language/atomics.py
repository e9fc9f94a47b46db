"""Updates that are safe among threads and blocks."""

from __future__ import annotations

from collections.abc import Callable

from tile_compiler.dialects.arguments import (
    Element,
    Parameter,
    address,
    choice,
    given,
    to_expr,
)
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.features import TMA, on_cuda, require
from tile_compiler.dialects.layout_values import loop_options
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake
from tile_compiler.ir.arith import cast
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.expr import Expr, Load, Text
from tile_compiler.ir.statements import Stmt
from tile_compiler.ops.atomic import Atomic, AtomicKind, AtomicTile, atomic
from tile_compiler.ops.copy_paths import check_tma_sum
from tile_compiler.ops.operands import Operand, Options, is_point, region_of
from tile_compiler.ops.scalars import scalar_call

TABLE = Table()

_ORDERS = ("relaxed", "consume", "acquire", "release", "acq_rel", "seq_cst")


def _update(
    context: Context,
    kind: AtomicKind,
    dst: Operand,
    value: object,
    order: object,
    return_prev: bool = False,
    options: Options | None = None,
) -> Stmt | Expr:
    name = f"T.atomic_{kind}"
    ordering = "relaxed" if order is None else choice(order, _ORDERS, "memory_order")
    operand = value if isinstance(value, Buffer | Region) else to_expr(value, Parameter(context, name, "value"))
    if is_point(dst) and isinstance(operand, Expr) and return_prev:
        dtype = region_of(dst).buffer.dtype
        return scalar_call(f"atomic_{kind}", (address(dst), cast(operand, dtype), Text(ordering)), dtype)
    if return_prev or (kind == "or" and not (is_point(dst) and isinstance(operand, Expr))):
        form = f"`{name}` with `return_prev=True`" if return_prev else f"`{name}`"
        message = f"{form} works on one element, not on a tile. Call it in a `T.Parallel` loop."
        raise Mistake("bad-argument", message, any_size=True)
    return atomic(context.origin, dst, operand, kind, ordering, options or {})


@TABLE.define(only={"use_tma": "cuda"})
def atomic_add(
    context: Context,
    dst: Operand,
    value: object,
    memory_order: object = None,
    return_prev: bool = False,
    use_tma: bool = False,
    annotations: Options | None = None,
) -> Stmt | Expr:
    """Adds a value to an element, or a tile to a tile, safely among threads and blocks."""
    update = _update(
        context, "add", dst, value, memory_order, return_prev, loop_options(annotations, given(use_tma=use_tma))
    )
    if use_tma and isinstance(update, AtomicTile) and on_cuda(context):
        require(context, TMA._replace(instead="leave it out"), "use_tma=True")
        check_tma_sum(update)
    return update


def _extremum(kind: AtomicKind) -> Callable[..., Stmt | Expr]:
    def update(
        context: Context,
        dst: Operand,
        value: object,
        memory_order: object = None,
        return_prev: bool = False,
        annotations: Options | None = None,
    ) -> Stmt | Expr:
        return _update(context, kind, dst, value, memory_order, return_prev, annotations)

    return update


TABLE.add("atomic_max", _extremum("max"), "Raises an element or a tile to a value, safely among threads and blocks.")
TABLE.add("atomic_min", _extremum("min"), "Lowers an element or a tile to a value, safely among threads and blocks.")


@TABLE.common
def atomic_or(context: Context, dst: Operand, value: object, memory_order: object = None) -> Stmt | Expr:
    """Sets bits of one element, safely among threads and blocks."""
    return _update(context, "or", dst, value, memory_order)


def _vector_add(lanes: int) -> Callable[..., Stmt | Expr]:
    def add(context: Context, dst: Element, value: Element, return_prev: bool = False) -> Stmt | Expr:
        dtype = dst.dtype.with_lanes(lanes)
        vector = cast(Load(value.buffer, value.indices, lanes), dtype)
        if return_prev:
            return scalar_call("atomic_add", (address(dst), vector, Text("relaxed")), dtype)
        return Atomic(context.origin, dst.buffer, dst.indices, vector)

    return add


TABLE.add("atomic_addx2", _vector_add(2), "Adds the two elements at `value` to those at `dst` with one atomic.")
TABLE.add("atomic_addx4", _vector_add(4), "Adds the four elements at `value` to those at `dst` with one atomic.")


@TABLE.common
def atomic_load(src: Element, memory_order: object = "seq_cst") -> Expr:
    """Reads an element that other blocks may be writing."""
    order = choice(memory_order, ("relaxed", "consume", "acquire", "seq_cst"), "memory_order")
    return scalar_call("atomic_load", (address(src, "r"), Text(order)), src.dtype)


@TABLE.common
def atomic_store(context: Context, dst: Element, src: Expr, memory_order: object = "seq_cst") -> Stmt:
    """Writes an element that other blocks may be reading."""
    order = choice(memory_order, ("relaxed", "release", "seq_cst"), "memory_order")
    return Atomic(context.origin, dst.buffer, dst.indices, cast(src, dst.dtype), "store", order)
