"""`T.tile` and the reductions of tilelang-ascend: vector instructions on tiles of UB."""

from __future__ import annotations

from collections.abc import Callable

from tile_compiler.dialects.arguments import Parameter, Size, choice, to_expr, to_shape
from tile_compiler.dialects.ascend.shared import documented
from tile_compiler.dialects.definition import Table
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake
from tile_compiler.ir import arith
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.dtypes import BFLOAT16, UINT8, DType
from tile_compiler.ir.expr import ONE, ZERO, Expr, Operator, constant
from tile_compiler.ir.printer import show, show_shape
from tile_compiler.ir.statements import Block, Stmt
from tile_compiler.ops.ascend import transfer, vector
from tile_compiler.ops.ascend.hardware import BLOCK
from tile_compiler.ops.ascend.runs import nth, run_of, shaped
from tile_compiler.ops.ascend.vector import (
    FUNCTIONS,
    Choose,
    Compare,
    Convert,
    Elementwise,
    Gather,
    Pick,
    Series,
    Sort,
    Spread,
)
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.ops.operands import Operand, differ, quoted, region_of
from tile_compiler.ops.reduce import Reduce, ReduceKind

TABLE = Table()


def _second(context: Context, function: str, value: object, like: Region) -> Region | Expr:
    """A tile, which is read as far as the first operand is, or a scalar."""
    if isinstance(value, Buffer | Region):
        return run_of(value, like.size)
    return arith.cast(to_expr(value, Parameter(context, f"T.tile.{function}", "src1")), like.buffer.dtype)


def _same_size(function: str, dst: Operand, *others: object) -> None:
    size = region_of(dst).size
    for other in others:
        if isinstance(other, Buffer | Region) and differ(size, region_of(other).size):
            sizes = f"{quoted(dst)} has {show(size)} elements but {quoted(other)} has {show(region_of(other).size)}"
            advice = "Slice them to one size, or expand the smaller with `T.tile.broadcast`."
            raise Mistake("element-count-mismatch", f"{sizes}, and `T.tile.{function}` does not broadcast. {advice}")


def _require_dtype(context: Context, name: str, dtype: DType, dtypes: tuple[str, ...]) -> None:
    """Without `platform=`, the kernel may be meant for a later generation."""
    if context.kernel.target_declared and str(dtype) not in dtypes:
        message = f"The vector unit of A2 and A3 has `{name}` for {', '.join(dtypes)}, but not for {dtype}."
        context.report(Mistake("unsupported-on-target", f"{message} Convert the tiles with `T.tile.cast` first."))


def _elementwise(
    context: Context, function: str, dst: Operand, a: Operand, b: object = None, count: Expr | None = None
) -> Stmt:
    target = run_of(dst, count)
    first, dtype = run_of(a, target.size), target.buffer.dtype
    second = None if b is None else _second(context, function, b, first)
    for source in (first, second):
        # Accumulating forms take half sources for a float target, and masks are combined whatever their type.
        mixes = FUNCTIONS[function].accumulates or function.startswith("bitwise")
        if isinstance(source, Region) and source.buffer.dtype != dtype and not mixes:
            raise Mistake(
                "dtype-mismatch",
                f"`{source.buffer.name}` holds {source.buffer.dtype} but `{target.buffer.name}` holds {dtype}, and "
                f"`T.tile.{function}` does not convert. Use `T.tile.cast` first.",
            )
    if not function.startswith("bitwise"):
        _require_dtype(context, f"T.tile.{function}", dtype, FUNCTIONS[function].dtypes)
    return Elementwise(context.origin, function, target, first, second)


def _define(function: str, help: str) -> None:
    def binary(context: Context, dst: Operand, src0: Operand, src1: object) -> Stmt:
        _same_size(function, dst, src0, src1 if isinstance(src1, Region) else None)
        return _elementwise(context, function, dst, src0, src1)

    def unary(context: Context, dst: Operand, src0: Operand) -> Stmt:
        _same_size(function, dst, src0)
        return _elementwise(context, function, dst, src0)

    def activation(context: Context, dst: Operand, src: Operand) -> Stmt:
        return _elementwise(context, function, dst, src)

    def scaled(context: Context, dst: Operand, src0: Operand, scalar_value: Expr) -> Stmt:
        return binary(context, dst, src0, scalar_value)

    def shift(context: Context, dst: Operand, src0: Operand, scalarValue: Expr) -> Stmt:
        return binary(context, dst, src0, scalarValue)

    forms: dict[str, Callable[..., object]] = {
        "src1": binary,
        "scalar_value": scaled,
        "scalarValue": shift,
        "src0": unary,
        "src": activation,
    }
    TABLE.add(function, documented(next(form for last, form in forms.items() if last in help), help), help)


