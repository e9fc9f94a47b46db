"""Evaluates each kind of expression. A failed operation gives an unknown, and the rest goes on."""

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tile_compiler.evaluate import habits, operators
from tile_compiler.evaluate import taint as taints
from tile_compiler.evaluate.assignment import assign
from tile_compiler.evaluate.calls import define_function
from tile_compiler.evaluate.data import TooLarge, check_size, first_unknown, same, spread
from tile_compiler.evaluate.decisions import decide, note_inactive
from tile_compiler.evaluate.host.methods import Method
from tile_compiler.evaluate.indexing import host_key, items, subscript
from tile_compiler.evaluate.kernels import Autotune
from tile_compiler.evaluate.machine import FAILURES, NO_KEYWORDS, Machine
from tile_compiler.evaluate.names import MISSING, OutOfScope, bind, read
from tile_compiler.evaluate.scopes import Scope
from tile_compiler.evaluate.taint import CLEAN, Taint
from tile_compiler.evaluate.text import formatted
from tile_compiler.evaluate.unbound import out_of_scope, undefined
from tile_compiler.evaluate.values import AUTOTUNE, Unknown
from tile_compiler.findings import Mistake, Refusal
from tile_compiler.ir import arith
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.expr import Expr, Load
from tile_compiler.syntax.effects import root_name
from tile_compiler.syntax.tree import WORD


class _Unknowable(Exception):
    """A display or comprehension depends on something unknown."""

    def __init__(self, unknown: Unknown) -> None:
        self.unknown = unknown


def _name(m: Machine, node: ast.Name) -> object:
    try:
        value = read(m, node.id)
        if value is not MISSING:
            return value
        m.parts[node.id] = m.frame.line.span(node)
        return undefined(m, node.id)
    except OutOfScope as error:
        m.parts[node.id] = m.frame.line.span(node)
        return out_of_scope(m, error.scope, node.id)
    except FAILURES as error:
        return m.recover(error)


def _attribute(m: Machine, node: ast.Attribute) -> object:
    value = m.evaluate(node.value)
    try:
        return m.attribute(value, node.attr)
    except FAILURES as error:
        if isinstance(error, Mistake) and error.part is None:
            end = node.end_col_offset or 0
            error.part = node
            m.parts[node] = m.frame.line.between(end - len(node.attr), end)
        return m.recover(error, value)


def _subscript(m: Machine, node: ast.Subscript) -> object:
    value, key = m.evaluate(node.value), m.evaluate(node.slice)
    try:
        found = subscript(m, value, key)
    except FAILURES as error:
        if isinstance(value, Buffer):
            m.parts[value] = m.frame.line.span(node)
        return _failed(m, node, error, value, key)
    if type(found) is Load or type(found) is Region:
        m.parts.setdefault(found, m.frame.line.span(node))
    return found


def _failed(m: Machine, node: ast.expr, error: Any, *operands: object) -> Unknown:
    if isinstance(error, Mistake) and error.part not in m.parts:
        if error.part is None:
            error.part = node
        m.parts[error.part] = m.frame.line.span(node)
    return m.recover(error, *operands)


def _slice(m: Machine, node: ast.Slice) -> object:
    return slice(*[bound and m.evaluate(bound) for bound in (node.lower, node.upper, node.step)])


def _binary(m: Machine, node: ast.BinOp) -> object:
    a, b = m.evaluate(node.left), m.evaluate(node.right)
    try:
        return operators.binary(m, operators.NAMES[type(node.op)], a, b)
    except FAILURES as error:
        return _failed(m, node, error, a, b)


def _unary(m: Machine, node: ast.UnaryOp) -> object:
    value = m.evaluate(node.operand)
    try:
        if type(node.op) is not ast.Not:
            return operators.unary(m, operators.NAMES[type(node.op)], value)
        known = decide(m, value, node.operand)
        if isinstance(known, Expr):
            habits.check_logical(m, "not", value)
    except FAILURES as error:
        return _failed(m, node, error, value)
    return not known if type(known) is bool else arith.negate(known) if isinstance(known, Expr) else known


def _connect(m: Machine, node: ast.expr, both: bool, left: object, right: Callable[[], object]) -> object:
    """`left and right()` if `both`, else `left or right()`."""
    try:
        known = decide(m, left, node)
        if type(known) is bool:
            return right() if known == both else left
        other = right()
        if isinstance(known, Unknown):
            decisive = type(other) is bool and other != both and not known.buffers
            return other if decisive else spread(known, other)
        if isinstance(other, Unknown):
            return spread(other, known)
        condition = operators.device_value(other)
        if condition is None:
            raise Refusal("`and` and `or` between a device value and a Python object are not understood")
        habits.check_logical(m, "and" if both else "or", left, other)
        return (arith.all_of if both else arith.any_of)((known, condition))
    except FAILURES as error:
        return _failed(m, node, error, left)


