"""Simple statements, definitions, and lines that do not parse."""

import ast
from collections.abc import Callable
from typing import Any

from tile_compiler.evaluate import habits
from tile_compiler.evaluate.assignment import assign, augment
from tile_compiler.evaluate.calls import define_function
from tile_compiler.evaluate.classes import Base, Class
from tile_compiler.evaluate.data import source_text
from tile_compiler.evaluate.decisions import forget
from tile_compiler.evaluate.imports import execute_import
from tile_compiler.evaluate.kernels import Jit
from tile_compiler.evaluate.machine import FAILURES, Machine, Signal
from tile_compiler.evaluate.names import bind, mentioned_buffers, value_in
from tile_compiler.evaluate.operators import truth
from tile_compiler.evaluate.parameters import declare_parameter
from tile_compiler.evaluate.scopes import Frame, Function, Lazy, Scope
from tile_compiler.evaluate.values import Construct, Failed, Outside, Unknown
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.statements import Assume, Evaluate
from tile_compiler.syntax.effects import guess_effects
from tile_compiler.syntax.tree import WORD, Statement

_VALUES_SHOWN = 6


def _expression(m: Machine, node: ast.Expr) -> None:
    if type(node.value) is ast.Constant:
        return
    value = m.evaluate(node.value)
    if m.building is None:
        return
    if isinstance(value, Unknown) and not isinstance(value, Outside):
        m.opaque(value)
    elif isinstance(value, Construct) and m.frame.device:
        m.building.entering = value, None
    elif isinstance(value, Expr) and not value.pure:
        m.emit(Evaluate(m.origin, value))


def _assign(m: Machine, node: ast.Assign) -> None:
    value = m.evaluate(node.value)
    if isinstance(value, Construct) and m.building and m.frame.device:
        m.building.entering = value, node.targets[0]
        return
    for target in node.targets:
        assign(m, target, value)


def _annotated(m: Machine, node: ast.AnnAssign) -> None:
    if node.value:
        assign(m, node.target, m.evaluate(node.value))
    elif m.building and m.frame.device and isinstance(node.target, ast.Name):
        declare_parameter(m, node.target.id, node.annotation)


def _return(m: Machine, node: ast.Return) -> Signal:
    frame = m.frame
    value = m.evaluate(node.value) if node.value else None
    if m.building and any(block.branch or block.repeats for block in m.building.open[frame.depth :]):
        # TileLang stops reading the function here, whatever the device would do.
        if habits.applies(m):
            m.report(Mistake("runtime-value-in-python", habits.EARLY_RETURN, any_size=True))
        m.opaque(Unknown("`return` under a run-time branch or loop is not understood"), value)
        return None
    frame.result = value
    frame.result_taint |= m.taint
    return ast.Return


