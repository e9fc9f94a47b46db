"""Mathematical functions of single values and short vectors."""

from __future__ import annotations

from collections.abc import Callable

from tile_compiler.dialects.arguments import choice
from tile_compiler.dialects.definition import Table
from tile_compiler.dialects.features import SYMMETRIC_CLAMP, on_cuda, require
from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake
from tile_compiler.ir.arith import cast
from tile_compiler.ir.dtypes import FLOAT32, promote
from tile_compiler.ir.expr import FALSE, TRUE, Const, Expr, Text, constant
from tile_compiler.ir.printer import show
from tile_compiler.ops.scalar_types import converted, integers_only
from tile_compiler.ops.scalars import scalar_call

TABLE = Table(from_tvm=True)

_PLAIN = {
    "exp2": "2 to the power `x`.",
    "exp10": "10 to the power `x`.",
    "log": "The natural logarithm.",
    "log2": "The logarithm to base 2.",
    "log10": "The logarithm to base 10.",
    "log1p": "`log(1 + x)`, accurate for small `x`.",
    "sqrt": "The square root.",
    "rsqrt": "`1 / sqrt(x)`.",
    "erf": "The error function.",
    "sigmoid": "`1 / (1 + exp(-x))`.",
    "sin": "The sine of an angle in radians.",
    "cos": "The cosine of an angle in radians.",
    "tan": "The tangent of an angle in radians.",
    "asin": "The inverse sine.",
    "acos": "The inverse cosine.",
    "atan": "The inverse tangent.",
    "sinh": "The hyperbolic sine.",
    "cosh": "The hyperbolic cosine.",
    "tanh": "The hyperbolic tangent.",
    "asinh": "The inverse hyperbolic sine.",
    "acosh": "The inverse hyperbolic cosine.",
    "atanh": "The inverse hyperbolic tangent.",
}
_ROUNDING = {
    "floor": "Rounds down to a whole number.",
    "ceil": "Rounds up to a whole number.",
    "trunc": "Rounds towards zero to a whole number.",
    "nearbyint": "Rounds to the nearest whole number, and a tie to the even one.",
}
_TWO_VALUES = {
    "atan2": "The angle of the point whose y is `x1` and whose x is `x2`.",
    "hypot": "`sqrt(x1 * x1 + x2 * x2)`, without overflow on the way.",
    "copysign": "The magnitude of `x1` with the sign of `x2`.",
    "nextafter": "The value next to `x1` in the direction of `x2`.",
    "ldexp": "`x1` times 2 to the power `x2`.",
}
_PAIRS = ("float16x2", "bfloat16x2", "float32x2")


def _wrong_dtype(name: str, wanted: str, x: Expr, instead: str = "float32") -> Mistake:
    message = f"`T.{name}` needs {wanted}, but `{show(x)}` is {x.dtype}. Convert it with `T.{instead}(...)`."
    return Mistake("dtype-mismatch", message)


def _floats_only(name: str, x: Expr) -> Expr:
    if not x.dtype.is_float or x.dtype.bits < 16:
        raise _wrong_dtype(name, "a float of 16 bits or more" if x.dtype.is_float else "a float", x)
    return x


def _words_only(name: str, x: Expr, widths: tuple[int, ...] = (32, 64)) -> Expr:
    if not x.dtype.is_integer or x.dtype.bits not in widths:
        raise _wrong_dtype(name, f"an integer of {' or '.join(map(str, widths))} bits", x, "uint32")
    return x


def _alike(name: str, *values: Expr) -> tuple[Expr, ...]:
    for value in values:
        if value.dtype != values[0].dtype:
            raise Mistake(
                "dtype-mismatch",
                f"`T.{name}` does not convert, but `{show(values[0])}` is {values[0].dtype} and `{show(value)}` is "
                f"{value.dtype}. Use `T.cast` to give them one dtype.",
            )
    return values


def _unary(name: str) -> Callable[..., Expr]:
    def apply(context: Context, x: Expr) -> Expr:
        # Other back ends have C's own conversions to fall back on.
        return scalar_call(name, (_floats_only(name, x) if on_cuda(context) or name.startswith("__") else x,))

    return apply


