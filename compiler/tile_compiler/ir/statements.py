"""Statements, and what each reads and writes.

The same classes serve before and after lowering: lowering replaces `Parallel` and tile ops by
thread-level statements. Statements compare by identity, so that analyses can key side tables by them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import walk
from tile_compiler.ir.buffers import Buffer, Region, point
from tile_compiler.ir.expr import Address, Expr, Load, Var, index
from tile_compiler.source import Origin

Block = tuple["Stmt", ...]


class Access(NamedTuple):
    region: Region
    mode: Literal["read", "write", "atomic"]
    exact: bool = True
    """False if the statement only may touch some of the region: it proves nothing, and excuses everything."""
    part: object = None
    """The operand's key in `Origin.parts`."""


@dataclass(eq=False, repr=False)
class Stmt:
    origin: Origin

    def blocks(self) -> tuple[Block, ...]:
        return ()

    def expressions(self) -> Iterator[Expr]:
        """The expressions in this statement's own fields, not those of the statements inside it."""
        for value in self.__dict__.values():
            if isinstance(value, Expr):
                yield value
            elif isinstance(value, Region):
                yield from value.starts
                yield from value.extents
            elif isinstance(value, tuple) and value and not isinstance(value[0], Stmt):
                yield from (item for item in value if isinstance(item, Expr))

    def operands(self) -> tuple[Access, ...]:
        """The regions that it touches other than through expressions, reads first."""
        return ()

    def accesses(self) -> list[Access]:
        """All that this statement itself touches, in order."""
        found = []
        for expression in self.expressions():
            for node in () if expression.pure else walk(expression, skip_pure=True):
                if type(node) is Load:
                    found.append(Access(point(node.buffer, node.indices, index(node.lanes)), "read", part=node))
                elif type(node) is Address:
                    whole = node.buffer.whole()
                    found += [Access(whole, "read" if use == "r" else "write", False) for use in node.access]
        found += self.operands()
        return found


@dataclass(eq=False, repr=False)
class Let(Stmt):
    """An immutable snapshot, visible to the rest of its block.

    A small pure index is also substituted into its uses, so that analyses see through the name.
    """

    var: Var
    value: Expr


@dataclass(eq=False, repr=False)
class Store(Stmt):
    """The value has the buffer's dtype, or is a vector of it for consecutive elements of the last axis."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr

    def operands(self) -> tuple[Access, ...]:
        lanes = index(max(1, self.value.dtype.lanes // self.buffer.dtype.lanes))
        return (Access(point(self.buffer, self.indices, lanes), "write", part="target"),)


@dataclass(eq=False, repr=False)
class Evaluate(Stmt):
    value: Expr


@dataclass(eq=False, repr=False)
class Allocate(Stmt):
    """Declares a buffer for the rest of its block. An initial value is a separate statement."""

    buffer: Buffer


@dataclass(eq=False, repr=False)
class Assume(Stmt):
    """`T.assume`: holds for the rest of its block."""

    condition: Expr


@dataclass(eq=False, repr=False)
class If(Stmt):
    condition: Expr
    then: Block
    otherwise: Block = ()

    def blocks(self) -> tuple[Block, ...]:
        return self.then, self.otherwise


@dataclass(eq=False, repr=False)
class For(Stmt):
    """`var` runs over `0 .. extent - 1`; the user's start and step are folded into its uses."""

    var: Var
    extent: Expr
    body: Block
    kind: Literal["serial", "unroll", "vectorized", "pipelined"] = "serial"
    stages: int = 0
    options: Mapping[str, object] = field(default_factory=dict)
    """The loop's other keywords, by TileLang's names."""

    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


@dataclass(eq=False, repr=False)
class Parallel(Stmt):
    """Independent iterations, spread over the block's threads. Directly nested loops are merged into one."""

    vars: tuple[Var, ...]
    extents: tuple[Expr, ...]
    body: Block
    options: Mapping[str, object] = field(default_factory=dict)

    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


@dataclass(eq=False, repr=False)
class While(Stmt):
    condition: Expr
    body: Block

    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


@dataclass(eq=False, repr=False)
class Jump(Stmt):
    """`return` ends the executing thread."""

    kind: Literal["break", "continue", "return"]


@dataclass(eq=False, repr=False)
class Section(Stmt):
    """Code for one part of a core: Ascend's cube or vector unit, or a vector function within it.

    `T.ws` needs none, being an `If` on the thread index.
    """

    kind: str
    body: Block
    options: Mapping[str, object] = field(default_factory=dict)

    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


@dataclass(eq=False, repr=False)
class Launch(Stmt):
    """`with T.Kernel(...)`. Each variable runs over the extent beside it.

    On Ascend the one thread variable, if there is one, is the vector core's id.
    """

    block_vars: tuple[Var, ...]
    grid: tuple[Expr, ...]
    thread_vars: tuple[Var, ...]
    threads: tuple[Expr, ...]
    body: Block
    options: Mapping[str, object] = field(default_factory=dict)

    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


@dataclass(eq=False, repr=False)
class Op(Stmt):
    """A tile operation, or any other call with effects. Each lives in `ops/` and overrides `operands`."""

    @property
    def name(self) -> str:
        """As the user writes it, such as `T.copy`."""
        raise NotImplementedError

    def expand(self) -> Block:
        """The same effect as plain loops, for whoever has no faster form."""
        raise Refusal(f"`{self.name}` is not supported", self.origin)


@dataclass(eq=False, repr=False)
class Opaque(Stmt):
    """A statement that we do not understand, or whose mistake is already reported."""

    reason: str
    buffers: tuple[Buffer, ...] = ()

    def operands(self) -> tuple[Access, ...]:
        return tuple(Access(b.whole(), mode, False) for mode in ("read", "write") for b in self.buffers)
