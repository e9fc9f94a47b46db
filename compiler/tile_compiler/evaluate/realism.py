"""Whether sampled sizes give a kernel that somebody could really run, and how to scale them if not.

These are rules of thumb that steer the choice of samples. They report nothing.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tile_compiler.evaluate.taint import CLEAN, Taint
from tile_compiler.ir.buffers import Buffer, Scope
from tile_compiler.ir.expr import constant
from tile_compiler.ir.kernel import Kernel
from tile_compiler.ir.statements import Allocate, For, Launch
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.copy import Copy
from tile_compiler.ops.gemm import Gemm
from tile_compiler.targets import MAX_THREADS, WARP

_ELEMENTS_PER_THREAD = 128
"""In one fragment."""
_SMALLEST_USUAL = 16
_TILE = re.compile(r"block|blk|tile|^b_?[a-zA-Z]$")


class Misfit(NamedTuple):
    names: Taint
    """The samples that could mend it."""
    factor: float
    """What to multiply one of them by."""

    @property
    def size(self) -> float:
        return abs(math.log2(self.factor))


def _shrinking(names: Taint, amount: int, limit: int) -> Iterator[Misfit]:
    if names and amount > limit:
        yield Misfit(names, limit / min(amount, limit << 20))


def _growing(names: Taint, amount: int, unit: int) -> Iterator[Misfit]:
    if names and amount % unit:
        yield Misfit(names, unit // math.gcd(amount, unit))


def misfits(kernel: Kernel) -> Iterator[Misfit]:
    if kernel.target.family != "cuda":
        return
    for launch in statements(kernel.body):
        if isinstance(launch, Launch):
            yield from _of_launch(launch, kernel.target.shared_limit)


def _elements(buffer: Buffer) -> int:
    return math.prod(constant(extent) or 1 for extent in buffer.shape)


def _staged_bytes(loop: For) -> int:
    copies = [stmt for stmt in loop.body if isinstance(stmt, Copy) and stmt.src.buffer.scope is Scope.GLOBAL]
    staged = {copy.dst.buffer for copy in copies if copy.dst.buffer.scope is Scope.SHARED}
    return sum(buffer.dtype.bytes_for(_elements(buffer)) for buffer in staged)


def _of_launch(launch: Launch, shared_limit: int) -> Iterator[Misfit]:
    threads = max(1, math.prod(constant(extent) or 1 for extent in launch.threads))
    yield from _shrinking(launch.origin.sampled, threads, MAX_THREADS)
    shared, sharing = 0, CLEAN
    for stmt in statements(launch.body):
        names = stmt.origin.sampled
        if isinstance(stmt, Allocate):
            count = _elements(stmt.buffer)
            if stmt.buffer.scope is Scope.FRAGMENT:
                yield from _shrinking(names, count, threads * _ELEMENTS_PER_THREAD)
            elif stmt.buffer.scope is Scope.SHARED:
                shared, sharing = shared + stmt.buffer.dtype.bytes_for(count), sharing | names
        elif isinstance(stmt, For) and stmt.stages > 1:
            shared, sharing = shared + (stmt.stages - 1) * _staged_bytes(stmt), sharing | names
        elif isinstance(stmt, Gemm):
            yield from _growing(names, stmt.m, 64 if stmt.kind == "wgmma_gemm" else 16)
            yield from _growing(names, stmt.n, 8)
            yield from _growing(names, stmt.k, max(1, 256 // stmt.a.buffer.dtype.bits))
            if not (stmt.m % 16 or stmt.n % 8):
                # A larger block may give the product to one group of four warps.
                yield from _growing(names, stmt.m // 16 * (stmt.n // 8), min(4, max(1, threads // WARP)))
    yield from _shrinking(sharing, shared, shared_limit)


def rescaled(misfit: Misfit, values: Mapping[str, object]) -> list[tuple[str, int]]:
    """Samples to try in turn: tile sizes before problem sizes, and the most extreme first."""
    sizes = [(name, value) for name, value in values.items() if name in misfit.names and type(value) is int and value]
    if misfit.factor < 1:
        sizes.sort(key=lambda pair: (not _TILE.search(pair[0]), -pair[1]))
        # Failing the whole step, part of it.
        steps = dict.fromkeys((0.5 ** math.ceil(misfit.size), 0.5))
        shrunk = [(name, int(value * step)) for step in steps for name, value in sizes if value * step >= 1]
        return sorted(shrunk, key=lambda pair: pair[1] < _SMALLEST_USUAL)
    sizes.sort(key=lambda pair: pair[1])
    grown = [(name, int(value * misfit.factor)) for name, value in sizes]
    # A size may also be a quotient, as a group is of the query heads by the key heads.
    return grown + [(name, int(value // misfit.factor)) for name, value in sizes if value >= misfit.factor]
