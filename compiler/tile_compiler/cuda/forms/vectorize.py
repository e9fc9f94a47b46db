"""Turns a short loop over neighbouring elements into wide loads and stores around scalar arithmetic.

    for v in T.vectorized(8):            half A_lanes[8], B_lanes[8];
        B[i + v] = f(A[i + v])           *(uint4*)&A_lanes[0] = *(uint4*)&A[i];
                                         for (v ...) B_lanes[v] = f(A_lanes[v]);
                                         *(uint4*)&B[i] = *(uint4*)&B_lanes[0];

The arithmetic keeps its order, and an access moves out of the loop only if nothing in it can tell. So any loop
may be given to this form: whatever is not contiguous, aligned and independent simply stays scalar.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import gcd

from tile_compiler.cuda.context import VECTOR_BITS, Lowering, Run, form, is_small_index, repeat, when
from tile_compiler.cuda.effects import always_evaluated, has_effect
from tile_compiler.cuda.emit.expressions import PAIR_CASTS, is_zero
from tile_compiler.cuda.forms.plain import atomic_widths
from tile_compiler.cuda.guards import across_lanes
from tile_compiler.cuda.instructions import AsyncCopy
from tile_compiler.cuda.memory import IN_REGISTERS
from tile_compiler.ir.arith import all_of, cast, counter, loads, negate, select, substitute, transform
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import FLOAT32, DType
from tile_compiler.ir.expr import TRUE, ZERO, Cast, Const, Expr, Load, Select, Var, constant, index
from tile_compiler.ir.statements import Access, Allocate, Assume, Block, For, If, Let, Stmt, Store
from tile_compiler.ir.traverse import map_expressions, statements, substitute_block
from tile_compiler.ops.atomic import Atomic
from tile_compiler.source import Origin

MAX_LANES = 32
"""A longer loop is cut into pieces, since all of one piece is held in registers."""
_MIN_ASYNC_BITS = 32

Write = Store | Atomic


@form(For)
def _vectorized(lowering: Lowering, loop: For) -> Block | None:
    count = constant(loop.extent)
    if loop.kind != "vectorized" or not count or not all(map(_can_move, statements(loop.body))):
        return None
    if count <= MAX_LANES:
        return _Lanes(loop.origin, loop.var).spread(lowering, substitute_block(loop.body, lowering.values))
    lanes = gcd(count, MAX_LANES)
    lane = counter(loop.var.name, lanes)

    def piece(number: Expr) -> Block:
        inner = replace(loop, var=lane, extent=index(lanes))
        return lowering.binding({loop.var: number * lanes + lane}).statement(inner)

    return repeat(loop.origin, "piece", count // lanes, piece)


def _can_move(stmt: Stmt) -> bool:
    return isinstance(stmt, Store | Atomic | Let | If | For | Allocate | Assume) and not any(
        has_effect(expression) for expression in stmt.expressions()
    )


def _with_indices_inlined(block: Block) -> Block:
    values: dict[Var, Expr] = {}
    kept: list[Stmt] = []
    for written in block:
        (stmt,) = substitute_block((written,), values) if values else (written,)
        if isinstance(stmt, Let) and is_small_index(stmt.value):
            values[stmt.var] = stmt.value
        else:
            kept.append(stmt)
    return tuple(kept)


def packs(value: Expr) -> bool:
    """The hardware makes this conversion for two values at once."""
    return isinstance(value, Cast) and value.value.dtype == FLOAT32 and value.dtype.element in PAIR_CASTS


class _Body:
    """What a loop's body touches and binds."""

    def __init__(self, body: Block, lane: Var) -> None:
        self.lane = lane
        self.inner: set[Var] = set()
        self.uses: dict[Buffer, list[tuple[Stmt, Access]]] = {}
        for stmt in statements(body):
            if isinstance(stmt, Let | For):
                self.inner.add(stmt.var)
            for access in stmt.accesses():
                self.uses.setdefault(access.region.buffer.storage, []).append((stmt, access))
        self.written = {storage for storage, uses in self.uses.items() if any(a.mode != "read" for _, a in uses)}

    def settled(self, *nodes: Expr) -> bool:
        """Given the lane, they have the same values before and after the loop as in it."""
        return all(
            node.vars.isdisjoint(self.inner) and not any(load.buffer.storage in self.written for load in loads(node))
            for node in nodes
        )

    def invariant(self, node: Expr) -> bool:
        return self.lane not in node.vars and self.settled(node)


