"""Combining values across threads: by shuffles within a warp, and through shared memory beyond it."""

from collections.abc import Callable, Sequence
from math import gcd, prod
from typing import NamedTuple

from tile_compiler.cuda.context import Lowering, repeat, when
from tile_compiler.cuda.instructions import Unit
from tile_compiler.ir.arith import all_of, binary, product
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.dtypes import INT32, UINT32
from tile_compiler.ir.expr import ZERO, Binary, Expr, Index, Load, index, linear
from tile_compiler.ir.statements import Allocate, Block, Launch, Store
from tile_compiler.ops.combine import Combiner, combine
from tile_compiler.ops.scalars import scalar_call
from tile_compiler.source import Origin
from tile_compiler.targets import WARP

Digits = Sequence[tuple[int, int]]
"""Of a member's number, as `(place, extent)`."""

_MIN_WORKSPACE_BYTES = 1024
_ALL_LANES = index(0xFFFFFFFF)


class Join(NamedTuple):
    how: Combiner
    fold: Callable[[Expr, Expr], Expr] | None = None
    """Stands in for the plain operator, as when a NaN must win."""

    def __call__(self, a: Expr, b: Expr) -> Expr:
        return self.fold(a, b) if self.fold else combine(self.how, a, b)


class Team(NamedTuple):
    """The threads that hold values. Others may run the code too, and must if they share a warp with a member."""

    member: Expr
    """From 0 up to `size`, in members."""
    size: int
    lanes: int
    """Aligned groups of this many members lie in one warp, all of which runs the code."""
    number: Expr = ZERO
    teams: int = 1
    """Layouts know only the first thread index, so the block has a team for each value of the others."""


def team_of(lowering: Lowering, holders: range, present: range) -> Team:
    """`present` are the threads that reach the statement."""
    width, *others = (extent.lo for extent in lowering.launch.threads)
    whole_warps = present.start % WARP == present.stop % WARP == 0 and (width % WARP == 0 or not others)
    whole_warps |= present.start % WARP == 0 and present.stop == width and (not present.start or not others)
    lanes = gcd(WARP, holders.start, len(present), width if others else 0) if whole_warps else 1
    return Team(
        lowering.thread - holders.start, len(holders), lanes, thread_number(lowering.launch) // width, prod(others)
    )


def thread_number(launch: Launch) -> Expr:
    """In the order that threads fill warps."""
    return linear([(var, product(launch.threads[:axis]).lo) for axis, var in enumerate(launch.thread_vars)])


def shuffle(name: str, value: Expr, lane: Index) -> Expr:
    return scalar_call(name, (value, index(lane), index(WARP), _ALL_LANES))


def all_reduce(lowering: Lowering, origin: Origin, values: Buffer, across: Digits, team: Team, join: Join) -> Block:
    """Gives the members that differ only in the digits `across` the combination of their `values`, bit for bit."""
    shuffled: list[tuple[int, int]] = []
    apart: list[tuple[int, int]] = []
    for place, extent in sorted(across):
        near = gcd(extent, team.lanes // place) if team.lanes % place == 0 else 1
        shuffled += [(place, near)] * (near > 1)
        apart += [(place * near, extent // near)] * (extent > near)
    distances = [place << bit for place, extent in shuffled for bit in range(extent.bit_length() - 1)]
    at_once = 1 << len(distances) == WARP and values.dtype in (INT32, UINT32) and join.how != "bitxor"

    def butterfly(slot: Expr) -> Block:
        own = Load(values, (slot,))
        if at_once:
            return (Store(origin, values, (slot,), scalar_call(f"warp_reduce_{join.how}", (own,))),)
        code = [Store(origin, values, (slot,), join(own, shuffle("shfl_xor", own, far))) for far in distances]
        # A join that is more than one operator may name the shuffle twice, and then it needs a variable.
        return tuple(code) if isinstance(code[0].value, Binary) else lowering.block(code)

    in_warp = "redux.sync" if at_once else f"{len(distances)} shuffle{'s' * (len(distances) > 1)}"
    steps = [in_warp] * bool(shuffled) + ["shared memory"] * bool(apart)
    lowering.note(origin, f"across threads by {', then '.join(steps)}" if steps else "within each thread")
    code = repeat(origin, "i", values.shape[0], butterfly) if shuffled else ()
    return code + _through_shared(lowering, origin, values, shuffled, apart, team, join) if apart else code


def _number(member: Expr, digits: Digits) -> Expr:
    parts, scale = [], 1
    for place, extent in digits:
        parts.append((member // place % extent, scale))
        scale *= extent
    return linear(parts)


def _through_shared(
    lowering: Lowering, origin: Origin, values: Buffer, shuffled: Digits, apart: Digits, team: Team, join: Join
) -> Block:
    across = sorted((*shuffled, *apart))
    edges = [1, *(edge for place, extent in across for edge in (place, place * extent)), team.size]
    kept = [(low, high // low) for low, high in zip(edges[::2], edges[1::2], strict=True) if high > low]
    group = _number(team.member, kept) * team.teams + team.number
    groups, peers = prod(extent for _, extent in kept) * team.teams, prod(extent for _, extent in apart)
    count, dtype = values.shape[0].lo, values.dtype
    room = max(team.size, _MIN_WORKSPACE_BYTES * 8 // dtype.storage_bits) // (groups * peers)
    batch = next(size for size in range(max(1, min(room, count)), 0, -1) if count % size == 0)
    shared = lowering.memory.temporary("workspace", batch * groups * peers, dtype, origin, Scope.SHARED)
    holds = all_of((binary("le", 0, team.member), binary("lt", team.member, team.size)))
    speaks = all_of((holds, binary("eq", _number(team.member, shuffled), 0)))

    def one_batch(turn: Expr) -> Block:
        def put(i: Expr) -> Block:
            at = (i * groups + group) * peers + _number(team.member, apart)
            return (Store(origin, shared, (at,), Load(values, (turn * batch + i,))),)

        def take(i: Expr) -> Block:
            own, first = Load(values, (turn * batch + i,)), (i * groups + group) * peers

            def add(peer: Expr) -> Block:
                return (Store(origin, values, own.indices, join(own, Load(shared, (first + peer + 1,)))),)

            return Store(origin, values, own.indices, Load(shared, (first,))), *repeat(origin, "r", peers - 1, add)

        return (
            Unit(origin, when(origin, speaks, repeat(origin, "i", batch, put))),
            Unit(origin, when(origin, holds, repeat(origin, "i", batch, take))),
        )

    return Allocate(origin, shared), *repeat(origin, "turn", count // batch, one_batch)
