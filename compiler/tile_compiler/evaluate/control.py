"""`if`, `for`, `while`, `with`, `try` and `match`: decided now where Python decides them, else on the device."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

from tile_compiler.evaluate import habits
from tile_compiler.evaluate import taint as taints
from tile_compiler.evaluate.assignment import assign
from tile_compiler.evaluate.classes import Instance
from tile_compiler.evaluate.data import first_unknown, same
from tile_compiler.evaluate.decisions import decide, forget, mark_chosen, mutable, note_inactive
from tile_compiler.evaluate.device import device_block, device_construct, unknown_block
from tile_compiler.evaluate.host.system import FILE
from tile_compiler.evaluate.host.testing import EXPECTED_FAILURE
from tile_compiler.evaluate.indexing import items
from tile_compiler.evaluate.kernels import Jit
from tile_compiler.evaluate.machine import FAILURES, Machine, Signal
from tile_compiler.evaluate.names import MISSING
from tile_compiler.evaluate.scopes import Lazy, Scope
from tile_compiler.evaluate.signals import Raised
from tile_compiler.evaluate.statements import skip_broken
from tile_compiler.evaluate.taint import CLEAN, Taint
from tile_compiler.evaluate.values import Construct, Loop, Marker, NativeModule, Unknown
from tile_compiler.findings import Mistake
from tile_compiler.ir import expr
from tile_compiler.ir.dtypes import BOOL
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import If, While
from tile_compiler.syntax.effects import Effects, combine
from tile_compiler.syntax.statements import SUBJECT
from tile_compiler.syntax.tree import WORD, Statement

_HOST_LOOP_STEPS = 100
_CALLING_LOOP_STEPS = 2000


def _header(m: Machine, line: Statement) -> Any:
    m.begin(line, line.nodes[0])
    return line.nodes[0]


def _condition(m: Machine, line: Statement) -> bool | Expr | Unknown:
    if not line.nodes:
        return skip_broken(m, line)
    test = _header(m, line).test
    value = m.evaluate(test)
    try:
        return decide(m, value, test)
    except FAILURES as error:
        return m.recover(error, value)


def _words(arms: Sequence[Statement]) -> set[str]:
    return {word for arm in arms for word in WORD.findall(arm.text)}.union(
        *(line.words for arm in arms for line in arm.body)
    )


def execute_if(m: Machine, arms: Sequence[Statement]) -> Signal:
    """`arms` are the headers of an `if` and its `elif` and `else`."""
    frame, decision = m.frame, CLEAN
    taken, known = len(arms), False
    for position, arm in enumerate(arms):
        known = True if arm.keyword == "else" and arm.nodes else _condition(m, arm)  # type: ignore[assignment]
        if type(known) is bool and arm.keyword != "else":
            decision |= taints.names(m.taint)
            if m.building:
                skipped = arms[position + 1 :] if known else (arm,)
                note_inactive(m, arm.nodes[0].test, _words(skipped), decision)  # type: ignore[attr-defined]
        if known is not False:
            taken = position
            break
        if m.run and arm.body and arm.body[-1].text.startswith("raise"):
            m.run.progress += 1
    before = set(frame.scope.values) if decision else set()
    outer, frame.assumed = frame.assumed, frame.assumed | decision
    signal = None
    if known is True:
        signal = m.execute_body(arms[taken])
    elif known is not False:
        signal = (_device_if if m.building else _unknown_if)(m, known, arms[taken], arms[taken + 1 :])
    if signal is ast.Return and m.building and frame.scope.owner and known is True and arms[taken].keyword != "else":
        m.begin(arms[taken], None)
        note_inactive(m, arms[taken].nodes[0].test, frame.scope.owner.words, decision)  # type: ignore[attr-defined]
    if decision:
        effects = combine(arm.effects for arm in arms)
        only_here = arms[taken].effects.bound - before if known else frozenset()
        others = combine(arm.effects for place, arm in enumerate(arms) if place != taken).bound
        mark_chosen(frame.scope, effects._replace(bound=effects.bound - (only_here - others)), decision)
        if effects.leaves:
            return signal  # All that follows rests on the decision too.
    if frame.assumed == outer | decision:
        frame.assumed = outer
    return signal


def _device_if(m: Machine, condition: Any, arm: Statement, rest: Sequence[Statement]) -> Signal:
    origin = m.origin
    if not isinstance(condition, Unknown):
        then = device_block(m, lambda: m.execute_body(arm), branch=True)
        otherwise = device_block(m, lambda: execute_if(m, rest), branch=True) if rest else ()
        m.emit(If(origin, condition, then, otherwise))
        return None
    # It may be decided at compile time, so its arms open no scope.
    m.opaque(condition)
    blocks = []

    def collecting(run: Callable[[], Signal]) -> Callable[[], Signal]:
        return lambda: blocks.append(m.collect(run))

    _either(m, condition, [collecting(lambda: m.execute_body(arm)), collecting(lambda: execute_if(m, rest))])
    m.emit(If(origin, expr.Unknown(BOOL), *blocks))
    return None


def _unknown_if(m: Machine, condition: Any, arm: Statement, rest: Sequence[Statement]) -> Signal:
    scope, changed = m.frame.scope, combine(each.effects for each in (arm, *rest)).changed
    held = [holder.values[name] for name in changed if (holder := scope.holder(name))]
    objects = [(value, dict(value.fields)) for value in held if isinstance(value, Instance)]
    signal = _either(m, condition, [lambda: m.execute_body(arm), lambda: execute_if(m, rest)])
    # Both arms have changed the same objects, which is what neither alone would do.
    unknown = type(condition)(condition.reason)
    forget(scope, Effects(frozenset(), changed), unknown)
    for value, before in objects:
        value.fields |= {name: unknown for name, now in value.fields.items() if now is not before.get(name, MISSING)}
    return signal


def _either(m: Machine, condition: Unknown, arms: Sequence[Callable[[], Signal]]) -> Signal:
    """Runs every arm from the same state. A name that they leave with different values becomes unknown."""
    frame, scope = m.frame, m.frame.scope
    start, was_uncertain = (dict(scope.values), dict(scope.taints)), frame.uncertain
    m.spend_on(len(scope.values))
    ends, signals = [], []
    for run in arms:
        scope.values, scope.taints, frame.uncertain = dict(start[0]), dict(start[1]), True
        try:
            signal = run()
        except Raised:
            continue
        signals.append(signal)
        if signal is ast.Return:
            frame.early.append(frame.result)
        else:
            ends.append((scope.values, scope.taints))
    _merge(scope, ends, type(condition)(condition.reason))
    frame.uncertain = was_uncertain or len(ends) < len(arms) or any(signals)
    return ast.Return if not ends and frame.scope.parent else None


def _is_tilelang(value: object) -> bool:
    """Where TileLang is an optional dependency, kernels are built only on the path that imports it."""
    return value.of_tilelang if isinstance(value, Lazy) else isinstance(value, NativeModule | Marker | Jit)


def _merge(scope: Scope, ends: list[tuple[dict[str, object], dict[str, Taint]]], unknown: Unknown) -> None:
    scope.values, scope.taints = ends[0] if ends else (scope.values, scope.taints)
    for values, marks in ends[1:]:
        for name, value in values.items():
            other = scope.values.setdefault(name, value)
            if other is not value and not same(other, value):
                scope.values[name] = next(filter(_is_tilelang, (other, value)), unknown)
        for name, taint in marks.items():
            scope.add_taint(name, taint)


def _iterable(m: Machine, node: ast.expr) -> object:
    """In a kernel, `range` is a device loop."""
    if not (m.building and m.frame.device):
        return m.evaluate(node)
    match node:
        case ast.Call(func=ast.Name(), keywords=[]) if m.evaluate(node.func) is m.builtin("range"):
            bounds = m.evaluate(ast.copy_location(ast.Tuple(node.args), node))
        case _:
            bounds = m.evaluate(node)
            if not isinstance(bounds, range):
                return bounds
            bounds = bounds.start, bounds.stop, bounds.step
    if not isinstance(bounds, tuple):
        return bounds
    if unknown := first_unknown(bounds):
        m.opaque(unknown, bounds)
    return m.library.device_range(m, bounds)


def _refuse_else(m: Machine, line: Statement) -> None:
    if line.clauses and m.building and m.frame.device:
        m.begin(line.clauses[0], None)
        message = f"TileLang has no `{line.keyword} ... else`. Put these statements after the loop."
        m.report(Mistake("syntax-error", message, any_size=True))


def execute_for(m: Machine, line: Statement) -> Signal:
    _refuse_else(m, line)
    node = _header(m, line)
    try:
        subject = _iterable(m, node.iter)
        if isinstance(subject, Loop) and m.building:
            habits.check_in_macro(m, "open a device loop")
            return device_construct(m, subject, node.target, lambda: m.execute_body(line))
        rounds = subject if isinstance(subject, Unknown | range) else items(m, subject)
    except FAILURES as error:
        rounds = m.recover(error)
    if isinstance(rounds, Unknown):
        return unknown_loop(m, line, rounds)
    taint = m.taint
    if not rounds and m.run:
        note_inactive(m, node.iter, line.words, taint)
    signal: Signal = None
    start = m.steps
    for item in rounds:
        if not m.run and start - m.steps > _HOST_LOOP_STEPS and _may_abandon(m, line, start - m.steps):
            forget(m.frame.scope, line.effects, Unknown("a long loop in host code is not followed"))
            m.frame.early += [Unknown("it may have returned")] * ("return" in line.words)
            return None
        m.begin(line, node)
        m.taint = taint
        assign(m, node.target, item, fresh=True)
        if (signal := m.execute_body(line)) in (ast.Break, ast.Return):
            break
    return _end_loop(m, line, signal, taint)


def _may_abandon(m: Machine, line: Statement, steps: int) -> bool:
    """Long host loops fill tensors or repeat a benchmark. Those that build a list, as of configs, are followed."""
    if mutable(m.frame.scope, line.effects.changed):
        return False
    return steps > _CALLING_LOOP_STEPS or (m.catalogue.leads.isdisjoint(line.words) and "return" not in line.words)


def _end_loop(m: Machine, line: Statement, signal: Signal, taint: Taint) -> Signal:
    if taint:
        mark_chosen(m.frame.scope, line.effects, taint)
    if signal is ast.Return:
        return signal
    return None if signal is ast.Break else execute_if(m, line.clauses)


def unknown_loop(m: Machine, line: Statement, unknown: Unknown) -> Signal:
    """One round, in which whatever the loop changes is unknown, stands for any number."""
    effects, bare = line.effects, type(unknown)(unknown.reason)
    if m.building:
        # In a kernel, only what the header binds: the rest are fresh snapshots, or cells that stay what they are.
        effects = Effects(effects.bound - combine(arm.effects for inner in line.body for arm in inner.arms).bound)
        forget(m.frame.scope, effects, bare)
        return unknown_block(m, unknown, lambda: m.execute_body(line))
    forget(m.frame.scope, effects, bare)
    _either(m, unknown, [lambda: m.execute_body(line), lambda: None])
    forget(m.frame.scope, effects, bare)
    return None


def execute_while(m: Machine, line: Statement) -> Signal:
    _refuse_else(m, line)
    signal: Signal = None
    taint = CLEAN
    while signal not in (ast.Break, ast.Return):
        test = _header(m, line).test
        value = m.evaluate(test)
        known = value if isinstance(value, Unknown) else decide(m, value, test)
        taint |= m.taint
        if isinstance(known, Unknown):
            return unknown_loop(m, line, known)
        if m.building and m.frame.device and (isinstance(value, Expr) or known is True):
            origin, condition = m.origin, known if isinstance(known, Expr) else expr.TRUE if known else expr.FALSE
            m.emit(While(origin, condition, device_block(m, lambda: m.execute_body(line), repeats=True)))
            return None
        if not known:
            break
        signal = m.execute_body(line)
    return _end_loop(m, line, signal, taint)


def execute_with(m: Machine, line: Statement, position: int = 0) -> Signal:
    node = _header(m, line)
    if position == len(node.items):
        return m.execute_body(line)
    item = node.items[position]

    def body() -> Signal:
        return execute_with(m, line, position + 1)

    if m.run:
        m.run.start_device_code()
    value = m.evaluate(item.context_expr)
    if isinstance(value, Construct) and m.building:
        return device_construct(m, value, item.optional_vars, body)
    if isinstance(value, Instance) and value.of.find("__enter__") is not MISSING:
        entered = m.call(m.attribute(value, "__enter__"))
    else:
        entered = (
            value if isinstance(value, Unknown) or value is FILE else Unknown("this context manager is not understood")
        )
    if item.optional_vars:
        assign(m, item.optional_vars, entered, fresh=True)
    if m.building and isinstance(entered, Unknown):
        return unknown_block(m, entered, body)
    frame, was_uncertain = m.frame, m.frame.uncertain
    if value is EXPECTED_FAILURE:
        frame.uncertain = True
        try:
            return body()
        except Raised:
            return None
        finally:
            frame.uncertain = was_uncertain
    signal = body()
    if isinstance(value, Instance):
        m.begin(line, node)
        m.call(m.attribute(value, "__exit__"), (None, None, None))
    return signal


def execute_try(m: Machine, line: Statement) -> Signal:
    handlers = [clause for clause in line.clauses if clause.keyword == "except"]
    try:
        try:
            m.trying += bool(handlers)
            try:
                signal = m.execute_body(line)
            finally:
                m.trying -= bool(handlers)
        except Raised as raised:
            for handler in handlers:
                caught = WORD.findall(handler.text.partition(" as ")[0].partition(":")[0])[1:]
                if not caught or {"Exception", "BaseException", raised.kind}.intersection(caught):
                    if " as " in handler.text:
                        m.frame.scope.set(WORD.findall(handler.text.partition(" as ")[2])[0], Unknown(str(raised)))
                    m.frame.assumed |= raised.taint
                    return m.execute_body(handler)
            raise
        return signal or execute_if(m, [clause for clause in line.clauses if clause.keyword == "else"])
    finally:
        if line.clauses and line.clauses[-1].keyword == "finally" and m.steps > 0:
            m.execute_body(line.clauses[-1])


def execute_match(m: Machine, line: Statement) -> Signal:
    subject = m.evaluate(_header(m, line).test)
    m.frame.scope.set(SUBJECT, subject, m.taint)
    for case in line.body:
        forget(m.frame.scope, Effects(_captures(m, case)), Unknown("this pattern is not understood"))
    return execute_if(m, [case for case in line.body if case.keyword == "case"])


def _captures(m: Machine, case: Statement) -> frozenset[str]:
    return frozenset(word for word in WORD.findall(case.text) if not m.frame.scope.holder(word) and not m.builtin(word))


COMPOUND: dict[str, Callable[[Machine, Statement], Signal]] = {
    "if": lambda m, line: execute_if(m, line.arms),
    "for": execute_for,
    "while": execute_while,
    "with": execute_with,
    "try": execute_try,
    "match": execute_match,
}