for _name, _formula in {
    "add": "src0 + src1",
    "sub": "src0 - src1",
    "mul": "src0 * src1",
    "div": "src0 / src1",
    "max": "max(src0, src1)",
    "min": "min(src0, src1)",
    "pow": "src0 ** src1",
    "bitwise_and": "src0 & src1",
    "bitwise_or": "src0 | src1",
    "bitwise_xor": "src0 ^ src1",
    "mul_add_dst": "dst + src0 * src1",
    "bitwise_not": "~src0",
    "bitwise_lshift": "src0 << scalarValue",
    "bitwise_rshift": "src0 >> scalarValue",
    "axpy": "dst + src0 * scalar_value",
    "leaky_relu": "src0 if src0 >= 0 else src0 * scalar_value",
    "reciprocal": "1 / src0",
    "relu": "max(src0, 0)",
    **{name: f"{name}(src0)" for name in ("exp", "ln", "abs", "sqrt", "rsqrt")},
    **{name: f"{name}(src)" for name in ("sigmoid", "silu", "sin", "cos")},
}.items():
    _define(_name, f"`dst = {_formula}`, for each element of a tile in UB.")


@TABLE.common
def fill(context: Context, buffer: Operand, value: object) -> Stmt:
    """Sets every element of a tile in UB."""
    run = run_of(buffer)
    if isinstance(value, Buffer) and constant(value.whole().size) == 1:
        value = nth(value.whole(), ZERO)
    number = to_expr(value, Parameter(context, "T.tile.fill", "value"))
    return Fill(context.origin, run, arith.cast(number, run.buffer.dtype), "tile.fill")


@TABLE.common
def clear(context: Context, buffer: Operand) -> Stmt:
    """Sets every element of a tile in UB to zero."""
    return fill(context, buffer, ZERO)


@TABLE.common
def atomic_add(context: Context, dst: Operand, src: Operand) -> Stmt:
    """Adds a tile of UB or L0C into an equally large slice of a global tensor."""
    return transfer.atomic_add(context.origin, dst, src)


@TABLE.common
def cast(context: Context, dst: Operand, src: Operand, mode: object, count: Size) -> Stmt:
    """Converts the first `count` elements, rounding as `mode` says: "CAST_NONE", "CAST_RINT" and so on."""
    rounding = choice(mode, vector.ROUNDING_MODES, "mode")
    return Convert(context.origin, "cast", run_of(dst, count), run_of(src, count), rounding)


@TABLE.common
def round_(context: Context, out: Operand, buffer: Operand, count: Size) -> Stmt:
    """Rounds the first `count` elements to whole numbers, ties to even."""
    return Convert(context.origin, "round", run_of(out, count), run_of(buffer, count), "CAST_RINT")


@TABLE.common
def clamp_max(context: Context, out: Operand, buffer: Operand, scalar_value: Expr, count: Size) -> Stmt:
    """Lowers the first `count` elements to at most `scalar_value`."""
    return _elementwise(context, "min", out, buffer, scalar_value, count)


@TABLE.common
def clamp_min(context: Context, out: Operand, buffer: Operand, scalar_value: Expr, count: Size) -> Stmt:
    """Raises the first `count` elements to at least `scalar_value`."""
    return _elementwise(context, "max", out, buffer, scalar_value, count)


@TABLE.common
def clamp(context: Context, out: Operand, buffer: Operand, min_scalar: Expr, max_scalar: Expr, count: Size) -> Block:
    """Keeps the first `count` elements between the two scalars."""
    return clamp_min(context, out, buffer, min_scalar, count), clamp_max(context, out, out, max_scalar, count)


@TABLE.common
def sub_experiment(context: Context, dst: Operand, src0: Operand, src1: Operand, count: Size) -> Stmt:
    """`dst = src0 - src1`, for the first `count` elements."""
    return _elementwise(context, "sub", dst, src0, src1, count)


@TABLE.common
def abs_experiment(context: Context, dst: Operand, src: Operand, count: Size) -> Stmt:
    """`dst = abs(src)`, for the first `count` elements."""
    return _elementwise(context, "abs", dst, src, None, count)


@TABLE.common
def mins_experiment(context: Context, dst: Operand, src: Operand, scalarValue: Expr, count: Size) -> Stmt:
    """`dst = min(src, scalarValue)`, for the first `count` elements."""
    return _elementwise(context, "min", dst, src, scalarValue, count)


