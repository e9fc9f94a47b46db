"""Compile-time decisions, and what follows from code that they leave out."""

import ast
from collections.abc import Iterable

from tile_compiler.evaluate import taint as taints
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.names import cell, mentioned_buffers
from tile_compiler.evaluate.operators import host_truth, truth
from tile_compiler.evaluate.scopes import Scope
from tile_compiler.evaluate.taint import Taint
from tile_compiler.evaluate.values import Unknown, is_open
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.kernel import InactiveBranch
from tile_compiler.source import Origin
from tile_compiler.syntax.effects import Effects


def decide(m: Machine, value: object, node: ast.expr) -> bool | Expr | Unknown:
    """A condition's truth. An unknown one is treated as a flag, whose sides are tried in turn."""
    known = truth(m, value) if m.frame.device and m.building else host_truth(m, value)
    # Once a kernel has an opaque statement, an unknown may well be a device value.
    if m.run and is_open(known) and not (m.building and (m.notes.obstacle or known.buffers)):
        known = m.run.flag(m, " ".join(m.frame.line.source(node).split()))
    if m.run and type(known) is bool and not isinstance(value, Expr):
        m.run.note_decision(m.frame.line, node, known, m.taint)
    return known


def note_inactive(m: Machine, test: ast.expr, words: Iterable[str], decision: Taint) -> None:
    """Code with these words was left out by the test."""
    if m.building and (buffers := mentioned_buffers(m.frame.scope, words)):
        origin = Origin(m.frame.line.span(test), m.frame.calls, taints.names(decision), m.frame.assumed)
        m.building.inactive.append(InactiveBranch(origin, frozenset(buffers)))


def mutable(scope: Scope, names: Iterable[str]) -> list[tuple[Scope, str]]:
    holders = [(scope.holder(name), name) for name in names]
    return [(holder, name) for holder, name in holders if holder and type(holder.values[name]) in (list, dict, set)]


def mark_chosen(scope: Scope, effects: Effects, decision: Taint) -> None:
    """Taints the names that would hold something else had a sampled decision gone the other way."""
    for holder, name in mutable(scope, effects.changed) + [(scope, name) for name in effects.bound]:
        if name in holder.values and cell(holder.values[name]) is None:
            holder.add_taint(name, taints.chosen_by(decision, holder.values[name]))


def forget(scope: Scope, effects: Effects, unknown: Unknown) -> None:
    """Makes unknown whatever code that we cannot follow might change."""
    for holder, name in mutable(scope, effects.changed) + [(scope, name) for name in effects.bound]:
        if cell(holder.values.get(name)) is None:
            holder.set(name, unknown)
            holder.blocks.pop(name, None)
