"""Looking into values that may be huge, deep or cyclic, and writing them out."""

from collections.abc import Iterable, Iterator
from typing import Any

from tile_compiler.evaluate.values import DTypeName, NativeObject, TorchDType, Unknown
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import walk
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.expr import Address, Const, Expr, Load
from tile_compiler.ir.printer import show, show_region
from tile_compiler.limits import MAX_BLOCK_DEPTH, MAX_EXPRESSION_NODES, MAX_INTEGER_BITS, MAX_ITEMS

CONTAINERS = (tuple, list, dict, set, frozenset, slice)
_SIZED = (str, tuple, list, dict, set, frozenset)
_LONGEST_SHOWN = 200


class TooLarge(Refusal):
    """A value is past one of the limits on size."""


def too_many_items() -> TooLarge:
    return TooLarge(f"a value is larger than the limit of {MAX_ITEMS:,} items")


def too_many_bits() -> TooLarge:
    return TooLarge(f"an integer is larger than the limit of {MAX_INTEGER_BITS:,} bits")


def check_size(value: object) -> None:
    if isinstance(value, int):
        if value.bit_length() > MAX_INTEGER_BITS:
            raise too_many_bits()
    elif isinstance(value, Expr):
        if value.size > MAX_EXPRESSION_NODES:
            raise TooLarge(f"a device expression is larger than the limit of {MAX_EXPRESSION_NODES:,} nodes")
        check_size(max(-value.lo, value.hi))
    elif isinstance(value, _SIZED) and len(value) > MAX_ITEMS:
        raise too_many_items()


def leaves(values: Iterable[object]) -> list[object]:
    """What the values hold, through any containers. Having passed, they are safe to hash, compare and print."""
    found: list[object] = []
    level, count = values, 0
    for _ in range(MAX_BLOCK_DEPTH):
        inner: list[object] = []
        value: Any
        for value in level:
            kind = type(value)
            if kind not in CONTAINERS:
                found.append(value)
                count += len(value) if kind is str else 0
            elif kind is slice:
                inner += (value.start, value.stop, value.step)
            else:
                inner += value
                inner += value.values() if kind is dict else ()
            if count + len(inner) > MAX_ITEMS:
                raise too_many_items()
        if not inner:
            return found
        level, count = inner, count + len(inner)
    raise TooLarge(f"a value nests deeper than the limit of {MAX_BLOCK_DEPTH}")


def first_unknown(values: Iterable[object]) -> Unknown | None:
    for value in values:
        if isinstance(value, Unknown):
            return value
    return None


def buffers_in(values: Iterable[object]) -> tuple[Buffer, ...]:
    return tuple(dict.fromkeys(buffer for value in leaves(values) for buffer in _buffers_of(value)))


def _buffers_of(value: object) -> Iterator[Buffer]:
    if isinstance(value, Buffer):
        yield value
    elif isinstance(value, Region):
        yield value.buffer
        yield from buffers_in(value.starts + value.extents)
    elif isinstance(value, Expr):
        yield from (node.buffer for node in walk(value, skip_pure=True) if isinstance(node, Load | Address))
    elif isinstance(value, Unknown):
        yield from value.buffers
    elif isinstance(value, NativeObject):
        yield from value.buffers()


def spread(unknown: Unknown, *others: object) -> Unknown:
    """The result of combining an unknown with other values."""
    buffers = buffers_in((unknown, *others))
    return unknown if buffers == unknown.buffers else type(unknown)(unknown.reason, buffers)


def number(value: object) -> Any:
    """A device constant as the Python number that it stands for. Any other value as it is."""
    if type(value) is Const:
        return bool(value.value) if value.dtype.kind == "bool" else value.value
    return value


def same(a: object, b: object) -> bool:
    if a is b:
        return True
    leaves((a, b))
    return type(a) is type(b) and a == b


def describe(value: object) -> str:
    """A short phrase for a message."""
    if isinstance(value, NativeObject):
        return value.describe()
    if isinstance(value, Region):
        return f"`{show_region(value)}`"
    return f"`{source_text(value)[:_LONGEST_SHOWN]}`"


def source_text(value: object) -> str:
    """The value as a `# <typecheck>` comment would give it."""
    leaves((value,))
    if isinstance(value, DTypeName):
        return f"torch.{value.torch_name}" if isinstance(value, TorchDType) else f"T.{value.dtype}"
    if type(value) is tuple:
        return f"({', '.join(map(source_text, value))}{',' * (len(value) == 1)})"
    if type(value) is list:
        return f"[{', '.join(map(source_text, value))}]"
    if type(value) is dict:
        return "{" + ", ".join(f"{source_text(key)}: {source_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, Expr):
        return show(value)
    if isinstance(value, Buffer):
        return value.name
    if isinstance(value, NativeObject):
        return value.source_text()
    return repr(value) if value is None or isinstance(value, int | float | str | range) else "..."