class _Lanes:
    def __init__(self, origin: Origin, lane: Var) -> None:
        self.origin = origin
        self.lane = lane
        self.count = lane.hi + 1

    def spread(self, lowering: Lowering, block: Block) -> Block:
        block = _with_indices_inlined(block)
        body = _Body(block, self.lane)
        before: list[Stmt] = []
        rest: list[Stmt] = []
        for stmt in block:
            if isinstance(stmt, Let) and body.invariant(stmt.value):
                before += lowering.statement(stmt)
                body.inner.discard(stmt.var)
            elif isinstance(stmt, Assume) and body.invariant(stmt.condition):
                lowering = lowering.under(stmt.condition)
            else:
                rest.append(stmt)
        if len(rest) < len(block):
            body = _Body(block := tuple(rest), self.lane)
        branched = len(block) == 1 and isinstance(block[0], If) and self._branch(lowering, block[0], body)
        return *before, *(branched or self._staged(lowering, block, body))

    def _scalar(self, lowering: Lowering, block: Block) -> Block:
        if self.count == 1:
            return lowering.binding({self.lane: ZERO}).block(block)
        return (For(self.origin, self.lane, index(self.count), lowering.block(block), "unroll"),) if block else ()

    def _branch(self, lowering: Lowering, branch: If, body: _Body) -> Block | None:
        """Takes a condition out of the loop. The lanes at an edge get a scalar loop of their own."""
        checks = across_lanes(branch.condition, self.lane, lowering.known) if body.settled(branch.condition) else None
        if checks is None:
            return None
        whole = all_of(checks)
        then = self.spread(lowering.under(whole), branch.then)
        if checks.everywhere is not TRUE:
            return when(branch.origin, lowering.condition(whole), then, self._scalar(lowering, (branch,)))
        otherwise = self.spread(lowering.under(negate(whole)), branch.otherwise) if branch.otherwise else ()
        return when(branch.origin, lowering.condition(whole), then, otherwise)

    def _staged(self, lowering: Lowering, block: Block, body: _Body) -> Block:
        before: list[Stmt] = []
        after: list[Stmt] = []
        staged: dict[Expr, Expr] = {}
        replaced: dict[Stmt, Stmt | None] = {}
        for storage, writes in self._movable_writes(block, body).items():
            (top, write, condition), uses = writes[0], body.uses[storage]
            target, origin = Load(write.buffer, write.indices), write.origin
            inside = lowering.under(condition)
            if len(uses) == 1 and (code := self._direct(inside, write, body)):
                after += when(origin, lowering.condition(condition), code)
                replaced[top] = None
                continue
            packed = len(uses) == 1 and self.count % 2 == 0 and packs(write.value)
            stage = self._stage(lowering, storage, FLOAT32 if packed else target.dtype, origin)
            code = self._convert(inside, write, stage) if packed else self._move(inside, write, stage)
            is_read = any(access.mode == "read" for _, access in uses)
            fetch = self._move(lowering, _store(origin, stage, target), target) if code and is_read else ()
            if code is None or fetch is None:
                continue
            before += (Allocate(origin, stage.buffer), *fetch)
            after += when(origin, lowering.condition(condition), code)
            staged[target] = stage
            for top, write, _ in writes:
                inner = _store(write.origin, stage, write.value.operands[0] if packed else write.value)
                replaced[top] = inner if top is write else replace(top, then=(inner,))  # type: ignore[call-arg]
        rest = tuple(filter(None, (replaced.get(stmt, stmt) for stmt in block)))
        for origin, load in self._movable_loads(lowering, rest, body):
            stage = self._stage(lowering, load.buffer, load.dtype, origin)
            if code := self._move(lowering, _store(origin, stage, load), load):
                before += (Allocate(origin, stage.buffer), *code)
                staged[load] = stage
        if staged:
            rest = tuple(map_expressions(stmt, lambda e: transform(e, lambda n: staged.get(n, n))) for stmt in rest)
        return *before, *self._scalar(lowering, rest), *after

    def _stage(self, lowering: Lowering, like: Buffer, dtype: DType, origin: Origin) -> Load:
        return Load(lowering.memory.temporary(f"{like.name}_lanes", self.count, dtype, origin), (self.lane,))

    def _movable_writes(self, block: Block, body: _Body) -> dict[Buffer, list[tuple[Stmt, Write, Expr]]]:
        """By storage: each write with the top-level statement that it is, or is under, and that one's condition."""
        found: dict[Buffer, list[tuple[Stmt, Write, Expr]]] = {}
        for top in block:
            write = top
            condition: Expr = TRUE
            if isinstance(top, If) and len(top.then) == 1 and not top.otherwise and body.invariant(top.condition):
                write, condition = top.then[0], top.condition
            if isinstance(write, Store | Atomic) and write.value.dtype == write.buffer.dtype:
                found.setdefault(write.buffer.storage, []).append((top, write, condition))

        def alone(storage: Buffer, writes: list[tuple[Stmt, Write, Expr]]) -> bool:
            (_, first, condition), uses = writes[0], body.uses[storage]
            return (
                body.settled(*first.indices)
                and sum(access.mode != "read" for _, access in uses) == len(writes)
                and all(access.exact and access.region == uses[0][1].region for _, access in uses)
                and all(other is condition for _, _, other in writes)
                and (len(uses) == 1 or all(isinstance(write, Store) for _, write, _ in writes))
            )

        return {storage: writes for storage, writes in found.items() if alone(storage, writes)}

    def _movable_loads(self, lowering: Lowering, block: Block, body: _Body) -> Iterator[tuple[Origin, Load]]:
        seen = set()
        for stmt in statements(block):
            for expression in stmt.expressions():
                for load in loads(expression):
                    scope = lowering.scope(load.buffer)
                    if load in seen or scope in IN_REGISTERS or load.lanes > 1 or self.lane not in load.vars:
                        continue
                    # A load that might not have run may be out of range, and only global ones are checked.
                    if body.settled(load) and (
                        scope is Scope.GLOBAL
                        or lowering.known.inside(load.indices, load.buffer.shape) is TRUE
                        or (stmt in block and load in always_evaluated(expression))
                    ):
                        seen.add(load)
                        yield stmt.origin, load

    def _direct(self, lowering: Lowering, write: Write, body: _Body) -> Block | None:
        """A write that takes no arithmetic."""
        value = write.value
        mask: Expr = TRUE
        if isinstance(value, Select) and is_zero(value.otherwise) and body.settled(value.condition):
            checks = across_lanes(value.condition, self.lane, lowering.known)
            if checks and checks.everywhere is TRUE:
                value, mask = value.then, checks.agreed
        if isinstance(value, Load) and body.settled(value):
            return self._move(lowering, write, value, mask)
        if is_zero(write.value):
            return self._move(lowering, write, write.value)
        source = write.value.operands[0] if packs(write.value) and self.count % 2 == 0 else None
        if isinstance(source, Load) and lowering.scope(source.buffer) in IN_REGISTERS and body.settled(source):
            return self._convert(lowering, write, source)
        return None

    def _convert(self, lowering: Lowering, write: Write, source: Load) -> Block | None:
        """Narrows float32 registers two at a time."""
        value = cast(source, write.buffer.dtype)
        if isinstance(write, Store) and (self.count == 2 or lowering.scope(write.buffer) in IN_REGISTERS):
            return self._move(lowering, write, value)
        stage = self._stage(lowering, write.buffer, value.dtype, write.origin)
        stored = self._move(lowering, write, stage)
        converted = stored and self._move(lowering, _store(write.origin, stage, value), value)
        return (Allocate(write.origin, stage.buffer), *converted, *stored) if converted and stored else None

    def _move(self, lowering: Lowering, write: Write, value: Expr, mask: Expr = TRUE) -> Block | None:
        """Writes all the lanes of a load, a conversion of one, or zero. Outside the mask, they are zero."""
        source = value.operands[0] if isinstance(value, Cast) else value
        scopes = lowering.scope(write.buffer), lowering.scope(source.buffer) if isinstance(source, Load) else None
        if scopes[0] in IN_REGISTERS and scopes[1] in (*IN_REGISTERS, None) and source is value:
            return None
        bits = write.buffer.dtype.storage_bits
        asynchronous = lowering.prefetching and scopes == (Scope.SHARED, Scope.GLOBAL) and isinstance(write, Store)
        if isinstance(write, Atomic):
            widths = atomic_widths(lowering, write)
        else:
            widths = (2,) if source is not value else (32, 16, 8, 4, 2, 1)
        for width in widths:
            size = width * bits
            if self.count % width or size > VECTOR_BITS or size & (size - 1):
                continue
            if width > 1 or (asynchronous and size >= _MIN_ASYNC_BITS):
                code = self._chunks(lowering, write, value, mask, width, asynchronous and size >= _MIN_ASYNC_BITS)
                if code:
                    return code
        return None

    def _chunks(
        self, lowering: Lowering, write: Write, value: Expr, mask: Expr, width: int, early: bool
    ) -> Block | None:
        origin, count = write.origin, self.count // width
        chunk, lane = counter("c", count), self.lane if count == 1 else counter(self.lane.name, width)
        write = replace(write, value=select(mask, value, Const(0, value.dtype)))
        if count > 1:
            within = {self.lane: chunk * width + lane}
            write, value = map_expressions(write, lambda node: substitute(node, within)), substitute(value, within)
        target = lowering.run(write.buffer, write.indices, lane)
        moved = target and self._vector(lowering, write, target, value, mask, lane, early)
        if not target or not moved:
            return None
        stmt, usable = moved
        code = when(origin, target.guard, (stmt,))
        if (usable := all_of((target.usable, usable))) is not TRUE:
            code = when(origin, usable, code, _Lanes(origin, lane)._scalar(lowering, (write,)))
        size = write.buffer.dtype.bytes_for(width)
        if isinstance(stmt, AsyncCopy):
            lowering.note(origin, f"{size}-byte cp.async")
        elif not (lowering.scope(write.buffer) in IN_REGISTERS and isinstance(value, Cast)):
            lowering.note(origin, f"{size}-byte {'atomics' if isinstance(stmt, Atomic) else 'accesses'}")
        return code if count == 1 else (For(origin, chunk, index(count), code, "unroll"),)

    def _vector(
        self, lowering: Lowering, write: Write, target: Run, value: Expr, mask: Expr, lane: Var, early: bool
    ) -> tuple[Stmt, Expr] | None:
        """One wide write, and the condition under which its source allows it."""
        dtype = write.buffer.dtype.with_lanes(write.buffer.dtype.lanes * (lane.hi + 1))
        source = value.operands[0] if isinstance(value, Cast) else value
        vector: Expr = Const(0, dtype)
        usable: Expr = TRUE
        if isinstance(source, Load):
            run = lowering.under(mask).run(source.buffer, source.indices, lane)
            loaded = run and lowering.read(run, source.buffer)
            if not run or not loaded:
                return None
            wanted, usable = lowering.value(mask), run.usable
            if early and is_zero(lowering.outside(source.buffer)):
                return AsyncCopy(write.origin, run.region, target.region, all_of((wanted, run.guard))), usable
            vector = select(wanted, cast(loaded, dtype), vector)
        return replace(write, buffer=target.region.buffer, indices=target.region.starts, value=vector), usable


def _store(origin: Origin, target: Load, value: Expr) -> Store:
    return Store(origin, target.buffer, target.indices, value)
