"""Expression nodes, and the index arithmetic that simplifies them as they are built.

Nodes are immutable and interned, so equal expressions are one object and `is` compares them. Each knows
an interval `lo..hi` that holds its value, and a `factor` that divides it.

An int32 or int64 expression is an *index*. It is kept as `constant + sum(coefficient * atom)`, where an
atom is anything else: a variable, a load, a quotient. With `i` in 0..7 and `j` in 0..3,

    (i * 4 + j) // 4  is  i,        (i * 4 + j) % 4  is  j,        x // 8 * 8 + x % 8  is  x.

Indices are mathematical integers. Their dtype is the least width to compute them in, and a back end widens
one whose interval does not fit. `//` and `%` round down. The operators `+ - * // %` build indices; `arith`
builds everything else, with TileLang's type promotion.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from math import gcd
from typing import TYPE_CHECKING, Literal, cast
from weakref import WeakValueDictionary

from tile_compiler.ir.dtypes import BOOL, HANDLE, INDEX_TYPES, INT32, INT64, DType
from tile_compiler.ir.intervals import binary_range

if TYPE_CHECKING:
    from tile_compiler.ir.buffers import Buffer

Operator = Literal[
    "add", "sub", "mul", "div", "floordiv", "floormod", "truncdiv", "truncmod", "min", "max",
    "bitand", "bitor", "bitxor", "shl", "shr", "lt", "le", "eq", "ne", "and", "or",
]  # fmt: skip

_interned: WeakValueDictionary[object, Expr] = WeakValueDictionary()
_serials = itertools.count(1)
_NO_VARS: frozenset[Var] = frozenset()
_MAX_DISTRIBUTED_TERMS = 16


class Expr:
    __slots__ = ("__weakref__", "dtype", "factor", "hi", "lo", "operands", "order", "pure", "size", "vars")

    dtype: DType
    operands: tuple[Expr, ...]
    lo: int
    hi: int
    factor: int
    vars: frozenset[Var]
    pure: bool
    """The value depends on its variables alone: no memory, no other thread, nothing unknown."""
    size: int
    """Nodes when written out, which can be exponential in the number of distinct ones."""
    order: int
    """Sorts terms by their youngest variable, so that printed indices read from the outer loop inwards."""

    def _set(self, dtype: DType, operands: tuple[Expr, ...], bounds: tuple[int, int], pure: bool = True) -> None:
        self.dtype = dtype
        self.operands = operands
        self.lo, self.hi = bounds
        self.factor = 1
        size, order, variables = 1, 0, _NO_VARS
        for operand in operands:
            size += operand.size
            pure = pure and operand.pure
            if operand.order > order:
                order = operand.order
            if operand.vars:
                variables = variables | operand.vars if variables else operand.vars
        self.size, self.order, self.vars, self.pure = size, order, variables, pure

    def __add__(self, other: Index) -> Expr:
        return linear(((self, 1), (other, 1)))

    __radd__ = __add__

    def __sub__(self, other: Index) -> Expr:
        return linear(((self, 1), (other, -1)))

    def __rsub__(self, other: int) -> Expr:
        return linear(((self, -1),), other)

    def __neg__(self) -> Expr:
        return linear(((self, -1),))

    def __mul__(self, other: Index) -> Expr:
        return linear(((self, other),)) if isinstance(other, int) else _multiply(index(self), index(other))

    __rmul__ = __mul__

    def __floordiv__(self, other: Index) -> Expr:
        return _divide(index(self), index(other))

    def __mod__(self, other: Index) -> Expr:
        return _modulo(index(self), index(other))


Index = Expr | int


class Const(Expr):
    __slots__ = ("value",)
    value: int | float

    def __new__(cls, value: int | float, dtype: DType) -> Const:
        value = float(value) if dtype.kind == "float" else int(value)
        key = (value.hex() if isinstance(value, float) else value, dtype)  # hex keeps -0.0 and NaN apart
        node = cast("Const | None", _interned.get(key))
        if node is None:
            node = _interned[key] = object.__new__(cls)
            node.value = value
            node._set(dtype, (), dtype.limits if isinstance(value, float) else (value, value))
            if isinstance(value, int):
                node.factor = abs(value)
        return node


class Var(Expr):
    """Bound once, by a loop, a launch, a `Let` or the kernel's signature. Two variables may share a name."""

    __slots__ = ("name",)

    def __init__(self, name: str, dtype: DType = INT32, bounds: tuple[int, int] | None = None, factor: int = 1) -> None:
        self._set(dtype, (), bounds or dtype.limits)
        self.name = name
        self.factor = factor or 1
        self.order = next(_serials)
        self.vars = frozenset((self,))


