"""Builds expressions of any dtype, with TileLang's promotion, and folds what is already known."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from tile_compiler.ir.dtypes import BOOL, FLOAT32, INDEX_TYPES, INT32, DType, promote
from tile_compiler.ir.expr import (
    FALSE,
    ONE,
    TRUE,
    Address,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Index,
    Load,
    Operator,
    Select,
    Sum,
    Var,
    constant,
    index,
    linear,
    terms_of,
)

Scalar = Expr | int | float

COMPARISONS = ("lt", "le", "eq", "ne")

_FOLD: dict[Operator, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "floormod": operator.mod,
    "truncdiv": lambda a, b: a // b if a * b >= 0 else -(-a // b),
    "truncmod": lambda a, b: a % abs(b) if a >= 0 else -(-a % abs(b)),
    "min": min,
    "max": max,
    "bitand": operator.and_,
    "bitor": operator.or_,
    "bitxor": operator.xor,
    "shl": operator.lshift,
    "shr": operator.rshift,
}
_DIVISIONS = ("floordiv", "floormod", "truncdiv", "truncmod")


def literal(value: Scalar) -> Expr:
    """A Python number as TileLang types it: bool, int32 (int64 if it must be) or float32."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, bool):
        return TRUE if value else FALSE
    return index(value) if isinstance(value, int) else Const(value, FLOAT32)


def _wrapped(value: int, dtype: DType) -> Const:
    least, greatest = dtype.limits
    return Const((value - least) % (greatest - least + 1) + least, dtype)


def cast(value: Scalar, dtype: DType) -> Expr:
    value = literal(value)
    if value.dtype == dtype:
        return value
    if isinstance(value, Const) and dtype.lanes == value.dtype.lanes == 1:
        if dtype == BOOL:
            return literal(bool(value.value))
        # A narrow float constant is rounded first, and rounding is left to whoever computes with it.
        if not value.dtype.is_float or value.dtype.bits >= 32:
            if dtype.is_float:
                return Const(value.value, dtype)
            if dtype.is_integer and math.isfinite(value.value):
                return _wrapped(int(value.value), dtype)
    if dtype in INDEX_TYPES:
        least, greatest = dtype.limits
        fits = least <= value.lo and value.hi <= greatest
        if value.dtype in INDEX_TYPES and (fits or dtype != INT32):
            terms, offset = terms_of(value)
            if dtype != INT32 or all(atom.dtype == INT32 for atom, _ in terms):
                return linear(terms, offset, dtype)
        elif fits and isinstance(value, Cast) and value.value.dtype in INDEX_TYPES and _keeps_value(value):
            return cast(value.value, dtype)
    return Cast(value, dtype)


def _keeps_value(node: Cast) -> bool:
    least, greatest = node.dtype.limits
    return node.dtype.is_integer and least <= node.value.lo and node.value.hi <= greatest


def binary(op: Operator, a: Scalar, b: Scalar) -> Expr:
    a, b = literal(a), literal(b)
    if op in ("and", "or"):
        return all_of((a, b)) if op == "and" else any_of((a, b))
    dtype = promote(a.dtype, b.dtype)
    a, b = cast(a, dtype), cast(b, dtype)
    if op in COMPARISONS:
        return _compare(op, a, b)
    if dtype in INDEX_TYPES and (simplified := _index_operator(op, a, b)):
        return simplified
    if dtype.is_integer and dtype.lanes == 1 and op in _FOLD and isinstance(a, Const) and isinstance(b, Const):
        undefined = (op in _DIVISIONS and b.lo == 0) or (op in ("shl", "shr") and not 0 <= b.lo < dtype.bits)
        if not undefined:
            return _wrapped(_FOLD[op](a.lo, b.lo), dtype)
    return Binary(op, a, b, dtype)


def _index_operator(op: Operator, a: Expr, b: Expr) -> Expr | None:
    known = constant(b)
    match op:
        case "add":
            return a + b
        case "sub":
            return a - b
        case "mul":
            return a * b
        case "floordiv" | "truncdiv" if op == "floordiv" or (a.lo >= 0 and b.lo >= 0):
            return a // b
        case "floormod" | "truncmod" if op == "floormod" or (a.lo >= 0 and b.lo >= 0):
            return a % b
        case "min" | "max":
            gap = a - b
            if gap.hi <= 0 or gap.lo >= 0:
                return a if (gap.hi <= 0) == (op == "min") else b
        case "shr" if known is not None and 0 <= known < 31:
            return a // (1 << known)
        # A shift that may overflow is a bit trick, which must wrap.
        case "shl" if known is not None and 0 <= known < 31 and max(-a.lo, a.hi) << known <= a.dtype.limits[1]:
            return a * (1 << known)
        case "bitand" if known is not None and 0 <= known < 1 << 30 and not known & (known + 1):
            return a % (known + 1)
        case "bitxor" | "bitor" if known == 0 or constant(a) == 0:
            return a + b
    return None


def _compare(op: Operator, a: Expr, b: Expr) -> Expr:
    if not a.dtype.is_float and a.dtype.lanes == 1:
        gap = a - b if a.dtype in INDEX_TYPES else None
        lo, hi = (gap.lo, gap.hi) if gap else (a.lo - b.hi, a.hi - b.lo)
        if op == "lt" and (hi < 0 or lo >= 0):
            return literal(hi < 0)
        if op == "le" and (hi <= 0 or lo > 0):
            return literal(hi <= 0)
        if op in ("eq", "ne") and (lo == hi or lo > 0 or hi < 0):
            return literal((lo == hi == 0) == (op == "eq"))
    return Binary(op, a, b, BOOL.with_lanes(a.dtype.lanes))


