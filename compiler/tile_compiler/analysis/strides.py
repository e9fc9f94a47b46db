"""Closed forms for whether indices repeat an element or leave one out, by sorting their strides.

`i * 64 + j` with `j` below 64 is a number in mixed radix: each stride is longer than all that the smaller
terms can add, so the digits can be read back, and no two `(i, j)` give one value.
"""

from collections.abc import Iterable, Set

from tile_compiler.ir.expr import Binary, Cast, Const, Expr, Var, index, terms_of


def injective(indices: Iterable[Expr], variables: Set[Var], others: Set[Var] = frozenset()) -> bool:
    """True if the indices determine `variables`, whatever `others` are. False only means unproved.

    Any variable in neither set has one value throughout. Resolve `Let` names first.
    """
    unknown = {var for var in (*variables, *others) if var.lo != var.hi}
    known = list(dict.fromkeys(map(index, indices)))
    while not unknown.isdisjoint(variables):
        before = len(unknown), len(known)
        for value in known:
            for digit in _digits(value, unknown):
                if isinstance(digit, Var):
                    unknown.discard(digit)
                elif digit not in known:
                    known.append(digit)
        known += [whole for whole in dict.fromkeys(_wholes(known)) if whole not in known]
        if before == (len(unknown), len(known)):
            return False
    return True


def _digits(value: Expr, unknown: Set[Var]) -> list[Expr]:
    """The terms that can be read back from the sum."""
    terms = [(atom, abs(scale)) for atom, scale in terms_of(value)[0] if not atom.pure or atom.vars & unknown]
    rest = sum(scale * (atom.hi - atom.lo) for atom, scale in terms)
    digits = []
    for atom, scale in terms:
        rest -= scale * (atom.hi - atom.lo)
        if scale * max(atom.factor, 1) <= rest:
            break
        if atom.pure:
            digits.append(atom)
    return digits


def _wholes(known: list[Expr]) -> Iterable[Expr]:
    """What follows from the known values: `x` from `x // n` and `x % n`, or from a lossless cast."""
    for low in known:
        if isinstance(low, Cast) and low.value.dtype.is_integer and (low.lo, low.hi) == (low.value.lo, low.value.hi):
            yield index(low.value)
        elif isinstance(low, Binary) and low.op == "floormod":
            quotient = low.a // low.b
            for high in known:
                if high is quotient:
                    yield low.a
                elif _is_remainder_of(high, quotient) and isinstance(low.b, Const):
                    yield high * low.b + low


def _is_remainder_of(value: Expr, whole: Expr) -> bool:
    return isinstance(value, Binary) and value.op == "floormod" and value.a is whole


def first_gap(value: Expr, width: int = 1) -> int | None:
    """The first number after `value.lo` that `value + 0 .. width - 1` skips, taking its terms as independent."""
    reach = width
    for atom, scale in reversed(terms_of(value)[0]):
        if abs(scale) > reach:
            return value.lo + reach
        reach += abs(scale) * (atom.hi - atom.lo)
    return None