class Sum(Expr):
    """`constant + sum(coefficient * atom)`. Built by `linear`."""

    __slots__ = ("constant", "terms")
    constant: int
    terms: tuple[tuple[Expr, int], ...]

    def __new__(cls, terms: dict[Expr, int], constant: int, dtype: DType) -> Sum:
        key = (frozenset(terms.items()), constant, dtype)
        node = cast("Sum | None", _interned.get(key))
        if node is None:
            node = _interned[key] = object.__new__(cls)
            node.constant = constant
            node.terms = tuple(sorted(terms.items(), key=lambda term: (-abs(term[1]), term[0].order)))
            node._set(dtype, tuple([atom for atom, _ in node.terms]), _range(node.terms, constant))
            node.factor = gcd(constant, *[atom.factor * coefficient for atom, coefficient in node.terms])
        return node


class Binary(Expr):
    """Built by the index operators or `arith.binary`. `and` and `or` evaluate their right side lazily."""

    __slots__ = ("a", "b", "op")
    op: Operator
    a: Expr
    b: Expr

    def __new__(cls, op: Operator, a: Expr, b: Expr, dtype: DType) -> Binary:
        key = (op, a, b, dtype)
        node = cast("Binary | None", _interned.get(key))
        if node is None:
            node = _interned[key] = object.__new__(cls)
            node.op, node.a, node.b = op, a, b
            bounds = binary_range(op, a.lo, a.hi, b.lo, b.hi) if dtype.is_integer else None
            exact = bounds is not None and ((dtype in INDEX_TYPES and op != "shl") or _fits(bounds, dtype))
            node._set(dtype, (a, b), bounds if bounds and exact else dtype.limits)
            if exact and op == "mul":
                node.factor = a.factor * b.factor
            elif exact and op in ("floormod", "min", "max"):
                node.factor = gcd(a.factor, b.factor)
            elif exact and op in ("bitxor", "bitor"):
                node.factor = gcd(a.factor, b.factor, 1 << 32)
        return node


class Cast(Expr):
    """A conversion of the value. Built by `arith.cast`."""

    __slots__ = ("value",)
    value: Expr

    def __new__(cls, value: Expr, dtype: DType) -> Cast:
        key = (value, dtype)
        node = cast("Cast | None", _interned.get(key))
        if node is None:
            node = _interned[key] = object.__new__(cls)
            node.value = value
            exact = dtype.is_integer and _fits((value.lo, value.hi), dtype)
            node._set(dtype, (value,), (value.lo, value.hi) if exact else dtype.limits)
            if exact:
                node.factor = value.factor
        return node


class Select(Expr):
    """Evaluates only the chosen side. Built by `arith.select`."""

    __slots__ = ("condition", "otherwise", "then")
    condition: Expr
    then: Expr
    otherwise: Expr

    def __new__(cls, condition: Expr, then: Expr, otherwise: Expr) -> Select:
        key = (cls, condition, then, otherwise)
        node = cast("Select | None", _interned.get(key))
        if node is None:
            node = _interned[key] = object.__new__(cls)
            node.condition, node.then, node.otherwise = condition, then, otherwise
            bounds = min(then.lo, otherwise.lo), max(then.hi, otherwise.hi)
            node._set(then.dtype, (condition, then, otherwise), bounds)
            node.factor = gcd(then.factor, otherwise.factor)
        return node


class Load(Expr):
    """One element, or with `lanes` that many consecutive ones along the last axis, as a vector."""

    __slots__ = ("buffer", "lanes")
    buffer: Buffer
    lanes: int

    def __new__(cls, buffer: Buffer, indices: tuple[Expr, ...], lanes: int = 1) -> Load:
        key = (cls, buffer, indices, lanes)
        node = cast("Load | None", _interned.get(key))
        if node is None:
            node = _interned[key] = object.__new__(cls)
            node.buffer, node.lanes = buffer, lanes
            dtype = buffer.dtype if lanes == 1 else buffer.dtype.with_lanes(buffer.dtype.lanes * lanes)
            node._set(dtype, indices, dtype.limits, pure=False)
        return node

    @property
    def indices(self) -> tuple[Expr, ...]:
        return self.operands


class Address(Expr):
    """A pointer to an element, through which the callee may touch any of the buffer as `access` says."""

    __slots__ = ("access", "buffer")

    def __init__(self, buffer: Buffer, indices: tuple[Expr, ...], access: Literal["r", "w", "rw"] = "rw") -> None:
        self._set(HANDLE, indices, HANDLE.limits, pure=False)
        self.buffer = buffer
        self.access = access

    @property
    def indices(self) -> tuple[Expr, ...]:
        return self.operands


