"""Defining and calling functions: the user's, macros, and intrinsics."""

import ast
from collections.abc import Mapping, Sequence

from tile_compiler.evaluate import taint as taints
from tile_compiler.evaluate.classes import Partial
from tile_compiler.evaluate.data import buffers_in, check_size, describe, first_unknown, same
from tile_compiler.evaluate.kernels import Compiled, Given, Invocation, Jit, PrimFunc, call_marker, note_tuner
from tile_compiler.evaluate.machine import CallTaints, Machine
from tile_compiler.evaluate.names import Reference, mentioned_buffers, snapshot
from tile_compiler.evaluate.scopes import Frame, Function, Scope
from tile_compiler.evaluate.signals import Exhausted
from tile_compiler.evaluate.signature import Signature, name_of
from tile_compiler.evaluate.taint import CLEAN
from tile_compiler.evaluate.values import DTypeName, Failed, Marker, Native, NativeObject, Outside, Placeholder, Unknown
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.buffers import Scope as Memory
from tile_compiler.ir.expr import Expr, Load
from tile_compiler.ir.statements import Stmt
from tile_compiler.limits import MAX_CALL_DEPTH
from tile_compiler.syntax.tree import Statement

_PLAIN = (int, float, bool, str, type(None), Buffer, Region, Load, DTypeName)


def define_function(m: Machine, line: Statement, node: ast.FunctionDef | ast.Lambda) -> Function:
    given = node.args
    positional = tuple([parameter.arg for parameter in (*given.posonlyargs, *given.args)])
    keyword_only = tuple([parameter.arg for parameter in given.kwonlyargs])
    defaulted = [
        *zip(positional[len(positional) - len(given.defaults) :], given.defaults, strict=True),
        *zip(keyword_only, given.kw_defaults, strict=True),
    ]
    defaults = {name: m.evaluate(default) for name, default in defaulted if default}
    star, double_star = (rest.arg if rest else None for rest in (given.vararg, given.kwarg))
    scope = m.frame.scope
    if scope.owner and scope.owner.keyword == "class" and scope.parent:
        # A method does not see the names of its class.
        scope = scope.parent
    function = Function(
        line, node, scope, Signature(positional, keyword_only, defaults, star, double_star, len(given.posonlyargs))
    )
    function.default_taint, function.device, function.made_in = m.taint, m.frame.device, m.invocation
    return function


def call(
    m: Machine, function: object, args: Sequence[object], keywords: Mapping[str, object], given: CallTaints | None
) -> object:
    if type(function) is Native:
        return call_native(m, function, args, keywords)
    given = given or ([m.taint] * len(args), dict.fromkeys(keywords, m.taint))
    if isinstance(function, Function | Jit):
        return _call_user(m, function, args, keywords, given)
    if isinstance(function, Partial):
        keywords = {**function.keywords, **keywords}
        given = (
            [m.taint] * len(function.args) + list(given[0]),
            {name: given[1].get(name, m.taint) for name in keywords},
        )
        return m.call(function.function, (*function.args, *args), keywords, given)
    if isinstance(function, Marker):
        return call_marker(m, function, args, keywords, given[1])
    if isinstance(function, NativeObject):
        return _emitted(m, function.call(m, args, keywords))
    if isinstance(function, DTypeName):
        return m.call(m.library.attribute(m, function, "__call__"), args, keywords, given)
    if isinstance(function, Unknown):
        if m.site:
            note_tuner(m, m.site, [*args, *keywords.values()])
        return _call_unknown(m, function, [*args, *keywords.values()])
    raise Refusal(f"calling {describe(function)} is not understood")


def _call_unknown(m: Machine, function: Unknown, args: list[object]) -> Unknown:
    for value in list(args):
        if isinstance(value, PrimFunc):
            value.used = True
        elif isinstance(value, Function) and m.building:
            args += mentioned_buffers(value.scope, value.line.words)
        elif isinstance(value, Function) and not (
            m.run or value.signature.names or m.catalogue.leads.isdisjoint(value.line.words)
        ):
            m.call(value)  # Such as `do_bench(lambda: kernel(...))`.
    harmless = isinstance(function, Outside) and not buffers_in(args)
    return m.opaque(function, args) if m.building and not harmless else function


