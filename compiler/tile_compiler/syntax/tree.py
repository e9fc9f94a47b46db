"""A file as nested logical lines, each parsed only when someone asks."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from keyword import iskeyword
from typing import NamedTuple

from tile_compiler.limits import MAX_BLOCK_DEPTH, MAX_FILE_BYTES, MAX_SYNTAX_ERRORS
from tile_compiler.source import Span
from tile_compiler.syntax.effects import Effects, combine, effects_of, guess_effects
from tile_compiler.syntax.lines import LogicalLine, logical_lines, pieces
from tile_compiler.syntax.statements import Problem, parse_line, repaired_signature

_KEYWORD = re.compile(
    r"@|(?:async\s+)?(if|elif|else|for|while|with|def|class|try|except|finally|(?:match|case)(?=\b[^=.,:].*:))\b", re.S
)
_DEFINED = re.compile(r"(?:async\s+)?(?:def|class)\s+(\w+)")
_FOLLOWS = {
    "elif": ("if", "elif"),
    "else": ("if", "elif", "for", "while", "except"),
    "except": ("try", "except"),
    "finally": ("try", "except", "else"),
}
WORD = re.compile(r"[^\W\d]\w*")


class Statement:
    """A logical line, with the block that it heads."""

    def __init__(self, path: str, source: LogicalLine, keyword: str) -> None:
        self.path = path
        self.line = source.line
        self.indent = source.indent
        self.column = len(source.indent) + 1
        self.text = source.text
        self.keyword = keyword
        """The word that makes it a header, "@" for a decorator, or empty."""
        self.body: list[Statement] = []
        self.clauses: list[Statement] = []
        """The `elif`, `else`, `except` and `finally` headers that continue it."""
        self.decorators: list[Statement] = []

    @cached_property
    def notes(self) -> dict[object, object]:
        """For what others work out from its text alone. Its line may change."""
        return {}

    @cached_property
    def nodes(self) -> tuple[ast.stmt, ...]:
        """Empty if the line is broken, except that a `def` keeps the parameters that can be read."""
        nodes = parse_line(self.text, self.keyword).nodes
        return nodes if nodes or self.keyword != "def" else parse_line(repaired_signature(self.text), "def").nodes

    @cached_property
    def problem(self) -> Problem | None:
        return parse_line(self.text, self.keyword).problem

    @cached_property
    def name(self) -> str:
        """What a `def` or `class` defines, else empty."""
        return defined[1] if (defined := _DEFINED.match(self.text)) else ""

    @cached_property
    def whole_text(self) -> str:
        """Its own text and that of all under it, a logical line to a line, without docstrings."""
        return "\n".join([line.text for line in walk((self,)) if not line.text.startswith(('"""', "'''"))])

    @cached_property
    def words(self) -> frozenset[str]:
        """Every identifier in it and under it, strings included: a quick bound on what it can refer to."""
        return frozenset(WORD.findall(self.whole_text))

    @cached_property
    def effects(self) -> Effects:
        """What the header and its own block, without the clauses, may do to the scope that they run in."""
        own = effects_of(self.nodes) if self.nodes else guess_effects(self.text)
        if self.keyword in ("def", "class"):
            return own
        return combine([own, *(arm.effects for inner in self.body for arm in inner.arms)])

    @property
    def arms(self) -> list[Statement]:
        return [self, *self.clauses]

    def span(self, node: ast.expr | ast.stmt | ast.keyword | ast.arg) -> Span:
        return self.between(node.col_offset, node.end_col_offset or 0)

    def source(self, node: ast.expr) -> str:
        return self.text[node.col_offset : node.end_col_offset]

    def between(self, start: int, end: int) -> Span:
        if "\n" not in self.text:
            return Span(self.path, self.line, self.column + start, self.line, self.column + end)
        return Span(self.path, *self._position(start), *self._position(end))

    def _position(self, offset: int) -> tuple[int, int]:
        below = self.text.count("\n", 0, offset)
        return self.line + below, offset - self.text.rfind("\n", 0, offset) if below else self.column + offset

    @property
    def header_span(self) -> Span:
        return self.between(0, len(self.text))

    @property
    def name_span(self) -> Span:
        return self.between(*defined.span(1)) if (defined := _DEFINED.match(self.text)) else self.header_span

    @property
    def whole_span(self) -> Span:
        """From its first decorator to the end of its block."""
        first, last = (self.decorators or [self])[0], self
        while last.clauses or last.body:
            last = (last.clauses or last.body)[-1]
        return Span(self.path, first.line, first.column, *last._position(len(last.text)))


