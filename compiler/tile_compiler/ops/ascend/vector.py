"""`T.tile.*`: one vector instruction over runs of UB. Every region here is contiguous (see `runs`)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import binary, cast, counter, select
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.dtypes import FLOAT32, INT32, UINT8
from tile_compiler.ir.expr import ZERO, Call, Expr, Load, Operator, index
from tile_compiler.ir.statements import Access, Allocate, Block, For, If, Op, Store
from tile_compiler.ops.ascend.runs import first_element, flat_view, nth
from tile_compiler.ops.fill import Fill
from tile_compiler.ops.operands import loop_over

FLOATS = ("float16", "float32")
NUMBERS = (*FLOATS, "int16", "int32")
WORDS = ("int16", "uint16", "int32", "uint32")
REPEAT = 256
"""The bytes that a vector instruction handles in one step."""
SORT_GROUP = 32
PATTERNS = {"P0101": (2, 0), "P1010": (2, 1), "P0001": (4, 0), "P0010": (4, 1), "P0100": (4, 2), "P1000": (4, 3)}
PATTERNS["P1111"] = 1, 0
"""The period and first element of each of `GatherMask`'s patterns, in the order of their numbers."""


class Function(NamedTuple):
    formula: Callable[[Expr, Expr], Expr]
    dtypes: tuple[str, ...]
    """Those that A2 and A3 have it for."""
    instruction: str | None = None
    """AscendC's name, where one instruction does it with every operand a tensor."""
    with_scalar: str | None = None
    accumulates: bool = False
    """The result is added to the target."""


def _operator(op: Operator) -> Callable[[Expr, Expr], Expr]:
    return lambda a, b: binary(op, a, b)


def _call(name: str) -> Callable[[Expr, Expr], Expr]:
    return lambda a, _: Call(name, (a,), a.dtype)


def _over_one_plus_exp(top: Expr, x: Expr) -> Expr:
    power = Call("exp", (binary("mul", x, cast(-1, x.dtype)),), x.dtype)
    return binary("div", top, binary("add", power, cast(1, x.dtype)))


FUNCTIONS = {
    "add": Function(_operator("add"), NUMBERS, "Add", "Adds"),
    "sub": Function(_operator("sub"), NUMBERS, "Sub"),
    "mul": Function(_operator("mul"), NUMBERS, "Mul", "Muls"),
    "div": Function(_operator("div"), FLOATS, "Div"),
    "max": Function(_operator("max"), NUMBERS, "Max", "Maxs"),
    "min": Function(_operator("min"), NUMBERS, "Min", "Mins"),
    "bitwise_and": Function(_operator("bitand"), ("int16", "uint16"), "And"),
    "bitwise_or": Function(_operator("bitor"), ("int16", "uint16"), "Or"),
    "bitwise_xor": Function(_operator("bitxor"), ("int16", "uint16")),
    "bitwise_not": Function(_call("bitnot"), ("int16", "uint16"), "Not"),
    "bitwise_lshift": Function(_operator("shl"), WORDS, with_scalar="ShiftLeft"),
    "bitwise_rshift": Function(_operator("shr"), WORDS, with_scalar="ShiftRight"),
    "exp": Function(_call("exp"), FLOATS, "Exp"),
    "ln": Function(_call("log"), FLOATS, "Ln"),
    "abs": Function(_call("abs"), FLOATS, "Abs"),
    "sqrt": Function(_call("sqrt"), FLOATS, "Sqrt"),
    "rsqrt": Function(_call("rsqrt"), FLOATS, "Rsqrt"),
    "sin": Function(_call("sin"), FLOATS),
    "cos": Function(_call("cos"), FLOATS),
    "pow": Function(lambda a, b: Call("pow", (a, b), a.dtype), (*FLOATS, "int32")),
    "reciprocal": Function(lambda a, _: binary("div", cast(1, a.dtype), a), FLOATS, "Reciprocal"),
    "relu": Function(lambda a, _: binary("max", a, cast(0, a.dtype)), (*FLOATS, "int32"), "Relu"),
    "sigmoid": Function(lambda a, _: _over_one_plus_exp(cast(1, a.dtype), a), FLOATS),
    "silu": Function(lambda a, _: _over_one_plus_exp(a, a), FLOATS),
    "leaky_relu": Function(
        lambda a, b: select(binary("lt", a, cast(0, a.dtype)), binary("mul", a, b), a), FLOATS, with_scalar="LeakyRelu"
    ),
    "axpy": Function(_operator("mul"), FLOATS, with_scalar="Axpy", accumulates=True),
    "mul_add_dst": Function(_operator("mul"), FLOATS, "MulAddDst", accumulates=True),
}

