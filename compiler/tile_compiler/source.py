"""Places in the user's text."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_OTHER_BREAKS = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, a form feed or U+2028 does not end a line of Python."""
    return _LINE.findall(text) if any(map(text.__contains__, _OTHER_BREAKS)) else text.splitlines(keepends=True)


class Span(NamedTuple):
    """Lines and columns count from 1, columns in code points; the end column is exclusive."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int

    def contains(self, line: int, column: int) -> bool:
        return (self.line, self.column) <= (line, column) <= (self.end_line, self.end_column)


class Origin:
    """Where one evaluation of a statement came from, and what it rests on.

    Origins compare by identity: a macro called twice gives two origins with one span. Lowering hands
    a statement's origin to everything it makes from it, which is the line map.
    """

    __slots__ = ("assumed", "calls", "parts", "sampled", "span")

    def __init__(
        self,
        span: Span,
        calls: tuple[Span, ...] = (),
        sampled: frozenset[str] = frozenset(),
        assumed: frozenset[str] = frozenset(),
        parts: Mapping[object, Span] = MappingProxyType({}),
    ) -> None:
        self.span = span
        """The statement, or only the header of a compound one."""
        self.calls = calls
        """The macro and helper calls that led here, outermost first."""
        self.sampled = sampled
        """Sampled arguments that the statement's values or shapes were computed from."""
        self.assumed = assumed
        """Sampled arguments that decided a compile-time branch on the way here."""
        self.parts = parts
        """Ranges within the statement, keyed by a `Load`, a `Region` or the name of a call's parameter."""

    def at(self, part: object) -> "Origin":
        """The same origin narrowed to one operand, where its range is known."""
        span = self.parts.get(part)
        return self if span is None else Origin(span, self.calls, self.sampled, self.assumed)

    def __repr__(self) -> str:
        return f"{self.span.path}:{self.span.line}"
