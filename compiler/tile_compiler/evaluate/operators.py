"""Arithmetic, comparison and truth, on Python's values and the device's."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from tile_compiler.evaluate import habits
from tile_compiler.evaluate.data import (
    CONTAINERS,
    check_size,
    describe,
    first_unknown,
    number,
    spread,
    too_many_bits,
    too_many_items,
)
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.names import cell
from tile_compiler.evaluate.signals import PythonError
from tile_compiler.evaluate.values import DTypeName, NativeObject, Unknown
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir import arith
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.dtypes import INDEX_TYPES, parse_dtype
from tile_compiler.ir.expr import Binary, Call, Const, Expr, Load, Operator, constant
from tile_compiler.ir.printer import show
from tile_compiler.limits import MAX_INTEGER_BITS, MAX_ITEMS
from tile_compiler.ops.scalar_types import integers_only, operate

NAMES: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.MatMult: "matmul", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
}  # fmt: skip
_ON_HOST: dict[str, Callable[..., Any]] = {name: getattr(operator, f"__{name}__") for name in NAMES.values()}
_ON_DEVICE: dict[str, Operator] = {
    "add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "floordiv": "floordiv", "mod": "floormod",
    "lshift": "shl", "rshift": "shr", "and": "bitand", "or": "bitor", "xor": "bitxor",
    "lt": "lt", "le": "le", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne",
}  # fmt: skip
_CANNOT_GROW = frozenset({"add", "sub", "lt", "le", "gt", "ge", "eq", "ne", "and", "or", "xor"})
NO_POWER = "Device values have no `**`. Use `T.pow`, or multiply."
_MAX_LANES = 256
WIDE_FORMAT = re.compile(r"\d{4}|\*")
"""A field width that could ask for a huge string."""


def device_value(value: object) -> Expr | None:
    """The value as an operand on the device. A slice along the last axis is a vector."""
    if isinstance(value, Expr | int | float):
        if isinstance(value, int) and value.bit_length() > 64:
            raise Refusal("an integer does not fit in 64 bits")
        return arith.literal(value)
    if isinstance(value, Region):
        lanes = constant(value.extents[-1])
        if lanes and 0 < lanes <= _MAX_LANES and value.axes in ((), (len(value.extents) - 1,)):
            return Load(value.buffer, value.starts, lanes)
        return None
    return cell(value)


def binary(m: Machine, name: str, a: Any, b: Any) -> object:
    if type(a) is int and type(b) is int and name in _CANNOT_GROW:
        return _ON_HOST[name](a, b)
    if isinstance(a, Unknown) or isinstance(b, Unknown):
        return spread(a, b) if isinstance(a, Unknown) else spread(b, a)
    if isinstance(a, NativeObject) or isinstance(b, NativeObject):
        reflected = not isinstance(a, NativeObject)
        if name in ("eq", "ne") and not (b if reflected else a).compares:
            return (a is b) == (name == "eq")
        return b.operate(m, name, a, True) if reflected else a.operate(m, name, b, False)
    if isinstance(a, Expr | Buffer | Region) or isinstance(b, Expr | Buffer | Region):
        habits.check_arithmetic(m, name, a, b)
        left, right = device_value(a), device_value(b)
        if left is not None and right is not None:
            return _on_device(m, name, left, right, (a, b))
        if name in ("eq", "ne"):
            return (a is b) == (name == "eq")
        a, b = number(a), number(b)
        if isinstance(a, Expr | Buffer | Region) or isinstance(b, Expr | Buffer | Region):
            raise Refusal(f"arithmetic on {describe(a)} and {describe(b)} is not understood")
    return _on_host(m, name, a, b)


def _on_device(m: Machine, name: str, a: Expr, b: Expr, written: tuple[object, object]) -> object:
    if name not in _ON_DEVICE or name == "truediv" or a.dtype.is_float or b.dtype.is_float:
        if all(type(side) is Const or m.is_symbolic(side) for side in (a, b)):
            m.require((a, b))
            if name not in _ON_DEVICE or not (a.dtype.is_float or b.dtype.is_float):
                return _on_host(m, name, number(a), number(b))
        if name == "pow":
            raise Mistake("dtype-mismatch", NO_POWER, any_size=True)
        if name not in _ON_DEVICE:
            raise Refusal("`@` on device values is not understood")
        if name == "truediv" and a.dtype.kind == b.dtype.kind == "int":
            message = (
                f"`/` does not exist for the integers `{show(a)}` and `{show(b)}`. "
                "Use `//`, or cast one side to a float type."
            )
            raise Mistake("dtype-mismatch", message)
    if "handle" in (a.dtype.kind, b.dtype.kind) or (1 != a.dtype.lanes != b.dtype.lanes != 1):
        raise Refusal(f"arithmetic on {a.dtype} and {b.dtype} is not understood")
    if name in ("floordiv", "mod") and type(b) is Const and not b.value:
        raise PythonError("ZeroDivisionError", f"`{show(a)}` is divided by zero")
    if name == "lshift" and m.is_symbolic(b):
        m.require((b,))
    if name in ("lshift", "rshift", "and", "or", "xor") and a.dtype != b.dtype:
        m.require([side for side in (a, b) if m.is_symbolic(side)])  # A Python int would take the other's dtype.
    x, y = (given if type(given) is int else side for given, side in zip(written, (a, b), strict=True))
    result = operate(_ON_DEVICE[name], *((y, x) if name in ("gt", "ge") else (x, y)))
    check_size(result)
    if type(result) is Const and m.run and m.run.symbols:
        _rest_on_symbols(m, name, (a, b), bool(result.value))
    elif name == "floordiv" and m.run and m.is_symbolic(a) and constant(a % b) != 0:
        # Whether a remainder is left depends on the real value.
        m.taint |= {m.run.symbols[var] for var in a.vars}
    return result


def _rest_on_symbols(m: Machine, name: str, operands: tuple[Expr, Expr], holds: bool) -> None:
    """A result that follows from what we assume of a symbol, its range and its factor, is no better than a sample."""
    assert m.run
    symbolic = [side for side in operands if m.is_symbolic(side)]
    if name in ("lt", "le", "gt", "ge", "eq", "ne") and not (holds and isinstance(m.frame.node, ast.Assert)):
        m.require(symbolic)
    elif name in ("mod", "and", "floordiv", "rshift"):
        m.taint |= {m.run.symbols[var] for side in symbolic for var in side.vars}


def _on_host(m: Machine, name: str, a: Any, b: Any) -> object:
    if type(a) in CONTAINERS or type(b) in CONTAINERS or (name == "mod" and isinstance(a, str)):
        if name not in ("add", "mul"):
            held = m.contents((a, b))
            if unknown := first_unknown(held):
                return unknown
            if name in ("eq", "ne") and a != b and any(isinstance(item, Expr) for item in held):
                m.require(held)
                a, b = (type(side)(map(number, side)) if type(side) in (tuple, list) else side for side in (a, b))
    elif name in ("eq", "ne") and {type(a), type(b)} == {str, DTypeName}:
        a, b = parse_dtype(a), parse_dtype(b)
    _check_growth(name, a, b)
    result = attempt(_ON_HOST[name], a, b)
    check_size(result)
    if isinstance(result, str | tuple | list):
        m.spend_on(len(result))
    return result


def _check_growth(name: str, a: Any, b: Any) -> None:
    if isinstance(a, int) and isinstance(b, int):
        if (name == "pow" and (abs(a).bit_length() - 1) * b > MAX_INTEGER_BITS) or (
            name == "lshift" and b > MAX_INTEGER_BITS
        ):
            raise too_many_bits()
    elif name == "mul":
        items, count = (b, a) if isinstance(a, int) else (a, b)
        if isinstance(items, str | tuple | list) and isinstance(count, int) and len(items) * count > MAX_ITEMS:
            raise too_many_items()
    elif name == "mod" and isinstance(a, str) and WIDE_FORMAT.search(" ".join(re.findall(r"%[^a-zA-Z%]*", a))):
        raise too_many_items()


def attempt(function: Callable[..., Any], *args: object, **keywords: object) -> Any:
    """Calls one of Python's own functions on plain data."""
    try:
        return function(*args, **keywords)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise PythonError(type(error).__name__, str(error)[:200]) from None