@TABLE.common
def compare(context: Context, dst: Operand, src0: Operand, src1: object, mode: object) -> Stmt:
    """Sets one bit of `dst` for each element, by "EQ", "NE", "LT", "LE", "GT" or "GE"."""
    first, test = run_of(src0), choice(mode, vector.COMPARISONS, "mode")
    bits = run_of(dst, vector.mask_bytes(first.size), UINT8)
    return Compare(context.origin, "compare", bits, first, _second(context, "compare", src1, first), test)


@TABLE.common
def select(context: Context, dst: Operand, selMask: Operand, src0: Operand, src1: object, selMode: object) -> Stmt:
    """Takes `src0` where the bit of `selMask` is set, and `src1` elsewhere."""
    _same_size("select", dst, src0)
    first, mode = run_of(src0), choice(selMode, vector.SELECT_MODES, "selMode")
    repeats = first.buffer.dtype.bytes_for(1) if mode == "VSEL_CMPMASK_SPR" else 0
    bits = run_of(selMask, vector.mask_bytes(first.size, repeats), UINT8)
    return Choose(context.origin, "select", run_of(dst), bits, first, _second(context, "select", src1, first), mode)


@TABLE.common
def gather(context: Context, dst: Operand, src: Operand, src_offset: Operand, src_base_addr: Size) -> Stmt:
    """Takes each element from the byte of `src` that `src_offset` names."""
    count = arith.binary("min", region_of(dst).size, region_of(src_offset).size)
    return Gather(context.origin, "gather", run_of(dst, count), run_of(src), run_of(src_offset, count), src_base_addr)


@TABLE.common
def arith_progression(context: Context, buffer: Operand, first_value: Expr, diff_value: Expr, count: Size) -> Stmt:
    """Fills the first `count` elements with `first_value + i * diff_value`."""
    run = run_of(buffer, count)
    first, step = (arith.cast(value, run.buffer.dtype) for value in (first_value, diff_value))
    return Series(context.origin, "arith_progression", run, first, step)


@TABLE.common
def createvecindex(context: Context, dst: Operand, firstValue: Expr) -> Stmt:
    """Fills the tile with `firstValue`, `firstValue + 1` and so on."""
    return arith_progression(context, dst, firstValue, ONE, region_of(dst).size)


def _as_matrix(operand: Operand) -> tuple[Expr, Expr]:
    extents = region_of(operand).extents
    return arith.product(extents[:-1]), extents[-1]


@TABLE.common
def broadcast(context: Context, dst: Operand, src: Operand, axis: int | None = None) -> Stmt:
    """Repeats a row or a column of `src` over `dst`."""
    rows, columns = (ONE, *region_of(dst).extents)[-2:]
    given = region_of(src).extents[-2:]
    if len(given) == 1:
        given = (ONE, *given) if axis == 0 or (axis is None and not differ(given[0], columns)) else (*given, ONE)
    if any(constant(have) != 1 and differ(have, want) for have, want in zip(given, (rows, columns), strict=True)):
        raise Mistake(
            "element-count-mismatch",
            f"{quoted(src)} is {show_shape(region_of(src).extents[-2:])}, which does not broadcast to the "
            f"{show_shape((rows, columns))} of {quoted(dst)}. Give it one value for each row, or for each column.",
        )
    source = run_of(src, given[0] * given[1])
    by_row, by_column = (int(constant(extent) != 1) for extent in given)
    return Spread(
        context.origin, "broadcast", shaped(dst, (rows, columns)), source, (given[1] * by_row, ONE * by_column)
    )


@TABLE.common
def transpose(context: Context, dst: Operand, src: Operand) -> Stmt:
    """Transposes a matrix in UB."""
    rows, columns = _as_matrix(src)
    return Spread(context.origin, "transpose", shaped(dst, (columns, rows)), run_of(src), (ONE, columns))


def _define_row_expand(name: str, op: Operator, symbol: str) -> None:
    def expand(context: Context, dst: Operand, src0: Operand, src1: Operand, tmp: object = None) -> Stmt:
        rows, columns = _as_matrix(dst)
        first, factors = region_of(src0), region_of(src1)
        if constant(first.buffer.shape[-1] - columns) != 0 or constant(region_of(dst).buffer.shape[-1] - columns) != 0:
            return Intrinsic(context.origin, f"tile.{name}", (), (first, factors), (region_of(dst),))
        # The value may already be spread over a whole block for each row.
        pitch = factors.extents[-1] if len(factors.axes) == 2 else ONE
        a, b = run_of(src0, rows * columns), run_of(src1, rows * pitch)
        return Spread(context.origin, name, shaped(dst, (rows, columns)), b, (pitch, ZERO), a, op)

    help = f"`dst[i, j] = src0[i, j] {symbol} src1[i]`."
    TABLE.add(name, documented(expand, help), help)


