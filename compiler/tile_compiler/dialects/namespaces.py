"""The kinds of module and namespace, which differ in what a missing name means."""

from __future__ import annotations

import builtins
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from importlib import import_module

from tile_compiler.dialects import language
from tile_compiler.dialects.definition import Definition, Dialect, Entry, Function, Table
from tile_compiler.dialects.dtype_names import exported_dtype, exported_dtypes, spelt_out
from tile_compiler.dialects.history import check_is_released, is_former
from tile_compiler.dialects.history_tables import RENAMED
from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.values import NativeModule
from tile_compiler.findings import Mistake, Repair
from tile_compiler.spelling import is_slip, nearest


def _tables() -> Iterator[Table]:
    return (import_module(f"{language.__name__}.{name}").TABLE for name in language.MODULES)


def find_entry(name: str) -> Entry | None:
    """What any dialect means by the name."""
    if dtype := exported_dtype(name):
        return Entry(dtype, f"The dtype {dtype}. Calling it converts a value.")
    return next((table[name] for table in _tables() if name in table), None)


class Members(Mapping[str, object]):
    """One dialect's names, each made when it is first used. Without a dialect, every name that we know."""

    def __init__(self, dialect: Dialect | None) -> None:
        self.dialect = dialect
        self._made: dict[str, object] = {}

    def _has(self, entry: Entry) -> bool:
        return self.dialect is None or entry.dialects == "common" or self.dialect in entry.dialects

    def __getitem__(self, name: str) -> object:
        if name not in self._made:
            entry = find_entry(name)
            if entry is None or not self._has(entry):
                raise KeyError(name)
            value = entry.value
            made = Function(f"T.{name}", value, self.dialect or "cuda") if isinstance(value, Definition) else value
            self._made[name] = made
        return self._made[name]

    def __iter__(self) -> Iterator[str]:
        yield from (name for table in _tables() for name, entry in table.items() if self._has(entry))
        yield from exported_dtypes()

    def __len__(self) -> int:
        return sum(1 for _ in self)


@cache
def members(dialect: Dialect | None) -> Members:
    return Members(dialect)


class Partial(NativeModule):
    """A module of which we know only some names."""

    def exports(self, name: str) -> bool:
        return not hasattr(builtins, name)


class Complete(NativeModule):
    """A namespace of which we know every name, so that any other is a mistake."""

    def __init__(self, name: str, members: Mapping[str, object], opaque: Collection[str] = ()) -> None:
        super().__init__(name, members)
        self.opaque = opaque
        """Names that exist, but that kernels have no use for."""
        self.label = name
        """As users usually write it, which is also its key in the history of releases."""

    def attribute(self, context: Context, name: str) -> object:
        if name in self.members or name in self.opaque or (name.startswith("__") and name.endswith("__")):
            check_is_released(context.options, self.label, name)
            return super().attribute(context, name)
        if is_former(context.options, self.label, name):
            return self.former(context, RENAMED.get(name, name))
        raise self.missing(name)

    def exports(self, name: str) -> bool:
        return name in self.members or name in self.opaque

    def former(self, context: Context, name: str) -> object:
        """What an older release has under this name, or had under the one that it replaced."""
        return super().attribute(context, name)

    def missing(self, name: str) -> Mistake:
        return self.misspelt(name, nearest(name, [*self.members, *self.opaque]))

    def misspelt(self, name: str, meant: str | None, *, certain: bool = False) -> Mistake:
        if meant is None:
            return Mistake("unknown-api", f"`{self.name}` has no `{name}`.", any_size=True)
        repair = Repair(f"Change to `{meant}`", meant, safe=certain or is_slip(name, meant))
        message = f"`{self.name}` has no `{name}`. Did you mean `{meant}`?"
        return Mistake("unknown-api", message, any_size=True, repair=repair)


class Language(Complete):
    """`T`, in one of its dialects."""

    def __init__(self, name: str, dialect: Dialect) -> None:
        super().__init__(name, members(dialect))
        self.label = "T"

    def attribute(self, context: Context, name: str) -> object:
        if name in language.SUBMODULES:
            return Partial(f"{self.name}.{name}", members(None))
        return super().attribute(context, name)

    def former(self, context: Context, name: str) -> object:
        return Partial(self.name, members(None)).attribute(context, name)

    def missing(self, name: str) -> Mistake:
        if entry := find_entry(name):
            home = f"{entry.dialects.split()[0]}.language" if entry.dialects else "layout"
            return Mistake("unknown-api", f"`{self.name}` has no `{name}`. It is in `tilelang.{home}`.", any_size=True)
        if dtype := spelt_out(name):
            return self.misspelt(name, dtype, certain=True)
        return self.misspelt(name, language.ELSEWHERE.get(name) or nearest(name, self.members))
