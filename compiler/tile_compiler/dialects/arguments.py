"""Turns the values of a call into what an implementation's annotations ask for.

A value of the wrong kind is a mistake only where TileLang is known to refuse it. Otherwise it is a refusal.
So is None, which mostly holds the place of a value that an autotuner or another branch supplies.
"""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, TypeVar, cast

from tile_compiler.dialects.dtype_names import quoted_text, to_dtype
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import NativeObject, Unknown
from tile_compiler.findings import Mistake, Refusal, Repair
from tile_compiler.ir import expr
from tile_compiler.ir.arith import literal, unflatten, walk
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import Address, Binary, Cast, Expr, Load, Sum, Text, Var, constant, index
from tile_compiler.ir.printer import show
from tile_compiler.ir.statements import Let
from tile_compiler.ops.operands import Operand, quoted, region_of
from tile_compiler.spelling import is_slip, nearest

Size = Expr
"""An integer, as an index."""
Number = Expr | int
"""A value, of which a Python int stays one."""
Constant = int
"""An integer for which TileLang takes no device value."""
Count = int
"""A constant that is at least 1."""
Shape = tuple[Expr, ...]
Element = Load
"""One element, or a buffer or slice that stands for its first."""

S = TypeVar("S", bound=str)


class Parameter(NamedTuple):
    """Where a value was passed."""

    context: Context
    function: str
    name: str

    def mistake(self, wanted: str, value: object, advice: str = "") -> Mistake:
        message = f"`{self.name}` of `{self.function}` must be {wanted}, not {describe(value)}. {advice}".rstrip()
        return Mistake("bad-argument", message, part=self.name, any_size=not isinstance(value, int | float))

    def refusal(self, wanted: str) -> Refusal:
        return Refusal(f"`{self.name}` of `{self.function}` is not known to be {wanted}")


def describe(value: object) -> str:
    if isinstance(value, Buffer):
        return f"the buffer `{value.name}`"
    if isinstance(value, Region):
        return f"the slice {quoted(value)}"
    if isinstance(value, Expr):
        return f"the {value.dtype} value `{show(value)}`"
    if isinstance(value, NativeObject):
        return value.describe()
    if isinstance(value, str):
        return quoted_text(value)
    if value is None or isinstance(value, float) or (isinstance(value, int) and value.bit_length() <= 64):
        return f"`{value!r:.60}`"
    return f"a {type(value).__name__}"


def let_value(context: Context, value: object) -> object:
    """What a name was bound to. TileLang looks through `corner = A[i, 0]` when `corner` is used as a place."""
    value = context.place(value)
    if type(value) is Var and context.in_kernel:
        for block in reversed(context.kernel.blocks):
            for stmt in reversed(block):
                if type(stmt) is Let and stmt.var is value:
                    return let_value(context, stmt.value)
    return value


def is_known(value: object) -> bool:
    """Whether it is a device value of which we understand every part."""
    return isinstance(value, Expr) and not any(type(node) is expr.Unknown for node in walk(value, skip_pure=True))


def _is_arithmetic(value: object) -> bool:
    return isinstance(value, Binary | Sum | Cast) and is_known(value)


def to_operand(value: object, at: Parameter) -> Operand:
    value = let_value(at.context, value)
    if isinstance(value, Buffer | Region | Load):
        return value
    if isinstance(value, int | float | str | list | tuple | dict) or _is_arithmetic(value):
        fills = (at.function, at.name) == ("T.copy", "src") and not isinstance(value, str | list | tuple | dict)
        raise at.mistake("a buffer, or a slice or an element of one", value, "Use `T.fill` for that." * fills)
    raise at.refusal("a buffer")


def to_buffer(value: object, at: Parameter) -> Buffer:
    operand = to_operand(value, at)
    if not isinstance(operand, Buffer):
        raise at.refusal("a whole buffer")
    return operand


def to_element(value: object, at: Parameter) -> Load:
    region = region_of(to_operand(value, at))
    return Load(region.buffer, region.starts)


def to_expr(value: object, at: Parameter) -> Expr:
    if isinstance(value, Expr | int | float):
        return literal(value)
    if isinstance(value, Unknown):
        return expr.Unknown()
    # A short slice along the last axis is a vector.
    if isinstance(value, Region) and value.axes in ((), (len(value.starts) - 1,)):
        if lanes := constant(value.size):
            return Load(value.buffer, value.starts, lanes)
    elif isinstance(value, Buffer):
        advice = "Use `T.copy` for that." if at.function == "T.fill" else "Index it, in a `T.Parallel` loop."
        raise at.mistake("a single value", value, advice)
    elif isinstance(value, list | tuple | dict):
        spread = isinstance(value, list | tuple) and at.name in ("blocks", "extents")
        raise at.mistake("a single value", value, "Pass each extent by itself, or put `*` in front." * spread)
    raise at.refusal("a single value")


def to_size(value: object, at: Parameter) -> Expr:
    size = to_expr(value, at)
    if size.dtype.is_float:
        quotient = "`T.ceildiv`" if at.name == "blocks" else "`//`"
        advice = f"Divide with {quotient}: `/` gives a float." if isinstance(value, float) else "Use `T.cast`."
        raise at.mistake("an integer", value, advice)
    return index(size)