_define_row_expand("row_expand_mul", "mul", "*")
_define_row_expand("row_expand_mul_experiment", "mul", "*")
_define_row_expand("row_expand_sub_experiment", "sub", "-")
_define_row_expand("row_expand_div_experiment", "div", "/")


@TABLE.define(also="brcb")
def brcb_experiment(
    context: Context, dst: Operand, src: Operand, repeat_times: Size, dst_blk_stride: Size, dst_repeat_stride: Size
) -> Stmt:
    """Fills one 32-byte block of `dst` with each of `8 * repeat_times` elements of `src`."""
    if (constant(dst_blk_stride), constant(dst_repeat_stride)) != (1, 8):
        return Intrinsic(context.origin, "tile.brcb", (), (region_of(src),), (region_of(dst).buffer.whole(),))
    source = run_of(src, repeat_times * 8)
    shape = (source.size, ONE * (BLOCK // source.buffer.dtype.bytes_for(1)))
    return Spread(context.origin, "brcb", shaped(dst, shape), source, (ONE, ZERO))


@TABLE.common
def gather_mask(context: Context, dst: Operand, src: Operand, src1Pattern: object) -> Stmt:
    """Keeps the elements that a pattern such as "P1010", or a mask, picks."""
    if isinstance(src1Pattern, Buffer):
        return Intrinsic(
            context.origin, "tile.gather_mask", (), (region_of(src), src1Pattern.whole()), (region_of(dst),)
        )
    period, first = vector.PATTERNS[choice(src1Pattern, vector.PATTERNS, "src1Pattern")]
    count = arith.binary("min", region_of(src).size // period, region_of(dst).size)
    source = run_of(src, count * period, region_of(dst).buffer.dtype)
    return Pick(context.origin, "gather_mask", run_of(dst, count), source, period, first)


@TABLE.common
def sort(context: Context, dst: Operand, src: Operand, actual_num: Size) -> Stmt:
    """Sorts the first `actual_num` values downwards, into pairs of value and index."""
    length = (actual_num + vector.SORT_GROUP - 1) // vector.SORT_GROUP * vector.SORT_GROUP
    source = run_of(src, arith.binary("min", length.hi, region_of(src).size))
    return Sort(context.origin, "sort", run_of(dst, 2 * length), source, actual_num)


@TABLE.common
def topk(context: Context, dst: Operand, src: Operand, K: Size, actual_num: Size) -> Stmt:
    """The `K` largest of the first `actual_num` values, as pairs of value and index."""
    return Sort(context.origin, "topk", run_of(dst, 2 * K), run_of(src), actual_num)


@TABLE.common
def datacachecleanandinvalid_experiment(context: Context, dst: Operand, CacheLine: object, DcciDst: object) -> Stmt:
    """Writes the scalar unit's cache back to global memory, and drops it."""
    return Intrinsic(context.origin, "tile.datacachecleanandinvalid_experiment", reads=(region_of(dst),))


def reduction(
    context: Context, kind: ReduceKind, buffer: Operand, out: Operand, dim: int, clear: bool, real: object
) -> Stmt:
    """A third, leading axis must have extent 1, and `dim` does not count it."""
    name, source = f"T.reduce_{kind}", region_of(buffer)
    rank = min(len(source.extents), 2)
    if not -rank <= dim < rank or len(source.extents) > 3:
        message = f"`{name}` reduces axis 0 or -1 of a vector or matrix, not axis {dim} of {quoted(buffer)}."
        raise Mistake("reduce-shape-mismatch", message, part="dim", any_size=True)
    if source.buffer.dtype == BFLOAT16:
        _require_dtype(context, name, BFLOAT16, vector.FLOATS)
    shape = source.extents[-rank:]
    if real is not None and len(source.extents) == 2:
        stated = to_shape(real, Parameter(context, name, "real_shape"))
        shape = tuple(whole if part is ZERO else part for part, whole in zip(stated, shape, strict=False))
    source = source._replace(extents=(ONE,) * (len(source.extents) - rank) + shape)
    kept = ONE if rank == 1 else shape[1 - dim % 2]
    if real is None and len(source.extents) < 3 and differ(kept, region_of(out).size):
        raise Mistake(
            "reduce-shape-mismatch",
            f"Reducing axis {dim % rank} of {quoted(buffer)} ({show_shape(shape)}) leaves {show(kept)} elements, but "
            f"{quoted(out)} has {show(region_of(out).size)}. Give it that size, or reduce the other axis.",
        )
    target = run_of(out, kept)
    if len(target.axes) > 1:
        target = shaped(target, (kept,))
    return Reduce(context.origin, source, target, kind, len(source.extents) - rank + dim % rank, clear)