def _emitted(m: Machine, result: object) -> object:
    if isinstance(result, Stmt):
        m.emit(result)
        return None
    check_size(result)
    return result


def call_native(m: Machine, native: Native, args: Sequence[object], keywords: Mapping[str, object]) -> object:
    signature = native.signature
    if m.site and (m.run or not m.depth):
        _note_parts(m, m.site, signature)
    signature.bind(native.name, args, keywords)
    held = [*args, *keywords.values()]
    for value in held:
        if not isinstance(value, _PLAIN):
            held = m.contents(held)
            if unknown := first_unknown([each.unknown if isinstance(each, Placeholder) else each for each in held]):
                if not native.lenient:
                    return _call_unknown(m, Unknown(unknown.reason) if type(unknown) is Outside else unknown, held)
                if m.building:
                    m.obstruct(unknown.reason)
            break
    if not signature.takes_context:
        return _emitted(m, native.function(*args, **keywords))
    result = native.function(m, *args, **keywords)
    # A thread's index and the like come from the launch, whose sizes may be samples.
    taint = m.building.header_taint if m.building and isinstance(result, Expr | int | tuple | list) else CLEAN
    if taint and not any(isinstance(value, Expr | Buffer | Region | float | str) for value in held):
        m.taint |= taint
    return _emitted(m, result)


def _note_parts(m: Machine, site: ast.Call, signature: Signature) -> None:
    line, parts = m.frame.line, m.parts
    for name, node in zip(signature.positional, site.args, strict=False):
        if type(node) is ast.Starred:
            break
        parts[name] = line.span(node)
    for keyword in site.keywords:
        if signature.double_star or keyword.arg in signature.names:
            parts[keyword.arg] = line.span(keyword.value)
        else:
            parts[keyword.arg] = line.span(keyword)
            parts[name_of(keyword.arg)] = line.between(keyword.col_offset, keyword.col_offset + len(keyword.arg or ""))


def _call_user(
    m: Machine, callee: Function | Jit, args: Sequence[object], keywords: Mapping[str, object], given: CallTaints
) -> object:
    jit = callee if isinstance(callee, Jit) else None
    function = callee.function if isinstance(callee, Jit) else callee
    factory = None if m.building or isinstance(function.node, ast.Lambda) else m.catalogue.factories.get(function.line)
    if (jit and function.scope.module is not m.root) or (factory and function.line.problem):
        return Compiled()
    if function.line.problem:
        return _call_unknown(m, Failed(f"line {function.line.line} does not parse"), [*args, *keywords.values()])
    signature = function.signature
    if jit and factory and not signature.double_star:
        # An eager kernel takes its `T.const` names as keywords too.
        signature = signature._replace(double_star="**")
    if m.site and m.building:
        _note_parts(m, m.site, signature)
    try:
        values = signature.bind(function.name, args, keywords, partial=factory is not None or bool(jit and jit.tuner))
    except Mistake as mistake:
        if function.wrapped:
            raise Refusal(f"the decorator of `{function.name}` is not understood") from mistake
        raise
    marks = signature.bind(function.name, given[0], given[1], partial=True) if m.taint else {}
    arguments = {name: Given(value, _union(marks.get(name, CLEAN))) for name, value in values.items()}
    if factory is None:
        if isinstance(tuned := m.wrappers.get(function.line), Jit) and tuned.tuner:
            # A wrapper around another factory. Its configs replace the defaults of its sizes.
            sizes = [name for name in signature.names if type(signature.defaults.get(name, 0)) is int]  # Or required.
            arguments = {name: Given(Unknown(f"`{name}` is tuned")) for name in sizes} | arguments
        result = enter(m, function, arguments)
        if jit and isinstance(result, PrimFunc):
            result.configure(jit.settings)
        return result
    span = m.frame.line.span(m.site) if m.site else m.origin.span
    if extra := arguments.pop("**", None):
        arguments |= {name: Given(keywords[name], extra.taint) for name in keywords if name not in signature.names}
    arguments = {name: Given(value, taint | m.frame.assumed, span) for name, (value, taint, _) in arguments.items()}
    if m.run and factory.entry is m.run.entry.line:
        return m.run.call_factory(m, function, arguments, jit)
    result = _record(m, function, arguments, jit)
    if jit and not m.run:
        m.after_call()
    return result


