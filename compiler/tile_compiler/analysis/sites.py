"""Every access of a kernel, with the loops and conditions around it. Start from `facts.of(survey)`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tile_compiler.facts import Facts
from tile_compiler.ir.arith import all_of, any_of, conjuncts, negate, select, substitute, walk
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.expr import FALSE, TRUE, Call, Expr, Unknown, Var
from tile_compiler.ir.statements import (
    Access,
    Allocate,
    Assume,
    Block,
    For,
    If,
    Jump,
    Launch,
    Let,
    Parallel,
    Section,
    Stmt,
    While,
)
from tile_compiler.source import Origin

LoopKind = Literal["block", "thread", "parallel", "serial"]

MAX_RESOLVED_NODES = 200


class Loop(NamedTuple):
    """A variable that runs over `0 .. extent - 1`. A `while` loop gets one too, with an unknown extent."""

    var: Var
    extent: Expr
    kind: LoopKind
    stmt: Stmt


class Guard(NamedTuple):
    """A condition that was true on the way here. What it loaded may have changed since."""

    condition: Expr
    stmt: Stmt
    """The `If`, `While` or `Assume`, or an earlier statement that would otherwise have jumped."""


class Context(NamedTuple):
    """What surrounds a statement, outermost first."""

    parents: tuple[Stmt, ...] = ()
    loops: tuple[Loop, ...] = ()
    guards: tuple[Guard, ...] = ()
    launch: Launch | None = None

    @property
    def parallel(self) -> Parallel | None:
        return next((parent for parent in self.parents if isinstance(parent, Parallel)), None)

    def variables(self, *kinds: LoopKind) -> frozenset[Var]:
        return frozenset([loop.var for loop in self.loops if loop.kind in kinds])


class Site(NamedTuple):
    """One `Access` of one statement."""

    region: Region
    mode: Literal["read", "write", "atomic"]
    exact: bool
    part: object
    stmt: Stmt
    context: Context
    position: int
    """The statement's number in program order, parents first."""

    @property
    def buffer(self) -> Buffer:
        return self.region.buffer

    @property
    def origin(self) -> Origin:
        """Narrowed to the operand, where its range is known."""
        origin = self.stmt.origin
        return origin.at(self.part if self.part in origin.parts else self.region)


class Survey:
    def __init__(self, body: Block) -> None:
        self.contexts: dict[Stmt, Context] = {}
        """Every statement, in program order."""
        self.positions: dict[Stmt, int] = {}
        self.ends: dict[Stmt, int] = {}
        """The position of the last statement inside each, or its own."""
        self.sites: list[Site] = []
        self.by_statement: dict[Stmt, list[Site]] = {}
        self.by_storage: dict[Buffer, list[Site]] = {}
        """Keyed by `Buffer.storage`, so that views are counted with what they view."""
        self.allocations: dict[Buffer, Allocate] = {}
        self.lets: dict[Var, Let] = {}
        self.loops: dict[Var, Loop] = {}
        self.jumps: list[Jump] = []
        self._values: dict[Var, Expr] = {}
        self._visit(body, Context())

    def resolve(self, node: Expr) -> Expr:
        """The expression with the value of each pure `Let` in place of its name."""
        return substitute(node, self._values) if self._values else node

    def _visit(self, block: Block, context: Context) -> None:
        for stmt in block:
            position = self.positions[stmt] = len(self.positions)
            self.contexts[stmt] = context
            self._record(stmt, stmt.accesses(), context, position)
            jumps = len(self.jumps)
            for number, inner in enumerate(stmt.blocks()):
                self._visit(inner, self._inside(stmt, number, context))
            self.ends[stmt] = len(self.positions) - 1
            match stmt:
                case Let():
                    self.lets[stmt.var] = stmt
                    if stmt.value.pure and (value := self.resolve(stmt.value)).size <= MAX_RESOLVED_NODES:
                        self._values[stmt.var] = value
                case Allocate():
                    self.allocations[stmt.buffer] = stmt
                case Assume():
                    context = _guarded(context, stmt.condition, stmt)
                case Jump():
                    self.jumps.append(stmt)
            if len(self.jumps) > jumps:
                context = _guarded(context, negate(jump_condition((stmt,))), stmt)

    def _record(self, stmt: Stmt, accesses: list[Access], context: Context, position: int) -> None:
        sites = [Site(a.region, a.mode, a.exact, a.part, stmt, context, position) for a in accesses]
        self.by_statement[stmt] = sites
        self.sites += sites
        for site in sites:
            self.by_storage.setdefault(site.region.buffer.storage, []).append(site)

    def _inside(self, stmt: Stmt, block: int, context: Context) -> Context:
        loops = tuple(_loops_of(stmt))
        self.loops.update({loop.var: loop for loop in loops})
        launch = stmt if isinstance(stmt, Launch) else context.launch
        inner = Context((*context.parents, stmt), context.loops + loops, context.guards, launch)
        if isinstance(stmt, If | While):
            return _guarded(inner, negate(stmt.condition) if block else stmt.condition, stmt)
        return inner


