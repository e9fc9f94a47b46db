"""`T.view` and `T.reshape`: other names for a buffer's memory. They are buffers, not statements."""

from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.arith import product
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import Expr, constant
from tile_compiler.ir.printer import show, show_shape
from tile_compiler.ops.operands import differ
from tile_compiler.source import Origin


def alias(
    origin: Origin,
    base: Buffer,
    offset: Expr,
    shape: tuple[Expr, ...],
    dtype: DType,
    strides: tuple[Expr, ...] | None = None,
) -> Buffer:
    """A buffer in the storage of `base`, starting `offset` of `base`'s elements into it."""
    bits = offset * base.dtype.storage_bits
    if bits.factor % dtype.storage_bits:
        raise Refusal(f"a view of `{base.name}` that may start inside one of its own elements")
    return Buffer("", shape, dtype, base.scope, origin, strides=strides, base=base, offset=bits // dtype.storage_bits)


def view_of(
    origin: Origin,
    name: str,
    src: Buffer,
    shape: tuple[Expr, ...],
    dtype: DType,
    strides: tuple[Expr, ...] | None = None,
) -> Buffer:
    if strides is not None and len(strides) != len(shape):
        message = f"The view has {len(shape)} axes, but {len(strides)} strides."
        raise Mistake("rank-mismatch", message, part="strides", any_size=True)
    had, has = _bits(src.shape, src.dtype), _bits(shape, dtype)
    if differ(had, has) or _differ_in_scale(had, has):
        raise _resized(name, src, shape, dtype)
    return alias(origin, src, src.offset, shape, dtype, strides)


def _bits(shape: tuple[Expr, ...], dtype: DType) -> Expr:
    """As TileLang compares them: by the width of the values, even where memory pads each to a byte."""
    return product(shape) * (dtype.bits * dtype.lanes)


def _differ_in_scale(a: Expr, b: Expr) -> bool:
    """Whether they are different multiples of one symbolic size."""
    return a is not b and a.pure and a * b.factor is b * a.factor


def _resized(name: str, src: Buffer, shape: tuple[Expr, ...], dtype: DType) -> Mistake:
    count, wanted = product(src.shape), product(shape)
    if dtype == src.dtype:
        return Mistake(
            "element-count-mismatch",
            f"`{src.name}` has {show(count)} elements ({show_shape(src.shape)}), but `{name}` to "
            f"{show_shape(shape)} needs {show(wanted)}. The shape must keep their number.",
            part="shape",
        )
    had, width = _bits(src.shape, src.dtype), dtype.bits * dtype.lanes
    fitting = (
        f"{show(had // width)} elements of {dtype}" if constant(had % width) == 0 else f"no whole number of {dtype}"
    )
    return Mistake(
        "sub-byte-sizing",
        f"`{src.name}` is {show(had)} bits ({show_shape(src.shape)} of {src.dtype}), but this view is "
        f"{show(_bits(shape, dtype))} ({show_shape(shape)} of {dtype}). Shapes count elements, not bytes: "
        f"`{src.name}` holds {fitting}.",
        part="shape",
    )
