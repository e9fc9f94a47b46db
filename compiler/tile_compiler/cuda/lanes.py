"""One lane of a vector expression."""

from tile_compiler.ir.arith import binary, cast, select
from tile_compiler.ir.expr import Binary, Call, Cast, Const, Expr, Load, Select, constant, index
from tile_compiler.ops.scalars import SCALAR_FUNCTIONS, scalar_call

PAIRED = frozenset({"add2", "sub2", "mul2", "max2", "min2", "fma2", "abs2"})
"""Functions that the hardware computes on two lanes at once."""
_WHOLE = PAIRED | {"reinterpret", "make_vector", "call_pure_extern"}


def is_lanewise(node: Expr) -> bool:
    """Each lane of the result is computed from the same lane of the operands."""
    if isinstance(node, Call):
        return node.name not in _WHOLE and SCALAR_FUNCTIONS[node.name].kind in ("functional", "warp")
    return isinstance(node, Const | Binary | Cast | Select)


def lane_of(node: Expr, lane: Expr | int) -> Expr:
    """A scalar stands for all lanes."""
    if node.dtype.lanes == 1:
        return node
    element = node.dtype.with_lanes(1)
    if is_lanewise(node):
        parts = [lane_of(operand, lane) for operand in node.operands]
        match node:
            case Const():
                return Const(node.value, element)
            case Binary():
                return binary(node.op, *parts)
            case Cast():
                return cast(parts[0], element)
            case Call():
                return scalar_call(node.name, parts, element)
        return select(*parts)
    if isinstance(node, Load) and node.buffer.dtype.lanes == 1:
        return Load(node.buffer, (*node.indices[:-1], node.indices[-1] + lane))
    if isinstance(node, Call) and node.name == "make_vector" and (number := constant(lane)) is not None:
        for part in node.operands:
            if number < part.dtype.lanes:
                return lane_of(part, number)
            number -= part.dtype.lanes
    return scalar_call("extract_lane", (node, index(lane)), element)
