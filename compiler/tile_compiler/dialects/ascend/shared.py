"""What both dialects are made of: their namespaces, launches, sections and flags."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from tile_compiler.dialects.arguments import Parameter, Shape, choice, to_buffer, to_int
from tile_compiler.dialects.definition import Definition, Function, Table
from tile_compiler.dialects.language.allocation import allocate
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import Construct
from tile_compiler.findings import Mistake
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.printer import show
from tile_compiler.ir.statements import Block, Section, Stmt
from tile_compiler.ops.ascend.annotation import PinAddress
from tile_compiler.ops.ascend.hardware import Pipe

PIPES: tuple[Pipe, ...] = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX", "ALL")


class _Own(Function):
    """TileLang's earlier signatures for the same name say nothing about it."""

    __slots__ = ()

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        return context.call_native(self, args, keywords)


def made(table: Table, prefix: str = "T") -> dict[str, object]:
    return {
        name: _Own(f"{prefix}.{name}", entry.value) if isinstance(entry.value, Definition) else entry.value
        for name, entry in table.items()
    }


def documented(function: Callable[..., object], help: str) -> Callable[..., object]:
    """The editor reads a function's help from its docstring."""
    function.__doc__ = help
    return function


def add_allocator(table: Table, name: str, scope: Scope, help: str) -> None:
    def allocator(context: Context, shape: Shape, dtype: DType) -> Buffer:
        return allocate(context, shape, dtype, scope)

    table.add(name, documented(allocator, help), help)


class OnCore(Construct):
    def __init__(self, kind: str, value: object = None) -> None:
        self.kind, self.value = kind, value

    def describe(self) -> str:
        return f"the {self.kind} scope"

    def open(self, context: Context) -> object:
        return self.value

    def close(self, context: Context, body: Block) -> Iterable[Stmt]:
        return (Section(context.origin, self.kind, body),)


def one_axis(name: str, blocks: Shape) -> Expr:
    if len(blocks) != 1:
        message = f"On Ascend `{name}` takes one extent, not {len(blocks)}. Multiply them, and split the block's index."
        raise Mistake("bad-argument", message, part="blocks", any_size=True)
    return blocks[0]


def pipe_named(value: object, parameter: str) -> Pipe:
    return choice(value.upper().removeprefix("PIPE_") if isinstance(value, str) else value, PIPES, parameter)


def within(number: Expr, count: int, parameter: str) -> Expr:
    if number.hi < 0 or number.lo >= count:
        message = f"`{parameter}` must be from 0 to {count - 1}, not {show(number)}."
        raise Mistake("bad-argument", message, part=parameter)
    return number


def pin(context: Context, name: str, addresses: Mapping[object, object]) -> None:
    at = Parameter(context, name, "addresses")
    for key, address in addresses.items():
        context.emit(PinAddress(context.origin, to_buffer(key, at).storage, to_int(address, at)))