def _boolean(m: Machine, node: ast.BoolOp) -> object:
    left, right = node.values
    return _connect(m, left, type(node.op) is ast.And, m.evaluate(left), lambda: m.evaluate(right))


def _comparison(m: Machine, node: ast.Compare, position: int = 0, left: object = MISSING) -> object:
    left = m.evaluate(node.left) if left is MISSING else left
    right = m.evaluate(node.comparators[position])
    try:
        result = operators.compare(m, type(node.ops[position]), left, right)
    except FAILURES as error:
        result = _failed(m, node, error, left, right)
    if position + 1 == len(node.ops):
        return result
    return _connect(m, node, True, result, lambda: _comparison(m, node, position + 1, right))


def _conditional(m: Machine, node: ast.IfExp) -> object:
    earlier, m.taint = m.taint, CLEAN
    test = m.evaluate(node.test)
    try:
        known = decide(m, test, node.test)
    except FAILURES as error:
        known = _failed(m, node.test, error, test)
    decision, m.taint = m.taint, earlier | m.taint
    if type(known) is bool:
        taken, skipped = (node.body, node.orelse) if known else (node.orelse, node.body)
        value = m.evaluate(taken)
        if m.run:
            note_inactive(m, node.test, WORD.findall(m.frame.line.source(skipped)), decision)
        m.taint |= taints.chosen_by(decision, value)
        return value
    then, otherwise = m.evaluate(node.body), m.evaluate(node.orelse)
    try:
        if unknown := first_unknown((known, then, otherwise)):
            return then if not m.building and same(then, otherwise) else spread(unknown, known, then, otherwise)
        a, b = operators.device_value(then), operators.device_value(otherwise)
        if a is None or b is None or not isinstance(known, Expr):
            raise Refusal("choosing between Python objects by a device value is not understood")
        return arith.select(known, a, b)
    except FAILURES as error:
        return m.recover(error, then, otherwise)


def _elements(m: Machine, nodes: Sequence[ast.expr]) -> list[object]:
    found: list[object] = []
    for node in nodes:
        if type(node) is ast.Starred:
            found += _items(m, m.evaluate(node.value))
        else:
            found.append(m.evaluate(node))
    return found


def _items(m: Machine, value: object) -> list[object]:
    if isinstance(value, Unknown):
        raise _Unknowable(value)
    return items(m, value)


def _known(m: Machine, build: Callable[[Machine, Any], object], node: ast.expr) -> object:
    try:
        value = build(m, node)
        check_size(value)
        return value
    except _Unknowable as error:
        return error.unknown
    except FAILURES as error:
        return _failed(m, node, error)


def _sequence(m: Machine, node: ast.Tuple | ast.List | ast.Set) -> object:
    found = _elements(m, node.elts)
    return tuple(found) if type(node) is ast.Tuple else found if type(node) is ast.List else _set(m, found)


def _set(m: Machine, found: list[object]) -> object:
    return first_unknown(m.contents(found)) or operators.attempt(set, found)


def _put(m: Machine, found: dict[object, object], key: object, value: object) -> None:
    # An unknown key stays in, so that whoever reads the dict can tell that it is incomplete.
    operators.attempt(found.__setitem__, host_key(m, found, key), value)


def _dict(m: Machine, node: ast.Dict) -> object:
    found: dict[object, object] = {}
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            found.update(_mapping(m, m.evaluate(value)))
        else:
            _put(m, found, m.evaluate(key), m.evaluate(value))
    return found


def _mapping(m: Machine, value: object) -> dict[Any, object]:
    if not isinstance(value, dict):
        raise _Unknowable(value if isinstance(value, Unknown) else Unknown("`**` is given something other than a dict"))
    m.spend_on(len(value))
    return value


def _rounds(m: Machine, clauses: Sequence[ast.comprehension]) -> Iterator[None]:
    if not clauses:
        yield
        return
    for item in _items(m, m.evaluate(clauses[0].iter)):
        m.spend(1)
        assign(m, clauses[0].target, item, plain=True)
        for test in clauses[0].ifs:
            passed = operators.host_truth(m, m.evaluate(test), "a comprehension's `if`")
            if isinstance(passed, Unknown):
                raise _Unknowable(passed)
            if not passed:
                break
        else:
            yield from _rounds(m, clauses[1:])


