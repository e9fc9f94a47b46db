"""Turns what an operation says should change into edits of the user's text."""

import ast
import re
from collections.abc import Mapping, Sequence

from tile_compiler.findings import Edit, Finding, Fix, Mistake, Related, Repair
from tile_compiler.source import Span
from tile_compiler.syntax.tree import Statement, walk

_LITERAL = re.compile(r"""True|False|-?\d+|"[^"]*"|'[^']*'""")
_NAME = re.compile(r"(?!True$|False$|None$|T\.)[^\W\d].*")


class BadString(Mistake):
    """The string may have come a long way, from a default or a constant."""

    def __init__(self, rule: str, message: str, value: str, part: object, repair: Repair | None) -> None:
        super().__init__(rule, message, part=part, repair=repair)
        self.value = value


def traced(found: Finding, mistake: Mistake, module: Sequence[Statement]) -> Finding:
    """Adds the place where a bad string is written, if the file has just one and it is not the finding's own."""
    if not isinstance(mistake, BadString) or found.fix:
        return found
    literal = re.compile(rf"([\"']){re.escape(mistake.value)}\1")
    places = [line.between(*match.span()) for line in walk(module) for match in literal.finditer(line.text)]
    if len(places) != 1 or places[0] == found.span:
        return found
    # Other code may compare the string, so the fix is only offered.
    fix = mistake.repair and Fix(mistake.repair.title, (Edit(places[0], mistake.repair.text),))
    return found._replace(related=(*found.related, Related(places[0], "it is written here")), fix=fix)


def fix_for(mistake: Mistake, line: Statement, call: ast.Call | None, parts: Mapping[object, Span]) -> Fix | None:
    repair = mistake.repair
    if repair is None:
        return None
    part = mistake.part if repair.part is None else repair.part
    if part in parts:
        if _LITERAL.fullmatch(repair.text) and _NAME.fullmatch(_first_row(line, parts[part])):
            return None  # The mistake is where that name gets its value.
        return Fix(repair.title, (Edit(parts[part], repair.text),), repair.safe)
    if not isinstance(part, str) or not call or not (call.args or call.keywords):
        return None
    end = len(line.text[: (call.end_col_offset or 0) - 1].rstrip().removesuffix(",").rstrip())
    return Fix(repair.title, (Edit(line.between(end, end), f", {part}={repair.text}"),), repair.safe)


def _first_row(line: Statement, span: Span) -> str:
    rows = (line.indent + line.text).split("\n")
    row = rows[span.line - line.line] if 0 <= span.line - line.line < len(rows) else ""
    return row[span.column - 1 : span.end_column - 1 if span.end_line == span.line else None]


def with_use(first: Finding, later: Finding) -> Finding:
    """One missing name is one mistake, however often it is used."""
    if later.span in (first.span, *(place.span for place in first.related)):
        return first
    fix = first.fix._replace(edits=first.fix.edits + later.fix.edits) if first.fix and later.fix else first.fix
    return first._replace(related=(*first.related, Related(later.span, "it is also used here")), fix=fix)