def embedded(place: Span, text: str) -> Statement:
    """Code that stands inside a comment or a string, or on the command line."""
    return Statement(place.path, LogicalLine(place.line, " " * (place.column - 1), text), "")


def walk(block: Iterable[Statement]) -> Iterator[Statement]:
    """The statements and all under them, decorators and clauses included, in source order."""
    for statement in block:
        yield from statement.decorators
        yield statement
        if statement.body:
            yield from walk(statement.body)
        if statement.clauses:
            yield from walk(statement.clauses)


class SyntaxProblem(NamedTuple):
    span: Span
    message: str


class Piece:
    """One top-level definition and the statements after it."""

    def __init__(self, path: str, text: str, line: int) -> None:
        lines, comments = logical_lines(text, line)
        self.line = line
        self.comments = [(Span(path, at, column, at, column + len(words)), words) for at, column, words in comments]
        self.body: list[Statement] = []
        self._misplaced: list[tuple[Statement, str]] = []
        self._nest(path, lines)
        self._statements = list(walk(self.body))

    def move_to(self, line: int) -> None:
        """Follows an edit above it, keeping all that was worked out from its text."""
        lines, self.line = line - self.line, line
        if lines:
            for statement in self._statements:
                statement.line += lines
            self.comments = [(_moved(span, lines), words) for span, words in self.comments]
            if vars(self).get("problems"):
                del self.problems

    def _nest(self, path: str, lines: list[LogicalLine]) -> None:
        levels: list[tuple[int, list[Statement], str]] = [(0, self.body, "")]
        decorators: list[Statement] = []
        previous: Statement | None = None
        for source in lines:
            width = len(source.indent.rpartition("\f")[2].expandtabs())
            found = _KEYWORD.match(source.text)
            statement = Statement(path, source, (found[1] or "@") if found else "")
            if statement.keyword == "match" and not source.text.endswith(":"):
                statement.keyword = ""
            self._indent(levels, width, statement, previous)
            if statement.keyword == "case" and levels[-1][2] != "match":
                statement.keyword = ""
            previous = statement
            if statement.keyword == "@":
                decorators.append(statement)
                continue
            if statement.keyword in ("def", "class"):
                statement.decorators, decorators = decorators, []
            elif decorators and not statement.nodes:
                decorators.clear()  # It may be a `def` in the making.
            self._drop_decorators(decorators)
            self._place(levels[-1][1], statement)
        self._drop_decorators(decorators)
        self._expect_no_block(previous)

    def _indent(
        self, levels: list[tuple[int, list[Statement], str]], width: int, line: Statement, previous: Statement | None
    ) -> None:
        if width <= levels[-1][0]:
            self._expect_no_block(previous)
            while len(levels) > 1 and width <= levels[-2][0]:
                levels.pop()
            if width != levels[-1][0]:
                self._misplaced.append((line, "This line's indentation matches no enclosing block."))
        elif previous and len(levels) <= MAX_BLOCK_DEPTH and self._takes_block(previous):
            levels.append((width, previous.body, previous.keyword))
        else:
            too_deep = f"These blocks nest deeper than the limit of {MAX_BLOCK_DEPTH}."
            if len(levels) <= MAX_BLOCK_DEPTH + 1:
                self._misplaced.append((line, too_deep if len(levels) > MAX_BLOCK_DEPTH else "Unexpected indent."))
            # The lines that follow at this depth join the same block, with no further complaint.
            levels.append((width, *levels[-1][1:]))

    def _takes_block(self, statement: Statement) -> bool:
        if _opens_block(statement) or not statement.nodes or statement.problem:
            return True
        if WORD.fullmatch(statement.text) and not iskeyword(statement.text):
            self._misplaced.append((statement, "The indented lines below need a header that ends with `:`."))
            statement.nodes = ()
        return not statement.nodes

    def _place(self, block: list[Statement], statement: Statement) -> None:
        if statement.keyword not in _FOLLOWS:
            block.append(statement)
        elif block and (block[-1].clauses or block)[-1].keyword in _FOLLOWS[statement.keyword]:
            block[-1].clauses.append(statement)
        else:
            if not block or block[-1].nodes:
                self._misplaced.append((statement, f"This `{statement.keyword}` continues no statement."))
            statement.nodes = ()
            block.append(statement)

    def _expect_no_block(self, statement: Statement | None) -> None:
        if statement and _opens_block(statement) and statement.nodes:
            self._misplaced.append((statement, f"Expected an indented block after this `{statement.keyword}`."))

    def _drop_decorators(self, decorators: list[Statement]) -> None:
        if decorators:
            self._misplaced.append((decorators[-1], "A decorator must be followed by `def` or `class`."))
            decorators.clear()

    @cached_property
    def problems(self) -> list[SyntaxProblem]:
        found = {statement: SyntaxProblem(statement.header_span, message) for statement, message in self._misplaced}
        for statement in self._statements:
            if len(found) > MAX_SYNTAX_ERRORS:
                break
            if (not statement.nodes or statement.keyword == "def") and (problem := statement.problem):
                found[statement] = SyntaxProblem(statement.between(problem.start, problem.end), problem.message)
        return sorted(found.values())


