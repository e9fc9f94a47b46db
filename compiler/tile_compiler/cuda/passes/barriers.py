"""Puts a barrier between any two uses of the same shared bytes by different threads, if one of them writes.

Uses are compared by their place in the arena, so a buffer that takes over another's bytes is covered too. A block
is summarised by the uses before its first barrier and after its last, and a loop is run over twice. Under a branch
that holds a range of whole warps, barriers are named ones for that range. Any other branch that threads may
disagree on is split around them. As in TileLang, nothing orders accesses to global memory.
"""

from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from typing import NamedTuple

from tile_compiler.analysis.solver import computable, narrowed
from tile_compiler.analysis.strides import injective
from tile_compiler.cuda.context import when
from tile_compiler.cuda.instructions import Instruction, Unit
from tile_compiler.cuda.passes.accesses import Accesses
from tile_compiler.findings import Refusal
from tile_compiler.ir.arith import conjuncts, counter, negate, product, select
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import Const, Expr, Var, constant, index, terms_of
from tile_compiler.ir.statements import Allocate, Block, For, If, Jump, Launch, Let, Stmt, While
from tile_compiler.ir.traverse import map_blocks, statements
from tile_compiler.ops.async_group import WaitGroup
from tile_compiler.ops.barrier import Barrier
from tile_compiler.source import Origin
from tile_compiler.targets import WARP

_NAMED_BARRIERS = 16


class Use(NamedTuple):
    start: int
    stop: int
    """In bits from the start of the arena."""
    mode: str
    owner: object = None
    """Uses with the same owner touch any one element from the same thread."""
    by_hand: bool = False
    """Its order with other such uses is the business of the kernel's own signals."""


Uses = frozenset[Use]
_NONE: Uses = frozenset()


class Summary(NamedTuple):
    head: Uses = _NONE
    tail: Uses = _NONE
    every: Uses = _NONE
    sealed: bool = False
    """Every path through it has a barrier."""


def _conflict(earlier: Uses, later: Uses) -> bool:
    return any(
        a.start < b.stop
        and b.start < a.stop
        and (a.mode != b.mode or a.mode == "write")
        and (a.owner is None or a.owner != b.owner)
        and not (a.by_hand and b.by_hand)
        for a in earlier
        for b in later
    )


def _flat(uses: Uses) -> Summary:
    return Summary(uses, uses, uses)


def _waits_for_all(stmt: Stmt) -> bool:
    return isinstance(stmt, Barrier) and stmt.group != "warp" and stmt.id is None and stmt.waits


def is_role(branch: If, divergent: Set[Expr], own: Set[Stmt] = frozenset()) -> bool:
    """Some of the threads go off to a task of their own, and signal to the others as they work."""
    return not divergent.isdisjoint(conjuncts(branch.condition)) and any(
        (isinstance(stmt, Barrier) and stmt.id is not None and stmt not in own)
        or any(access.region.buffer.scope is Scope.BARRIER and access.mode == "atomic" for access in stmt.operands())
        for stmt in statements((branch,))
    )


def synchronise(
    launch: Launch, offsets: Mapping[Buffer, int], accesses: Accesses, divergent: Set[Expr], trusted: bool
) -> Block:
    """If the kernel is `trusted`, its own barriers order its thread-level statements' uses of any one buffer."""
    placer = _Placer(launch, offsets, accesses, divergent, trusted)
    return placer.block(launch.body, placer.everyone)[0]


