"""The user's classes and their instances, with dataclasses, named tuples and enums."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import cast

from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.data import buffers_in, leaves, same, source_text
from tile_compiler.evaluate.indexing import items, subscript
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.names import MISSING
from tile_compiler.evaluate.scopes import Function
from tile_compiler.evaluate.signals import PythonError
from tile_compiler.evaluate.signature import Signature
from tile_compiler.evaluate.taint import CLEAN, Taint
from tile_compiler.evaluate.values import NativeObject, Unknown
from tile_compiler.findings import Mistake
from tile_compiler.ir.buffers import Buffer


class Base(NativeObject):
    """A base class from the standard library or torch that changes how a class behaves."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def describe(self) -> str:
        return f"`{self.kind}`"


class Descriptor(NativeObject):
    """A `property`, `staticmethod` or `classmethod`."""

    def __init__(self, kind: str, function: object) -> None:
        self.kind = kind
        self.function = function


class Default(NativeObject):
    """`dataclasses.field(...)` or `enum.auto()`."""

    def __init__(self, value: object = MISSING, factory: object = None) -> None:
        self.value = value
        self.factory = factory


class Partial(NativeObject):
    """A bound method, or `functools.partial`."""

    def __init__(self, function: object, args: Sequence[object], keywords: Mapping[str, object] | None = None) -> None:
        self.function = function
        self.args = tuple(args)
        self.keywords = dict(keywords or {})

    def describe(self) -> str:
        return "a function"

    def buffers(self) -> tuple[Buffer, ...]:
        return buffers_in((self.args, self.keywords))


class Class(NativeObject):
    def __init__(self, name: str, bases: Sequence[object], fields: dict[str, object]) -> None:
        self.name = name
        self.fields = fields
        self.taints: dict[str, Taint] = {}
        inherited = [ancestor for base in bases if isinstance(base, Class) for ancestor in base.lineage]
        self.lineage: list[Class] = [self, *reversed(dict.fromkeys(reversed(inherited)))]
        self.kinds: set[str] = {base.kind for base in bases if isinstance(base, Base)}
        self.kinds.update(*(ancestor.kinds for ancestor in inherited))
        if any(isinstance(base, Unknown) for base in bases):
            self.kinds.add("unknown")
        self.annotations: dict[str, str] = {}
        """The source of each annotation, inherited ones first."""
        for ancestor in reversed(self.lineage):
            self.annotations |= ancestor.annotations
        self.members: dict[str, object] = {}
        """Of an enum."""

    def describe(self) -> str:
        return f"the class `{self.name}`"

    def source_text(self) -> str:
        return self.name

    @property
    def is_record(self) -> bool:
        return bool(self.kinds & {"dataclass", "NamedTuple"})

    def find(self, name: str, after: Class | None = None) -> object:
        start = self.lineage.index(after) + 1 if after in self.lineage else 0
        return next((owner.fields[name] for owner in self.lineage[start:] if name in owner.fields), MISSING)

    def make_members(self) -> None:
        """Turns an enum's values into its members. Those of an `IntEnum` or `StrEnum` stay plain."""
        last = 0
        for name, value in list(self.fields.items()):
            if name.startswith("_") or isinstance(value, Function | Descriptor):
                continue
            if isinstance(value, Default):
                value = name.lower() if "str" in self.kinds else last + 1
            last = value if isinstance(value, int) else last
            member = value if self.kinds & {"int", "str"} else Instance(self, {"name": name, "value": value})
            self.fields[name] = self.members[name] = member

    def attribute(self, context: Context, name: str) -> object:
        m = cast(Machine, context)
        if name == "apply" and "autograd" in self.kinds:
            return _Autograd(self)
        m.taint |= self.taints.get(name, CLEAN)
        found = self.name if name == "__name__" else self.find(name)
        if isinstance(found, Descriptor):
            return Partial(found.function, (self,)) if found.kind == "classmethod" else found.function
        return Unknown(f"`{self.name}.{name}` is not understood") if found is MISSING else found

    def subscript(self, context: Context, key: object) -> object:
        return subscript(cast(Machine, context), self.members, key) if self.members else self

    def items(self, context: Context) -> Iterable[object]:
        return self.members.values() if self.members else super().items(context)

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        m = cast(Machine, context)
        if self.members:
            for member in self.members.values():
                if args and same(member.fields["value"] if isinstance(member, Instance) else member, args[0]):
                    return member
            return Unknown(f"no member of `{self.name}` is known to have this value")
        if "TypedDict" in self.kinds:
            return m.call(m.builtin("dict"), args, keywords)
        made = Instance(self, {})
        if (initialiser := self.find("__init__")) is not MISSING:
            m.call(initialiser, (made, *args), keywords)
        elif self.is_record:
            defaults = {name: value for name in self.annotations if (value := self.default(m, name)) is not MISSING}
            try:
                given = Signature(tuple(self.annotations), (), defaults).bind(self.name, args, keywords)
            except Mistake as mistake:
                # Options such as `kw_only` are not modelled, so this proves nothing.
                raise PythonError("TypeError", mistake.message) from None
            made.fields = {name: given.get(name, defaults.get(name)) for name in self.annotations}
            made.finish(m)
        return made

    def default(self, m: Machine, name: str) -> object:
        found = self.find(name)
        if isinstance(found, Default):
            return m.call(found.factory) if found.factory else None if found.value is MISSING else found.value
        return found


