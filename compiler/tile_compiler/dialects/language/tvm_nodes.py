"""TVM's expression nodes and types, which `T` passes on, and `tvm.tirx`'s own versions of a few functions."""

from __future__ import annotations

from collections.abc import Callable

from tile_compiler.dialects.arguments import Constant, Parameter, Shape, Size, to_expr
from tile_compiler.dialects.attributes import FLOAT4_TESTS, typed_value, vector_of
from tile_compiler.dialects.definition import Definition, Function, Table, method
from tile_compiler.dialects.language.arithmetic import operator, reinterpreted
from tile_compiler.dialects.language.tensors import declare
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import LANES, NativeModule, Unknown
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir import expr
from tile_compiler.ir.arith import all_of, any_of, binary, literal, negate, substitute
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.dtypes import BOOL, FLOAT32, INT32, VOID, DType
from tile_compiler.ir.expr import Const, Expr, Load, Operator, Text, constant
from tile_compiler.ir.printer import show
from tile_compiler.ops.scalars import scalar_call

TABLE = Table(from_tvm=True)


class NodeType(Function):
    """A class that can be called, and asked about with `isinstance`."""

    __slots__ = ("includes",)

    def __init__(self, name: str, make: Callable[..., object], includes: Callable[[object], bool]) -> None:
        super().__init__(name, Definition(make, from_tvm=True))
        self.includes = includes

    def has_instance(self, context: Context, value: object) -> bool:
        return self.includes(value)


def _add_type(names: str, make: Callable[..., object], includes: Callable[[object], bool], help: str) -> None:
    for name in names.split():
        TABLE.value(name, NodeType(f"T.{name}", make, includes), help)


def _immediate(context: Context, dtype: DType, value: object) -> Expr:
    return typed_value(context, dtype, value)


def _variable(name: str, dtype: DType) -> Expr:
    return expr.Var(name, dtype)


def _abstract(dtype: object) -> Expr:
    raise Refusal("an abstract type is called")


def _load(buffer: Buffer, indices: Shape, predicate: object = None) -> Expr:
    if predicate is not None or len(indices) != len(buffer.shape):
        raise Refusal(f"this `BufferLoad` of `{buffer.name}` is not understood")
    return Load(buffer, indices)


def _is_constant(floating: bool) -> Callable[[object], bool]:
    return lambda value: isinstance(value, Const) and value.dtype.is_float == floating


_add_type("IntImm", _immediate, _is_constant(False), "An integer constant of a given dtype.")
_add_type("FloatImm", _immediate, _is_constant(True), "A floating-point constant of a given dtype.")
_add_type("Var SizeVar", _variable, lambda value: isinstance(value, expr.Var), "A symbolic variable.")
_add_type("PrimExpr", _abstract, lambda value: isinstance(value, Expr), "The type of every device value.")
_add_type("BufferLoad", _load, lambda value: isinstance(value, Load), "`buffer[indices]`.")

_OPERATORS: dict[str, tuple[Operator, str]] = {
    "Add": ("add", "a + b"),
    "Sub": ("sub", "a - b"),
    "Mul": ("mul", "a * b"),
    "Mod": ("truncmod", "T.truncmod(a, b)"),
    "FloorDiv": ("floordiv", "a // b"),
    "FloorMod": ("floormod", "a % b"),
    "Min": ("min", "T.min(a, b)"),
    "Max": ("max", "T.max(a, b)"),
    "EQ": ("eq", "a == b"),
    "NE": ("ne", "a != b"),
    "LT": ("lt", "a < b"),
    "LE": ("le", "a <= b"),
    "And": ("and", "a and b"),
    "Or": ("or", "a or b"),
}
for _name, (_operator, _formula) in _OPERATORS.items():
    TABLE.add(_name, operator(_operator), f"`{_formula}`.")


@TABLE.common
def GT(a: Expr, b: Expr) -> Expr:
    """`a > b`."""
    return binary("lt", b, a)


@TABLE.common
def GE(a: Expr, b: Expr) -> Expr:
    """`a >= b`."""
    return binary("le", b, a)