def _comprehension(m: Machine, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> object:
    """A generator is evaluated at once, like a list."""
    frame, outer = m.frame, m.frame.scope
    frame.scope = Scope(outer.module, outer)
    try:
        if isinstance(node, ast.DictComp):
            pairs: dict[object, object] = {}
            for _ in _rounds(m, node.generators):
                _put(m, pairs, m.evaluate(node.key), m.evaluate(node.value))
            return pairs
        found = [m.evaluate(node.elt) for _ in _rounds(m, node.generators)]
        return _set(m, found) if type(node) is ast.SetComp else found
    finally:
        frame.scope = outer


def _joined(m: Machine, node: ast.JoinedStr) -> object:
    parts = [m.evaluate(part) for part in node.values]
    return first_unknown(parts) or "".join(map(str, parts))


def _field(m: Machine, node: ast.FormattedValue) -> object:
    value, spec = m.evaluate(node.value), m.evaluate(node.format_spec) if node.format_spec else ""
    return spec if isinstance(spec, Unknown) else formatted(m, value, str(spec), chr(node.conversion))


def _named(m: Machine, node: ast.NamedExpr) -> object:
    value = m.evaluate(node.value)
    bind(m, node.target.id, value)
    return value


def _yield(m: Machine, node: ast.Yield | ast.YieldFrom) -> None:
    value = m.evaluate(node.value) if node.value else None
    if m.frame.yielded is None:
        m.frame.yielded = []
    m.frame.yielded += [value] if type(node) is ast.Yield else _items(m, value)
    m.frame.result_taint |= m.taint


def _call(m: Machine, node: ast.Call) -> object:
    earlier, m.taint = m.taint, CLEAN
    function = m.evaluate(node.func)
    if function is AUTOTUNE:
        m.taint = earlier
        return Autotune(m.frame.line, node, m.frame.scope)
    callee = total = m.taint
    args: list[object] = []
    arg_taints: list[Taint] = []
    keywords: dict[str, object] = {}
    keyword_taints: dict[str, Taint] = {}
    missing: Unknown | None = None
    arguments: list[ast.expr | ast.keyword] = [*node.args, *node.keywords]
    for argument in arguments:
        m.taint = callee
        try:
            if isinstance(argument, ast.keyword):
                value = m.evaluate(argument.value)
                for name, item in ((argument.arg, value),) if argument.arg else _mapping(m, value).items():
                    if not isinstance(name, str):
                        raise _Unknowable(Unknown("the names of some keyword arguments are unknown"))
                    keywords[name], keyword_taints[name] = item, m.taint
            elif type(argument) is ast.Starred:
                args += _items(m, m.evaluate(argument.value))
                arg_taints += [m.taint] * (len(args) - len(arg_taints))
            else:
                args.append(m.evaluate(argument))
                arg_taints.append(m.taint)
        except _Unknowable as error:
            missing = error.unknown
        except FAILURES as error:
            missing = m.recover(error)
        total = total | m.taint if m.taint else total
    m.taint = total | earlier if earlier else total
    if missing:
        return m.opaque(missing, function, args, keywords)
    if total and type(node.func) is ast.Attribute and type(function) is Method and function.mutates:
        m.frame.scope.add_taint(root_name(node.func) or "", total)
    outer, m.site = m.site, node
    try:
        return m.call(function, args, keywords or NO_KEYWORDS, (arg_taints, keyword_taints))
    except FAILURES as error:
        if isinstance(error, TooLarge):
            return m.opaque(m.recover(error), args)
        return _failed(m, node, error, function, args, keywords)
    finally:
        m.site = outer


def _guarded(build: Callable[[Machine, Any], object]) -> Callable[[Machine, Any], object]:
    return lambda m, node: _known(m, build, node)


EVALUATORS: dict[type, Callable[[Machine, Any], object]] = {
    ast.Constant: lambda m, node: node.value,
    ast.Name: _name,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _comparison,
    ast.IfExp: _conditional,
    ast.Call: _call,
    ast.NamedExpr: _named,
    ast.Lambda: lambda m, node: define_function(m, m.frame.line, node),
    **dict.fromkeys((ast.Tuple, ast.List, ast.Set), _guarded(_sequence)),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), _guarded(_comprehension)),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), _guarded(_yield)),
    ast.Dict: _guarded(_dict),
    ast.JoinedStr: _guarded(_joined),
    ast.FormattedValue: _guarded(_field),
    **dict.fromkeys((ast.Await, ast.Starred), lambda m, node: Unknown("this expression is not understood")),
}