class Instance(NativeObject):
    compares = True

    def __init__(self, of: Class, fields: dict[str, object]) -> None:
        self.of = of
        self.fields = fields
        self.taints: dict[str, Taint] = {}

    def describe(self) -> str:
        return f"a `{self.of.name}`"

    def source_text(self) -> str:
        if self.of.members:
            return f"{self.of.name}.{self.fields['name']}"
        if not self.of.is_record or len(list(self._reachable())) > _LARGEST_SHOWN:
            return f"{self.of.name}(...)"
        shown = [name for name in self.of.annotations if name in self.fields]
        return f"{self.of.name}({', '.join(f'{name}={source_text(self.fields[name])}' for name in shown)})"

    def _reachable(self) -> Iterator[object]:
        """What its fields hold, through other instances, up to a count that a cycle soon reaches."""
        pending: list[object] = [self]
        for _ in range(_LARGEST_SHOWN + 1):
            if pending:
                yield (value := pending.pop())
                pending += leaves(value.fields.values()) if isinstance(value, Instance) else ()

    def buffers(self) -> tuple[Buffer, ...]:
        return buffers_in([value for value in self._reachable() if not isinstance(value, NativeObject)])

    def finish(self, m: Machine) -> None:
        if (hook := self.of.find("__post_init__")) is not MISSING:
            m.call(hook, (self,))

    def attribute(self, context: Context, name: str, after: Class | None = None) -> object:
        m = cast(Machine, context)
        if name in self.fields and after is None:
            m.taint |= self.taints.get(name, CLEAN)
            return self.fields[name]
        found = self.of.find(name, after)
        if isinstance(found, Descriptor):
            return m.call(found.function, (self,)) if found.kind == "property" else self.of.attribute(m, name)
        if isinstance(found, Function) and not found.macro:
            return Partial(found, (self,))
        if found is MISSING and not name.startswith("__") and (fallback := self.of.find("__getattr__")) is not MISSING:
            return m.call(fallback, (self, name))
        if found is MISSING:
            return self.of if name == "__class__" else Unknown(f"`.{name}` of {self.describe()} has no known value")
        return found

    def _special(self, context: Context, name: str, *args: object, **keywords: object) -> object:
        if self.of.find(name) is MISSING:
            return Unknown(f"`{name}` of {self.describe()} is not understood")
        return context.call(self.attribute(context, name), args, keywords)

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        name = "forward" if self.of.find("__call__") is MISSING else "__call__"
        return context.call(self.attribute(context, name), args, keywords)

    def subscript(self, context: Context, key: object) -> object:
        if "NamedTuple" in self.of.kinds:
            return subscript(cast(Machine, context), tuple(self.items(context)), key)
        return self._special(context, "__getitem__", key)

    def store(self, context: Context, key: object, value: object) -> None:
        if isinstance(result := self._special(context, "__setitem__", key, value), Unknown):
            cast(Machine, context).opaque(result, self, key, value)

    def items(self, context: Context) -> Iterable[object]:
        m = cast(Machine, context)
        if "NamedTuple" in self.of.kinds:
            return [self.attribute(m, name) for name in self.of.annotations]
        return items(m, self._special(m, "__iter__"))

    def truth(self, context: Context) -> bool | Unknown:
        decides = "unknown" in self.of.kinds or any(
            self.of.find(name) is not MISSING for name in ("__bool__", "__len__")
        )
        return Unknown(f"the truth of {self.describe()} is not understood") if decides else True

    def operate(self, context: Context, operator: str, other: object, reflected: bool) -> object:
        name = f"__{'r' * reflected}{operator}__"
        if operator not in ("eq", "ne") or self.of.find(name) is not MISSING:
            return self._special(context, name, *([] if operator in ("neg", "pos", "invert") else [other]))
        if self.of.is_record and isinstance(other, Instance) and other.of is self.of:
            return same(self.fields, other.fields) == (operator == "eq")
        return (self is other) == (operator == "eq")


_LARGEST_SHOWN = 200


class Super(NativeObject):
    def __init__(self, instance: Instance, after: Class) -> None:
        self.instance = instance
        self.after = after

    def attribute(self, context: Context, name: str) -> object:
        return self.instance.attribute(context, name, self.after)


class _Autograd(NativeObject):
    """`apply` of a `torch.autograd.Function`. The backward pass is followed too, for the kernels that it calls."""

    def __init__(self, of: Class) -> None:
        self.of = of

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        state = Instance(self.of, {})
        state.fields["save_for_backward"] = _Saver(state)
        outputs = context.call(self.of.attribute(context, "forward"), (state, *args), keywords)
        backward = self.of.attribute(context, "backward")
        if isinstance(backward, Function):
            count = len(backward.signature.positional) - 1
            gradients = [*(outputs if isinstance(outputs, tuple) else [outputs]), *[Unknown("a gradient")] * count]
            context.call(backward, (state, *gradients[:count]))
        return outputs


class _Saver(NativeObject):
    def __init__(self, state: Instance) -> None:
        self.state = state

    def call(self, context: Context, args: Sequence[object], keywords: Mapping[str, object]) -> object:
        self.state.fields["saved_tensors"] = tuple(args)
        return None
