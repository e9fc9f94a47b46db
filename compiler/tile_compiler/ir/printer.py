"""IR as TileLang-like text, for messages and tests."""

from collections.abc import Iterable, Iterator

from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.expr import Address, Binary, Call, Cast, Const, Expr, Load, Select, Sum, Text, Var, constant
from tile_compiler.ir.statements import Block, Stmt

_INFIX = {
    "or": ("or", 1),
    "and": ("and", 2),
    "lt": ("<", 4),
    "le": ("<=", 4),
    "eq": ("==", 4),
    "ne": ("!=", 4),
    "bitor": ("|", 5),
    "bitxor": ("^", 6),
    "bitand": ("&", 7),
    "shl": ("<<", 8),
    "shr": (">>", 8),
    "add": ("+", 9),
    "sub": ("-", 9),
    "mul": ("*", 10),
    "div": ("/", 10),
    "floordiv": ("//", 10),
    "floormod": ("%", 10),
}
_SUM, _PRODUCT = 9, 10
_MAX_SHOWN_NODES = 200


def show(node: Expr, context: int = 0) -> str:
    if node.size > _MAX_SHOWN_NODES:
        return "..."
    match node:
        case Const():
            return str(bool(node.value) if node.dtype.kind == "bool" else node.value)
        case Var():
            return node.name
        case Sum():
            return f"({_show_sum(node)})" if context > _SUM else _show_sum(node)
        case Binary() if node.op in _INFIX:
            symbol, level = _INFIX[node.op]
            text = f"{show(node.a, level)} {symbol} {show(node.b, level + 1)}"
            return f"({text})" if context > level else text
        case Binary():
            return f"T.{node.op}({show_all(node.operands)})"
        case Cast():
            return f"T.{node.dtype}({show(node.value)})"
        case Select():
            return f"T.if_then_else({show_all(node.operands)})"
        case Load():
            name = node.buffer.name
            return name if node.buffer.scope is Scope.VAR else f"{name}[{show_all(node.indices)}]"
        case Address():
            return f"T.address_of({node.buffer.name}[{show_all(node.indices)}])"
        case Call():
            return f"T.{node.name}({show_all(node.operands)})"
        case Text():
            return repr(node.value)
    return "?"


def _show_sum(node: Sum) -> str:
    parts = [(scale, show(atom, _PRODUCT) + f" * {abs(scale)}" * (abs(scale) != 1)) for atom, scale in node.terms]
    if node.constant:
        parts.append((node.constant, str(abs(node.constant))))
    # A leading minus would bind tighter than `//`, so a positive term goes first.
    parts.sort(key=lambda part: part[0] < 0)
    text = "".join(f" {'-' if sign < 0 else '+'} {part}" for sign, part in parts)
    return text[3:] if parts[0][0] > 0 else "0" + text


def show_all(nodes: Iterable[Expr]) -> str:
    return ", ".join(map(show, nodes))


def show_shape(extents: Iterable[Expr]) -> str:
    """As `128x64`, or `rows x 64`."""
    parts = [show(extent, _PRODUCT + 1) for extent in extents]
    return ("x" if all(map(str.isdigit, parts)) else " x ").join(parts) or "1"


def show_region(region: Region) -> str:
    if region == region.buffer.whole():
        return region.buffer.name
    axes = (
        show(start) if constant(extent) == 1 else f"{show(start)}:{show(start + extent)}"
        for start, extent in zip(region.starts, region.extents, strict=True)
    )
    return f"{region.buffer.name}[{', '.join(axes)}]"


def _show_field(value: object) -> str:
    if isinstance(value, Expr):
        return show(value)
    if isinstance(value, Region):
        return show_region(value)
    if isinstance(value, Buffer):
        return value.name
    return f"({', '.join(map(_show_field, value))})" if type(value) is tuple else repr(value)


def _lines(stmt: Stmt, indent: str) -> Iterator[str]:
    blocks = stmt.blocks()
    fields = (
        f"{name}={_show_field(value)}"
        for name, value in vars(stmt).items()
        if name != "origin" and value and not any(value is block for block in blocks)
    )
    yield f"{indent}{type(stmt).__name__}({', '.join(fields)})"
    for number, block in enumerate(blocks):
        if number and block:
            yield f"{indent}else"
        for inner in block:
            yield from _lines(inner, indent + "  ")


def show_block(block: Block) -> str:
    return "\n".join(line for stmt in block for line in _lines(stmt, ""))
