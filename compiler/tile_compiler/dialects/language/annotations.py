"""Notes to the compiler, and printing and assertions on the device."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal

from tile_compiler.dialects.arguments import Parameter, Size, choice, to_buffer, to_expr
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.layout_values import layout_for
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake
from tile_compiler.ir.arith import cast, truth
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.expr import ZERO, Expr
from tile_compiler.ir.statements import Stmt
from tile_compiler.ops.annotation import AnnotateLayout, BlockSwizzle, Hint, ImportSource, SafeValue
from tile_compiler.ops.debug import Assert, Print
from tile_compiler.targets import WARP

TABLE = Table()


@TABLE.common
def use_swizzle(context: Context, panel_size: int, order: object = "row", enable: bool = True) -> Stmt | None:
    """Runs the blocks in panels of rows or columns, so that they find each other's data in the L2 cache."""
    orders: tuple[Literal["row", "column", "mlx"], ...] = ("row", "column", "mlx")
    swizzle = BlockSwizzle(context.origin, panel_size, choice(order, orders, "order"))
    return swizzle if enable else None


@TABLE.common
def annotate_layout(context: Context, layout_map: Mapping[object, object]) -> None:
    """Fixes how each buffer in the dict is laid out in memory, or over the threads."""
    at = Parameter(context, "T.annotate_layout", "layout_map")
    for key, layout in layout_map.items():
        buffer = to_buffer(key, at)
        context.emit(AnnotateLayout(context.origin, buffer, layout_for(at, buffer, layout)))


@TABLE.common
def annotate_safe_value(context: Context, safe_value_map: Mapping[object, object]) -> None:
    """Sets what a load from outside each tensor in the dict gives, instead of zero."""
    at = Parameter(context, "T.annotate_safe_value", "safe_value_map")
    for key, value in safe_value_map.items():
        buffer = to_buffer(key, at)
        context.emit(SafeValue(context.origin, buffer, cast(to_expr(value, at), buffer.dtype)))


@TABLE.common
def import_source(context: Context, source: str | None = None) -> Stmt | None:
    """Puts C++ text in front of the kernel, for `T.call_extern` to use."""
    return None if source is None else ImportSource(context.origin, source)


@TABLE.common
def annotate_pass_configs(context: Context, configs: Mapping[object, object]) -> None:
    """Sets compiler options from within the kernel. Those of the decorator win."""
    for key, value in configs.items():
        context.kernel.pass_configs.setdefault(str(key), value)


@TABLE.define(lenient=True)
def annotate_compile_flags(flags: object) -> None:
    """Passes flags to the device compiler."""


def _hint(function: str) -> Callable[..., Stmt]:
    def hint(context: Context, **arguments: object) -> Stmt:
        values = [
            item for value in arguments.values() for item in (value if isinstance(value, dict | list) else [value])
        ]
        at = Parameter(context, f"T.{function}", "")
        numbers = tuple(to_expr(value, at) for value in values if isinstance(value, Expr | int | float))
        return Hint(context.origin, function, numbers, tuple(value for value in values if isinstance(value, Buffer)))

    return hint


_REGISTERS = "the registers that each thread of the warp group may use"
for _names, _parameters, _dialects, _help in (
    ("annotate_restrict_buffers", "*buffers", "common", "Says that these tensors may overlap in memory."),
    ("annotate_host_mapped_buffers", "*buffers", "common", "Says that these tensors are in pinned host memory."),
    ("annotate_ws_pipeline_depth", "depth_map", "common", "Sets each buffer's stages under warp specialisation."),
    ("annotate_l2_hit_ratio", "l2_hit_ratio_map", "cuda", "Sets the share of each tensor to keep in the L2 cache."),
    ("annotate_min_blocks_per_sm", "n", "cuda", "Limits registers so that `n` blocks fit on a multiprocessor."),
    ("annotate_producer_reg_dealloc", "reg_count=24", "cuda", "Sets the registers of the producer's threads."),
    ("annotate_consumer_reg_alloc", "reg_count=240", "cuda", "Sets the registers of the consumers' threads."),
    ("set_max_nreg", "reg_count, is_inc", "cuda", f"Raises or lowers {_REGISTERS}."),
    ("inc_max_nreg", "reg_count", "cuda", f"Raises {_REGISTERS}."),
    ("dec_max_nreg", "reg_count", "cuda", f"Lowers {_REGISTERS}."),
    ("no_set_max_nreg disable_warp_group_reg_alloc", "", "cuda", "Keeps registers from moving between warp groups."),
):
    TABLE.add(_names, _hint(_names.split()[0]), _help, _dialects, parameters=_parameters)


@TABLE.cuda
def print_(
    context: Context, obj: object = None, msg: str = "", warp_group_id: Size = ZERO, warp_id: Size = ZERO
) -> Stmt:
    """Prints a value, a buffer or a message from the device."""
    if isinstance(obj, Buffer):
        alone = obj.scope in (Scope.FRAGMENT, Scope.SHARED)
        return Print(context.origin, obj.whole(), msg, (warp_group_id * 4 + warp_id) * WARP if alone else None)
    if obj is None or isinstance(obj, Expr):
        return Print(context.origin, obj, msg)
    if isinstance(obj, Region):
        return Print(context.origin, to_expr(obj, Parameter(context, "T.print", "obj")), msg)
    if isinstance(obj, str):
        raise Mistake("bad-argument", "`T.print` takes its text as `msg=`.", part="obj", any_size=True)
    raise Parameter(context, "T.print", "obj").refusal("a buffer or a device value")


@TABLE.cuda
def device_assert(context: Context, condition: Expr, msg: str = "", no_stack_info: object = False) -> Stmt:
    """Stops the kernel, with a message, if the condition is false."""
    return Assert(context.origin, truth(condition), msg)
