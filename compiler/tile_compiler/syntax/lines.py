"""Cuts text into top-level pieces, and a piece into logical lines. Line ends are already "\\n"."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from tile_compiler.limits import MAX_SYNTAX_ERRORS

STRING = "|".join(
    (
        r'"""(?:[^"\\]++|\\.|"(?!""))*+"""',
        r"'''(?:[^'\\]++|\\.|'(?!''))*+'''",
        r'"(?:[^"\\\n]++|\\.)*+"',
        r"'(?:[^'\\\n]++|\\.)*+'",
    )
)
_PIECE = re.compile(rf"""(?:[^'"#\\\n]++|\n(?!@\w|def |class )|{STRING}|#[^\n]*+|\\.|[^\n])*+\n?""", re.S)
_TOKEN = re.compile(rf"[\n()\[\]{{}}]|#[^\n]*|\\\n|{STRING}|\\.", re.S)
_HEADER = re.compile(r"(?:async|def|class|if|elif|for|while|with)\b")
_STATEMENT = re.compile(
    r'(?:def|class|if|for|while|with|return|assert|import)\b|[\w.]+(?:, \w+)*(?:\[.*\])? [-+*/]?= |"""|@\w'
)
_OPENER = {")": "(", "]": "[", "}": "{"}


class LogicalLine(NamedTuple):
    line: int
    indent: str
    text: str
    """From its first token to its last, with comments removed."""


class Comment(NamedTuple):
    line: int
    column: int
    text: str


def pieces(text: str) -> Iterator[str]:
    """The text, cut before each top-level definition. An edit leaves all other pieces as they were."""
    start = 0
    for match in _PIECE.finditer(text):
        if match.end() > start and (text[match.start() : match.start() + 1] != "@" or match.end() == len(text)):
            yield text[start : match.end()]
            start = match.end()


def logical_lines(text: str, line: int) -> tuple[list[LogicalLine], list[Comment]]:
    """`line` is the number of the text's first line."""
    lines: list[LogicalLine] = []
    comments: list[Comment] = []
    start = unclosed = unopened = 0
    while start < len(text):
        end, found = _scan(text, start)
        if end is None:
            unclosed += 1
            end = _guess_end(text, start) if unclosed <= MAX_SYNTAX_ERRORS else len(text)
            found = [(first, last) for first, last in found if first < end]
        parts, position, comment_line = [], start, line
        for first, last in found:
            parts.append(text[position:first])
            comment_line += parts[-1].count("\n")
            comments.append(Comment(comment_line, first - text.rfind("\n", 0, first), text[first:last]))
            position = last
        raw = "".join((*parts, text[position:end]))
        code = raw.lstrip(" \t\f")
        indent = raw[: len(raw) - len(code)]
        if code := code.rstrip(" \t\f").removesuffix("\\\n").rstrip(" \t\f\n"):
            lines.append(LogicalLine(line, indent, code))
            if code[0] in _OPENER and (unopened := unopened + 1) <= MAX_SYNTAX_ERRORS:
                _join_to_opening_line(lines)
        line += text.count("\n", start, end) + 1
        start = end + 1
    return lines, comments


def _join_to_opening_line(lines: list[LogicalLine]) -> None:
    """The last line closes a bracket that is missing from an earlier one. All that lies between is one statement."""
    first = len(lines) - 2
    while first >= 0 and len(lines[first].indent) > len(lines[-1].indent):
        first -= 1
    if first < 0 or lines[first].indent != lines[-1].indent or lines[first].text.endswith(":"):
        return
    if first == len(lines) - 2 and "\n" not in lines[first].text:
        return
    parts = [lines[first].text]
    for earlier, later in pairwise(lines[first:]):
        parts += ("\n" * (later.line - earlier.line - earlier.text.count("\n")), later.indent, later.text)
    lines[first:] = [lines[first]._replace(text="".join(parts))]


def _scan(text: str, start: int) -> tuple[int | None, list[tuple[int, int]]]:
    """Where the logical line ends, or None if a bracket stays open, and the comments on the way."""
    brackets: list[str] = []
    comments: list[tuple[int, int]] = []
    for token in _TOKEN.finditer(text, start):
        first = text[token.start()]
        if first == "\n":
            if not brackets:
                return token.start(), comments
        elif first in "([{":
            brackets.append(first)
        elif first in _OPENER:
            # A closer of the wrong kind also closes what was left open inside it.
            while brackets and brackets.pop() != _OPENER[first]:
                pass
        elif first == "#":
            comments.append(token.span())
    return (None if brackets else len(text)), comments


def _guess_end(text: str, start: int) -> int:
    """The end of a statement with a bracket that is never closed, judged by how the next lines look."""
    end = _line_end(text, start)
    previous = text[start:end]
    depth = len(previous) - len(previous.lstrip())
    header = _HEADER.match(previous.lstrip())
    if previous.rstrip().endswith(("(", "[", "{")):
        # Formatters put the last bracket on a line of its own, under the first.
        below = re.compile(rf"(?:\n[ \t]{{{depth + 1}}}.*+|\n[ \t]*+(?=\n))*+\n[ \t]{{{depth}}}[)\]}}].*")
        if closed := below.match(text, end):
            return closed.end()
    while end < len(text):
        following = text[end + 1 : _line_end(text, end + 1)]
        code = following.lstrip()
        if not code.startswith((")", "]", "}")):
            deeper = code and len(following) - len(code) > depth
            if not deeper or (header and (not previous.rstrip().endswith((",", "(")) or _STATEMENT.match(code))):
                break
        previous, end = following, end + 1 + len(following)
    return end


def _line_end(text: str, start: int) -> int:
    end = text.find("\n", start)
    return len(text) if end < 0 else end
