"""Evaluates expressions. Loads register themselves in `access.py`, and intrinsics in `intrinsics.py`."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tile_compiler.findings import Refusal
from tile_compiler.interpreter.frame import Frame
from tile_compiler.interpreter.numbers import Value, combine, convert, wrap
from tile_compiler.ir.dtypes import INDEX_TYPES, INT64
from tile_compiler.ir.expr import Binary, Cast, Const, Expr, Select, Sum, Var
from tile_compiler.ir.printer import show

E = TypeVar("E", bound=Expr)

_EVALUATORS: dict[type, Callable[[Any, Frame], Value]] = {}
_WORTH_REMEMBERING = 4
_DIVISIONS = frozenset(("div", "floordiv", "floormod", "truncdiv", "truncmod"))


def evaluates(kind: type[E]) -> Callable[[Callable[[E, Frame], Value]], Callable[[E, Frame], Value]]:
    return lambda evaluator: _EVALUATORS.setdefault(kind, evaluator)


def evaluate(node: Expr, frame: Frame) -> Value:
    kind = type(node)
    if kind is Const and node.dtype in INDEX_TYPES:
        return node.lo
    if kind not in _EVALUATORS:
        raise frame.refusal("a value that is not understood")
    if node.size < _WORTH_REMEMBERING:
        return _EVALUATORS[kind](node, frame)
    value = frame.memo.get(node)
    if value is None:
        value = frame.memo[node] = _EVALUATORS[kind](node, frame)
    return value


class Uneven(Refusal):
    """Blocks that run as one batch disagree about a size. One at a time, they may not."""


def uniform(node: Expr, frame: Frame) -> int:
    """An integer that must be the same on every active lane."""
    value = evaluate(node, frame)
    if type(value) is int:
        return value
    (first,) = frame.witness(True, value)
    if frame.any(value != first):
        raise Uneven(frame.refusal("a size or an id that differs between threads").construct, frame.origin)
    return int(first)


@evaluates(Const)
def _constant(node: Const, frame: Frame) -> Value:
    return convert(node.value, node.dtype)


@evaluates(Var)
def _variable(node: Var, frame: Frame) -> Value:
    if node not in frame.env:
        raise frame.refusal(f"`{node.name}`, which has no value here")
    return frame.fit(frame.env[node])


@evaluates(Sum)
def _sum(node: Sum, frame: Frame) -> Value:
    total: Value = wrap(node.constant, INT64)
    for atom, coefficient in node.terms:
        value = evaluate(atom, frame)
        total = total + (value if coefficient == 1 else value * wrap(coefficient, INT64))
    return wrap(total, INT64) if type(total) is int else total


@evaluates(Cast)
def _cast(node: Cast, frame: Frame) -> Value:
    return convert(evaluate(node.value, frame), node.dtype)


def _only_where(condition: Value, node: Expr, frame: Frame) -> Value | None:
    """The node's value, touching memory only on the lanes where the condition holds. None if it never does."""
    if node.pure:
        return evaluate(node, frame) if np.any(condition) else None
    inner = frame.where(condition.any(axis=-1, keepdims=True) if np.ndim(condition) else condition)
    return inner and evaluate(node, inner)


@evaluates(Binary)
def _binary(node: Binary, frame: Frame) -> Value:
    a = evaluate(node.a, frame)
    if node.op == "and" or node.op == "or":
        b = _only_where(a if node.op == "and" else np.logical_not(a), node.b, frame)
        return a if b is None else np.logical_and(a, b) if node.op == "and" else np.logical_or(a, b)
    b = evaluate(node.b, frame)
    result = combine(node.op, a, b, node.a.dtype)
    if node.op in _DIVISIONS and type(node.b) is not Const and node.b.dtype.is_integer and frame.any(b == 0):
        return _divided_by_zero(node, result, b == 0, frame)
    return result


def _divided_by_zero(node: Binary, result: Value, where: Value, frame: Frame) -> Value:
    """The device does not trap, but gives rubbish."""
    machine = frame.batch.machine
    if node not in machine.undefined:
        message = f"this divides by `{show(node.b)}`, which is 0, and the result depends on it"
        machine.undefined[node] = frame.fault(message, where)
    return np.where(where, wrap(-1, node.dtype), result) if machine.plan.poisoned is node else result


@evaluates(Select)
def _select(node: Select, frame: Frame) -> Value:
    condition = evaluate(node.condition, frame)
    then = _only_where(condition, node.then, frame)
    otherwise = _only_where(np.logical_not(condition), node.otherwise, frame)
    if then is None or otherwise is None:
        return otherwise if then is None else then
    return np.where(condition, then, otherwise)
