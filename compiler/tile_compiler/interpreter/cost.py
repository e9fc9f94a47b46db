"""Estimates what a block costs to interpret, to choose how many to run, and how many at once."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from tile_compiler.ir.arith import substitute
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import Expr, Var, index
from tile_compiler.ir.statements import Allocate, Block, For, Launch, Let, Op, Parallel, Stmt, While
from tile_compiler.ops.gemm import Gemm

_GUESSED_TRIPS = 16
"""For a loop whose length is only known at run time."""
_PLAUSIBLE_TRIPS = 1 << 24
_PRODUCTS_PER_STEP = 100
_STEPS_PER_SCATTERED = 5
_STEPS_PER_RESULT = 20
_LARGEST_EXPRESSION = 100
_ELEMENTS_AT_ONCE = 1 << 19
_BYTES_AT_ONCE = 16 << 20


class Cost(NamedTuple):
    steps: int
    """Roughly, passes over one array element. NumPy makes some hundreds of millions a second."""
    batch: int
    """How many blocks fit in the processor's caches together."""


class _Estimate:
    def __init__(self, sizes: Mapping[Var, int | float]) -> None:
        self.known = {variable: index(value) for variable, value in sizes.items() if isinstance(value, int)}
        self.widest = self.bytes = 1

    def count(self, *extents: Expr) -> int:
        greatest = (substitute(extent, self.known).hi for extent in extents)
        return prod(max(0, each) if each < _PLAUSIBLE_TRIPS else _GUESSED_TRIPS for each in greatest)

    def block(self, block: Block, lanes: int, threads: int) -> int:
        self.widest = max(self.widest, lanes * threads)
        return sum(self.statement(stmt, lanes, threads) for stmt in block)

    def recording(self, stmt: Stmt) -> int:
        """What is stored to a tensor is then logged, sorted and compared."""
        stored = (a.region for a in stmt.operands() if a.mode != "read" and a.region.buffer.scope is Scope.GLOBAL)
        return _STEPS_PER_RESULT * sum(self.count(*region.extents) for region in stored)

    def statement(self, stmt: Stmt, lanes: int, threads: int) -> int:
        if isinstance(stmt, Let) and stmt.value.pure and stmt.value.dtype.is_integer:
            self.known[stmt.var] = substitute(stmt.value, self.known)
        elif isinstance(stmt, Allocate):
            self.bytes += stmt.buffer.dtype.bytes_for(self.count(*stmt.buffer.shape))
        elif isinstance(stmt, Parallel):
            return self.block(stmt.body, lanes * self.count(*stmt.extents), 1)
        elif isinstance(stmt, For | While):
            trips = self.count(stmt.extent) if isinstance(stmt, For) else _GUESSED_TRIPS
            return trips * self.block(stmt.body, lanes, threads)
        elif isinstance(stmt, Op) and (sizes := [self.count(*a.region.extents) for a in stmt.operands()]):
            self.widest = max(self.widest, lanes * max(sizes))
            products = stmt.m * stmt.n * stmt.k // _PRODUCTS_PER_STEP if isinstance(stmt, Gemm) else 0
            return lanes * (2 * sum(sizes) + products + threads + self.recording(stmt))
        own = sum(min(expression.size, _LARGEST_EXPRESSION) for expression in stmt.expressions())
        own += self.recording(stmt) + _STEPS_PER_SCATTERED * len(stmt.accesses()) * (threads > 1)
        return own * lanes * threads + sum(self.block(inner, lanes, threads) for inner in stmt.blocks())


def cost_of(launch: Launch, sizes: Mapping[Var, int | float]) -> Cost:
    estimate = _Estimate(sizes)
    steps = estimate.block(launch.body, 1, estimate.count(*launch.threads))
    return Cost(max(1, steps), max(1, min(_ELEMENTS_AT_ONCE // estimate.widest, _BYTES_AT_ONCE // estimate.bytes)))
