"""Reuses results across edits, for as long as everything that they read is unchanged."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from tile_compiler.evaluate.classes import Base, Class, Default, Descriptor, Instance, Partial
from tile_compiler.evaluate.host.torch import Tensor
from tile_compiler.evaluate.kernels import Autotune, Invocation, Jit, PrimFunc
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.names import global_value
from tile_compiler.evaluate.precedents import PRECEDENT, precedents
from tile_compiler.evaluate.scopes import Function, Module, Scope
from tile_compiler.evaluate.values import Unknown
from tile_compiler.ir.expr import Var
from tile_compiler.syntax.tree import Statement

T = TypeVar("T")

_MOST_RESULTS = 512
_LARGEST_FINGERPRINT = 20_000
_BY_FIELDS = (
    Base,
    Class,
    Default,
    Descriptor,
    Instance,
    Partial,
    Tensor,
    Jit,
    Autotune,
    PrimFunc,
    Invocation,
    Function,
)


class _Result(NamedTuple):
    value: object
    inputs: object
    names: tuple[str, ...]
    globals: object
    lookups: Mapping[tuple[str, int, str], object]


_results: OrderedDict[object, _Result] = OrderedDict()


def fingerprint(value: object) -> object:
    """Equal for values that no evaluation could tell apart, though they were made for different versions of a file.

    A function is its statement, which is a new object whenever its text changes, and its line. What it reads from
    its module is not included: `remembered` sees those reads as they happen.
    """
    found: list[object] = []
    seen: dict[int, int] = {}
    pending: list[Any] = [value]
    while pending:
        if len(found) + len(pending) > _LARGEST_FINGERPRINT:
            return object()
        item = pending.pop()
        kind = type(item)
        found.append(kind)
        if kind in (list, dict, Var, Scope) or kind in _BY_FIELDS:
            if id(item) in seen:
                found.append(seen[id(item)])
                continue
            seen[id(item)] = len(seen)
        if kind is dict:
            found.append(len(item))
            pending += (*item, *item.values())
        elif isinstance(item, tuple) or kind is list:
            found.append(len(item))
            pending += item
        elif kind in _BY_FIELDS:
            pending += vars(item).values()
        elif kind is Scope:
            pending += (item.values, item.taints, item.parent) if item.parent else (item.module,)
        elif kind is Module:
            found.append(item.tree.path)
        elif kind is Statement:
            found += (item, item.line)
        elif kind is Var:
            found += (item.name, item.dtype, item.lo, item.hi, item.factor)
        else:
            found.append(item.reason if isinstance(item, Unknown) else item)
    return found


def _global(m: Machine, name: str) -> object:
    if name.startswith(PRECEDENT):
        return precedents(m.root.tree.body, name.removeprefix(PRECEDENT))
    return global_value(m, m.root, name), m.root.scope.taints.get(name)


def _globals(m: Machine, names: tuple[str, ...]) -> object:
    resume = m.suspend()
    try:
        return fingerprint([_global(m, name) for name in names])
    finally:
        resume()


def remembered(m: Machine, slot: object, inputs: object, compute: Callable[[], T]) -> T:
    """`compute()`, which may depend on `inputs`, the file's globals and other modules. A slot holds one result."""
    slot, inputs = (m.root.tree.path, slot), fingerprint((inputs, m.patches, m.target))
    outer, known = m.reads, _results.get(slot)
    if (
        known
        and known.inputs == inputs
        and all(m.loader.find(*lookup) == answer for lookup, answer in known.lookups.items())
        and known.globals == _globals(m, known.names)
    ):
        _results.move_to_end(slot)
        m.lookups.update(known.lookups)
        value, reads = cast(T, known.value), set(known.names)
    else:
        reads = m.reads = set()
        try:
            value = compute()
        finally:
            m.reads = outer
        _results.pop(slot, None)
        if "" not in reads:
            names = tuple(reads)
            _results[slot] = _Result(value, inputs, names, _globals(m, names), dict(m.lookups))
            if len(_results) > _MOST_RESULTS:
                _results.popitem(last=False)
    if outer is not None:
        outer |= reads
    return value