@TABLE.common
def Div(a: Expr, b: Expr) -> Expr:
    """`a / b`, which for integers rounds towards zero."""
    return binary("div" if a.dtype.is_float or b.dtype.is_float else "truncdiv", a, b)


@TABLE.common
def Not(a: Expr) -> Expr:
    """`not a`."""
    return negate(a)


@TABLE.common
def StringImm(value: str) -> str:
    """A string constant."""
    return value


@TABLE.common
def Let(expr: Expr, where: object) -> Expr:
    """An expression in which one variable has a given value."""
    if not isinstance(where, dict) or not all(isinstance(value, Expr | int | float) for value in where.values()):
        raise Refusal("the bindings of `T.Let` are not understood")
    return substitute(expr, {variable: literal(value) for variable, value in where.items()})


def _lanes(count: int) -> int:
    if not 1 < count <= 256:
        raise Refusal(f"a vector of {count} lanes is not supported")
    return count


@TABLE.define(also="broadcast")
def Broadcast(value: Expr, lanes: int) -> Expr:
    """A vector with the same value in each lane."""
    return vector_of([value] * _lanes(lanes))


@TABLE.define(also="ramp")
def Ramp(base: Size, stride: Size, lanes: int) -> object:
    """The vector `base, base + stride, ...`. As an index, it picks several elements at once."""
    # The evaluator reads a slice in a subscript as just such a vector, but for one thing: TileLang counts
    # each lane of a vector from the end if it turns out negative.
    if constant(stride) == 1 and not (base.pure and INT32.limits[0] < base.lo < 0 <= base.hi):
        return slice(base, base + _lanes(lanes), LANES)
    return vector_of([base + stride * lane for lane in range(_lanes(lanes))])


@TABLE.common
def extract_lane(vector: Expr, lane: Constant) -> Expr:
    """One lane of a vector."""
    if vector.dtype.lanes == 1 or not 0 <= lane < vector.dtype.lanes:
        raise Mistake("bad-argument", f"`{show(vector)}` is {vector.dtype}, which has no lane {lane}.", part="lane")
    return scalar_call("extract_lane", (vector, literal(lane)), vector.dtype.with_lanes(1))


def _split(vectors: list[Expr]) -> list[Expr]:
    return [v if v.dtype.lanes == 1 else extract_lane(v, lane) for v in vectors for lane in range(v.dtype.lanes)]


@TABLE.common
def Shuffle(context: Context, vectors: object, indices: Shape) -> Expr:
    """A vector of the chosen lanes of several vectors."""
    at = Parameter(context, "T.Shuffle", "vectors")
    if not isinstance(vectors, list | tuple):
        raise at.refusal("a list")
    lanes = _split([to_expr(vector, at) for vector in vectors])
    if not indices or not all(0 <= pick.lo == pick.hi < len(lanes) for pick in indices):
        raise Refusal("the lanes of `T.Shuffle` are not understood")
    return vector_of([lanes[pick.lo] for pick in indices]) if len(indices) > 1 else lanes[indices[0].lo]


