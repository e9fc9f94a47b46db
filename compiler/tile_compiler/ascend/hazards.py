"""Adds the flags and barriers that keep pipes, and on 950 cores, from overtaking each other.

The walk keeps every access that may still be running, with the lanes that have waited for it. A lane is a pipe or a
core. Buffers are compared whole, so two halves of one count as the same. A loop's own hazards are settled first, by
walking its body twice; those with the code before it are settled once, ahead of the loop.
"""

from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

from tile_compiler.ascend.instructions import INDEPENDENT, Instruction, Order
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.statements import Block, For, If, Jump, Section, Stmt, While
from tile_compiler.ir.traverse import map_blocks, statements
from tile_compiler.ops.ascend.cores import CORES, PRIVATE, core_of
from tile_compiler.ops.ascend.hardware import OWNERS, Core
from tile_compiler.ops.ascend.sync import PipeBarrier, Rendezvous, SyncAll
from tile_compiler.source import Origin


class Use(NamedTuple):
    storage: Buffer
    lane: str
    writes: bool


Pending = dict[Use, frozenset[str]]


def _merge(a: Pending, b: Pending) -> Pending:
    return {**a, **{use: waited & a.get(use, waited) for use, waited in b.items()}}


class _Walk:
    def __init__(self, overlaps: Mapping[Buffer, Set[Buffer]]) -> None:
        self.overlaps = overlaps
        self._loops: dict[Stmt, tuple[list[Use], Pending]] = {}
        self._jumped: Pending = {}

    def uses(self, stmt: Stmt) -> list[Use]:
        raise NotImplementedError

    def conflict(self, earlier: Use, later: Use) -> bool:
        raise NotImplementedError

    def wait(self, origin: Origin, earlier: Use, later: Use) -> Stmt:
        raise NotImplementedError

    def after(self, stmt: Stmt, pending: Pending) -> Pending:
        return pending

    def as_one_step(self, stmt: Stmt) -> list[Use] | None:
        """The uses of a loop, branch or section that needs nothing added inside it."""
        return None

    def block(self, block: Block, pending: Pending) -> tuple[Block, Pending]:
        code: list[Stmt] = []
        for stmt in block:
            if (whole := self.as_one_step(stmt)) is not None:
                pending = self._settle(stmt.origin, whole, pending, code) | dict.fromkeys(whole, frozenset())
                code.append(stmt)
                continue
            if isinstance(stmt, For | While):
                stmt = stmt if stmt in self._loops else self._loop(stmt)
                uses, left = self._loops[stmt]
                pending = _merge(self._settle(stmt.origin, uses, pending, code), left)
            else:
                uses = self.uses(stmt)
                pending = self._settle(stmt.origin, uses, pending, code) | dict.fromkeys(uses, frozenset())
                pending = self.after(stmt, pending)
            if isinstance(stmt, If):
                (then, first), (otherwise, second) = self.block(stmt.then, pending), self.block(stmt.otherwise, pending)
                stmt, pending = If(stmt.origin, stmt.condition, then, otherwise), _merge(first, second)
            elif isinstance(stmt, Section):
                body, pending = self.block(stmt.body, pending)
                stmt = Section(stmt.origin, stmt.kind, body)
            elif isinstance(stmt, Jump):
                self._jumped = _merge(self._jumped, pending)
            code.append(stmt)
        return tuple(code), pending

    def _settle(self, origin: Origin, uses: Iterable[Use], pending: Pending, code: list[Stmt]) -> Pending:
        for later in uses:
            touched = self.overlaps.get(later.storage, ())
            for earlier in [use for use in pending if use.storage is later.storage or use.storage in touched]:
                running = earlier in pending and later.lane not in pending[earlier]
                if running and (earlier.writes or later.writes) and self.conflict(earlier, later):
                    code.append(self.wait(origin, earlier, later))
                    pending = self.after(code[-1], pending)
        return pending

    def _loop(self, loop: For | While) -> Stmt:
        outer, self._jumped = self._jumped, {}
        body, left = self.block(loop.body, {})
        if not (isinstance(loop, For) and loop.options.get(INDEPENDENT)):
            body, again = self.block(body, _merge(left, self._jumped))
            left = _merge(left, again)
        if isinstance(loop, While):
            tail: list[Stmt] = []
            left = self._settle(loop.origin, self.uses(loop), left, tail)
            body += tuple(tail)
        result = map_blocks(loop, lambda _: body)
        uses = dict.fromkeys(use for stmt in statements((result,)) for use in self.uses(stmt))
        self._loops[result] = list(uses), _merge(left, self._jumped) | dict.fromkeys(self.uses(loop), frozenset())
        self._jumped = outer
        return result


