"""TileLang's names as a file spells them, found from the text alone so that it works on half-typed code."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tile_compiler.dialects.library import LIBRARY
from tile_compiler.dialects.reference import Help, names
from tile_compiler.syntax.lines import STRING
from tile_compiler.targets import Family

_IMPORT = re.compile(
    r"^[ \t]*(?:import[ \t]+([^#\r\n;]+)|from[ \t]+(tilelang[\w.]*)[ \t]+import[ \t]+(?:\(([^)]*)\)|([^#\r\n;]+)))",
    re.M,
)
_ALIAS = re.compile(r"([\w.]+)(?:\s+as\s+(\w+))?")
_DOTTED = re.compile(r"(?<![\w.])\w++(?:\.\w++)*+")
_TOKEN = re.compile(rf"#[^\r\n]*+|{STRING}|(?:({_DOTTED.pattern})\s*+)?([(\[{{])|[)\]}},]|(\w++)\s*+=(?!=)|\w++", re.S)


class Entry(NamedTuple):
    name: str
    """As the user wrote it."""
    help: Help

    @property
    def signature(self) -> str:
        return self.name if self.help.parameters is None else f"{self.name}({', '.join(self.help.parameters)})"


class Api:
    def __init__(self, text: str) -> None:
        self._text = text
        self._modules: dict[str, str] = {}
        """What each imported name stands for."""
        for plain, origin, bracketed, listed in _IMPORT.findall(text) if "tilelang" in text else ():
            for name, alias in _ALIAS.findall(plain or bracketed or listed):
                if origin:
                    self._modules[alias or name] = f"{origin}.{name}"
                elif name.partition(".")[0] == "tilelang":
                    self._modules[alias or "tilelang"] = name if alias else "tilelang"

    @cached_property
    def _family(self) -> Family:
        return LIBRARY.default_target(self._text).family

    def __bool__(self) -> bool:
        return bool(self._modules)

    def _absolute(self, dotted: str) -> str:
        first, dot, rest = dotted.partition(".")
        return self._modules[first] + dot + rest if first in self._modules else ""

    def members(self, dotted: str) -> dict[str, Help]:
        return names(absolute, self._family) if (absolute := self._absolute(dotted)) else {}

    def entry(self, dotted: str) -> Entry | None:
        module, _, name = self._absolute(dotted).rpartition(".")
        found = names(module, self._family).get(name) if module else None
        return Entry(dotted, found) if found else None

    def entry_at(self, line: str, column: int) -> Entry | None:
        """Anywhere on `T.tile.add` gives `add`."""
        under = (found[0] for found in _DOTTED.finditer(line) if found.start() < column <= found.end())
        return self.entry(next(under, ""))


@dataclass
class OpenCall:
    """A bracket that is open at the cursor, and the argument that the cursor is in."""

    callee: str
    position: int = 0
    keyword: str | None = None
    given: set[str] = field(default_factory=set)

    def parameter(self, parameters: tuple[str, ...]) -> int | None:
        """The index of the parameter that the argument goes to."""
        for number, parameter in enumerate(parameters):
            if self.keyword:
                if parameter.partition("=")[0] == self.keyword or parameter.startswith("**"):
                    return number
            elif parameter.startswith("*"):
                return number if parameter[1:].isidentifier() else None
            elif number == self.position:
                return number
        return None


def open_call(before: str) -> OpenCall | None:
    """The innermost call that the end of the text lies in. Tuples and subscripts within it do not count."""
    stack: list[OpenCall] = []
    for token in _TOKEN.finditer(before):
        callee, bracket, keyword = token.groups()
        if bracket:
            stack.append(OpenCall(callee if callee and bracket == "(" else ""))
        elif stack and keyword:
            stack[-1].keyword = keyword
            stack[-1].given.add(keyword)
        elif stack and token[0] == ",":
            stack[-1].position += 1
            stack[-1].keyword = None
        elif stack and token[0] in ")]}":
            stack.pop()
    return next((call for call in reversed(stack) if call.callee), None)
