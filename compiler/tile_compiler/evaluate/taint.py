"""Which sampled arguments a value rests on.

Values stay plain: taint lives on name bindings, and reading a name adds its taint to the current statement.
A taint is a set of argument names. A name marked with `?` decided more than a number: it chose which tuple,
buffer or function this is, so that even a wrong index count may hold for that sample alone.
"""

from functools import lru_cache

from tile_compiler.ir.expr import Expr

Taint = frozenset[str]
CLEAN: Taint = frozenset()


@lru_cache(maxsize=1024)
def names(taint: Taint) -> Taint:
    return frozenset([name.removeprefix("?") for name in taint])


@lru_cache(maxsize=1024)
def choosers(taint: Taint) -> Taint:
    return frozenset([name[1:] for name in taint if name.startswith("?")])


def is_scalar(value: object) -> bool:
    return isinstance(value, int | float | str | Expr)


def chosen_by(decision: Taint, value: object) -> Taint:
    """The taint of a value that a sampled decision picked from among others."""
    plain = names(decision)
    return plain if is_scalar(value) else frozenset(["?" + name for name in plain])
