"""Attributes of Python's own data. Each method that can be reached is named here."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.data import buffers_in, check_size, first_unknown, number, too_many_items
from tile_compiler.evaluate.host.builtins import sort
from tile_compiler.evaluate.indexing import items
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.operators import attempt
from tile_compiler.evaluate.text import format_template
from tile_compiler.evaluate.values import NativeObject, TorchDType, Unknown
from tile_compiler.ir.buffers import Buffer
from tile_compiler.limits import MAX_ITEMS

_NAMES = {
    str: "startswith endswith lower upper strip lstrip rstrip split rsplit partition rpartition replace join format "
    "find rfind index count isdigit isalpha isupper islower title capitalize removeprefix removesuffix splitlines",
    int: "bit_length bit_count",
    float: "is_integer",
    tuple: "index count",
    list: "index count copy append extend insert pop remove reverse sort clear",
    dict: "get keys values items copy update setdefault pop clear",
    set: "copy union intersection difference issubset issuperset add update discard remove",
    frozenset: "union intersection difference issubset issuperset",
}
_METHODS: dict[tuple[type, str], Callable[..., Any]] = {
    (kind, name): getattr(kind, name) for kind, names in _NAMES.items() for name in names.split()
}
_CHANGING = "append extend insert pop remove reverse sort clear update setdefault add discard"
_MUTATING = frozenset(_CHANGING.split())
_STORING = frozenset({"append", "insert", "extend", "update"})
_TAKING_ITEMS = frozenset({"extend", "join", "union", "intersection", "difference", "issubset", "issuperset"})


class Method(NativeObject):
    def __init__(self, owner: Any, kind: type, name: str) -> None:
        self.owner = owner
        self.name = name
        self.function = _METHODS[kind, name]
        self.mutates = name in _MUTATING

    def describe(self) -> str:
        return f"`.{self.name}`"

    def buffers(self) -> tuple[Buffer, ...]:
        return buffers_in((self.owner,))

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        m, owner, name = cast(Machine, context), self.owner, self.name
        if name == "format":
            return format_template(m, owner, args, keywords)
        if name == "sort":
            result = sort(m, owner, **{key: keywords[key] for key in ("key", "reverse") if key in keywords})
            owner[:] = result if isinstance(result, list) else [result] * len(owner)
            return None
        given: list[Any] = [number(value) for value in args]
        if name == "append":
            check_size(owner)
            return attempt(self.function, owner, *args)
        if name in ("extend", "update") and (unknown := first_unknown(given)):
            given = [{unknown: unknown}]
        if name in _TAKING_ITEMS and not first_unknown(given):
            given = [items(m, value) for value in given]
        # The owner's items are compared or copied, and the first argument is hashed or searched for.
        compared = m.contents((given[:1], () if isinstance(owner, dict) else owner))
        m.spend_on(len(owner) if isinstance(owner, dict | str) else 0)
        if name not in _STORING and name != "copy":
            missed = isinstance(owner, dict) and given and not attempt(owner.__contains__, given[0])
            if unknown := first_unknown((*compared, *(owner if missed else ()))):
                return unknown
            m.require(compared)
        if isinstance(owner, str):
            _check_text(owner, name, given)
        result = attempt(self.function, owner, *given, **keywords)
        check_size(result)
        check_size(owner)
        return list(result) if name in ("keys", "values", "items") else result


def _check_text(owner: str, name: str, given: Sequence[Any]) -> None:
    if name == "join" and given and len(owner) * len(given[0]) > MAX_ITEMS:
        raise too_many_items()
    replacing = name == "replace" and len(given) > 1 and isinstance(given[0], str) and isinstance(given[1], str)
    if replacing and owner.count(given[0]) * len(given[1]) > MAX_ITEMS:
        raise too_many_items()


def data_attribute(value: object, name: str) -> object | None:
    """None if the value has no such attribute that we model."""
    kind = str if isinstance(value, str) else int if isinstance(value, int) else type(value)
    if (kind, name) in _METHODS:
        return Method(value, kind, name)
    if isinstance(value, range | slice) and name in ("start", "stop", "step"):
        bound = {"start": value.start, "stop": value.stop, "step": value.step}[name]
        return Unknown("an open bound of a slice is not understood") if bound is None else bound
    if isinstance(value, TorchDType):
        return {"itemsize": value.dtype.bytes_for(1), "is_floating_point": value.dtype.is_float}.get(name)
    # The members of an `IntEnum` or `StrEnum` are plain values here.
    return value if name == "value" and type(value) in (int, str) else None
