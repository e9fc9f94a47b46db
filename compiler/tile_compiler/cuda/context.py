"""The walk from tile IR to thread-level IR, and the state that it carries.

Each statement is lowered by the first *form* registered for its class that accepts it. A form builds plain
statements over the user's buffers and hands them to `Lowering.block`, which substitutes variables, checks
bounds and flattens every access.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from tile_compiler.analysis.dependence import dependence
from tile_compiler.analysis.sites import survey
from tile_compiler.cuda.guards import Known, across_lanes
from tile_compiler.cuda.lanes import lane_of
from tile_compiler.cuda.memory import IN_REGISTERS, Memory
from tile_compiler.cuda.refusals import Placed
from tile_compiler.facts import Facts
from tile_compiler.findings import Refusal
from tile_compiler.generated import TensorMap
from tile_compiler.ir.arith import all_of, binary, cast, conjuncts, counter, negate, rebuild, select, substitute, walk
from tile_compiler.ir.buffers import Buffer, Region, Scope
from tile_compiler.ir.expr import TRUE, ZERO, Address, Binary, Call, Const, Expr, Index, Load, Select, Var, index
from tile_compiler.ir.statements import Assume, Block, For, If, Jump, Launch, Let, Stmt
from tile_compiler.layout.results import LaunchLayouts
from tile_compiler.ops.scalars import scalar_call
from tile_compiler.source import Origin

VECTOR_BITS = 128
_MAX_INLINED_NODES = 100
_RUN_TIME_SIZE = 1 << 30
"""A variable that may pass this is a size or an offset that only the launch knows."""

S = TypeVar("S", bound=Stmt)
Form = Callable[["Lowering", S], Block | None]
_FORMS: dict[type, list[Form[Any]]] = {}
_NOTHING: Mapping[Any, Any] = MappingProxyType({})


def form(*kinds: type[Stmt]) -> Callable[[Form[S]], Form[S]]:
    """Registers a way to lower a class of statement. It gives thread-level code, or None to decline.

    Forms for a subclass are tried first, and among those for one class the latest.
    """

    def register(function: Form[S]) -> Form[S]:
        for kind in kinds:
            _FORMS.setdefault(kind, []).insert(0, function)
        return function

    return register


@dataclass(eq=False, repr=False)
class Done(Stmt):
    """Thread-level code among statements that are still to be lowered."""

    code: Block


class Place(NamedTuple):
    """An element of a flat buffer, and whether the user's indices are in range."""

    buffer: Buffer
    position: Expr
    guard: Expr


class Run(NamedTuple):
    """Neighbouring elements of a flat buffer, that one instruction can move."""

    region: Region
    guard: Expr
    """All of them are in range, or none."""
    usable: Expr
    """Where this is false they are misaligned or cross an edge, and must be moved one by one."""


class Records(NamedTuple):
    """What lowering a launch leaves for the later passes."""

    notes: dict[Origin, str]
    divergent: set[Expr]
    """The conditions, extents and variables of our own on which the threads of a block may disagree."""
    tensor_maps: dict[Var, TensorMap]
    cache: dict[object, Any]
    """For forms to share work."""


