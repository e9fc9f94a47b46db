"""The statements that stand beside plain loops, scalars and flags once tile operations are lowered."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import all_of, binary, cast, select, transform
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import TRUE, ZERO, Expr, Index, Load, Var, index
from tile_compiler.ir.statements import Access, Allocate, Block, For, Let, Stmt
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.ascend.cores import PRIVATE
from tile_compiler.ops.ascend.hardware import BLOCK, Core, Pipe
from tile_compiler.ops.ascend.runs import first_element, flat_view
from tile_compiler.source import Origin

INDEPENDENT = "independent"
"""An option of a `For` that we made, whose iterations need no ordering among themselves."""


def in_tensor(buffer: Buffer, indices: tuple[Expr, ...]) -> Expr:
    if buffer.scope is not Scope.GLOBAL:
        return TRUE
    pairs = zip(indices, buffer.shape, strict=True)
    return all_of(bound for i, size in pairs for bound in (binary("le", 0, i), binary("lt", i, size)))


def masked(node: Expr) -> Expr:
    """A load from outside a tensor gives zero."""

    def mask(part: Expr) -> Expr:
        return select(in_tensor(part.buffer, part.indices), part, cast(0, part.dtype)) if type(part) is Load else part

    return node if node.pure else transform(node, mask)


class Pointer(NamedTuple):
    buffer: Buffer
    offset: Expr
    """In elements of the buffer's dtype, from the start of its storage."""
    writes: bool = False

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def aligned(self) -> bool:
        return not self.offset.factor * self.dtype.storage_bits % (8 * BLOCK)

    @property
    def written(self) -> "Pointer":
        return self._replace(writes=True)

    def moved(self, elements: Index) -> "Pointer":
        return self._replace(offset=self.offset + elements)

    def viewed(self, dtype: DType) -> "Pointer":
        if dtype == self.dtype:
            return self
        offset = self.offset * self.dtype.storage_bits // dtype.storage_bits
        return Pointer(flat_view(self.buffer, dtype), offset, self.writes)


def start_of(region: Region) -> Pointer:
    return Pointer(region.buffer, first_element(region))


Argument = Pointer | Expr | DType


@dataclass(eq=False, repr=False)
class Instruction(Stmt):
    """One line of code."""

    pipe: Pipe
    template: str
    """Our own text, never the user's, with `{}` for each argument."""
    arguments: tuple[Argument, ...] = ()
    core: Core | None = None
    """Where its operands do not say."""

    def expressions(self) -> Iterator[Expr]:
        for argument in self.arguments:
            if isinstance(argument, Pointer):
                yield argument.offset
            elif isinstance(argument, Expr):
                yield argument

    def operands(self) -> tuple[Access, ...]:
        pointers = [argument for argument in self.arguments if isinstance(argument, Pointer)]
        return tuple(Access(p.buffer.whole(), "write" if p.writes else "read", False) for p in pointers)


def instruction(
    origin: Origin, pipe: Pipe, template: str, *arguments: Argument | int, core: Core | None = None
) -> Instruction:
    def prepared(argument: Argument | int) -> Argument:
        # Passes over a statement's expressions do not look inside a pointer.
        if isinstance(argument, Pointer):
            return argument._replace(offset=masked(argument.offset))
        return index(argument) if isinstance(argument, int) else argument

    return Instruction(origin, pipe, template, tuple(map(prepared, arguments)), core)


@dataclass(eq=False, repr=False)
class VectorCall(Instruction):
    """A function for the vector unit of 950, and its call. The arguments are whole buffers and scalars."""

    kind: Literal["simt", "simd"] = "simt"
    thread_vars: tuple[Var, ...] = ()
    threads: tuple[int, ...] = ()
    code: list[Stmt] | None = None
    """A list, so that passes over the calling core's statements do not take it for one of their blocks."""


def vector_call(
    origin: Origin,
    kind: Literal["simt", "simd"],
    code: Block,
    thread_vars: tuple[Var, ...] = (),
    threads: tuple[int, ...] = (),
) -> VectorCall:
    """The arguments are what the code uses and does not declare."""
    declared: set[Var | Buffer] = set(thread_vars)
    scalars: dict[Expr, None] = {}
    tensors: dict[tuple[Buffer, DType], Pointer] = {}
    for stmt in statements(code):
        if isinstance(stmt, Let | For | Allocate):
            declared.add(stmt.buffer if isinstance(stmt, Allocate) else stmt.var)
        variables = {var for node in stmt.expressions() for var in node.vars}
        for region, mode, *_ in stmt.accesses():
            buffer, key = region.buffer, (region.buffer.storage, region.buffer.dtype)
            variables |= buffer.flatten(region.starts).vars
            if buffer.scope not in PRIVATE:
                writes = mode != "read" or (key in tensors and tensors[key].writes)
                tensors[key] = Pointer(flat_view(buffer), ZERO, writes)
            elif buffer not in declared:
                if buffer.scope is not Scope.VAR or mode != "read":
                    raise Refusal(f"`{buffer.name}` belongs to the code outside this vector function", stmt.origin)
                scalars[Load(buffer, (ZERO,))] = None
        scalars |= dict.fromkeys(sorted(variables - declared, key=lambda var: var.order))
    arguments: tuple[Argument, ...] = (*tensors.values(), *scalars)
    return VectorCall(origin, "V", "", arguments, "vector", kind, thread_vars, threads, list(code))


@dataclass(eq=False, repr=False)
class Order(Stmt):
    """`target` waits here for what `source` has been given: a flag that is set and awaited at once."""

    source: Pipe
    target: Pipe
