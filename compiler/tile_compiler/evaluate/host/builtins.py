"""Python's builtins. Those that give iterators give lists here."""

from collections.abc import Iterable
from typing import Any

from tile_compiler.evaluate import operators
from tile_compiler.evaluate.assignment import set_attribute
from tile_compiler.evaluate.classes import Base, Class, Descriptor, Instance, Partial, Super
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.data import first_unknown, number
from tile_compiler.evaluate.host.functions import Builtin, constant, pure
from tile_compiler.evaluate.indexing import items
from tile_compiler.evaluate.kernels import Jit
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.names import MISSING
from tile_compiler.evaluate.operators import attempt, host_number, host_truth
from tile_compiler.evaluate.scopes import Function
from tile_compiler.evaluate.signals import PythonError
from tile_compiler.evaluate.text import formatted
from tile_compiler.evaluate.values import DTypeName, Native, NativeObject, TorchDType, Unknown
from tile_compiler.findings import Mistake, Refusal, Repair
from tile_compiler.ir.buffers import Buffer, Region
from tile_compiler.ir.expr import Expr

_TYPES: dict[str, type] = {
    kind.__name__: kind for kind in (int, float, bool, str, tuple, list, dict, set, frozenset, range, slice)
}
_TELLING_KINDS_APART = ("buffer", "indices", "region", "regions", "shape")
"""Attributes that we model on every kind of device value that has them, so that one we lack is really absent."""


class _Iterator(NativeObject):
    def __init__(self, values: list[object]) -> None:
        self.rest = values[::-1]

    def items(self, context: Context) -> Iterable[object]:
        rest, self.rest = self.rest, []
        return reversed(rest)


def _next(m: Machine, source: object, default: object = MISSING) -> object:
    rest = source.rest if isinstance(source, _Iterator) else items(m, source)[:1]
    if not rest and default is MISSING:
        raise PythonError("StopIteration", "nothing is left")
    return rest.pop() if rest else default


def _keys(m: Machine, values: list[object], key: object, where: str, advice: str) -> list[Any] | Unknown:
    keys = [m.call(key, (value,)) for value in values] if key else values
    return first_unknown(m.contents(keys)) or [host_number(m, value, where, advice) for value in keys]


def sort(m: Machine, source: object, key: object = None, reverse: object = False) -> object:
    values = items(m, source)
    keys = _keys(m, values, key, "`sorted`", "Sort Python values only.")
    if isinstance(keys, Unknown):
        return keys
    return [values[place] for place in attempt(sorted, range(len(keys)), key=keys.__getitem__, reverse=bool(reverse))]


def _extreme(pick: Any) -> Builtin:
    name = pick.__name__

    def choose(m: Machine, *args: object, key: object = None, default: object = MISSING) -> object:
        values = items(m, args[0]) if len(args) == 1 else list(args)
        if not values and default is not MISSING:
            return default
        if len(values) == 1:
            return values[0]
        if len(values) == 2 and not key and any(isinstance(value, Expr) for value in values):
            # TileLang folds a comparison that it can prove.
            first = operators.truth(m, operators.binary(m, "le" if pick is min else "ge", *values))
            if isinstance(first, bool):
                return values[not first]
        try:
            keys = _keys(m, values, key, f"Python's `{name}`", f"Use `T.{name}`.")
        except Mistake as mistake:
            # Other sizes might have let TileLang decide between two indices.
            mistake.any_size = any(isinstance(value, Expr) and not value.pure for value in values)
            if m.site and len(m.site.args) == len(args) == 2 and not key and (prefix := m.dialect_prefix()):
                m.parts[m.site.func] = m.frame.line.span(m.site.func)
                mistake.repair = Repair(f"Use `{prefix}{name}`", prefix + name, m.site.func, safe=True)
            raise
        return keys if isinstance(keys, Unknown) else values[attempt(pick, range(len(keys)), key=keys.__getitem__)]

    return Builtin(name, choose)