@TABLE.common
def vectorlow(dtype: DType, vec: Expr) -> Expr:
    """The first half of a vector's lanes."""
    return vector_of(_split([vec])[: max(1, vec.dtype.lanes // 2)])


@TABLE.common
def vectorhigh(dtype: DType, vec: Expr) -> Expr:
    """The second half of a vector's lanes."""
    return vector_of(_split([vec])[vec.dtype.lanes // 2 :])


@TABLE.common
def vectorcombine(dtype: DType, vec1: Expr, vec2: Expr) -> Expr:
    """Two vectors, one after the other."""
    return vector_of([vec1, vec2])


@TABLE.common
def var(dtype: DType, name: str = "") -> Expr:
    """A symbolic variable. `T.dynamic` is the usual way."""
    return expr.Var(name, dtype)


@TABLE.common
def boolean(context: Context, expr: object = None, is_size_var: object = False) -> Expr:
    """The older name of `T.bool`."""
    return typed_value(context, BOOL, expr)


@TABLE.common
def void(expr: object = None, *, is_size_var: object = False) -> Expr:
    """A variable of no type."""
    return _variable("", VOID)


@TABLE.common
def type_annotation(dtype: DType) -> Expr:
    """Carries a dtype into a call that takes only expressions."""
    return Text(str(dtype))


@TABLE.common
def undef() -> Expr:
    """An arbitrary value."""
    return expr.Unknown()


@TABLE.common
def meta_var(value: object) -> object:
    """The value itself, kept from being bound to a device variable."""
    return value


def _dtype_test(test: Callable[[DType], bool]) -> Callable[..., bool]:
    def answer(value: DType) -> bool:
        return test(value)

    return answer


for _name in FLOAT4_TESTS:
    _test = _dtype_test(lambda value, prefix=_name[3:]: value.element.startswith(prefix))  # type: ignore[misc]
    TABLE.add(_name, _test, f"Whether the dtype is {'a 4-bit float' if _name == 'is_float4' else _name[3:]}.")
TABLE.add(
    "is_f8f6f4_family",
    _dtype_test(lambda value: value.is_float and value.bits <= 8),
    "Whether the dtype is a float of 8, 6 or 4 bits.",
)


@TABLE.common
def validate_gemm_ab_dtypes(
    a_dtype: DType, b_dtype: DType, *, a_in_tmem: bool = False, allow_f8f6f4_mixed: bool = False
) -> None:
    """Raises an error unless operands of these dtypes can be multiplied."""
    if not (a_in_tmem or a_dtype == b_dtype or allow_f8f6f4_mixed):
        raise Refusal(f"a product of {a_dtype} and {b_dtype} is refused")


for _names, _help in (
    ("Any AnyDType", "A type for annotations."),
    ("PrimFunc JITFunc", "The type of a kernel function."),
    (
        "Call CallEffectKind CommReducer IterVar ProducerLoad Reduce",
        "A class of TVM's IR, for writing compiler passes.",
    ),
):
    for _name in _names.split():
        TABLE.value(_name, Unknown(f"`T.{_name}` is not understood"), _help)


def _const(context: Context, value: Expr, dtype: DType | None = None, span: object = None) -> Expr:
    return value if dtype is None else typed_value(context, dtype, value)


def _reinterpret(dtype: DType, value: Expr, span: object = None) -> Expr:
    return reinterpreted(value, dtype)


def _all(*args: Expr) -> Expr:
    return all_of(args)


def _any(*args: Expr) -> Expr:
    return any_of(args)


def _region(buffer: Buffer, region: object) -> Region:
    raise Refusal("a `BufferRegion` that is made by hand is not understood")


def _declared(
    context: Context,
    shape: Shape,
    dtype: DType = FLOAT32,
    name: object = "buffer",
    data: object = None,
    strides: Shape | None = None,
    elem_offset: object = None,
    scope: str = "",
    **alignment: object,
) -> Buffer:
    return declare(context, shape, dtype, scope, strides or None, data, elem_offset)


def _operator_name(op_name: str) -> str:
    return op_name


TIR: dict[str, object] = {
    "const": method("tirx.const", _const),
    "convert": method("tirx.convert", _const),
    "reinterpret": method("tirx.reinterpret", _reinterpret),
    "all": method("tirx.all", _all),
    "any": method("tirx.any", _any),
    "div": method("tirx.div", Div),
    "indexdiv": method("tirx.indexdiv", operator("floordiv")),
    "indexmod": method("tirx.indexmod", operator("floormod")),
    "Op": NativeModule("Op", {"get": method("Op.get", _operator_name)}),
    "Buffer": NodeType("tirx.Buffer", _abstract, lambda value: isinstance(value, Buffer)),
    "BufferRegion": NodeType("tirx.BufferRegion", _region, lambda value: isinstance(value, Region)),
    "decl_buffer": method("tirx.decl_buffer", _declared),
    # These build statements or reductions in `tvm.tirx`, unlike their namesakes in `T`.
    **{name: Unknown(f"`tirx.{name}` is not understood") for name in ("Let", "While", "comm_reducer")},
}
"""Where `tvm.tirx` differs from `T`."""
