"""The parts of the standard library that kernel factories use."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from tile_compiler.evaluate import operators
from tile_compiler.evaluate.classes import Base, Class, Default, Descriptor, Instance, Partial
from tile_compiler.evaluate.data import too_many_items
from tile_compiler.evaluate.host.builtins import BUILTINS, fold
from tile_compiler.evaluate.host.functions import Builtin, constant, module, pure
from tile_compiler.evaluate.host.numbers import NUMBER_MODULES
from tile_compiler.evaluate.host.system import SYSTEM_MODULES
from tile_compiler.evaluate.host.testing import ARGPARSE, PYTEST, namespace
from tile_compiler.evaluate.host.torch import TORCH_MODULES
from tile_compiler.evaluate.indexing import items, subscript
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.names import MISSING
from tile_compiler.evaluate.signals import PythonError
from tile_compiler.evaluate.values import Construct, NativeModule, Outside, Unknown
from tile_compiler.limits import MAX_ITEMS

_OPERATORS = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor lt le gt ge eq ne"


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


def _copy(m: Machine, value: object, deep: bool) -> object:
    m.contents((value,))
    inner = (lambda item: _copy(m, item, deep)) if deep else lambda item: item
    if isinstance(value, Instance):
        return Unknown("`deepcopy` of an object is not understood") if deep else _replace(m, value)
    if isinstance(value, dict):
        return {key: inner(item) for key, item in value.items()}
    return type(value)(map(inner, value)) if isinstance(value, list | set | tuple) else value


def _listing(function: Callable[..., Iterable[object]]) -> Builtin:
    """One of `itertools` that takes one source, and then numbers."""

    def listed(m: Machine, source: object, *numbers: object) -> list[object]:
        if any(isinstance(number, int) and number > MAX_ITEMS for number in numbers):
            raise too_many_items()
        found: list[object] = []
        for item in operators.attempt(function, items(m, source), *numbers):
            m.spend(1 + (len(item) if isinstance(item, tuple) else 0))
            found.append(item)
        return found

    return Builtin(function.__name__, listed)


def _chain(m: Machine, sources: object) -> object:
    return fold(m, "add", [items(m, source) for source in items(m, sources)], [])


def _dedent(text: str) -> str:
    import textwrap  # It compiles its patterns when imported.

    return textwrap.dedent(str(text))


class _Transparent(Construct):
    """`contextlib.nullcontext()`."""

    scoped = False


def _operator(name: str) -> Builtin:
    return Builtin(name, lambda m, a, b: operators.binary(m, name.rstrip("_"), a, b))


def _item_getter(m: Machine, key: object) -> Builtin:
    return Builtin("itemgetter", lambda m, value: subscript(m, value, key))


def _enum(*kinds: str) -> Class:
    return Class("Enum", [Base(kind) for kind in ("Enum", *kinds)], {})


_UNCHANGED = Builtin("lru_cache", _unchanged)
_DATACLASS = Builtin("dataclass", _dataclass)
_STANDARD = (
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
        Builtin("chain", lambda m, *sources: _chain(m, sources), members=(Builtin("from_iterable", _chain),)),
        *map(_listing, (itertools.combinations, itertools.permutations, itertools.islice, itertools.pairwise)),
        Builtin("accumulate", _accumulate),
    ),
    module("operator", *map(_operator, _OPERATORS.split()), Builtin("itemgetter", _item_getter)),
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
        NamedTuple=Base("NamedTuple"), TypedDict=Base("TypedDict"),
        TYPE_CHECKING=Outside("what is imported for type checkers is usually meant"),
    ),
    module("collections", Builtin("namedtuple", _named_tuple), OrderedDict=BUILTINS["dict"]),
    module("types", Builtin("SimpleNamespace", namespace, lenient=True)),
    module("abc", ABC=Base("object")),
    module(
        "copy",
        Builtin("copy", lambda m, value: _copy(m, value, False)),
        Builtin("deepcopy", lambda m, value: _copy(m, value, True)),
    ),
    module("textwrap", pure("dedent", _dedent)),
    module("contextlib", constant("nullcontext", _Transparent())),
    NativeModule("builtins", BUILTINS),
    ARGPARSE,
    PYTEST,
)  # fmt: skip
MODULES: dict[str, object] = {
    each.name: each for each in (*_STANDARD, *NUMBER_MODULES, *SYSTEM_MODULES, *TORCH_MODULES)
}