_ROUNDINGS = {
    "CAST_NONE": "nearbyint",
    "CAST_RINT": "nearbyint",
    "CAST_FLOOR": "floor",
    "CAST_CEIL": "ceil",
    "CAST_ROUND": "round_ties_away_from_zero",
    "CAST_TRUNC": "trunc",
}
ROUNDING_MODES = (*_ROUNDINGS, "CAST_ODD")
COMPARISONS: dict[str, tuple[Operator, bool]] = {
    "EQ": ("eq", False),
    "NE": ("ne", False),
    "LT": ("lt", False),
    "LE": ("le", False),
    "GT": ("lt", True),
    "GE": ("le", True),
}
"""The operator, and whether its operands are swapped."""
SELECT_MODES = ("VSEL_CMPMASK_SPR", "VSEL_TENSOR_SCALAR_MODE", "VSEL_TENSOR_TENSOR_MODE")


def _at(operand: Region | Expr, position: Expr) -> Expr:
    return nth(operand, position) if isinstance(operand, Region) else operand


@dataclass(eq=False, repr=False)
class VectorOp(Op):
    function: str
    dst: Region

    @property
    def name(self) -> str:
        return f"T.tile.{self.function}"

    def sources(self) -> Iterator[Access]:
        for field, value in vars(self).items():
            if isinstance(value, Region) and field != "dst":
                yield Access(value, "read")

    def operands(self) -> tuple[Access, ...]:
        return (*self.sources(), Access(self.dst, "write", part="dst"))

    def element(self, position: Expr) -> Expr:
        """What `dst` gets at this position."""
        raise NotImplementedError

    def expand(self) -> Block:
        def body(at: tuple[Expr, ...]) -> Block:
            target = nth(self.dst, at[0])
            return (Store(self.origin, target.buffer, target.indices, cast(self.element(at[0]), target.dtype)),)

        return loop_over(self.origin, (self.dst.size,), body)


@dataclass(eq=False, repr=False)
class Elementwise(VectorOp):
    a: Region
    b: Region | Expr | None = None

    def sources(self) -> Iterator[Access]:
        yield from super().sources()
        if FUNCTIONS[self.function].accumulates:
            yield Access(self.dst, "read", part="dst")

    def element(self, position: Expr) -> Expr:
        function, dtype = FUNCTIONS[self.function], self.dst.buffer.dtype
        a, b = (cast(_at(operand, position), dtype) for operand in (self.a, self.b or self.a))
        value = function.formula(a, b)
        return binary("add", nth(self.dst, position), value) if function.accumulates else value


@dataclass(eq=False, repr=False)
class Convert(VectorOp):
    """An integer result saturates. Between floats of one type, the value is rounded to a whole number."""

    src: Region
    mode: str

    def element(self, position: Expr) -> Expr:
        value, source, target = _at(self.src, position), self.src.buffer.dtype, self.dst.buffer.dtype
        if source.is_float and (target.is_integer or target == source) and self.mode in _ROUNDINGS:
            value = Call(_ROUNDINGS[self.mode], (cast(value, FLOAT32),), FLOAT32)
        elif (
            target.is_float and target.bits <= source.bits and self.mode not in ("CAST_NONE", "CAST_RINT", "CAST_ROUND")
        ):
            raise Refusal(f"`{self.name}` to {target} with `{self.mode}` is not supported", self.origin)
        if target.is_integer and target.bits < value.dtype.bits:
            least, greatest = (cast(limit, value.dtype) for limit in target.limits)
            value = binary("min", binary("max", value, least), greatest)
        return value


@dataclass(eq=False, repr=False)
class Compare(VectorOp):
    """`dst` is a run of bytes, with one bit for each element of `a`, the lowest first."""

    a: Region
    b: Region | Expr
    mode: str

    def element(self, position: Expr) -> Expr:
        op, swapped = COMPARISONS[self.mode]

        def bit(number: int) -> Expr:
            place = position * 8 + number
            sides = (_at(self.a, place), _at(self.b, place))[:: -1 if swapped else 1]
            return select(binary("and", binary("lt", place, self.a.size), binary(op, *sides)), 1 << number, 0)

        return reduce(Expr.__add__, map(bit, range(8)))


