"""Functions that the IR has its own nodes for: operators, conversions and limits."""

from __future__ import annotations

import math
from collections.abc import Callable

from tile_compiler.dialects.arguments import Number, Parameter, Shape, Size, choice, dtype_argument, plain, to_expr
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.dtype_names import to_dtype
from tile_compiler.dialects.features import STOCHASTIC_ROUNDING, on_cuda, require
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir import arith
from tile_compiler.ir.arith import binary, literal, select, truth
from tile_compiler.ir.dtypes import INDEX_TYPES, DType
from tile_compiler.ir.expr import Const, Expr, Operator, Text
from tile_compiler.ir.printer import show
from tile_compiler.ir.statements import Assume, Evaluate, Stmt
from tile_compiler.ops.scalar_types import LARGEST, check_condition, converted, integers_only, operate, promoted
from tile_compiler.ops.scalars import scalar_call

TABLE = Table(from_tvm=True)


def operator(op: Operator) -> Callable[..., Expr]:
    def apply(a: Expr, b: Expr) -> Expr:
        return operate(op, a, b)

    return apply


def _add_bit_operator(name: str, op: Operator, help: str) -> None:
    def apply(x: Number, y: Number) -> Expr:
        return operate(op, x, y)

    TABLE.add(name, apply, help)


TABLE.add("min", operator("min"), "The smaller of two values.")
TABLE.add("max", operator("max"), "The larger of two values.")
TABLE.add("floordiv", operator("floordiv"), "`a // b`: the quotient, rounded down.")
TABLE.add("floormod", operator("floormod"), "`a % b`: the remainder, with the sign of `b`.")
TABLE.add("truncdiv", operator("truncdiv"), "The quotient, rounded towards zero as in C.")
TABLE.add("truncmod", operator("truncmod"), "The remainder, with the sign of `a` as in C.")
_add_bit_operator("bitwise_and", "bitand", "`x & y`.")
_add_bit_operator("bitwise_or", "bitor", "`x | y`.")
_add_bit_operator("bitwise_xor", "bitxor", "`x ^ y`.")
_add_bit_operator("shift_left", "shl", "`x << y`.")
_add_bit_operator("shift_right", "shr", "`x >> y`, which keeps the sign of a signed `x`.")


@TABLE.common
def bitwise_not(x: Expr) -> Expr:
    """`~x`."""
    integers_only("`T.bitwise_not`", x)
    return -1 - x if x.dtype in INDEX_TYPES and x.vars else scalar_call("bitnot", (x,))


@TABLE.define(also="cdiv")
def ceildiv(lhs: Expr, rhs: Expr) -> Expr:
    """The quotient, rounded up: how many tiles of `rhs` it takes to cover `lhs`."""
    integers_only("`T.ceildiv`", lhs, rhs)
    if rhs.lo == rhs.hi == 0:
        raise Mistake("bad-argument", "`T.ceildiv` divides by zero.", part="rhs")
    total = binary("add", lhs, rhs)
    return binary("floordiv", binary("sub", total, arith.cast(1, total.dtype)), rhs)


@TABLE.common
def align_up(x: Expr, y: Expr) -> Expr:
    """The least multiple of `y` that is at least `x`."""
    return binary("mul", ceildiv(x, y), y)


@TABLE.common
def clamp(dst: Expr, min_val: Expr, max_val: Expr) -> Expr:
    """The value, kept between two limits."""
    return operate("min", operate("max", dst, min_val), max_val)


@TABLE.common
def if_then_else(cond: Expr, t: Expr, f: Expr) -> Expr:
    """`t` where the condition holds and `f` elsewhere. Only the chosen one is evaluated."""
    check_condition("T.if_then_else", cond, "cond")
    return select(cond, *promoted(t, f))


@TABLE.common
def Select(condition: Expr, true_value: Expr, false_value: Expr) -> Expr:
    """One of two values. Unlike with `T.if_then_else`, both may be evaluated."""
    check_condition("T.Select", condition, "condition")
    if true_value.dtype != false_value.dtype and not {true_value.dtype, false_value.dtype} <= set(INDEX_TYPES):
        raise Mistake(
            "dtype-mismatch",
            f"`T.Select` does not convert, but `{show(true_value)}` is {true_value.dtype} and `{show(false_value)}` is "
            f"{false_value.dtype}. Use `T.if_then_else`, or `T.cast`.",
        )
    return select(condition, true_value, false_value)