def unary(m: Machine, name: str, value: object) -> object:
    if isinstance(value, Unknown):
        return value
    if isinstance(value, NativeObject):
        habits.check_called(m, value)
        return value.operate(m, name, None, False)
    habits.check_arithmetic(m, name, value)
    if isinstance(value, int | float) or (operand := device_value(value)) is None:
        return attempt(_ON_HOST[name], value)
    if name == "pos":
        return operand
    if name == "invert":
        integers_only("`~`", operand)
        return arith.negate(operand) if operand.dtype.kind == "bool" else Call("bitnot", (operand,), operand.dtype)
    if type(operand) is Const and operand.dtype.is_float:
        return Const(-operand.value, operand.dtype)
    return -operand if operand.dtype in INDEX_TYPES else Call("neg", (operand,), operand.dtype)


def compare(m: Machine, kind: type, a: object, b: object) -> object:
    if kind in (ast.Is, ast.IsNot):
        if unknown := first_unknown((a, b)):
            return type(unknown)(unknown.reason)
        return (a is b or (isinstance(a, str | int) and type(a) is type(b) and a == b)) == (kind is ast.Is)
    if kind in (ast.In, ast.NotIn):
        found = _contains(m, b, a)
        return found if isinstance(found, Unknown) else found == (kind is ast.In)
    return binary(m, NAMES[kind], a, b)