def _floats_or(name: str, integer_result: Callable[[Expr], Expr]) -> Callable[..., Expr]:
    def apply(x: Expr) -> Expr:
        return scalar_call(name, (x,)) if x.dtype.is_float else integer_result(x)

    return apply


def _two_values(name: str) -> Callable[..., Expr]:
    def apply(x1: Expr, x2: Expr) -> Expr:
        return scalar_call(name, (x1, x2 if name == "ldexp" else cast(x2, x1.dtype)))

    return apply


for _name, _help in _PLAIN.items():
    TABLE.add(_name, _unary(_name), _help)
for _name, _help in _ROUNDING.items():
    TABLE.add(_name, _floats_or(_name, lambda x: x), _help)
for _name, _help in _TWO_VALUES.items():
    TABLE.add(_name, _two_values(_name), _help)
for _name in ("exp", "exp10", "log", "log2", "log10", "sin", "cos", "tan"):
    TABLE.add(f"__{_name}", _unary(f"__{_name}"), f"A faster, less accurate `T.{_name}`.", "cuda rocm")

TABLE.add("isnan", _floats_or("isnan", lambda _: FALSE), "Whether the value is not a number.")
TABLE.add("isinf", _floats_or("isinf", lambda _: FALSE), "Whether the value is infinite.")
TABLE.add("isfinite", _floats_or("isfinite", lambda _: TRUE), "Whether the value is neither infinite nor NaN.")


@TABLE.common
def exp(context: Context, x: Expr) -> Expr:
    """e to the power `x`."""
    return _unary("exp")(context, x if x.dtype.is_float else cast(x, FLOAT32))


@TABLE.cuda
def fast_rcp(x: Expr) -> Expr:
    """A fast approximation of `1 / x`."""
    if x.dtype != FLOAT32:
        raise _wrong_dtype("fast_rcp", "a float32", x)
    return scalar_call("fast_rcp", (x,))


@TABLE.cuda
def ieee_frsqrt(x: Expr) -> Expr:
    """`1 / sqrt(x)`, correctly rounded even under fast math."""
    if _floats_only("ieee_frsqrt", x).dtype.bits == 64:
        raise Mistake("dtype-mismatch", "CUDA has no `T.ieee_frsqrt` of float64. Use `T.ieee_frcp(T.ieee_fsqrt(x))`.")
    return scalar_call("ieee_frsqrt", (x,))


@TABLE.common
def popcount(x: Expr) -> Expr:
    """The number of bits that are set."""
    integers_only("`T.popcount`", x, advice="Use `T.reinterpret` to get at its bits.")
    return scalar_call("popcount", (x,))


@TABLE.define(also="fabs")
def abs_(x: Expr) -> Expr:
    """The magnitude."""
    if not x.dtype.is_integer:
        _floats_only("abs", x)
    if isinstance(x, Const):
        return Const(abs(x.value), x.dtype)
    return x if x.lo >= 0 else scalar_call("abs", (x,))


@TABLE.common
def clz(x: Expr) -> Expr:
    """The number of zero bits above the highest one that is set."""
    integers_only("`T.clz`", x, advice="Use `T.reinterpret` to get at its bits.")
    return scalar_call("clz", (x,), bounds=(0, 64))


@TABLE.cuda
def __ffs(value: Expr) -> Expr:
    """The position of the lowest bit that is set, counting from 1; or 0 if there is none."""
    return scalar_call("__ffs", (_words_only("__ffs", value),), bounds=(0, 64))


@TABLE.cuda
def __fns(mask: Expr, base: Expr, offset: Expr) -> Expr:
    """The position of the `offset`-th set bit of `mask`, counting from position `base`."""
    return scalar_call("__fns", (_words_only("__fns", mask, (32,)), base, offset))


@TABLE.common
def round_(x: Expr, rounding_mode: object = "ties-to-even") -> Expr:
    """Rounds to the nearest whole number."""
    mode = choice(rounding_mode or "ties-to-even", ("ties-to-even", "ties-away-from-zero"), "rounding_mode")
    return (
        scalar_call("round" if mode == "ties-to-even" else "round_ties_away_from_zero", (x,)) if x.dtype.is_float else x
    )