class _Placer:
    def __init__(
        self, launch: Launch, offsets: Mapping[Buffer, int], accesses: Accesses, divergent: Set[Expr], trusted: bool
    ) -> None:
        self.trusted = trusted
        self.launch = launch
        self.offsets = offsets
        self.accesses = accesses
        self.divergent = set(divergent)
        self.everyone = range(product(launch.threads).lo)
        self.own: set[Stmt] = set()
        """The barriers that this pass has made."""
        self.numbers: dict[range, int] = {}
        self.taken = {0}
        self.splitting = 0
        """Branches around this code that will be split. A named barrier could not be taken out of them."""
        self.units: dict[Stmt, Uses] = {}
        landing: set[Use] = set()
        for stmt in statements(launch.body):
            if isinstance(stmt, Barrier) and stmt.id is not None:
                self.taken.update(range(max(0, stmt.id.lo), min(stmt.id.hi + 1, _NAMED_BARRIERS // 2 + stmt.id.lo)))
            elif isinstance(stmt, Unit) and stmt.writes == "at wait":
                landing.update(use for use in self._unit(stmt) if use.mode == "write")
        self.landing = frozenset(landing)

    # Uses

    def _uses(self, stmt: Stmt, alone: bool = False) -> Iterator[Use]:
        """A statement is `alone` if it is in no unit."""
        owned = not isinstance(stmt, Instruction)  # These act for a whole warp, or later.
        for access in self.accesses[stmt]:
            if access.region.buffer.scope is not Scope.SHARED:
                continue
            buffer, (start,), (extent,) = access.region
            base, bits = self.offsets[buffer.storage] * 8, buffer.dtype.storage_bits
            first, last = max(0, start.lo), min(start.hi + extent.hi, buffer.shape[0].hi)
            owner: object = None
            if alone and self.trusted:
                owner = buffer.storage
            elif owned and access.exact:
                owner = self._owner(start, extent)
                if owner is None and alone and access.mode == "write" and self._names_thread(start, extent):
                    owner = stmt
            yield Use(base + first * bits, base + last * bits, access.mode, owner and (base, bits, owner))

    def _owner(self, start: Expr, extent: Expr) -> tuple[int, ...] | None:
        """If the thread can be read off the index, the place of each of its digits."""
        scales, places = dict(terms_of(start)[0]), []
        for var in self.launch.thread_vars:
            if var.hi > 0:
                place = scales.get(var, 0)
                if place <= 0 or any(at // place % (var.hi + 1) is not var for at in {start, start + extent - 1}):
                    return None
                places.append(place)
        return tuple(places)

    def _names_thread(self, start: Expr, extent: Expr) -> bool:
        """No two threads reach one element by this index, whatever the loops around it are doing."""
        at, threads = start + counter("v", extent), set(self.launch.thread_vars)
        return injective([at], threads, at.vars - threads)

    def _unit(self, unit: Stmt) -> Uses:
        if unit not in self.units:
            self.units[unit] = frozenset(use for stmt in statements((unit,)) for use in self._uses(stmt))
        return self.units[unit]

    def _uniform(self, node: Expr) -> bool:
        return node.vars.isdisjoint(self.launch.thread_vars) and self.divergent.isdisjoint(conjuncts(node))

    # Barriers

    def _barrier(self, origin: Origin, threads: range) -> Barrier:
        if threads == self.everyone:
            barrier = Barrier(origin)
        else:
            if threads not in self.numbers:
                free = set(range(_NAMED_BARRIERS)) - self.taken - set(self.numbers.values())
                if not free:
                    raise Refusal(f"the block needs more than {_NAMED_BARRIERS} named barriers", origin)
                self.numbers[threads] = max(free)
            barrier = Barrier(origin, id=index(self.numbers[threads]), count=index(len(threads)))
        self.own.add(barrier)
        return barrier

    def block(self, block: Block, threads: range | None, pending: Uses = _NONE) -> tuple[Block, Summary]:
        """`threads` run it together. With None there can be no barrier, since only some threads would reach it."""
        code: list[Stmt] = []
        head = every = _NONE
        sealed = False
        for stmt in block:
            parts, summary = self._statement(stmt, threads)
            if threads and pending and _conflict(pending, summary.head):
                code.append(self._barrier(stmt.origin, threads))
                pending, sealed = _NONE, True
            code += parts
            head = head if sealed else head | summary.head
            pending = summary.tail if summary.sealed else pending | summary.tail
            every |= summary.every
            sealed = sealed or summary.sealed
        return tuple(code), Summary(head, pending, every, sealed)

    def _statement(self, stmt: Stmt, threads: range | None) -> tuple[Block, Summary]:
        if isinstance(stmt, Unit):
            uses = self._unit(stmt)
            if stmt.writes == "signalled":
                return (stmt,), _flat(frozenset(use._replace(by_hand=True) for use in uses))
            return (stmt,), Summary(uses, uses - self.landing if stmt.writes == "at wait" else uses, uses)
        if isinstance(stmt, WaitGroup) and stmt.unit == "cp_async":
            return (stmt,), Summary(_NONE, self.landing, self.landing)
        if isinstance(stmt, Barrier):
            return self._given_barrier(stmt, threads)
        own = frozenset(self._uses(stmt, alone=True))
        if isinstance(stmt, If):
            return self._branch(stmt, threads, own)
        if isinstance(stmt, For | While):
            return self._loop(stmt, threads, own)
        return (stmt,), _flat(own)

    def _given_barrier(self, stmt: Barrier, threads: range | None) -> tuple[Block, Summary]:
        if threads is None or not stmt.waits:
            return (stmt,), Summary()
        if stmt.group == "block" and stmt.id is None and threads != self.everyone:
            stmt = self._barrier(stmt.origin, threads)
        if stmt.group == "warp":
            joins_all = len(threads) <= WARP and (stmt.mask is None or constant(stmt.mask) in (-1, 0xFFFFFFFF))
        else:
            joins_all = stmt.count is None or constant(stmt.count) == len(threads)
        return (stmt,), Summary(sealed=joins_all)

    def _loop(self, loop: For | While, threads: range | None, own: Uses) -> tuple[Block, Summary]:
        control = loop.extent if isinstance(loop, For) else loop.condition
        inner = list(statements(loop.body))
        jumps = any(isinstance(stmt, Jump) and stmt.kind != "return" for stmt in inner)
        # A tile op or a barrier in the loop is the author's word that all threads make the same trips.
        if not (self._uniform(control) and not (jumps and self._leaves_unevenly(loop.body))) and not any(
            _waits_for_all(stmt) or (isinstance(stmt, Unit) and stmt.writes == "now" and self._unit(stmt))
            for stmt in inner
        ):
            threads = None
        body, summary = self.block(loop.body, threads, own)
        repeats = isinstance(loop, While) or control.hi > 1
        if threads and repeats and _conflict(summary.every if jumps else summary.tail, summary.head):
            body, summary = self.block(body, threads, own | (summary.every if jumps else summary.tail))
        if threads and _conflict(summary.tail, own):
            body, summary = (*body, self._barrier(loop.origin, threads)), summary._replace(tail=_NONE)
        tail = own | (summary.every if jumps else summary.tail)
        sealed = summary.sealed and not jumps and isinstance(loop, For) and control.lo > 0
        return (replace(loop, body=body),), Summary(own | summary.head, tail, own | summary.every, sealed)

    def _leaves_unevenly(self, block: Block) -> bool:
        return any(
            self._leaves_unevenly(stmt.then + stmt.otherwise)
            if self._uniform(stmt.condition)
            else any(isinstance(inner, Jump) and inner.kind != "return" for inner in statements((stmt,)))
            for stmt in block
            if isinstance(stmt, If)
        )

    # Branches

    def _branch(self, branch: If, threads: range | None, own: Uses) -> tuple[Block, Summary]:
        condition, origin = branch.condition, branch.origin
        inside = threads and self._range(condition, threads)
        if threads is None or inside == threads or (not inside and any(map(_waits_for_all, statements((branch,))))):
            (then, a), (otherwise, b) = (self.block(side, threads, own) for side in branch.blocks())
            summary = Summary(own | a.head | b.head, a.tail | b.tail, own | a.every | b.every, a.sealed and b.sealed)
            return (If(origin, condition, then, otherwise),), summary
        if own or (branch.otherwise and not condition.pure):
            chosen = Var("chosen", condition.dtype)
            self.divergent.add(chosen)
            return self.block((Let(origin, chosen, condition), replace(branch, condition=chosen)), threads)
        if branch.otherwise:
            self.divergent.add(negate(condition))
            sides = If(origin, condition, branch.then), If(origin, negate(condition), branch.otherwise)
            code, summary = self.block(sides, threads)
            if len(code) == 2 and isinstance(code[0], If) and isinstance(code[1], If):
                code = (If(origin, condition, code[0].then, code[1].then),)
            return code, summary
        if inside and (len(inside) == 1 or (inside.start % WARP == len(inside) % WARP == 0 and not self.splitting)):
            then, summary = self.block(branch.then, inside if len(inside) > 1 else None)
            uses = summary.every
            if len(inside) == 1 and not self.trusted:
                uses = frozenset(use._replace(owner=inside) for use in uses)
            if is_role(branch, self.divergent, self.own):
                uses = frozenset(use._replace(by_hand=True) for use in uses)
            return (If(origin, condition, then),), _flat(uses)
        made = len(self.own)
        self.splitting += 1
        then, summary = self.block(branch.then, threads)
        self.splitting -= 1
        if len(self.own) == made:
            return (If(origin, condition, then),), summary._replace(sealed=False)
        if condition.pure:
            return self._split(origin, condition, then), summary
        chosen = Var("chosen", condition.dtype)
        self.divergent.add(chosen)
        return (Let(origin, chosen, condition), *self._split(origin, chosen, then)), summary

    def _range(self, condition: Expr, threads: range) -> range | None:
        """The threads that take a branch, if they are a range."""
        parts = [part for part in conjuncts(condition) if not self._uniform(part)]
        if not parts:
            return threads
        thread = self.launch.thread_vars[0]
        if thread.hi + 1 != len(self.everyone) or not all(part.vars == {thread} and computable(part) for part in parts):
            return None
        box = {thread: (threads.start, threads.stop - 1)}
        undecided = narrowed(parts, box)
        return None if undecided is None or undecided else range(box[thread][0], box[thread][1] + 1)

    def _split(self, origin: Origin, condition: Expr, block: Block) -> Block:
        """The block under a condition, with its barriers outside it."""
        code: list[Stmt] = []
        run: list[Stmt] = []
        for stmt in block:
            holds_barrier = any(inner in self.own for inner in statements((stmt,)))
            if not holds_barrier and not isinstance(stmt, Let | Allocate):
                run.append(stmt)
                continue
            code += when(origin, condition, run)
            run = []
            if isinstance(stmt, Let) and not stmt.value.pure:
                self.divergent.add(stmt.var)
                stmt = replace(stmt, value=select(condition, stmt.value, Const(0, stmt.value.dtype)))
            elif isinstance(stmt, If | For | While):
                control = stmt.extent if isinstance(stmt, For) else stmt.condition
                if (
                    isinstance(stmt, While)
                    or not control.pure
                    or not self.divergent.isdisjoint((control, *control.vars))
                ):
                    raise Refusal("this needs a barrier, but only some of the threads may reach it", stmt.origin)
                stmt = map_blocks(stmt, lambda inner: self._split(origin, condition, inner))
            code.append(stmt)
        return (*code, *when(origin, condition, run))