def survey(facts: Facts) -> Survey:
    return Survey(facts.kernel.body)


def _guarded(context: Context, condition: Expr, stmt: Stmt) -> Context:
    guards = context.guards + tuple([Guard(part, stmt) for part in conjuncts(condition)])
    return Context(context.parents, context.loops, guards, context.launch)


def _loops_of(stmt: Stmt) -> Iterator[Loop]:
    match stmt:
        case For():
            yield Loop(stmt.var, stmt.extent, "serial", stmt)
        case While():
            yield Loop(Var("iteration", bounds=(0, (1 << 31) - 1)), Unknown(), "serial", stmt)
        case Parallel():
            yield from (Loop(*pair, "parallel", stmt) for pair in zip(stmt.vars, stmt.extents, strict=True))
        case Launch():
            yield from (Loop(*pair, "block", stmt) for pair in zip(stmt.block_vars, stmt.grid, strict=False))
            yield from (Loop(*pair, "thread", stmt) for pair in zip(stmt.thread_vars, stmt.threads, strict=False))


def jump_condition(block: Block, kinds: tuple[str, ...] = ("break", "continue", "return")) -> Expr:
    """When control may leave the block by one of these jumps."""
    found: list[Expr] = []
    for stmt in block:
        match stmt:
            case Jump() if stmt.kind in kinds:
                found.append(TRUE)
            case If():
                then, otherwise = jump_condition(stmt.then, kinds), jump_condition(stmt.otherwise, kinds)
                if otherwise is FALSE:
                    found.append(all_of((stmt.condition, then)))
                else:
                    found.append(select(stmt.condition, then, otherwise))
            case For() | While() | Parallel():
                if "return" in kinds and jump_condition(stmt.body, ("return",)) is not FALSE:
                    found.append(Unknown(TRUE.dtype))
            case Launch():
                pass
            case _:
                found += [jump_condition(inner, kinds) for inner in stmt.blocks()]
    return any_of(found)


def exclusive(found: Survey, a: Stmt, b: Stmt) -> If | None:
    """The `if` that has the two statements in different arms."""
    for parent in found.contexts[a].parents:
        if isinstance(parent, If) and parent.otherwise and parent in found.contexts[b].parents:
            boundary = found.positions[parent.otherwise[0]]
            if (found.positions[a] < boundary) != (found.positions[b] < boundary):
                return parent
    return None


def core_of(site: Site) -> str | None:
    """On Ascend, `cube` or `vector`. The two run side by side, so their order in the kernel means nothing."""
    kinds = (parent.kind for parent in site.context.parents if isinstance(parent, Section))
    return next((kind for kind in kinds if kind in ("cube", "vector")), None)


def may_write(site: Site) -> bool:
    """Beyond a plain write: external code can take an element by reference."""
    return site.mode != "read" or any(
        isinstance(node, Call) and node.name.startswith("call_") and site.part in node.operands
        for expression in site.stmt.expressions()
        for node in walk(expression, skip_pure=True)
    )


def inactive_uses(facts: Facts, storage: Buffer) -> list[Origin]:
    """The branches that mention the buffer but are off at compile time."""
    return [branch.origin for branch in facts.kernel.inactive if any(b.storage is storage for b in branch.buffers)]