@TABLE.common
def cast(
    context: Context, value: object, dtype: object, round: object = "", sat: object = True, rbits: Expr | None = None
) -> Expr:
    """Converts a value to another dtype, optionally with a rounding mode or without saturating."""
    at = Parameter(context, "T.cast", "value")
    if isinstance(value, str) and not isinstance(dtype, str):
        raise at.mistake("a value", value, "`T.cast` takes the value first, and then the dtype.")
    source, target = to_expr(value, at), dtype_argument(dtype, at._replace(name="dtype"))
    mode = choice(round, ("", "rn", "rz", "rp", "rm", "rs"), "round")
    if not isinstance(sat, bool):
        raise at._replace(name="sat").mistake("True or False", sat)
    if (mode == "rs") != (rbits is not None):
        raise Mistake("bad-argument", 'The random bits `rbits` and `round="rs"` must be given together.', any_size=True)
    if mode and on_cuda(context) and source.dtype != target:
        _check_rounding(context, source.dtype, target, mode, sat)
    if mode or not sat:
        return scalar_call("cast", (source, Text(mode), literal(sat), *([rbits] if rbits else [])), target)
    return converted(source, target, "value")


def _check_rounding(context: Context, source: DType, target: DType, mode: str, saturates: bool) -> None:
    narrow = ("float16", "bfloat16", "float8_e4m3", "float8_e5m2", "float4_e2m1fn")
    exists = target.element == "tfloat32" if mode == "rn" else mode == "rs" and target.element.startswith(narrow)
    if source.element != "float32" or not exists:
        raise Mistake(
            "dtype-mismatch",
            f'CUDA has no `round="{mode}"` from {source} to {target}. There is "rn" from float32 to tfloat32, and "rs" '
            "from float32 to narrower floats. Without `round`, a float is rounded to the nearest.",
            part="round",
        )
    if mode == "rs":
        if not saturates:
            raise Mistake("bad-argument", '`round="rs"` always saturates. Leave out `sat=False`.', part="sat")
        require(context, STOCHASTIC_ROUNDING, 'round="rs"')


@TABLE.common
def Cast(dtype: DType, value: Expr, annotations: object = None) -> Expr:
    """Converts a value to another dtype."""
    return arith.cast(value, dtype)


def reinterpreted(value: Expr, dtype: DType) -> Expr:
    if value.dtype == dtype:
        return value
    had, has = value.dtype.bits * value.dtype.lanes, dtype.bits * dtype.lanes
    # A 4-bit float travels in the low bits of a byte.
    padded = [
        side.lanes * 8 if side.element == "float4_e2m1fn" else side.bits * side.lanes for side in (value.dtype, dtype)
    ]
    if had != has and padded[0] != padded[1]:
        raise Mistake(
            "dtype-mismatch",
            f"`{show(value)}` is {value.dtype}, of {had} bits, so it cannot be reinterpreted as {dtype}, of {has}. "
            "Convert it to a type of that width first.",
        )
    return scalar_call("reinterpret", (value,), dtype)


@TABLE.common
def reinterpret(context: Context, value: object, dtype: object) -> Expr:
    """The same bits as another dtype of the same width."""
    if isinstance(value, str):  # The order that older releases had.
        value, dtype = dtype, value
    return reinterpreted(to_expr(value, Parameter(context, "T.reinterpret", "value")), to_dtype(context, dtype))


@TABLE.common
def infinity(dtype: DType) -> Expr:
    """Positive infinity in a floating-point dtype."""
    if not dtype.is_float or (dtype.bits <= 8 and dtype.element != "float8_e5m2"):
        message = f"{dtype} has no infinity. Use `T.max_value` or `T.min_value` for its limits."
        raise Mistake("dtype-mismatch", message, part="dtype")
    return Const(math.inf, dtype)


def _limits(dtype: DType) -> tuple[float, float]:
    if dtype.is_float and dtype.element not in LARGEST:
        raise Refusal(f"the limits of {dtype} are not known")
    return (-LARGEST[dtype.element], LARGEST[dtype.element]) if dtype.is_float else dtype.limits


@TABLE.common
def max_value(dtype: DType) -> Expr:
    """The largest finite value of a dtype."""
    return Const(_limits(dtype)[1], dtype)


@TABLE.common
def min_value(dtype: DType) -> Expr:
    """The most negative finite value of a dtype."""
    return Const(_limits(dtype)[0], dtype)


@TABLE.common
def index_to_coordinates(index: Size, shape: Shape) -> object:
    """The row-major coordinates of a flat index, as a list."""
    return [plain(part % extent) for part, extent in zip(arith.unflatten(index, shape), shape, strict=True)]


@TABLE.common
def assume(context: Context, cond: Expr | None = None) -> Stmt | None:
    """Promises that a condition holds, which lets the compiler drop bounds checks."""
    return Assume(context.origin, truth(cond)) if cond else None


@TABLE.common
def likely(cond: Expr) -> Expr:
    """The condition, with a note that it usually holds."""
    return cond


@TABLE.common
def evaluate(context: Context, value: object) -> Stmt | None:
    """Runs a call for its effects, and drops the result."""
    return Evaluate(context.origin, value) if isinstance(value, Expr) and not value.pure else None