def fold(m: Machine, operator: str, source: object, start: object) -> object:
    for value in items(m, source):
        m.spend(1)
        start = operators.binary(m, operator, start, value)
    return start


def _quantifier(name: str, decisive: bool) -> Builtin:
    def test(m: Machine, source: object) -> object:
        truths = [host_truth(m, value, f"Python's `{name}`") for value in items(m, source)]
        return decisive if any(known is decisive for known in truths) else first_unknown(truths) or not decisive

    return Builtin(name, test)


def _length(m: Machine, value: object) -> object:
    if isinstance(value, Instance) and value.of.find("__len__") is not MISSING:
        return m.call(m.attribute(value, "__len__"))
    if isinstance(value, Region | Buffer):
        raise Refusal("`len` of a buffer is not understood")
    return len(items(m, value)) if isinstance(value, NativeObject) else attempt(len, value)


def _is_instance(m: Machine, value: object, kinds: object) -> object:
    if isinstance(kinds, tuple):
        answers = [kind if isinstance(kind, Unknown) else _is_instance(m, value, kind) for kind in m.contents(kinds)]
        return any(answer is True for answer in answers) or first_unknown(answers) or False
    if isinstance(kinds, Class):
        return isinstance(value, Instance) and kinds in value.of.lineage
    if isinstance(kinds, Builtin) and kinds.name in _TYPES:
        if isinstance(value, Region | TorchDType):
            return False
        return isinstance(0 if m.is_symbolic(value) else value, _TYPES[kinds.name])
    if isinstance(kinds, NativeObject):
        return kinds.has_instance(m, value)
    raise Refusal("this use of `isinstance` is not understood")


def _type(m: Machine, value: object) -> object:
    if isinstance(value, Instance):
        return value.of
    return BUILTINS[type(value).__name__] if type(value) in _TYPES.values() else Unknown("`type` is not understood")


def _get_attribute(m: Machine, value: object, name: object, default: object = MISSING) -> object:
    if not isinstance(name, str):
        raise PythonError("TypeError", "an attribute's name must be a string")
    if default is MISSING:
        return m.attribute(value, name)
    try:
        found = m.attribute(value, name)
    except Mistake:
        return default
    except Refusal:
        if name not in _TELLING_KINDS_APART or not isinstance(value, Buffer | Region | Expr):
            raise
        return default
    complete = isinstance(value, Instance) and "unknown" not in value.of.kinds and name not in value.fields
    return (
        default
        if isinstance(found, Unknown) and (complete or type(value) in _TYPES.values() or value is None)
        else found
    )


def _has_attribute(m: Machine, value: object, name: object) -> object:
    absent = Unknown("")
    found = _get_attribute(m, value, name, absent)
    return found if isinstance(found, Unknown) and found is not absent else found is not absent


def _super(m: Machine, *args: object) -> object:
    method = m.frame.scope.owner
    instance = next((value for value in (*args, *m.frame.scope.values.values()) if isinstance(value, Instance)), None)
    for owner in instance.of.lineage if instance else ():
        functions = [field.function if isinstance(field, Descriptor) else field for field in owner.fields.values()]
        if instance and any(isinstance(function, Function) and function.line is method for function in functions):
            return Super(instance, owner)
    return Unknown("this use of `super` is not understood")


def _dict(m: Machine, source: object = (), /, **keywords: object) -> object:
    pairs = [items(m, pair) for pair in items(m, list(source.items()) if isinstance(source, dict) else source)]
    m.contents([pair[:1] for pair in pairs])
    return attempt(dict, pairs, **keywords)


def _set(kind: type) -> Builtin:
    def make(m: Machine, source: object = ()) -> object:
        values = items(m, source)
        return first_unknown(m.contents(values)) or attempt(kind, values)

    return Builtin(kind.__name__, make)