def _accesses(stmt: Stmt) -> Iterable[tuple[Buffer, bool, bool]]:
    """Each shared storage that it touches, whether it writes it, and whether the scalar pipe does so."""
    accesses = stmt.accesses()
    scalar = len(accesses) - (len(stmt.operands()) if isinstance(stmt, Instruction) else 0)
    for number, access in enumerate(accesses):
        if access.region.buffer.scope not in PRIVATE:
            yield access.region.buffer.storage, access.mode != "read", number < scalar


class _Pipes(_Walk):
    def __init__(self, overlaps: Mapping[Buffer, Set[Buffer]], manual: bool, ours: Set[Buffer]) -> None:
        super().__init__(overlaps)
        self._manual, self._ours = manual, ours

    def uses(self, stmt: Stmt) -> list[Use]:
        pipe = stmt.pipe if isinstance(stmt, Instruction) else "S"
        return [Use(storage, "S" if scalar else pipe, writes) for storage, writes, scalar in _accesses(stmt)]

    def conflict(self, earlier: Use, later: Use) -> bool:
        lanes = {earlier.lane, later.lane}
        if lanes == {"S"}:
            return False
        # The user's flags stand between the transfer and compute pipes. The vendor's compiler orders the rest.
        users = earlier.storage is later.storage and later.storage not in self._ours
        return not (self._manual and users) or "S" in lanes or lanes in ({"V"}, {"M"})

    def wait(self, origin: Origin, earlier: Use, later: Use) -> Stmt:
        return Order(origin, earlier.lane, later.lane)  # type: ignore[arg-type]

    def after(self, stmt: Stmt, pending: Pending) -> Pending:
        if isinstance(stmt, Rendezvous | SyncAll) or (isinstance(stmt, PipeBarrier) and stmt.pipe == "ALL"):
            return {}
        if not isinstance(stmt, Order | PipeBarrier):
            return pending
        source, target = (stmt.source, stmt.target) if isinstance(stmt, Order) else (stmt.pipe, stmt.pipe)
        covered = {use for use, waited in pending.items() if use.lane == source or source in waited}
        # The scalar pipe gives out every later instruction, so what it has waited for is over.
        if target == "S":
            return {use: waited for use, waited in pending.items() if use not in covered}
        return {use: waited | {target} if use in covered else waited for use, waited in pending.items()}


def owner(stmt: Stmt) -> Core | None:
    return stmt.core or core_of(stmt) if isinstance(stmt, Instruction) else core_of(stmt)


class _Cores(_Walk):
    def uses(self, stmt: Stmt) -> list[Use]:
        found = []
        for storage, writes, scalar in _accesses(stmt):
            core = OWNERS.get(storage.scope) if scalar else owner(stmt)
            found += [Use(storage, lane, writes) for lane in ([core] if core else CORES[writes:])]
        return found

    def as_one_step(self, stmt: Stmt) -> list[Use] | None:
        """The other core must not have to follow one core's own branches."""
        inner = list(statements((stmt,)))
        uses = list(dict.fromkeys(use for each in inner for use in self.uses(each)))
        alone = len({use.lane for use in uses}) == 1 and not any(isinstance(s, Jump | Rendezvous) for s in inner)
        return uses if stmt.blocks() and alone else None

    def conflict(self, earlier: Use, later: Use) -> bool:
        return earlier.lane != later.lane

    def wait(self, origin: Origin, earlier: Use, later: Use) -> Stmt:
        return Rendezvous(origin)

    def after(self, stmt: Stmt, pending: Pending) -> Pending:
        return {} if isinstance(stmt, Rendezvous) else pending


def order_pipes(block: Block, overlaps: Mapping[Buffer, Set[Buffer]], manual: bool, ours: Set[Buffer]) -> Block:
    """For one core's program. `overlaps` gives the buffers that share bytes, and `ours` is scratch memory."""
    return _Pipes(overlaps, manual, ours).block(block, {})[0]


def order_cores(block: Block, overlaps: Mapping[Buffer, Set[Buffer]]) -> Block:
    """For a 950 program that is not yet split between the cores, and means what it would on one."""
    return _Cores(overlaps).block(block, {})[0]
