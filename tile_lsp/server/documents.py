"""One version of a file's text, and the translation between its columns and the client's."""

import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate

from lsprotocol import types
from pygls.workspace import PositionCodec

from tile_compiler.findings import Edit
from tile_compiler.source import Span, split_lines
from tile_lsp.workspace.edits import shared_ends


class Document:
    """The compiler counts code points from 1; the client counts its own units, often UTF-16, from 0.

    pygls's helpers are not used for this, since they also end a line at a form feed or U+2028.
    """

    def __init__(self, uri: str, path: str, text: str, version: int | None, codec: PositionCodec) -> None:
        self.uri = uri
        self.path = path
        self.text = text
        self.version = version
        self._codec = codec

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    def line(self, number: int) -> str:
        """Without its end, and empty past the end of the file."""
        return self.lines[number - 1].rstrip("\r\n") if 0 < number <= len(self.lines) else ""

    def _units(self, text: str) -> int:
        return len(text) if text.isascii() else self._codec.client_num_units(text)

    def locate(self, position: types.Position) -> tuple[int, int]:
        """The compiler's line and column."""
        ends = list(accumulate(map(self._units, self.line(position.line + 1))))
        return position.line + 1, bisect_right(ends, position.character) + 1

    def text_before(self, position: types.Position) -> str:
        line, column = self.locate(position)
        return "".join(self.lines[: line - 1]) + self.line(line)[: column - 1]

    def position(self, line: int, column: int) -> types.Position:
        return types.Position(line=line - 1, character=self._units(self.line(line)[: column - 1]))

    def range(self, span: Span) -> types.Range:
        return types.Range(
            start=self.position(span.line, span.column), end=self.position(span.end_line, span.end_column)
        )

    def text_edit(self, edit: Edit) -> types.TextEdit:
        newline = "".join(self.lines[:1])[len(self.line(1)) :] or "\n"
        return types.TextEdit(range=self.range(edit.span), new_text=re.sub(r"\r\n|\r|\n", newline, edit.text))

    def first_change_from(self, earlier: "Document") -> int:
        """The first line that differs."""
        return shared_ends(self.lines, earlier.lines)[0] + 1

    def edit_towards(self, text: str) -> Edit:
        """One edit that replaces the lines from the first change to the last."""
        new = split_lines(text)
        head, tail = shared_ends(self.lines, new)
        # The edit has to replace at least one line.
        head = min(head, len(self.lines) - 1)
        tail = min(tail, len(self.lines) - 1 - head)
        last = len(self.lines) - tail
        ends_in_newline = self.line(last) != self.lines[last - 1]
        end = (last + 1, 1) if ends_in_newline else (last, len(self.line(last)) + 1)
        return Edit(Span(self.path, head + 1, 1, *end), "".join(new[head : len(new) - tail]))