def _conjuncts(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return [part for side in node.values for part in _conjuncts(side)]
    return [node]


def _assert(m: Machine, node: ast.Assert) -> None:
    if m.run is None and m.invocation:
        return  # A run will try it, and report it.
    if not m.building and (owner := m.frame.scope.owner) and owner.name.startswith("test"):
        return  # It is about the results of code that we do not run.
    for test in _conjuncts(node.test):
        m.begin(m.frame.line, node)
        known = truth(m, m.evaluate(test))
        if isinstance(known, Expr) and m.building:
            m.emit(Assume(m.origin, known))
        elif known is False:
            _fail(m, node, test)
        if m.run:
            m.run.progress += 1


def _fail(m: Machine, node: ast.Assert, test: ast.expr) -> None:
    line = m.frame.line
    condition = " ".join(line.source(test).split())
    values = []
    for name in dict.fromkeys(WORD.findall(condition)):
        scope = m.frame.scope.holder(name)
        if scope and isinstance(value := scope.values[name], int | float | str | tuple):
            values.append(f"{name}={source_text(value)}")
    raised = m.raised("AssertionError", f"the assertion `{condition}` fails", " ".join((condition, *values)))
    # What follows a kernel's definition is more likely a test of its results than a check of its arguments.
    if m.run and (m.building or not m.run.kernels) and not (raised.taint or m.trying or m.frame.uncertain):
        note = m.evaluate(node.msg) if node.msg else None
        message = f"`{condition}` is false" + (f" for `{', '.join(values[:_VALUES_SHOWN])}`" if values else "")
        message += f": {note.rstrip('.')[:200]}." if isinstance(note, str) and note else "."
        m.parts[test] = line.span(test)
        mistake = Mistake("failed-assertion", f"{message} Pass arguments that satisfy it.", part=test)
        m.report(mistake, m.run.call_places())
    raise raised


def _raise(m: Machine, node: ast.Raise) -> None:
    text = m.frame.line.source(node.exc) if node.exc else "Exception"
    kind = text.partition("(")[0]
    raise m.raised(kind, f"`{kind}` is raised", m.run.last_condition if m.run else "")


def _declare(m: Machine, node: ast.Global | ast.Nonlocal) -> None:
    scope = m.frame.scope
    for name in node.names:
        outer = scope.parent.holder(name) if scope.parent and isinstance(node, ast.Nonlocal) else None
        m.frame.declared[name] = outer or scope.module.scope


SIMPLE: dict[type, Callable[[Machine, Any], Signal]] = {
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AugAssign: augment,
    ast.AnnAssign: _annotated,
    ast.Return: _return,
    ast.Assert: _assert,
    ast.Raise: _raise,
    ast.Break: lambda m, node: ast.Break,
    ast.Continue: lambda m, node: ast.Continue,
    **dict.fromkeys((ast.Import, ast.ImportFrom), execute_import),
    **dict.fromkeys((ast.Global, ast.Nonlocal), _declare),
    **dict.fromkeys((ast.Pass, ast.Delete), lambda m, node: None),
}


def skip_broken(m: Machine, line: Statement) -> Unknown:
    """A line that does not parse may have bound its targets, and touched buffers."""
    m.begin(line, None)
    scope, words = m.frame.scope, WORD.findall(line.text)
    failed = Failed(f"line {line.line} does not parse", mentioned_buffers(scope, words))
    is_call = not line.keyword and "=" not in line.text.partition("(")[0]
    # A call's last arguments are still to come, and so are the last letters of any line.
    begun = "" if is_call or not words else words[-1]
    m.opaque(failed, mentioned_buffers(scope, [name for name in scope.values if name.startswith(begun)]))
    effects = guess_effects(line.text)
    if is_call:
        effects = effects._replace(bound=frozenset(name for name in effects.bound if not scope.holder(name)))
    forget(scope, effects, failed)
    if "import" in line.text and "*" in line.text:
        scope.module.stars.append(Lazy(lambda: failed))
    return failed


def define(m: Machine, line: Statement) -> None:
    """A `def` or `class`. One that is imported, or is not needed, is not even parsed until its name is read."""
    scope = m.frame.scope
    aside = m.needed is not None and line.keyword == "def" and line not in m.needed
    if scope.parent is None and (scope.module is not m.root or aside):
        scope.set(line.name, Lazy(lambda: _definition(m, line)))
    else:
        value = _definition(m, line)
        m.begin(line, None)
        bind(m, line.name, value)


def _definition(m: Machine, line: Statement) -> object:
    m.begin(line, None)
    node = line.nodes[0] if line.nodes else None
    value: object
    if isinstance(node, ast.FunctionDef):
        value = function = define_function(m, line, node)
        if m.run is None:
            m.defined[line] = function
        if m.run and line in m.run.entry.factories:
            m.run.inner.append((function, m.run.arguments))
    elif isinstance(node, ast.ClassDef):
        value = _class(m, line, node)
    else:
        return Failed(f"line {line.line} does not parse")
    for decorator in reversed(line.decorators):
        value = _decorate(m, decorator, value)
    return value


def _decorate(m: Machine, line: Statement, value: object) -> object:
    """A decorator that we do not know is taken to leave the function as it is."""
    m.begin(line, None)
    if not line.nodes or not isinstance(node := line.nodes[0], ast.Expr):
        return value
    decorator = m.evaluate(node.value)
    if isinstance(decorator, Unknown):
        if isinstance(value, Function):
            value.wrapped = True
            m.undecorated[value.line] = Refusal(decorator.reason, m.origin)
        return value
    try:
        result = m.call(decorator, (value,))
    except FAILURES:
        return value
    if isinstance(result, Jit):
        m.wrappers[result.function.line] = result
    return value if isinstance(result, Unknown) else result


def _class(m: Machine, line: Statement, node: ast.ClassDef) -> Class:
    plain = {id(m.builtin(kind)): Base(kind) for kind in ("int", "str")}
    bases = [plain.get(id(base := m.evaluate(given)), base) for given in node.bases]
    scope = Scope(m.frame.scope.module, m.frame.scope, line)
    resume = m.suspend()
    m.frame = Frame(scope, line, m.frame)
    try:
        m.execute_body(line)
        made = Class(node.name, bases, {name: value_in(m, scope, name) for name in scope.values})
    finally:
        resume()
    made.taints = scope.taints
    for inner in line.body:
        for field in () if inner.keyword else inner.nodes:
            if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name):
                made.annotations[field.target.id] = inner.source(field.annotation)
    made.annotations = {name: text for name, text in made.annotations.items() if "ClassVar" not in text}
    if "Enum" in made.kinds:
        made.make_members()
    return made