def _union(marks: object) -> taints.Taint:
    if isinstance(marks, frozenset):
        return marks
    return CLEAN.union(*(marks.values() if isinstance(marks, dict) else marks if isinstance(marks, tuple) else ()))


def _record(m: Machine, function: Function, arguments: dict[str, Given], jit: Jit | None) -> object:
    """Notes host code's call of a factory. Only one that is not `jit` runs, for what it returns."""
    outer = m.invocation
    if m.run:
        pass
    elif m.catalogue.factories[function.line].entry is function.line:
        m.invocation = Invocation(function, arguments, jit, m.frame.uncertain or m.trying > 0)
        m.invocations.setdefault(function.line, []).append(m.invocation)
    elif function.made_in and function.made_in.finished:
        function.made_in.later.setdefault(function.line, []).append(arguments)
        m.invocation = function.made_in
    try:
        return (
            Compiled()
            if jit and function.line not in m.catalogue.callers
            else _run_as_host(m, function, arguments, jit)
        )
    finally:
        if m.invocation and m.invocation is not outer:
            m.invocation.finished = True
        m.invocation = outer


def _run_as_host(m: Machine, function: Function, arguments: dict[str, Given], jit: Jit | None) -> object:
    if m.catalogue.factories[function.line].eager:
        return Compiled()
    for name in function.signature.names:
        if name not in arguments and name not in function.signature.defaults:
            arguments = {**arguments, name: Given(Unknown(f"`{name}` is not given"))}
    result = enter(m, function, arguments)
    return Compiled() if jit else result


def enter(m: Machine, function: Function, arguments: Mapping[str, Given]) -> object:
    """Runs the function's body. Parameters that are not among the arguments take their defaults."""
    if m.depth >= MAX_CALL_DEPTH:
        raise Exhausted(f"calls nest deeper than the limit of {MAX_CALL_DEPTH}", m.origin)
    if function.macro and not m.building:
        raise Refusal(f"the macro `{function.name}` is called outside a kernel")
    m.spend(1)
    is_lambda = isinstance(function.node, ast.Lambda)
    scope = Scope(function.scope.module, function.scope, None if is_lambda else function.line)
    for name, value in function.signature.defaults.items():
        scope.set(name, value, function.default_taint)
    for name, given in arguments.items():
        scope.set(name, given.value, given.taint)
    if function.macro:
        _pass_to_macro(m, function, scope)
    frame = Frame(scope, function.line, m.frame)
    frame.device = function.device
    if m.run and m.site:
        frame.calls += (m.frame.line.span(m.site),)
    frame.depth = len(m.building.open) if m.building else 0
    assumed, resume = frame.assumed, m.suspend()
    m.entered.add(function.line)
    m.frame = frame
    m.depth += 1
    try:
        if isinstance(function.node, ast.Lambda):
            m.begin(function.line, None)
            frame.result = m.evaluate(function.node.body)
            frame.result_taint = m.taint
        else:
            m.execute_body(function.line)
    finally:
        m.depth -= 1
        resume()
    result = frame.result if frame.yielded is None else frame.yielded
    m.taint |= frame.result_taint | taints.chosen_by(frame.assumed - assumed, result)
    if any(not same(early, result) for early in frame.early):
        return Unknown(f"what `{function.name}` returns depends on an unknown condition")
    return result


def _pass_to_macro(m: Machine, function: Function, scope: Scope) -> None:
    """Scalars go by value, unless the parameter is a `T.Ref`."""
    for parameter in function.parameters:
        name, value = parameter.arg, scope.values[parameter.arg]
        if not isinstance(value, Expr):
            continue
        annotation = function.line.source(parameter.annotation) if parameter.annotation else ""
        if type(value) is Load and annotation.strip("'\"").rpartition(".")[2] in ("Ref", "Var"):
            fixed = [index if index.pure else snapshot(m, f"{name}_index", index) for index in value.indices]
            place = Load(value.buffer, tuple(index for index in fixed if isinstance(index, Expr)))
            scope.values[name] = value.buffer if value.buffer.scope is Memory.VAR else Reference(place)
        else:
            scope.values[name] = snapshot(m, name, value)
