"""`T.view` and `T.reshape`: other names for a buffer's memory. They are buffers, not statements."""

from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.arith import product
from tile_compiler.ir.buffers import Buffer, Provisional, row_major
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import ONE, Expr, constant
from tile_compiler.ir.printer import show, show_shape
from tile_compiler.ops.operands import as_tuple, differ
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
    name = Provisional(base.name)
    return Buffer(name, shape, dtype, base.scope, origin, strides=strides, base=base, offset=bits // dtype.storage_bits)


def view_of(
    origin: Origin,
    name: str,
    src: Buffer,
    shape: tuple[Expr, ...],
    dtype: DType,
    strides: tuple[Expr, ...] | None = None,
) -> Buffer:
    if strides is not None and len(strides) != len(shape):
        message = f"The view has {len(shape)} axes, but is given {len(strides)} `strides`."
        raise Mistake("rank-mismatch", message, part="strides", any_size=True)
    if any(stride.hi < 0 for stride in strides or ()):
        raise Mistake("bad-argument", "The strides of a view cannot be negative.", part="strides")
    had, has = _bits(src.shape, src.dtype), _bits(shape, dtype)
    if differ(had, has) or _differ_in_scale(had, has):
        raise _resized(name, src, shape, dtype)
    return alias(origin, src, src.offset, shape, dtype, strides)


def check_contiguous(src: Buffer) -> None:
    for extent, stride, dense in zip(src.shape, src.strides, row_major(src.shape), strict=True):
        if differ(extent, ONE) and differ(stride, dense):
            message = f"`{src.name}` has the strides {as_tuple(src.strides)}, so a view of it needs `strides` too."
            raise Mistake("bad-argument", message, part="src")


def _bits(shape: tuple[Expr, ...], dtype: DType) -> Expr:
    """As TileLang compares them: by the width of the values, even where memory pads each to a byte."""
    return product(shape) * (dtype.bits * dtype.lanes)


def _differ_in_scale(a: Expr, b: Expr) -> bool:
    """Whether they are different multiples of one symbolic size."""
    return a is not b and a.pure and a * b.factor is b * a.factor


def _resized(name: str, src: Buffer, shape: tuple[Expr, ...], dtype: DType) -> Mistake:
    had, width = _bits(src.shape, src.dtype), dtype.bits * dtype.lanes
    count = had // width if constant(had % width) == 0 else None
    advice = _fitting_shape(count, shape)
    if dtype == src.dtype:
        inferred = any(extent.hi < 0 for extent in shape)
        wanted = "does not work out a -1" if inferred else f"asks for {show(product(shape))}"
        has = f"{show(product(src.shape))} elements ({show_shape(src.shape)})"
        message = f"`{src.name}` has {has}, but `{name}` {wanted}."
        return Mistake("element-count-mismatch", message + advice, part="shape")
    fitting = f"{show(count)} elements of {dtype}" if count else f"no whole number of {dtype}"
    return Mistake(
        "sub-byte-sizing",
        f"`{src.name}` is {show(had)} bits ({show_shape(src.shape)} of {src.dtype}), but this view is "
        f"{show(_bits(shape, dtype))} ({show_shape(shape)} of {dtype}). Shapes count elements, not bytes: "
        f"`{src.name}` holds {fitting}.{advice}",
        part="shape",
    )


def _fitting_shape(count: Expr | None, shape: tuple[Expr, ...]) -> str:
    """A sentence with the shape that holds `count` elements, if changing a -1 or else the last extent gives one."""
    axis = next((axis for axis, extent in enumerate(shape) if extent.hi < 0), len(shape) - 1)
    others = constant(product(shape[:axis] + shape[axis + 1 :]))
    if count is None or not others or others < 0 or count.factor % others:
        return ""
    return f" The shape {as_tuple((*shape[:axis], count // others, *shape[axis + 1 :]))} fits."