def _contains(m: Machine, container: object, item: object) -> bool | Unknown:
    if isinstance(container, NativeObject):
        container = list(container.items(m))
    held = m.contents((item, container if not isinstance(container, dict) else tuple(container)))
    if unknown := first_unknown(held):
        return unknown
    m.require(held)
    if habits.seeks_number(m, item, container):
        item = host_number(m, item, "Python's `in`", "It is always false here: join comparisons with `or`.")
    if isinstance(container, range) and not isinstance(number(item), int):
        return False
    return bool(attempt(operator.contains, container, number(item)))


def truth(m: Machine, value: object) -> bool | Expr | Unknown:
    """A condition as far as it is known now."""
    if type(value) is bool or isinstance(value, Unknown):
        return value
    if isinstance(value, NativeObject):
        return value.truth(m)
    if isinstance(value, Region | Buffer):
        value = device_value(value) or True
    if not isinstance(value, Expr):
        return bool(value)
    condition = arith.truth(value)
    if condition.lo == condition.hi or type(value) is Const:
        return bool(value.value if type(value) is Const else condition.lo)
    if m.is_symbolic(condition):
        m.require((condition,))
    return condition


def host_truth(m: Machine, value: object, where: str = "Python's `if`, `and`, `or` or `not`") -> bool | Unknown:
    """Truth where TileLang has not rewritten the code, and so Python itself must decide."""
    condition = truth(m, value)
    if not isinstance(condition, Expr):
        return condition
    if isinstance(condition, Binary) and condition.op in ("eq", "ne"):
        # TVM answers these by identity instead of refusing.
        return condition.op == "ne"
    raise only_on_device(m, condition, where, "Only kernels and `T.macro` functions can branch on it.")


def only_on_device(m: Machine, value: Expr, where: str, advice: str) -> Mistake | Refusal:
    m.require((value,))
    if not m.run:
        return Refusal(f"`{show(value)}` is known only on the device")
    message = f"`{show(value)}` is known only when the kernel runs, but {where} needs it now. {advice}"
    return Mistake("runtime-value-in-python", message, any_size=True)


def host_number(m: Machine, value: object, where: str, advice: str) -> Any:
    """The value, for a use that no device value can serve."""
    value = number(value)
    if isinstance(value, Expr):
        if value.pure and value.lo == value.hi:
            return value.lo
        raise only_on_device(m, value, where, advice)
    return value
