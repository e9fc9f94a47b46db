"""Finds, from the text alone, the functions that define kernels and the functions that lead to them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tile_compiler.syntax.tree import Statement, walk

_LAUNCH = re.compile(r"Kernel\(")
_LAUNCH_HEADER = re.compile(r"with\b.*Kernel\(", re.S)
_EAGER = re.compile(r"Kernel\(|^with \w+\.[Kk]\w*\(|\.(?:const|empty)\(|^\w+\s*:\s*\w+\.\w*Tensor\b", re.M)
_DECORATOR = re.compile(r"@\s*(?:[\w.]+\.)?(?:\w*_(?=jit))?(prim_func|macro|jit)\b")


class Factory(NamedTuple):
    """A function that holds a kernel's definition, or is an eager kernel."""

    entry: Statement
    eager: bool


class Entry:
    """An outermost function, the one that users call, with the kernel functions in it."""

    def __init__(self, line: Statement, owner: Statement | None) -> None:
        self.line = line
        self.owner = owner
        """Its class, if it is a method."""
        self.kernels: list[Statement] = []
        self.certain: list[Statement] = []
        """Those that plainly launch. The others count only if evaluation shows that they do."""
        self.factories: dict[Statement, Factory] = {}
        self._scan(line, [])

    def _scan(self, line: Statement, around: list[Statement]) -> None:
        kinds = {found[1] for decorator in line.decorators if (found := _DECORATOR.match(decorator.text))}
        if "macro" in kinds:
            return
        eager = "jit" in kinds and "prim_func" not in line.words and bool(_EAGER.search(line.whole_text))
        if eager or "prim_func" in kinds or any(_LAUNCH_HEADER.match(inner.text) for inner in _own(line.body)):
            self.kernels.append(line)
            if (eager or "prim_func" in kinds) and _LAUNCH.search(line.whole_text):
                self.certain.append(line)
            self.factories |= dict.fromkeys(around, Factory(self.line, False))
            if "prim_func" not in kinds:
                self.factories[line] = Factory(self.line, True)
            return
        for inner, _ in _functions(line.body, None):
            self._scan(inner, [*around, line])

    @cached_property
    def needs(self) -> frozenset[str]:
        """The names that its kernels read, and the names that those are computed from."""
        needed = set().union(*(kernel.words for kernel in self.kernels))
        for line in reversed(list(walk((self.line,)))):
            if not line.keyword and not needed.isdisjoint(line.effects.bound):
                needed |= line.words
        return frozenset(needed)


def _own(block: Sequence[Statement]) -> Iterator[Statement]:
    """A function's statements, without those of the functions in it."""
    for line in block:
        for arm in line.arms:
            yield arm
            if arm.keyword not in ("def", "class"):
                yield from _own(arm.body)


def _functions(block: Sequence[Statement], owner: Statement | None) -> Iterator[tuple[Statement, Statement | None]]:
    for line in _own(block):
        if line.keyword == "def":
            yield line, owner
        elif line.keyword == "class":
            yield from _functions(line.body, line)


class Catalogue:
    def __init__(self, body: Sequence[Statement]) -> None:
        self.functions = list(_functions(body, None))
        self.entries = [entry for line, owner in self.functions if (entry := _entry(line, owner)) and entry.kernels]
        self.factories = {line: factory for entry in self.entries for line, factory in entry.factories.items()}
        names = {name for line, owner in self.functions for name in _names(line, owner)}
        self._users: dict[str, list[tuple[Statement, Statement | None]]] = defaultdict(list)
        for line, owner in self.functions:
            for name in (names & line.words).difference(_names(line, owner)[:1]):
                self._users[name].append((line, owner))
        self.callers = self.leading_to(self.entries)
        """The functions that mention an entry, directly or through others."""
        self.leads = frozenset([line.name for line in (*self.callers, *(entry.line for entry in self.entries))])

    def leading_to(self, entries: Sequence[Entry]) -> set[Statement]:
        found: set[Statement] = set()
        pending = [(entry.line, entry.owner) for entry in entries]
        while pending:
            for name in _names(*pending.pop()):
                new = [user for user in self._users.get(name, ()) if user[0] not in found]
                found.update(line for line, _ in new)
                pending += new
        return found

    def is_called(self, line: Statement, owner: Statement | None) -> bool:
        return any(user is not line for name in _names(line, owner) for user, _ in self._users.get(name, ()))


def _names(line: Statement, owner: Statement | None) -> list[str]:
    return [line.name, owner.name] if owner else [line.name]


def _entry(line: Statement, owner: Statement | None) -> Entry | None:
    if line.words.isdisjoint(("prim_func", "jit")) and not _LAUNCH.search(line.whole_text):
        return None
    # An entry is kept on its statement, so that it lasts as long as the text is unchanged.
    entry = line.notes.get(Entry)
    if not isinstance(entry, Entry):
        entry = line.notes[Entry] = Entry(line, owner)
    return entry