@TABLE.common
def pow_(x: Expr, y: Expr) -> Expr:
    """`x` to the power `y`."""
    exponent = constant(y)
    if exponent is not None and exponent >= 0:
        return scalar_call("pow_of_int", (x, y)) if exponent else cast(1, x.dtype)
    dtype = promote(x.dtype, y.dtype)
    if dtype.element not in ("float16", "float32", "float64"):
        raise _wrong_dtype("pow", "a constant integer exponent, or else float16, float32 or float64", x)
    return scalar_call("pow", (cast(x, dtype), cast(y, dtype)))


@TABLE.common
def fmod(x: Expr, y: Expr) -> Expr:
    """The remainder of `x / y`, with the sign of `x`."""
    return scalar_call("fmod", (x, cast(y, x.dtype)))


@TABLE.cuda
def fmul(x: Expr, y: Expr) -> Expr:
    """A product that is rounded by itself, and never fused with an addition."""
    return scalar_call("fmul", _alike("fmul", _floats_only("fmul", x), y))


@TABLE.cuda
def fma(x: Expr, y: Expr, z: Expr) -> Expr:
    """`x * y + z`, rounded once."""
    return scalar_call("fma", _alike("fma", _floats_only("fma", x), y, z))


@TABLE.cuda
def clamp_symmetric(context: Context, x: Expr, limit: Expr) -> Expr:
    """The value, kept between `-limit` and `limit`."""
    if _floats_only("clamp_symmetric", x).dtype.bits > 32:
        raise _wrong_dtype("clamp_symmetric", "float16, bfloat16 or float32", x)
    if not isinstance(limit, Const) and limit.dtype != x.dtype.with_lanes(1):
        _alike("clamp_symmetric", x, limit)
    require(context, SYMMETRIC_CLAMP, "T.clamp_symmetric")
    return scalar_call("clamp_symmetric", (x, converted(limit, x.dtype)))


def _add_general(name: str, parameters: str, help: str, dialects: str, build: Callable[..., Expr]) -> None:
    """A function of `x`, and perhaps of `y`, `z` and `rounding_mode`."""

    def apply(x: Expr, y: Expr | None = None, z: Expr | None = None, rounding_mode: object = "rn") -> Expr:
        return build(name, [value for value in (x, y, z) if value], rounding_mode)

    TABLE.add(name, apply, help, dialects, parameters=parameters)


def _rounded(name: str, values: list[Expr], mode: object) -> Expr:
    rounding = Text(choice(mode, ("rn", "rz", "ru", "rd"), "rounding_mode"))
    if _floats_only(name, values[0]).dtype.bits == 16 and rounding.value != "rn":
        raise _wrong_dtype(name, f'float32 or float64 to round "{rounding.value}"', values[0])
    return scalar_call(name, (*(cast(value, values[0].dtype) for value in values), rounding))


def _paired(name: str, values: list[Expr], _: object) -> Expr:
    if str(values[0].dtype) not in _PAIRS:
        message = f"`T.{name}` works on {', '.join(_PAIRS)}, but `{show(values[0])}` is {values[0].dtype}."
        raise Mistake("dtype-mismatch", message)
    return scalar_call(name, _alike(name, *values))


for _name, _parameters, _formula in (
    ("add", "x, y", "x + y"),
    ("sub", "x, y", "x - y"),
    ("mul", "x, y", "x * y"),
    ("fdiv", "x, y", "x / y"),
    ("fmaf", "x, y, z", "x * y + z"),
    ("frcp", "x", "1 / x"),
    ("fsqrt", "x", "sqrt(x)"),
):
    _help = f"`{_formula}`, rounded to the nearest (rn), towards zero (rz), up (ru) or down (rd)."
    _add_general(f"ieee_{_name}", f"{_parameters}, rounding_mode='rn'", _help, "cuda", _rounded)

for _name, _parameters, _formula in (
    ("add2", "x, y", "x + y"),
    ("sub2", "x, y", "x - y"),
    ("mul2", "x, y", "x * y"),
    ("max2", "x, y", "max(x, y)"),
    ("min2", "x, y", "min(x, y)"),
    ("fma2", "x, y, z", "x * y + z"),
    ("abs2", "x", "abs(x)"),
):
    _add_general(_name, _parameters, f"`{_formula}` on both halves of a packed pair of floats.", "common", _paired)