class Call(Expr):
    """An intrinsic, by the name that `tilelang.language` gives it, or `not`, `neg` or `bitnot`.

    Only a `functional` call, whose result follows from its operands, is interned.
    """

    __slots__ = ("functional", "name")
    name: str
    functional: bool

    def __new__(
        cls,
        name: str,
        operands: tuple[Expr, ...],
        dtype: DType,
        functional: bool = True,
        bounds: tuple[int, int] | None = None,
    ) -> Call:
        key = (cls, name, operands, dtype, bounds)
        node = cast("Call | None", _interned.get(key)) if functional else None
        if node is None:
            node = object.__new__(cls)
            node.name, node.functional = name, functional
            node._set(dtype, operands, bounds or dtype.limits, functional)
            if functional:
                _interned[key] = node
        return node


class Text(Expr):
    """A string operand, such as the name of an external function. It is the user's text: quote it."""

    __slots__ = ("value",)

    def __init__(self, value: str) -> None:
        self._set(HANDLE, (), HANDLE.limits)
        self.value = value


class Unknown(Expr):
    """A value that we could not work out, or whose mistake is already reported. Nothing is proved of it."""

    __slots__ = ()

    def __init__(self, dtype: DType = INT32) -> None:
        self._set(dtype, (), dtype.limits, pure=False)


def _fits(bounds: tuple[int, int], dtype: DType) -> bool:
    least, greatest = dtype.limits
    return least <= bounds[0] and bounds[1] <= greatest


def _range(terms: Iterable[tuple[Expr, int]], constant: int) -> tuple[int, int]:
    lo = hi = constant
    for atom, coefficient in terms:
        if coefficient > 0:
            lo += coefficient * atom.lo
            hi += coefficient * atom.hi
        else:
            lo += coefficient * atom.hi
            hi += coefficient * atom.lo
    return lo, hi


def _integer(value: int, dtype: DType = INT32) -> Const:
    return Const(value, dtype if -(1 << 31) <= value < 1 << 31 else INT64)


def index(value: Index) -> Expr:
    """A Python int, a bool or a narrower or unsigned integer, as an index."""
    if isinstance(value, int):
        return _integer(value)
    if value.dtype in INDEX_TYPES:
        return value
    if value.dtype.is_float:
        raise TypeError(f"{value.dtype} is not an index type")
    if value.lo == value.hi and value.pure:
        return _integer(value.lo)
    return Cast(value, INT32 if _fits((value.lo, value.hi), INT32) else INT64)


def constant(value: Index) -> int | None:
    """The value of an integer or boolean that is known now."""
    if isinstance(value, int):
        return value
    return value.lo if value.lo == value.hi else None


def terms_of(value: Expr) -> tuple[tuple[tuple[Expr, int], ...], int]:
    """An index as its `(atom, coefficient)` pairs, largest coefficient first, and its constant."""
    if isinstance(value, Sum):
        return value.terms, value.constant
    return ((), value.lo) if isinstance(value, Const) else (((value, 1),), 0)


def linear(parts: Iterable[tuple[Index, int]], offset: int = 0, dtype: DType = INT32) -> Expr:
    """`offset + sum(value * scale)` in one step, which is much quicker than a chain of operators."""
    terms: dict[Expr, int] = {}
    for value, scale in parts:
        if isinstance(value, int):
            offset += value * scale
            continue
        if value.dtype != INT32:
            value = index(value)
            if value.dtype == INT64:
                dtype = INT64
        if type(value) is Sum:
            offset += value.constant * scale
            for atom, coefficient in value.terms:
                terms[atom] = terms.get(atom, 0) + coefficient * scale
        elif value.lo == value.hi and value.pure:
            offset += value.lo * scale
        else:
            terms[value] = terms.get(value, 0) + scale
    if 0 in terms.values():
        terms = {atom: coefficient for atom, coefficient in terms.items() if coefficient}
    if not terms:
        return _integer(offset, dtype)
    if len(terms) == 1:
        ((atom, coefficient),) = terms.items()
        if coefficient == 1 and not offset and atom.dtype == dtype:
            return atom
    elif joined := _join_digits(terms):
        return linear(joined, offset, dtype)
    return Sum(terms, offset, dtype)


def _join_digits(terms: dict[Expr, int]) -> list[tuple[Expr, int]] | None:
    """Undoes one split: `x // n * n + x % n` is `x`, and `x // n % m * n + x % n` is `x % (n * m)`."""
    for low, scale in terms.items():
        if type(low) is not Binary or low.op != "floormod" or type(low.b) is not Const or low.b.lo <= 0:
            continue
        base = low.b.lo
        for high, coefficient in terms.items():
            if coefficient != scale * base or type(high) is not Binary:
                continue
            quotient = _divide(low.a, low.b)
            if high is quotient:
                whole = low.a
            elif high.op == "floormod" and high.a is quotient and type(high.b) is Const and high.b.lo > 0:
                whole = low.a % (base * high.b.lo)
            else:
                continue
            return [(whole, scale), *(term for term in terms.items() if term[0] is not low and term[0] is not high)]
    return None


