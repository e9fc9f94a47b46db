"""Sets of a block's threads, as the bits of an int in the order of their flat index."""

from math import prod

from tile_compiler.analysis.cells import unfold
from tile_compiler.analysis.sites import Context
from tile_compiler.analysis.solver import Box, Point, bounds, computable
from tile_compiler.facts import Facts
from tile_compiler.ir.arith import all_of, substitute, unflatten
from tile_compiler.ir.buffers import static
from tile_compiler.ir.expr import Expr, Var
from tile_compiler.ir.statements import Launch
from tile_compiler.targets import MAX_THREADS


class Threads:
    def __init__(self, launch: Launch) -> None:
        shape = static(launch.threads[: len(launch.thread_vars)]) or ()
        self.count = prod(shape) if shape and 0 < prod(shape) <= MAX_THREADS else 0
        """Zero if it is not a number that can be launched."""
        self.all = (1 << self.count) - 1
        self.variables = frozenset(launch.thread_vars)
        self._flat = Var("thread", bounds=(0, max(0, self.count - 1)))
        self._indices = dict(zip(launch.thread_vars, unflatten(self._flat, shape[::-1])[::-1], strict=False))

    def where(self, condition: Expr, point: Point) -> int | None:
        """The threads in which the condition is true, if the point settles it for each of them."""
        condition = substitute(condition, self._indices)
        box: Box = {var: (point[var], point[var]) for var in condition.vars if var in point}
        found, pending = 0, [(0, self.count - 1)]
        while pending:
            lo, hi = box[self._flat] = pending.pop()
            least, most = bounds(condition, box)
            if least:
                found |= (2 << hi) - (1 << lo)
            elif most and lo == hi:
                return None
            elif most:
                pending += [(lo, (lo + hi) // 2), ((lo + hi) // 2 + 1, hi)]
        return found

    def reaching(self, facts: Facts, context: Context) -> int:
        """At most these threads ever get to the place."""
        conditions = [unfold(facts, guard.condition) for guard in context.guards]
        found = self.where(all_of(c for c in conditions if c.vars <= self.variables and computable(c)), {})
        return self.all if found is None else found


def lowest(threads: int) -> int:
    return (threads & -threads).bit_length() - 1