def _zip(m: Machine, *sources: object, strict: object = False) -> list[tuple[object, ...]]:
    return list(zip(*[items(m, source) for source in sources], strict=False))


def _filter(m: Machine, test: object, source: object) -> object:
    values = items(m, source)
    kept = [host_truth(m, m.call(test, (value,)) if test else value) for value in values]
    return first_unknown(kept) or [value for value, keep in zip(values, kept, strict=True) if keep]


def _absolute(m: Machine, value: object) -> object:
    return attempt(abs, host_number(m, value, "Python's `abs`", "Use `T.abs`."))


def _round(value: float, digits: int | None = None) -> float:
    # Rounding an int to -n digits computes 10**n.
    return round(value, digits if digits is None else max(digits, -400))


def _descriptor(kind: str) -> Builtin:
    return Builtin(kind, lambda m, function: Descriptor(kind, function))


_CALLABLE = (Function, Jit, Partial, Class, Native, Builtin, DTypeName)
_FROM_KEYS = Builtin("fromkeys", lambda m, keys, value=None: _dict(m, [(key, value) for key in items(m, keys)]))
_CAST = "Use `T.cast`."
_FUNCTIONS = (
    pure("int", int, _CAST),
    pure("float", float, _CAST),
    pure("round", _round, "Use `T.round`."),
    pure("range", range, "Use `range` directly in a kernel's `for`, or `T.serial`."),
    pure("ord", ord),
    pure("chr", chr),
    pure("bin", bin),
    pure("hex", hex),
    _extreme(min),
    _extreme(max),
    _quantifier("any", True),
    _quantifier("all", False),
    _set(set),
    _set(frozenset),
    *map(_descriptor, ("property", "staticmethod", "classmethod")),
    constant("print", None),
    Builtin("abs", _absolute),
    Builtin("bool", lambda m, value=False: host_truth(m, value, "Python's `bool`")),
    Builtin("str", lambda m, value="": formatted(m, value)),
    Builtin("repr", lambda m, value: formatted(m, value, "", "r")),
    Builtin("format", lambda m, value, spec="": formatted(m, value, str(spec))),
    Builtin("pow", lambda m, a, b: operators.binary(m, "pow", a, b)),
    Builtin("divmod", lambda m, a, b: (operators.binary(m, "floordiv", a, b), operators.binary(m, "mod", a, b))),
    Builtin("sum", lambda m, source, start=0: fold(m, "add", source, start)),
    Builtin("len", _length),
    Builtin("list", lambda m, source=(): items(m, source)),
    Builtin("tuple", lambda m, source=(): tuple(items(m, source))),
    Builtin("dict", _dict, lenient=True, members=(_FROM_KEYS,)),
    Builtin("slice", lambda m, *bounds: attempt(slice, *bounds), lenient=True),
    Builtin("sorted", sort),
    Builtin("reversed", lambda m, source: items(m, source)[::-1]),
    Builtin("enumerate", lambda m, source, start=0: list(attempt(enumerate, items(m, source), number(start)))),
    Builtin("zip", _zip),
    Builtin("map", lambda m, function, *sources: [m.call(function, args) for args in _zip(m, *sources)]),
    Builtin("filter", _filter),
    Builtin("iter", lambda m, source: _Iterator(items(m, source))),
    Builtin("next", _next),
    Builtin("isinstance", _is_instance),
    Builtin("type", _type),
    Builtin("callable", lambda m, value: isinstance(value, _CALLABLE)),
    Builtin("getattr", _get_attribute),
    Builtin("hasattr", _has_attribute),
    Builtin("setattr", lambda m, owner, name, value: set_attribute(m, owner, str(name), value), lenient=True),
    Builtin("vars", lambda m, value: dict(value.fields) if isinstance(value, Instance) else Unknown("`vars`")),
    Builtin("super", _super),
)
BUILTINS: dict[str, object] = {function.name: function for function in _FUNCTIONS} | {"object": Base("object")}
