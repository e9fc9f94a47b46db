"""Follows a file's host code, to learn the arguments that it calls its kernel factories with."""

import re
from collections.abc import Sequence
from functools import partial

from tile_compiler.evaluate.classes import Class, Instance
from tile_compiler.evaluate.data import TooLarge, first_unknown, leaves
from tile_compiler.evaluate.discovery import Entry
from tile_compiler.evaluate.host.torch import Tensor
from tile_compiler.evaluate.imports import execute_module
from tile_compiler.evaluate.kernels import Invocation
from tile_compiler.evaluate.machine import FAILURES, Machine
from tile_compiler.evaluate.memo import fingerprint
from tile_compiler.evaluate.scopes import Frame, Function
from tile_compiler.evaluate.signals import Exhausted, Raised, Settled
from tile_compiler.evaluate.statements import define
from tile_compiler.evaluate.values import Unknown
from tile_compiler.limits import MAX_HOST_STEPS
from tile_compiler.syntax.tree import Statement

_MOST_CALLS = 32
_SET_ON_SELF = re.compile(r"^self\.(\w+)\s*(?::[^=\n]*)?=", re.M)


def follow_host_code(m: Machine, entries: Sequence[Entry]) -> None:
    """Runs the file as a script, and then each function that leads to a kernel but was not called."""
    if m.options.kernel:
        m.needed = m.catalogue.leading_to(entries) | {entry.line for entry in entries}
        m.after_call = partial(_stop_if_settled, m, entries)
    try:
        _follow(m, entries)
    finally:
        m.after_call = lambda: None


def _stop_if_settled(m: Machine, entries: Sequence[Entry]) -> None:
    # A factory inside another gets its arguments from a later call, and a plain one its settings.
    if all(_settled(m, entry) and len(entry.factories) == 1 and m.invocations[entry.line][0].jit for entry in entries):
        raise Settled


def _follow(m: Machine, entries: Sequence[Entry]) -> None:
    execute_module(m, m.root)
    for entry in entries:
        if entry.line not in m.defined and entry.line not in m.wrappers:
            _quietly(m, entry.line, None, {})
    # Those that nothing else calls go first, since they may give the others their arguments.
    pending = sorted(m.catalogue.functions, key=lambda function: m.catalogue.is_called(*function))
    unsettled = [entry for entry in entries if not _settled(m, entry)]
    useful = m.catalogue.leading_to(unsettled)
    # A test may define its kernel itself, and then pytest is what calls it.
    useful.update(entry.line for entry in unsettled if entry.line in m.defined and m.defined[entry.line].cases)
    for line, owner in pending:
        if line in useful and line not in m.entered and (function := m.defined.get(line)):
            for case in function.cases or [{}]:
                m.options.checkpoint()
                _quietly(m, line, function, _arguments(m, function, owner) | case)


def _settled(m: Machine, entry: Entry) -> bool:
    """Whether further calls would add nothing that is asked for."""
    calls = m.invocations.get(entry.line, ())
    return m.options.specialisations == len(entry.kernels) == 1 and any(not _unknowns(call) for call in calls)


def _arguments(m: Machine, function: Function, owner: Statement | None) -> dict[str, object]:
    signature = function.signature
    arguments: dict[str, object] = {
        name: Unknown(f"`{name}` is not given") for name in signature.names if name not in signature.defaults
    }
    kind = m.root.scope.values.get(owner.name) if owner else None
    if isinstance(kind, Class) and "self" in arguments:
        arguments["self"] = _instance(m, kind, function)
    return arguments


def _instance(m: Machine, kind: Class, method: Function) -> Instance:
    """One that nobody is seen to make. What a method sets, or the class leaves as None for others to, is unknown."""
    fields = [(name, value) for ancestor in kind.lineage for name, value in ancestor.fields.items()]
    texts = [value.line.whole_text for _, value in fields if isinstance(value, Function)]
    names = [name for text in texts for name in _SET_ON_SELF.findall(text)]
    names += [name for name, value in fields if value is None and kind.find(name) is None]
    made = Instance(kind, {name: Unknown(f"`self.{name}` is not given") for name in names})
    initialiser = kind.find("__init__")
    if isinstance(initialiser, Function) and initialiser is not method and initialiser.parameters:
        _quietly(
            m, initialiser.line, initialiser, _arguments(m, initialiser, None) | {initialiser.parameters[0].arg: made}
        )
    return made


def _quietly(m: Machine, line: Statement, function: Function | None, arguments: dict[str, object]) -> None:
    """Calls the function, or without one defines it."""
    with m.aside(Frame(m.root.scope, line)), m.budget(MAX_HOST_STEPS):
        try:
            if function:
                # Only pytest is sure to call a function with no more than its defaults.
                m.frame.uncertain = bool(function.parameters) and not function.name.startswith("test")
                m.call(function, (), arguments)
            else:
                m.frame.scope = m.root.scope.frozen(frozenset())
                define(m, line)
        except (*FAILURES, Raised, Exhausted, Settled, RecursionError):
            pass


def _unknowns(call: Invocation) -> int:
    count = 0
    for given in call.given.values():
        value = given.value
        parts = (
            value.shape if isinstance(value, Tensor) else value.fields.values() if isinstance(value, Instance) else ()
        )
        try:
            count += bool(given.taint) or first_unknown(leaves((value, *parts))) is not None
        except TooLarge:
            count += 1
    return count


def calls_of(m: Machine, entry: Entry) -> list[Invocation]:
    """The distinct calls whose arguments are all known, or failing those the ones that say most."""
    distinct: list[tuple[object, Invocation]] = []
    for call in m.invocations.get(entry.line, ()):
        key = fingerprint([{name: given.value for name, given in call.given.items()}, call.later, call.settings])
        if len(distinct) < _MOST_CALLS and all(key != other for other, _ in distinct):
            distinct.append((key, call))
    calls = sorted((call for _, call in distinct), key=_unknowns)
    return [call for call in calls if _unknowns(call) == _unknowns(calls[0])]