def _moved(span: Span, lines: int) -> Span:
    return Span(span.path, span.line + lines, span.column, span.end_line + lines, span.end_column)


def _opens_block(statement: Statement) -> bool:
    return statement.keyword not in ("", "@") and statement.text.endswith(":")


class Tree:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.lines = 0
        self.pieces: list[Piece] = []
        self.too_large = len(text) > MAX_FILE_BYTES
        earlier, current = _latest_pieces(path), {}
        text = "" if self.too_large else text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        copies: Counter[str] = Counter()
        for part in pieces(text):
            copies[part] += 1
            key = part, copies[part]
            piece = current[key] = earlier.get(key) or Piece(path, part, self.lines + 1)
            piece.move_to(self.lines + 1)
            self.lines += part.count("\n")
        earlier.clear()
        earlier.update(current)
        self.pieces = list(current.values())
        self.body = [statement for piece in self.pieces for statement in piece.body]

    @property
    def comments(self) -> list[tuple[Span, str]]:
        return [comment for piece in self.pieces for comment in piece.comments]

    def problems(self) -> list[SyntaxProblem]:
        """Parses every line."""
        if self.too_large:
            message = f"This file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB."
            return [SyntaxProblem(Span(self.path, 1, 1, 1, 1), message)]
        found: list[SyntaxProblem] = []
        for piece in self.pieces:
            found += piece.problems
            if len(found) > MAX_SYNTAX_ERRORS:
                message = f"The limit of {MAX_SYNTAX_ERRORS} syntax errors is reached: later ones are not reported."
                return [*found[:MAX_SYNTAX_ERRORS], SyntaxProblem(found[MAX_SYNTAX_ERRORS].span, message)]
        return found


@lru_cache(maxsize=256)
def _latest_pieces(path: str) -> dict[tuple[str, int], Piece]:
    """By text, and which copy of it. Keeping only the latest version bounds the memory of a long session."""
    return {}