def to_shape(value: object, at: Parameter) -> Shape:
    extents = value if isinstance(value, list | tuple) else (value,)
    if isinstance(value, str | Buffer):
        raise at.mistake("a tuple of sizes", value)
    if not all(isinstance(extent, Expr | int | float | Unknown) for extent in extents):
        raise at.refusal("a list of sizes")
    return tuple([to_size(extent, at) for extent in extents])


def to_int(value: object, at: Parameter) -> int:
    known = constant(value) if isinstance(value, Expr | int) else None
    if known is None:
        raise at.refusal("a constant integer")
    return int(known)


def to_constant(value: object, at: Parameter) -> int:
    if is_known(value) and isinstance(value, Expr) and constant(value) is None:
        raise at.mistake("a constant integer", value)
    return to_int(value, at)


def to_count(value: object, at: Parameter) -> int:
    if (count := to_constant(value, at)) < 1:
        raise at.mistake("at least 1", count)
    return count


def to_bool(value: object, at: Parameter) -> bool:
    return value is not None and bool(to_int(value, at))


def to_str(value: object, at: Parameter) -> str:
    if not isinstance(value, str):
        raise at.refusal("a string")
    return value


def to_mapping(value: object, at: Parameter) -> Mapping[object, object]:
    if isinstance(value, Buffer | list | tuple):
        raise at.mistake("a dict", value)
    if not isinstance(value, dict):
        raise at.refusal("a dict")
    return value


def to_argument(value: object, at: Parameter, access: str = "") -> Expr:
    """An argument of an instruction or an external function, where a buffer means its address.

    With `access`, an element means its address too, and the callee uses it only in that way.
    """
    if isinstance(value, str):
        return Text(str(value))
    place = let_value(at.context, value)
    if isinstance(place, Address) and access:
        return address(Load(place.buffer, place.indices), access)
    if isinstance(place, Buffer | Region) or (access and isinstance(place, Load)):
        return address(place, access or "rw")
    return place if isinstance(place, Address) else to_expr(value, at)


def address(operand: Operand, access: str = "rw", offset: Expr = expr.ZERO) -> Address:
    """The address of the operand's first element, or of the one `offset` elements on."""
    region = region_of(operand)
    starts = region.starts
    if offset is not expr.ZERO:
        starts = tuple(a + b for a, b in zip(starts, unflatten(offset, region.buffer.shape), strict=True))
    return Address(region.buffer, starts, "r" if access == "r" else "w" if access == "w" else "rw")


def access_named(value: object) -> str:
    """`r`, `w` or `rw`, from itself or from TVM's mask."""
    if isinstance(value, int) and 1 <= value <= 3:
        return ("r", "w", "rw")[value - 1]
    if isinstance(value, str) and value and not value.strip("rw"):
        return "".join(sorted(set(value)))
    if isinstance(value, str):
        raise Mistake("bad-argument", f'The access must be "r", "w" or "rw", not {describe(value)}.')
    raise Refusal("the access of a pointer is not known")


def choice(value: object, options: Collection[S], name: str) -> S:
    """The value of the parameter `name`, which takes one of a few strings."""
    if isinstance(value, str) and value in options:
        return cast(S, value)
    if isinstance(value, Expr | NativeObject):
        raise Refusal(f"`{name}` is not known to be a string")
    listed = ", ".join(f'"{option}"' for option in options)
    message = f"`{name}` must be one of {listed}, not {describe(value)}."
    meant = _option_meant(value, options) if isinstance(value, str) else None
    repair = Repair(f'Change to `"{meant}"`', f'"{meant}"') if meant else None
    raise Mistake("bad-argument", message + f' Did you mean `"{meant}"`?' * bool(meant), part=name, repair=repair)


def _option_meant(written: str, options: Collection[str]) -> str | None:
    close = nearest(written, options)
    holding = [option for option in options if len(written) > 2 and written.lower() in option]
    return close if close and is_slip(written, close) else holding[0] if len(holding) == 1 else None


def plain(value: Expr) -> Expr | int:
    """A constant index as the Python int that the user's code expects."""
    return value.lo if type(value) is expr.Const and value.dtype.is_integer else value


def given(**keywords: object) -> dict[str, object]:
    """The keywords that are not at a default of None or False."""
    return {name: value for name, value in keywords.items() if value is not None and value is not False}


def dtype_argument(value: object, at: Parameter) -> DType:
    if isinstance(value, int | float | list | tuple | Buffer) or is_known(value):
        shape_spread = at.function.startswith(("T.alloc_", "T.Tensor")) and at.function != "T.alloc_var"
        advice = "The shape is one tuple, as in `(64, 32)`." * (shape_spread and isinstance(value, int | Expr))
        raise at.mistake("a dtype", value, advice)
    return to_dtype(at.context, value, at.name)


Converter = Callable[[object, Parameter], object]

CONVERTERS: dict[str, Converter] = {
    "Operand": to_operand,
    "Buffer": to_buffer,
    "Element": to_element,
    "Expr": to_expr,
    "Number": lambda value, at: value if type(value) is int else to_expr(value, at),
    "Size": to_size,
    "Shape": to_shape,
    "int": to_int,
    "Constant": to_constant,
    "Count": to_count,
    "bool": to_bool,
    "str": to_str,
    "DType": dtype_argument,
    "Options": to_mapping,
    "Mapping[object, object]": to_mapping,
}
"""By the text of an annotation. `X | None` also takes None, and `object` takes any value as it is."""
