"""The values that a file itself gives to a name elsewhere, which are the most realistic samples for it."""

import re
from collections.abc import Iterable
from typing import cast

from tile_compiler.syntax.tree import Statement

PRECEDENT = "="
"""Marks a name in `Machine.reads` whose precedents, not whose value, were read."""

_LITERAL = r"""(?:[1-9]\d{0,6}|"\w+"|'\w+')"""
_GIVEN = re.compile(
    rf"""\b(\w+)(?:["']\s*:|(?:\s*:\s*(?:int|str))?\s*=|(?:\s*==|\s+in)(?=[\s(\[{{]*["']))\s*"""
    rf"""({_LITERAL}|[(\[{{]\s*{_LITERAL}(?:\s*,\s*{_LITERAL})*,?\s*[)\]}}])(?=\s*(?:[,)}}:]|if\b|$))""",
    re.M,
)
_MOST_VALUES = 8


def _index(line: Statement) -> dict[str, list[int | str]]:
    found = cast(dict[str, list[int | str]] | None, line.notes.get(_index))
    if found is None:
        found = {}
        line.notes[_index] = found
        for name, values in _GIVEN.findall(line.whole_text):
            parts = re.findall(_LITERAL, values)
            found.setdefault(name, []).extend(int(part) if part.isdigit() else part[1:-1] for part in parts)
    return found


def precedents(body: Iterable[Statement], name: str) -> tuple[int | str, ...]:
    """From `name=64`, `name: int = 64`, `"name": [64, 128]`, `name == "a"` and the like, in source order.

    A number that is only compared with is left out: it is usually a special case.
    """
    values = [value for line in body if name in line.words for value in _index(line).get(name, ())]
    return tuple(dict.fromkeys(values))[:_MOST_VALUES]