def truth(value: Scalar) -> Expr:
    value = literal(value)
    return value if value.dtype.kind == "bool" else binary("ne", value, cast(0, value.dtype))


def negate(value: Scalar) -> Expr:
    """Logical `not`."""
    value = truth(value)
    if isinstance(value, Const):
        return literal(not value.value)
    if isinstance(value, Binary) and value.op in ("eq", "ne"):
        return Binary("ne" if value.op == "eq" else "eq", value.a, value.b, value.dtype)
    if isinstance(value, Binary) and value.op in ("lt", "le") and not value.a.dtype.is_float:  # NaN fails both
        return Binary("le" if value.op == "lt" else "lt", value.b, value.a, value.dtype)
    if isinstance(value, Call) and value.name == "not":
        return value.operands[0]
    return Call("not", (value,), value.dtype)


def _connect(op: Operator, conditions: Iterable[Scalar], neutral: Expr, deciding: Expr) -> Expr:
    result = neutral
    for condition in dict.fromkeys(map(truth, conditions)):
        if condition is deciding:
            return deciding
        if condition is not neutral:
            result = condition if result is neutral else Binary(op, result, condition, condition.dtype)
    return result


def all_of(conditions: Iterable[Scalar]) -> Expr:
    return _connect("and", conditions, TRUE, FALSE)


def any_of(conditions: Iterable[Scalar]) -> Expr:
    return _connect("or", conditions, FALSE, TRUE)


def conjuncts(condition: Expr) -> Iterator[Expr]:
    if isinstance(condition, Binary) and condition.op == "and":
        yield from conjuncts(condition.a)
        yield from conjuncts(condition.b)
    elif condition is not TRUE:
        yield condition


def select(condition: Scalar, then: Scalar, otherwise: Scalar) -> Expr:
    condition, then, otherwise = truth(condition), literal(then), literal(otherwise)
    dtype = promote(then.dtype, otherwise.dtype)
    then, otherwise = cast(then, dtype), cast(otherwise, dtype)
    if isinstance(condition, Const) or then is otherwise:
        return otherwise if condition is FALSE else then
    return Select(condition, then, otherwise)


def ceildiv(a: Index, b: Index) -> Expr:
    return linear(((a, 1), (b, 1)), -1) // b


def product(values: Iterable[Index]) -> Expr:
    return math.prod(values, start=ONE)  # type: ignore[return-value]


def counter(name: str, extent: Index, start: Index = 0) -> Var:
    """A variable that runs over `start .. start + extent - 1`."""
    start = index(start)
    last = start + extent - 1
    return Var(name, last.dtype, (start.lo, max(start.lo, min(last.hi, last.dtype.limits[1]))))


def named(name: str, value: Expr) -> Var:
    """A variable for a `Let` of this value, which keeps what is known about it."""
    return Var(name, value.dtype, (value.lo, value.hi), value.factor)


def unflatten(flat: Index, extents: Sequence[Index]) -> tuple[Expr, ...]:
    """Row-major coordinates. The first is not reduced, so a position past the end stays past the end."""
    rest, coordinates = index(flat), []
    for extent in reversed(extents[1:]):
        coordinates.append(rest % extent)
        rest //= extent
    return (rest, *reversed(coordinates)) if extents else ()


def rebuild(node: Expr, operands: tuple[Expr, ...]) -> Expr:
    """The node over other operands, simplified again."""
    if operands == node.operands:
        return node
    match node:
        case Sum():
            return linear(zip(operands, [scale for _, scale in node.terms], strict=True), node.constant, node.dtype)
        case Binary():
            result = binary(node.op, *operands)
            return cast(result, node.dtype) if result.dtype == INT32 else result
        case Cast():
            return cast(operands[0], node.dtype)
        case Select():
            return select(*operands)
        case Load():
            return Load(node.buffer, operands, node.lanes)
        case Address():
            return Address(node.buffer, operands, node.access)
        case Call(name="not"):
            return negate(operands[0])
        case Call():
            bounds = None if (node.lo, node.hi) == node.dtype.limits else (node.lo, node.hi)
            return Call(node.name, operands, node.dtype, node.functional, bounds)
    raise AssertionError(f"{type(node).__name__} has no operands")


def substitute(node: Expr, values: Mapping[Var, Expr]) -> Expr:
    done: dict[Expr, Expr] = {}

    def visit(part: Expr) -> Expr:
        if part.vars.isdisjoint(values):
            return part
        if type(part) is Var:
            return values[part]
        if part not in done:
            done[part] = rebuild(part, tuple([visit(operand) for operand in part.operands]))
        return done[part]

    return visit(node)


def transform(node: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Applies `change` to every distinct node, operands first."""
    done: dict[Expr, Expr] = {}

    def visit(part: Expr) -> Expr:
        if part not in done:
            done[part] = change(rebuild(part, tuple([visit(operand) for operand in part.operands])))
        return done[part]

    return visit(node)


def walk(node: Expr, *, skip_pure: bool = False) -> Iterator[Expr]:
    """Every distinct node, parents first. `skip_pure` leaves out what can hold no load, address or unknown."""
    seen = set()
    pending = [node]
    while pending:
        part = pending.pop()
        if part not in seen and not (skip_pure and part.pure):
            seen.add(part)
            yield part
            pending.extend(reversed(part.operands))


def loads(node: Expr) -> list[Load]:
    return [part for part in walk(node, skip_pure=True) if type(part) is Load]