def _wider(a: Expr, b: Expr) -> DType:
    return INT32 if a.dtype == b.dtype == INT32 else INT64


def _multiply(a: Expr, b: Expr) -> Expr:
    dtype = _wider(a, b)
    if isinstance(b, Const):
        return linear(((a, b.lo),), 0, dtype)
    if isinstance(a, Const):
        return linear(((b, a.lo),), 0, dtype)
    (left, left_constant), (right, right_constant) = terms_of(a), terms_of(b)
    if len(left) * len(right) > _MAX_DISTRIBUTED_TERMS:
        return Binary("mul", a, b, dtype)
    # Multiplying out lets `(i + 1) * n - i * n` cancel, which is how slices get their extents.
    parts = [(a, right_constant), (b, left_constant)]
    for (x, p), (y, q) in itertools.product(left, right):
        parts.append((Binary("mul", x, y, dtype) if x.order >= y.order else Binary("mul", y, x, dtype), p * q))
    return linear(parts, -left_constant * right_constant, dtype)


def _split(value: Expr, base: int) -> tuple[Expr, Expr]:
    """`(q, r)` with `value == q * base + r`, where `q` takes the terms that `base` divides."""
    terms, offset = terms_of(value)
    quotient = linear([(atom, scale // base) for atom, scale in terms if not scale % base], offset // base, value.dtype)
    return quotient, linear([term for term in terms if term[1] % base], offset % base, value.dtype)


def _low_digit(value: Expr, divisor: int) -> int | None:
    """The largest proper factor of `divisor` such that the terms it does not divide never carry into it."""
    terms, offset = terms_of(value)
    for base in sorted({gcd(divisor, scale) for _, scale in terms} - {1, divisor}, reverse=True):
        lo, hi = _range([term for term in terms if term[1] % base], offset % base)
        if lo >= 0 and hi < base:
            return base
    return None


def _by_constant(value: Expr, op: Operator) -> tuple[Expr, int] | None:
    """`(x, n)` if the value is `x op n` for a positive constant."""
    if isinstance(value, Binary) and value.op == op and isinstance(value.b, Const) and value.b.lo > 0:
        return value.a, value.b.lo
    return None


def _divide(a: Expr, b: Expr) -> Expr:
    dtype = _wider(a, b)
    if not isinstance(b, Const) or b.lo == 0:
        if b.lo > 0 and a.lo >= 0 and a.hi < b.lo:
            return Const(0, dtype)
        return Binary("floordiv", a, b, dtype)
    n = b.lo
    if n < 0:
        return _divide(-a, -b)
    if a.lo // n == a.hi // n:
        return _integer(a.lo // n, dtype)
    whole, rest = _split(a, n)
    if rest.lo // n == rest.hi // n:
        part: Index = rest.lo // n
    elif base := _low_digit(rest, n):
        part = _split(rest, base)[0] // (n // base)
    elif inner := _by_constant(rest, "floordiv"):
        part = inner[0] // (inner[1] * n)
    elif (inner := _by_constant(rest, "floormod")) and inner[1] % n == 0:
        part = inner[0] // n % (inner[1] // n)
    else:
        part = Binary("floordiv", rest, _integer(n), rest.dtype)
    return linear(((whole, 1), (part, 1)), 0, dtype)


def _modulo(a: Expr, b: Expr) -> Expr:
    dtype = _wider(a, b)
    if not isinstance(b, Const) or b.lo == 0:
        return a if a.lo >= 0 and a.hi < b.lo else Binary("floormod", a, b, dtype)
    n = b.lo
    if n < 0:
        return -_modulo(-a, -b)
    if a.lo // n == a.hi // n:
        return linear(((a, 1),), -(a.lo // n) * n, dtype)
    terms, offset = terms_of(a)
    rest = linear([(atom, scale) for atom, scale in terms if scale * atom.factor % n], offset % n, dtype)
    if rest.lo // n == rest.hi // n:
        return rest - rest.lo // n * n
    if base := _low_digit(rest, n):
        high, low = _split(rest, base)
        return linear(((high % (n // base), base), (low, 1)), 0, dtype)
    for atom, scale in terms_of(rest)[0]:
        # An inner remainder changes its operand only by a multiple of its own modulus.
        if (inner := _by_constant(atom, "floormod")) and inner[1] * scale % n == 0:
            return linear(((rest, 1), (atom, -scale), (inner[0], scale))) % n
    return Binary("floormod", rest, _integer(n), dtype)


ZERO, ONE = Const(0, INT32), Const(1, INT32)
TRUE, FALSE = Const(1, BOOL), Const(0, BOOL)
