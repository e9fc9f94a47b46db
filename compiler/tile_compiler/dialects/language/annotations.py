"""Notes to the compiler, and printing and assertions on the device."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from tile_compiler.dialects.arguments import Count, Parameter, Size, choice, to_buffer, to_count, to_expr
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.features import on_cuda
from tile_compiler.dialects.layout_values import layout_for
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake
from tile_compiler.ir.arith import cast, truth
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.expr import ZERO, Expr, index
from tile_compiler.ir.statements import Stmt
from tile_compiler.ops.annotation import AnnotateLayout, BlockSwizzle, Hint, ImportSource, SafeValue
from tile_compiler.ops.debug import Assert, Print
from tile_compiler.ops.operands import located
from tile_compiler.targets import WARP

TABLE = Table()


@TABLE.common
def use_swizzle(context: Context, panel_size: int, order: object = "row", enable: bool = True) -> Stmt | None:
    """Runs the blocks in panels of rows or columns, so that they find each other's data in the L2 cache."""
    orders: tuple[Literal["row", "column", "mlx"], ...] = ("row", "column", "mlx")
    swizzle = BlockSwizzle(context.origin, panel_size, choice(order, orders, "order"))
    if enable and panel_size < 1:
        at = Parameter(context, "T.use_swizzle", "panel_size")
        raise at.mistake("at least 1", panel_size, "Pass `enable=False` for no swizzle.")
    if enable and swizzle.order == "mlx" and on_cuda(context):
        raise Mistake("unsupported-on-target", 'Only Metal has `order="mlx"`. Use "row" or "column".', part="order")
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


def _buffers(context: Context, function: str, part: str, values: Iterable[object]) -> tuple[Buffer, ...]:
    return tuple(to_buffer(value, Parameter(context, f"T.{function}", part)) for value in values)


def _about_tensors(context: Context, function: str, part: str, values: Iterable[object]) -> Stmt:
    tensors = _buffers(context, function, part, values)
    for tensor in tensors:
        if tensor.scope is not Scope.GLOBAL:
            message = f"`T.{function}` takes tensors in global memory, but {located(tensor)}."
            raise Mistake("bad-argument", message, part=part, any_size=True)
    return Hint(context.origin, function, (), tensors)


@TABLE.common
def annotate_restrict_buffers(context: Context, *buffers: object) -> Stmt:
    """Says that these tensors may overlap in memory."""
    function = "annotate_restrict_buffers"
    return Hint(context.origin, function, (), _buffers(context, function, "buffers", buffers))


@TABLE.common
def annotate_host_mapped_buffers(context: Context, *buffers: object) -> Stmt:
    """Says that these tensors are in pinned host memory."""
    for buffer in buffers:
        if isinstance(buffer, Buffer) and buffer.storage not in context.kernel.params + context.kernel.outputs:
            raise Parameter(context, "T.annotate_host_mapped_buffers", "buffers").mistake("parameters", buffer)
    return _about_tensors(context, "annotate_host_mapped_buffers", "buffers", buffers)


@TABLE.cuda
def annotate_l2_hit_ratio(context: Context, l2_hit_ratio_map: Mapping[object, object]) -> Stmt:
    """Sets the share of each tensor to keep in the L2 cache."""
    return _about_tensors(context, "annotate_l2_hit_ratio", "l2_hit_ratio_map", l2_hit_ratio_map)


@TABLE.common
def annotate_ws_pipeline_depth(context: Context, depth_map: Mapping[object, object]) -> Stmt:
    """Sets each buffer's stages under warp specialisation."""
    function = "annotate_ws_pipeline_depth"
    at = Parameter(context, f"T.{function}", "depth_map")
    depths = tuple(index(to_count(depth, at)) for depth in depth_map.values())
    return Hint(context.origin, function, depths, _buffers(context, function, at.name, depth_map))


@TABLE.cuda
def annotate_min_blocks_per_sm(context: Context, n: Count) -> Stmt:
    """Limits registers so that `n` blocks fit on a multiprocessor."""
    return Hint(context.origin, "annotate_min_blocks_per_sm", (index(n),))


def _register_hint(function: str) -> Callable[..., Stmt]:
    def hint(context: Context, reg_count: Expr | None = None, is_inc: Expr | None = None) -> Stmt:
        return Hint(context.origin, function, tuple(number for number in (reg_count, is_inc) if number))

    return hint


_REGISTERS = "the registers that each thread of the warp group may use"
for _names, _parameters, _help in (
    ("annotate_producer_reg_dealloc", "reg_count=24", "Sets the registers of the producer's threads."),
    ("annotate_consumer_reg_alloc", "reg_count=240", "Sets the registers of the consumers' threads."),
    ("set_max_nreg", "reg_count, is_inc", f"Raises or lowers {_REGISTERS}."),
    ("inc_max_nreg", "reg_count", f"Raises {_REGISTERS}."),
    ("dec_max_nreg", "reg_count", f"Lowers {_REGISTERS}."),
    ("no_set_max_nreg disable_warp_group_reg_alloc", "", "Keeps registers from moving between warp groups."),
):
    TABLE.add(_names, _register_hint(_names.split()[0]), _help, "cuda", parameters=_parameters)


@TABLE.cuda
def print_(
    context: Context, obj: object = None, msg: str = "", warp_group_id: Size = ZERO, warp_id: Size = ZERO
) -> Stmt:
    """Prints a value, a buffer or a message from the device."""
    if isinstance(obj, Buffer):
        alone = obj.scope in (Scope.FRAGMENT, Scope.SHARED)
        return Print(context.origin, obj.whole(), msg, (warp_group_id * 4 + warp_id) * WARP if alone else None)
    if obj is None and not msg:
        raise Mistake("bad-argument", "`T.print` needs a buffer, a device value or `msg=`.", any_size=True)
    if obj is None or isinstance(obj, Expr):
        return Print(context.origin, obj, msg)
    if isinstance(obj, Region):
        return Print(context.origin, to_expr(obj, Parameter(context, "T.print", "obj")), msg)
    at = Parameter(context, "T.print", "obj")
    if isinstance(obj, str | int | float | list | tuple):
        advice = "Pass text as `msg=`." if isinstance(obj, str) else "Python's own `print` shows it while compiling."
        raise at.mistake("a buffer or a device value", obj, advice)
    raise at.refusal("a buffer or a device value")


@TABLE.cuda
def device_assert(context: Context, condition: Expr, msg: str = "", no_stack_info: object = False) -> Stmt:
    """Stops the kernel, with a message, if the condition is false."""
    return Assert(context.origin, truth(condition), msg)
