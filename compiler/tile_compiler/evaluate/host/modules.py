"""The parts of the standard library that kernel factories use."""

import itertools
import math
from typing import Any

from tile_compiler.evaluate import operators
from tile_compiler.evaluate.classes import Base, Class, Default, Descriptor, Instance, Partial
from tile_compiler.evaluate.data import too_many_items
from tile_compiler.evaluate.host.builtins import BUILTINS, fold
from tile_compiler.evaluate.host.functions import Builtin, module, pure
from tile_compiler.evaluate.host.testing import ARGPARSE, PYTEST, namespace
from tile_compiler.evaluate.host.torch import TORCH_MODULES
from tile_compiler.evaluate.imports import find_module
from tile_compiler.evaluate.indexing import items
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.names import MISSING
from tile_compiler.evaluate.signals import PythonError
from tile_compiler.evaluate.values import NativeModule, Outside, Unknown
from tile_compiler.limits import MAX_ITEMS

_MATH = (
    math.ceil, math.floor, math.trunc, math.sqrt, math.isqrt, math.exp, math.log, math.log2, math.log10, math.pow,
    math.gcd, math.fabs, math.sin, math.cos, math.tan, math.tanh, math.erf, math.isinf, math.isnan, math.isfinite,
    math.ldexp, math.copysign,
)  # fmt: skip
_OPERATORS = (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "and_",
    "or_",
    "xor",
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
)


def _product(m: Machine, *sources: object, repeat: Any = 1) -> list[tuple[object, ...]]:
    pools = operators.binary(m, "mul", [items(m, source) for source in sources], repeat)
    assert isinstance(pools, list)
    size = len(pools)
    for pool in pools:
        if (size := size * len(pool)) > MAX_ITEMS:
            raise too_many_items()
    m.spend_on(size)
    return list(itertools.product(*pools))


def _reduce(m: Machine, function: object, source: object, start: object = MISSING) -> object:
    values = items(m, source) if start is MISSING else [start, *items(m, source)]
    if not values:
        raise PythonError("TypeError", "`reduce` is given nothing")
    result = values[0]
    for value in values[1:]:
        m.spend(1)
        result = m.call(function, (result, value))
    return result


def _accumulate(m: Machine, source: object, *, initial: object = None) -> list[object]:
    totals = [] if initial is None else [initial]
    for value in items(m, source):
        totals.append(operators.binary(m, "add", totals[-1], value) if totals else value)
    return totals


def _unchanged(m: Machine, function: object = None, /, *args: object, **options: object) -> object:
    """A cache, with or without its options."""
    return _UNCHANGED if function is None or isinstance(function, int) else function


def _dataclass(m: Machine, made: object = None, /, **options: object) -> object:
    if isinstance(made, Class):
        made.kinds.add("dataclass")
    return _DATACLASS if made is None else made


def _replace(m: Machine, original: object, /, **changes: object) -> object:
    if not isinstance(original, Instance):
        return Unknown("`replace` of this value is not understood")
    made = Instance(original.of, original.fields | changes)
    made.taints = dict(original.taints)
    return made


def _named_tuple(m: Machine, name: object, fields: object) -> Class:
    made = Class(str(name), (Base("NamedTuple"),), {})
    names = fields.replace(",", " ").split() if isinstance(fields, str) else items(m, fields)
    made.annotations = dict.fromkeys(map(str, names), "")
    return made


def _environment(m: Machine, name: object, default: object = None) -> object:
    return m.guess(f"os.environ[{name!r}]", default)


def _import(m: Machine, name: object) -> object:
    return find_module(m, str(name), 0, m.frame.scope.module)


def _find(m: Machine, name: object) -> object:
    return _import(m, name) if name in ("tilelang", "torch") else Outside("what else is installed is not known")


def _operator(name: str) -> Builtin:
    return Builtin(name, lambda m, a, b: operators.binary(m, name.rstrip("_"), a, b))


def _enum(*kinds: str) -> Class:
    return Class("Enum", [Base(kind) for kind in ("Enum", *kinds)], {})


_IMPORT_UTILITIES = module("importlib.util", Builtin("find_spec", _find))
_UNCHANGED = Builtin("lru_cache", _unchanged)
_DATACLASS = Builtin("dataclass", _dataclass)
_STANDARD = (
    module(
        "math",
        *(pure(f"math.{function.__name__}", function) for function in _MATH),
        pure("math.lcm", lambda a, b, c=1, d=1: math.lcm(a, b, c, d)),
        Builtin("prod", lambda m, source, start=1: fold(m, "mul", source, start)),
        pi=math.pi, e=math.e, tau=math.tau, inf=math.inf, nan=math.nan,
    ),
    module(
        "functools",
        Builtin("partial", lambda m, function, /, *args, **keywords: Partial(function, args, keywords), lenient=True),
        Builtin("reduce", _reduce),
        Builtin("wraps", lambda m, function: _UNCHANGED, lenient=True),
        Builtin("cached_property", lambda m, function: Descriptor("property", function)),
        lru_cache=_UNCHANGED, cache=_UNCHANGED,
    ),
    module(
        "itertools",
        Builtin("product", _product),
        Builtin("chain", lambda m, *sources: fold(m, "add", [items(m, source) for source in sources], [])),
        Builtin("accumulate", _accumulate),
    ),
    module("operator", *map(_operator, _OPERATORS)),
    module(
        "dataclasses",
        _DATACLASS,
        Builtin("field", lambda m, default=MISSING, default_factory=None, **options: Default(default, default_factory)),
        Builtin("replace", _replace, lenient=True),
        asdict=BUILTINS["vars"],
    ),
    module(
        "enum",
        Builtin("auto", lambda m: Default()),
        Enum=_enum(), IntEnum=_enum("int"), IntFlag=_enum("int"), StrEnum=_enum("str"), unique=_UNCHANGED,
    ),
    module(
        "typing",
        Builtin("cast", lambda m, kind, value: value, lenient=True),
        NamedTuple=Base("NamedTuple"), TYPE_CHECKING=Outside("what is imported for type checkers is usually meant"),
    ),
    module("collections", Builtin("namedtuple", _named_tuple), OrderedDict=BUILTINS["dict"]),
    module("types", Builtin("SimpleNamespace", namespace, lenient=True)),
    module("importlib", Builtin("import_module", _import), util=_IMPORT_UTILITIES),
    _IMPORT_UTILITIES,
    module("abc", ABC=Base("object")),
    module("os", Builtin("getenv", _environment), environ=module("os.environ", Builtin("get", _environment))),
    NativeModule("builtins", BUILTINS),
    ARGPARSE,
    PYTEST,
    *map(module, ("sys", "time", "logging", "warnings", "random", "re", "numpy", "platform")),
)  # fmt: skip
MODULES: dict[str, object] = {each.name: each for each in (*_STANDARD, *TORCH_MODULES)}
