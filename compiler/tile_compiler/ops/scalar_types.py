"""Scalar operations as a user writes them: `ir.arith`, after the checks that TileLang makes of their types."""

import math
import sys
from typing import TypeGuard

from tile_compiler.findings import Mistake
from tile_compiler.ir import arith
from tile_compiler.ir.arith import Scalar, literal
from tile_compiler.ir.dtypes import INDEX_TYPES, INT32, DType, promote
from tile_compiler.ir.expr import Binary, Const, Expr, Operator
from tile_compiler.ir.printer import show

LARGEST = {
    "float64": sys.float_info.max,
    "float32": (2 - 2**-23) * 2.0**127,
    "tfloat32": (2 - 2**-23) * 2.0**127,
    "bfloat16": (2 - 2**-7) * 2.0**127,
    "float16": 65504.0,
    "float8_e5m2": 57344.0,
    "float8_e5m2fnuz": 57344.0,
    "float8_e4m3": 448.0,
    "float8_e4m3fn": 448.0,
    "float8_e4m3fnuz": 448.0,
    "float6_e3m2fn": 28.0,
    "float6_e2m3fn": 7.5,
    "float4_e2m1fn": 6.0,
}

_DIVISIONS: dict[Operator, str] = {"floordiv": "`//`", "floormod": "`%`", "truncdiv": "`T.truncdiv`"}
_BITWISE = ("bitand", "bitor", "bitxor", "shl", "shr")


def check_fits(value: Expr, dtype: DType, part: object = None) -> None:
    """A constant is converted when the kernel is built, and neither wraps nor saturates."""
    # We fold bit operations on the other integer types, which TileLang leaves to the device.
    if not isinstance(value, Const) or not (value.dtype.is_float or value.dtype in INDEX_TYPES):
        return
    number, name = value.value, dtype.element
    if dtype.is_integer:
        least, greatest = dtype.limits
        if math.isnan(number) or least - 1 < number < greatest + 1:
            return
        advice = f"Its range is {least} to {greatest}."
        if isinstance(number, int) and -(1 << dtype.bits) < number < 1 << dtype.bits:
            advice += f" For the same bits, write {(number - least) % (1 << dtype.bits) + least}."
    # TVM's bound for bfloat16 lies above that of float32.
    elif name in LARGEST and name != "bfloat16" and LARGEST[name] < abs(number) < math.inf:
        limit = f'T.{"min" if number < 0 else "max"}_value("{name}")'
        advice = f"Its values end at {math.copysign(LARGEST[name], number):g}, which is `{limit}`."
    else:
        return
    raise Mistake("dtype-mismatch", f"{name} cannot hold the constant {show(value)}. {advice}", part=part)


def converted(value: Scalar, dtype: DType, part: object = None) -> Expr:
    value = literal(value)
    check_fits(value, dtype, part)
    widens = dtype.is_float or dtype.bits > value.dtype.bits
    return arith.cast(_unwrapped(value) if widens and _may_wrap(value) else value, dtype)


def _may_wrap(value: Expr) -> TypeGuard[Binary]:
    narrow = value.dtype.is_integer and value.dtype.bits < 32 and value.dtype.lanes == 1
    if not (narrow and isinstance(value, Binary)):
        return False
    if value.op in ("bitor", "bitxor"):
        return _may_wrap(value.a) or _may_wrap(value.b)
    return value.op in ("add", "sub", "mul", "shl") and (value.lo, value.hi) == value.dtype.limits


def _unwrapped(value: Expr) -> Expr:
    """TileLang leaves narrow integers to C, which computes in int: `T.int32((high << 8) | low)` keeps all its bits."""
    if _may_wrap(value):
        return arith.binary(value.op, _unwrapped(value.a), _unwrapped(value.b))
    return arith.cast(value, INT32)


def promoted(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    if a.dtype == b.dtype:
        return a, b
    dtype = promote(a.dtype, b.dtype)
    return converted(a, dtype), converted(b, dtype)


def integers_only(subject: str, *values: Expr, advice: str = "Convert it with `T.cast`.") -> None:
    for value in values:
        if value.dtype.is_float:
            whole = isinstance(value, Const) and float(value.value).is_integer()
            advice = "Divide integers with `//`: `/` gives a float." if whole else advice
            raise Mistake("dtype-mismatch", f"{subject} needs integers, but `{show(value)}` is {value.dtype}. {advice}")


def _bit_operand(value: Scalar, other: Scalar) -> Expr:
    """Unlike in arithmetic, a Python int takes the other side's dtype, as in `byte & 15`."""
    if type(value) is not int or not isinstance(other, Expr) or other.dtype.is_float:
        return literal(value)
    dtype = other.dtype.with_lanes(1)
    if dtype.kind == "uint" and value < 0:
        return Const(value % (1 << dtype.bits), dtype)
    return converted(value, dtype)


def operate(op: Operator, x: Scalar, y: Scalar) -> Expr:
    """Python's numbers are given as they are, since they do not always count as int32 or float32."""
    a, b = (_bit_operand(x, y), _bit_operand(y, x)) if op in _BITWISE else (literal(x), literal(y))
    if op in _DIVISIONS:
        advice = "Use `T.fmod`." if op == "floormod" else "Use `/`, and then `T.floor` or `T.trunc`."
        integers_only(_DIVISIONS[op], a, b, advice=advice)
        if isinstance(b, Const) and not b.value:
            raise Mistake("bad-argument", f"`{show(a)}` is divided by zero.")
    elif op in _BITWISE:
        integers_only("A bit operation", a, b, advice="Use `T.reinterpret` to get at its bits.")
    left, right = promoted(a, b)
    bits = left.dtype.bits
    if op in ("shl", "shr") and left.dtype in INDEX_TYPES and isinstance(b, Const) and not 0 <= b.value < bits:
        message = f"`{show(a)}` is shifted by {b.value}, but {left.dtype} allows 0 to {bits - 1}."
        raise Mistake("bad-argument", message + " Convert it to int64 first." * (bits <= b.value < 64))
    return arith.binary(op, left, right)


def check_condition(function: str, condition: Expr, part: str) -> None:
    if condition.dtype.kind != "bool":
        raise Mistake(
            "dtype-mismatch",
            f"The condition of `{function}` must be a bool, but `{show(condition)}` is {condition.dtype}. "
            f"Write `{show(condition, 5)} != 0`.",
            part=part,
        )