class Lowering(NamedTuple):
    facts: Facts
    launch: Launch
    layouts: LaunchLayouts
    memory: Memory
    out: Records
    thread: Expr
    """The index that layouts are in terms of."""
    values: Mapping[Var, Expr] = _NOTHING
    known: Known = Known()
    stages: Mapping[Buffer, Expr] = _NOTHING
    """The stage of each pipelined storage that is meant here, if not the first."""
    exchanges: Mapping[Buffer, Buffer] = _NOTHING
    """Fragments that are in shared memory for the moment, in row-major order."""
    prefetching: bool = False
    """Copies from global to shared memory may be asynchronous."""

    def binding(self, values: Mapping[Var, Expr]) -> Lowering:
        return self._replace(values={**self.values, **values})

    def under(self, condition: Expr) -> Lowering:
        return self._replace(known=self.known.given(self.bound(condition)))

    def bound(self, node: Expr) -> Expr:
        return substitute(node, self.values) if self.values else node

    def scope(self, buffer: Buffer) -> Scope:
        return Scope.SHARED if buffer.storage in self.exchanges else buffer.scope

    def note(self, origin: Origin, text: str) -> None:
        """The first note on a statement stands."""
        self.out.notes.setdefault(origin, text)

    # Statements

    def block(self, block: Sequence[Stmt]) -> Block:
        lowered: list[Stmt] = []
        here = self
        for stmt in block:
            if isinstance(stmt, Assume):
                here = here.under(stmt.condition)
            elif isinstance(stmt, Done):
                lowered += stmt.code
            elif isinstance(stmt, Let) and (value := here._inlined(stmt)):
                here = here.binding({stmt.var: value})
            else:
                lowered += here.statement(stmt)
                if isinstance(stmt, If) and stmt.then and isinstance(stmt.then[-1], Jump):
                    here = here.under(negate(stmt.condition))
        return tuple(lowered)

    def _inlined(self, let: Let) -> Expr | None:
        """An index in terms of a loop that has been spread over threads, which must simplify with its uses.

        Or an address, so that barriers and the arena see the statements that use it.
        """
        if isinstance(let.value, Address) and all(position.pure for position in let.value.indices):
            return self.bound(let.value)
        if let.value.pure and let.value.dtype.is_integer and not let.value.vars.isdisjoint(self.values):
            value = self.bound(let.value)
            return value if is_small_index(value) else None
        return None

    def statement(self, stmt: Stmt) -> Block:
        with Placed(stmt.origin):
            for kind in type(stmt).__mro__:
                for lower in _FORMS.get(kind, ()):
                    if (lowered := lower(self, stmt)) is not None:
                        return lowered
        raise AssertionError(f"no form for {type(stmt).__name__}")

    # Expressions

    def value(self, node: Expr) -> Expr:
        return self._flattened(self.bound(node))

    def condition(self, node: Expr) -> Expr:
        """The value of a branch's condition or a loop's extent, on which the placing of barriers depends."""

        def uniform(part: Expr) -> bool:
            return self.facts.of(dependence).uniform(part) and self.out.divergent.isdisjoint(part.vars)

        if uniform(node):
            return self.value(node)
        parts = {part: self.value(part) for part in conjuncts(self.facts.of(survey).resolve(node))}
        self.out.divergent.update(
            piece for part, value in parts.items() if not uniform(part) for piece in conjuncts(value)
        )
        return all_of(parts.values()) if node.dtype.kind == "bool" else next(iter(parts.values()))

    def _flattened(self, node: Expr) -> Expr:
        done: dict[Expr, Expr] = {}

        def visit(part: Expr) -> Expr:
            if part.pure:
                return part
            if part not in done:
                done[part] = self._flatten_node(part, visit)
            return done[part]

        return visit(node)

    def _flatten_node(self, node: Expr, visit: Callable[[Expr], Expr]) -> Expr:
        match node:
            case Load():
                return self._load(node)
            case Address():
                place = self.locate(node.buffer, node.indices)
                return Address(place.buffer, (place.position,), node.access)
            case Select() if node.condition.dtype.lanes == 1:
                sides = self._when(node.condition, node.then), self._when(negate(node.condition), node.otherwise)
                return select(visit(node.condition), *sides)
            case Binary(op="and") if node.dtype.lanes == 1:
                return all_of((visit(node.a), self._when(node.a, node.b)))
            case Call(operands=(Address() as address, *_)) if node.name.startswith("atomic_"):
                guard = self.locate(address.buffer, address.indices).guard
                return select(guard, rebuild(node, tuple(map(visit, node.operands))), cast(0, node.dtype))
            case Call(name="load_words", operands=(Address() as address, wanted)):
                guard = self.locate(address.buffer, address.indices).guard
                return rebuild(node, (visit(address), all_of((visit(wanted), guard))))
        return rebuild(node, tuple(map(visit, node.operands)))

    def _when(self, condition: Expr, node: Expr) -> Expr:
        return node if node.pure else self._replace(known=self.known.given(condition, loads=True))._flattened(node)

    def _load(self, node: Load) -> Expr:
        if node.buffer in self.memory.originals:
            return rebuild(node, (self._flattened(node.indices[0]),))
        if node.lanes == 1:
            buffer, position, guard = self.locate(node.buffer, node.indices)
            load = Load(buffer, (position,))
            return load if guard is TRUE else select(guard, load, self.outside(node.buffer))
        run = self.vector_at(node.buffer, node.indices, node.lanes)
        if run and (value := self.read(run, node.buffer)):
            return value
        return scalar_call("make_vector", [self.value(lane_of(node, lane)) for lane in range(node.lanes)], node.dtype)

    def outside(self, buffer: Buffer) -> Expr:
        """What a load gives when its guard fails."""
        safe = self.memory.safe_values.get(buffer)
        return Const(0, buffer.dtype) if safe is None else cast(self.value(safe), buffer.dtype)

    # Memory

    def locate(self, buffer: Buffer, indices: Sequence[Expr]) -> Place:
        flat, position, guard = self._place(buffer, indices)
        return Place(flat, self._flattened(position), self._flattened(guard))

    def _place(self, buffer: Buffer, indices: Sequence[Expr]) -> Place:
        """With any loads in the indices still to be lowered."""
        at = tuple([self.bound(position) for position in indices])
        storage, memory = buffer.storage, self.memory
        if buffer in memory.originals:
            return Place(buffer, index(at[0]), TRUE)
        if exchange := self.exchanges.get(storage):
            view = Buffer(exchange.name, buffer.shape, buffer.dtype, Scope.SHARED, buffer.origin, base=exchange)
            return Place(memory.flat(view), self.bound(buffer.flatten(at)), TRUE)
        position = self.bound(memory.offset(buffer, at))
        if (stage := self.stages.get(storage)) is not None:
            position += stage * (memory.stage_size(storage) * storage.dtype.storage_bits // buffer.dtype.storage_bits)
        if buffer.scope is not Scope.GLOBAL:
            return Place(memory.flat(buffer), position, TRUE)
        guard = self.known.inside(at, map(self.bound, buffer.shape))
        if any(isinstance(part, Call) and not part.functional for part in walk(guard, skip_pure=True)):
            raise Refusal(f"an index of `{buffer.name}` has a side effect; give it a name first")
        return Place(memory.flat(buffer, storage.pointer and self.value(storage.pointer)), position, guard)

    def region(self, region: Region) -> Region:
        """An instruction's operand, which the caller knows to be contiguous and in range."""
        place = self.locate(region.buffer, region.starts)
        return Region(place.buffer, (place.position,), (self.value(region.size),))

    def run(self, buffer: Buffer, indices: Sequence[Expr], lane: Var) -> Run | None:
        """The elements that the indices give as `lane` counts, if they are neighbours and may be aligned."""
        width = lane.hi + 1
        flat, position, guard = self._place(buffer, indices)
        start, checks = position - lane, across_lanes(guard, lane, self.known)
        if lane in start.vars or checks is None or flat.scope is Scope.VAR:
            return None
        usable = checks.everywhere
        if self.known.factor(start) % width:
            excess = start % width
            if flat.scope in IN_REGISTERS or (excess.pure and all(var.hi < _RUN_TIME_SIZE for var in excess.vars)):
                return None
            usable = all_of((binary("eq", excess, 0), usable))
        region = Region(flat, (self._flattened(start),), (index(width),))
        return Run(region, self._flattened(checks.agreed), self._flattened(usable))

    def vector_at(self, buffer: Buffer, indices: Sequence[Expr], lanes: int) -> Run | None:
        """The elements from these indices on, if one instruction can always move them."""
        bits = lanes * buffer.dtype.storage_bits
        if bits > VECTOR_BITS or bits & (bits - 1):
            return None
        lane = counter("v", lanes)
        run = self.run(buffer, (*indices[:-1], indices[-1] + lane), lane)
        return run if run and run.usable is TRUE else None

    def read(self, run: Run, buffer: Buffer) -> Expr | None:
        """As a vector. None if what stands for the user's `buffer` out of range is not a constant."""
        load = Load(run.region.buffer, run.region.starts, run.region.size.lo)
        if run.guard is TRUE:
            return load
        outside = self.outside(buffer)
        return select(run.guard, load, Const(outside.value, load.dtype)) if isinstance(outside, Const) else None


def is_small_index(value: Expr) -> bool:
    return value.pure and value.dtype.is_integer and value.size <= _MAX_INLINED_NODES


def repeat(
    origin: Origin, name: str, extent: Index, body: Callable[[Expr], Sequence[Stmt]], unroll: bool = True
) -> Block:
    """A loop around `body(counter)`, unless it would run once."""
    extent = index(extent)
    if extent.lo == extent.hi <= 1:
        return tuple(body(ZERO)) if extent.lo == 1 else ()
    var = counter(name, extent)
    return (For(origin, var, extent, tuple(body(var)), "unroll" if unroll else "serial"),)


def when(origin: Origin, condition: Expr, then: Sequence[Stmt], otherwise: Sequence[Stmt] = ()) -> Block:
    """An `If`, unless the condition is known."""
    if isinstance(condition, Const):
        return tuple(then if condition.value else otherwise)
    return (If(origin, condition, tuple(then), tuple(otherwise)),) if then or otherwise else ()