@dataclass(eq=False, repr=False)
class Choose(VectorOp):
    """`a` where the bit of `mask` is set, else `b`. The mode `VSEL_CMPMASK_SPR` repeats one step's bits."""

    mask: Region
    a: Region
    b: Region | Expr
    mode: str

    def element(self, position: Expr) -> Expr:
        byte = cast(nth(self.mask, position // 8 % self.mask.size), INT32)
        chosen = binary("ne", binary("bitand", binary("shr", byte, position % 8), 1), 0)
        return select(chosen, _at(self.a, position), _at(self.b, position))


def mask_bytes(count: Expr, element_bytes: int = 0) -> Expr:
    """Of the mask for this many elements; with their size, of the part that one step uses."""
    return ((binary("min", count, REPEAT // element_bytes) if element_bytes else count) + 7) // UINT8.bits


@dataclass(eq=False, repr=False)
class Gather(VectorOp):
    """`offsets` and `base` count bytes from the start of `src`."""

    src: Region
    offsets: Region
    base: Expr

    def sources(self) -> Iterator[Access]:
        yield from (Access(self.src, "read", False), Access(self.offsets, "read"))

    def element(self, position: Expr) -> Expr:
        distance = (index(nth(self.offsets, position)) + self.base) // self.src.buffer.dtype.bytes_for(1)
        return Load(flat_view(self.src.buffer), (first_element(self.src) + distance,))


@dataclass(eq=False, repr=False)
class Spread(VectorOp):
    """`dst[i, j]` of a dense matrix gets element `i * steps[0] + j * steps[1]` of `b`, or `a[i, j] operator` that."""

    b: Region
    steps: tuple[Expr, Expr]
    a: Region | None = None
    operator: Operator = "mul"

    def expand(self) -> Block:
        def body(at: tuple[Expr, ...]) -> Block:
            value: Expr = nth(self.b, at[0] * self.steps[0] + at[1] * self.steps[1])
            if self.a:
                value = binary(self.operator, nth(self.a, at[0] * self.dst.extents[1] + at[1]), value)
            buffer = self.dst.buffer
            return (Store(self.origin, buffer, self.dst.element(at, (0, 1)), cast(value, buffer.dtype)),)

        return loop_over(self.origin, self.dst.extents, body)


@dataclass(eq=False, repr=False)
class Pick(VectorOp):
    """Element `first` of every `period`."""

    src: Region
    period: int
    first: int

    def element(self, position: Expr) -> Expr:
        return nth(self.src, position * self.period + self.first)


@dataclass(eq=False, repr=False)
class Sort(VectorOp):
    """`dst` gets pairs of a value and its position, the largest first. Past `count`, the values are minus infinity."""

    src: Region
    count: Expr

    def sources(self) -> Iterator[Access]:
        yield Access(self.src, "read", False)

    def expand(self) -> Block:
        origin, dtype = self.origin, self.dst.buffer.dtype
        length = (self.src.size + SORT_GROUP - 1) // SORT_GROUP * SORT_GROUP
        ranks = Buffer("rank", (length,), INT32, Scope.UB, origin)
        other = counter("other", length)

        def key(position: Expr) -> Expr:
            return select(binary("lt", position, self.count), nth(self.src, position), cast(-math.inf, dtype))

        def count(at: tuple[Expr, ...]) -> Block:
            tied = binary("and", binary("eq", key(other), key(at[0])), binary("lt", other, at[0]))
            ahead = binary("or", binary("lt", key(at[0]), key(other)), tied)
            return (Store(origin, ranks, at, Load(ranks, at) + select(ahead, 1, 0)),)

        def place(at: tuple[Expr, ...]) -> Block:
            start = Load(ranks, at) * 2
            pair = ((nth(self.dst, start), key(at[0])), (nth(self.dst, start + 1), cast(at[0], dtype)))
            stores = tuple(Store(origin, to.buffer, to.indices, value) for to, value in pair)
            return (If(origin, binary("lt", start, self.dst.size), stores),)

        counted = For(origin, other, length, loop_over(origin, (length,), count))
        return Allocate(origin, ranks), Fill(origin, ranks.whole(), ZERO), counted, *loop_over(origin, (length,), place)


@dataclass(eq=False, repr=False)
class Series(VectorOp):
    first: Expr
    step: Expr

    def element(self, position: Expr) -> Expr:
        return binary("add", self.first, binary("mul", cast(position, self.step.dtype), self.step))
