"""A small search for integers that make some conditions true.

It narrows each variable's interval from the conditions, then fixes variables one at a time, least value first.
A point that it returns has been evaluated, and `impossible` means that every point was ruled out. What it
cannot compute, such as a load, keeps its full range and so never helps either answer.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tile_compiler.ir.arith import COMPARISONS, binary, substitute, walk
from tile_compiler.ir.dtypes import INDEX_TYPES
from tile_compiler.ir.expr import Binary, Call, Cast, Const, Expr, Select, Sum, Var
from tile_compiler.ir.intervals import binary_range

Interval = tuple[int, int]
Box = dict[Var, Interval]
Point = Mapping[Var, int]

MAX_NODES = 400
"""Larger expressions are not evaluated."""
_NARROWING_ROUNDS = 4
_UNBOUNDED = 1 << 256


class Solution(NamedTuple):
    point: Point | None = None
    impossible: bool = False


class Budget:
    """Search steps, which several searches may share."""

    def __init__(self, steps: int = 48) -> None:
        self.steps = steps


def computable(node: Expr) -> bool:
    """Its value follows from those of its variables, by arithmetic that `bounds` does."""
    return (
        node.pure
        and node.size <= MAX_NODES
        and all(
            part.dtype.kind in ("int", "uint", "bool")
            and part.dtype.lanes == 1
            and (not isinstance(part, Call) or part.name == "not")
            for part in walk(node)
        )
    )


def value_at(node: Expr, point: Point) -> int | None:
    """Variables that the point leaves out take their least value that is not negative."""
    if node.size > MAX_NODES:
        return None
    values = {var: point.get(var, _least(var.lo, var.hi)) for var in node.vars}
    lo, hi = bounds(node, {var: (value, value) for var, value in values.items()})
    return lo if lo == hi else None


def _least(lo: int, hi: int) -> int:
    return min(max(lo, 0), hi)


def bounds(node: Expr, box: Box) -> Interval:
    """An interval that holds the value while the variables stay in the box."""
    if type(node) is Var:
        return box.get(node) or (node.lo, node.hi)
    if type(node) is Sum:
        lo = hi = node.constant
        for atom, scale in node.terms:
            least, most = bounds(atom, box)
            lo += scale * (least if scale > 0 else most)
            hi += scale * (most if scale > 0 else least)
        return lo, hi
    if not node.vars or node.dtype.is_float or node.dtype.lanes != 1:
        return node.lo, node.hi
    if type(node) is Binary and not node.a.dtype.is_float:
        return _binary_bounds(node, bounds(node.a, box), bounds(node.b, box))
    if type(node) is Cast and not node.value.dtype.is_float:
        lo, hi = bounds(node.value, box)
        least, most = node.dtype.limits
        return (lo, hi) if least <= lo and hi <= most else (node.lo, node.hi)
    if type(node) is Select:
        lo, hi = bounds(node.condition, box)
        sides = [bounds(side, box) for side, taken in ((node.then, hi), (node.otherwise, not lo)) if taken]
        return min(side[0] for side in sides), max(side[1] for side in sides)
    if type(node) is Call and node.name == "not":
        lo, hi = bounds(node.operands[0], box)
        return 1 - hi, 1 - lo
    return node.lo, node.hi


def _binary_bounds(node: Binary, a: Interval, b: Interval) -> Interval:
    op = node.op
    if op in COMPARISONS:
        lo, hi = a[0] - b[1], a[1] - b[0]
        if op in ("lt", "le"):
            limit = -1 if op == "lt" else 0
            return int(hi <= limit), int(lo <= limit)
        always, sometimes = lo == hi == 0, lo <= 0 <= hi
        return (int(always), int(sometimes)) if op == "eq" else (int(not sometimes), int(not always))
    if op in ("and", "or") or (node.dtype.kind == "bool" and op in ("bitand", "bitor")):
        pick = min if op in ("and", "bitand") else max
        return pick(a[0], b[0]), pick(a[1], b[1])
    if op == "floormod" and b[0] == b[1] > 0 and a[0] // b[0] == a[1] // b[0]:
        return a[0] % b[0], a[1] % b[0]
    result = binary_range(op, *a, *b)
    if a[0] == a[1] and b[0] == b[1] and not (result and result[0] == result[1]):
        folded = binary(op, Const(a[0], node.dtype), Const(b[0], node.dtype))
        return folded.lo, folded.hi
    least, most = node.dtype.limits
    if result and ((node.dtype in INDEX_TYPES and op != "shl") or (least <= result[0] and result[1] <= most)):
        return result
    return node.lo, node.hi


def _narrow(node: Expr, lo: int, hi: int, box: Box) -> bool:
    """Shrinks the box towards the points where the node is in `lo..hi`. False if there is none."""
    least, most = bounds(node, box)
    if lo <= least and most <= hi:
        return True
    lo, hi = max(lo, least), min(hi, most)
    if node.factor > 1:
        lo, hi = lo + -lo % node.factor, hi - hi % node.factor
    if lo > hi:
        return False
    if type(node) is Var:
        box[node] = lo, hi
    elif type(node) is Sum:
        return _narrow_terms(node, hi - least, most - lo, box)
    elif type(node) is Binary and not node.a.dtype.is_float:
        return _narrow_binary(node, lo, hi, box)
    elif type(node) is Cast and node.value.dtype.is_integer and bounds(node.value, box) == (least, most):
        lossless = node.dtype.limits[0] <= node.value.lo and node.value.hi <= node.dtype.limits[1]
        return not lossless or _narrow(node.value, lo, hi, box)
    elif type(node) is Call and node.name == "not":
        return _narrow(node.operands[0], 1 - hi, 1 - lo, box)
    return True


def _narrow_terms(node: Sum, rise: int, fall: int, box: Box) -> bool:
    """No term can exceed its least value by more than `rise`, nor fall short of its greatest by more than `fall`."""
    for (atom, scale), (least, most) in [(term, bounds(term[0], box)) for term in node.terms]:
        up, down = (rise // scale, fall // scale) if scale > 0 else (fall // -scale, rise // -scale)
        if min(up, down) < most - least and not _narrow(atom, most - down, least + up, box):
            return False
    return True


def _narrow_binary(node: Binary, lo: int, hi: int, box: Box) -> bool:
    op, a, b = node.op, node.a, node.b
    (a_lo, a_hi), (b_lo, b_hi) = bounds(a, box), bounds(b, box)
    if op in ("lt", "le"):
        gap = int((op == "lt") == bool(lo))
        if lo:
            return _narrow(a, a_lo, b_hi - gap, box) and _narrow(b, a_lo + gap, b_hi, box)
        return _narrow(b, b_lo, a_hi - gap, box) and _narrow(a, b_lo + gap, a_hi, box)
    if op in ("eq", "ne"):
        if (op == "eq") == bool(lo):
            return _narrow(a, b_lo, b_hi, box) and _narrow(b, a_lo, a_hi, box)
        return b_lo != b_hi or _narrow(a, a_lo + (a_lo == b_lo), a_hi - (a_hi == b_lo), box)
    if op in ("and", "min"):
        return _narrow(a, lo, hi if b_lo > hi else _UNBOUNDED, box) and _narrow(
            b, lo, hi if a_lo > hi else _UNBOUNDED, box
        )
    if op in ("or", "max"):
        return _narrow(a, lo if b_hi < lo else -_UNBOUNDED, hi, box) and _narrow(
            b, lo if a_hi < lo else -_UNBOUNDED, hi, box
        )
    if op == "floordiv" and b_lo == b_hi > 0:
        return _narrow(a, lo * b_lo, hi * b_lo + b_lo - 1, box)
    if op == "floormod" and b_lo == b_hi > 0:
        first, last = a_lo % b_lo, a_hi % b_lo
        a_lo += 0 if lo <= first <= hi else (lo - first) % b_lo
        a_hi -= 0 if lo <= last <= hi else (last - hi) % b_lo
        return _narrow(a, a_lo, a_hi, box)
    return True


def narrowed(conditions: Sequence[Expr], box: Box) -> list[Expr] | None:
    """Shrinks the box, and returns the conditions that can still be false in it. None if one cannot be true."""
    for _ in range(_NARROWING_ROUNDS):
        before = dict(box)
        if not all(_narrow(condition, 1, 1, box) for condition in conditions):
            return None
        if box == before:
            break
    return [condition for condition in conditions if not bounds(condition, box)[0]]


def solve(
    conditions: Iterable[Expr], box: Box | None = None, first: Sequence[Var] = (), budget: Budget | None = None
) -> Solution:
    """Variables start from the box, or else their own bounds. Those in `first` are fixed before the others."""
    wanted = list(dict.fromkeys(conditions))
    if any(condition.size > MAX_NODES for condition in wanted):
        return Solution()
    budget = budget or Budget()
    start = {var: (var.lo, var.hi) for condition in wanted for var in condition.vars} | (box or {})
    # A dynamic size goes last, when the other variables have said how large it must be.
    order = [*first, *sorted(start, key=lambda var: (start[var][1] >= 1 << 30, var.order))]
    pending = [(start, wanted)]
    complete = True
    while pending:
        if budget.steps <= 0:
            return Solution()
        budget.steps -= 1
        current, open_conditions = pending.pop()
        left = narrowed(open_conditions, current)
        if left is None:
            continue
        if not left:
            return Solution({var: _least(*interval) for var, interval in current.items()})
        involved = {var for condition in left for var in condition.vars if current[var][0] < current[var][1]}
        if not involved:
            complete = False
            continue
        var = next(var for var in order if var in involved)
        pending += [(current | {var: piece}, left) for piece in reversed(_pieces(var, *current[var]))]
    return Solution(impossible=complete)


def _pieces(var: Var, lo: int, hi: int) -> list[Interval]:
    """The least value, then the rest in halves."""
    value, step = _least(lo, hi), var.factor
    middle = (value + hi) // 2 // step * step
    pieces = [(value, value), (value + step, middle), (max(value, middle) + step, hi), (lo, value - step)]
    return [piece for piece in pieces if piece[0] <= piece[1]]


def fixed(node: Expr, point: Point) -> Expr:
    """The expression with the point's values in place of its variables."""
    return substitute(node, {var: Const(point[var], var.dtype) for var in node.vars if var in point})
